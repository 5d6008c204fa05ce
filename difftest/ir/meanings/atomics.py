"""`atomicrmw` and `cmpxchg`. Each acquires and releases, whatever its ordering."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from difftest.ir.grid import atomically
from difftest.ir.heap import Access
from difftest.ir.meanings.accesses import access_of, load, store
from difftest.ir.operations import Step, defines
from difftest.ir.types import Array, Leaf, Real, Struct, element_of
from difftest.ir.values import Datum, Value, blur, choose, derive, where
from difftest.machine.errors import UnsupportedError
from difftest.machine.memory import generic, home_of
from difftest.numerics.integers import Bits, Flags, ones

_COMMUTING = {"add": "add", "sub": "sub", "and": "and", "or": "or", "xor": "xor"}
_COMMUTING |= {"max": "llvm.smax", "min": "llvm.smin", "umax": "llvm.umax", "umin": "llvm.umin"}
_LIKE = _COMMUTING | {"fadd": "fadd", "fsub": "fsub", "usub_sat": "llvm.usub.sat"}
_LIKE |= {"fmax": "llvm.maxnum", "fmin": "llvm.minnum"}
_LIKE |= {f"f{x}": f"llvm.{x}" for x in ("maximum", "minimum", "maximumnum", "minimumnum")}
"""The operations that are another instruction's or an intrinsic's."""
_OWN: dict[str, Callable[[Bits, Bits], Bits]] = {
    "nand": lambda old, x: ~(old & x),
    "uinc_wrap": lambda old, x: np.where(old >= x, 0, old + 1),
    "udec_wrap": lambda old, x: np.where((old == 0) | (old > x), x, old - 1),
    "usub_cond": lambda old, x: np.where(old >= x, old - x, old),
}
_IGNORES_DENORMALS = ("!amdgpu.ignore.denormal.mode", "!atomic.ignore.denormal.mode")


def _updated(step: Step, name: str, type: Leaf, old: Value, operand: Value) -> Value:
    element = element_of(type)
    if name in _OWN:
        return derive(
            _OWN[name](old.bits, operand.bits) & ones(element.bits), element.bits, old, operand
        )
    if name == "xchg":
        return operand
    is_lax = (
        any(x in step.attributes for x in _IGNORES_DENORMALS)
        or "unsafe atomics" in step.modes.flags
    )
    if isinstance(element, Real) and is_lax:
        step = replace(step, modes=replace(step.modes, flushed=step.modes.flushed | {element.name}))
    return step.apply(_LIKE[name], type, old, operand)


def _exclude_spaces(step: Step, pointer: Value) -> None:
    """`!noalias.addrspace` lists ranges of those that the pointer is not in."""
    if "!noalias.addrspace" in step.attributes:
        ends = [
            int(x.split()[-1])
            for x in step.world.module.node(step.attributes["!noalias.addrspace"])
        ]
        ranges = [
            range(a, b if a < b else 2**32) for a, b in zip(ends[::2], ends[1::2], strict=True)
        ]
        spaces = step.world.platform.spaces.items()
        allowed = {x for number, x in spaces if not any(number in each for each in ranges)}
        homes = map(home_of, generic(step.space(0), pointer.bits).tolist())
        step.threads.drop(
            np.array([x not in allowed for x in homes]), "an atomic is in a space that it excludes"
        )


def _turns(step: Step, access: Access) -> list[Flags]:
    """The active threads, in groups within which no two meet."""
    rows = np.flatnonzero(step.threads.active)
    turns = step.heap.memory.turns(generic(access.space, access.pointer.bits)[rows], rows, 1)
    return [np.isin(step.threads.shape.numbers, rows[turn]) for turn in turns]


@defines("atomicrmw")
def _read_modify_write(step: Step, pointer: Value, operand: Value) -> Value:
    name = next((x for x in step.words if x in _LIKE or x in _OWN or x == "xchg"), None)
    if name is None or isinstance(step.type, Array | Struct):
        raise UnsupportedError("this operation of atomicrmw")
    _exclude_spaces(step, pointer)
    heap, threads = step.heap, step.threads
    access = access_of(step, pointer, 0)._replace(commutes=name in _COMMUTING)
    # Note the access of all threads at once. Those that meet then take turns.
    heap.locate(access, step.world.module.layout.stored_size(step.type), is_store=True)
    result: Datum = step.constant(step.type, 0)
    turns = _turns(step, access)
    with atomically(step), heap.conflicts.ignored():
        for turn in turns:
            with threads.only(turn):
                old = load(step, access, step.type)
                assert isinstance(old, Value)
                store(step, access, step.type, _updated(step, name, step.type, old, operand))
                result = choose(turn, old, result)
    assert isinstance(result, Value)
    # The order of the turns is left open.
    return blur(
        result, threads.in_blocks_of(turns[1]) if turns[1:] else None, element_of(step.type).bits
    )


@defines("cmpxchg")
def _compare_and_exchange(step: Step, pointer: Value, expected: Value, new: Value) -> Datum:
    """Neither target has an exchange that fails spuriously, so `weak` makes no difference."""
    _exclude_spaces(step, pointer)
    type, access = step.types[1], access_of(step, pointer, 0)
    heap, threads, size = step.heap, step.threads, step.world.module.layout.stored_size(type)
    assert not isinstance(type, Array | Struct)
    heap.locate(access, size, is_store=True)
    if inputs := step.world.inputs:  # The comparison would seldom hold by chance.
        with threads.only(inputs.samples.chance(0.5, threads.count)), heap.memory.sync.unwatched():
            heap.load(*heap.locate(access, size, False), type, lambda _, fresh: expected[fresh])
    old, holds = step.constant(type, 0), np.zeros(threads.count, bool)
    with atomically(step):
        for turn in _turns(step, access):
            with threads.only(turn):
                found = load(step, access, type)
                assert isinstance(found, Value)
                for x in (found, expected):
                    known = Value(x.bits, x.poison, x.open)
                    threads.require_known(known, "a value that cmpxchg compares")
                old, holds = where(turn, found, old), holds | turn & (found.bits == expected.bits)
                with threads.only(holds):
                    store(step, access, type, new)
    return old, Value(holds.astype(np.uint64))
