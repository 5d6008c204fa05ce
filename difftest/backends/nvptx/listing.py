"""The PTX of a probed call."""

import re
from collections.abc import Iterable, Sequence
from functools import cached_property

from difftest.backends.nvptx.backend import NVPTX
from difftest.backends.nvptx.printer import preamble
from difftest.backends.nvptx.targets import PtxTarget
from difftest.model.code import Module
from difftest.probe import typenames
from difftest.probe.flow import (
    UNKNOWN,
    Arrival,
    Trace,
    Value,
    arguments_in,
    bytes_of,
    computed,
    spell,
)
from difftest.probe.frame import Signature
from difftest.probe.listing import Line, Listing

_REGISTER = re.compile(r"%(?:r[sdq]?|fd?|p|hh?)\d+\b")
_NAME = re.compile(r"%\w+")
"""Also that of a special register, or of one that a block declares for itself."""
_SOURCE = re.compile(rf"{_NAME.pattern}|(?<=[ {{])-?\d\w*")
_PARAMETER = re.compile(r"_param_(\d+)(?:\+(\d+))?")


class PtxListing(Listing):
    backend = NVPTX
    frame = re.compile(r"ld\.param|st\.volatile|ret$")
    glue = re.compile(r"(mov|and|setp|selp|prmt|sh[lr])\.|cvt\.[su]\d+\.[su]\d+$")
    whole_warp = re.compile(r".*\.aligned\b")
    cross_lane = re.compile(r"(shfl|vote|match|redux|elect|bar|barrier|activemask)\b")
    least_likeness = 0.5
    topic_words = 1

    @staticmethod
    def statements(function: str) -> list[str]:
        body = re.sub(r"^[\w$]+:$", "", function.partition("{")[2], flags=re.M)
        return [piece.lstrip("{} \t\n") for piece in body.split(";")[:-1]]

    def naming(self, line: Line) -> tuple[list[str], str]:
        """A special register is an operand."""
        words, text = super().naming(line)
        text += " ".join(re.findall(r"%\S+", _REGISTER.sub("", line.operands)))
        return [word for word in words if word not in ("read", "ptx", "sreg")], text

    @cached_property
    def arguments_read(self) -> set[int]:
        held = self._held(line for line in self.lines if line.mnemonic.startswith("ld.param"))
        uses = (line for line in self.lines if not line.mnemonic.startswith("ld.param"))
        return arguments_in(held.get(x, ()) for use in uses for x in _REGISTER.findall(str(use)))

    @staticmethod
    def alone(line: Line, code: Module, target: PtxTarget) -> Module:
        name = re.search(r"test_\w+", code.function)
        registers = dict.fromkeys(re.findall(r"\.reg\s[^;]*;", code.function))
        body = "".join(f"\t{text}\n" for text in (*registers, f"{line};", "ret;"))
        function = f".visible .func {name[0] if name else 'test'}_alone()\n{{\n{body}}}"
        return Module(preamble(target), function)

    @staticmethod
    def arrival_of(signature: Signature, target: PtxTarget, llvm: int) -> Arrival:
        return tuple(
            (str(index), bytes_of(number, 4 * typenames.words(type)))
            for index, (number, type, _) in enumerate(signature.parameters)
        )

    def follow(self, before: Sequence[Line], main: Line) -> Trace:
        held = self._held(before)

        def name(match: re.Match[str]) -> str:
            is_register = match[0] in held or _REGISTER.match(match[0])
            return spell(held.get(match[0], (UNKNOWN,))) if is_register else match[0]

        results = {*_NAME.findall(_first(main))} - held.keys()
        sources = (x for x in _SOURCE.findall(str(main)) if x not in results)
        operands = re.sub(r"\s*,\s*", ", ", _NAME.sub(name, main.operands))
        return Trace(
            str(Line(main.mnemonic, operands)),
            tuple(held.get(x, (UNKNOWN,)) for x in sources),
            frozenset(arguments_in(value for _, value in self.arrival)),
        )

    def _held(self, lines: Iterable[Line]) -> dict[str, Value]:
        """What is in each register. llc writes a new one for each result."""
        held: dict[str, Value] = {}
        for line in lines:
            results = [x for x in _NAME.findall(_first(line)) if x not in held]
            sources = [held[x] for x in _NAME.findall(line.operands) if x in held]
            width = re.search(r"\d+$", line.mnemonic)
            size = int(width[0]) // 8 if width else 1
            if line.mnemonic.startswith("ld.param") and (x := _PARAMETER.search(line.operands)):
                value = dict(self.arrival).get(x[1], ())[int(x[2] or 0) :]
            elif line.mnemonic.startswith("mov.b") and results and sum(map(len, sources)) == size:
                value, size = sum(sources, ()), size // len(results)
            else:
                value = (computed(sources),) * size * len(results)
            held |= {x: value[i * size :][:size] or (UNKNOWN,) for i, x in enumerate(results)}
        return held


def _first(line: Line) -> str:
    """The operand that is the result, if there is one."""
    return "".join(re.findall(r"^(?:{[^}]*|[^,\[]*)", line.operands))
