"""The hunks of a unified diff."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

_HEADER = re.compile(r"@@ -(\d{1,9})(?:,(\d{1,9}))? \+(\d{1,9})(?:,(\d{1,9}))? @@ ?(.*)")


class File(NamedTuple):
    """One file's part of a patch. A series of patches may have several of one name."""

    name: str
    start: int


@dataclass
class Hunk:
    file: File
    start: int
    """Where its heading is in the diff."""
    heading: str
    """An earlier line of the file, which git takes for the start of the enclosing definition."""
    old_line: int
    new_line: int
    missing: int
    """How many more lines the header promises, with those of both sides counted twice."""
    lines: list[str] = field(default_factory=list)

    def takes(self, line: str) -> bool:
        """The counts of a diff that was edited or pasted are only a hint."""
        is_signature = line.rstrip() == "--"
        return self.missing > 0 or (line.startswith(("+", "-", " ")) and not is_signature)


def hunks(text: str) -> Iterator[Hunk]:
    """Those of every file. A commit's message and a mail's signature belong to none."""
    hunk: Hunk | None = None
    file, at = File("", 0), 0
    for line in text.split("\n"):
        header = _HEADER.match(line)
        is_name = line.startswith(("diff ", "--- ", "+++ "))
        if hunk and (header or is_name or not hunk.takes(line)):
            yield hunk
            hunk = None
        if header:
            size = int(header[2] or 1) + int(header[4] or 1)
            hunk = Hunk(file, at + header.start(5), header[5], int(header[1]), int(header[3]), size)
        elif hunk:
            hunk.lines.append(line)
            hunk.missing -= {"+": 1, "-": 1, "\\": 0}.get(line[:1], 2)
        elif is_name and "/dev/null" not in line:
            file = File(line[4:].split("\t")[0].strip().strip('"'), at)
        at += len(line) + 1
    if hunk:
        yield hunk
