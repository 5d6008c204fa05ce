"""LLVM's code generator: the llc program, its library, or both."""

from __future__ import annotations

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache

from difftest.errors import DifftestError
from difftest.model.code import Module
from difftest.model.route import Route
from difftest.model.target import Backend, Target
from difftest.toolchain import process
from difftest.toolchain.outcome import ACCEPTED, Outcome, Status, Unit, allowance, breakdown, settle
from difftest.toolchain.process import Run
from difftest.toolchain.resident import GISEL_LIMIT, REFUSAL, resident
from difftest.toolchain.server import Job
from difftest.toolchain.tool import Tool

_UNKNOWN_NAME = re.compile(r"use of undefined value '@llvm\.|unknown intrinsic")
_OTHER_SIGNATURE = re.compile(
    r"invalid intrinsic signature|intrinsic (has incorrect|argument \d+ type|return type)", re.I
)
_INTERNAL = re.compile(r"Pseudo instruction|Illegal instruction detected|illegal \w+ to \w+ copy")
_UNKNOWN_TARGET = re.compile(r"is not a recognized (processor|feature)|does not support target")
_WARNING = re.compile(r"warning: (.*(?:metadata|\btest_|\bllvm\.(?:nvvm|amdgcn)\.).*)")
"""One that is about the input, and not about a flag or the machine."""
_BARE_DECLARATION = re.compile(r"^(?: *(;.*)\n)? *declare [^@\n]*@([\w.]+)\(.*\)$", re.M)


@dataclass(frozen=True)
class Llc(Tool):
    """`path` is the program, or the library if there is none."""

    library: str | None = None
    """Used in place of the program, being many times as fast."""
    optimizer: str | None = None
    """The opt that goes with the program."""
    disassembler: str | None = None
    """Likewise its llvm-objdump."""
    patience: float = process.DEFAULT_TIMEOUT
    """Seconds that it may take to list its processors."""
    opt_options: tuple[str, ...] = ()
    llc_options: tuple[str, ...] = ()
    """Further options for every case, such as a limit on the passes that run."""

    @property
    def program(self) -> str | None:
        return None if self.path == self.library else self.path

    def supports(self, target: Target) -> bool:
        backend = Backend.of(target)
        names = self.listed(backend)
        return names is not None and backend.is_listed(target, names, self.major)

    def listed(self, backend: Backend) -> frozenset[str] | None:
        """What it lists for -mcpu=help, or None if it lacks the back end."""
        return _listed(self.path, self.library, backend.triple, self.patience)

    def unmodelled(self, backend: Backend) -> list[Target]:
        """A target of each processor that it has, and that the model may yet gain."""
        targets = (backend.without_model(name) for name in sorted(self.listed(backend) or ()))
        return [own[0] for own in targets if own and backend.is_new(own[0])]

    def as_program(self) -> Llc:
        """The same compiler as users run it, where there is a program to run."""
        return replace(self, library=None) if self.program else self

    def run(
        self, ir: str, target: Target, route: Route, timeout: float, *, only_opt: bool = False
    ) -> Run:
        backend, cpu = Backend.of(target), str(target.arch)
        job = Job(
            ir,
            backend.triple,
            cpu,
            target.features,
            route.opt,
            f"default<O{route.opt}>" * route.passes,
            route.object,
            only_opt,
        )
        extra = backend.llc_options(route, self.major)
        if self.library and not (self.opt_options or self.llc_options):
            return resident(self.library, *extra).compile(job, timeout)
        if route.passes:
            optimized = self._optimize(job._replace(stays_ir=True), extra, timeout)
            if only_opt or optimized.status != 0 or optimized.sanitizer_report:
                return optimized
            job = job._replace(ir=optimized.stdout, passes="")
        if self.library:
            job = job._replace(options=self.llc_options)
            return resident(self.library, *extra).compile(job, timeout)
        flags = [*["-filetype=obj"] * route.object, *_flags(job), *extra, *self.llc_options]
        return process.run([self.path, *flags], job.ir, timeout)

    def _optimize(self, job: Job, extra: Sequence[str], timeout: float) -> Run:
        if self.library:
            job = job._replace(options=self.opt_options)
            return resident(self.library, *extra).compile(job, timeout)
        assert self.optimizer is not None
        argv = [self.optimizer, "-S", *_flags(job), *extra, *self.opt_options]
        return process.run(argv, job.ir, timeout)

    def lacking(self, declarations: Mapping[str, str], backend: Backend) -> set[str]:
        """Which of these intrinsics the program does not have. Each comes with its `declare`.

        llc prints the module back. An intrinsic that it has gets attributes or another name, and
        any other looks just like one that is made up. If llc fails, nothing is learnt.
        """
        made_up = f"{backend.intrinsic_prefix}difftest.made.up"
        ir = "\n".join([*declarations.values(), f"declare void @{made_up}()"])
        flags = ["-disable-verify", "-stop-before=pre-isel-intrinsic-lowering", "-o", "-"]
        run = process.run([self.path, f"-mtriple={backend.triple}", *flags], ir, self.patience)
        comments = {name: comment for comment, name in _BARE_DECLARATION.findall(run.stdout)}
        return {x for x in declarations.keys() & comments if comments[x] == comments.get(made_up)}

    @property
    def has_passes(self) -> bool:
        return bool(self.library or self.optimizer)

    def compile(
        self, units: Iterable[Unit], target: Target, route: Route, timeout: float
    ) -> dict[str, Outcome]:
        """The outcome of each unit, by name. Those that are not `alone` are compiled together."""

        def attempt(batch: Sequence[Unit]) -> dict[Unit, Outcome] | Outcome:
            ir = "\n".join(unit.text for unit in batch)
            seconds = allowance(timeout / 4 if batch[0].has_hung else timeout, len(batch))
            run = self.run(ir, target, route, seconds)
            if run.sanitizer_report:
                return breakdown(run)
            if _UNKNOWN_TARGET.search(run.stderr):
                return dict.fromkeys(batch, self._lacks(target))
            if run.status != 0:
                return _failure(run, route)
            # A warning does not name its function, so its module is narrowed down like a failure.
            warning = "".join(_WARNING.findall(run.stderr)[:1])
            if warning and len(batch) > 1:
                return ACCEPTED
            if route.object and not self.disassembler:
                return dict.fromkeys(batch, ACCEPTED)
            if route.object and (run := self._disassemble(run.stdout, target, seconds)).status != 0:
                return breakdown(run)
            return self._read(batch, run.stdout, target, warning)

        units = list(dict.fromkeys(units))
        if not self.supports(target):
            return {unit.name: self._lacks(target) for unit in units}
        if route.passes and not self.has_passes:
            missing = Outcome(Status.UNSUPPORTED, "there is no opt beside llc")
            return {unit.name: missing for unit in units}
        outcomes = settle([unit for unit in units if not unit.alone], attempt)
        for unit in units:
            if unit.alone:
                outcomes |= settle([unit], attempt)
        return {unit.name: outcome for unit, outcome in outcomes.items()}

    def optimize(self, unit: Unit, target: Target, route: Route, timeout: float) -> Outcome:
        """What opt alone makes of a unit. `compile` runs it and llc in one go, to save time."""
        run = self.run(unit.text, target, route, timeout, only_opt=True)
        if run.sanitizer_report:
            return breakdown(run)
        return ACCEPTED if run.status == 0 else _failure(run, route)

    def _disassemble(self, code: str, target: Target, timeout: float) -> Run:
        assert self.disassembler is not None
        flags = ["-d", "--no-show-raw-insn", "--no-leading-addr", f"--mattr={target.features}"]
        return process.run([self.disassembler, *flags, "-"], code, timeout)

    def _read(
        self, batch: Sequence[Unit], output: str, target: Target, warning: str
    ) -> dict[Unit, Outcome] | Outcome:
        backend = Backend.of(target)
        preamble, functions = backend.split_module(output)
        if other := backend.other_target(preamble or output, target):
            outcome = Outcome(Status.MISTARGETED, f"the output is for {other}")
            if backend.may_retarget(target, other, self.major) and not self.should_have(target):
                raised = f"llc {self.version} raises the PTX version of {target}"
                outcome = Outcome(Status.UNSUPPORTED, raised)
            return dict.fromkeys(batch, outcome)
        # What cannot be read of one function lands in the preamble, or takes the next one along.
        if len(batch) > 1 and any(unit.name not in functions for unit in batch):
            return ACCEPTED
        modules = {unit: Module(preamble, functions.get(unit.name, "")) for unit in batch}
        return {unit: Outcome(Status.ACCEPTED, warning, code=x) for unit, x in modules.items()}

    def _lacks(self, target: Target) -> Outcome:
        status = Status.UNEXPECTED if self.should_have(target) else Status.UNSUPPORTED
        return Outcome(status, f"llc {self.version} has no {target}")


