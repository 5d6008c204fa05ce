"""What opt and llc are told to do with a module: by the user, its RUN lines, or its triple."""

from __future__ import annotations

import re
import shlex
from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import NamedTuple

from difftest.errors import DifftestError
from difftest.ir.syntax import Attributes
from difftest.model.target import Backend, Target

_RUN = re.compile(r"^[ \t]*;+[ \t]*RUN:(.*)", re.M)
_OPTION = re.compile(r"--?([A-Za-z][\w.-]*)(?:=(.*))?", re.S)
_NOT_JUDGED = re.compile("(stop|start)-(before|after)|run-pass|x|nvvm-reflect-enable")
"""With these, the input is not IR, the output is not assembly, or the IR has another meaning."""
_OF_LAYOUT = re.compile("--?(nvptx-short-ptr|target-abi)")
_NO_EFFECT = re.compile(
    r"^(load|load-pass-plugin|o|S|f|filetype|asm-verbose|show-mc-\w+|verify-\w+|disable-output)$"
    r"|file|output|path|dir(ectory)?$|dump|dot-|view-|print|debug|time-|stats|remarks|save-|help|version$"
)
"""Options that do not change the code. A RUN line must not get LLVM to load or write a file."""
_FLOAT_OPTIONS = {
    "enable-unsafe-fp-math": "unsafe-fp-math",
    "fp-contract=fast": "less-precise-fpmad",
    "nvptx-fma-level=1": "less-precise-fpmad",
    "nvptx-fma-level=2": "less-precise-fpmad",
    **{
        f"enable-{x}-fp-math": f"{x}-fp-math"
        for x in ("no-nans", "no-infs", "no-signed-zeros", "approx-func")
    },
    **{
        f"nvptx-prec-{x}": "approx-func-fp-math"
        for x in ("divf32=0", "divf32=1", "sqrtf32=0", "sqrtf32=false")
    },
    "nvptx-approx-log2f32": "approx-func-fp-math",
}
"""Each with the attribute of a function that allows the same."""


class Command(NamedTuple):
    """opt if it has `passes`, and then llc unless it `stays_ir`."""

    triple: str
    cpu: str = ""
    features: str = ""
    level: int = 2
    passes: str = ""
    stays_ir: bool = False
    opt_options: tuple[str, ...] = ()
    llc_options: tuple[str, ...] = ()

    @staticmethod
    def for_target(target: Target) -> Command:
        return Command(Backend.of(target).triple, str(target.arch), target.features)

    @property
    def backend(self) -> Backend:
        backend = Backend.for_triple(self.triple)
        assert backend is not None
        return backend

    @property
    def target_only(self) -> Command:
        return Command(self.triple, self.cpu, self.features)

    @property
    def for_reading(self) -> Command:
        """With only what decides the data layout."""
        options = (x for x in (*self.opt_options, *self.llc_options) if _OF_LAYOUT.match(x))
        return Command(self.triple, opt_options=(*options,))

    @property
    def target_flags(self) -> list[str]:
        values = {"mtriple": self.triple, "mcpu": self.cpu, "mattr": self.features}
        return [f"-{name}={value}" for name, value in values.items() if value]

    @property
    def assumed(self) -> Attributes:
        """The attributes that its options give to every function."""
        found: dict[str, str] = {}
        for option in (x.lstrip("-") for x in (*self.opt_options, *self.llc_options)):
            name, _, value = option.partition("=")
            if attribute := _FLOAT_OPTIONS.get(
                option, _FLOAT_OPTIONS.get(name) if value in ("1", "true") else None
            ):
                found[attribute] = "true"
            elif name.startswith("denormal-fp-math"):
                found[name] = value
        return found

    def with_llc_arguments(self, words: Sequence[str]) -> Command:
        """Those of the user, who may also give several in one word."""
        try:
            words = [part for word in words for part in shlex.split(word)]
        except ValueError as error:
            raise DifftestError(f"--llc-arg has a stray quote ({error}); close it") from error
        command = self
        for name, value, word in _options(words):
            if not name or _NOT_JUDGED.fullmatch(name) or name in ("o", "filetype", "passes"):
                raise DifftestError(
                    f"verify reads llc's assembly, and cannot give it {word}; leave that out"
                )
            command = command._with(name, value, word, is_opt=False)
        if not Backend.for_triple(command.triple):
            raise DifftestError(f"{command.triple} is no triple of NVPTX or AMDGPU; leave it out")
        return command

    def _with(self, name: str, value: str, word: str, *, is_opt: bool) -> Command:
        if level := re.fullmatch("O=?([0-3sz])", name + value):
            if is_opt:
                return self._replace(passes=f"default<O{level[1]}>")
            return self._replace(level=int(level[1]) if level[1].isdigit() else 2)
        match name:
            case "mtriple":
                return self._replace(triple=value)
            case "march":
                return self._replace(triple="-".join([value, *self.triple.split("-")[1:]]))
            case "mcpu":
                return self._replace(cpu=value)
            case "mattr":
                return self._replace(features=",".join(filter(None, (self.features, value))))
            case "passes" | "p":
                return self._replace(passes=value)
        if is_opt:
            return self._replace(opt_options=(*self.opt_options, word))
        return self._replace(llc_options=(*self.llc_options, word))

    @property
    def run_line(self) -> str:
        first, bar, rest = str(self).partition(" | ")
        return f"{first} < %s{bar}{rest}"

    def __str__(self) -> str:
        """As in a RUN line, but for the input."""
        opt = ["opt", "-S", *self.target_flags, f"-passes={self.passes}", *self.opt_options]
        llc = [
            "llc",
            *self.target_flags,
            *[f"-O{self.level}"] * (self.level != 2),
            *self.llc_options,
        ]
        return " | ".join(map(shlex.join, [opt] * bool(self.passes) + [llc] * (not self.stays_ir)))


