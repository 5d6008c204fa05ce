"""Reading functions and variables, as LLVM 19 to 24 print them. LLVM has verified them before."""

from __future__ import annotations

import re
from collections.abc import Callable
from functools import partial

from difftest.ir.syntax import (
    Attributes,
    Block,
    Function,
    Instruction,
    Literal,
    Metadata,
    Operand,
    Parameter,
    Signature,
    Variable,
)
from difftest.ir.tokens import CASTS, NAME, Scope, Tokens
from difftest.ir.types import (
    I1,
    I32,
    VOID,
    Array,
    Struct,
    Type,
    Vector,
    element_of,
    like,
)
from difftest.machine.errors import UnsupportedError

BINARY = frozenset(
    "add sub mul udiv sdiv urem srem shl lshr ashr and or xor fadd fsub fmul fdiv frem".split()
)
_LABEL = re.compile(rf"({NAME}):")
_SWITCH = re.compile(r"^  switch .*\[\n(?:    .*\n)*  \]", re.M)


def parse_signature(line: str, scope: Scope) -> Signature:
    """The line that starts with `define` or `declare`."""
    tokens = Tokens(line, scope)
    returning, result, name = tokens.attributes(), tokens.type(), tokens.take()

    def parameter() -> Parameter | None:
        if tokens.accept("..."):
            return None
        start = tokens.at
        type = VOID if tokens.accept("metadata") else tokens.type()
        attributes, name = tokens.attributes(), tokens.take() if tokens.next[:1] == "%" else ""
        return Parameter(type, name, attributes, tokens.since(start))

    tokens.expect("(")
    listed = tokens.listed(parameter, ")")
    parameters = (*filter(None, listed),)
    return Signature(name, result, parameters, None in listed, returning, tokens.attributes())


def parse_function(text: str, signature: Signature, scope: Scope) -> Function:
    _, *lines = _SWITCH.sub(lambda x: x[0].replace("\n", " "), text).split("\n")
    numbered = sum(parameter.name[1:].isdecimal() for parameter in signature.parameters)
    blocks: dict[str, list[Instruction]] = {}
    label = f"%{numbered}"
    for line in lines[:-1]:
        if named := _LABEL.match(line):
            label = f"%{named[1]}"
        elif line.strip()[:1] not in ("", ";", "#"):
            blocks.setdefault(label, []).append(parse_instruction(line.strip(), scope))
    if not blocks or any(x not in blocks for y in blocks.values() for x in y[-1].labels):
        raise UnsupportedError(f"the blocks of {signature.name}")
    return Function(signature, tuple(Block(name, (*body,)) for name, body in blocks.items()))


def parse_variable(line: str, scope: Scope) -> Variable:
    """An alias is a variable with the attribute `alias`, and its target as the initializer."""
    tokens = Tokens(line, scope)
    name = tokens.take()
    tokens.expect("=")
    attributes, type = tokens.attributes(), tokens.type()
    if "alias" in attributes or "ifunc" in attributes:
        if tokens.next == "(":
            tokens.group()
        tokens.expect(",")
        target = tokens.operand() if tokens.has_type else tokens.value(scope.layout.pointer(0))
        return Variable(name, type, 0, target, attributes)
    initializer = None if tokens.next in ("", ",") or tokens.next[0] == "#" else tokens.value(type)
    attributes |= _trailing(tokens)
    space = attributes.get("addrspace", 0)
    if not isinstance(space, int):
        raise tokens.lost()
    return Variable(name, type, space, initializer, attributes)


def parse_instruction(text: str, scope: Scope) -> Instruction:
    tokens = Tokens(text, scope)
    name = tokens.take() if tokens.next[:1] == "%" else ""
    tokens.expect(*"=" * bool(name))
    opcode = tokens.take()
    if opcode in ("tail", "musttail", "notail"):
        opcode = tokens.take()
    reader = _binary if opcode in BINARY else _cast if opcode in CASTS else _READERS.get(opcode)
    if not reader:
        raise UnsupportedError(f"the instruction {opcode}")
    operation = [tokens.take() for _ in range(_operation_words(opcode, tokens))]
    instruction = Instruction(opcode, name=name, text=text)
    leading = tokens.attributes()
    reader(tokens, instruction)
    trailing = _trailing(tokens)
    instruction.attributes = leading | trailing
    instruction.words |= {*operation, *leading, *trailing}
    return instruction


def _operation_words(opcode: str, tokens: Tokens) -> int:
    """The operation of an `atomicrmw` looks like the start of a constant."""
    return (opcode == "atomicrmw") * (1 + (tokens.next == "volatile"))


def _trailing(tokens: Tokens) -> dict[str, object]:
    found = tokens.attributes()
    while tokens.accept(","):
        found |= tokens.attributes()
    if tokens.next not in ("", ";"):
        raise tokens.lost()
    return found


def _operands(tokens: Tokens, count: int) -> tuple[Operand, ...]:
    first = tokens.operand()
    return first, *(_another(tokens) for _ in range(count - 1))


def _another(tokens: Tokens) -> Operand:
    tokens.expect(",")
    return tokens.operand()


def _rest(tokens: Tokens) -> tuple[Operand, ...]:
    """Further operands, up to the attributes."""
    found = []
    while tokens.accept(","):
        if not tokens.has_type:
            tokens.go_to(tokens.at - 1)
            break
        found.append(tokens.operand())
    return (*found,)


def _binary(tokens: Tokens, it: Instruction) -> None:
    first = tokens.operand()
    tokens.expect(",")
    it.type, it.operands = first.type, (first, tokens.value(first.type))


def _compare(tokens: Tokens, it: Instruction) -> None:
    if tokens.next in ("true", "false"):
        it.words = frozenset([tokens.take()])
    _binary(tokens, it)
    it.type = like(it.type, I1)


