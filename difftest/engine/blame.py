"""The oracles see llc's output, but another stage may be at fault. Simpler cases tell which."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace

from difftest.model.case import Case, Program
from difftest.model.faults import Kind, Stage
from difftest.model.route import Language, Route
from difftest.model.subjects import is_expressible
from difftest.oracles.evidence import Complaint, Evidence
from difftest.oracles.judgement import Judgement, Result, unsupported

_BACK_END = (Stage.OPT, Stage.LLC)


def reassign(
    evidence: Sequence[Evidence],
    judgements: Mapping[Case, Judgement],
    judge: Callable[[Sequence[Case]], Sequence[Judgement]],
    llvm: int,
    is_known: Callable[[Case, Complaint], bool],
) -> Iterator[tuple[Case, Judgement]]:
    """The judgements that change. `judge` is given the simpler cases, all in one batch."""
    suspects = [
        (item, complaint, _members(item.case), _twins(item, llvm))
        for item in evidence
        if (complaint := judgements[item.case].complaint) and complaint.stage in _BACK_END
    ]
    simpler = [x for _, _, members, twins in suspects for x in (*members, *twins)]
    plain = {item.case: twin for item, *_ in suspects if (twin := _plain(item.case))}
    by_dag = {item.case: twin for item, *_ in suspects if (twin := _by_dag(item.case))}
    simpler = list(dict.fromkeys([*simpler, *plain.values(), *by_dag.values()]))
    results = dict(zip(simpler, judge(simpler), strict=True)) if simpler else {}
    for item, complaint, members, twins in suspects:
        case, complaint = item.case, complaint._replace(origin=Stage.LLC)
        is_sound = bool(twins) and all(results[twin].result is Result.PASSED for twin in twins)
        is_sound_by_dag = case in by_dag and results[by_dag[case]].result is Result.PASSED
        takes_opt = Stage.CLANG in item.outcomes and any(_takes_opt(results[x]) for x in twins)
        own = results[plain[case]].complaint if case in plain else None
        if unsound := [x for x in members if results[x].result is not Result.PASSED]:
            yield case, _of_chain({member: results[member] for member in unsound}, is_known)
        elif Stage.MLIR in item.outcomes and (is_sound or item.has_inline_asm):
            yield case, judgements[case]._replace(complaint=_of(Stage.MLIR, case, complaint))
        elif Stage.CLANG in item.outcomes and (is_sound or _is_clangs_choice(case, complaint)):
            yield case, judgements[case]._replace(complaint=_of(Stage.CLANG, case, complaint))
        elif takes_opt or (is_sound and not is_sound_by_dag):
            yield case, judgements[case]._replace(complaint=_after_opt(complaint))
        elif own and (own.kind, own.stage) == (complaint.kind, Stage.LLC):
            yield case, judgements[case]._replace(complaint=complaint._replace(cause=own.cause))
        elif complaint.stage is Stage.OPT:
            yield case, judgements[case]._replace(complaint=complaint)


def _is_clangs_choice(case: Case, complaint: Complaint) -> bool:
    return case.op.is_only_a_builtin and complaint.kind is Kind.WRONG_CODE


def _takes_opt(judgement: Judgement) -> bool:
    """clang runs the same passes as opt."""
    return judgement.complaint is not None and judgement.complaint.origin is Stage.OPT


def _after_opt(complaint: Complaint) -> Complaint:
    """It takes opt to show. Only of wrong code is it unknown which of the two tools made it so."""
    is_open = complaint.kind in (Kind.WRONG_CODE, Kind.DIVERGENCE)
    return complaint._replace(stage=Stage.OPT if is_open else complaint.stage, origin=Stage.OPT)


def like(blamed: Complaint, case: Case, other: Complaint) -> Complaint:
    """Another complaint of the same case, laid to the stage that was found to be at fault."""
    if other.stage is not Stage.LLC:
        return other
    if blamed.stage in (Stage.MLIR, Stage.CLANG):
        return _of(blamed.stage, case, other)
    return _after_opt(other) if blamed.origin is Stage.OPT else other


def _of_chain(
    members: Mapping[Case, Judgement], is_known: Callable[[Case, Complaint], bool]
) -> Judgement:
    """A chain says nothing new if one of its ops fails alone. That failure may be news, though."""
    for member, judgement in members.items():
        if judgement.error or (judgement.complaint and not is_known(member, judgement.complaint)):
            return judgement._replace(culprit=member)
    return unsupported("an op of a chain does not pass alone")


def alone(case: Case, route: Route) -> Case:
    """The same op on another route, without a context or what only a front end can say."""
    op, offset, seed, *_ = case.program
    return Case(Program(op, offset, seed), case.target, route)


def _plain(case: Case) -> Case | None:
    """The op out of its context, if it has one. If that fails alike, the context is no cause."""
    twin = alone(case, case.route._replace(passes=False))
    return twin if case.route.entry is Language.LLVM and twin != case else None


def _by_dag(case: Case) -> Case | None:
    """If SelectionDAG makes right code of what opt gave GlobalISel, opt is not at fault."""
    route = case.route
    has_both = route.entry is Language.LLVM and route.passes and route.gisel
    return replace(case, route=route._replace(gisel=False)) if has_both else None


def _members(case: Case) -> list[Case]:
    ops = case.program.ops
    return [Case(Program(op), case.target) for op in ops] if len(ops) > 1 else []


def _twins(evidence: Evidence, llvm: int) -> list[Case]:
    """The case without the stage before llc, if it has one and can do without."""
    case, route = evidence.case, evidence.case.route
    if route.entry is Language.LLVM:
        return [replace(case, route=route._replace(passes=False))] if route.passes else []
    if evidence.has_inline_asm or not is_expressible(case.op, Language.LLVM, llvm):
        return []
    passes = route.passes or (route.entry is Language.CLANG and route.opt > 0)
    return [alone(case, route._replace(entry=Language.LLVM, via=Route().via, passes=passes))]


def _of(front_end: Stage, case: Case, complaint: Complaint) -> Complaint:
    compiled = complaint.kind in (Kind.WRONG_CODE, Kind.ACCEPTS_ILLEGAL)
    kind = Kind.WRONG_CODE if compiled else Kind.BAD_OUTPUT
    cause = f"{case.route.via}: {complaint.cause}"
    return Complaint(kind, front_end, cause, complaint.detail, complaint.code)
