import pytest
from hypothesis import Phase, find, given, settings

from difftest import DifftestError
from difftest import strategies as gpu
from difftest.backends.nvptx.families.tma import Mode
from difftest.backends.nvptx.tensors import limits
from difftest.backends.nvptx.tensors.map import Atomicity, Elemtype, Fill, Interleave, TensorMap

BITS = {"u8": 8, "b4x16": 4, "b4x16_p64": 4, "b6x16_p32": 6}


def minimal(strategy, condition=lambda map: True):
    phases = [Phase.generate, Phase.shrink]
    return find(strategy, condition, settings=settings(max_examples=2000, phases=phases))


def assert_the_driver_would_encode(map):
    """The limits of `cuTensorMapEncodeTiled` and its siblings, written out a second time."""
    bits = BITS.get(map.elemtype) or int(map.elemtype.removesuffix(".ftz")[-2:])
    is_padded, is_plain = "_p" in map.elemtype, map.interleave_layout == "none"
    assert 1 <= map.rank == len(map.global_dim) == len(map.global_stride) + 1 <= 5
    assert map.rank >= 3 or (is_plain and map.mode == "tile")
    assert min(map.global_dim) >= 1
    assert map.global_dim[0] % (128 if is_padded else 2 if bits == 4 else 1) == 0
    reached = map.global_dim[0] * bits // 8
    for stride, size in zip(map.global_stride, map.global_dim[1:], strict=True):
        assert stride >= reached
        assert stride % (32 if is_padded or map.interleave_layout == "32B" else 16) == 0
        reached = stride * size
    assert all(1 <= size <= 256 for size in map.box_dim)
    assert all(1 <= step <= 8 for step in map.element_stride)
    assert map.box_dim[0] == 128 or not is_padded
    if is_plain:
        assert map.box_dim[0] * bits % 128 == 0
        assert map.swizzle_mode == "none" or map.box_dim[0] * bits // 8 <= int(
            map.swizzle_mode[:-1]
        )
    assert map.interleave_layout != "32B" or map.swizzle_mode == "32B"
    assert map.swizzle_mode in ("none", "128B") or not is_padded
    assert map.swizzle_mode in ("64B", "128B") or not map.mode.startswith("im2col_w")
    assert map.swizzle_mode == "128B" or map.swizzle_atomicity == "16B"
    assert map.fill_mode == "zero" or map.elemtype.startswith(("f", "bf", "tf"))
    for size, lower, upper in zip(
        map.global_dim[1:], map.lower_corner, map.upper_corner, strict=False
    ):
        assert -16 <= min(lower, upper) <= max(lower, upper) <= 15
        assert size + upper > lower


def test_maps_are_valid_and_reach_every_choice():
    drawn = []

    @settings(max_examples=300)
    @given(gpu.tensor_maps())
    def draw(map):
        assert_the_driver_would_encode(map)
        assert limits.mistake(map, is_store=False) is None or map.swizzle_atomicity == "64B"
        drawn.append(map)

    draw()
    for field, values in {
        "rank": range(1, 6),
        "mode": [mode for mode in Mode if not mode.is_four_rows],
        "elemtype": Elemtype,
        "interleave_layout": Interleave,
        "swizzle_mode": ["none", "32B", "64B", "128B"],
        "fill_mode": Fill,
    }.items():
        assert {getattr(map, field) for map in drawn} == {*values}
    assert {step for map in drawn for step in map.element_stride} == {*range(1, 9)}


@pytest.mark.parametrize("atomicity", Atomicity)
def test_every_atomicity_is_reached(atomicity):
    only_generate = settings(max_examples=2000, phases=[Phase.generate])
    maps = gpu.tensor_maps(dim=1)
    assert_the_driver_would_encode(
        find(maps, lambda map: map.swizzle_atomicity is atomicity, settings=only_generate)
    )


@settings(max_examples=30)
@given(gpu.tensor_maps(mode="scatter4"))
def test_a_scatter_gets_one_row_that_can_be_stored(map):
    assert (map.rank, map.box_dim[1], limits.mistake(map, is_store=True)) == (2, 1, None)


def test_shrinking():
    simplest = TensorMap(rank=1, global_dim=(1,), box_dim=(16,), element_stride=(1,))
    assert minimal(gpu.tensor_maps()) == simplest
    map = minimal(gpu.tensor_maps(dim=4, mode="im2col"), lambda map: min(map.lower_corner) < 0)
    assert (map.elemtype, map.global_dim, map.box_dim) == ("u8", (1, 1, 1, 1), (16, 1))


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"dim": 2, "mode": "im2col"}, "im2col needs 3, 4 or 5 dimensions, not 2"),
        ({"dim": 0}, "not 0"),
        ({"mode": "tiled"}, "tile"),
    ],
)
def test_bad_arguments(arguments, message):
    with pytest.raises(DifftestError, match=message):
        gpu.tensor_maps(**arguments)
