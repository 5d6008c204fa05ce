"""The two sides of a unified diff. Each is as long as the diff, so positions carry over."""

import re
from bisect import bisect_left
from collections.abc import Iterator
from typing import NamedTuple

from difftest.patch import unified

_HUNK = r"@@ -\d{1,9}(?:,\d{1,9})? \+\d{1,9}(?:,\d{1,9})? @@"
_CALL = r"(?:[A-Z_]{1,40}_)?BUILTIN\("
_DEF = r"def __"
_STATEMENT = rf'{_DEF}|class \w{{1,80}}<|let \w{{1,80}} =|include "|\}}'
_INSIDE_A_DEF = re.compile(r'\s*+(?:[:"\[]|let\s++\w++\s*+=[^;:{]*+;)')


class Hunk(NamedTuple):
    file: unified.File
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
    return map(_sides, unified.hunks(text))


def _sides(draft: unified.Hunk) -> Hunk:
    def side(own: str, other: str) -> str:
        shown = (" " * len(x) if x.startswith((other, "\\")) else x for x in draft.lines)
        return "\n".join(f" {line[1:]}" if line.startswith(own) else line for line in shown)

    old, new, heading = side("-", "+"), side("+", "-"), draft.heading
    added, at = [], draft.start + len(heading) + 1
    for line in draft.lines:
        added += [range(at, at + len(line))] * line.startswith("+")
        at += len(line) + 1
    # git repeats the first line of the def in which a hunk starts.
    if not (heading.startswith("def ") and any(map(_INSIDE_A_DEF.match, (old, new)))):
        heading = " " * len(heading)
    is_at_top = draft.old_line == 0 or draft.old_line == 1 == draft.new_line
    return Hunk(draft.file, draft.start, f"{heading}\n{old}", f"{heading}\n{new}", added, is_at_top)
