"""Is the code of an atomic op as strong as AMDGPUUsage's "Memory Model" says that it must be?

The function is run, and its history is searched for each part of the op's code sequence. So
stronger code passes, and a wait may be left out where nothing is outstanding.
"""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import chain, product

import numpy as np

from difftest.backends.amdgpu.assembly import Statement, mnemonics
from difftest.backends.amdgpu.counters import counters_of, returns
from difftest.backends.amdgpu.evaluation import Evaluation, evaluate
from difftest.backends.amdgpu.families.memory_model import (
    GENERATIONS,
    Action,
    Atomicity,
    CodeSequence,
    Order,
    Scope,
    code_sequence,
)
from difftest.backends.amdgpu.families.ordered import NEIGHBOURHOOD, NEIGHBOURS, Ordered
from difftest.backends.amdgpu.harness import IO_BASE, enter, frame_size
from difftest.backends.amdgpu.interpreter.history import Event, History
from difftest.backends.amdgpu.interpreter.launch import run_text
from difftest.backends.amdgpu.interpreter.vmem import address_of
from difftest.backends.amdgpu.interpreter.wave import Wave
from difftest.backends.amdgpu.oracles.trial import Trial, hold
from difftest.machine.errors import UndefinedError
from difftest.machine.memory import window
from difftest.model.faults import Stage
from difftest.model.operands import Space
from difftest.oracles.evidence import Evidence, Gap, Opinion, together

_ATOMICRMW = re.compile(
    rf'= atomicrmw .*? (?:syncscope\("([a-z]*?)-?(one-as)?"\) )?({"|".join(Order)})\b'
)
_RMW = re.compile(r"\w+_atomic_\w+|ds_\w+_rtn_\w+")

Weakness = tuple[str, str]
"""The cause and the detail of a complaint."""


def judge(evidence: Evidence) -> Opinion:
    op = evidence.case.op
    if not isinstance(op, Ordered):
        return False
    atomicity, front_end = op.atomicity, evidence.outcomes.get(Stage.CLANG)
    # clang 19 calls an intrinsic for most atomics, which asks for no ordering and no scope.
    if not atomicity and front_end and (found := _ATOMICRMW.search(front_end.ir)):
        name, one_as, order = found.groups()
        if (name := name or Scope.SYSTEM) not in list(Scope):
            return Gap(f"the memory model has no scope {name}")
        space = op.signature().inputs[0].type.space
        atomicity = Atomicity(Action.RMW, Order(order), Scope(name), space, bool(one_as))
    return hold(evidence, _Question(atomicity, evidence.llvm))


@dataclass(frozen=True)
class _Question:
    """Equal questions share their answers."""

    atomicity: Atomicity | None
    llvm: int

    def __call__(self, trial: Trial) -> Opinion:
        found: list[Weakness] = []
        for evaluation in _evaluations(trial):
            try:
                found += _Code(trial, evaluation).weaknesses(self.atomicity, self.llvm)
            except UndefinedError as trap:
                found.append(("result", str(trap)))
        return together([trial.complaint(*weakness) for weakness in dict.fromkeys(found)])


def _evaluations(trial: Trial) -> Iterator[Evaluation]:
    """If llc branches on where a flat pointer points, the way to the LDS is taken as well."""
    evaluation = evaluate(trial.program, trial.target, is_opaque=True)
    yield evaluation
    is_flat = any(x.type.space is Space.GENERIC for x in trial.op.signature().inputs)
    if is_flat and any(x.startswith("ds_") and _RMW.match(x) for x in mnemonics(trial.function)):
        pointer = evaluation.given["p"].copy()
        pointer[:, 1] = np.uint32(window(Space.SHARED) >> 32)
        yield evaluation._replace(given={**evaluation.given, "p": pointer})


