"""The examples in the docs run and show what they say, and the links resolve."""

import json
import os
import re
import shutil
import sys
from collections import Counter

import pytest
from support import BIN, ROOT, difftest, lit, run

from difftest.render.testfile import config

PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted(ROOT.glob("docs/*.md"))]


def block(page, language, number=0):
    return re.findall(rf"```{language}\n(.*?)```", (ROOT / page).read_text(), re.S)[number]


def prose(page):
    return re.sub(r"(?ms)^```.*?^```", "", page.read_text())


def anchors(page):
    """As GitHub makes them. A heading that repeats gets a number."""
    seen = Counter()
    for heading in re.findall(r"(?m)^#+ (.*)", prose(page)):
        name = re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-")
        yield f"{name}-{seen[name]}" if seen[name] else name
        seen[name] += 1


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_every_relative_link_resolves(page):
    def resolves(link):
        path, _, anchor = link.partition("#")
        target = page.parent / path if path else page
        return target.exists() and (not anchor or anchor in anchors(target))

    links = re.findall(r"\]\((?!\w+:)([^)]+)\)", re.sub(r"`[^`\n]*`", "", prose(page)))
    assert [link for link in links if not resolves(link)] == []


def test_the_example_of_a_users_own_tests(any_llvm, tmp_path):
    (tmp_path / "test_example.py").write_text(block("docs/strategies.md", "python"))
    process = run(sys.executable, "-m", "pytest", "--hypothesis-seed=0", cwd=tmp_path)
    assert "2 passed" in process.stdout


def test_the_example_of_execute():
    process = run(sys.executable, "-c", block("docs/strategies.md", "python", 2))
    assert process.returncode == 0, process.stderr


def test_the_example_of_a_users_own_pass(any_llvm, tmp_path):
    (tmp_path / "test_example.py").write_text(block("docs/strategies.md", "python", 1))
    assert "1 passed" in run(sys.executable, "-m", "pytest", cwd=tmp_path).stdout


def test_the_examples_of_generated_programs(llvm22, tmp_path):
    for line in block("docs/verify.md", "sh").splitlines():
        process = difftest(*line.split()[1:], "--llvm", llvm22, "--json=-", cwd=tmp_path)
        assert json.loads(process.stdout)["executed"] > 100


def test_the_example_of_explain():
    command, _, output = block("docs/commands.md", "console").partition("\n")
    assert difftest(*command.split()[2:]).stdout == output


def test_the_example_of_toolchain_list():
    assert "```sh\ndifftest toolchain list\n```" in (ROOT / "docs/commands.md").read_text()
    assert difftest("toolchain", "list").returncode == 0


def test_the_example_of_gen():
    assert (
        block("docs/commands.md", "llvm")
        in difftest("gen", "--gpu-arch=80", "--family=ldmatrix").stdout
    )


def test_a_failing_example_prints_its_id(tmp_path):
    (tmp_path / "test_example.py").write_text(
        "from hypothesis import given\n"
        "from difftest import strategies\n"
        "@given(strategies.cases(family='stmatrix'))\n"
        "def test(case): assert case.op.num == 1\n"
    )
    process = run(sys.executable, "-m", "pytest", "--hypothesis-seed=0", cwd=tmp_path)
    assert "case=Case.parse('stmatrix:shape=m8n8,num=2,type=b16@sm_90+ptx78')" in process.stdout


def test_the_example_families_need_nothing_else(llvm22, ptxas, tmp_path):
    shutil.copytree(
        ROOT / "difftest", tmp_path / "difftest", ignore=shutil.ignore_patterns("*.pyc")
    )
    for number in range(4):
        code = block("docs/architecture.md", "python", number)
        (tmp_path / code.split()[1]).write_text(code)

    def follow(line):
        _, command, *flags = line.split()
        flags += ["--llvm", llvm22, "--json=-", "-j1"] * (command == "check")
        return run(sys.executable, "-m", "difftest", command, *flags, cwd=tmp_path)

    *sound, last = block("docs/architecture.md", "sh").splitlines()
    for line in sound:
        process = follow(line)
        assert process.returncode == 0, process.stderr
    assert json.loads(process.stdout)["executed"] > 0
    [finding] = json.loads(follow(last).stdout)["findings"]
    assert re.search("gisel.*a.negated_f32", finding["case"])

    reference = tmp_path / "difftest/backends/nvptx/families/fns_semantics.py"
    reference.write_text(reference.read_text().replace('values["offset"]', 'values["base"]'))
    assert follow(sound[-1]).returncode == 1


@pytest.mark.parametrize("number", range(2))
def test_the_faults_outside_the_model_are_still_there(number, llvm22, tmp_path):
    (tmp_path / "lit.cfg.py").write_text(config(22))
    (path := tmp_path / "fault.ll").write_text(block("docs/faults.md", "llvm", number))
    assert lit(path, "--param", f"llvm={llvm22}") == {path.name: "FAIL"}
    # The other selector gets it right.
    text = path.read_text()
    path.write_text(
        text.replace("-global-isel", "") if number else text.replace("<", "-global-isel <")
    )
    assert lit(path, "--param", f"llvm={llvm22}") == {path.name: "PASS"}


def test_the_example_of_verify(llvm22, ptxas, tmp_path):
    (tmp_path / "to_bfloat.ll").write_text(block("docs/verify.md", "llvm"))
    command, *lines = block("docs/verify.md", "console").splitlines()
    process = difftest(*command.split()[2:], "--llvm", llvm22, cwd=tmp_path)
    assert process.stdout.splitlines()[:-1] == lines[:-1]  # The last has the tools' versions.
    assert {*block("README.md", "console").splitlines()} <= {command, *lines}


def test_the_kernel_runs_and_races_without_its_barrier(tmp_path, llvm22):
    page, env = "docs/kernels.md", os.environ | {"PATH": f"{BIN}:{os.environ['PATH']}"}
    (path := tmp_path / "reverse.ll").write_text(ir := block(page, "llvm"))
    for argv in (["sh", "-ec", block(page, "sh")], [sys.executable, "-c", block(page, "python")]):
        process = run(*argv, cwd=tmp_path, env=env)
        assert process.returncode == 0, process.stderr
    path.write_text(re.sub(r"call void @llvm.nvvm.barrier.*", "", ir))
    process = run("sh", "-c", block(page, "sh").splitlines()[-1], cwd=tmp_path, env=env)
    shown = re.escape(" ".join(block(page, "text").split())).replace(r"\.\.\.", ".*")
    assert re.match(shown, " ".join(process.stdout.split()))
