"""Tensor and bulk copies, against the ISA's tables and examples and against plain loops."""

import struct
from dataclasses import replace
from itertools import product

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from difftest import strategies as gpu
from difftest.backends.nvptx.assembly import parse_body
from difftest.backends.nvptx.families.tma import Mode
from difftest.backends.nvptx.interpreter.lanes import uniform
from difftest.backends.nvptx.interpreter.warp import Warp
from difftest.backends.nvptx.numerics.mbarriers import Counts
from difftest.backends.nvptx.targets import Arch
from difftest.backends.nvptx.tensors import copies
from difftest.backends.nvptx.tensors.box import OVERRIDE_BYTES, Request, box_at, locate
from difftest.backends.nvptx.tensors.map import (
    Atomicity,
    Elemtype,
    Fill,
    Interleave,
    Swizzle,
    TensorMap,
)
from difftest.machine.errors import UndefinedError
from difftest.machine.launch import Launch, Shape
from difftest.machine.memory import Memory
from difftest.model.operands import Space

ARCH = Arch.parse("107a")
LOAD = "cp.async.bulk.tensor.{}.shared::cluster.global.mbarrier::complete_tx::bytes [%s], {}, [%b]"
STORE = "cp.async.bulk.tensor.{}.global.shared::cta.bulk_group {}, [%s]"
BLANK = 0xEE
GRID = TensorMap(
    rank=2, elemtype=Elemtype.U32, global_dim=(8, 6), global_stride=(32,), box_dim=(4, 2)
)
"""Filled with `CELLS`, the element at column x and row y is 10y + x."""
CELLS = np.array([10 * y + x for y in range(6) for x in range(8)], "<u4")


class Machine:
    """%m points to a map, %g to its tensor, %s to a shared buffer and %b to an mbarrier."""

    def __init__(self, map, tensor, shared=bytes([BLANK]) * 1024):
        self.memory, self.warp = (memory := Memory()), Warp(Launch(Shape.of(1, 32), memory), ARCH)
        self.places = {}
        for name, space, content in [
            ("g", Space.GLOBAL, bytes(tensor)),
            ("s", Space.SHARED, bytes(shared)),
            ("b", Space.SHARED, Counts.initial(uniform(1)[:1]).words.tobytes()),
        ]:
            address = memory.allocate(space, np.frombuffer(content, np.uint8), 1024)
            self.places[name] = (space, address, len(content))
            self.warp.registers[f"%{name}"] = uniform(address)
        self.map = replace(map, global_address=self.places["g"][1])
        self.warp.registers["%m"] = uniform(memory.allocate_map(Space.GLOBAL, self.map))

    def run(self, *texts, lanes=1):
        body = "".join(f"@%p {text};" for text in texts)
        self.warp.run(parse_body(f"{{ setp.lt.u32 %p, %laneid, {lanes}; {body} }}"))
        return self

    @property
    def arrived(self):
        """The bytes that the mbarrier has been told of."""
        return int(Counts.of(np.array(self.read("b", "<u8"), np.uint64)).surplus[0])

    def read(self, name, type="u1"):
        space, address, size = self.places[name]
        data = self.memory.load(space, np.array([address], np.uint64), size, align=1)
        return data[0].view(type).tolist()


@pytest.mark.parametrize(
    ("mode", "atomicity", "lines"),
    [
        ("32B", "16B", "01234567 10325476 01234567"),
        ("96B", "16B", "01234567 10325476 01234567"),
        ("64B", "16B", "01234567 10325476 23016745 32107654 01234567"),
        ("128B", "16B", "01234567 10325476 23016745 32107654 45670123 54761032 67452301 76543210"),
        ("128B", "32B", "01234567 23016745 45670123 67452301 01234567"),
        ("128B", "64B", "01234567 45670123 01234567"),
    ],
)
def test_swizzles_follow_the_tables_of_the_isa(mode, atomicity, lines):
    chunks = np.arange(8 * len(lines.split()), dtype=np.uint64)
    placed = copies.swizzle(16 * chunks, Swizzle(mode), Atomicity(atomicity)) // 16
    assert "".join(str(chunk % 8) for chunk in np.argsort(placed)) == lines.replace(" ", "")


def test_the_flip_swaps_halves_on_every_other_line():
    addresses = np.array([0, 8, 128, 136, 256], np.uint64)
    flipped = copies.swizzle(addresses, Swizzle.B128, Atomicity.B32_FLIPPED)
    assert flipped.tolist() == [0, 8, 168, 160, 320]


