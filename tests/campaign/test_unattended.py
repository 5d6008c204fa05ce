"""Runs that nobody watches: killed, out of disk, in each other's way, and night after night."""

import json
import resource
import signal
import subprocess
import tomllib
from contextlib import contextmanager
from pathlib import Path

import pytest
from nights import AWKWARD, HIT, MISCOMPILE, NARROW, SIMPLEST, invoke, stored
from support import DIFFTEST, difftest, faulty, llvm_tool, need, wait_for

from difftest.engine.judge import Judge
from difftest.files import lock
from difftest.generate.steering import Steering

TWO_TARGETS = [flag for flag in NARROW if flag != "--ptx=78"]


@pytest.fixture
def out(tmp_path):
    return tmp_path / AWKWARD


@pytest.fixture
def broken(llc, tmp_path):
    return f"--llc={faulty(tmp_path, llc, on=HIT, after=MISCOMPILE)}"


def stalling(directory, llc, when):
    """An llc that miscompiles, and that waits on some inputs while the file `gate` exists."""
    gate, waiting = directory / "gate", directory / "waiting"
    gate.touch()
    stall = (
        f"while {when} and os.path.exists({str(gate)!r}): "
        f"open({str(waiting)!r}, 'w'); time.sleep(0.05)"
    )
    return faulty(directory, llc, before=stall, after=MISCOMPILE), gate, waiting


@contextmanager
def killed_in_the_end(*argv):
    with subprocess.Popen([*DIFFTEST, *map(str, argv)], stderr=subprocess.DEVNULL) as process:
        try:
            yield
        finally:
            process.kill()
    assert process.returncode == -signal.SIGKILL


def test_a_killed_check_carries_on_to_the_same_result(llc, out, tmp_path):
    tool, gate, waiting = stalling(tmp_path, llc, "'-mattr=+ptx78' not in argv")
    command = ["check", *TWO_TARGETS, f"--llc={tool}", "--timeout=600", "--out", out]
    with killed_in_the_end(*command):
        wait_for(waiting.exists)
    gate.unlink()
    part = stored(out)
    [finding] = part["findings"]
    assert SIMPLEST in Path(finding["repro"]).read_text()
    assert "check has not finished" in invoke("report", out).stdout

    assert f"carrying on after {part['counts']['cases']} cases" in invoke(*command).stderr
    resumed = stored(out)
    assert "carrying on" not in invoke(*command).stderr
    assert resumed == stored(out)
    assert resumed["findings"][0]["count"] > finding["count"]


def test_a_killed_fuzz_keeps_its_seed_and_spends_the_rest(llc, out, tmp_path):
    tool, gate, waiting = stalling(
        tmp_path, llc, f"'repro' in open({str(out / 'result.json')!r}).read()"
    )
    tool.write_text(tool.read_text().replace("'x2.trans', 'x2'", "'stmatrix.s', 'stmatrix.'"))
    command = ["fuzz", *NARROW, f"--llc={tool}", "--timeout=600", "--examples=6", "--out", out]
    with killed_in_the_end(*command):
        wait_for(waiting.exists)
    gate.unlink()
    part = stored(out)
    assert "carrying on" in invoke(*command).stderr
    whole = stored(out)
    assert (whole["seed"], whole["counts"]["cases"]) == (part["seed"], 6)
    assert {x["id"] for x in whole["findings"]} >= {x["id"] for x in part["findings"]} != set()
    assert not (out / "checkpoint.json").exists()


@pytest.mark.parametrize("follows_another", [False, True])
def test_a_run_killed_in_its_first_batch_is_not_green(follows_another, llc, out, tmp_path):
    if follows_another:
        assert invoke("check", *NARROW, f"--llc={llc}", "--out", out).status == 0
    tool, gate, waiting = stalling(tmp_path, llc, "True")
    with killed_in_the_end("check", *NARROW, f"--llc={tool}", "--timeout=600", "--out", out):
        wait_for(waiting.exists)
    gate.unlink()
    status, _, message = invoke("report", out)
    assert (status, "check has not finished" in message) == (2, True)


