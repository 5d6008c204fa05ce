"""The matrix families against LLVM's own list of names."""

import re
from pathlib import Path

from support import MATRIX

from difftest.model.route import Language
from difftest.model.subjects import is_released
from difftest.toolchain.discovery import find_llvm


def in_library(directory):
    data = Path(find_llvm(directory).library).read_bytes()
    names = re.findall(rb"\0(llvm\.nvvm\.(?:w?mma|(?:ld|st|mov)matrix)\.[\w.]+)(?=\0)", data)
    return {name.decode() for name in names}


def in_model(release):
    ops = (op for family in MATRIX for op in family.ops)
    return {op.intrinsic(release).name for op in ops if is_released(op, Language.LLVM, release)}


def test_all_831_intrinsics_of_llvm_22(llvm22):
    assert in_model(22) == in_library(llvm22)
    assert len(in_model(22)) == 831


def test_llvm_19_has_two_more_than_the_isa(llvm19):
    illegal = {f"llvm.nvvm.mma.m16n8k16.row.col.{types}" for types in ("f16.f32", "f32.f16")}
    assert in_model(19) | illegal == in_library(llvm19)
