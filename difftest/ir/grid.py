"""What the back ends' intrinsics for ids and barriers mean. Their platforms give them names."""

from difftest.ir.operations import Step
from difftest.ir.values import Datum, Value


def thread_id(axis: int, step: Step) -> Value:
    return Value(step.threads.shape.thread_id(axis))


def block_id(axis: int, step: Step) -> Value:
    return Value(step.threads.shape.block_id(axis))


def barrier(step: Step, *numbers: Value) -> Datum:
    step.threads.require_whole_blocks("a barrier")
    step.heap.conflicts.barrier()
    return ()
