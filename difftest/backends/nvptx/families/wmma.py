"""PTX ISA, "Matrix multiply-accumulate operation using wmma instructions"."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from enum import StrEnum

from difftest.backends.nvptx.availability import since
from difftest.backends.nvptx.families.matrix import (
    ACCUMULATORS,
    B1,
    BF16,
    F16,
    F32,
    F64,
    INT4,
    INT8,
    S32,
    TF32,
    BitOp,
    DenseProduct,
    Form,
    Layout,
    Shape,
    Type,
    fragment,
    only_for,
    shapes,
)
from difftest.backends.nvptx.op import PtxOp
from difftest.backends.nvptx.targets import WARP_SIZE, PtxTarget
from difftest.model.adapters import Array
from difftest.model.availability import Requirement
from difftest.model.dialect import LOWERINGS, MlirOp, enum, struct, syntax_for
from difftest.model.op import PipelineStep, axis, family, option, rule
from difftest.model.operands import (
    I32,
    VARIABLE_SPACES,
    Address,
    Immediate,
    Operand,
    Register,
    Space,
    Vector,
)
from difftest.model.route import Via
from difftest.model.spelling import Builtin, Intrinsic, dots

K16 = shapes("m16n16k16 m8n32k16 m32n8k16")
FORMS = (
    Form([F16], K16[:1], [F16, F32], since("sm_70", ptx=60)),
    Form([F16], K16[1:], [F16, F32], since("sm_70", ptx=61)),
    Form(INT8, K16, [S32], since("sm_72", ptx=63)),
    Form(INT4, shapes("m8n8k32"), [S32], since("sm_75", ptx=63)),
    Form([B1], shapes("m8n8k128"), [S32], since("sm_75", ptx=63)),
    Form([BF16], K16, [F32], since("sm_80", ptx=70)),
    Form([TF32], shapes("m16n16k8"), [F32], since("sm_80", ptx=70)),
    Form([F64], shapes("m8n8k4"), [F64], since("sm_80", ptx=70)),
)
SHAPES = tuple(dict.fromkeys(shape for form in FORMS for shape in form.shapes))
MULTIPLICANDS = (F16, *INT8, *INT4, B1, BF16, TF32, F64)
GROUPS = ("matrix", "wmma")
_BUILTIN_KINDS = {F16: "hmma", B1: "bmma", BF16: "mma_bf16", TF32: "mma_tf32", F64: "dmma"}
_SIZES = "m = {m:bare}, n = {n:bare}, k = {k:bare}"
_TRANSFER = _SIZES + ", layout = {layout:angle}, element_type = {eltype:angle}"


class Matrix(StrEnum):
    A = "a"
    B = "b"
    C = "c"
    D = "d"


def warp_bits(shape: Shape, matrix: str, type: Type) -> int:
    """PTX ISA, "Matrix Fragments for WMMA": f16 multiplicands take eight registers in any shape."""
    if type is F16 and matrix in "ab":
        return 8 * 32 * WARP_SIZE
    rows, columns = shape.of(matrix)
    return rows * columns * type.bits


def sync(target: PtxTarget) -> str:
    return "sync.aligned" if target.ptx >= 63 else "sync"


def fixed_layout(matrix: str, type: Type, layout: Layout) -> str | None:
    needed = {"a": Layout.ROW, "b": Layout.COL}.get(matrix, layout)
    if type.bits < 8 and layout is not needed:
        return f"{matrix.upper()} of {type} must be {needed}-major"
    return None


def mlir_sizes(shape: Shape) -> dict[str, str]:
    return {name: f"{size} : i32" for name, size in shape.sizes.items()}


def mlir_lowerings(shape: Shape, type: Type, llvm: int) -> tuple[Via, ...]:
    """The dialect has a table of its own, without bf16 and the sub-byte shapes."""
    if shape in ("m8n8k32", "m8n8k128") or type is BF16 or (type is F64 and llvm < 22):
        return ()
    return LOWERINGS


def _builtin_stem(form: Form, shape: Shape) -> str:
    type = form.multiplicands[0]
    return f"__{_BUILTIN_KINDS.get(type, 'imma')}_{shape}"


def _in_c(type: Type) -> str:
    """A builtin takes what is packed, and tf32, as words."""
    return {F32: "float", F64: "double"}.get(type, "int")


@dataclass(frozen=True, kw_only=True)
class Transfer(PtxOp):
    """A fragment's way between memory and registers."""

    shape: Shape = axis(*SHAPES)
    matrix: Matrix = axis()
    type: Type = axis()
    layout: Layout = option(*Layout)
    space: Space = option(*VARIABLE_SPACES)
    stride: bool = option(False, True)

    @property
    def form(self) -> Form | None:
        """The oldest product that uses such a matrix."""
        for form in FORMS:
            types = form.multiplicands if self.matrix in "ab" else form.accumulators
            if self.shape in form.shapes and self.type in types:
                return form
        return None

    @rule
    def shape_for_type(self) -> str | None:
        """Some wmma.mma of this shape uses such a matrix."""
        return None if self.form else f"{self.shape} has no {self.matrix.upper()} of {self.type}"

    @rule
    def state_space(self) -> str | None:
        """The matrix is in global or shared memory."""
        if self.space not in (Space.GENERIC, Space.GLOBAL, Space.SHARED):
            return f"wmma cannot reach {self.space} memory"
        return None

    def requirements(self) -> Iterator[Requirement]:
        if form := self.form:
            yield Requirement(f"wmma {self.shape} on {self.type}", form.availability)

    @property
    def verb(self) -> str:
        return "store" if self.matrix is Matrix.D else "load"

    def mnemonic(self, target: PtxTarget) -> str:
        head = dots("wmma", self.verb, self.matrix, sync(target))
        return dots(head, self.layout, self.shape, self.space.modifier, self.type)

    def operands(self) -> Iterator[Operand]:
        address = Address("p", self.space)
        yield from (address, self.registers) if self.verb == "store" else (self.registers, address)
        if self.stride:
            yield Register("stride", I32)

    @property
    def registers(self) -> Vector:
        bits = warp_bits(self.shape, self.matrix, self.type)
        return fragment("r", self.type, bits, is_result=self.verb == "load")

    def intrinsic(self, llvm: int) -> Intrinsic:
        head = dots("llvm.nvvm.wmma", self.shape, self.verb, self.matrix)
        return Intrinsic(dots(head, self.layout, self.stride and "stride", self.type), self.space)

    def builtin(self, llvm: int) -> Builtin | None:
        """It always has a stride, which a mistake that is only to be refused can do without."""
        form, broken = self.form, self.violations()
        if not form or self.space is not Space.GENERIC or not (self.stride or broken):
            return None
        kind, stem = form.multiplicands[0], _builtin_stem(form, self.shape)
        if self.verb == "store":
            name = f"{stem.replace('_tf32', '')}_st_c_{self.type.replace('s', 'i')}"
        else:
            is_typed = self.type in (*INT8, *INT4, B1) or (kind, self.matrix) == (F16, Matrix.C)
            name = f"{stem}_ld_{self.matrix}{f'_{self.type}' * is_typed}"
        array = Array("r", self.registers.registers, _in_c(self.type))
        [pointer] = self.signature().bases
        passed = (
            *((pointer, array) if self.verb == "store" else (array, pointer)),
            Register("stride", I32) if self.stride else Immediate("", 0, range(1)),
            Immediate("layout", self.layout is Layout.COL, range(2)),
        )
        return Builtin(name, arguments=passed, results=(), pointees={"p": array.element})

    @property
    def mlir_attributes(self) -> dict[str, str | None]:
        layout, type = enum("mma_layout", self.layout), enum("mma_type", self.type)
        return {**mlir_sizes(self.shape), "layout": layout, "eltype": type}


