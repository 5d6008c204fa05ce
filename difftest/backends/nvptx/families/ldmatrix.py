"""Moving small matrices to and from mma's layout: ldmatrix, stmatrix and movmatrix."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from enum import StrEnum
from typing import ClassVar, NamedTuple

from difftest.backends.nvptx.availability import Availability, since
from difftest.backends.nvptx.families.generations import BLACKWELL
from difftest.backends.nvptx.families.matrix import Shape, shapes
from difftest.backends.nvptx.op import PtxOp
from difftest.backends.nvptx.targets import PtxTarget
from difftest.model.availability import Requirement
from difftest.model.dialect import INLINE, LOWERINGS, MlirOp, enum, struct, syntax_for
from difftest.model.op import PipelineStep, axis, family, option, rule
from difftest.model.operands import I32, VARIABLE_SPACES, Address, Operand, Register, Space, vector
from difftest.model.spelling import OLDEST_LLVM, Intrinsic, dots
from difftest.model.words import either


class Element(StrEnum):
    """What is moved. A pair is the format in registers, then the one in memory."""

    B16 = "b16"
    B8 = "b8"
    B6_TO_B8 = "b8x16.b6x16_p32"
    B4_TO_B8 = "b8x16.b4x16_p64"
    S4_TO_S8 = "s8.s4"


M8N8, M16N16, M8N16, M16N8 = shapes("m8n8 m16n16 m8n16 m16n8")
_TILE = "layout = {layout:angle}, shape = {shape:angle}, element_type = {eltType:angle}"


class Tile(NamedTuple):
    """What the ISA says of one shape."""

    transposed: tuple[bool, ...]
    counts: tuple[int, ...]
    elements: Mapping[Element, Availability]


@dataclass(frozen=True, kw_only=True)
class SharedTransfer(PtxOp):
    """`num` matrices between shared memory and registers. Each lane gives the address of a row."""

    tiles: ClassVar[Mapping[Shape, Tile]]

    shape: Shape = axis()
    num: int = axis(1, 2, 4, 3)
    type: Element = axis(*Element)
    trans: bool = option(False, True)
    space: Space = option(*VARIABLE_SPACES)

    @rule
    def shape_for_type(self) -> str | None:
        """The shape is one that the ISA lists for the type."""
        if self.type not in self.tiles[self.shape].elements:
            return f"{self.shape} holds {either(self.tiles[self.shape].elements)}, not {self.type}"
        return None

    @rule
    def matrix_count(self) -> str | None:
        """It moves one, two or four matrices, into at most four registers."""
        if self.num not in (counts := self.tiles[self.shape].counts):
            return f"{self.shape} moves {either(counts)} matrices, not {self.num}"
        return None

    @rule
    def transposition(self) -> str | None:
        """Sixteen rows need .trans, and m8n16 has none."""
        if self.trans not in self.tiles[self.shape].transposed:
            return f"{self.shape} {'cannot take' if self.trans else 'needs'} .trans"
        return None

    @rule
    def state_space(self) -> str | None:
        """The matrices are in shared memory."""
        if self.space not in (Space.GENERIC, Space.SHARED):
            return f"{self.family.name} cannot reach {self.space} memory"
        return None

    def requirements(self) -> Iterator[Requirement]:
        if availability := self.tiles[self.shape].elements.get(self.type):
            yield Requirement(f"{self.family.name} {self.shape} on {self.type}", availability)

    @property
    def register_count(self) -> int:
        return self.num * (2 if self.shape == M16N16 else 1)

    def _name(self, space: str | None = None) -> str:
        head = dots(self.family.name, "sync.aligned", self.shape, f"x{self.num}")
        return dots(head, self.trans and "trans", space, self.type)

    def mnemonic(self, target: PtxTarget) -> str:
        return self._name(self.space.modifier)

    def _intrinsic(self, since: int) -> Intrinsic:
        return Intrinsic(f"llvm.nvvm.{self._name()}", self.space, since)

    def _mlir_attributes(self, llvm: int) -> dict[str, str | None] | None:
        """The dialect takes no generic pointer, and has no name for s8.s4."""
        if self.space is Space.GENERIC or self.type is Element.S4_TO_S8:
            return None
        attributes = {"layout": enum("mma_layout", "col" if self.trans else "row")}
        if max(llvm, self._first_mlir) >= 22:
            m, n = self.shape.of("c")
            attributes["shape"] = enum("ld_st_matrix_shape", f"m = {m}, n = {n}")
            attributes["eltType"] = enum("ld_st_matrix_elt_type", self.type)
        return attributes

    @property
    def _first_mlir(self) -> int:
        return OLDEST_LLVM if (self.shape, self.type) == (M8N8, Element.B16) else 22


@family("ldmatrix", groups=["matrix"], section="Warp-level matrix load instruction: ldmatrix")
class LdMatrix(SharedTransfer):
    """Load matrices from shared memory into mma's layout."""

    pipeline_step = PipelineStep.LOAD

    tiles: ClassVar[Mapping[Shape, Tile]] = {
        M8N8: Tile((False, True), (1, 2, 4), {Element.B16: since("sm_75", ptx=65)}),
        M16N16: Tile(
            (True,),
            (1, 2),
            {Element.B8: BLACKWELL, Element.B6_TO_B8: BLACKWELL, Element.B4_TO_B8: BLACKWELL},
        ),
        M8N16: Tile(
            (False,),
            (1, 2, 4),
            {
                Element.B6_TO_B8: BLACKWELL,
                Element.B4_TO_B8: BLACKWELL,
                Element.S4_TO_S8: since("sm_90a", "sm_100f", "sm_110f", "sm_120f", ptx=94),
            },
        ),
    }

    shape: Shape = axis(*tiles)

    def operands(self) -> Iterator[Operand]:
        yield vector("r", self.register_count, I32, is_result=True)
        yield Address("p", self.space)

    def intrinsic(self, llvm: int) -> Intrinsic:
        return self._intrinsic({Element.B16: OLDEST_LLVM, Element.S4_TO_S8: 24}.get(self.type, 21))

    def mlir(self, llvm: int) -> MlirOp | None:
        if not (attributes := self._mlir_attributes(llvm)):
            return None
        results = self.signature().results
        return MlirOp(
            "nvvm.ldmatrix",
            {"p": self.signature().bases},
            {"num": f"{self.num} : i32", **attributes},
            struct(results) if len(results) > 1 else "i32",
            syntax_for(
                llvm, "{p} {rest}", "{p}, num = {num:bare}, " + _TILE, " : ({p:type}) -> {result}"
            ),
            self._first_mlir,
        )


