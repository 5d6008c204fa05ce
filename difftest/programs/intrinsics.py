"""Programs around a target's intrinsic. Every op of a family that has a reference is one."""

from __future__ import annotations

from functools import cache

from difftest.ir.module import Module
from difftest.ir.tokens import Tokens
from difftest.ir.types import VOID, Leaf, Struct, Type
from difftest.machine.semantics import semantics
from difftest.model.catalog import families
from difftest.model.op import Op
from difftest.model.operands import Immediate
from difftest.model.route import Language
from difftest.model.subjects import arguments, is_released, results
from difftest.programs import palette
from difftest.programs.arithmetic import operand, random_expression
from difftest.programs.builder import Builder, Frame
from difftest.programs.conventions import Setting
from difftest.programs.expressions import leaf, use
from difftest.render.calls import argument, return_type

_MAX_SMALL_BITS = 128


@cache
def building_blocks(setting: Setting) -> list[list[Op]]:
    """By family, the ops that give a result from registers alone.

    A family of small operands comes up more often, as more can be folded into those.
    """
    found = []
    for family in (x for x in families().values() if x.backend is setting.backend):
        ops = [
            op
            for op in family.ops
            if not op.is_ordinary_ir
            and op.intrinsic(setting.llvm)
            and not op.violations(setting.target)
            and op.signature().results
            and not op.signature().addresses
            and is_released(op, Language.LLVM, setting.llvm)
            and (meaning := semantics(op))
            and all(x.name in meaning.free for x in op.signature().inputs)
        ]
        is_small = ops and sum(x.type.bits for x in ops[0].signature().inputs) <= _MAX_SMALL_BITS
        found += [ops] * (8 if is_small else bool(ops))
    return found


@cache
def _type(text: str, setting: Setting) -> Type:
    return Tokens(text, Module(f'target datalayout = "{setting.pointers}"')).type()


def around_intrinsic(builder: Builder) -> str:
    choices, setting = builder.choices, builder.setting
    if not (blocks := building_blocks(setting)):
        return random_expression(builder)
    if builder.frame is Frame.KERNEL:
        builder.frame = Frame.FUNCTION  # A family's op needs a whole warp that does not race.
    op = choices.pick(choices.pick(blocks))
    called = op.intrinsic(setting.llvm)
    assert called is not None
    passed = []
    for own in arguments(op, called):
        type = _type(own.type.llvm, setting)
        assert isinstance(type, Leaf)
        if isinstance(own, Immediate):
            passed.append(argument(own))
        elif choices.chance(25):
            passed.append(str(palette.constant(choices, type)))
        else:
            is_shaped = type.bits <= _MAX_SMALL_BITS and choices.chance(50)
            passed.append(str(operand(builder, type) if is_shaped else leaf(builder, type)))
    type = _type(return_type(results(op, called)), setting)
    value = builder.emit(type, f"call {type} @{called.mangled}({', '.join(passed)})")
    if isinstance(type, Struct) and type != VOID:
        at = choices.below(len(type.fields))
        value = builder.emit(type.fields[at], f"extractvalue {value}, {at}")
    for _ in range(choices.below(3)):
        value = use(builder, value)
    return builder.finish(value)
