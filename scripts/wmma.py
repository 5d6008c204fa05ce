#!/usr/bin/env python3
"""A stand-in for llvm/test/CodeGen/NVPTX/wmma.py, on top of `difftest gen`.

Put it in that file's place, and the wmma-ptxNN-smNN.py wrappers beside it keep passing. What only
they need is here and nowhere else: their FileCheck prefixes, two targets that do not exist, and
the LLVM version, which they do not pass. That is $DIFFTEST_LLVM_VERSION, or else the version of
the llc on PATH, where lit puts the one under test.
"""

# lit takes every .py file in that directory for a test.
# RUN: true

import argparse
import os
import re
import shutil
from collections.abc import Iterator
from itertools import product

from difftest.cli.options import TargetFilter
from difftest.errors import DifftestError
from difftest.model.catalog import select_families
from difftest.model.spelling import DEFAULT_LLVM, require_supported
from difftest.model.target import Target
from difftest.render.suite import Tests
from difftest.toolchain.process import run

VERSION_VARIABLE = "DIFFTEST_LLVM_VERSION"

MEANT = {
    ("sm_90a", 78): "sm_90+ptx78",  # The wrapper passes --aa, then compiles for plain sm_90.
    ("sm_120a", 86): "sm_120a+ptx87",  # Up to 21, llc raises the version itself.
}

# What each prefix expects of the inventory, as shell-style brace patterns over intrinsic names.
# They are written by hand: derived from the model, they could never fail.
PRESENT = {
    "M16N16": [
        "wmma.m16n16k16.{load.a,load.b}.row.f16.p0",
        "wmma.m16n16k16.{load.c,store.d}.row.{f16,f32}.p0",
        "wmma.m16n16k16.mma.row.col.{f16,f32}.{f16,f32}",
    ],
    "EXTGEOM": [
        "wmma.{m32n8k16,m8n32k16}.{load.a,load.b,load.c,store.d}.row.f16.p0",
        "wmma.{m32n8k16,m8n32k16}.mma.row.col.{f16,f32}.{f16,f32}",
    ],
    "INT": [
        "wmma.{m16n16k16,m32n8k16,m8n32k16}.{load.a.row.s8,load.b.row.u8,store.d.row.s32}.p0",
        "wmma.{m16n16k16,m32n8k16,m8n32k16}.mma.row.col.{s8,u8}",
    ],
    "SUBINT": [
        "wmma.{m8n8k32.load.a.row.s4,m8n8k32.load.b.col.u4,m8n8k128.load.a.row.b1}.p0",
        "wmma.{m8n8k32,m8n8k128}.{load.c,store.d}.row.s32.p0",
        "wmma.{m8n8k32.mma.row.col.s4,m8n8k32.mma.row.col.u4,m8n8k128.mma.xor.popc.row.col.b1}",
    ],
    "ALTFLOAT": [
        "wmma.{m16n16k16,m32n8k16,m8n32k16}.{load.a.row.bf16.p0,mma.row.col.bf16}",
        "wmma.m16n16k8.{load.a.row.tf32.p0,mma.row.col.tf32}",
    ],
    "DOUBLE": [
        "wmma.m8n8k4.{load.a,load.b,load.c,store.d}.row.f64.p0",
        "wmma.m8n8k4.mma.row.col.f64",
    ],
    "MMA": ["mma.m8n8k4.row.col.{f16.f16,f32.f16,f32.f32}"],
    "PTX65MMA": [
        "mma.m16n8k8.row.col.{f16.f16,f32.f32}",
        "mma.m8n8k16.row.col.{s8,u8,s8.u8,u8.s8}",
        "mma.m8n8k32.row.col.{s4,u4,s4.u4,u4.s4}",
    ],
    "PTX65LDMATRIX": ["ldmatrix.sync.aligned.m8n8.{x1,x2,x4}{,.trans}.b16.{p0,p3}"],
    "PTX71MMA": [
        "mma.{m8n8k4.row.col.f64,m16n8k4.row.col.tf32,m16n8k8.row.col.tf32,m16n8k8.row.col.bf16}",
        "mma.m16n8k16.row.col.{bf16,f16.f16,f32.f32}",
        "mma.{m16n8k16,m16n8k32}.row.col.{s8,u8,s8.u8,u8.s8}",
        "mma.{m16n8k32,m16n8k64}.row.col.{s4,u4,s4.u4,u4.s4}",
        "mma.{and,xor}.popc.{m8n8k128,m16n8k128,m16n8k256}.row.col.b1",
    ],
    "PTX78STMATRIX": ["stmatrix.sync.aligned.m8n8.{x1,x2,x4}{,.trans}.b16.{p0,p3}"],
    "PTX86LDMATRIX": [
        "ldmatrix.sync.aligned.m16n16.{x1,x2}.trans.{b8,b8x16.b4x16_p64,b8x16.b6x16_p32}.p3",
        "ldmatrix.sync.aligned.m8n16.{x1,x2,x4}.b8x16.{b4x16_p64,b6x16_p32}.p3",
    ],
    "PTX86STMATRIX": ["stmatrix.sync.aligned.m16n8.{x1,x2,x4}.trans.b8.{p0,p3}"],
    "PTX94LDMATRIX": ["ldmatrix.sync.aligned.m8n16.{x1,x2,x4}.s8.s4.{p0,p3}"],
}
ABSENT = {
    "NOEXTGEOM": r"m32n8k16|m8n32k16",
    "NOINT": r"\.([su]8|s32)",
    "NOSUBINT": r"\.([su]4|b1\.)",
    "NOMMA": r"nvvm\.mma\.",
    "NOALTFLOAT": r"\.(bf16|tf32)",
    "NODOUBLE": r"\.f64",
    "NOLDMATRIX": r"nvvm\.ldmatrix\.",
}


