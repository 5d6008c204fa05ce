"""What the lanes of a warp do together: shfl, vote, match, redux, elect and activemask."""

from collections.abc import Iterator
from dataclasses import dataclass
from enum import StrEnum
from typing import ClassVar

from difftest.backends.nvptx.availability import since
from difftest.backends.nvptx.families.generations import ANYWHERE, HOPPER
from difftest.backends.nvptx.op import PtxOp
from difftest.backends.nvptx.targets import PtxTarget
from difftest.model.adapters import Array
from difftest.model.availability import Requirement
from difftest.model.op import axis, family, option, rule
from difftest.model.operands import FLOAT, I32, I64, Operand, Pair, Predicate, Register
from difftest.model.spelling import Builtin, Intrinsic, dots
from difftest.model.words import either

MEMBERS = Register("membermask", I32)
_WORD = Register("d", I32, is_result=True)
_FLAG = Predicate("p", is_result=True)
_LOCKSTEP = since("sm_60", ptx=60, last_sm=62) | since("sm_60", ptx=60, until=63)
"""PTX 6.4 took the forms without .sync from the targets whose lanes can run apart."""


@dataclass(frozen=True, kw_only=True)
class OptionallySynced(PtxOp):
    """Without .sync it has no member mask, and the active lanes take part."""

    sync: bool = option(True, False)

    def requirements(self) -> Iterator[Requirement]:
        yield Requirement(self.family.name, ANYWHERE)
        if not self.sync:
            yield Requirement(f"{self.family.name} without .sync", _LOCKSTEP)

    @property
    def members(self) -> list[Register]:
        return [MEMBERS] if self.sync else []


class Direction(StrEnum):
    UP = "up"
    DOWN = "down"
    BUTTERFLY = "bfly"
    INDEX = "idx"


@family("shfl", groups=["warp"], section="shfl.sync")
class Shuffle(OptionallySynced):
    """Copy a register from another lane."""

    builtins: ClassVar = {19: "*32"}
    shares_targets: ClassVar = True

    mode: Direction = axis(*Direction)
    type: str = option("i32", "f32")
    predicate: bool = option(False, True)

    def mnemonic(self, target: PtxTarget) -> str:
        return dots("shfl", self.sync and "sync", self.mode, "b32")

    def operands(self) -> list[Operand]:
        type = FLOAT if self.type == "f32" else I32
        d = Register("d", type, is_result=True)
        sources = Register("a", type), Register("b", I32), Register("c", I32)
        return [Pair("d", (d, _FLAG)) if self.predicate else d, *sources, *self.members]

    def intrinsic(self, llvm: int) -> Intrinsic:
        name = dots("shfl", self.sync and "sync", self.mode, self.type + "p" * self.predicate)
        return self.nvvm(name, first=MEMBERS.name)


class Poll(StrEnum):
    ALL = "all"
    ANY = "any"
    UNIFORM = "uni"
    BALLOT = "ballot"


@family("vote", groups=["warp"], section="vote.sync")
class Vote(OptionallySynced):
    """Combine a predicate of each lane."""

    builtins: ClassVar = {19: "*"}

    mode: Poll = axis(*Poll)

    def mnemonic(self, target: PtxTarget) -> str:
        type = "b32" if self.mode is Poll.BALLOT else "pred"
        return dots("vote", self.sync and "sync", self.mode, type)

    def operands(self) -> list[Operand]:
        d = _WORD if self.mode is Poll.BALLOT else Predicate("d", is_result=True)
        return [d, Predicate("a"), *self.members]

    def intrinsic(self, llvm: int) -> Intrinsic:
        return self.nvvm(dots("vote", self.mode, self.sync and "sync"), first=MEMBERS.name)


