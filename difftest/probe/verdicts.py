"""What the trials prove. Whatever would also fit a sound compiler is left to `suspicions.py`."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from difftest.campaign.judgement import Result
from difftest.model.assembly import Module
from difftest.model.faults import Kind, Stage
from difftest.model.gfx import GfxTarget
from difftest.model.target import Backend
from difftest.oracles.evidence import without_path
from difftest.probe import guesses
from difftest.probe.bench import Bench, Trial
from difftest.probe.call import Call, Probe
from difftest.probe.intrinsics.declaration import family_of, words_of
from difftest.probe.listing import Line, alone
from difftest.toolchain.outcome import Outcome, Status

_OFF_TARGET = re.compile(
    r"requires (\.target|PTX ISA)|not supported (on|starting|for \.target)|requires a GPU feature"
    r"|not available on this GPU|not valid for this GPU|requires wavesize"
)
"""How the assemblers say that an instruction exists, but not here."""
_OFF_RANGE = re.compile(r"unexpected value|out of range")
_WHOLE_WARP = re.compile(r".*\.aligned\b|v_(wmma|swmmac|mfma|smfmac)_")
UNLISTED = "llc does not know some of the intrinsics that its LLVM lists"
_UNEXPLAINED = "llc refuses the call, and there is no one instruction to ask the assembler about"


class Complaint(NamedTuple):
    probe: Probe
    kind: Kind
    topic: str
    """The opcode, or the family of intrinsics."""
    cause: str
    """What tells it from other complaints of this kind and topic."""
    detail: str
    wanted: str = ""
    """The mnemonic that llc should have printed, if that is known."""
    stage: Stage = Stage.LLC


class Verdict(NamedTuple):
    result: Result
    complaints: tuple[Complaint, ...] = ()
    gap: str = ""
    error: str = ""
    """Why it has no verdict, if that should not have happened."""

    def clears(self, kind: str) -> bool:
        """Whether a fault of this kind is gone. To refuse the call mends most."""
        is_mended = self.gap == _UNEXPLAINED and kind not in (Kind.REJECTS_LEGAL, Kind.WRONG_CODE)
        return self.result is Result.PASSED or is_mended


class _Question(NamedTuple):
    """A complaint that stands if the assembler takes a module."""

    complaint: Complaint
    module: Module


class Judge:
    """It draws on all that is on the bench, to know what a call becomes on other targets."""

    def __init__(self, bench: Bench) -> None:
        self.bench = bench
        self.witnesses: dict[Call, dict[str, Trial]] = {}
        for trial in bench.trials.values():
            if trial.is_approved and trial.listing.is_direct:
                known = self.witnesses.setdefault(trial.probe.call, {})
                known.setdefault(trial.listing.work[0].mnemonic, trial)

    def judge(self, trials: Sequence[Trial], *, thorough: bool = False) -> dict[Probe, Verdict]:
        questions = {trial.probe: list(self._questions(trial)) for trial in trials}
        asked = [(x.module, probe.target) for probe, some in questions.items() for x in some]
        answers = self.bench.ask(asked, thorough=thorough)
        return {
            trial.probe: self._verdict(
                trial,
                [(x, answers[x.module, trial.probe.target]) for x in questions[trial.probe]],
            )
            for trial in trials
        }

    def _verdict(self, trial: Trial, answers: Sequence[tuple[_Question, Outcome]]) -> Verdict:
        upheld = [x.complaint for x, answer in answers if answer.status is Status.ACCEPTED]
        if complaints := (*self._complaints(trial), *upheld[:1]):
            return Verdict(Result.FAILED, complaints)
        outcomes = [trial.compiled, trial.assembled, *(answer for _, answer in answers)]
        for outcome in filter(None, outcomes):
            if outcome.status is Status.UNKNOWN_NAME:
                error = "" if trial.probe.call.types else UNLISTED
                return Verdict(Result.UNSUPPORTED, (), "llc does not have the intrinsic", error)
            if outcome.status is Status.MISTARGETED:
                return Verdict(
                    Result.UNSUPPORTED, error=f"llc ignores the target: {outcome.message}"
                )
            # A guess at an overload may well have another signature.
            if outcome.status in (Status.UNSUPPORTED, Status.UNEXPECTED):
                return Verdict(Result.UNSUPPORTED, gap=outcome.message)
        if trial.works or answers:
            return Verdict(Result.PASSED)
        if trial.code:
            return Verdict(Result.UNSUPPORTED, gap="the assembler refuses a guessed operand")
        return Verdict(Result.UNSUPPORTED, gap=_UNEXPLAINED)

    def _complaints(self, trial: Trial) -> Iterator[Complaint]:
        probe, assembled = trial.probe, trial.assembled
        declaration = self.bench.catalog[probe.call.name]
        guessed = guesses.guessed_part(declaration, probe.call)
        if trial.is_broken:
            yield _breakdown(probe, trial.compiled, declaration.family, guessed, Stage.LLC)
        main = trial.listing.main
        if line := trial.unreachable:
            detail = f"`{line}` is never reached"
            yield Complaint(probe, Kind.WRONG_CODE, _topic(trial), "unreachable", detail)
        if assembled and assembled.status in (Status.CRASHED, Status.TIMED_OUT):
            yield _breakdown(probe, assembled, _topic(trial), "", Stage.ASSEMBLER)
        elif assembled and assembled.status is Status.REFUSED:
            tool = "ptxas" if declaration.backend is Backend.NVPTX else "llvm-mc"
            detail = f"{tool} refuses the output ({assembled.message})"
            if _OFF_TARGET.search(assembled.message) and guessed != guesses.IMMEDIATE:
                yield Complaint(probe, Kind.ACCEPTS_ILLEGAL, _topic(trial), "target", detail)
            elif guessed == guesses.IMMEDIATE or (not guessed and _OFF_RANGE.search(detail)):
                yield Complaint(probe, Kind.ACCEPTS_ILLEGAL, _topic(trial), "immediate", detail)
            elif guessed != guesses.OPERAND:
                cause = f"{guessed} {_gist(assembled.message)}"
                yield Complaint(probe, Kind.BAD_OUTPUT, _topic(trial), cause, detail)
        elif main and _WHOLE_WARP.match(main.mnemonic) and not declaration.is_convergent:
            detail = f"{main.mnemonic} needs the whole warp, and the intrinsic is not convergent"
            yield Complaint(probe, Kind.DIVERGENCE, _topic(trial), "", detail, stage=Stage.OPT)

    def _questions(self, trial: Trial) -> Iterator[_Question]:
        probe = trial.probe
        if trial.is_approved and trial.code and len(trial.listing.work) == 1:
            [line] = trial.listing.work
            others = (line._replace(mnemonic=x) for x in self._respellings(probe.call.name, line))
            for other in filter(trial.listing.is_named_after, others):
                wanted = other.mnemonic
                detail = f"it prints {line.mnemonic}, and the name spells {wanted}"
                complaint = Complaint(probe, Kind.WRONG_CODE, _topic(trial), "", detail, wanted)
                yield _Question(complaint, alone(other, trial.code, probe.target))
        elif trial.compiled.status is Status.REFUSED or trial.is_aborted:
            for witness in self.witnesses.get(probe.call, {}).values():
                if witness.code and _can_speak_for(witness.probe, probe):
                    [line] = witness.listing.work
                    detail = f"the assembler takes {line.mnemonic} there"
                    kind, topic = Kind.REJECTS_LEGAL, _topic(witness)
                    complaint = Complaint(probe, kind, topic, "", detail, line.mnemonic)
                    yield _Question(complaint, alone(line, witness.code, probe.target))

    def _respellings(self, name: str, line: Line) -> Iterator[str]:
        """Where the instruction has the word of a sibling intrinsic in place of this one's."""
        words = words_of(name)
        prefix = name.removesuffix(".".join(words))
        strangers = [word for word in line.words if word not in words]
        for index, word in enumerate(words):
            for other in strangers if word.lower() not in line.mnemonic.lower() else ():
                sibling = prefix + ".".join([*words[:index], other, *words[index + 1 :]])
                if sibling in self.bench.catalog:
                    pattern = rf"(?<=[._:]){re.escape(other)}(?![^._:])"
                    if (changed := re.sub(pattern, word, line.mnemonic, count=1)) != line.mnemonic:
                        yield changed


def _can_speak_for(witness: Probe, probe: Probe) -> bool:
    """A lane mask or a fragment has another type in a wave of another size."""
    here, there = probe.target, witness.target
    return not (isinstance(here, GfxTarget) and isinstance(there, GfxTarget)) or (
        here.wave == there.wave or not probe.call.types
    )


def _breakdown(probe: Probe, outcome: Outcome, topic: str, guessed: str, stage: Stage) -> Complaint:
    kind = Kind.CRASH if outcome.status is Status.CRASHED else Kind.TIMEOUT
    # Without assertions, one fault may end in any signal.
    cause = f"{guessed} {_gist(without_path(outcome.message).partition(': ')[2])}"
    return Complaint(probe, kind, topic, cause, outcome.message, stage=stage)


def _topic(trial: Trial) -> str:
    if not (main := trial.listing.main):
        return family_of(trial.probe.call.name)
    return "-".join(main.words[: 1 if trial.listing.backend is Backend.NVPTX else 2])


def _gist(message: str) -> str:
    """A tool's message without names, numbers and the line that it quotes."""
    return re.sub(r"'.*'|\d+|: [a-z]+_.*", "", message)
