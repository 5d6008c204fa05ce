"""MLIR's tools: mlir-opt for passes, and mlir-translate for LLVM IR."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import cache, partial

from difftest.errors import DifftestError
from difftest.toolchain import process
from difftest.toolchain.ir import each_alone
from difftest.toolchain.outcome import (
    Outcome,
    Status,
    Unit,
    allowance,
    breakdown,
    is_unexplained,
    settle,
)
from difftest.toolchain.tool import Tool

CONVERT = ("-convert-nvvm-to-llvm",)
OPTIMIZE = (
    *("-cse", "-canonicalize", "-loop-invariant-code-motion"),
    *("-convert-scf-to-cf", "-convert-arith-to-llvm", "-convert-cf-to-llvm", *CONVERT),
)
"""The passes that go by an op's effects, and then those that lower what is left."""
_SPLIT = "\n// -----\n"
# This chunk draws one error. On stderr, which a crash does not lose, it parts one unit's messages
# from the next's.
_MARKER = "@"
_MARK = re.compile(r"^.*error: @ identifier expected.*\n(?:@\n *\^\n)?", re.M)
_HELP_SECONDS = 60
_PER_MODULE = 32
_GPU_MODULE = re.compile(r"^( *)gpu\.module .*\{\n((?:.*\n)*?)\1\}", re.M)
_UNKNOWN_OP = re.compile(r"custom op '.*' is unknown|unregistered operation")


@dataclass(frozen=True)
class MlirTranslate(Tool):
    optimizer: str | None = None
    """The mlir-opt that goes with it."""

    def lower(
        self, passes: Sequence[str], units: Iterable[Unit], timeout: float
    ) -> dict[Unit, Outcome]:
        """Run mlir-opt with these passes, if there are any, and translate what comes of it."""
        if not passes:
            return _in_shared_modules(partial(self._translate, timeout=timeout), units)
        if not self.optimizer:
            missing = Outcome(Status.UNSUPPORTED, "there is no mlir-opt beside mlir-translate")
            return dict.fromkeys(units, missing)
        step = partial(self._optimize, [self.optimizer, *passes], timeout=timeout)
        return _in_shared_modules(step, units)

    def reads(self, text: str, timeout: float) -> bool:
        """Whether mlir-opt parses and verifies it."""
        assert self.optimizer is not None
        return process.run([self.optimizer, "-"], text, timeout).status == 0

    def has_pass(self, option: str) -> bool:
        assert self.optimizer is not None
        return f" -{option} " in _help(self.optimizer)

    def _translate(self, units: Iterable[Unit], timeout: float) -> dict[Unit, Outcome]:
        return _run([self.path, "-mlir-to-llvmir"], r"^(?=; ModuleID)", units, timeout)

    def _optimize(
        self, argv: list[str], units: Iterable[Unit], timeout: float
    ) -> dict[Unit, Outcome]:
        outcomes = _run(argv, r"^// -----$", units, timeout)
        converted = {
            u: u._replace(text=device_code(x.ir).strip()) for u, x in outcomes.items() if x.ir
        }
        translated = self._translate(converted.values(), timeout)
        return outcomes | {unit: translated[result] for unit, result in converted.items()}


@cache
def _help(program: str) -> str:
    run = process.run([program, "--help"], "", _HELP_SECONDS)
    if run.status is None:
        raise DifftestError(f"{program} --help gives no answer; check that it runs")
    return run.stdout


def device_code(text: str) -> str:
    """mlir-translate passes over a gpu.module, and what lies around one is the host's."""
    kernels = "".join(match[2] for match in _GPU_MODULE.finditer(text))
    return "".join(re.findall(r"(?m)^[#!].*\n", text)) + kernels if kernels else text


def _in_shared_modules(
    step: Callable[[Iterable[Unit]], dict[Unit, Outcome]], units: Iterable[Unit]
) -> dict[Unit, Outcome]:
    """MLIR loads its dialects anew for each module, which takes ten times as long as a function.

    The units of a module that is not accepted are tried again, each in its own.
    """
    units = list(dict.fromkeys(units))
    sociable = list({unit.name: unit for unit in units if not unit.alone}.values())
    groups = (sociable[i : i + _PER_MODULE] for i in range(0, len(sociable), _PER_MODULE))
    modules = {Unit(g[0].name, "\n".join(x.text for x in g)): g for g in groups if len(g) > 1}
    taken = {unit.name for members in modules.values() for unit in members}
    # Starting the tool takes as long as thirty modules, so the others go in the same run.
    others = [unit for unit in units if unit.name not in taken]
    first = step([*others, *modules])
    outcomes = {unit: first[unit] for unit in others}
    for module, members in modules.items():
        if (outcome := first[module]).status is Status.ACCEPTED:
            alone = each_alone(outcome.ir)
            outcomes |= {x: outcome._replace(ir=alone.get(x.name, "")) for x in members}
    outcomes |= step(unit for unit in units if unit not in outcomes)
    for module, members in modules.items():
        if is_unexplained(first[module], (outcomes[unit] for unit in members)):
            outcomes[members[0]] = first[module]
    return outcomes


def _run(argv: list[str], start: str, units: Iterable[Unit], timeout: float) -> dict[Unit, Outcome]:
    """`start` matches where the output for one unit begins."""
    lost: list[Unit] = []

    def attempt(batch: Sequence[Unit]) -> dict[Unit, Outcome] | Outcome:
        source = _SPLIT.join(text for unit in batch for text in (unit.text, _MARKER))
        if len(batch) == 1:
            source = batch[0].text
        run = process.run([*argv, "-split-input-file", "-"], source, allowance(timeout, len(batch)))
        if run.sanitizer_report:
            return breakdown(run)
        *finished, rest = _MARK.split(run.stderr) if len(batch) > 1 else (run.stderr, "")
        has_ended = run.status in (0, 1) and "LLVM ERROR" not in run.stderr
        if len(batch) == 1 and not has_ended:
            return breakdown(run)
        if run.status is None or (len(finished) < len(batch)) == has_ended:
            return breakdown(run)

        outputs = {
            name: text
            for text in (x.replace(_SPLIT, "\n\n") for x in re.split(start, run.stdout, flags=re.M))
            for name in re.findall(r"^ *(?:define|llvm\.func) .*?@(\w+)\(", text, re.M)
        }
        settled = {}
        for unit, messages in zip(batch, finished, strict=False):
            settled[unit] = _outcome(messages, outputs.get(unit.name, ""))
            if not has_ended and settled[unit].status is Status.ACCEPTED:
                lost.append(unit)  # Its output may have died in a buffer.
        if not has_ended:
            settled[batch[len(finished)]] = breakdown(run._replace(stderr=rest))
        return settled

    outcomes = settle(units, attempt)
    while lost:
        again, lost[:] = lost[:], []
        outcomes |= settle(again, attempt)
    return outcomes


def _outcome(messages: str, output: str) -> Outcome:
    if error := re.search(r"error: (.*)", messages):
        is_unknown = _UNKNOWN_OP.search(error[1])
        return Outcome(Status.UNKNOWN_NAME if is_unknown else Status.REFUSED, error[1])
    if messages.strip() and not output and "warning: " not in messages:
        return Outcome(Status.INVALID_OUTPUT, messages.strip().splitlines()[0])  # LLVM's verifier.
    return Outcome(Status.ACCEPTED, ir=output)
