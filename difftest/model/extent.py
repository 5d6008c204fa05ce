"""How far a finding reaches, written like part of an id: `num=2|4,trans=yes@sm_90/opt=0`."""

from __future__ import annotations

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field

from difftest.errors import DifftestError
from difftest.model.axes import parse_settings
from difftest.model.context import PLAIN
from difftest.model.function import FunctionCase
from difftest.model.probe import AnyCase, Probe

ARCH, VERSION = "@", "+"
"""The traits of a target. The second is its PTX version or its wave size."""
OPTIONS = ("opt", "short", "passes", "gisel", "object", "predicated")
_SYNTAX = re.compile(r"([^@/]*)(?:@([^+/]+)(?:\+([^/]+))?)?(?:/(.*))?")


def traits_of(case: AnyCase) -> dict[str, str]:
    """What sets it apart from the other cases of its family. An option's name has a slash."""
    if isinstance(case, Probe):
        return {"name": case.call.name}
    if isinstance(case, FunctionCase):
        return {}  # Its id tells its cause.
    op, options = case.op, case.options
    axes = {name: axis.spell(getattr(op, name)) for name, axis in op.family.axes.items()}
    arch, _, version = str(case.target).partition("+")
    flags = {"offset": bool(case.program.offset), "context": case.program.context != PLAIN}
    return {
        **(axes or {"name": getattr(op, "name", op.family.name)}),
        ARCH: arch,
        VERSION: version,
        **{f"/{name}": options[name] for name in OPTIONS},
        **{f"/{name}": "yes" if flag else "no" for name, flag in flags.items()},
    }


@dataclass
class Extent:
    """Some values for each trait. As a limit, it allows any value of a trait that it lacks."""

    values: dict[str, set[str]] = field(default_factory=dict)

    @classmethod
    def parse(cls, text: str) -> Extent:
        match = _SYNTAX.fullmatch("".join(text.split()).removeprefix("*"))
        if not match:
            raise DifftestError(f"{text!r} is no extent; write one as num=2|4@sm_90/opt=0, or as *")
        axes, arch, version, options = match.groups("")
        settings = parse_settings(axes) | {ARCH: arch, VERSION: version}
        settings |= {f"/{name}": value for name, value in parse_settings(options).items()}
        return cls({name: {*x.split("|")} for name, x in settings.items() if x not in ("", "*")})

    def add(self, traits: Iterable[tuple[str, str]]) -> None:
        for name, value in traits:
            self.values.setdefault(name, set()).add(value)

    def beyond(self, limit: Extent) -> Extent:
        """Those of its values that the limit does not allow."""
        excess = {name: x - limit.values.get(name, x) for name, x in self.values.items()}
        return Extent({name: values for name, values in excess.items() if values})

    def __or__(self, other: Extent) -> Extent:
        """The narrowest limit that allows all that either does."""
        shared = (name for name in self.values if name in other.values)
        return Extent({name: self.values[name] | other.values[name] for name in shared})

    def __bool__(self) -> bool:
        return bool(self.values)

    def __str__(self) -> str:
        texts = {name: "|".join(sorted(x, key=_naturally)) for name, x in self.values.items()}
        arch, version = texts.pop(ARCH, "*"), texts.pop(VERSION, "")
        target = f"@{arch}{'+' * bool(version)}{version}".removesuffix("@*")
        axes = _settings({name: x for name, x in texts.items() if name[0] != "/"})
        options = _settings({name[1:]: x for name, x in texts.items() if name[0] == "/"})
        return f"{axes}{target}{'/' * bool(options)}{options}" or "*"


def _settings(texts: Mapping[str, str]) -> str:
    return ",".join(f"{name}={text}" for name, text in texts.items())


def _naturally(text: str) -> str:
    return re.sub(r"\d+", lambda number: number[0].zfill(20), text)
