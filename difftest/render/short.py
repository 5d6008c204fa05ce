"""Short tests of single intrinsics, builtins and cases, to commit with a patch."""

from __future__ import annotations

import re
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace

from difftest.errors import DifftestError
from difftest.known import known_fault
from difftest.model.case import Case, Program
from difftest.model.context import PLAIN
from difftest.model.disputes import recorded_dispute
from difftest.model.faults import Stage
from difftest.model.route import Language, Route, Via
from difftest.model.sampling import covering
from difftest.model.selection import names_in
from difftest.model.subjects import is_offered, subject
from difftest.model.target import Target
from difftest.model.words import some
from difftest.render.diagnostics import diagnostics_for
from difftest.render.layout import ByFault, Layout
from difftest.render.named import NamedOps, unprefixed
from difftest.render.testfile import Header, slug


@dataclass
class ShortTest:
    """The cases of one file, if no fault splits it."""

    name: str
    layout: Layout
    found: ByFault
    notes: list[str] = field(default_factory=list)

    @classmethod
    def of_ops(
        cls, chosen: Sequence[NamedOps], targets: Sequence[Target], *, illegal: bool
    ) -> ShortTest:
        """On the first of the targets that has most of them."""
        first, target = chosen[0], _home(chosen, targets)
        layout = Layout(target, first.release, first.language, illegal)
        test = cls(first.name, layout, {None: []})
        for named in chosen:
            if illegal:
                test._add_illegal(named, looks_around=len(targets) > 1)
            else:
                test._add_legal(named)
        return test

    @classmethod
    def of_cases(cls, cases: Sequence[Case], release: int, *, illegal: bool) -> ShortTest:
        """They have one target and one route."""
        layout = Layout(cases[0].target, release, cases[0].route.entry, illegal)
        found: ByFault = {None: []}
        for case in cases:
            stages = (x for x in case.route.stages if x is not Stage.ASSEMBLER)
            faults = (known_fault(case, stage, release) for stage in stages)
            is_plain = shares_a_file(case, release)
            fault = layout.lit.fault_of_test(case) if is_plain else next(filter(None, faults), None)
            found.setdefault(fault, []).append(case)
        return cls(cases[0].family, layout, found)

    def as_file(self, origin: str) -> str:
        header = Header(origin, self.notes, is_for_upstream=True)
        fault, [case, *_] = next(item for item in self.found.items() if item[1])
        if shares_a_file(case, self.layout.release):
            return self.layout.one_file(header, self.found)[0]
        lit, header = self.layout.lit, self.layout.failing(header, fault) if fault else header
        if fault and fault.case == case:
            return lit.shows(header, fault)
        if len(case.module) > 1:
            return lit.reproduces_in_module(header, case, "")
        return lit.reproduces(header, case)

    def as_suite(self, origin: str) -> dict[str, str]:
        """Files by name. What a fault makes fail, and inline PTX, have files of their own."""
        layout, stem = self.layout, "-".join(re.findall(r"\w+", unprefixed(self.name))) or "all"
        parts: dict[str, ByFault] = {}
        for fault, cases in self.found.items():
            for case in cases:
                kind = "invalid" if layout.illegal else "inline" * (case.route.via is Via.CONVERT)
                words = filter(None, [stem, slug(layout.target), fault.name if fault else "", kind])
                name = "-".join(words) + case.suffix
                parts.setdefault(name, {None: []}).setdefault(fault, []).append(case)
        return {name: replace(self, found=found).as_file(origin) for name, found in parts.items()}

    def remarks(self) -> list[str]:
        """What the user might miss, if the test goes straight into a file."""
        faults = {fault: some(len(cases), "case") for fault, cases in self.found.items() if fault}
        describe = self.layout.describe
        return [*self.notes, *(f"{n} would fail, by {describe(x)}" for x, n in faults.items())]

    def _add_legal(self, named: NamedOps) -> None:
        target = self.layout.target
        if not (cases := [*named.legal(target)]):
            raise DifftestError(_why_not(named, target))
        kept = self._add(self.layout.by_fault(cases), lambda case: named.traits(case.op))
        shown = {trait for case in kept for trait in named.traits(case.op)}
        lacking = [op for op in named.legal_ops if not named.traits(op) <= shown]
        if lacking := [*covering(lacking, lambda op: named.traits(op) - shown)]:
            other = replace(named, ops=lacking).nearest_with(target)
            advice = f" The nearest target with some is {other}." if other else ""
            forms = f"{some(len(lacking), 'form')} of {named.name}"
            self.notes.append(f"Left out: {forms} that {target} lacks.{advice}")

    def _add_illegal(self, named: NamedOps, *, looks_around: bool) -> None:
        target, release = self.layout.target, named.release

        def mistake(case: Case) -> Iterator[Hashable]:
            name = names_in(case.op, named.language, release)[-1:]
            violations = case.program.violations or frozenset(x.rule for x in case.violations)
            yield name or subject(case.op, named.language, release), violations or case.op

        cases = named.illegal(target)
        if looks_around:
            cases = [case for case in cases if case.program.violations or case.is_legal]
            cases = [*named.just_missing(target), *cases]
        if not self._add(self.layout.by_fault(cases), mistake):
            lacking = next(iter(named.just_missing(target)), None)
            advice = f"the nearest target that lacks it is {lacking.target}" if lacking else ""
            raise DifftestError(
                f"there is no negative test of {named.name} on {target}; "
                f"{advice or 'leave out --illegal'}"
            )

    def _add(self, found: ByFault, traits: Callable[[Case], Iterable[Hashable]]) -> list[Case]:
        """Keep the cases that are the first to have a trait. Those that pass come first."""
        pairs = ((fault, case) for fault, cases in found.items() for case in cases)
        kept = list(covering(pairs, lambda pair: traits(pair[1])))
        for fault, case in kept:
            if case not in self.found.setdefault(fault, []):
                self.found[fault].append(case)
        return [case for _, case in kept]


def shares_a_file(case: Case, release: int) -> bool:
    """Whether a test of several cases can hold it. Any other is written like a reproducer."""
    entry, via = case.route.entry, case.route.via
    if entry.is_assembly or via is Via.VERIFY or case.route != Route(entry, via=via):
        return False
    if len(case.module) > 1 or case.program.context != PLAIN:
        return False
    if case.program.offset and entry is not Language.LLVM:
        return False
    if case.is_legal or (entry is Language.MLIR and not case.program.violations):
        return case.is_legal and is_offered(case, release)
    return diagnostics_for(case, release).has_words_for(case)


def _home(chosen: Sequence[NamedOps], targets: Sequence[Target]) -> Target:
    def merit(target: Target) -> tuple[int, int]:
        traits = [named.traits_on(target) for named in chosen]
        return sum(map(bool, traits)), sum(map(len, traits))

    return max(targets, key=merit)


def _why_not(named: NamedOps, target: Target) -> str:
    op = next(iter(named.legal_ops), named.ops[0])
    case = Case(Program(op), target, Route(named.language))
    if case.is_legal and (dispute := recorded_dispute(case)):
        return f"{named.name} is disputed on {target} ({dispute.name}); see `difftest explain`"
    if case.is_legal:
        return f"{named.name} draws a warning; pass --illegal to test that"
    nearest = named.nearest_with(target)
    advice = f"the nearest target that has it is {nearest}, and " if nearest else ""
    return (
        f"{target} lacks {named.name}: {case.violations[0].message}; "
        f"{advice}--illegal tests the refusal"
    )