@family("wmma-load", groups=GROUPS, section="Warp-level Matrix Load Instruction: wmma.load")
class WmmaLoad(Transfer):
    """Load a fragment of A, B or C for wmma.mma."""

    pipeline_step = PipelineStep.LOAD

    matrix: Matrix = axis(Matrix.A, Matrix.B, Matrix.C)
    type: Type = axis(*MULTIPLICANDS, F32, S32)

    @rule
    def layouts(self) -> str | None:
        """Below eight bits, A is row-major and B is column-major."""
        return fixed_layout(self.matrix, self.type, self.layout)

    def mlir(self, llvm: int) -> MlirOp | None:
        if not self.stride:
            return None
        pointer, stride = self.signature().inputs
        registers = self.registers.registers
        is_scalar = self.type is F64 and len(registers) == 1 and llvm >= 22
        return MlirOp(
            "nvvm.wmma.load",
            {"p": [pointer], "stride": [stride]},
            {**self.mlir_attributes, "frag": enum("mma_frag", self.matrix)},
            "f64" if is_scalar else struct(registers),
            syntax_for(
                llvm,
                "{p}, {stride} {rest}",
                "{p}, {stride}, " + _TRANSFER + ", fragment = {frag:bare}",
                " : ({p:type}) -> {result}",
            ),
            offered=mlir_lowerings(self.shape, self.type, llvm),
        )


@family("wmma-store", groups=GROUPS, section="Warp-level Matrix Store Instruction: wmma.store")
class WmmaStore(Transfer):
    """Store a fragment of wmma.mma's result."""

    pipeline_step = PipelineStep.STORE

    matrix: Matrix = option(Matrix.D)
    type: Type = axis(*ACCUMULATORS, BF16)

    def mlir(self, llvm: int) -> MlirOp | None:
        if not self.stride:
            return None
        pointer, *registers, stride = self.signature().inputs
        return MlirOp(
            "nvvm.wmma.store",
            {"p": [pointer], "r": registers, "stride": [stride]},
            self.mlir_attributes,
            syntax=syntax_for(
                llvm,
                "{p}, {stride}, {r} {rest}",
                "{p}, {stride}, {r} " + _TRANSFER,
                " : {p:type}, {r:types}",
            ),
            offered=mlir_lowerings(self.shape, self.type, llvm),
            lists=("r",),
        )


