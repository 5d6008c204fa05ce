"""What a wave has issued, and by when its waits have made each memory instruction complete."""

import re
from collections import defaultdict
from dataclasses import dataclass, field

from difftest.backends.amdgpu.assembly import Statement
from difftest.backends.amdgpu.counters import Queue, counters_of, queues_of, waits_of
from difftest.backends.amdgpu.interpreter.vmem import address_of
from difftest.backends.amdgpu.interpreter.wave import Wave
from difftest.backends.amdgpu.targets import Isa
from difftest.model.operands import Space

_ACCESS = re.compile(r"(global|flat|scratch|buffer)_(load|store|atomic)_\w+|(ds)_\w+")


@dataclass(eq=False)
class Event:
    """One run of an instruction."""

    time: int
    statement: Statement
    is_active: bool
    """Whether any lane runs it."""
    segment: str | None = None
    """For an access, the first word of its mnemonic."""
    address: int | None = None
    """For a load or a store, that of its first active lane."""
    completion: dict[str, int | None] = field(default_factory=dict)
    """For each counter that it raises, the time of the wait that covers it."""

    def pending(self, time: int) -> set[str]:
        """The counters on which it may still be outstanding at that time."""
        return {name for name, end in self.completion.items() if end is None or end > time}

    @property
    def space(self) -> Space:
        """A flat access is taken to reach global memory, which asks for no less than the LDS."""
        return Space.SHARED if self.segment == "ds" else Space.GLOBAL

    @property
    def words(self) -> set[str]:
        """Without operands before it, a bare modifier looks like one."""
        return {*self.statement.operands, *self.statement.modifiers}


class History:
    def __init__(self, isa: Isa) -> None:
        self._isa, self._counters = isa, counters_of(isa)
        self.events: list[Event] = []
        self.caller = Event(-1, Statement("a store of the caller"), is_active=True)
        """A prologue waits for all but stores, where those have a counter of their own."""
        self._queues: defaultdict[Queue, list[Event]] = defaultdict(list)
        self._join(self.caller, Queue(self._counters.store))

    def record(self, wave: Wave, statement: Statement, *, is_opaque: bool) -> Event:
        """Call this before the wave runs the statement. An opaque access is given no address."""
        event = Event(len(self.events), statement, bool(wave.vector.count))
        self.events.append(event)
        if access := _ACCESS.fullmatch(statement.mnemonic):
            event.segment = access[1] or access[3]
            event.address = None if is_opaque else address_of(wave, statement)
            if event.segment != "ds" and self._counters.translation:
                self._join(event, Queue(self._counters.translation))
        for queue in queues_of(statement, self._isa):
            self._join(event, queue)
        for counter, count in waits_of(statement, self._isa).items():
            self._wait(counter, count, event.time)
        return event

    def _join(self, event: Event, queue: Queue) -> None:
        event.completion[queue.counter] = None
        self._queues[queue].append(event)

    def _wait(self, counter: str, count: int, time: int) -> None:
        load, store, *_, translation = self._counters
        # What is complete has been translated.
        implied = translation if counter in (load, store) else None
        for queue, events in self._queues.items():
            if queue.counter != counter:
                continue
            while events and queue.is_covered(len(events) - 1, count):
                event = events.pop(0)
                for name in filter(None, (counter, implied)):
                    if event.completion.get(name, 0) is None:
                        event.completion[name] = time
        if implied:
            self._wait(implied, count, time)
