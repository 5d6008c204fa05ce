"""What the trials prove. Whatever would also fit a sound compiler is left to `suspicions.py`."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from difftest.model.code import Module
from difftest.model.faults import Kind, Stage
from difftest.model.probe import Call, Probe, family_of, words_of
from difftest.model.words import listing
from difftest.oracles.evidence import Complaint, without_path
from difftest.oracles.judgement import UNEXPLAINED, Judgement, Result, undecided, unsupported
from difftest.probe import guesses
from difftest.probe.compilations import Compiler, Trial
from difftest.probe.listing import Line
from difftest.toolchain.outcome import Outcome, Status
from difftest.toolchain.prologue import has_line

_OFF_TARGET = re.compile(
    r"requires (\.target|PTX ISA)|not supported (on|starting|for \.target)|requires a GPU feature"
    r"|not available on this GPU|not valid for this GPU|requires wavesize"
)
"""How the assemblers say that an instruction exists, but not here."""
_OFF_RANGE = re.compile(r"unexpected value|out of range")
PROLOGUE = "prologue"
"""The topic of a fault that every function has, whatever it calls."""
UNLISTED = "llc does not know some of the intrinsics that its LLVM lists"


class _Question(NamedTuple):
    """A complaint that stands if the assembler takes a module."""

    complaint: Complaint
    module: Module


class Verdicts:
    """It draws on all the trials of the compiler, to know what a call becomes on other targets."""

    def __init__(self, compiler: Compiler) -> None:
        self.compiler = compiler
        self.witnesses: dict[Call, dict[str, Trial]] = {}
        for trial in compiler.trials.values():
            if trial.is_approved and trial.listing.is_direct:
                known = self.witnesses.setdefault(trial.probe.call, {})
                known.setdefault(trial.listing.work[0].mnemonic, trial)

    def judge(self, trials: Sequence[Trial], *, thorough: bool = False) -> dict[Probe, Judgement]:
        questions = {trial.probe: list(self._questions(trial)) for trial in trials}
        asked = [(x.module, probe.target) for probe, some in questions.items() for x in some]
        answers = self.compiler.ask(asked, thorough=thorough)
        return {
            trial.probe: self._verdict(
                trial,
                [(x, answers[x.module, trial.probe.target]) for x in questions[trial.probe]],
            )
            for trial in trials
        }

    def _verdict(self, trial: Trial, answers: Sequence[tuple[_Question, Outcome]]) -> Judgement:
        upheld = [x.complaint for x, answer in answers if answer.status is Status.ACCEPTED]
        if complaints := (*self._complaints(trial), *upheld[:1], *self._of_prologue(trial)):
            return Judgement(Result.FAILED, complaints[0], others=complaints[1:])
        outcomes = [trial.compiled, trial.assembled, *(answer for _, answer in answers)]
        for outcome in filter(None, outcomes):
            if outcome.status is Status.UNKNOWN_NAME:
                error = None if trial.probe.call.types else UNLISTED
                return unsupported("llc does not have the intrinsic")._replace(error=error)
            if outcome.status is Status.MISTARGETED:
                return undecided(f"llc ignores the target: {outcome.message}")
            # A guess at an overload may well have another signature.
            if outcome.status in (Status.UNSUPPORTED, Status.UNEXPECTED):
                return unsupported(outcome.message)
        if trial.works or answers:
            return Judgement(Result.PASSED)
        if trial.code:
            return unsupported("the assembler refuses a guessed operand")
        return unsupported(UNEXPLAINED)

    def _complaints(self, trial: Trial) -> Iterator[Complaint]:
        probe, assembled = trial.probe, trial.assembled
        declaration = self.compiler.catalog[probe.call.name]
        guessed = guesses.guessed_part(declaration, probe.call)
        if trial.is_broken:
            yield _breakdown(trial.compiled, declaration.family, guessed, Stage.LLC)
        main = trial.listing.main
        if line := trial.unreachable:
            detail = f"`{line}` is never reached"
            yield _against_llc(trial, Kind.WRONG_CODE, "unreachable", detail)
        if trial.works and (hazard := trial.hazard):
            yield _against_llc(trial, Kind.BAD_OUTPUT, hazard.partition(" needs ")[0], hazard)
        if trial.works and trial.dropped:
            yield _dropped(trial)
        if assembled and assembled.status in (Status.CRASHED, Status.TIMED_OUT):
            yield _breakdown(assembled, _topic(trial), "", Stage.ASSEMBLER)
        elif assembled and assembled.status is Status.REFUSED:
            detail = f"{declaration.backend.assembler} refuses the output ({assembled.message})"
            if _OFF_TARGET.search(assembled.message) and guessed != guesses.IMMEDIATE:
                yield _against_llc(trial, Kind.ACCEPTS_ILLEGAL, "target", detail)
            elif guessed == guesses.IMMEDIATE or (not guessed and _OFF_RANGE.search(detail)):
                yield _against_llc(trial, Kind.ACCEPTS_ILLEGAL, "immediate", detail)
            elif guessed != guesses.OPERAND:
                cause = f"{guessed} {_gist(assembled.message)}"
                yield _against_llc(trial, Kind.BAD_OUTPUT, cause, detail)
        elif (
            main and trial.listing.whole_warp.match(main.mnemonic) and not declaration.is_convergent
        ):
            detail = f"{main.mnemonic} needs the whole warp, and the intrinsic is not convergent"
            yield Complaint(Kind.DIVERGENCE, Stage.OPT, "", detail, topic=_topic(trial))

    def _of_prologue(self, trial: Trial) -> Iterator[Complaint]:
        for line, message in self.compiler.refused_lines(trial.probe.target).items():
            if trial.code and has_line(trial.code.function, line):
                detail = f"{trial.declaration.backend.assembler} refuses the output ({message})"
                yield Complaint(Kind.BAD_OUTPUT, Stage.LLC, line, detail, topic=PROLOGUE)

    def _questions(self, trial: Trial) -> Iterator[_Question]:
        probe = trial.probe
        if trial.is_approved and trial.code and len(trial.listing.work) == 1:
            [line] = trial.listing.work
            others = (line._replace(mnemonic=x) for x in self._respellings(probe.call.name, line))
            for other in filter(trial.listing.is_named_after, others):
                wanted = other.mnemonic
                detail = f"it prints {line.mnemonic}, and the name spells {wanted}"
                complaint = _against_llc(trial, Kind.WRONG_CODE, "", detail, wanted)
                yield _Question(complaint, trial.listing.alone(other, trial.code, probe.target))
        elif trial.compiled.status is Status.REFUSED or trial.is_aborted:
            for witness in self.witnesses.get(probe.call, {}).values():
                if witness.code and _can_speak_for(witness.probe, probe):
                    [line] = witness.listing.work
                    detail = f"the assembler takes {line.mnemonic} there"
                    complaint = _against_llc(witness, Kind.REJECTS_LEGAL, "", detail, line.mnemonic)
                    yield _Question(
                        complaint, witness.listing.alone(line, witness.code, probe.target)
                    )

    def _respellings(self, name: str, line: Line) -> Iterator[str]:
        """Where the instruction has the word of a sibling intrinsic in place of this one's."""
        words = words_of(name)
        prefix = name.removesuffix(".".join(words))
        strangers = [word for word in line.words if word not in words]
        for index, word in enumerate(words):
            for other in strangers if word.lower() not in line.mnemonic.lower() else ():
                sibling = prefix + ".".join([*words[:index], other, *words[index + 1 :]])
                if sibling in self.compiler.catalog:
                    pattern = rf"(?<=[._:]){re.escape(other)}(?![^._:])"
                    if (changed := re.sub(pattern, word, line.mnemonic, count=1)) != line.mnemonic:
                        yield changed


