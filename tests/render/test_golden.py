import shutil
import sys
from collections import Counter

from click.testing import CliRunner
from nights import invoke
from support import FAMILIES, MATRIX, ROOT, run

from difftest.cli import golden as cli
from difftest.known import modelled_faults
from difftest.model.catalog import families
from difftest.render import golden

GOLDEN = ROOT / "golden"


def test_the_committed_suite_is_current_and_needs_no_compiler(bare):
    process = bare("golden", "--check", "--dir", GOLDEN)
    assert (process.returncode, process.stdout) == (0, "")


def test_derived_docs_and_reproducers_are_current():
    process = run(sys.executable, ROOT / "scripts/regenerate", "--check")
    assert (process.returncode, process.stdout) == (0, "")


def test_it_samples_each_family_and_stays_small():
    sizes = Counter()
    for path in GOLDEN.rglob("*"):
        parts = path.relative_to(GOLDEN).parts
        if path.suffix in (".ll", ".mlir", ".cl", ".cu") and "Output" not in parts:
            sizes[parts[1].partition("-llvm")[0]] += path.stat().st_size
    assert {family.name for family in FAMILIES} - {*sizes} == {"cache-qualifier"}  # PTX alone.
    assert sum(sizes[family.name] for family in MATRIX) < 2_000_000
    assert max(sizes[family.name] for family in FAMILIES) < 220_000
    assert sizes["known-faults"] < 2_000 * len(modelled_faults())


def test_drift_is_printed_and_then_repaired(tmp_path, monkeypatch):
    def command(*flags):
        result = CliRunner().invoke(
            cli.command, [*flags, f"--dir={tmp_path}"], standalone_mode=False
        )
        return result.return_value, result.stdout

    monkeypatch.setattr(golden, "families", lambda: {"stmatrix": families()["stmatrix"]})
    assert command() == (0, "")
    edited, removed = sorted((tmp_path / "nvptx/stmatrix").glob("*.ll"))[:2]
    stale, mine = tmp_path / "stale.ll", tmp_path / "mine.ll"
    original = edited.read_text()
    edited.write_text(original.replace(".x1", ".x9", 1))
    removed.rename(stale)
    mine.write_text("; RUN: true")

    status, diff = command("--check")
    assert status == 1
    assert ".x9" in diff
    assert all(f"--- {path}" in diff for path in (edited, removed, stale))
    assert stale.exists()

    assert command() == (0, "")
    assert edited.read_text() == original
    assert (removed.exists(), stale.exists(), mine.exists()) == (True, False, True)
    assert command("--check") == (0, "")


def test_the_configuration_of_someone_elses_suite_stays(tmp_path, monkeypatch):
    monkeypatch.setattr(golden, "families", lambda: {"discard": families()["discard"]})
    (config := tmp_path / "lit.cfg.py").write_text("config.name = 'Ours'\n")
    assert invoke("golden", "--dir", tmp_path).status == 0
    assert config.read_text() == "config.name = 'Ours'\n"
    assert invoke("golden", "--check", "--dir", tmp_path).status == 0


def test_it_removes_its_files_of_the_flat_layout_and_keeps_those_of_others(tmp_path, monkeypatch):
    monkeypatch.setattr(golden, "families", lambda: {"discard": families()["discard"]})
    for family in ("discard", "applypriority"):
        shutil.copytree(GOLDEN / "nvptx" / family, tmp_path / family)
    mine = {tmp_path / "applypriority/mine.ll": "; RUN: true", tmp_path / "INDEX.md": "Our tests."}
    for path, text in mine.items():
        path.write_text(text)
    assert invoke("golden", "--dir", tmp_path).status == 0
    assert not (tmp_path / "discard").exists()
    assert [*(tmp_path / "applypriority").iterdir()] == [tmp_path / "applypriority/mine.ll"]
    assert {path: path.read_text() for path in mine} == mine
    assert [*(tmp_path / "nvptx/discard").glob("*.ll")]
