"""shfl, vote, match, redux, elect and activemask.

From sm_70 on, members can meet at different instructions. Here they must meet at the same one,
which is all that the IR's `convergent` promises.
"""

from collections.abc import Callable, Sequence

import numpy as np

from difftest.backends.nvptx.assembly import Statement
from difftest.backends.nvptx.families.warp import (
    MEMBERS,
    ActiveMask,
    Elect,
    Match,
    Reduce,
    Shuffle,
    Vote,
)
from difftest.backends.nvptx.interpreter.lanes import LANES, PtxMachine
from difftest.backends.nvptx.interpreter.members import (
    WHOLE_WARP,
    draw_members,
    exchange,
    peers_of,
)
from difftest.backends.nvptx.interpreter.scalar import type_of
from difftest.backends.nvptx.interpreter.warp import Warp, instruction, operands
from difftest.backends.nvptx.numerics import exchanges
from difftest.backends.nvptx.targets import WARP_SIZE
from difftest.machine.errors import TrapError, UndefinedError
from difftest.machine.semantics import Semantics, Unknown, Values, computes
from difftest.model.op import Op
from difftest.numerics.integers import Flags
from difftest.numerics.layout import Words
from difftest.numerics.noise import numbers
from difftest.numerics.scalars import ScalarType

_B32 = ScalarType("b", 32)
_MAGNITUDE = np.uint64(2**31 - 1)
_DISTANCES = (0, 1, 16, 31, 32, 2**32 - 1)
_SEGMENTS = (0x1F, 0, 0x181F, 0x1800, 0x1F1F, 0xFFFF_E0EF)
"""Widths of 32, 8 and 1, with the clamps that CUDA gives them; and bits that do not count."""


def _from_any_peer(values: Values, peers: Flags, unknown: Unknown) -> Flags:
    return np.asarray((peers & unknown.get("a", False)).any(axis=1))


def _among_peers(
    op: Op,
    draw: Callable[[np.random.Generator, Flags, bool], Values],
    apply: Callable[[Values, Flags], Values],
    open_lanes: Callable[[Values, Flags, Unknown], Flags] = _from_any_peer,
    **edges: Sequence[int],
) -> Semantics:
    """The three functions are given the peers, and need not mind the member mask."""
    names = {register.name for register in op.signature().inputs}
    edges[MEMBERS.name] = [WHOLE_WARP]

    def draw_all(rng: np.random.Generator, machine: PtxMachine, special: bool) -> Values:
        members = {MEMBERS.name: draw_members(rng)} if MEMBERS.name in names else {}
        return members | draw(rng, peers_of(members, machine), special)

    def open_among_peers(values: Values, machine: PtxMachine, unknown: Unknown) -> Flags:
        if (machine.active(WARP_SIZE) & unknown.get(MEMBERS.name, False)).any():
            raise UndefinedError("a member mask is poison or open")
        return open_lanes(values, peers_of(values, machine), unknown)

    return Semantics(
        draw_all,
        lambda values, machine: apply(values, peers_of(values, machine)),
        is_warp_wide=True,
        open_lanes=open_among_peers,
        free=frozenset(names - {MEMBERS.name}),
        edges=edges,
        constants={name: values[-1:] for name, values in edges.items()},
    )


def _at_times_alike(rng: np.random.Generator, peers: Flags, words: Words) -> Words:
    """Some sets of peers keep their own words, and the others all get their leader's."""
    leaders = exchanges.leaders(peers)
    return np.where(rng.integers(2, size=WARP_SIZE)[leaders], words, words[leaders])


@computes
def _shuffle(op: Shuffle) -> Semantics:
    def draw(rng: np.random.Generator, peers: Flags, special: bool) -> Values:
        a, b, c = (numbers(rng, _B32, WARP_SIZE, special) for _ in "abc")
        usual = rng.choice(np.array(_SEGMENTS, np.uint64), WARP_SIZE)
        return {"a": a, "b": b, "c": np.where(rng.integers(2, size=WARP_SIZE), usual, c)}

    def apply(values: Values, peers: Flags) -> Values:
        sources, is_in_range = exchanges.source_lanes(op.mode, values["b"], values["c"])
        flag = {"p": is_in_range.astype(np.uint64)} if op.predicate else {}
        return {"d": values["a"][sources], **flag}

    def open_lanes(values: Values, peers: Flags, unknown: Unknown) -> Flags:
        sources, _ = exchanges.source_lanes(op.mode, values["b"], values["c"])
        return ~peers[LANES, sources] | unknown["a"][sources] | unknown["b"] | unknown["c"]

    return _among_peers(op, draw, apply, open_lanes, b=_DISTANCES, c=_SEGMENTS)


@computes
def _vote(op: Vote) -> Semantics:
    def draw(rng: np.random.Generator, peers: Flags, special: bool) -> Values:
        return {"a": _at_times_alike(rng, peers, rng.integers(2, size=WARP_SIZE, dtype=np.uint64))}

    def apply(values: Values, peers: Flags) -> Values:
        return {"d": exchanges.vote(op.mode, peers, values["a"] != 0)}

    return _among_peers(op, draw, apply, a=(0, 1))


