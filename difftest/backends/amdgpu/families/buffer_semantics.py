"""The data that the ops on buffers are tried on. What they do is their meaning in IR."""

from collections.abc import Callable, Mapping, Sequence

import numpy as np

from difftest.backends.amdgpu.buffer_formats import Format
from difftest.backends.amdgpu.families.buffer import (
    BufferAccess,
    Buffered,
    BufferToLds,
    MakeResource,
)
from difftest.backends.amdgpu.families.buffer_atomic import BufferAtomic
from difftest.backends.amdgpu.families.buffer_format import FormatAccess, ScalarLoad
from difftest.backends.amdgpu.families.types import INT
from difftest.backends.amdgpu.interpreter.handlers import GfxMachine
from difftest.backends.amdgpu.interpreter.wave import narrowed, spread, words_in
from difftest.backends.amdgpu.numerics.descriptors import RAW, assemble, flags_for
from difftest.backends.amdgpu.op import GfxOp
from difftest.backends.amdgpu.targets import Isa
from difftest.machine.errors import UndefinedError
from difftest.machine.semantics import Semantics, Tolerances, Values, computes
from difftest.model.operands import Scalar, Space
from difftest.numerics.layout import Dwords, Ints
from difftest.numerics.scalars import ScalarType
from difftest.oracles.expectation import call_in_ir

_BYTES = 12 * 1024
"""Memory goes on past the buffer's range, so that an access which is not stopped shows."""
_STRIDE = 48
_NEAR = (0, 4088, 4096, 4104)
"""Around the largest offset that most instructions hold."""
_FAR = (2**16, 2**23 + 8, 2**32 - 64)

Drawer = Callable[[np.random.Generator, GfxMachine, bool], Values]


def _as_in_ir(
    op: GfxOp, draw: Drawer, free: str, constants: Mapping[str, Sequence[int]]
) -> Semantics:
    def apply(values: Values, machine: GfxMachine) -> Values:
        if "expected" in values:
            places = np.hstack([values["offset"], values.get("index", values["offset"])])
            if len(np.unique(places, axis=0)) < len(places):
                raise UndefinedError("lanes compare and swap one value, in an order that is open")
        return call_in_ir(op, values, machine.hardware, machine.memory)[0]

    def tolerances(values: Values, results: Values, machine: GfxMachine) -> Tolerances:
        if not isinstance(op, BufferAtomic):
            return {}
        return call_in_ir(op, values, machine.hardware, machine.memory.copy())[1]

    inputs = {x.name for x in op.signature().inputs}
    return Semantics(
        draw,
        apply,
        free=frozenset(inputs & {*free.split()}),
        constants=constants,
        tolerances=tolerances,
    )


def _noise(rng: np.random.Generator, type: Scalar, count: int) -> Dwords:
    return narrowed(rng.integers(2**32, size=(count, words_in(type)), dtype=np.uint32), type)


def _few(rng: np.random.Generator, type: Scalar, count: int) -> Dwords:
    """Small numbers of both signs: they are often equal, and sums of them are exact."""
    bits, numbers = type.bits // type.length, rng.integers(-2, 4, size=(count, type.length))
    if type.float_bits:
        numbers = (
            ScalarType("bf" if type.element == "bfloat" else "f", bits)
            .encode(numbers.astype(float))
            .view(np.int64)
        )
    return numbers.astype(f"<i{bits // 8}").view(np.uint32)


def _column(numbers: Ints) -> Dwords:
    return numbers.astype(np.uint32)[:, None]


def _descriptor(
    machine: GfxMachine, content: Dwords, stride: int, records: int, flags: int
) -> Dwords:
    fields = machine.memory.allocate(Space.GLOBAL, content, 64), stride, records, flags
    [bits] = assemble(machine.hardware.isa, *(np.array([x]) for x in fields))
    return spread(bits, 4, machine.hardware.wave)