def _cast(tokens: Tokens, it: Instruction) -> None:
    it.operands = (tokens.operand(),)
    tokens.expect("to")
    it.type = tokens.type()


def _plain(count: int, result: Callable[..., Type]) -> Callable[[Tokens, Instruction], None]:
    """So many operands, from whose types that of the result follows."""

    def read(tokens: Tokens, it: Instruction) -> None:
        it.operands = _operands(tokens, count)
        it.type = result(*(operand.type for operand in it.operands))

    return read


def _member(tokens: Tokens, it: Instruction) -> None:
    it.operands = _operands(tokens, 1 if it.opcode == "extractvalue" else 2)
    it.type = member = it.operands[0].type
    while tokens.accept(","):
        if not tokens.next.isdecimal():
            tokens.go_to(tokens.at - 1)
            break
        it.numbers += (tokens.number(),)
        if isinstance(member, Struct) and it.numbers[-1] < len(member.fields):
            member = member.fields[it.numbers[-1]]
        elif isinstance(member, Array):
            member = member.element
    if it.opcode == "extractvalue":
        it.type = member


def _alloca(tokens: Tokens, it: Instruction) -> None:
    it.subject = tokens.type()
    it.operands = _rest(tokens) or (Literal(I32, 1),)
    space = re.search(r", addrspace\((\d+)\)", it.text)
    it.type = tokens.scope.layout.pointer(int(space[1]) if space else 0)


def _load(tokens: Tokens, it: Instruction) -> None:
    it.type, it.operands = tokens.type(), (_another(tokens),)


def _va_arg(tokens: Tokens, it: Instruction) -> None:
    it.operands = (tokens.operand(),)
    tokens.expect(",")
    it.type = tokens.type()


def _element_pointer(tokens: Tokens, it: Instruction) -> None:
    it.subject, it.operands = tokens.type(), (_another(tokens), *_rest(tokens))
    vectors = (x.type for x in it.operands if isinstance(x.type, Vector))
    it.type = like(next(vectors, VOID), element_of(it.operands[0].type))


def _phi(tokens: Tokens, it: Instruction) -> None:
    it.type = tokens.type()
    while tokens.accept(*"," * bool(it.labels), "["):
        it.operands += (tokens.value(it.type),)
        tokens.expect(",")
        it.labels += (tokens.take(),)
        tokens.expect("]")


def _label(tokens: Tokens, *before: str) -> str:
    tokens.expect(*before, "label")
    return tokens.take()


def _branch(tokens: Tokens, it: Instruction) -> None:
    if tokens.next == "label":
        it.labels = (_label(tokens),)
    else:
        it.operands, it.labels = (tokens.operand(),), (_label(tokens, ","), _label(tokens, ","))


def _switch(tokens: Tokens, it: Instruction) -> None:
    it.operands, it.labels = (tokens.operand(),), (_label(tokens, ","),)
    tokens.expect("[")
    while not tokens.accept("]"):
        it.operands += (tokens.operand(),)
        it.labels += (_label(tokens, ","),)


def _return(tokens: Tokens, it: Instruction) -> None:
    it.operands = () if tokens.accept("void") else (tokens.operand(),)


def _call(tokens: Tokens, it: Instruction) -> None:
    it.type = tokens.type()
    if tokens.accept("("):
        fixed = tokens.listed(lambda: None if tokens.accept("...") else tokens.type(), ")")
        it.numbers = (len(fixed) - 1,)
    if tokens.next == "asm":
        start = tokens.at
        while tokens.next != "(":
            tokens.take()
        callee: Operand = Metadata(tokens.since(start))
    else:
        callee = tokens.value(tokens.scope.layout.pointer(0))

    def argument() -> tuple[Operand, Attributes]:
        if tokens.next == "metadata":
            return tokens.operand(), {}
        type, attributes = tokens.type(), tokens.attributes()
        return tokens.value(type), attributes

    tokens.expect("(")
    arguments = tokens.listed(argument, ")")
    it.operands = (callee, *(operand for operand, _ in arguments))
    it.passing = tuple(attributes for _, attributes in arguments)
    it.words = frozenset(tokens.attributes())
    if it.callee == "@llvm.assume" and tokens.accept("["):
        tokens.listed(partial(_bundle, tokens, it), "]")
    elif tokens.next == "[":
        tokens.group()


def _bundle(tokens: Tokens, it: Instruction) -> None:
    tag = tokens.take().strip('"')
    tokens.expect("(")
    operands = tokens.listed(tokens.operand, ")")
    it.operands += operands
    it.bundles += ((tag, len(operands)),)


_READERS: dict[str, Callable[[Tokens, Instruction], None]] = {
    "icmp": _compare,
    "fcmp": _compare,
    "fneg": _plain(1, lambda a: a),
    "freeze": _plain(1, lambda a: a),
    "select": _plain(3, lambda condition, a, b: a),
    "extractelement": _plain(2, lambda vector, index: element_of(vector)),
    "insertelement": _plain(3, lambda vector, element, index: vector),
    "shufflevector": _plain(3, lambda a, b, mask: like(mask, element_of(a))),
    "extractvalue": _member,
    "insertvalue": _member,
    "alloca": _alloca,
    "load": _load,
    "store": _plain(2, lambda value, pointer: VOID),
    "atomicrmw": _plain(2, lambda pointer, value: value),
    "cmpxchg": _plain(3, lambda pointer, expected, new: Struct((new, I1))),
    "fence": lambda tokens, it: None,
    "getelementptr": _element_pointer,
    "va_arg": _va_arg,
    "phi": _phi,
    "br": _branch,
    "switch": _switch,
    "ret": _return,
    "unreachable": lambda tokens, it: None,
    "call": _call,
}
