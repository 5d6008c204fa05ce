"""The targets of a sweep, as the columns of its table."""

from collections.abc import Callable, Iterable
from typing import NamedTuple

from difftest.model.target import Backend, Target
from difftest.probe.prober import Prober


class Column(NamedTuple):
    """An architecture with those of its versions that only add to each other, oldest first."""

    name: str
    targets: tuple[Target, ...]

    @property
    def backend(self) -> Backend:
        return Backend.of(self.targets[0])


def column_name(target: Target) -> str:
    return Prober.of(Backend.of(target)).column_name(target)


def columns_of(targets: Iterable[Target], *, exhaustive: bool = False) -> list[Column]:
    """Unless `exhaustive`, without those that only repeat a neighbour, if others remain."""
    targets = list(targets)
    if not exhaustive:
        targets = [x for x in targets if Prober.of(Backend.of(x)).is_edge(x)] or targets
    found: dict[str, list[Target]] = {}
    for target in targets:
        found.setdefault(column_name(target), []).append(target)
    return [Column(name, tuple(members)) for name, members in found.items()]


def scouts(backend: Backend, supports: Callable[[Target], bool]) -> list[Target]:
    """Where to look for a call that works, whichever targets were asked for."""
    newest = {column_name(target): target for target in backend.targets if supports(target)}
    names = (column_name(Target.parse(name)) for name in Prober.of(backend).scouts.split())
    return [newest[name] for name in names if name in newest]
