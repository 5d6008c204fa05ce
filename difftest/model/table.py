"""A table of clang's builtins, which --builtins names."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import ClassVar

from difftest.errors import DifftestError
from difftest.model.op import Family, Op
from difftest.model.route import Language
from difftest.model.target import Part, backends


class NoBuiltins(DifftestError):
    """A file lists none, or a diff adds or changes none."""


class Table(Part, ABC):
    """What one asks to be tested."""

    unmodelled: ClassVar[Family]
    """The family of the ops that are made from entries which the model does not know."""
    file_stem: ClassVar[str]
    """What clang calls the table."""
    unseen: tuple[str, ...]
    """Where a diff changes builtins that it may not show."""

    @classmethod
    def reader(cls) -> type[Table]:
        return cls.of(next(x for x in backends() if Language.CLANG in x.languages))

    @classmethod
    @abstractmethod
    def read(cls, path: Path) -> Table: ...

    @classmethod
    @abstractmethod
    def parse(cls, text: str, source: str) -> Table:
        """`source` names the text in an error."""

    @abstractmethod
    def families(self, chosen: Sequence[Family], *, with_listed: bool) -> list[Family]:
        """Those that have its builtins; `with_listed`, also `unmodelled`."""

    @abstractmethod
    def narrow(self, family: Family, ops: Iterable[Op]) -> list[Op]:
        """Those of a family's ops and near misses that are selected."""

    @abstractmethod
    def gaps(self, *, with_listed: bool) -> Counter[str]:
        """What is not tested, and why."""
