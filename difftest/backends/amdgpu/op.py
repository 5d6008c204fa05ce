"""The base class of AMDGPU's ops, and the words for their instructions."""

from __future__ import annotations

import dataclasses
from abc import abstractmethod
from collections.abc import Iterable, Sequence
from enum import StrEnum
from typing import ClassVar, NamedTuple

from difftest.backends.amdgpu.backend import AMDGPU
from difftest.backends.amdgpu.rocdl import derived
from difftest.backends.amdgpu.targets import GfxTarget
from difftest.model.case import Case
from difftest.model.dialect import MlirOp
from difftest.model.op import Op
from difftest.model.operands import Immediate, Operand, Register
from difftest.model.spelling import Builtin
from difftest.model.target import Backend


class Bank(StrEnum):
    """A register file, by its prefix."""

    VECTOR = "v"
    SCALAR = "s"
    ACCUMULATOR = "a"


class Field(NamedTuple):
    """A register operand of an instruction."""

    register: Register
    bank: Bank = Bank.VECTOR
    """Where the model's own instruction keeps it. A compiler may choose any that the ISA allows."""
    before: Register | None = None
    """If the instruction updates a result in place, the input that it starts out with."""
    following: tuple[Register, ...] = ()
    """The inputs that the same operand holds in its further registers."""

    @property
    def words(self) -> int:
        return sum(-(-x.type.bits // 32) for x in (self.register, *self.following))


class Instruction(NamedTuple):
    """One way to do an op in one instruction."""

    mnemonic: str
    """Without a suffix for the encoding, such as `_e32`."""
    operands: Sequence[Field | Register | int | str] = ()
    """A bare register is in a VGPR. A string is literal text, such as `off`."""
    modifiers: Sequence[str | bool | int | None] = ()
    """As llc prints them: `clamp`, `cbsz:1`. Those that are not strings are left out."""
    is_exact: bool = True
    """If not, it is only the heart of a sequence, and nothing but its mnemonic is compared."""

    @property
    def fields(self) -> list[Field | int | str]:
        return [Field(x) if isinstance(x, Register) else x for x in self.operands]

    @property
    def words(self) -> list[str]:
        return [modifier for modifier in self.modifiers if isinstance(modifier, str)]


def setting(name: str, value: int) -> str | None:
    """`cbsz:2`. Zero is not printed."""
    return f"{name}:{value}" if value else None


def bit_list(name: str, *bits: object) -> str | None:
    """`neg_lo:[1,0,0]`. All zeros are not printed."""
    return f"{name}:[{','.join(str(int(bool(bit))) for bit in bits)}]" if any(bits) else None


def out_of_range(what: str, immediates: Iterable[Operand]) -> str | None:
    """For a family's rule `immediate`: the first that the instruction cannot hold."""
    for x in immediates:
        if isinstance(x, Immediate) and x.value not in x.allowed:
            return f"{x.name} of {what} is from {x.allowed[0]} to {x.allowed[-1]}, not {x.value}"
    return None


@dataclasses.dataclass(frozen=True, kw_only=True)
class GfxOp(Op):
    """Its `operands` are those of the call: the results, and then the arguments in order."""

    backend: ClassVar[Backend] = AMDGPU
    has_typed_overloads: ClassVar[bool] = True

    @property
    def is_wave_wide(self) -> bool:
        """Whether lanes read each other's operands, so that it must not move past a branch."""
        return False

    @property
    def unread(self) -> tuple[str, ...]:
        """The inputs that make no difference to it, and that a compiler may therefore drop."""
        return ()

    @property
    def bounded(self) -> tuple[str, ...]:
        """The inputs of which most values are undefined, so that no context may make one up."""
        return ()

    @property
    def canonical(self) -> str | None:
        """The generic intrinsic that opt puts in place of its own, if there is one."""
        return None

    @property
    def is_rewritten_by_clang(self) -> bool:
        """Whether its builtin becomes another intrinsic, with other arguments."""
        return False

    @abstractmethod
    def builtin(self, llvm: int) -> Builtin | None:
        """Its builtin, as release `llvm` of clang spells it or would."""

    @abstractmethod
    def instructions(self, target: GfxTarget) -> Sequence[Instruction]:
        """The ways to do it, any of which a compiler may choose. None, if it only guides one.

        The first is the model's own. On a target that lacks the op, it is what it would be.
        """

    def mlir(self, llvm: int) -> MlirOp | None:
        return derived(self, llvm)

    def scalars(self, target: GfxTarget) -> set[str]:
        """The values on which the lanes must agree. A truth value has a bit of an SGPR for each."""
        fields = (
            x for way in self.instructions(target) for x in way.fields if isinstance(x, Field)
        )
        return {
            x.register.name for x in fields if x.bank is Bank.SCALAR and x.register.type.bits > 1
        }

    def mnemonic(self, target: GfxTarget) -> str:
        return next((x.mnemonic for x in self.instructions(target)), "no instruction")


def gfx_op(op: Op) -> GfxOp:
    assert isinstance(op, GfxOp), f"{op} is not AMDGPU's"
    return op


def gfx_target(case: Case) -> GfxTarget:
    assert isinstance(case.target, GfxTarget)
    return case.target
