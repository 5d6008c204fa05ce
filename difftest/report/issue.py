"""A finding as a maintainer would put it: its title, its cause, and how to see it."""

from __future__ import annotations

import re
import shlex
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from difftest.errors import DifftestError
from difftest.files import MIB, read_text
from difftest.known import fault_named, upstream_of
from difftest.known.record import KnownFault
from difftest.model.faults import Kind
from difftest.model.function import FUNCTION_SCHEME, FunctionCase
from difftest.model.probe import AnyCase, parse_id
from difftest.model.target import Backend
from difftest.report.result import Finding, Result
from difftest.report.sources import citation
from difftest.report.titles import title

MAX_REPRODUCER_BYTES = MIB
_EXPECTED: dict[str, str] = {
    Kind.ACCEPTS_ILLEGAL: "The input should be refused with an error.",
    Kind.REJECTS_LEGAL: "The input is valid, and should compile.",
    Kind.BAD_OUTPUT: "The output should be valid, or the input should be refused with an error.",
    Kind.CRASH: "The input should compile, or be refused with an error.",
    Kind.TIMEOUT: "The input should compile, or be refused with an error.",
}
_OF_LIT = re.compile(r"^(sed|grep|FileCheck|%difftest)|%t\.control")
_COMMENT = re.compile(r"(?m)^[ \t]*(;|//).*\n")


@dataclass(frozen=True)
class Issue:
    finding: Finding
    tools: dict[str, str]
    file_name: str
    source: str
    """The reproducer. Empty if it is gone."""

    @classmethod
    def of(cls, finding: Finding, result: Result) -> Issue:
        tools = finding.tools or {name: tool.version for name, tool in result.toolchain.items()}
        builds = [*result.toolchain.items(), *(x for y in result.runs for x in y.toolchain.items())]
        described = {(name, tool.version): str(tool) for name, tool in builds}
        path, source = Path(finding.repro or ""), ""
        if finding.repro:
            with suppress(DifftestError):
                source = read_text(path, MAX_REPRODUCER_BYTES).replace("\r\n", "\n")
        return cls(
            finding, {x: described.get((x, v), v) for x, v in tools.items()}, path.name, source
        )

    @cached_property
    def record(self) -> KnownFault | None:
        return fault_named(self.finding.id)

    @cached_property
    def case(self) -> AnyCase | None:
        """None if a later difftest wrote its id."""
        with suppress(DifftestError):
            if not self.finding.case.startswith(FUNCTION_SCHEME):
                return parse_id(self.finding.case)
            backend = Backend.for_triple(self.source.partition("-mtriple=")[2])
            backend = backend or Backend.for_arch("".join(self.finding.targets[:1]))
            cpu = re.search(r"-mcpu=(\w+)", self.source)
            target = (cpu and backend.target_for(cpu[1], "")) or backend.targets[0]
            return FunctionCase(self.finding.family, target, self.input)
        return None

    @property
    def title(self) -> tuple[str, str]:
        """The tags, and the rest."""
        return title(self.finding, self.case, self.record, is_gisel="-global-isel" in self.source)

    @property
    def cause(self) -> str:
        """The recorded explanation, or else what was seen."""
        if record := self.record:
            return " ".join(filter(None, (record.summary, record.evidence, record.disclaimer)))
        return self.finding.summary.rstrip(".") + "."

    @property
    def upstream(self) -> str:
        return self.finding.link or (upstream_of(self.record) if self.record else "")

    @property
    def input(self) -> str:
        """The reproducer without what is only for lit."""
        return self.renamed(re.sub(r"\n{3,}", "\n\n", _COMMENT.sub("", self.source)).strip("\n"))

    def renamed(self, text: str) -> str:
        """A function that is alone needs no long name to tell it from others."""
        names = {*re.findall(r"(?<=[ @])test_\w+(?=\()", _COMMENT.sub("", self.source))}
        return text.replace(names.pop(), "test") if len(names) == 1 else text

    @property
    def expected(self) -> str:
        finding = self.finding
        if finding.actual:
            return self._value(finding.expected)
        otherwise = "The output should do what the input says."
        return finding.expected or _EXPECTED.get(finding.kind, otherwise)

    @property
    def actual(self) -> str:
        """What went wrong, unless the cause has said just that."""
        finding = self.finding
        if finding.actual:
            return self._value(finding.actual)
        return (finding.summary.rstrip(".") + ".") * bool(self.record)

    def _value(self, value: str) -> str:
        place = self.finding.detail.partition(f" is {self.finding.actual}")[0]
        is_function = self.finding.case.startswith(FUNCTION_SCHEME)
        return f"{place or 'the result'} is {value}" if is_function else value

    @property
    def citation(self) -> str:
        return citation(self.case, self.finding.kind) if self.case else ""

    @property
    def commands(self) -> list[str]:
        """The reproducer's RUN lines for a shell: the tools, without lit and without the checks."""
        lines = re.findall(r"^(?:;|//) RUN: (.*)", self.source, re.M)
        lines = [line for line in lines if not _OF_LIT.search(line)]
        # Beside another line, one that only has to succeed is the control.
        lines = [line for line in lines if not line.endswith("> /dev/null")] or lines
        if not (self.finding.kind == "bad-output" or self.finding.stage == "assembler"):
            lines = lines[:1]
        unguarded = (re.sub(r"^%if .*? %\{ (.*) %\}$", r"\1", line) for line in lines)
        commands = [step for line in unguarded for step in _steps(line)]
        commands = [x for x in commands if not any(y.startswith(f"{x} | ") for y in commands)]
        return [x.replace("%s", shlex.quote(self.file_name)) for x in dict.fromkeys(commands)]

    @property
    def replay(self) -> str:
        return f"difftest replay {shlex.quote(self.finding.case)}"


def _steps(line: str) -> list[str]:
    """What a RUN line does to the input. Its alternatives are the ways in which it may pass."""
    steps = []
    for step in line.split(" || "):
        step = re.sub(r"(^|(?<=\| ))not (--crash )?", "", step)
        step = re.sub(r"( \| |^)(FileCheck|grep|sed '/LLVM ERROR|true$).*", "", step)
        step = re.sub(r" 2>(&1| %t\.log)| > /dev/null", "", step)
        step = step.replace("%ptxas-verify", "ptxas -c -o /dev/null -")
        steps += [step.replace("%clang_cc1", "clang -cc1")] if step else []
    if not any("< %t" in step for step in steps):
        steps = [re.sub(r" > %t\S*$", "", step) for step in steps]
    longest = (x for x in steps if not any(other.startswith(f"{x} | ") for other in steps))
    return [step.replace("%t", "output") for step in longest]
