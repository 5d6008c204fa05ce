"""The assembly that a compiler, or the model, writes for one function."""

from typing import NamedTuple


class UnreadableError(Exception):
    """The text uses syntax that is beyond this parser."""


class Module(NamedTuple):
    """One function, and all of its file that is outside any function."""

    preamble: str
    function: str

    def __str__(self) -> str:
        return f"{self.preamble}\n\n{self.function}\n"
