"""A function with the user's grid and arguments, and its run by the reference."""

from __future__ import annotations

from contextlib import nullcontext
from dataclasses import replace
from enum import Enum
from math import prod

import numpy as np

from difftest.errors import DifftestError
from difftest.ir.arguments import Binder, Buffer, value_of
from difftest.ir.grid import UNFENCED
from difftest.ir.heap import Access, Heap
from difftest.ir.inputs import Inputs
from difftest.ir.meanings.accesses import store
from difftest.ir.module import Module
from difftest.ir.objects import CONSTANT, Objects
from difftest.ir.operations import World
from difftest.ir.reference import Reference
from difftest.ir.samples import Samples
from difftest.ir.symbols import Symbols
from difftest.ir.syntax import Instruction
from difftest.ir.threads import Threads
from difftest.ir.trial import Subject
from difftest.ir.values import Datum, Value
from difftest.machine.dispatch import Dispatch, Outcome, WarpProgram
from difftest.machine.launch import Shape, Size
from difftest.machine.memory import READ, Memory, home_of, place
from difftest.machine.request import Request
from difftest.model.operands import Space
from difftest.numerics.layout import Words

STEP_LIMIT = 1_000_000
"""For one warp."""


class Reading(Enum):
    """What a run of the reference makes of all that LangRef leaves open."""

    PLAIN = "takes its usual value"
    OPEN = "leaves it open, also in memory; but many intrinsics refuse such operands"
    ONE_SIDE = "moves it, and runs the warps in another order"
    OTHER_SIDE = "moves it the other way, in a third order"

    @property
    def jitter(self) -> int:
        return {Reading.ONE_SIDE: 1, Reading.OTHER_SIDE: 2}.get(self, 0)


def block_of(subject: Subject, request: Request) -> Size:
    """Unless the user gives one, it is the largest that the kernel states, or else one thread."""
    limits = subject.platform.block_limits(subject.function.signature, subject.module)
    default = (limits.threads[-1] if limits.is_stated and limits.threads else 1, 1, 1)
    block = request.block or limits.required or default
    if limits.required and block != limits.required:
        wanted = ",".join(map(str, limits.required)).removesuffix(",1").removesuffix(",1")
        raise DifftestError(f"{subject.name} requires a block of {wanted}; pass that, or none")
    if prod(block) not in limits.threads or prod(block) > 1024:
        span = f"{limits.threads.start} to {min(limits.threads.stop - 1, 1024)}"
        raise DifftestError(f"{subject.name} takes blocks of {span} threads, not {prod(block)}")
    return block


