"""The text and execute oracles pass llc's output, and complain of each fault planted in it."""

import pytest
from mutations import MUTATIONS
from support import INTRINSIC

from difftest import Case, Target
from difftest.engine.pipeline import Pipeline
from difftest.model.case import Program
from difftest.model.faults import Kind, Stage
from difftest.model.route import Language
from difftest.model.subjects import is_released
from difftest.oracles import Oracle
from difftest.oracles.evidence import Complaint, Evidence, Gap
from difftest.toolchain.discovery import find_toolchain

TARGET = Target.parse("sm_120a+ptx87")
VISIBLE_WHEN_RUN = [
    *(x for x in MUTATIONS if x.startswith(("swap", "shift")) and "coordinates" not in x),
    *("change the signedness", "change the state space"),
    *("drop the offset", "drop .trans", "drop .satfinite", "drop the state space"),
    *("add .trans", "add .satfinite", "change the bit operation", "remove the op"),
]


@pytest.fixture(scope="module")
def compiled(any_llvm):
    cases = [
        Case(Program(op, offset), TARGET)
        for family in INTRINSIC
        for op in family.ops
        if not op.violations(TARGET) and is_released(op, Language.LLVM, 22)
        for offset in ([0, 128] if op.signature().addresses else [0])
    ]
    return Pipeline(find_toolchain(any_llvm)).compile(cases)


def exact(compiled):
    """The matrix ops in which every one of these faults shows. Others have tests of their own."""
    return [
        evidence
        for evidence in compiled
        if (name := evidence.case.op.family.name) in ("ldmatrix", "stmatrix")
        or (name == "mma" and evidence.case.op.d == "s32")
    ]


def mutants(compiled, mutate):
    for evidence in compiled:
        if function := mutate(evidence.code.function):
            ptx = evidence.code._replace(function=function)
            yield Evidence(
                evidence.case, {Stage.LLC: evidence.outcomes[Stage.LLC]._replace(code=ptx)}
            )


def escapes(oracle, planted):
    opinions = {str(evidence.case): oracle.judge(evidence) for evidence in planted}
    assert opinions
    return [
        c
        for c, o in opinions.items()
        if not (isinstance(o, Complaint) and o.kind is Kind.WRONG_CODE)
    ]


def test_unchanged_output_passes(compiled):
    assert all(Oracle.TEXT.judge(evidence) is True for evidence in compiled)
    assert all(Oracle.EXECUTE.judge(evidence) is True for evidence in exact(compiled))


@pytest.mark.parametrize("fault", MUTATIONS)
def test_text_catches(fault, compiled):
    assert escapes(Oracle.TEXT, mutants(compiled, MUTATIONS[fault])) == []


@pytest.mark.parametrize("fault", VISIBLE_WHEN_RUN)
def test_execute_catches(fault, compiled):
    executable = exact(compiled)
    if fault == "add .satfinite":
        executable = [e for e in executable if e.case.op.family.name == "mma"]
    assert escapes(Oracle.EXECUTE, mutants(executable, MUTATIONS[fault])) == []


@pytest.mark.parametrize("oracle", [Oracle.TEXT, Oracle.EXECUTE])
def test_harmless_rewrites_are_no_faults(oracle, compiled):
    def rewrite(function):
        if "ldmatrix" not in function or "+128]" not in function or ".shared" not in function:
            return None
        head = "add.s64 %rd8, %rd2, 96;\n\tmov.b64 %rd9, %rd8;\n\tldmatrix.shared::cta"
        function = function.replace(".shared", "").replace("\tldmatrix", f"\t{head}")
        return function.replace("[%rd2+128]", "[%rd9+32]")

    assert {oracle.judge(evidence) for evidence in mutants(compiled, rewrite)} == {True}


@pytest.mark.parametrize("oracle", [Oracle.TEXT, Oracle.EXECUTE])
def test_an_unknown_instruction_is_neither_a_pass_nor_a_fault(oracle, compiled):
    [planted] = mutants(
        compiled[:1], lambda f: f.replace("\tret;", "\tfns.b32 %r1, 1, 1, 1;\n\tret;")
    )
    opinion = oracle.judge(planted)
    assert isinstance(opinion, Gap)
    assert "fns" in opinion.reason
