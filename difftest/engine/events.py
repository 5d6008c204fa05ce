"""What a campaign tells its reporters. At each event its tally is fit to be saved."""

from dataclasses import dataclass

from difftest.engine.findings import Finding, Tally


@dataclass(frozen=True)
class Started:
    activity: str


@dataclass(frozen=True)
class Progressed:
    tally: Tally
    fraction: float


@dataclass(frozen=True)
class Found:
    """The first complaint of a finding, which has yet to be shrunk and confirmed."""

    finding: Finding


@dataclass(frozen=True)
class Finished:
    tally: Tally


Event = Started | Progressed | Found | Finished
