"""AMDGCN text, parsed once into structures for the oracles and the interpreter."""

from __future__ import annotations

import re
from functools import lru_cache
from typing import NamedTuple

_COMMENT = re.compile(r"[ \t]*(?:;|//).*")
_ASSEMBLED = re.compile(r"^(\w+):\n(.*?)^\.Lfunc_end\d+:", re.M | re.S)
_DISASSEMBLED = re.compile(r"^<(\w+)(?:\$local)?>:\n((?:\t.*\n)*)", re.M)
_LISTED = re.compile(r"\t(.*?) *// ([0-9A-F]+):[^<\n]*(?:<[\w$]+(?:\+(0x[0-9a-f]+))?(>))?")
_PADDING = re.compile(r"(?:\n\t(?:s_code_end|s_nop 0))+\Z")
_DIRECTIVE = re.compile(r"^(?:\s+\.[a-z].*|[.\w]+\$local:|)\n", re.M)
_WORD = re.compile(r"(?:{[^}]*}|[^\s,(\[]|\((?:[^()]|\([^()]*\))*\)|\[(?:[^][]|\[[^]]*\])*\])+,?")
_END = r"s_(?:set_?pc_[bi]64|endpgm|branch)\b"
_UNREACHABLE = re.compile(rf"^\s*{_END}.*\n\s*(?!{_END})([a-z].*)", re.M)
_HIGH_REGISTER = re.compile(r"v(?:\d+(?:\.[lh])?|\[\d+:\d+\]) /\*(v.*?)\*/")
_ENCODING = re.compile(r"_(?:e32|e64|sdwa|dpp|e64_dpp)$")

UNDECODED = ".long"
"""What llvm-objdump prints for an instruction that the processor lacks."""
LABEL = ":"
"""The mnemonic of a label. Its one operand is the name."""
INLINE = " ; inline assembly"
"""In a listing, it ends each line that llc has only copied."""


def split_functions(text: str) -> dict[str, str]:
    """The functions in llc's or llvm-objdump's output, by name: only instructions and labels.

    A function reads the same wherever in a module it was.
    """
    if listings := _DISASSEMBLED.findall(text):
        return {name: _with_labels(listing) for name, listing in listings}
    functions = _ASSEMBLED.findall(re.sub(r"\.LBB\d+_", ".LBB_", _COMMENT.sub("", text)))
    return {name: _DIRECTIVE.sub("", body).rstrip() for name, body in functions}


def _with_labels(listing: str) -> str:
    """llvm-objdump says where each instruction is, and where a branch goes, in comments."""
    rows = _LISTED.findall(listing)
    goals = {int(goal or "0", 16) for *_, goal, is_branch in rows if is_branch}
    lines = []
    for text, address, goal, is_branch in rows:
        if (at := int(address, 16) - int(rows[0][1], 16)) in goals:
            lines.append(f".L{at}:")
        lines.append(f"\t{text.split()[0]} .L{int(goal or '0', 16)}" if is_branch else f"\t{text}")
    return _PADDING.sub("", "\n".join(lines))


class Statement(NamedTuple):
    mnemonic: str
    """Without a suffix for the encoding."""
    operands: tuple[str, ...] = ()
    modifiers: tuple[str, ...] = ()
    partner: Statement | None = None
    """The second half of a dual instruction."""

    @property
    def single(self) -> Statement:
        """The first half of a dual instruction, as it is written alone."""
        return Statement(self.mnemonic.replace("v_dual_", "v_"), self.operands, self.modifiers)

    def __str__(self) -> str:
        own = " ".join(filter(None, (self.mnemonic, ", ".join(self.operands), *self.modifiers)))
        return f"{own} :: {self.partner}" if self.partner else own


def parse_body(function: str) -> list[Statement]:
    """The instructions and labels of a function."""
    return [parse_statement(line.strip()) for line in function.split("\n") if line.strip()]


@lru_cache(maxsize=8192)
def parse_statement(text: str) -> Statement:
    if text.endswith(":"):
        return Statement(LABEL, (text[:-1],))
    text, _, partner = _HIGH_REGISTER.sub(r"\1", text).partition(" :: ")
    mnemonic, *words = _WORD.findall(text)
    # Commas part the operands, and spaces the modifiers that follow them.
    count = next((i for i, word in enumerate(words) if not word.endswith(",")), 0) + 1
    if words and re.match(r"\w+:", words[0]):
        count = 0
    return Statement(
        _ENCODING.sub("", mnemonic),
        tuple(word.rstrip(",") for word in words[:count]),
        tuple(words[count:]),
        parse_statement(partner) if partner else None,
    )


def instructions(function: str) -> list[Statement]:
    """With dual instructions taken apart, and without labels."""
    lines = (line for line in parse_body(function) if line.mnemonic != LABEL)
    return [x.single for line in lines for x in (line, line.partner) if x]


def first_unreachable(function: str) -> str | None:
    """An instruction that follows a return or a jump, with no label between."""
    dead = _UNREACHABLE.search(function)
    return dead and dead[1]


def mnemonics(function: str) -> set[str]:
    return {statement.mnemonic for statement in instructions(function)}
