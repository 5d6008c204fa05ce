"""NVPTX's scalar arithmetic: its reference, what that leaves open, and planted faults."""

import re

import numpy as np
import pytest
from support import case, compile_for, llvm_tool, need

import difftest
from difftest.backends.nvptx.assembly import split_module
from difftest.backends.nvptx.harness import differences
from difftest.machine.memory import Memory
from difftest.machine.semantics import Machine, semantics
from difftest.model.catalog import parse_op
from difftest.model.code import Module
from difftest.render.llvm import function

ONE, NAN = 0x3F80_0000, 0x7FC0_0000
MINUS = 1 << 31

# Worked out by hand from the ISA's text. Those of szext and bmsk are its examples.
RESULTS = [
    ("float-rounded:form=add,type=f32,round=rp", (ONE, 1), ONE + 1),
    ("float-rounded:form=add,type=f32,round=rp,ftz", (ONE, 1), ONE),
    ("float-rounded:form=add,type=f32,round=rm", (ONE, ONE | MINUS), MINUS),
    ("float-rounded:form=add,type=f32,clamp=sat", (NAN, ONE), 0),
    ("float-rounded:form=mul,type=f32,round=rz", (0x7F7F_FFFF, 0x4000_0000), 0x7F7F_FFFF),
    ("float-rounded:form=fma,type=f32", (ONE + 1, ONE - 2, ONE | MINUS), 0xA880_0000),
    ("float-rounded:form=fma,type=f16x2,clamp=relu", (0x3C00_3C00, 0xC000_4000, 0), 0x4000),
    ("float-rounded:form=div,type=f32,round=rz", (ONE, 0x4040_0000), 0x3EAA_AAAA),
    ("float-rounded:form=rcp,type=f64,round=rp", (0x4008 << 48,), 0x3FD5_5555_5555_5556),
    ("float-rounded:form=sqrt,type=f64,round=rz", (0x4000 << 48,), 0x3FF6_A09E_667F_3BCC),
    ("float-minmax:form=min,type=f32", (0, MINUS), MINUS),
    ("float-minmax:form=max,type=bf16", (0x7F81, 0xBF80), 0xBF80),
    ("float-minmax:form=max,type=f16,xorsign", (0xC000, 0xBC00), 0x4000),
    ("float-sign:form=neg,type=f16x2,ftz", (0x0001_BC00,), 0x8000_3C00),
    ("float-approx:form=rcp,type=f64,ftz", (0x4008 << 48 | 0xFFFF_FFFF,), 0x3FD5_5555 << 32),
    ("float-approx:form=div,type=f32", (ONE | MINUS, 0x7F00_0000), MINUS),
    ("int-arith:form=mul.hi.s16", (0x8000, 2), 0xFFFF),
    ("int-arith:form=mul24.lo.s32", (0x01FF_FFFF, 5), 2**32 - 5),
    ("int-arith:form=sad.s32", (2**32 - 2, 3, 10), 15),
    ("int-arith:form=dp2a.hi.u32.s32", (0x0002_FFFF, 0x03FF_0101, 0x1_0000), 7),
    ("int-bits:form=prmt.b32", (0x0000_8011, 0x22, 0x9410), 0xFF22_8011),
    ("int-bits:form=prmt.b32.b4e", (0x3322_1100, 0x7766_5544, 1), 0x6677_0011),
    ("int-bits:form=szext.wrap.u32", (0xFFFF_FFFF, 0), 0),
    ("int-bits:form=bmsk.wrap.b32", (1, 2), 6),
    ("int-bits:form=shf.l.clamp.b32", (1, 2, 40), 1),
    ("int-bits:form=bfind.shiftamt.s64", (2**64 - 2,), 63),
    ("expanded:form=rotate.right.b64", (1, 97), 1 << 31),
]


def applied(name, sources):
    op, machine = parse_op(name), Machine(None, Memory())
    registers = zip(op.signature().inputs, sources, strict=True)
    values = {x.name: np.array([bits], np.uint64) for x, bits in registers}
    results = semantics(op).apply(values, machine)
    return results["d"][0], semantics(op).tolerances(values, results, machine)


@pytest.mark.parametrize(("name", "sources", "result"), RESULTS)
def test_the_reference_follows_the_isa(name, sources, result):
    assert hex(applied(name, sources)[0]) == hex(result)


@pytest.mark.parametrize(
    ("name", "sources", "low", "high"),
    [
        ("float-approx:form=sin,type=f32", (ONE,), 2**-20.5, 2**-20),
        ("float-approx:form=sin,type=f32", (0x4480_0000,), np.inf, np.inf),
        ("float-approx:form=cos,type=f32", (0,), 0, 0),
        ("float-approx:form=ex2,type=f32", (0x3F00_0000,), 2 * 2**-23, 3 * 2**-23),
        ("float-rounded:form=mul,type=f32,ftz", (0x0080_0000, ONE - 1), 2**-126, 2**-126),
        ("float-rounded:form=mul,type=f32,ftz", (0x0080_0000, ONE), 0, 0),
    ],
)
def test_only_what_the_isa_leaves_open_has_a_tolerance(name, sources, low, high):
    assert low <= applied(name, sources)[1]["d"].item() <= high


SWAP = r"(%\w+), (%\w+), (%\w+)", r"\1, \3, \2"


@pytest.mark.parametrize(
    ("name", "old", "new", "is_wrong"),
    [
        ("float-rounded:form=add,type=f64,round=rm", r"\.rm", ".rz", True),
        ("float-rounded:form=fma,type=f32,ftz", r"\.ftz", "", True),
        ("float-rounded:form=fma,type=f16x2,clamp=relu", r"\.relu", ".sat", True),
        ("float-rounded:form=div,type=f32", *SWAP, True),
        ("float-minmax:form=min,type=bf16x2,nan", r"\.NaN", "", True),
        ("float-minmax:form=max,type=f32,xorsign", r"\.xorsign", "", True),
        ("float-sign:form=abs,type=f32,ftz", r"\.ftz", "", True),
        ("float-approx:form=sin,type=f32", r"sin\.", "cos.", True),
        ("float-approx:form=ex2,type=f32,ftz", r"\.ftz", "", True),
        ("float-approx:form=sqrt,type=f32", r"\.approx\.f32\s", ".rp.f32 ", False),
        ("cvt-scalar:to=f32,of=f32,round=rni", r"\.rni", ".rpi", True),
        ("int-arith:form=dp4a.s32.u32", r"\.s32\.u32", ".u32.s32", True),
        ("int-arith:form=sad.s64", r"sad\.s64", "sad.u64", True),
        ("int-bits:form=shf.r.clamp.b32", *SWAP, True),
        ("int-bits:form=bmsk.clamp.b32", r"\.clamp", ".wrap", True),
        ("expanded:form=rotate.b32", r"shf\.l", "shf.r", True),
    ],
)
def test_a_changed_instruction_is_caught(name, old, new, is_wrong):
    own = case(f"{name}@sm_90+ptx80/seed=1")
    llc = need(llvm_tool("llc"), "llc 22")
    preamble, functions = split_module(compile_for(llc, own.target, function(own.program, 22)))
    [text] = functions.values()
    changed, count = re.subn(old, new, text)
    found = [
        differences(own.program, Module(preamble, x), own.target.arch) for x in (text, changed)
    ]
    assert (count, *map(bool, found)) == (1, False, is_wrong)


def test_llvm_19_rotates_wrongly(llvm19):
    verdict = difftest.judge(case("expanded:form=rotate.right.b64@sm_80+ptx70"), llvm=llvm19)
    assert verdict.result == "failed"
