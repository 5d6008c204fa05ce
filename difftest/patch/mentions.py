"""Which intrinsics, builtins and MLIR ops a patch touches.

A run of changed lines touches what it names. If it names nothing, it touches what the rest of its
test function or its paragraph names; and failing that, the intrinsics that its words most resemble.
"""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from enum import Enum, auto
from pathlib import PurePosixPath
from typing import NamedTuple

from difftest.model.route import Language
from difftest.model.target import Backend
from difftest.model.vocabulary import Vocabulary, words_in
from difftest.patch.changes import ChangedFile, Edit, Excerpt

_TOKEN = re.compile(r"[A-Za-z](?:[\w.]|::(?=[a-z0-9]))*")
_PASTED = r'([._]?"?\s*#|[._](?!\w))?'
"""After the first part of a name that TableGen or C++ puts together."""
_COMMENT = re.compile(r"//.*")


class Role(Enum):
    DEFINED = auto()
    """The patch adds its definition."""
    ADDED = auto()
    REMOVED = auto()
    NEARBY = auto()
    """No changed line names it."""


class Mention(NamedTuple):
    language: Language
    backend: Backend
    text: str
    """As LLVM, clang or MLIR would name it."""
    names: frozenset[str]
    """Those of the vocabulary that it stands for."""
    role: Role = Role.ADDED


def mentions(file: ChangedFile, vocabularies: Mapping[Backend, Vocabulary]) -> Iterator[Mention]:
    reader = _Reader(file, vocabularies)
    for excerpt in file.excerpts:
        for edit in excerpt.edits:
            yield from reader.touched(excerpt, edit)


class _Reader:
    def __init__(self, file: ChangedFile, vocabularies: Mapping[Backend, Vocabulary]) -> None:
        self.file, self.vocabularies = file, vocabularies

    def touched(self, excerpt: Excerpt, edit: Edit) -> Sequence[Mention]:
        added, removed = map(self._without_comments, (excerpt.added(edit), edit.removed))
        if "".join(added).split() == "".join(removed).split():
            return ()
        own = [*self._named(added), *(x._replace(role=Role.REMOVED) for x in self._named(removed))]
        around = self._without_comments(excerpt.around(edit, in_test=self.file.is_test))
        return own or [x._replace(role=Role.NEARBY) for x in self._guessed(added + removed, around)]

    def _guessed(self, changed: Sequence[str], around: Sequence[str]) -> list[Mention]:
        if found := [*self._named(around)]:
            return found
        if not self.file.is_test:
            return self._resembled(changed) or self._resembled(around)
        if self.file.is_whole:  # A function that calls no intrinsic tests none.
            return []
        name = PurePosixPath(self.file.path).stem
        heads = (line for line in around if line.startswith("define"))
        return [*self._named([name])] or self._resembled([name, *heads, *changed])

    def _without_comments(self, lines: Iterable[str]) -> list[str]:
        """In a test, comments hold the checks."""
        return [line if self.file.is_test else _COMMENT.sub("", line) for line in lines]

    def _named(self, lines: Iterable[str]) -> Iterator[Mention]:
        text = "\n".join(lines)
        for backend, vocabulary in self.vocabularies.items():
            yield from _intrinsics(text, backend, vocabulary)
            yield from _builtins(text, backend, vocabulary)
            if self.file.suffix == ".mlir" or "mlir/" in self.file.path:
                yield from _mlir_ops(text, backend, vocabulary)

    def _resembled(self, lines: Iterable[str]) -> list[Mention]:
        if not (backend := self.file.backend):
            return []
        vocabulary, tokens = self.vocabularies[backend], {*_TOKEN.findall("\n".join(lines))}
        found = [(*match, x) for x in sorted(tokens) for match in vocabulary.resembling(x)]
        most = max((length for length, *_ in found), default=0)
        return [
            Mention(Language.LLVM, backend, token, frozenset(names))
            for length, names, token in found
            if length == most
        ]


def _word(backend: Backend) -> str:
    """As in nvvm."""
    return backend.intrinsic_prefix.split(".")[1]


def _intrinsics(text: str, backend: Backend, vocabulary: Vocabulary) -> Iterator[Mention]:
    word = _word(backend)
    starts = rf"\bllvm\.{word}\.|\bint_{word}_|\bIntrinsic::{word}_|\bINT_{word.upper()}_"
    for match in re.finditer(rf"(\bdefm? +)?({starts})(\w(?:[\w.]*[^\W_])?){_PASTED}", text):
        defines, start, rest, pasted = match.groups()
        names = vocabulary.intrinsics.named(words_in(rest), is_stem=bool(pasted))
        name = backend.intrinsic_prefix + (rest if "." in start else rest.replace("_", "."))
        if names or start != start.upper():  # An instruction's record may have any name.
            role = Role.DEFINED if defines and start.startswith("int_") else Role.ADDED
            yield Mention(Language.LLVM, backend, name, frozenset(names), role)


def _builtins(text: str, backend: Backend, vocabulary: Vocabulary) -> Iterator[Mention]:
    """One without a model leads at least to the intrinsic of the same name."""
    for match in re.finditer(rf"(?:\b|(?<=BI))(?:{'|'.join(backend.builtin_prefixes)})(\w*)", text):
        names = {match[0]} & vocabulary.spelled(Language.CLANG).keys()
        yield Mention(Language.CLANG, backend, match[0], frozenset(names))
        if not names and (twins := vocabulary.intrinsics.named(words_in(match[1]))):
            yield Mention(Language.LLVM, backend, match[0], frozenset(twins))


def _mlir_ops(text: str, backend: Backend, vocabulary: Vocabulary) -> Iterator[Mention]:
    known = vocabulary.spelled(Language.MLIR)
    dialect = next(iter(known)).partition(".")[0]
    upper = dialect.upper()
    for name in re.findall(rf"(?<![\w.#@!]){dialect}\.[\w.]*\w", text):
        yield Mention(Language.MLIR, backend, name, frozenset({name} & known.keys()))
    for name in re.findall(rf'\b{upper}_\w*Op\w*<\s*"([\w.]+)"', text):
        name = f"{dialect}.{name}"
        yield Mention(Language.MLIR, backend, name, frozenset({name} & known.keys()))
    classes = rf"\bdef {upper}_(\w+)(?![^\n]*\")|\b{upper}::(\w+Op)\b|(?<![:\w])(\w+Op)::"
    for match in re.finditer(classes, text):
        name = match[1] or match[2] or match[3]
        if (names := vocabulary.mlir_ops_like(name)) or match[2]:
            yield Mention(Language.MLIR, backend, f"{upper}::{name}", frozenset(names))
