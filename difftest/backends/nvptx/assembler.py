"""NVIDIA's assembler."""

from __future__ import annotations

import re
import sys
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from difftest.backends.nvptx.backend import NVPTX
from difftest.backends.nvptx.targets import PtxTarget
from difftest.errors import DifftestError
from difftest.model.code import Module
from difftest.toolchain import process
from difftest.toolchain.assembler import Assembler
from difftest.toolchain.clang import Clang
from difftest.toolchain.llc import Llc
from difftest.toolchain.outcome import (
    ACCEPTED,
    Outcome,
    Status,
    allowance,
    blame_lines,
    breakdown,
    settle,
)
from difftest.toolchain.programs import Programs, find_program, first_line, numbers, on_path

# Only a line of the input counts: others lie in the source that ptxas has built in.
_ERROR = re.compile(r"^ptxas (?:.*_stdin, line (\d+); |.*; )?(?:error|fatal) *: (.*)", re.M)
_OUT_OF_ROOM = re.compile(
    "uses too much|[Ee]xceeds|more than|Unsupported .version|does not support .target"
)
"""Refusals for which the input or the choice of target is to blame, and not the compiler."""
_FEW = 50
"""Below this, starting ptxas twice costs more than a quick check can save."""


@dataclass(frozen=True)
class Ptxas(Assembler):
    backend = NVPTX

    archs: frozenset[str]
    newest_ptx: int
    only_checks: bool = False
    """Whether it generates no code for a whole file."""

    @classmethod
    def find(
        cls, programs: Programs, named: str | None, llc: Llc | None, clang: Clang | None
    ) -> Ptxas | None:
        identify = partial(cls._identify, programs)
        if named is not None:
            return identify(find_program("ptxas", named))
        sites = (Path(site) for site in sys.path if site)
        wheels = [str(x) for site in sites for x in sorted(site.glob("nvidia/*/bin/ptxas"))]
        found = programs.usable("ptxas", identify, [*wheels, *on_path("ptxas")[:1]])
        return max(found, key=lambda ptxas: numbers(ptxas.version), default=None)

    @classmethod
    def _identify(cls, programs: Programs, program: str) -> Ptxas:
        version = programs.identify("ptxas", program, r"\bV").version
        archs = re.findall(r"'(sm_\w+)'", programs.ask(program, "--help"))
        answer = programs.ask(program, "-", ".version 99.9\n")
        if not (newest := re.search(r"current version is '(\d+)\.(\d)'", answer)):
            raise DifftestError(f"{program} cannot assemble ({first_line(answer)}); mend that")
        return cls(program, version, frozenset(archs), int(newest[1] + newest[2]))

    def for_programs(self) -> Ptxas:
        return replace(self, only_checks=True)

    def arch_for(self, target: PtxTarget) -> str | None:
        """What to pass as -arch. `.target` decides legality, so a dropped one needs no match."""
        arch = target.arch
        if target.ptx > self.newest_ptx:
            return None
        heirs = [str(arch), str(arch.successor), *(["sm_75"] if arch.sm < 75 else [])]
        return next((heir for heir in heirs if heir in self.archs), None)

    def assemble(
        self,
        modules: Iterable[Module],
        thorough: Iterable[Module],
        target: PtxTarget,
        timeout: float,
    ) -> dict[Module, Outcome]:
        """A mere check is eight times as quick, but misses late errors and crashes."""
        arch = self.arch_for(target)
        if arch is None:
            unsupported = Outcome(Status.UNSUPPORTED, f"ptxas {self.version} has no {target}")
            return dict.fromkeys(modules, unsupported)
        check = partial(self._attempt, arch.replace("sm_", "compute_"), timeout)
        modules, thorough = list(modules), list(thorough)
        if len(modules) == len(thorough) and len(modules) < _FEW:
            return settle(modules, partial(self._attempt, arch, timeout))
        outcomes = settle(modules, check)
        passed = [module for module in thorough if outcomes[module] == ACCEPTED]
        return outcomes | settle(passed, partial(self._attempt, arch, timeout))

    def assemble_file(self, text: str, triple: str, target: PtxTarget, timeout: float) -> Outcome:
        header = re.search(r"\.version (\d+)\.(\d)", text)
        arch = self.arch_for(target._replace(ptx=int(header[1] + header[2])) if header else target)
        if arch is None or ".address_size 64" not in text:
            return Outcome(Status.UNSUPPORTED, f"ptxas {self.version} does not have the target")
        arch = arch.replace("sm_", "compute_") if self.only_checks else arch
        run = process.run(
            [self.path, f"-arch={arch}", "-O0", "-c", "-o", "/dev/null", "-"], text, timeout
        )
        errors = _ERROR.findall(run.stdout + run.stderr)
        if run.status == 0 or run.status is None or run.signal or not errors:
            return ACCEPTED if run.status == 0 else breakdown(run)
        line, message = errors[0]
        if _OUT_OF_ROOM.search(message):
            return Outcome(Status.UNSUPPORTED, f"ptxas says: {message}")
        source = "".join(text.split("\n")[int(line or 0) - 1 : int(line or 0)])
        return Outcome(
            Status.REFUSED, f"{message}: {' '.join(source.split())}" if source else message
        )

    def _attempt(
        self, arch: str, timeout: float, batch: Sequence[Module]
    ) -> dict[Module, Outcome] | Outcome:
        # A function was compiled for its own preamble, so only those that agree on it may mix.
        batch = [module for module in batch if module.preamble == batch[0].preamble]
        # One program on two routes gives two functions of one name. The other waits its turn.
        batch = list({module.function.partition("(")[0]: module for module in batch}.values())
        parts = [batch[0].preamble, *(module.function for module in batch)]
        # Without -c, a function that no kernel calls gets only the early checks.
        argv = [self.path, f"-arch={arch}", "-c", "-o", "/dev/null", "-"]
        run = process.run(argv, "\n".join(parts) + "\n", allowance(timeout, len(batch)))
        if run.status == 0:
            return dict.fromkeys(batch, ACCEPTED)
        errors = _ERROR.findall(run.stdout + run.stderr)
        if run.status is None or run.signal or not errors:
            return breakdown(run)
        if "Internal compiler error" in errors[0][1]:
            return Outcome(Status.CRASHED, errors[0][1])

        lines = blame_lines(parts[0], parts[1:], errors)
        blamed = {batch[i]: Outcome(Status.REFUSED, message) for i, message in lines.items()}
        return blamed or Outcome(Status.REFUSED, errors[0][1])
