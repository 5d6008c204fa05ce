"""What a probe learns besides its findings. It is plain data, so that a checkpoint can hold it."""

from __future__ import annotations

import re
from typing import NamedTuple

from msgspec import Struct

from difftest.model.faults import Kind
from difftest.model.probe import Probe
from difftest.probe.suspicions import Doubt


class Cell(NamedTuple):
    """A call in one column."""

    first: str | None
    """The oldest target that llc compiles it for."""
    instruction: str = ""
    fault: Kind | None = None

    @property
    def since(self) -> str | None:
        """The first version that has it, if the column has several."""
        version = re.search(r"\+ptx(\d+)(\d)", self.first or "")
        return version and f"{version[1]}.{version[2]}"

    def __str__(self) -> str:
        if self.fault in (Kind.CRASH, Kind.TIMEOUT):
            return "X"
        return ((self.since or "+") if self.first else "-") + "!" * bool(self.fault)


class CallTable(Struct):
    """Calls and probes go by their ids."""

    columns: dict[str, list[str]] = {}
    """By the prefix of the back end's intrinsics."""
    done: int = 0
    """How many batches of intrinsics it holds."""
    rows: dict[str, dict[str, Cell]] = {}
    forms: dict[str, str | None] = {}
    """The instruction of each variant that has no row, or None if llc refuses it."""
    suspicions: list[tuple[Doubt, str, str]] = []
    fingerprints: list[tuple[str, str]] = []
    uncalled: dict[str, str] = {}
    """Why no call of an intrinsic compiled for any target."""

    def add(self, other: CallTable) -> None:
        self.done += 1
        self.rows |= other.rows
        self.forms |= other.forms
        self.suspicions += other.suspicions
        self.fingerprints += other.fingerprints
        self.uncalled |= other.uncalled

    def all_suspicions(self) -> list[tuple[Doubt, str, str]]:
        """With those that take several intrinsics, in order."""
        groups: dict[str, list[str]] = {}
        for key, id in self.fingerprints:
            groups.setdefault(key, []).append(id)
        twins = (
            (Doubt.SAME_CODE, first, ", ".join(Probe.parse(x).call.name for x in others))
            for first, *others in groups.values()
            if others
        )
        return sorted([*self.suspicions, *twins], key=lambda x: (x[0], Probe.parse(x[1]).call))
