"""Ops that become atomic instructions of LLVM IR, and the accesses that they are to order."""

from __future__ import annotations

import dataclasses
from abc import abstractmethod
from collections.abc import Sequence
from itertools import product
from typing import ClassVar, NamedTuple

from difftest.backends.amdgpu.families.memory_model import (
    GENERATIONS,
    Action,
    Atomicity,
    Order,
    Scope,
    code_sequence,
)
from difftest.backends.amdgpu.op import GfxOp, Instruction
from difftest.backends.amdgpu.targets import GfxTarget
from difftest.model.operands import Space
from difftest.model.spelling import OLDEST_LLVM

# llc would merge accesses to the LDS that are closer, or a multiple of 512 bytes apart.
_STRIDE = 0x810
NEIGHBOURHOOD = range(_STRIDE, 13 * _STRIDE, _STRIDE)
"""The addresses of the neighbours, and of the copies that keep the loads among them alive."""


class Neighbour(NamedTuple):
    """An access next to an op. Without these, no wait would have anything to wait for."""

    is_later: bool
    is_store: bool
    space: Space
    address: int
    copy: int | None
    """Where in global memory the value of a load goes in the end."""

    @property
    def is_earlier_store(self) -> bool:
        return self.is_store and not self.is_later

    def __str__(self) -> str:
        memory = "LDS" if self.space is Space.SHARED else "global"
        when, what = "later" if self.is_later else "earlier", "store" if self.is_store else "load"
        return f"the {when} {memory} {what}"


def _neighbours() -> list[Neighbour]:
    """The stores are nearest to the op, so that no wait for a value can stand in for its own."""
    addresses = iter(NEIGHBOURHOOD)
    steps = [(False, False), (False, True), (True, True), (True, False)]
    return [
        Neighbour(is_later, is_store, space, next(addresses), None if is_store else next(addresses))
        for (is_later, is_store), space in product(steps, (Space.SHARED, Space.GLOBAL))
    ]


NEIGHBOURS = _neighbours()
"""In program order."""


@dataclasses.dataclass(frozen=True, kw_only=True)
class Ordered(GfxOp):
    """Its function has the `NEIGHBOURS` around it."""

    is_ordinary_ir: ClassVar[bool] = True

    @property
    @abstractmethod
    def atomicity(self) -> Atomicity | None:
        """What it asks for, unless that is up to clang."""

    @property
    def is_drained(self) -> bool:
        """Whether the earlier stores are volatile. llc waits for those at once, so that only the
        op's own write-back is left to wait for.
        """
        return False

    def steps(self, target: GfxTarget, llvm: int) -> list[Sequence[Instruction]]:
        """The ways to do each step of its code sequence, but for the waits."""
        if not self.atomicity:
            return [self.instructions(target)]
        generation = GENERATIONS[target.isa]
        sequence = code_sequence(self.atomicity, generation, llvm)

        def ways(control: str) -> list[Instruction]:
            texts = map(str.split, generation.substitutes(control))
            return [Instruction(mnemonic, (), words) for mnemonic, *words in texts]

        before = [ways(sequence.write_back)] if sequence.write_back else []
        access = [self.instructions(target)] if self.atomicity.space else []
        return [*before, *access, *map(ways, sequence.invalidate)]

    def order_of(self, neighbour: Neighbour) -> Order | None:
        """Most neighbours are not atomic. But a fence works through an atomic load before it or an
        atomic store after it, and a seq_cst load waits only for what is seq_cst too.
        """
        match self.atomicity:
            case Atomicity(Action.FENCE) if neighbour.is_later == neighbour.is_store:
                return Order.MONOTONIC
            case Atomicity(Action.LOAD, Order.SEQ_CST) if neighbour.is_earlier_store:
                return Order.SEQ_CST
        return None

    def is_volatile(self, neighbour: Neighbour) -> bool:
        return self.is_drained and neighbour.is_earlier_store


def first_release(scope: Scope) -> int:
    """The first LLVM that has a name for it."""
    return 22 if scope is Scope.CLUSTER else OLDEST_LLVM
