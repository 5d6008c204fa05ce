"""Moving a word from lane to lane, through the LDS's crossbar or in the vector ALU."""

from collections.abc import Iterator

from difftest.backends.amdgpu.availability import EVERY_GFX, on
from difftest.backends.amdgpu.families.builtin import FIELD16, GFX10, GFX11, GFX12, ClangBuiltin
from difftest.backends.amdgpu.families.types import (
    BOOL,
    DOUBLE,
    FLOAT,
    HALF,
    INT,
    LONG,
    SHORT,
    UINT,
    vec,
)
from difftest.backends.amdgpu.op import Bank, Field, Instruction, bit_list, out_of_range, setting
from difftest.backends.amdgpu.targets import GfxTarget, Isa
from difftest.model.availability import Requirement
from difftest.model.op import Dispute, axis, family, option, rule
from difftest.model.operands import Argument, Immediate, Register, Scalar
from difftest.model.spelling import OLDEST_LLVM, Builtin, Intrinsic

TYPES = {
    "i32": INT,
    "f32": FLOAT,
    "i64": LONG,
    "f64": DOUBLE,
    "i16": SHORT,
    "f16": HALF,
    "v2i16": vec(2, SHORT),
    "v3i32": vec(3, INT),
}
"""Some of those that LLVM moves a word at a time."""


class Exchange(ClangBuiltin):
    """If it has an axis `type`, its intrinsic is overloaded on that, and its builtin is not."""

    is_alike_on_all_types = True

    @property
    def is_wave_wide(self) -> bool:
        return True

    @property
    def moved(self) -> Scalar:
        return TYPES[getattr(self, "type", "i32")]

    @property
    def is_word(self) -> bool:
        """Whether one instruction moves just the value."""
        return self.moved.bits == 32

    def data(self, *names: str) -> list[Register]:
        """Operands of the type that it moves. The result is `d`."""
        return [Register(x, self.moved, is_result=x == "d") for x in names]

    def words(self, *names: str) -> list[Register]:
        """The same, as one instruction takes them."""
        return [x if self.is_word else x._replace(type=INT) for x in self.data(*names)]

    def builtin(self, llvm: int) -> Builtin | None:  # type: ignore[override]
        return super().builtin(llvm) if self.moved is INT else None


_PATTERNS = {0x041F: "SWAP,1", 0x801B: "QUAD_PERM,3,2,1,0", 0x0000: None, 0xFFFF: "FFT,31"}
"""Some of each mode, with the assembler's words for them."""


@family("gfx-swizzle", section="DS_SWIZZLE_B32 Details")
class Swizzle(Exchange):
    """Read from the lane that a constant pattern makes of the lane's own number."""

    pattern: int = axis(*_PATTERNS, FIELD16.stop, FIELD16.start - 1)

    sampled_axes = ("pattern",)

    @rule
    def immediate(self) -> str | None:
        """The pattern is in the 16 bits of the offset."""
        return out_of_range("ds_swizzle_b32", self.operands())

    def requirements(self) -> Iterator[Requirement]:
        yield Requirement("ds_swizzle_b32", EVERY_GFX)

    def operands(self) -> list[Argument]:
        return [*self._registers, Immediate("pattern", self.pattern, FIELD16, INT)]

    def instructions(self, target: GfxTarget) -> list[Instruction]:
        spellings = [setting("offset", self.pattern)]
        if words := _PATTERNS.get(self.pattern):
            spellings.append(f"offset:swizzle({words})")
        return [Instruction("ds_swizzle_b32", self._registers, [x]) for x in spellings]

    @property
    def stem(self) -> str:
        return "ds_swizzle"

    @property
    def _registers(self) -> list[Register]:
        return [Register("d", INT, is_result=True), Register("a", INT)]


_PERMUTES = {
    "ds_permute": EVERY_GFX,
    "ds_bpermute": EVERY_GFX,
    "ds_bpermute_fi": GFX12,
    "v_permlane64": GFX11 | on(Isa.RDNA4),
}
"""In a wave of 32 the last does nothing, but is allowed."""


@family("gfx-permute", section="Cross-Lane and Data Parallel Processing (DPP)")
class Permute(Exchange):
    """Push a word to any lane, pull one from any, or swap the halves of a wave of 64."""

    form: str = axis(*_PERMUTES)

    disputes = (
        Dispute(
            "permlane64-on-cdna5",
            ("arch",),
            ("gfx-permute:form=v_permlane64@CDNA5",),
            "llvm-mc keeps v_permlane64_b32 for CDNA5, which has no waves of 64. "
            "Its manual has dropped the instruction.",
        ),
    )

    def requirements(self) -> Iterator[Requirement]:
        yield Requirement(f"{self.form}_b32", _PERMUTES[self.form])

    def operands(self) -> list[Register]:
        if self.form == "v_permlane64":
            return [Register("d", UINT, is_result=True), Register("a", UINT)]
        return [Register("d", INT, is_result=True), Register("index", INT), Register("a", INT)]

    def instructions(self, target: GfxTarget) -> list[Instruction]:
        return [Instruction(f"{self.form}_b32", self.operands())]

    @property
    def stem(self) -> str:
        return self.form.removeprefix("v_").replace("_fi", "_fi_b32")

    def since(self, llvm: int) -> int:
        return 21 if self.form == "ds_bpermute_fi" else OLDEST_LLVM


