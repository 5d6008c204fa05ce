"""What every tool has."""

from dataclasses import dataclass, field

from difftest.model.target import Target


@dataclass(frozen=True)
class Tool:
    path: str
    version: str
    has_assertions: bool = field(default=False, kw_only=True)

    @property
    def major(self) -> int:
        return int(self.version.partition(".")[0])

    @property
    def is_snapshot(self) -> bool:
        """Whether it was built before its release branched, and so may lack some of that."""
        return self.version.split(".")[1:2] == ["0"]

    def should_have(self, target: Target) -> bool:
        """Whether every LLVM of this version knows the target."""
        return target.is_modelled and target.exists_in(self.major - self.is_snapshot)
