"""What an ordering and a scope need on each generation, by AMDGPUUsage's "Memory Model".

The rows are those of the modes that LLVM assumes by default: WGP mode, and no TgSplit.
"""

from __future__ import annotations

from collections.abc import Mapping
from enum import StrEnum, auto
from typing import NamedTuple

from difftest.backends.amdgpu.targets import Isa
from difftest.model.operands import Space


class Order(StrEnum):
    MONOTONIC = auto()
    ACQUIRE = auto()
    RELEASE = auto()
    ACQ_REL = auto()
    SEQ_CST = auto()

    @property
    def in_c(self) -> str:
        return f"__ATOMIC_{'RELAXED' if self is Order.MONOTONIC else self.name}"

    @property
    def acquires(self) -> bool:
        return self not in (Order.MONOTONIC, Order.RELEASE)

    @property
    def releases(self) -> bool:
        return self not in (Order.MONOTONIC, Order.ACQUIRE)


class Scope(StrEnum):
    """From the narrowest to the widest."""

    SINGLETHREAD = auto()
    WAVEFRONT = auto()
    WORKGROUP = auto()
    CLUSTER = auto()
    AGENT = auto()
    SYSTEM = auto()

    @property
    def and_wider(self) -> list[Scope]:
        return list(Scope)[list(Scope).index(self) :]


class Action(StrEnum):
    LOAD = auto()
    STORE = auto()
    RMW = auto()
    FENCE = auto()


class Atomicity(NamedTuple):
    """What an atomic instruction of LLVM IR asks for. A fence has no address space."""

    action: Action
    order: Order
    scope: Scope
    space: Space | None = None
    is_one_as: bool = False
    """Whether it orders each address space only with itself."""

    @property
    def syncscope(self) -> str:
        """The name of its scope in IR. That of the system is empty."""
        parts = [self.scope] * (self.scope is not Scope.SYSTEM) + ["one-as"] * self.is_one_as
        return "-".join(parts)

    @property
    def in_llvm(self) -> str:
        return f'syncscope("{self.syncscope}") ' * bool(self.syncscope) + self.order

    @property
    def acquires(self) -> bool:
        return self.order.acquires and self.action is not Action.STORE

    @property
    def publishes(self) -> bool:
        """A seq_cst load waits as a release does, but it has nothing to publish."""
        return self.order.releases and self.action is not Action.LOAD

    @property
    def reach(self) -> Scope:
        """No wave outside the work-group can see its LDS."""
        is_cut = self.space is Space.SHARED and self.scope in Scope.WORKGROUP.and_wider
        return Scope.WORKGROUP if is_cut else self.scope

    def __str__(self) -> str:
        return f"{self.order} at {self.scope}{'-one-as' * self.is_one_as} scope"


class Row(NamedTuple):
    """The parts from which the code sequences of one scope are put together."""

    load: str = ""
    store: str = ""
    rmw: str = ""
    """These three are the cache policy of the access itself."""
    write_back: str = ""
    invalidate: tuple[str, ...] = ()
    """From the outermost cache inwards."""
    waits_for_memory: bool = True
    """If not, the waves of the scope share a cache that keeps global accesses in order."""


class Generation(NamedTuple):
    name: str
    rows: Mapping[Scope, Row]
    """A scope without a row takes that of the next wider one."""
    reorders_cache_control: bool = False
    """Whether a write-back can overtake a store, and a load an invalidation of the L2."""
    coherent_since: int | None = None
    """The release that may assume that no memory has MTYPE NC, so that the L2 needs no control."""

    def row(self, scope: Scope) -> Row:
        if scope not in Scope.WORKGROUP.and_wider:
            return Row(waits_for_memory=False)
        return next(self.rows[x] for x in scope.and_wider if x in self.rows)

    def policies(self, action: Action, scope: Scope) -> list[tuple[str, ...]]:
        """The modifiers that an access needs, and then those of the wider scopes."""
        wider = (tuple(getattr(self.row(x), action).split()) for x in scope.and_wider)
        return list(dict.fromkeys(wider))

    def substitutes(self, instruction: str) -> list[str]:
        """A write-back or an invalidation, and then the others that do at least as much."""
        mnemonic = instruction.split()[0]
        listed = [x for row in self.rows.values() for x in (row.write_back, *row.invalidate)]
        wider = [x for x in listed[listed.index(instruction) :] if x.partition(" ")[0] == mnemonic]
        stronger = (x.replace(mnemonic, _STRONGER.get(mnemonic, mnemonic)) for x in wider)
        return list(dict.fromkeys([*wider, *stronger]))


