"""Asking clang which builtins it has, and which features it demands for them."""

import re
from collections.abc import Iterable, Sequence

from difftest.model.target import Backend, Target
from difftest.toolchain import process
from difftest.toolchain.clang import Clang, as_one_function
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

_ERROR = re.compile(r"^<stdin>:(\d+):\d+: error: (.*)", re.M)
_UNKNOWN_NAME = re.compile(r"unknown builtin|undeclared (identifier|function)")
_DEMAND = re.compile(r"needs target feature (\S+)")


class UnansweredError(Exception):
    """clang crashed, hung, or said something else than it was asked."""


class Gates:
    def __init__(self, clang: Clang, backend: Backend, timeout: float) -> None:
        self.clang, self.backend, self.timeout = clang, backend, timeout

    def lacking(self, names: Sequence[str]) -> set[str]:
        """Those that clang has for no processor."""
        head, parts = "void all(void) {", [f"(void){name};" for name in names]
        run = self._run(None, "-fsyntax-only", [head, *parts, "}"])
        errors = blame_lines(head, parts, _ERROR.findall(run.stderr))
        if run.status != bool(errors):
            raise UnansweredError(breakdown(run).message)
        return {names[i] for i, message in errors.items() if _UNKNOWN_NAME.search(message)}

    def offered(self, names: Sequence[str], target: Target) -> set[str]:
        """Those whose gates the target passes, by `__has_builtin`.

        The IR cannot say which features a processor has: it never had the read-only ones, and from
        23 on it has no default ones.
        """
        run = self._run(target, "-E", [f"answer __has_builtin({name})" for name in names])
        answers = re.findall(r"^answer (\d+)", run.stdout, re.M)
        if run.status != 0 or len(answers) != len(names):
            raise UnansweredError(breakdown(run).message)
        return {name for name, answer in zip(names, answers, strict=True) if int(answer)}

    def demands(
        self, prelude: str, calls: Iterable[Unit], target: Target | None = None
    ) -> dict[str, str]:
        """By name, the gate for which clang refuses each call, or "" if it takes it. A call that
        fails in another way is left out.

        With no target there is no feature, so clang quotes every gate.
        """

        def attempt(batch: Sequence[Unit]) -> dict[Unit, Outcome] | Outcome:
            head, parts, tail = as_one_function(prelude, batch)
            run = self._run(target, "-emit-llvm-only", [head, *parts, tail])
            if run.status == 0:
                return dict.fromkeys(batch, ACCEPTED)
            errors = blame_lines(head, parts, _ERROR.findall(run.stderr))
            refused = {batch[i]: Outcome(Status.REFUSED, text) for i, text in errors.items()}
            return refused or breakdown(run)

        found = {}
        for unit, outcome in settle(calls, attempt).items():
            if (demand := _DEMAND.search(outcome.message)) or outcome == ACCEPTED:
                found[unit.name] = demand[1] if demand else ""
        return found

    def _run(self, target: Target | None, action: str, lines: Sequence[str]) -> process.Run:
        text, time = "\n".join([*lines, ""]), allowance(self.timeout, len(lines))
        return self.clang.run(self.backend, target, [action], text, time)
