"""Steering generated programs: towards new instructions, and away from faults that keep showing.

It learns from the judgements of this run alone, so that a seed always gives the same programs.
"""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import accumulate, pairwise

from difftest.engine.functions import Judged
from difftest.model.function import FunctionCase
from difftest.programs.choices import Choices
from difftest.programs.recipes import Program
from difftest.validation.screening import ProgramBatch

MAX_ODDS = 3
"""How much likelier a recipe that keeps reaching something new is than one that never does."""
MAX_SUSPECTS = 300
_COST, _MAX_THINNING = 30, 300
_WORD = re.compile(r"(?<![%@\w])[A-Za-z][\w-]*")

Words = frozenset[str]


def words_of(text: str) -> Words:
    """The operations, types, attributes and options in it. They are all that steering sees."""
    return frozenset(_WORD.findall(text))


@dataclass
class _Suspect:
    """The words that all programs with one fault have had, and how often those words mean it."""

    words: Words
    tried: int = 0
    failed: int = 0

    @property
    def odds(self) -> float:
        """Against keeping such a program. One failure costs as much as many that pass."""
        return (
            min(_COST * (self.failed - 1), _MAX_THINNING)
            * self.failed
            / max(self.tried, self.failed)
        )


class Novelty:
    """Of one back end."""

    def __init__(self, weights: dict[str, int]) -> None:
        self._weights = weights
        self._novelty = dict.fromkeys(weights, 1.0)
        """The share of a recipe's recent programs that had an instruction or a pair first."""
        self._reached: set[tuple[str, str]] = set()
        self._suspects: dict[tuple[str, Words], _Suspect] = {}
        """By the id of a finding, and the operations that it has been reduced to."""

    def odds(self, recipes: Sequence[str]) -> list[int]:
        """As running totals."""
        best = max(self._novelty[x] for x in recipes) or 1
        shares = (1 + (MAX_ODDS - 1) * self._novelty[x] / best for x in recipes)
        return [
            *accumulate(
                round(10 * self._weights[x] * y) for x, y in zip(recipes, shares, strict=True)
            )
        ]

    def keeps(self, choices: Choices, program: Program, route: Words) -> bool:
        """Some programs with a suspect's words are always tried, as they may have another fault."""
        words = words_of(program.text) | route
        odds = max((x.odds for x in self._suspects.values() if x.words <= words), default=0)
        return not odds or choices.below(1000) < 1000 / (1 + odds)

    def learn(self, batch: ProgramBatch, judged: Sequence[Judged]) -> None:
        route = words_of(str(batch.command))
        for program, (judgements, instructions, *_) in zip(batch.programs, judged, strict=True):
            words = words_of(program.text) | route
            if instructions:
                pairs, count = pairwise(["", *instructions]), len(self._reached)
                self._reached.update(
                    pairs if len(instructions) < 20 else (("", x) for x in instructions)
                )
                is_new = len(self._reached) > count
                self._novelty[program.recipe] += (is_new - self._novelty[program.recipe]) / 32
            for case, complaint in ((x.culprit, x.complaint) for x in judgements):
                if isinstance(case, FunctionCase) and complaint and complaint.witness:
                    key = case.id, frozenset(complaint.witness.operations)
                    suspect = self._suspects.setdefault(key, _Suspect(words))
                    suspect.words &= words & words_of(case.text)
                    suspect.failed += 1
            for suspect in self._suspects.values():
                suspect.tried += suspect.words <= words
        if len(self._suspects) > MAX_SUSPECTS:
            ranked = sorted(self._suspects.items(), key=lambda x: x[1].failed)
            self._suspects = dict(ranked[-MAX_SUSPECTS * 3 // 4 :])
