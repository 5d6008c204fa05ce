"""Comparisons and ballots, which give every lane a mask with one bit for each lane."""

from collections.abc import Iterator

from difftest.backends.amdgpu.availability import EVERY_GFX, in_waves_of
from difftest.backends.amdgpu.families.builtin import ClangBuiltin
from difftest.backends.amdgpu.families.types import BOOL, DOUBLE, FLOAT, INT, LONG, UINT, ULONG
from difftest.backends.amdgpu.op import Bank, Field, Instruction
from difftest.backends.amdgpu.targets import GfxTarget
from difftest.model.availability import Requirement
from difftest.model.op import axis, family
from difftest.model.operands import Argument, Immediate, Register
from difftest.model.route import Language


def lane_mask(wave: int) -> Field:
    """The result of a comparison."""
    return Field(Register("d", ULONG if wave == 64 else UINT, is_result=True), Bank.SCALAR)


_TYPES = {
    "u32": (UINT, "uicmp"),
    "i32": (INT, "sicmp"),
    "u64": (ULONG, "uicmpl"),
    "i64": (LONG, "sicmpl"),
    "f32": (FLOAT, "fcmpf"),
    "f64": (DOUBLE, "fcmp"),
}
"""Each with its builtin."""
_ORDERINGS = ("gt", "ge", "lt", "le")
_FLOAT_TESTS = ("eq", *_ORDERINGS, "lg", "o", "u", "nlg", "nle", "nlt", "nge", "ngt", "neq")
_TESTS = {
    "u": dict(zip(("eq", "ne", *_ORDERINGS), range(32, 38), strict=True)),
    "i": {"eq": 32, "ne": 33} | dict(zip(_ORDERINGS, range(38, 42), strict=True)),
    "f": {test: number for number, test in enumerate(_FLOAT_TESTS, 1)},
}
"""By the kind of type: each test of the ISA, with LLVM's number for it."""
_MIRRORED = {"gt": "lt", "ge": "le", "lt": "gt", "le": "ge"}
_MIRRORED |= {f"n{test}": f"n{mirrored}" for test, mirrored in _MIRRORED.items()}


@family("gfx-compare", section="VOPC Instructions")
class Compare(ClangBuiltin):
    """Compare two values in each lane. The mask has 64 bits, whatever the size of the wave."""

    form: str = axis(*(f"{test}_{type}" for type in _TYPES for test in _TESTS[type[0]]))

    @property
    def is_wave_wide(self) -> bool:
        return True

    def requirements(self) -> Iterator[Requirement]:
        yield Requirement(f"v_cmp_{self.form}", EVERY_GFX)

    def operands(self) -> list[Argument]:
        test, type = self.form.split("_")
        numbers = _TESTS[type[0]]
        allowed = range(16) if type[0] == "f" else range(32, 42)
        return [
            lane_mask(64).register,
            *self._sources,
            Immediate("test", numbers[test], allowed, INT),
        ]

    def instructions(self, target: GfxTarget) -> list[Instruction]:
        test, type = self.form.split("_")
        if test in ("eq", "ne"):  # The sign makes no difference.
            type = type.replace("i", "u")
        (a, b), d = self._sources, lane_mask(target.wave)
        ways = [(test, a, b), (_MIRRORED.get(test, test), b, a)]
        is_exact = target.wave == 64  # Or else the mask has yet to be widened.
        return [Instruction(f"v_cmp_{x}_{type}", [d, y, z], (), is_exact) for x, y, z in ways]

    @property
    def stem(self) -> str:
        return _TYPES[self.form[-3:]][1]

    @property
    def intrinsic_stem(self) -> str:
        return "fcmp" if self.stem.startswith("f") else "icmp"

    @property
    def _sources(self) -> list[Register]:
        return [Register(name, _TYPES[self.form[-3:]][0]) for name in "ab"]


@family("gfx-ballot", section="VOPC Instructions")
class Ballot(ClangBuiltin):
    """Gather a condition from every active lane."""

    wave: int = axis(64, 32)

    @property
    def is_wave_wide(self) -> bool:
        return True

    def requirements(self) -> Iterator[Requirement]:
        yield Requirement(f"a mask of {self.wave} bits", in_waves_of(self.wave))

    def operands(self) -> list[Register]:
        return [lane_mask(self.wave).register, Register("vote", BOOL)]

    def instructions(self, target: GfxTarget) -> list[Instruction]:
        """Any test of a word or a half will do, once the condition's bit has been isolated."""
        operands = lane_mask(self.wave), 0, Register("vote", UINT)
        forms = (f"{test}_u{bits}" for bits in (32, 16) for test in ("ne", "eq"))
        return [Instruction(f"v_cmp_{form}", operands, is_exact=False) for form in forms]

    def is_ungated(self, target: GfxTarget, language: Language) -> bool:
        """A wide mask of a narrow wave is padded with zeros."""
        return self.wave == 64

    @property
    def stem(self) -> str:
        return f"ballot_w{self.wave}"

    @property
    def intrinsic_stem(self) -> str:
        return "ballot"
