from pathlib import Path
from typing import Unpack

import click

from difftest.campaign.flags import FocusFlags
from difftest.cli import options


@click.command("check", cls=options.Command)
@options.target_options
@options.family_option
@options.focus_options
@options.builtins_option
@options.tool_options
@options.run_options
@click.option("--exhaustive", is_flag=True, help="Try every target, not only those at an edge.")
def command(exhaustive: bool, builtins: Path | None, **flags: Unpack[FocusFlags]) -> int:
    """Compare the compiler with the model on every op.

    Each op is tried on every architecture, with the PTX versions at the edges of its
    availability. --ptx and --gpu-arch narrow the sweep. Each builtin is tried on either side of
    its gate: for AMDGPU, on every processor and in each wave size.
    """
    from difftest.campaign.commands import check

    return check(flags, builtins, exhaustive=exhaustive)
