"""When the accesses of a wave are complete for the other waves of a launch.

A wave sees its own accesses to one memory in order. Others see them only once a wait has covered
them: no barrier waits for a counter (each manual, "S_BARRIER").
"""

import re
from contextlib import nullcontext

from difftest.backends.amdgpu.assembly import Statement
from difftest.backends.amdgpu.counters import (
    ASYNCHRONOUS,
    Queue,
    counters_of,
    loads_to_lds,
    queues_of,
    returns,
    waits_of,
)
from difftest.backends.amdgpu.interpreter.steps import Step, step
from difftest.backends.amdgpu.interpreter.vmem import address_of
from difftest.backends.amdgpu.interpreter.wave import Wave
from difftest.machine.errors import UnsupportedError
from difftest.machine.memory import home_of
from difftest.model.operands import Space

_WORKGROUP = "-1"
"""The number of the barrier that every work-group has."""
_PLAIN = re.compile(
    r"\w+_(load|store)_\w+|ds_(read|write|load|store)\d?(st64)?_\w+|ds_\w*(perm|swiz)\w+"
)
_COHERENT = re.compile(r"glc|sc[01]|scope:SCOPE_(SE|DEV|SYS)")


def issue_in_launch(wave: Wave, statement: Statement, run: Step) -> None:
    sync, isa = wave.memory.sync, wave.target.isa
    sync.site = statement
    for counter, count in waits_of(statement, isa).items():
        for queue in wave.queues:
            if queue.counter == counter and queue.is_covered(count, count):
                sync.wait(queue, count)
    if queues := queues_of(statement, isa):
        wave.queues.update(queues)
        _access(wave, statement, run, queues)
        for queue in queues:
            sync.commit(queue)
    else:
        run(wave, statement)


def _access(wave: Wave, statement: Statement, run: Step, queues: tuple[Queue, ...]) -> None:
    sync, is_atomic = wave.memory.sync, _is_atomic(statement)
    if _is_in_lds(wave, statement):
        # A load to the LDS is counted as vector memory, and may land after a later ds_read.
        earlier = [x for x in wave.queues if x.counter == counters_of(wave.target.isa).lds]
        own, is_prompt = queues[-1], sync.has_prompt_loads and returns(statement)
        for queue in earlier if is_atomic else ():  # Whoever sees an atomic there, sees these too.
            sync.wait(queue)
    else:
        earlier, own = [x for x in wave.queues if x.counter != ASYNCHRONOUS], queues[0]
        is_copy = loads_to_lds(statement) or own.counter == ASYNCHRONOUS
        is_prompt = statement.mnemonic.startswith("s_") or (wave.shares_cache and not is_copy)
    ordering = sync.atomically() if is_atomic else nullcontext()
    with sync.asynchronously(None if is_prompt else own, after=earlier), ordering:
        run(wave, statement)


def _is_in_lds(wave: Wave, statement: Statement) -> bool:
    """The first lane of a flat access stands for all."""
    if statement.mnemonic.startswith("flat_"):
        return home_of(address_of(wave, statement) or 0) is Space.SHARED
    return statement.mnemonic.startswith("ds_")


def _is_atomic(statement: Statement) -> bool:
    """An atomic load or store differs from a plain one only by its cache policy, if at all."""
    if not _PLAIN.fullmatch(statement.mnemonic):
        return statement.mnemonic.startswith("ds_") or "_atomic_" in statement.mnemonic
    return not loads_to_lds(statement) and any(map(_COHERENT.fullmatch, statement.modifiers))


@step("s_barrier(_signal|_wait)?", is_rare=True)
def _barrier(wave: Wave, statement: Statement) -> None:
    """RDNA4, "Work-groups and Barriers": from there on, a wave signals first and waits later."""
    sync = wave.memory.sync
    if sync.seat and statement.operands not in ((), (_WORKGROUP,), ("0xffff",)):
        raise UnsupportedError("barriers other than that of the work-group")
    if not statement.mnemonic.endswith("_wait"):
        sync.arrive(_WORKGROUP)
    if not statement.mnemonic.endswith("_signal"):
        sync.leave(_WORKGROUP)
