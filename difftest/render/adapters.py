"""The lines that make an adapter of its registers, or take one apart, in LLVM IR and in MLIR."""

from collections.abc import Iterator

from difftest.model.adapters import Adapter, Bundle, Recast
from difftest.model.operands import I1, Register, Scalar


def cast_opcode(source: Scalar, result: Scalar) -> str:
    if source.bits == result.bits:
        return "bitcast"
    return "zext" if source.bits < result.bits else "trunc"


def pack_in_llvm(adapter: Adapter) -> Iterator[str]:
    name, type = f"%{adapter.name}", adapter.type
    match adapter:
        case Recast(register) if type == I1:
            yield f"{name} = icmp ne {_typed(register)}, 0"
        case Recast(register):
            yield f"{name} = {cast_opcode(register.type, type)} {_typed(register)} to {type.llvm}"
        case Bundle(_, members):
            steps = ["poison", *_steps(adapter)[1:]]
            for i, member in enumerate(members):
                insertion = f"insertelement {type.llvm} {steps[i]}, {_typed(member)}, i32 {i}"
                yield f"{steps[i + 1]} = {insertion}"


def unpack_in_llvm(adapter: Adapter) -> Iterator[str]:
    match adapter:
        case Recast(Register(name, type)):
            yield f"%{name} = {cast_opcode(adapter.type, type)} {_typed(adapter)} to {type.llvm}"
        case Bundle(_, members):
            for i, member in enumerate(members):
                yield f"%{member.name} = extractelement {_typed(adapter)}, i32 {i}"


def pack_in_mlir(adapter: Adapter) -> Iterator[str]:
    name, type = f"%{adapter.name}", adapter.type.mlir
    match adapter:
        case Recast(Register(source, word)) if adapter.type == I1:
            yield f"{name}.zero = llvm.mlir.constant(0 : {word.mlir}) : {word.mlir}"
            yield f'{name} = llvm.icmp "ne" %{source}, {name}.zero : {word.mlir}'
        case Recast(Register(source, word)):
            yield cast_in_mlir(adapter, f"%{source}", word)
        case Bundle(_, members):
            steps = _steps(adapter)
            yield f"{steps[0]} = llvm.mlir.poison : {type}"
            for i, member in enumerate(members):
                constant, place = _element(member, steps[i], i, type)
                yield constant
                yield f"{steps[i + 1]} = llvm.insertelement %{member.name}, {place}"


def cast_in_mlir(result: Register | Adapter, value: str, type: Scalar) -> str:
    opcode = cast_opcode(type, result.type)
    return f"%{result.name} = llvm.{opcode} {value} : {type.mlir} to {result.type.mlir}"


def extract_in_mlir(register: Register, index: int, type: str) -> list[str]:
    """One register of `%result`, which is a vector or a struct of that `type`."""
    if not type.startswith("vector"):
        return [f"%{register.name} = llvm.extractvalue %result[{index}] : {type}"]
    constant, place = _element(register, "%result", index, type)
    return [constant, f"%{register.name} = llvm.extractelement {place}"]


def _element(register: Register, vector: str, index: int, type: str) -> tuple[str, str]:
    """MLIR wants an index as a value: the line that makes it, and the operand that uses it."""
    name = f"%{register.name}.index"
    return f"{name} = llvm.mlir.constant({index} : i32) : i32", f"{vector}[{name} : i32] : {type}"


def _steps(bundle: Bundle) -> list[str]:
    """The vector's names as it fills up."""
    return [*(f"%{bundle.name}.{i}" for i in range(len(bundle.members))), f"%{bundle.name}"]


def _typed(value: Register | Adapter) -> str:
    return f"{value.type.llvm} %{value.name}"
