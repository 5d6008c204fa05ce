"""A comparison as text or Markdown, with what needs attention first."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from itertools import takewhile
from typing import NamedTuple

from difftest.diff.changes import Change
from difftest.diff.comparison import Comparison
from difftest.model.probe import family_of
from difftest.model.words import some
from difftest.report import phrases
from difftest.report.markup import as_code, as_prose
from difftest.report.result import Finding, ranked

MAX_ITEMS = 20
MAX_NAMES = 3
"""Of one family. More are written as a glob."""


class Style(NamedTuple):
    prose: Callable[[str], str]
    code: Callable[[str], str]
    heading: str
    item: str
    detail: str


TEXT = Style(str, str, "{}", "  {}", "      {}")
MARKDOWN = Style(as_prose, as_code, "### {}\n", "- {}", "  - {}")

Item = Sequence[str]
"""A line, and its details."""


def render(comparison: Comparison, style: Style) -> str:
    old, new = (tools["llc"].version for tools in (comparison.old, comparison.new))
    lines = [style.prose(f"From LLVM {old} to {new}: {_headline(comparison)}."), ""]
    for title, count, items in _sections(comparison, style):
        if items:
            lines.append(style.heading.format(f"{title} ({count:,})"))
            for first, *details in items[:MAX_ITEMS]:
                lines += [style.item.format(first), *map(style.detail.format, details)]
            if rest := len(items[MAX_ITEMS:]):
                lines.append(style.item.format(f"and {rest:,} more, in the JSON result"))
            lines.append("")
    lines += [style.prose(f"Note: {note}.") for note in comparison.notes]
    return phrases.printable("\n".join(lines).rstrip()) + "\n"


def _headline(c: Comparison) -> str:
    changed = {
        name for x in (*c.declarations, *c.verdicts, *c.instructions) for name in x.intrinsics
    }
    return (
        f"{some(len(c.introduced) + len(c.arrived), 'fault')} introduced, {len(c.fixed)} fixed, "
        f"{len(c.unchanged)} in both; {some(len(c.added), 'intrinsic')} added, "
        f"{len(c.removed):,} removed, {len(changed):,} changed"
        + f"; {len(c.lost)} of the families lost"
        * bool(c.lost)
    )


def _sections(c: Comparison, style: Style) -> Iterator[tuple[str, int, list[Item]]]:
    for title, findings in (
        ("Faults introduced", c.introduced),
        ("Faults in what the old build lacks", c.arrived),
        ("Faults fixed", c.fixed),
        ("Faults in what the new build lacks", c.departed),
    ):
        yield title, len(findings), [_fault(finding, style) for finding in ranked(findings)]
    yield "Families lost", len(c.lost), [[style.code(name)] for name in c.lost]
    yield "Not checked on the new build", len(c.errors), [[style.prose(x)] for x in c.errors]
    for title, names in (("Intrinsics removed", c.removed), ("Intrinsics added", c.added)):
        yield title, len(names), [[text] for text in _by_family(names, style)]
    for title, changes in (
        ("Declarations changed", c.declarations),
        ("Verdicts changed", c.verdicts),
        ("Instructions changed", c.instructions),
    ):
        count = len({name for change in changes for name in change.intrinsics})
        yield title, count, [_change(change, style) for change in changes]


def _fault(finding: Finding, style: Style) -> Item:
    extent = f"{finding.kind}, {finding.status}, {phrases.extent(finding)}"
    return [
        f"{style.code(finding.id)} ({extent})",
        style.prose(finding.summary),
        f"case: {style.code(finding.case)}",
    ]


def _change(change: Change, style: Style) -> Item:
    names = _by_family(change.intrinsics, style)
    rest = f", and {len(names) - MAX_NAMES} more families" * (len(names) > MAX_NAMES)
    item = [f"{style.prose(change.what)}: {', '.join(names[:MAX_NAMES])}{rest}"]
    if change.targets:
        item.append(f"on {style.prose(', '.join(change.targets))}")
    if change.old and change.new and change.old != change.new:
        item.append(f"as in {style.code(change.example)}")
        item += [f"old: {style.code(change.old)}", f"new: {style.code(change.new)}"]
    elif ":" in change.example:
        item.append(f"as in {style.code(change.example)}")
    return item


def _by_family(names: Sequence[str], style: Style) -> list[str]:
    """The largest family first."""
    families = [(name.split(".")[1], family_of(name)) for name in names]
    texts = []
    for family, count in Counter(families).most_common():
        own = [name for name, other in zip(names, families, strict=True) if other == family]
        glob = f"{count:,} of {style.code(_glob(own))}"
        texts.append(glob if count > MAX_NAMES else ", ".join(map(style.code, own)))
    return texts


def _glob(names: Sequence[str]) -> str:
    columns = zip(*(name.split(".") for name in names), strict=False)
    return ".".join(words[0] for words in takewhile(lambda x: len({*x}) == 1, columns)) + "*"
