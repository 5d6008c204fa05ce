"""prefetch, prefetchu, applypriority and discard. They check their address, and change nothing.

After `discard` a line is indeterminate, which it may be by staying as it was.
"""

import numpy as np

from difftest.backends.nvptx.assembly import Statement
from difftest.backends.nvptx.families.prefetch import LINE_BYTES, Cache, LineOp, Prefetch
from difftest.backends.nvptx.families.tma import Mode
from difftest.backends.nvptx.interpreter.lanes import PtxMachine
from difftest.backends.nvptx.interpreter.threads import Inputs, per_thread, threads
from difftest.backends.nvptx.interpreter.warp import Warp, instruction, space_of
from difftest.backends.nvptx.targets import Arch
from difftest.backends.nvptx.tensors.box import MAP_HOMES
from difftest.backends.nvptx.tensors.choosing import choose_map
from difftest.backends.nvptx.tensors.drawing import chooser
from difftest.machine.errors import UndefinedError
from difftest.machine.memory import Memory
from difftest.machine.semantics import Semantics, computes
from difftest.model.operands import Space
from difftest.numerics.noise import noise


def _draw_line(rng: np.random.Generator, memory: Memory, space: Space) -> int:
    return memory.allocate(space, noise(rng, LINE_BYTES), LINE_BYTES)


def _require_line(memory: Memory, space: Space, address: int, size: int) -> None:
    if size != LINE_BYTES:
        raise UndefinedError(f"a line has {LINE_BYTES} bytes, not {size}")
    memory.require(space, address, size, LINE_BYTES, [Space.GLOBAL])


@computes
def _prefetch(op: Prefetch) -> Semantics:
    def draw(rng: np.random.Generator, machine: PtxMachine, special: bool) -> Inputs:
        if op.to is not Cache.TENSORMAP:
            return {"p": _draw_line(rng, machine.memory, op.space) + int(rng.integers(LINE_BYTES))}
        choose = chooser(rng)
        map = choose_map(choose, choose(Mode.TILE.dims), Mode.TILE, for_hopper=True)
        return {"p": machine.memory.allocate_map(op.space, map, home=choose(MAP_HOMES))}

    def perform(x: Inputs, times: int, memory: Memory, arch: Arch) -> None:
        if op.to is Cache.TENSORMAP:
            memory.load_map(op.space, x["p"])
        elif op.to is Cache.SECTOR:
            memory.require(op.space, x["p"], 1, 1)

    is_checked = op.to in (Cache.TENSORMAP, Cache.SECTOR)
    return per_thread(op, draw, perform, free=[] if is_checked else ["p"])


@computes
def _line_op(op: LineOp) -> Semantics:
    return per_thread(
        op,
        lambda rng, machine, _: {"p": _draw_line(rng, machine.memory, op.space)},
        lambda x, _, memory, arch: _require_line(memory, op.space, x["p"], op.size),
    )


@instruction("prefetch", r"((global|local|const|param)\.)?(L[12](::\w+)?(\.valid_addr)?|tensormap)")
@instruction("prefetchu", "L1")
def prefetch(warp: Warp, statement: Statement) -> None:
    for operands, _ in threads(warp, statement):
        address = operands.address()
        if "tensormap" in statement.modifiers:
            warp.memory.load_map(space_of(statement), address)
        elif "valid_addr" in statement.modifiers:
            warp.memory.require(space_of(statement), address, 1, 1)


@instruction("discard", r"(global\.)?L2")
@instruction("applypriority", r"(global\.)?L2::evict_normal")
def line_op(warp: Warp, statement: Statement) -> None:
    for operands, _ in threads(warp, statement):
        _require_line(warp.memory, space_of(statement), operands.address(), operands.scalar(64))
