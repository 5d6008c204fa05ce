"""cp.async."""

import numpy as np

from difftest.backends.nvptx.assembly import Statement
from difftest.backends.nvptx.families.copy import SOURCE_SIZE, AsyncCopy
from difftest.backends.nvptx.interpreter.lanes import LANES, PtxMachine, allocate_cells
from difftest.backends.nvptx.interpreter.warp import Warp, instruction, operands
from difftest.backends.nvptx.targets import WARP_SIZE
from difftest.machine.errors import TrapError, UndefinedError
from difftest.machine.memory import Memory
from difftest.machine.semantics import Semantics, Values, computes
from difftest.model.operands import Space
from difftest.numerics.integers import wrap
from difftest.numerics.layout import Ints, Words
from difftest.numerics.noise import noise

COPIES = "cp.async"
"""Their queue."""


def _copy(
    memory: Memory, dst: Words, src: Words, size: int, read: Words, threads: Ints | None = None
) -> None:
    if (read > size).any():
        raise UndefinedError(f"a copy of {size} bytes is to read more")
    data = np.zeros((len(dst), size), np.uint8)
    with memory.sync.asynchronously(COPIES):
        for count in {*read.tolist()} - {0}:
            rows = read == count
            own = None if threads is None else threads[rows]
            data[rows, :count] = memory.load(
                Space.GLOBAL, src[rows], count, align=size, threads=own
            )
        memory.store(Space.SHARED, dst, data, threads=threads)


@computes
def _async_copy(op: AsyncCopy) -> Semantics:
    def draw(rng: np.random.Generator, machine: PtxMachine, special: bool) -> Values:
        cells = noise(rng, 2 * WARP_SIZE * op.size).reshape(2, WARP_SIZE, -1)
        values = {
            x.name: allocate_cells(rng, machine.memory, x.space, own)
            for x, own in zip(op.signature().addresses, cells, strict=True)
        }
        return values | ({SOURCE_SIZE.name: LANES % (op.size + 1)} if op.padded else {})

    def apply(values: Values, machine: PtxMachine) -> Values:
        read = values.get(SOURCE_SIZE.name, np.full_like(values["dst"], op.size))
        _copy(machine.memory, values["dst"], values["src"], op.size, read)
        return {}

    return Semantics(draw, apply, is_per_thread=True, edges={SOURCE_SIZE.name: (0, 1, op.size)})


@instruction("cp", r"async\.c[ag]\.shared\.global(\.L2::\w+)*")
def cp_async(warp: Warp, statement: Statement) -> None:
    has_policy = "L2::cache_hint" in statement.modifiers
    count = 3 + (len(statement.operands) > 3 + has_policy)
    dst, src, size, *rest = operands(statement, count + has_policy)[:count]
    if not isinstance(size, int) or size not in (4, 8, 16):
        raise TrapError(f"{statement.mnemonic} copies 4, 8 or 16 bytes")
    read = wrap(warp.read(rest[0] if rest else size), 32)
    if rest and warp.width(rest[0]) == 1:  # A predicate says whether to ignore the source.
        read = (read ^ np.uint64(1)) * size
    rows = warp.rows
    _copy(warp.memory, warp.read(dst)[rows], warp.read(src)[rows], size, read[rows], rows)