def test_a_full_disk_stops_the_run_and_loses_nothing(broken, llvm22, out):
    """A limit on the size of files stands in for it. That would gag the embedded LLVM too."""
    command = ["check", *NARROW, broken, "--out", out]
    invoke(*command)
    before = {path.name: path.read_bytes() for path in out.iterdir()}
    full = difftest(
        *command, preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (1000, 1000))
    )
    assert full.returncode == 2
    assert full.stderr.endswith("make room, and run the same command again\n")
    assert {p.name: p.read_bytes() for p in out.iterdir() if p.name != "checkpoint.json"} == before
    assert SIMPLEST in invoke(*command).stdout


def test_a_report_that_cannot_be_written_costs_no_case(broken, out):
    need(Path("/dev/full").exists(), "/dev/full")
    command = ["check", *NARROW, broken, "--out", out]
    assert "No space left on device" in invoke(*command, "--junit=/dev/full").stderr
    cases = stored(out)["counts"]["cases"]
    assert f"carrying on after {cases} cases" in invoke(*command).stderr


def test_a_log_on_a_full_disk_is_not_taken_for_findings():
    need(Path("/dev/full").exists(), "/dev/full")
    with Path("/dev/full").open("w") as log:
        assert subprocess.run([*DIFFTEST, "report", "/no/such"], stderr=log).returncode == 2


def test_a_rebuilt_compiler_starts_anew(broken, out):
    command = ["check", *NARROW, broken, "--out", out]
    invoke(*command, "--junit=/dev/full")
    with Path(broken.removeprefix("--llc=")).open("a") as tool:
        tool.write("# rebuilt\n")
    assert "starting anew" in invoke(*command).stderr


def test_a_second_run_leaves_the_first_its_files(broken, any_llvm, out):
    invoke("check", *NARROW, "--llvm", any_llvm, "--out", out)
    first = stored(out)
    with lock(out / ".lock", wait=False):
        second = invoke("check", *NARROW, broken, "--out", out)
    assert f"writes to {out / 'run-2'}" in second.stderr
    assert stored(out) == first
    merged = json.loads(invoke("report", out, "--json=-").stdout)
    assert merged["counts"]["cases"] == 2 * first["counts"]["cases"]
    assert invoke("replay", merged["findings"][0]["id"], broken, "--out", out).status == 1

    invoke("check", *NARROW, "--llvm", any_llvm, "--out", out)
    assert invoke("report", out).status == 0
    assert (out / "run-2/superseded.json").exists()


def test_a_truncated_result(broken, out):
    invoke("check", *NARROW, broken, "--out", out)
    [finding] = stored(out)["findings"]
    stump = (out / "result.json").read_text()[:300]
    (out / "result.json").write_text(stump)
    refusal = invoke("report", out)
    assert (refusal.status, refusal.stdout) == (2, "")
    assert "result.json is cut short" in refusal.stderr

    assert invoke("fuzz", *NARROW, broken, "--examples=1", "--seed=0", "--out", out).status == 1
    assert [x["case"] for x in stored(out)["findings"] if x["id"] == finding["id"]] == [SIMPLEST]
    assert (out / "result.json.damaged-1").read_text() == stump


@pytest.mark.parametrize(
    ("name", "key"), [("result.json", "schema"), ("checkpoint.json", "format")]
)
def test_a_later_releases_file_is_left_alone(name, key, broken, out):
    out.mkdir()
    (out / name).write_text(text := json.dumps({key: 2}))
    status, _, message = invoke("check", *NARROW, broken, "--out", out)
    assert (status, (out / name).read_text()) == (2, text)
    assert f"has {key} 2, and this reads 1; upgrade difftest" in message


def test_a_finding_is_new_then_known_then_fixed_then_new(broken, any_llvm, ptxas, out, tmp_path):
    baseline = tmp_path / "the team's baseline.toml"

    def night(tool):
        flags = ["--out", out, "--baseline", baseline, "--update-baseline"]
        outcome, result = invoke("check", *NARROW, tool, *flags), stored(out)
        return outcome.status, [x["status"] for x in result["findings"]], len(result["fixed"])

    assert night(broken) == (1, ["new"], 0)
    baseline.write_text(baseline.read_text().replace('link = ""', 'link = "https://t.example/1"'))
    assert night(broken) == (0, ["known"], 0)
    assert stored(out)["findings"][0]["link"] == "https://t.example/1"
    assert night(f"--llvm={any_llvm}") == (0, [], 1)
    assert night(f"--llvm={any_llvm}") == (0, [], 0)
    assert night(broken) == (1, ["new"], 0)
    [entry] = tomllib.loads(baseline.read_text())["finding"].values()
    assert (entry["link"], "fixed" in entry) == ("https://t.example/1", False)


