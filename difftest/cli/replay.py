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
@options.out_option
def command(what: str, oracles: tuple[str, ...], out: Path, **tools: Unpack[ToolFlags]) -> int:
    """Run one case again.

    FINDING is an id from a run in --out, the name of a known fault, or the path of a reproducer.
    Exit status 1 means that the fault is still there, be it new or known.
    """
    from difftest.campaign.commands import replay

    return replay(tools, what, oracles, out)
