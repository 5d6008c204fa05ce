"""The wait counters: which of them an instruction raises, and what a wait makes sure of.

Each ISA manual, "Data Dependency Resolution". A wait for N covers an instruction if N later ones
of the same queue have been issued, because those cannot complete before it.
"""

import re
from functools import cache, lru_cache
from typing import NamedTuple

from difftest.backends.amdgpu.assembly import Statement
from difftest.backends.amdgpu.targets import Isa

_RETURN_FLAGS = frozenset(
    {"glc", "sc0", *(f"th:TH_ATOMIC_{x}" for x in ("RETURN", "NT_RETURN", "0x5"))}
)
"""With one of these, an atomic instruction returns the old value."""
EXPORTS, ASYNCHRONOUS = "expcnt", "asynccnt"


class Counters(NamedTuple):
    """The counter of each kind of instruction."""

    load: str
    store: str
    lds: str
    scalar: str
    sample: str
    bvh: str
    translation: str | None = None
    """Accesses whose address is not yet translated. XNACK would replay an atomic with them."""


class Queue(NamedTuple):
    """Instructions that lower a counter in the order of their issue."""

    counter: str
    kind: str = ""
    """Different kinds on one counter complete in any order."""
    is_ordered: bool = True
    """If not, only a wait for zero covers any of them."""
    depth: int = 63
    """The highest count. An instruction that would exceed it is not issued yet."""

    def is_covered(self, later: int, count: int) -> bool:
        """Whether a wait for `count` covers one that `later` others have followed."""
        return count <= later * self.is_ordered


_GFX9 = (Isa.VEGA, Isa.VEGA7, Isa.CDNA1, Isa.CDNA2, Isa.CDNA3, Isa.CDNA4)
_GFX12 = (Isa.RDNA4, Isa.CDNA5)

_VECTOR = re.compile(r"(t?buffer|image|flat|global|scratch|cluster)_.*")
_UNCOUNTED = re.compile(r"buffer_(wbinvl1.*|invl2|gl[01]_inv)|\w+_prefetch_.*")
_SCALAR = re.compile(
    r"s_((buffer_|scratch_)?(load|store|atomic)_.*|mem(real)?time|sendmsg.*|dcache_.*"
    r"|get_(barrier_state|waveid_in_workgroup))"
)
_PARAMETER = re.compile(r"l?ds_(param|direct)_load")
_RETURNING = re.compile(
    r"(?!.*_lds(_|$)).*_(load|read|rtn|b?permute|swizzle|append|consume|ordered_count|sample|gather"
    r"|get_(resinfo|lod|barrier_state|waveid)|bvh|mem(real)?time).*"
)
_FIELD = re.compile(r"(\w+cnt)\((\d+)\)")


@cache
def counters_of(isa: Isa) -> Counters:
    if isa in _GFX12:
        translation = "xcnt" if isa is Isa.CDNA5 else None
        return Counters("loadcnt", "storecnt", "dscnt", "kmcnt", "samplecnt", "bvhcnt", translation)
    store = "vmcnt" if isa in _GFX9 else "vscnt"
    return Counters("vmcnt", store, "lgkmcnt", "lgkmcnt", "vmcnt", "vmcnt")


def returns(statement: Statement) -> bool:
    """Whether a memory instruction fills in its first operand."""
    mnemonic = statement.mnemonic
    if "_atomic_" in mnemonic and "_rtn_" not in mnemonic:
        return not _RETURN_FLAGS.isdisjoint(statement.modifiers)
    return bool(_RETURNING.fullmatch(mnemonic)) and "lds" not in statement.modifiers


def loads_to_lds(statement: Statement) -> bool:
    is_load = "_load" in statement.mnemonic
    return is_load and ("_lds_" in statement.mnemonic or "lds" in statement.modifiers)


