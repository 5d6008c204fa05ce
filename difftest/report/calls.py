"""The table of calls by target, and the lists that follow it, as JSON and for a terminal."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import groupby

from msgspec import Struct
from msgspec.structs import asdict

from difftest.model.probe import Call
from difftest.model.words import some
from difftest.probe.table import CallTable, Cell
from difftest.report.phrases import printable
from difftest.report.result import Result

LEGEND = "8.0: from this PTX version  +: compiles  -: refused  !: a finding  X: a crash or a hang"
HEADER_EVERY = 50
MAX_LISTED = 10


class Row(Struct):
    call: str
    instructions: list[str]
    targets: dict[str, str]
    """By column, as the table has it."""


class Suspicion(Struct):
    reason: str
    case: str
    detail: str


class ProbeResult(Result, kw_only=True):
    table: list[Row]
    suspicions: list[Suspicion]
    uncalled: dict[str, str]


def extend(plain: Result, table: CallTable) -> ProbeResult:
    return ProbeResult(
        **asdict(plain),
        table=[_row(call, table.rows[call]) for call in sorted(table.rows, key=Call.parse)],
        suspicions=[Suspicion(doubt.value, *rest) for doubt, *rest in table.all_suspicions()],
        uncalled=dict(sorted(table.uncalled.items())),
    )


def _row(call: str, cells: Mapping[str, Cell]) -> Row:
    by_mnemonic = {x.instruction.partition(" ")[0]: x.instruction for x in cells.values()}
    marks = {name: str(cell) for name, cell in cells.items()}
    return Row(call, list(filter(None, by_mnemonic.values())), marks)


def render(result: ProbeResult, columns: Mapping[str, Sequence[str]]) -> str:
    lines = []
    for prefix, names in columns.items():
        if rows := [row for row in result.table if row.call.startswith(prefix)]:
            lines += [*_table(rows, names), ""]
    if lines:
        has_holes = any(len(row.targets) < sum(map(len, columns.values())) for row in result.table)
        lines += [LEGEND + "  blank: not in the sample" * has_holes, ""]
    lines += _lists("No call", sorted((why, name) for name, why in result.uncalled.items()))
    lines += _lists(
        "Suspicion", ((x.reason, f"{x.case}  {x.detail}".rstrip()) for x in result.suspicions)
    )
    return printable("\n".join(lines))


def _table(rows: Sequence[Row], columns: Sequence[str]) -> Iterator[str]:
    """The marks lead, since names and instructions are too long to align all three."""
    heads = [x.removeprefix("sm_").removeprefix("gfx").replace("+wave", "w") for x in columns]
    widths = [
        max(len(head), *(len(row.targets.get(column, "")) for row in rows))
        for head, column in zip(heads, columns, strict=True)
    ]

    def line(marks: Iterable[str], rest: str) -> str:
        return " ".join(map(str.ljust, marks, widths)) + f"  {rest}"

    for number, row in enumerate(rows):
        if number % HEADER_EVERY == 0:
            yield line(heads, "intrinsic -> instruction")
        code = f" -> {' | '.join(row.instructions)}" if row.instructions else ""
        yield line((row.targets.get(column, "") for column in columns), row.call + code)


def _lists(title: str, items: Iterable[tuple[str, str]]) -> Iterator[str]:
    for reason, group in groupby(items, key=lambda item: item[0]):
        texts = [text for _, text in group]
        yield f"{title}: {reason} ({some(len(texts), 'intrinsic')})"
        yield from (f"  {text}" for text in texts[:MAX_LISTED])
        if texts[MAX_LISTED:]:
            yield f"  and {len(texts) - MAX_LISTED:,} more, in the JSON result"
        yield ""
