"""The walk-throughs run as they are written, and print the lines that they show."""

import os
import re
import shlex

import pytest
from support import DIFFTEST, ROOT, faulty, llvm_tool, need, run, shard_flag

WALKS = dict(re.findall(r"(?ms)^## (.*?)\n(.*?)(?=^## |\Z)", (ROOT / "docs/guide.md").read_text()))
MASKED = "access:access=masked_merging_load,bits=128"
GIT = "git -c user.name=test -c user.email=test@example.invalid"


def block(walk, language):
    return re.search(rf"(?s)```{language}\n(.*?)```", WALKS[walk])[1]


@pytest.fixture
def shell(llvm22, ptxas, tmp_path):
    """In a clone, with a ninja that has nothing to do."""
    (tools := tmp_path / "tools").mkdir()
    for name, text in {"difftest": f'exec {shlex.join(DIFFTEST)} "$@"', "ninja": ""}.items():
        (tools / name).write_text(f"#!/bin/sh\n{text}\n")
        (tools / name).chmod(0o755)
    environment = os.environ | {"PATH": f"{tools}:{llvm22}:{os.environ['PATH']}"}

    def call(line):
        return run("sh", "-c", f"{{ {line}; }} 2>&1", cwd=tmp_path, env=environment)

    need(call("git init -b main").returncode == 0, "git")
    return call


def follow(walk, shell, shorten=lambda line: line):
    """Returns how each command has ended."""
    session, endings = "".join(re.findall(r"(?s)```console\n(.*?)```", WALKS[walk])), []
    for step in session.split("$ ")[1:]:
        command, *shown = step.splitlines()
        endings.append(process := shell(shorten(command)))
        assert [x for x in shown if x not in process.stdout.splitlines()] == [], process.stdout
    return endings


def test_review_a_patch(shell, llvm22, tmp_path):
    lines = block("Review a patch", "diff").splitlines(keepends=True)
    (table := tmp_path / lines[1].split("b/", 1)[1].strip()).parent.mkdir(parents=True)
    table.write_text("".join(line[1:] for line in lines[3:] if line[0] != "+"))
    shell(f"mkdir -p llvm/test/CodeGen/NVPTX build/bin; git add llvm; {GIT} commit -m old")
    table.write_text("".join(line[1:] for line in lines[3:] if line[0] != "-"))
    rounds = "output = output.replace('cvt.rn.relu.bf16.f32', 'cvt.rz.relu.bf16.f32')"
    llc = faulty(tmp_path, llvm_tool("llc"), on="f2bf16.rn.relu", after=rounds)
    llc.rename(tmp_path / "build/bin/llc")
    (tmp_path / "old-build").symlink_to(llvm22)

    assert [x.returncode for x in follow("Review a patch", shell)] == [1, 0, 0, 1]
    [test] = (tmp_path / "llvm/test").rglob("*.ll")
    command = re.search("RUN: (.*)", test.read_text())[1].replace("%s", str(test))
    assert shell(command).returncode == 0
    assert shell(f"build/bin/{command}").returncode == 1


def test_check_my_kernel(shell, llvm22, tmp_path):
    (tmp_path / "kernel.cu").write_text(block("Check my kernel", "cuda"))
    (tmp_path / "build").symlink_to(llvm22)
    assert [x.returncode for x in follow("Check my kernel", shell)] == [1]


def test_run_a_nightly_job(shell, llvm22, tmp_path):
    def shorten(line):
        return line.replace("--time 8h", "--examples 40 --seed 1 --family ldmatrix -j1")

    (tmp_path / "build").symlink_to(llvm22)
    night, report = follow("Run a nightly job", shell, shorten)
    assert (night.returncode, report.returncode) == (0, 0)
    assert len(report.stdout.splitlines()) < 6
    assert "Nothing new was found." in (tmp_path / "night.html").read_text()


def test_report_a_fault(shell, llvm19, llvm22, tmp_path):
    """Each commit stands for a build. One is broken, and one crashes for another reason."""
    (crashing := tmp_path / "crashing").mkdir()
    faulty(crashing, llvm_tool("llc"), before="os.abort()").rename(crashing / "llc")
    (sound := tmp_path / "sound").mkdir()
    merges = r"output = re.sub(r'(\+16\], )%r\d+', r'\g<1>0', output)"
    faulty(sound, llvm_tool("llc"), after=merges).rename(sound / "llc")
    builds = [llvm19, sound, "missing", crashing, sound, llvm22, llvm22, llvm22]
    for number, build in enumerate(builds):
        shell(
            f"ln -sfn {build} build; git add build; {GIT} commit --allow-empty -m change-{number}"
        )
    shell(f"git tag llvmorg-19.1.0 main~{len(builds) - 1}")

    def shorten(line):
        return line.replace("--verbose", f"--verbose {shard_flag(MASKED, 40)} -j1")

    *_, bisection = follow("Report a fault", shell, shorten)
    assert "cannot tell: it fails in another way" in bisection.stdout
    assert shell("git log -1 --format=%s refs/bisect/bad").stdout == "change-5\n"
    assert "is the first bad commit" in bisection.stdout
