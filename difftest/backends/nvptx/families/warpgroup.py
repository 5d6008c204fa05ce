"""What the warps of a warpgroup do together besides multiplying: waiting, and trading registers."""

from collections.abc import Iterator
from typing import ClassVar

from difftest.backends.nvptx.availability import since
from difftest.backends.nvptx.families.generations import BLACKWELL
from difftest.backends.nvptx.op import PtxOp
from difftest.backends.nvptx.targets import PtxTarget
from difftest.model.availability import Requirement
from difftest.model.op import axis, family, option, rule
from difftest.model.operands import I64, Immediate, Operand
from difftest.model.spelling import Intrinsic

WGMMA = since("sm_90a", ptx=80)
_REGISTER_COUNTS = range(24, 257, 8)


@family("wgmma-sync", section="Asynchronous wgmma Proxy Operations")
class WgmmaSync(PtxOp):
    """Order a warpgroup's registers before its products, group the products, or wait for them."""

    sampled_axes: ClassVar = ("pending",)

    action: str = axis("fence", "commit_group", "wait_group")
    pending: int = option(0, 1, 7, -1)

    @rule
    def pending_groups(self) -> str | None:
        """Only a wait leaves groups pending, and their number is not negative."""
        if self.pending and self.action != "wait_group":
            return "only wait_group takes a number of groups"
        return "the number of groups is negative" if self.pending < 0 else None

    def requirements(self) -> Iterator[Requirement]:
        yield Requirement("wgmma", WGMMA)

    def mnemonic(self, target: PtxTarget) -> str:
        return f"wgmma.{self.action}.sync.aligned"

    def operands(self) -> Iterator[Operand]:
        if self.pending or self.action == "wait_group":
            yield Immediate("pending", self.pending, range(2**31), I64)

    def intrinsic(self, llvm: int) -> Intrinsic | None:
        if self.pending and self.action != "wait_group":
            return None
        return self.nvvm(f"wgmma.{self.action}.sync.aligned", 20)


@family("setmaxnreg", section="setmaxnreg")
class SetMaxRegisters(PtxOp):
    """Take registers for each thread of a warp from the CTA's pool, or give some back."""

    sampled_axes: ClassVar = ("count",)

    action: str = axis("inc", "dec")
    count: int = axis(24, 40, 256, 16, 28, 264)

    @rule
    def register_count(self) -> str | None:
        """The new number of registers is a multiple of 8, from 24 to 256."""
        is_valid = self.count in _REGISTER_COUNTS
        return None if is_valid else f"a thread cannot have {self.count} registers"

    def requirements(self) -> Iterator[Requirement]:
        yield Requirement("setmaxnreg", WGMMA | BLACKWELL)

    def mnemonic(self, target: PtxTarget) -> str:
        return f"setmaxnreg.{self.action}.sync.aligned.u32"

    def operands(self) -> Iterator[Operand]:
        yield Immediate("count", self.count, _REGISTER_COUNTS)

    def intrinsic(self, llvm: int) -> Intrinsic:
        return self.nvvm(f"setmaxnreg.{self.action}.sync.aligned.u32")
