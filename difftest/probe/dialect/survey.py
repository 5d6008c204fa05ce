"""Which forms of an op are tried. Each step builds on what the last one saw."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import islice, product
from math import prod
from random import Random

from difftest.model.dialect import MlirOp
from difftest.model.probe import Call, Usage
from difftest.model.route import Route, Via
from difftest.model.sampling import covering
from difftest.model.target import Target
from difftest.probe.compilations import Compiler
from difftest.probe.dialect import frame
from difftest.probe.dialect.constraints import Part, Role
from difftest.probe.dialect.definitions import Definition
from difftest.probe.dialect.examples import Labels
from difftest.probe.frame import function_name
from difftest.toolchain.discovery import Toolchain
from difftest.toolchain.ir import standalone_functions
from difftest.toolchain.mlir import CONVERT, OPTIMIZE
from difftest.toolchain.outcome import Outcome, Status, Unit

MAX_FORMS = 300
"""Of one op, with the values that its definition lists. Of more, this many are sampled."""
MAX_GUESSES = 24
"""How many other forms are tried of an op whose first ones work nowhere."""


@dataclass
class Trial:
    call: Call
    op: MlirOp
    lowered: Outcome
    home: Target | None = None
    """A target for which it compiles and assembles."""
    refusal: str = ""
    """Why it does not, on the target where it got furthest. Empty if it was not compiled."""

    @cached_property
    def function(self) -> str:
        """Its IR, with attributes and metadata in place."""
        return standalone_functions(self.lowered.ir).get(function_name(self.call), "")

    @property
    def body(self) -> str:
        return self.function.partition("\n")[2]

    @property
    def unit(self) -> Unit:
        externals = re.findall(r"^declare [^@]*@(?!llvm\.).*\)", self.lowered.ir, re.M)
        return Unit(function_name(self.call), "\n".join([*externals, self.function]), alone=True)


class Survey:
    """Of some ops of one back end. `targets` has those to try for each, the likeliest first."""

    def __init__(self, toolchain: Toolchain, targets: Mapping[str, Sequence[Target]]) -> None:
        self.toolchain, self.targets = toolchain, targets
        self.trials: dict[Call, Trial] = {}
        self.bases: dict[str, Trial] = {}
        """The first form of each op that has a home."""
        self._compiler = Compiler(toolchain, {})

    def explore(self, seeds: Mapping[Definition, Sequence[Labels]]) -> None:
        """`seeds` has the hints for each op."""
        definitions = {x.name: x for x in seeds}

        def lower(calls: Iterable[Call], *, is_likely: bool = False) -> list[Trial]:
            forms = {call: definitions[call.name].spell(call) for call in calls}
            return self.lower(forms, is_likely=is_likely)

        listed = lower(call for x, own in seeds.items() for call in _listed(x, own[0]))
        self._place_first(listed)
        homeless = [x for x in seeds if x.name not in self.bases]
        self._place_first(lower(call for x in homeless for call in _guessed(x, seeds[x])))
        self.place(x for x in listed if x.call.name in self.bases and not x.home)
        at_home = (x for x in [*self.trials.values()] if x.home and x.call.name in definitions)
        lower(
            other
            for trial in covering(at_home, lambda x: _features(definitions[x.call.name], x.call))
            for _, other in neighbours(definitions[trial.call.name], trial.call)
        )

    def use(self, forms: Mapping[Call, MlirOp]) -> None:
        """Put each through MLIR's passes, in every usage."""
        used = {call._replace(usage=x): op for call, op in forms.items() for x in Usage}
        self.lower(used, is_likely=True)

    def lower(self, forms: Mapping[Call, MlirOp], *, is_likely: bool = False) -> list[Trial]:
        """Returns those that become valid IR. One refusal spoils a module, so most go alone."""
        tool = self.toolchain.mlir
        assert tool is not None
        groups: dict[tuple[str, ...], dict[Call, Unit]] = {}
        for call in (call for call in forms if call not in self.trials):
            unit = Unit(function_name(call), frame.function(forms[call], call), not is_likely)
            groups.setdefault(passes_of(call), {})[call] = unit
        for passes, units in groups.items():
            outcomes = tool.lower(passes, units.values(), self.toolchain.timeout)
            self.trials |= {x: Trial(x, forms[x], outcomes[unit]) for x, unit in units.items()}
        return [self.trials[call] for call in forms if self.trials[call].lowered.ir]

    def forms_of(self, name: str) -> list[Trial]:
        return [x for call, x in self.trials.items() if call.name == name and not call.usage]

    def _place_first(self, trials: Iterable[Trial]) -> None:
        """Take the forms of each op in turn, until one has a home."""
        waiting: dict[str, list[Trial]] = {}
        for trial in trials:
            waiting.setdefault(trial.call.name, []).append(trial)
        for turn in range(MAX_GUESSES):
            own = (x[turn] for name, x in waiting.items() if name not in self.bases and x[turn:])
            self.place(own)

    def place(self, trials: Iterable[Trial]) -> None:
        """Look for a home for each, first where its op has one."""
        searches = [(x, self._order(x.call.name)) for x in trials if not x.refusal]
        while searches:
            groups: dict[Target, list[Trial]] = {}
            for trial, targets in searches:
                groups.setdefault(targets.pop(0), []).append(trial)
            for target, group in groups.items():
                self._try(group, target)
            searches = [
                (trial, targets) for trial, targets in searches if targets and not trial.home
            ]

    def _order(self, name: str) -> list[Target]:
        base = self.bases.get(name)
        return sorted(self.targets[name], key=lambda x: not base or x != base.home)

    def _try(self, trials: Sequence[Trial], target: Target) -> None:
        compiler, units = self._compiler, [trial.unit for trial in trials]
        compiled = compiler.llc.compile(units, target, Route(), self.toolchain.timeout)
        modules = {
            name: compiler.assemblable(x.code, target) for name, x in compiled.items() if x.code
        }
        assembled = compiler.ask((module, target) for module in modules.values())
        for trial, unit in zip(trials, units, strict=True):
            if unit.name not in modules:
                trial.refusal = trial.refusal or f"llc: {compiled[unit.name].message}"
            elif (answer := assembled[modules[unit.name], target]).status in _FINE:
                trial.home = target
                self.bases.setdefault(trial.call.name, trial)
            elif not trial.refusal or trial.refusal.startswith("llc: "):
                trial.refusal = f"{trial.call.backend.assembler}: {answer.message}"


