"""What a table says of a builtin, in whichever form it is written."""

import re
from typing import NamedTuple

from difftest.tables.prototypes import MalformedError

NAME = re.compile(r"__\w{1,200}", re.A)
FEATURES = re.compile(r"[-\w.,|()]{0,400}", re.A)


class Entry(NamedTuple):
    name: str
    type: str
    attributes: str
    features: str | None = ""
    """Its gate. None if a diff does not show whether it has one."""


class Mistake(NamedTuple):
    at: int
    expected: str
    span: range
    """The entry that it spoils."""


def parse_gate(text: str, at: int) -> str:
    if not FEATURES.fullmatch(gate := text.replace(" ", "")):
        raise MalformedError(at, "feature names, joined by commas or bars")
    return gate


def is_same_gate(a: str, b: str) -> bool:
    """Whether they differ at most in order. A comma is "and", and binds tighter than a bar."""

    def terms(gate: str) -> set[frozenset[str]]:
        return {frozenset(term.split(",")) for term in gate.split("|")}

    return a == b or ("(" not in a + b and terms(a) == terms(b))
