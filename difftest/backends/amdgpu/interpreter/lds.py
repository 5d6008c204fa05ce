"""Accesses that do not simply fill or empty a lane's registers: transposes, copies and counters."""

import re

import numpy as np

from difftest.backends.amdgpu.assembly import Statement
from difftest.backends.amdgpu.families.types import INT
from difftest.backends.amdgpu.interpreter.handlers import number
from difftest.backends.amdgpu.interpreter.steps import step
from difftest.backends.amdgpu.interpreter.terms import M0, term
from difftest.backends.amdgpu.interpreter.vmem import Place, locate
from difftest.backends.amdgpu.interpreter.wave import Wave
from difftest.backends.amdgpu.numerics.transposes import transposed
from difftest.backends.amdgpu.targets import Isa
from difftest.machine.errors import TrapError
from difftest.model.operands import Space
from difftest.numerics.layout import Bytes

_WITHOUT_COUNTER_BASE = (Isa.CDNA3, Isa.CDNA4, Isa.RDNA4, Isa.CDNA5)
"""DS_APPEND: their manuals put a counter of the LDS at the instruction's offset alone."""


@step(r"(global|ds)_load_tr\d*_b\d+|ds_read_b\d+_tr_b\d+", is_rare=True)
def _load_transposed(wave: Wave, statement: Statement) -> None:
    sizes = sorted(map(int, re.findall(r"\d+", statement.mnemonic)))
    element, size = sizes[0] if len(sizes) > 1 else sizes[0] // 8, sizes[-1] // 8
    if not wave.vector.count:
        return
    if wave.vector.count < len(wave.numbers):
        raise TrapError(f"{statement.mnemonic} runs in part of a wave")
    space, addresses = locate(wave, statement, statement.operands[1:], size)

    def load(lanes: int) -> Bytes:
        return wave.memory.load(space, addresses[:lanes], size, align=1)

    wave.write(term(statement.operands[0]), transposed(load, element, wave.target))


@step(r"(global|cluster)_load_async_to_lds_b\d+|global_store_async_from_lds_b\d+", 3, is_rare=True)
def _copy(wave: Wave, statement: Statement) -> None:
    operands, is_store = [*statement.operands], "_store_" in statement.mnemonic
    port, size = wave.vector, int(statement.mnemonic.rpartition("_b")[2]) // 8
    near = port.get(term(operands.pop(is_store)), INT) + number(statement, "offset") % 2**32
    places = Place(Space.SHARED, near), locate(wave, statement, (*operands,), size)
    source, goal = places if is_store else places[::-1]
    data = wave.memory.load(*source, size, align=1, threads=port.threads)
    wave.memory.store(*goal, data, align=1, threads=port.threads)


@step("ds_(append|consume)", 1, is_rare=True)
def _count(wave: Wave, statement: Statement) -> None:
    port, counts = wave.scalar, np.bitwise_count(wave.exec).astype(np.uint64)
    has_base = wave.target.isa not in _WITHOUT_COUNTER_BASE
    places = wave.special(M0) * has_base + number(statement, "offset")
    if not counts.any():
        return
    old = wave.memory.load_words(Space.SHARED, places, 4, port.threads)
    new = old + counts if "append" in statement.mnemonic else old - counts
    wave.memory.store_words(Space.SHARED, places, new, 4, port.threads)
    wave.vector.put(term(statement.operands[0]), np.repeat(old, counts.view(np.int64)))
