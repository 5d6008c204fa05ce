"""The generated programs of a run: what they are tried on, and the rounds that `fuzz` draws."""

from __future__ import annotations

from bisect import bisect_right
from collections.abc import Iterable, Iterator, Sequence

from difftest.engine.findings import Tally
from difftest.engine.functions import Judged, ProgramJudge, tools_for
from difftest.engine.scope import Scope, usable_targets
from difftest.engine.setup import Setup
from difftest.generate.corpus import Corpus
from difftest.generate.enumeration import Enumeration
from difftest.generate.novelty import Novelty, words_of
from difftest.generate.routes import Routes, landmarks
from difftest.model.function import CORPUS
from difftest.model.route import Language
from difftest.model.sampling import Shard
from difftest.model.target import Backend, Target
from difftest.oracles import Oracle
from difftest.programs.choices import Seeded, weighted
from difftest.programs.conventions import Conventions
from difftest.programs.recipes import RECIPES, SHARES, Program, draw
from difftest.validation.screening import BATCH_SIZE, ProgramBatch
from difftest.validation.tools import Tools

_MAX_DRAWS = 50
"""For one program. After that many that steering would drop, the last is taken."""


class Programs:
    """Those that the scope of a run asks for."""

    def __init__(self, setup: Setup, scope: Scope, tools: Tools) -> None:
        self.families, self.tools, self.routes = scope.programs, tools, Routes(tools)
        self.targets = usable_targets(setup, scope.targets, Language.LLVM)
        self.landmarks = landmarks(self.targets)
        self.backends = [*dict.fromkeys(map(Backend.of, self.targets))]
        self.judge = ProgramJudge.of(setup, tools, self.landmarks)
        self.corpus = Corpus(scope.corpus, tools, self.backends) if scope.corpus else None
        weights = {name: recipe.weight for name, recipe in RECIPES.items()} | {CORPUS: 1}
        self._novelty = {backend: Novelty(weights) for backend in self.backends}

    @classmethod
    def of(cls, setup: Setup, scope: Scope) -> Programs | None:
        is_asked = scope.programs and Oracle.EXECUTE in setup.oracles
        tools = tools_for(setup) if is_asked else None
        return cls(setup, scope, tools) if tools else None

    def enumeration(self, shard: Shard) -> Enumeration:
        return Enumeration(self.families, self.landmarks, self.routes, self.tools, shard)

    def round(self, seed: str, count: int) -> Iterator[ProgramBatch]:
        """A short one has small batches, so that it still meets several families and routes."""
        choices, size = Seeded(seed), min(BATCH_SIZE, max(8, count // 16))
        shares = {x: SHARES.get(x) or sum(SHARES.values()) for x in self.families}
        for first in range(0, count, size):
            family = choices.pick(weighted(shares))
            backends = self.corpus.backends if self.corpus and family == CORPUS else self.backends
            backend = choices.pick([x for x in backends for _ in range(Conventions.of(x).share)])
            pool = self.targets if choices.chance(15) else self.landmarks
            target = choices.pick([x for x in pool if Backend.of(x) is backend])
            command = self.routes.draw(choices, target, family)
            programs = self._draw(choices, family, target, str(command), min(size, count - first))
            yield ProgramBatch(target, command, [*programs], choices.chance(10))

    def _draw(
        self, choices: Seeded, family: str, target: Target, command: str, count: int
    ) -> Iterator[Program]:
        setting, novelty, route = (
            self.tools.setting(target),
            self._novelty[Backend.of(target)],
            words_of(command),
        )
        recipes = [name for name, x in RECIPES.items() if x.family == family] or [CORPUS]
        odds = novelty.odds(recipes)
        for _ in range(count):
            for _ in range(_MAX_DRAWS):
                if self.corpus and family == CORPUS:
                    program = self.corpus.draw(choices, setting)
                else:
                    recipe = recipes[bisect_right(odds, choices.below(odds[-1]))]
                    program = draw(recipe, choices, setting)
                if novelty.keeps(choices, program, route):
                    break
            yield program

    def conclude(self, tally: Tally) -> None:
        """List the instructions that no program has reached, with a count of 0."""
        for arch, target in {str(x.arch): x for x in self.targets}.items():
            if reached := tally.reached.get(arch):
                backend = Backend.of(target)
                assembler = tally.setup.toolchain.assembler(backend)
                reached.update(
                    dict.fromkeys(Conventions.of(backend).unreached(reached, target, assembler), 0)
                )

    def learn(self, batches: Iterable[tuple[ProgramBatch, Sequence[Judged]]]) -> None:
        for batch, judged in batches:
            self._novelty[Backend.of(batch.target)].learn(batch, judged)