@pytest.fixture
def baseline(broken, out, tmp_path):
    path = tmp_path / "baseline.toml"
    invoke("check", *NARROW, broken, "--out", out, "--baseline", path, "--update-baseline")
    return f"--baseline={path}"


def test_what_was_not_run_or_not_looked_at_is_not_fixed(baseline, broken, any_llvm, out):
    elsewhere = ["--family=stmatrix", "--gpu-arch=90", "--ptx=80", "--from=llvm", "-j1"]
    invoke("check", *elsewhere, "--oracle=text", "--llvm", any_llvm, baseline, "--out", out)
    assert (stored(out)["fixed"], stored(out)["findings"]) == ([], [])
    blind = [flag.replace("=text", "=verdict") for flag in NARROW]
    assert (
        "is fixed: its case fails" in invoke("check", *blind, broken, baseline, "--out", out).stdout
    )
    assert (stored(out)["fixed"], stored(out)["flaky"]) == ([], [])


def test_what_fails_now_and_then_is_flaky(baseline, llc, out, tmp_path):
    calls = str(tmp_path / "calls")
    count = f"print(file=open({calls!r}, 'a'), end='.', flush=True)"
    second = f"{MISCOMPILE} if os.path.getsize({calls!r}) == 3 else output"
    tool = faulty(tmp_path, llc, on=HIT, before=count, after=second)
    status, summary, _ = invoke("check", *NARROW, f"--llc={tool}", baseline, "--out", out)
    assert (status, stored(out)["fixed"], stored(out)["findings"]) == (0, [], [])
    assert [x["case"] for x in stored(out)["flaky"]] == [SIMPLEST]
    assert summary.startswith("FLAKY stmatrix-wrong-code-")


def test_fuzz_says_once_that_last_nights_finding_is_fixed(baseline, any_llvm, out, monkeypatch):
    monkeypatch.setenv("CI", "true")
    nights = []
    for _ in range(2):
        assert invoke("fuzz", *NARROW, "--llvm", any_llvm, "--examples=2", "--out", out).status == 0
        nights.append(stored(out))
    assert [[fix["cases"] for fix in night["fixed"]] for night in nights] == [[[SIMPLEST]], []]
    assert nights[0]["seed"] != nights[1]["seed"]


@pytest.mark.parametrize(
    ("kind", "fault"),
    [("crash", "os.kill(os.getpid(), signal.SIGSEGV)"), ("timeout", "time.sleep(600)")],
)
def test_fuzz_goes_on_past_a_crash_or_a_hang(kind, fault, llc, out, tmp_path):
    tool = faulty(tmp_path, llc, on=r"x1\.b16", before=fault)
    flags = [f"--llc={tool}", "--timeout=2", "--examples=6", "--seed=1", "--out", out]
    assert invoke("fuzz", *NARROW, *flags).status == 1
    result = stored(out)
    assert [finding["kind"] for finding in result["findings"]] == [kind]
    assert result["counts"]["cases"] == 6 > result["counts"]["failed"]


def test_fuzz_ends_though_the_compiler_never_answers(llc, out, tmp_path):
    tool = faulty(tmp_path, llc, before="time.sleep(600)")
    flags = [f"--llc={tool}", "--timeout=0.3", "--time=0.1s", "--examples=200", "--out", out]
    status, _, message = invoke("fuzz", *NARROW, *flags)
    assert status == 2
    assert message.endswith("the time ran out while a tool was busy\n")


def test_a_long_fuzz_judges_rounds_together_and_still_shrinks(llc, out, tmp_path, monkeypatch):
    monkeypatch.setattr("difftest.generate.fuzz.ROUND_SIZE", 4)
    groups, learn = [], Steering.learn
    monkeypatch.setattr(Steering, "learn", lambda self, x: groups.append(len(x)) or learn(self, x))
    tool = faulty(tmp_path, llc, on=HIT, after=MISCOMPILE)
    invoke("fuzz", *NARROW, f"--llc={tool}", "--examples=41", "--seed=1", "--out", out)
    assert groups[0] <= 4 < max(groups)
    assert sum(groups) == stored(out)["counts"]["cases"] == 41
    assert [finding["case"] for finding in stored(out)["findings"]] == [SIMPLEST]


