"""clang's front end and optimizer, from OpenCL C or CUDA to LLVM IR."""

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
_UNKNOWN_NAME = re.compile(r"unknown builtin|undeclared (identifier|function) '__")
_UNKNOWN_TARGET = re.compile(r"unknown target CPU|invalid target ID")
_DIALECTS = {".cl": "cl", ".cu": "cuda"}


@dataclass(frozen=True)
class Clang(Tool):
    def should_have(self, target: Target) -> bool:
        is_known = Backend.of(target).is_known_to_clang(target, self.major - self.is_snapshot)
        return is_known and super().should_have(target)

    def run(
        self,
        backend: Backend,
        target: Target | None,
        options: Sequence[str],
        text: str,
        time: float,
    ) -> process.Run:
        """With no target there is no feature."""
        argv = [self.path, "-cc1", *backend.clang_options(target), *options, "-ferror-limit", "0"]
        argv += ["-fno-caret-diagnostics", "-fno-spell-checking", "-x", _DIALECTS[backend.c_suffix]]
        return process.run([*argv, "-"], text, time)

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
        """With no `opt`, only look for errors."""
        head, parts, tail = prelude, [unit.text for unit in batch], ""
        output = ["-emit-llvm", f"-O{opt}", "-o", "-"]
        if opt is None:
            (head, parts, tail), output = as_one_function(prelude, batch), ["-emit-llvm-only"]
        text, time = "\n".join([head, *parts, tail]), allowance(timeout, len(batch))
        run = self.run(Backend.of(target), target, output, text, time)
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


def as_one_function(prelude: str, units: Sequence[Unit]) -> tuple[str, list[str], str]:
    """Its head, a block for each of the units, which have the same parameters, and its end.

    clang reports missing features in just the first function that has any.
    """
    split = [unit.text.partition("{") for unit in units]
    return f"{prelude}\n{split[0][0]}{{", [f"{{{body}" for _, _, body in split], "}"


def _refusal(message: str) -> Outcome:
    return Outcome(
        Status.UNKNOWN_NAME if _UNKNOWN_NAME.search(message) else Status.REFUSED, message
    )
