"""The inputs and results of each op of a case, as text."""

import math
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from difftest.machine.inspection import Inspection, Side
from difftest.machine.memory import Change
from difftest.machine.views import Grid, Record
from difftest.model.case import Case
from difftest.model.operands import Register
from difftest.numerics.formats import FloatFormat
from difftest.numerics.layout import Words

_INDENT = "  "
_LINE_BYTES = 16
_ABSENT = "."


def describe_run(case: Case, runs: Sequence[Inspection], *, all_registers: bool) -> str:
    lines = [f"case {case}"]
    for number, run in enumerate(runs, 1):
        title = f"step {number} of {len(runs)}: {run.op}"
        lines += ["", title] if len(runs) > 1 else []
        inputs = list(_side(run.inputs, all_registers))
        results = [*_side(run.results, all_registers), *_changes(run.changes)]
        lines += ["", "inputs", *_indented(inputs or ["none"])]
        lines += ["", "results", *_indented(results or ["none, and memory is unchanged"])]
    return "\n".join(lines)


def _indented(lines: Sequence[str]) -> list[str]:
    return [_INDENT + line for line in lines]


def _table(rows: Sequence[Sequence[str]]) -> list[str]:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return [" ".join(map(str.rjust, row, widths)) for row in rows]


def _pairs(pairs: Mapping[str, str]) -> list[str]:
    width = max(map(len, pairs), default=0)
    return [f"{name:{width}}  {text}" for name, text in pairs.items()]


def _side(side: Side, all_registers: bool) -> Iterator[str]:
    for view in side.views:
        yield from _grid(view) if isinstance(view, Grid) else _record(view)
    yield from _registers(side.registers if all_registers else side.loose)


def _grid(grid: Grid) -> Iterator[str]:
    values = grid.value
    *lead, rows, columns = values.shape
    note = f", {grid.note}" if grid.note else ""
    for index in np.ndindex(*lead):
        yield f"{grid.name}{list(index) or ''}: {rows} x {columns} of {grid.type}{note}"
        yield from _indented(_table(_cells(grid, values[index])))


def _cells(grid: Grid, matrix: NDArray[Any]) -> list[list[str]]:
    if isinstance(grid.format, FloatFormat):
        # Enough digits to tell any two values apart, and to give most narrow ones exactly.
        style = f".{max(5, math.ceil((grid.format.mantissa + 1) * math.log10(2)) + 1)}g"
    else:
        style = f"0{-(-grid.format.bits // 4)}x" if grid.type.startswith("b") else "d"
    return [[_ABSENT if x is None else format(x, style) for x in row] for row in matrix.tolist()]


def _record(record: Record) -> Iterator[str]:
    yield f"{record.name}:"
    fields = {name: _field(name, value) for name, value in record.value.items() if value != ()}
    yield from _indented(_pairs(fields))


def _field(name: str, value: object) -> str:
    if isinstance(value, tuple):
        return " ".join(_ABSENT if x is None else str(x) for x in value)
    return f"{value:#x}" if name.endswith("address") else str(value)


def _registers(registers: Mapping[Register, Words]) -> Iterator[str]:
    """Those on which the lanes agree take a line each. The others share a table."""
    uniform, varying = {}, {}
    for name, words in _columns(registers):
        if (words == words[0]).all():
            uniform[name] = f"{words[0]:#x} in every lane"
        else:
            digits = -(-int(words.max()).bit_length() // 4)
            varying[name] = [f"0x{word:0{digits}x}" for word in words.tolist()]
    yield from _pairs(uniform)
    if varying:
        rows = enumerate(zip(*varying.values(), strict=True))
        yield from _table([("lane", *varying), *((str(lane), *row) for lane, row in rows)])


def _columns(registers: Mapping[Register, Words]) -> Iterator[tuple[str, Words]]:
    """An operand of AMDGPU's may take several registers."""
    for register, words in registers.items():
        columns = words.reshape(len(words), -1).T
        for i, column in enumerate(columns):
            yield f"{register.name}[{i}]" if len(columns) > 1 else register.name, column


def _changes(changes: Sequence[Change]) -> Iterator[str]:
    for space in dict.fromkeys(change.space for change in changes):
        yield f"{space} memory, before -> after:"
        for _, address, before, after in (x for x in changes if x.space is space):
            for at in range(0, len(after), _LINE_BYTES):
                old, new = (data[at : at + _LINE_BYTES].hex() for data in (before, after))
                yield f"{_INDENT}{address + at:#x}  {old} -> {new}"
