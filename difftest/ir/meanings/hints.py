"""What only informs the compiler, and the promises in attributes and metadata."""

from typing import Any

import numpy as np

from difftest.ir.heap import Access
from difftest.ir.meanings.floats import unsure_of_class
from difftest.ir.module import Module
from difftest.ir.operations import Step, defines
from difftest.ir.syntax import Attributes
from difftest.ir.types import Array, Integer, Pointer, Real, Struct, Type, element_of
from difftest.ir.values import Datum, Value, blur, either, leaves, spoil
from difftest.machine.errors import UnsupportedError
from difftest.numerics.integers import Flags, ones

_CLASSES = "snan qnan ninf nnorm nsub nzero pzero psub pnorm pinf".split()
"""In the order of their bits. `nofpclass` may also name them without the first letter."""
_METADATA = ("!nonnull", "!noundef", "!align", "!dereferenceable", "!range", "!nofpclass")


@defines(
    *("llvm.donothing", "llvm.sideeffect", "llvm.prefetch", "llvm.fake.use"),
    *("llvm.experimental.noalias.scope.decl", "llvm.invariant.end", "llvm.va_end"),
    *("llvm.stackrestore", "llvm.var.annotation", "llvm.pseudoprobe"),
)
def _nothing(step: Step, *operands: Datum) -> Datum:
    return ()


@defines(
    *("llvm.expect", "llvm.expect.with.probability", "llvm.ssa.copy", "llvm.arithmetic.fence"),
    *("llvm.launder.invariant.group", "llvm.strip.invariant.group", "llvm.ptr.annotation"),
    "llvm.annotation",
)
def _identity(step: Step, value: Datum, *others: Datum) -> Datum:
    return value


@defines("llvm.stacksave", "llvm.invariant.start", "llvm.is.constant", "llvm.objectsize")
def _anything(step: Step, *operands: Datum) -> Value:
    type = element_of(step.type)
    return blur(step.constant(type, 0), step.threads.active, type.bits)


@defines("llvm.assume")
def _assume(step: Step, condition: Value, *bundled: Value) -> Datum:
    step.threads.require_known(condition, "an assumption")
    step.threads.drop(condition.bits == 0, "an assumption is false")
    at = 0
    for name, count in step.instruction.bundles:
        value, *numbers = bundled[at : at + count] or [condition]
        if name in ("align", "nonnull", "dereferenceable", "noundef") and count <= 2:
            promise = {name: int(numbers[0].bits[0]) if numbers else "", "noundef": ""}
            hold_to(step, value, step.types[1 + at], promise)
        elif name not in ("ignore", "cold"):
            raise UnsupportedError(f"the assumption {name}")
        at += count
    return ()


@defines("unreachable", "llvm.trap", "llvm.ubsantrap", "llvm.debugtrap")
def _stop(step: Step, *operands: Datum) -> Datum:
    step.threads.drop(True, f"it reaches {step.instruction.callee[1:] or 'unreachable'}")
    return ()


def promised_by_metadata(attributes: Attributes, module: Module) -> Attributes:
    """The same promises, in the form of attributes."""
    found: dict[str, Any] = {}
    for name in (x for x in _METADATA if x in attributes):
        numbers = [
            int(item.split()[-1].replace("true", "1").replace("false", "0"))
            for item in module.node(attributes[name])
        ]
        found[name[1:]] = numbers if name == "!range" else next(iter(numbers), "")
    return found


def hold_to(step: Step, datum: Datum, type: Type, promises: Attributes) -> Datum:
    """A value that breaks a promise is poison, and with `noundef` the behaviour is undefined."""
    if isinstance(datum, Value) and not isinstance(type, Array | Struct):
        datum = spoil(datum, _breaches(step, datum, type, promises))
        if isinstance(type, Pointer) and (size := promises.get("dereferenceable")):
            _dereference(step, datum, type, size)
    if "noundef" in promises:
        for value in leaves(datum):
            step.threads.drop(value.poison, "a noundef value is poison")
    return datum


def _dereference(step: Step, pointer: Value, type: Pointer, size: int) -> None:
    """The bytes must be there, and the compiler may read them."""
    heap = step.heap
    addresses, _ = heap.addresses(Access(pointer, step.world.platform.space(type)), size, False)
    rows = np.flatnonzero(step.threads.active)
    owners = heap.memory.owners(addresses[rows], rows)
    heap.pages.cells(owners, addresses[rows], min(size, 4096), add=not heap.is_sealed)


def _breaches(step: Step, value: Value, type: Type, promises: Attributes) -> Flags | None:
    element, found = element_of(type), []
    if isinstance(element, Pointer):
        found += [value.bits == 0] if "nonnull" in promises else []
        found += [value.bits % promises["align"] != 0] if "align" in promises else []
    elif isinstance(element, Integer) and (ends := promises.get("range")):
        mask = ones(element.bits)
        pairs = zip(ends[::2], ends[1::2], strict=True)
        inside = [value.bits - (low & mask) & mask < (high - low & mask) for low, high in pairs]
        found += [~np.logical_or.reduce(inside).astype(bool), value.is_open]
    elif isinstance(element, Real) and "nofpclass" in promises:
        mask = _class_mask(promises["nofpclass"])
        found += [element.format.classes(value.bits) & mask != 0]
        found += [unsure_of_class(step, value, element, mask)]
    return either(*found)


def _class_mask(excluded: str | int) -> int:
    if isinstance(excluded, int):
        return excluded
    words = {*excluded.split()}
    return sum(1 << i for i, name in enumerate(_CLASSES) if words & {name, name[1:], "all"})
