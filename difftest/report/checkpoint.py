"""What an unfinished run keeps, so that the same command can carry on."""

from __future__ import annotations

from collections import Counter
from functools import cache
from pathlib import Path
from typing import Annotated

import msgspec
from msgspec import Struct

from difftest.engine.findings import Finding, Tally
from difftest.engine.setup import Setup
from difftest.model.extent import Extent
from difftest.model.function import FUNCTION_SCHEME, GROUP, FunctionCase
from difftest.model.probe import AnyCase, parse_id
from difftest.model.route import Language
from difftest.model.target import backends, parse_any_target
from difftest.oracles.evidence import Complaint
from difftest.oracles.identity import recognize
from difftest.oracles.judgement import Result as Ending
from difftest.probe.table import CallTable
from difftest.report.result import read_document

FORMAT = 1


class SavedFinding(Struct):
    case: str
    complaint: Complaint
    subjects: list[str]
    cells: list[tuple[str, str, int]]
    seen: dict[str, set[str]] = {}
    subject_counts: dict[str, int] = {}
    spares: list[str] = []
    function: tuple[str, str, str] | None = None
    """The family, the target and the text, if its case is a reduced function."""


class SavedTally(Struct):
    seconds: float
    counts: dict[Ending, int]
    executed: int
    covered: list[str]
    gaps: dict[str, int]
    disputes: dict[str, int]
    map: list[tuple[str, str, dict[Ending, int]]]
    broken: list[tuple[str, str, int]]
    findings: dict[str, SavedFinding]
    flaky: dict[str, SavedFinding]
    fixed: dict[str, list[str]]
    errors: dict[str, int] = {}
    undecided: dict[str, int] = {}
    languages: set[Language] = set()
    covered_counts: dict[str, int] = {}
    executed_subjects: set[str] = set()
    reached: dict[str, dict[str, int]] = {}
    spoiled: dict[str, int] = {}
    table: CallTable = msgspec.field(default_factory=CallTable)

    @classmethod
    def of(cls, tally: Tally, seconds: float) -> SavedTally:
        def saved(finding: Finding) -> SavedFinding:
            cells = [(family, str(target), n) for (family, target), n in finding.cells.items()]
            subjects, seen = [*finding.subjects], finding.seen.values
            more = dict(finding.subjects), [*map(str, finding.spares)]
            own = SavedFinding(str(finding.case), finding.complaint, subjects, cells, seen, *more)
            if isinstance(case := finding.case, FunctionCase):
                own.function = case.family, str(case.target), case.text
            return own

        return cls(
            seconds,
            dict(tally.counts),
            tally.executed,
            list(tally.covered),
            dict(tally.gaps),
            dict(tally.disputes),
            [(family, str(target), dict(counts)) for (family, target), counts in tally.map.items()],
            [(*key, count) for key, count in tally.broken.items()],
            {id: saved(finding) for id, finding in tally.findings.items()},
            {id: saved(finding) for id, finding in tally.flaky.items()},
            {id: [str(case) for case in cases] for id, cases in tally.fixed.items()},
            dict(tally.errors),
            dict(tally.undecided),
            tally.languages,
            dict(tally.covered),
            tally.executed_subjects,
            {arch: dict(counts) for arch, counts in tally.reached.items()},
            dict(tally.spoiled),
            tally.table,
        )

    def restore(self, setup: Setup) -> Tally:
        target_of = cache(parse_any_target)

        def case_of(id: str, function: tuple[str, str, str] | None = None) -> AnyCase:
            if not id.startswith(FUNCTION_SCHEME):
                return parse_id(id)
            family, target, text = function or (GROUP, str(backends()[0].targets[0]), "")
            return FunctionCase(family, target_of(target), text, id.removeprefix(FUNCTION_SCHEME))

        def live(id: str, saved: SavedFinding) -> Finding:
            case = case_of(saved.case, saved.function)
            known = recognize(setup.toolchain, case, saved.complaint)
            cells = Counter({(family, target_of(name)): n for family, name, n in saved.cells})
            subjects = Counter(saved.subject_counts or saved.subjects)
            seen, spares = Extent(saved.seen), [*map(case_of, saved.spares)]
            return Finding(id, case, saved.complaint, known, subjects, cells, seen, spares=spares)

        tally = Tally(
            setup,
            counts=Counter(self.counts),
            executed=self.executed,
            covered=Counter(self.covered_counts or self.covered),
            gaps=Counter(self.gaps),
            errors=Counter(self.errors),
            undecided=Counter(self.undecided),
            languages=self.languages,
            executed_subjects=self.executed_subjects,
            spoiled=Counter(self.spoiled),
            table=self.table,
            disputes=Counter(self.disputes),
            broken=Counter({(family, rule): count for family, rule, count in self.broken}),
            findings={id: live(id, saved) for id, saved in self.findings.items()},
            flaky={id: live(id, saved) for id, saved in self.flaky.items()},
            fixed={id: [case_of(case) for case in cases] for id, cases in self.fixed.items()},
        )
        for family, name, counts in self.map:
            tally.map[family, target_of(name)].update(counts)
        tally.reached |= {arch: Counter(counts) for arch, counts in self.reached.items()}
        return tally


class Checkpoint(Struct, kw_only=True):
    format: int = FORMAT
    key: str
    """A digest of all that decides which cases are run, and on what."""
    command: Annotated[str, msgspec.Meta(pattern="^[a-z]*$")] = ""
    seed: int | None
    tallies: list[SavedTally]
    """One for each toolchain."""


def read_checkpoint(path: Path) -> Checkpoint:
    return read_document(path, Checkpoint, "format", FORMAT)
