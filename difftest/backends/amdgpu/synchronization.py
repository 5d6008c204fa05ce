"""What barriers, waits and hints to the scheduler mean in IR.

AMDGPUUsage, "Execution Barriers": a barrier orders no access by itself.
"""

import re
from itertools import pairwise

from difftest.ir.grid import arrive, barrier, fence, leave, warp_barrier
from difftest.ir.module import Module
from difftest.ir.operations import Step, defines
from difftest.ir.values import Datum, Value
from difftest.machine.errors import UnsupportedError
from difftest.numerics.integers import ones

_BARRIER = re.compile(r"call void @llvm\.amdgcn\.s\.barrier(\.signal)?\(")
_ORDERS = re.compile(r"\bfence |\bs[._]wait")


def has_bare_barrier(module: Module) -> bool:
    """A kernel that leaves out the fence counts on the LDS to serve its loads before the stores
    that other waves issue later. No manual promises that, but Triton's ping-pong schedule does it.
    """
    lines = pairwise(module.text.split("\n"))
    return any(_BARRIER.search(line) and not _ORDERS.search(before) for before, line in lines)


defines("llvm.amdgcn.s.barrier")(barrier)
defines("llvm.amdgcn.wave.barrier")(warp_barrier)
defines(
    "llvm.amdgcn.s.waitcnt",
    *(f"llvm.amdgcn.s.wait.{x}cnt" for x in ("load", "store", "ds", "async")),
)(fence)


@defines("llvm.amdgcn.s.barrier.signal", "llvm.amdgcn.s.barrier.wait")
def _half_of_barrier(step: Step, number: Value) -> Datum:
    if number.bits[0] != ones(step.width):
        raise UnsupportedError("barriers other than that of the work-group")
    return (arrive if step.instruction.callee.endswith("signal") else leave)(step)


@defines(
    *(f"llvm.amdgcn.{x}" for x in ("sched.barrier", "sched.group.barrier", "iglp.opt")),
    *(f"llvm.amdgcn.s.{x}" for x in ("setprio", "sleep", "nop")),
    *(f"llvm.amdgcn.s.wait.{x}cnt" for x in ("km", "exp", "sample", "bvh")),
)
def _pace(step: Step, *operands: Datum) -> Datum:
    return ()
