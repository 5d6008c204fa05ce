"""Programs around a target's intrinsic. Every op of a family that has a reference is one."""

from __future__ import annotations

from collections.abc import Callable
from functools import cache

import numpy as np

from difftest.ir.module import Module
from difftest.ir.tokens import Tokens
from difftest.ir.trial import Plan, Subject, Trial
from difftest.ir.types import VOID, Leaf, Struct, Type
from difftest.ir.values import either, leaves
from difftest.known import known_fault
from difftest.machine.errors import UnsupportedError
from difftest.machine.launch import STEP_LIMIT, Shape
from difftest.machine.semantics import semantics
from difftest.model.case import Case, Program
from difftest.model.catalog import families
from difftest.model.disputes import recorded_dispute
from difftest.model.faults import Kind, Stage
from difftest.model.op import Op
from difftest.model.operands import Immediate
from difftest.model.route import Language
from difftest.model.subjects import arguments, is_released, results
from difftest.programs import palette
from difftest.programs.arithmetic import operand, random_expression
from difftest.programs.builder import NAME, Builder, Frame
from difftest.programs.conventions import Setting
from difftest.programs.expressions import leaf, use
from difftest.programs.palette import Value
from difftest.render.calls import argument, return_type

_MAX_SMALL_BITS = 128


@cache
def usable_ops(setting: Setting) -> list[list[Op]]:
    """By family, the ops that give a result from registers alone."""
    found = []
    for family in (x for x in families().values() if x.backend is setting.backend):
        ops = [
            op
            for op in (() if family.cls.is_ordinary_ir else family.ops)
            if op.intrinsic(setting.llvm)
            and op.intrinsic(setting.llvm) == op.intrinsic(setting.newer or setting.llvm)
            and not op.violations(setting.target)
            and op.signature().results
            and not op.signature().addresses
            and is_released(op, Language.LLVM, setting.llvm)
            and not _is_known_to_fail(op, setting)
            and (meaning := semantics(op))
            and all(x.name in {*meaning.free, *meaning.edges} for x in op.signature().inputs)
        ]
        found += [ops] * bool(ops)
    return found


@cache
def building_blocks(setting: Setting) -> list[list[Op]]:
    """A family of small operands comes up more often, as more can be folded into those.

    Those that work across lanes have a recipe of their own.
    """
    own = (ops for ops in usable_ops(setting) if (x := semantics(ops[0])) and not x.open_lanes)
    return [ops for ops in own for _ in range(12 if _is_small(ops[0]) else 1)]


def _is_known_to_fail(op: Op, setting: Setting) -> bool:
    """Alone, so that there is no code to run. Its family's own cases report that."""
    case = Case(Program(op), setting.target)
    fault = known_fault(case, Stage.LLC, setting.newer or setting.llvm)
    return bool((fault and fault.kind is not Kind.WRONG_CODE) or recorded_dispute(case))


def _is_small(op: Op) -> bool:
    """No other lane takes part in it, so poison in one lane stays there."""
    meaning, bits = semantics(op), sum(x.type.bits for x in op.signature().inputs)
    return bits <= _MAX_SMALL_BITS and not (meaning and meaning.is_warp_wide)


@cache
def _type(text: str, setting: Setting) -> Type:
    return Tokens(text, Module(f'target datalayout = "{setting.pointers}"')).type()


def _active_lanes(setting: Setting, operand: str) -> Op | None:
    """If the operand is a member mask, an op whose result suits it wherever it is called."""
    family = setting.conventions.member_masks.get(operand)
    return next((ops[0] for ops in usable_ops(setting) if ops[0].family.name == family), None)


def call(builder: Builder, op: Op, source: Callable[[str, Leaf], Value]) -> Value:
    """One of its results. From a name and a type, `source` gives each operand that is free."""
    setting, passed = builder.setting, []
    called, meaning = op.intrinsic(setting.llvm), semantics(op)
    assert called is not None
    assert meaning is not None
    for own in arguments(op, called):
        type = _type(own.type.llvm, setting)
        assert isinstance(type, Leaf)
        if isinstance(own, Immediate):
            passed.append(argument(own))
        elif (query := _active_lanes(setting, own.name)) and builder.choices.chance(60):
            passed.append(str(call(builder, query, source)))
        elif own.name in meaning.edges and own.name not in meaning.free:
            passed.append(f"{type} {builder.choices.pick(meaning.edges[own.name])}")
        else:
            passed.append(str(source(own.name, type)))
    type = _type(return_type(results(op, called)), setting)
    value = builder.emit(type, f"call {type} @{called.mangled}({', '.join(passed)})")
    if isinstance(type, Struct) and type != VOID:
        at = builder.choices.below(len(type.fields))
        value = builder.emit(type.fields[at], f"extractvalue {value}, {at}")
    return value


def around_intrinsic(builder: Builder) -> str:
    choices = builder.choices
    if not (blocks := building_blocks(builder.setting)):
        return random_expression(builder)
    if builder.frame is Frame.KERNEL:
        builder.frame = Frame.FUNCTION  # A family's op may need a whole warp that does not race.
    op = choices.pick(choices.pick(blocks))

    def source(name: str, type: Leaf) -> Value:
        if choices.chance(25):
            return palette.constant(choices, type)
        is_shaped = _is_small(op) and choices.chance(50)
        return operand(builder, type) if is_shaped else leaf(builder, type)

    value = call(builder, op, source)
    for _ in range(choices.below(3)):
        value = use(builder, value)
    return builder.finish(value)


def of_back_end(builder: Builder) -> str:
    return builder.conventions.own_program(builder) or around_intrinsic(builder)


def is_specified(text: str, setting: Setting) -> bool:
    """A manual leaves many a constant operand open, and then no input tells anything."""
    module = Module(f'target datalayout = "{setting.pointers}"\n{text}')
    subject = Subject(module, NAME, setting.target, setting.llvm, {})
    plan = Plan(Shape.of(1, setting.target.lanes), STEP_LIMIT, is_tame=True)
    try:
        trial = Trial(subject, plan)
    except UnsupportedError:
        return True  # It is then counted as undecided.
    known = (
        ~np.asarray(either(x.poison, x.is_open, ~trial.alive)) for x in leaves(trial.run.result)
    )
    return bool(trial.alive.any()) and all(x.any() for x in known)
