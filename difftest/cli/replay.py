from __future__ import annotations

import os
from pathlib import Path
from typing import Unpack

import click

from difftest.cli import options
from difftest.errors import unknown


@click.command("replay", cls=options.Command)
@click.argument("what", metavar="FINDING|CASE")
@options.tool_options
@options.oracle_option
@options.out_option
def command(
    what: str, oracles: tuple[str, ...], out: Path, **tools: Unpack[options.ToolFlags]
) -> int:
    """Run one case again.

    FINDING is an id from a run in --out, the name of a known fault, or the path of a reproducer.
    Exit status 1 means that the fault is still there, be it new or known.
    """
    from difftest.campaign.replay import replay
    from difftest.cli import probing
    from difftest.cli.reporting import require_verdict
    from difftest.cli.running import setups_of
    from difftest.model.case import Case
    from difftest.probe.call import SCHEME
    from difftest.report import terminal
    from difftest.report.record import record, tools_of
    from difftest.report.result import Run

    id = _resolve(what, out)
    if id.startswith(SCHEME):
        results = probing.replay(id, tools, oracles)
    else:
        case = Case.parse(id)
        tallies = (terminal.follow(replay(x, case)).tally for x in setups_of(tools, oracles))
        results = [record(x, Run("replay", tools_of(x.setup)), {}) for x in tallies]
    click.echo("\n".join(map(terminal.summary, results)))
    if any(result.findings for result in results):
        return 1
    require_verdict(max(results, key=lambda result: (bool(result.errors), result.checked)))
    return 0


def _resolve(what: str, out: Path) -> str:
    from difftest.known import known_faults
    from difftest.probe.records import records
    from difftest.render.testfile import SUFFIXES
    from difftest.report.folder import reproducers
    from difftest.report.reproducer import read_id

    if os.path.isfile(what) or what.endswith(tuple(SUFFIXES.values())):  # noqa: PTH113
        return read_id(Path(what))
    if {"@", ":"} & {*what}:
        return what
    found = {path.stem: path for path in reversed(reproducers(out))}
    found = {x.name: x.reproducer for x in records() if x.reproducer.exists()} | found
    known = {fault.name: str(fault.case) for fault in known_faults()}
    if what in found:
        return read_id(found[what])
    if what in known:
        return known[what]
    raise unknown(f"finding (in {out})", what, [*found, *known])
