"""The PTX of a probed call."""

import re
from collections.abc import Iterable
from functools import cached_property

from difftest.backends.nvptx.backend import NVPTX
from difftest.backends.nvptx.printer import preamble
from difftest.backends.nvptx.targets import PtxTarget
from difftest.model.code import Module
from difftest.probe.listing import Line, Listing

_REGISTER = re.compile(r"%(?:r[sdq]?|fd?|p|hh?)\d+\b")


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
    def parameters_read(self) -> set[int]:
        uses = (line for line in self.lines if not line.mnemonic.startswith("ld.param"))
        used = {register for line in uses for register in _REGISTER.findall(line.operands)}
        return {number for register, number in _parameters(self.lines).items() if register in used}

    @staticmethod
    def alone(line: Line, code: Module, target: PtxTarget) -> Module:
        name = re.search(r"test_\w+", code.function)
        registers = dict.fromkeys(re.findall(r"\.reg\s[^;]*;", code.function))
        body = "".join(f"\t{text}\n" for text in (*registers, f"{line};", "ret;"))
        function = f".visible .func {name[0] if name else 'test'}_alone()\n{{\n{body}}}"
        return Module(preamble(target), function)

    def trace(self, main: Line) -> str:
        origins = {register: f"in{number}" for register, number in _parameters(self.lines).items()}
        for line in self.lines[: self.lines.index(main)]:
            registers = _REGISTER.findall(line.operands)
            if sources := [origins[register] for register in registers if register in origins]:
                origins = dict.fromkeys(registers, sources[0]) | origins
        operands = _REGISTER.sub(lambda register: origins.get(register[0], "_"), main.operands)
        return str(Line(main.mnemonic, re.sub(r"\s*,\s*", ", ", operands)))


def _parameters(lines: Iterable[Line]) -> dict[str, int]:
    """The parameter that each register is loaded from."""
    return {
        register: int(parameter[1])
        for line in lines
        if line.mnemonic.startswith("ld.param")
        and (parameter := re.search(r"_param_(\d+)", line.operands))
        for register in _REGISTER.findall(line.operands)
    }