@family("gfx-permlane", section="Cross-Lane and Data Parallel Processing (DPP)")
class Permlane(Exchange):
    """Gather within a row of 16 lanes, or from the row beside it.

    The `var` forms have a selector in each lane, and the others all 16 in two SGPRs.
    """

    form: str = axis("permlane16_var", "permlanex16_var", "permlane16", "permlanex16")
    fetch_inactive: bool = option(False, True)
    bound_control: bool = option(False, True)
    type: str = option("i32", "f32", "i64", "f64")

    def data(self, *names: str) -> list[Register]:
        """Its builtin takes unsigned words."""
        return [x._replace(type=UINT) if x.type is INT else x for x in super().data(*names)]

    def intrinsic(self, llvm: int) -> Intrinsic | None:
        """Only the forms with their selectors in SGPRs are overloaded."""
        is_missing = self.form.endswith("var") and self.type != "i32"
        return None if is_missing else super().intrinsic(llvm)

    def requirements(self) -> Iterator[Requirement]:
        where = GFX12 if self.form.endswith("var") else GFX10 | GFX11 | GFX12
        yield Requirement(f"v_{self.form}_b32", where)

    def operands(self) -> Iterator[Argument]:
        yield from self.data("d", "old", "a")
        yield from (selector.register for selector in self._selectors)
        yield Immediate("fetch_inactive", self.fetch_inactive, range(2), BOOL)
        yield Immediate("bound_control", self.bound_control, range(2), BOOL)

    def instructions(self, target: GfxTarget) -> list[Instruction]:
        d, old, a = self.words("d", "old", "a")
        result = Field(d, before=None if self.unread else old)
        modifier = bit_list("op_sel", self.fetch_inactive, self.bound_control)
        fields: list[Field | Register] = [result, a, *self._selectors]
        return [Instruction(f"v_{self.form}_b32", fields, [modifier], self.is_word)]

    @property
    def unread(self) -> tuple[str, ...]:
        """With either flag, a lane gets a new value even if its source is inactive."""
        return ("old",) if self.fetch_inactive or self.bound_control else ()

    @property
    def stem(self) -> str:
        return self.form

    @property
    def _selectors(self) -> list[Field]:
        if self.form.endswith("var"):
            return [Field(Register("selector", UINT))]
        return [Field(Register(name, UINT), Bank.SCALAR) for name in ("low", "high")]


@family("gfx-permlane-swap", section="Cross-Lane and Data Parallel Processing (DPP)")
class PermlaneSwap(Exchange):
    """Swap the odd groups of lanes of one register with the even groups of another."""

    lanes: int = axis(16, 32)

    def requirements(self) -> Iterator[Requirement]:
        where = on(Isa.CDNA4, Isa.CDNA5) if self.lanes == 16 else on(Isa.CDNA4)
        yield Requirement(f"v_{self.stem}_b32", where)

    def operands(self) -> Iterator[Argument]:
        yield from (Register(name, UINT, is_result=True) for name in "de")
        yield from (Register(name, UINT) for name in "ab")
        # No manual says what these bits of DPP would do here.
        yield from (
            Immediate(x, False, range(2), BOOL) for x in ("fetch_inactive", "bound_control")
        )

    def instructions(self, target: GfxTarget) -> list[Instruction]:
        pairs = zip(self.signature().results, self.signature().inputs, strict=True)
        return [Instruction(f"v_{self.stem}_b32", [Field(x, before=old) for x, old in pairs])]

    @property
    def stem(self) -> str:
        return f"permlane{self.lanes}_swap"

    def since(self, llvm: int) -> int:
        return 20

    def intrinsic(self, llvm: int) -> Intrinsic | None:
        """Earlier releases take its name for an overload of permlane16."""
        return super().intrinsic(llvm) if llvm >= self.since(llvm) else None


@family("gfx-permlane-group", section="Cross-Lane and Data Parallel Processing (DPP)")
class PermlaneGroup(Exchange):
    """Broadcast, shift or exchange within groups of `width` lanes.

    `idx_gen` only makes the address with which ds_bpermute_b32 would broadcast.
    """

    form: str = axis("bcast", "up", "down", "xor", "idx_gen")

    @property
    def is_wave_wide(self) -> bool:
        return self.form != "idx_gen"

    def requirements(self) -> Iterator[Requirement]:
        yield Requirement(f"v_{self.stem}_b32", on(Isa.CDNA5))

    def operands(self) -> list[Register]:
        return self.data("d", *["a"] * (self.form != "idx_gen"), "amount", "width")

    def instructions(self, target: GfxTarget) -> list[Instruction]:
        d, first, *scalars = self.operands()
        fields = [Field(x, Bank.SCALAR) for x in scalars]
        return [Instruction(f"v_{self.stem}_b32", [d, first, *fields])]

    @property
    def stem(self) -> str:
        return f"permlane_{self.form}"

    def since(self, llvm: int) -> int:
        return 22
