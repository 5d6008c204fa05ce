"""A call as a function of LLVM IR, whose parameters are its operands."""

import re
from typing import NamedTuple

from difftest.model.probe import Call
from difftest.probe import typenames
from difftest.probe.intrinsics.declaration import Declaration
from difftest.probe.prober import Prober

SCALAR_WORDS = 24
"""How many of AMDGPU's scalar registers can hold arguments."""


class Parameter(NamedTuple):
    argument: int
    type: str
    is_uniform: bool

    def __str__(self) -> str:
        return f"{self.type}{' inreg' * self.is_uniform} %a{self.argument}"


class Signature(NamedTuple):
    parameters: tuple[Parameter, ...]
    result: str
    """That of the call."""


def function_name(call: Call) -> str:
    return "test_" + re.sub(r"\W", "_", str(call).replace("-", "m"))


def operand_types(declaration: Declaration, call: Call) -> list[str]:
    return [_resolved(parameter.type, call) for parameter in declaration.parameters]


def variables(declaration: Declaration) -> list[int]:
    """The number of the argument that each parameter of the function is for."""
    return [n for n, parameter in enumerate(declaration.parameters) if not parameter.is_immediate]


def signature(declaration: Declaration, call: Call) -> Signature:
    """An operand keeps its parameter when it is made a constant, so the others stay in place."""
    types, uniform = operand_types(declaration, call), _uniform(declaration, call)
    parameters = (Parameter(n, types[n], n in uniform) for n in variables(declaration))
    return Signature((*parameters,), _resolved(declaration.result, call))


def function(declaration: Declaration, call: Call) -> str:
    operands, constants = operand_types(declaration, call), dict(call.constants)
    own, result = signature(declaration, call)
    parameters = [*map(str, own)]
    arguments = [
        f"{type} {typenames.constant(type, constants.get(n, 0))}"
        if n in constants or declaration.parameters[n].is_immediate
        else f"{type} %a{n}"
        for n, type in enumerate(operands)
    ]
    invocation = f"call {result} @{'.'.join([call.name, *call.types])}({', '.join(arguments)})"
    if result == "void":
        body = [invocation, "ret void"]
    elif Prober.of(declaration.backend).has_scalar_registers:
        body = [f"%result = {invocation}", f"ret {result} %result"]
    else:
        parameters.append("ptr addrspace(1) %out")
        store = f"store volatile {result} %result, ptr addrspace(1) %out"
        result, body = "void", [f"%result = {invocation}", store, "ret void"]
    head = f"define {result} @{function_name(call)}({', '.join(parameters)}) {{"
    return "\n".join([head, *(f"  {line}" for line in body), "}"])


def _resolved(type: str, call: Call) -> str:
    return re.sub(r"\$(\d)", lambda slot: typenames.ir_type(call.types[int(slot[1])]), type)


def _uniform(declaration: Declaration, call: Call) -> set[int]:
    """Any operand may be uniform, and some must be. Those are never wider than a descriptor."""
    if not Prober.of(declaration.backend).has_scalar_registers or call.divergent:
        return set()
    operands, chosen, used = operand_types(declaration, call), set(), 0
    for number in reversed(variables(declaration)):
        size = typenames.words(operands[number])
        if size <= 8 and used + size <= SCALAR_WORDS and operands[number] != "i1":
            chosen.add(number)
            used += size
    return chosen
