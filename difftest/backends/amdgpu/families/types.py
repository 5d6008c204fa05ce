"""The types of AMDGPU's operands, in LLVM IR, MLIR and OpenCL C."""

from difftest.model.operands import Address, Scalar, Space

BOOL = Scalar(1, "i1", "i1", opencl="bool")
CHAR = Scalar(8, "i8", "i8", opencl="char")
SHORT = Scalar(16, "i16", "i16", opencl="short")
USHORT = Scalar(16, "i16", "i16", opencl="ushort")
INT = Scalar(32, "i32", "i32", opencl="int")
UINT = Scalar(32, "i32", "i32", opencl="uint")
LONG = Scalar(64, "i64", "i64", opencl="long")
ULONG = Scalar(64, "i64", "i64", opencl="ulong")
HALF = Scalar(16, "half", "f16", opencl="half")
BFLOAT = Scalar(16, "bfloat", "bf16", opencl="bfloat")
FLOAT = Scalar(32, "float", "f32", opencl="float")
DOUBLE = Scalar(64, "double", "f64", opencl="double")

_QUALIFIERS = {
    Space.GENERIC: "generic",
    Space.GLOBAL: "global",
    Space.SHARED: "local",
    Space.CONST: "constant",
    Space.LOCAL: "private",
}


def vec(length: int, element: Scalar) -> Scalar:
    """Of length 1, the element itself."""
    if length == 1:
        return element
    return element.times(length)._replace(opencl=f"{element.opencl}{length}")


def pointer(space: Space, to: Scalar | None = None) -> Scalar:
    """AMDGPU numbers its address spaces as NVPTX does. `Space.SHARED` is the LDS."""
    bits = 32 if space in (Space.SHARED, Space.LOCAL) else 64
    opencl = f"{_QUALIFIERS[space]} {to.opencl if to else 'void'} *"
    return Scalar(bits, space.pointer.llvm, space.pointer.mlir, opencl=opencl)


def address(name: str, space: Space, to: Scalar | None = None) -> Address:
    """A pointer that an op accesses memory through, and that a program may add an offset to."""
    return Address(name, space, type=pointer(space, to))


def passed_as(type: Scalar, builtin: Scalar) -> Scalar:
    """`type` in IR, where the builtin takes the same bits in another: bf16 as short, say."""
    return type._replace(opencl=builtin.opencl)
