"""`difftest.execute`: one op, on the caller's data."""

import re
from collections.abc import Mapping
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from difftest.errors import DifftestError, unknown
from difftest.machine.executor import OpRun
from difftest.machine.inspection import (
    Inspection,
    Side,
    inspect,
    meaning_of,
    perform,
    refusing_undefined,
)
from difftest.machine.semantics import Machine
from difftest.machine.views import Grid
from difftest.model.availability import meets
from difftest.model.case import SEEDS, Case
from difftest.model.catalog import parse_op
from difftest.model.context import PLAIN
from difftest.model.op import Op
from difftest.model.operands import Register
from difftest.model.target import Target
from difftest.numerics.formats import IntegerFormat
from difftest.numerics.layout import Ints


class Execution(NamedTuple):
    """The operands of one op, by the names that `difftest run` prints."""

    inputs: dict[str, Any]
    """Both those that were given and those that were drawn."""
    results: dict[str, Any]


def execute(
    op: Case | Op | str,
    /,
    *,
    target: Target | str | None = None,
    seed: int | None = None,
    **inputs: ArrayLike,
) -> Execution:
    """Compute what an op gives on the hardware of `target`. No compiler is needed.

    `target` and `seed` replace the case's own. With no target at all, it is the oldest that has
    the op. Inputs that are left out are drawn from the seed.
    """
    case = _case(op, target, seed)
    [drawn] = perform(case)
    meaning, template = meaning_of(case.op), inspect(drawn)
    values, machine = drawn.inputs, drawn.before
    side = template.inputs
    _check_names(case.op, side, inputs)

    with refusing_undefined(f"{case.op} on these inputs"):
        # Registers come first: an address or a selector decides where a matrix lies.
        values |= {
            r.name: _words(r, inputs[r.name], like)
            for r, like in side.loose.items()
            if r.name in inputs
        }
        grids = {x.name: x for x in meaning.view_inputs(values, machine) if isinstance(x, Grid)}
        codes = {name: _codes(grid, inputs[name]) for name, grid in grids.items() if name in inputs}
        if any(codes[name].shape != grids[name].codes.shape for name in codes):
            return _batch(template, grids, codes, machine)
        for name, given in codes.items():
            assign = grids[name].assign
            assert assign is not None
            assign(given)
        after = machine.copy()
        results = meaning.apply(values, after)
        seen = inspect(OpRun(case.op, values, results, machine, after))
    changes = {"memory": seen.changes} if seen.changes else {}
    return Execution(_by_name(seen.inputs), _by_name(seen.results) | changes)


def _case(op: Case | Op | str, target: Target | str | None, seed: int | None) -> Case:
    text = str(op)
    if target is not None or "@" in text:
        case = Case.parse(text, target=None if target is None else Target.parse(str(target)))
    else:
        targets = parse_op(re.split("[/~]", text)[0]).backend.targets
        case = Case.parse(text, target=targets[-1])
        fitting = (each for each in targets if meets(each, case.op.needs()))
        case = replace(case, target=next(fitting, case.target))
    if case.program.context != PLAIN:
        raise DifftestError("execute takes one op without a context; `difftest run` takes any case")
    if seed is None:
        return case
    if not isinstance(seed, int | np.integer) or int(seed) not in SEEDS:
        raise DifftestError(f"seed must be a whole number from 0 to {SEEDS[-1]} (got {seed!r})")
    return replace(case, program=case.program._replace(seed=int(seed)))


def _by_name(side: Side) -> dict[str, Any]:
    loose = {register.name: _per_lane(words) for register, words in side.loose.items()}
    return {view.name: view.value for view in side.views} | loose


def _per_lane(words: NDArray[Any]) -> NDArray[Any]:
    """One integer for each lane. Those of over 64 bits are Python's."""
    numbers = [int.from_bytes(lane.tobytes(), "little") for lane in words]
    return np.array(numbers, np.uint64 if words[0].nbytes <= 8 else object)


