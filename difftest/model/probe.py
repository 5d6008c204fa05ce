"""A probed call, and its id: `probe:llvm.amdgcn.mov.dpp:types=i32,arg1=5,gisel@gfx900+wave64`.

An op of MLIR is probed in the same way: `probe:nvvm.shfl.sync:kind=up,twice@sm_90+ptx80`.
"""

from __future__ import annotations

import re
from enum import StrEnum
from fnmatch import fnmatchcase
from functools import reduce
from typing import NamedTuple

from difftest.errors import DifftestError
from difftest.model.case import Case
from difftest.model.faults import Stage
from difftest.model.function import FunctionCase
from difftest.model.route import Language, Route, Via
from difftest.model.target import Backend, Target, backends, parse_any_target, rank

SCHEME = "probe:"
TYPE_NAME = re.compile(r"(?:v([1-9][0-9]{0,2}))?(i[1-9][0-9]{0,2}|f16|bf16|f32|f64|p[0-9]{1,3})")
_PRELUDES = ("raw", "struct", "ptr", "read", "ptx")
_FLAGS = ("divergent", "gisel")


def words_of(name: str) -> list[str]:
    """Those of an intrinsic's or an op's name that follow its back end's prefix."""
    return name.removeprefix("llvm.").split(".")[1:]


def family_of(name: str) -> str:
    """The first word of a name that says what it does. Related intrinsics share it."""
    words = words_of(name)
    return next((word for word in words if word not in _PRELUDES), words[0])


def is_named(name: str, glob: str) -> bool:
    """A glob may leave out `llvm.`, or the back end's whole prefix."""
    starts = ("", "llvm.", *(backend.intrinsic_prefix for backend in backends()))
    return any(fnmatchcase(name, start + glob) for start in starts)


class Usage(StrEnum):
    """How a function that goes through MLIR's passes has an op."""

    ONCE = "once"
    TWICE = "twice"
    UNUSED = "unused"
    LOOP = "loop"
    BRANCH = "branch"
    """Before a branch, and again in it."""


class Call(NamedTuple):
    name: str
    """That of an intrinsic or of an MLIR op."""
    types: tuple[str, ...] = ()
    """One for each overload."""
    constants: tuple[tuple[int, int], ...] = ()
    """Arguments by number, in order. Any other is zero if it is an immediate, or else unknown."""
    divergent: bool = False
    """On AMDGPU, whether the arguments differ from lane to lane."""
    gisel: bool = False
    parts: tuple[tuple[str, str], ...] = ()
    """The operands, results and attributes of an op that are not at their defaults."""
    via: Via = Via.TRANSLATE
    usage: Usage | None = None

    @classmethod
    def parse(cls, text: str) -> Call:
        name, _, options = text.partition(":")
        add = _with_option if cls(name).language is Language.LLVM else _with_option_of_op
        return reduce(add, options.split(",") if options else (), cls(name))

    @property
    def language(self) -> Language:
        return Language.LLVM if self.name.startswith("llvm.") else Language.MLIR

    @property
    def backend(self) -> Backend:
        return next(x for x in backends() if self.name.startswith(_prefixes(x)))

    def with_type(self, slot: int, type: str) -> Call:
        return self._replace(types=(*self.types[:slot], type, *self.types[slot + 1 :]))

    @property
    def family(self) -> str:
        return family_of(self.name)

    @property
    def options(self) -> list[str]:
        return [
            *([f"types={'.'.join(self.types)}"] if self.types else []),
            *(f"arg{number}={value}" for number, value in self.constants),
            *(flag for flag in _FLAGS if getattr(self, flag)),
            *(f"{name}={label}" for name, label in self.parts),
            *([self.via] if self.via is Via.CONVERT else []),
            *([self.usage] if self.usage else []),
        ]

    def __str__(self) -> str:
        return f"{self.name}:{','.join(self.options)}".rstrip(":")


