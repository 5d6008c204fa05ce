"""An installed copy works away from the checkout."""

import os
import shutil
import sys

import pytest
from support import ROOT, need, run

PIP = [sys.executable, "-m", "pip", "--disable-pip-version-check"]
USE = """
import difftest, sys
from difftest import strategies
assert difftest.__file__.startswith(sys.argv[1]) and strategies.__file__.startswith(sys.argv[1])
"""


@pytest.fixture(scope="module")
def repository(tmp_path_factory):
    """The working tree, committed to a repository of its own."""
    need(shutil.which("git"), "git")
    copy = tmp_path_factory.mktemp("source")
    for name in ("difftest", "strategies"):
        ignore = shutil.ignore_patterns("__pycache__")
        shutil.copytree(ROOT / name, copy / name, symlinks=True, ignore=ignore)
    for name in ("pyproject.toml", "README.md", "LICENSE", ".gitignore"):
        shutil.copy(ROOT / name, copy)
    identity = ["-c", "user.name=test", "-c", "user.email=test@example.invalid"]
    for command in (["init"], ["add", "."], [*identity, "commit", "-m", "test"]):
        assert run("git", *command, cwd=copy).returncode == 0
    return copy


@pytest.mark.parametrize("how", ["wheel", "git"])
def test_installed(how, repository, any_llvm, tmp_path):
    source = f"git+{repository.as_uri()}"
    if how == "wheel":
        assert run(*PIP, "wheel", "--no-deps", "-w", tmp_path, repository).returncode == 0
        [source] = tmp_path.glob("*.whl")
    site = tmp_path / "site"
    installation = run(*PIP, "install", "--no-deps", "--target", site, source)
    assert installation.returncode == 0, installation.stderr
    assert not (site / "strategies").exists()

    away = {"cwd": tmp_path, "env": os.environ | {"PYTHONPATH": str(site)}}
    assert run(sys.executable, "-c", USE, site, **away).stderr == ""
    command = site / "bin/difftest"
    assert run(command, "gen", "-o", "suite", **away).returncode == 0
    replay = run(command, "replay", "mma-bf16-on-sm75", "--llvm", any_llvm, **away)
    assert "KNOWN mma-bf16-on-sm75" in replay.stdout
