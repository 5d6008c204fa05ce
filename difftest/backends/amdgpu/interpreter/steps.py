"""The instructions of ordinary code. Most are rows of the table, and the others are steps."""

import re
from collections.abc import Callable
from functools import cache, partial

from difftest.backends.amdgpu.assembly import Statement
from difftest.backends.amdgpu.backend import AMDGPU
from difftest.backends.amdgpu.interpreter.table import ROWS
from difftest.backends.amdgpu.interpreter.valu import run_row
from difftest.backends.amdgpu.interpreter.wave import Wave
from difftest.machine.errors import TrapError
from difftest.machine.semantics import load_semantics

Step = Callable[[Wave, Statement], None]

_STEPS: list[tuple[re.Pattern[str], Step]] = []
_RARE: set[Step] = set()
_COMMON = re.compile(r"(?!v_(?!cmp|pack|pk_add)\w+_b?f\d\d|v_(m?sad|lerp)).*")
"""Only moves, compares and integer arithmetic go around an op."""


def step(mnemonics: str, *counts: int, is_rare: bool = False) -> Callable[[Step], Step]:
    """Register what matching instructions do to a wave, and the `counts` of their operands."""

    def register(function: Step) -> Step:
        def checked(wave: Wave, statement: Statement) -> None:
            if counts and len(statement.operands) not in counts:
                raise TrapError(f"{statement.mnemonic} has {len(statement.operands)} operands")
            function(wave, statement)

        _STEPS.append((re.compile(mnemonics), checked))
        if is_rare:
            _RARE.add(checked)
        return function

    return register


@cache
def step_for(mnemonic: str) -> Step | None:
    load_semantics(AMDGPU)
    if row := ROWS.get(mnemonic):
        return partial(run_row, row)
    own = next((function for pattern, function in _STEPS if pattern.fullmatch(mnemonic)), None)
    # The scalar ALU has some of the vector ALU's float instructions.
    row = ROWS.get(re.sub("^(s|v_s)_", "v_", mnemonic))
    is_float = row and any(kind.format for kind in (row.result, *row.sources))
    return own or (partial(run_row, row, is_scalar=True) if row and is_float else None)


def is_common(mnemonic: str) -> bool:
    """Whether llc may put it around any op, so that it need not be the op's own."""
    return bool(_COMMON.fullmatch(mnemonic)) and step_for(mnemonic) not in (None, *_RARE)
