"""The examples of docs/findings.md, the script for cron, and the workflow."""

import os
import re
import shlex
import shutil
import sys

import pytest
from nights import AWKWARD, HIT, MISCOMPILE, NARROW, SIMPLEST, invoke, stored
from support import DIFFTEST, ROOT, faulty, run

from difftest.report import baseline, issue, result

PAGE = (ROOT / "docs/findings.md").read_text()


def blocks(language):
    return re.findall(rf"```{language}\n(.*?)```", PAGE, re.S)


@pytest.mark.parametrize("example", blocks("sh"), ids=lambda text: "-".join(text.split()[:3]))
def test_the_examples(example, llvm19, llvm22, tmp_path, monkeypatch):
    """As they are written, but that a campaign over all families is cut down to a few cases."""
    monkeypatch.chdir(tmp_path)
    for line in example.replace("$BUILD", llvm22).splitlines():
        program, *words = shlex.split(line)
        if program == "pytest":
            words[0] += f" {shlex.join(NARROW)}"
            plugins = {"PYTEST_PLUGINS": "difftest.pytest_plugin,xdist.plugin"}
            environment = os.environ | plugins | {"PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"}
            assert "2 passed" in run(sys.executable, "-m", "pytest", *words, env=environment).stdout
            assert len(stored("sweep")["runs"]) == 2
            continue
        if "--shard" in words:  # Only a run with --time starts a worker, and one of those will do.
            del words[words.index("--time") : words.index("--time") + 2]
        outcome = invoke(*words, *([*NARROW, "--examples=4"] if words[0] == "fuzz" else []))
        assert outcome.status == 0, outcome.stderr
        if words.count("--llvm") == 2:
            assert re.search(re.sub(r"\.\d", r"\\.\\d+", blocks("text")[0]), outcome.stdout)


def test_the_baselines(tmp_path):
    (tmp_path / "baseline.toml").write_text(blocks("toml")[0])
    [entry] = baseline.Baseline.read(tmp_path / "baseline.toml").entries.values()
    assert entry.case == SIMPLEST
    baseline.Baseline.read(ROOT / ".github/baseline.toml")


def test_the_stated_limits():
    limits = [int(number) * 2**20 for number in re.findall(r"\| (\d+) MiB", PAGE)]
    assert limits == [baseline.MAX_BYTES, result.MAX_BYTES, issue.MAX_REPRODUCER_BYTES]


def night(directory, program, *options):
    """scripts/nightly, with `program` in front of difftest."""
    wrapper = directory / "our difftest"
    wrapper.write_text(f'#!/bin/sh\n{program}\nexec {shlex.join(DIFFTEST)} "$@"\n')
    wrapper.chmod(0o755)
    environment = os.environ | {"DIFFTEST": str(wrapper)}
    return run(ROOT / "scripts/nightly", directory / AWKWARD, *options, env=environment)


def test_cron_hears_only_of_what_is_new(llc, tmp_path):
    kept = tmp_path / AWKWARD
    tool = f"--llc={faulty(tmp_path, llc, on=HIT, after=MISCOMPILE)}"
    brief = '[ "$1" != fuzz ] || set -- "$@" --examples=1 --seed=0'
    first = night(tmp_path, brief, *NARROW, tool)
    assert (first.returncode, first.stderr) == (1, "")
    assert first.stdout.startswith("NEW stmatrix-wrong-code-")
    assert SIMPLEST in (kept / "report/index.html").read_text()

    invoke("report", kept / "check", "--baseline", kept / "baseline.toml", "--update-baseline")
    second = night(tmp_path, '[ "$1" = report ] || exit 0')
    assert (second.returncode, second.stdout, second.stderr) == (0, "", "")


def test_cron_hears_of_a_step_that_dies(tmp_path):
    process = night(tmp_path, "echo out of memory; exit 137")
    assert process.returncode == 2
    assert process.stderr == "check failed: out of memory\nfuzz failed: out of memory\n"


@pytest.mark.skipif(not shutil.which("actionlint"), reason="actionlint is not installed")
def test_the_workflow():
    process = run("actionlint", ROOT / ".github/workflows/nightly.yml")
    assert process.returncode == 0, process.stdout
