"""FileCheck lines for AMDGPU: on the AMDGCN that llc writes, and on the IR that clang does."""

from collections.abc import Iterable, Mapping, Sequence

from difftest.backends.amdgpu.families.ordered import Ordered
from difftest.backends.amdgpu.op import Bank, Field, Instruction, gfx_op, gfx_target
from difftest.backends.amdgpu.printer import registers
from difftest.model.adapters import Adapter
from difftest.model.case import Case
from difftest.model.op import Op
from difftest.model.operands import Argument, Immediate, Register
from difftest.model.route import Language
from difftest.model.spelling import Intrinsic
from difftest.model.subjects import arguments, builtin, spelling
from difftest.render import calls
from difftest.render.testfile import ANY_OVERLOAD, any_of

_ANY = "{{[^ ,]+}}"
_ENCODING = "{{(_e32|_e64|_sdwa)?}}"


def arrivals(inputs: Iterable[Register]) -> dict[Register, str]:
    """The VGPRs in which a shader gets these, in an order that keeps each aligned."""
    places, first = {}, 0
    for field in sorted(map(Field, inputs), key=lambda x: (x.words % 2, -x.words)):
        places[field.register] = registers(Bank.VECTOR, first, field.words)
        first += field.words
    return places


def instruction_checks(
    case: Case, llvm: int, places: Mapping[Register, str] = {}, prefix: str = "CHECK"
) -> list[str]:
    """The op's instruction with all its modifiers, and with the inputs in their `places`."""
    op, target = gfx_op(case.op), gfx_target(case)
    steps = op.steps(target, llvm) if isinstance(op, Ordered) else [op.instructions(target)]
    return [f"{prefix}: {_any_of(ways, places)}" for ways in steps if ways]


def _any_of(ways: Sequence[Instruction], places: Mapping[Register, str]) -> str:
    return any_of(list(dict.fromkeys(_line(way, places) for way in ways)))


def _line(instruction: Instruction, places: Mapping[Register, str]) -> str:
    if not instruction.is_exact:
        return instruction.mnemonic

    def operand(field: Field | int | str) -> str:
        if isinstance(field, int):
            return f"{{{{({field}|{field % 2**32:#x})}}}}"
        if isinstance(field, str):
            return field
        if field.bank is not Bank.VECTOR or field.register not in places or field.following:
            return _ANY  # A result, or what must first be moved to another register file.
        return places[field.register] + "{{(\\.l)?}}" * (field.register.type.bits <= 16)

    operands = ", ".join(map(operand, instruction.fields))
    has_dpp = any(x.startswith(("row_mask", "dpp8")) for x in instruction.words)
    encoding = "_dpp" if has_dpp else _ENCODING * instruction.mnemonic.startswith("v_")
    mnemonic = instruction.mnemonic + encoding
    return " ".join(filter(None, (mnemonic, operands, *instruction.words))) + "{{$}}"


def call_checks(op: Op, llvm: int) -> list[str]:
    """The intrinsic that a builtin becomes, with each of the function's arguments in its place."""
    called = spelling(op, Language.LLVM, llvm)
    if not isinstance(called, Intrinsic) or called.since is None or called.since > llvm:
        return []
    if gfx_op(op).is_rewritten_by_clang:
        return []
    in_c = {x.name: x for x in arguments(op, builtin(op, llvm))}

    def passed(argument: Argument | Adapter) -> str:
        if isinstance(argument, Immediate):
            return calls.argument(argument)
        type, given = argument.type, in_c.get(argument.name)
        if given and given.type.bits == type.bits and given.type.length != type.length:
            type = given.type  # The intrinsic is overloaded on it.
        if argument.name in gfx_op(op).unread:
            return f"{type.llvm} {{{{[^,)]+}}}}"
        is_cast = ("bfloat" in type.llvm) != ("bfloat" in (type.opencl or ""))
        if is_cast or argument != in_c.get(argument.name):
            return f"{type.llvm} {{{{%[^,)]+}}}}"
        return f"{type.llvm} {'{{[^,%]*}}' * bool(type.space)}%{argument.name}"

    listed = ", ".join(map(passed, arguments(op, called)))
    canonical = gfx_op(op).canonical
    name = f"{{{{({called.name}|{canonical})}}}}" if canonical else called.name
    return [f"CHECK: call {{{{.*}}}}@{name}{ANY_OVERLOAD}({listed})"]
