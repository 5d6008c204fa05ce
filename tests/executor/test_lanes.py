"""An op that is not marked as warp-wide may run in any lanes, so it must keep to its own."""

import numpy as np
import pytest

from difftest.backends.amdgpu.families.buffer import Buffered
from difftest.ir.platform import Platform
from difftest.machine.memory import Memory
from difftest.machine.semantics import Machine, semantics
from difftest.model.catalog import families


def is_lanewise(op):
    has_memory = op.signature().addresses or isinstance(op, Buffered)
    meaning = op.signature().results and not has_memory and semantics(op)
    return meaning and not meaning.is_warp_wide


FAMILIES = {
    name: ops for name, family in families().items() if (ops := [*filter(is_lanewise, family.ops)])
}


@pytest.mark.parametrize("name", FAMILIES)
def test_a_lane_does_not_see_the_operands_of_another(name):
    ops, rng = FAMILIES[name], np.random.default_rng(0)
    for op in ops[:: -(-len(ops) // 12)]:
        backend, meaning = op.family.backend, semantics(op)
        target = next(x for x in backend.targets if not op.violations(x))
        machine = Machine(Platform.of(backend).hardware(target), Memory(target.lanes))
        first, second = (meaning.draw(rng, machine, False) for _ in range(2))
        mixed = {x: np.concatenate([first[x][:1], second[x][1:]]) for x in meaning.free}
        before, after = (meaning.apply(x, machine) for x in (first, first | mixed))
        assert all((before[x][0] == after[x][0]).all() for x in before), op
