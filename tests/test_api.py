from pathlib import Path

import pytest

import difftest
from difftest import Case


def test_every_exported_name_exists():
    assert all(getattr(difftest, name).__name__.endswith(name) for name in difftest.__all__)


@pytest.mark.parametrize(
    ("text", "result", "finding"),
    [
        ("ldmatrix:shape=m8n8,num=1,type=b16@sm_75+ptx65", "passed", None),
        ("mma:shape=m16n8k8,a=bf16,b=bf16,c=f32,d=f32@sm_75+ptx70", "failed", "mma-bf16-on-sm75"),
        ("movmatrix@sm_75+ptx78", "unsupported", None),
        ("movmatrix:trans=no@sm_75+ptx78", "unsupported", None),
        (
            "mma:shape=m16n8k32,a=e4m3,b=e4m3,c=f32,d=f32,kind=f8f6f4@sm_100a+ptx87/from=ptx",
            "disputed",
            None,
        ),
    ],
)
def test_judge(text, result, finding, any_llvm, ptxas):
    verdict = difftest.judge(Case.parse(text), llvm=any_llvm)
    assert (verdict.result, verdict.finding, verdict.is_known) == (result, finding, bool(finding))
    assert bool(verdict.message) == (result != "passed")


def test_judge_takes_a_release_or_a_path(llvm22):
    case = Case.parse("discard@sm_80+ptx74")
    assert {difftest.judge(case, llvm=x).result for x in (22, Path(llvm22))} == {"passed"}


def test_an_op_that_a_language_cannot_spell():
    with pytest.raises(difftest.DifftestError, match="cannot be written in MLIR"):
        difftest.source(Case.parse("discard@sm_80+ptx74/from=mlir"))
