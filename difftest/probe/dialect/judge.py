"""From a batch of MLIR ops to a judgement on each form and usage that was tried of them."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cache, cached_property

from difftest.model.availability import meets
from difftest.model.dialect import MlirOp
from difftest.model.probe import Call, Probe
from difftest.model.target import Backend, Target
from difftest.model.vocabulary import words_in
from difftest.oracles import Oracle
from difftest.oracles.judgement import Judgement, Result, unsupported
from difftest.probe.columns import columns_of, scouts
from difftest.probe.dialect import frame, verdicts
from difftest.probe.dialect.definitions import Definition, read_definitions
from difftest.probe.dialect.examples import Example, all_examples, hints, namesakes
from difftest.probe.dialect.survey import Survey, Trial, neighbours
from difftest.probe.intrinsics import Catalog, Unlisted, read_catalog
from difftest.probe.intrinsics.declaration import Declaration
from difftest.probe.judge import kept
from difftest.toolchain.discovery import Toolchain
from difftest.toolchain.llc import Llc


@dataclass
class Dialect:
    """All that is known of the ops of one back end."""

    backend: Backend
    examples: Mapping[str, Example]
    definitions: Mapping[str, Definition] = field(default_factory=dict)
    """Those to probe. A family that spells an op by hand also knows its rules and its flaws."""
    namesakes: Mapping[tuple[str, ...], Declaration] = field(default_factory=dict)
    lacks_definitions: bool = False

    @classmethod
    def whole(cls, toolchain: Toolchain, backend: Backend) -> Dialect:
        assert toolchain.mlir is not None
        assert toolchain.llc is not None
        examples = all_examples(backend, toolchain.mlir.major)
        definitions = {
            name: definition
            for name, definition in (read_definitions(toolchain.mlir.path, backend) or {}).items()
            if name not in examples or examples[name].op.is_probed
        }
        catalog = _catalog(toolchain.llc) if definitions else {}
        return cls(backend, examples, definitions, namesakes(catalog, backend), not definitions)

    @property
    def names(self) -> list[str]:
        return sorted({*self.examples, *self.definitions})

    def spell(self, call: Call) -> MlirOp | None:
        """A usage that names no part is of the model's op."""
        if call.usage and not call.parts and call.name in self.examples:
            return self.examples[call.name].op
        definition = self.definitions.get(call.name)
        return definition.spell(call) if definition and definition.fits(call) else None


@cache
def _catalog(llc: Llc) -> Catalog:
    with suppress(Unlisted):
        return read_catalog(llc)
    return {}


def source_of(toolchain: Toolchain, call: Call) -> str:
    """The function of a call that has been judged."""
    op = Dialect.whole(toolchain, call.backend).spell(call)
    assert op is not None
    return frame.function(op, call)


@dataclass(frozen=True)
class DialectJudge:
    toolchain: Toolchain
    dialect: Dialect
    targets: Sequence[Target]
    oracles: Collection[Oracle]

    @classmethod
    def on_all_targets(
        cls, toolchain: Toolchain, backend: Backend, oracles: Collection[Oracle]
    ) -> DialectJudge:
        assert toolchain.llc is not None
        targets = [*filter(toolchain.llc.supports, backend.targets)]
        return cls(toolchain, Dialect.whole(toolchain, backend), targets, oracles)

    @cached_property
    def _scouts(self) -> list[Target]:
        assert self.toolchain.llc is not None
        return scouts(self.dialect.backend, self.toolchain.llc.supports)

    def judge(self, names: Sequence[str]) -> dict[Probe, Judgement]:
        dialect, survey = self.dialect, self._survey(names)
        defined = [dialect.definitions[x] for x in names if x in dialect.definitions]
        defined = [x for x in defined if not (x.obstacle and x.name in dialect.examples)]
        seeds = {
            x: hints(x, dialect.examples.get(x.name), dialect.namesakes.get(words_in(x.name)))
            for x in defined
            if not x.obstacle
        }
        survey.explore(seeds)
        forms = {Call(x): dialect.examples[x].op for x in names if x in dialect.examples}
        bases = (x for name, x in survey.bases.items() if name not in dialect.examples)
        survey.use(forms | {Call(x.call.name, parts=x.call.parts): x.op for x in bases})
        found = {
            self._probe(survey, x.call): self._verdict(survey, x) for x in survey.trials.values()
        }
        for definition in (x for x in defined if x.name not in survey.bases):
            probe = self._probe(survey, Call(definition.name, via=definition.lowerings[0]))
            if found.get(probe, verdicts.VOID).result is Result.VOID:
                found[probe] = unsupported(
                    f"{definition.name} is not probed: {_why(survey, definition)}"
                )
        return {x: kept(self.toolchain, self.oracles, x, own) for x, own in found.items()}

    def judge_one(self, probe: Probe) -> Judgement:
        """One form or usage, beside those that it is compared with."""
        call, survey = probe.call, self._survey([probe.call.name], probe.target)
        if not (op := self.dialect.spell(call)):
            return unsupported(f"there is no definition that {call} fits beside mlir-translate")
        if call.usage:
            survey.use({call: op})
        else:
            definition = self.dialect.definitions[call.name]
            survey.place(survey.lower({call: op}))
            survey.lower({x: definition.spell(x) for _, x in neighbours(definition, call)})
        judgement = self._verdict(survey, survey.trials[call])
        if judgement.result is Result.VOID:  # To refuse a form is to mend it.
            return Judgement(Result.PASSED)
        return kept(self.toolchain, self.oracles, probe, judgement)

    def _survey(self, names: Iterable[str], *first: Target) -> Survey:
        newest = [column.targets[-1] for column in reversed(columns_of(self.targets))]
        likely = dict.fromkeys([*first, *(x for x in self._scouts if x in self.targets), *newest])

        def order(name: str) -> list[Target]:
            example = self.dialect.examples.get(name)
            return sorted(likely, key=lambda x: bool(example and not meets(x, example.needs)))

        return Survey(self.toolchain, {name: order(name) for name in names})

    def _probe(self, survey: Survey, call: Call) -> Probe:
        trials = (survey.trials.get(call), survey.bases.get(call.name))
        homes = (trial.home for trial in trials if trial and trial.home)
        return Probe(call, next(homes, survey.targets[call.name][0]))

    def _verdict(self, survey: Survey, trial: Trial) -> Judgement:
        if trial.call.usage:
            return verdicts.of_usage(survey, trial)
        name, is_everywhere = trial.call.name, {*self._scouts} <= {*self.targets}
        definition, namesake = (
            self.dialect.definitions[name],
            self.dialect.namesakes.get(words_in(name)),
        )
        return verdicts.of_form(survey, trial, definition, namesake, is_everywhere=is_everywhere)


def _why(survey: Survey, definition: Definition) -> str:
    own = survey.forms_of(definition.name)
    if any(trial.refusal for trial in own):
        return "no form of it compiles and assembles for these targets"
    return definition.obstacle or f"MLIR takes no form that was tried ({own[0].lowered.message})"
