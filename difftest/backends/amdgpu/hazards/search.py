"""Follow every path from the first instruction of a hazard, until its wait is over."""

from collections.abc import Iterator, Sequence
from functools import lru_cache

from difftest.backends.amdgpu.assembly import LABEL, Statement, parse_body
from difftest.backends.amdgpu.hazards.table import HAZARDS, LONGEST_WAIT, Hazard
from difftest.backends.amdgpu.hazards.uses import Registers, Use, use_of
from difftest.backends.amdgpu.targets import Isa
from difftest.model.words import some

_LEAVES = r"s_(endpgm|set_?pc|swap_?pc|call).*"


@lru_cache(maxsize=4096)
def first_hazard(function: str, isa: Isa) -> str | None:
    """What is wrong, if two of its instructions are too close. Calls are not followed."""
    if not any(isa in hazard.isas for hazard in HAZARDS):
        return None
    lines = [use_of(x) for x in parse_body(function)]
    for at, first in enumerate(lines):
        for hazard, registers in _started_by(first.statement, isa):
            for second, passed in _followers(lines, at, hazard, registers):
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
    lines: Sequence[Use], start: int, hazard: Hazard, registers: Registers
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
        paths += [(x, passed, live) for x in _successors(lines, at)]


def _wait_states(use: Use, hazard: Hazard) -> int:
    if hazard.counts_only_valu:
        return int(use.is_valu)
    if use.mnemonic == "s_nop":
        return 1 + int(use.statement.operands[0], 0)
    return int(use.mnemonic != LABEL)


def _successors(lines: Sequence[Use], at: int) -> list[int]:
    use = lines[at]
    if not use.mnemonic.startswith(("s_branch", "s_cbranch")):
        return [] if use.is_one_of(_LEAVES) else [at + 1]
    label = Statement(LABEL, use.statement.operands[-1:])
    goals = [i for i, x in enumerate(lines) if x.statement == label]
    return goals if use.mnemonic == "s_branch" else [*goals, at + 1]
