"""In each matrix family, the drawn data shows every fault that is planted in llc's output."""

import re

import pytest
from mutations import MUTATIONS, OP

from difftest import Case, Target
from difftest.engine.pipeline import Pipeline
from difftest.model.case import Program
from difftest.model.catalog import families
from difftest.model.faults import Kind, Stage
from difftest.model.route import Language
from difftest.model.sampling import covering
from difftest.model.subjects import is_released
from difftest.oracles import Oracle
from difftest.oracles.evidence import Complaint, Evidence
from difftest.toolchain.discovery import find_toolchain

TARGET = Target.parse("sm_120a+ptx87")


def rewrite(old, new):
    def mutate(function):
        changed = OP.sub(lambda op: re.sub(old, new, op[0], count=1), function)
        return None if changed == function else changed

    return mutate


FAULTS = MUTATIONS | {
    "change B's layout": rewrite(r"\.row\.col", ".row.row"),
    "change bf16 to f16": rewrite(r"\.bf16\.bf16", ".f16.f16"),
    "change e4m3 to e5m2": rewrite(r"\.e4m3", ".e5m2"),
    "change e2m3 to e2m1": rewrite(r"\.e2m3", ".e2m1"),
    "change f32 to s32": rewrite(r"\.f32\b", ".s32"),
    "change the shape": rewrite("m8n32k16", "m32n8k16"),
    "change the rounding": rewrite(r"\.r[zm]\.", ".rp."),
    "change the scales' type": rewrite("ue4m3", "ue8m0"),
    "change the number of scales": rewrite("scale_vec::2X", "scale_vec::4X"),
    "ask for ordered metadata": rewrite(r"mma\.sp\.(?!.*tf32)", "mma.sp::ordered_metadata."),
    "swap the scales": rewrite(r"(%r\d+)(, \{%rs[^}]*\},\s*)(%r\d+)", r"\3\2\1"),
    "swap the scales' selectors": rewrite(r"(\{%rs[^}]*\})([^{]*)(\{%rs[^}]*\})", r"\3\2\1"),
    "drop the stride": rewrite(r",\s*%r\d+;", ";"),
    "drop .shared": rewrite(r"\.shared", ""),
}
REGISTERS = [
    *("swap the first two registers", "swap the last two registers"),
    *("swap the first and the last register", "remove the op"),
]
ADDRESSES = [*REGISTERS, "shift the address", "drop the offset", "drop .shared"]
WMMA_ADDRESSES = [
    *ADDRESSES,
    *("change the state space", "drop the stride", "change the layout"),
    *("change the shape", "change f32 to s32"),
]
PRODUCTS = [*REGISTERS, "swap A and B", "swap two stored results", "change the layout"]
INTEGERS = ["change the signedness", "add .satfinite", "drop .satfinite", "change bf16 to f16"]
NARROW = ["swap the multiplicands' types", "change e4m3 to e5m2", "change e2m3 to e2m1"]
SCALES = [name for name in FAULTS if "scales" in name]
PLANTED = {
    "ldmatrix": [*ADDRESSES, "add .trans", "drop .trans"],
    "stmatrix": [*ADDRESSES, "add .trans", "drop .trans"],
    "wmma-load": [*WMMA_ADDRESSES, "change the signedness"],
    "wmma-store": WMMA_ADDRESSES,
    "wmma-mma": [
        *(*PRODUCTS, *INTEGERS, "change B's layout", "change the bit operation"),
        *("change the shape", "change the rounding"),
    ],
    "mma": [*PRODUCTS, *INTEGERS, *NARROW, "change B's layout", "change the bit operation"],
    "mma-sp": [*PRODUCTS, *INTEGERS, *NARROW, "change the selector", "ask for ordered metadata"],
    "mma-block-scale": [*PRODUCTS, *NARROW, *SCALES],
    "mma-sp-block-scale": [*PRODUCTS, *NARROW, *SCALES, "change the selector"],
}


def some(ops):
    return covering(ops, lambda op: vars(op).items())


@pytest.mark.parametrize("name", PLANTED)
def test_planted_faults_show(name, any_llvm):
    ops = [
        op
        for op in families()[name].ops
        if not op.violations(TARGET) and is_released(op, Language.LLVM, 22)
    ]
    cases = [Case(Program(op, 128 if op.signature().addresses else 0), TARGET) for op in some(ops)]
    compiled = Pipeline(find_toolchain(any_llvm)).compile(cases)
    assert {Oracle.EXECUTE.judge(evidence) for evidence in compiled} == {True}

    escapes = []
    for fault in PLANTED[name]:
        mutants = [(e, f) for e in compiled if (f := FAULTS[fault](e.code.function))]
        assert mutants, f"nowhere to {fault}"
        for evidence, function in mutants:
            llc = evidence.outcomes[Stage.LLC]._replace(
                code=evidence.code._replace(function=function)
            )
            opinion = Oracle.EXECUTE.judge(Evidence(evidence.case, {Stage.LLC: llc}))
            if not (isinstance(opinion, Complaint) and opinion.kind is Kind.WRONG_CODE):
                escapes.append(f"{fault}: {evidence.case}")
    assert escapes == []
