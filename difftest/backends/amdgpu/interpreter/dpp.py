"""DPP: any vector instruction with its first source from another lane.

RDNA3, "Data Parallel Processing (DPP)". The manuals before it do not say that a source in an
inactive lane counts as one out of range. It is taken to.
"""

import re
from functools import partial
from typing import NamedTuple

import numpy as np

from difftest.backends.amdgpu.assembly import Statement
from difftest.backends.amdgpu.interpreter.handlers import word
from difftest.backends.amdgpu.interpreter.steps import Step
from difftest.backends.amdgpu.interpreter.terms import term
from difftest.backends.amdgpu.interpreter.wave import Wave
from difftest.backends.amdgpu.numerics.lanes import DPP_CONTROLS, NOWHERE, dpp_enabled, dpp_sources
from difftest.backends.amdgpu.op import Bank
from difftest.machine.errors import TrapError

_MODIFIERS = DPP_CONTROLS | {"row_mask", "bank_mask", "bound_ctrl", "fi"}
_SELECTOR_BITS = {"quad_perm": 2, "dpp8": 3}
_LATCH = 2048
"""Beyond all VGPRs. The fetched source is held from here on while the instruction runs."""


class _Fetch(NamedTuple):
    control: str
    amount: int
    row_mask: int
    bank_mask: int
    reads_zero: bool
    """Whether a lane with an invalid source gets zero for it, or else is not written."""
    reads_inactive: bool


def _name(modifier: str) -> str:
    return modifier.partition(":")[0]


def with_dpp(statement: Statement, step: Step) -> Step:
    """From what the instruction does without DPP, what it does as it is written."""
    control = next((x for x in map(_name, statement.modifiers) if x in DPP_CONTROLS), None)
    if control is None:
        return step
    numbers = map(int, re.findall(r"\d+", word(statement, control) or ""))
    fetch = _Fetch(
        control,
        sum(x << i * _SELECTOR_BITS.get(control, 0) for i, x in enumerate(numbers)),
        int(word(statement, "row_mask") or "0xf", 0),
        int(word(statement, "bank_mask") or "0xf", 0),
        # The assembler sets the bit for bound_ctrl:0 as well.
        reads_zero=control == "dpp8" or word(statement, "bound_ctrl") is not None,
        reads_inactive=word(statement, "fi") == "1",
    )
    return partial(_run, fetch, step)


def _run(fetch: _Fetch, step: Step, wave: Wave, statement: Statement) -> None:
    lanes = np.tile(dpp_sources(fetch.control, fetch.amount, wave.lanes), wave.count)
    sources, active = wave.numbers & -wave.lanes | np.maximum(lanes, 0), wave.active
    is_valid = (lanes != NOWHERE) & (active[sources] | fetch.reads_inactive)
    enabled = np.tile(dpp_enabled(fetch.row_mask, fetch.bank_mask, wave.lanes), wave.count)

    operands, at = [*statement.operands], _first_source(statement)
    latched = {
        (Bank.VECTOR, _LATCH + x): wave.register(Bank.VECTOR, x)[sources] * is_valid
        for x in term(operands[at]).numbers
    }
    operands[at] = re.sub(r"\d+", lambda x: str(_LATCH + int(x[0])), operands[at])
    others = tuple(x for x in statement.modifiers if _name(x) not in _MODIFIERS)
    wave.registers |= latched
    with wave.only(active & enabled & (is_valid | fetch.reads_zero)):
        step(wave, Statement(statement.mnemonic, tuple(operands), others))
    for key in latched:
        del wave.registers[key]


def _first_source(statement: Statement) -> int:
    """It follows the destinations, of which a compare has none in a VGPR."""
    first = int(not statement.mnemonic.startswith("v_cmp"))
    for at, text in enumerate(statement.operands[first:], first):
        if term(text).bank is Bank.VECTOR:
            return at
    raise TrapError(f"{statement.mnemonic} has DPP, but no source in a VGPR")
