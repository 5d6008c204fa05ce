"""clang's front end and optimizer, from OpenCL C to LLVM IR."""

from __future__ import annotations

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import partial

from difftest.model.target import Backend, Target
from difftest.toolchain import ir, process
from difftest.toolchain.outcome import (
    ACCEPTED,
    Outcome,
    Status,
    Unit,
    allowance,
    blame_lines,
    breakdown,
    settle,
)
from difftest.toolchain.tool import Tool

_ERROR = re.compile(r"^(?:<stdin>:(\d+):\d+: )?(?:fatal )?error: (.*)", re.M)
_UNKNOWN_NAME = re.compile(r"unknown builtin|undeclared (identifier|function) '__builtin")
_UNKNOWN_TARGET = re.compile(r"unknown target CPU|invalid target ID")


@dataclass(frozen=True)
class Clang(Tool):
    def compile(
        self, prelude: str, units: Iterable[Unit], target: Target, opt: int, timeout: float
    ) -> dict[Unit, Outcome]:
        """The outcome of each function. Its IR needs nothing else of its module."""
        attempt = partial(self._attempt, prelude, target, timeout)
        screened = settle(units, partial(attempt, None))
        sound = (unit for unit, outcome in screened.items() if outcome == ACCEPTED)
        return screened | settle(sound, partial(attempt, opt))

    def _attempt(
        self,
        prelude: str,
        target: Target,
        timeout: float,
        opt: int | None,
        batch: Sequence[Unit],
    ) -> dict[Unit, Outcome] | Outcome:
        """With no `opt`, only look for errors.

        clang reports missing features in just the first function that has any. So for that, the
        bodies become blocks of one.
        """
        head, parts, tail = prelude, [unit.text for unit in batch], ""
        output = ["-emit-llvm", f"-O{opt}", "-o", "-"]
        if opt is None:
            head, tail = f"{prelude}\nvoid all(global char *io) {{", "}"
            parts, output = [part[part.index("{") :] for part in parts], ["-emit-llvm-only"]
        argv = [self.path, "-cc1", *clang_flags(target), *output, "-ferror-limit", "0"]
        argv += ["-fno-caret-diagnostics", "-x", "cl", "-"]
        run = process.run(argv, "\n".join([head, *parts, tail]), allowance(timeout, len(batch)))
        if run.sanitizer_report:
            return breakdown(run)
        if run.status == 0:
            functions = ir.standalone_functions(run.stdout)
            return {x: Outcome(Status.ACCEPTED, ir=functions.get(x.name, "")) for x in batch}
        if _UNKNOWN_TARGET.search(run.stderr):
            status = Status.UNEXPECTED if self.should_have(target) else Status.UNSUPPORTED
            return dict.fromkeys(batch, Outcome(status, f"clang {self.version} has no {target}"))
        errors = _ERROR.findall(run.stderr)
        if run.status != 1 or not errors:
            return breakdown(run)
        blamed = {batch[i]: _refusal(text) for i, text in blame_lines(head, parts, errors).items()}
        return blamed or _refusal(errors[0][1])


def _refusal(message: str) -> Outcome:
    return Outcome(
        Status.UNKNOWN_NAME if _UNKNOWN_NAME.search(message) else Status.REFUSED, message
    )


def clang_flags(target: Target) -> list[str]:
    """Those of `clang -cc1`."""
    features = ["-target-feature", target.features] if target.features else []
    triple = Backend.of(target).triple
    return ["-cl-std=CL2.0", "-triple", triple, "-target-cpu", str(target.arch), *features]
