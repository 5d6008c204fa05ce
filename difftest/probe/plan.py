"""Dividing the intrinsics of a run into batches of work."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from difftest.errors import DifftestError
from difftest.model.sampling import Shard
from difftest.model.target import Backend, Target, backends
from difftest.probe.columns import Column, columns_of
from difftest.probe.intrinsics.declaration import Declaration
from difftest.probe.prober import Prober

FAMILY_BUDGET = 100
"""A larger family gets no more work than one of this size, spread over all its members."""


class CallBatch(NamedTuple):
    names: Sequence[str]
    columns: Sequence[Column]
    strides: dict[str, int]


class ProbePlan(NamedTuple):
    names: Sequence[str]
    columns: Sequence[Column]
    sizes: Counter[tuple[Backend, str]]
    """Of each family that is to be sampled, over all shards."""

    @classmethod
    def of(
        cls,
        declarations: Sequence[Declaration],
        targets: Sequence[Target],
        shard: Shard = Shard(),
        *,
        exhaustive: bool = False,
    ) -> ProbePlan:
        backends = {x.backend for x in declarations} & {*map(Backend.of, targets)}
        if not backends:
            raise DifftestError("these intrinsics and targets are of different back ends")
        declarations = [x for x in declarations if x.backend in backends]
        columns = columns_of(
            (x for x in targets if Backend.of(x) in backends), exhaustive=exhaustive
        )
        sizes = Counter((x.backend, x.family) for x in declarations if not exhaustive)
        # Intrinsics that can print the same code have the same signature, and so stay together.
        return cls([x.name for x in declarations if shard.holds(x.signature)], columns, sizes)

    def batches(self, names: Sequence[str]) -> Iterator[CallBatch]:
        for backend in backends():
            size = Prober.of(backend).batch_size
            own = [name for name in names if Backend.for_intrinsic(name) is backend]
            columns = [column for column in self.columns if column.backend is backend]
            strides = {
                x: -(-n // FAMILY_BUDGET) for (b, x), n in self.sizes.items() if b is backend
            }
            for start in range(0, len(own), size):
                yield CallBatch(own[start : start + size], columns, strides)
