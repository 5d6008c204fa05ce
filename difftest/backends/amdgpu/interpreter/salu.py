"""The scalar ALU."""

import operator
import re
from collections.abc import Callable
from typing import Any

from difftest.backends.amdgpu.assembly import Statement
from difftest.backends.amdgpu.families.types import INT, LONG
from difftest.backends.amdgpu.interpreter.steps import step
from difftest.backends.amdgpu.interpreter.terms import term
from difftest.backends.amdgpu.interpreter.wave import Wave
from difftest.machine.errors import UnsupportedError

RELATIONS: dict[str, Callable[[Any, Any], Any]] = {
    name: getattr(operator, name) for name in ("eq", "ne", "lt", "le", "gt", "ge")
} | {"lg": operator.ne}
_LOGIC: dict[str, Callable[[int, int], int]] = {
    "and": operator.and_,
    "or": operator.or_,
    "xor": operator.xor,
    "xnor": lambda a, b: ~(a ^ b),
    **dict.fromkeys(["andn2", "and_not1"], lambda a, b: a & ~b),
    **dict.fromkeys(["orn2", "or_not1"], lambda a, b: a | ~b),
}


def _width(statement: Statement) -> int:
    return 64 if statement.mnemonic.endswith("64") else 32


def _values(wave: Wave, statement: Statement) -> list[int]:
    """The destination's, and then the sources'."""
    type = LONG if _width(statement) == 64 else INT
    return [wave.scalar(term(text), type) for text in statement.operands]


def _put(wave: Wave, statement: Statement, value: int) -> bool:
    """Returns whether it is not zero, which is what most instructions leave in SCC."""
    wave.set_scalar(term(statement.operands[0]), value)
    return value % (1 << _width(statement)) != 0


def _signed(value: int, bits: int) -> int:
    sign = 1 << bits - 1
    return (value % (1 << bits) ^ sign) - sign


@step(r"s_(nop|clause|delay_alu|wait(cnt\w*|_\w+cnt|_alu)|(set_)?inst_prefetch\w*)|v_nop")
def _wait(wave: Wave, statement: Statement) -> None:
    """Every instruction is complete before the next begins."""


@step("s_barrier_signal", is_rare=True)
def _signal(wave: Wave, statement: Statement) -> None:
    """It tells other waves that this one has arrived, and changes nothing in this one."""


@step("s_set_vgpr_msb")
def _choose_banks(wave: Wave, statement: Statement) -> None:
    if _values(wave, statement)[0] & 0xFF:
        raise UnsupportedError("VGPRs beyond v255")


@step("s_mov_b(32|64)|s_movk_i32|s_brev_b(32|64)|s_sext_i32_i(8|16)")
def _move(wave: Wave, statement: Statement) -> None:
    name, (_, value) = statement.mnemonic, _values(wave, statement)
    if name.startswith("s_brev"):
        value = int(f"{value:0{_width(statement)}b}"[::-1], 2)
    elif not name.startswith("s_mov_"):
        value = _signed(value, 8 if name.endswith("i8") else 16)
    _put(wave, statement, value)


@step("s_not_b(32|64)")
def _invert(wave: Wave, statement: Statement) -> None:
    wave.scc = _put(wave, statement, ~_values(wave, statement)[1])


@step(f"s_({'|'.join(_LOGIC)})_b(32|64)")
def _logic(wave: Wave, statement: Statement) -> None:
    _, a, b = _values(wave, statement)
    wave.scc = _put(wave, statement, _LOGIC[statement.mnemonic[2:-4]](a, b))


@step(f"s_({'|'.join(_LOGIC)})_saveexec_b(32|64)")
def _save_exec(wave: Wave, statement: Statement) -> None:
    function = _LOGIC[statement.mnemonic[2:].partition("_saveexec")[0]]
    old = wave.exec
    wave.exec = function(_values(wave, statement)[1], old) & wave.whole
    _put(wave, statement, old)
    wave.scc = wave.exec != 0


@step("s_(lshl|lshr)_b(32|64)|s_ashr_i(32|64)")
def _shift(wave: Wave, statement: Statement) -> None:
    (_, value, count), width = _values(wave, statement), _width(statement)
    value = _signed(value, width) if "ashr" in statement.mnemonic else value
    shift = operator.lshift if "lshl" in statement.mnemonic else operator.rshift
    wave.scc = _put(wave, statement, shift(value, count % width))


@step("s_bfe_[ui]32")
def _extract(wave: Wave, statement: Statement) -> None:
    _, value, field = _values(wave, statement)
    size = field >> 16 & 0x7F
    is_signed = size and statement.mnemonic.endswith("i32")
    value = ((_signed(value, 32) if is_signed else value) >> field % 32) % (1 << size)
    wave.scc = _put(wave, statement, _signed(value, size) if is_signed else value)


@step("s_bitset[01]_b32")
def _set_bit(wave: Wave, statement: Statement) -> None:
    old, index = _values(wave, statement)
    bit = 1 << index % 32
    _put(wave, statement, old | bit if "set1" in statement.mnemonic else old & ~bit)


@step("s_pack_[lh][lh]_b32_b16")
def _pack(wave: Wave, statement: Statement) -> None:
    halves = zip(_values(wave, statement)[1:], statement.mnemonic.split("_")[2], strict=True)
    low, high = (value >> 16 * (half == "h") & 0xFFFF for value, half in halves)
    _put(wave, statement, low | high << 16)


@step("s_cselect_b(32|64)")
def _select(wave: Wave, statement: Statement) -> None:
    _put(wave, statement, _values(wave, statement)[1 if wave.scc else 2])


@step("s_(add|sub)(_co)?_[ui]32|s_(addc|subb|(add|sub)_co_ci)_u32|s_addk(_co)?_i32")
def _add(wave: Wave, statement: Statement) -> None:
    name, (*_, a, b) = statement.mnemonic, _values(wave, statement)
    if name.endswith("i32"):
        a, b = _signed(a, 32), _signed(b, 16 if "addk" in name else 32)
    b += bool(re.search("addc|subb|_ci", name)) and wave.scc
    total = a - b if "sub" in name else a + b
    _put(wave, statement, total)
    wave.scc = total != (_signed(total, 32) if name.endswith("i32") else total % 2**32)


@step("s_lshl[1-4]_add_u32")
def _scale_and_add(wave: Wave, statement: Statement) -> None:
    _, a, b = _values(wave, statement)
    total = (a << int(statement.mnemonic.removeprefix("s_lshl")[0])) + b
    _put(wave, statement, total)
    wave.scc = total >= 2**32


@step("s_(add|sub)_nc_u64|s_mul_i32")
def _without_carry(wave: Wave, statement: Statement) -> None:
    _, a, b = _values(wave, statement)
    _put(wave, statement, getattr(operator, statement.mnemonic[2:5])(a, b))


@step(f"s_cmp_({'|'.join(RELATIONS)})_[ui](32|64)")
def _compare(wave: Wave, statement: Statement) -> None:
    *_, relation, type = statement.mnemonic.split("_")
    values = _values(wave, statement)
    a, b = (_signed(x, _width(statement)) if type[0] == "i" else x for x in values)
    wave.scc = RELATIONS[relation](a, b)


@step("s_bitcmp[01]_b32")
def _test_bit(wave: Wave, statement: Statement) -> None:
    value, index = _values(wave, statement)
    wave.scc = value >> index % 32 & 1 == ("cmp1" in statement.mnemonic)
