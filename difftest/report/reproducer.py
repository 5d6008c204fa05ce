"""A finding as a lit test, which also says which case it holds."""

import re
from dataclasses import replace
from pathlib import Path

from difftest.campaign.findings import Finding, describe
from difftest.campaign.setup import Setup
from difftest.errors import DifftestError
from difftest.known import KnownFault
from difftest.model.annotated import Annotated
from difftest.model.case import Case, Language
from difftest.model.context import PLAIN
from difftest.model.gfx import GfxTarget
from difftest.model.spelling import DEFAULT_LLVM, NEWEST_LLVM, OLDEST_LLVM
from difftest.model.subjects import is_expressible
from difftest.model.target import Target
from difftest.render import lit
from difftest.render.source import source
from difftest.render.testfile import SUFFIXES, Header

ORIGIN = "Reproducer, format 1, of {}"
_MAX_LINE = 2**16


def file_name(id: str, case: Case) -> str:
    return id + SUFFIXES[case.route.entry]


def for_finding(setup: Setup, finding: Finding) -> str:
    case, tools = finding.case, setup.toolchain.tools
    notes = [
        describe(setup, case, finding.complaint),
        f"Seen with {', '.join(f'{name} {tool.version}' for name, tool in tools.items())}.",
    ]
    release, wrong = setup.release(case.route.entry), finding.complaint.code
    if len(case.module) > 1:
        notes.append("No function shows it alone. `difftest replay` tells if new code is right.")
        return lit.reproduces_in_module(_header(case, notes), case, release, finding.complaint.code)
    if wrong and _is_beyond_checks(case):
        notes.append("The checks pin the wrong code. `difftest replay` tells if new code is right.")
        return lit.is_not_emitted(_header(case, notes), case, release, wrong)
    ptxas = setup.toolchain.ptxas
    arch = ptxas.arch_for(case.target) if ptxas and isinstance(case.target, Target) else None
    return lit.reproduces(_header(case, notes), case, release, arch)


def _is_beyond_checks(case: Case) -> bool:
    if not isinstance(case.target, Target):  # AMDGCN's checks do not trace registers.
        return not case.route.entry.is_assembly
    is_free = case.program.context != PLAIN or case.route.passes or isinstance(case.op, Annotated)
    return is_free and case.route.entry is Language.LLVM


def for_known_fault(fault: KnownFault) -> str:
    notes = [fault.summary, fault.evidence, f"Seen in {fault.releases}."]
    release = DEFAULT_LLVM
    if release not in fault.releases:
        release = min(
            (n for x in fault.releases.seen for n in x), key=lambda n: abs(n - DEFAULT_LLVM)
        )
    header = replace(_header(fault.case, notes), requires=_requirements(fault, release))
    return lit.shows(header, fault, release)


def _requirements(fault: KnownFault, release: int) -> list[str]:
    """The releases that read the case as `release` spells it. LLVM upgrades old IR; MLIR not."""
    case = fault.case
    text = source(case, release)
    earlier = range(max(fault.releases.first, OLDEST_LLVM), release)
    needs = [f"llvm-{n + 1}" for n in earlier if source(case, n) != text][-1:]
    if case.route.entry is Language.MLIR:
        # The syntax of a release that was never at hand is not known, and is taken to be the next.
        later = sorted({*range(release + 1, DEFAULT_LLVM + 1), NEWEST_LLVM})
        changed = [
            n
            for n in later
            if not is_expressible(case.op, Language.MLIR, n) or source(case, n) != text
        ]
        if isinstance(case.target, GfxTarget):  # ROCDL's is known only up to the default release.
            changed.append(NEWEST_LLVM)
        needs += [f"!llvm-{min(n, DEFAULT_LLVM + 1)}" for n in changed[:1]]
    return needs + ["opt"] * case.route.passes


def _header(case: Case, notes: list[str]) -> Header:
    section = f"See {case.op.family.citation}. This test fails until that is fixed."
    return Header(ORIGIN.format(case), ["", *notes, section])


def read_case(path: Path) -> Case:
    return Case.parse(read_id(path))


def read_id(path: Path) -> str:
    try:
        with path.open(encoding="utf-8-sig", errors="replace") as file:
            head = file.read(_MAX_LINE)
    except OSError as error:
        raise DifftestError(f"cannot read {path} ({error.strerror}); pass a case id") from error
    match = re.search(r"Reproducer, format (\d+), of (\S+)", head)
    if not match:
        raise DifftestError(f"{path} is not a reproducer of difftest's; pass a case id")
    if match[1] != "1":
        raise DifftestError(f"{path} has format {match[1]}, and this reads 1; upgrade difftest")
    return match[2]
