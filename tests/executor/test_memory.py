import numpy as np
import pytest

from difftest.backends.nvptx.tensors.map import TensorMap
from difftest.machine.errors import UndefinedError
from difftest.machine.memory import Memory, window
from difftest.model.operands import Space

MAP = TensorMap(rank=1, global_dim=(16,), box_dim=(16,))


def at(*addresses):
    return np.array(addresses, np.uint64)


def test_one_generic_access_reaches_several_spaces():
    memory, homes = Memory(), [Space.SHARED, Space.GLOBAL, Space.CONST, Space.LOCAL]
    addresses = [
        memory.allocate(Space.GENERIC, np.array([i], "<u4"), home=home)
        for i, home in enumerate(homes)
    ]
    assert memory.load_words(Space.GENERIC, at(*addresses), 4).tolist() == [0, 1, 2, 3]
    assert memory.load_words(Space.CLUSTER, at(addresses[0] - window(Space.SHARED)), 4) == [0]


@pytest.mark.parametrize(
    ("offsets", "message"),
    [([0, 2], "misaligned"), ([8], "bounds"), ([-4], "bounds"), ([0, 8, 128], "bounds")],
)
def test_an_access_stays_within_an_allocation(offsets, message):
    memory = Memory()
    first, second = (memory.allocate(Space.GLOBAL, np.zeros(10, np.uint8), 128) for _ in "ab")
    assert memory.load(Space.GLOBAL, at(first + 4, second + 4), 4).shape == (2, 4)
    with pytest.raises(UndefinedError, match=message):
        memory.load(Space.GLOBAL, at(*(first + offset for offset in offsets)), 4)


def test_const_memory_is_read_only():
    memory = Memory()
    address = memory.allocate(Space.CONST, np.zeros(1, np.uint8))
    with pytest.raises(UndefinedError, match="cannot be written"):
        memory.store_words(Space.CONST, at(address), at(1), 1)


def test_differences_from_a_copy():
    memory = Memory()
    data = memory.allocate(Space.SHARED, np.zeros(4, np.uint8))
    map = memory.allocate_map(Space.GLOBAL, MAP)
    stored, replaced, overwritten, grown = (memory.copy() for _ in range(4))
    stored.store_words(Space.SHARED, at(data + 2, data + 2), at(1, 7), 1)
    replaced.store_map(Space.GLOBAL, map, TensorMap(rank=1, global_dim=(32,), box_dim=(16,)))
    overwritten.store_words(Space.GLOBAL, at(map + 127), at(0), 1)
    grown.allocate(Space.SHARED, np.ones(4, np.uint8))
    assert stored.first_difference(memory) == f"byte {data + 2:#x} of shared memory is 0x7, not 0x0"
    assert replaced.first_difference(memory).endswith("has the global_dim (32,), not (16,)")
    assert overwritten.first_difference(memory).startswith(f"byte {map + 127:#x} of global")
    assert grown.first_difference(memory) is None


def test_bytes_that_are_put_across_pages_leave_their_neighbours_alone():
    memory, start = Memory(), 2**36 + 50
    memory.put(start - 8, np.full(8, 0xEE, np.uint8))
    memory.put(start, np.arange(200, dtype=np.uint8))
    [data] = memory.load(Space.GLOBAL, at(start - 8), 208, align=1)
    assert data.tolist() == [0xEE] * 8 + [*range(200)]
    with pytest.raises(UndefinedError, match="out of bounds"):
        memory.load(Space.GLOBAL, at(start + 200), 1)
