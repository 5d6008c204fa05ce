"""The scalar ALU."""

import re
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from difftest.backends.amdgpu.assembly import Statement
from difftest.backends.amdgpu.families.types import INT
from difftest.backends.amdgpu.interpreter.integers import field, first_high, first_low, low
from difftest.backends.amdgpu.interpreter.masks import RELATION, holds
from difftest.backends.amdgpu.interpreter.steps import step
from difftest.backends.amdgpu.interpreter.table import Kind, Unit
from difftest.backends.amdgpu.interpreter.terms import EXEC, Term, term
from difftest.backends.amdgpu.interpreter.valu import fetch, operands
from difftest.backends.amdgpu.interpreter.wave import IB_STS2, MODE, SCC, Wave
from difftest.backends.amdgpu.op import Bank
from difftest.machine.errors import TrapError, UnsupportedError
from difftest.numerics import integers
from difftest.numerics.ieee import HALF, SINGLE
from difftest.numerics.integers import ones, overflows, signed, wrap
from difftest.numerics.layout import Words

Compute = Callable[..., Any]
"""`compute(unit, *sources)` gives the result, or that and the new SCC."""

_LOGIC: dict[str, Compute] = {
    "and": lambda u, a, b: a & b,
    "or": lambda u, a, b: a | b,
    "xor": lambda u, a, b: a ^ b,
    "nand": lambda u, a, b: ~(a & b),
    "nor": lambda u, a, b: ~(a | b),
    "xnor": lambda u, a, b: ~(a ^ b),
    "andn2|and_not1": lambda u, a, b: a & ~b,
    "orn2|or_not1": lambda u, a, b: a | ~b,
    "andn1|and_not0": lambda u, a, b: ~a & b,
    "orn1|or_not0": lambda u, a, b: ~a | b,
}


def _row(mnemonics: str, compute: Compute, *, tests: bool = False, reads: str = "") -> None:
    """The end of a mnemonic gives the type of the sources. If it `tests`, SCC says whether the
    result is not zero. `reads` adds the "destination" as the first source, or "scc" as the last."""

    @step(f"s_({mnemonics})")
    def _run(wave: Wave, statement: Statement) -> None:
        port, (destination, *sources) = wave.scalar, operands(statement)
        kind = Kind.named(statement.mnemonic.rpartition("_")[2])
        values = [fetch(port, x, kind) for x in [destination] * (reads == "destination") + sources]
        values += [wave.special(SCC) & 1] * (reads == "scc")
        numbers = [
            signed(x, kind.bits) if kind.is_signed else x if kind.bits == 64 else x.view(np.int64)
            for x in values
        ]
        try:
            result = compute(Unit.of(wave, statement.mnemonic, kind), *numbers)
        except TypeError as error:
            raise TrapError(f"{statement.mnemonic} has another number of operands") from error
        result, scc = result if isinstance(result, tuple) else (result, None)
        port.put(
            destination.term,
            result := wrap(result, 32 * len(destination.term.numbers) or kind.bits),
        )
        if tests or scc is not None:
            wave.set_special(SCC, result != 0 if tests else scc)


def _checked(u: Unit, total: Any) -> tuple[Any, Any]:
    return total, overflows(total, 32, u.is_signed)


def _short(number: Any) -> Any:
    return signed(wrap(number, 16), 16)


