"""What the back ends' intrinsics for barriers mean. Their platforms give them names."""

from difftest.ir.operations import Step
from difftest.ir.values import Datum, Value


def barrier(step: Step, *numbers: Value) -> Datum:
    step.threads.require_whole_blocks("a barrier")
    step.heap.conflicts.barrier()
    return ()