class Probe(NamedTuple):
    call: Call
    target: Target

    @classmethod
    def parse(cls, text: str) -> Probe:
        match = re.fullmatch(rf"{SCHEME}([\w.]+)(?::([^@]+))?@(.+)", text, re.ASCII)
        if not match or not any(match[1].startswith(_prefixes(x)) for x in backends()):
            raise DifftestError(
                f"{text!r} is not a probed call; write probe:llvm.nvvm.NAME[:OPTIONS]@TARGET"
            )
        call, target = Call.parse(f"{match[1]}:{match[2] or ''}"), parse_any_target(match[3])
        backend = call.backend
        if Backend.of(target) is not backend:
            raise DifftestError(f"{call.name} is {backend}'s; try @{backend.targets[0]}")
        if "gisel" not in backend.options and (call.divergent or call.gisel):
            raise DifftestError(f"divergent and gisel are not for {backend}; leave them out")
        return cls(call, target)

    @property
    def family(self) -> str:
        """With the back end's word, which tells it from a modelled family."""
        return f"{self.call.name.removeprefix('llvm.').partition('.')[0]}.{self.call.family}"

    @property
    def route(self) -> Route:
        return Route(self.call.language, via=self.call.via, gisel=self.call.gisel)

    def tool(self, stage: Stage) -> str:
        if self.call.usage or self.call.via is Via.CONVERT:
            return "mlir-opt"
        return stage.tool(Backend.of(self.target).assembler)

    def matches(self, pattern: str) -> bool:
        """Whether NAME[:OPTION,...][@TARGETS] holds it. `known/record.py` has the syntax."""
        call, _, targets = pattern.partition("@")
        names, _, options = call.partition(":")
        backend = Backend.of(self.target)
        return (
            any(is_named(self.call.name, glob) for glob in names.split("|"))
            and all(
                any(fnmatchcase(x, glob) for x in self.call.options for glob in globs.split("|"))
                for globs in filter(None, options.split(","))
            )
            and any(backend.matches(text, self.target) for text in (targets or "*").split("|"))
        )

    @property
    def rank(self) -> tuple[object, ...]:
        """The simplest is least."""
        call = self.call
        sizes = [abs(value) + 2**32 * (value < 0) for _, value in call.constants]
        plainness = call.gisel, call.divergent, len(sizes), len(call.parts), len(call.name)
        usage = [None, *Usage].index(call.usage)
        return *plainness, call.name, sum(sizes), usage, -rank(self.target), call

    def __str__(self) -> str:
        return f"{SCHEME}{self.call}@{self.target}"


def _prefixes(backend: Backend) -> tuple[str, str]:
    return backend.intrinsic_prefix, f"{backend.dialect}."


def _with_option_of_op(call: Call, option: str) -> Call:
    if option == Via.CONVERT:
        return call._replace(via=Via.CONVERT)
    if option in list(Usage):
        return call._replace(usage=Usage(option))
    if match := re.fullmatch(r"(\w+)=([-+.\w]+)", option, re.ASCII):
        return call._replace(parts=(*call.parts, (match[1], match[2])))
    raise DifftestError(
        f"{option!r} is no option of a probed op; there are PART=VALUE, convert, {', '.join(Usage)}"
    )


def _with_option(call: Call, option: str) -> Call:
    key, _, value = option.partition("=")
    if option == "divergent":
        return call._replace(divergent=True)
    if option == "gisel":
        return call._replace(gisel=True)
    if key == "types" and all(map(TYPE_NAME.fullmatch, value.split("."))):
        return call._replace(types=tuple(value.split(".")))
    if match := re.fullmatch(r"arg([0-9]{1,3})=(-?[0-9]{1,20})", option):
        constants = dict(call.constants) | {int(match[1]): int(match[2])}
        return call._replace(constants=tuple(sorted(constants.items())))
    raise DifftestError(
        f"{option!r} is no option of a probed call; there are types=v4f32.p1, arg0=5, "
        "divergent and gisel"
    )


AnyCase = Case | Probe | FunctionCase


def needs_catalog(case: AnyCase) -> bool:
    """Whether it can be written only with the help of LLVM's list of intrinsics."""
    return isinstance(case, Probe) and case.call.language is Language.LLVM


def parse_id(text: str) -> Case | Probe:
    return Probe.parse(text) if text.startswith(SCHEME) else Case.parse(text)
