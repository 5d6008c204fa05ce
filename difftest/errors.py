"""The one error that users are meant to see."""

from collections.abc import Iterable


class DifftestError(ValueError):
    """Bad input. The message is one sentence: the cause, then the nearest valid choice."""


class UnknownName(DifftestError):
    """A name is none of those that it could be."""


def unknown(what: str, given: str, choices: Iterable[str]) -> UnknownName:
    """The error for a name that is none of `choices`."""
    found = nearest(given, choices)
    advice = f"the nearest is {found}" if found else "there is none to choose from"
    return UnknownName(f"unknown {what} {given!r}; {advice}")


def nearest(given: str, choices: Iterable[str]) -> str:
    from difflib import get_close_matches

    return "".join(get_close_matches(given, list(choices), n=1, cutoff=0))
