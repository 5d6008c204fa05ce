"""Atomic operations on global memory, buffers and the LDS. Lanes that meet go in their order."""

import re
from collections.abc import Callable

import numpy as np

from difftest.backends.amdgpu.assembly import Statement
from difftest.backends.amdgpu.counters import returns
from difftest.backends.amdgpu.interpreter.steps import step
from difftest.backends.amdgpu.interpreter.terms import term
from difftest.backends.amdgpu.interpreter.vmem import data_of, in_buffer, locate
from difftest.backends.amdgpu.interpreter.wave import Wave
from difftest.backends.amdgpu.targets import Isa
from difftest.machine.errors import TrapError, UnsupportedError
from difftest.machine.memory import generic, is_on_stack
from difftest.model.operands import Space
from difftest.numerics import scalars
from difftest.numerics.integers import from_bytes
from difftest.numerics.layout import Words
from difftest.numerics.scalars import OPERATIONS, ScalarType


def _compare_and_swap(type: ScalarType, old: Words, new: Words, like: Words) -> Words:
    return np.where(old == like, new, old)


_OPERATIONS: dict[str, Callable[..., Words]] = {
    **OPERATIONS,
    **dict.fromkeys(["swap", "wrxchg", "storexchg"], OPERATIONS["exch"]),
    "sub": lambda _, old, x: old - x,
    "rsub": lambda _, old, x: x - old,
    "cond_sub": lambda _, old, x: np.where(old >= x, old - x, old),
    **dict.fromkeys(["csub", "sub_clamp"], lambda _, old, x: np.where(old >= x, old - x, 0)),
    **dict.fromkeys(["cmpswap", "cmpstore"], _compare_and_swap),
    "cmpst": lambda type, old, like, x: _compare_and_swap(type, old, x, like),
    "pk_add": lambda type, old, x: (
        scalars.add(type, old, x) | scalars.add(type, old >> 16, x >> 16) << 16
    ),
}
_ATOMIC = re.compile(
    rf"(?:(?:global|flat|buffer)_atomic|ds)_([suf](?=min|max))?({'|'.join(_OPERATIONS)})(?:_num)?(?:_rtn)?"
    r"(?:_(x2)|_(bf|[buif])(16|32|64))?"
)


@step(_ATOMIC.pattern, is_rare=True)
def _atomic(wave: Wave, statement: Statement) -> None:
    match = _ATOMIC.fullmatch(statement.mnemonic)
    assert match is not None
    sign, name, is_double, letter, bits = match.groups()
    type = ScalarType((sign or letter or "u").replace("i", "s"), int(bits or 32 << bool(is_double)))
    size, port, is_lds = max(4, type.bits // 8), wave.vector, statement.mnemonic.startswith("ds")
    if "gds" in statement.modifiers:
        raise UnsupportedError("the GDS")
    has_result = returns(statement)
    destination, performs = (
        term(statement.operands[0] if has_result else "null"),
        np.ones(port.count, bool),
    )
    if statement.mnemonic.startswith("buffer"):  # The result takes the place of the first value.
        sources = statement.operands[:1]
        destination = destination._replace(numbers=destination.numbers[: size // 4])
        space, (addresses, performs, _) = Space.GLOBAL, in_buffer(wave, statement, 0, size)
    else:
        address, *rest = statement.operands[has_result:]
        sources = tuple(rest if is_lds else rest[:1])
        space, addresses = locate(wave, statement, (address, *rest[len(sources) :]), size)
    data = np.hstack([data_of(port, term(source)) for source in sources])
    values = from_bytes(data.reshape(port.count, data.shape[1] // size, size)).T
    flat = generic(space, addresses)
    # RDNA3, "Flat": atomics of four bytes may map into scratch. LLVM counts on that everywhere.
    if size > 4 and (is_private := is_on_stack(flat)).any() and wave.target.isa is not Isa.CDNA5:
        raise TrapError(f"{statement.mnemonic} reaches the stack").by(
            port.threads[is_private.argmax()]
        )
    if (
        str(type) == "f32"
        and name == "add"
        and not is_lds
        and wave.target.isa in (Isa.CDNA1, Isa.CDNA2)
    ):
        type = ScalarType("f", 32, flushes=True)
    old = np.zeros(port.count, np.uint64)
    rows = np.flatnonzero(performs)
    for turn in (rows[x] for x in wave.memory.turns(flat[rows], port.threads[rows], size)):
        old[turn] = wave.memory.load_words(space, addresses[turn], size, port.threads[turn])
        new = _OPERATIONS[name](type, old[turn], *values[:, turn])
        wave.memory.store_words(space, addresses[turn], new, size, port.threads[turn])
    port.put(destination, old)
