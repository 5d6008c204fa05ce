"""Reading a back end's table in TableGen or in macros, or a diff of either."""

import re
from collections.abc import Callable, Iterator, Sequence
from itertools import groupby
from typing import NamedTuple

from difftest.errors import DifftestError
from difftest.tables import diffs, macros
from difftest.tables.entries import Entry, Mistake
from difftest.tables.prototypes import MalformedError
from difftest.tables.records import Definitions, Reader, Record, Setting

MAX_BYTES = 2 * 2**20
"""clang's own table has less than a tenth of that."""
_OTHER_FILE = re.compile(
    r"Builtins(?!AMDGPU|NVPTX)\w{0,40}\.(def|td)$|\.(c|cl|cpp|cu|h|hip|ll|md|rst)$"
)
_TABLEGEN = re.compile(r"\bdef\s++__|\b(?:AMDGPU|NVPTX)Builtin\w{0,20}\s*+<")
_MACRO = re.compile(r"^[ \t]*+(?:TARGET_)?BUILTIN\s*+\(", re.M)
_ADVICE = "pass a BuiltinsAMDGPU or BuiltinsNVPTX, as .td or .def, or a diff of one"
_MOST_UNSEEN = 20

GateOf = Callable[[Record], str | None]


class NoBuiltins(DifftestError):
    """A file lists none, or a diff adds or changes none."""


def read_entries(
    text: str, source: str, owner: str, gate_of: GateOf
) -> tuple[tuple[Entry, ...], bool, tuple[str, ...]]:
    """The entries that a table lists; or those that a diff adds or changes.

    With them come whether it is a diff, and where that may hide changes. `source` names the file
    in an error, and `owner` the back end.
    """

    def place(at: int) -> str:
        line, column = text.count("\n", 0, at) + 1, at - text.rfind("\n", 0, at)
        return f"{source}:{line}:{column}"

    lines = diffs.unflatten(text)
    is_diff = diffs.is_diff(lines)
    entries: dict[str, Entry] = {}
    settings: list[Setting] = []
    try:
        if not is_diff:
            entries = {entry.name: entry for entry in _read_file(lines, gate_of)}
        own = _of_the_table(lines, owner) if is_diff else ()
        for _, hunks in groupby(own, lambda hunk: hunk.file):
            change = _Change(list(hunks), gate_of)
            for name in change.removed:
                entries.pop(name, None)
            entries |= {entry.name: entry for entry in change.entries}
            settings += change.settings
    except MalformedError as error:
        raise DifftestError(f"{place(error.at)}: expected {error.expected}") from None
    unseen = tuple(
        f"{place(setting.at)}: this changes builtins that the diff may not show; "
        "pass the whole table"
        for setting in settings[:_MOST_UNSEEN]
    )
    if not entries:
        what = "adds or changes no builtin" if is_diff else "defines no builtin"
        raise DifftestError(unseen[0]) if unseen else NoBuiltins(f"{source} {what}; {_ADVICE}")
    return tuple(entries.values()), is_diff, unseen


def _of_the_table(text: str, owner: str) -> list[diffs.Hunk]:
    """If the diff names no such file, the hunks of any that may be a copy of it."""
    hunks = list(diffs.hunks(text))
    if named := [x for x in hunks if re.search(rf"Builtins{owner}\.(def|td)", x.file.name[-80:])]:
        return named
    copies = {x.file for x in hunks if _TABLEGEN.search(x.new) or _MACRO.search(x.new)}
    copies = {file for file in copies if not _OTHER_FILE.search(file.name[-80:])}
    return [hunk for hunk in hunks if hunk.file in copies]


def _is_tablegen(text: str) -> bool:
    return bool(_TABLEGEN.search(text)) and not _MACRO.search(text)


def _read_file(text: str, gate_of: GateOf) -> Iterator[Entry]:
    records = Reader(text, 0, Definitions(), is_part=False)
    for found in records if _is_tablegen(text) else macros.read(text, 0):
        if isinstance(found, Mistake):
            raise MalformedError(found.at, found.expected)
        if isinstance(found, Record):
            yield found.entry._replace(features=gate_of(found))


class _Placed(NamedTuple):
    entry: Entry
    place: tuple[int, int]
    """Its hunk, and its block in that."""
    arguments: tuple[str, ...]

    @property
    def identity(self) -> object:
        """To move a builtin, or to change any argument, may re-gate it if its gate is unknown."""
        return self if self.entry.features is None else self.entry


class _Side:
    """The table before a patch, or after it."""

    def __init__(self, hunks: Sequence[diffs.Hunk], gate_of: GateOf, *, is_new: bool) -> None:
        self.entries: list[_Placed] = []
        self.settings: list[Setting] = []
        known = Definitions()
        is_td = hunks[0].file.name.endswith(".td") or any(_is_tablegen(x.new) for x in hunks)
        for hunk in hunks:
            text = hunk.new if is_new else hunk.old
            records = Reader(text, hunk.start, known, is_part=True, is_at_top=hunk.is_at_top)
            for found in records if is_td else macros.read(text, hunk.start):
                if isinstance(found, Record):
                    place = hunk.start, found.block
                    entry = found.entry._replace(features=gate_of(found))
                    self.entries.append(_Placed(entry, place, found.arguments))
                elif isinstance(found, Setting):
                    self.settings.append(found)
                # A hunk may start or end in the middle of an entry that it does not change.
                elif is_new and hunk.adds_to(found.span):
                    raise MalformedError(found.at, found.expected)


class _Change:
    """What one patch does to the table."""

    def __init__(self, hunks: Sequence[diffs.Hunk], gate_of: GateOf) -> None:
        self.new, self.old = (_Side(hunks, gate_of, is_new=x) for x in (True, False))

    @property
    def removed(self) -> set[str]:
        return {x.entry.name for x in self.old.entries} - {x.entry.name for x in self.new.entries}

    @property
    def entries(self) -> Iterator[Entry]:
        before = {x.identity for x in self.old.entries}
        return (x.entry for x in self.new.entries if x.identity not in before)

    @property
    def settings(self) -> list[Setting]:
        """Those that it changes. A new class or variable has no users but new ones."""
        old, new = ({x[:2] for x in side.settings} for side in (self.old, self.new))
        names = {"let", *(name for name, _ in old)}
        changed = [x for x in self.new.settings if x[:2] not in old and x.name in names]
        return changed or [x for x in self.old.settings if x[:2] not in new and x.name == "let"]
