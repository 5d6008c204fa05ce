"""Programs with branches, loops and switches."""

from __future__ import annotations

from difftest.ir.types import I1, I8, I32, I64, Integer, Leaf, Pointer, Real, element_of
from difftest.programs import memory, palette
from difftest.programs.builder import GENERIC, GLOBAL, Builder
from difftest.programs.expressions import expression, leaf, use
from difftest.programs.palette import I16, Value, literal, number_type

_ROUNDS = 3
"""How often a thread may go backwards in a graph."""
_USUAL: tuple[Leaf, ...] = (I32, I32, I32, I1, I1, I64, I16, palette.FLOAT, palette.HALF, I8)


def _condition(builder: Builder) -> Value:
    choices = builder.choices
    if choices.chance(30):
        return leaf(builder, I1)
    if choices.chance(25):
        return expression(builder, I1, 1)
    known = [x for x in builder.available if isinstance(x.type, Integer)]
    value = choices.pick(known) if known and choices.chance(60) else builder.input(I32)
    if value.type == I1:
        return value
    relation = choices.pick(("slt", "eq", "ult", "ne", "sgt"))
    return builder.apply(relation, value, builder.number(value, choices.pick((0, 1, 2, 3, -1))))


def _pointer(builder: Builder, type: Pointer) -> Value:
    """Generic, and to any kind of memory, or null."""
    match builder.choices.below(4):
        case 0:
            return Value(type, "null")
        case 1:
            own = builder.allocate(I32, 4)
            builder.lines.append(f"store {leaf(builder, I32)}, {own}")
        case 2:
            own = builder.parameter(builder.pointer(GLOBAL))
        case _:
            own = memory.buffer(builder, may_be_constant=False).start
    return own if own.type == type else builder.emit(type, f"addrspacecast {own} to {type}")


def _initial(builder: Builder, type: Leaf) -> Value:
    if isinstance(type, Pointer):
        return _pointer(builder, type)
    return (
        palette.constant(builder.choices, type)
        if builder.choices.chance(40)
        else builder.input(type)
    )


def _updated(builder: Builder, value: Value) -> Value:
    choices, type = builder.choices, value.type
    assert isinstance(type, Leaf)
    if isinstance(type, Pointer) or choices.chance(30):
        return _initial(builder, type)
    if type == I1:
        return _condition(builder)
    if isinstance(type, Integer) and choices.chance(60):
        verb = choices.pick(("add", "xor", "mul", "sub"))
        return builder.apply(verb, value, _initial(builder, type))
    return expression(builder, type, 1)


def _successors(builder: Builder, count: int) -> list[list[int]]:
    """The last block is the exit. Each is reached from before, and goes forwards at least once."""
    choices, graph = builder.choices, list[list[int]]()
    for at in range(count - 1):
        is_reached = any(at + 1 in goals for goals in graph)
        goals = [choices.between(at + 1, count - 1) if is_reached else at + 1]
        match choices.below(8):
            case 2 | 3 | 4:
                goals.append(choices.between(at + 1, count - 1))
            case 5 | 6 if at:
                goals.append(choices.between(1, at))
            case 7:
                goals += [choices.between(at + 1, count - 1) for _ in range(choices.between(2, 4))]
        graph.append(goals)
    return [*graph, []]


def graph(builder: Builder) -> str:
    """A few variables go through a graph of blocks, which need not be reducible."""
    choices = builder.choices
    successors = _successors(builder, choices.between(3, 7))
    types: list[Leaf] = [
        number_type(choices) if choices.chance(25) else choices.pick(_USUAL)
        for _ in range(choices.between(1, 3))
    ]
    if choices.chance(20):
        types[0] = builder.pointer(GENERIC)
    log = builder.parameter(builder.pointer(GLOBAL), "noalias") if choices.chance(30) else None
    labels = ["entry", *(builder.fresh("b") for _ in successors[1:])]
    ends: list[str] = []
    """The label under which each block goes on to the next."""
    states: list[list[Value]] = []
    phis: list[tuple[int, int, list[int]]] = []
    for at, goals in enumerate(successors):
        sources = [i for i, own in enumerate(successors) for goal in own if goal == at]
        builder.available = []
        if at:
            builder.start(labels[at])
            state = []
            for i, first in enumerate(states[sources[0]]):
                is_same = max(sources) < at and all(states[x][i] == first for x in sources)
                if is_same and not choices.chance(15):
                    state.append(first)
                else:
                    phis.append((len(builder.lines), i, sources))
                    state.append(builder.emit(first.type, f"phi {first.type} "))
        else:
            state = [*(_initial(builder, x) for x in types), literal(I32, 0)]
            if types[1:] and choices.chance(15):  # As a variable of C that only some paths set.
                state[1] = Value(types[1], "poison")
        *variables, rounds = state
        builder.available = [x for x in variables if x.text.startswith("%")]
        if at and goals:
            variables = [_updated(builder, x) if choices.chance(55) else x for x in variables]
        if log and choices.chance(40):
            slot = builder.emit(log.type, f"getelementptr i32, {log}, i32 {at}")
            builder.lines.append(f"store {leaf(builder, I32)}, {slot}")
        if goals and choices.chance(8):
            _rule_out(builder)
        ends.append(builder.label)
        if goals and min(goals) <= at:
            rounds = builder.emit(I32, f"add {rounds}, 1")
            may_repeat = builder.emit(I1, f"icmp ule {rounds}, {_ROUNDS}")
            again = builder.emit(I1, f"and {may_repeat}, {_condition(builder).text}")
            builder.lines.append(
                f"br {again}, label %{labels[goals[1]]}, label %{labels[goals[0]]}"
            )
        elif goals:
            _branch(builder, [labels[x] for x in goals])
        states.append([*variables, rounds])
    for line, i, sources in phis:
        pairs = ", ".join(f"[ {states[x][i].text}, %{ends[x]} ]" for x in sources)
        builder.lines[line] = f"{builder.lines[line]}{pairs}"
    return builder.finish(*(_observed(builder, x) for x in variables))