def _options(words: Sequence[str]) -> Iterator[tuple[str, str, str]]:
    """The name, the value and the whole of each. Another word has no name."""
    rest = [*words]
    while rest:
        word = rest.pop(0)
        match = _OPTION.fullmatch(word)
        if (
            match
            and match[2] is None
            and rest
            and re.match(r"[\w+/]", rest[0])
            and rest[1:2] not in ([">"], [">&"])
        ):
            match = _OPTION.fullmatch(word := f"{word}={rest.pop(0)}")
        yield (match[1], match[2] or "", word) if match else ("", "", word)


def has_run_lines(text: str) -> bool:
    return bool(_RUN.search(text))


def triple_of(text: str) -> str:
    triple = re.search(r'^\s*target\s+triple\s*=\s*"([^"]*)"', text, re.M)
    return triple[1] if triple else ""


def from_run_lines(text: str, triple: str) -> list[Command]:
    """Those that give the file to opt or llc for a GPU, and expect IR or assembly of it.

    `triple` is the module's. No line is ever given to a shell.
    """
    lines = "\n".join(map(str.strip, _RUN.findall(text))).replace("\\\n", " ").split("\n")
    found = []
    for line in lines:
        lexer = shlex.shlex(line, posix=True, punctuation_chars="|&;<>")
        lexer.whitespace_split, lexer.commenters = True, ""
        with suppress(ValueError):
            found.append(_from_words([*lexer], Command(triple, stays_ir=True)))
    return [x for x in dict.fromkeys(found) if x and Backend.for_triple(x.triple)]


def _from_words(words: list[str], command: Command) -> Command | None:
    stages = [stage.split("\0") for stage in re.split(r"\0(?:\|\|?|&&|;)\0", "\0".join(words))]
    for tool, *arguments in stages:
        is_opt = tool == "opt" and not command.passes
        if not is_opt and tool != "llc":
            break
        for name, value, word in _options(arguments):
            if _NOT_JUDGED.fullmatch(name) or ("%" in value and not _NO_EFFECT.search(name)):
                return None
            if name and not _NO_EFFECT.search(name):
                command = command._with(name, value, word, is_opt=is_opt)
        if not is_opt:
            return command._replace(stays_ir=False)
    return command if command.passes else None


def from_module(triple: str, text: str) -> Command | None:
    """By its triple, and the processor that its functions name."""
    if not (backend := Backend.for_triple(triple)):
        return None
    cpu = re.search(r'"target-cpu"="([^"]+)"', text)
    # From LLVM 24 on, the triple may name the processor: amdgpu9.42 is gfx942.
    if own := re.match(r"amdgpu(\d+)\.(\w\w)", triple):
        return Command(f"amdgcn{triple[own.end() :]}", f"gfx{own[1]}{own[2]}")
    if not cpu:
        return Command.for_target(Target.parse(backend.default_arch))._replace(
            triple=triple, features=""
        )
    features = re.search(r'"target-features"="[^"]*?(\+(?:ptx|wavefrontsize)\d+)', text)
    return Command(triple, cpu[1], features[1] if features else "")
