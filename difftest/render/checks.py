"""FileCheck lines that follow every register from its load, through the op, to its store."""

from functools import cache

from difftest.model.case import Program
from difftest.model.operands import Address, Immediate, Operand, Register, Signature, Vector
from difftest.model.subjects import intrinsic
from difftest.model.target import Target, dotted
from difftest.render.llvm import return_type
from difftest.render.ptx import displacement, fits_in_address, operand_text

# Register classes and the letter of an access's type change between releases; widths do not.
_PTX_REGISTER = "%[a-z]+[0-9]+"
_IR_VALUE = "%[0-9]+"


def header_checks(target: Target) -> list[str]:
    """llc only warns of a target that it does not know, so read the target back."""
    return [f"CHECK: .version {dotted(target.ptx)}", f"CHECK-NEXT: .target {target.arch}{{{{$}}}}"]


def ptx_checks(program: Program, target: Target, function: str) -> list[str]:
    """Checks on llc's output. They leave no room for another instruction in the function."""
    op = program.op
    loads, operands, stores = _traced(op.signature(), program.offset, op.wraps_operands)
    return [
        f"CHECK-LABEL: .func {function}(",
        f"CHECK: ld.param{{{{.*}}}} [[IO:{_PTX_REGISTER}]], [{function}_param_0];",
        *loads,
        # The anchor rules out a predicate, and a longer opcode that ends like this one.
        "CHECK-NEXT: {{^}} " + op.mnemonic(target) + operands,
        *stores,
    ]


@cache
def _traced(signature: Signature, offset: int, wraps: bool) -> tuple[list[str], str, list[str]]:
    """The lines before the mnemonic, the rest of its own line, and the lines after it."""
    slots = signature.slots
    if signature.address and not fits_in_address(offset):
        # The addition may be scheduled anywhere among the loads.
        pointer = signature.address.base
        base = pointer._replace(name="base")
        loads = [_load(base if r == pointer else r, slots[r]) for r in signature.inputs]
        addition = f"add.s64 {_define(pointer)}, {_use(base)}, {offset};"
        before, offset = [f"CHECK-DAG: {line}" for line in [*loads, addition]], 0
    else:
        before = [f"CHECK-NEXT: {_load(r, slots[r])}" for r in signature.inputs]

    rows = [""]
    for i, operand in enumerate(signature.operands):
        text = _operand(operand, offset) + (";" if i + 1 == len(signature.operands) else ",")
        if wraps and not (isinstance(operand, Vector) and operand.inline):
            rows[-1] += "{{$}}" if i else "{{ ?$}}"
            rows.append("{{^}} " + text)
        elif i and isinstance(signature.operands[i - 1], Address):
            rows[-1] += "{{ ?}}" + text  # llc leaves this space out of a wmma.store.
        else:
            rows[-1] += " " + text
    after = [*rows[1:], *(_store(r, slots[r]) for r in signature.results), "ret;"]
    return before, rows[0], [f"CHECK-NEXT: {line}" for line in after]


def ir_checks(program: Program, llvm: int, function: str) -> list[str]:
    """Checks on the IR that mlir-translate makes of a program."""
    signature = program.op.signature()
    results = signature.results
    lines = [f"{_define(r, _IR_VALUE)} = load volatile {r.type.llvm}," for r in signature.inputs]
    arguments = ", ".join(
        f"{x.type.llvm} {x.value if isinstance(x, Immediate) else _use(x)}"
        for x in signature.arguments
    )
    call = f"call {return_type(results)} @{intrinsic(program.op, llvm).mangled}({arguments})"
    if len(results) > 1:
        lines.append(f"[[RESULT:{_IR_VALUE}]] = {call}")
        lines += [
            f"{_define(r, _IR_VALUE)} = extractvalue {return_type(results)} [[RESULT]], {i}"
            for i, r in enumerate(results)
        ]
    else:
        lines.append("".join(f"{_define(r, _IR_VALUE)} = " for r in results) + call)
    lines += [f"store volatile {r.type.llvm} {_use(r)}," for r in results]
    return [f"CHECK-LABEL: define void @{function}(", *(f"CHECK: {line}" for line in lines)]


def _define(register: Register, pattern: str = _PTX_REGISTER) -> str:
    return f"[[{register.name.upper()}:{pattern}]]"


def _use(register: Register) -> str:
    return f"[[{register.name.upper()}]]"


def _location(base: str, offset: int) -> str:
    return f"[{base}{displacement(offset)}]"


def _load(register: Register, slot: int) -> str:
    return f"{_access('ld', register)} {_define(register)}, {_location('[[IO]]', slot)};"


def _store(register: Register, slot: int) -> str:
    return f"{_access('st', register)} {_location('[[IO]]', slot)}, {_use(register)};"


def _access(opcode: str, register: Register) -> str:
    return f"{opcode}.volatile.global.{{{{[bfu]}}}}{register.type.bits}"


def _operand(operand: Operand, offset: int) -> str:
    return operand_text(
        operand,
        lambda register: _define(register) if register.is_result else _use(register),
        lambda base: _location(_use(base), offset),
    )
