"""The one error that users are meant to see."""

from collections.abc import Iterable


class DifftestError(ValueError):
    """Bad input. The message is one sentence: the cause, then the nearest valid choice."""


def unknown(what: str, given: str, choices: Iterable[str]) -> DifftestError:
    """The error for a name that is none of `choices`."""
    from difflib import get_close_matches

    nearest = get_close_matches(given, list(choices), n=1, cutoff=0)
    advice = f"the nearest is {nearest[0]}" if nearest else "there is none to choose from"
    return DifftestError(f"unknown {what} {given!r}; {advice}")
