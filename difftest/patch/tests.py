"""The tests that a patch adds."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from difftest.model.target import Backend
from difftest.patch.changes import ChangedFile, Excerpt

_DEFINE = re.compile(r'define [^@]*@("[^"]*"|[-\w$.]+)')


class NewTest(NamedTuple):
    path: str
    text: str
    functions: tuple[str, ...] = ()
    """The new ones, unless all are."""
    is_file: bool = True
    """If not, the text is one function, as the rest of its file is not at hand."""
    backend: Backend | None = None
    """The one that its path names."""


def new_tests(file: ChangedFile) -> Iterator[NewTest]:
    if file.suffix != ".ll":
        return
    for excerpt in file.excerpts:
        places = [*_new_functions(excerpt)]
        names = (*(name for name, _ in places),)
        if not file.is_whole:
            yield from (NewTest(file.path, text, (), False, file.backend) for _, text in places)
        elif excerpt.lines and len(excerpt.edits[0].added) == len(excerpt.lines):
            yield NewTest(file.path, "\n".join(excerpt.lines))
        elif names:
            yield NewTest(file.path, "\n".join(excerpt.lines), names)


def _new_functions(excerpt: Excerpt) -> Iterator[tuple[str, str]]:
    """The name and the text of each whose first line is added."""
    lines = excerpt.lines
    for first in (number for edit in excerpt.edits for number in edit.added):
        if head := _DEFINE.match(lines[first]):
            ends = (n for n in range(first, len(lines)) if lines[n].startswith("}"))
            yield head[1].strip('"'), "\n".join(lines[first : next(ends, len(lines)) + 1])
