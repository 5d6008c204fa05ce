"""A closer look at a finding's smallest case: the output, the values and the pass at fault."""

import re
from contextlib import suppress
from dataclasses import replace

from difftest.engine.judge import Judge
from difftest.engine.pipeline import Pipeline
from difftest.engine.setup import Setup
from difftest.errors import DifftestError
from difftest.model.case import Case
from difftest.model.code import Module
from difftest.model.faults import Kind, Stage
from difftest.model.function import FunctionCase
from difftest.model.kernel import KernelOp
from difftest.model.probe import AnyCase, Probe, needs_catalog
from difftest.model.route import Via
from difftest.oracles import Oracle
from difftest.oracles.evidence import Complaint, Diagnosis, Evidence
from difftest.probe.compilations import Compiler
from difftest.probe.frame import function
from difftest.toolchain import passes
from difftest.toolchain.llc import Llc
from difftest.toolchain.outcome import Status
from difftest.toolchain.passes import LIST_PASSES, SELECTION

_VALUES = re.compile(r"(.*?\blane (\d+).*?) is (0x\w+), not (0x\w+)")
"""How the executors word a result that differs."""
_FAILURES = (Kind.CRASH, Kind.REJECTS_LEGAL)
_INVALID = (Kind.ACCEPTS_ILLEGAL, Kind.BAD_OUTPUT)
_MOST_OPERANDS = 12


def diagnose(
    setup: Setup, case: AnyCase, complaint: Complaint, earlier: Pipeline | None = None
) -> Diagnosis:
    """What MLIR has made of the case in an `earlier` pipeline is not asked of it again."""
    if complaint.kind is Kind.TIMEOUT:  # Each look would wait it out.
        return Diagnosis.of(complaint)
    if isinstance(case, FunctionCase):
        from difftest.engine.functions import diagnose_function  # Few runs need it.

        return diagnose_function(setup, case, complaint)
    if isinstance(case, Probe):
        return _of_probe(setup, case, complaint) if needs_catalog(case) else Diagnosis.of(complaint)
    if isinstance(case.op, KernelOp):
        from difftest.engine.kernels import KernelJudge

        return KernelJudge(setup).diagnose(case, complaint)
    if len(case.module) > 1:
        return Diagnosis.of(complaint)
    pipeline = earlier if earlier and complaint.stage is Stage.MLIR else Pipeline(setup.toolchain)
    return _of_evidence(setup, pipeline.compile([case])[0], complaint)


def _of_probe(setup: Setup, probe: Probe, complaint: Complaint) -> Diagnosis:
    assert setup.catalog is not None
    if complaint.kind in _FAILURES and complaint.stage is Stage.LLC:
        return _of_failure(setup, probe, function(setup.catalog[probe.call.name], probe.call))
    [trial] = Compiler(setup.toolchain, setup.catalog).compile([probe])
    if not trial.code:
        return Diagnosis.of(complaint)
    log = _refusal(setup, probe, trial.code) if complaint.kind in _INVALID else ""
    return Diagnosis(SELECTION if complaint.stage is Stage.LLC else None, trial.code.function, log)


def _of_evidence(setup: Setup, evidence: Evidence, complaint: Complaint) -> Diagnosis:
    case, kind, stage = evidence.case, complaint.kind, complaint.stage
    if stage in (Stage.MLIR, Stage.CLANG):
        own = evidence.outcomes[stage]
        is_converted = stage is Stage.MLIR and case.route.via is Via.CONVERT
        first_pass = "convert-nvvm-to-llvm" if is_converted else None
        log = "" if own.status is Status.ACCEPTED else own.log or own.message
        found = Diagnosis(first_pass, own.ir, log)
    elif kind in _FAILURES and evidence.ir and stage is not Stage.ASSEMBLER:
        return _of_failure(setup, case, evidence.ir)
    elif code := evidence.code:
        log = _refusal(setup, case, code) if kind in _INVALID else ""
        found = Diagnosis(_first_pass(setup, evidence, complaint), code.function, log)
    else:
        return Diagnosis.of(complaint)
    return _with_values(found, case, complaint) if kind is Kind.WRONG_CODE else found


def _refusal(setup: Setup, case: Case | Probe, code: Module) -> str:
    outcome = setup.toolchain.assemble([code], case.target, [code])[code]
    return outcome.message if outcome.status is Status.REFUSED else ""


def _of_failure(setup: Setup, case: Case | Probe, ir: str) -> Diagnosis:
    assert setup.toolchain.llc is not None
    run = setup.toolchain.llc.as_program().run(ir, case.target, case.route, setup.toolchain.timeout)
    return Diagnosis(passes.failed_in(run.stderr), log=passes.excerpt(run.stderr))


def _first_pass(setup: Setup, evidence: Evidence, complaint: Complaint) -> str | None:
    case, llc, is_opt = evidence.case, setup.toolchain.llc, complaint.stage is Stage.OPT
    if not llc or complaint.stage not in (Stage.OPT, Stage.LLC):
        return None
    if complaint.kind is Kind.ACCEPTS_ILLEGAL:  # The verifier is to refuse malformed metadata.
        return None if case.op.is_ordinary_ir and case.op.violations() else SELECTION

    def given(option: str) -> Llc:
        return (
            replace(llc, opt_options=(option,)) if is_opt else replace(llc, llc_options=(option,))
        )

    def shows(option: str) -> bool:
        oracles = (
            x for x in setup.oracles if x is not Oracle.ASSEMBLE or complaint.kind in _INVALID
        )
        limited = Setup(replace(setup.toolchain, llc=given(option)), frozenset(oracles))
        return any(x.kind is complaint.kind for x in Judge(limited).judge_as_is(case).complaints)

    timeout = setup.toolchain.timeout
    run = given(LIST_PASSES).run(evidence.ir, case.target, case.route, timeout, only_opt=is_opt)
    if not (names := passes.listed(run.stderr)):  # A wrapper may lack the option.
        return None
    if count := passes.count_until(names, shows):
        return names[count - 1] if is_opt else passes.of_llc(names[count - 1])
    return None if is_opt else SELECTION


def _with_values(found: Diagnosis, case: Case, complaint: Complaint) -> Diagnosis:
    """The value that differs, and the operands that its lane was given."""
    if not (values := _VALUES.match(complaint.detail)):
        return found
    from difftest.machine.inspection import perform  # Only now is NumPy needed.

    place, lane, actual, expected = values.groups()
    inputs: list[str] = []
    with suppress(DifftestError):
        run = perform(case)[0]
        for register in run.op.signature().inputs:
            words = run.inputs[register.name][int(lane)].reshape(-1).tolist()
            inputs.append(f"{register.name} = {' '.join(map(hex, words))}")
    return found._replace(
        inputs=inputs[:_MOST_OPERANDS],
        expected=f"{place} is {expected}",
        actual=f"{place} is {actual}",
    )
