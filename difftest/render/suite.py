"""`gen`: which cases the tests of whole families hold, and in which files."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING

from difftest.errors import DifftestError
from difftest.known.record import ModelledFault
from difftest.model.availability import meets
from difftest.model.case import Case, Program
from difftest.model.disputes import recorded_dispute
from difftest.model.op import Family, Op
from difftest.model.route import Language, Route, Via
from difftest.model.subjects import expressible_ops, is_released
from difftest.model.target import Target, by_distance
from difftest.model.variants import TWIN_OFFSET, central, offered, refused
from difftest.render.layout import ByFault, Layout
from difftest.render.source import function_name
from difftest.render.testfile import Header, slug

if TYPE_CHECKING:
    from difftest.tables.table import Table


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
    def layout(self) -> Layout:
        return Layout(self.target, self.release, self.language, self.illegal)

    @cached_property
    def cases(self) -> ByFault:
        of_family = self._illegal if self.illegal else self._legal
        return self.layout.by_fault(case for x in self.families for case in of_family(x))

    def as_file(self, before_inventory: Sequence[str] = ()) -> str:
        """One file. What a known fault would fail is named in its header."""
        self._require_cases()
        text, cases = self.layout.one_file(Header(self.origin), self.cases)
        if self.language is not Language.LLVM or self.illegal:
            return text
        closing = (*before_inventory, *self.layout.lit.inventory(cases))
        return text + "".join(f"\n{section}\n" for section in closing)

    def as_suite(self) -> dict[str, str]:
        """Files by path: one for each family, or for each case that llc is to refuse."""
        self._require_cases()
        files: dict[tuple[str, ModelledFault | None], list[Case]] = {}
        for fault, cases in self.cases.items():
            for case in cases:
                files.setdefault((self._path(case, fault), fault), []).append(case)
        suite = {
            path: self.layout.file(Header(self.origin), fault, cases)
            for (path, fault), cases in files.items()
        }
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
        for op in self.layout.lit.sample(ops, self.language):
            if self.language is Language.MLIR:
                cases += [self._case(*variant) for variant in offered(op, self.release)]
            else:
                offsets = (0, TWIN_OFFSET) if self.layout.lit.has_twin(op, self.language) else (0,)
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
        return self.layout.lit.negatives(ops, self.target, self.language)

    def _selected(self, family: Family, ops: Sequence[Op]) -> Sequence[Op]:
        if self.table is None:
            return ops
        chosen = self.table.narrow(family, ops)
        # Without a compiler to ask, one guess at an unmodelled builtin's constants has to do.
        return chosen if family.cls.is_modelled else central(chosen, self.language, self.release)

    def _case(self, program: Program, via: Via = Via.TRANSLATE) -> Case:
        return Case(program, self.target, Route(self.language, via=via))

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
        return "-".join(parts) + case.suffix
