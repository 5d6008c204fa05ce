"""AMDGPU's builtins beyond the matrix cores, dot products and conversions."""

import csv
import re

import pytest
from support import ROOT, campaign, case

from difftest.backends.amdgpu.families.builtin import ClangBuiltin
from difftest.backends.amdgpu.op import gfx_op
from difftest.backends.amdgpu.targets import GFX_TARGETS
from difftest.engine.judge import Batch, Judge
from difftest.engine.setup import Setup
from difftest.known import known_fault
from difftest.known.record import Symptom
from difftest.model.case import Case, Program
from difftest.model.catalog import families, family_named, op_named
from difftest.model.route import Language, Route
from difftest.model.subjects import arguments
from difftest.oracles.identity import recognize
from difftest.oracles.judgement import Result
from difftest.toolchain.discovery import find_toolchain

SEED = ROOT.parent / "shared/data/amdgpu-builtins.tsv"
OWN = [family for family in families().values() if issubclass(family.cls, ClangBuiltin)]


@pytest.fixture(scope="module")
def seed():
    """The seed's rows for these builtins."""
    if not SEED.exists():
        pytest.skip("the seed's table is not here")
    with SEED.open() as file:
        rows = list(csv.DictReader(file, delimiter="\t"))
    return [row for row in rows if not re.search(r"mfma|wmma|swmmac|dot\d|cvt_", row["name"])]


@pytest.fixture(scope="module")
def judge(llvm22):
    return Judge(Setup(find_toolchain(llvm22)))


def test_each_builtin_of_the_seed_is_modelled_under_its_present_name(seed):
    assert len(seed) == 92
    for row in seed:
        status = row["status_clang22"]
        builtin = gfx_op(op_named(row["name"], 22)).builtin(22)
        present = status.split()[-1] if status.startswith("renamed") else row["name"]
        assert builtin.name == present
        assert (builtin.since is None) == (status == "removed")


def test_the_unchanged_builtins_have_the_seed_s_signatures(seed):
    for row in (row for row in seed if row["status_clang22"] == "unchanged"):
        op = gfx_op(op_named(row["name"], 22))
        expected = re.sub(r"__|const | (?=\*)", "", row["decoded_seed_signature"])
        passed = ", ".join(
            "imm " * hasattr(x, "value") + x.type.opencl.replace(" *", "*")
            for x in arguments(op, op.builtin(22))
        )
        results = op.signature().results
        returned = results[0].type.opencl + "2" * (len(results) == 2) if results else "void"
        assert f"{returned}({passed})" == expected, row["name"]


def test_clang_gives_a_verdict_on_each_builtin_of_the_seed(seed, judge):
    ops = [op_named(row["name"], 22) for row in seed if row["status_clang22"] != "removed"]
    by_target = {}
    for op in ops:
        target = next((t for t in GFX_TARGETS if not op.violations(t)), GFX_TARGETS[0])
        by_target.setdefault(target, []).append(Case(Program(op), target, Route(Language.CLANG)))
    for cases in by_target.values():
        for tried, judgement in zip(cases, judge.judge(Batch(cases, cases)), strict=True):
            found = judgement.complaint
            is_known = found and known_fault(
                tried, found.stage, 22, Symptom(found.kind, found.detail)
            )
            assert judgement.result is Result.PASSED or is_known, tried


@pytest.mark.parametrize("arch", ["gfx950", "gfx1030", "gfx1200", "gfx1250"])
def test_llvm_mc_agrees_with_the_model_but_for_the_recorded_disputes(arch, judge):
    target = next(target for target in GFX_TARGETS if target.arch.name == arch)
    ops = [op for family in OWN for op in family.ops + family.near_misses]
    route = Route(Language.AMDGCN)
    cases = [Case(Program(op), target, route) for op in ops if op.instructions(target)]
    for tried, judgement in zip(cases, judge.judge(Batch(cases, cases)), strict=True):
        is_recorded = judgement.dispute and not judgement.dispute.startswith("unexplained")
        assert judgement.result is Result.PASSED or is_recorded, tried


def test_each_float_test_has_the_number_that_llvm_gives_its_meaning():
    """The bits of an fcmp predicate accept equal, greater, less and unordered operands."""
    accepted = {"eq": 1, "gt": 2, "ge": 3, "lt": 4, "le": 5, "lg": 6, "o": 7, "u": 8}
    accepted |= {f"n{test}": 15 - bits for test, bits in accepted.items() if len(test) == 2}
    ops = [op for op in family_named("gfx-compare").ops if op.form.endswith("f32")]
    assert {op.form[:-4]: op.signature().immediates[0].value for op in ops} == accepted


@pytest.mark.parametrize(
    ("text", "fault"),
    [
        ("gfx-compare:form=lg_f64@gfx900", "amdgpu-fcmp-one-is-unordered"),
        ("gfx-permute:form=v_permlane64@gfx1100+wave64/gisel,flow=one_arm", "amdgpu-permlane-sunk"),
        ("gfx-split-barrier:step=wait@gfx1100", "amdgpu-ungated-intrinsics-crash"),
        ("gfx-bvh-intersect:node=64@gfx1250", "amdgpu-graphics-ops-on-gfx1250"),
        ("gfx-bvh-stack:form=plain,offset=65536@gfx1100/from=clang", "clang-control-immediates"),
        ("gfx-cache:form=s_dcache_inv_vol@gfx1030/from=clang", "clang-removed-cache-ops"),
        ("gfx-atomic:form=ds_fadd_f64@gfx1250/from=clang", "clang-atomics-gated-by-generation"),
    ],
)
def test_a_known_fault_is_found(text, fault, judge):
    found = judge.judge_one(case(text)).complaint
    assert recognize(judge.setup.toolchain, case(text), found).name == fault


def test_check_finds_the_one_gws_builtin_that_gfx12_is_offered(tmp_path, llvm22):
    scope = ["--family", "gfx-gws", "--gpu-arch", "gfx1201", "--wave", "32", "--from", "clang"]
    process, result = campaign(tmp_path, "check", "--llvm", llvm22, "-j1", *scope)
    [finding] = result["findings"]
    assert finding["subjects"] == ["__builtin_amdgcn_ds_gws_sema_release_all"]
    assert (finding["status"], process.returncode) == ("known", 0)
