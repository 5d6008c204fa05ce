"""What is odd, but may be meant: an alias, a default, an operand that the hardware ignores."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping, Sequence
from enum import StrEnum
from hashlib import sha256
from typing import NamedTuple

from difftest.model.probe import Call, Probe
from difftest.probe import frame, guesses
from difftest.probe.compilations import Trial
from difftest.probe.intrinsics.declaration import Declaration
from difftest.probe.prober import Prober
from difftest.toolchain.outcome import Status


class Doubt(StrEnum):
    SAME_CODE = "different intrinsics print the same code"
    IDLE_IMMEDIATE = "an immediate makes no difference"
    IDLE_OPERAND = "an operand never reaches the instruction"
    ORDER = "the operands are not in the order of the arguments"
    NO_CODE = "there is no instruction"
    NOT_CONVERGENT = "lanes act together, and the intrinsic is not convergent"
    FATAL_ERROR = "llc refuses with an internal error"
    CONSTANT = "the assembler refuses a constant operand"


class Suspicion(NamedTuple):
    doubt: Doubt
    probe: Probe
    detail: str = ""


def suspect(declaration: Declaration, base: Call, trials: Sequence[Trial]) -> Iterator[Suspicion]:
    """`trials` are those of one intrinsic. Each doubt is raised once."""
    found: dict[Doubt, Suspicion] = {}
    for suspicion in (*_of_refusals(declaration, trials), *_of_code(declaration, base, trials)):
        found.setdefault(suspicion.doubt, suspicion)
    yield from found.values()


def _of_refusals(declaration: Declaration, trials: Sequence[Trial]) -> Iterator[Suspicion]:
    is_usable = any(trial.works for trial in trials)
    for trial in trials:
        guessed = guesses.guessed_part(declaration, trial.probe.call)
        if trial.is_aborted or _is_internal(trial):
            if guessed not in (guesses.IMMEDIATE, guesses.TYPE):
                yield Suspicion(Doubt.FATAL_ERROR, trial.probe, trial.compiled.message)
        elif is_usable and guessed == guesses.OPERAND and trial.assembled and not trial.works:
            yield Suspicion(Doubt.CONSTANT, trial.probe, trial.assembled.message)


def _is_internal(trial: Trial) -> bool:
    outcome = trial.compiled
    return outcome.status is Status.REFUSED and "illegal" in outcome.message.lower()


def _of_code(declaration: Declaration, base: Call, trials: Sequence[Trial]) -> Iterator[Suspicion]:
    working = {trial.probe: trial for trial in trials if trial.works}
    plain = [trial for trial in working.values() if trial.probe.call == base]
    if not plain:
        return
    probe, main = plain[0].probe, plain[0].listing.main
    if not any(trial.listing.main for trial in working.values()):
        yield Suspicion(Doubt.NO_CODE, probe)
        return
    if main and plain[0].listing.cross_lane.match(main.mnemonic) and not declaration.is_convergent:
        yield Suspicion(Doubt.NOT_CONVERGENT, probe, main.mnemonic)
    if declaration.family in Prober.of(declaration.backend).imaging:
        for trial in working.values():
            order, call = trial.listing.trace.order, trial.probe.call
            if order != sorted(order) and guesses.has_plain_types(declaration, call):
                yield Suspicion(Doubt.ORDER, trial.probe, trial.listing.summary)
    idle = _idle_arguments(base, working)
    immediates = [n for n in idle if declaration.parameters[n].is_immediate]
    operands = [n for n in idle if n not in immediates]
    if plain[0].listing.arguments_read is not None:  # The code says so, under any immediate.
        read = {n for trial in working.values() for n in trial.listing.arguments_read or ()}
        operands = [n for n in frame.variables(declaration) if n not in read]
    elif plain[0].listing.is_direct and plain[0].listing.trace.order:
        traces = (trial.listing.trace for trial in working.values())
        operands = sorted(
            {*frame.variables(declaration)}.intersection(*(x.homeless for x in traces))
        )
    operands = [n for n in operands if n not in plain[0].dropped]  # That is a finding.
    for doubt, numbers in ((Doubt.IDLE_IMMEDIATE, immediates), (Doubt.IDLE_OPERAND, operands)):
        if numbers:
            yield Suspicion(doubt, probe, ", ".join(f"arg{number}" for number in numbers))


def _idle_arguments(base: Call, working: Mapping[Probe, Trial]) -> list[int]:
    """Those that were changed, and never changed the code."""
    has_effect: dict[int, bool] = {}
    for (call, target), trial in working.items():
        control = working.get(Probe(base, target))
        if control and call._replace(constants=base.constants) == base:
            for number, _ in {*call.constants} ^ {*base.constants}:
                differs = _text(trial) != _text(control)
                has_effect[number] = has_effect.get(number, False) or differs
    return sorted(number for number, effect in has_effect.items() if not effect)


def _text(trial: Trial) -> str:
    text = "\n".join(map(str, trial.listing.lines))
    return re.sub(r"test_\w+?(?=_param_\d+\b)", "", text)


def fingerprint(declaration: Declaration, trial: Trial) -> str:
    """The same for two calls that a caller could not tell apart on this target."""
    facts = declaration.signature, trial.probe.call.options, trial.probe.target, _text(trial)
    return sha256(repr(facts).encode()).hexdigest()
