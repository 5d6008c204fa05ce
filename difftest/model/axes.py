"""All that derives from a family's declaration: its ops, its near misses and their ids."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable, Iterator, Sequence
from functools import cached_property
from itertools import islice, product
from typing import TYPE_CHECKING, Any, Generic, NamedTuple, TypeVar

from difftest.errors import DifftestError, unknown
from difftest.model.availability import Violation
from difftest.model.sampling import sample

if TYPE_CHECKING:
    from _typeshed import DataclassInstance

T = TypeVar("T", bound="DataclassInstance")


class Axis(NamedTuple):
    name: str
    values: tuple[Any, ...]
    is_optional: bool

    @property
    def is_flag(self) -> bool:
        return isinstance(self.values[0], bool)

    def spell(self, value: object) -> str:
        return ("yes" if value else "no") if self.is_flag else str(value).replace("None", "none")

    def parse(self, text: str) -> Any:
        values = {self.spell(value): value for value in self.values}
        if text not in values:
            raise unknown(self.name, text, values)
        return values[text]


class Rule(NamedTuple):
    name: str
    check: Callable[[Any], str | None]
    summary: str


class Axes(Generic[T]):
    """The points that a dataclass of axes spans, and those of them that its rules allow."""

    def __init__(self, cls: type[T], name: str) -> None:
        self.cls = cls
        self.name = name
        self.summary = _first_line(cls.__doc__)
        self.axes = {
            f.name: Axis(f.name, f.metadata["values"], f.default_factory is not dataclasses.MISSING)
            for f in dataclasses.fields(cls)
        }
        members = {name: x for base in reversed(cls.__mro__) for name, x in vars(base).items()}
        self.rules = tuple(
            Rule(name.replace("_", "-"), member, _first_line(member.__doc__))
            for name, member in members.items()
            if getattr(member, "is_rule", False)
        )

    def broken_rules(self, op: T) -> Iterator[Violation]:
        for rule in self.rules:
            if message := rule.check(op):
                yield Violation(rule.name, message)

    def rank(self, op: T) -> tuple[int, ...]:
        """A sort key: simple ops come first."""
        return tuple(axis.values.index(getattr(op, name)) for name, axis in self.axes.items())

    @cached_property
    def ops(self) -> tuple[T, ...]:
        """Every op that breaks no rule, simplest first."""
        return tuple(sorted(self._complete(object.__new__(self.cls), self.rules), key=self.rank))

    @property
    def example(self) -> T:
        """Some legal op, found without enumerating the rest."""
        return next(self._complete(object.__new__(self.cls), self.rules))

    def _complete(self, draft: T, rules: Sequence[Rule]) -> Iterator[T]:
        """Every way to fill in the unset axes of `draft` and keep `rules`.

        The product of the axes runs into millions. Branching on an axis only when a rule first
        reads it, and backing out when one fails, visits a few thousand points.
        """
        chosen = vars(draft)
        for done, rule in enumerate(rules):
            try:
                if rule.check(draft):
                    return
            except AttributeError as unset:
                if unset.obj is not draft or unset.name not in self.axes:
                    raise
                name = unset.name
            else:
                continue
            for value in self.axes[name].values:
                chosen[name] = value
                yield from self._complete(draft, rules[done:])
            del chosen[name]
            return
        free = {name: axis.values for name, axis in self.axes.items() if name not in chosen}
        for values in product(*free.values()):
            yield self.cls(**chosen, **dict(zip(free, values, strict=True)))

    @cached_property
    def near_misses(self) -> tuple[T, ...]:
        """Ops one step from a legal one that break exactly one rule: one for each way to."""
        found: dict[Violation, T] = {}
        seen = {tuple(vars(op).values()) for op in self.ops}
        for op in sample(self.ops):
            for name, axis in self.axes.items():
                for value in axis.values:
                    point = vars(op) | {name: value}
                    if (key := tuple(point.values())) not in seen:
                        seen.add(key)
                        neighbour = self.cls(**point)
                        broken = list(islice(self.broken_rules(neighbour), 2))
                        if len(broken) == 1:
                            found.setdefault(broken[0], neighbour)
        return tuple(sorted(found.values(), key=self.rank))

    def format(self, op: T) -> str:
        """The id of `op`: `ldmatrix:shape=m8n8,num=4,type=b16,trans`."""
        settings = []
        for name, axis in self.axes.items():
            value = getattr(op, name)
            if not (axis.is_optional and value == axis.values[0]):
                settings.append(name if value is True else f"{name}={axis.spell(value)}")
        return f"{self.name}:{','.join(settings)}" if settings else self.name

    def parse(self, settings: str) -> T:
        """The op with these settings: the part of an id after the colon."""
        values = {name: self.value(name, text) for name, text in parse_settings(settings).items()}
        for name, axis in self.axes.items():
            if not axis.is_optional and name not in values:
                raise DifftestError(f"{self.name} needs a value for {name}, as in {self.example}")
        return self.cls(**values)

    def value(self, axis: str, text: str) -> Any:
        return self.axis(axis).parse(text)

    def axis(self, name: str) -> Axis:
        if name not in self.axes:
            raise unknown(f"axis of {self.name}", name, self.axes)
        return self.axes[name]

    def __repr__(self) -> str:
        return f"<family {self.name}>"


def parse_settings(text: str) -> dict[str, str]:
    """Read "num=4,trans". A bare name is a flag that is set."""
    settings: dict[str, str] = {}
    for setting in text.split(",") if text else ():
        name, equals, value = setting.partition("=")
        if name in settings:
            raise DifftestError(f"{name!r} is set twice in {text!r}; keep one")
        settings[name] = value if equals else "yes"
    return settings


def _first_line(doc: str | None) -> str:
    return (doc or "").partition("\n")[0]
