"""Programs with ops that work across lanes: among other operations, and where lanes diverge."""

from __future__ import annotations

from dataclasses import replace
from functools import cache, partial

from difftest.ir.types import I1, I32, Integer, Leaf, Real, element_of
from difftest.machine.semantics import semantics
from difftest.model.catalog import parse_op
from difftest.model.op import Op
from difftest.model.operands import Immediate
from difftest.programs import palette
from difftest.programs.arithmetic import operand, random_expression
from difftest.programs.builder import Builder, Frame
from difftest.programs.conventions import Setting
from difftest.programs.expressions import expression, leaf, operate, type_for, use
from difftest.programs.intrinsics import call, usable_ops
from difftest.programs.operations import Operation
from difftest.programs.palette import Value, literal

_COMBINATIONS: dict[type, tuple[str, ...]] = {
    Integer: ("add", "sub", "and", "or", "xor", "mul", "smin", "smax", "umin", "umax"),
    Real: ("fadd", "fsub", "fmul", "minnum", "maxnum"),
}
"""The usual steps of a scan."""


@cache
def _crossing_ops(setting: Setting) -> list[list[Op]]:
    """By family."""
    found = [ops for ops in usable_ops(setting) if (x := semantics(ops[0])) and x.open_lanes]
    favourites = setting.conventions.usual_exchanges
    return found + [ops for name in favourites for ops in found if ops[0].family.name == name]


def _with_any_immediates(builder: Builder, op: Op) -> Op:
    """Its family lists only samples of some."""
    choices, target = builder.choices, builder.setting.target
    for x in op.signature().arguments:
        if isinstance(x, Immediate) and x.name in op.sampled_axes:
            usual = choices.pick((x.value, *op.family.axes[x.name].values[:1]))
            other = replace(
                op, **{x.name: choices.pick(x.allowed) if choices.chance(30) else usual}
            )
            op = op if other.violations(target) else other
    return op


def _any_op(builder: Builder, families: list[list[Op]]) -> Op:
    """The narrower of two, since more can be folded into those."""
    ops = builder.choices.pick(families)
    drawn = (builder.choices.pick(ops) for _ in range(2))
    op = min(drawn, key=lambda op: op.signature().results[0].type.bits)
    return _with_any_immediates(builder, op)


def _uniform(builder: Builder, type: Leaf) -> Value:
    first_lane = builder.conventions.first_lane
    if not first_lane or type == I1 or builder.choices.chance(40):
        return palette.constant(builder.choices, type)
    return builder.emit(type, f"call {type} @{first_lane}({leaf(builder, type)})")


def _operand(builder: Builder, op: Op, earlier: Value | None, name: str, type: Leaf) -> Value:
    choices, meaning = builder.choices, semantics(op)
    if choices.chance(15) or (meaning and name in meaning.uniform):
        return _uniform(builder, type)
    if earlier and earlier.type == type and choices.chance(60):
        return earlier
    if type == I1:
        return _flag(builder, choices.below(3))
    match choices.below(10):
        case 5 | 6:
            return operand(builder, type)
        case 7:
            return expression(builder, type, 1)
        case 8:
            return literal(type, choices.pick((0, 0, -1, 1)))
        case 9 if choices.chance(40):
            return Value(type, "poison")
    return leaf(builder, type)


def _flag(builder: Builder, depth: int) -> Value:
    """Logic on flags works on whole masks, and so also on the bits of the inactive lanes."""
    choices = builder.choices
    if not depth:
        return expression(builder, I1, 1) if choices.chance(50) else operand(builder, I1)
    first = _flag(builder, depth - 1)
    if choices.chance(40):
        return builder.apply("xor", first, literal(I1, 1))
    return builder.apply(choices.pick(("and", "or", "xor")), first, _flag(builder, 0))


def _combined(builder: Builder, value: Value, other: Value) -> Value:
    verb = builder.choices.pick(_COMBINATIONS[type(element_of(value.type))])
    return builder.apply(verb, *[value, other][:: builder.choices.pick((1, -1))])


def _exchange(builder: Builder, earlier: Value | None = None) -> Value:
    op = _any_op(builder, _crossing_ops(builder.setting))
    return call(builder, op, partial(_operand, builder, op, earlier))


