"""PTX ISA, "Contents of the mbarrier object". Its layout is unpublished. This is the one that an
H100 has, where the counts are negated, and rise towards zero.

The state that an arrival returns is the mbarrier as it was before.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from difftest.machine.errors import UndefinedError
from difftest.numerics.integers import wrap
from difftest.numerics.layout import Words, signed

MBARRIER_BYTES = 8
MAX_COUNT = 2**20 - 1
_COUNT_BITS, _TX_BITS = 20, 21
_EXPECTED, _TX, _PENDING, _PHASE = 1, 21, 43, 63
"""Where each field starts."""
INVALID = 1 | 1 << 42
"""The other bits. They are clear in an mbarrier that is at rest."""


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
        pending, expected = (wrap(-(words >> at), _COUNT_BITS) for at in (_PENDING, _EXPECTED))
        is_valid = np.asarray(words & INVALID == 0, np.uint64)
        return Counts(wrap(words >> _TX, _TX_BITS), pending, expected, words >> _PHASE, is_valid)

    @staticmethod
    def initial(count: Words) -> Counts:
        _require_count(count, least=1)
        zero = np.zeros_like(count)
        return Counts(zero, count, count, zero, zero + 1)

    @property
    def words(self) -> Words:
        pending, expected = (wrap(-x, _COUNT_BITS) for x in (self.pending, self.expected))
        counts = pending << _PENDING | expected << _EXPECTED | wrap(self.surplus, _TX_BITS) << _TX
        words: Words = counts | self.phase << _PHASE | (1 - self.is_valid) * INVALID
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
        size = -int(signed(self.surplus.astype(np.int64), _TX_BITS)[lane])
        return f"whose pending count is {self.pending[lane]} and tx-count {size}"

    def _settled(self) -> Counts:
        """PTX ISA, "Phase Completion of the mbarrier object"."""
        is_over = (self.pending == 0) & (self.surplus % 2**_TX_BITS == 0)
        pending = np.where(is_over, self.expected, self.pending)
        return self._replace(pending=pending, phase=self.phase ^ is_over)


def _require_count(count: Words, least: int) -> None:
    if ((count < least) | (count > MAX_COUNT)).any():
        raise UndefinedError(f"an mbarrier takes counts from {least} to {MAX_COUNT}")
