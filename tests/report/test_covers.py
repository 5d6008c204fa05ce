"""An entry of a baseline covers the cases that share its cause, and no others."""

import tomllib

import pytest
from nights import NARROW, SEGFAULT, check, invoke
from support import faulty

X4_TRANS = r"x4\.trans"
FIRST_RELEASE = """\
format = 1

[finding.{id}]
case = "stmatrix:shape=m8n8,num=4,type=b16,trans@sm_90+ptx78"
kind = "crash"
stage = "llc"
link = ""
reason = "Ours."
"""


@pytest.fixture
def night(llc, tmp_path):
    def run(on, *flags, fault=SEGFAULT):
        tool = faulty(tmp_path, llc, on=on, before=fault)
        baseline = tmp_path / "baseline.toml"
        outcome, result = check(tmp_path, *NARROW, "--llc", tool, "--baseline", baseline, *flags)
        return outcome.status, result["findings"]

    return run


def test_a_crash_that_spreads_is_new_until_it_is_taken_in(night, tmp_path):
    assert night(X4_TRANS, "--update-baseline")[0] == 1
    [entry] = tomllib.loads((tmp_path / "baseline.toml").read_text())["finding"].values()
    assert entry["covers"].startswith("num=3|4,trans=yes")  # No legal op has 3.
    assert night(X4_TRANS)[0] == 0

    status, [finding] = night(".")
    assert (status, finding["status"], finding["spread"]) == (1, "new", "num=1|2,trans=no")
    assert night("x4", "--update-baseline")[0] == 1
    assert (night("x4")[0], night(X4_TRANS)[0], night(".")[0]) == (0, 0, 1)


def test_the_same_fault_is_known_on_a_target_that_was_not_tried(night):
    night(X4_TRANS, "--update-baseline")
    status, [finding] = night(X4_TRANS, "--gpu-arch=100", "--ptx=86")
    assert (status, finding["status"]) == (0, "known")


def test_report_sees_the_spread_too(night, tmp_path):
    night(X4_TRANS, "--update-baseline")
    night(".")
    assert invoke("report", tmp_path / "out", "--baseline", tmp_path / "baseline.toml").status == 1


def test_an_entry_without_covers_holds_for_what_it_was_written_for(night, tmp_path):
    (tmp_path / "baseline.toml").write_text(FIRST_RELEASE.format(id="stmatrix-crash-75adb8a3"))
    assert (night(X4_TRANS)[0], night(".")[0]) == (0, 1)


def test_so_does_one_whose_id_was_made_from_a_source_path(night, tmp_path):
    (tmp_path / "baseline.toml").write_text(FIRST_RELEASE.format(id="stmatrix-crash-5fac3549"))
    text = "Bad layout\nUNREACHABLE executed at /src/llvm/NVPTXISelDAGToDAG.cpp:10!"
    status, [finding] = night(X4_TRANS, fault=f"print({text!r}, file=sys.stderr); os.abort()")
    assert (status, finding["reason"]) == (0, "Ours.")


def test_an_update_keeps_the_mode_of_the_file(night, tmp_path):
    (path := tmp_path / "baseline.toml").write_text("format = 1\n")
    path.chmod(0o664)
    night(X4_TRANS, "--update-baseline")
    assert (path.stat().st_mode & 0o777, "covers" in path.read_text()) == (0o664, True)
