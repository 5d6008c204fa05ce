"""Cutting a function down to what its fault needs. Its text is edited, and LLVM checks that."""

from __future__ import annotations

import re
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import replace
from itertools import islice

from difftest.ir.module import Module
from difftest.ir.types import VOID, Pointer, Type, Vector
from difftest.machine.errors import UnsupportedError
from difftest.programs.palette import carrier
from difftest.validation.draft import Draft, Line
from difftest.validation.shape import operations_of

MAX_ATTEMPTS = 400
_ATTACHMENT = re.compile(r", ![\w.]+ !(\d+|\{[^{}]*\})")
_FLAG = re.compile(
    r" (nuw|nsw|nusw|exact|disjoint|nneg|inbounds|volatile|tail|noundef"
    r"|nnan|ninf|nsz|arcp|contract|afn|reassoc|fast)\b"
)
_KERNEL = re.compile(r"\w+_kernel ")


def _halves(items: Sequence[Line]) -> Iterator[Sequence[Line]]:
    """All of them, then each half, and so on."""
    size = len(items)
    while size:
        yield from (items[at : at + size] for at in range(0, len(items), size))
        size = (size + 1) // 2 * (size > 1)


def _without_effects(draft: Draft) -> Iterator[Draft]:
    used = draft.used
    idle = [x for block in draft.blocks.values() for x in block[:-1] if x.name not in used]
    return map(draft.without, _halves(idle))


def _without_branches(draft: Draft) -> Iterator[Draft]:
    for end in (block[-1] for block in draft.blocks.values() if len(block[-1].labels) > 1):
        for label in dict.fromkeys(end.labels):
            yield draft.with_line(end, Line(f"br label {label}", labels=(label,)))


def _as_function(draft: Draft) -> Iterator[Draft]:
    """A kernel's arguments are uniform, which `inreg` keeps them."""
    if _KERNEL.search(draft.head):
        yield (plain := replace(draft, head=_KERNEL.sub("", draft.head)))
        uniform = (replace(x, text=f"{x.type} inreg {x.name}") for x in draft.parameters)
        yield replace(plain, parameters=(*uniform,))


def _carrier(type: Type) -> Type:
    """Passing a vector of odd integers has faults of its own, which must not take over."""
    return carrier(type) if isinstance(type, Vector) else type


def _returning_earlier(draft: Draft) -> Iterator[Draft]:
    if _KERNEL.search(draft.head):
        return
    for label, block in draft.blocks.items():
        for at, line in enumerate(block[:-1]):
            if (
                line.type != VOID
                and not isinstance(line.type, Pointer)
                and not block[at + 1].is_phi
                and block[at + 1].text != f"ret {line.type} {line.name}"
            ):
                ended = draft.edit(
                    lambda x: Line("unreachable") if x.text.startswith("ret ") else x
                )
                lines, name, type = block[: at + 1], line.name, _carrier(line.type)
                if type != line.type:
                    if block[at + 1].text.startswith(f"{name}.wide = "):
                        continue
                    text = f"{name}.wide = sext {line.type} {name} to {type}"
                    lines += (Line(text, name := f"{name}.wide", type, is_pure=True),)
                own = {label: (*lines, Line(f"ret {type} {name}"))}
                yield replace(ended, result=str(type), blocks=ended.blocks | own)


def _with_simpler_values(draft: Draft) -> Iterator[Draft]:
    types = {x.name: x.type for x in (*draft.parameters, *draft.lines)}
    used = draft.used
    for line in (x for x in reversed(draft.lines) if x.name in used):
        for name in dict.fromkeys(
            x for x in line.uses if types.get(x) == line.type and x != line.name
        ):
            yield draft.replacing(line, name)
        if ", ..." not in draft.tail[:5]:
            yield from _as_parameter(draft, line)


def _as_parameter(draft: Draft, line: Line) -> Iterator[Draft]:
    name, type = line.name, _carrier(line.type)
    if type == line.type:
        rest = draft.without([line])
    elif " = trunc " not in line.text and not line.is_phi:
        text = f"{line.name} = trunc {type} {(name := f'{name}.in')} to {line.type}"
        rest = draft.with_line(line, replace(line, text=text, is_pure=True))
    else:
        return
    # The fault may need only that an intrinsic's result is uniform.
    for passing in ("", " inreg")[: 1 + (" call " in line.text)]:
        parameter = Line(f"{type}{passing} {name}", name, type)
        yield replace(rest, parameters=(*draft.parameters, parameter))


def _plainer(draft: Draft) -> Iterator[Draft]:
    used = draft.used
    for part in _halves([x for x in draft.parameters if x.name not in used]):
        yield replace(draft, parameters=tuple(x for x in draft.parameters if x not in part))
    yield replace(draft, tail=re.sub(r"\).*", ") {", draft.tail))
    yield replace(draft, result=re.sub(r"^(zeroext|signext) ", "", draft.result))
    yield from map(draft.without_words, (_ATTACHMENT, _FLAG))
    for flag in dict.fromkeys(_FLAG.findall(str(draft))):
        yield draft.without_words(re.compile(rf" {flag}\b"))
    for part in _halves([x for x in draft.parameters if x.text != f"{x.type} {x.name}"]):
        bare = (replace(x, text=f"{x.type} {x.name}") if x in part else x for x in draft.parameters)
        yield replace(draft, parameters=(*bare,))


_EDITS = (
    _as_function,
    _without_effects,
    _returning_earlier,
    _without_branches,
    _with_simpler_values,
    _plainer,
)


def without(module: Module, name: str, operations: Collection[str]) -> str | None:
    """With a new argument for each result of these operations. None if nothing else is left."""
    try:
        whole = draft = Draft.of(module.entities[name], module, name)
    except UnsupportedError:
        return None
    for line in (x for x in whole.lines if x.name and not isinstance(x.type, Pointer)):
        if any(x in operations for x in operations_of(f" {line.text}")):
            draft = next(_as_parameter(draft, line), draft)
    text = str(draft.tidied())
    is_other = draft is not whole and any(x not in operations for x in operations_of(text))
    return module.extract([name], {name: text}) if is_other else None


def reduce(
    module: Module,
    name: str,
    roots: Sequence[str],
    shows: Callable[[str], bool],
    is_enough: Callable[[], bool],
) -> None:
    """Offer `shows` ever smaller modules. It says whether one is valid, and still has the fault."""
    if not module.has_body(name):
        return
    try:
        draft = Draft.of(module.entities[name], module, name)
    except UnsupportedError:
        return
    tried = {str(draft)}

    def improve(edit: Callable[[Draft], Iterator[Draft]], start: int) -> int | None:
        """Take the first candidate from `start` on that shows it, and return its number."""
        nonlocal draft
        for at, candidate in islice(enumerate(edit(draft)), start, None):
            if len(tried) > MAX_ATTEMPTS:
                break
            if (text := str(candidate := candidate.tidied())) not in tried:
                tried.add(text)
                if shows(Module(module.extract(roots, {name: text})).extract(roots)):
                    draft = candidate
                    return at
        return None

    before = None
    while draft is not before:
        before = draft
        for edit in _EDITS:
            # After a success, the edits that have failed are not made again at once.
            start: int | None = 0
            while start is not None:
                if (start := improve(edit, start)) is not None and is_enough():
                    return
