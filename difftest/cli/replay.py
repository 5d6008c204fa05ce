from __future__ import annotations

from pathlib import Path
from typing import Unpack

import click

from difftest.campaign.flags import ToolFlags
from difftest.cli import options


@click.command("replay", cls=options.Command)
@click.argument("what", metavar="FINDING|CASE")
@options.tool_options
@options.oracle_option
@click.option(
    "--out",
    type=options.FILE,
    default=options.DEFAULT_OUT,
    show_default=True,
    metavar="DIR",
    help="Where an earlier run left its findings. It is only read.",
)
@click.option(
    "--bisect",
    is_flag=True,
    help="Exit as `git bisect run` expects: 0 without the fault, 1 with it, 125 if it cannot tell.",
)
@click.option("--for-fix", is_flag=True, help="With --bisect, swap 0 and 1 to look for the fix.")
def command(
    what: str,
    oracles: tuple[str, ...],
    out: Path,
    bisect: bool,
    for_fix: bool,
    **tools: Unpack[ToolFlags],
) -> int:
    """Run one case again. Nothing is written.

    FINDING is an id from a run in --out, the name of a known fault, or the path of a reproducer.
    Exit status 1 means that the fault is still there, be it new or known.
    """
    from difftest.campaign import replay

    if bisect:
        return replay.bisect(tools, what, oracles, out, for_fix=for_fix)
    if for_fix:
        raise click.UsageError("--for-fix changes what --bisect looks for; add --bisect")
    return replay.replay(tools, what, oracles, out)
