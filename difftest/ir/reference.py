"""The reference interpreter: control flow, calls and constants. `meanings/` has the rest."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from difftest.ir import meanings
from difftest.ir.families import operation_of
from difftest.ir.jitter import jittered
from difftest.ir.modes import FAST, modes_of
from difftest.ir.operations import (
    Modes,
    Operation,
    Step,
    World,
    inline_assembly_of,
    operation_named,
    stem,
)
from difftest.ir.symbols import Symbols, image_of
from difftest.ir.syntax import (
    NO_ATTRIBUTES,
    Attributes,
    Block,
    Elements,
    Function,
    Instruction,
    Literal,
    Metadata,
    Name,
    Operand,
    Undefined,
    Variable,
)
from difftest.ir.threads import TOO_LONG, Reason
from difftest.ir.types import Leaf, Pointer, Real, Type, Vector, count_leaves, element_of
from difftest.ir.values import Datum, Value, build, choose, each, rearrange, shape_of, splat
from difftest.ir.whole_warps import from_whole_warp, recompute
from difftest.machine.errors import LimitError, UnsupportedError
from difftest.machine.flow import Schedule
from difftest.machine.memory import home_of
from difftest.model.operands import Space
from difftest.numerics.integers import Flags, full, ones

MAX_DEPTH = 40
MAX_LEAVES = 2**14
_TOO_DEEP = Reason(f"its calls nest over {MAX_DEPTH} deep", is_undefined=False)
_MOVES = ("insertvalue", "insertelement", "extractelement", "shufflevector", "bitcast", "freeze")
_TERMINATORS = ("br", "switch", "ret")

Locals = dict[str, Datum]


class Reference:
    def __init__(
        self,
        world: World,
        symbols: Symbols,
        step_limit: int,
        assumed: Attributes = NO_ATTRIBUTES,
        stand_ins: Mapping[str, Operation] = {},
    ) -> None:
        """`assumed` are attributes that every function has, as from llc's flags. `stand_ins` give
        the meaning of functions that have no body."""
        self.world, self.threads, self._symbols = world, world.threads, symbols
        self._step_limit, self._assumed, self._stand_ins = step_limit, assumed, stand_ins
        self._constants: dict[Operand, Datum] = {}
        self._steps: dict[Instruction, tuple[Step, Operation]] = {}
        self._modes: dict[str, Modes] = {}
        self._depth = 0

    def is_shared(self, variable: Variable) -> bool:
        return self.world.platform.spaces.get(variable.space) is Space.SHARED

    def initialize(self, variable: Variable) -> None:
        """No GPU gives shared memory its initializer."""
        initializer = (
            Undefined(variable.type, False) if self.is_shared(variable) else variable.initializer
        )
        if initializer and "externally_initialized" not in variable.attributes:
            image = image_of(initializer, self.world.module, self.constant)
            for name, plane in image.items():
                if name == "data" or plane.any():
                    self.world.heap.pages.paint(self._symbols.addresses[variable.name], name, plane)

    def step(self, instruction: Instruction, function: Function | None = None) -> Step:
        signature = function.signature if function else self.world.entry
        if (modes := self._modes.get(signature.name)) is None:
            chain = self._assumed, self.world.entry.attributes, signature.attributes
            modes = self._modes[signature.name] = modes_of(chain)
        words = instruction.words | (FAST if "fast" in instruction.words else frozenset())
        types = tuple(x.type for x in instruction.operands[instruction.opcode == "call" :])
        return Step(self.world, instruction, instruction.type, types, words | modes.flags, modes)

    def call(
        self, function: Function, arguments: Sequence[Datum], varargs: Value | None = None
    ) -> Datum:
        """Run it in the active threads."""
        threads, objects, signature = self.threads, self.world.heap.objects, function.signature
        step, stack_end = self.step(Instruction("call"), function), objects.stack_end
        values: Locals = {}
        for parameter, argument in zip(signature.parameters, arguments, strict=True):
            type, attributes = parameter.type, parameter.attributes
            argument = meanings.hints.hold_to(step, argument, type, attributes)
            is_copied = "byval" in attributes and not self._is_in_place(argument)
            if is_copied and isinstance(argument, Value) and isinstance(type, Pointer):
                argument = meanings.transfers.by_value(step, argument, type, attributes)
            values[parameter.name] = self._seen(argument)
        entered, result = threads.active, self._uniform(signature.result, 0)
        schedule = Schedule(function.flow, entered)
        self._depth += 1
        for number, arrived in schedule:
            block = function.blocks[number]
            threads.active = arrived & threads.alive
            threads.steps += threads.active * len(block.instructions)
            threads.drop(threads.steps > self._step_limit, TOO_LONG)
            self._run(
                function, block, values, (threads.active == entered & threads.alive).all(), varargs
            )
            if not threads.active.any():
                continue
            end = block.instructions[-1]
            if end.opcode == "ret" and end.operands:
                result = choose(threads.active, self._evaluate(end.operands[0], values), result)
            for label, leaving in self._ways(end, values).items():
                following = function.blocks[function.numbers[label]]
                if self._ends_launch(following):
                    threads.alive = threads.alive & ~leaving
                    continue
                self._enter(function, following, block, values, leaving)
                schedule.send(number, function.numbers[label], leaving)
        self._depth -= 1
        threads.active = entered & threads.alive
        objects.pop(stack_end)
        return meanings.hints.hold_to(step, result, signature.result, signature.returning)

    def _require_arrived(self, user: Instruction, data: Sequence[Datum]) -> None:
        """A result that is in flight may only be moved. Inline assembly checks its own operands."""
        sync = self.world.heap.memory.sync
        is_early = any(
            isinstance(x, Value) and x.ticket and not sync.has_waited(x.ticket) for x in data
        )
        if is_early and user.opcode not in _MOVES and not isinstance(user.operands[0], Metadata):
            self.threads.drop(True, "a result is used before the wait for it")

    def _ends_launch(self, block: Block) -> bool:
        """Threads that enter such a block have exited, and no barrier waits for them."""
        first, is_launched = block.instructions[0], self.world.heap.memory.sync.seat
        return (
            first.opcode == "ret" and not first.operands and self._depth == 1 and bool(is_launched)
        )

    def _is_in_place(self, argument: Datum) -> bool:
        """A launch may put an argument where the kernel is to use it."""
        address = int(argument.bits.flat[0]) if isinstance(argument, Value) else 0
        return not self._depth and home_of(address) is Space.PARAM

    def _run(
        self,
        function: Function,
        block: Block,
        values: Locals,
        is_whole: bool,
        varargs: Value | None,
    ) -> None:
        """If it `is_whole`, no other thread needs the values that the block had before."""
        threads, sync, dropped = self.threads, self.world.heap.memory.sync, None
        for instruction in block.instructions:
            if threads.active is not dropped and not (dropped := threads.active).any():
                return
            if instruction.opcode == "phi" or instruction.opcode in _TERMINATORS:
                continue
            step, operation = self._prepared(instruction, function)
            sync.site = instruction.text
            operands = instruction.operands[
                instruction.opcode == "call" and operation != self._call :
            ]
            if varargs:
                step = replace(step, varargs=varargs)
            if operation is from_whole_warp:
                held = partial(self._evaluate, values=values)
                result = recompute(step, function, held, partial(self._prepared, function=function))
            else:
                data = [self._evaluate(x, values) for x in operands]
                if sync.seat:
                    self._require_arrived(instruction, data)
                result = operation(step, *data)
            if instruction.opcode == "call":
                noted = meanings.hints.promised_by_metadata(
                    instruction.attributes, self.world.module
                )
                for promises in filter(None, (instruction.attributes, noted)):
                    result = meanings.hints.hold_to(step, result, step.type, promises)
            if name := instruction.name:
                result = self._seen(result, step.type)
                is_new = is_whole or name not in values
                values[name] = result if is_new else choose(threads.active, result, values[name])

    def _prepared(self, instruction: Instruction, function: Function) -> tuple[Step, Operation]:
        if instruction not in self._steps:
            step = self.step(instruction, function)
            self._steps[instruction] = step, self._operation(instruction)
        return self._steps[instruction]

    def _seen(self, datum: Datum, type: Type | None = None) -> Datum:
        """What a pass has written needs only one of its possible runs, and not what is open."""
        if self.world.jitter:
            return each(lambda x: jittered(x, type, self.world.jitter), datum)
        if self.world.inputs:
            return datum
        if self.world.is_concrete:
            return each(lambda x: Value(x.bits, origin=x.origin, ticket=x.ticket), datum)
        return each(lambda x: Value(x.bits, x.poison, origin=x.origin), datum)

    def _operation(self, instruction: Instruction) -> Operation:
        name = instruction.callee[1:]
        if instruction.callee in self._stand_ins:
            return self._stand_ins[instruction.callee]
        if not name.startswith("llvm."):
            if instruction.opcode == "call":
                return self._provided(instruction) or self._call
            name = instruction.opcode
        elif name.startswith("llvm.dbg."):
            name = "llvm.donothing"
        else:
            self.world.subjects.add(stem(name))
        own = self.world.platform.own_operation(name, instruction)
        return own or operation_named(name) or operation_of(instruction, self.world)

    def _provided(self, call: Instruction) -> Operation | None:
        if isinstance(call.operands[0], Metadata):
            return operation_named(inline_assembly_of(self.world.platform.backend))
        return None if self.world.module.has_body(call.callee) else operation_named(call.callee)

    def _ways(self, end: Instruction, values: Locals) -> dict[str, Flags]:
        """Each label that threads go on to, with those threads."""
        threads = self.threads
        if len(end.labels) < 2:
            return dict.fromkeys(end.labels, threads.active)
        condition = self._evaluate(end.operands[0], values)
        assert isinstance(condition, Value)
        threads.require_known(replace(condition, origin=None), "the condition of a branch")
        cases = [x.bits for x in end.operands[1:] if isinstance(x, Literal)] or [0]
        ways: dict[str, Flags] = {}
        rest = threads.active
        for label, case in zip(end.labels[1:], cases, strict=True):
            taken = rest & (condition.bits == case)
            ways[label], rest = ways.get(label, False) | taken, rest & ~taken
        ways[end.labels[0]] = ways.get(end.labels[0], False) | rest
        return {label: taken for label, taken in ways.items() if taken.any()}

    def _enter(
        self, function: Function, block: Block, source: Block, values: Locals, threads: Flags
    ) -> None:
        incoming = {}
        for phi in block.instructions:
            if phi.opcode != "phi":
                break
            if source.label not in phi.labels:  # Only a pass can have left it so.
                raise UnsupportedError(f"a value of {phi.name} for {source.label}")
            value = self._evaluate(phi.operands[phi.labels.index(source.label)], values)
            if (
                phi.words
                and isinstance(value, Value)
                and isinstance(type := element_of(phi.type), Real)
            ):
                value = self._seen(meanings.estimates.assume(self.step(phi, function), type, value))
            is_new = phi.name not in values or threads.all()
            incoming[phi.name] = value if is_new else choose(threads, value, values[phi.name])
        values |= incoming

    def _call(self, step: Step, callee: Value, *arguments: Datum) -> Datum:
        threads, instruction = self.threads, step.instruction
        if isinstance(instruction.operands[0], Metadata):
            raise UnsupportedError("inline assembly")
        threads.require_known(callee, "a callee")
        threads.drop(self._depth >= MAX_DEPTH, _TOO_DEEP)
        passed = [
            (meanings.hints.hold_to(step, *x), x[1], x[2])
            for x in zip(arguments, step.types, instruction.passing, strict=True)
        ]
        names = {address: name for name, address in self._symbols.addresses.items()}
        result = self._uniform(step.type, 0)
        for address in np.unique(callee.bits[threads.active]).tolist():
            with threads.only(callee.bits == address):
                if (name := names.get(address)) is None or self.world.module.is_variable(name):
                    threads.drop(
                        True, Reason("it calls a pointer to no function of the module", False)
                    )
                else:
                    result = choose(threads.active, self._call_named(step, name, passed), result)
        return result

    def _call_named(
        self, step: Step, name: str, passed: list[tuple[Datum, Type, Attributes]]
    ) -> Datum:
        function = self.world.module.function(name)
        signature, objects = function.signature, self.world.heap.objects
        count, stack_end = len(signature.parameters), objects.stack_end
        own = (
            signature.result,
            [x.type for x in signature.parameters],
            count if signature.is_variadic else None,
        )
        if own != (
            step.type,
            [*step.types[: next(iter(step.instruction.numbers), None)]],
            next(iter(step.instruction.numbers), None),
        ):
            self.threads.drop(True, "it calls a function of another type")
            return self._uniform(step.type, 0)
        varargs = (
            meanings.transfers.pack_varargs(step, passed[count:]) if signature.is_variadic else None
        )
        result = self.call(function, [datum for datum, *_ in passed[:count]], varargs)
        objects.pop(stack_end)
        return result

    def _evaluate(self, operand: Operand, values: Locals) -> Datum:
        if isinstance(operand, Name) and operand.name[0] == "%":
            return values[operand.name]
        if operand not in self._constants:
            self._constants[operand] = self._seen(self.constant(operand))
        return self._constants[operand]

    def constant(self, operand: Operand) -> Datum:
        match operand:
            case Literal(type, bits):
                return self._uniform(type, bits)
            case Undefined(type, is_poison):
                return build(_within_limit(type), lambda leaf: self._undefined(leaf, is_poison))
            case Elements(Vector(), items):
                return each(
                    lambda *x: rearrange(lambda *y: np.stack(y), *x), *map(self.constant, items)
                )
            case Elements(type, items):
                return tuple(map(self.constant, items if _within_limit(type) else ()))
            case Name(Pointer() as type, name) if name in self._symbols.addresses:
                return self._symbols.pointer(name, type, self.threads.count)
            case Name(_, name) if target := self.world.module.variable(name).initializer:
                return self.constant(target)
            case Instruction():
                with self.threads.only(np.zeros(self.threads.count, bool)):
                    return self._operation(operand)(
                        self.step(operand), *map(self.constant, operand.operands)
                    )
        return ()

    def _uniform(self, type: Type, bits: int) -> Datum:
        return build(_within_limit(type), lambda leaf: splat(leaf, self.threads.count, bits))

    def _undefined(self, type: Leaf, is_poison: bool) -> Value:
        shape, width = shape_of(type, self.threads.count), element_of(type).bits
        noise = full(shape, ones(width + 8) // 255 * 0xA5, width)
        if is_poison:
            return Value(noise, np.ones(shape, bool))
        return Value(noise, open=full(shape, -1, width))


def _within_limit(type: Type) -> Type:
    if count_leaves(type) > MAX_LEAVES:
        raise LimitError(f"room for an aggregate of over {MAX_LEAVES:,} values")
    return type
