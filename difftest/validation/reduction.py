"""Cutting a function down to what its fault needs. Edits are made to its text, which LLVM checks."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

from difftest.ir.module import Module
from difftest.ir.syntax import Instruction
from difftest.ir.tokens import NAME
from difftest.ir.types import VOID, Type
from difftest.machine.errors import UnsupportedError

MAX_ATTEMPTS = 400
_LOCAL = re.compile(rf'%{NAME}|"[^"]*"')
_ATTACHMENT = re.compile(r", ![\w.]+ !\d+")
_FLAG = re.compile(r" (nuw|nsw|exact|disjoint|nneg|inbounds|volatile|tail|noundef)\b")
_WITH_EFFECTS = ("store", "call", "atomicrmw", "cmpxchg", "fence", "va_arg")


@dataclass(frozen=True)
class Line:
    text: str
    name: str = ""
    type: Type = VOID
    labels: tuple[str, ...] = ()
    is_pure: bool = False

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
        lines = [
            f"{self.head}{self.result} {self.name}({', '.join(x.text for x in self.parameters)}{self.tail}"
        ]
        for label, block in self.blocks.items():
            lines += [f"{label[1:]}:"] * (len(self.blocks) > 1) + [f"  {x.text}" for x in block]
        return "\n".join([*lines, "}"])

    @property
    def lines(self) -> list[Line]:
        return [line for block in self.blocks.values() for line in block]

    def edit(self, change: Callable[[Line], Line | None]) -> Draft:
        return replace(
            self, blocks={x: (*filter(None, map(change, y)),) for x, y in self.blocks.items()}
        )

    def replacing(self, line: Line, value: str) -> Draft:
        return self.edit(lambda x: None if x is line else x.with_value(line.name, value))

    def tidied(self) -> Draft:
        """Without blocks that cannot be reached, needless branches, and values that are not used."""
        draft = self._reachable()._merged()
        while True:
            used = {name for line in draft.lines for name in line.uses if name != line.name}
            if all(x.name in used or not x.is_pure for x in draft.lines):
                return draft
            draft = draft.edit(lambda x, used=used: x if x.name in used or not x.is_pure else None)  # type: ignore[misc]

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
                return draft.edit(
                    lambda x, old=goals[0], new=label: x.with_value(old, new)
                )._merged()  # type: ignore[misc]
        return self


def _line(instruction: Instruction) -> Line:
    labels = () if instruction.opcode == "phi" else instruction.labels
    is_pure = bool(instruction.name) and instruction.opcode not in _WITH_EFFECTS
    return Line(instruction.text, instruction.name, instruction.type, labels, is_pure)


def _halves(items: Sequence[Line]) -> Iterator[Sequence[Line]]:
    """All of them, then each half, and so on."""
    size = len(items)
    while size:
        yield from (items[at : at + size] for at in range(0, len(items), size))
        size = (size + 1) // 2 * (size > 1)


def _without_effects(draft: Draft) -> Iterator[Draft]:
    used = {name for line in draft.lines for name in line.uses}
    idle = [x for block in draft.blocks.values() for x in block[:-1] if x.name not in used]
    for part in _halves(idle):
        gone = {*map(id, part)}
        yield draft.edit(lambda x, gone=gone: None if id(x) in gone else x)  # type: ignore[misc]


def _without_branches(draft: Draft) -> Iterator[Draft]:
    for end in (block[-1] for block in draft.blocks.values() if len(block[-1].labels) > 1):
        for label in dict.fromkeys(end.labels):
            jump = Line(f"br label {label}", labels=(label,))
            yield draft.edit(lambda x, end=end, jump=jump: jump if x is end else x)  # type: ignore[misc]


def _returning_earlier(draft: Draft) -> Iterator[Draft]:
    if "_kernel" in draft.head:
        return
    for label, block in draft.blocks.items():
        for at, line in enumerate(block[:-1]):
            if (
                line.type != VOID
                and not block[at + 1].is_phi
                and block[at + 1].text != f"ret {line.type} {line.name}"
            ):
                ended = draft.edit(
                    lambda x: Line("unreachable") if x.text.startswith("ret ") else x
                )
                own = {label: (*block[: at + 1], Line(f"ret {line.type} {line.name}"))}
                yield replace(ended, result=str(line.type), blocks=ended.blocks | own)


def _with_simpler_values(draft: Draft) -> Iterator[Draft]:
    types = {x.name: x.type for x in (*draft.parameters, *draft.lines)}
    used = {name for line in draft.lines for name in line.uses}
    for line in (x for x in reversed(draft.lines) if x.name in used):
        for name in dict.fromkeys(
            x for x in line.uses if types.get(x) == line.type and x != line.name
        ):
            yield draft.replacing(line, name)
        if ", ..." not in draft.tail[:5]:
            parameter = Line(f"{line.type} {line.name}", line.name, line.type)
            yield replace(
                draft.replacing(line, line.name), parameters=(*draft.parameters, parameter)
            )


def _plainer(draft: Draft) -> Iterator[Draft]:
    used = {name for line in draft.lines for name in line.uses}
    for part in _halves([x for x in draft.parameters if x.name not in used]):
        yield replace(draft, parameters=tuple(x for x in draft.parameters if x not in part))
    yield replace(draft, tail=re.sub(r"\).*", ") {", draft.tail))
    for pattern in (_ATTACHMENT, _FLAG):
        yield draft.edit(
            lambda x, pattern=pattern: replace(x, text=pattern.sub("", f" {x.text}")[1:])
        )  # type: ignore[misc]
    yield replace(
        draft, parameters=tuple(replace(x, text=f"{x.type} {x.name}") for x in draft.parameters)
    )


_EDITS = (_without_effects, _returning_earlier, _without_branches, _with_simpler_values, _plainer)


def reduce(module: Module, name: str, roots: Sequence[str], shows: Callable[[str], bool]) -> str:
    """The text of a smaller module. `shows` says whether one is valid, and still has the fault."""
    best = module.extract(roots)
    try:
        draft = Draft.of(module.entities[name], module, name) if module.has_body(name) else None
    except UnsupportedError:
        draft = None
    tried: set[str] = set()
    is_improving = True
    while draft and is_improving:
        is_improving = False
        for edit in _EDITS:
            skipped = 0  # After a success, the edits that have failed are not made again at once.
            while candidate := _next_success(
                edit(draft), skipped, tried, str(draft), module, roots, shows
            ):
                skipped, draft, best = candidate
                is_improving = True
    return best


def _next_success(
    candidates: Iterator[Draft],
    skipped: int,
    tried: set[str],
    current: str,
    module: Module,
    roots: Sequence[str],
    shows: Callable[[str], bool],
) -> tuple[int, Draft, str] | None:
    for at, candidate in enumerate(candidates):
        if len(tried) >= MAX_ATTEMPTS:
            break
        if (
            at >= skipped
            and (text := str(candidate := candidate.tidied())) not in tried
            and text != current
        ):
            tried.add(text)
            whole = Module(module.extract(roots, {candidate.name: text})).extract(roots)
            if shows(whole):
                return at, candidate, whole
    return None