def _check_names(op: Op, side: Side, inputs: Mapping[str, object]) -> None:
    settable = [view.name for view in side.views if isinstance(view, Grid) and view.assign]
    settable += [register.name for register in side.loose]
    for name in (name for name in inputs if name not in settable):
        if any(view.name == name for view in side.views):
            raise DifftestError(f"{name} cannot be given; {op} takes {', '.join(settable)}")
        raise unknown(f"input of {op.family.name}", name, settable)


def _words(register: Register, given: ArrayLike, like: NDArray[Any]) -> NDArray[Any]:
    """The integers as a register of the shape and the type of `like`."""
    name, bits = register.name, register.type.bits
    lanes = np.asarray(given, object)  # Python's integers hold both signed and unsigned words.
    if lanes.shape not in ((), (len(like),)):
        raise DifftestError(
            f"{name} must be one integer, or one for each of {len(like)} lanes "
            f"(got the shape {lanes.shape})"
        )
    words = np.broadcast_to(lanes, len(like)).tolist()
    for word in words:
        if not isinstance(word, int | np.integer) or not -(1 << bits - 1) <= int(word) < 1 << bits:
            raise DifftestError(f"{name} must hold integers of {bits} bits (got {word!r})")
    data = b"".join((int(x) % (1 << bits)).to_bytes(like[0].nbytes, "little") for x in words)
    return np.frombuffer(data, like.dtype).reshape(like.shape)


@np.errstate(all="ignore")
def _codes(grid: Grid, given: ArrayLike) -> Ints:
    """Nothing is rounded, so that the result is that of the very numbers given."""
    name, shape, format = grid.name, grid.codes.shape, grid.format
    try:
        array = np.asarray(given)
        values = array.astype(np.float64, casting="same_kind")
    except (TypeError, ValueError):
        raise DifftestError(f"{name} must be an array of real numbers") from None
    if not array.ndim:
        array, values = np.full(shape, array), np.full(shape, values)
    if array.shape[-len(shape) :] != shape:
        raise DifftestError(f"{name} must have the shape {shape} (got {array.shape})")

    if isinstance(format, IntegerFormat):
        codes = format.encode(values.astype(np.int64))
    else:
        codes = format.encode(values)
    held = format.decode(codes)
    is_exact = (held == values) & (values.astype(array.dtype) == array)
    for index in np.argwhere(~is_exact & ~(np.isnan(held) & np.isnan(values)))[:1].tolist():
        raise DifftestError(f"{name}{index} is {array[*index]}, which {grid.type} cannot hold")
    return codes


def _batch(
    drawn: Inspection, grids: Mapping[str, Grid], given: Mapping[str, Ints], machine: Machine[Any]
) -> Execution:
    shapes = {name: grid.codes.shape for name, grid in grids.items()}
    leads = {name: codes.shape[: -len(shapes[name])] for name, codes in given.items()}
    if (apply := meaning_of(drawn.op).apply_batch) is None:
        name = next(name for name in leads if leads[name])
        raise DifftestError(
            f"{name} must have the shape {shapes[name]} (got {given[name].shape}); "
            f"{drawn.op.family.name} takes no batches"
        )
    try:
        lead = np.broadcast_shapes(*leads.values())
    except ValueError:
        axes = ", ".join(f"{name} has {lead}" for name, lead in leads.items())
        raise DifftestError(f"the leading axes do not broadcast: {axes}") from None

    codes = {name: given.get(name, grid.codes) for name, grid in grids.items()}
    stacks = {
        name: np.broadcast_to(codes[name], lead + shape).reshape(-1, *shape)
        for name, shape in shapes.items()
    }
    [result] = drawn.results.views
    assert isinstance(result, Grid)
    result = result._replace(
        codes=apply(stacks, machine.hardware).reshape(lead + result.codes.shape)
    )
    inputs = {name: grid._replace(codes=codes[name]).value for name, grid in grids.items()}
    return Execution(inputs, {result.name: result.value})
