"""Copies, tensor maps and prefetches against LLVM's own names and recorded output."""

import re
from pathlib import Path

import pytest
from support import ROOT, run

from difftest import Case, Target
from difftest.backends.nvptx.printer import instruction
from difftest.model.case import Program
from difftest.model.catalog import select_families
from difftest.model.route import Language
from difftest.model.subjects import immediates, is_released
from difftest.toolchain.discovery import find_llvm

NAMES = (
    rb"\0(llvm\.nvvm\.(?:cp\.async\.bulk|tensormap|prefetch|applypriority|discard)[\w.]*\w)(?=\0)"
)


def in_library(path):
    return {name.decode() for name in re.findall(NAMES, Path(path).read_bytes())}


def released(release, *groups):
    ops = (op for family in select_families(groups) for op in family.ops)
    return [op for op in ops if is_released(op, Language.LLVM, release)]


def in_model(release, *groups):
    return {op.intrinsic(release).name for op in released(release, *groups)}


def test_all_127_copies_of_llvm_22_and_the_rest(llvm22):
    assert len(in_model(22, "tma")) == 127
    assert in_model(22, "tma", "tensormap", "prefetch") == in_library(find_llvm(llvm22).library)


def test_all_of_the_snapshot(llvm24):
    path = run("python3", "-c", "import snapshot; print(snapshot.library_path())", cwd=llvm24)
    assert in_model(24, "tma", "tensormap", "prefetch") == in_library(path.stdout.strip())


def test_the_92_of_rubin_become_the_recorded_instructions():
    recording = ROOT.parent / "shared/data/rubin-intrinsics.txt"
    if not recording.exists():
        pytest.skip(f"{recording} is missing")
    calls = re.findall(r"^(llvm\S+)\(.* (\w+)\)\n +(.*)", recording.read_text(), re.M)
    assert len({name for name, _, _ in calls}) == 92

    target, modelled = Target.parse("sm_107f+ptx94"), {}
    for op in released(24, "tma", "prefetch"):
        called = op.intrinsic(24)
        for last in immediates(op, called)[-1:]:
            modelled[called.name, last.value] = instruction(Program(op), target)
    for name, last, ptx in calls:
        got = modelled[name, int(last in ("1", "true"))]
        assert re.sub(r"%\w+", "_", got) == re.sub(r"%\w+", "_", ptx)


@pytest.mark.parametrize(
    ("case", "rules"),
    [
        ("tma-load:dim=2,mode=im2col@sm_90+ptx80", ["rank"]),
        ("tma-load:dim=2,mode=gather4,dst=shared@sm_120+ptx87", []),
        ("tma-load:dim=2,mode=gather4@sm_120a+ptx87", ["arch"]),
        ("tma-prefetch:dim=1,evict=last@sm_107+ptx94", ["arch"]),
        ("tensormap:field=elemtype,value=12@sm_90a+ptx83", []),
        ("tensormap:field=elemtype,value=13@sm_100a+ptx86", ["ptx-version"]),
        ("tensormap:field=elemtype,value=16@sm_100a+ptx87", ["constant"]),
        ("tensormap:field=swizzle_mode,value=4@sm_103f+ptx88", ["arch"]),
    ],
)
def test_examples_from_the_isa(case, rules):
    assert [violation.rule for violation in Case.parse(case).violations] == rules
