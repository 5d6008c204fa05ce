from pathlib import Path
from typing import Unpack

import click

from difftest.campaign.flags import VerifyFlags
from difftest.cli import options


@click.command("verify", cls=options.Command)
@click.argument("files", nargs=-1, required=True, type=options.FILE, metavar="FILE...")
@options.target_options
@click.option(
    "--function", "functions", multiple=True, metavar="NAME", help="Only this one. May be repeated."
)
@options.route_options
@options.launch_options
@options.tool_options
@options.out_option
@options.json_option
@options.junit_option
@options.jobs_option
def command(files: tuple[Path, ...], **flags: Unpack[VerifyFlags]) -> int:
    """Check that opt and llc get the functions of these files right.

    Each function is run on many inputs, and so is what the compiler makes of it. FILE is LLVM IR,
    bitcode, or a folder of them; or a .cu, .cl or .mlir file, which is lowered to IR first. Without
    options, a file is compiled as its RUN lines say, or else for its triple. With --grid, --block,
    --shared or --arg, a whole launch of one kernel is checked instead.

    Exit status: 1 if a function is compiled wrongly; else 2 if one could not be decided; else 0.
    """
    from difftest.campaign.verify import verify

    return verify(flags, files)
