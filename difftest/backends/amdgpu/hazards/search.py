"""Follow every path from the first instruction of a hazard, until its wait is over."""

from collections.abc import Iterator, Sequence
from functools import lru_cache

from difftest.backends.amdgpu.assembly import INLINE, LABEL, Statement, parse_body
from difftest.backends.amdgpu.hazards.flow import Flow, is_call
from difftest.backends.amdgpu.hazards.table import HAZARDS, LONGEST_WAIT, Hazard
from difftest.backends.amdgpu.hazards.uses import Registers, Use, use_of
from difftest.backends.amdgpu.hazards.waits import first_missing_wait
from difftest.backends.amdgpu.targets import Isa
from difftest.model.words import some


@lru_cache(maxsize=4096)
def first_hazard(function: str, isa: Isa) -> str | None:
    """What is wrong, if a wait or a wait state is missing. Calls are not followed.

    llc neither reads inline assembly nor counts on it, so its own code must be right without.
    """
    lines = parse_body("\n".join(x for x in function.split("\n") if not x.endswith(INLINE)))
    flow = Flow(lines)
    return first_missing_wait(lines, flow, isa) or _first_too_close(lines, flow, isa)


def _first_too_close(statements: Sequence[Statement], flow: Flow, isa: Isa) -> str | None:
    if not any(isa in hazard.isas for hazard in HAZARDS):
        return None
    lines = [*map(use_of, statements)]
    for at, first in enumerate(lines):
        for hazard, registers in _started_by(first.statement, isa):
            for second, passed in _followers(lines, flow, at, hazard, registers):
                wait = (
                    hazard.wait if isinstance(hazard.wait, int) else hazard.wait(first, second, isa)
                )
                if passed < wait:
                    return (
                        f"{hazard.title} needs {some(wait, 'wait state')}: `{second.statement}` "
                        f"has {passed} after `{first.statement}`"
                    )
    return None


@lru_cache(maxsize=8192)
def _started_by(statement: Statement, isa: Isa) -> list[tuple[Hazard, Registers]]:
    pairs = ((x, x.first(use_of(statement))) for x in HAZARDS if isa in x.isas)
    return [pair for pair in pairs if pair[1]]


@lru_cache(maxsize=65536)
def _ended_by(hazard: Hazard, use: Use) -> Registers:
    return hazard.second(use)


def _followers(
    lines: Sequence[Use], flow: Flow, start: int, hazard: Hazard, registers: Registers
) -> Iterator[tuple[Use, int]]:
    """Those that take part by one of the registers, each with the wait states before it."""
    limit = hazard.wait if isinstance(hazard.wait, int) else LONGEST_WAIT
    paths, seen = [(start + 1, 0, registers)], set()
    while paths:
        at, passed, live = path = paths.pop()
        if at >= len(lines) or passed >= limit or not live or path in seen:
            continue
        seen.add(path)
        use = lines[at]
        if live & _ended_by(hazard, use):
            yield use, passed
        passed, live = passed + _wait_states(use, hazard), live - use.writes
        if not is_call(use.statement):
            extra = _skips_a_branch(lines, at) and not hazard.counts_only_valu
            paths += [(x, passed + (extra and x != at + 1), live) for x in flow.successors(at)]


def _skips_a_branch(lines: Sequence[Use], at: int) -> bool:
    """Taking the first of a block's two branches is assumed to be no quicker than reaching the
    second. Triton's kernels for MI300 depend on that."""
    is_conditional = lines[at].mnemonic.startswith("s_cbranch")
    return is_conditional and any(x.mnemonic == "s_branch" for x in lines[at + 1 : at + 2])


def _wait_states(use: Use, hazard: Hazard) -> int:
    if hazard.counts_only_valu:
        return int(use.is_valu)
    if use.mnemonic == "s_nop":
        return 1 + int(use.statement.operands[0], 0)
    return int(use.mnemonic != LABEL)
