"""Does each compiler accept just what the model allows?"""

import re
from collections.abc import Iterator

from difftest.backends.nvptx.assembly import parse_body, parse_mnemonic
from difftest.model.availability import ARCH_RULE
from difftest.model.case import Case
from difftest.model.context import PLAIN
from difftest.model.faults import Kind, Stage
from difftest.model.route import Via
from difftest.oracles.builtins import builtin_verdict
from difftest.oracles.evidence import Complaint, Evidence, Gap, Opinion
from difftest.oracles.verdict import gate, translation_verdict
from difftest.toolchain.outcome import Outcome, Status


def judge(evidence: Evidence) -> Opinion:
    case = evidence.case
    if Stage.CLANG in evidence.outcomes:
        return builtin_verdict(evidence, _lacking)
    if translation := evidence.outcomes.get(Stage.MLIR):
        if case.route.via is Via.VERIFY:
            return _target_rule(case, translation, evidence.control)
        if (opinion := translation_verdict(case, translation)) is not None:
            return opinion
        if not case.is_legal and evidence.has_inline_asm:
            return Gap("no compiler checks inline PTX against the target", is_foreseen=True)
    outcome = evidence.outcomes.get(Stage.LLC)
    return _code_generation(case, outcome) if outcome else False


def _lacking(evidence: Evidence) -> Iterator[str]:
    case, code = evidence.case, evidence.code
    assert code is not None
    opcode, modifiers = parse_mnemonic(case.op.mnemonic(case.target))
    # The letter of a type is up to llc.
    wanted = {re.sub(r"^[bsu](?=\d+$)", "", x) for x in modifiers}
    for statement in parse_body(code.function):
        own = {re.sub(r"^[bsu](?=\d+$)", "", x) for x in statement.modifiers}
        if statement.opcode == opcode and wanted <= own:
            yield statement.mnemonic


def _target_rule(case: Case, outcome: Outcome, on_oldest: Outcome | None) -> Opinion:
    """MLIR has at most one rule for an op, whatever its attributes. That one must be right."""
    if outcome.status is Status.REFUSED:
        if not case.is_legal:
            return True
        return Complaint(Kind.REJECTS_LEGAL, Stage.MLIR, "target rule", outcome.message)
    if case.is_legal:
        return True
    general = next(iter(case.op.requirements())).violations(case.target)
    wrong_arch = [violation for violation in general if violation.rule == ARCH_RULE]
    if wrong_arch and on_oldest and on_oldest.status is Status.REFUSED:
        return Complaint(Kind.ACCEPTS_ILLEGAL, Stage.MLIR, "target rule", wrong_arch[0].message)
    return Gap("MLIR has no target rule that covers this", is_foreseen=True)


def _code_generation(case: Case, outcome: Outcome) -> Opinion:
    if outcome.status is Status.REFUSED:
        if not case.is_legal:
            return True
        return Complaint(Kind.REJECTS_LEGAL, Stage.LLC, gate(case), outcome.message)
    if not case.is_legal:
        return Complaint(Kind.ACCEPTS_ILLEGAL, Stage.LLC, gate(case), case.violations[0].message)
    if bool(outcome.message) in case.op.warnings:
        return True
    if outcome.message:
        return Complaint(Kind.REJECTS_LEGAL, Stage.LLC, "warning", f"warning: {outcome.message}")
    if case.program.context != PLAIN or case.route.passes:
        return True  # A pass that merges or removes the access takes its metadata along.
    detail = "its metadata means nothing to the back end, which should warn"
    return Complaint(Kind.ACCEPTS_ILLEGAL, Stage.LLC, "warning", detail)
