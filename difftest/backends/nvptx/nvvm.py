"""The NVVM ops that stand for one intrinsic each, by that intrinsic's name in the default release.

A family whose ops have a syntax or verifier rules of their own spells them in its method `mlir`.
"""

import re
from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import NamedTuple

from difftest.model.adapters import Recast
from difftest.model.dialect import INLINE, MlirOp, Value, enum, struct, unit
from difftest.model.op import Op
from difftest.model.operands import Immediate, Scalar, Space
from difftest.model.spelling import DEFAULT_LLVM, OLDEST_LLVM, Intrinsic
from difftest.model.subjects import arguments, results

_BYTES, _HALVES = Scalar(32, "<4 x i8>", "vector<4xi8>"), Scalar(32, "<2 x i16>", "vector<2xi16>")
_SIGNS = {"s": "signed", "u": "unsigned"}


class _Call(NamedTuple):
    """A call of an intrinsic, to be spelled for release `llvm`."""

    op: Op
    called: Intrinsic
    llvm: int

    @property
    def values(self) -> list[Value]:
        return [*arguments(self.op, self.called)]

    def keyword(self, kind: str, value: str) -> str | None:
        """An enumerated attribute that had no angle brackets up to 22."""
        return f"#nvvm<{kind} {value}>" if self.llvm <= 22 else enum(kind, value)

    def as_op(
        self,
        name: str,
        since: int = OLDEST_LLVM,
        operands: Mapping[str, list[Value]] | None = None,
        **attributes: str | None,
    ) -> MlirOp:
        """By default, its operands are the intrinsic's."""
        returned = results(self.op, self.called)
        types = [x.type.mlir for x in returned]
        return MlirOp(
            f"nvvm.{name}",
            {x.name: [x] for x in self.values} if operands is None else operands,
            attributes,
            struct(returned) if types[1:] else next(iter(types), None),
            since=since,
            results=returned,
            is_probed=True,
        )


_Spell = Callable[..., MlirOp | None]
_ROWS: dict[re.Pattern[str], _Spell] = {}


def _spells(pattern: str) -> Callable[[_Spell], _Spell]:
    """The function gets the call, and the pattern's groups."""
    return lambda spell: _ROWS.setdefault(re.compile(rf"llvm\.nvvm\.(?:{pattern})"), spell)


def derived(op: Op, llvm: int) -> MlirOp | None:
    if not (called := op.intrinsic(DEFAULT_LLVM)):
        return None
    for pattern, spell in _ROWS.items():
        if (match := pattern.fullmatch(called.name)) and not op.violations():
            return spell(_Call(op, called, llvm), *match.groups())
    return None


def _true(is_set: object) -> str | None:
    return "true" if is_set else None


def _inline_before(release: int, call: _Call, op: MlirOp) -> MlirOp:
    return op if call.llvm >= release else replace(op, offered=INLINE)


_REGISTERS = {
    r"(n?tid|n?ctaid|n?clusterid|cluster\.n?ctaid)\.[xyz]|cluster\.n?ctarank": 19,
    r"laneid|warpsize|clock(64)?": 19,
    r"n?warpid|n?smid|gridid|globaltimer|lanemask\.\w+|envreg\d+": 20,
    r"globaltimer\.lo|(total|dynamic|aggr)_smem_size": 22,
}
"""The special registers that have an op, with the first release that does."""


@_spells(r"read\.ptx\.sreg\.(.*)")
def _special_register(call: _Call, name: str) -> MlirOp | None:
    since = next((n for names, n in _REGISTERS.items() if re.fullmatch(names, name)), None)
    return call.as_op(f"read.ptx.sreg.{name.replace('_', '.')}", since) if since else None


@_spells(r"(bar\.warp\.sync|cp\.async\.commit\.group|fence\.sc\.cluster|rcp\.approx\.ftz\.f)")
def _namesake(call: _Call, name: str) -> MlirOp:
    return call.as_op(name)


