"""Small sets of ops that still show all that a large one does."""

from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from itertools import combinations
from typing import NamedTuple, TypeVar
from zlib import crc32

T = TypeVar("T")
MAX_WHOLE = 600
"""Up to this many ops are all taken."""


def covering(ops: Iterable[T], features: Callable[[T], Iterable[Hashable]]) -> Iterator[T]:
    """Each op that is the first to have one of its features."""
    seen: set[Hashable] = set()
    for op in ops:
        known = len(seen)
        seen.update(features(op))
        if len(seen) > known:
            yield op


def sample(ops: Sequence[T], key: Callable[[T], Hashable] = type) -> Sequence[T]:
    """All of a few ops. Of many, some with each `key` and each pair of values on two axes."""
    if len(ops) <= MAX_WHOLE and not any(getattr(op, "is_always_sampled", False) for op in ops[:1]):
        return ops
    return list(covering(ops, lambda op: (key(op), *combinations(vars(op).items(), 2))))


class Shard(NamedTuple):
    """One of `of` disjoint parts of a sweep, counted from 1."""

    number: int = 1
    of: int = 1

    def holds(self, key: object, /) -> bool:
        return self.of == 1 or crc32(str(key).encode()) % self.of == self.number - 1
