"""CDNA5's loads that also watch their cache line, or share their data with a cluster."""

from collections.abc import Iterator

from difftest.backends.amdgpu.availability import on
from difftest.backends.amdgpu.families.builtin import ClangBuiltin
from difftest.backends.amdgpu.families.policy import HINTS_AND_SCOPES, cache_policy
from difftest.backends.amdgpu.families.types import INT, address, vec
from difftest.backends.amdgpu.op import Instruction
from difftest.backends.amdgpu.targets import GfxTarget, Isa
from difftest.model.availability import Requirement
from difftest.model.op import axis, family, option
from difftest.model.operands import Immediate, Operand, Register, Space
from difftest.model.spelling import Builtin, Intrinsic


@family("gfx1250-load", section="Memory Monitor and Wait (MWAIT)")
class Load(ClangBuiltin):
    """Load as usual, and ask to be told of the next write, or multicast to some work-groups."""

    form: str = axis("global_load_monitor", "flat_load_monitor", "cluster_load")
    bits: int = axis(32, 64, 128)
    policy: int = option(*HINTS_AND_SCOPES)

    @property
    def is_wave_wide(self) -> bool:
        return True

    def requirements(self) -> Iterator[Requirement]:
        yield Requirement(self.stem, on(Isa.CDNA5))

    def operands(self) -> Iterator[Operand]:
        type = vec(self.bits // 32, INT)
        yield Register("d", type, is_result=True)
        yield address("p", Space.GENERIC if self._is_flat else Space.GLOBAL, type)
        yield Immediate("policy", self.policy, range(2**5), INT)
        if self.form == "cluster_load":
            yield Register("workgroups", INT)

    def instructions(self, target: GfxTarget) -> list[Instruction]:
        """The mask of the work-groups goes into M0."""
        (d,), (p, *_) = self.signature().results, self.signature().inputs
        operands = (d, p) if self._is_flat else (d, p, "off")
        return [Instruction(self.stem, operands, cache_policy(self.policy, target))]

    @property
    def stem(self) -> str:
        return f"{self.form}_b{self.bits}"

    def since(self, llvm: int) -> int:
        return 22

    def builtin(self, llvm: int) -> Builtin | None:  # type: ignore[override]
        return None if self._is_name_taken(llvm) else super().builtin(llvm)

    def intrinsic(self, llvm: int) -> Intrinsic | None:
        return None if self._is_name_taken(llvm) else super().intrinsic(llvm)

    def _is_name_taken(self, llvm: int) -> bool:
        """From 23 on, a monitoring load is atomic, with an ordering and a scope for a policy."""
        return llvm >= 23 and self.form != "cluster_load"

    @property
    def _is_flat(self) -> bool:
        return self.form.startswith("flat")
