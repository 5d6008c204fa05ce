"""A function of ordinary IR as a case, and the families of those that difftest generates."""

from __future__ import annotations

from typing import NamedTuple

from difftest.model.faults import Kind, Stage
from difftest.model.route import Route
from difftest.model.target import Backend, Target, rank

FUNCTION_SCHEME = "function:"
"""With the id of a finding, it stands for the function in the reproducer of that."""
GROUP = "ir"
WITH_INTRINSICS = "ir-intrinsics"
FAMILIES = {
    "ir-arithmetic": "Short computations, idioms and their near misses, on all types.",
    "ir-control": "Uniform and divergent branches, loops and switches.",
    "ir-globals": "Variables with initializers of every type, and functions that read them.",
    WITH_INTRINSICS: "Each op that has a reference, among other operations.",
    "ir-memory": "Addresses, alignments, copies, allocas, address spaces and atomics.",
    "ir-signatures": "Arguments and results of functions and kernels, varargs, and indirect calls.",
}
CORPUS = "ir-corpus"
"""The family of the functions that --corpus gives."""
VERBS = {
    Kind.CRASH: "crashes on",
    Kind.TIMEOUT: "hangs on",
    Kind.REJECTS_LEGAL: "cannot compile",
    Kind.BAD_OUTPUT: "writes invalid code for",
    Kind.WRONG_CODE: "miscompiles",
}
"""What a tool does to a function."""


class FunctionCase(NamedTuple):
    family: str
    target: Target
    text: str = ""
    """A module, with the command in a RUN line. One that passes needs none."""
    id: str = ""
    """That of the finding which it has been reduced for."""

    @property
    def route(self) -> Route:
        return Route()

    def tool(self, stage: Stage) -> str:
        return stage.tool(Backend.of(self.target).assembler)

    @property
    def rank(self) -> tuple[object, ...]:
        """The simplest is least."""
        return self.text.count("\n"), len(self.text), rank(self.target), self.text

    def __str__(self) -> str:
        return FUNCTION_SCHEME + self.id
