"""The decisions that make up a program. Hypothesis, a seed or a recording can supply them."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from random import Random
from typing import TypeVar

T = TypeVar("T")


class Choices(ABC):
    """The least answer always leads to the simplest program, so that it can be shrunk."""

    @abstractmethod
    def below(self, bound: int) -> int: ...

    def between(self, least: int, most: int) -> int:
        return least + self.below(most - least + 1)

    def pick(self, items: Sequence[T]) -> T:
        return items[self.below(len(items))]

    def chance(self, percent: int) -> bool:
        return self.below(100) >= 100 - percent


class Seeded(Choices):
    """The same on every machine and in every release of Python. It remembers its answers."""

    def __init__(self, seed: str) -> None:
        self._random = Random(seed)
        self.made: list[int] = []

    def below(self, bound: int) -> int:
        if bound < 2**32:
            answer = int(self._random.random() * bound)
        else:
            answer = self._random.getrandbits(bound.bit_length() + 8) % bound
        self.made.append(answer)
        return answer


class Replayed(Choices):
    """Past the end of the recording, every answer is the least."""

    def __init__(self, made: Sequence[int]) -> None:
        self._made = iter(made)

    def below(self, bound: int) -> int:
        return next(self._made, 0) % bound


def weighted(weights: dict[T, int]) -> tuple[T, ...]:
    """Each item, as often as it is likely."""
    return tuple(item for item, weight in weights.items() for _ in range(weight))