def _used(builder: Builder, value: Value) -> Value:
    choices = builder.choices
    assert isinstance(value.type, Leaf)
    if choices.chance(35):
        return _combined(builder, value, leaf(builder, value.type))
    for _ in range(choices.below(3)):
        value = use(builder, value)
    return value


def _scan(builder: Builder) -> Value:
    """All lanes take part in it, and the inactive ones start from a constant."""
    choices, whole = builder.choices, builder.conventions.whole_warp
    assert whole is not None
    families = [x for x in _crossing_ops(builder.setting) if x[0].family.name in whole.families]
    words = [[x for x in ops if x.signature().results[0].type.llvm == "i32"] for ops in families]
    start = f"{leaf(builder, I32)}, {palette.constant(choices, I32)}"
    with builder.scope():  # Only the last call makes these values safe to use.
        value = builder.emit(I32, f"call i32 @{whole.fill}({start})")
        for _ in range(choices.between(1, 3)):
            op = _any_op(builder, words)
            moved = call(builder, op, partial(_scanned, builder, op, value))
            value = _combined(builder, moved, value)
    return builder.emit(I32, f"call i32 @{whole.copy}({value})")


def _scanned(builder: Builder, op: Op, value: Value, name: str, type: Leaf) -> Value:
    meaning = semantics(op)
    is_constant = (meaning and name in meaning.uniform) or builder.choices.chance(25)
    return palette.constant(builder.choices, type) if is_constant else value


def _chain(builder: Builder) -> Value:
    if builder.conventions.whole_warp and builder.choices.chance(12):
        return _used(builder, _scan(builder))
    value = _used(builder, _exchange(builder))
    return _used(builder, _exchange(builder, value)) if builder.choices.chance(20) else value


def _under_branch(builder: Builder) -> Value:
    """The op is in an arm, or else before the branch while only an arm needs it."""
    choices, arm, end = builder.choices, builder.fresh("arm"), builder.fresh("end")
    early = _exchange(builder) if choices.chance(30) else None
    condition = builder.apply("slt", builder.input(I32), builder.input(I32))
    builder.lines.append(f"br {condition}, label %{arm}, label %{end}")
    builder.start(arm)
    with builder.scope():
        value = _used(builder, early) if early else _chain(builder)
    builder.lines.append(f"br label %{end}")
    builder.start(end)
    assert isinstance(value.type, Leaf)
    other = choices.pick([palette.constant(choices, value.type), *builder.known(value.type)])
    merged = builder.emit(
        value.type, f"phi {value.type} [ {value.text}, %{arm} ], [ {other.text}, %entry ]"
    )
    return _exchange(builder, merged) if choices.chance(15) else merged


def _in_loop(builder: Builder) -> Value:
    """Lanes leave it at different times, each with what the op gave in its last iteration."""
    head, after, following = builder.fresh("loop"), builder.fresh("after"), builder.fresh()
    last = builder.emit(I32, f"and {builder.input(I32)}, 3")
    builder.lines.append(f"br label %{head}")
    builder.start(head)
    trip = builder.emit(I32, f"phi i32 [ 0, %entry ], [ {following}, %{head} ]")
    value = _used(builder, _exchange(builder, builder.apply("xor", trip, builder.input(I32))))
    builder.lines.append(f"{following} = add {trip}, 1")
    again = builder.emit(I1, f"icmp ult {trip}, {last.text}")
    builder.lines.append(f"br {again}, label %{head}, label %{after}")
    builder.start(after)
    return value


def folded(operation: Operation, subject: Leaf, result: Leaf, place: int, builder: Builder) -> str:
    """An operation that has one operand from another lane."""
    builder.frame = Frame.FUNCTION
    op = parse_op(builder.conventions.folded_exchange)
    moved = call(builder, op, lambda name, type: builder.input(type))
    type = type_for(operation.operands[place], subject)
    given: dict[int, Value | None] = {
        place: builder.bitcast(builder.convert(moved, Integer(type.bits)), type)
    }
    return builder.finish(operate(builder, operation, subject, result, builder.input, given))


def across_lanes(builder: Builder) -> str:
    if not _crossing_ops(builder.setting):
        return random_expression(builder)
    shape = builder.choices.pick((_chain, _chain, _chain, _under_branch, _under_branch, _in_loop))
    return builder.finish(shape(builder))
