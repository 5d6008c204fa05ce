"""Changing one opcode, operand, constant or condition in a function's assembly."""

import re
from typing import NamedTuple

from difftest.model.faults import Stage
from difftest.oracles.evidence import Evidence

OPCODES = [
    *[
        ("add", "sub"),
        ("addc", "subb"),
        ("and", "or"),
        ("xor", "or"),
        ("min", "max"),
        ("mul", "add"),
    ],
    *[("shl", "shr"), ("lshl", "lshr"), ("lshlrev", "lshrrev"), ("ashrrev", "lshrrev")],
    *[("lo", "hi"), ("sbyte", "ubyte"), ("sshort", "ushort"), ("floor", "ceil"), ("rmi", "rpi")],
]
CONDITIONS = [("eq", "ne"), ("lt", "ge"), ("gt", "le"), ("vccz", "vccnz"), ("scc0", "scc1")]
_INSTRUCTION = re.compile(r"^[ \t]+(?:@!?%p\d+ )?([a-z][\w.]*)[ \t]+([^;\n]*)", re.M)
_REGISTER = re.compile(r"(%[a-z]+|\b[vs])\d+\b")
_CONSTANT = re.compile(r"(?<=[ +:])(?<!\[\d:)(?<!\[\d\d:)(-?\d+|0x[0-9a-f]+)(?=[],;]|$| )")
_WITHOUT_EFFECT = ("s_wait", "s_nop", "s_delay", "s_clause", "s_set_inst")
"""The interpreter completes each instruction before the next."""


class Mutant(NamedTuple):
    kind: str
    before: str
    after: str
    text: str
    """The whole file."""


def _swapped(mnemonic, pairs):
    words = re.split(r"([._])", mnemonic)
    for a, b in (*pairs, *(pair[::-1] for pair in pairs)):
        if a in words:
            yield "".join(b if word == a else word for word in words)


def _changes(mnemonic, operands, earlier):
    for kind, pairs in (("opcode", OPCODES), ("condition", CONDITIONS)):
        yield from ((kind, other, operands) for other in _swapped(mnemonic, pairs))
    for match in _CONSTANT.finditer(operands):
        step = 4 if re.match(r"ld|st|\w+_(load|store)", mnemonic) else 1
        yield (
            "constant",
            mnemonic,
            f"{operands[: match.start()]}{int(match[0], 0) + step}{operands[match.end() :]}",
        )
    for match in [*_REGISTER.finditer(operands)][-1:]:
        others = [
            x[0] for x in _REGISTER.finditer(earlier) if x[1] == match[1] and x[0] != match[0]
        ]
        for other in others[-1:]:
            yield "operand", mnemonic, operands[: match.start()] + other + operands[match.end() :]


def mutants(text, start, end):
    """Of the instructions between these places of the text."""
    for match in _INSTRUCTION.finditer(text, start, end):
        if not match[1].startswith(_WITHOUT_EFFECT):
            for kind, mnemonic, operands in _changes(
                match[1], match[2].rstrip(), text[start : match.start()]
            ):
                after = f"{mnemonic} {operands}"
                changed = text[: match.start(1)] + after + text[match.end() :]
                yield Mutant(kind, f"{match[1]} {match[2].strip()}", after, changed)


def edited(sound, old, new):
    """The evidence of a case, with the one match of a regex replaced in llc's output."""
    function, count = re.subn(old, new, sound.code.function)
    outcome = sound.outcomes[Stage.LLC]._replace(code=sound.code._replace(function=function))
    assert count == 1
    return Evidence(sound.case, {Stage.LLC: outcome})