@family("stmatrix", groups=["matrix"], section="Warp-level matrix store instruction: stmatrix")
class StMatrix(SharedTransfer):
    """Store matrices from mma's layout to shared memory."""

    pipeline_step = PipelineStep.STORE

    tiles: ClassVar[Mapping[Shape, Tile]] = {
        M8N8: Tile((False, True), (1, 2, 4), {Element.B16: since("sm_90", ptx=78)}),
        M16N8: Tile((True,), (1, 2, 4), {Element.B8: BLACKWELL}),
    }

    shape: Shape = axis(*tiles)

    def operands(self) -> Iterator[Operand]:
        yield Address("p", self.space)
        yield vector("r", self.register_count, I32)

    def intrinsic(self, llvm: int) -> Intrinsic:
        return self._intrinsic(22)

    def mlir(self, llvm: int) -> MlirOp | None:
        if not (attributes := self._mlir_attributes(llvm)):
            return None
        pointer, *registers = self.signature().inputs
        return MlirOp(
            "nvvm.stmatrix",
            {"p": [pointer], "r": registers},
            attributes,
            syntax=syntax_for(
                llvm, "{p}, {r} {rest}", "{p}, {r} " + _TILE, " : {p:type}, {r:types}"
            ),
            since=self._first_mlir,
            offered=LOWERINGS if llvm >= 22 else INLINE,
            lists=("r",),
        )


@family(
    "movmatrix", groups=["matrix"], section="Warp-level matrix transpose instruction: movmatrix"
)
class MovMatrix(PtxOp):
    """Transpose a matrix across the registers of a warp."""

    pipeline_step = PipelineStep.COMPUTE

    shape: Shape = option(M8N8, M16N8)
    type: Element = option(Element.B16, Element.B8)
    trans: bool = option(True, False)

    @rule
    def single_form(self) -> str | None:
        """There is one form: m8n8, transposed, on b16."""
        if (self.shape, self.type, self.trans) != (M8N8, Element.B16, True):
            return f"movmatrix is .m8n8.trans.b16, not .{self._form}"
        return None

    @property
    def _form(self) -> str:
        return dots(self.shape, self.trans and "trans", self.type)

    def requirements(self) -> Iterator[Requirement]:
        yield Requirement("movmatrix", since("sm_75", ptx=78))

    def mnemonic(self, target: PtxTarget) -> str:
        return f"movmatrix.sync.aligned.{self._form}"

    def operands(self) -> Iterator[Operand]:
        yield Register("d", I32, is_result=True)
        yield Register("a", I32)

    def intrinsic(self, llvm: int) -> Intrinsic:
        return Intrinsic(f"llvm.nvvm.movmatrix.sync.aligned.{self._form}", since=23)

    def mlir(self, llvm: int) -> MlirOp:
        m, n = self.shape.of("c")
        attributes = {
            "shape": enum("ld_st_matrix_shape", f"m = {m}, n = {n}"),
            "layout": enum("mma_layout", "col" if self.trans else "row"),
            "eltType": enum("ld_st_matrix_elt_type", self.type),
        }
        return MlirOp("nvvm.movmatrix", {"a": self.signature().inputs}, attributes, "i32", since=23)
