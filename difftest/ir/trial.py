"""One run of the reference on fresh inputs, and the run of what a pass made of the function."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from difftest.ir.encoding import Image
from difftest.ir.families import meaning_of
from difftest.ir.heap import Access, Heap
from difftest.ir.inputs import Inputs, constants_of
from difftest.ir.meanings.accesses import load
from difftest.ir.meanings.hints import hold_to
from difftest.ir.module import Module
from difftest.ir.objects import Objects
from difftest.ir.operations import World, operation_named
from difftest.ir.platform import Platform
from difftest.ir.reference import Reference
from difftest.ir.samples import Samples
from difftest.ir.symbols import Symbols, image_of
from difftest.ir.syntax import Attributes, Function, Instruction, Name, Signature
from difftest.ir.threads import Threads
from difftest.ir.types import VOID, Leaf, Pointer, element_of
from difftest.ir.values import Datum, Value, build, rearrange, shape_of
from difftest.ir.whole_warps import from_whole_warp
from difftest.machine.errors import UnsupportedError
from difftest.machine.launch import Shape
from difftest.machine.memory import window
from difftest.machine.semantics import Semantics
from difftest.model.operands import Space
from difftest.model.target import Backend, Target
from difftest.numerics.integers import Flags, wrap

_UNDEF = re.compile(r"\b(undef|alloca|byval|sret)\b|addrspace\(3\)|@llvm\.(nvvm|amdgcn|lifetime)")
_INDIRECT_CALL = re.compile(r"\bcall [^@\n]*%[^@\n]*\(")


@dataclass(frozen=True)
class Subject:
    """A function or a variable, and how it is to be compiled."""

    module: Module
    name: str
    target: Target
    llvm: int
    assumed: Attributes
    """The attributes that the tools' flags give to every function."""
    is_optimized: bool = False
    """Whether opt gets it. Passes may change what is not exported, and must respect poison."""
    options: Sequence[str] = ()
    """Those of the tool that gets it."""

    @property
    def platform(self) -> type[Platform]:
        return Platform.of(Backend.of(self.target))

    @property
    def function(self) -> Function:
        return self.module.function(self.name)

    def function_in(self, module: Module) -> Function:
        """What a pass has made of it."""
        function = module.function(self.name)
        old, new = ([x.type for x in f.signature.parameters] for f in (self.function, function))
        if old != new:
            raise UnsupportedError("a way to call a function whose parameters have changed")
        return function

    @cached_property
    def is_kernel(self) -> bool:
        return self.platform.is_kernel(self.function.signature, self.module)

    @cached_property
    def constants(self) -> set[tuple[int, int]]:
        return constants_of(self.module, [self.name, *self.needs])

    @cached_property
    def callees(self) -> dict[str, list[str]]:
        """For each parameter that is called, the functions of the module that it may point to."""
        module, found = self.module, {}
        names = {parameter.name for parameter in self.function.signature.parameters}
        for call in (x for x in self.function.instructions if x.opcode == "call"):
            if isinstance(callee := call.operands[0], Name) and callee.name in names:
                wanted = call.type, [x.type for x in call.operands[1:]]
                others = (module.signature(x) for x in module.functions if x != self.name)
                fitting = (
                    x for x in others if (x.result, [y.type for y in x.parameters]) == wanted
                )
                found[callee.name] = [
                    x.name
                    for x in fitting
                    if module.is_exported(x.name) and self.platform.can_be_called(x, module)
                ][:8]
        return found

    @cached_property
    def homes(self) -> list[Space]:
        """Where its generic arguments point, besides global memory: where it casts any to."""
        casts = (x.type for x in self.function.instructions if x.opcode == "addrspacecast")
        spaces = (self.platform.spaces.get(x.space) for x in casts if isinstance(x, Pointer))
        return [*dict.fromkeys(x for x in spaces if x and window(x))]

    @cached_property
    def reads_ids(self) -> bool:
        """Whether it may ask which thread or block runs it."""
        return any(re.search(r"\.id\.|\.sreg\.|_cluster$", name) for name in self.needs)

    @cached_property
    def _meanings(self) -> list[Semantics | None]:
        """Those of the intrinsics that it leaves to the families."""
        names = (x[1:] for x in self.needs if x.startswith("@llvm."))
        backend = self.platform.backend
        return [meaning_of(x, backend, self.llvm) for x in names if not operation_named(x)]

    @cached_property
    def needs_one_warp(self) -> bool:
        """Most families' ops run in one whole warp at a time."""
        return not all(x and (x.is_lanewise or x.open_lanes) for x in self._meanings)

    @cached_property
    def crosses_lanes(self) -> bool:
        """Whether it has an op of which the result depends on the lanes that are active."""
        is_whole = any(operation_named(x[1:]) is from_whole_warp for x in self.needs)
        return is_whole or any(x and x.open_lanes for x in self._meanings)

    @cached_property
    def may_hold_undef(self) -> bool:
        """If not, what `freeze` leaves open must not become poison."""
        text = "".join(self.module.entities.get(x, "") for x in (self.name, *self.needs))
        return " freeze " not in text or bool(_UNDEF.search(text))

    @cached_property
    def alignment(self) -> int:
        """The largest that its accesses claim."""
        return max(int(x.attributes.get("align", 1)) for x in self.function.instructions)

    @cached_property
    def roots(self) -> list[str]:
        """What a module must export for it to be tried."""
        may_call = _INDIRECT_CALL.search(self.module.entities.get(self.name, ""))
        callees = self.callees.values() if may_call else ()
        return [self.name, *(name for names in callees for name in names)]

    @cached_property
    def needs(self) -> list[str]:
        """All other entities that it may use."""
        return self.module.closure(self.roots)[1:]


