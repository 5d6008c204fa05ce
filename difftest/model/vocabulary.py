"""Telling which intrinsics, builtins and MLIR ops a word means, however it is written.

`int_nvvm_ldmatrix_sync`, `Intrinsic::nvvm_ldmatrix_sync` and `"ldmatrix.sync"` have the same words.
"""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator, Mapping
from functools import cache, cached_property
from itertools import chain

from difftest.errors import nearest
from difftest.model.availability import Need, meets
from difftest.model.catalog import families
from difftest.model.op import Family, Op
from difftest.model.probe import TYPE_NAME
from difftest.model.route import Language
from difftest.model.selection import names_in
from difftest.model.target import Backend, Target

Words = tuple[str, ...]
_PREFIX = re.compile(r"^@?(llvm\.)?(nvvm|amdgcn)\.")


def words_in(text: str) -> Words:
    return (*re.findall(r"[a-z0-9]+", text.lower()),)


def camel_words(text: str) -> Words:
    return words_in(re.sub(r"(?<=[a-z0-9])(?=[A-Z][a-z])|(?<=[A-Z])(?=[A-Z][a-z]{2})", " ", text))


def nearest_name(given: str, names: Iterable[str]) -> str:
    """Their prefixes would make all intrinsics look alike, and so do not count."""
    short = {_PREFIX.sub("", name): name for name in names}
    return short[nearest(_PREFIX.sub("", given), short)]


class Index:
    """Names by their words."""

    def __init__(self, pairs: Iterable[tuple[Words, str]]) -> None:
        self.whole: dict[Words, set[str]] = {}
        self.stems: dict[Words, set[str]] = {}
        for words, name in pairs:
            self.whole.setdefault(words, set()).add(name)
            for length in range(1, len(words) + 1):
                self.stems.setdefault(words[:length], set()).add(name)

    def named(self, words: Words, *, is_stem: bool = False) -> set[str]:
        """The names that have these words, but for an overload; or else that start with them."""
        if not is_stem:
            for length in range(len(words), 0, -1):
                if words[:length] in self.whole:
                    return self.whole[words[:length]]
                if not TYPE_NAME.fullmatch(words[length - 1]):
                    break
        return self.stems.get(words, set())

    def longest_stem(self, words: Words) -> Words:
        starts = (words[:length] for length in range(len(words), 0, -1))
        return next((start for start in starts if start in self.stems), ())


class Vocabulary:
    """That of one back end: the model's names, and the intrinsics that an LLVM has `listed`."""

    def __init__(self, backend: Backend, llvm: int, listed: Iterable[str] = ()) -> None:
        self.backend, self.llvm = backend, llvm
        self.listed = {name for name in listed if name.startswith(backend.intrinsic_prefix)}

    @cached_property
    def ops(self) -> list[Op]:
        return [op for x in families().values() if x.backend is self.backend for op in x.ops]

    def spelled(self, language: Language) -> Mapping[str, list[Op]]:
        """The legal ops by their names in a language, the simplest first."""
        return self._spelled[language]

    def of_families(self, families: Iterable[Family]) -> set[str]:
        """Their intrinsics."""
        wanted, spelled = {*families}, self.spelled(Language.LLVM)
        return {name for name, ops in spelled.items() if any(op.family in wanted for op in ops)}

    @cached_property
    def _spelled(self) -> dict[Language, dict[str, list[Op]]]:
        found: dict[Language, dict[str, list[Op]]] = {x: {} for x in Language}
        for language in (Language.LLVM, Language.CLANG, Language.MLIR):
            for op in self.ops:
                for name in names_in(op, language, self.llvm)[:1]:
                    found[language].setdefault(name, []).append(op)
        return found

    @cached_property
    def intrinsics(self) -> Index:
        """Without the words of the back end's prefix."""
        names = chain(self.spelled(Language.LLVM), self.listed)
        return Index((words_in(name)[2:], name) for name in names)

    def named(self, text: str) -> set[str]:
        """The intrinsics of a name or a stem, with or without the prefix and an overload."""
        words, prefix = words_in(text), words_in(self.backend.intrinsic_prefix)
        starts = (start for start in (prefix, prefix[1:]) if words[: len(start)] == start)
        return self.intrinsics.named(words[len(next(starts, ())) :])

    @cached_property
    def mnemonics(self) -> dict[str, list[Op]]:
        found: dict[str, list[Op]] = {}
        for op in self.ops:
            for mnemonic in {op.mnemonic(x) for x in _ends(self.backend, op.needs())}:
                found.setdefault(mnemonic, []).append(op)
        return found

    @cached_property
    def instructions(self) -> Index:
        """The intrinsics, by the words of the instructions that they become."""
        return Index(
            (words_in(mnemonic), name)
            for mnemonic, ops in self.mnemonics.items()
            for op in ops
            for name in names_in(op, Language.LLVM, self.llvm)[:1]
        )

    def resembling(self, token: str) -> Iterator[tuple[int, set[str]]]:
        """The intrinsics whose names or instructions start with some of a token's words, with how
        many those are. One word says too little, unless it is all of a name or names a family.
        """
        words, is_camel = camel_words(token), not (token.isupper() or token.islower())
        for start in range(len(words)):
            for index in (self.instructions, self.intrinsics):
                stem = index.longest_stem(words[start:])
                is_whole = stem in index.whole and words[1:] and start < 2 and not is_camel
                is_family = stem and self._is_family(stem[0]) and (words[1:] or token.isupper())
                if stem[1:] and (len(stem[0]) > 1 or stem[2:] or is_whole):
                    yield len(stem), index.stems[stem]
                elif len(stem) == 1 and (is_family or is_whole):
                    yield 1, index.stems[stem] if is_family else index.whole[stem]

    def _is_family(self, word: str) -> bool:
        return word in families() or any(name.startswith(f"{word}-") for name in families())

    def mlir_ops_like(self, identifier: str) -> set[str]:
        """Those of a class such as `LdMatrixOp`, which may have its words in another order."""
        letters = "".join(words_in(identifier.removesuffix("Op")))
        names = {name: words_in(name)[1:] for name in self.spelled(Language.MLIR)}
        within = {name: x for name, x in names.items() if all(word in letters for word in x)}
        fullest = max((len("".join(x)) for x in within.values()), default=0)
        if fullest > len(letters) / 2:
            return {name for name, x in within.items() if len("".join(x)) == fullest}
        return {name for name, x in names.items() if "".join(x).startswith(letters)}


@cache
def _ends(backend: Backend, needs: tuple[Need, ...]) -> list[Target]:
    """An instruction may have been renamed between its oldest target and its newest."""
    fitting = [target for target in backend.targets if meets(target, needs)]
    return fitting[:1] + fitting[-1:]
