"""`check` and `fuzz` on generated programs."""

import json
import re
from pathlib import Path

import pytest
from support import campaign, difftest, faulty, thorough

from difftest.engine.confirm import merge_by_instruction
from difftest.engine.findings import Tally
from difftest.engine.functions import Judged
from difftest.engine.setup import Setup
from difftest.generate.novelty import Novelty
from difftest.ir.trial import Plan
from difftest.machine.launch import Shape
from difftest.model.faults import Kind, Stage
from difftest.model.function import FunctionCase
from difftest.model.target import Target
from difftest.oracles.evidence import Complaint, Witness
from difftest.oracles.judgement import Judgement, Result
from difftest.programs.choices import Seeded
from difftest.programs.recipes import Program
from difftest.report.checkpoint import Checkpoint, SavedTally, read_checkpoint
from difftest.report.result import to_json
from difftest.toolchain.discovery import Toolchain
from difftest.validation.cases import Wishes, batches_of
from difftest.validation.commands import Command
from difftest.validation.rounds import plan_in, spelled
from difftest.validation.screening import ProgramBatch
from difftest.validation.verification import verifier_for

TARGET = Target.parse("sm_90+ptx83")
ON_TARGET = ["--gpu-arch=90", "--ptx=83"]
SUBTRACTS = """
define i32 @f(i32 %a, i32 %b, i32 %c) {
  %x = sub i32 %a, %b
  %y = mul i32 %x, %c
  %r = xor i32 %y, %a
  ret i32 %r
}"""


def new(result):
    return [x for x in result["findings"] if x["status"] == "new"]


def mutating(tmp_path, text, *options):
    (tmp_path / "corpus.ll").write_text(text)
    return campaign(tmp_path, "fuzz", "--corpus", tmp_path / "corpus.ll", *ON_TARGET, *options)


@pytest.fixture
def adding(llvm22, tmp_path):
    """An llc that adds where it should subtract."""
    change = "output = output.replace('sub.s32', 'add.s32')"
    return faulty(tmp_path, Path(llvm22, "llc"), after=change, mark="@f")


def test_a_planted_fault_is_one_finding_on_any_night(adding, llvm22, tmp_path):
    tools, baseline = (
        ["--llc", adding, "--llvm", llvm22, "--examples=5"],
        tmp_path / "baseline.toml",
    )
    process, result = mutating(
        tmp_path, SUBTRACTS, *tools, "--seed=1", "--baseline", baseline, "--update-baseline"
    )
    [finding] = result["findings"]
    assert (process.returncode, finding["kind"], finding["subjects"]) == (1, "wrong-code", ["sub"])
    assert finding["count"] > 1
    assert len(re.findall(r"^  %", Path(finding["repro"]).read_text(), re.M)) == 1
    for command in ("replay", "verify"):
        assert (
            difftest(command, finding["repro"], *tools[:4], "--out", tmp_path / "x").returncode == 1
        )

    process, later = mutating(tmp_path, SUBTRACTS, *tools, "--seed=2", "--baseline", baseline)
    assert (process.returncode, [x["id"] for x in later["findings"]]) == (0, [finding["id"]])

    _, mended = mutating(tmp_path, SUBTRACTS, *tools[2:], "--seed=2", "--baseline", baseline)
    assert [x["id"] for x in mended["fixed"]] == [finding["id"]]


def test_a_known_fault_hides_no_other_in_the_same_program(adding, llvm22, tmp_path):
    text = """
define i32 @f(i32 %a, i32 %b, float %c) {
  %bit = fptoui float %c to i1
  %x = zext i1 %bit to i32
  %y = sub i32 %a, %b
  %r = xor i32 %x, %y
  ret i32 %r
}"""
    _, result = mutating(
        tmp_path, text, "--llc", adding, "--llvm", llvm22, "--examples=3", "--seed=1"
    )
    assert ["sub"] in [x["subjects"] for x in new(result)]


@pytest.mark.parametrize(
    ("before", "kind"), [("os.abort()", "crash"), ("time.sleep(60)", "timeout")]
)
def test_a_tool_that_breaks_down_spares_the_rest_of_the_batch(before, kind, llvm22, tmp_path):
    llc = faulty(tmp_path, Path(llvm22, "llc"), on="llvm.ctpop", before=before, mark="@f")
    text = (
        SUBTRACTS
        + "\ndefine i32 @g(i32 %a) {\n  %r = call i32 @llvm.ctpop(i32 %a)\n  ret i32 %r\n}"
    )
    _, result = mutating(
        tmp_path, text, "--llc", llc, "--llvm", llvm22, "--examples=8", "--seed=3", "--timeout=1"
    )
    assert [(x["kind"], x["subjects"]) for x in result["findings"]] == [(kind, ["ctpop"])]
    assert result["counts"]["passed"]


def test_a_seed_gives_the_same_result_on_any_number_of_workers(llvm22, ptxas, tmp_path):
    argv = [
        "--family=ir-arithmetic",
        "--family=ir-control",
        "--examples=200",
        "--seed=5",
        "--llvm",
        llvm22,
    ]
    one, two = (campaign(tmp_path / x, "fuzz", *argv, x)[1] for x in ("-j1", "-j2"))
    assert one["executed"] > 190
    assert (one["map"], one["reached"], new(one)) == (two["map"], two["reached"], [])

    page = tmp_path / "page.html"
    assert difftest("report", tmp_path / "-j1/out", "--html", page).returncode == 0
    reached, others = re.findall(r"<dt>(?:Not r|R)eached</dt><dd><code>(.*?)<", page.read_text())[
        :2
    ]
    assert "s_setpc_b64" in reached.split()
    assert "v_sad_u8" in others.split()
    assert "v_minmax_i32" not in others.split()  # It came with RDNA3.


