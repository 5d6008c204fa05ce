"""When a wave runs: sleep, priority, and waiting for an event. Also the performance counters."""

from collections.abc import Iterator

from difftest.backends.amdgpu.availability import EVERY_GFX, on
from difftest.backends.amdgpu.families.builtin import FIELD16, GFX11, GFX12, ClangBuiltin
from difftest.backends.amdgpu.families.types import INT, SHORT, UINT
from difftest.backends.amdgpu.op import Bank, Field, Instruction, out_of_range
from difftest.backends.amdgpu.targets import GfxTarget, Isa
from difftest.model.availability import Requirement
from difftest.model.op import Dispute, axis, family, option, rule
from difftest.model.operands import Immediate, Register
from difftest.model.spelling import OLDEST_LLVM


@family("gfx-sleep", section="SOPP Instructions")
class Sleep(ClangBuiltin):
    """Sleep for a constant time, or step one of the performance counters."""

    form: str = axis("sleep", "incperflevel", "decperflevel")
    value: int = option(1, 0, 15, 127, FIELD16.stop - 1, FIELD16.stop, FIELD16.start - 1)

    disputes = (
        Dispute(
            "wide-simm16",
            ("immediate",),
            ("gfx-sleep",),
            "llvm-mc takes 32 bits for s_sleep, s_incperflevel and s_decperflevel, and encodes "
            "the lower 16. The manuals give them SIMM16.",
        ),
    )

    @rule
    def immediate(self) -> str | None:
        """The value is in a field of 16 bits, though the hardware reads only some of them."""
        return out_of_range(self.stem, self.operands())

    def requirements(self) -> Iterator[Requirement]:
        yield Requirement(self.stem, EVERY_GFX)

    def operands(self) -> list[Immediate]:
        return [Immediate("value", self.value, FIELD16, INT)]

    def instructions(self, target: GfxTarget) -> list[Instruction]:
        return [Instruction(self.stem, [self.value])]

    @property
    def stem(self) -> str:
        return f"s_{self.form}"


@family("gfx-priority", section="SOPP Instructions")
class Priority(ClangBuiltin):
    """Set the priority of the wave, or add to that of every wave in its work-group."""

    level: int = axis(0, 1, 2, 3)
    workgroup: bool = option(False, True)

    def requirements(self) -> Iterator[Requirement]:
        yield Requirement(self.stem, on(Isa.CDNA5) if self.workgroup else EVERY_GFX)

    def operands(self) -> list[Immediate]:
        """Every short fits the field."""
        return [Immediate("level", self.level, range(-(2**15), 2**15), SHORT)]

    def instructions(self, target: GfxTarget) -> list[Instruction]:
        return [Instruction(self.stem, [self.level])]

    @property
    def stem(self) -> str:
        return "s_setprio_inc_wg" if self.workgroup else "s_setprio"

    def since(self, llvm: int) -> int:
        return 21 if self.workgroup else OLDEST_LLVM


@family("gfx-wait", section="Program Flow Control")
class Wait(ClangBuiltin):
    """Sleep for a time that is in a register, or until the wave may export."""

    until: str = axis("time", "export_ready")

    def requirements(self) -> Iterator[Requirement]:
        if self.until == "time":
            yield Requirement("s_sleep_var", GFX12)
        else:
            yield Requirement("s_wait_event", GFX11 | on(Isa.RDNA4))

    def operands(self) -> list[Register]:
        return [Register("time", UINT)] if self.until == "time" else []

    def instructions(self, target: GfxTarget) -> list[Instruction]:
        if self.until == "time":
            return [Instruction("s_sleep_var", [Field(x, Bank.SCALAR) for x in self.operands()])]
        # RDNA3 waits unless bit 0 is set. RDNA4 waits if bit 1 is, which LLVM 23 prints by name.
        other = 0 if target in GFX11 else "{ export_ready: 1 }"
        return [Instruction("s_wait_event", [2]), Instruction("s_wait_event", [other])]

    @property
    def stem(self) -> str:
        return "s_sleep_var" if self.until == "time" else "s_wait_event_export_ready"
