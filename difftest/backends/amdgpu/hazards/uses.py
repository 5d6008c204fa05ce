"""The registers that an instruction reads and writes, as far as its text tells."""

from __future__ import annotations

import re
from functools import cached_property, lru_cache

from difftest.backends.amdgpu.assembly import Statement
from difftest.backends.amdgpu.counters import returns

Registers = frozenset[str]
"""As in `v3` and `vcc_lo`. For a hazard of a hardware register, its name."""
NONE: Registers = frozenset()
VCC, EXEC = (frozenset({f"{x}_lo", f"{x}_hi"}) for x in ("vcc", "exec"))
M0 = frozenset({"m0"})

_NUMBERED = re.compile(r"\b([vas]|ttmp)(?:(\d+)\b|\[(\d+):(\d+)\])")
_NAMED = re.compile(r"\b(?:(vcc|exec)(_lo|_hi)?|m0)\b")
_TWO_RESULTS = re.compile(r"v_(\w+_co_|div_scale|mad_[ui]64|swap_|permlane\d+_swap).*")
_READS_ITS_RESULT = re.compile(r"(v_swap|v_permlane\d+_swap|(buffer|image)_atomic)_.*")
_WITHOUT_RESULT = re.compile(
    r"s_(cmp|bitcmp|cbranch|setreg|set_gpr|set_?pc|setvskip|barrier|sleep|(buffer_|scratch_)?store).*"
    r"|s_(prefetch|buffer_prefetch|atc_probe|dcache|alloc|wakeup).*|exp(ort)?|tensor_.*"
)
_MEMORY = re.compile(r"(t?buffer|image|flat|global|scratch|cluster)_.*")
_PRODUCT = re.compile(r"v_(mfma|smfmac)_(?:scale_)?[a-z]+\d+_(\d+)x\d+x\d+(_\d+b)?_?(\w*)")


def registers_in(operand: str) -> Registers:
    found = set()
    for bank, only, first, last in _NUMBERED.findall(operand):
        found |= {f"{bank}{n}" for n in range(int(only or first), int(only or last) + 1)}
    for pair, half in _NAMED.findall(operand):
        found |= {f"{pair}{x}" for x in ([half] if half else ["_lo", "_hi"])} if pair else M0
    return frozenset(found)


def vector(registers: Registers) -> Registers:
    return frozenset(x for x in registers if re.fullmatch(r"[va]\d+", x))


def scalar(registers: Registers) -> Registers:
    return registers - vector(registers)


class Use:
    """An instruction, or the first half of a dual one."""

    def __init__(self, statement: Statement) -> None:
        self.statement, self.mnemonic = statement, statement.mnemonic
        # An export has no comma between its target and its sources.
        is_export = self.mnemonic in ("exp", "export")
        self.operands = [*map(registers_in, statement.operands + statement.modifiers * is_export)]
        self.is_valu = self.mnemonic.startswith("v_")
        self.is_vmem = bool(_MEMORY.fullmatch(self.mnemonic))
        self.is_lds = self.mnemonic.startswith("ds_")
        self.product = _PRODUCT.fullmatch(self.mnemonic)

    def is_one_of(self, pattern: str) -> bool:
        return bool(re.fullmatch(pattern, self.mnemonic))

    def has(self, pattern: str) -> bool:
        """Whether a modifier matches."""
        return any(re.fullmatch(pattern, x) for x in self.statement.modifiers)

    def operand(self, index: int) -> Registers:
        return self.operands[index] if -len(self.operands) <= index < len(self.operands) else NONE

    @cached_property
    def _results(self) -> int:
        """How many of its first operands it writes."""
        if self.is_vmem or self.is_lds:
            return int(returns(self.statement))
        if _WITHOUT_RESULT.fullmatch(self.mnemonic):
            return 0
        is_bare = self.mnemonic.startswith("v_cmpx") and len(self.operands) == 2
        return 2 if _TWO_RESULTS.fullmatch(self.mnemonic) else int(not is_bare)

    @cached_property
    def writes(self) -> Registers:
        own = NONE.union(*self.operands[: self._results])
        return own | EXEC if self.is_one_of(r"v_cmpx.*|s_\w+_saveexec.*") else own

    @cached_property
    def reads(self) -> Registers:
        first = 0 if _READS_ITS_RESULT.fullmatch(self.mnemonic) else self._results
        return NONE.union(*self.operands[first:])


use_of = lru_cache(maxsize=8192)(Use)
