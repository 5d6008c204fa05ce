"""Each argument is followed to its operand, in llc's own code and with faults planted in it."""

import re
from dataclasses import replace

import pytest

from difftest.diff import changes
from difftest.model.probe import Probe
from difftest.probe.compilations import Compiler
from difftest.probe.intrinsics import read_catalog
from difftest.probe.table import CallTable
from difftest.toolchain.discovery import find_toolchain

SAMPLE = "amdgcn.image.sample.cl.2d:types=f32.{}.v8i32.v4i32,arg0=1{}@{}"
WIDE, PACKED = (SAMPLE.format(type, "", "gfx1030") for type in ("f32", "f16"))
HALVES = SAMPLE.format("f16", ",divergent,gisel", "gfx1030")
TEXTURE = "nvvm.tex.unified.3d.v4f32.f32@sm_90+ptx80"


@pytest.fixture(scope="module")
def compiled(llvm22):
    toolchain = find_toolchain(llvm22)
    compiler = Compiler(toolchain, read_catalog(toolchain.llc))
    return lambda id: compiler.compile([Probe.parse(f"probe:llvm.{id}")])[0]


def planted(trial, old, new):
    function, count = re.subn(old, new, trial.code.function)
    assert count, trial.code.function
    code = trial.code._replace(function=function)
    return replace(trial, compiled=trial.compiled._replace(code=code))


def changed(old, new):
    tables = (CallTable(forms={str(x.probe): x.listing.summary}) for x in (old, new))
    return [change.what for change in changes.instructions(*tables)]


@pytest.mark.parametrize("target", ["gfx900", "gfx1030", "gfx1100", "gfx1200"])
@pytest.mark.parametrize("route", ["", ",divergent", ",gisel", ",divergent,gisel"])
@pytest.mark.parametrize(
    ("type", "address"), [("f32", "arg1, arg2, arg3"), ("f16", "arg1|arg2, arg3")]
)
def test_an_address_is_laid_out_as_the_manuals_say(compiled, target, route, type, address):
    """RDNA3 ISA, "Image Opcodes with Sampler": s, t and the clamp, in pairs if A16 is set."""
    trial = compiled(SAMPLE.format(type, route, target))
    assert trial.listing.summary.startswith(f"image_sample_cl _, [{address}], arg4, arg5 dmask")
    assert (trial.listing.trace.followed, trial.dropped) == ({1, 2, 3, 4, 5}, [])


@pytest.mark.parametrize(
    ("id", "summary"),
    [
        (TEXTURE, "tex.3d.v4.f32.f32 {_, _, _, _}, [arg0, {arg1, arg2, arg3, arg3}]"),
        ("nvvm.ldu.global.i:types=i32.p1@sm_90+ptx80", "ldu.global.b32 _, [arg0]"),
        ("amdgcn.image.store.2d:types=v4f16.i16.v8i32,arg1=15@gfx1100", "arg0, arg2|arg3, arg4 d"),
        ("amdgcn.image.atomic.add.1d:types=i32.i32.v8i32@gfx900", "add arg0, arg1, arg2 d"),
        ("amdgcn.raw.buffer.load.lds:arg2=4@gfx950", "dword arg3, arg0, arg4 offen lds m0=arg1"),
        ("amdgcn.interp.p1@gfx900", "v_interp_p1_f32 _, arg0, attr0.x m0=arg3"),
        ("amdgcn.exp:types=f32,arg1=5@gfx900", "exp mrt0, arg2, off, arg4, off"),
    ],
)
def test_padding_hints_and_hidden_operands_are_no_faults(compiled, id, summary):
    trial = compiled(id)
    assert summary in trial.listing.summary
    assert not trial.dropped


@pytest.mark.parametrize(
    ("id", "old", "new", "dropped"),
    [
        (TEXTURE, r"\{%r1, %r2,", "{%r1, %r1,", [2]),
        (TEXTURE, r"ld.param.b32\s+%r2, .*", "mov.b32 %r2, 0;", [2]),
        (WIDE, r"\tv_mov_b32_e32 v\d+, s17\n", "", [2]),
        (WIDE, r"(v_mov_b32_e32 v\d+), s17", r"\1, s16", [2]),
        (PACKED, r"(s_pack_ll_b32_b16 s\d+, (s\d+)), s\d+", r"\1, \2", [2]),
        (PACKED, "s_pack_ll", "s_pack_lh", [2]),
        (HALVES, r"v_and_b32_e32 (v\d+), 0xffff,", r"v_mov_b32_e32 \1,", [2]),
    ],
)
def test_a_dropped_duplicated_or_overlaid_argument_is_caught(compiled, id, old, new, dropped):
    assert planted(compiled(id), old, new).dropped == dropped


def test_a_coordinate_that_is_left_in_the_result_is_dropped(compiled):
    trial = compiled(SAMPLE.format("f32", ",divergent", "gfx1200"))
    address = r"image_sample_cl \w+, \[(\w+), (\w+),"
    assert planted(trial, address, r"image_sample_cl \1, [\2, \2,").dropped == [1]


def test_only_the_order_of_the_arguments_is_a_change(compiled):
    trial = compiled(PACKED)
    swapped = planted(trial, r"(s_pack_ll_b32_b16 s\d+), (s\d+), (s\d+)", r"\1, \3, \2")
    assert changed(trial, swapped) == ["the arguments change places"]
    renamed = planted(planted(trial, "v6, s18", "v9, s18"), r"v\[5:6\]", "[v5, v9]")
    assert changed(trial, renamed) == []


def test_another_abi_raises_no_alarm(compiled):
    moved = planted(compiled(WIDE), r"(v_mov_b32_e32 v\d+), s16", r"\1, s0")
    assert (moved.listing.trace.followed, moved.dropped) == (set(), [])
