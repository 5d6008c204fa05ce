"""A function of any module as a program: one text that needs nothing else, with plain names."""

from __future__ import annotations

import re
from functools import partial
from itertools import count
from string import ascii_lowercase

from difftest.ir.module import Module
from difftest.ir.tokens import NAME as ANY_NAME
from difftest.programs.builder import NAME

_REFERENCE = re.compile(rf'[@%#]{ANY_NAME}|^{ANY_NAME}(?=:)|c?"[^"]*"', re.M)
_NOISE = re.compile(
    r"^\s*#dbg_.*\n|[ \t]*;.*|\n(?=\n)"
    r'| "target-(?:cpu|features)"="[^"]*"| (?:dso_local|local_unnamed_addr)\b',
    re.M,
)
_ATTACHMENT = re.compile(r"(,? ![\w.]+) (!\d+)")


def standalone(module: Module, name: str) -> str:
    """Intrinsics declare themselves. Types, attributes and plain metadata are written out."""
    needed = module.closure([name])
    own = [x for x in needed if x[0] == "@" and not x.startswith("@llvm.")]
    names = {x: f"{NAME}_{i}" if i else NAME for i, x in enumerate(own)}
    texts = [_spelled_out(module.entities[x], module, names) for x in reversed(own)]
    return "\n".join(f"{x}\n" if "\n" in x else x for x in texts).rstrip() + "\n"


def _in_place(module: Module, attachment: re.Match[str]) -> str:
    """A node that names others is dropped, which only makes a function defined on more inputs."""
    node = module.definition(attachment[2])
    return f"{attachment[1]} {node}" if re.fullmatch(r"!\{[^!@]*\}", node) else ""


def _spelled_out(text: str, module: Module, names: dict[str, str]) -> str:
    text = _ATTACHMENT.sub(partial(_in_place, module), text)
    labels = {f"%{x}" for x in re.findall(rf"^({ANY_NAME}):", text, re.M)}
    head, _, body = text.partition("\n")
    numbered = len(re.findall(r"%\d+[,)]", head))
    if labels and not re.match(rf"{ANY_NAME}:", body):
        labels.add(f"%{numbered}")
        text = f"{head}\n{numbered}:\n{body}"
    local, numbers = dict[str, str](), count(1)

    def respelled(match: re.Match[str]) -> str:
        word = match[0]
        if word[0] == "@" or (word.endswith('"') and word[0] != "%" and f"%{word}" not in labels):
            return names.get(word, word)
        if word in module.entities:
            inner = module.definition(word).removeprefix("type ")
            return _REFERENCE.sub(respelled, inner.strip("{} ") if word[0] == "#" else inner)
        key = word if word[0] == "%" else f"%{word}"
        if key not in local:
            is_parameter = match.start() < len(head) and len(local) < len(ascii_lowercase)
            stem = "%bb" if key in labels else "%v"
            local[key] = (
                f"%{ascii_lowercase[len(local)]}" if is_parameter else f"{stem}{next(numbers)}"
            )
        return local[key][word[0] != "%" :]

    return _NOISE.sub("", _REFERENCE.sub(respelled, _NOISE.sub("", text)))