def _flags(job: Job) -> list[str]:
    target = [f"-mtriple={job.triple}", f"-mcpu={job.cpu}", f"-mattr={job.features}"]
    return [*target, f"-O{job.opt}", "-o", "-"]


@cache
def _listed(path: str, library: str | None, triple: str, timeout: float) -> frozenset[str] | None:
    job = Job(";", triple, "help", "", 0)
    if library:
        run = resident(library).compile(job, timeout)
        resident(library).retire()  # LLVM prints the list only once in a process.
    else:
        run = process.run([path, *_flags(job)], job.ir, timeout)
    if run.status is None:
        raise DifftestError(f"{path} does not list its processors in time; raise --timeout")
    if re.search("unable to get target|No available targets|invalid target", run.stderr):
        return None
    return frozenset(re.findall(r"^  (\S+) +- ", run.stdout + run.stderr, re.M))


def _failure(run: Run, route: Route) -> Outcome:
    is_deliberate = run.signal in (None, "SIGABRT")
    if is_deliberate and (refusal := REFUSAL.search(run.stderr)):
        return Outcome(Status.REFUSED, refusal[1], is_fatal=True)
    if is_deliberate and route.gisel and GISEL_LIMIT.search(run.stderr):
        return Outcome(Status.UNSUPPORTED, "GlobalISel gives up on some ops")
    if is_deliberate and _UNKNOWN_NAME.search(run.stderr):
        return Outcome(Status.UNKNOWN_NAME)
    if is_deliberate and _OTHER_SIGNATURE.search(run.stderr):
        return Outcome(Status.UNEXPECTED, "llc gives an intrinsic another signature than expected")
    if run.status == 1 and re.search(r"\berror\b", run.stderr, re.I):
        message = _first_diagnostic(run.stderr)
        return Outcome(Status.REFUSED, message, is_fatal=bool(_INTERNAL.search(message)))
    return breakdown(run)


def _first_diagnostic(stderr: str) -> str:
    """The message, without the tool's name and the position that lead it."""
    lines = (line for line in stderr.splitlines() if "LLVM IR parsing error" not in line)
    return re.sub(r".*error: (.*in function .*?\): )?", "", next(lines, ""))
