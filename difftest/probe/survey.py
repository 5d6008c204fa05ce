"""Which calls are tried on which targets. Each step builds on what the last one saw."""

from __future__ import annotations

from bisect import bisect_left
from collections.abc import Generator, Iterable, Iterator, Mapping, Sequence
from functools import partial
from zlib import crc32

from difftest.model.probe import Call, Probe, family_of
from difftest.model.target import Target, rank
from difftest.probe import guesses
from difftest.probe.columns import Column, scouts
from difftest.probe.compilations import Compiler, Trial
from difftest.probe.intrinsics.declaration import Declaration

MAX_FALLBACKS = 12
"""How many other calls are tried of an intrinsic whose first ones work nowhere."""

Search = Generator[Target, bool, int | None]
"""Yields a target, and is told whether llc compiled the call for it."""


class Survey:
    """Of some intrinsics of one back end. The trials that it makes stay with the compiler."""

    def __init__(
        self, compiler: Compiler, columns: Sequence[Column], strides: Mapping[str, int]
    ) -> None:
        """Of a family with a stride of N, only every Nth cell and lesser variant is tried."""
        self.compiler = compiler
        self.columns = columns
        self.strides = strides
        self.scouts = scouts(columns[0].backend, compiler.llc.supports)
        self.bases: dict[str, list[Call]] = {}
        """The plainest calls of each intrinsic."""
        self.working: set[Call] = set()
        self.rows: list[Call] = []
        """The calls that were tried on every column."""

    def run(self, declarations: Sequence[Declaration]) -> None:
        self._find_bases(declarations)
        bases = [call for calls in self.bases.values() for call in calls]
        self.sweep(bases)
        homes = self._homes(bases)
        self.compiler.assemble((trials[-1] for trials in homes.values() if trials), thorough=True)
        self.sweep(self._vary(homes))

    def _find_bases(self, declarations: Sequence[Declaration]) -> None:
        first = {x.name: guesses.first_calls(x) for x in declarations}
        self._scout((call for calls in first.values() for call in calls), is_first=True)
        self.bases = {
            name: [x for x in calls if x in self.working] for name, calls in first.items()
        }
        fallbacks = {
            x.name: _fallbacks(x, first[x.name][0]) for x in declarations if not self.bases[x.name]
        }
        for turn in range(MAX_FALLBACKS):
            waiting = (calls for name, calls in fallbacks.items() if not self.bases[name])
            for call in self._scout(calls[turn] for calls in waiting if calls[turn:]):
                self.bases[call.name] = [call]
        self.bases = {name: calls or first[name][:1] for name, calls in self.bases.items()}

    def _scout(self, calls: Iterable[Call], *, is_first: bool = False) -> set[Call]:
        """Those that work somewhere. A later guess is given up once it crashes llc."""
        calls = waiting = list(calls)
        for target in self.scouts:
            trials = self.compiler.compile(Probe(call, target) for call in waiting)
            self.compiler.assemble(trials)
            broken = {trial.probe.call for trial in trials if trial.broke_down and not is_first}
            waiting = [call for call in waiting if call not in broken]
            self.working |= {trial.probe.call for trial in trials if trial.works}
            waiting = [call for call in waiting if call not in self.working]
        return self.working.intersection(calls)

    def sweep(self, calls: Sequence[Call]) -> None:
        """Find the first version in each column that llc compiles each call for."""
        self.rows += calls
        edges: dict[Call, int] = {}
        for column in self.columns:
            searches = {
                call: _search(column.targets, edges.get(call))
                for call in calls
                if len(self.columns) == 1 or self._is_sampled(call, column.name)
            }
            for call, first in self._pursue(searches).items():
                edges.pop(call, None)
                if first is not None:
                    edges[call] = first
        self.compiler.assemble(self.compiler.trials.values())

    def _pursue(self, searches: Mapping[Call, Search]) -> dict[Call, int | None]:
        """Run the searches in step, so that llc gets batches."""
        found = {}
        asked = {call: next(search) for call, search in searches.items()}
        while asked:
            for trial in self.compiler.compile(Probe(*item) for item in asked.items()):
                call = trial.probe.call
                try:
                    asked[call] = searches[call].send(trial.code is not None)
                except StopIteration as end:
                    found[call] = end.value
                    del asked[call]
        return found

    def _is_sampled(self, call: Call, salt: str = "") -> bool:
        return (
            crc32(f"{call}{salt}".encode()) // 256 % self.strides.get(family_of(call.name), 1) == 0
        )

    def _homes(self, calls: Iterable[Call]) -> dict[Call, list[Trial]]:
        """The trials of each that work, on targets that were asked for, oldest first."""
        wanted = {target for column in self.columns for target in column.targets}
        homes: dict[Call, list[Trial]] = {call: [] for call in calls}
        for (call, target), trial in self.compiler.trials.items():
            if call in homes and target in wanted and trial.works:
                homes[call].append(trial)
        return {call: sorted(trials, key=self._age) for call, trials in homes.items()}

    def _age(self, trial: Trial) -> tuple[bool, int]:
        """A scout is the likeliest to have any variant, so it counts as the newest."""
        return trial.probe.target in self.scouts, rank(trial.probe.target)

    def _vary(self, homes: Mapping[Call, Sequence[Trial]]) -> list[Call]:
        """Try the variants of each call where it works. Returns those that may have other gates."""
        variants = [
            (variant, is_own_form, home)
            for call, trials in homes.items()
            for variant, is_own_form, is_everywhere in self._variants(call)
            for home in _spread(trials, 2 if is_everywhere else 1)
        ]
        probes = (Probe(variant, home.probe.target) for variant, _, home in variants)
        trials = self.compiler.compile(probes, doubtful=self.compiler.llc.library is not None)
        self.compiler.assemble(trials)
        seen = {(x.probe.call.name, _shape(x)) for trials in homes.values() for x in trials}
        novel: dict[Call, None] = {}
        for (variant, is_own_form, _), trial in zip(variants, trials, strict=True):
            declaration = self.compiler.catalog[variant.name]
            if is_own_form and trial.code and (variant.name, _shape(trial)) not in seen:
                seen.add((variant.name, _shape(trial)))
                novel[variant] = None
            elif not trial.works and is_own_form and not guesses.guessed_part(declaration, variant):
                novel[variant] = None
        return [call for call in novel if call not in homes]

    def _variants(self, call: Call) -> Iterator[tuple[Call, bool, bool]]:
        """Each with whether it may be another instruction, and whether it is worth two targets."""
        declaration = self.compiler.catalog[call.name]
        sample = partial(filter, self._is_sampled)
        yield from ((x, True, True) for x in guesses.declared_variants(declaration, call))
        yield from ((x, True, False) for x in sample(guesses.guessed_variants(declaration, call)))
        yield from ((x, False, False) for x in sample(guesses.constant_variants(declaration, call)))
        yield from ((x, False, True) for x in sample(guesses.route_variants(declaration, call)))


