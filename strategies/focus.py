"""Drawing few distinct targets at a time, since a tool takes only one target in a run."""

from collections import Counter
from collections.abc import Sequence
from random import Random

from hypothesis import strategies as st

from difftest.model.target import Target, all_targets

_ORDERS = 3


class Focus:
    """A few random orders of all targets. From any list, a case takes the first in one of them.

    Lists that overlap so tend to give the same target. Each `move` brings new orders.
    """

    def __init__(self) -> None:
        self.move("", Counter())

    def move(self, seed: str, visits: Counter[Target]) -> None:
        """The fewer visits a target has had, the likelier it is to come early."""
        random = Random(seed)
        self._orders = [
            {target: random.expovariate(1 / (1 + visits[target])) for target in all_targets()}
            for _ in range(_ORDERS)
        ]
        self._firsts: dict[tuple[int, int], Target] = {}

    def among(self, targets: Sequence[Target]) -> st.SearchStrategy[Target]:
        """It shrinks to `targets[0]`. A target that is listed n times is n times as likely."""

        def first(order: int) -> Target:
            if (key := (id(targets), order)) not in self._firsts:
                weights, keys = Counter(targets), self._orders[order]
                self._firsts[key] = min(weights, key=lambda t: keys[t] / weights[t])
            return self._firsts[key]

        return st.integers(0, 4 * _ORDERS).map(lambda n: first(n % _ORDERS) if n else targets[0])
