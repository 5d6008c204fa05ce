"""The instructions that surround an op: those with which llc moves data and steers lanes."""

import re
from collections.abc import Callable
from functools import cache

from difftest.backends.amdgpu.assembly import Statement
from difftest.backends.amdgpu.backend import AMDGPU
from difftest.backends.amdgpu.interpreter.wave import Wave
from difftest.machine.semantics import load_semantics

Step = Callable[[Wave, Statement], None]

_STEPS: list[tuple[re.Pattern[str], Step]] = []
_RARE: set[Step] = set()


def step(mnemonics: str, *, is_rare: bool = False) -> Callable[[Step], Step]:
    """Register what the instructions that match this expression do to a wave."""

    def register(function: Step) -> Step:
        _STEPS.append((re.compile(mnemonics), function))
        if is_rare:
            _RARE.add(function)
        return function

    return register


@cache
def step_for(mnemonic: str) -> Step | None:
    load_semantics(AMDGPU)
    return next((function for pattern, function in _STEPS if pattern.fullmatch(mnemonic)), None)


def is_common(mnemonic: str) -> bool:
    """Whether llc may put it around any op, so that it need not be the op's own."""
    return step_for(mnemonic) not in (None, *_RARE)
