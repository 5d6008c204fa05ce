"""ptxas judges the model's own instructions, on both sides of every rule and requirement."""

import re
from itertools import islice

import pytest
from support import PTX_FAMILIES, campaign, thorough

from difftest.backends.nvptx.availability import frontier
from difftest.backends.nvptx.disputes import DISPUTES
from difftest.backends.nvptx.targets import PTX_TARGETS
from difftest.engine.judge import Batch, Judge
from difftest.engine.scope import usable_targets
from difftest.engine.setup import Setup
from difftest.model.availability import meets
from difftest.model.case import Case, Program
from difftest.model.catalog import families
from difftest.model.disputes import recorded_dispute
from difftest.model.pattern import CasePattern
from difftest.model.route import Language, Route
from difftest.model.sampling import covering
from difftest.model.subjects import is_expressible
from difftest.oracles import Oracle
from difftest.oracles.identity import recognize
from difftest.toolchain.discovery import find_toolchain

PTX = Language.PTX
WRITTEN = [x for x in PTX_FAMILIES if any(is_expressible(op, PTX, 22) for op in x.ops)]
# These lower to cache-qualifier, which is swept in full.
LARGE = {"cache-hint": ["--shard=1/8"], "access": ["--shard=1/4"]}


@pytest.fixture(scope="module")
def setup(ptxas):
    return Setup(find_toolchain(), frozenset([Oracle.ASSEMBLE])).for_languages([PTX])


def as_ptx(op, target):
    return Case(Program(op), target, Route(PTX))


def judged(setup, cases, in_full):
    """Starting ptxas costs more than a case does, so all families share a batch for each target."""
    batches = {}
    for case in dict.fromkeys(cases):
        batches.setdefault(case.target, []).append(case)
    judge = Judge(setup)
    for batch in batches.values():
        yield from zip(batch, judge.judge(Batch(batch, in_full)), strict=True)


def test_ptxas_agrees_on_each_value_rule_and_requirement(setup):
    targets = usable_targets(setup, PTX_TARGETS, PTX)
    values, borders = [], []
    for family in WRITTEN:
        legal = [op for op in family.ops if is_expressible(op, PTX, 22)]
        misses = (op for op in family.near_misses if is_expressible(op, PTX, 22))
        ops = [
            *covering(legal, lambda op: [op.family, *vars(op).items()]),
            *covering(misses, lambda op: [op.violations()[0].rule]),
        ]
        for op in ops:
            values += [as_ptx(op, t) for t in targets if meets(t, op.needs())][-1:]
        for op in covering(legal, lambda op: op.needs()):
            borders += [as_ptx(op, t) for t in sorted({*frontier(op.needs())} & {*targets})]
    assert {case.op.family for case in values} == {*WRITTEN}
    assert {case.is_legal for case in borders} == {True, False}
    recorded = {dispute.name for dispute in DISPUTES}
    assert {
        str(case): judgement
        for case, judgement in judged(setup, values + borders, set(values))
        if judgement.result != "passed"
        and judgement.dispute not in recorded
        and not (judgement.complaint and recognize(setup.toolchain, case, judgement.complaint))
    } == {}


def test_each_recorded_dispute_is_still_one(setup):
    targets = usable_targets(setup, PTX_TARGETS, PTX)[::-1]
    cases = []
    for pattern in (CasePattern.parse(text) for x in DISPUTES for text in x.patterns):
        family = families()[pattern.family]
        near = (
            case
            for op in family.near_misses + family.ops
            if all(getattr(op, axis) in allowed for axis, allowed in pattern.values)
            for case in islice(_disputed(op, targets, pattern), 1)
        )
        cases += islice(near, 3)
    found = {judgement.dispute for _, judgement in judged(setup, cases, cases)}
    assert {name for name in found if name} == {dispute.name for dispute in DISPUTES}


def _disputed(op, targets, pattern):
    cases = (as_ptx(op, target) for target in targets)
    return (case for case in cases if pattern.matches(case) and recorded_dispute(case))


@thorough
@pytest.mark.parametrize("family", WRITTEN, ids=lambda family: family.name)
def test_ptxas_agrees_on_every_op(family, ptxas, tmp_path):
    only = f"{family.name[:-1]}[{family.name[-1]}]"  # A glob, since a group may share the name.
    flags = ["--from=ptx", f"--family={only}", "--oracle=assemble", *LARGE.get(family.name, [])]
    process, result = campaign(tmp_path, "check", *flags)
    assert process.returncode == 0, result["findings"]
    assert result["counts"]["unsupported"] == 0
    assert result["counts"]["passed"] > len(family.ops) / 8
    # Each recorded dispute is still one, and there is no other.
    recorded = {d.name for d in DISPUTES for p in d.patterns if re.match(rf"{family.name}[:@]", p)}
    assert set(result["disputes"]) == recorded
