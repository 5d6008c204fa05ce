"""PTX ISA, "Contents of the mbarrier object". Its layout is unpublished, so this one is made up.

The state that an arrival returns is the mbarrier as it was before.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from difftest.machine.errors import UndefinedError
from difftest.numerics.layout import Words, signed

MBARRIER_BYTES = 8
MAX_COUNT = 2**20 - 1
_WIDTHS = (21, 20, 20, 1, 1)
_STARTS = (0, 21, 41, 61, 62)


class Counts(NamedTuple):
    """An mbarrier in each lane."""

    surplus: Words
    """The bytes that have arrived, less those that are expected: the tx-count, negated."""
    pending: Words
    expected: Words
    phase: Words
    is_valid: Words

    @staticmethod
    def of(words: Words) -> Counts:
        return Counts(*((words >> at) % 2**bits for at, bits in zip(_STARTS, _WIDTHS, strict=True)))

    @staticmethod
    def initial(count: Words) -> Counts:
        _require_count(count, least=1)
        zero = np.zeros_like(count)
        return Counts(zero, count, count, zero, zero + 1)

    @property
    def words(self) -> Words:
        fields = zip(self, _STARTS, _WIDTHS, strict=True)
        words: Words = np.bitwise_or.reduce([x % 2**bits << at for x, at, bits in fields])
        return words

    def valid(self) -> Counts:
        if not self.is_valid.all():
            raise UndefinedError("an mbarrier is not initialized")
        return self

    def expect(self, size: Words) -> Counts:
        _require_count(size, least=0)
        return self._replace(surplus=self.surplus - size)

    def complete(self, size: Words) -> Counts:
        return self._replace(surplus=self.surplus + size)._settled()

    def arrive(self, count: Words | int, *, drops: bool, may_complete: bool = True) -> Counts:
        count = np.zeros_like(self.pending) + count
        _require_count(count, least=1)
        if (count > self.pending).any() or (drops and (count > self.expected).any()):
            raise UndefinedError("more threads arrive at an mbarrier than it expects")
        expected = self.expected - count if drops else self.expected
        after = self._replace(pending=self.pending - count, expected=expected)._settled()
        if not may_complete and (after.phase != self.phase).any():
            raise UndefinedError("an arrival with .noComplete completes its phase")
        return after

    def has_completed(self, parity: Words) -> Words:
        if (parity > 1).any():
            raise UndefinedError("the parity of a phase is 0 or 1")
        return np.asarray(self.phase != parity, np.uint64)

    def lack(self, lane: int) -> str:
        """What its phase still needs, in words."""
        size = -int(signed(self.surplus.astype(np.int64), _WIDTHS[0])[lane])
        return f"whose pending count is {self.pending[lane]} and tx-count {size}"

    def _settled(self) -> Counts:
        """PTX ISA, "Phase Completion of the mbarrier object"."""
        is_over = (self.pending == 0) & (self.surplus % 2 ** _WIDTHS[0] == 0)
        pending = np.where(is_over, self.expected, self.pending)
        return self._replace(pending=pending, phase=self.phase ^ is_over)


def _require_count(count: Words, least: int) -> None:
    if ((count < least) | (count > MAX_COUNT)).any():
        raise UndefinedError(f"an mbarrier takes counts from {least} to {MAX_COUNT}")
