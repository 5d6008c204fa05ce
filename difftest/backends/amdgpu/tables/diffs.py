"""The two sides of a unified diff. Each is as long as the diff, so positions carry over."""

import re
from bisect import bisect_left
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

_HUNK = r"@@ -\d{1,9}(?:,\d{1,9})? \+\d{1,9}(?:,\d{1,9})? @@"
_HEADER = re.compile(r"@@ -(\d{1,9})(?:,(\d{1,9}))? \+(\d{1,9})(?:,(\d{1,9}))? @@ ?(.*)")
_CALL = r"(?:[A-Z_]{1,40}_)?BUILTIN\("
_DEF = r"def __builtin_"
_STATEMENT = rf'{_DEF}|class \w{{1,80}}<|let \w{{1,80}} =|include "|\}}'
_INSIDE_A_DEF = re.compile(r'\s*+(?:[:"\[]|let\s++\w++\s*+=[^;:{]*+;)')


class File(NamedTuple):
    """One file's part of a patch. A series of patches may have several of one name."""

    name: str
    start: int


class Hunk(NamedTuple):
    file: File
    start: int
    old: str
    new: str
    added: list[range]
    """Where its added lines are."""
    is_at_top: bool
    """Whether it starts with the file's first line."""

    def adds_to(self, span: range) -> bool:
        i = bisect_left(self.added, span.start + 1, key=lambda line: line.stop)
        return i < len(self.added) and self.added[i].start < span.stop


@dataclass
class _Draft:
    file: File
    start: int
    header: re.Match[str]
    lines: list[str] = field(default_factory=list)
    missing: int = 0
    """How many more lines the header promises, with those of both sides counted twice."""

    def takes(self, line: str) -> bool:
        """The counts of a diff that was edited or pasted are only a hint."""
        is_signature = line.rstrip() == "--"
        return self.missing > 0 or (line.startswith(("+", "-", " ")) and not is_signature)


def unflatten(text: str) -> str:
    """Put back the line ends of a file that was flattened, as when it is pasted from a page."""

    def restore(line: str) -> str:
        has_hunks = re.search(rf". {_HUNK}", line)
        if not has_hunks and len(re.findall(f"{_CALL}|{_DEF}", line)) <= 2:
            return line
        head = _STATEMENT if _DEF in line else _CALL
        starts = [rf"(?<!@@)(?<!//) (?={head}|#(?:undef|endif|define|if))"]
        if has_hunks:
            starts += [rf" (?=[-+](?:{head}|//|/\*|#|[ \t]|\+\+ |-- |$)|{_HUNK}|diff --git )"]
        return re.sub("|".join(starts), "\n", line)

    return "\n".join(map(restore, text.split("\n")))


def is_diff(text: str) -> bool:
    return bool(re.search(rf"^{_HUNK}", text, re.M))


def hunks(text: str) -> Iterator[Hunk]:
    """Those of every file. A commit's message and a mail's signature belong to none."""
    draft: _Draft | None = None
    file, at = File("", 0), 0
    for line in text.split("\n"):
        header = _HEADER.match(line)
        is_name = line.startswith(("diff ", "--- ", "+++ "))
        if draft and (header or is_name or not draft.takes(line)):
            yield _hunk(draft)
            draft = None
        if header:
            missing = int(header[2] or 1) + int(header[4] or 1)
            draft = _Draft(file, at + header.start(5), header, missing=missing)
        elif draft:
            draft.lines.append(line)
            draft.missing -= {"+": 1, "-": 1, "\\": 0}.get(line[:1], 2)
        elif is_name and "/dev/null" not in line:
            file = File(line[4:].split("\t")[0].strip().strip('"'), at)
        at += len(line) + 1
    if draft:
        yield _hunk(draft)


def _hunk(draft: _Draft) -> Hunk:
    def side(own: str, other: str) -> str:
        shown = (" " * len(x) if x.startswith((other, "\\")) else x for x in draft.lines)
        return "\n".join(f" {line[1:]}" if line.startswith(own) else line for line in shown)

    old, new, heading = side("-", "+"), side("+", "-"), draft.header[5]
    added, at = [], draft.start + len(heading) + 1
    for line in draft.lines:
        added += [range(at, at + len(line))] * line.startswith("+")
        at += len(line) + 1
    # git repeats the first line of the def in which a hunk starts.
    if not (heading.startswith("def ") and any(map(_INSIDE_A_DEF.match, (old, new)))):
        heading = " " * len(heading)
    is_at_top = draft.header[1] == "0" or (draft.header[1] == "1" == draft.header[3])
    return Hunk(draft.file, draft.start, f"{heading}\n{old}", f"{heading}\n{new}", added, is_at_top)
