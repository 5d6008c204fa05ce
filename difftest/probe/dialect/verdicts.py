"""What the forms of an op prove. A failure that a wrong guess would explain proves nothing."""

from __future__ import annotations

import re
from collections.abc import Iterator

from difftest.model.faults import Kind, Stage
from difftest.model.probe import Usage
from difftest.model.vocabulary import words_in
from difftest.oracles.evidence import Complaint, generalize
from difftest.oracles.judgement import Judgement, Result, undecided, unsupported
from difftest.probe.dialect import effects, frame
from difftest.probe.dialect.constraints import ABSENT, PRESENT
from difftest.probe.dialect.definitions import Definition
from difftest.probe.dialect.survey import Survey, Trial, neighbours
from difftest.probe.intrinsics.declaration import Declaration
from difftest.toolchain.outcome import Status

_OUR_SYNTAX = re.compile(
    r"failed to parse|unknown attribute|invalid properties|^expected (\W|attribute)"
)
"""What MLIR's parser says, and not an op's verifier."""
_BREAKDOWNS = {
    Status.CRASHED: Kind.CRASH,
    Status.TIMED_OUT: Kind.TIMEOUT,
    Status.INVALID_OUTPUT: Kind.BAD_OUTPUT,
}
NO_TARGET = "no target"
VOID = Judgement(Result.VOID)


def of_usage(survey: Survey, trial: Trial) -> Judgement:
    """The op once by itself is the control."""
    call, once = trial.call, survey.trials[trial.call._replace(usage=Usage.ONCE)].lowered
    if trial.lowered.status is Status.UNSUPPORTED:
        return unsupported(trial.lowered.message)
    if trial.lowered.status in _BREAKDOWNS:
        return _failed(trial, _breakdown(trial))
    if once.status is Status.UNKNOWN_NAME:
        return unsupported(f"mlir-opt does not have {call.name}")
    if once.status is Status.REFUSED or trial.lowered.status is Status.REFUSED:
        return _stale(trial)
    if call.usage is Usage.ONCE or not once.ir:
        return VOID
    return _failed(trial, *effects.judge(call, once.ir, trial.lowered.ir))


def of_form(
    survey: Survey,
    trial: Trial,
    definition: Definition,
    namesake: Declaration | None,
    *,
    is_everywhere: bool,
) -> Judgement:
    """`is_everywhere` says that the survey had all targets to choose from."""
    lowered, guesses = trial.lowered, definition.guesses(trial.call)
    if lowered.status is Status.UNSUPPORTED:
        return unsupported(lowered.message)
    if lowered.status is Status.UNKNOWN_NAME:
        return undecided(f"mlir-translate lacks {definition.name}, which its .td files define")
    if lowered.status is Status.REFUSED:
        return _stale(trial) if _OUR_SYNTAX.search(lowered.message) else VOID
    if lowered.status in _BREAKDOWNS:
        valid = (x for x in survey.forms_of(definition.name) if x.lowered.ir)
        proven = [definition.guessed_types(x.call) for x in valid]
        types = definition.guessed_types(trial.call)
        is_bad_guess = types and proven and types not in proven
        return VOID if is_bad_guess else _failed(trial, _breakdown(trial))
    complaints = [*_ignored_operands(trial), *_of_attributes(survey, trial, definition)]
    complaints += _of_name(trial, namesake) if namesake else ()
    if trial.refusal and not trial.home and is_everywhere and not guesses:
        detail = f"no target takes the output ({trial.refusal})"
        complaints.append(
            Complaint(Kind.BAD_OUTPUT, Stage.MLIR, f"{definition.name} {NO_TARGET}", detail)
        )
    is_tried = trial.home or (not trial.refusal and definition.name in survey.bases)
    return _failed(trial, *complaints) if complaints or is_tried else VOID


def _failed(trial: Trial, *complaints: Complaint) -> Judgement:
    """Or passed, if there is no complaint."""
    own = [complaint._replace(topic=trial.call.family) for complaint in complaints]
    return Judgement(Result.FAILED, own[0], others=(*own[1:],)) if own else Judgement(Result.PASSED)


def _stale(trial: Trial) -> Judgement:
    what = f"what difftest writes for {trial.call.name} ({generalize(trial.lowered.message)})"
    return undecided(f"MLIR refuses {what}: has its syntax changed?")


def _breakdown(trial: Trial) -> Complaint:
    """A release build may do anything after llvm_unreachable, so a signal is no cause."""
    kind, message = _BREAKDOWNS[trial.lowered.status], trial.lowered.message
    if kind is not Kind.BAD_OUTPUT:
        return Complaint(kind, Stage.MLIR, trial.call.name, message)
    cause = generalize(message).replace("-N", "N")
    return Complaint(kind, Stage.MLIR, cause, f"the IR is invalid: {message}")


def _wrong(trial: Trial, part: str, detail: str) -> Complaint:
    cause = f"{trial.call.name} {part}"
    return Complaint(Kind.WRONG_CODE, Stage.MLIR, cause, detail, trial.function)


def _ignored_operands(trial: Trial) -> Iterator[Complaint]:
    for number, name in enumerate(frame.variables(trial.op)):
        if not re.search(rf"%{number}\b", _without_idle_constraints(trial.body)):
            part = name.partition(".")[0]
            yield _wrong(trial, part, f"the output does not use the operand {part}")


def _without_idle_constraints(body: str) -> str:
    """Inline assembly uses only the arguments that its text names, or that are tied to a result."""

    def used(call: re.Match[str]) -> str:
        codes, named = call[2].split(","), {*map(int, re.findall(r"\$\{?(\d+)", call[1]))}
        inputs = [(i, code) for i, code in enumerate(codes) if code[:1] not in "=~"]
        values = zip(inputs, call[3].split(", "), strict=False)
        return " ".join(value for (i, code), value in values if i in named or code.isdigit())

    return re.sub(r'asm [a-z ]*"(.*)", "(.*)"\((.*)\)', used, body)


def _of_attributes(survey: Survey, trial: Trial, definition: Definition) -> Iterator[Complaint]:
    """An attribute that is left out may well mean one of its values."""
    labels = definition.labels(trial.call)
    for part, call in neighbours(definition, trial.call):
        other = survey.trials.get(call)
        own, theirs = labels[part], definition.labels(call)[part]
        if not (other and other.function) or own == ABSENT or (theirs == ABSENT and own != PRESENT):
            continue
        if other.body == trial.body and own not in part.labels[: part.labels.index(theirs)]:
            detail = f"the output is the same as with {part.name} = {theirs}"
            yield _wrong(trial, part.name, detail)
        elif part.template.startswith("#") and _is_exchanged(trial, own, other, theirs):
            detail = f"the output has {theirs} where {part.name} is {own}"
            yield _wrong(trial, part.name, detail)


def _is_exchanged(trial: Trial, own: str, other: Trial, theirs: str) -> bool:
    """Whether what sets its output apart from the other's spells the other's value, not its own."""
    words = {*words_in(trial.body)}
    extra = words - {*words_in(other.body)}
    return {*words_in(theirs)} <= extra and words.isdisjoint(words_in(own))


def _of_name(trial: Trial, namesake: Declaration) -> Iterator[Complaint]:
    """An op that is named after an intrinsic calls that, or one whose name says more."""
    called = re.findall(r"@(llvm\.[\w.]+)\(", trial.body)
    own = [x for x in called if x.startswith(namesake.backend.intrinsic_prefix)]
    if own and not any(re.match(".*".join(words_in(namesake.name)), x, re.I) for x in own):
        yield _wrong(trial, "name", f"it calls {own[0]}, and not {namesake.name}")
