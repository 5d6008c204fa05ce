"""Data Parallel Processing: a move whose source is in another lane, by a fixed pattern."""

from collections.abc import Iterator
from typing import NamedTuple

from difftest.backends.amdgpu.availability import EVERY_GFX, Processors, on
from difftest.backends.amdgpu.families.builtin import GFX9, GFX10, GFX11, GFX12
from difftest.backends.amdgpu.families.lanes import Exchange
from difftest.backends.amdgpu.families.types import BOOL, INT
from difftest.backends.amdgpu.op import Field, Instruction, out_of_range
from difftest.backends.amdgpu.targets import GfxTarget, Isa
from difftest.model.availability import Requirement
from difftest.model.op import axis, family, option, rule
from difftest.model.operands import Argument, Immediate
from difftest.model.spelling import Intrinsic

_SECTION = "Data Parallel Processing (DPP)"
_RDNA = GFX10 | GFX11 | GFX12
_WITH_ROW_BROADCAST = on(Isa.CDNA2, Isa.CDNA3, Isa.CDNA4)


class Control(NamedTuple):
    """A value of DPP_CTRL, in the assembler's words."""

    name: str
    amount: int = 0
    where: Processors = EVERY_GFX


CONTROLS = {
    **{x: Control("quad_perm", x) for x in range(0x100)},
    **{0x100 + x: Control("row_shl", x) for x in range(1, 16)},
    **{0x110 + x: Control("row_shr", x) for x in range(1, 16)},
    **{0x120 + x: Control("row_ror", x) for x in range(1, 16)},
    0x130: Control("wave_shl", 1, GFX9),
    0x134: Control("wave_rol", 1, GFX9),
    0x138: Control("wave_shr", 1, GFX9),
    0x13C: Control("wave_ror", 1, GFX9),
    0x140: Control("row_mirror"),
    0x141: Control("row_half_mirror"),
    0x142: Control("row_bcast", 15, GFX9),
    0x143: Control("row_bcast", 31, GFX9),
    **{0x150 + x: Control("row_share", x, _WITH_ROW_BROADCAST | _RDNA) for x in range(16)},
    **{0x160 + x: Control("row_xmask", x, _RDNA) for x in range(16)},
}
"""Each ISA manual, "DPP_CTRL Enumeration"."""
_SAMPLES = (0x111, 0x1B, 0x10F, 0x123, 0x140, 0x141, 0x130, 0x134, 0x138, 0x13C, 0x142, 0x143)


def _selectors(number: int, count: int) -> str:
    bits = count.bit_length() - 1
    return f"[{','.join(str(number >> bits * i & count - 1) for i in range(count))}]"


@family("gfx-dpp", section=_SECTION)
class Dpp(Exchange):
    """Shift, rotate, mirror or broadcast within rows of 16 lanes, or across them.

    A lane that the masks leave out keeps `old`. So does one without a source, unless
    `bound_control` gives it zero. The form `mov` has no `old`, and leaves such a lane undefined.
    """

    form: str = axis("update", "mov")
    pattern: int = axis(*_SAMPLES, 0x155, 0x169, 0x100)
    row_mask: int = option(0xF, 0xA)
    bank_mask: int = option(0xF, 0x6)
    bound_control: bool = option(False, True)
    type: str = option("i32", "f32", "i64", "f64")

    is_always_sampled = True
    sampled_axes = ("pattern", "row_mask", "bank_mask")

    @rule
    def listed(self) -> str | None:
        """The pattern is one that the manuals list."""
        return None if self.pattern in CONTROLS else f"DPP_CTRL {self.pattern:#x} is reserved"

    def intrinsic(self, llvm: int) -> Intrinsic | None:
        """`mov` takes only integers."""
        is_missing = self.form == "mov" and self.moved.float_bits
        return None if is_missing else super().intrinsic(llvm)

    def requirements(self) -> Iterator[Requirement]:
        yield Requirement(self._control.name, self._control.where)

    def operands(self) -> Iterator[Argument]:
        yield from self.data("d", *["old"] * (self.form == "update"), "a")
        yield Immediate("pattern", self.pattern, range(0x200), INT)
        yield Immediate("row_mask", self.row_mask, range(16), INT)
        yield Immediate("bank_mask", self.bank_mask, range(16), INT)
        yield Immediate("bound_control", self.bound_control, range(2), BOOL)

    def instructions(self, target: GfxTarget) -> list[Instruction]:
        name, amount, _ = self._control
        name = "row_newbcast" if name == "row_share" and target in GFX9 else name
        argument = _selectors(amount, 4) if name == "quad_perm" else amount
        modifiers = (
            name if "mirror" in name else f"{name}:{argument}",
            f"row_mask:{self.row_mask:#x}",
            f"bank_mask:{self.bank_mask:#x}",
            self.bound_control and "bound_ctrl:1",
        )
        d, old, a = self.words("d", "old", "a")
        result = Field(d, before=old if self.form == "update" and not self.unread else None)
        verbs = ["v_mov_b32", *["v_mov_b64"] * (not self.is_word)]
        return [Instruction(x, [result, a], modifiers, self.is_word) for x in verbs]

    @property
    def unread(self) -> tuple[str, ...]:
        writes_all = self.bound_control and self.row_mask == self.bank_mask == 0xF
        return ("old",) if writes_all and self.form == "update" else ()

    @property
    def is_rewritten_by_clang(self) -> bool:
        """`mov` becomes `update`, with poison for `old`."""
        return self.form == "mov"

    @property
    def stem(self) -> str:
        return f"{self.form}_dpp"

    @property
    def _control(self) -> Control:
        return CONTROLS.get(self.pattern, Control("row_shl"))


@family("gfx-dpp8", section=_SECTION)
class Dpp8(Exchange):
    """Read from any lane of a group of eight. An inactive one gives zero."""

    selectors: int = axis(0o01234567, 0o33705526, 2**24)

    sampled_axes = ("selectors",)

    @rule
    def immediate(self) -> str | None:
        """There are eight selectors of three bits."""
        return out_of_range("DPP8", self.operands())

    def requirements(self) -> Iterator[Requirement]:
        yield Requirement("DPP8", _RDNA)

    def operands(self) -> list[Argument]:
        return [*self.data("d", "a"), Immediate("selectors", self.selectors, range(2**24), INT)]

    def instructions(self, target: GfxTarget) -> list[Instruction]:
        modifier = f"dpp8:{self.selectors if self.violations() else _selectors(self.selectors, 8)}"
        return [Instruction("v_mov_b32", self.words("d", "a"), [modifier])]

    @property
    def stem(self) -> str:
        return "mov_dpp8"
