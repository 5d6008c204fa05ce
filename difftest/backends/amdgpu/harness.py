"""Call a program's function on its reference's data, and compare what it leaves behind."""

import numpy as np

from difftest.backends.amdgpu.evaluation import Evaluation
from difftest.backends.amdgpu.interpreter.terms import Term, term
from difftest.backends.amdgpu.interpreter.wave import IO_BASE, Flags, Wave, parted, spread
from difftest.backends.amdgpu.op import Bank
from difftest.backends.amdgpu.targets import GfxTarget
from difftest.machine.errors import UnsupportedError
from difftest.machine.semantics import Values
from difftest.model.case import Program
from difftest.model.context import Flow
from difftest.model.operands import Register, Scalar
from difftest.model.script import CONDITION, MARKS, TRIPS, Script, script_of
from difftest.numerics.layout import Bytes, Dwords, Words
from difftest.numerics.noise import noise

ARGUMENT_WORDS = 29
"""What the calling convention has left in VGPRs after `io`. The rest would go on the stack."""

_ALIGNMENT = 256
_STACK_POINTER = 0x400
_INFINITIES = {"half": 0x7C00, "bfloat": 0x7F80, "float": 0xFF << 23, "double": 0x7FF << 52}


def enter(program: Program, target: GfxTarget, evaluation: Evaluation) -> Wave:
    """A wave at the start of the function. Each lane has an `io` of its own."""
    script = script_of(program)
    frames = _frames(script, evaluation.given, target.wave)
    return call(target, frames, *(evaluation.given[x.name] for x in script.parameters))


def call(target: GfxTarget, frames: Bytes, *values: Dwords) -> Wave:
    """By the C calling convention. The first argument is the address of each lane's frame."""
    wave = Wave(target, frames)
    io = IO_BASE + frames.shape[1] * np.arange(wave.lanes, dtype=np.uint64)
    arguments = np.hstack([parted(io, 2), *values])
    if arguments.shape[1] > 2 + ARGUMENT_WORDS:
        raise UnsupportedError("arguments on the stack")
    wave.write(Term(Bank.VECTOR, tuple(range(arguments.shape[1]))), arguments)
    wave.set_scalar(term("s32"), _STACK_POINTER)
    return wave


def differences(
    program: Program, wave: Wave, evaluation: Evaluation, results: Values, undefined: int = 0
) -> list[str]:
    """How the slots of a wave that has returned depart from those that `results` would give."""
    script, taken = script_of(program), evaluation.taken
    expected = _frames(script, evaluation.given, wave.lanes)
    marks = MARKS[: {Flow.STRAIGHT: 0, Flow.BETWEEN: 2}.get(script.flow, 1)]
    for mark in marks:
        _slot(expected, script, mark)[taken] = _bytes(spread(1, 1, wave.lanes), mark.type)[taken]
    stored = taken if script.flow is Flow.ONE_ARM else slice(None)
    for x in (x for x in script.outputs if x.name in results):
        _slot(expected, script, x)[stored] = _bytes(results[x.name], x.type)[stored]
        if undefined:
            either = _bytes(np.full_like(results[x.name], undefined), x.type)
            slot = _slot(expected, script, x)
            slot ^= (slot ^ _slot(wave.frames, script, x)) & either

    found = []
    unknown = [x for x in script.outputs if x.name not in results]
    for value in (x for x in _values(script) if x not in unknown):
        have = _elements(_slot(wave.frames, script, value), value.type)
        want = _elements(_slot(expected, script, value), value.type)
        differs = (have != want) & ~(_is_nan(have, value.type) & _is_nan(want, value.type))
        for lane, i in np.argwhere(differs)[:1]:
            name = f"{value.name}[{i}]" if have.shape[1] > 1 else value.name
            place = f"lane {lane}, register {i * have.itemsize // 4}"
            values = f"{have[lane, i]:#x}, not {want[lane, i]:#x}"
            found.append(f"{name} ({place}) is {values}{wave.remark}")
    return found


def _values(script: Script) -> list[Register]:
    values = [*script.outputs, *(step.value for step in script.inputs), CONDITION, TRIPS, *MARKS]
    slots = script.slots
    return [value for value in values if value.name in slots]


def _frames(script: Script, given: Values, lanes: int) -> Bytes:
    slots, values = script.slots, _values(script)
    end = max((slots[x.name] + x.type.size for x in values), default=1)
    size = end + -end % _ALIGNMENT
    frames = noise(np.random.default_rng(0), lanes * size).reshape(lanes, size)
    for value in (x for x in values if x.name in given):
        _slot(frames, script, value)[:] = _bytes(given[value.name], value.type)
    return frames


def _slot(frames: Bytes, script: Script, value: Register) -> Bytes:
    first = script.slots[value.name]
    return frames[:, first : first + -(-value.type.bits // 8)]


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
