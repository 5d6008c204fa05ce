"""Small pieces of English for messages."""

from collections.abc import Iterable


def either(values: Iterable[object]) -> str:
    """As in: a, b or c."""
    *others, last = map(str, values)
    return f"{', '.join(others)} or {last}" if others else last


def some(count: int, noun: str) -> str:
    """As in: 1 case, or 2,000 cases."""
    return f"{count:,} {noun}{'s' * (count != 1)}"