@_spells(r"shfl\.sync\.(\w+)\.[if]32(p)?")
def _shuffle(call: _Call, kind: str, valid: str | None) -> MlirOp:
    return call.as_op(
        "shfl.sync", kind=call.keyword("shfl_kind", kind), return_value_and_is_valid=unit(valid)
    )


@_spells(r"vote\.(\w+)\.sync")
def _vote(call: _Call, kind: str) -> MlirOp:
    if kind == "ballot" and call.llvm < 21:
        return call.as_op("vote.ballot.sync")
    return call.as_op("vote.sync", 21, kind=call.keyword("vote_sync_kind", kind))


@_spells(r"match\.(\w+)\.sync\.\w+")
def _match(call: _Call, kind: str) -> MlirOp:
    return call.as_op("match.sync", 21, kind=call.keyword("match_sync_kind", kind))


@_spells(r"redux\.sync\.(\w+)(\.abs)?(\.NaN)?")
def _reduction(call: _Call, kind: str, absolute: str | None, nan: str | None) -> MlirOp:
    since = 21 if kind[0] == "f" else OLDEST_LLVM
    own = call.keyword("redux_kind" if call.llvm <= 22 else "reduction_kind", kind)
    return call.as_op("redux.sync", since, kind=own, abs=_true(absolute), nan=_true(nan))


@_spells(r"prmt(?:\.(\w+))?")
def _permute(call: _Call, mode: str | None) -> MlirOp:
    return call.as_op("prmt", 22, mode=enum("permute_mode", mode or "default"))


@_spells(r"idp([24])a\.([su])\.([su])")
def _dot(call: _Call, ways: str, a_sign: str, b_sign: str) -> MlirOp:
    a, b, c = call.op.signature().inputs
    is_high = [x.value for x in call.values if isinstance(x, Immediate)]
    return call.as_op(
        f"dot.accumulate.{ways}way",
        21,
        {"a": [Recast(a, _HALVES if is_high else _BYTES)], "b": [Recast(b, _BYTES)], "c": [c]},
        a_type=enum("dot_accumulate_type", _SIGNS[a_sign]),
        b_type=enum("dot_accumulate_type", _SIGNS[b_sign]),
        b_hi=str(bool(is_high[0])).lower() if is_high else None,
    )


@_spells(r"mapa(\.shared\.cluster)?")
def _map_address(call: _Call, shared: str | None) -> MlirOp:
    return call.as_op("mapa", 22 if shared else 21)


@_spells(r"barrier\.cta\.sync\.aligned\.\w+")
def _barrier(call: _Call) -> MlirOp:
    id, *count = call.values
    operands = {"barrier": [id], "count": count}
    if call.llvm == 22:
        operands["reduced"] = []
    return replace(call.as_op("barrier", 21, operands), is_segmented=True)


@_spells(r"barrier\.cta\.arrive\.aligned\.count")
def _barrier_arrive(call: _Call) -> MlirOp:
    return replace(call.as_op("barrier.arrive"), offered=INLINE)


@_spells(r"barrier\.(cluster\.(?:arrive(?:\.relaxed)?|wait))(\.aligned)?")
def _cluster_barrier(call: _Call, name: str, aligned: str | None) -> MlirOp:
    return call.as_op(name, aligned=unit(aligned))


@_spells(r"griddepcontrol\.(.*)")
def _grid_dependency(call: _Call, action: str) -> MlirOp:
    if call.llvm < 22:
        return call.as_op(f"griddepcontrol.{action}", 21)
    return call.as_op(
        "griddepcontrol", 22, kind=call.keyword("grid_dep_action", action.replace(".", "_"))
    )


@_spells(r"cp\.async\.wait\.group")
def _wait_for_copies(call: _Call) -> MlirOp:
    [pending] = call.op.signature().immediates
    return call.as_op("cp.async.wait.group", operands={}, n=f"{pending.value} : i32")


