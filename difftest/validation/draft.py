"""The text of a function, in a form that is easy to edit."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from functools import cached_property

from difftest.ir.module import Module
from difftest.ir.syntax import Instruction
from difftest.ir.tokens import NAME
from difftest.ir.types import VOID, Type

_LOCAL = re.compile(rf'%{NAME}|"[^"]*"')
_WITH_EFFECTS = ("store", "call", "atomicrmw", "cmpxchg", "fence", "va_arg")


@dataclass(frozen=True)
class Line:
    text: str
    name: str = ""
    type: Type = VOID
    labels: tuple[str, ...] = ()
    is_pure: bool = False

    def __str__(self) -> str:
        """Each case of a switch gets its line back."""
        is_switch = self.text.startswith("switch ")
        return re.sub(r" ( {2,})", r"\n\1", self.text) if is_switch else self.text

    @cached_property
    def uses(self) -> list[str]:
        return _LOCAL.findall(self.text.partition(" = ")[2] if self.name else self.text)

    def with_value(self, old: str, new: str) -> Line:
        if old not in self.uses:
            return self
        return replace(self, text=_LOCAL.sub(lambda x: new if x[0] == old else x[0], self.text))

    @property
    def is_phi(self) -> bool:
        return self.text.startswith(f"{self.name} = phi ")

    @property
    def incoming(self) -> list[tuple[str, str]]:
        """For a phi: each value, and its label."""
        return re.findall(
            rf"\[ (.*?), (%{NAME}) \](?=, \[ |, !|$)",
            self.text.partition(f"{self.type} ")[2] or self.text[self.text.index(" [ ") :],
        )


@dataclass(frozen=True)
class Draft:
    head: str
    """`define`, with the linkage, the convention and the attributes of the result."""
    result: str
    name: str
    parameters: tuple[Line, ...]
    tail: str
    blocks: dict[str, tuple[Line, ...]]

    @staticmethod
    def of(text: str, module: Module, name: str) -> Draft:
        """Numbered values get names, so that any can be removed."""
        text = re.sub(
            r"(?m)^(\d+):",
            r"v\1:",
            _LOCAL.sub(
                lambda x: (
                    f"%v{x[0][1:]}"
                    if x[0][1:].isdecimal() and x[0] not in module.entities
                    else x[0]
                ),
                text,
            ),
        )
        signature = module.signature(name)
        head, _, body = text.partition("\n")
        if not re.match(rf"{NAME}:", body):
            body = f"v{sum(x.name[1:].isdecimal() for x in signature.parameters)}:\n{body}"
        renamed = Module(module.extract([name], {name: f"{head}\n{body}"})).function(name)
        before, _, after = head.partition(f"{name}(")
        parameters = renamed.signature.parameters
        tail = after[len(", ".join(x.text for x in parameters)) :]
        words = re.match(
            r"define (?:(?:dso_local|hidden|protected|\w+_kernel|amdgpu_\w+|\w*cc|ptx_device) )*",
            before,
        )
        assert words is not None
        return Draft(
            words[0],
            before[words.end() :].strip(),
            name,
            tuple(Line(x.text, x.name, x.type) for x in parameters),
            tail,
            {block.label: (*map(_line, block.instructions),) for block in renamed.blocks},
        )

    def __str__(self) -> str:
        parameters = ", ".join(x.text for x in self.parameters)
        lines = [f"{self.head}{self.result} {self.name}({parameters}{self.tail}"]
        for label, block in self.blocks.items():
            lines += [f"{label[1:]}:"] * (len(self.blocks) > 1) + [f"  {x}" for x in block]
        return "\n".join([*lines, "}"])

    @property
    def lines(self) -> list[Line]:
        return [line for block in self.blocks.values() for line in block]

    def edit(self, change: Callable[[Line], Line | None]) -> Draft:
        return replace(
            self, blocks={x: (*filter(None, map(change, y)),) for x, y in self.blocks.items()}
        )

    @property
    def used(self) -> set[str]:
        return {name for line in self.lines for name in line.uses if name != line.name}

    def without(self, lines: Iterable[Line]) -> Draft:
        gone = {*map(id, lines)}
        return self.edit(lambda x: None if id(x) in gone else x)

    def with_line(self, old: Line, new: Line) -> Draft:
        return self.edit(lambda x: new if x is old else x)

    def with_value(self, old: str, new: str) -> Draft:
        return self.edit(lambda x: x.with_value(old, new))

    def without_words(self, pattern: re.Pattern[str]) -> Draft:
        return self.edit(lambda x: replace(x, text=pattern.sub("", f" {x.text}")[1:]))

    def replacing(self, line: Line, value: str) -> Draft:
        return self.without([line]).with_value(line.name, value)

    def tidied(self) -> Draft:
        """Without unreachable blocks, needless branches and unused values."""
        draft = self._reachable()._merged()
        while True:
            used = draft.used
            if not (dead := [x for x in draft.lines if x.is_pure and x.name not in used]):
                return draft
            draft = draft.without(dead)

    def _reachable(self) -> Draft:
        order = [next(iter(self.blocks))]
        for label in order:
            order += [x for x in dict.fromkeys(self.blocks[label][-1].labels) if x not in order]

        def trimmed(line: Line, label: str) -> Line:
            edges = Counter(x for x in order for goal in self.blocks[x][-1].labels if goal == label)
            values = {source: value for value, source in line.incoming}
            pairs = ", ".join(f"[ {values[x]}, {x} ]" for x in edges.elements())
            return replace(line, text=f"{line.name} = phi {line.type} {pairs}")

        kept = (label for label in self.blocks if label in order)
        return replace(
            self,
            blocks={
                x: tuple(trimmed(y, x) if y.is_phi else y for y in self.blocks[x]) for x in kept
            },
        )

    def _merged(self) -> Draft:
        entered = Counter(goal for block in self.blocks.values() for goal in block[-1].labels)
        for label, block in self.blocks.items():
            if len(goals := block[-1].labels) == 1 and entered[goals[0]] == 1 and goals[0] != label:
                blocks = {x: y for x, y in self.blocks.items() if x != goals[0]}
                draft = replace(self, blocks=blocks | {label: block[:-1] + self.blocks[goals[0]]})
                for phi in (x for x in self.blocks[goals[0]] if x.is_phi):
                    own = next(x for x in draft.lines if x.name == phi.name)
                    draft = draft.replacing(own, own.incoming[0][0])
                return draft.with_value(goals[0], label)._merged()
        return self


def _line(instruction: Instruction) -> Line:
    labels = () if instruction.opcode == "phi" else instruction.labels
    is_pure = bool(instruction.name) and instruction.opcode not in _WITH_EFFECTS
    return Line(instruction.text, instruction.name, instruction.type, labels, is_pure)