class Plan(NamedTuple):
    shape: Shape
    step_limit: int
    seed: int = 0
    is_tame: bool = False
    """Whether to draw only small numbers."""
    is_sparse: bool = False
    """Whether some blocks run only a few of their threads, so that branches are skipped."""
    first: int | None = None
    """If given, the arguments count up from this number, and are not drawn."""
    is_hasty: bool = False
    """Whether output that runs long is soon taken not to return."""
    is_lenient: bool = False
    """As for `World`."""


class Run(NamedTuple):
    threads: Threads
    heap: Heap
    result: Datum


def _start(
    subject: Subject, entry: Signature, plan: Plan, started: Flags, samples: Samples | None
) -> tuple[Reference, Symbols]:
    shape, module, platform = plan.shape, subject.module, subject.platform
    threads, objects, memory = Threads(shape, started), Objects(shape.lanes), shape.memory()
    is_kernel = module.has_body(subject.name) and subject.is_kernel
    threads.are_coupled = is_kernel
    inputs = Inputs(
        samples or Samples(0, shape.threads, (), is_tame=True),
        shape,
        objects,
        subject.target,
        is_kernel=is_kernel,
        homes=subject.homes if samples else (),
        alignment=subject.alignment if samples else 1,
    )
    heap = Heap(memory, objects, threads, is_sealed=False)
    world = World(module, platform, subject.target, subject.llvm, entry, threads, heap, inputs)
    world.is_lenient, world.options = plan.is_lenient, subject.options
    symbols = Symbols(memory, objects, platform)
    reference = Reference(world, symbols, plan.step_limit, subject.assumed)
    # The subject itself is exported to the compiler.
    symbols.place(module, [subject.name], hides_private=False)
    for variable in symbols.place(module, subject.needs, hides_private=subject.is_optimized):
        # A function may find anything in shared memory, and a kernel finds it undefined.
        if is_kernel or variable.name in symbols.hidden or not reference.is_shared(variable):
            reference.initialize(variable)
    return reference, symbols


def initial_image(subject: Subject, placed: Symbols | None = None) -> tuple[Image, Symbols]:
    """The bytes that a variable starts with, and where the symbols in them lie."""
    entry = Signature(subject.name, VOID, (), False, {}, {})
    reference, symbols = _start(subject, entry, Plan(Shape.of(1, 1), 0), np.ones(1, bool), None)
    if placed:
        symbols.addresses |= placed.addresses
    initializer = subject.module.variable(subject.name).initializer
    assert initializer is not None
    return image_of(initializer, subject.module, reference.constant), symbols


