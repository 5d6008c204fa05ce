"""The cases of a file: each function on each route, and its variables as one more."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from difftest.errors import DifftestError
from difftest.files import MIB, as_text, read_bytes
from difftest.ir.module import Module
from difftest.ir.platform import Platform
from difftest.ir.syntax import Undefined
from difftest.ir.tokens import MAX_NESTING, bare
from difftest.ir.trial import Plan
from difftest.machine.errors import UnsupportedError
from difftest.machine.request import Request, request_in
from difftest.model.target import Target
from difftest.toolchain.outcome import breakdown
from difftest.toolchain.server import BITCODE
from difftest.validation.commands import Command, from_module, from_run_lines, triple_of
from difftest.validation.rounds import plan_in
from difftest.validation.tools import Tools

MAX_FILE_BYTES = 16 * MIB
SUFFIXES = (".ll", ".bc")
_BATCH = 32
_BRACKET = re.compile(r'"[^"]*"|;.*|([(\[{<])|([)\]}>])')
_OWN_TARGET = re.compile(r' "target-(?:cpu|features)"="[^"]*"')


@dataclass(frozen=True)
class Wishes:
    """What the user has asked for. Any of the first three replaces the RUN lines."""

    target: Target | None = None
    passes: str = ""
    llc_arguments: Sequence[str] = ()
    functions: Sequence[str] = ()
    request: Request | None = None

    @property
    def has_route(self) -> bool:
        return bool(self.target or self.passes or self.llc_arguments)


class Batch(NamedTuple):
    """Functions and variables that are compiled together."""

    file: str
    command: Command
    text: str
    names: Sequence[str]
    is_wished: bool = False
    """Whether the command is the user's. An LLVM that refuses it then ends the run."""
    plan: Plan | None = None
    """A further round of inputs that the file asks for."""
    request: Request | None = None
    """A launch to try instead of drawn inputs."""


def files_in(paths: Sequence[Path]) -> Iterator[Path]:
    for path in paths:
        found = (
            sorted(x for x in path.rglob("*") if x.suffix in SUFFIXES and x.is_file())
            if path.is_dir()
            else [path]
        )
        if not found:
            raise DifftestError(f"{path} holds no .ll or .bc file; name another folder")
        yield from found


def read_source(path: Path) -> str:
    """Bitcode is carried as text with surrogates."""
    data = read_bytes(path, MAX_FILE_BYTES)
    return (
        data.decode(errors="surrogateescape") if data.startswith(BITCODE) else as_text(data, path)
    )


def batches_of(text: str, file: str, wishes: Wishes, tools: Tools) -> Iterator[Batch]:
    """Raises `DifftestError` if the text is not valid IR, or names no target."""
    if text.encode(errors="surrogateescape").startswith(BITCODE):
        text = printed(text, file, None, tools)
    _require_shallow(text, file)
    commands = _commands(text, triple_of(text), wishes)
    if not commands:
        printed(text, file, None, tools)
        raise DifftestError(
            f"{file} names no NVPTX or AMDGPU target; "
            "pass one, as in --gpu-arch 90 or --gpu-arch gfx942"
        )
    request = wishes.request or request_in(text, file)
    for command in commands:
        own = printed(text, file, command.for_reading, tools)
        # The attributes of a function would count for more than the user's target.
        module = Module(_without_own_targets(own) if wishes.target else own)
        names = _subjects(module, wishes.functions)
        if request and not wishes.functions:
            names = [sole_function(module, names, command, file)]
        for at in range(0, len(names), _BATCH):
            part = names[at : at + _BATCH]
            is_whole = (
                len(names) <= _BATCH and not wishes.functions and all(map(module.is_exported, part))
            )
            yield Batch(
                file,
                command,
                module.text if is_whole else module.extract(_with_callees(module, part)),
                part,
                wishes.has_route or bool(request),
                plan_in(text),
                request,
            )


