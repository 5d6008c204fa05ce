"""What can be found in a function, and what it means when a tool fails on one."""

from __future__ import annotations

import re
from dataclasses import replace
from typing import NamedTuple

from difftest.model.faults import Kind, Stage
from difftest.model.target import Backend
from difftest.toolchain.outcome import Status, breakdown
from difftest.toolchain.process import Run
from difftest.toolchain.resident import GISEL_LIMIT, REFUSAL
from difftest.toolchain.server import BROKEN
from difftest.validation.judge import Differs, Passed, Undecided
from difftest.validation.rounds import Rounds

BAD_COMMAND = re.compile(
    r"Unknown command line argument.*?'.*?'|for the \S+ option: .*|unknown \w* ?pass.*"
    r"|invalid (?:pipeline|\S+ pass parameter|use of|argument|target).*"
    r"|'\S+' is not a recognized (?:processor|feature)"
    r"|PTX version \S+ does not support target.*|unable to get target.*"
    r"|(?<=LLVM ERROR: ).* in nvvm-reflect-add option.*"
    r"|argument \S+ invalid choice: .*|unrecognized arguments: .*"  # From a wrapper in Python.
)
_LIBRARY_NODES = (
    r"strict_\w+|f(sin|cos|tanh?|pow|exp|log)\w*|\w*(stack|fpenv|fpmode)\w*"
    r"|ExternalSymbol|\w+_rounding"
)
_NEVER_SUPPORTED = re.compile(
    rf"Cannot select: .*(intrinsic %llvm\.(nvvm|amdgcn)|= ({_LIBRARY_NODES})\b)"
    r"|[Uu]nsupported|Undefined external symbol|no libcall|[Ii]nvalid libcall|initial value of"
    r"|Circular dependency|Bad address space|cannot be |must be "
)
"""Fatal errors for what a back end has no way to do, on any input."""
_BROKEN_PROMISE = re.compile("should('ve| have) ")
"""With these words a pass says that an earlier one has not done its part."""
_ILLEGAL_CODE = re.compile(r"Illegal instruction detected|illegal \w+ to \w+ copy")


class Fault(NamedTuple):
    kind: Kind
    stage: Stage
    message: str = ""
    """The tool's, unless the code is wrong."""
    difference: Differs | None = None
    listing: str = ""
    """What the stage wrote for the function."""

    def is_like(self, other: Fault) -> bool:
        return self[:2] == other[:2] and self.gist == other.gist

    def rounds(self, *, is_hasty: bool) -> Rounds | None:
        return self.difference.rounds(is_hasty=is_hasty) if self.difference else None

    @property
    def takes_patience(self) -> bool:
        """Whether it is a tool that hangs, or code that does."""
        return self.kind is Kind.TIMEOUT or bool(self.difference and self.difference.is_endless)

    def is_assemblers(self, backend: Backend) -> bool:
        """Whether it takes the assembler to show."""
        return self.stage is Stage.ASSEMBLER or self.message.startswith(backend.assembler)

    @property
    def assertion(self) -> str:
        """What a build with assertions has found to be untrue."""
        failed = re.match(r"SIGABRT: (?:Assertion |UNREACHABLE .*?! )(.*)", self.message)
        return failed[1] if failed else ""

    @property
    def gist(self) -> str:
        """The message, without what depends on the rest of the function."""
        if self.assertion:
            return self.assertion
        if node := re.match(r"Cannot select: .*? = ([\w:]+)", self.message):
            return f"Cannot select {node[1]}"
        reason = self.message.removeprefix("Illegal instruction detected: ")
        start = re.split(r"(?<=[\w']): (?!Cannot|0x|t\d|LLVM|i\d|f\d)", reason + ": ")[0]
        return re.sub(r"'[\w$]*_param_\d+'|0x\w+|\bt\d+|\d+|[%@][\w.$]+", "_", start)


class Findings(NamedTuple):
    """Of one function or variable. With faults, it has no verdict."""

    verdict: Passed | Undecided | None
    faults: tuple[Fault, ...] = ()
    gaps: tuple[str, ...] = ()
    """Checks that could not be made, and do not keep it from passing."""
    listing: str = ""
    """What llc wrote for it."""


FINE = Findings(Passed(0))


def faulty(kind: Kind, stage: Stage, message: str) -> Findings:
    return Findings(None, (Fault(kind, stage, message),))


def gap(text: str) -> Findings:
    return FINE._replace(gaps=(text,))


def join(first: Findings, second: Findings) -> Findings:
    faults, gaps, (a, b) = (
        first.faults + second.faults,
        first.gaps + second.gaps,
        (first.verdict, second.verdict),
    )
    if faults or not (isinstance(a, Passed) and isinstance(b, Passed)):
        return Findings(
            None if faults else a if isinstance(a, Undecided) else b, faults, gaps, second.listing
        )
    return Findings(
        replace(b, inputs=max(a.inputs, b.inputs), subjects=a.subjects | b.subjects),
        (),
        gaps,
        second.listing,
    )


def of_failure(run: Run, stage: Stage) -> Findings:
    if BROKEN in run.stderr:
        reason = run.stderr.replace(f"{BROKEN}: ", "").removeprefix("error: ").partition("\n")[0]
        return faulty(Kind.BAD_OUTPUT, stage, f"the verifier says {reason!r}")
    outcome = breakdown(run)
    if outcome.status is Status.TIMED_OUT:
        return faulty(Kind.TIMEOUT, stage, outcome.message)
    if run.signal in (None, "SIGABRT") and (fatal := re.search("LLVM ERROR: (.*)", run.stderr)):
        message = re.sub(r"(0x[0-9a-f]+|\bt\d+)(:\d)?[:,]? ?", "", fatal[1]).strip()
        if _BROKEN_PROMISE.search(fatal[1]):
            return faulty(Kind.CRASH, stage, outcome.message)
        if GISEL_LIMIT.match(fatal[0]) or _NEVER_SUPPORTED.search(fatal[1]):
            return Findings(Undecided(f"{stage} refuses it: {message}"))
        if message.startswith("Cannot select"):
            return faulty(Kind.REJECTS_LEGAL, stage, message)
        if refusal := REFUSAL.match(fatal[0]):
            return Findings(Undecided(f"{stage} refuses it: {refusal[1]}"))
    error = re.search(r"error: (?:.*in function .*?\): )?(.*)", run.stderr)
    if not error or run.status != 1:
        return faulty(Kind.CRASH, stage, outcome.message)
    if _ILLEGAL_CODE.search(error[1]):
        return faulty(Kind.BAD_OUTPUT, stage, error[1])
    return Findings(Undecided(f"{stage} refuses it: {error[1]}"))
