"""`replay`: one case again, to see if its fault is still there or to bisect for it."""

import os
from collections.abc import Iterable
from enum import IntEnum
from pathlib import Path

import click

from difftest.campaign import reporting, verify
from difftest.campaign.flags import ToolFlags
from difftest.campaign.job import for_probing, places_of, setups_of
from difftest.engine.judge import judge_alone
from difftest.engine.run import run
from difftest.engine.setup import Setup
from difftest.errors import DifftestError, unknown
from difftest.generate.replay import Replay
from difftest.known import known_faults, reproducer_of
from difftest.model.function import FUNCTION_SCHEME, FunctionCase
from difftest.model.probe import AnyCase, needs_catalog, parse_id
from difftest.model.route import SUFFIXES
from difftest.report import terminal
from difftest.report.folder import reproducers
from difftest.report.phrases import printable
from difftest.report.record import record, run_of
from difftest.report.reproducer import read_case, read_id, read_symptom


class Bisected(IntEnum):
    """The exit statuses that `git bisect run` reads."""

    OLD = 0
    NEW = 1
    SKIP = 125


def replay(flags: ToolFlags, what: str, oracles: Iterable[str], out: Path) -> int:
    path = _reproducer_of(what, out)
    id = read_id(path) if path else what
    if path and id.startswith(FUNCTION_SCHEME):
        return verify.replay(flags, path)
    case, results = parse_id(id), []
    for setup in setups_of(flags, oracles):
        source = Replay(_fit_for(case, setup, flags), case)
        terminal.announce(source.setup)
        tally = terminal.follow(run(source)).tally
        results.append(record(tally, run_of(source.command, tally.setup), {}))
    click.echo("\n".join(terminal.summary(result, verbose=True) for result in results))
    if any(result.findings for result in results):
        return 1
    reporting.require_verdict(max(results, key=lambda x: (bool(x.errors), x.checked)))
    return 0


def bisect(flags: ToolFlags, what: str, oracles: Iterable[str], out: Path, *, for_fix: bool) -> int:
    """Only a fault of the same kind in the same tool counts, and only a pass clears a build."""
    path = _reproducer_of(what, out)
    case, symptom = (read_case(path), read_symptom(path)) if path else (parse_id(what), ("", ""))
    if len(places_of(flags)) > 1:
        raise DifftestError("--bisect judges one build at a time; pass --llvm once")
    try:
        [setup] = setups_of(flags, oracles)
        if not isinstance(case, FunctionCase):
            setup = Replay(_fit_for(case, setup, flags), case).setup
        judgement = judge_alone(setup, case)
    except DifftestError as error:  # The build has failed, or lacks the target.
        click.echo(f"cannot tell: {error}")
        return Bisected.SKIP
    shows = judgement.shows(*symptom)
    if shows is None:
        other = judgement.complaint and f"it fails in another way: {judgement.complaint.detail}"
        click.echo(printable(f"cannot tell: {other or judgement.reason}"))
        return Bisected.SKIP
    llc = setup.toolchain.llc
    click.echo(f"{f'LLVM {llc.version}' if llc else 'it'} {'has' if shows else 'lacks'} the fault")
    return Bisected.NEW if shows != for_fix else Bisected.OLD


def _fit_for(case: AnyCase, setup: Setup, flags: ToolFlags) -> Setup:
    return for_probing(setup, flags) if needs_catalog(case) else setup


def _reproducer_of(what: str, out: Path) -> Path | None:
    """None for the id of a case."""
    what = what.removeprefix(FUNCTION_SCHEME)
    if os.path.isfile(what) or what.endswith(SUFFIXES):  # noqa: PTH113
        return Path(what)
    if {"@", ":"} & {*what}:
        return None
    found = {fault.name: reproducer_of(fault) for fault in known_faults()}
    found |= {path.stem: path for path in reversed(reproducers(out))}
    if what not in found:
        raise unknown(f"finding (in {out})", what, found)
    return found[what]
