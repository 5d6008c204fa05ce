"""Running LLVM on a module, with its library where that has the options, and else its programs."""

from __future__ import annotations

import math
import re
from dataclasses import dataclass
from functools import cache, cached_property

from difftest.errors import DifftestError
from difftest.model.route import Route
from difftest.model.target import Target, backends
from difftest.programs.conventions import Setting
from difftest.toolchain import process
from difftest.toolchain.llc import Llc
from difftest.toolchain.process import Run
from difftest.toolchain.resident import BISECT, GLOBAL_ISEL, resident
from difftest.toolchain.server import ABI_FLAG, Job
from difftest.validation.commands import Command

VERIFY = "-verify-machineinstrs"
PRINT = ("-print-after-all", "-print-module-scope")
_ALWAYS_THERE = {VERIFY, BISECT, GLOBAL_ISEL, "-global-isel-abort", ABI_FLAG[:-1], *PRINT}


@dataclass(frozen=True)
class Tools:
    llc: Llc
    opt: Llc
    """The LLVM that reads IR and runs passes. It is another, if llc is only a program."""
    timeout: float
    is_hasty: bool = False
    """Whether opt and llc get only a part of that, and endless code fewer steps in a
    reduction. A hang must then be confirmed without haste."""

    def setting(self, target: Target) -> Setting:
        """A program must suit both of them."""
        reader, llc = self.opt.major, self.llc.major
        return Setting(target, reader, llc) if reader < llc else Setting(target, llc)

    def print(self, text: str, command: Command | None = None, *options: str) -> Run:
        """The module as LLVM prints it: for the command's target, and after its passes."""
        command = command or Command("")
        options = (*(self._for_opt.get(x, x) for x in command.opt_options), *options)
        job = self._job(text, command)._replace(
            passes=command.passes, stays_ir=True, options=options
        )
        if (run := self._in_library(self.opt, job)) is not None:
            return run
        passes = [f"-passes={command.passes}"] * bool(command.passes)
        argv = [self.opt.optimizer or "opt", "-S", *command.target_flags, *passes, *options]
        return process.run(argv, text, self._patience(text, is_program=True))

    def compile(self, text: str, command: Command, *options: str) -> Run:
        options = (*command.llc_options, *options)
        if (
            run := self._in_library(self.llc, self._job(text, command)._replace(options=options))
        ) is not None:
            return run
        argv = [self.llc.path, *command.target_flags, f"-O{command.level}", *options, "-o", "-"]
        return process.run(argv, text, self._patience(text, is_program=True))

    @cached_property
    def _for_opt(self) -> dict[str, str]:
        """The options of llc that change the data layout, as the reader's release spells them."""
        spellings = (
            [backend.llc_options(Route(short=True), x.major) for x in (self.llc, self.opt)]
            for backend in backends()
        )
        return {x: y for theirs, own in spellings for x, y in zip(theirs, own, strict=True)}

    @staticmethod
    def _job(text: str, command: Command) -> Job:
        # As llc does, name the parts of the triple that are left empty.
        triple = (
            "-".join(part or "unknown" for part in command.triple.split("-"))
            if command.triple
            else ""
        )
        return Job(text, triple, command.cpu, command.features, command.level)

    def seconds_for(self, text: str) -> float:
        return self.timeout * (1 + len(text) / 50_000)

    def _patience(self, text: str, *, is_program: bool) -> float:
        """A program needs time to start, and a wrapper more."""
        hasty = self.timeout / (4 if is_program else 20) * (1 + len(text) / 10_000)
        return min(self.seconds_for(text), max(hasty, 0.5) if self.is_hasty else math.inf)

    def _in_library(self, llvm: Llc, job: Job) -> Run | None:
        """A library ignores an option that it lacks, such as those of llc's own."""
        if not llvm.library:
            return None
        names = {"-" + option.lstrip("-").partition("=")[0] for option in job.options}
        if (others := names - _ALWAYS_THERE) and (
            lacking := others - _options_of(llvm.library, self.timeout)
        ):
            if llvm.optimizer if job.stays_ir else llvm.program:
                return None
            raise DifftestError(
                f"the library of LLVM {llvm.version} has no option {min(lacking)}; "
                "use an LLVM with llc and opt"
            )
        abi = [option for option in job.options if option.startswith(ABI_FLAG)]
        job = job._replace(options=tuple(x for x in job.options if x not in abi))
        server = resident(llvm.library, *abi, task="opt" if job.stays_ir else "llc")
        return server.compile(
            job, self._patience(job.ir, is_program=False), believes_hang=self.is_hasty
        )


@cache
def _options_of(library: str, timeout: float) -> frozenset[str]:
    run = resident(library).compile(
        Job("", "", "", "", 0, stays_ir=True, options=("--help-list-hidden",)), timeout
    )
    return frozenset(re.findall(r"^ +-?(-[\w.-]+)", run.stderr, re.M))
