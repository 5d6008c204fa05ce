"""Putting probes through llc and the assembler, in batches and only once."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from itertools import islice

from difftest.model.code import Module
from difftest.model.probe import Call, Probe
from difftest.model.route import Route
from difftest.model.target import Backend, Target
from difftest.probe import frame, guesses
from difftest.probe.intrinsics import Catalog
from difftest.probe.intrinsics.declaration import Declaration
from difftest.probe.listing import Listing
from difftest.probe.prober import Prober
from difftest.toolchain import prologue
from difftest.toolchain.discovery import Toolchain
from difftest.toolchain.llc import Llc
from difftest.toolchain.outcome import Outcome, Status, Unit

BATCH_SIZE = 24
"""A refusal spoils its batch, and the search for it parses the others again and again."""


@dataclass
class Trial:
    probe: Probe
    compiled: Outcome
    declaration: Declaration
    llvm: int
    assembled: Outcome | None = None

    @property
    def code(self) -> Module | None:
        return self.compiled.code

    @cached_property
    def listing(self) -> Listing:
        call, target = self.probe
        if not self.code:
            return Listing.read(call.name, "", ())
        signature = frame.signature(self.declaration, call)
        arrival = Listing.of(Backend.of(target)).arrival_of(signature, target, self.llvm)
        return Listing.read(call.name, self.code.function, arrival)

    @property
    def unreachable(self) -> str | None:
        """An instruction that the function has returned before."""
        line = self.code and Backend.of(self.probe.target).first_unreachable(self.code.function)
        return line if line and self.listing.main else None

    @property
    def hazard(self) -> str | None:
        target = self.probe.target
        return Backend.of(target).first_hazard(self.code.function, target) if self.code else None

    @property
    def dropped(self) -> list[int]:
        """The arguments that should have an operand of their own, or a part of one, and have none.

        An immediate may switch an argument off, and a few arguments are only hints. So in most
        families it takes a call without immediates, and an operand that has room for the argument.
        """
        declaration, call, listing = self.declaration, self.probe.call, self.listing
        if not listing.main or not guesses.has_plain_types(declaration, call):
            return []
        if declaration.family in Prober.of(declaration.backend).complete:
            is_due = declaration.family in listing.main.words
        else:
            is_plain = not (call.constants or any(x.is_immediate for x in declaration.parameters))
            is_due = is_plain and listing.is_direct and listing.trace.has_vacancy
        return [n for n in listing.trace.homeless if n not in dict(call.constants)] * is_due

    @property
    def is_unattempted(self) -> bool:
        return self.compiled.status in (Status.UNSUPPORTED, Status.UNEXPECTED, Status.MISTARGETED)

    @property
    def broke_down(self) -> bool:
        return self.compiled.status in (Status.CRASHED, Status.TIMED_OUT)

    @property
    def is_aborted(self) -> bool:
        """Whether llc gave up with a message. With no model, that may be a fair refusal."""
        return self.broke_down and "LLVM ERROR" in self.compiled.message

    @property
    def is_broken(self) -> bool:
        return self.broke_down and not self.is_aborted

    @property
    def is_approved(self) -> bool:
        return self.assembled is not None and self.assembled.status is Status.ACCEPTED

    @property
    def works(self) -> bool:
        """Whether llc made code, and the assembler has nothing against it."""
        is_fine = not self.assembled or self.assembled.status in (
            Status.ACCEPTED,
            Status.UNSUPPORTED,
        )
        return self.code is not None and is_fine


class Compiler:
    """llc and the assembler, with every trial that they have been put to."""

    def __init__(self, toolchain: Toolchain, catalog: Catalog) -> None:
        assert toolchain.llc is not None
        self.toolchain = toolchain
        self.llc = toolchain.llc
        self.catalog = catalog
        self.trials: dict[Probe, Trial] = {}
        self._units: dict[Call, Unit] = {}
        self._fragile: dict[Call | tuple[str, Target], bool] = {}
        """The calls, and the families on a target, that broke llc; and whether the last one did."""

    def compile(self, probes: Iterable[Probe], *, doubtful: bool = False) -> list[Trial]:
        """A call goes alone if it is `doubtful`, or if it failed the last time."""
        probes = list(probes)
        groups: dict[tuple[Target, bool], dict[Call, None]] = {}
        for call, target in (probe for probe in probes if probe not in self.trials):
            groups.setdefault((target, call.gisel), {})[call] = None
        for (target, gisel), calls in groups.items():
            waiting = iter(calls)
            while batch := list(islice(waiting, BATCH_SIZE)):
                self._compile(batch, target, Route(gisel=gisel), doubtful)
        return [self.trials[probe] for probe in probes]

    def _compile(self, calls: list[Call], target: Target, route: Route, doubtful: bool) -> None:
        """A crash costs the library ten times what it costs the program, and more in a batch."""
        for call in calls:
            if call not in self._units:
                text = frame.function(self.catalog[call.name], call)
                self._units[call] = Unit(frame.function_name(call), text, alone=doubtful)
        calm = []
        for call in calls:
            if call in self._fragile or (call.family, target) in self._fragile:
                is_likely = call in self._fragile or self._fragile[call.family, target]
                self._run(self.llc.as_program() if is_likely else self.llc, [call], target, route)
            else:
                calm.append(call)
        self._run(self.llc, calm, target, route)

    def _run(self, llc: Llc, calls: list[Call], target: Target, route: Route) -> None:
        units = [self._units[call] for call in calls]
        outcomes = llc.compile(units, target, route, self.toolchain.timeout)
        for call, unit in zip(calls, units, strict=True):
            declaration = self.catalog[call.name]
            trial = Trial(Probe(call, target), outcomes[unit.name], declaration, llc.major)
            self.trials[trial.probe] = trial
            self._units[call] = unit._replace(
                alone=trial.code is None,
                has_hung=unit.has_hung or trial.compiled.status is Status.TIMED_OUT,
            )
            if trial.broke_down:
                self._fragile |= {call: True, (call.family, target): True}
            elif (call.family, target) in self._fragile:
                self._fragile[call.family, target] = False

    def assemble(self, trials: Iterable[Trial], *, thorough: bool = False) -> None:
        """If `thorough`, ptxas generates code too, which takes eight times as long."""
        due = [
            (trial, (self.assemblable(trial.code, trial.probe.target), trial.probe.target))
            for trial in trials
            if trial.code and (trial.assembled is None or (thorough and trial.works))
        ]
        outcomes = self.ask((question for _, question in due), thorough=thorough)
        for trial, question in due:
            trial.assembled = outcomes[question]

    def refused_lines(self, target: Target) -> dict[str, str]:
        assembler = self.toolchain.assembler(Backend.of(target))
        return prologue.refused_lines(self.llc, assembler, target, self.toolchain.timeout)

    def assemblable(self, code: Module, target: Target) -> Module:
        function = prologue.without_lines(code.function, self.refused_lines(target))
        return code._replace(function=function)

    def ask(
        self, questions: Iterable[tuple[Module, Target]], *, thorough: bool = False
    ) -> dict[tuple[Module, Target], Outcome]:
        """What the assembler makes of each module on its target."""
        groups: dict[Target, dict[Module, None]] = {}
        for module, target in questions:
            groups.setdefault(target, {})[module] = None
        return {
            (module, target): outcome
            for target, modules in groups.items()
            for module, outcome in self.toolchain.assemble(
                modules, target, modules if thorough else ()
            ).items()
        }
