"""Call a program's function on its reference's data, and compare what it leaves behind."""

from functools import cache

import numpy as np

from difftest.backends.amdgpu.abi.ids import pass_ids, set_hardware_ids
from difftest.backends.amdgpu.evaluation import Evaluation
from difftest.backends.amdgpu.families.ids import ReadId
from difftest.backends.amdgpu.families.ids_semantics import sample_launch
from difftest.backends.amdgpu.families.ordered import NEIGHBOURHOOD
from difftest.backends.amdgpu.interpreter.terms import SWIZZLED, Term, term
from difftest.backends.amdgpu.interpreter.wave import Wave, parted
from difftest.backends.amdgpu.op import Bank
from difftest.backends.amdgpu.targets import GfxTarget
from difftest.machine.errors import UnsupportedError
from difftest.machine.launch import Launch, Shape
from difftest.machine.memory import Memory, window
from difftest.machine.semantics import Values
from difftest.model.case import Program
from difftest.model.operands import Register, Scalar, Space
from difftest.numerics.integers import Flags
from difftest.numerics.layout import Bytes, Dwords, Words
from difftest.numerics.noise import noise
from difftest.render.frame import MARKS, Frame, frame_of

IO_BASE = 0x20_FFFF_F000
"""The lanes' slots lie on both sides of a multiple of 4 GiB, so that a lost carry shows."""
ARGUMENT_WORDS = 29
"""What the calling convention has left in VGPRs after `io`. The rest would go on the stack."""

_ALIGNMENT = 256
_STACK_POINTER = 0x400
_INFINITIES = {"half": 0x7C00, "bfloat": 0x7F80, "float": 0xFF << 23, "double": 0x7FF << 52}


def enter(program: Program, target: GfxTarget, evaluation: Evaluation) -> Wave:
    """A wave at the start of the function. Each lane has an `io` of its own."""
    slots = _slots(program, evaluation.given, target.wave)
    values = (evaluation.given[x.name] for x in frame_of(program).parameters)
    shape = sample_launch(program.op, target) if isinstance(program.op, ReadId) else None
    return call(target, slots, *values, memory=evaluation.before.memory.copy(), shape=shape)


def call(
    target: GfxTarget,
    slots: Bytes,
    *values: Dwords,
    memory: Memory | None = None,
    shape: Shape | None = None,
) -> Wave:
    """By the C calling convention. The first argument is the address of each lane's `slots`."""
    shape = shape or Shape.of(1, target.wave)
    wave = Wave(target, Launch(shape, memory := memory or shape.memory()))
    memory.put(IO_BASE, slots.ravel())
    for space in (Space.GLOBAL, Space.SHARED):
        memory.provide(window(space), NEIGHBOURHOOD.stop)
    arguments = np.hstack([parted(IO_BASE + slots.shape[1] * shape.lane, 2), *values])
    if arguments.shape[1] > 2 + ARGUMENT_WORDS:
        raise UnsupportedError("arguments on the stack")
    wave.write(Term(Bank.VECTOR, tuple(range(arguments.shape[1]))), arguments)
    for name, value in (("s[0:1]", SWIZZLED << 32), ("s32", _STACK_POINTER)):
        wave.scalar.put(term(name), np.array([value], np.uint64))
    set_hardware_ids(wave)
    pass_ids(wave)
    return wave


def slots_of(wave: Wave, size: int) -> Bytes:
    """As they are now."""
    return wave.memory.pages.get(IO_BASE, wave.launch.shape.lanes * size).reshape(-1, size)


def differences(program: Program, wave: Wave, evaluation: Evaluation, results: Values) -> list[str]:
    """How a wave that has returned departs from the slots of `results`, and from the memory."""
    frame, expected = frame_of(program), _slots(program, evaluation.given, wave.lanes)
    actual = slots_of(wave, expected.shape[1])
    unknown = [x for x in frame.outputs if x.name not in results]
    for x in (
        x for x in (*frame.outputs, *MARKS) if x.name in evaluation.kept and x not in unknown
    ):
        slot, kept = _slot(expected, frame, x), evaluation.kept[x.name]
        slot[kept.lanes] = _bytes(results.get(x.name, kept.register), x.type)[kept.lanes]
        slot[:] = kept.nearest(slot, _slot(actual, frame, x))

    found = []
    for value in (x for x in dict.fromkeys([*frame.outputs, *frame.values]) if x not in unknown):
        have = _elements(_slot(actual, frame, value), value.type)
        want = _elements(_slot(expected, frame, value), value.type)
        differs = (have != want) & ~(_is_nan(have, value.type) & _is_nan(want, value.type))
        for lane, i in np.argwhere(differs)[:1]:
            name = f"{value.name}[{i}]" if have.shape[1] > 1 else value.name
            place = f"lane {lane}, register {i * have.itemsize // 4}"
            values = f"{have[lane, i]:#x}, not {want[lane, i]:#x}"
            found.append(f"{name} ({place}) is {values}{wave.remark}")
    if difference := wave.memory.first_difference(evaluation.after.memory):
        found.append(f"{difference}{wave.remark}")
    return found


def frame_size(program: Program) -> int:
    """The bytes of one lane's slots."""
    frame = frame_of(program)
    end = max((frame.slots[x.name] + x.type.size for x in frame.values), default=1)
    return end + -end % _ALIGNMENT


def _slots(program: Program, given: Values, lanes: int) -> Bytes:
    frame, size = frame_of(program), frame_size(program)
    slots = _unwritten(lanes, size).copy()
    for value in (x for x in frame.values if x.name in given):
        _slot(slots, frame, value)[:] = _bytes(given[value.name], value.type)
    return slots


@cache
def _unwritten(lanes: int, size: int) -> Bytes:
    return noise(np.random.default_rng(0), lanes * size).reshape(lanes, size)


def _slot(slots: Bytes, frame: Frame, value: Register) -> Bytes:
    first = frame.slots[value.name]
    return slots[:, first : first + -(-value.type.bits // 8)]


def _bytes(value: Dwords, type: Scalar) -> Bytes:
    return np.ascontiguousarray(value, np.uint32).view(np.uint8)[:, : -(-type.bits // 8)]


def _elements(data: Bytes, type: Scalar) -> Words:
    size = min(8, max(1, type.bits // type.length // 8))
    return np.ascontiguousarray(data).view(f"<u{size}")


def _is_nan(elements: Words, type: Scalar) -> Flags:
    """Which NaN comes out is the compiler's choice, if it folds the op."""
    if not type.float_bits:
        return np.zeros(elements.shape, np.bool)
    return elements % (1 << type.float_bits - 1) > _INFINITIES[type.element]