def expand(pattern: str) -> Iterator[str]:
    choices = [part.split(",") for part in re.split(r"[{}]", pattern)]
    return map("".join, product(*choices))


def inventory_checks() -> str:
    """Checks that the wrappers run on the generated file itself.

    The anchors keep a line from matching itself. Some wrappers make "-DAG" part of the prefix.
    The lines then match in order, one prefix after another, so they are sorted like the list.
    """
    present = sorted(
        (name, prefix)
        for prefix, patterns in PRESENT.items()
        for pattern in patterns
        for name in expand(pattern)
    )
    lines = ["INTRINSICS: {{^}}; INTRINSICS_LIST_BEGIN"]
    lines += [f"{prefix}-NOT: {{{{{pattern}}}}}" for prefix, pattern in ABSENT.items()]
    lines += [f"{prefix}-DAG: {{{{^}}}}; llvm.nvvm.{name} ->" for name, prefix in present]
    lines += ["INTRINSICS: {{^}}; INTRINSICS_LIST_END"]
    return "\n".join(f"; {line}" for line in lines)


def llvm_version() -> int:
    text = os.environ.get(VERSION_VARIABLE)
    if not text and (llc := shutil.which("llc")):
        reported = re.search(r"LLVM version (\d+)", run([llc, "--version"]).stdout)
        text = reported and reported[1]
    match = re.match(r"\d+", text or str(DEFAULT_LLVM))
    if not match:
        raise DifftestError(f"{VERSION_VARIABLE} must be a release such as 22 (got {text!r})")
    try:
        return require_supported(int(match[0]))
    except DifftestError as error:
        raise DifftestError(
            f"{error}, so set {VERSION_VARIABLE} or put a newer llc first"
        ) from None


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--ptx")
    parser.add_argument("--gpu-arch", default="70")
    parser.add_argument("--aa", action="store_true")
    flags = parser.parse_args()
    try:
        arch, ptx, _ = TargetFilter.of(
            {"ptx": flags.ptx, "gpu_arch": flags.gpu_arch, "aa": flags.aa}
        )
        assert arch is not None
        meant = MEANT.get((str(arch), ptx or 0))
        target = Target.parse(meant) if meant else Target.of(arch, ptx)
        origin = "Written by its stand-in for wmma.py."
        tests = Tests(target, select_families(["matrix"]), llvm_version(), origin)
        print(tests.as_file(before_inventory=[inventory_checks()]), end="")
    except DifftestError as error:
        parser.exit(2, f"wmma.py: {error}\n")


if __name__ == "__main__":
    main()