class _Code:
    """One run of a function, with each of its accesses put in its role."""

    def __init__(self, trial: Trial, evaluation: Evaluation) -> None:
        self.generation = GENERATIONS[trial.target.isa]
        self.counters = counters_of(trial.target.isa)
        history = History(trial.target.isa)
        self.has_access = bool(trial.op.signature().inputs)
        own = {way.mnemonic for way in trial.ways} if self.has_access else set()
        self.own: list[Event] = []
        frames = range(IO_BASE, IO_BASE + trial.target.wave * frame_size(trial.program))

        def watch(wave: Wave, statement: Statement) -> bool:
            """Values do not matter here, so the op's own access is only noted."""
            is_own = statement.mnemonic in own or bool(_RMW.fullmatch(statement.mnemonic))
            if is_own and (address := address_of(wave, statement)):
                is_own = address not in frames and address not in NEIGHBOURHOOD
            event = history.record(wave, statement, is_opaque=is_own)
            if is_own and event.is_active:
                self.own.append(event)
            return is_own

        wave = enter(trial.program, trial.target, evaluation)
        run_text(trial.function, wave, watch)
        self.events, self.caller = history.events, history.caller
        self.volatile = [x for x in self.events if x.address and x.address in frames]
        by_address = {x.address: x for x in self.events}
        self.neighbours = {x: by_address[x.address] for x in NEIGHBOURS if x.address in by_address}
        self.names = {event: str(x) for x, event in self.neighbours.items()}
        self.names[self.caller] = str(self.caller.statement)

    def weaknesses(self, atomicity: Atomicity | None, llvm: int) -> Iterator[Weakness]:
        if missing := [*self._missing_accesses()]:
            yield from missing
            return
        if atomicity:
            sequence = code_sequence(atomicity, self.generation, llvm)
            found = chain(
                self._policy(atomicity),
                self._release(atomicity, sequence),
                self._acquire(atomicity, sequence),
            )
            yield from ((cause, f"{detail}, for {atomicity}") for cause, detail in found)
        yield from self._volatile()

    def _missing_accesses(self) -> Iterator[Weakness]:
        if self.has_access and len(self.own) != 1:
            yield "count", f"the atomic access runs {len(self.own)} times"
        for x in (x for x in NEIGHBOURS if x not in self.neighbours):
            yield "lost access", f"{x} does not run"

    def _policy(self, atomicity: Atomicity) -> Iterator[Weakness]:
        translation = self.counters.translation
        for own in (x for x in self.own if x.segment != "ds"):
            yield from self._bits("scope of the access", own, atomicity.action, atomicity.scope)
            if translation and atomicity.action is not Action.LOAD:
                yield from self._waits("wait for translation", self.events, own, {translation})

    def _release(self, atomicity: Atomicity, sequence: CodeSequence) -> Iterator[Weakness]:
        """A fence releases through the atomic stores after it."""
        earlier = self._select(is_later=False)
        points = self.own or self._select(is_later=True, is_store=True)
        if atomicity.publishes:
            yield from self._order("access after release", earlier, points, atomicity)
        else:
            earlier = self._select(is_earlier_store=True)
        for point in points:
            counters = self._counters(sequence.before(point.space))
            yield from self._waits("wait before release", [*earlier, self.caller], point, counters)
        if sequence.write_back:
            [store] = self._select(is_later=False, is_store=True, space=Space.GLOBAL)
            point = next(x for x in points if Space.GLOBAL in sequence.before(x.space))
            yield from self._write_back(sequence.write_back, store, point)

    def _write_back(self, instruction: str, store: Event, point: Event) -> Iterator[Weakness]:
        def gaps(x: Event) -> Iterator[Weakness]:
            stores = {self.counters.store}
            if self.generation.reorders_cache_control:
                yield from self._waits("wait before write-back", [store, self.caller], x, stores)
            yield from self._waits("wait after write-back", [x], point, stores)

        if found := self._control(instruction, store, point):
            yield from min(([*gaps(x)] for x in found), key=len)
        else:
            yield "write-back", self._absence(instruction, store, point)

    def _acquire(self, atomicity: Atomicity, sequence: CodeSequence) -> Iterator[Weakness]:
        """A fence acquires through the atomic loads before it, or a caller's atomicrmw."""
        if not atomicity.acquires:
            return
        sources = self.own or [self.caller, *self._select(is_later=False, is_store=False)]
        later = self._select(is_later=True)
        yield from self._order("access before acquire", sources, later, atomicity)
        counters = self._counters(sequence.after)
        for point in self._select(is_later=True, space=Space.GLOBAL):
            yield from self._waits("wait after acquire", sources, point, counters)
        [load] = self._select(is_later=True, is_store=False, space=Space.GLOBAL)
        previous = sources[-1]
        for instruction in sequence.invalidate:
            if not (found := self._control(instruction, previous, load)):
                yield "invalidation", self._absence(instruction, previous, load)
                return
            timely = (x for x in found if not any(s.pending(x.time) & counters for s in sources))
            previous = next(timely, found[-1])
            yield from self._waits("wait before invalidation", sources, previous, counters)
        reaches_l2 = sequence.invalidate and atomicity.reach in Scope.AGENT.and_wider
        if reaches_l2 and self.generation.reorders_cache_control:
            yield from self._waits("wait after invalidation", [previous], load, counters)

    def _volatile(self) -> Iterator[Weakness]:
        """The accesses of the frame are volatile: they reach the system, one after the other."""
        counters = self._counters([Space.GLOBAL])
        for i, event in enumerate(self.volatile):
            action = Action.LOAD if returns(event.statement) else Action.STORE
            found = chain(
                self._bits("scope of a volatile access", event, action, Scope.SYSTEM),
                self._waits("wait between volatile accesses", self.volatile[:i], event, counters),
            )
            yield from ((cause, f"{detail}, for a volatile access") for cause, detail in found)

    def _select(self, **wanted: object) -> list[Event]:
        """The events of the neighbours that have these attributes, in the order of issue."""
        pairs = self.neighbours.items()
        events = (y for x, y in pairs if all(getattr(x, k) == v for k, v in wanted.items()))
        return sorted(events, key=lambda x: x.time)

    def _counters(self, memories: Iterable[Space]) -> set[str]:
        load, store, lds, *_ = self.counters
        by_memory = {Space.GLOBAL: (load, store), Space.SHARED: (lds,)}
        return {name for space in memories for name in by_memory[space]}

    def _control(self, instruction: str, after: Event, before: Event) -> list[Event]:
        """Where a write-back or an invalidation, or one that does more, runs between two events."""
        ways = [x.split() for x in self.generation.substitutes(instruction)]
        return [
            x
            for x in self.events[after.time + 1 : before.time]
            if any(x.statement.mnemonic == name and x.words >= {*words} for name, *words in ways)
        ]

    def _absence(self, instruction: str, after: Event, before: Event) -> str:
        for x in self.events[after.time + 1 : before.time]:
            if x.statement.mnemonic == instruction.split()[0]:
                return f"`{x.statement}` should be `{instruction}`"
        return f"no `{instruction}` lies between {self._name(after)} and {self._name(before)}"

    def _bits(self, cause: str, event: Event, action: Action, scope: Scope) -> Iterator[Weakness]:
        policies = self.generation.policies(action, scope)
        if not any(event.words >= {*policy} for policy in policies):
            yield cause, f"`{event.statement}` should have {' '.join(policies[0])}"

    def _order(
        self, cause: str, earlier: Iterable[Event], later: Iterable[Event], atomicity: Atomicity
    ) -> Iterator[Weakness]:
        for x, y in product(earlier, later):
            if x.time > y.time and (x.space is y.space or not atomicity.is_one_as):
                yield cause, f"{self._name(y)} is issued before {self._name(x)}"

    def _waits(
        self, cause: str, events: Iterable[Event], point: Event, counters: set[str]
    ) -> Iterator[Weakness]:
        for x in (x for x in events if x.time < point.time):
            if names := " and ".join(sorted(x.pending(point.time) & counters)):
                between = f"{self._name(x)} and {self._name(point)}"
                yield cause, f"no wait for {names} lies between {between}"

    def _name(self, event: Event) -> str:
        return self.names.get(event, event.statement.mnemonic)
