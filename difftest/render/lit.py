"""Cases as lit tests, with the RUN lines that upstream LLVM uses. The tests need no difftest."""

from __future__ import annotations

import shlex
from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any, ClassVar

from difftest.known import known_fault
from difftest.known.record import ModelledFault
from difftest.model.availability import Need
from difftest.model.case import Case
from difftest.model.faults import Kind, Stage
from difftest.model.kernel import KernelOp
from difftest.model.op import Op
from difftest.model.route import Language, Route
from difftest.model.target import Backend, Part, Target
from difftest.render.source import source
from difftest.render.testfile import Header, compose

REPLAY = "%difftest-replay %s"
"""A RUN line that fails for as long as the file's fault is there."""


def for_replay(header: Header) -> Header:
    """Without difftest such a test is unsupported, so that it never passes without a check."""
    note = (
        "FileCheck cannot state the right behaviour, since many sequences of instructions would be "
        "right. This test runs the code in difftest instead. To commit it with the fix, delete the "
        "lines that name difftest and add checks on the corrected output."
    )
    return replace(header, notes=[*header.notes, note]).requiring("difftest")


@dataclass(frozen=True)
class Lit(Part, ABC):
    """Writes the tests of one back end, in the spellings of one release of LLVM."""

    requires: ClassVar[Sequence[str]] = ()
    """The features of lit that all of them need."""
    has_snapshot: ClassVar[bool] = False
    """Whether the snapshot that stands in for the releases after the default can run them."""

    release: int
    assembler_arch: str | None = None
    """For a reproducer, what the assembler at hand calls its architecture."""

    @abstractmethod
    def pipeline(self, target: Any, route: Route, path: str = "%s") -> str:
        """The commands that take a file to assembly."""

    @abstractmethod
    def assembles(self, target: Any) -> tuple[list[str], str]:
        """The features of lit that the assembler needs, and its command."""

    @abstractmethod
    def compiles(
        self, header: Header, cases: Sequence[Case], target: Any, route: Route | None = None
    ) -> str:
        """A test that these cases become the model's instructions, and that those assemble.

        Unless a `route` is given, it takes each on which the cases' ops ask to be tried.
        """

    @abstractmethod
    def are_refused(self, header: Header, cases: Sequence[Case]) -> str:
        """A test that each case is refused for the right reason, or warned of if it is dubious."""

    @abstractmethod
    def reproduces(self, header: Header, case: Case) -> str:
        """The test that passes once the tools agree with the model on `case`."""

    @abstractmethod
    def traces(self, case: Case) -> bool:
        """Whether the checks of its test follow each register, and so fail on any wrong code."""

    @abstractmethod
    def sample(self, ops: Iterable[Op], language: Language) -> Sequence[Op]:
        """Those that `gen` tests. Of a large family, that is still every intrinsic."""

    @abstractmethod
    def negatives(self, ops: Sequence[Op], target: Any, language: Language) -> list[Case]:
        """What `gen --illegal` tests of one family's ops and near misses."""

    @abstractmethod
    def edges(self, needs: tuple[Need, ...]) -> Sequence[Target]:
        """The targets on which a golden test may try an op with these needs, oldest first."""

    def inventory(self, cases: Iterable[Case]) -> list[str]:
        """The sections that close the one file of `gen`."""
        return []

    def compose(
        self, header: Header, language: Language, commands: Sequence[str], sections: Sequence[str]
    ) -> str:
        header = header.requiring(*self.requires)
        return compose(header, language, commands, sections)

    def needs_replay(self, header: Header, case: Case) -> str:
        """The test for wrong code that only running it can show."""
        return self._alone(for_replay(header), case, "> /dev/null", (), REPLAY)

    def of_kernel(self, header: Header, case: Case) -> str:
        """The test of a kernel in MLIR. mlir-translate cannot read it, so difftest goes on."""
        assert isinstance(case.op, KernelOp)
        passes = shlex.join(case.op.passes(case.target))
        commands = [f"mlir-opt {passes} %s > /dev/null", REPLAY]
        header = for_replay(header.requiring("mlir-opt"))
        return self.compose(header, Language.MLIR, commands, [source(case, self.release)])

    def reproduces_in_module(self, header: Header, case: Case, wrong: str) -> str:
        """The test for a fault that takes all of the case's functions, in their order."""
        if wrong:
            return self.needs_replay(header, case)
        return self._alone(header, case, "> /dev/null", ())

    def shows(self, header: Header, fault: ModelledFault) -> str:
        """The test that passes once a known fault is fixed."""
        if isinstance(fault.case.op, KernelOp):
            return self.of_kernel(header, fault.case)
        if not fault.checks:
            return self.reproduces(header, fault.case)
        return self._alone(header, fault.case, "| FileCheck %s", fault.checks)

    def has_twin(self, op: Op, language: Language) -> bool:
        """Whether it gets a second test, with an offset added to its addresses."""
        return language is Language.LLVM and bool(op.signature().addresses)

    def fault_of_test(self, case: Case) -> ModelledFault | None:
        """The fault that a generated test of `case` would fail by, in the tools that it runs."""
        stages = case.route.stages[:1]
        stages += [Stage.LLC] * (case.route.entry is Language.CLANG and case.is_legal)
        fault = next(filter(None, (known_fault(case, x, self.release) for x in stages)), None)
        # The test of an op without an instruction of its own does not follow the operands.
        is_unseen = fault and not case.op.has_instruction and [*fault.symptoms] == [Kind.WRONG_CODE]
        return None if is_unseen and case.route.entry is Language.MLIR else fault

    def _alone(
        self, header: Header, case: Case, sink: str, checks: Sequence[str], *more: str
    ) -> str:
        commands = [f"{self.pipeline(case.target, case.route)} {sink}", *more]
        return self.compose(
            header, case.route.entry, commands, [source(case, self.release, checks)]
        )


def lit_for(backend: Backend, release: int, assembler_arch: str | None = None) -> Lit:
    return Lit.of(backend)(release, assembler_arch)
