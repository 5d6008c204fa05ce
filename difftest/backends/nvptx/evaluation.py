"""The reference result of a whole program: its data, and what each of its ops makes of that."""

from __future__ import annotations

from dataclasses import dataclass, field
from itertools import pairwise

import numpy as np

from difftest.backends.nvptx.interpreter.lanes import LANES, uniform
from difftest.backends.nvptx.targets import WARP_SIZE, Arch
from difftest.machine.errors import UndefinedError
from difftest.machine.executor import OpRun
from difftest.machine.memory import WINDOW_BYTES, Memory, window
from difftest.machine.semantics import Machine, Semantics, Values, semantics
from difftest.model.case import Program
from difftest.model.context import Flow
from difftest.model.op import Op
from difftest.model.operands import Register, Scalar, Space
from difftest.model.script import (
    CONDITION,
    MARKS,
    TRIPS,
    ByteLoad,
    ByteStore,
    Call,
    Cast,
    Constant,
    Input,
    Negation,
    Offset,
    Step,
    script_of,
)
from difftest.numerics.layout import Words

_DRAWS = 12
"""How often data is drawn before a program is taken to have no defined result."""


@dataclass
class Evaluation:
    inputs: Values
    """What the function is given, by the name of the slot."""
    initial: Memory
    outputs: Values = field(default_factory=dict)
    """What it must leave in the other slots."""
    runs: list[OpRun] = field(default_factory=list)
    final: Memory = field(default_factory=Memory)


def evaluate(program: Program, arch: Arch) -> Evaluation:
    """Raises `UndefinedError` if the program has no defined result.

    Some draws do not suit a context: a pointer that is to be cast from shared memory may lie in
    global memory, and a replaced field may not suit the copy after it. Those are drawn again, and
    at last without links between the ops.
    """
    rng = np.random.default_rng(program.seed)
    for attempt in range(_DRAWS - 1):
        try:
            return _Evaluator(program, arch).run(rng, is_linked=attempt < _DRAWS // 2)
        except UndefinedError:
            continue
    return _Evaluator(program, arch).run(rng, is_linked=False)


def _meaning(op: Op) -> Semantics:
    meaning = semantics(op)
    assert meaning is not None, f"the executor does not cover {op}"
    return meaning


class _Evaluator:
    def __init__(self, program: Program, arch: Arch) -> None:
        self.program = program
        self.script = script_of(program)
        self.memory = Memory()
        self.machine = Machine(arch, self.memory)
        self.values: Values = {}
        self.runs: list[OpRun] = []

    def run(self, rng: np.random.Generator, *, is_linked: bool) -> Evaluation:
        ops, flow = self.program.ops, self.script.flow
        drawn = [_meaning(op).draw(rng, self.machine, self.program.seed % 2 == 1) for op in ops]
        for pair in pairwise(zip(ops, drawn, strict=True)) if is_linked else ():
            for (op, own), (neighbour, theirs) in (pair, pair[::-1]):
                _meaning(op).link(own, neighbour, theirs, self.memory)
        self.values = {x.value.name: self._given(x, drawn[x.call]) for x in self.script.inputs}
        taken = rng.permutation(WARP_SIZE) < rng.integers(1, WARP_SIZE)
        if flow is not Flow.STRAIGHT:
            self.values |= {CONDITION.name: taken * (LANES + np.uint64(1)), TRIPS.name: uniform(2)}
        evaluation = Evaluation(dict(self.values), self.memory.copy(), final=self.memory)

        for step in self.script.setup + self.script.body * (2 if flow is Flow.LOOP else 1):
            self._step(step)
        is_stored = taken if flow is Flow.ONE_ARM else True
        evaluation.outputs = {x.name: self.values[x.name] * is_stored for x in self.script.outputs}
        marks = {Flow.STRAIGHT: 0, Flow.BETWEEN: 2}.get(flow, 1)
        evaluation.outputs |= {mark.name: taken.astype(np.uint64) for mark in MARKS[:marks]}
        evaluation.runs = self.runs
        return evaluation

    def _given(self, input: Input, drawn: Values) -> Words:
        """The value from which the script's casts and offsets lead to the one that was drawn."""
        value = drawn[input.register.name]
        if input.register.type.space:
            value = _cast(value, input.register.type, input.value.type)
        is_moved = input.register in self.program.ops[input.call].signature().bases
        return value - np.uint64(self.program.offset % 2**64) if is_moved else value

    def _step(self, step: Step) -> None:
        values = self.values
        match step:
            case Constant(value, bits):
                values[value.name] = uniform(bits)
            case Negation(value, operand):
                values[value.name] = _negate(values[operand.name], value.type)
            case Cast(value, operand):
                values[value.name] = _cast(values[operand.name], operand.type, value.type)
            case Offset(value, operand, bytes):
                values[value.name] = values[operand.name] + np.uint64(bytes % 2**64)
            case ByteLoad(value, pointer):
                values[value.name] = self.memory.load_words(
                    _space(pointer), values[pointer.name], 1
                )
            case ByteStore(pointer, byte):
                self.memory.store_words(_space(pointer), values[pointer.name], uniform(byte), 1)
            case Call(op, names):
                inputs = {r.name: values[names[r.name].name] for r in op.signature().inputs}
                before = self.machine.copy()
                results = _meaning(op).apply(inputs, self.machine)
                values |= {names[name].name: result for name, result in results.items()}
                self.runs.append(OpRun(op, inputs, results, before, self.machine.copy()))


def _space(pointer: Register) -> Space:
    assert pointer.type.space is not None
    return pointer.type.space


def _negate(value: Words, type: Scalar) -> Words:
    if not (size := type.float_bits):
        return -value & np.uint64(2**type.bits - 1)
    return value ^ np.uint64(sum(1 << at - 1 for at in range(size, type.bits + 1, size)))


def _cast(value: Words, source: Scalar, result: Scalar) -> Words:
    if not source.space or not result.space or source == result:
        return value
    cast = value + np.uint64((window(source.space) - window(result.space)) % 2**64)
    is_global = value < np.uint64(window(Space.PARAM))
    fits = is_global if result.space is Space.GLOBAL else cast < np.uint64(WINDOW_BYTES)
    if source.space is Space.GENERIC and not fits.all():
        raise UndefinedError(f"a pointer that is cast to {result.space} memory points elsewhere")
    return cast