@computes
def _match(op: Match) -> Semantics:
    def draw(rng: np.random.Generator, peers: Flags, special: bool) -> Values:
        [word] = numbers(rng, ScalarType("b", op.bits), 1, special)
        kin = word ^ np.array([0, 1, 1 << op.bits - 1], np.uint64)
        return {"a": _at_times_alike(rng, peers, rng.choice(kin, WARP_SIZE))}

    def apply(values: Values, peers: Flags) -> Values:
        d = exchanges.match(op.mode, peers, values["a"])
        return {"d": d, "p": (d != 0).astype(np.uint64)} if op.mode == "all" else {"d": d}

    return _among_peers(op, draw, apply, a=(0, 2**op.bits - 1))


@computes
def _reduce(op: Reduce) -> Semantics:
    type = ScalarType.parse(op.type)

    def draw(rng: np.random.Generator, peers: Flags, special: bool) -> Values:
        a = numbers(rng, type, WARP_SIZE, special)
        if op.op in ("and", "or"):  # Of random words, the result would be the same every time.
            a = np.uint64(1) << a % np.uint64(32) ^ type.mask * (op.op == "and")
        return {"a": a}

    def apply(values: Values, peers: Flags) -> Values:
        a = values["a"] & _MAGNITUDE if op.abs else values["a"]
        return {"d": exchanges.reduce(op.op, type, peers, a, keeps_nan=op.nan)}

    return _among_peers(op, draw, apply, a=(1, 2**31, 0xBF80_0000, 0x7FC0_0000))


@computes
def _elect(op: Elect) -> Semantics:
    def apply(values: Values, peers: Flags) -> Values:
        leaders = exchanges.leaders(peers)
        return {"d": leaders, "p": (leaders == LANES).astype(np.uint64)}

    return _among_peers(op, lambda *_: {}, apply)


@computes
def _active_mask(op: ActiveMask) -> Semantics:
    return _among_peers(op, lambda *_: {}, lambda _, peers: {"d": exchanges.mask_of(peers)})


def _run(
    warp: Warp, statement: Statement, count: int, compute: Callable[..., Sequence[Words | Flags]]
) -> None:
    """`compute(peers, *sources)` takes `count` sources, and gives `d`, or both of `d|p`."""
    is_synced = "sync" in statement.modifiers
    destination, *sources = operands(statement, 1 + count + is_synced)
    if not isinstance(destination, str):
        raise TrapError(f"{statement.mnemonic} writes to a register")
    mask = sources.pop() if is_synced else None
    results = exchange(warp, statement, compute, sources, mask)
    for register, result in zip(destination.split("|"), results, strict=False):
        warp.write(register, result, 32)


@instruction("shfl", r"(sync\.)?(up|down|bfly|idx)\.b32")
def shfl(warp: Warp, statement: Statement) -> None:
    def compute(peers: Flags, a: Words, b: Words, c: Words) -> tuple[Words, Flags]:
        sources, is_in_range = exchanges.source_lanes(statement.modifiers[-2], b, c)
        return np.where(peers[LANES, sources], a[sources], ~a[sources]), is_in_range

    _run(warp, statement, 3, compute)


@instruction("vote", r"(sync\.)?((all|any|uni)\.pred|ballot\.b32)")
def vote(warp: Warp, statement: Statement) -> None:
    mode = statement.modifiers[-2]
    _run(warp, statement, 1, lambda peers, a: [exchanges.vote(mode, peers, a != 0)])


@instruction("match", r"(any|all)\.sync\.b(32|64)")
def match(warp: Warp, statement: Statement) -> None:
    def compute(peers: Flags, a: Words) -> tuple[Words, Flags]:
        mask = exchanges.match(statement.modifiers[0], peers, a & type_of(statement).mask)
        return mask, mask != 0

    _run(warp, statement, 1, compute)


@instruction("redux", r"sync\.((add|min|max)\.[su]|(and|or|xor)\.b|(min|max)(\.abs)?(\.NaN)?\.f)32")
def redux(warp: Warp, statement: Statement) -> None:
    _, name, *flags, _ = statement.modifiers

    def compute(peers: Flags, a: Words) -> list[Words]:
        a = a & _MAGNITUDE if "abs" in flags else a
        return [exchanges.reduce(name, type_of(statement), peers, a, keeps_nan="NaN" in flags)]

    _run(warp, statement, 1, compute)


@instruction("elect", "sync")
def elect(warp: Warp, statement: Statement) -> None:
    _run(warp, statement, 0, lambda peers: [d := exchanges.leaders(peers), d == LANES])


@instruction("activemask", "b32")
def activemask(warp: Warp, statement: Statement) -> None:
    _run(warp, statement, 0, lambda peers: [exchanges.mask_of(peers)])
