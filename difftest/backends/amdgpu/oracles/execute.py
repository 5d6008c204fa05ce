"""Does interpreting the AMDGCN give the reference result?"""

import re
from collections.abc import Iterator, Sequence

from difftest.backends.amdgpu.assembly import Statement, instructions, mnemonics
from difftest.backends.amdgpu.evaluation import evaluate
from difftest.backends.amdgpu.harness import differences, enter
from difftest.backends.amdgpu.interpreter.launch import run_text
from difftest.backends.amdgpu.interpreter.terms import term
from difftest.backends.amdgpu.op import Bank, Field, Instruction
from difftest.backends.amdgpu.oracles import convergence, expansion
from difftest.backends.amdgpu.oracles.trial import Trial, hold, trace
from difftest.machine.errors import UndefinedError, UnsupportedError
from difftest.machine.semantics import semantics
from difftest.model.context import PLAIN, Source
from difftest.oracles.evidence import Complaint, Evidence, Gap, Opinion, generalize, together


def judge(evidence: Evidence) -> Opinion:
    if not evidence.case.is_legal:
        return expansion.judge(evidence, _compute)
    opinion = hold(evidence, _compute)
    # A wrong result is only the symptom, if part of the wave has missed the op.
    if isinstance(opinion, Complaint) and isinstance(
        cause := convergence.judge(evidence), Complaint
    ):
        return cause
    return opinion


def _compute(trial: Trial) -> Opinion:
    if semantics(trial.op) is None:
        return _follow(trial, f"no reference result for these {trial.op.family.name} ops")
    try:
        expected = evaluate(trial.program, trial.target)
    except UndefinedError as error:
        return _follow(trial, f"the ISA gives no result: {generalize(str(error))}")
    wave = enter(trial.program, trial.target, expected)
    try:
        run_text(trial.function, wave)
    except UndefinedError as trap:
        cause = re.sub(rf"\b[vs]_\w+|{trial.target.isa}", "_", str(trap))
        return trial.complaint(generalize(cause), str(trap))
    found = differences(trial.program, wave, expected, expected.results)
    if not found:
        return True
    own = _own(trial)
    missing = "".join(f", without {way.mnemonic}" for way in trial.ways[:1])
    source = f", after `{own[0][0]}`" if own else missing
    wrong = [trial.complaint(_cause(own), difference + source) for difference in found]
    return together([*wrong, *_around(trial)])


def _around(trial: Trial) -> list[Complaint]:
    """What is wrong besides what the op's instruction computes from the context's operands."""
    if not all(way.is_exact for way in trial.ways):
        return []
    try:
        occurrences, _, differences = trace(trial)
    except UnsupportedError:
        return []
    varied = {"", *dict(trial.program.context.sources)}
    found = [
        x[:2]
        for occurrence in occurrences
        for x in occurrence.mismatches
        if x.operand not in varied
    ]
    found += [("result", f"{x}, whatever the op computes") for x in differences if occurrences]
    return [trial.complaint(*mismatch) for mismatch in found]


def _own(trial: Trial) -> list[tuple[Statement, Instruction]]:
    """The instructions that may be the op's, each with the model's of that mnemonic."""
    ways = {way.mnemonic: way for way in reversed(trial.ways)}
    return [(x, ways[x.mnemonic]) for x in instructions(trial.function) if x.mnemonic in ways]


def _cause(own: Sequence[tuple[Statement, Instruction]]) -> str:
    """What sets the op's instruction apart from the model's."""
    marks = {mark for pair in own for mark in _departures(*pair)}
    return " ".join(["result", *sorted(marks)]) if own else "result without the instruction"


def _departures(statement: Statement, way: Instruction) -> Iterator[str]:
    for modifier in set(statement.modifiers) ^ set(way.words):
        yield re.sub(r"(_lo|_hi)?(:.*)?$", "", modifier)
    for text, field in zip(statement.operands, way.fields, strict=False):
        if isinstance(field, Field):
            operand = term(text)
            marks = {
                "neg": operand.is_negated,
                "abs": operand.is_absolute,
                "constant": operand.bank is None,
                "sgpr": operand.bank is Bank.SCALAR and field.bank is not Bank.SCALAR,
            }
            yield from (name for name, is_present in marks.items() if is_present)


def _follow(trial: Trial, reason: str) -> Opinion:
    """Without a reference, the op must get its operands, and its results must reach their slots.

    But a compiler that can see into the operands may know a better way to the same result.
    """
    limit = Gap(reason, is_known_limit=True)
    context, emitted = trial.program.context, mnemonics(trial.function)
    present = [way for way in trial.ways if way.mnemonic in emitted]
    if context == PLAIN or not present or not all(way.is_exact for way in present):
        return limit
    try:
        occurrences, _, differences = trace(trial)
    except UndefinedError:  # It is the context that has no result.
        return limit
    found = [x[:2] for occurrence in occurrences for x in occurrence.mismatches]
    if not occurrences or (found and not _has_opaque_operands(trial)):
        return limit
    found += [("result", difference) for difference in differences]
    return together([trial.complaint(*mismatch) for mismatch in found])


def _has_opaque_operands(trial: Trial) -> bool:
    """The upper half of a word is not opaque: SDWA or op_sel may select it."""
    narrow = {x.name for x in trial.op.signature().inputs if x.type.bits % 32}
    return all(
        isinstance(x, Source) and x.keeps_value and not (x is Source.UPPER and name in narrow)
        for name, x in trial.program.context.sources
    )
