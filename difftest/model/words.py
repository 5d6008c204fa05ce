"""Small pieces of English for messages."""

from collections.abc import Iterable, Sequence


def either(values: Iterable[object]) -> str:
    """As in: a, b or c."""
    *others, last = map(str, values)
    return f"{', '.join(others)} or {last}" if others else last


def listing(names: Iterable[str], most: int = 8) -> str:
    """As in: a, b, and 5 more."""
    names = [*names]
    return ", ".join(names[:most]) + f", and {len(names) - most:,} more" * (len(names) > most)


def column(names: Sequence[str], most: int = 12) -> list[str]:
    """The same as indented lines."""
    more = [f"and {len(names) - most:,} more"] * (len(names) > most)
    return [f"  {line}" for line in (*names[:most], *more)]


def some(count: int, noun: str) -> str:
    """As in: 1 case, or 2,000 cases."""
    return f"{count:,} {noun}{'s' * (count != 1)}"
