"""Keeping caches coherent: one instruction at a time, or by a fence."""

from collections.abc import Iterator

from difftest.backends.amdgpu.availability import EVERY_GFX, on
from difftest.backends.amdgpu.families.builtin import GFX9, ClangBuiltin
from difftest.backends.amdgpu.families.memory_model import Action, Atomicity, Order, Scope
from difftest.backends.amdgpu.families.ordered import Ordered, first_release
from difftest.backends.amdgpu.op import Instruction
from difftest.backends.amdgpu.targets import GfxTarget, Isa
from difftest.model.availability import Requirement
from difftest.model.op import Dispute, axis, family, option
from difftest.model.operands import Argument
from difftest.model.spelling import DEFAULT_LLVM, Builtin, Snippet

_BEFORE_CDNA3 = on(Isa.VEGA, Isa.VEGA7, Isa.CDNA1, Isa.CDNA2)
_PROCESSORS = {
    "s_dcache_inv": EVERY_GFX,
    "s_dcache_inv_vol": GFX9,
    "s_dcache_wb": GFX9,
    "buffer_wbinvl1": _BEFORE_CDNA3,
    "buffer_wbinvl1_vol": _BEFORE_CDNA3,
}


@family("gfx-cache", section="Scalar Memory Operations")
class Cache(ClangBuiltin):
    """Invalidate or write back the scalar cache, or the first vector cache."""

    form: str = axis(*_PROCESSORS)

    disputes = (
        Dispute(
            "scalar-write-back-on-rdna1",
            ("arch",),
            ("gfx-cache:form=s_dcache_wb@RDNA1",),
            "llvm-mc has s_dcache_wb for RDNA1. Its manual says that scalar instructions can "
            "write memory, but lists neither the stores nor this write-back.",
            is_manual_unclear=True,
        ),
        Dispute(
            "scalar-write-back-on-rdna",
            ("arch",),
            ("gfx-cache:form=s_dcache_wb@RDNA2",),
            "llvm-mc has s_dcache_wb for RDNA2. Its manual has no scalar stores.",
        ),
        Dispute(
            "vector-write-back-on-cdna3",
            ("arch",),
            ("gfx-cache:form=buffer_wbinvl1|buffer_wbinvl1_vol@CDNA3|CDNA4",),
            "Older releases of llvm-mc keep buffer_wbinvl1 after CDNA2. "
            "The later manuals have buffer_inv in its place.",
        ),
    )

    def requirements(self) -> Iterator[Requirement]:
        yield Requirement(self.form, _PROCESSORS[self.form])

    def operands(self) -> list[Argument]:
        return []

    def instructions(self, target: GfxTarget) -> list[Instruction]:
        return [Instruction(self.form)]

    @property
    def stem(self) -> str:
        return self.form


@family("gfx-fence", section="Data Dependency Resolution")
class Fence(Ordered):
    """Order a wave's memory accesses, as the other waves of a scope see them."""

    order: Order = axis(Order.ACQUIRE, Order.RELEASE, Order.ACQ_REL, Order.SEQ_CST)
    scope: Scope = axis(
        Scope.AGENT,
        Scope.SYSTEM,
        Scope.WORKGROUP,
        Scope.WAVEFRONT,
        Scope.SINGLETHREAD,
        Scope.CLUSTER,
    )
    one_as: bool = option(False, True)
    drained: bool = option(False, True)

    def requirements(self) -> Iterator[Requirement]:
        yield Requirement("a fence", EVERY_GFX)

    def operands(self) -> list[Argument]:
        return []

    def instructions(self, target: GfxTarget) -> list[Instruction]:
        """The last invalidation of its code sequence. The ordering oracle looks for the rest."""
        last = self.steps(target, DEFAULT_LLVM)[-1:] if self.order.acquires else []
        return [way._replace(is_exact=False) for ways in last for way in ways]

    @property
    def atomicity(self) -> Atomicity:
        return Atomicity(Action.FENCE, self.order, self.scope, is_one_as=self.one_as)

    @property
    def is_drained(self) -> bool:
        return self.drained

    def builtin(self, llvm: int) -> Builtin | None:
        if llvm < first_release(self.scope):
            return None
        literals = self.order.in_c, f'"{self.atomicity.syncscope}"'
        return Builtin("__builtin_amdgcn_fence", first_release(self.scope), literals=literals)

    def snippet(self, llvm: int) -> Snippet | None:
        if llvm < first_release(self.scope):
            return None
        return Snippet("fence", (f"fence {self.atomicity.in_llvm}",), first_release(self.scope))
