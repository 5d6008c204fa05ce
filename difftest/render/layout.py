"""From cases to the text of a test, with what known faults make of it."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

from difftest.known.record import ModelledFault
from difftest.model.case import Case
from difftest.model.route import Language, Via
from difftest.model.target import Backend, Target
from difftest.model.words import some
from difftest.render import mlir_tests
from difftest.render.diagnostics import diagnostics_for
from difftest.render.lit import Lit, lit_for
from difftest.render.testfile import Header

ByFault = dict[ModelledFault | None, list[Case]]
"""Under None, the cases that should pass; under a fault, those that it makes fail."""


@dataclass(frozen=True)
class Layout:
    """Writes legal or negative tests in one language."""

    target: Target
    release: int
    language: Language
    illegal: bool

    @cached_property
    def lit(self) -> Lit:
        return lit_for(Backend.of(self.target), self.release)

    def by_fault(self, cases: Iterable[Case]) -> ByFault:
        """Without those that the tool refuses for another reason than their own."""
        found: ByFault = {None: []}
        for case in cases:
            fault = self.lit.fault_of_test(case)
            if fault or not self.illegal or diagnostics_for(case, self.release).has_words_for(case):
                found.setdefault(fault, []).append(case)
        return found

    def one_file(self, header: Header, found: ByFault) -> tuple[str, list[Case]]:
        """A test and its cases. It passes, unless faults leave no case: then it is an XFAIL."""
        shown = next((fault for fault, cases in found.items() if cases), None)
        notes, cases = [*header.notes], found[shown]
        for fault, others in found.items():
            if fault and fault is not shown:
                notes += ["", f"Left out, because of {self.describe(fault)}"]
                notes += [f"  {case}" for case in others]
        if not self.illegal and (direct := [c for c in cases if c.route.via is Via.TRANSLATE]):
            if inline := len(cases) - len(direct):
                notes += ["", f"Left out: {some(inline, 'case')} of inline PTX. -o writes those."]
            cases = direct
        return self.file(replace(header, notes=notes), shown, cases), cases

    def file(self, header: Header, fault: ModelledFault | None, cases: Sequence[Case]) -> str:
        if fault:
            header = self.failing(header, fault)
        if self.illegal and self.language is Language.MLIR:
            test = mlir_tests.should_be_diagnosed if fault else mlir_tests.are_diagnosed
            return test(header, cases, self.release)
        if self.illegal and fault:  # The tool has no words for these yet, and one shows that.
            return self.lit.reproduces(header, cases[0])
        if self.illegal:
            return self.lit.are_refused(header, cases)
        if self.language is Language.LLVM:
            return self.lit.compiles(header, cases, self.target)
        if self.language is Language.MLIR and cases[0].route.via is Via.TRANSLATE:
            return mlir_tests.translates(header, cases, self.release)
        return self.lit.compiles(header, cases, self.target, cases[0].route)

    def failing(self, header: Header, fault: ModelledFault) -> Header:
        notes = [f"Fails because of {self.describe(fault)}", *header.notes]
        return replace(header, notes=notes, xfail="*")

    def describe(self, fault: ModelledFault) -> str:
        return f"LLVM {self.release}'s fault {fault.name}: {fault.summary}"