_FINE = (Status.ACCEPTED, Status.UNSUPPORTED)


def passes_of(call: Call) -> tuple[str, ...]:
    """What mlir-opt does before the translation."""
    return OPTIMIZE if call.usage else CONVERT if call.via is Via.CONVERT else ()


def neighbours(definition: Definition, call: Call) -> Iterator[tuple[Part, Call]]:
    """With another value of one attribute."""
    for part, own in definition.labels(call).items():
        for label in part.labels if part.role is Role.ATTRIBUTE else ():
            if label != own:
                yield part, definition.changed(call, {part: label})


def _features(definition: Definition, call: Call) -> Iterator[object]:
    return ((call.name, call.via, *item) for item in definition.labels(call).items())


def _listed(definition: Definition, hint: Labels) -> Iterator[Call]:
    choices = {x: x.declared or x.labels[:1] for x in definition.parts}
    # A struct is listed only as a kind of type, and other parts depend on it.
    choices |= {x: x.labels for x in definition.parts if x.declared and x.role is Role.RESULT}
    return _combinations(definition, choices | {x: (label,) for x, label in hint.items()})


def _guessed(definition: Definition, hints: Sequence[Labels]) -> Iterator[Call]:
    first = Call(definition.name, via=definition.lowerings[0])
    yield from (definition.changed(first, hint) for hint in islice(hints, 1, MAX_GUESSES // 2))
    choices = {x: x.labels for x in definition.parts}
    yield from _combinations(definition, choices | {x: (label,) for x, label in hints[0].items()})


def _combinations(definition: Definition, choices: Mapping[Part, Sequence[str]]) -> Iterator[Call]:
    """The one with the defaults leads."""
    rows: Iterable[Sequence[str]] = product(*choices.values())
    if prod(map(len, choices.values())) > MAX_FORMS:
        random = Random(definition.name)
        drawn = ([random.choice(x) for x in choices.values()] for _ in range(MAX_FORMS))
        rows = [next(iter(rows)), *drawn]
    for row, via in product(rows, definition.lowerings):
        labels = dict(zip(choices, row, strict=True))
        yield definition.changed(Call(definition.name, via=via), labels)
