"""Taking a module through a command, and what that shows of each of its functions."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache

from difftest.errors import DifftestError
from difftest.ir.module import Module
from difftest.ir.platform import Platform
from difftest.ir.tokens import bare
from difftest.ir.trial import Subject
from difftest.machine.errors import UnsupportedError
from difftest.model.faults import Kind, Stage
from difftest.model.target import Backend, Target
from difftest.toolchain.assembler import Assembler
from difftest.toolchain.outcome import Outcome, Status
from difftest.toolchain.process import Run
from difftest.toolchain.prologue import has_line, refused_lines, without_lines
from difftest.validation.adapters import with_adapters
from difftest.validation.code import Code
from difftest.validation.commands import Command
from difftest.validation.faults import (
    BAD_COMMAND,
    FINE,
    Fault,
    Findings,
    faulty,
    gap,
    join,
    of_failure,
)
from difftest.validation.judge import Differs, Output, Undecided, Verdict, judge
from difftest.validation.launches import Launcher
from difftest.validation.rounds import Rounds, trials
from difftest.validation.tools import VERIFY, Tools

_MACHINE_CODE = re.compile(r"\*\*\* Bad machine code: (.*) \*\*\*")
_INLINE_ASSEMBLY = re.compile(r'\basm\b.* "')
_FEW = 6
_BLAMED = re.compile(r"(?:[Ii]n function:? '?@?|- function: +)([\w.$]+)")


@dataclass(frozen=True)
class Validator:
    tools: Tools
    assembler: Assembler | None
    command: Command
    rounds: Rounds = trials
    verifies: bool = True
    """Whether the machine verifier runs. It doubles llc's time."""
    checks_prologue: bool = True
    """Whether a line that the assembler refuses in every function is a fault of each."""
    launcher: Launcher | None = None
    """If the user gives a launch, it takes the place of the rounds."""

    def target_of(self, module: Module, name: str) -> Target | None:
        """A function may name a processor of its own."""
        own = module.signature(name).attributes if module.has_body(name) else {}
        features = f"{self.command.features},{own.get('target-features', '')}"
        return self.command.backend.target_for(own.get("target-cpu", self.command.cpu), features)

    def subjects(self, module: Module, name: str, stage: Stage) -> list[Subject]:
        """One for each stand-in, if its processor has no model."""
        target, is_opt = self.target_of(module, name), stage is Stage.OPT
        backend, llvm = self.command.backend, self.tools.llc.major
        targets = target and ([target] if target.is_modelled else backend.stand_ins(target))
        if not targets and not is_opt:
            raise UnsupportedError(f"a model of the processor {self.command.cpu or 'generic'}")
        targets = targets or backend.targets[:1]
        command = self.command
        options = command.opt_options if is_opt else command.llc_options
        return [Subject(module, name, x, llvm, command.assumed, is_opt, options) for x in targets]

    def judge(
        self,
        module: Module,
        name: str,
        stage: Stage,
        output: Module | str,
        rounds: Rounds | None = None,
    ) -> Verdict:
        """`output` is IR, or the text of the assembly."""
        try:
            subjects = self.subjects(module, name, stage)
            first, *others = verdicts = [self._judge(x, output, rounds) for x in subjects]
        except UnsupportedError as error:
            return Undecided(f"difftest lacks {error}")
        if all(type(x) is type(first) for x in others):
            return first
        names = " and ".join(str(x.target.arch) for x in subjects)
        disagreement = Undecided(f"{self.command.cpu} has no model, and {names} differ on its code")
        return next((x for x in verdicts if isinstance(x, Undecided)), disagreement)

    def _judge(self, subject: Subject, output: Module | str, rounds: Rounds | None) -> Verdict:
        read: Output = output if isinstance(output, Module) else self.code(output, subject.target)
        if self.launcher and subject.module.has_body(subject.name):
            return self.launcher.judge(subject, read)
        verdict = judge(subject, read, rounds or self.rounds)
        if isinstance(verdict, Undecided) and not rounds and self.rounds is not trials:
            verdict = judge(subject, read)  # More inputs may leave enough to tell by.
        return verdict

    def code(self, text: str, target: Target) -> Code:
        return _read(
            Code.of(self.command.backend), text, target, self.command.triple, self.tools.llc.major
        )

    def examine(
        self, module: Module, names: Sequence[str], *, like: Fault | None = None
    ) -> dict[str, Findings]:
        """If a tool fails on the module, it is split, so that one function does not stop the rest.

        With `like`, only what could show such a fault is done.
        """
        found = self._attempt(module, names, like)
        if isinstance(found, dict):
            return found
        parts = (self.examine(Module(module.extract(self.roots(module, x))), x) for x in found)
        return {name: x for part in parts for name, x in part.items()}

    def roots(self, module: Module, names: Sequence[str]) -> list[str]:
        found = []
        for name in names:
            try:
                found += self.subjects(module, name, Stage.OPT)[0].roots
            except UnsupportedError:
                found.append(name)
        return found

    def _attempt(
        self, module: Module, names: Sequence[str], like: Fault | None
    ) -> dict[str, Findings] | list[Sequence[str]]:
        """Or else the parts into which the names must be split."""
        found = dict.fromkeys(names, FINE)
        rounds = like.rounds(is_hasty=self.tools.is_hasty) if like else None
        if self.command.passes:
            run = self.tools.print(module.text, self.command)
            if run.status != 0:
                return _split(names, _blamed(run, names)) or {
                    names[0]: self._failure(run, Stage.OPT)
                }
            source, module = module, Module(run.stdout)
            for name in names if not like or like.stage is Stage.OPT else ():
                found[name] = _of(
                    self.judge(source, name, Stage.OPT, module, rounds),
                    Stage.OPT,
                    module.entities.get(name, ""),
                )
        if self.command.stays_ir or (like and like.stage is Stage.OPT):
            return found
        module, entries = with_adapters(module, names, Platform.of(self.command.backend))
        verifies = "machine verifier" in like.message if like else self.verifies
        run, common = self.tools.compile(module.text, self.command, *[VERIFY] * verifies), FINE
        complaints = [*dict.fromkeys(_MACHINE_CODE.findall(run.stderr))]
        serious = [x for x in complaints if x not in self.command.backend.harmless_machine_code]
        if complaints and not (serious and names[1:]):
            message = f"the machine verifier says {[*serious, *complaints][0]!r}"
            allowed = gap(f"{message}, which {self.command.backend} is known to allow")
            common = faulty(Kind.BAD_OUTPUT, Stage.LLC, message) if serious else allowed
            run = self.tools.compile(module.text, self.command)
        if run.status != 0 or BAD_COMMAND.search(run.stderr):
            failure = self._failure(run, Stage.LLC)
            return _split(names, _blamed(run, names)) or {
                names[0]: join(found[names[0]], join(common, failure))
            }
        if not like or like.is_assemblers(self.command.backend):
            assembled = self.assemble(run.stdout, module)
            if assembled.faults and names[1:]:
                line = assembled.faults[0].message.rpartition(": ")[2]
                return _split(names, self._holding(line, run.stdout, module, names))
            common = join(common, assembled)
        for name in names:
            own = common
            if name in module.entities and (not like or like.kind is Kind.WRONG_CODE):
                verdict = self.judge(module, entries[name], Stage.LLC, run.stdout, rounds)
                own = join(own, _of(verdict, Stage.LLC, ""))
            if target := self.target_of(module, name):
                listing = self.code(run.stdout, target).listing(bare(name))
                own = join(own, self.hazard(module, name, listing, target))
                faults = tuple(x._replace(listing=listing) for x in own.faults)
                own = join(_borrowed(target), own._replace(faults=faults, listing=listing))
            found[name] = join(found[name], own)
        return found

    def hazard(self, module: Module, name: str, listing: str, target: Target) -> Findings:
        if not module.has_body(name):
            return FINE
        hazard = self.command.backend.first_hazard(listing, target)
        return faulty(Kind.BAD_OUTPUT, Stage.LLC, hazard) if hazard else FINE

    def _holding(self, line: str, text: str, module: Module, names: Sequence[str]) -> list[str]:
        """Those whose code has a line like this one, which the assembler has quoted."""
        start = line.partition(" ")[0]
        targets = {name: self.target_of(module, name) for name in names}
        return [
            name
            for name, target in targets.items()
            if target and start in self.code(text, target).listing(bare(name)).split()
        ]

    def assemble(self, text: str, module: Module) -> Findings:
        backend = self.command.backend
        waves = {*re.findall(r"\+wavefrontsize\d+", module.text)}
        if len(waves) > 1:
            return gap("the output was not assembled: its functions differ in their wave size")
        target = backend.target_for(self.command.cpu, self.command.features + "".join(waves))
        if not self.assembler or not target:
            return gap(f"the output was not assembled: there is no {backend.assembler} for it")
        lines = refused_lines(self.tools.llc, self.assembler, target, self.tools.timeout)
        rest, seconds = without_lines(text, lines), self.tools.seconds_for(text)
        outcome = self.assembler.assemble_file(rest, self.command.triple, target, seconds)
        found = self._of_assembler(outcome, module)
        for line in (line for line in lines if has_line(text, line)):
            refusal = self._of_assembler(Outcome(Status.REFUSED, lines[line]), module)
            note = gap(f"`{line}` was kept from the assembler, which refuses it")
            found = join(found, refusal if self.checks_prologue else note)
        return found

    def _of_assembler(self, outcome: Outcome, module: Module) -> Findings:
        backend = self.command.backend
        match outcome.status:
            case Status.ACCEPTED:
                return FINE
            case Status.UNSUPPORTED | Status.TIMED_OUT:
                return gap(f"the output was not assembled: {outcome.message}")
            case Status.REFUSED if _INLINE_ASSEMBLY.search(module.text):
                return gap(
                    f"{backend.assembler} refuses the output, perhaps for its inline assembly"
                )
            case Status.REFUSED:
                return faulty(
                    Kind.BAD_OUTPUT, Stage.LLC, f"{backend.assembler} says {outcome.message}"
                )
        return faulty(Kind.CRASH, Stage.ASSEMBLER, outcome.message)

    def _failure(self, run: Run, stage: Stage) -> Findings:
        if bad := BAD_COMMAND.search(run.stderr):
            raise DifftestError(f"{stage} says: {bad[0]}; check `{self.command}`")
        return of_failure(run, stage)


