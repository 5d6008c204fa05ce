"""Processors that llc has and the model lacks."""

from dataclasses import replace

import pytest
from support import campaign, difftest, faulty, llvm_tool, thorough

from difftest.backends.amdgpu.backend import AMDGPU
from difftest.engine.run import run
from difftest.engine.setup import Setup
from difftest.generate.probe import Probing
from difftest.model.probe import Probe
from difftest.model.target import Backend, parse_any_target
from difftest.probe.intrinsics import read_catalog
from difftest.probe.plan import ProbePlan
from difftest.report.checkpoint import SavedTally
from difftest.toolchain.discovery import find_toolchain
from difftest.validation.cases import Wishes
from difftest.validation.judge import Passed
from difftest.validation.verification import verifier_for, verify_sources

FUNCTIONS = """
define i32 @sum(i32 %a, i32 %b) {
  %c = add i32 %a, %b
  ret i32 %c
}
define i32 @block() {
  %id = call i32 @llvm.amdgcn.workgroup.id.x()
  ret i32 %id
}
"""


@pytest.mark.parametrize(
    ("id", "stand_ins"),
    [
        ("gfx940+wave64", "gfx942+wave64"),
        ("gfx1170+wave64", "gfx1154+wave64 gfx1200+wave64"),
        ("gfx1310+wave32", "gfx1251+wave32 gfx1201+wave32"),
        ("gfx803+wave64", ""),
        ("sm_130+ptx100", "sm_121+ptx95"),
    ],
)
def test_the_nearest_generations_stand_in(id, stand_ins):
    target = parse_any_target(id)
    assert (str(target), target.is_modelled) == (id, False)
    assert " ".join(map(str, Backend.of(target).stand_ins(target))) == stand_ins


def test_code_is_judged_only_where_two_generations_agree(llvm22, tmp_path):
    """This gfx1170 is a gfx1200, which unlike RDNA3.5 has a block's id in a ttmp register."""
    before = "argv = [x.replace('gfx1170', 'gfx1200') for x in argv]"

    def endings(after):
        llc = faulty(tmp_path, llvm_tool("llc"), before=before, after=after, mark="")
        verifier = replace(verifier_for(llvm22, str(llc), 10), reduces=False, blames=False)
        verifier = replace(verifier, toolchain=replace(verifier.toolchain, assemblers=()))
        wishes = Wishes(parse_any_target("gfx1170+wave32"))
        return verify_sources([("", FUNCTIONS)], wishes, verifier)

    right, block = endings("pass")
    assert isinstance(right.verdict, Passed)
    assert any("ran as on gfx1154 and gfx1200" in gap for gap in right.gaps)
    assert (
        block.verdict.reason == "gfx1170 has no model, and gfx1154 and gfx1200 differ on its code"
    )
    wrong, _ = endings("output = output.replace('v_add_nc', 'v_sub_nc')")
    assert [report.fault.kind for report in wrong.reports] == ["wrong-code"]


@thorough
def test_a_line_that_every_function_has_is_one_fault_and_hides_no_other(llvm22, tmp_path):
    after = (
        "output = output.replace('\\ts_setpc', '\\ts_odd 0\\n\\ts_setpc').replace('v_sad', 'v_')"
    )
    tools = find_toolchain(llvm22)
    llc = replace(tools.llc, path=str(faulty(tmp_path, tools.llc.path, after=after)), library=None)
    setup = Setup(replace(tools, llc=llc), catalog=read_catalog(tools.llc))
    declarations = [setup.catalog[f"llvm.amdgcn.{name}"] for name in ("lerp", "sad.u8")]
    *_, finished = run(Probing(setup, ProbePlan.of(declarations, AMDGPU.without_model("gfx803"))))
    findings = finished.tally.findings
    subjects = {x.complaint.topic: len(x.subjects) for x in findings.values()}
    assert subjects == {"prologue": 2, "v-u8": 1}

    restored = SavedTally.of(finished.tally, 0).restore(setup)
    assert restored.map == finished.tally.map
    assert all(Probe.parse(str(x.case)) == x.case for x in findings.values())


@thorough
def test_check_probes_a_family_and_says_that_it_did_no_more(llvm19, tmp_path):
    argv = "--llvm", llvm19, "--gpu-arch", "gfx940", "--intrinsic", "amdgcn.sad.u8"
    process, result = campaign(tmp_path, "check", *argv)
    assert (process.returncode, result["covered"]) == (0, ["llvm.amdgcn.sad.u8"])
    assert [x["command"] for x in result["runs"]] == ["probe"]
    assert "the families' rules and results: gfx940 has no model" in result["gaps"]


@thorough
def test_fuzz_runs_ordinary_programs(llvm19, tmp_path):
    argv = "--llvm", llvm19, "--gpu-arch", "gfx941", "--examples", "100", "--seed", "1"
    _, result = campaign(tmp_path, "fuzz", *argv)
    assert result["executed"] > 80
    assert all(family.startswith("ir-") for family in result["map"])


def test_a_run_lists_the_processors_that_it_left_out(llvm19, tmp_path):
    process, result = campaign(tmp_path, "probe", "--llvm", llvm19, "--wave=64", "amdgcn.s.getpc")
    assert result["unmodelled"] == ["gfx940", "gfx941"]
    assert "Left out, with no model: gfx940, gfx941." in process.stderr


@pytest.mark.parametrize(
    ("argv", "message"),
    [
        ("probe lerp --gpu-arch gfx1104", "has no gfx1104; the nearest that it has is gfx1103"),
        ("probe lerp --gpu-arch gfx11000", "unknown processor 'gfx11000'; the nearest is gfx1100"),
        pytest.param(
            "fuzz --gpu-arch gfx803 --from amdgcn",
            "gfx803 has no model, and is tested only from IR",
            marks=thorough,
        ),
    ],
)
def test_what_cannot_be_tested_is_refused_at_once(llvm22, tmp_path, argv, message):
    process = difftest(*argv.split(), "--llvm", llvm22, cwd=tmp_path)
    assert (process.returncode, process.stderr.count("\n")) == (2, 1)
    assert message in process.stderr
