"""What `difftest run` prints is read back, and checked with plain NumPy."""

import re

import numpy as np
import pytest
from click.testing import CliRunner
from support import FAMILIES, difftest

from difftest.cli import cli
from difftest.machine.semantics import semantics

INT4 = "mma:shape=m8n8k32,a=s4,b=u4,c=s32,d=s32"


def run(*words):
    return CliRunner().invoke(cli, ["run", *words], catch_exceptions=False).stdout


def matrices(text, name, parse=int):
    blocks = re.findall(rf"^  {re.escape(name)}: \d+ x \d+ of .*\n((?:    .*\n)+)", text, re.M)
    return [np.array([[*map(parse, row.split())] for row in x.splitlines()]) for x in blocks]


def hexadecimal(text):
    return int(text, 16)


@pytest.mark.parametrize("op", [INT4, "mma-sp:shape=m16n8k64,a=s4,b=s4,c=s32,d=s32"])
def test_a_product(op):
    text = run(op)
    [a], [b], [c], [d] = (matrices(text, name) for name in "abcd")
    assert (a.min(), a.max()) == (-8, 7)
    assert np.array_equal((a @ b + c).astype(np.int32), d)


def test_a_scaled_product():
    text = run("mma-block-scale:shape=m16n8k64,a=e2m1,b=e2m1,kind=mxf4,scale=ue8m0")
    [a], [b], [c], [d] = (matrices(text, name, float) for name in "abcd")
    [scale_a], [scale_b] = (matrices(text, f"scale_{name}", float) for name in "ab")
    expected = (a * scale_a.repeat(32, 1)) @ (b * scale_b.repeat(32, 0)) + c
    np.testing.assert_allclose(d, expected, atol=1e-3)


def test_a_chain_passes_its_matrix_on():
    text = run("ldmatrix:shape=m8n8,num=1,type=b16,trans~stmatrix:shape=m8n8,num=1,type=b16")
    assert text.splitlines()[0].endswith("@sm_90+ptx78")
    loaded, stored = matrices(text, "matrix[0]", hexadecimal)
    assert np.array_equal(loaded.T, stored)


def test_a_context_gives_the_operands():
    text = run(f"{INT4}@sm_80/with=a.zero,flow=loop")
    assert "step 2 of 2" in text
    assert np.array_equal(matrices(text, "c"), matrices(text, "d"))


def test_registers_are_shown_on_request():
    assert "lane" not in run("movmatrix")
    text = run("movmatrix", "--registers")
    [a] = matrices(text, "a", hexadecimal)
    assert f"     5 0x{a[1, 3]:04x}{a[1, 2]:04x}\n" in text


def test_an_intrinsic_and_half_a_target():
    text = run("mma.m16n8k8.row.col.bf16", "--gpu-arch=90")
    assert text.startswith("case mma:shape=m16n8k8,a=bf16,b=bf16,c=f32,d=f32@sm_90+ptx78\n")


def test_a_field_before_and_after():
    before, after = re.findall(r"fill_mode +(\w+)", run("tensormap:field=fill_mode,value=1"))
    assert (before, after) == ("zero", "NaN")


def test_changed_memory():
    text = run("bulk-store")
    [dst], [size] = (re.findall(rf"{name} +(\w+) in every lane", text) for name in ("dst", "size"))
    lines = re.findall(r"(0x\w+)  \w+ -> (\w+)", text)
    assert lines[0][0] == dst
    assert sum(len(data) // 2 for _, data in lines) == int(size, 16)


@pytest.mark.parametrize(
    "family", [f for f in FAMILIES if semantics(f.example)], ids=lambda f: f.name
)
def test_every_family(family):
    ops = [op for op in family.ops if semantics(op)]
    for op in (ops[0], ops[len(ops) // 2], ops[-1]):
        flags = ["--wave=64"] * ("permlane64" in str(op))  # It does nothing in a wave of 32.
        flags += ["--gpu-arch=gfx1100"] * ("numbering=gfx11" in str(op))
        assert "\nresults\n" in run(f"{op}/seed=1", "--registers", *flags)


@pytest.mark.parametrize(
    ("case", "message"),
    [
        ("movmatrix@sm_75+ptx70", "is illegal: movmatrix needs PTX 7.8 or later"),
        ("gfx-priority:level=0", "the executor has no reference result for gfx-priority"),
        ("ldmatrix:shape=m8n8,num=1,type=b16/with=p.zero", "has undefined behaviour"),
    ],
)
def test_a_case_without_a_result(case, message):
    process = difftest("run", case)
    assert (process.returncode, process.stdout) == (2, "")
    assert message in process.stderr
