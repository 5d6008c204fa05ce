"""What an oracle is given, and what it may answer."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from difftest.model.case import Case
from difftest.model.code import Module
from difftest.model.faults import Kind, Stage
from difftest.model.route import Via
from difftest.model.spelling import DEFAULT_LLVM
from difftest.toolchain.discovery import Toolchain
from difftest.toolchain.outcome import Outcome, Status


@dataclass
class Evidence:
    """A case, and the outcome of each stage that it reached, in order."""

    case: Case
    outcomes: dict[Stage, Outcome]
    control: Outcome | None = None
    """For an annotated op, what llc made of it without the metadata. For a case that is only
    verified, what MLIR made of it on the oldest target. For a mistaken call of a builtin, what
    clang made of a sound one."""
    llvm: int = DEFAULT_LLVM
    """The release of llc."""
    toolchain: Toolchain = Toolchain()
    ir: str = ""
    """What opt or llc was given."""

    @property
    def expects_code(self) -> bool:
        front_end = self.outcomes.get(Stage.CLANG)
        if front_end and front_end.status is Status.REFUSED and not self.case.op.is_modelled:
            return False
        return self.case.is_legal and self.case.route.via is not Via.VERIFY

    @property
    def has_inline_asm(self) -> bool:
        translation = self.outcomes.get(Stage.MLIR)
        return translation is not None and " asm " in translation.ir

    @property
    def writer(self) -> Stage:
        """The stage that is to write the assembly."""
        return Stage.MODEL if self.case.route.entry.is_assembly else Stage.LLC

    @property
    def code(self) -> Module | None:
        outcome = self.outcomes.get(self.writer)
        return outcome.code if outcome else None


class Witness(NamedTuple):
    """What is known of a fault in a reduced function."""

    operations: list[str]
    first_pass: str | None
    record: str | None
    """The name of the known fault that it is."""
    inputs: Sequence[str] = ()
    expected: str = ""
    actual: str = ""


class Complaint(NamedTuple):
    kind: Kind
    stage: Stage
    cause: str
    """The same for every case with this root cause: no op, target or number is in it."""
    detail: str
    """What happened in this case, as the end of a sentence."""
    code: str = ""
    """The function, if only running or tracing it showed that it is wrong."""
    is_proven: bool = False
    """Whether it stands even if the model is wrong about what is legal."""
    also: tuple[Complaint, ...] = ()
    """What else the oracle found wrong, so that a known fault does not hide another."""
    origin: Stage | None = None
    """The stage that its id and its record go by, if not `stage`: opt, if it takes opt to show."""
    topic: str = ""
    """Of a probed call: the opcode, or the family of intrinsics."""
    wanted: str = ""
    """Of a probed call: the mnemonic that llc should have printed, if that is known."""
    witness: Witness | None = None


class Diagnosis(NamedTuple):
    """What a report needs to say of a finding's smallest case, beyond its complaint."""

    first_pass: str | None = None
    output: str = ""
    """The code that the tool at fault wrote."""
    log: str = ""
    """What a tool printed as it failed."""
    inputs: Sequence[str] = ()
    expected: str = ""
    actual: str = ""

    @classmethod
    def of(cls, complaint: Complaint) -> Diagnosis:
        """What is known without a closer look."""
        if not (witness := complaint.witness):
            return cls(output=complaint.code)
        values = witness.inputs, witness.expected, witness.actual
        return cls(witness.first_pass, complaint.code, "", *values)


class Gap(NamedTuple):
    """The oracle cannot judge the case."""

    reason: str
    is_known_limit: bool = False
    """The oracle does not cover such ops yet. Unless it was asked for, the others may decide."""
    is_foreseen: bool = False
    """Like a known limit, it is no sign of trouble. Any other gap fails the run."""


Opinion = Complaint | Gap | bool
"""True if the oracle agrees, and False if its question does not arise."""

NO_OUTPUT = Gap("the compiler gave no output", is_foreseen=True)
"""Why not is for the verdict oracle to say."""


def together(complaints: Sequence[Complaint]) -> Complaint | bool:
    """The opinion of an oracle that has these complaints. The first names the finding."""
    return complaints[0]._replace(also=(*complaints[1:],)) if complaints else True


def generalize(message: str) -> str:
    """A tool's message without what differs from one case, or one checkout, to the next."""
    return without_particulars(without_path(message))


def without_path(message: str) -> str:
    """llvm_unreachable names its source file by the path at which it was built."""
    return re.sub(r" at \S*?([^/\s]+):\d+!", r" in \1", message)


def without_particulars(message: str) -> str:
    message = re.sub(
        r"llvm\.[\w.]+|\btest_\w+|\bsm_\w+|\bgfx\w+|%\w+|'[a-z]+\.[\w.:]+'", "_", message
    )
    return re.sub(r"\b(0x[0-9a-f]+|t?\d+)\b", "N", message)
