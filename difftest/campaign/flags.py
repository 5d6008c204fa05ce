"""What the command line says of a run. `cli/options.py` declares each."""

from pathlib import Path
from typing import TypedDict

from difftest.model.target import TargetFlags


class ToolFlags(TypedDict):
    llvm: tuple[str, ...]
    llc: str | None
    mlir_translate: str | None
    clang: str | None
    ptxas: str | None
    timeout: float


class ResultFlags(TypedDict):
    json: Path | None
    junit: Path | None
    baseline: Path | None
    update_baseline: bool
    verbose: bool


class RunFlags(TargetFlags, ToolFlags, ResultFlags):
    families: tuple[str, ...]
    languages: tuple[str, ...]
    oracles: tuple[str, ...]
    out: Path
    shard: str
    jobs: int | None


class FocusFlags(RunFlags):
    globs: tuple[str, ...]
    patch: Path | None


class LaunchFlags(TargetFlags, ToolFlags):
    functions: tuple[str, ...]
    passes: str | None
    llc_arguments: tuple[str, ...]
    grid: str | None
    block: str | None
    shared: int | None
    arguments: tuple[str, ...]
    seed: int


class VerifyFlags(LaunchFlags):
    out: Path
    json: Path | None
    junit: Path | None
    jobs: int | None


class DiffFlags(TargetFlags):
    families: tuple[str, ...]
    globs: tuple[str, ...]
    ptxas: str | None
    timeout: float
    out: Path
    json: Path | None
    markdown: Path | None
    fail_on_change: bool
    jobs: int | None
