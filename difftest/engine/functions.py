"""Judging generated programs, and the functions that they are reduced to."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

from difftest.engine.setup import Setup
from difftest.errors import DifftestError
from difftest.ir.modes import respelled
from difftest.model.faults import Kind, Stage
from difftest.model.function import FunctionCase
from difftest.model.target import Target
from difftest.oracles import Oracle
from difftest.oracles.evidence import Complaint, Diagnosis
from difftest.oracles.judgement import Judgement, Result, undecided, unsupported
from difftest.toolchain.discovery import find_llvm
from difftest.toolchain.passes import excerpt, failed_in
from difftest.validation.cases import Wishes, batches_of
from difftest.validation.commands import Command, from_run_lines
from difftest.validation.judge import Passed
from difftest.validation.reports import Report
from difftest.validation.screening import ProgramBatch, Screened, Screener
from difftest.validation.tools import Tools
from difftest.validation.verification import Verifier


class Judged(NamedTuple):
    """A generated program. It has a judgement for each of its faults, or else one."""

    judgements: Sequence[Judgement]
    instructions: Sequence[str]
    subjects: frozenset[str]
    error: str = ""


def tools_for(setup: Setup) -> Tools | None:
    """If llc is only a program, the newest LLVM reads IR for it."""
    llc, timeout = setup.toolchain.llc, setup.toolchain.timeout
    reader = llc if not llc or llc.has_passes else find_llvm(None, timeout)
    return Tools(llc, reader, timeout) if llc and reader and reader.has_passes else None


@dataclass
class ProgramJudge:
    screener: Screener

    @classmethod
    def of(cls, setup: Setup, tools: Tools, landmarks: Sequence[Target]) -> ProgramJudge:
        assemblers = setup.toolchain.assemblers if Oracle.ASSEMBLE in setup.oracles else ()
        return cls(Screener(tools, [x.for_programs() for x in assemblers], landmarks))

    def __call__(self, batch: ProgramBatch) -> list[Judged]:
        return [
            Judged(
                _judgements(screened, program.family),
                screened.instructions,
                screened.subjects,
                screened.error,
            )
            for program, screened in zip(batch.programs, self.screener(batch), strict=True)
        ]


def _judgements(screened: Screened, family: str) -> list[Judgement]:
    if screened.error:
        return [unsupported()]
    if screened.undecided:
        return [undecided(screened.undecided)]
    failures = [judgement_of(report, family) for report in screened.reports]
    return failures or [Judgement(Result.PASSED, gaps=(*screened.gaps,), was_executed=True)]


def judgement_of(report: Report, family: str) -> Judgement:
    was_executed, culprit = bool(report.fault.difference), report.case(family)
    return Judgement(Result.FAILED, report.complaint, was_executed=was_executed, culprit=culprit)


def diagnose_function(setup: Setup, case: FunctionCase, complaint: Complaint) -> Diagnosis:
    tools, commands = tools_for(setup), from_run_lines(case.text, "")
    return (
        diagnosis_of(tools, commands[0], case.text, complaint) if tools else Diagnosis.of(complaint)
    )


def diagnosis_of(tools: Tools, command: Command, text: str, complaint: Complaint) -> Diagnosis:
    """If a tool fails, its program says more than the library that the fault was found with."""
    found = Diagnosis.of(complaint)
    if complaint.kind not in (Kind.CRASH, Kind.REJECTS_LEGAL) or complaint.stage is Stage.ASSEMBLER:
        return found
    tools = replace(tools, llc=tools.llc.as_program(), opt=tools.opt.as_program())
    stderr = (tools.compile if complaint.stage is Stage.LLC else tools.print)(text, command).stderr
    return found._replace(first_pass=found.first_pass or failed_in(stderr), log=excerpt(stderr))


def judge_function(setup: Setup, case: FunctionCase, *, blames: bool = True) -> Judgement:
    """As `verify` does, on many inputs. It is reduced already."""
    if not (tools := tools_for(setup)):
        return unsupported("no LLVM can read IR")
    verifier = Verifier(setup.toolchain, tools, reduces=False, blames=blames)
    try:
        batches = [*batches_of(respelled(case.text, tools.opt.major), str(case), Wishes(), tools)]
        endings = [x for batch in batches for x in verifier(batch)]
    except DifftestError as error:
        return unsupported(str(error))
    reports = [
        replace(x, reduced=case.text.partition("\n\n")[2]) for y in endings for x in y.reports
    ]
    if failures := [judgement_of(x, case.family) for x in reports]:
        others = tuple(x.complaint for x in failures[1:] if x.complaint)
        return failures[0]._replace(culprit=None, others=others)
    if reasons := [
        x.verdict.reason for x in endings if x.verdict and not isinstance(x.verdict, Passed)
    ]:
        return unsupported(reasons[0])
    return Judgement(Result.PASSED, was_executed=True)
