"""PTX ISA, "Tensor Memory and Register Load/Store Instructions"."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import ClassVar

from difftest.backends.nvptx.availability import since
from difftest.backends.nvptx.families.tcgen05 import FIRST_LLVM, Tcgen05, tensor_address
from difftest.backends.nvptx.targets import PtxTarget
from difftest.model.adapters import Bundle
from difftest.model.availability import Requirement
from difftest.model.dialect import MlirOp, enum, syntax_until_22, unit
from difftest.model.op import axis, family, option, rule
from difftest.model.operands import (
    FLOAT,
    I32,
    I64,
    Argument,
    Immediate,
    Operand,
    Register,
    Vector,
    flag,
    vector,
)
from difftest.model.spelling import Intrinsic, dots

MAX_REGISTERS = 128
HALVES = "16x32bx2"
"""Two accesses of 16 lanes, the second of them `split` further on."""
_REGISTERS = {"32x32b": 1, "16x64b": 1, "16x128b": 2, "16x256b": 4, HALVES: 1}
"""What each thread holds of one repetition of a shape."""
_REPETITIONS = tuple(2**n for n in range(8))


@dataclass(frozen=True, kw_only=True)
class Transfer(Tcgen05):
    """`num` repetitions of a shape, between tensor memory and the registers of a warp."""

    is_always_sampled = True
    sampled_axes: ClassVar = ("split",)

    shape: str = axis(*_REGISTERS)
    num: int = axis(*_REPETITIONS, 3)
    split: int | None = option(None, 16)

    @rule
    def repetitions(self) -> str | None:
        """A power of two of them fill at most 128 registers."""
        if self.num not in _REPETITIONS:
            return f"{self.num} is not a power of two"
        if self.register_count > MAX_REGISTERS:
            return f"{self.shape} repeats at most {MAX_REGISTERS // _REGISTERS[self.shape]} times"
        return None

    @rule
    def half_split(self) -> str | None:
        """16x32bx2 takes the offset of its second half, and no other shape has one."""
        if (self.split is None) == (self.shape == HALVES):
            return f"{self.shape} {'needs an' if self.split is None else 'takes no'} offset"
        return None

    @property
    def register_count(self) -> int:
        return self.num * _REGISTERS[self.shape]

    @property
    def _offset(self) -> list[Immediate]:
        return [] if self.split is None else [Immediate("split", self.split, range(2**31), I64)]

    @property
    def _place(self) -> list[Argument]:
        return [*self.signature().bases, *self._offset]


@dataclass(frozen=True, kw_only=True)
class Move(Transfer):
    """If `packed`, a register holds the 16-bit elements of two columns."""

    opcode: ClassVar[str]
    packing: ClassVar[str]

    packed: bool = option(False, True)

    @property
    def _registers(self) -> Vector:
        return vector("r", self.register_count, I32, is_result=self.opcode == "ld")

    def _data(self, llvm: int) -> Register | Bundle:
        first, *others = registers = self._registers.registers
        return Bundle("r", registers) if others or llvm >= 23 else first

    def mnemonic(self, target: PtxTarget) -> str:
        head = dots("tcgen05", self.opcode, "sync.aligned", self.shape, f"x{self.num}")
        return dots(head, self.packed and f"{self.packing}::16b", "b32")

    def intrinsic(self, llvm: int) -> Intrinsic | None:
        if self.half_split():
            return None
        data, is_load = (self._data(llvm),), self.opcode == "ld"
        return Intrinsic(
            dots("llvm.nvvm.tcgen05", self.opcode, self.shape, f"x{self.num}"),
            since=FIRST_LLVM,
            arguments=(*self._place, *(() if is_load else data), flag("packed", self.packed)),
            folds_offsets=False,
            results=data if is_load else None,
        )

    def mlir(self, llvm: int) -> MlirOp:
        data, is_load = self._data(llvm), self.opcode == "ld"
        operands = {"taddr": self.signature().bases, "r": () if is_load else [data]}
        packing = f"{self.packing} {{{self.packing}}}"
        syntax = f"{{taddr}}|, {{r}}|, {{split}}| {packing}| {{rest}} : {data.type.mlir}"
        return MlirOp(
            f"nvvm.tcgen05.{self.opcode}",
            operands | {"split": self._offset},
            {
                self.packing: unit(self.packed),
                "shape": enum("tcgen05_ldst_shape", f"shape_{self.shape}"),
            },
            data.type.mlir if is_load else None,
            syntax_until_22(llvm, syntax),
            FIRST_LLVM,
        )


@family("tcgen05-ld", groups=["tcgen05"], section="tcgen05.ld")
class Load(Move):
    """Load from tensor memory into the registers of a warp."""

    opcode, packing = "ld", "pack"

    def operands(self) -> Iterator[Operand]:
        yield self._registers
        yield tensor_address("taddr")
        yield from self._offset


@family("tcgen05-st", groups=["tcgen05"], section="tcgen05.st")
class Store(Move):
    """Store the registers of a warp to tensor memory."""

    opcode, packing = "st", "unpack"

    def operands(self) -> Iterator[Operand]:
        yield tensor_address("taddr")
        yield from self._offset
        yield self._registers


@family("tcgen05-ld-red", groups=["tcgen05"], section="tcgen05.ld")
class ReducingLoad(Transfer):
    """Load from tensor memory, and find the least or greatest element of each thread."""

    reduce: str = axis("min", "max")
    type: str = axis("f32", "u32", "s32")
    abs: bool = option(False, True)
    nan: bool = option(False, True)

    @rule
    def one_row_each(self) -> str | None:
        """The shape is 32x32b or 16x32bx2, at least twice."""
        if self.shape not in ("32x32b", HALVES):
            return f"{self.shape} cannot be reduced"
        return "a reduction needs at least two columns" if self.num < 2 else None

    @rule
    def float_modifiers(self) -> str | None:
        """Only f32 takes .abs and .NaN."""
        if self.type != "f32" and (self.abs or self.nan):
            return f"{self.type} takes no {'.abs' if self.abs else '.NaN'}"
        return None

    def requirements(self) -> Iterator[Requirement]:
        yield Requirement("tcgen05.ld.red", since("sm_101f", "sm_103f", "sm_110f", ptx=88))

    def mnemonic(self, target: PtxTarget) -> str:
        head = dots("tcgen05.ld.red.sync.aligned", self.shape, f"x{self.num}", self.reduce)
        return dots(head, self.abs and "abs", self.nan and "NaN", self.type)

    def operands(self) -> Iterator[Operand]:
        element = FLOAT if self.type == "f32" else I32
        yield vector("r", self.register_count, element, is_result=True)
        yield Register("reduced", element, is_result=True)
        yield tensor_address("taddr")
        yield from self._offset

    def intrinsic(self, llvm: int) -> Intrinsic | None:
        """The one on i32 is unsigned."""
        if self.half_split() or self.float_modifiers() or self.type == "s32":
            return None
        *registers, reduced = self.signature().results
        flags = [flag("abs", self.abs), flag("nan", self.nan)] if self.type == "f32" else []
        reduce = Immediate("reduce", int(self.reduce == "max"), range(2))
        type = self.type.replace("u", "i")
        return Intrinsic(
            dots("llvm.nvvm.tcgen05.ld.red", self.shape, f"x{self.num}", type),
            since=23,
            arguments=(*self._place, reduce, *flags),
            folds_offsets=False,
            results=(Bundle("r", tuple(registers)), reduced),
        )