def test_the_shards_of_fuzz_share_the_examples_and_no_op(any_llvm, out, monkeypatch):
    judged, judge = [], Judge.judge
    monkeypatch.setattr(Judge, "judge", lambda self, x: judged.append(x.cases) or judge(self, x))
    ops = []
    for shard in ("1/2", "2/2"):
        flags = ["--examples=41", "--seed=1", "--shard", shard, "--out", out / shard[0]]
        invoke("fuzz", *NARROW, "--llvm", any_llvm, *flags)
        ops.append({case.op for cases in judged for case in cases})
        judged.clear()
    assert not ops[0] & ops[1]
    assert all(ops)
    assert {op.num for op in ops[0] | ops[1]} == {1, 2, 4}
    assert json.loads(invoke("report", *out.iterdir(), "--json=-").stdout)["counts"]["cases"] == 41


def test_the_shards_of_check_merge_into_the_whole(broken, out):
    for shard in ("1/1", "1/2", "2/2"):
        invoke("check", *NARROW, broken, "--shard", shard, "--out", out / shard[::2])
    merged = json.loads(invoke("report", out / "12", out / "22", "--json=-").stdout)
    whole = stored(out / "11")
    for result in (merged, whole):
        del result["runs"], result["findings"][0]["repro"]
    assert merged == whole


def test_fuzz_executes_amdgpu_too(llvm22, out):
    flags = ["--family=dot", "--oracle=execute", "--examples=5", "--seed=1", "-j1", "--out", out]
    assert invoke("fuzz", *flags, "--llvm", llvm22).status == 0
    assert stored(out)["counts"]["passed"]


def test_a_finding_says_which_versions_have_it(llvm19, llvm22, out):
    need(llvm_tool("opt", 19), "opt 19")
    flags = ["--family=ldmatrix", "--gpu-arch=75", "--ptx=70", "--oracle=convergence", "-j1"]
    invoke("check", *flags, "--from=llvm", "--llvm=22", "--llvm=19", "--out", out)
    [finding] = stored(out)["findings"]
    has_it = {version[:2]: answer for version, answer in finding["versions"].items()}
    assert (finding["id"], has_it) == ("ldmatrix-duplicated", {"22": False, "19": True})
    assert "Seen with llc 19." in Path(finding["repro"]).read_text()


def test_a_killed_probe_carries_on_to_the_same_result(llvm22, llc, ptxas, out, tmp_path):
    """Each back end's intrinsics are a batch, and NVPTX's comes first."""
    tool, gate, waiting = stalling(tmp_path, llc, "'amdgcn' in source")
    tool.write_text(tool.read_text().replace("'x2.trans', 'x2'", "'membar.cta', 'membar.x'"))
    names = ["nvvm.membar.cta", "amdgcn.s.sleep"]
    command = ["probe", *names, f"--llc={tool}", f"--llvm={llvm22}", "--timeout=600", "-j1"]
    with killed_in_the_end(*command, "--out", out):
        wait_for(waiting.exists)
    gate.unlink()
    part = stored(out)
    assert [x["kind"] for x in part["findings"]] == ["bad-output"]
    assert (
        f"carrying on after {part['counts']['cases']} cases"
        in invoke(*command, "--out", out).stderr
    )
    resumed = stored(out)
    assert "carrying on" not in invoke(*command, "--out", out).stderr
    assert resumed == stored(out)
    assert {row["call"].split(".")[1] for row in resumed["table"]} == {"nvvm", "amdgcn"}


def test_another_command_leaves_an_unfinished_run_its_checkpoint(llc, out, tmp_path):
    tool, gate, waiting = stalling(tmp_path, llc, "'-mattr=+ptx78' not in argv")
    command = ["check", *TWO_TARGETS, f"--llc={tool}", "--timeout=600", "--out", out]
    with killed_in_the_end(*command):
        wait_for(waiting.exists)
    gate.unlink()
    done = stored(out)["counts"]["cases"]
    invoke("fuzz", *NARROW, f"--llc={llc}", "--examples=2", "--out", out)
    assert f"carrying on after {done} cases" in invoke(*command).stderr
    assert not [*out.glob("checkpoint*")]
