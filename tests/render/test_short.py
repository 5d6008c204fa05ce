"""`gen` with arguments, run as LLVM's own suites would run it."""

import re
import shlex

import pytest
from nights import invoke
from support import lit, llvm_tool, need, script

LDMATRIX = "ldmatrix.sync.aligned.m8n8.x1.b16"
COPY = "cp.async.bulk.tensor.g2s.tile.1d"
UPSTREAM = """
import lit.formats
config.name = "LLVM"
config.test_format = lit.formats.ShTest()
config.suffixes = [".ll", ".mlir", ".cl"]
config.environment["PATH"] = lit_config.params["tools"] + ":/usr/bin:/bin"
config.environment["LLVM_DISABLE_SYMBOLIZATION"] = "1"
config.environment["FILECHECK_OPTS"] = "-enable-var-scope --allow-unused-prefixes=false"
config.available_features.add("amdgpu-registered-target")
config.substitutions.append(("%clang_cc1", "clang -cc1"))
"""
"""All that the tests may rely on. It has no feature for any tool or release."""


def gen(typed):
    outcome = invoke("gen", *shlex.split(typed))
    assert outcome.status == 0, outcome.stderr
    return outcome.stdout


def upstream(folder, tests, *tools):
    for name, text in {"lit.cfg.py": UPSTREAM, **tests}.items():
        (folder / name).write_text(text)
    return lit(folder, f"--param=tools={':'.join(map(str, tools))}")


def calls(text):
    return re.findall(r"^  .*call .*@(llvm\.[\w.]+)\((.*)\)$", text, re.M)


def test_they_pass_as_they_are(llvm22, mlir_translate, tmp_path):
    need(llvm_tool("clang"), "clang 22")
    typed = {
        "copy.ll": COPY,
        "glob.ll": "'llvm.nvvm.discard.*' prefetch.L2 --gpu-arch 90",
        "refused.ll": "discard.L2 --illegal",
        "dot.ll": "amdgcn.udot4",
        "dot-refused.ll": "udot4 sudot4 --illegal --gpu-arch gfx900",
        "dot.cl": "__builtin_amdgcn_udot4",
        "dot-refused.cl": "__builtin_amdgcn_udot4 --illegal",
        "op.mlir": f"{LDMATRIX} --format mlir",
        "op-refused.mlir": f"{LDMATRIX} --format mlir --illegal",
        "inline.mlir": "wgmma:a=f16,b=f16,d=f32,n=8,k=16@sm_90a+ptx80/from=mlir,via=convert",
        "options.ll": "dot:form=dot4_u32_u8@gfx1100/gisel,passes",
        "options-refused.ll": "dot:form=dot4_u32_u8@gfx900/gisel --illegal",
        "fault.ll": "mma.xor.popc.m8n8k128.row.col.b1",
    }
    tests = {name: gen(words) for name, words in typed.items()}
    assert upstream(tmp_path, tests, llvm22) == dict.fromkeys(tests, "PASS") | {"fault.ll": "XFAIL"}
    assert "mma-xor-refused-on-sm75" in tests["fault.ll"]
    assert calls(tests["fault.ll"])
    assert "-mcpu=gfx1100 -global-isel" in tests["options.ll"]
    assert not any(re.search("INTRINSICS_LIST|UNSUPPORTED", text) for text in tests.values())
    assert "ptxas" not in tests["inline.mlir"]


def test_llvm_mc_runs_in_a_suite_that_has_no_feature_for_it(llvm22, tmp_path):
    script(tmp_path / "llvm-mc", "raise SystemExit(1)")
    tests = {"short.ll": gen("udot4"), "family.ll": gen("--family=dot --gpu-arch=gfx906")}
    assert upstream(tmp_path, tests, tmp_path, llvm22) == dict.fromkeys(tests, "FAIL")


def test_each_overload_is_there_once_on_the_oldest_target():
    text = gen(LDMATRIX)
    assert [name for name, _ in calls(text)] == [f"llvm.nvvm.{LDMATRIX}.p{n}" for n in (0, 3)]
    assert "-mcpu=sm_75 -mattr=+ptx65" in text
    assert text.count("\n") < 40
    assert len(calls(gen(f"llvm.nvvm.{LDMATRIX}.p3"))) == 1
    assert calls(gen("llvm.amdgcn.rcp.f16")) == [("llvm.amdgcn.rcp", "half %a")]


def test_each_value_of_an_immediate_is_there_but_not_their_product():
    flags = [tuple(arguments.split(", ")[-3:]) for _, arguments in calls(gen(COPY))]
    multicast, hint, group = map(set, zip(*flags, strict=True))
    assert (multicast, hint) == ({"i1 false", "i1 true"},) * 2
    assert group == {"i32 0", "i32 1", "i32 2"}
    assert len(flags) == 1 + 1 + 1 + 2


def test_what_a_target_lacks_of_it_is_named():
    outcome = invoke("gen", COPY, "--gpu-arch=90", "--ptx=80")
    assert len(calls(outcome.stdout)) == 3
    assert "Left out: 2 forms" in outcome.stdout
    assert "sm_100a" in outcome.stderr


def test_the_header_regenerates_the_file():
    text = gen("'discard.*' --gpu-arch 90 --aa --illegal")
    assert gen(text.splitlines()[0].partition("difftest gen ")[2]) == text


def test_up_to_llvm_21_ptxas_is_also_named_by_its_release():
    assert "|| ptxas-11.4 %{" in gen("discard.L2 --llvm-version 21")


def test_what_needs_several_files_goes_to_a_directory(tmp_path):
    names = ["udot4", "__builtin_amdgcn_udot4", "discard.L2"]
    assert "3 files; pass -o DIR" in invoke("gen", *names).stderr
    assert invoke("gen", *names, "-o", tmp_path).status == 0
    assert {path.name for path in tmp_path.iterdir()} == {
        *("udot4-gfx906-wave64.ll", "udot4-gfx906-wave64.cl"),
        *("discard-L2-sm_80-ptx74.ll", "lit.cfg.py"),
    }


@pytest.mark.parametrize(
    ("typed", "advice"),
    [
        ("amdgcn.udto4", "the nearest is llvm.amdgcn.udot4"),
        ("llvm.amdgcn.s.getpc", "no model of llvm.amdgcn.s.getpc; `difftest probe llvm.amdgcn"),
        ("discard.L2 --gpu-arch 70", "the nearest target that has it is sm_80+ptx74"),
        ("discard@sm_70+ptx74", "the nearest target that has it is sm_80+ptx74"),
        ("discard@sm_80+ptx74 --illegal", "is legal; the nearest target that lacks it is"),
        ("udot4 --gpu-arch gfx942 --illegal", "the nearest target that lacks it is"),
        ("udot4 --gpu-arch 80", "try --gpu-arch gfx906"),
        ("movmatrix.sync.aligned.m8n8.trans.b16", "pass --llvm-version 23"),
        ("udot4 --format mlir", "try --format llvm"),
        ("mma", "pass --family mma"),
    ],
)
def test_an_error_says_what_to_do(typed, advice):
    outcome = invoke("gen", *typed.split())
    assert (outcome.status, outcome.stdout) == (2, "")
    assert advice in outcome.stderr
