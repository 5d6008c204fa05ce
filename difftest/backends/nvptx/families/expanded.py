"""Intrinsics that stand for no one instruction. LLVM has replaced most of them by ordinary IR.

NVPTXUsage does not describe them. Each means what its name says, as CUDA's function of that name
does: a rotation is by the amount modulo the width.
"""

from collections.abc import Callable, Iterator
from functools import partial
from itertools import product
from typing import ClassVar

from difftest.backends.nvptx.families.integers import (
    COUNT,
    INTEGERS,
    LETTERS,
    Row,
    RowOp,
    number,
    nvvm,
)
from difftest.model.op import axis, family
from difftest.model.operands import DOUBLE, FLOAT, I16, I32, I64, Register, Scalar
from difftest.model.spelling import OLDEST_LLVM, UPGRADES_UNDECLARED, Builtin, Intrinsic

_REMOVED = {"rotate": 20, "bitcast": 20, "swap": 21}
_KEPT = ("lohi", "d2i", "move")


def _rotated(width: int, sign: int, a: int, count: int) -> int:
    count = sign * count % width
    return a << count | a >> width - count


def _reversed(width: int, a: int) -> int:
    return int(f"{a:0{width}b}"[::-1], 2)


def _leading_zeros(width: int, a: int) -> int:
    return width - a.bit_length()


def _chosen(choose: str, type: str, a: int, b: int) -> int:
    return sorted([number(type, a), number(type, b)])[choose == "max"]


def _magnitude(width: int, a: int) -> int:
    return abs(number(f"s{width}", a))


def _row(
    name: str, result: Scalar, formula: Callable[..., int], *sources: Register | Scalar
) -> tuple[str, Row]:
    """A source that is given as a type is named by its place."""
    registers = (
        x if isinstance(x, Register) else Register(own, x)
        for own, x in zip("ab", sources, strict=False)
    )
    return name, Row(nvvm(name), result, (*registers,), formula)


def _rows() -> Iterator[tuple[str, Row]]:
    yield _row("lohi.i2d", DOUBLE, lambda low, high: high << 32 | low, I32, I32)
    yield _row("d2i.lo", I32, int, DOUBLE)
    yield _row("d2i.hi", I32, lambda a: a >> 32, DOUBLE)
    for type in (I16, I32, I64, FLOAT, DOUBLE):
        yield _row(f"move.{type.llvm}", type, int, type)
    yield _row("bitcast.f2i", I32, int, FLOAT)
    yield _row("bitcast.i2f", FLOAT, int, I32)
    yield _row("bitcast.d2ll", I64, int, DOUBLE)
    yield _row("bitcast.ll2d", DOUBLE, int, I64)
    yield _row("rotate.b32", I32, partial(_rotated, 32, 1), I32, COUNT)
    yield _row("rotate.b64", I64, partial(_rotated, 64, 1), I64, COUNT)
    yield _row("rotate.right.b64", I64, partial(_rotated, 64, -1), I64, COUNT)
    yield _row("swap.lo.hi.b64", I64, lambda a: _rotated(64, 1, a, 32), I64)
    for width, letter in ((32, "i"), (64, "ll")):
        word = INTEGERS[width]
        yield _row(f"brev{width}", word, partial(_reversed, width), word)
        yield _row(f"clz.{letter}", I32, partial(_leading_zeros, width), word)
        yield _row(f"popc.{letter}", I32, int.bit_count, word)
        # That of the lowest number is undefined in CUDA, and poison from LLVM 23 on.
        name, row = _row(f"abs.{letter}", word, partial(_magnitude, width), word)
        yield name, row._replace(open_at=1 << width - 1)
    for (name, letter), choose in product(LETTERS.items(), ("min", "max")):
        word = INTEGERS[int(name[1:])]
        yield _row(f"{choose}.{letter}", word, partial(_chosen, choose, name), word, word)


@family("expanded", groups=["scalar"], section="Instructions")
class Expanded(RowOp):
    """Move, rotate, count or compare bits, by whatever instructions llc chooses."""

    builtins: ClassVar = {19: "lohi_* d2i_* bitcast_*"}
    has_instruction = False
    rows: ClassVar = dict(_rows())
    form: str = axis(*rows)

    def intrinsic(self, llvm: int) -> Intrinsic:
        stem = self.form.partition(".")[0]
        if stem in _KEPT or llvm < _REMOVED.get(stem, OLDEST_LLVM):
            return self.row.intrinsic
        return self.row.intrinsic._replace(since=UPGRADES_UNDECLARED)

    def builtin(self, llvm: int) -> Builtin | None:
        called = super().builtin(llvm)
        is_removed = llvm >= _REMOVED.get(self.form.partition(".")[0], llvm + 1)
        return called._replace(since=None) if called and is_removed else called