def sole_function(module: Module, names: Sequence[str], command: Command, file: str) -> str:
    """The one that a launch is meant for: the only kernel, or else the only function."""
    platform, functions = Platform.of(command.backend), [*filter(module.has_body, names)]
    found = [x for x in functions if platform.is_kernel(module.signature(x), module)] or functions
    if not found:
        raise DifftestError(f"{file} defines no function")
    if found[1:]:
        listed = ", ".join(map(bare, found[:8])) + ", ..." * bool(found[8:])
        raise DifftestError(f"{file} defines {listed}; choose one with --function")
    return found[0]


def _without_own_targets(text: str) -> str:
    """A group of attributes must not be left empty."""
    return re.sub(r"(?m)^(attributes #\d+ = \{) \}", r'\1 "difftest" }', _OWN_TARGET.sub("", text))


def _with_callees(module: Module, names: Sequence[str]) -> list[str]:
    """A parameter that is called may point to any function."""
    is_indirect = any(
        re.search(r"\bcall [^@\n]*%[^@\n]*\(", module.entities[name]) for name in names
    )
    others = [x for x in module.functions if module.is_exported(x)][:_BATCH] if is_indirect else []
    return [*names, *others]


def _commands(text: str, triple: str, wishes: Wishes) -> list[Command]:
    if wishes.target:
        commands = [Command.for_target(wishes.target)]
    else:
        commands = from_run_lines(text, triple) or [*filter(None, [from_module(triple, text)])]
    if not wishes.has_route:
        return commands
    own = (
        x.target_only._replace(passes=wishes.passes).with_llc_arguments(wishes.llc_arguments)
        for x in commands
    )
    return [*dict.fromkeys(own)]


def _require_shallow(text: str, file: str) -> None:
    """LLVM's parser would overflow its stack."""
    depth = 0
    for match in _BRACKET.finditer(text):
        depth = max(0, depth + bool(match[1]) - bool(match[2]))
        if depth > MAX_NESTING:
            line = text.count("\n", 0, match.start()) + 1
            raise DifftestError(
                f"{file}:{line}: brackets nest deeper than the limit of {MAX_NESTING}; flatten them"
            )


def printed(text: str, file: str, command: Command | None, tools: Tools) -> str:
    run = tools.print(text, command)
    if run.status == 0:
        return run.stdout
    if located := re.search(r"<\w+>:(\d+):(\d+): (?:error: )?(.*)", run.stderr):
        raise DifftestError(f"{file}:{located[1]}:{located[2]}: {located[3]}")
    lines = [
        x
        for x in re.sub(
            r"(?m)^(\S*opt\S*: |error: )?(\S+: )?error: |^error: ", "", run.stderr
        ).split("\n")
        if x.strip()
    ]
    if run.status != 1 or not lines:
        raise DifftestError(
            f"LLVM {tools.opt.version} cannot read {file}: {breakdown(run).message}"
        )
    # The verifier quotes the instructions that it refuses, but does not say where they are.
    quoted = [x.strip().partition(", align")[0] for x in lines[1:4]]
    places = [
        text.count("\n", 0, text.find(x)) + 1 for x in reversed(quoted) if len(x) > 4 and x in text
    ]
    raise DifftestError(
        f"{file}{f':{places[0]}' if places else ''}: {lines[0]} {' '.join(quoted[:2])}"
    )


def _subjects(module: Module, wanted: Sequence[str]) -> list[str]:
    """A function that cannot be called from outside is tried through those that use it."""
    if wanted:
        return [
            x for x in module.functions if bare(x) in {name.removeprefix("@") for name in wanted}
        ]
    entities = [*module.functions, *module.variables]
    used = {other for name in entities for other in module.references(name) if other != name}
    reachable = {*module.closure(x for x in entities if module.is_exported(x) or x not in used)}

    def is_tried(name: str) -> bool:
        try:
            if module.is_variable(name):
                variable = module.variable(name)
                return (
                    module.is_exported(name)
                    and variable.initializer is not None
                    and not isinstance(variable.initializer, Undefined)
                    and "alias" not in variable.attributes
                )
            is_closed = not module.is_exported(name) or module.signature(name).is_variadic
        except UnsupportedError:
            return True
        return not (is_closed and name in used and name in reachable)

    return [*filter(is_tried, entities)]