@family(
    "wmma-mma",
    groups=GROUPS,
    section="Warp-level Matrix Multiply-and-Accumulate Instruction: wmma.mma",
)
class WmmaMma(DenseProduct):
    """Multiply and accumulate fragments whose layout is the hardware's secret."""

    shape: Shape = axis(*SHAPES)
    a: Type = axis(*MULTIPLICANDS)
    b: Type = axis(*MULTIPLICANDS)

    def forms(self) -> Sequence[Form]:
        return FORMS

    @rule
    def same_signedness(self) -> str | None:
        """Integer multiplicands are both signed or both unsigned."""
        if {self.a, self.b} in ({*INT8}, {*INT4}):
            return f"wmma cannot multiply {self.a} with {self.b}"
        return None

    @rule
    def layouts(self) -> str | None:
        """Below eight bits, A is row-major and B is column-major."""
        return fixed_layout("a", self.a, self.alayout) or fixed_layout("b", self.a, self.blayout)

    @rule
    def saturation(self) -> str | None:
        """Only integers saturate, and f16 in old versions."""
        return only_for("satfinite", [F16, *INT8, *INT4], self.a) if self.satfinite else None

    def requirements(self) -> Iterator[Requirement]:
        yield from super().requirements()
        if self.satfinite and self.a is F16:
            yield Requirement(".satfinite on f16", since("sm_70", ptx=60, until=64))
        if self.bitop is BitOp.AND:
            yield Requirement(".and", since("sm_80", ptx=71))

    def bits(self, matrix: str) -> int:
        return warp_bits(self.shape, matrix, getattr(self, matrix))

    def mnemonic(self, target: PtxTarget) -> str:
        types = (self.d, self.c) if self.a is F16 and self.b is F16 else self.types
        return dots(
            *("wmma.mma", self.bitop and f"{self.bitop}.popc", sync(target)),
            *(self.alayout, self.blayout, self.shape, self.round),
            *(*types, self.satfinite and "satfinite"),
        )

    def intrinsic(self, llvm: int) -> Intrinsic:
        return Intrinsic(
            dots(
                *("llvm.nvvm.wmma", self.shape, "mma", self.bitop and f"{self.bitop}.popc"),
                *(self.alayout, self.blayout, self.round),
                *(*self.intrinsic_types, self.satfinite and "satfinite"),
            )
        )

    def builtin(self, llvm: int) -> Builtin | None:
        """Its name fixes all but the layouts and the saturation."""
        broken = {violation.rule for violation in self.violations()}
        if not self.form or self.round or broken - {"layouts", "saturation"}:
            return None
        types = {F16: f"{self.d}{self.c}", B1: f"{self.bitop}_popc_b1", BF16: F32, TF32: F32}
        name = f"{_builtin_stem(self.form, self.shape)}_mma_{types.get(self.a, self.a)}"
        fragments = (x for x in self.operands() if isinstance(x, Vector))
        layouts = 2 * (self.alayout is Layout.COL) + (self.blayout is Layout.COL)
        passed: tuple[Array | Immediate, ...] = (
            *(Array(x.name, x.registers, _in_c(getattr(self, x.name))) for x in fragments),
            Immediate("layout", layouts, range(4)),
            *[Immediate("satf", self.satfinite, range(2))] * (self.a is not B1),
        )
        return Builtin(name, arguments=passed, results=())

    def mlir(self, llvm: int) -> MlirOp | None:
        """Its `eltypeA` is the type of both multiplicands, and `eltypeB` that of C and D."""
        if (
            self.a is not self.b
            or self.c is not self.d
            or self.satfinite
            or self.bitop
            or self.round
        ):
            return None
        return MlirOp(
            "nvvm.wmma.mma",
            {"args": self.signature().inputs},
            {
                **mlir_sizes(self.shape),
                "layoutA": enum("mma_layout", self.alayout),
                "layoutB": enum("mma_layout", self.blayout),
                "eltypeA": enum("mma_type", self.a),
                "eltypeB": enum("mma_type", self.c),
            },
            struct(self.signature().results),
            syntax_for(
                llvm,
                "{args} {rest}",
                "{args} " + _SIZES + ", layout_a = {layoutA:angle}, layout_b = {layoutB:angle}, "
                "element_type_a = {eltypeA:angle}, element_type_b = {eltypeB:angle}",
                " : ({args:types}) -> {result}",
            ),
            offered=mlir_lowerings(self.shape, self.a, llvm),
            lists=("args",),
        )
