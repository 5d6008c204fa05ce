"""`gen`: which cases a target's tests hold, and how they are laid out in files."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

from difftest.errors import DifftestError
from difftest.known.record import ModelledFault
from difftest.model.availability import meets
from difftest.model.case import Case, Program
from difftest.model.disputes import recorded_dispute
from difftest.model.op import Family, Op
from difftest.model.route import Language, Route, Via
from difftest.model.subjects import expressible_ops, is_released
from difftest.model.table import Table
from difftest.model.target import Backend, Target, by_distance
from difftest.model.variants import TWIN_OFFSET, central, offered, refused
from difftest.model.words import some
from difftest.render import mlir_tests
from difftest.render.lit import Lit, lit_for
from difftest.render.source import function_name
from difftest.render.testfile import Header


@dataclass(frozen=True)
class Tests:
    """The tests of some families on one target, for one release of LLVM."""

    target: Target
    families: Sequence[Family]
    release: int
    origin: str
    language: Language = Language.LLVM
    illegal: bool = False
    table: Table | None = None

    @cached_property
    def lit(self) -> Lit:
        return lit_for(Backend.of(self.target), self.release)

    @cached_property
    def cases(self) -> dict[ModelledFault | None, list[Case]]:
        """Under None, the cases that should pass; under a fault, those that it makes fail."""
        found: dict[ModelledFault | None, list[Case]] = {None: []}
        for family in self.families:
            for case in self._illegal(family) if self.illegal else self._legal(family):
                found.setdefault(self.lit.fault_of_test(case), []).append(case)
        return found

    def as_file(self, before_inventory: Sequence[str] = ()) -> str:
        """One file that passes. What a known fault would fail is named in its header."""
        self._require_cases()
        notes = []
        for fault, cases in self.cases.items():
            if fault:
                notes += ["", f"Left out, because of {self._describe(fault)}"]
                notes += [f"  {case}" for case in cases]
        cases = self.cases[None]
        if not self.illegal and (direct := [c for c in cases if c.route.via is Via.TRANSLATE]):
            if others := len(cases) - len(direct):
                notes += ["", f"Left out: {some(others, 'case')} of inline PTX. -o writes those."]
            cases = direct
        text = self._render(Header(self.origin, notes), cases)
        if self.language is not Language.LLVM or self.illegal:
            return text
        closing = (*before_inventory, *self.lit.inventory(cases))
        return text + "".join(f"\n{section}\n" for section in closing)

    def as_suite(self) -> dict[str, str]:
        """Files by path: one for each family, or for each case that llc is to refuse."""
        self._require_cases()
        files: dict[tuple[str, ModelledFault | None], list[Case]] = {}
        for fault, cases in self.cases.items():
            for case in cases:
                files.setdefault((self._path(case, fault), fault), []).append(case)
        suite = {}
        for (path, fault), cases in files.items():
            header = Header(self.origin)
            if fault:
                header = Header(
                    self.origin, [f"Fails because of {self._describe(fault)}"], xfail="*"
                )
            suite[path] = self._render(header, cases)
        return suite or {f"empty-{slug(self.target)}.ll": self.as_file()}

    def _legal(self, family: Family) -> list[Case]:
        ops = (
            op
            for op in self._selected(family, family.ops)
            if not op.violations(self.target)
            and is_released(op, self.language, self.release)
            and op.warnings == (False,)
        )
        cases = []
        for op in self.lit.sample(ops, self.language):
            if self.language is Language.MLIR:
                cases += [self._case(*variant) for variant in offered(op, self.release)]
            else:
                offsets = (0, TWIN_OFFSET) if op.signature().addresses else (0,)
                cases += [self._case(Program(op, offset)) for offset in offsets]
        return [case for case in cases if not recorded_dispute(case)]

    def _illegal(self, family: Family) -> list[Case]:
        ops = self._selected(family, expressible_ops(family, self.language, self.release))
        if self.language is Language.MLIR:  # The verifier has no target to hold against an op.
            if not family.backend.has_vendor_assembler:
                # Its disputes are about those that have it.
                ops = [op for op in ops if meets(self.target, op.needs())]
            cases = [self._case(*variant) for variant in refused(ops, self.release)]
            return [case for case in cases if not recorded_dispute(case)]
        return self.lit.negatives(ops, self.target, self.language)

    def _selected(self, family: Family, ops: Sequence[Op]) -> Sequence[Op]:
        if self.table is None:
            return ops
        chosen = self.table.narrow(family, ops)
        # Without a compiler to ask, one guess at an unmodelled builtin's constants has to do.
        return chosen if family.cls.is_modelled else central(chosen, self.language, self.release)

    def _case(self, program: Program, via: Via = Via.TRANSLATE) -> Case:
        return Case(program, self.target, Route(self.language, via=via))

    def _describe(self, fault: ModelledFault) -> str:
        return f"LLVM {self.release}'s fault {fault.name}: {fault.summary}"

    def _require_cases(self) -> None:
        """Only a file of legal IR can do without: it still checks the target's header."""
        if any(self.cases.values()) or (self.language is Language.LLVM and not self.illegal):
            return
        kind = f"{'illegal' if self.illegal else 'legal'} {self.language.name}"
        others = by_distance(self.target)
        nearest = next((t for t in others if replace(self, target=t).cases[None]), None)
        advice = f"the nearest target with some is {nearest}" if nearest else "try other families"
        raise DifftestError(
            f"LLVM {self.release} has no {kind} cases of these families on {self.target}; {advice}"
        )

    def _path(self, case: Case, fault: ModelledFault | None) -> str:
        stem = f"{case.op.family.name}-{slug(self.target)}"
        if self.illegal and self.language is Language.LLVM:
            return f"{stem}-invalid/{function_name(case, self.release)}.ll"
        kind = "invalid" if self.illegal else case.route.via is Via.CONVERT and "inline"
        parts = [part for part in (stem, fault.name if fault else "", kind or "") if part]
        return "-".join(parts) + self.language.suffix

    def _render(self, header: Header, cases: Sequence[Case]) -> str:
        if self.language is Language.MLIR:
            if self.illegal:
                return mlir_tests.are_diagnosed(header, cases, self.release)
            if not cases or cases[0].route.via is Via.TRANSLATE:
                return mlir_tests.translates(header, cases, self.release)
            return self.lit.compiles(header, cases, self.target, cases[0].route)
        if not self.illegal:
            route = Route(self.language) if self.language is Language.CLANG else None
            return self.lit.compiles(header, cases, self.target, route)
        return self.lit.are_refused(header, cases)


def slug(target: Target) -> str:
    """A target in a file's name."""
    return str(target).replace("+", "-")
