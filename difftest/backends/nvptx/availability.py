"""Where a PTX feature exists, as data. Messages and the targets worth trying derive from it."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import groupby, pairwise
from typing import NamedTuple

from difftest.backends.nvptx.targets import (
    FIRST_PTX,
    PTX_TARGETS,
    PTX_VERSIONS,
    Arch,
    PtxTarget,
    Suffix,
    dotted,
)
from difftest.model.availability import ARCH_RULE, PTX_RULE, Need, Violation, meets
from difftest.model.target import Target
from difftest.model.words import either


class Span(NamedTuple):
    """The architectures that include `arch`, over a range of PTX versions."""

    arch: Arch
    first: int
    last: int | None
    last_sm: int | None = None

    def covers_arch(self, target: PtxTarget) -> bool:
        if self.last_sm and target.arch.sm > self.last_sm:
            return False
        return target.arch.includes(self.arch) and not (self.arch.suffix and target.is_renamed)

    def covers_ptx(self, ptx: int) -> bool:
        return self.first <= ptx <= (self.last or ptx)

    @property
    def versions(self) -> str:
        end = "or later" if self.last is None else f"to {dotted(self.last)}"
        return f"PTX {dotted(self.first)} {end}"


@dataclass(frozen=True)
class Availability:
    """A set of NVPTX targets. Build it with `since`, and join alternatives with `|`."""

    spans: tuple[Span, ...]

    def __or__(self, other: Availability) -> Availability:
        return Availability(self.spans + other.spans)

    def __contains__(self, target: Target) -> bool:
        return isinstance(target, PtxTarget) and any(
            span.covers_ptx(target.ptx) and span.covers_arch(target) for span in self.spans
        )

    @property
    def key(self) -> str:
        return " ".join(
            f"{arch}{f'-{last_sm}' if last_sm else ''}:{first}-{last or ''}"
            for arch, first, last, last_sm in self.spans
        )

    def __str__(self) -> str:
        groups = groupby(self.spans, key=lambda span: span.versions)
        return "; or ".join(f"{_archs(spans)}, with {versions}" for versions, spans in groups)

    def violations(self, feature: str, target: Target) -> list[Violation]:
        assert isinstance(target, PtxTarget)
        spans = self.spans
        fitting = [span for span in spans if span.covers_arch(target)]
        found = []
        if not fitting:
            got = str(target.arch)
            if target.is_renamed:
                got += f", which is {target.arch.successor} from PTX 9.0"
            found.append(Violation(ARCH_RULE, f"{feature} needs {_archs(spans)} (got {got})"))
        if not any(span.covers_ptx(target.ptx) for span in fitting or spans):
            versions = min(fitting or spans, key=lambda span: span.first).versions
            message = f"{feature} needs {versions} (got {dotted(target.ptx)})"
            found.append(Violation(PTX_RULE, message))
        return found


def _archs(spans: Iterable[Span]) -> str:
    reach = {Suffix.NONE: "{} or later", Suffix.FAMILY: "the family of {}", Suffix.ARCH: "{}"}
    groups = groupby(
        spans, key=lambda x: f"{{}} to sm_{x.last_sm}" if x.last_sm else reach[x.arch.suffix]
    )
    return ", or ".join(text.format(either(x.arch for x in group)) for text, group in groups)


def since(
    *archs: str, ptx: int, until: int | None = None, last_sm: int | None = None
) -> Availability:
    """The targets with the features of one of `archs`, from PTX version `ptx` on.

    As in the ISA, "sm_80" stands for all later architectures too, "sm_100f" for the later ones
    of its family, and "sm_100a" for itself.
    """
    return Availability(tuple(Span(Arch.parse(arch), ptx, until, last_sm) for arch in archs))


def edges(needs: Sequence[Need], targets: Sequence[PtxTarget] = PTX_TARGETS) -> list[PtxTarget]:
    """Those of `targets` on which a wrong gate would show, for an op with these needs.

    On each architecture: the newest PTX version, and those on either side of a change of verdict.
    On one that has the op, or borders on one that has, also the version that introduced it.
    """
    introduced = next((ptx for ptx in PTX_VERSIONS if _exists_in(ptx, needs)), PTX_VERSIONS[0])
    has_op = {target.arch for target in PTX_TARGETS if meets(target, needs)}
    borders = {arch for pair in pairwise(FIRST_PTX) if has_op & {*pair} for arch in pair}
    found = []
    for arch, group in groupby(targets, key=lambda target: target.arch):
        legal = {target: meets(target, needs) for target in group}
        picks = {max(legal)}
        if arch in borders:
            picks.add(min((t for t in legal if t.ptx >= introduced), default=max(legal)))
        for older, newer in pairwise(legal):
            if legal[older] != legal[newer]:
                picks |= {older, newer}
        found += sorted(picks)
    return found


def frontier(needs: Sequence[Need]) -> set[PtxTarget]:
    """The targets that are one architecture or one PTX version away from the other verdict."""
    legal = {target: meets(target, needs) for target in PTX_TARGETS}
    by_version = sorted(PTX_TARGETS, key=lambda target: target.ptx)
    steps = [(a, b) for a, b in pairwise(PTX_TARGETS) if a.arch == b.arch]
    steps += [(a, b) for a, b in pairwise(by_version) if a.ptx == b.ptx]
    return {target for a, b in steps if legal[a] != legal[b] for target in (a, b)}


def _exists_in(ptx: int, needs: Sequence[Need]) -> bool:
    spans = (need.spans for need in needs if isinstance(need, Availability))
    return all(any(span.covers_ptx(ptx) for span in choices) for choices in spans)
