"""A module, split into its entities. Each is parsed on first use, so that what is beyond the parser
costs only the functions that need it."""

from __future__ import annotations

import re
from collections.abc import Iterable, Mapping
from functools import cache, cached_property

from difftest.ir.parser import parse_function, parse_signature, parse_variable
from difftest.ir.syntax import Function, Signature, Variable
from difftest.ir.tokens import NAME
from difftest.ir.types import Layout, layout_of
from difftest.machine.errors import UnsupportedError

_ENTITY = re.compile(
    rf"^(?:define [^@\n]*(?P<defined>@{NAME}).*\n(?:.*\n)*?}}$"
    rf"|declare [^@\n]*(?P<declared>@{NAME}).*"
    rf"|(?:attributes )?(?P<named>[@%#!$]{NAME}) = .*"
    r"|(?P<setting>target \w+|module asm) .*)",
    re.M,
)
_REFERENCE = re.compile(rf'[@%#!$]{NAME}|"[^"]*"')
_LOCAL_LINKAGE = re.compile(r"^(define |\S+ = )(?:internal|private|linkonce\w*|available_\w+) ")
_ANNOTATIONS = "!nvvm.annotations"
_FLAGS = "!llvm.module.flags"


class Module:
    def __init__(self, text: str) -> None:
        self.text = text
        self.entities: dict[str, str] = {}
        """The text of each, by its name."""
        self._settings: list[str] = []
        for match in _ENTITY.finditer(text):
            if match["setting"]:
                self._settings.append(match[0])
            else:
                self.entities[match["defined"] or match["declared"] or match["named"]] = match[0]
        self.layout: Layout = layout_of(self._setting("datalayout"))
        self.function, self.signature = cache(self._function), cache(self._signature)
        self.variable, self.references = cache(self._variable), cache(self._references)

    def _setting(self, name: str) -> str:
        lines = (x for x in self._settings if x.startswith(f"target {name}"))
        return next(lines, "").partition('"')[2].rstrip('"')

    def has_body(self, name: str) -> bool:
        return self.entities.get(name, "").startswith("define")

    def is_variable(self, name: str) -> bool:
        return self.entities.get(name, "").startswith("@")

    def is_exported(self, name: str) -> bool:
        """Whether a compiler must keep it as it is, even if nothing uses it."""
        return not _LOCAL_LINKAGE.match(self.entities[name])

    @property
    def functions(self) -> list[str]:
        return [*filter(self.has_body, self.entities)]

    @property
    def variables(self) -> list[str]:
        return [x for x in self.entities if self.is_variable(x) and not x.startswith("@llvm.")]

    def definition(self, name: str) -> str:
        """What follows the `=`. Metadata that is written in place is its own definition."""
        if name.startswith("!{"):
            return name
        return self._entity(name).partition(" = ")[2]

    def node(self, name: str) -> list[str]:
        """The items of a metadata node."""
        text = self.definition(name).removeprefix("distinct ")
        items = text[2:-1].split(",") if text.startswith("!{") else ()
        return [*filter(None, map(str.strip, items))]

    def flag(self, key: str) -> int | None:
        """The value of a module flag that is a number."""
        nodes = map(self.node, self.node(_FLAGS) if _FLAGS in self.entities else ())
        values = (x[2].split()[-1] for x in nodes if x[1:2] == [f'!"{key}"'])
        return next((int(x) for x in values if x.lstrip("-").isdigit()), None)

    def _entity(self, name: str) -> str:
        if name not in self.entities:
            raise UnsupportedError(f"a definition of {name}")
        return self.entities[name]

    def _function(self, name: str) -> Function:
        if not self.has_body(name):
            raise UnsupportedError(f"the body of {name}")
        return parse_function(self.entities[name], self.signature(name), self)

    def _signature(self, name: str) -> Signature:
        return parse_signature(self._entity(name).partition("\n")[0], self)

    def _variable(self, name: str) -> Variable:
        return parse_variable(self._entity(name), self)

    def _references(self, name: str) -> list[str]:
        text = self.entities[name]
        found = dict.fromkeys(_REFERENCE.findall(text))
        if " comdat" in text:
            found[f"${name[1:]}"] = None
        return [x for x in found if x in self.entities]

    @cached_property
    def annotations(self) -> dict[str, list[str]]:
        """The nodes in which older NVPTX code says things about each function and variable."""
        found: dict[str, list[str]] = {}
        for node in self.node(_ANNOTATIONS) if _ANNOTATIONS in self.entities else ():
            for name in [x for x in self.references(node) if x.startswith("@")][:1]:
                found.setdefault(name, []).append(node)
        return found

    def closure(self, roots: Iterable[str]) -> list[str]:
        """These entities, and all that they need."""
        found = dict.fromkeys(roots)
        pending = [*found]
        while pending:
            name = pending.pop()
            new = [
                x
                for x in (*self.references(name), *self.annotations.get(name, ()))
                if x not in found
            ]
            found |= dict.fromkeys(new)
            pending += new
        return [*found]

    @cached_property
    def _ranks(self) -> dict[str, int]:
        return {name: rank for rank, name in enumerate(self.entities)}

    def extract(self, roots: Iterable[str], changed: Mapping[str, str] = {}) -> str:
        """A module that exports these functions and variables, and holds only what they need.

        `changed` has other texts for some entities.
        """
        roots = {*roots}
        flags = [x for x in (_FLAGS, "!llvm.dbg.cu") if x in self.entities]
        names = sorted(self.closure([*roots, *flags]), key=self._ranks.__getitem__)
        texts = {name: changed.get(name, self.entities[name]) for name in names}
        texts |= {name: _LOCAL_LINKAGE.sub(r"\1", texts[name]) for name in roots}
        if nodes := [node for name in names for node in self.annotations.get(name, ())]:
            texts[_ANNOTATIONS] = f"{_ANNOTATIONS} = !{{{', '.join(nodes)}}}"
        parts = [f"\n{x}\n" if "\n" in x else x for x in texts.values()]
        return "\n".join([*self._settings, *parts, ""])
