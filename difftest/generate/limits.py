"""Where a finding ends: which of the cases next to its smallest one pass.

A message such as SIGSEGV does not tell one fault from another. What a case needs in order to fail
does, so a baseline keeps that, and a finding that has spread beyond it is new again.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

from difftest.engine.findings import ALSO, COMPANY, Tally
from difftest.engine.judge import Batch, Judge
from difftest.engine.scope import Scope
from difftest.engine.setup import Setup
from difftest.errors import DifftestError
from difftest.model.case import Case
from difftest.model.context import PLAIN
from difftest.model.extent import ARCH, OPTIONS, VERSION, Extent, traits_of
from difftest.model.faults import Kind
from difftest.model.op import Op
from difftest.model.route import OPT_LEVELS, Route
from difftest.model.subjects import expressible_ops, require_expressible
from difftest.model.target import Target, by_distance
from difftest.oracles.judgement import Result

Neighbour = tuple[str, Case]
"""The trait in which a case differs, and the case."""


def find_limits(tally: Tally, scope: Scope) -> None:
    """Set the `limit` of each new finding. A hang gets none: each step might wait it out."""
    findings = [
        x
        for x in tally.findings.values()
        if not x.known and x.complaint.kind is not Kind.TIMEOUT and isinstance(x.case, Case)
    ]
    cases = {x.id: x.case for x in findings if isinstance(x.case, Case)}
    neighbours = {id: _neighbours(case, tally.setup, scope) for id, case in cases.items()}
    by_target: dict[Target, dict[Case, None]] = {}
    for _, case in (neighbour for some in neighbours.values() for neighbour in some):
        by_target.setdefault(case.target, {})[case] = None
    judge, sound = Judge(tally.setup), set()
    for batch in by_target.values():
        judgements = zip(batch, judge.judge(Batch([*batch], batch)), strict=True)
        sound |= {case for case, judgement in judgements if judgement.result is Result.PASSED}
    for finding in findings:
        passing = [x for x in neighbours[finding.id] if x[1] in sound]
        finding.limit = _limit(cases[finding.id], finding.seen.values, passing)


def _limit(case: Case, seen: Mapping[str, set[str]], sound: Sequence[Neighbour]) -> Extent:
    spared = Extent()
    spared.add((trait, traits_of(other)[trait]) for trait, other in sound)
    limit = {
        trait: _values(trait, case) - (values - seen[trait])
        for trait, values in spared.values.items()
        if values - seen[trait]
    }
    # Nothing was tried of these but what was seen.
    limit |= {trait: {*seen[trait]} for trait in ("name", ALSO) if trait in seen}
    return Extent(limit | ({COMPANY: {"yes"}} if len(case.module) > 1 else {}))


def _values(trait: str, case: Case) -> set[str]:
    if axis := case.op.family.axes.get(trait):
        return {*map(axis.spell, axis.values)}
    if trait in (ARCH, VERSION):
        return {traits_of(replace(case, target=x))[trait] for x in case.op.backend.targets}
    return {*map(str, OPT_LEVELS)} if trait == "/opt" else {"yes", "no"}


def _neighbours(case: Case, setup: Setup, scope: Scope) -> list[Neighbour]:
    if len(case.module) > 1:
        return []  # They would pass for being alone.
    release = setup.release(case.route.entry)
    near = (*_other_ops(case, release), *_other_targets(case, scope.targets), *_plainer(case))
    return [(trait, other) for trait, other in near if _is_valid(other, release)]


def _other_ops(case: Case, release: int) -> Iterator[Neighbour]:
    """For each other value of each axis, the most similar op that has it and is as legal."""
    own, axes = case.op, case.op.family.axes

    def standing(op: Op) -> tuple[bool, bool]:
        return bool(op.violations()), bool(op.violations(case.target))

    def changes(op: Op) -> list[str]:
        return [name for name in axes if getattr(op, name) != getattr(own, name)]

    ops = expressible_ops(own.family, case.route.entry, release)
    nearest: dict[tuple[str, object], Op] = {}
    for op in sorted(
        (x for x in ops if standing(x) == standing(own)), key=lambda x: len(changes(x))
    ):
        for name in changes(op):
            nearest.setdefault((name, getattr(op, name)), op)
    for (name, _), op in nearest.items():
        yield name, replace(case, program=case.program._replace(op=op))


def _other_targets(case: Case, targets: Sequence[Target]) -> Iterator[Neighbour]:
    archs = {case.target.arch}
    for target in filter({*targets}.__contains__, by_distance(case.target)):
        if target.arch not in archs:
            archs.add(target.arch)
            yield ARCH, replace(case, target=target)
        elif target.arch == case.target.arch and target != case.target:
            yield VERSION, replace(case, target=target)


def _plainer(case: Case) -> Iterator[Neighbour]:
    """Without each option that it has."""
    program, route = case.program, case.route
    programs = {
        "offset": program._replace(offset=0),
        "context": program._replace(context=PLAIN),
        "predicated": program._replace(predicated=False),
    }
    others = {name: replace(case, program=other) for name, other in programs.items()}
    for name in (name for name in OPTIONS if name in Route._fields):
        others[name] = replace(case, route=route._replace(**{name: getattr(Route(), name)}))
    return ((f"/{name}", other) for name, other in others.items() if other != case)


def _is_valid(case: Case, release: int) -> bool:
    """Another op may lack the operand that a context, an offset or a flaw is for."""
    try:
        require_expressible(Case.parse(str(case)), release)
    except DifftestError:
        return False
    return True
