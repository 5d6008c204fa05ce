"""The interpreters against the reference, on what llc makes of random functions."""

import functions
import pytest

import difftest

WITHOUT = {"bfloat", "frem", "canonicalize", "i1", "i5", "i24", "i48", "i70"}
"""LLVM 22 has faults with these, and with atomics on the stack. test_recorded.py shows them."""
SEEDS = range(40)


@pytest.mark.parametrize(
    ("target", "options"),
    [
        *((sm, level) for sm in ("sm_60", "sm_90") for level in ("-O0", "-O3")),
        ("gfx900", "-O0"),
        ("gfx90a", "-O2"),
        ("gfx950", "-O3"),
        ("gfx1030", "-O1"),
        ("gfx1100", "-O2"),
        ("gfx1200", "-O2"),
        ("gfx1250", "-O2"),
    ],
)
def test_ordinary_code_is_decided(llvm22, target, options):
    on_stack = {"atomics"} if target == "gfx1250" or target.startswith("sm") else set()
    ir = functions.module(SEEDS, without=WITHOUT | on_stack, stack=5 * target.startswith("gfx"))
    found = difftest.verify(ir, target=target, llc_args=options, llvm=llvm22)
    others = [x for x in found if x.result == "failed" or "difftest lacks" in x.message]
    assert [x for x in others if "goes beyond a parameter" not in x.message] == []  # Recorded too.
    assert sum(x.result == "passed" for x in found) >= 36
