"""The words for what went wrong, and where."""

from enum import StrEnum


class Stage(StrEnum):
    """One tool's step. `MODEL` is difftest itself, when it writes the assembly."""

    CLANG = "clang"
    MLIR = "mlir"
    OPT = "opt"
    LLC = "llc"
    ASSEMBLER = "assembler"
    MODEL = "model"

    def tool(self, assembler: str) -> str:
        names = {Stage.MLIR: "mlir-translate", Stage.ASSEMBLER: assembler, Stage.MODEL: "the model"}
        return names.get(self, self)


class Kind(StrEnum):
    ACCEPTS_ILLEGAL = "accepts-illegal"
    REJECTS_LEGAL = "rejects-legal"
    BAD_OUTPUT = "bad-output"
    """The input was legal, but the next stage refuses what this one made of it."""
    WRONG_CODE = "wrong-code"
    DIVERGENCE = "divergence"
    """A warp-wide op is left to part of the warp."""
    CRASH = "crash"
    TIMEOUT = "timeout"