def _borrowed(target: Target) -> Findings:
    if target.is_modelled or not (others := Backend.of(target).stand_ins(target)):
        return FINE
    names = " and ".join(str(x.arch) for x in others)
    return gap(f"what is new in {target.arch}: it has no model, so its code ran as on {names}")


def _blamed(run: Run, names: Sequence[str]) -> Sequence[str]:
    """A tool may say which function it failed on. After a hang, each half would be waited out."""
    if run.status is None:
        return names
    named = {f"@{x}" for x in _BLAMED.findall(run.stderr)}
    return [x for x in names if x in named]


def _split(names: Sequence[str], suspects: Sequence[str]) -> list[Sequence[str]]:
    """Nothing, if there is only one. A few suspects go alone."""
    if not names[1:]:
        return []
    if suspects is names or 0 < len(suspects) <= _FEW:
        rest = [x for x in names if x not in suspects]
        return [*([x] for x in suspects), *filter(None, [rest])]
    return [names[: len(names) // 2], names[len(names) // 2 :]]


@lru_cache(maxsize=4)
def _read(kind: type[Code], text: str, target: Target, triple: str, llvm: int) -> Code:
    return kind(text, target, triple, llvm)


def _of(verdict: Verdict, stage: Stage, listing: str) -> Findings:
    if isinstance(verdict, Differs):
        return Findings(None, (Fault(Kind.WRONG_CODE, stage, "", verdict, listing),))
    return Findings(verdict)
