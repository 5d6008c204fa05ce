"""What every tool has."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Tool:
    path: str
    version: str

    @property
    def major(self) -> int:
        return int(self.version.partition(".")[0])
