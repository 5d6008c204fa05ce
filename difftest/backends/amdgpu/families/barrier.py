"""Barriers among the waves of a work-group: whole, split in two, and named."""

from collections.abc import Iterator
from enum import StrEnum

from difftest.backends.amdgpu.availability import EVERY_GFX, on
from difftest.backends.amdgpu.families.builtin import GFX12, ClangBuiltin
from difftest.backends.amdgpu.families.types import BOOL, INT, SHORT, UINT, pointer
from difftest.backends.amdgpu.op import Bank, Field, Instruction, out_of_range
from difftest.backends.amdgpu.targets import GfxTarget, Isa
from difftest.model.availability import Requirement
from difftest.model.op import Dispute, axis, family, option, rule
from difftest.model.operands import Argument, Immediate, Register, Space
from difftest.model.spelling import OLDEST_LLVM, Builtin, Intrinsic

_WORKGROUP = -1
"""The number of the barrier that every work-group has."""
_INLINE_CONSTANTS = range(-16, 65)


@family("gfx-barrier", section="Workgroups")
class Barrier(ClangBuiltin):
    """Wait for the other waves of the work-group, or keep the lanes of one wave together."""

    among: str = axis("workgroup", "wave")

    @property
    def is_wave_wide(self) -> bool:
        return True

    def requirements(self) -> Iterator[Requirement]:
        yield Requirement(self.stem, EVERY_GFX)

    def operands(self) -> list[Argument]:
        return []

    def instructions(self, target: GfxTarget) -> list[Instruction]:
        if self.among == "wave":
            return []
        if target in GFX12:  # s_barrier_signal comes first.
            return [Instruction("s_barrier_wait", [_WORKGROUP], is_exact=False)]
        return [Instruction("s_barrier")]

    @property
    def stem(self) -> str:
        return "wave_barrier" if self.among == "wave" else "s_barrier"


@family("gfx-split-barrier", section="Barriers")
class SplitBarrier(ClangBuiltin):
    """Arrive at a barrier with a constant number, or wait until all its members have."""

    step: str = axis("signal", "signal_isfirst", "wait")
    barrier: int = option(_WORKGROUP, -2, -16, 64, -17, 65)

    @rule
    def immediate(self) -> str | None:
        """A signal names its barrier by an inline constant."""
        return out_of_range(self.stem, self.operands())

    @property
    def is_wave_wide(self) -> bool:
        return True

    def requirements(self) -> Iterator[Requirement]:
        yield Requirement(self.stem, GFX12)

    def operands(self) -> Iterator[Argument]:
        if self.step == "signal_isfirst":
            yield Register("d", BOOL, is_result=True)
        if self.step == "wait":
            yield Immediate("barrier", self.barrier, range(-(2**15), 2**15), SHORT)
        else:
            yield Immediate("barrier", self.barrier, _INLINE_CONSTANTS, INT)

    def instructions(self, target: GfxTarget) -> list[Instruction]:
        # Whether the wave was the first is left in SCC, for another instruction to fetch.
        return [Instruction(self.stem, [self.barrier], is_exact=self.step != "signal_isfirst")]

    @property
    def stem(self) -> str:
        return f"s_barrier_{self.step}"


class Action(StrEnum):
    """The builtin, without its `s_`."""

    SIGNAL = "barrier_signal_var"
    SIGNAL_ISFIRST = "barrier_signal_isfirst_var"
    STATE = "get_barrier_state"
    NAMED_STATE = "get_named_barrier_state"
    INIT = "barrier_init"
    JOIN = "barrier_join"
    LEAVE = "barrier_leave"
    WAKEUP = "wakeup_barrier"


_MEMBERSHIP = (Action.INIT, Action.JOIN, Action.LEAVE, Action.WAKEUP)
_LACKING = {
    Action.SIGNAL_ISFIRST: range(20, 100),
    Action.NAMED_STATE: range(19, 20),
    Action.WAKEUP: range(20, 22),
    **dict.fromkeys([Action.INIT, Action.JOIN, Action.LEAVE], range(21, 22)),
}
"""The releases that do not have it."""


@family("gfx-named-barrier", section="Named Barriers")
class NamedBarrier(ClangBuiltin):
    """Set up, join, signal, query or leave a barrier whose number is in M0."""

    action: Action = axis(*Action)

    disputes = (
        Dispute(
            "named-barriers-on-rdna4",
            ("arch",),
            ("gfx-named-barrier:action=barrier_init|barrier_join|barrier_leave@RDNA4",),
            "llvm-mc has s_barrier_init, s_barrier_join and s_barrier_leave for RDNA4. "
            "Only CDNA5's manual has them, or any named barrier.",
        ),
    )

    @property
    def bounded(self) -> tuple[str, ...]:
        return ("barrier",)

    @property
    def is_wave_wide(self) -> bool:
        return True

    def requirements(self) -> Iterator[Requirement]:
        yield Requirement(self._mnemonic, on(Isa.CDNA5) if self.action in _MEMBERSHIP else GFX12)

    def operands(self) -> Iterator[Argument]:
        action = self.action
        if action in (Action.STATE, Action.NAMED_STATE, Action.SIGNAL_ISFIRST):
            yield Register("d", BOOL if action is Action.SIGNAL_ISFIRST else UINT, is_result=True)
        if action is Action.LEAVE:
            yield Immediate("kind", 0, range(-(2**15), 2**15), SHORT)
        elif action in (Action.STATE, Action.SIGNAL_ISFIRST):
            yield Register("barrier", INT)
        else:
            yield Register("barrier", pointer(Space.SHARED))
        if action in (Action.SIGNAL, Action.INIT):
            yield Register("members", INT)

    def instructions(self, target: GfxTarget) -> list[Instruction]:
        if self.action is Action.LEAVE:
            return [Instruction(self._mnemonic)]
        results = [Field(x, Bank.SCALAR) for x in self.signature().results if x.type is UINT]
        return [Instruction(self._mnemonic, [*results, "m0"], is_exact=False)]

    @property
    def stem(self) -> str:
        return f"s_{self.action}"

    def since(self, llvm: int) -> int | None:
        if llvm in _LACKING.get(self.action, ()):
            return None
        return OLDEST_LLVM if self.action in (Action.STATE, Action.SIGNAL_ISFIRST) else 20

    def builtin(self, llvm: int) -> Builtin | None:  # type: ignore[override]
        return None if self._is_name_taken(llvm) else super().builtin(llvm)

    def intrinsic(self, llvm: int) -> Intrinsic | None:
        return None if self._is_name_taken(llvm) else super().intrinsic(llvm)

    def _is_name_taken(self, llvm: int) -> bool:
        """Up to 19, most took other arguments, and were other ops in all but name."""
        return llvm < 20 and self.action in (Action.SIGNAL, *_MEMBERSHIP)

    @property
    def _mnemonic(self) -> str:
        return self.stem.removesuffix("_var").replace("_named", "")
