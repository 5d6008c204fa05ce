"""What a wave has issued, and by when its waits have made each memory instruction complete."""

import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field

from difftest.backends.amdgpu.assembly import Statement
from difftest.backends.amdgpu.families.memory_model import Counters
from difftest.backends.amdgpu.interpreter.atomics import RETURN_FLAGS
from difftest.backends.amdgpu.interpreter.terms import integer
from difftest.backends.amdgpu.interpreter.vmem import address_of
from difftest.backends.amdgpu.interpreter.wave import Wave
from difftest.machine.errors import UnsupportedError
from difftest.model.operands import Space

_ACCESS = re.compile(r"(global|flat|scratch|buffer)_(load|store|atomic)_\w+|(ds)_\w+")
_WRITE_BACKS = ("buffer_wbl2", "global_wb", "global_wbinv")
_COUNTED_INVALIDATIONS = ("buffer_inv", "global_inv")
_VGPRS = re.compile(r"\b([va])(?:(\d+)|\[(\d+):(\d+)\])")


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
    reads: set[str] = field(default_factory=set)
    returns: set[str] = field(default_factory=set)
    """The registers that memory fills in later."""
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
    """Each counter falls in the order of issue, so a wait for N leaves the last N outstanding."""

    def __init__(self, counters: Counters) -> None:
        self.counters = counters
        self.events: list[Event] = []
        self.caller = Event(-1, Statement("a store of the caller"), is_active=True)
        """A prologue waits for all but stores, where those have a counter of their own."""
        self._queues: defaultdict[str, list[Event]] = defaultdict(list)
        self._raise(self.caller, counters.store)

    def record(self, wave: Wave, statement: Statement, *, is_opaque: bool) -> Event:
        """Call this before the wave runs the statement. An opaque access is given no address."""
        event = Event(len(self.events), statement, bool(wave.vector.count))
        self.events.append(event)
        load, store, lds, translation = self.counters
        mnemonic, sources = statement.mnemonic, statement.operands[1:]
        if access := _ACCESS.fullmatch(mnemonic):
            event.segment = access[1] or access[3]
            event.address = None if is_opaque else address_of(wave, statement)
            if _returns(statement):
                event.returns = _registers(statement.operands[:1])
            else:
                sources = statement.operands
            if event.segment != "ds":
                self._raise(event, load if event.returns else store, translation)
            if event.segment in ("ds", "flat"):
                self._raise(event, lds)
        elif mnemonic in _WRITE_BACKS:
            self._raise(event, store)
        elif mnemonic in _COUNTED_INVALIDATIONS:
            self._raise(event, load)
        event.reads = _registers(sources)
        for name, count in _waits(statement):
            self._wait(name, count, event.time)
        return event

    def _raise(self, event: Event, *names: str | None) -> None:
        for name in filter(None, names):
            event.completion[name] = None
            self._queues[name].append(event)

    def _wait(self, name: str, count: int, time: int) -> None:
        load, store, _, translation = self.counters
        queue = self._queues[name]
        while len(queue) > count:
            event = queue.pop(0)
            # What is complete has been translated.
            for counter in {name, translation if name in (load, store) else name}:
                if counter and event.completion.get(counter, 0) is None:
                    event.completion[counter] = time
        if translation and name in (load, store):
            self._wait(translation, count, time)


def _returns(statement: Statement) -> bool:
    if "_atomic_" in statement.mnemonic:
        return not RETURN_FLAGS.isdisjoint(statement.modifiers)
    return bool(re.search("_(load|read|rtn)", statement.mnemonic))


def _registers(operands: tuple[str, ...]) -> set[str]:
    return {
        f"{bank}{number}"
        for bank, only, first, last in _VGPRS.findall(" ".join(operands))
        for number in range(int(only or first), int(only or last) + 1)
    }


def _waits(statement: Statement) -> Iterator[tuple[str, int]]:
    """Each counter that it waits for, with the value that the counter must fall to."""
    if not statement.mnemonic.startswith("s_wait"):
        return
    names = [x for x in statement.mnemonic.split("_")[2:] if x.endswith("cnt")]
    fields = re.findall(r"(\w+cnt)\((\d+)\)", str(statement))
    yield from ((name, int(count)) for name, count in fields)
    if fields or not (names or statement.mnemonic == "s_waitcnt"):
        return
    value = integer(statement.operands[-1])
    if value is None or (value and not names):
        raise UnsupportedError(f"`{statement}`")
    if len(names) == 2:  # The first count is in the upper byte.
        yield from zip(names, divmod(value, 256), strict=True)
    else:
        yield from ((name, value) for name in names or ("vmcnt", "lgkmcnt"))