def test_check_finds_a_recorded_fault_again(llvm22, ptxas, tmp_path):
    process, result = campaign(
        tmp_path, "check", "--family=ir-globals", *ON_TARGET, "--llvm", llvm22
    )
    found = {x["id"]: x for x in result["findings"]}
    assert (process.returncode, [*result["map"]]) == (0, ["ir-globals"])
    assert found["nvptx-global-vector-padding"]["status"] == "known"


def test_fuzz_draws_a_fixed_share_by_default(llvm22, tmp_path):
    argv = ["--gpu-arch=gfx942", "--examples=30", "--seed=1", "--from=llvm", "--llvm", llvm22]
    _, result = campaign(tmp_path, "fuzz", *argv)
    rows = (row for name, row in result["map"].items() if name.startswith("ir-"))
    assert sum(count for row in rows for cell in row.values() for count in cell.values()) == 20


@pytest.mark.parametrize(
    ("argv", "message"),
    [
        (["gen", "--family=ir"], "only check and fuzz"),
        (["fuzz", "--family=ir", "--oracle=text"], "the execute oracle"),
        (["check", "--family=ir", "--from=ptx"], "widen one"),
        (["fuzz", "--corpus=missing.ll"], "missing.ll"),
        (["fuzz", "--corpus=broken.ll"], "broken.ll:1:"),
        (["fuzz", "--corpus=empty.ll"], "holds no function"),
    ],
)
def test_what_cannot_be_done_is_refused(argv, message, llvm22, tmp_path):
    (tmp_path / "broken.ll").write_text("define i32 @f( {")
    (tmp_path / "empty.ll").write_text("declare void @f()")
    process = difftest(*argv, cwd=tmp_path)
    assert (process.returncode, message in process.stderr) == (2, True), process.stderr


def failure(operation, code, lines=1):
    text = "; RUN: llc\n\n" + f"  %r = {operation} i32 %a\n" * lines
    complaint = Complaint(
        Kind.WRONG_CODE, Stage.LLC, operation, "", code, witness=Witness([operation], None, None)
    )
    return Judgement(
        Result.FAILED,
        complaint,
        was_executed=True,
        culprit=FunctionCase("ir-arithmetic", TARGET, text, operation),
    )


def batch_of(*pairs):
    """Each is an operation, and the instructions of its code. Those with `bad` fail."""
    programs = [Program("ir-arithmetic", "r", f"%r = {x} i32 %a") for x, _ in pairs]
    passed = Judgement(Result.PASSED, was_executed=True)
    judged = [
        Judged(
            [failure(x, f" {code} ", len(x)) if "bad" in code else passed],
            code.split(),
            frozenset(),
        )
        for x, code in pairs
    ]
    return ProgramBatch(TARGET, Command.for_target(TARGET), programs, False), judged


def test_findings_with_an_instruction_that_is_mostly_wrong_become_one():
    tally = Tally(Setup(Toolchain()))
    wrong = [("or", "bad"), ("sdiv", "add bad"), ("ctlz", "bad add"), ("mul", "add bad.other")]
    tally.add_programs(*batch_of(*wrong, *wrong[:1], *[("add", "add")] * 9))
    merge_by_instruction(tally)
    assert {x.complaint.cause: x.count for x in tally.findings.values()} == {"or": 4, "mul": 1}


def test_a_checkpoint_keeps_a_reduced_function(tmp_path):
    tally, path = Tally(Setup(Toolchain())), tmp_path / "checkpoint.json"
    tally.add_programs(*batch_of(("or", "bad"), ("add", "add")))
    path.write_text(to_json(Checkpoint(key="", seed=1, tallies=[SavedTally.of(tally, 0)])))
    restored = read_checkpoint(path).tallies[0].restore(tally.setup)
    [before], [after] = tally.findings.values(), restored.findings.values()
    assert (after.case, after.complaint.witness.operations) == (before.case, ["or"])
    assert (restored.reached, restored.spoiled) == (tally.reached, tally.spoiled)


def test_steering_thins_out_what_keeps_failing_and_favours_what_is_new():
    novelty, choices = Novelty({"r": 1, "unseen": 1}), Seeded("1")
    novelty.learn(*batch_of(*[("frem", "bad"), ("add", "add")] * 50))

    def kept(operation):
        program = Program("", "r", f"%r = {operation} i32 %a")
        route = frozenset(re.findall(r"[a-z][\w-]*", str(Command.for_target(TARGET))))
        return sum(novelty.keeps(choices, program, route) for _ in range(3000))

    assert 0 < kept("frem") < 100
    assert kept("add") == 3000
    stale, total = novelty.odds(["r", "unseen"])
    assert total - stale > 2 * stale


@thorough
def test_the_whole_enumeration_has_nothing_new(llvm22, ptxas, tmp_path):
    process = difftest("check", "--family=ir", "--llvm", llvm22, "--out", tmp_path, "--json=-")
    assert (process.returncode, new(json.loads(process.stdout))) == (0, [])


def test_a_reproducer_names_a_round_that_verify_adds(llvm22):
    plan = Plan(Shape.of(5, 32), 1000, seed=7, is_sparse=True)
    text = f"; RUN: {Command.for_target(TARGET).run_line}\n{spelled(plan)}\n{SUBTRACTS}"
    assert plan_in(text) == plan

    def inputs(source):
        verifier = verifier_for(llvm22, None)
        [batch] = batches_of(source, "f.ll", Wishes(), verifier.tools)
        return verifier(batch)[0].verdict.inputs

    assert 0 < inputs(text) - inputs(text.replace("ROUND", "")) <= 5 * 32