def _rule_out(builder: Builder) -> None:
    """A way out that few inputs take gives the function a second exit."""
    choices, dead, onward = builder.choices, builder.fresh("dead"), builder.fresh("onward")
    is_rare = builder.emit(I1, f"icmp eq {leaf(builder, I32)}, {choices.pick((77, -3, 4096))}")
    builder.lines.append(f"br {is_rare}, label %{dead}, label %{onward}")
    builder.start(dead)
    builder.lines += [*["call void @llvm.trap()"] * choices.chance(50), "unreachable"]
    builder.start(onward)


def _branch(builder: Builder, labels: list[str]) -> None:
    choices, goals = builder.choices, [f"label %{x}" for x in labels]
    if len(goals) <= 2:
        condition = [str(_condition(builder))] if goals[1:] else []
        builder.lines.append(f"br {', '.join([*condition, *goals])}")
        return
    value = leaf(builder, choices.pick((I32, I32, I8, I64, I16)))
    first, step = choices.pick((0, 1, -2, 125)), choices.pick((1, 1, 2, 7))
    cases = (f"{builder.number(value, first + step * i)}, {x}" for i, x in enumerate(goals[1:]))
    builder.lines.append(f"switch {value}, {goals[0]} [ {' '.join(cases)} ]")


def _observed(builder: Builder, value: Value) -> Value:
    """Where a compiler puts an alloca is its own business, so a pointer is followed."""
    if not isinstance(value.type, Pointer):
        return use(builder, value) if builder.choices.chance(25) else value
    if builder.choices.chance(30):
        return builder.emit(I1, f"icmp eq {value}, null")
    is_null, spare = builder.emit(I1, f"icmp eq {value}, null"), builder.parameter(value.type)
    chosen = builder.emit(value.type, f"select {is_null}, {spare}, {value}")
    return builder.emit(I32, f"load i32, {chosen}")


def loop(builder: Builder) -> str:
    """A counter that may wrap indexes an array, and a value is carried along."""
    choices = builder.choices
    counter = choices.pick((I32, I32, I64, I8, I16))
    type = number_type(choices) if choices.chance(30) else choices.pick(_USUAL)
    region = memory.buffer(builder) if choices.chance(60) else None
    start = (
        builder.input(counter)
        if choices.chance(50)
        else literal(counter, choices.pick((0, 0, 1, 126, -2)))
    )
    stride, trips = choices.pick((1, 1, -1, 2, 3, -4)), literal(counter, choices.between(1, 5))
    if choices.chance(60):
        few = builder.emit(counter, f"and {builder.input(counter)}, 3")
        trips = builder.emit(counter, f"add {few}, 1")
    span = builder.emit(counter, f"mul {trips}, {stride}")
    end, first = builder.emit(counter, f"add {start}, {span.text}"), _initial(builder, type)
    head, after = builder.fresh("loop"), builder.fresh("after")
    builder.lines.append(f"br label %{head}")
    builder.start(head)
    at = len(builder.lines)
    index, carried = (builder.emit(x, f"phi {x} ") for x in (counter, type))
    if region:
        wide = builder.convert(index, choices.pick((I64, counter)), is_signed=choices.chance(50))
        pointer = builder.emit(region.start.type, f"getelementptr {type}, {region.start}, {wide}")
        element = memory.Address(pointer, builder.layout.align(type))
        if region.is_writable and choices.chance(40):
            memory.store(builder, expression(builder, type, choices.below(2)), element)
        else:
            memory.load(builder, type, element)
    verbs = (
        ("fadd", "fmul", "maxnum")
        if isinstance(element_of(type), Real)
        else ("add", "xor", "smax", "or")
    )
    own = (
        builder.available[-1] if builder.available[-1].type == type else _updated(builder, carried)
    )
    result = builder.apply(choices.pick(verbs), carried, own)
    flag = choices.pick(("", "nsw ", "nuw " * (stride > 0)))
    following = builder.emit(counter, f"add {flag}{index}, {stride}")
    again = builder.emit(I1, f"icmp ne {following}, {end.text}")
    if choices.chance(30):
        again = builder.emit(I1, f"and {again}, {_condition(builder).text}")
    builder.lines.append(f"br {again}, label %{head}, label %{after}")
    for i, (before, later) in enumerate(((start, following), (first, result))):
        builder.lines[at + i] = (
            f"{builder.lines[at + i]}[ {before.text}, %entry ], [ {later.text}, %{head} ]"
        )
    builder.start(after)
    seen = [x for x in builder.available if not isinstance(x.type, Pointer)]
    return builder.finish(result, *[choices.pick(seen)] * choices.chance(40))