@family("match", groups=["warp"], section="match.sync")
class Match(PtxOp):
    """Find the lanes that hold the same value."""

    builtins: ClassVar = {19: "*"}

    mode: Poll = axis(Poll.ANY, Poll.ALL)
    bits: int = option(32, 64)

    def requirements(self) -> Iterator[Requirement]:
        yield Requirement("match", since("sm_70", ptx=60))

    def mnemonic(self, target: PtxTarget) -> str:
        return f"match.{self.mode}.sync.b{self.bits}"

    def operands(self) -> list[Operand]:
        d = Pair("d", (_WORD, _FLAG)) if self.mode is Poll.ALL else _WORD
        return [d, Register("a", I64 if self.bits == 64 else I32), MEMBERS]

    def intrinsic(self, llvm: int) -> Intrinsic:
        name = f"match.{self.mode}.sync.i{self.bits}{'p' * (self.mode is Poll.ALL)}"
        return self.nvvm(name, first=MEMBERS.name)

    def builtin(self, llvm: int) -> Builtin | None:
        called = super().builtin(llvm)
        if not called or self.mode is Poll.ANY:
            return called
        passed = *(called.arguments or ()), Array("p", (_FLAG.word,), "int")
        return called._replace(arguments=passed, results=(_WORD,))


_REDUCED = {
    "add": ("s32", "u32"),
    **dict.fromkeys(["min", "max"], ("s32", "u32", "f32")),
    **dict.fromkeys(["and", "or", "xor"], ("b32",)),
}


@family("redux", groups=["warp"], section="redux.sync")
class Reduce(PtxOp):
    """Reduce a register of each lane to one value."""

    builtins: ClassVar = {19: "*"}

    op: str = axis(*_REDUCED)
    type: str = axis("s32", "u32", "b32", "f32")
    abs: bool = option(False, True)
    nan: bool = option(False, True)

    @rule
    def type_for_operation(self) -> str | None:
        """Logic takes bits, a sum takes integers, and an extreme takes integers or floats."""
        if self.type not in _REDUCED[self.op]:
            return f"redux.{self.op} takes {either(_REDUCED[self.op])}, not {self.type}"
        return None

    @rule
    def float_modifiers(self) -> str | None:
        """Only floats take .abs and .NaN."""
        if self.type != "f32" and (self.abs or self.nan):
            return f"a redux of integers takes no {'.abs' if self.abs else '.NaN'}"
        return None

    def requirements(self) -> Iterator[Requirement]:
        yield Requirement("redux", since("sm_80", ptx=70))
        if self.type == "f32":
            yield Requirement("a redux of f32", since("sm_100a", ptx=86) | since("sm_100f", ptx=88))

    @property
    def _modifiers(self) -> tuple[str | bool, ...]:
        return self.abs and "abs", self.nan and "NaN"

    def mnemonic(self, target: PtxTarget) -> str:
        return dots("redux.sync", self.op, *self._modifiers, self.type)

    def operands(self) -> list[Operand]:
        type = FLOAT if self.type == "f32" else I32
        return [Register("d", type, is_result=True), Register("a", type), MEMBERS]

    def intrinsic(self, llvm: int) -> Intrinsic | None:
        if self.violations() or (self.op, self.type) == ("add", "u32"):
            return None
        stem = {"u32": "u", "f32": "f"}.get(self.type, "") + self.op
        name = dots("redux.sync", stem, *self._modifiers)
        return self.nvvm(name, 21) if self.type == "f32" else self.nvvm(name)


@family("elect", groups=["warp"], section="elect.sync")
class Elect(PtxOp):
    """Choose one lane as the leader."""

    def requirements(self) -> Iterator[Requirement]:
        yield Requirement("elect", HOPPER)

    def mnemonic(self, target: PtxTarget) -> str:
        return "elect.sync"

    def operands(self) -> list[Operand]:
        return [Pair("d", (_WORD, _FLAG)), MEMBERS]

    def intrinsic(self, llvm: int) -> Intrinsic:
        return self.nvvm("elect.sync", 20)


@family("activemask", groups=["warp"], section="activemask")
class ActiveMask(PtxOp):
    """Tell which lanes run the instruction together."""

    builtins: ClassVar = {19: "*"}

    def requirements(self) -> Iterator[Requirement]:
        yield Requirement("activemask", since("sm_60", ptx=62))

    def mnemonic(self, target: PtxTarget) -> str:
        return "activemask.b32"

    def operands(self) -> list[Operand]:
        return [_WORD]

    def intrinsic(self, llvm: int) -> Intrinsic:
        return self.nvvm("activemask")
