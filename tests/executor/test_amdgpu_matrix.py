"""AMD's matrix cores: their layouts against AMD's calculator, and their products against NumPy."""

import csv
import gzip
import json
import re

import numpy as np
import pytest
from support import ROOT, case

from difftest.backends.amdgpu.evaluation import machine_of
from difftest.backends.amdgpu.families.matrix_semantics import Core
from difftest.backends.amdgpu.numerics.fragments import layout_of, scatter
from difftest.backends.amdgpu.targets import GFX_TARGETS
from difftest.machine.semantics import semantics
from difftest.model.catalog import select_families

RECORDING = ROOT.parent / "shared/data/amd-matrix-layouts.json.gz"
OPS = [op for family in select_families(["mfma", "smfmac", "gfx1[12]-*"]) for op in family.ops]


def cells(table):
    """Each as its lane, its first bit there, its width, and the block, row and column it holds."""
    head, *rows = csv.reader(table.splitlines())
    for lane, *labels in rows:
        for place, label in zip(head[1:], labels, strict=True):
            if part := re.fullmatch(r"v(\d+)\.\[(\d+):(\d+)\]", place):
                word, high, low = map(int, part.groups())
                first, width = 32 * word + low, high - low + 1
            else:
                words = list(map(int, re.findall(r"\d+", place)))
                first, width = 32 * min(words), 32 * len(words)
            if element := re.match(r"\w\[(\d+)\]\[(\d+)\](?:\.B(\d+))?", label):
                row, column, block = (int(x or 0) for x in element.groups())
                yield int(lane), first, width, (block, row, column)


def test_every_layout_is_that_of_amds_calculator():
    if not RECORDING.exists():
        pytest.skip("the output of AMD's calculator is not at hand")
    recorded = json.loads(gzip.decompress(RECORDING.read_bytes()))
    modelled = {
        f"{target.isa.lower()}/{op.mnemonic(target)}/wave{target.wave}": (op.product, target)
        for target in {(x.isa, x.wave): x for x in GFX_TARGETS}.values()
        for op in {(x.family, x.form, getattr(x, "wave", 0)): x for x in OPS}.values()
        if not op.violations(target)
    }
    assert len(recorded) == 149
    rng = np.random.default_rng(0)
    for key, tables in recorded.items():
        product, target = modelled[key]
        for name, table in tables.items():
            fragment = getattr(layout_of(product, target), name.lower().replace("ex", "ices"))
            bits = 2 if name == "index" else getattr(product, name.lower()).bits
            codes = rng.integers(2 ** min(bits, 63), size=fragment.shape)
            words = scatter(fragment, codes, target.wave)
            lanes = [int.from_bytes(row.astype("<u4").tobytes(), "little") for row in words]
            places = list(cells(table))
            assert sum(width for _, _, width, _ in places) >= codes.size * bits, (key, name)
            for lane, first, width, (block, row, column) in places:
                if product.is_sparse and name in ("A", "index"):  # Two of a group of four.
                    low, high = map(int, codes[block, row, column // 2 : column // 2 + 2])
                    expected = high << bits | low
                else:
                    expected = codes[block, row, column]
                assert lanes[lane] >> first & 2**width - 1 == expected, (key, name, lane, first)


def computed(text):
    """The matrices that the reference draws for a case, and its D."""
    it = case(text)
    meaning, core = semantics(it.op), Core(it.op.product, it.target)
    values = meaning.draw(np.random.default_rng(1), machine_of(it.target), False)
    d = core.numbers("d", meaning.apply(values, machine_of(it.target))["d"])
    return *(core.numbers(name, values[name]) for name in "abc"), d


@pytest.mark.parametrize(
    "text",
    [
        "mfma:form=f32_16x16x4f16@gfx908",
        "mfma:form=f64_16x16x4f64@gfx942",
        "mfma-unscaled:form=f32_32x32x64_f8f6f4,a=fp4,b=bf6@gfx950",
        "gfx11-wmma:form=f32_16x16x16_bf16,wave=64@gfx1100+wave64",
        "gfx12-wmma:form=f16_16x16x16_f16,wave=32@gfx1200",
        "gfx1250-wmma:form=f32_16x16x128_fp8_bf8@gfx1250",
    ],
)
def test_the_drawn_floats_sum_exactly_in_any_order(text):
    a, b, c, d = computed(text)
    assert len(np.unique(d)) > 20
    narrow = np.float16 if "form=f16" in text else np.float32
    for order in (range(a.shape[2]), reversed(range(a.shape[2]))):
        total = c.astype(narrow)
        for k in order:
            total += (a[:, :, k, None] * b[:, None, k, :]).astype(narrow)
        assert (total == d).all()


def test_blocks_share_the_a_that_cbsz_and_abid_choose():
    a, b, c, d = computed("mfma:form=f32_16x16x1f32,cbsz=1,abid=1@gfx90a")
    assert (d == a[[1, 1, 3, 3]] @ b + c).all()


def test_on_f64_blgp_negates_from_cdna3_on():
    a, b, c, d = computed("mfma:form=f64_16x16x4f64,blgp=5@gfx942")
    assert (d == -a @ b - c).all()


def first_element(text, a, b, c):
    """That of D, from the first row of A, the first column of B, and the first element of C."""
    tried = case(f"mfma:form={text}")
    core = Core(tried.op.product, tried.target)
    left, right, addend = (np.zeros(getattr(core.layout, name).shape) for name in "abc")
    left[0, 0, : len(a)], right[0, : len(b), 0], addend[0, 0, 0] = a, b, c
    return core.numbers("d", core.multiply(left, right, addend))[0, 0, 0]


@pytest.mark.parametrize(("arch", "kept"), [("gfx908", 1), ("gfx90a", 0), ("gfx942", 1)])
def test_only_cdna2_flushes_a_subnormal_half(arch, kept):
    assert first_element(f"f32_16x16x16f16@{arch}", [2.0**-24], [1], 0) == kept * 2.0**-24


@pytest.mark.parametrize(
    ("text", "a", "c", "expected"),
    [
        ("f32_16x16x4f32@gfx942", [1, 1], 2**24, 2**24),  # Each is added to C, and lost.
        ("f32_16x16x16f16@gfx908", [1, 1], 2**24, 2**24 + 2),  # The pair is added first.
        ("f32_16x16x16f16@gfx908", [1, 0, 0, 0, 1], 2**24, 2**24),  # These are in two groups.
        ("f32_16x16x16f16@gfx942", [1, 0, 0, 0, 1], 2**24, 2**24 + 2),  # Here they are in one.
        ("f32_16x16x16f16@gfx942", [1, -1], -(2.0**-30), -(2.0**-24)),  # C is cut downward.
    ],
)
def test_the_order_of_a_sum_is_that_of_the_hardware(text, a, c, expected):
    assert first_element(text, a, [1] * len(a), c) == expected