class Trial:
    """What the function does on each thread's input. `alive` are those on which it is defined."""

    @np.errstate(all="ignore")
    def __init__(self, subject: Subject, plan: Plan) -> None:
        self.subject, self.plan = subject, plan
        shape, function = plan.shape, subject.function
        samples = Samples(plan.seed, shape.threads, subject.constants, is_tame=plan.is_tame)
        started = np.ones(shape.threads, bool)
        if plan.is_sparse:
            started = (shape.block % 4 != 3) | samples.chance(2 / shape.lanes, shape.threads)
        reference, self.symbols = _start(subject, function.signature, plan, started, samples)
        self.world = world = reference.world
        self.contents: dict[str, Datum] = {}
        """What each argument that is passed in memory holds."""
        self.arguments = self._arguments(reference)
        self.run = Run(world.threads, world.heap, reference.call(function, self.arguments))
        self.alive = world.threads.survivors

    def _arguments(self, reference: Reference) -> list[Datum]:
        world, subject = reference.world, self.subject
        parameters, step = (
            subject.function.signature.parameters,
            reference.step(Instruction("call")),
        )
        assert world.inputs is not None
        arguments = (
            world.inputs.arguments(parameters) if self.plan.first is None else self._counted()
        )
        for i, (parameter, argument) in enumerate(zip(parameters, arguments, strict=True)):
            type, attributes = parameter.type, parameter.attributes
            if callees := subject.callees.get(parameter.name):
                assert isinstance(type, Pointer)
                pointers = (self.symbols.pointer(x, type, world.threads.count) for x in callees)
                turn = (
                    self.plan.shape.block
                    if world.inputs.is_uniform(parameter)
                    else world.inputs.rng.permutation(world.threads.count)
                ) % len(callees)
                arguments[i] = rearrange(lambda *x, turn=turn: np.choose(turn, x), *pointers)
                continue
            hold_to(step, argument, type, {**attributes, "noundef": ""})
            held = attributes.get("byval", attributes.get("byref") if subject.is_kernel else None)
            if held is not None and isinstance(argument, Value) and isinstance(type, Pointer):
                self.contents[parameter.name] = load(
                    step, Access(argument, world.platform.space(type)), held
                )
            would_spread = subject.crosses_lanes or subject.needs_one_warp
            if subject.is_optimized and not would_spread:
                arguments[i] = world.inputs.with_poison(parameter, argument)
        return arguments

    def _counted(self) -> list[Datum]:
        numbers = self.plan.shape.numbers + (self.plan.first or 0)

        def leaf(type: Leaf) -> Value:
            nonlocal numbers
            width, rows = element_of(type).bits, []
            for _ in range(type.bits // width):
                rows.append(wrap(numbers, width))
                numbers = numbers >> width
            return Value(np.stack(rows).reshape(shape_of(type, len(numbers))))

        return [build(x.type, leaf) for x in self.subject.function.signature.parameters]

    @np.errstate(all="ignore")
    def rerun(self, module: Module, step_limit: int) -> Run:
        """Run the function of the same name in `module`, on the inputs that are alive."""
        source, subject = self.world, self.subject
        function = subject.function_in(module)
        threads, objects = Threads(self.plan.shape, self.alive), source.heap.objects.copy()
        heap = Heap(memory := source.heap.initial(), objects, threads, is_sealed=True)
        world = World(
            module,
            source.platform,
            source.target,
            source.llvm,
            function.signature,
            threads,
            heap,
            None,
            options=source.options,
        )
        symbols = self.symbols.copy(memory, objects)
        reference = Reference(world, symbols, step_limit, subject.assumed)
        for variable in symbols.place(
            module, module.closure(subject.roots)[1:], hides_private=subject.is_optimized
        ):
            if not reference.is_shared(variable):
                reference.initialize(variable)
        return Run(threads, heap, reference.call(function, self.arguments))
