"""What --intrinsic and --patch make of a run: its sources of cases, and what they must cover."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import NamedTuple

from difftest.campaign.flags import FocusFlags
from difftest.campaign.job import Job, for_probing
from difftest.campaign.substitutes import Substitutes
from difftest.engine.run import CaseSource
from difftest.engine.scope import Scope, usable_targets
from difftest.engine.setup import FRONT_ENDS, Setup
from difftest.errors import DifftestError
from difftest.generate.dialect import beside_sweep, named_ops
from difftest.generate.probe import Probing
from difftest.generate.sweep import Sweep
from difftest.model.function import FAMILIES
from difftest.model.probe import is_named
from difftest.model.route import Language
from difftest.model.selection import Selection, names_in
from difftest.model.subjects import is_released
from difftest.model.target import Backend, backends
from difftest.model.vocabulary import Vocabulary, nearest_name
from difftest.model.words import listing, some
from difftest.oracles import Oracle
from difftest.patch.changes import ChangedFile, Patch
from difftest.patch.mentions import Mention, Role, mentions
from difftest.patch.operations import operations
from difftest.patch.tests import new_tests
from difftest.probe.dialect.judge import Dialect
from difftest.probe.intrinsics import Catalog, Unlisted, read_catalog
from difftest.probe.judge import ORACLES
from difftest.probe.plan import ProbePlan
from difftest.report import terminal
from difftest.report.result import Result
from difftest.tables.reading import NoBuiltins
from difftest.tables.table import Table
from difftest.toolchain.build import source_of
from difftest.toolchain.discovery import find_llvm

_NOUNS = {Language.LLVM: "intrinsic", Language.CLANG: "builtin", Language.MLIR: "MLIR op"}
Main = Callable[[Setup, Scope], CaseSource]
"""Makes the command's own source of the model's cases."""


class Demand(NamedTuple):
    """Something that was asked for. It is met if any of its subjects gets a verdict."""

    subjects: frozenset[str]
    otherwise: str
    is_error: bool


@dataclass
class Focus:
    job: Job
    globs: Sequence[str]
    patch: Patch | None
    demands: dict[str, Demand] = field(default_factory=dict)

    @classmethod
    def of(cls, job: Job, flags: FocusFlags) -> Focus:
        return cls(job, flags["globs"], Patch.read(flags["patch"]) if flags["patch"] else None)

    def run(self, scopes: Iterable[tuple[Setup, Scope]], main: Main, *, is_sample: bool) -> Result:
        """A sample may lack something by chance, so it answers only for what cannot be tried."""
        scopes = [*scopes]
        if not (self.globs or self.patch) and all(scope.is_modelled for _, scope in scopes):
            return self.job.run([[*_with_dialects([main(*pair)])] for pair in scopes])
        sources = [_Selector(self, *pair).sources(main) for pair in scopes]
        if not any(sources):
            reasons = sorted(self.demands.values(), key=lambda demand: not demand.is_error)
            touched = "it touches no intrinsic, builtin, op or back end of NVPTX or AMDGPU"
            reason = reasons[0].otherwise if reasons else touched
            raise DifftestError(f"nothing could be checked: {reason}")

        def account(result: Result) -> None:
            for demand in self.demands.values():
                if demand.subjects.isdisjoint(result.covered) and not (
                    demand.subjects and is_sample
                ):
                    (result.errors if demand.is_error else result.gaps)[demand.otherwise] = 1

        return self.job.run([own for own in sources if own], account, lists_gaps=True)

    def demand(self, text: str, demand: Demand) -> None:
        """With several toolchains, it is enough that one can check it."""
        other = self.demands.get(text, demand)
        subjects, is_error = demand.subjects | other.subjects, demand.is_error or other.is_error
        self.demands[text] = Demand(
            subjects, (demand if demand.is_error else other).otherwise, is_error
        )


def _with_dialects(sources: Iterable[CaseSource]) -> Iterator[CaseSource]:
    for source in sources:
        yield source
        if isinstance(source, Sweep):
            yield from beside_sweep(source.setup, source.scope, source.shard)


class _Selector:
    """Does the focus's work for one toolchain."""

    def __init__(self, focus: Focus, setup: Setup, scope: Scope) -> None:
        self.focus, self.setup, self.scope, self.shard = focus, setup, scope, focus.job.shard
        self.catalog, self.release = self._read_catalog(), setup.release(Language.LLVM)
        self.vocabularies = {x: Vocabulary(x, self.release, self.catalog) for x in backends()}
        self.backends = {*map(Backend.of, scope.targets)}
        self.modelled: dict[Language, set[str]] = {language: set() for language in _NOUNS}
        self.probed: set[str] = set()
        self.probed_ops: set[str] = set()

    def _read_catalog(self) -> Catalog:
        """For a wrapper, an installed LLVM of the same release stands in."""
        if not (llc := self.setup.toolchain.llc) or Language.LLVM not in self.scope.languages:
            return {}
        with suppress(Unlisted):
            plain = Setup(self.setup.toolchain)
            return for_probing(plain, self.focus.job.flags).catalog or {}
        with suppress(DifftestError):
            if self.focus.job.flags["llc"] and (installed := find_llvm(str(llc.major))):
                return read_catalog(installed)
        return {}

    def sources(self, main: Main) -> list[CaseSource]:
        patch, llc = self.focus.patch, self.setup.toolchain.llc
        source = source_of(llc.path) if llc else None
        trees = [*([source.parent] if source else []), Path.cwd(), *Path.cwd().parents]
        files = [*patch.files(trees)] if patch else []
        table, listed = self._tables(files if self.scope.is_modelled else [])
        for glob in self.focus.globs:
            self._take_glob(glob)
        for file in files:
            for mention in dict.fromkeys(mentions(file, self.vocabularies)):
                if not (file in listed and mention.language is Language.CLANG):
                    self._take(mention)
        own = self._of_model(main) if self.scope.is_modelled else self._without_model(main)
        found = [*_with_dialects(own), *table, *self._of_probe(), *self._of_definitions()]
        return found + self._of_functions(files)

    def _take_glob(self, glob: str) -> None:
        selection, matched = Selection.of_globs([glob]), []
        for backend, vocabulary in self.vocabularies.items():
            language = Language.CLANG if selection.builtins else Language.LLVM
            [own] = selection.builtins or selection.intrinsics
            names = {*vocabulary.spelled(language), *vocabulary.listed}
            names = {name for name in names if is_named(name, own)}
            if not (names or selection.builtins or {*"*?["} & {*own}):
                names = vocabulary.named(own)
            matched += [Mention(language, backend, glob, frozenset(names))] * bool(names)
        if not matched and self.catalog:
            known = (x for y in self.vocabularies.values() for x in y.spelled(Language.CLANG))
            advice = f"the nearest is {nearest_name(glob, [*self.catalog, *known])}"
            raise DifftestError(f"unknown intrinsic {glob!r}; {advice}")
        subjects = frozenset(subject for x in matched for subject in self._select(x))
        why = "no case of it got a verdict with these tools and options"
        self.focus.demand(
            glob,
            Demand(subjects, f"--intrinsic {glob}: {why if matched else self._unlisted}", True),
        )

    @property
    def _unlisted(self) -> str:
        return "it has no model, and this LLVM cannot list its intrinsics for a probe"

    def _take(self, mention: Mention) -> None:
        language, backend, text, names, role = mention
        if backend not in self.backends:
            return
        defined = self._defined(mention)
        self.probed_ops |= defined
        is_named_now = role in (Role.DEFINED, Role.ADDED)
        what, is_error = f"the {_NOUNS[language]} {text}", False
        if language is Language.LLVM and self.catalog and names.isdisjoint(self.catalog):
            if not is_named_now:
                return
            why = "llc does not have it; pass the --llvm that was built with the patch"
            is_error = bool(names) or role is Role.DEFINED  # Tests also have former names.
        elif not (names or defined):
            if role is Role.REMOVED:
                return
            is_error = language is Language.LLVM and is_named_now
            why = self._unlisted if language is Language.LLVM else "it has no model"
        elif language not in self.scope.languages and not self.scope.named_languages:
            tool, is_error = FRONT_ENDS[language], is_named_now
            why = f"it needs {tool}; pass --{tool} PATH, or --from llvm to do without"
        else:
            why = "no case of it got a verdict with these tools and options"
            is_error = role is Role.DEFINED and not self.catalog
        subjects = frozenset(self._select(mention) | defined)
        self.focus.demand(what, Demand(subjects, f"the patch touches {what}, but {why}", is_error))

    def _defined(self, mention: Mention) -> set[str]:
        """Those of its MLIR ops that can be probed from their definitions."""
        if mention.language is not Language.MLIR or Language.MLIR not in self.scope.languages:
            return set()
        definitions = Dialect.whole(self.setup.toolchain, mention.backend).definitions
        return {mention.text, *mention.names} & {*definitions}

    def _select(self, mention: Mention) -> set[str]:
        """Returns the subjects under which its cases will be counted."""
        spelled = self.vocabularies[mention.backend].spelled(mention.language)
        languages = [x for x in self.scope.languages if mention.language in (x, Language.LLVM)]
        subjects = set()
        for name in mention.names if mention.backend in self.backends and languages else ():
            ops = spelled.get(name, ()) if self.scope.is_modelled else ()
            # The sweep gives one case to an op that the release should lack, and a patch may add.
            if name in self.catalog and not any(
                is_released(op, Language.LLVM, self.release) for op in ops
            ):
                self.probed.add(name)
                subjects.add(name)
            for op in (op for op in ops if op.family in self.scope.families):
                self.modelled[mention.language].add(name)
                subjects.update(x for y in languages for x in names_in(op, y, self.release))
        return subjects

    def _of_model(self, main: Main) -> list[CaseSource]:
        scope, names = self.scope, {x: sorted(own) for x, own in self.modelled.items() if own}
        families = {
            op.family
            for vocabulary in self.vocabularies.values()
            for language, own in names.items()
            for name in own
            for op in vocabulary.spelled(language).get(name, ())
        }
        programs = scope.programs if scope.named_families else ()
        if not (families or programs):
            return []
        for language, own in names.items():
            terminal.say(f"selected {some(len(own), _NOUNS[language])}: {listing(own)}")
        languages = [x for x in scope.languages if x in names or Language.LLVM in names or programs]
        scope = replace(
            scope,
            families=[family for family in scope.families if family in families],
            languages=languages,
            programs=programs,
            selection=Selection(*((*names.get(language, ()),) for language in _NOUNS)),
        )
        return [main(self.setup.for_languages(scope.languages), scope)]

    def _without_model(self, main: Main) -> list[CaseSource]:
        scope, focus = self.scope, self.focus
        vocabulary = self.vocabularies[Backend.of(scope.targets[0])]
        programs, intrinsics = Substitutes.of(scope, vocabulary)
        why, is_whole = f"{scope.targets[0].arch} has no model", not (focus.globs or focus.patch)
        focus.demand(why, Demand(frozenset(), f"the families' rules and results: {why}", False))
        for pattern, names in intrinsics.items():
            focus.demand(pattern, Demand(frozenset(names), f"--family {pattern}: {why}", True))
        if is_whole and (intrinsics or focus.job.command == "check"):
            self.probed |= vocabulary.of_families(scope.families) & vocabulary.listed
        if programs and (is_whole or scope.named_families):
            return [main(self.setup, programs)]
        return []

    def _tables(self, files: Sequence[ChangedFile]) -> tuple[list[CaseSource], list[ChangedFile]]:
        """The sweeps of what a diff of clang's tables lists, and the files of those tables."""
        patch, sweeps, listed = self.focus.patch, list[CaseSource](), list[ChangedFile]()
        for backend in self.vocabularies if patch and not self.scope.table else ():
            own = [file for file in files if Path(file.path).stem == f"Builtins{backend}"]
            if not (patch and own and backend in self.backends):
                continue
            reader, name = Table.of(backend), Path(own[0].path).name
            if reader.shared_gates and any(x.changes(reader.shared_gates) for x in own):
                for builtin, ops in self.vocabularies[backend].spelled(Language.CLANG).items():
                    if is_released(ops[0], Language.CLANG, self.setup.release(Language.CLANG)):
                        self._select(Mention(Language.CLANG, backend, name, frozenset({builtin})))
            with suppress(NoBuiltins):
                table = reader.parse(patch.text, patch.name)
                scope = replace(self.scope, table=table, named_families=())
                terminal.say(f"selected the builtins that it changes in {name}")
                sweeps.append(Sweep(self.setup.for_languages(scope.languages), scope, self.shard))
                listed += own
        return sweeps, listed

    def _of_probe(self) -> list[CaseSource]:
        requested = self.setup.requested & {*ORACLES}
        if not self.probed or (self.setup.requested and not requested):
            return []
        names = sorted(self.probed)
        terminal.say(f"selected {some(len(names), 'intrinsic')} to probe: {listing(names)}")
        setup = replace(self.setup, requested=requested, catalog=self.catalog)
        targets = usable_targets(setup, self.scope.targets, Language.LLVM)
        plan = ProbePlan.of([self.catalog[name] for name in names], targets, self.shard)
        return [Probing(setup.for_languages([Language.LLVM]), plan)]

    def _of_definitions(self) -> Sequence[CaseSource]:
        if not self.probed_ops or {*ORACLES}.isdisjoint(self.setup.oracles):
            return []
        names = sorted(self.probed_ops)
        terminal.say(f"selected {some(len(names), 'MLIR op')} to probe: {listing(names)}")
        return named_ops(self.setup, names, self.scope.targets, self.shard)

    def _of_functions(self, files: Sequence[ChangedFile]) -> list[CaseSource]:
        if not (
            files and Language.LLVM in self.scope.languages and Oracle.EXECUTE in self.setup.oracles
        ):
            return []
        from difftest.generate.new_tests import NewTests  # These are slow to import.
        from difftest.generate.sample import Sample

        found: list[CaseSource] = []
        setup = self.setup.for_languages([Language.LLVM])
        targets = usable_targets(setup, self.scope.targets, Language.LLVM)
        if tests := [test for file in files for test in new_tests(file)]:
            terminal.say(
                f"selected the new tests of {listing(dict.fromkeys(x.path for x in tests))}"
            )
            found.append(NewTests(setup, tests, targets, self.shard))
        changed = {backend for file in files for backend in file.compiles_for}
        targets = [target for target in targets if Backend.of(target) in changed]
        if targets and not self.scope.named_families:
            names = " and ".join(dict.fromkeys(str(Backend.of(x)) for x in targets))
            terminal.say(f"selected generated programs for {names}, whose code it changes")
            words = sorted({x for file in files if file.compiles_for for x in operations(file)})
            scope = Scope([], targets, [Language.LLVM], programs=sorted(FAMILIES))
            found.append(Sample(setup, scope, words, self.shard))
        return found