_STRONGER = {
    "buffer_wbinvl1_vol": "buffer_wbinvl1",
    "global_inv": "global_wbinv",
    "global_wb": "global_wbinv",
}
_GROUP, _CLUSTER, _AGENT, _SYSTEM = Scope.WORKGROUP.and_wider
_L1, _GL0, _GL1 = "buffer_wbinvl1_vol", "buffer_gl0_inv", "buffer_gl1_inv"
_SC01, _SE, _DEV, _SYS = "sc0 sc1", "scope:SCOPE_SE", "scope:SCOPE_DEV", "scope:SCOPE_SYS"

_GFX9 = Generation(
    "GFX6-GFX9",
    {_GROUP: Row(waits_for_memory=False), _SYSTEM: Row("glc", invalidate=(_L1,))},
)
_GFX90A = Generation(
    "GFX90A",
    {
        _GROUP: Row(waits_for_memory=False),
        _AGENT: Row("glc", invalidate=(_L1,)),
        _SYSTEM: Row("glc", "", "", "buffer_wbl2", ("buffer_invl2", _L1)),
    },
)
_GFX942 = Generation(
    "GFX942",
    {
        _GROUP: Row("sc0", "sc0", waits_for_memory=False),
        _AGENT: Row("sc1", "sc1", "", "buffer_wbl2 sc1", ("buffer_inv sc1",)),
        _SYSTEM: Row(_SC01, _SC01, "sc1", f"buffer_wbl2 {_SC01}", (f"buffer_inv {_SC01}",)),
    },
)
_GFX10 = Generation(
    "GFX10",
    {_GROUP: Row("glc", invalidate=(_GL0,)), _SYSTEM: Row("glc dlc", invalidate=(_GL1, _GL0))},
)
_GFX11 = Generation(
    "GFX11",
    {_GROUP: Row("glc", invalidate=(_GL0,)), _SYSTEM: Row("glc", invalidate=(_GL1, _GL0))},
)
_GFX12 = Generation(
    "GFX12",
    {
        _GROUP: Row(_SE, _SE, _SE, "", (f"global_inv {_SE}",)),
        _AGENT: Row(_DEV, _DEV, _DEV, "", (f"global_inv {_DEV}",)),
        _SYSTEM: Row(_SYS, _SYS, _SYS, f"global_wb {_SYS}", (f"global_inv {_SYS}",)),
    },
)
_GFX125X = Generation(
    "GFX125x",
    {
        _GROUP: Row(),
        _CLUSTER: Row(_SE, _SE, _SE, "", (f"global_inv {_SE}",)),
        _AGENT: Row(_DEV, _DEV, _DEV, f"global_wb {_DEV}", (f"global_inv {_DEV}",)),
        _SYSTEM: Row(_SYS, _SYS, _SYS, f"global_wb {_SYS}", (f"global_inv {_SYS}",)),
    },
    reorders_cache_control=True,
    coherent_since=24,
)

GENERATIONS = {
    **dict.fromkeys([Isa.VEGA, Isa.VEGA7, Isa.CDNA1], _GFX9),
    Isa.CDNA2: _GFX90A,
    **dict.fromkeys([Isa.CDNA3, Isa.CDNA4], _GFX942),
    **dict.fromkeys([Isa.RDNA1, Isa.RDNA2], _GFX10),
    **dict.fromkeys([Isa.RDNA3, Isa.RDNA35], _GFX11),
    Isa.RDNA4: _GFX12,
    Isa.CDNA5: _GFX125X,
}


class CodeSequence(NamedTuple):
    """What surrounds one atomic instruction on one generation."""

    before_global: frozenset[Space]
    before_lds: frozenset[Space]
    write_back: str
    after: frozenset[Space]
    """The memories in which what it acquires from must be complete before later accesses."""
    invalidate: tuple[str, ...]

    def before(self, space: Space) -> frozenset[Space]:
        """Those in which earlier accesses must be complete before it releases through `space`."""
        return self.before_lds if space is Space.SHARED else self.before_global


def code_sequence(atomicity: Atomicity, generation: Generation, llvm: int) -> CodeSequence:
    scope, is_one_as = atomicity.reach, atomicity.is_one_as
    is_coherent = generation.coherent_since is not None and llvm >= generation.coherent_since
    if is_coherent and scope in Scope.AGENT.and_wider:
        scope = Scope.CLUSTER
    row = generation.row(scope)
    memories: frozenset[Space] = frozenset()
    if row.waits_for_memory and not (is_one_as and atomicity.space is Space.SHARED):
        memories |= {Space.GLOBAL}
    if scope in Scope.WORKGROUP.and_wider and not is_one_as:
        memories |= {Space.SHARED}
    before = memories if atomicity.order.releases else frozenset()
    after = memories if atomicity.acquires else frozenset()
    return CodeSequence(
        before_global=before,
        # The LDS keeps a wave's accesses in order by itself.
        before_lds=frozenset() if is_one_as else before - {Space.SHARED},
        write_back=row.write_back if atomicity.publishes else "",
        after=after,
        invalidate=row.invalidate if Space.GLOBAL in after else (),
    )
