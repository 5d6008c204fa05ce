"""Where `fuzz` spends its next round: on what it has not reached, and not on what it has found.

It learns from the judgements of this run alone, so that a seed always gives the same cases.
"""

from collections import Counter
from collections.abc import Hashable, Iterable, Mapping, Sequence
from random import Random

from difftest.engine.setup import Setup
from difftest.model.case import Case
from difftest.model.op import Family
from difftest.model.target import Target
from difftest.oracles.judgement import Judgement

MAX_ODDS = 8
"""How much likelier the most rewarding family is than one that has nothing new to show."""
MIN_SHARE = 0.1
"""Of a round's cases, so many are judged even if all are bound to fail."""


class Steering:
    def __init__(self, setup: Setup, families: Iterable[Family]) -> None:
        self.setup = setup
        self.visits: Counter[Target] = Counter()
        self._reached: set[Hashable] = set()
        self._novelty = dict.fromkeys(families, 1.0)
        """The share of a family's recent cases that reached something for the first time."""
        self._streaks: Counter[Hashable] = Counter()
        """How many cases of a kind have failed since the last that did not."""

    def families(self, seed: str) -> list[Family]:
        """Each family, repeated by its odds. Shuffled, since Hypothesis favours the first."""
        best = max(self._novelty.values()) or 1
        lots = [
            family
            for family, novelty in self._novelty.items()
            for _ in range(1 + round((MAX_ODDS - 1) * novelty / best))
        ]
        return Random(seed).sample(lots, len(lots))

    def thin(self, cases: Sequence[Case], seed: str) -> list[Case]:
        """Drop most cases of the kinds that keep failing. Some stay, in case another passes."""
        random = Random(seed)
        odds = {case: random.random() * (1 + self._streak(case)) ** 2 for case in cases}
        bar = max(1, sorted(odds.values())[int(MIN_SHARE * len(cases))])
        return [case for case in cases if odds[case] <= bar]

    def learn(self, judgements: Mapping[Case, Judgement]) -> None:
        news: dict[Family, list[bool]] = {}
        for case, judgement in judgements.items():
            self.visits[case.target] += 1
            broad, narrow = self._kinds(case)
            reached = {narrow, (broad, case.target)}
            news.setdefault(case.op.family, []).append(not reached <= self._reached)
            self._reached |= reached
            for kind in (broad, narrow):
                if judgement.complaint:
                    self._streaks[kind] += 1
                else:
                    del self._streaks[kind]
        for family, were_new in news.items():
            self._novelty[family] = (self._novelty[family] + sum(were_new) / len(were_new)) / 2

    def _streak(self, case: Case) -> int:
        return max(self._streaks[kind] for kind in self._kinds(case))

    def _kinds(self, case: Case) -> tuple[Hashable, Hashable]:
        """The family, and then the subject, with the entry language and the rules broken."""
        manner = (case.route.entry, *(violation.rule for violation in case.violations))
        return (case.op.family, manner), (self.setup.subject(case), manner)