class Kernel:
    """Each run starts from a copy of `memory`."""

    def __init__(self, subject: Subject, request: Request) -> None:
        self.subject, module, lanes = subject, subject.module, subject.target.lanes
        block = block_of(subject, request)
        self.dispatch = Dispatch(
            request.grid, block, request.shared, lanes, request.seed, self.name
        )
        self.subjects: set[str] = set()
        """The intrinsics that have run."""
        self._expected: dict[Reading, Outcome] = {}
        self.memory, self._objects = Memory(lanes), Objects(lanes)
        binder = Binder(subject, self.memory, self._objects)
        self.arguments = [*binder.bind(request.arguments)]
        self.buffers = [*{x.buffer.start: x.buffer for x in self.arguments if x.buffer}.values()]
        size = module.layout.size(subject.function.signature.result)
        results = np.zeros((prod(request.grid) * prod(block) if size else 0, size), np.uint8)
        self.results, self._origin = binder.allocate("the results", results)
        """A row for each thread."""
        self.buffers.append(self.results)
        self.symbols = Symbols(self.memory, self._objects, subject.platform, request.shared)
        self.symbols.place(module, [subject.name], hides_private=False)
        for name in self._place(module, self.memory, self._objects, self.symbols):
            self._compare_variable(name)
        self.cells = np.concatenate([buffer.cells for buffer in self.buffers])

    def _place(
        self, module: Module, memory: Memory, objects: Objects, symbols: Symbols
    ) -> list[str]:
        """Returns the variables that are not in shared memory. Those are initialized."""
        subject, names = self.subject, []
        reference = self._reference(module, Shape.of(1, 1), memory, objects, symbols, Reading.PLAIN)
        needs = module.closure(subject.roots)[1:]
        for variable in symbols.place(module, needs, hides_private=subject.is_optimized):
            if not reference.is_shared(variable):
                # No host changes it before the launch.
                attributes = {**variable.attributes}
                attributes.pop("externally_initialized", None)
                reference.initialize(replace(variable, attributes=attributes))
                names.append(variable.name)
        return names

    def _compare_variable(self, name: str) -> None:
        start, size, traits, _ = self._objects.table[self.symbols.origins[name]].tolist()
        if size and not traits & CONSTANT and name not in self.symbols.hidden:
            [cells] = self.memory.locate(Space.GENERIC, np.array([start], np.uint64), size, READ)
            self.buffers.append(Buffer(name, start, cells, np.empty(size, np.uint8)))

    def name(self, address: int) -> str:
        """A generic address, in words."""
        for buffer in self.buffers:
            if (offset := address - buffer.start) in range(len(buffer.cells)):
                index = np.unravel_index(offset // buffer.like.itemsize, buffer.like.shape)
                return f"{buffer.name} at [{', '.join(map(str, index))}]"
        for name, origin in self.symbols.origins.items():
            start, size, *_ = self._objects.table[origin].tolist()
            if address - start in range(size):
                return f"{name}+{address - start}"
        return place(address)

    def result_addresses(self, shape: Shape) -> Words:
        """Where the threads of a warp leave their results."""
        numbers = shape.start[0] * prod(shape.size) + shape.place
        addresses: Words = self.results.start + numbers * self.results.like.shape[1]
        return addresses

    def run(
        self,
        program: WarpProgram,
        memory: Memory | None = None,
        *,
        is_lockstep: bool = False,
        reseed: int = 0,
    ) -> Outcome:
        """Raises `UndefinedError` for a trap, a deadlock, or a race that can change a buffer."""
        dispatch = replace(self.dispatch, seed=self.dispatch.seed + reseed)
        has_prompt_loads = self.subject.platform.has_prompt_loads(self.subject.module)

        def warp(shape: Shape, view: Memory) -> None:
            view.sync.has_prompt_loads = has_prompt_loads
            program(shape, view)

        return dispatch.run(warp, memory or self.memory, self.cells, is_lockstep=is_lockstep)

    def expected(self, reading: Reading = Reading.PLAIN) -> Outcome:
        """What the function itself gives."""
        if reading not in self._expected:
            self._expected[reading] = self.evaluate(self.subject.module, reading)
        return self._expected[reading]

    def evaluate(self, module: Module, reading: Reading = Reading.PLAIN) -> Outcome:
        """Run the function of this name in `module`."""
        function, platform = self.subject.function_in(module), self.subject.platform
        memory, objects = self.memory.copy(), self._objects.copy()
        symbols = self.symbols.copy(memory, objects)
        self._place(module, memory, objects, symbols)
        for start, size, *_ in objects.table[[*symbols.origins.values()]].tolist():
            if reading is not Reading.PLAIN and home_of(start) is Space.SHARED:
                plane, byte = ("data", 0x55 * reading.jitter) if reading.jitter else ("open", 0xFF)
                memory.pages.paint(start, plane, np.full(size, byte, np.uint8))

        def warp(shape: Shape, view: Memory) -> None:
            reference = self._reference(module, shape, view, objects.copy(), symbols, reading)
            unfenced = view.sync.asynchronously(UNFENCED, in_order=True)
            with nullcontext() if platform.has_fencing_barriers else unfenced:
                result = reference.call(function, self.values(shape.threads))
            if self.results.like.size:
                origins = np.full(shape.threads, self._origin, np.int32)
                access = Access(Value(self.result_addresses(shape), origin=origins), Space.GLOBAL)
                store(
                    reference.step(Instruction("store")), access, function.signature.result, result
                )

        return self.run(warp, memory, reseed=reading.jitter)

    def values(self, threads: int) -> list[Datum]:
        """Those of the arguments."""
        layout, values = self.subject.module.layout, []
        for parameter, bound in zip(
            self.subject.function.signature.parameters, self.arguments, strict=True
        ):
            value = value_of(bound.data, parameter.type, layout, threads)
            if bound.origin and isinstance(value, Value):
                value = replace(value, origin=np.full(threads, bound.origin, np.int32))
            values.append(value)
        return values

    def _reference(
        self,
        module: Module,
        shape: Shape,
        memory: Memory,
        objects: Objects,
        symbols: Symbols,
        reading: Reading,
    ) -> Reference:
        subject, target = self.subject, self.subject.target
        threads = Threads(shape, np.ones(shape.threads, bool), are_all_needed=True)
        heap = Heap(memory, objects, threads, is_sealed=reading is not Reading.OPEN)
        entry = module.signature(subject.name)
        world = World(module, subject.platform, target, subject.llvm, entry, threads, heap, None)
        world.subjects, world.options = self.subjects, subject.options
        world.is_concrete, world.jitter = reading is not Reading.OPEN, reading.jitter
        if reading is not Reading.PLAIN:
            world.is_lenient = True
            samples = Samples(0, shape.threads, (), is_tame=True)
            world.inputs = Inputs(samples, shape, objects, target, is_kernel=True)
        return Reference(world, symbols, STEP_LIMIT, subject.assumed)
