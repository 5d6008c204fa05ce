"""Following the arguments of a probed call through the instructions that move and pack them."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from functools import cache, lru_cache

from difftest.backends.amdgpu.assembly import Statement
from difftest.backends.amdgpu.targets import GfxTarget
from difftest.probe import typenames
from difftest.probe.flow import UNKNOWN, Arrival, Byte, Value, arguments_in, bytes_of, computed
from difftest.probe.frame import Signature

REGISTER = re.compile(r"\b(?:([vsa])(?:(\d+)(\.[lh])?|\[(\d+):(\d+)\])|m0|scc|vcc(?:_lo)?)(?!\w)")
_SGPRS = [f"s{n}" for n in range(30)]
"""Those that can hold an argument, be it an implicit one."""
_ARGUMENT_VGPRS, _RESULT_VGPRS = 31, 32
_NARROW_POINTER = re.compile(r"ptr addrspace\([2356]\)")
_ZEROS: Value = (0,) * 4
_PARTS = {"WORD_0": (0, 2), "WORD_1": (2, 4), **{f"BYTE_{i}": (i, i + 1) for i in range(4)}}
"""What SDWA can select."""
NO_RESULT = re.compile(r"s_(wait|set|clause|nop)|v_cmpx|(?!v_)\w+_(store|write)")


class _Computes(Exception):
    """With these operands, the instruction does not move whole bytes."""


def _both(a: Byte, b: Byte) -> Byte:
    if isinstance(a, int) and isinstance(b, int):
        return a & b
    if 0 in (a, b):
        return 0
    return b if a == 0xFF else a if b == 0xFF else computed([(a, b)])


def _either(a: Byte, b: Byte) -> Byte:
    if isinstance(a, int) and isinstance(b, int):
        return a | b
    if not isinstance(a, int) and not isinstance(b, int):
        return a | b
    return b if a == 0 else a if b == 0 else computed([(a, b)])


def _and(a: Value, b: Value) -> Value:
    return tuple(map(_both, a, b))


def _or(a: Value, b: Value) -> Value:
    return tuple(map(_either, a, b))


def _constant(byte: Byte) -> int:
    if not isinstance(byte, int):
        raise _Computes
    return byte


def _distance(bits: Value) -> int:
    whole, rest = divmod(_constant(bits[0]) % 32, 8)
    if rest:
        raise _Computes
    return whole


def _left(value: Value, bits: Value) -> Value:
    return _ZEROS[: _distance(bits)] + value


def _right(value: Value, bits: Value) -> Value:
    return (value + _ZEROS)[_distance(bits) :]


def _permuted(high: Value, low: Value, selectors: Value) -> Value:
    choices = (*low, *high, *[computed([high, low])] * 4, 0, 0xFF)
    return tuple(choices[min(_constant(x), len(choices) - 1)] for x in selectors)


def _inserted(mask: Value, new: Value, old: Value) -> Value:
    return _or(_and(mask, new), _and(tuple(_constant(x) ^ 0xFF for x in mask), old))


_MOVES: dict[str, Callable[..., Value]] = {
    r"[sv]_mov_b\d+|v_readfirstlane_b32|v_accvgpr_\w+": lambda a: a,
    "s_pack_ll_b32_b16|v_pack_b32_f16": lambda a, b: a[:2] + b[:2],
    "s_pack_lh_b32_b16": lambda a, b: a[:2] + b[2:],
    "s_pack_hl_b32_b16": lambda a, b: a[2:] + b[:2],
    "s_pack_hh_b32_b16": lambda a, b: a[2:] + b[2:],
    r"[sv]_and_b(16|32)": _and,
    r"[sv]_or_b(16|32)": _or,
    "s_lshl_b32": _left,
    "s_lshr_b32": _right,
    "v_lshlrev_b32": lambda bits, a: _left(a, bits),
    "v_lshrrev_b32": lambda bits, a: _right(a, bits),
    "v_lshl_or_b32": lambda a, bits, b: _or(_left(a, bits), b),
    "v_and_or_b32": lambda a, b, c: _or(_and(a, b), c),
    "v_alignbit_b32": lambda high, low, bits: _right(low + high, bits),
    "v_perm_b32": _permuted,
    "v_bfi_b32": _inserted,
}
"""A result may be longer than its register, which takes the low bytes."""


@cache
def _move_named(mnemonic: str) -> Callable[..., Value] | None:
    return next((move for names, move in _MOVES.items() if re.fullmatch(names, mnemonic)), None)


def arrival(signature: Signature, target: GfxTarget, llvm: int) -> Iterator[tuple[str, Value]]:
    """The register of each word of the arguments. AMDGPUUsage, "Non-Kernel Functions".

    A word that goes on the stack has none.
    """
    # The others hold implicit arguments. LLVM 19 passes no pointer to the queue.
    free = _SGPRS[:4] * (not target.isa.has_buffer_scratch) + _SGPRS[6:8] * (llvm < 20)
    sgprs = iter(free + _SGPRS[16:])
    returns_in_memory = typenames.words(signature.result) > _RESULT_VGPRS
    vgprs = (f"v{n}" for n in range(returns_in_memory, _ARGUMENT_VGPRS))
    for number, type, is_uniform in signature.parameters:
        length, bits = typenames.shape(_NARROW_POINTER.sub("i32", type))
        # Elements of 16 bits go in pairs. Any other takes registers of its own.
        count, size = (1, 2 * length) if bits == 16 else (length, -(-bits // 8))
        for element in range(count):
            value = bytes_of(number, size, element * size) + (UNKNOWN,) * 3
            for start in range(0, size, 4):
                register = (is_uniform and next(sgprs, "")) or next(vgprs, "")
                yield register, value[start : start + 4]


@lru_cache(maxsize=1024)
def _places(operand: str) -> list[tuple[str, int]]:
    """Each byte of the registers that an operand names."""
    places = []
    for match in REGISTER.finditer(operand):
        bank, number, half, first, last = match.groups()
        numbers = range(int(number or first), int(number or last) + 1) if bank else ()
        names = [f"{bank}{n}" for n in numbers] or [match[0].removesuffix("_lo")]
        offsets = {".l": (0, 1), ".h": (2, 3)}.get(half, range(4))
        places += [(name, offset) for name in names for offset in offsets]
    return places


class Registers:
    """What each holds, as straight-line code runs."""

    def __init__(self, words: Arrival) -> None:
        self._bytes = {(name, i): byte for name, word in words for i, byte in enumerate(word)}
        on_stack = arguments_in(word for name, word in words if not name)
        self.followed = frozenset(arguments_in(word for _, word in words) - on_stack)

    def read(self, operand: str) -> Value:
        if re.fullmatch(r"-?\d+|0x[0-9a-f]+", operand):
            return tuple((int(operand, 0) % 2**32).to_bytes(4, "little"))
        return tuple(self._bytes.get(x, UNKNOWN) for x in _places(operand)) or (UNKNOWN,) * 4

    def run(self, statement: Statement) -> None:
        """The halves of a dual instruction read before either writes."""
        halves = [x.single for x in (statement, statement.partner) if x and x.operands]
        for operand, value in [write for half in halves for write in self._writes(half)]:
            self._bytes |= zip(_places(operand), value, strict=False)

    def _writes(self, statement: Statement) -> list[tuple[str, Value]]:
        mnemonic, (result, *sources) = statement.mnemonic, statement.operands
        if NO_RESULT.match(mnemonic):
            return []
        if re.match("s_(bit)?cmp", mnemonic):
            result, sources = "scc", [result, *sources]
        elif mnemonic.startswith("v_swap_"):
            return [(result, self.read(sources[0])), (sources[0], self.read(result))]
        sources += ["scc"] * mnemonic.startswith("s_cselect")
        self._check_arrival(sources)
        values, size = [*map(self.read, sources)], len(_places(result))
        with suppress(_Computes):
            return [(result, (self._moved(statement, values) + _ZEROS * 2)[:size])]
        return [(result, (computed(values),) * size)]

    def _check_arrival(self, sources: Sequence[str]) -> None:
        """If it reads a scalar register that holds nothing, this build may have another ABI."""
        names = {name for operand in sources for name, _ in _places(operand)[:1]}
        if any((name, 0) not in self._bytes for name in names.intersection(_SGPRS)):
            self.followed = frozenset()

    def _moved(self, statement: Statement, values: Sequence[Value]) -> Value:
        options = dict(x.partition(":")[::2] for x in statement.modifiers)
        highs = [x == "1" for x in re.findall(r"\d", options.pop("op_sel", ""))]
        if statement.mnemonic == "v_pk_mov_b32":
            low, high = (x[4 * i :][:4] for x, i in zip(values, [*highs, 0, 0], strict=False))
            return low + high
        move = _move_named(statement.mnemonic)
        if not move or any(highs) or not all(x.endswith(("_sel", "_unused")) for x in options):
            raise _Computes
        parts = (_PARTS.get(options.get(f"src{i}_sel", "")) for i in range(len(values)))
        value = move(
            *((x[slice(*p)] + _ZEROS)[:4] if p else x for x, p in zip(values, parts, strict=True))
        )
        if not (part := _PARTS.get(options.get("dst_sel", ""))):
            return value
        is_kept = options["dst_unused"] == "UNUSED_PRESERVE"
        rest, (start, stop) = self.read(statement.operands[0]) if is_kept else _ZEROS, part
        return rest[:start] + value[: stop - start] + rest[stop:]
