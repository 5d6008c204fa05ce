"""Where a wave lies in its launch."""

from collections.abc import Iterator

from difftest.backends.amdgpu.availability import EVERY_GFX, Processors, on
from difftest.backends.amdgpu.families.builtin import GFX12, ClangBuiltin
from difftest.backends.amdgpu.families.types import UINT
from difftest.backends.amdgpu.op import Instruction
from difftest.backends.amdgpu.targets import GfxTarget, Isa
from difftest.model.availability import Requirement
from difftest.model.op import axis, family
from difftest.model.operands import Register
from difftest.model.spelling import OLDEST_LLVM, Builtin


def _vectors(*names: str) -> list[str]:
    return [f"{name}_{letter}" for name in names for letter in "xyz"]


IDS: dict[str, Processors] = {
    **dict.fromkeys([*_vectors("workitem_id", "workgroup_id"), "wavefrontsize"], EVERY_GFX),
    "wave_id": GFX12,
    **dict.fromkeys(
        _vectors("cluster_id", "cluster_workgroup_id", "cluster_workgroup_max_id"), on(Isa.CDNA5)
    ),
    **dict.fromkeys(["cluster_workgroup_flat_id", "cluster_workgroup_max_flat_id"], on(Isa.CDNA5)),
}


@family("gfx-id", section="Initial Wave State")
class ReadId(ClangBuiltin):
    """Read the id of the work-item, its wave, work-group or cluster, or the size of one."""

    name: str = axis(*IDS)

    @property
    def is_rewritten_by_clang(self) -> bool:
        """Into a constant."""
        return self.name == "wavefrontsize"

    def requirements(self) -> Iterator[Requirement]:
        yield Requirement(self.name, IDS[self.name])

    def operands(self) -> list[Register]:
        return [Register("d", UINT, is_result=True)]

    def instructions(self, target: GfxTarget) -> list[Instruction]:
        """A wave starts with it in a register."""
        return []

    @property
    def stem(self) -> str:
        return self.name

    def since(self, llvm: int) -> int:
        return 22 if self.name.startswith("cluster") else OLDEST_LLVM

    def builtin(self, llvm: int) -> Builtin | None:  # type: ignore[override]
        return None if self.name == "wave_id" else super().builtin(llvm)
