"""From a batch of cases to a judgement on each."""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence
from typing import NamedTuple

from difftest.engine import blame
from difftest.engine.pipeline import Pipeline
from difftest.engine.setup import Setup
from difftest.errors import DifftestError
from difftest.machine.semantics import semantics
from difftest.model.case import Case
from difftest.model.disputes import is_overruled, recorded_dispute
from difftest.model.faults import Kind, Stage
from difftest.model.function import FunctionCase
from difftest.model.kernel import KernelOp
from difftest.model.op import Dispute
from difftest.model.probe import AnyCase, Probe
from difftest.model.route import Language, Route
from difftest.model.spelling import DEFAULT_LLVM
from difftest.model.subjects import is_expressible, is_offered, require_expressible, spelling
from difftest.oracles import Oracle, assemble, breakdown
from difftest.oracles.evidence import Complaint, Evidence, Gap
from difftest.oracles.identity import recognize
from difftest.oracles.judgement import Judgement, Result, undecided, unsupported
from difftest.probe.judge import ProbeJudge
from difftest.toolchain.outcome import Status
from difftest.toolchain.tool import Tool

_SELF_EVIDENT = (Kind.CRASH, Kind.TIMEOUT, Kind.DIVERGENCE)


class Batch(NamedTuple):
    """Cases of one target."""

    cases: Sequence[Case]
    thorough: Collection[Case]
    """Those for which ptxas is to generate code, and not only check the text."""


