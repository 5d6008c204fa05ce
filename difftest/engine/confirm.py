"""Before a finding is reported, its smallest case runs again: alone, in the real programs."""

import re
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial

from difftest.engine.findings import Finding, Tally
from difftest.engine.judge import Batch, Judge, judge_alone
from difftest.engine.pipeline import Pipeline
from difftest.engine.setup import Setup
from difftest.model.case import Case
from difftest.model.faults import Kind
from difftest.model.function import FunctionCase
from difftest.model.probe import AnyCase
from difftest.oracles.evidence import Complaint
from difftest.oracles.identity import finding_id, recognize

_FEW, _MOSTLY = 4, 0.5


def confirm(tally: Tally, *, only_new: bool = False) -> None:
    setup = tally.setup.in_programs()
    merge_by_instruction(tally)
    for finding in [x for x in tally.findings.values() if not (only_new and x.known)]:
        if not (_recurs(setup, tally, finding) or _confirm_in_module(setup, finding)):
            tally.withdraw(finding)


def merge_by_instruction(tally: Tally) -> None:
    """If an instruction is wrong in most programs that have it, that is one fault.

    Its findings then differ only in what led to the instruction, and the smallest takes them in.
    """
    reached = sum(tally.reached.values(), Counter[str]())
    guilty = [
        name
        for name, count in tally.spoiled.most_common()
        if count >= max(_FEW, reached[name] * _MOSTLY)
    ]
    for name in guilty:
        pattern = re.compile(rf"\s{re.escape(name)}(_e32|_e64)?\s")
        group = [
            x
            for x in tally.findings.values()
            if not x.known and x.complaint.witness and pattern.search(x.complaint.code)
            if x.complaint.kind is Kind.WRONG_CODE
        ]
        group.sort(key=lambda x: (len(x.complaint.code.splitlines()), x.case.rank))
        for finding in group[1:]:
            group[0].cells += finding.cells
            group[0].subjects += finding.subjects
            del tally.findings[finding.id]


def _recurs(setup: Setup, tally: Tally, finding: Finding) -> bool:
    """If so, the case that did leads. Another fault that a case shows instead is noted."""
    if isinstance(finding.case, FunctionCase):
        from difftest.engine.functions import judge_function  # Few runs need it.

        # In any way: llc aborts on broken IR that its library goes on to compile.
        return bool(judge_function(setup, finding.case, blames=False).complaints)
    for case in (finding.case, *finding.spares):
        finding.pipeline = Pipeline(setup.toolchain)
        complaints = judge_alone(tally.setup, case, finding.pipeline).complaints
        if alike := next((x for x in complaints if _is_alike(setup, finding, case, x)), None):
            finding.case, finding.complaint = case, alike
            return True
        for complaint in (x for x in complaints if not recognize(setup.toolchain, case, x)):
            tally.note(case, complaint)
    return False


def _is_alike(setup: Setup, finding: Finding, case: AnyCase, complaint: Complaint) -> bool:
    """Not by id: a program and its library may word one failure differently."""
    known = recognize(setup.toolchain, case, complaint)
    if known and known == finding.known:
        return True
    return complaint[:2] == finding.complaint[:2] and bool(known) == bool(finding.known)


def _confirm_in_module(setup: Setup, finding: Finding) -> bool:
    """Some faults take several functions. Its case becomes the fewest of its batch that do."""
    failure = partial(_failure, setup, finding.id)
    batch = finding.batch
    if finding.complaint.kind is Kind.TIMEOUT:  # A whole batch would take minutes at each step.
        batch = [case for case in batch if case.is_legal][:2]
    if len(batch) < 2 or not failure(batch):
        return False
    module = reduce(batch, lambda cases: failure(cases) is not None)
    if not (found := failure(module)):
        return False
    place, finding.complaint = found
    programs = tuple(case.program for case in module)
    finding.restate(replace(module[place], after=programs[:place], before=programs[place + 1 :]))
    return True


def _failure(setup: Setup, id: str, module: Sequence[Case]) -> tuple[int, Complaint] | None:
    """Which of the functions shows the finding, and how."""
    judgements = Judge(setup).judge(Batch(module, module))
    for place, (case, (_, complaint, *_)) in enumerate(zip(module, judgements, strict=True)):
        if complaint and finding_id(setup.toolchain, case, complaint) == id:
            return place, complaint
    return None


def reduce(cases: Sequence[Case], fails: Callable[[Sequence[Case]], bool]) -> list[Case]:
    """Drop ever shorter runs of the cases, for as long as the rest still fail."""
    kept, size = list(cases), len(cases) // 2
    while size:
        for start in reversed(range(0, len(kept), size)):
            if (rest := kept[:start] + kept[start + size :]) and fails(rest):
                kept = rest
        size = min(size // 2, len(kept) // 2) or int(size > 1)
    return kept