@lru_cache(maxsize=8192)
def queues_of(statement: Statement, isa: Isa) -> tuple[Queue, ...]:
    """Those that an instruction joins when it is issued."""
    counters, mnemonic = counters_of(isa), statement.mnemonic
    lds = Queue(counters.lds, depth=15 if isa in _GFX9 else 63)
    if _SCALAR.fullmatch(mnemonic):
        return (Queue(counters.scalar, "scalar", is_ordered=False),)
    if _PARAMETER.fullmatch(mnemonic):
        return (Queue(EXPORTS, "parameter", depth=7),)
    if mnemonic in ("exp", "export"):
        kind = re.sub(r"mrtz|null", "mrt", statement.operands[0]).rstrip("0123456789")
        return (Queue(EXPORTS, kind, depth=7),)
    if "_async_" in mnemonic or mnemonic.startswith("tensor_"):
        counter = ASYNCHRONOUS if "_async_" in mnemonic else "tensorcnt"
        return (Queue(counter, "store" * ("_store_" in mnemonic)),)
    if mnemonic.startswith("ds_"):
        is_gds = "gds" in (*statement.operands, *statement.modifiers)
        return (lds._replace(kind="gds"), Queue(EXPORTS, "gds", depth=7)) if is_gds else (lds,)
    if not _VECTOR.fullmatch(mnemonic) or _UNCOUNTED.fullmatch(mnemonic):
        return ()
    own = Queue(_vector_counter(statement, counters))
    if not mnemonic.startswith("flat_"):
        return (own,)
    # "Flat Memory Instructions", "Important Timing Consideration". RDNA keeps each half in order.
    return tuple(x._replace(is_ordered=isa not in _GFX9) for x in (own, lds))


def _vector_counter(statement: Statement, counters: Counters) -> str:
    if re.match("image_(sample|gather|get_lod|msaa_load)", statement.mnemonic):
        return counters.sample
    if statement.mnemonic.startswith("image_bvh"):
        return counters.bvh
    is_load = returns(statement) or loads_to_lds(statement) or statement.mnemonic.endswith("_inv")
    return counters.load if is_load else counters.store


def writes_in_order(first: Statement, second: Statement, isa: Isa) -> bool:
    """Whether the second of two loads to one register is sure to write it last.

    A counter may fall in order while the data does not arrive so. RDNA4, "Vector Memory - Flat".
    """
    split = counters_of(Isa.RDNA4)
    queue, *others = {*queues_of(first, isa), *queues_of(second, isa)}
    if others or not queue.is_ordered:
        return False
    if not _VECTOR.fullmatch(first.mnemonic):
        return True
    return isa not in _GFX12 and _vector_counter(first, split) == _vector_counter(second, split)


@lru_cache(maxsize=8192)
def waits_of(statement: Statement, isa: Isa) -> dict[str, int]:
    """Each counter that it waits for, with the value that the counter must fall to."""
    mnemonic = statement.mnemonic
    if mnemonic.startswith("v_interp_") and not isa.has_buffer_scratch:
        given = re.search(r"wait_exp:(\d)", str(statement))
        return {EXPORTS: int(given[1]) if given else 0}
    if not mnemonic.startswith("s_wait"):
        return {}
    if mnemonic == "s_wait_idle" or (mnemonic == "s_waitcnt" and isa in _GFX12):
        return dict.fromkeys([*filter(None, counters_of(isa)), EXPORTS, ASYNCHRONOUS], 0)
    if fields := _FIELD.findall(str(statement)):
        return {name: int(count) for name, count in fields}
    names = [x for x in mnemonic.split("_")[2:] if x.endswith("cnt")]
    is_number = re.fullmatch(r"0x[0-9a-f]+|0|[1-9]\d*", "".join(statement.operands[-1:]))
    if not is_number or (not names and mnemonic != "s_waitcnt"):
        return {}
    value = int(statement.operands[-1], 0)
    if len(names) == 2:  # The first count is in the upper byte.
        return dict(zip(names, divmod(value, 256), strict=True))
    return {names[0]: value} if names else _packed_waits(value, isa)


def _packed_waits(value: int, isa: Isa) -> dict[str, int]:
    """Each manual, "S_WAITCNT": the fields of its immediate."""
    if isa in (Isa.RDNA3, Isa.RDNA35):
        return {"vmcnt": value >> 10 & 63, "lgkmcnt": value >> 4 & 63, EXPORTS: value & 7}
    return {
        "vmcnt": value & 15 | value >> 10 & 48,
        "lgkmcnt": value >> 8 & (15 if isa in _GFX9 else 63),
        EXPORTS: value >> 4 & 7,
    }
