"""Failures that are easy to lose: in a module, only once, or dressed as a refusal."""

from pathlib import Path

import pytest
from nights import HIT, MISCOMPILE, NARROW, SEGFAULT, SIMPLEST, STMATRIX, check, invoke
from support import case, faulty, lit

TWO_FUNCTIONS = r"(?s)define .*define "
ILLEGAL = ["--family=stmatrix", "--gpu-arch=89", "--ptx=78", "--from=llvm", "-j1"]


def once(tmp_path, fault):
    marker = str(tmp_path / "struck")
    return f"if not os.path.exists({marker!r}): open({marker!r}, 'w'); {fault}"


@pytest.mark.parametrize(
    ("kind", "fault"), [("crash", {"before": SEGFAULT}), ("wrong-code", {"after": MISCOMPILE})]
)
def test_a_fault_that_takes_two_functions_is_reduced_to_two(kind, fault, llc, tmp_path):
    tool = faulty(tmp_path, llc, on=TWO_FUNCTIONS, **fault)
    outcome, result = check(tmp_path, *NARROW, "--llc", tool)
    [finding] = result["findings"]
    assert (outcome.status, finding["kind"], result["flaky"]) == (1, kind, [])
    assert len(case(finding["case"]).module) == 2

    assert Path(finding["repro"]).read_text().count("\ndefine ") == 2
    for program, status, code in ((tool, 1, "FAIL"), (llc, 0, "PASS")):
        assert invoke("replay", finding["repro"], "--llc", program).status == status
        assert set(lit(finding["repro"], f"--param=llc={program}").values()) == {code}


@pytest.mark.parametrize(
    ("kind", "when", "fault"), [("crash", "before", SEGFAULT), ("wrong-code", "after", MISCOMPILE)]
)
def test_a_failure_that_does_not_recur_still_fails_the_run(kind, when, fault, llc, tmp_path):
    tool = faulty(tmp_path, llc, on=HIT, **{when: once(tmp_path, fault)})
    outcome, result = check(tmp_path, *NARROW, "--llc", tool)
    assert (outcome.status, result["findings"]) == (1, [])
    assert [finding["kind"] for finding in result["flaky"]] == [kind]
    assert invoke("report", tmp_path / "out").status == 1


def test_a_single_timeout_does_not(llc, tmp_path):
    tool = faulty(tmp_path, llc, on=HIT, before=once(tmp_path, "time.sleep(600)"))
    outcome, result = check(tmp_path, *NARROW, "--llc", tool, "--timeout=3")
    assert (outcome.status, result["counts"]["failed"], (tmp_path / "struck").exists()) == (
        0,
        0,
        True,
    )


@pytest.mark.parametrize(
    "report",
    [
        "==7==ERROR: AddressSanitizer: heap-use-after-free on address 0x6020 at pc 0x55",
        "/src/NVPTXISelLowering.cpp:12:3: runtime error: shift exponent 64 is too large",
    ],
)
@pytest.mark.parametrize("flags", [ILLEGAL, STMATRIX], ids=["refused", "compiled"])
def test_a_sanitizers_report_is_a_crash(report, flags, llc, tmp_path):
    tool = faulty(tmp_path, llc, on=HIT, after=f"print({report!r}, file=sys.stderr)")
    outcome, result = check(tmp_path, *flags, "--oracle=verdict", "--llc", tool)
    [finding] = result["findings"]
    assert (outcome.status, finding["kind"]) == (1, "crash")
    assert "heap-use-after-free" in finding["summary"] or "shift exponent" in finding["summary"]


def test_an_unreachable_is_named_by_its_message_and_not_by_its_path(llc, tmp_path):
    def found(message, place):
        text = f"{message}\nUNREACHABLE executed at {place}!"
        tool = faulty(tmp_path, llc, on=HIT, before=f"print({text!r}, file=sys.stderr); os.abort()")
        [finding] = check(tmp_path, *NARROW, "--llc", tool)[1]["findings"]
        assert message in finding["summary"]
        return finding["id"]

    first = found("Unknown layout", "/home/ann/llvm/NVPTXISelDAGToDAG.cpp:10")
    assert found("Unknown layout", "/ci/build-7/NVPTXISelDAGToDAG.cpp:12") == first
    assert found("Unknown shape", "/home/ann/llvm/NVPTXISelDAGToDAG.cpp:10") != first


def test_a_function_that_cannot_be_read_costs_no_other(llc, tmp_path):
    after = r"output = re.sub(r'\.func(?=[^\n]*x2_trans)', '.fnuc', output)"
    _, sound = check(tmp_path, *NARROW, "--llc", llc)
    outcome, result = check(tmp_path, *NARROW, "--llc", faulty(tmp_path, llc, after=after))
    assert (outcome.status, [finding["case"] for finding in result["findings"]]) == (1, [SIMPLEST])
    assert result["counts"]["unsupported"] == sound["counts"]["unsupported"]
    assert result["counts"]["passed"] > sound["counts"]["passed"] / 2


def test_a_warning_about_something_else_is_no_finding(llc, tmp_path):
    tool = faulty(tmp_path, llc, after="print('warning: the cache is full', file=sys.stderr)")
    outcome, result = check(tmp_path, *STMATRIX, "--llc", tool)
    assert (outcome.status, result["findings"]) == (0, [])


def test_a_flood_of_output_is_a_crash(llc, tmp_path):
    tool = faulty(tmp_path, llc, before="while True: print('x' * 2**20)")
    outcome = invoke("replay", SIMPLEST, "--llc", tool)
    assert (outcome.status, "over 64 MiB of output" in outcome.stdout) == (1, True)
