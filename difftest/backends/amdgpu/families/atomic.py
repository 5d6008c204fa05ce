"""Floating-point atomics that return the old value, on global memory, the LDS, or either."""

from collections.abc import Iterator
from enum import StrEnum

from difftest.backends.amdgpu.availability import EVERY_GFX, Processors, on
from difftest.backends.amdgpu.families.builtin import CDNA3_AND_4, GFX10, GFX11, GFX12, ClangBuiltin
from difftest.backends.amdgpu.families.ordered import Ordered
from difftest.backends.amdgpu.families.policy import cache_policy
from difftest.backends.amdgpu.families.types import (
    BFLOAT,
    DOUBLE,
    FLOAT,
    HALF,
    SHORT,
    address,
    passed_as,
    pointer,
    vec,
)
from difftest.backends.amdgpu.op import Instruction
from difftest.backends.amdgpu.targets import GfxTarget, Isa
from difftest.model.availability import Requirement
from difftest.model.op import axis, family
from difftest.model.operands import Operand, Register, Space
from difftest.model.route import Language


class Segment(StrEnum):
    GLOBAL = "global"
    FLAT = "flat"
    DS = "ds"

    @property
    def space(self) -> Space:
        return {Segment.GLOBAL: Space.GLOBAL, Segment.FLAT: Space.GENERIC}.get(self, Space.SHARED)


_TYPES = {
    "f32": FLOAT,
    "f64": DOUBLE,
    "v2f16": vec(2, HALF),
    "v2bf16": passed_as(vec(2, BFLOAT), vec(2, SHORT)),
}
DOUBLES = on(Isa.CDNA2, Isa.CDNA5) | CDNA3_AND_4
_PAIRS = CDNA3_AND_4 | GFX12
# CDNA1 adds f32 and pairs of f16 to global memory too, but cannot return the old value.
_PROCESSORS: dict[str, Processors] = {
    "global_fadd_f32": on(Isa.CDNA2) | GFX11 | _PAIRS,
    "flat_fadd_f32": GFX11 | _PAIRS,
    "ds_fadd_f32": EVERY_GFX,
    **{f"{segment}_fadd_f64": DOUBLES for segment in Segment},
    **{f"{segment}_fadd_{type}": _PAIRS for segment in Segment for type in ("v2f16", "v2bf16")},
    "global_fadd_v2f16": on(Isa.CDNA2) | _PAIRS,
    **{f"{x}_{y}_f64": DOUBLES | GFX10 for x in ("global", "flat") for y in ("fmin", "fmax")},
}


def returning(target: GfxTarget) -> str:
    """The modifier with which an atomic on vector memory returns the old value."""
    [modifier] = cache_policy(1, target, "atomic")
    return modifier


@family("gfx-atomic", section="Float Memory Atomics")
class Atomic(ClangBuiltin, Ordered):
    """Add to a float in memory, or take its minimum or maximum, and return what it was."""

    form: str = axis(*_PROCESSORS)

    def requirements(self) -> Iterator[Requirement]:
        yield Requirement(self.stem, _PROCESSORS[self.form])

    def operands(self) -> list[Register]:
        segment, _, suffix = self.parts
        type = _TYPES[suffix]
        p = Register("p", pointer(segment.space, type))
        return [Register("d", type, is_result=True), p, Register("a", type)]

    def instructions(self, target: GfxTarget) -> list[Instruction]:
        segment, operation, type = self.parts
        name = f"pk_add_{type[2:]}" if type.startswith("v2") else f"{operation[1:]}_{type}"
        if segment is Segment.DS:
            return [Instruction(f"ds_{name.replace('add', 'add_rtn')}", self.operands())]
        if operation != "fadd" and target in GFX10:
            name = f"{operation}_x2"
        elif operation != "fadd" and target in GFX12:
            name = f"{operation[1:]}_num_{type}"
        policies = [[returning(target)]]
        if target in GFX12:
            # The builtins name no scope. clang 19 leaves it at the CU; later ones take the device.
            policies.insert(0, [returning(target), "scope:SCOPE_DEV"])
        operands = self.operands()
        in_global = [Instruction(f"global_atomic_{name}", (*operands, "off"), x) for x in policies]
        if segment is Segment.GLOBAL:
            return in_global
        own = [Instruction(f"flat_atomic_{name}", operands, x) for x in policies]
        # These cannot reach scratch, so a compiler first branches on where the address points.
        return [x[0]._replace(is_exact=False) for x in (own, in_global)] if type == "f64" else own

    @property
    def atomicity(self) -> None:
        """The builtins take no ordering and no scope, and each release of clang picks its own."""

    @property
    def stem(self) -> str:
        return self.form.replace("_", "_atomic_", 1)

    def intrinsic(self, llvm: int) -> None:
        """clang writes an atomicrmw."""

    @property
    def parts(self) -> tuple[Segment, str, str]:
        segment, operation, type = self.form.split("_")
        return Segment(segment), operation, type


@family("gfx-atomic-num", section="Float Memory Atomics")
class AtomicNumber(ClangBuiltin):
    """Keep the lesser or the greater of a float and one in memory. A NaN loses to a number."""

    segment: Segment = axis(Segment.GLOBAL, Segment.FLAT)
    operation: str = axis("min", "max")

    def requirements(self) -> Iterator[Requirement]:
        yield Requirement(self._mnemonic, GFX12)

    def operands(self) -> list[Operand]:
        p = address("p", self.segment.space, FLOAT)
        return [Register("d", FLOAT, is_result=True), p, Register("a", FLOAT)]

    def instructions(self, target: GfxTarget) -> list[Instruction]:
        signature, base = self.signature(), ["off"] * (self.segment is Segment.GLOBAL)
        registers = signature.results + signature.inputs
        return [Instruction(self._mnemonic, [*registers, *base], [returning(target)])]

    def is_ungated(self, target: GfxTarget, language: Language) -> bool:
        """llc takes the older minimum and maximum, which differ only on a signaling NaN."""
        return target in GFX10 | GFX11

    @property
    def stem(self) -> str:
        return f"{self.segment}_atomic_f{self.operation}_num"

    def builtin(self, llvm: int) -> None:  # type: ignore[override]
        """clang has none."""

    @property
    def _mnemonic(self) -> str:
        return f"{self.segment}_atomic_{self.operation}_num_f32"