def tile_by_loops(map, start, shared):
    """The tensor's offset, or None beyond it, for each address that a tile has in shared memory."""
    size = {"none": map.elemtype.unit.global_bytes, "16B": 16, "32B": 32}[map.interleave_layout]
    strides = [size, *map.global_stride]
    span = {"none": 0, "32B": 32, "64B": 64, "128B": 128}[map.swizzle_mode]
    steps = [range(0, n, step) for n, step in zip(map.box_dim, map.element_stride, strict=True)]
    found, address = {}, shared
    for outer in product(*reversed(steps[1:])):
        for inner in steps[0]:
            place = [x + d for x, d in zip(start, [inner, *reversed(outer)], strict=True)]
            is_inside = all(0 <= x < n for x, n in zip(place, map.global_dim, strict=True))
            offset = sum(x * stride for x, stride in zip(place, strides, strict=True))
            for byte in range(size):
                moved = address ^ (address >> 7 & max(span // 16 - 1, 0)) << 4
                found[moved - shared] = offset + byte if is_inside else None
                address += 1
        if span and map.interleave_layout == "none":
            address += -address % span
    return found


@settings(max_examples=60)
@given(gpu.tensor_maps(mode="tile"), st.data())
def test_tiles_against_loops(map, data):
    if map.elemtype.unit.elements > 1:
        map = replace(map, elemtype=Elemtype.U8, box_dim=(16, *map.box_dim[1:]))
        map = replace(map, global_dim=(map.global_dim[0] // 2, *map.global_dim[1:]))
    map = replace(map, swizzle_atomicity=Atomicity.B16, fill_mode=Fill.ZERO)
    start = [data.draw(st.integers(-1, 1)) * (1 if i else 16) for i in range(map.rank)]
    phase = 128 * data.draw(st.integers(0, 7))
    places = tile_by_loops(map, start, phase)
    rng = np.random.default_rng(0)
    tensor, shared = rng.bytes(map.tensor_bytes), rng.bytes(max(places) + 1024)

    def copy(text, start):
        box = f"[%m, {{{', '.join(str(x) for x in start)}}}]"
        text = text.format(f"{map.rank}d", box).replace("[%s]", f"[%s+{phase}]")
        return Machine(map, tensor, shared).run(text)

    expected = [*shared]
    for address, offset in places.items():
        expected[phase + address] = 0 if offset is None else tensor[offset]
    loaded = copy(LOAD, start)
    assert loaded.read("s") == expected
    assert loaded.arrived == len(places)

    start, expected = [abs(x) for x in start], [*tensor]
    for address, offset in tile_by_loops(map, start, phase).items():
        if offset is not None:
            expected[offset] = shared[phase + address]
    assert copy(STORE, start).read("g") == expected


def pixels(map, mode, start, offsets):
    """(w, h, n) of each row that is loaded from 64 channels of 9 by 14 pixels; None if outside."""
    box = box_at(map, mode, start, offsets)
    numbers = (box.addresses[:, 0].astype(np.int64) - 2 * start[0]) // 128
    return [
        (p % 9, p // 9 % 14, p // 126) if is_inside else None
        for p, is_inside in zip(numbers.tolist(), box.is_inside[:, 0], strict=True)
    ]


IMAGES = TensorMap(
    rank=4,
    mode=Mode.IM2COL,
    elemtype=Elemtype.F16,
    global_dim=(64, 9, 14, 64),
    global_stride=(128, 128 * 9, 128 * 126),
    box_dim=(8, 64),
)


@pytest.mark.parametrize(
    ("corners", "offset", "step"), [((-1, -1), 0, 1), ((0, -2), 2, 1), ((-1, -1), 1, 2)]
)
def test_im2col_visits_the_filter_positions_in_order(corners, offset, step):
    """After the ISA's three examples."""
    lower, upper = corners
    map = replace(
        IMAGES,
        lower_corner=(lower,) * 2,
        upper_corner=(upper,) * 2,
        element_stride=(1, step, step, 1),
    )
    bases = [
        (w, h, n)
        for n in range(3)
        for h in range(lower, 14 + upper, step)
        for w in range(lower, 9 + upper, step)
    ]
    taps = [(w + offset, h + offset, n) for w, h, n in bases[bases.index((5, 5, 0)) :][:64]]
    expected = [(w, h, n) if 0 <= w < 9 and 0 <= h < 14 else None for w, h, n in taps]
    assert pixels(map, Mode.IM2COL, [7, 5, 5, 0], [offset] * 2) == expected


def test_wide_im2col_keeps_its_line_and_appends_the_halo():
    map = replace(IMAGES, mode=Mode.IM2COL_W, box_dim=(8, 4), lower_corner=(-1,), upper_corner=(0,))
    rows = pixels(map, Mode.IM2COL_W, [0, 6, 3, 0], [2, 1])
    assert rows == [(7, 3, 0), (8, 3, 0), None, (0, 3, 1), (1, 3, 1), (2, 3, 1)]


def test_128_pixels_have_a_halo_after_every_32():
    map = replace(IMAGES, mode=Mode.IM2COL_W_128, lower_corner=(0,), upper_corner=(0,))
    rows = pixels(map, Mode.IM2COL_W_128, [0, 0, 3, 0], [2, 0])
    order = [*range(34), *range(32, 66), *range(64, 98), *range(96, 130)]
    assert rows == [(i % 9, 3, i // 9) for i in order]


def test_four_rows():
    map = replace(GRID, box_dim=(4, 1))
    gathered = Machine(map, CELLS).run(LOAD.format("2d.tile::gather4", "[%m, {4, 2, 5, 0, 9}]"))
    assert gathered.read("s", "<u4")[:16:4] == [24, 54, 4, 0]
    scatter = STORE.format("2d.tile::scatter4", "[%m, {4, 2, 5, 0, -1}]")
    scattered = Machine(map, bytes(192), CELLS).run(scatter).read("g", "<u4")
    assert scattered[5::8] == [11, 0, 1, 0, 0, 5]


@pytest.mark.parametrize(("type", "code"), [("f16", "<f2"), ("tf32", "<f4"), ("f64", "<f8")])
def test_nan_fill(type, code):
    map = replace(GRID, elemtype=Elemtype(type), box_dim=(8, 1), fill_mode=Fill.NAN)
    loaded = Machine(map, CELLS).run(LOAD.format("2d", "[%m, {0, -1}]"))
    assert np.isnan(loaded.read("s", code)[:8]).all()


@pytest.mark.parametrize(("type", "size"), [("b4x16_p64", 8), ("b6x16_p32", 12)])
def test_sub_byte_types_are_padded(type, size):
    map = TensorMap(rank=1, elemtype=Elemtype(type), global_dim=(128,), box_dim=(128,))
    loaded = Machine(map, range(8 * size)).run(LOAD.format("1d", "[%m, {0}]"))
    assert loaded.read("s")[16:32] == [*range(size, 2 * size), *[BLANK] * (16 - size)]
    assert loaded.arrived == 8 * size


def test_a_store_packs_six_bits_of_each_byte():
    map = TensorMap(rank=1, elemtype=Elemtype.B6_PADDED, global_dim=(128,), box_dim=(128,))
    stored = Machine(map, bytes(96), range(100, 228)).run(STORE.format("1d", "[%m, {0}]"))
    packed = sum((100 + i) % 64 << 6 * i for i in range(128))
    assert bytes(stored.read("g")) == packed.to_bytes(96, "little")


@pytest.mark.parametrize(
    ("operation", "type", "code", "old", "operand", "new"),
    [
        ("add", "s32", "i", 2**31 - 1, 1, 2 - 2**31),
        ("add", "f16", "e", 2048.0, 1.0, 2048.0),
        ("add", "f32", "f", 0.0, 2.0**-149, 3 * 2.0**-149),
        ("add", "f32.ftz", "f", 0.0, 2.0**-149, 0.0),
        ("min", "s64", "q", 1, -1, -1),
        ("min", "u32", "I", 1, 2**32 - 1, 1),
        ("max", "f16", "e", float("nan"), -2.0, -2.0),
        ("inc", "u32", "I", 4, 5, 1),
        ("dec", "u32", "I", 1, 5, 4),
        ("and", "u64", "Q", 6, 3, 2),
        ("or", "u32", "I", 6, 3, 7),
        ("xor", "u32", "I", 6, 3, 5),
    ],
)
def test_each_of_three_lanes_reduces(operation, type, code, old, operand, new):
    count = 16 // struct.calcsize(code)
    map = TensorMap(rank=1, elemtype=Elemtype(type), global_dim=(count,), box_dim=(count,))
    machine = Machine(map, struct.pack(code, old) * count, struct.pack(code, operand) * count)
    text = STORE.format(f"1d.{operation}", "[%m, {0}]").replace("cp.", "cp.reduce.")
    assert machine.run(text, lanes=3).read("g", code) == [new] * count


def test_a_copy_sees_replaced_fields():
    changes = ["rank.b1024.b32 [%m], 2", "global_stride.b1024.b64 [%m], 1, 96"]
    changes += ["global_dim.b1024.b32 [%m], 2, 2", "box_dim.b1024.b32 [%m], 2, 2"]
    changes += ["element_stride.b1024.b32 [%m], 1, 2"]
    machine = Machine(GRID, CELLS).run(*(f"tensormap.replace.tile.{x}" for x in changes))
    machine.run(LOAD.format("3d", "[%m, {4, 1, 0}]"), lanes=32)
    assert machine.read("s", "<u4")[:8] == [14, 15, 16, 17, 44, 45, 46, 47]
    assert machine.arrived == 32 * 32


def test_overrides():
    machine = Machine(GRID, CELLS.tobytes() + bytes(OVERRIDE_BYTES))
    form = "2d.override::global_address.override::global_dim_stride"
    machine.run("add.s64 %a, %g, 16", LOAD.format(form, "[%m, %a, {3, 2}, {4}, 0, {0, 0}]"))
    assert machine.read("s", "<u4")[:8] == [4, 5, 6, 0, 24, 25, 26, 0]


def test_each_stride_has_four_upper_bits():
    map = replace(GRID, rank=3, box_dim=(4, 1, 1))
    machine = Machine(map, bytes(OVERRIDE_BYTES))
    request = Request(
        *(int(machine.warp.registers["%m"][0]), 3, Mode.TILE, [0, 0, 0]),
        address=machine.map.global_address,
        sizes=[4, 1, 1],
        lower_strides=[5, 6],
        upper_strides=0x21,
    )
    assert locate(machine.memory, request, ARCH).map.global_stride == (
        0x10_0000_0050,
        0x20_0000_0060,
    )


@pytest.mark.parametrize(
    ("changes", "text", "message"),
    [
        ({}, LOAD.format("1d", "[%m, {0}]"), "is for 2d tile, not 1d"),
        ({}, LOAD.format("2d", "[%m, {1, 0}]"), "misaligned"),
        ({}, LOAD.format("2d", "[%m, {0}]"), "vector of 2"),
        ({}, LOAD.format("2d", "[%g, {0, 0}]"), "no tensor map"),
        ({}, LOAD.format("2d", "[%m, {0, 0}]") + ", 1", "too many operands"),
        ({}, LOAD.format("2d.multicast::cluster", "[%m, {0, 0}]") + ", 3", "outside the cluster"),
        ({}, LOAD.format("2d.tile::gather4", "[%m, {0, 0, 1, 2, 3}]"), "a box of one row"),
        ({}, LOAD.format("2d.override::global_address", "[%m, %g, {0, 0}]"), "out of bounds"),
        ({}, STORE.format("2d", "[%m, {0, -1}]"), "cannot start at the coordinate -1"),
        ({"global_stride": (0,)}, STORE.format("2d", "[%m, {0, 0}]"), "twice"),
        ({"global_stride": (40,)}, STORE.format("2d", "[%m, {0, 0}]"), "stride cannot be 40"),
        ({"box_dim": (3, 2)}, LOAD.format("2d", "[%m, {0, 0}]"), "box_dim cannot be 3"),
        ({"fill_mode": Fill.NAN}, LOAD.format("2d", "[%m, {0, 0}]"), "fill_mode cannot be NaN"),
        ({"interleave_layout": Interleave.B16}, LOAD.format("2d", "[%m, {0, 0}]"), "interleave"),
        ({"rank": 3}, LOAD.format("3d", "[%m, {0, 0, 0}]"), "global_dim is not set"),
    ],
)
def test_undefined_copies(changes, text, message):
    with pytest.raises(UndefinedError, match=message):
        Machine(replace(GRID, **changes), CELLS).run(text)


def test_a_byte_mask_applies_to_every_chunk():
    text = "cp.async.bulk.global.shared::cta.bulk_group.cp_mask [%g], [%s], 32, 0x8002"
    stored = Machine(GRID, bytes(48), range(48)).run(text).read("g")
    assert [byte for byte in stored if byte] == [1, 15, 17, 31]


def test_ignored_bytes_may_be_out_of_bounds():
    form = "cp.async.bulk.shared::cta.global.mbarrier::complete_tx::bytes.ignore_oob"
    machine = Machine(GRID, range(27)).run(f"{form} [%s], [%g], 32, 2, 5, [%b]")
    assert machine.read("s")[2:27] == [*range(2, 27)]
    with pytest.raises(UndefinedError, match="out of bounds"):
        machine.run(f"{form} [%s], [%g], 32, 5, 2, [%b]")