@_spells(r"cp\.async\.(c[ag])\.shared\.global\.(\d+)(?:\.s)?")
def _copy(call: _Call, cache: str, size: str) -> MlirOp:
    modifier = call.keyword("load_cache_modifier", cache)
    return call.as_op("cp.async.shared.global", size=f"{size} : i32", modifier=modifier)


@_spells(r"wgmma\.(fence|commit_group|wait_group)\.sync\.aligned")
def _wgmma(call: _Call, action: str) -> MlirOp:
    name = f"wgmma.{action.replace('_group', '.group.sync')}.aligned"
    type = "i64" if call.llvm >= 20 else "i32"
    group = next((f"{x.value} : {type}" for x in call.op.signature().immediates), None)
    return _inline_before(20, call, call.as_op(name, operands={}, group=group))


@_spells(r"setmaxnreg\.(\w+)\..*")
def _register_limit(call: _Call, change: str) -> MlirOp:
    [count], action = call.op.signature().immediates, call.keyword("action", f"{change}rease")
    return call.as_op("setmaxregister", operands={}, regCount=f"{count.value} : i32", action=action)


@_spells(r"membar\.(\w+)")
def _memory_barrier(call: _Call, level: str) -> MlirOp:
    return call.as_op("memory.barrier", 22, scope=enum("mem_scope", level.replace("gl", "gpu")))


@_spells(r"fence\.mbarrier_init\..*")
def _mbarrier_fence(call: _Call) -> MlirOp:
    return _inline_before(22, call, call.as_op("fence.mbarrier.init"))


@_spells(r"fence\.proxy\.(alias|async(?:\.global|\.shared)?)(?:_(cta|cluster))?")
def _proxy_fence(call: _Call, kind: str, space: str | None) -> MlirOp:
    op = call.as_op("fence.proxy", kind=enum("proxy_kind", kind), space=enum("shared_space", space))
    return _inline_before(22, call, op)


@_spells(r"fence\.(proxy\.)?(?:async_generic\.)?(acquire|release)\.sync_restrict\..*")
def _restricted_fence(call: _Call, proxy: str | None, order: str) -> MlirOp:
    return call.as_op(f"fence.{proxy or ''}sync_restrict", 22, order=enum("mem_order", order))


@_spells(r"fence\.proxy\.tensormap_generic\.(\w+)\.(\w+)")
def _tensor_map_fence(call: _Call, order: str, scope: str) -> MlirOp:
    return call.as_op(f"fence.proxy.{order}", 20, scope=enum("mem_scope", scope))


@_spells(
    r"(mbarrier\.(?:init|inval|arrive(?:\.drop)?\.noComplete)|cp\.async\.mbarrier\.arrive)"
    r"(\.noinc)?(\.shared)?"
)
def _mbarrier(call: _Call, stem: str, noinc: str | None, shared: str | None) -> MlirOp:
    """Up to 21, the op for shared memory had a name of its own."""
    name = stem.lower().replace(".drop", "_drop") + (shared or "") * (call.llvm < 22)
    op = call.as_op(name, 22 if "drop" in stem else OLDEST_LLVM, noinc=_true(noinc))
    return replace(op, operands={**op.operands, "predicate": []}) if "init" in stem else op


@_spells(r"(mbarrier\.(?:arrive|test\.wait))(\.shared)?")
def _mbarrier_without_scope(call: _Call, stem: str, shared: str | None) -> MlirOp | None:
    return call.as_op(stem + (shared or "")) if call.llvm < 22 else None


@_spells(r"mbarrier\.(.*?)(?:\.parity)?(?:\.tl)?(\.relaxed)?\.scope\.(\w+)\.space\.\w+")
def _mbarrier_with_scope(call: _Call, stem: str, relaxed: str | None, scope: str) -> MlirOp | None:
    if call.llvm < 22 or call.values[0].type == Space.GENERIC.pointer:
        return None
    name = re.sub(r"\.(?=drop|tx)|(?<=try)\.", "_", stem)
    return call.as_op(
        f"mbarrier.{name}", 22, scope=enum("mem_scope", scope), relaxed=_true(relaxed)
    )