class Judge:
    def __init__(self, setup: Setup, pipeline: Pipeline | None = None) -> None:
        self.setup = setup
        self.oracles = setup.oracles
        self.pipeline = pipeline or Pipeline(setup.toolchain)

    def judge(self, batch: Batch) -> list[Judgement]:
        judgements = {}
        if kernels := [case for case in batch.cases if isinstance(case.op, KernelOp)]:
            from difftest.engine.kernels import KernelJudge  # Few runs need it.

            judgements = KernelJudge(self.setup).judge(kernels, batch.thorough)
        if others := [case for case in batch.cases if case not in judgements]:
            judgements |= self._judge_ops(batch._replace(cases=others))
        return [judgements[case] for case in batch.cases]

    def _judge_ops(self, batch: Batch) -> dict[Case, Judgement]:
        evidence = self.pipeline.compile(batch.cases)
        if Oracle.ASSEMBLE in self.oracles:
            self.pipeline.assemble(evidence, batch.thorough)
        judgements = {item.case: self._consult_oracles(item) for item in evidence}
        llvm = self.setup.release(Language.LLVM)
        judgements |= dict(
            blame.reassign(evidence, judgements, self._judge_all, llvm, self._is_known)
        )
        judgements = {x.case: self._look_past_known(x, judgements[x.case]) for x in evidence}
        return judgements | self._disputed(judgements)

    def judge_one(self, case: Case) -> Judgement:
        """In a module of several functions, a failure of any of them counts."""
        module = case.module
        judgements = self._judge_all(module)
        own = judgements[len(case.after)]
        failures = (
            judgement
            for member, judgement in zip(module, judgements, strict=True)
            if judgement.complaint and not self._is_known(member, judgement.complaint)
        )
        return own if own.complaint else next(failures, own)

    def judge_as_is(self, case: Case) -> Judgement:
        """What the oracles make of it, with no look at other cases to tell who is at fault."""
        [evidence] = self.pipeline.compile([case])
        if Oracle.ASSEMBLE in self.oracles:
            self.pipeline.assemble([evidence], [case])
        return self._consult_oracles(evidence)

    def _judge_all(self, cases: Sequence[Case]) -> list[Judgement]:
        return self.judge(Batch(cases, cases))

    def _consult_oracles(self, evidence: Evidence) -> Judgement:
        if isinstance(complaint := breakdown.judge(evidence), Complaint):
            return Judgement(Result.FAILED, complaint)
        if judgement := self._unattempted(evidence):
            return judgement
        gaps, errors, agreed, is_blocked = [], [], set(), False
        for oracle in self.oracles:
            match oracle.judge(evidence):
                case Complaint() as complaint:
                    return Judgement(Result.FAILED, complaint, was_executed=oracle.executes)
                case Gap() as gap if _is_unforeseen(gap):
                    errors.append(f"{oracle}: {gap.reason}")
                case Gap(reason, is_known_limit):
                    is_known_limit |= oracle is Oracle.ASSEMBLE and not self._assembler(
                        evidence.case
                    )
                    gaps.append(f"{oracle}: {reason}")
                    is_blocked |= not is_known_limit or oracle in self.setup.requested
                case True:
                    agreed.add(oracle)
        if errors:
            return undecided(errors[0])
        if agreed and not is_blocked:
            return Judgement(
                Result.PASSED,
                gaps=tuple(gaps),
                was_executed=any(oracle.executes for oracle in agreed),
                matched_reference=Oracle.EXECUTE in agreed and bool(semantics(evidence.case.op)),
            )
        return self._unasked_refusal(evidence) or unsupported(*gaps or ["no chosen oracle applies"])

    def _unasked_refusal(self, evidence: Evidence) -> Judgement | None:
        """A legal case without code leaves the chosen oracles nothing to look at."""
        if Oracle.VERDICT in self.oracles or evidence.code or not evidence.case.is_legal:
            return None
        opinion = Oracle.VERDICT.judge(evidence)
        if isinstance(opinion, Complaint) and not self._is_known(evidence.case, opinion):
            return Judgement(Result.FAILED, opinion)
        return None

    def _look_past_known(self, evidence: Evidence, judgement: Judgement) -> Judgement:
        """An excused complaint gives way to the first of any oracle that is not excused."""
        case, first = evidence.case, judgement.complaint
        if not (first and evidence.code and case.is_legal and self._is_excused(case, first)):
            return judgement
        for oracle in self.oracles:
            if oracle is Oracle.ASSEMBLE and first.stage is Stage.ASSEMBLER:
                continue
            match oracle.judge(evidence):
                case Complaint() as opinion:
                    for complaint in (blame.like(first, case, x) for x in (opinion, *opinion.also)):
                        if not self._is_excused(case, complaint):
                            return judgement._replace(complaint=complaint, others=())
                    if oracle.executes and first.kind is Kind.BAD_OUTPUT and first.code:
                        # Code that lacks a wait still runs, and may show another known fault.
                        judgement = judgement._replace(others=(opinion,))
                case Gap() as gap if _is_unforeseen(gap):
                    judgement = judgement._replace(error=f"{oracle}: {gap.reason}")
        return judgement

    def _is_known(self, case: Case, complaint: Complaint) -> bool:
        return recognize(self.setup.toolchain, case, complaint) is not None

    def _is_excused(self, case: Case, complaint: Complaint) -> bool:
        return self._is_known(case, complaint) or bool(_recorded_dispute(case, complaint))

    def _assembler(self, case: Case) -> Tool | None:
        return self.setup.toolchain.assembler(case.op.backend)

    def _unattempted(self, evidence: Evidence) -> Judgement | None:
        """The judgement on a case that a compiler could not even attempt."""
        case, op = evidence.case, evidence.case.op
        for stage, outcome in evidence.outcomes.items():
            if outcome.status is Status.UNKNOWN_NAME:
                if case.program.violations:
                    return Judgement(Result.VOID)
                if case.is_legal and op.is_modelled and self._should_know(case, stage):
                    major = self._tool(case, stage).major
                    detail = f"it does not know the name, which LLVM {major} has"
                    complaint = Complaint(Kind.REJECTS_LEGAL, stage, "name", detail, is_proven=True)
                    return Judgement(Result.FAILED, complaint)
                tool = stage.tool(op.backend.assembler)
                return unsupported(f"{tool} does not have these {op.family.name} ops")
            if outcome.status is Status.REFUSED and self._is_not_offered(case, stage):
                tool = case.tool(stage)
                return unsupported(f"{tool} does not offer these forms of {op.family.name}")
            if outcome.status is Status.UNSUPPORTED and stage is not Stage.ASSEMBLER:
                return unsupported(outcome.message)
            if outcome.status is Status.UNEXPECTED:
                return undecided(f"{op.family.name}: {outcome.message}")
        return None

    def _tool(self, case: Case, stage: Stage) -> Tool:
        return self.setup.toolchain.tools[stage.tool(case.op.backend.assembler)]

    def _should_know(self, case: Case, stage: Stage) -> bool:
        tool = self._tool(case, stage)
        return is_offered(case, tool.major) and is_offered(case, tool.major - tool.is_snapshot)

    def _is_not_offered(self, case: Case, stage: Stage) -> bool:
        """Whether the op is well-formed, but this stage is not known to have it on any target."""
        if case.program.violations:
            return False
        if stage is Stage.MLIR:
            return not is_offered(case, self.setup.release(Language.MLIR))
        language = Language.CLANG if stage is Stage.CLANG else Language.LLVM
        spelled = spelling(case.op, language, self.setup.release(language))
        return case.is_legal and spelled is not None and spelled.since is None

    def _disputed(self, judgements: Mapping[Case, Judgement]) -> dict[Case, Judgement]:
        """Before a compiler is blamed, the assembler judges the model's own code for the case."""
        found, own = {}, {}
        for case, judgement in judgements.items():
            complaint, language = judgement.complaint, case.op.backend.assembly
            if not complaint or judgement.culprit or not _needs_review(complaint):
                continue
            if dispute := _recorded_dispute(case, complaint):
                found[case] = Judgement(Result.DISPUTED, dispute=dispute.name)
            elif (
                self._assembler(case)
                and not (case.program.flaw or recorded_dispute(case) or is_overruled(case))
                and is_expressible(case.op, language, DEFAULT_LLVM)
            ):
                own[case] = blame.alone(case, Route(language))
        evidence = self.pipeline.compile(list(own.values()))
        self.pipeline.assemble(evidence, set(own.values()))
        for case, item in zip(own, evidence, strict=True):
            opinion = assemble.judge(item)
            if isinstance(opinion, Complaint) and not breakdown.judge(item):
                tool = item.case.tool(Stage.ASSEMBLER)
                verb = "accepts" if opinion.kind is Kind.ACCEPTS_ILLEGAL else "refuses"
                what = f"{tool} {verb} {case.op.family.name} ({opinion.cause})"
                error = f"{what} as the model writes it, so one of the two is broken"
                found[case] = Judgement(
                    Result.DISPUTED, dispute=f"unexplained: {what}", error=error
                )
        return found


