"""Judging the cases that are whole kernels in MLIR: they are converted, compiled and launched."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from dataclasses import replace

import numpy as np

from difftest.dialects.kernel import DialectOp, Kernel
from difftest.engine.functions import diagnosis_of, tools_for
from difftest.engine.setup import Setup
from difftest.ir import kernel as ir
from difftest.ir.module import Module
from difftest.ir.trial import Subject
from difftest.machine.errors import UndefinedError, UnsupportedError
from difftest.model.case import Case, Program
from difftest.model.code import UnreadableError
from difftest.model.faults import Kind, Stage
from difftest.model.kernel import CANONICALIZE
from difftest.model.route import Language
from difftest.oracles import Oracle
from difftest.oracles.evidence import Complaint, Diagnosis, generalize
from difftest.oracles.judgement import Judgement, Result, undecided, unsupported
from difftest.toolchain.outcome import Outcome, Status, Unit
from difftest.validation.blame import first_pass
from difftest.validation.commands import Command
from difftest.validation.execution import execute
from difftest.validation.faults import Fault, of_failure
from difftest.validation.judge import Differs, Output, Passed, Undecided, Verdict
from difftest.validation.launches import Launcher
from difftest.validation.validator import Validator

_KINDS = {
    Status.CRASHED: Kind.CRASH,
    Status.TIMED_OUT: Kind.TIMEOUT,
    Status.REFUSED: Kind.REJECTS_LEGAL,
    Status.UNKNOWN_NAME: Kind.REJECTS_LEGAL,
    Status.INVALID_OUTPUT: Kind.BAD_OUTPUT,
}


class _Comparison(Launcher):
    """The kernel's own reference takes the place of that of the IR."""

    def __init__(self, kernel: Kernel) -> None:
        self._kernel = kernel

    @np.errstate(all="ignore")
    def judge(self, subject: Subject, output: Output) -> Verdict:
        try:
            launch = ir.Kernel(subject, self._kernel.request)
            run = launch.evaluate(output) if isinstance(output, Module) else execute(launch, output)
        except (UnsupportedError, UnreadableError) as error:
            return Undecided(f"difftest lacks {error}")
        except UndefinedError as error:
            return Differs(str(error))
        for position, array in self._kernel.arrays.items():
            buffer = launch.arguments[position].buffer
            assert buffer is not None
            if difference := array.difference(run.memory.pages.data[buffer.cells]):
                return Differs(*difference)
        return Passed(self._kernel.threads)


class _Trial:
    """One case, from the IR that MLIR has made of it. `fault` is the first that it shows."""

    def __init__(self, validator: Validator, text: str, name: str, passes: str) -> None:
        self.validator, self.name, self.passes = validator, f"@{name}", passes
        self.inputs: dict[Stage, Module] = {}
        self.verdict: Verdict | None = None
        self.fault = self._prepare(text) or self._examine()

    def _prepare(self, text: str) -> Fault | None:
        tools, command = self.validator.tools, self.validator.command
        if (run := tools.print(text, command.target_only)).status != 0:
            reason = run.stderr.partition("\n")[0].rpartition("error: ")[2]
            return Fault(Kind.BAD_OUTPUT, Stage.MLIR, f"LLVM says {reason}")
        if self.passes:
            self.inputs[Stage.OPT] = Module(run.stdout)
            if (run := tools.print(run.stdout, command._replace(passes=self.passes))).status != 0:
                self.verdict, faults, *_ = of_failure(run, Stage.OPT)
                return faults[0] if faults else None
        self.inputs[Stage.LLC] = Module(run.stdout)
        return None

    def _examine(self) -> Fault | None:
        """MLIR answers for IR that llc has no way to compile."""
        if Stage.LLC not in self.inputs:
            return None
        found = self.validator.examine(self.inputs[Stage.LLC], [self.name])[self.name]
        self.verdict, fault = found.verdict, next(iter(found.faults), None)
        if isinstance(self.verdict, Undecided) and self.verdict.reason.startswith("llc refuses"):
            return Fault(Kind.BAD_OUTPUT, Stage.MLIR, self.verdict.reason)
        if fault and not fault.difference:
            return fault
        return self._wrong_ir(fault.difference if fault else None) or fault

    def _wrong_ir(self, seen: Differs | None) -> Fault | None:
        """For a difference that is `seen` in the code, the first IR that does not pass answers.

        Even if the code is right, MLIR's IR may be wrong, as when a flag makes a value poison.
        """
        writers = (Stage.MLIR, Stage.OPT) if seen else (Stage.MLIR,)
        for writer, module in zip(writers, self.inputs.values(), strict=False):
            verdict = self.validator.judge(module, self.name, Stage.OPT, module)
            own = verdict if isinstance(verdict, Differs) else None
            is_sure = own and (own.actual or "poison" in own.place)
            if is_sure or (seen and not isinstance(verdict, Passed)):
                telling = own if own and own.actual and not (seen and seen.actual) else seen or own
                return Fault(Kind.WRONG_CODE, writer, "", telling, module.entities[self.name])
        return None

    @property
    def command(self) -> Command:
        """The part of its route that has the fault."""
        is_opt = self.fault and self.fault.stage is Stage.OPT
        command = self.validator.command
        return command._replace(passes=self.passes, stays_ir=True) if is_opt else command

    def first_pass(self, fault: Fault) -> str | None:
        validator = replace(self.validator, command=self.command)
        return first_pass(validator, self.inputs[fault.stage], self.name, fault)


