"""A patch as the changes that it makes to each file, with as much of the file as is known."""

from __future__ import annotations

import re
import sys
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import groupby, takewhile
from pathlib import Path, PurePosixPath
from typing import NamedTuple

from difftest.errors import DifftestError
from difftest.files import MIB, read_text
from difftest.model.target import Backend, backends
from difftest.patch.unified import Hunk, hunks

MAX_BYTES = 16 * MIB
STDIN = Path("-")
_NEAR = 40
"""How many lines on each side of a change to source code can still be about the same thing."""
_PROSE = (".md", ".rst", ".txt")
_SHARED_CODE = re.compile(r"\blib/(CodeGen|Transforms|Analysis)/")


class Edit(NamedTuple):
    """A run of changed lines."""

    removed: list[str]
    added: range
    """Which lines of its excerpt."""


@dataclass(frozen=True)
class Excerpt:
    """Consecutive lines of a file after the patch."""

    lines: list[str]
    edits: list[Edit]
    heading: str = ""

    @classmethod
    def of(cls, hunk: Hunk) -> Excerpt:
        lines: list[str] = []
        edits = []
        own = (line for line in hunk.lines if not line.startswith("\\"))
        for is_changed, group in groupby(own, lambda line: line.startswith(("+", "-"))):
            run, first = [*group], len(lines)
            lines += [line[1:] for line in run if not line.startswith("-")]
            if is_changed:
                removed = [line[1:] for line in run if line.startswith("-")]
                edits.append(Edit(removed, range(first, len(lines))))
        return cls(lines, edits, hunk.heading)

    def added(self, edit: Edit) -> list[str]:
        return self.lines[edit.added.start : edit.added.stop]

    def around(self, edit: Edit, *, in_test: bool) -> list[str]:
        """The rest of the test function, or of the paragraph of code, with the nearest first."""

        def goes_on(line: str) -> bool:
            return not line.startswith("}") if in_test else bool(line.strip())

        reach = len(self.lines) if in_test else _NEAR
        earlier = [*reversed(self.lines[max(0, edit.added.start - reach) : edit.added.start])]
        later = self.lines[edit.added.stop : edit.added.stop + reach]
        return [*takewhile(goes_on, [*earlier, self.heading]), *takewhile(goes_on, later)]


@dataclass(frozen=True)
class ChangedFile:
    path: str
    excerpts: list[Excerpt]
    is_whole: bool
    """Whether its one excerpt is all of it."""

    @property
    def suffix(self) -> str:
        return PurePosixPath(self.path).suffix

    def changes(self, pattern: str) -> bool:
        """Whether a line that the patch adds or removes has the pattern."""
        runs = (x.added(edit) + edit.removed for x in self.excerpts for edit in x.edits)
        return any(re.search(pattern, line) for run in runs for line in run)

    @property
    def is_test(self) -> bool:
        in_tests = re.search(r"(^|/)(test|unittests)/", self.path)
        return bool(in_tests) or self.suffix in (".ll", ".mir", ".mlir", ".cl", ".cu", ".hip")

    @property
    def backend(self) -> Backend | None:
        """The one that its path names."""
        return next((x for x in backends() if x.name in self.path), None)

    @property
    def compiles_for(self) -> Sequence[Backend]:
        """The back ends whose code for ordinary IR it has a part in."""
        if self.is_test or re.search(r"(^|/)(clang|mlir)/", self.path):
            return ()
        if self.backend and f"Target/{self.backend}/" in self.path:
            return (self.backend,)
        return backends() if _SHARED_CODE.search(self.path) else ()


@dataclass(frozen=True)
class Patch:
    name: str
    text: str

    @classmethod
    def read(cls, path: Path) -> Patch:
        if path == STDIN and sys.stdin.isatty():
            raise DifftestError("--patch - reads a diff from stdin; pipe `git diff` into it")
        text = read_text(Path("/dev/stdin") if path == STDIN else path, MAX_BYTES)
        patch = cls("the patch" if path == STDIN else str(path), text.replace("\r\n", "\n"))
        if not any(hunks(patch.text)):
            advice = "pass the output of `git diff --no-color` or of `git format-patch`"
            raise DifftestError(f"{patch.name} holds no unified diff; {advice}")
        return patch

    def files(self, trees: Sequence[Path] = ()) -> Iterator[ChangedFile]:
        """A file is read from the first of these source trees in which it has been patched."""
        for file, group in groupby(hunks(self.text), lambda hunk: hunk.file):
            own, path = [*group], re.sub(r"^[abciwo]/", "", file.name)
            if path.endswith(_PROSE):
                continue
            excerpts = [*map(Excerpt.of, own)]
            is_new = own[0].old_line == 0 and not own[1:]
            found = (_in_tree(tree, path, own, excerpts) for tree in trees if not is_new)
            whole = next(filter(None, found), None)
            yield ChangedFile(path, [whole] if whole else excerpts, is_new or bool(whole))


def _in_tree(
    tree: Path, path: str, own: Sequence[Hunk], parts: Sequence[Excerpt]
) -> Excerpt | None:
    """The whole file, if it has each hunk's new lines where the hunk says."""
    if path.startswith("/") or ".." in path.split("/"):
        return None
    with suppress(DifftestError, ValueError):
        lines, edits = read_text(tree / path, MAX_BYTES).replace("\r\n", "\n").split("\n"), []
        for hunk, part in zip(own, parts, strict=True):
            first = hunk.new_line - bool(part.lines)
            if lines[first : first + len(part.lines)] != part.lines:
                return None
            edits += [
                Edit(removed, range(first + added.start, first + added.stop))
                for removed, added in part.edits
            ]
        return Excerpt(lines, edits)
    return None