def _place(op: Buffered, rng: np.random.Generator, machine: GfxMachine, content: Dwords) -> Values:
    """No two lanes meet. A third are out of range, and a wide access has one on the edge."""
    isa, lanes = machine.hardware.isa, machine.hardware.wave
    order, last = rng.permutation(lanes), 2 * lanes // 3
    numbers = {"base_offset": np.full(lanes, rng.choice([16, 48, 256]))}
    if op.has_index:
        numbers |= {"index": 2 * order, "offset": 8 * rng.integers(_STRIDE // 8, size=lanes)}
        stride, selection = _STRIDE, int(rng.integers(2))
        records = 2 * last * (_STRIDE if isa is Isa.CDNA5 else 1)
    else:
        numbers["offset"] = _NEAR[1] - 56 + 16 * order
        stride, selection, records = 0, RAW, _NEAR[1] + 16 * last
    format = op.format if isinstance(op, FormatAccess) else Format(32, 1)
    buffer = _descriptor(machine, content, stride, records, flags_for(isa, format, selection))
    return {"buffer": buffer, **{name: _column(x) for name, x in numbers.items()}}


@computes
def _access(op: Buffered) -> Semantics:
    data = [x for x in op.signature().inputs if x.name not in op.bounded]
    is_float_atomic = isinstance(op, BufferAtomic) and bool(data[0].type.float_bits)

    def draw(rng: np.random.Generator, machine: GfxMachine, special: bool) -> Values:
        # Only among few values does a comparison go both ways.
        is_few = isinstance(op, BufferAtomic) and (is_float_atomic or not special or len(data) > 1)
        type, some = data[0].type if is_few else INT, _few if is_few else _noise
        values = _place(op, rng, machine, some(rng, type, _BYTES // type.size))
        return values | {x.name: some(rng, x.type, machine.hardware.wave) for x in data}

    constants: dict[str, Sequence[int]] = {"offset": (0, _NEAR[-1])}
    if isinstance(op, BufferAccess):  # The others share the code that splits an offset.
        constants = {"offset": _NEAR + _FAR * (not op.has_index), "base_offset": (0, 64, 1024)}
        constants |= {"index": (0, 5)} if op.has_index else {}
    return _as_in_ir(op, draw, "" if is_float_atomic else "a expected", constants)


@computes
def _to_lds(op: BufferToLds) -> Semantics:
    def draw(rng: np.random.Generator, machine: GfxMachine, special: bool) -> Values:
        lanes, contents = machine.hardware.wave, (_noise(rng, INT, _BYTES // 4) for _ in range(2))
        values = _place(op, rng, machine, next(contents))
        if not op.has_index:
            values["offset"] -= op.distance
        return values | {
            "lds": spread(machine.memory.allocate(Space.SHARED, next(contents)), 1, lanes)
        }

    return _as_in_ir(op, draw, "", {"offset": (0, _NEAR[-1])})


@computes
def _scalar(op: ScalarLoad) -> Semantics:
    def draw(rng: np.random.Generator, machine: GfxMachine, special: bool) -> Values:
        isa, content = machine.hardware.isa, rng.integers(2**32, size=_BYTES // 4, dtype=np.uint32)
        buffer = _descriptor(machine, content, 0, _BYTES, flags_for(isa, Format(32, 1), RAW))
        return {
            "buffer": buffer,
            "offset": _column(4 * rng.integers(2048, size=machine.hardware.wave)),
        }

    return _as_in_ir(op, draw, "", {"offset": _NEAR})


@computes
def _resource(op: MakeResource) -> Semantics:
    def draw(rng: np.random.Generator, machine: GfxMachine, special: bool) -> Values:
        values = {x.name: _noise(rng, x.type, machine.hardware.wave) for x in op.signature().inputs}
        values["records"][:, 1] = 0  # Older releases take no more.
        return values

    return _as_in_ir(
        op,
        draw,
        "stride flags",
        {"stride": (0, 0x4010), "records": (0, 2**32 - 1), "flags": (0, 2)},
    )
