"""mlir-translate, from MLIR's dialects to LLVM IR."""

from __future__ import annotations

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from difftest.toolchain import process
from difftest.toolchain.outcome import Outcome, Status, Unit, allowance, breakdown, settle
from difftest.toolchain.tool import Tool


@dataclass(frozen=True)
class MlirTranslate(Tool):
    def translate(self, units: Iterable[Unit], timeout: float) -> dict[Unit, Outcome]:
        def attempt(batch: Sequence[Unit]) -> dict[Unit, Outcome] | Outcome:
            argv = [self.path, "-mlir-to-llvmir", "-split-input-file", "-"]
            source = "\n// -----\n".join(unit.text for unit in batch)
            run = process.run(argv, source, allowance(timeout, len(batch)))
            # An error can be followed by a crash, so the status comes first.
            if run.status not in (0, 1):
                return breakdown(run)
            return _settled(batch, run.stdout, run.stderr) or _failure(run)

        return settle(units, attempt)


def _settled(batch: Sequence[Unit], stdout: str, stderr: str) -> dict[Unit, Outcome]:
    """The units that came out as modules, and those that an error points into."""
    modules = {
        name: re.sub(r"^// -----$", "", text, flags=re.M)
        for text in re.split(r"^(?=; ModuleID)", stdout, flags=re.M)
        for name in re.findall(r"^define .*@(\w+)\(", text, re.M)
    }
    errors = dict(reversed(re.findall(r"split at <stdin>:(\d+) offset .*?error: (.*)", stderr)))
    settled, line = {}, 1
    for unit in batch:
        if message := errors.get(str(line)):
            settled[unit] = _refusal(message)
        elif unit.name in modules:
            settled[unit] = Outcome(Status.ACCEPTED, ir=modules[unit.name])
        line += unit.text.count("\n") + (1 if line == 1 else 2)
    return settled


def _failure(run: process.Run) -> Outcome:
    error = re.search(r"error: (.*)", run.stderr)
    if error:
        return _refusal(error[1])
    if run.status == 1 and run.stderr and "LLVM ERROR" not in run.stderr:
        return Outcome(Status.INVALID_OUTPUT, run.stderr.splitlines()[0])  # LLVM's verifier.
    return breakdown(run)


def _refusal(message: str) -> Outcome:
    is_unknown = re.search(r"custom op '.*' is unknown", message)
    return Outcome(Status.UNKNOWN_NAME if is_unknown else Status.REFUSED, message)