def _whole_quads(u: Unit, a: Any) -> Any:
    bits = wrap(a, 64)
    return ((bits | bits >> 1 | bits >> 2 | bits >> 3) & ones(64) // 15) * 15


def _spaced(a: Any, count: int, source: int, goal: int) -> Any:
    """Every `source`th bit, at every `goal`th place."""
    return sum((wrap(a, 64) >> source * i & 1) << goal * i for i in range(count))


_row("mov_b(32|64)|sext_i32_i(8|16)", lambda u, a: a)
_row("movk_i32", lambda u, a: _short(a))
_row("cselect_b(32|64)", lambda u, a, b, scc: np.where(scc, a, b), reads="scc")
_row("brev_b(32|64)", lambda u, a: integers.reverse(wrap(a, u.bits), u.bits))
_row("not_b(32|64)", lambda u, a: ~a, tests=True)
_row("wqm_b(32|64)", _whole_quads, tests=True)
_row("quadmask_b(32|64)", lambda u, a: _spaced(_whole_quads(u, a), 16, 4, 1), tests=True)
_row("bitreplicate_b64_b32", lambda u, a: _spaced(a, 32, 1, 2) * 3)
for _names, _compute in _LOGIC.items():
    _row(f"({_names})_b(32|64)", _compute, tests=True)
_row("lshl_b(32|64)", lambda u, a, n: a << n % u.bits, tests=True)
_row("lshr_b(32|64)|ashr_i(32|64)", lambda u, a, n: a >> n % u.bits, tests=True)
_row("bfe_[ui](32|64)", lambda u, a, b: field(u, a, b % u.bits, b >> 16 & 0x7F), tests=True)
_row("bfm_b(32|64)", lambda u, a, b: low(a * 0 - 1, a % u.bits) << b % u.bits)
_row("bitset0_b(32|64)", lambda u, a, n: a & ~(n * 0 + 1 << n % u.bits), reads="destination")
_row("bitset1_b(32|64)", lambda u, a, n: a | n * 0 + 1 << n % u.bits, reads="destination")
_row("bcnt1_i32_b(32|64)", lambda u, a: np.bitwise_count(a), tests=True)
_row("bcnt0_i32_b(32|64)", lambda u, a: u.bits - np.bitwise_count(a), tests=True)
_row("(ff1|ctz)_i32_b(32|64)", first_low)
_row("ff0_i32_b(32|64)", lambda u, a: first_low(u, wrap(~a, u.bits)))
_row("flbit_i32(_b32|_b64|_i64)?|clz_i32_u(32|64)|cls_i32(_i64)?", first_high)

_row("add(_co)?_[ui]32", lambda u, a, b: _checked(u, a + b))
_row("sub(_co)?_[ui]32", lambda u, a, b: _checked(u, a - b))
_row("(addc|add_co_ci)_u32", lambda u, a, b, scc: _checked(u, a + b + scc), reads="scc")
_row("(subb|sub_co_ci)_u32", lambda u, a, b, scc: _checked(u, a - b - scc), reads="scc")
_row("addk(_co)?_i32", lambda u, a, b: _checked(u, a + _short(b)), reads="destination")
for _count in range(1, 5):
    _row(f"lshl{_count}_add_u32", partial(lambda n, u, a, b: _checked(u, (a << n) + b), _count))
_row("add_nc_u64", lambda u, a, b: a + b)
_row("sub_nc_u64", lambda u, a, b: a - b)
_row("mul_(i32|u64)", lambda u, a, b: a * b)
_row("mulk_i32", lambda u, a, b: a * _short(b), reads="destination")
_row("mul_hi_[ui]32", lambda u, a, b: a * b >> 32)
_row("abs_i32", lambda u, a: abs(a), tests=True)
_row("absdiff_i32", lambda u, a, b: abs(signed(wrap(a - b, 32), 32)), tests=True)
_row("min_[ui]32", lambda u, a, b: (np.minimum(a, b), a < b))
_row("max_[ui]32", lambda u, a, b: (np.maximum(a, b), a >= b))


@step("s_cmov(_b32|_b64|k_i32)", 2)
def _move_if(wave: Wave, statement: Statement) -> None:
    port, kind = wave.scalar, Kind.named(statement.mnemonic[-3:])
    old, new = (fetch(port, x, kind) for x in operands(statement))
    new = wrap(_short(new), 32) if kind.is_signed else new
    port.put(term(statement.operands[0]), np.where(wave.special(SCC) & 1, new, old))


@step("s_pack_[lh][lh]_b32_b16", 3)
def _pack(wave: Wave, statement: Statement) -> None:
    destination, *sources = map(term, statement.operands)
    halves = zip(sources, statement.mnemonic.split("_")[2], strict=True)
    first, second = (wave.scalar.get(x, INT) >> 16 * (half == "h") & 0xFFFF for x, half in halves)
    wave.scalar.put(destination, first | second << 16)


@step("s_cvt_hi_f32_f16", 2)
def _widen_high(wave: Wave, statement: Statement) -> None:
    destination, source = map(term, statement.operands)
    wave.scalar.put(destination, SINGLE.convert(wave.scalar.get(source, INT) >> 16, HALF))


def _with_exec(compute: Compute, wave: Wave, statement: Statement) -> None:
    port, kind = wave.scalar, Kind.named(statement.mnemonic[-3:])
    destination, source = map(term, statement.operands)
    exec = Term(Bank.SCALAR, (EXEC, EXEC + 1)[: kind.bits // 32])
    old = port.get(exec, kind.scalar)
    port.put(exec, new := wrap(compute(None, port.get(source, kind.scalar), old), kind.bits))
    port.put(destination, old if "save" in statement.mnemonic else new)
    wave.set_special(SCC, new != 0)


for _names, _compute in _LOGIC.items():
    step(f"s_({_names})_(save|wr)exec_b(32|64)", 2)(partial(_with_exec, _compute))


@step(f"s_cmpk?_{RELATION}_[uif](16|32|64)", 2)
def _compare(wave: Wave, statement: Statement) -> None:
    _, verb, relation, name = statement.mnemonic.split("_")
    kind = Kind.named(name)
    a, b = (fetch(wave.scalar, x, kind) for x in operands(statement))
    if verb == "cmpk":
        b = wrap(_short(b), 32 if kind.is_signed else 16)
    wave.set_special(SCC, holds(wave, relation, kind, a, b))


@step("s_bitcmp[01]_b(32|64)", 2)
def _test_bit(wave: Wave, statement: Statement) -> None:
    kind = Kind.named(statement.mnemonic[-3:])
    value, index = (fetch(wave.scalar, x, kind) for x in operands(statement))
    wave.set_special(SCC, value >> index % kind.bits & 1 == ("cmp1" in statement.mnemonic))


def _field(text: str, names: str = "HW_REG_(?:WAVE_)?MODE|1") -> tuple[int, int]:
    """The first bit and the size of a part of a hardware register with one of these names."""
    match = re.fullmatch(rf"hwreg\((?:{names})(?:, *(\d\d?), *(\d\d?))?\)", text)
    if not match:
        raise UnsupportedError(f"the register {text}")
    return int(match[1] or 0), int(match[2] or 32)


@step("s_setreg(_imm32)?_b32|s_(round|denorm)_mode", is_rare=True)
def _set_mode(wave: Wave, statement: Statement) -> None:
    fields = {"s_round_mode": (0, 4), "s_denorm_mode": (4, 4)}
    if "FLAT_SCR" not in statement.operands[0] and "SCHED_MODE" not in statement.operands[0]:
        at, size = fields.get(statement.mnemonic) or _field(statement.operands[0])
        value: Words = wrap(wave.scalar.get(term(statement.operands[-1]), INT), size)
        wave.set_special(MODE, wave.special(MODE) & ~np.uint64(ones(size) << at) | value << at)


@step("s_getreg_b32", 2, is_rare=True)
def _get_register(wave: Wave, statement: Statement) -> None:
    destination, register = statement.operands
    is_status = "IB_STS2" in register
    at, size = _field(register, "HW_REG_IB_STS2") if is_status else _field(register)
    value = wave.special(IB_STS2 if is_status else MODE)
    wave.scalar.put(term(destination), wrap(value >> at, size))


@step(r"s_(nop|clause|delay_alu|wait(cnt\w*|_\w+cnt|_alu)|(set_)?inst_prefetch\w*)|v_nop")
def _wait(wave: Wave, statement: Statement) -> None:
    """Every instruction is complete before the next begins."""


@step(
    r"s_setprio|s_sleep|s_dcache_(inv|wb)\w*|(s|global|flat)_prefetch\w+",
    is_rare=True,
)
def _signal(wave: Wave, statement: Statement) -> None:
    """It concerns the scheduler or the caches, and changes nothing in this wave."""


@step("s_sendmsg", is_rare=True)
def _send(wave: Wave, statement: Statement) -> None:
    if "DEALLOC_VGPRS" not in str(statement):
        raise UnsupportedError(statement.mnemonic)


@step("s_trap", is_rare=True)
def _trap(wave: Wave, statement: Statement) -> None:
    if wave.vector.count:
        raise TrapError("s_trap is reached").by(wave.vector.threads[0])


@step("s_set_vgpr_msb")
def _choose_banks(wave: Wave, statement: Statement) -> None:
    """The parser has given the registers beyond v255 the names that their comments state."""