def _is_unforeseen(gap: Gap) -> bool:
    return not (gap.is_known_limit or gap.is_foreseen)


def _needs_review(complaint: Complaint) -> bool:
    """Whether it rests on the model's word that the case is legal, or illegal."""
    return not (complaint.kind in _SELF_EVIDENT or complaint.is_proven)


def _recorded_dispute(case: Case, complaint: Complaint) -> Dispute | None:
    """A dispute is about whether the case is legal. Wrong code is wrong either way."""
    is_about_legality = _needs_review(complaint) and complaint.kind is not Kind.WRONG_CODE
    return recorded_dispute(case) if is_about_legality else None


def judge_alone(setup: Setup, case: AnyCase, pipeline: Pipeline | None = None) -> Judgement:
    """One case of any kind, in the real programs. They may be unable to take it."""
    if isinstance(case, FunctionCase):
        from difftest.engine.functions import judge_function  # Few runs need it.

        return judge_function(setup, case)
    if isinstance(case, Probe) and case.route.entry is Language.MLIR:
        from difftest.probe.dialect.judge import DialectJudge  # Few runs need it.

        if not setup.toolchain.mlir:
            return unsupported("there is no mlir-translate")
        judge = DialectJudge.on_all_targets(setup.toolchain, case.call.backend, setup.oracles)
        return judge.judge_one(case)
    if isinstance(case, Probe):
        assert setup.catalog is not None
        return ProbeJudge(setup.toolchain, setup.catalog, setup.oracles).judge_one(case)
    try:
        [language] = setup.languages([case.route.entry])
        require_expressible(case, setup.release(language))
    except DifftestError as error:
        return unsupported(str(error))
    judgement = Judge(setup.in_programs(), pipeline).judge_one(case)
    # To remove an intrinsic that should never have been is to fix it.
    return Judgement(Result.PASSED) if judgement.result is Result.VOID else judgement
