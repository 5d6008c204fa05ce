"""The matrix families against sources other than themselves: LLVM's names, and ptxas."""

import re
from pathlib import Path

import pytest
from support import FAMILIES, campaign

from difftest.model.case import Language
from difftest.model.disputes import DISPUTES
from difftest.model.subjects import is_released
from difftest.toolchain.discovery import find_llvm


def in_library(directory):
    data = Path(find_llvm(directory).library).read_bytes()
    names = re.findall(rb"\0(llvm\.nvvm\.(?:w?mma|(?:ld|st|mov)matrix)\.[\w.]+)(?=\0)", data)
    return {name.decode() for name in names}


def in_model(release):
    ops = (op for family in FAMILIES for op in family.ops)
    return {op.intrinsic(release).name for op in ops if is_released(op, Language.LLVM, release)}


def test_all_831_intrinsics_of_llvm_22(llvm22):
    assert in_model(22) == in_library(llvm22)
    assert len(in_model(22)) == 831


def test_llvm_19_has_two_more_than_the_isa(llvm19):
    illegal = {f"llvm.nvvm.mma.m16n8k16.row.col.{types}" for types in ("f16.f32", "f32.f16")}
    assert in_model(19) | illegal == in_library(llvm19)


@pytest.mark.parametrize("family", FAMILIES, ids=lambda family: family.name)
def test_ptxas_agrees_at_the_edge_of_every_rule(family, ptxas, tmp_path):
    process, result = campaign(tmp_path, "check", "--from", "ptx", "--family", family.name, "-j1")
    assert process.returncode == 0, result["findings"]
    assert result["counts"]["unsupported"] == 0
    assert result["counts"]["passed"] > len(family.ops) + len(family.near_misses)
    # Each recorded dispute is still one, and there is no other.
    recorded = {d.name for d in DISPUTES for p in d.patterns if re.match(rf"{family.name}[:@]", p)}
    assert set(result["disputes"]) == recorded