class KernelJudge:
    def __init__(self, setup: Setup) -> None:
        self.setup, self.tools, self.mlir = setup, tools_for(setup), setup.toolchain.mlir
        self.release = setup.release(Language.MLIR)

    def judge(self, cases: Sequence[Case], thorough: Collection[Case]) -> dict[Case, Judgement]:
        """The `thorough` ones are also assembled."""
        found = {x: unsupported(why) for x in cases if (why := self._obstacle(x))}
        for case in [x for x in cases if x not in found]:
            if lacking := self._lacking(_op(case).passes(case.target)):
                found[case] = undecided(f"mlir-opt has no {lacking}: has it been renamed?")
        kernels = {x: self._kernel(x) for x in cases if x not in found}
        for case, (name, outcome) in self._lower(kernels).items():
            kernel = kernels[case]
            if outcome.status is Status.ACCEPTED:
                trial = self._trial(case, kernel, name, outcome, is_thorough=case in thorough)
                found[case] = _judgement(case, trial)._replace(subjects=kernel.subjects)
            else:
                found[case] = self._failure(case, outcome)
        return found

    def diagnose(self, case: Case, complaint: Complaint) -> Diagnosis:
        kernel, found = self._kernel(case), Diagnosis.of(complaint)
        [(name, outcome)] = self._lower({case: kernel}).values()
        if complaint.stage is Stage.MLIR:
            log = outcome.log or outcome.message
            found = found._replace(first_pass=self._conversion_at_fault(case), log=log)
        if outcome.status is not Status.ACCEPTED:
            return found
        trial = self._trial(case, kernel, name, outcome, is_thorough=True)
        if not (fault := trial.fault):
            return found
        if (wrong := fault.difference) and wrong.actual:
            found = found._replace(
                expected=f"{wrong.place} is {wrong.expected}",
                actual=f"{wrong.place} is {wrong.actual}",
            )
        if fault.stage not in trial.inputs:
            return found
        if fault.kind is Kind.WRONG_CODE:
            return found._replace(first_pass=trial.first_pass(fault))
        text = trial.inputs[fault.stage].text
        return diagnosis_of(trial.validator.tools, trial.command, text, complaint)

    def _conversion_at_fault(self, case: Case) -> str:
        op = _op(case)
        plain = replace(case, program=case.program._replace(op=replace(op, canonical=False)))
        is_canonical = op.canonical and not self.judge([plain], ())[plain].complaint
        return CANONICALIZE if is_canonical else op.conversion

    def _obstacle(self, case: Case) -> str | None:
        op = _op(case)
        if not case.is_legal:
            return f"only the legal forms of {op.name} are tried, and {case.violations[0].message}"
        if not (self.mlir and self.mlir.optimizer and self.tools):
            return "a kernel in MLIR needs mlir-opt, and an LLVM with its library or with opt"
        if Oracle.EXECUTE not in self.setup.oracles:
            return "a kernel in MLIR needs the execute oracle"
        if op.since(case.target) > self.release:
            return f"MLIR {self.release} does not have these {op.family.name} ops"
        # Only some builds have the passes of MLIR's own tests, and a wrapper may have none at all.
        lacking = self._lacking([f"-{x}" for x in (CANONICALIZE, *op.rewrites(case.target))])
        return lacking and f"mlir-opt was built without {lacking}"

    def _lacking(self, passes: Sequence[str]) -> str | None:
        assert self.mlir is not None
        names = (option.partition("=")[0] for option in passes)
        return next((name for name in names if not self.mlir.has_pass(name)), None)

    def _kernel(self, case: Case) -> Kernel:
        return _op(case).kernel(case.target, self.release, case.program.seed)

    def _lower(self, kernels: dict[Case, Kernel]) -> dict[Case, tuple[str, Outcome]]:
        """Each with the name of its function."""
        groups: dict[tuple[str, ...], dict[Case, Unit]] = {}
        for number, (case, kernel) in enumerate(kernels.items()):
            unit = Unit(name := f"test_{number}", kernel.text(name), alone=True)
            groups.setdefault((*_op(case).passes(case.target),), {})[case] = unit
        found: dict[Case, tuple[str, Outcome]] = {}
        for passes, units in groups.items():
            assert self.mlir is not None
            outcomes = self.mlir.lower(passes, units.values(), self.setup.toolchain.timeout)
            found |= {case: (unit.name, outcomes[unit]) for case, unit in units.items()}
        return found

    def _trial(
        self, case: Case, kernel: Kernel, name: str, lowered: Outcome, *, is_thorough: bool
    ) -> _Trial:
        assert self.tools is not None
        backend, route = case.op.backend, case.route
        command = Command.for_target(case.target)._replace(
            level=route.opt,
            llc_options=(*backend.llc_options(route, self.tools.llc.major),),
        )
        assembles = is_thorough and Oracle.ASSEMBLE in self.setup.oracles
        validator = Validator(
            self.tools,
            self.setup.toolchain.assembler(backend) if assembles else None,
            command,
            verifies=False,
            checks_prologue=False,
            launcher=_Comparison(kernel),
        )
        return _Trial(validator, lowered.ir, name, f"default<O{route.opt}>" * route.passes)

    def _failure(self, case: Case, outcome: Outcome) -> Judgement:
        op, kind = _op(case), _KINDS[outcome.status]
        if kind is Kind.REJECTS_LEGAL and not self._reads(self._control(case)):
            what = f"the simplest {op.name}: has its syntax changed? It says {outcome.message}"
            return undecided(f"MLIR refuses even {what}")
        detail = outcome.message or "it does not know the op"
        cause = f"{op.name} {generalize(detail)}"
        return Judgement(Result.FAILED, Complaint(kind, Stage.MLIR, cause, detail, is_proven=True))

    def _control(self, case: Case) -> Case:
        """The simplest legal case of the same MLIR op."""
        alike = (x for x in case.op.family.ops if x.mnemonic(case.target) == _op(case).name)
        controls = (replace(case, program=Program(op)) for op in alike)
        return next(x for x in controls if not self._obstacle(x))

    def _reads(self, case: Case) -> bool:
        assert self.mlir is not None
        return self.mlir.reads(self._kernel(case).text("test"), self.setup.toolchain.timeout)


def _op(case: Case) -> DialectOp:
    assert isinstance(case.op, DialectOp)
    return case.op


def _judgement(case: Case, trial: _Trial) -> Judgement:
    if fault := trial.fault:
        detail, difference = fault.message, fault.difference
        if difference:
            values = f" is {difference.actual}, not {difference.expected}"
            detail = difference.place + values * bool(difference.actual)
        cause = f"{_op(case).name} {fault.gist}"
        complaint = Complaint(fault.kind, fault.stage, cause, detail, fault.listing, is_proven=True)
        return Judgement(Result.FAILED, complaint, was_executed=bool(difference))
    if isinstance(verdict := trial.verdict, Undecided):
        return undecided(f"{case.family}: {verdict.reason}")
    return Judgement(Result.PASSED, was_executed=True, matched_reference=True)