def _can_speak_for(witness: Probe, probe: Probe) -> bool:
    """A lane mask or a fragment has another type in a wave of another size."""
    return probe.target.lanes == witness.target.lanes or not probe.call.types


def _against_llc(trial: Trial, kind: Kind, cause: str, detail: str, wanted: str = "") -> Complaint:
    return Complaint(kind, Stage.LLC, cause, detail, topic=_topic(trial), wanted=wanted)


def _dropped(trial: Trial) -> Complaint:
    names = listing([f"arg{number}" for number in trial.dropped])
    detail = f"`{trial.listing.summary}` has no operand of its own for {names}"
    complaint = _against_llc(trial, Kind.WRONG_CODE, "argument", detail)
    return complaint._replace(code="\n".join(map(str, trial.listing.lines)))


def _breakdown(outcome: Outcome, topic: str, guessed: str, stage: Stage) -> Complaint:
    kind = Kind.CRASH if outcome.status is Status.CRASHED else Kind.TIMEOUT
    # Without assertions, one fault may end in any signal.
    cause = f"{guessed} {_gist(without_path(outcome.message).partition(': ')[2])}"
    return Complaint(kind, stage, cause, outcome.message, topic=topic)


def _topic(trial: Trial) -> str:
    if not (main := trial.listing.main):
        return family_of(trial.probe.call.name)
    return "-".join(main.words[: trial.listing.topic_words])


def _gist(message: str) -> str:
    """A tool's message without names, numbers and the line that it quotes."""
    return re.sub(r"'.*'|\d+|: [a-z]+_.*", "", message)