def _fallbacks(declaration: Declaration, call: Call) -> list[Call]:
    return [
        *guesses.guessed_variants(declaration, call),
        *guesses.declared_variants(declaration, call),
        *guesses.constant_variants(declaration, call)[::-1],
    ]


def _search(targets: Sequence[Target], hint: int | None) -> Search:
    """The first version that is compiled for. `hint` is that of the last column, if it had one.

    Most columns take one question, since they agree with the last one.
    """
    versions = [target.version for target in targets]
    low, high = -1, len(targets) - 1  # The first is past `low`, and no later than `high`.
    guess = None if hint is None else min(bisect_left(versions, hint), high)
    if guess is not None and (yield targets[guess]):
        high = guess
    elif not (yield targets[high]):
        # Some instructions of PTX 6 were later removed.
        return versions[0] if versions[0] < 70 and (yield targets[0]) else None
    elif guess is not None:
        low = guess
    middle = high - 1 if high == guess else low + 1
    while high - low > 1:
        low, high = (low, middle) if (yield targets[middle]) else (middle, high)
        middle = (low + high) // 2
    return versions[high]


def _spread(homes: Sequence[Trial], count: int) -> Sequence[Trial]:
    """The newest, and then the oldest."""
    return [homes[-1], homes[0]][: min(count, len(homes))] if homes else []


def _shape(trial: Trial) -> str:
    return trial.listing.summary.partition(" ")[0]
