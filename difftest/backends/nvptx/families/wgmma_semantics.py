"""wgmma, its fences and waits, and setmaxnreg."""

from collections.abc import Container, Iterator
from dataclasses import replace
from functools import cache, partial
from typing import Any

import numpy as np

from difftest.backends.nvptx.assembly import Statement, Term
from difftest.backends.nvptx.families.matrix import B1, BF16, F16, Shape, Type
from difftest.backends.nvptx.families.mma_sp import MmaSp
from difftest.backends.nvptx.families.mma_sp_semantics import kept_columns
from difftest.backends.nvptx.families.warpgroup import SetMaxRegisters, WgmmaSync
from difftest.backends.nvptx.families.wgmma import FLOATS, M, Wgmma
from difftest.backends.nvptx.interpreter import history
from difftest.backends.nvptx.interpreter.lanes import PtxMachine, uniform
from difftest.backends.nvptx.interpreter.modifiers import Modifiers
from difftest.backends.nvptx.interpreter.warp import Warp, elements, instruction, operands
from difftest.backends.nvptx.interpreter.wiring import (
    agreed,
    from_values,
    inputs_except,
    read_matrix,
    to_values,
    view_values,
    write_matrix,
)
from difftest.backends.nvptx.targets import WARP_SIZE
from difftest.backends.nvptx.tensor_cores.descriptors import SharedMatrix, Tile, draw_descriptor
from difftest.backends.nvptx.tensor_cores.warpgroup import (
    QUEUE,
    ROWS,
    fragment,
    multiply,
    tile_of_a,
    tile_of_b,
)
from difftest.machine.errors import TrapError
from difftest.machine.memory import Memory
from difftest.machine.semantics import Semantics, Values, computes
from difftest.machine.views import Grid
from difftest.numerics.formats import FORMATS
from difftest.numerics.integers import Flags
from difftest.numerics.layout import Ints
from difftest.numerics.samples import draw_codes

_IS_BARE = "bare wgmma"
"""Set in the block of an op's own case, which lacks the fence before it and the wait after it."""


def _order(memory: Memory, lanes: Flags, action: str, *pending: int) -> None:
    if action == "fence":
        memory.sync.block["wgmma.fence", memory.sync.seat] = True
    elif action == "commit_group":
        memory.sync.commit(QUEUE)
    else:
        memory.sync.wait(QUEUE, *pending)
    history.issue(memory, lanes, ["wgmma", action], map(uniform, pending))


def _trade_registers(memory: Memory, lanes: Flags, action: str, count: int) -> None:
    """The machine has registers without limit."""
    history.issue(memory, lanes, ["setmaxnreg", action], [uniform(count)])


# The reference.


def _multiplicands(op: Wgmma, machine: PtxMachine) -> Iterator[tuple[str, Type, Tile]]:
    yield "a", op.a, tile_of_a(op, machine.warp)
    yield "b", op.b, tile_of_b(op)


def _draw(op: Wgmma, rng: np.random.Generator, machine: PtxMachine, special: bool) -> Values:
    memory, held = machine.memory, fragment(op, "d")
    memory.sync.block[_IS_BARE] = True
    values = to_values("c", held, draw_codes(rng, FORMATS[op.d], held.shape, special))
    for name, type, tile in _multiplicands(op, machine):
        descriptor = draw_descriptor(rng, memory, tile)
        codes = draw_codes(rng, FORMATS[type], (len(tile.rows), tile.k), special)
        SharedMatrix.of_wgmma(descriptor).write(memory, tile, codes)
        values[name] = uniform(descriptor)
    return values


def _view(op: Wgmma, values: Values, machine: PtxMachine) -> Iterator[Grid]:
    for name, type, tile in _multiplicands(op, machine):
        matrix = SharedMatrix.of_wgmma(agreed(values[name], "a descriptor"))
        yield matrix.view(name, type, machine.memory, tile)
    yield view_values(values, "c", fragment(op, "d"), op.d, "this warp's rows")


@computes
def _product(op: Wgmma) -> Semantics:
    def apply(values: Values, machine: PtxMachine) -> Values:
        a, b = (agreed(values[name], "a descriptor") for name in "ab")
        c = from_values(values, "c", held := fragment(op, "d")) * op.accumulate
        return to_values("d", held, multiply(op, machine.memory, machine.warp, a, b, c))

    return Semantics(
        partial(_draw, op),
        apply,
        is_warp_wide=True,
        free=inputs_except(op, "a", "b"),
        view_inputs=partial(_view, op),
        view_results=lambda values, machine: [view_values(values, "d", fragment(op, "d"), op.d)],
    )


