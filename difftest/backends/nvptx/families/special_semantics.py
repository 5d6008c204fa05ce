"""A special register holds what the launch says. A counter may hold anything, but each read of it
must take place.
"""

import numpy as np

from difftest.backends.nvptx.families.special import ReadSpecial
from difftest.backends.nvptx.interpreter import history
from difftest.backends.nvptx.interpreter.lanes import PtxMachine
from difftest.backends.nvptx.interpreter.special import COUNTERS, LAST_WARP, special_register
from difftest.backends.nvptx.targets import WARP_SIZE
from difftest.machine.semantics import Semantics, Values, computes


@computes
def _read(op: ReadSpecial) -> Semantics:
    is_counter = op.symbol in COUNTERS

    def apply(values: Values, machine: PtxMachine) -> Values:
        if is_counter:
            history.issue(machine.memory, machine.active(WARP_SIZE), [op.symbol], [])
        value = 0 if is_counter else special_register(op.symbol, LAST_WARP)
        return {"d": np.full(WARP_SIZE, value, np.uint64)}

    tolerances = {"d": np.full(WARP_SIZE, np.inf)} if is_counter else {}
    return Semantics(lambda *_: {}, apply, tolerances=lambda *_: tolerances)