@computes
def _without_registers(op: WgmmaSync | SetMaxRegisters) -> Semantics:
    def apply(values: Values, machine: PtxMachine) -> Values:
        perform = _order if isinstance(op, WgmmaSync) else _trade_registers
        constants = (x.value for x in op.signature().immediates)
        perform(machine.memory, machine.active(WARP_SIZE), op.action, *constants)
        return {}

    return Semantics(lambda rng, machine, special: {}, apply, is_warp_wide=True)


# The interpreter.


def _constant(term: Term, allowed: Container[int]) -> int:
    if not isinstance(term, int) or term not in allowed:
        raise TrapError(f"{term} is not a valid constant for this operand")
    return term


@instruction("wgmma", r"(fence|commit_group|wait_group)\.sync\.aligned")
def order(warp: Warp, statement: Statement) -> None:
    action = statement.modifiers[0]
    pending = (_constant(x, range(2**31)) for x in operands(statement, action == "wait_group"))
    _order(warp.memory, warp.active, action, *pending)


@instruction("setmaxnreg", r"(inc|dec)\.sync\.aligned\.u32")
def setmaxnreg(warp: Warp, statement: Statement) -> None:
    [count] = operands(statement, 1)
    _trade_registers(warp.memory, warp.active, statement.modifiers[0], _constant(count, range(257)))


@cache
def _decode(mnemonic: str) -> Wgmma:
    """For a sparse product, the dense one on the elements that are stored."""
    modifiers = Modifiers(mnemonic)
    modifiers.require("mma_async", "sync", "aligned")
    is_sparse = modifiers.flag("sp")
    shapes = (f"m{M}n{n}k{2**k}" for n in range(8, 257, 8) for k in range(3, 9))
    sizes = Shape(modifiers.one(shapes)).sizes
    d, a, b = (modifiers.one(Type) for _ in "dab")
    if a is B1:
        modifiers.require("and.popc")
    n, k, satfinite = sizes["n"], sizes["k"] >> is_sparse, modifiers.flag("satfinite")
    return modifiers.finish(Wgmma(a=a, b=b, d=d, n=n, k=k, satfinite=satfinite))


@cache
def _with_flags(op: Wgmma, names: tuple[str, ...], terms: tuple[Term, ...]) -> Wgmma:
    flags: dict[str, Any] = {}
    for name, term in zip(names, terms, strict=True):
        unset, is_set = (1, -1) if name.startswith("neg") else (0, 1)
        flags[name] = _constant(term, (unset, is_set)) == is_set
    return replace(op, **flags)


def _kept(op: Wgmma, warp: Warp, metadata: Term, selector: Term) -> Ints:
    """A warp holds the metadata for its rows as it would for `mma.sp`."""
    twin = MmaSp(shape=Shape(f"m{ROWS}n8k{2 * op.k}"), a=op.a, b=op.b, c=op.d, d=op.d)
    return kept_columns(twin, warp.read(metadata), _constant(selector, range(4)))


@instruction("wgmma", r"mma_async\..*")
def wgmma(warp: Warp, statement: Statement) -> None:
    op, sync, is_sparse = _decode(statement.mnemonic), warp.memory.sync, "sp" in statement.modifiers
    is_held = any(isinstance(term, tuple) for term in statement.operands[1:2])
    names = ("neg_a", "neg_b") * (op.a in FLOATS)
    names += ("trans_a", "trans_b")[is_held:] * (op.a in (F16, BF16))
    d, a, b, *rest = operands(statement, 4 + 2 * is_sparse + len(names))
    kept = _kept(op, warp, *rest[:2]) if is_sparse else None
    scale_d, *flags = rest[2 * is_sparse :]
    op, held = _with_flags(op, names, (*flags,)), fragment(op, "d")
    is_bare = _IS_BARE in sync.block
    if not is_bare and ("wgmma.fence", sync.seat) not in sync.block:
        raise TrapError("the first wgmma.mma_async of a warp must follow a wgmma.fence")

    # PTX ISA, "wgmma.fence": products on the same accumulator need no wait between them.
    registers = elements(d, held.count)
    c = held.collect(np.stack([warp.peek(x) for x in registers]))
    result = multiply(
        op,
        warp.memory,
        warp.number,
        read_matrix(warp, a, fragment(op, "a")) if is_held else agreed(warp.read(a), "A"),
        agreed(warp.read(b), "B"),
        c * (agreed(warp.read(scale_d), "scale-d") & 1),
        kept,
    )
    write_matrix(warp, d, held, result)
    if not is_bare:
        warp.in_flight |= dict.fromkeys(registers, sync.ticket(QUEUE))
