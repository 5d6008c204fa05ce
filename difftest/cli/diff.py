from typing import Unpack

import click

from difftest.campaign.flags import DiffFlags
from difftest.cli import options
from difftest.cli.options import FILE


@click.command("diff", cls=options.Command)
@click.argument("old", metavar="OLD_LLVM")
@click.argument("new", metavar="NEW_LLVM")
@options.target_options
@options.family_option
@click.option(
    "--intrinsic",
    "globs",
    multiple=True,
    metavar="GLOB",
    help="Intrinsics to probe, modelled or not. May be repeated.",
)
@options.ptxas_option
@options.timeout_option
@click.option(
    "--out",
    type=FILE,
    default=options.DEFAULT_OUT,
    show_default=True,
    metavar="DIR",
    help="Where the reproducers are kept, in old/ and new/.",
)
@click.option("--json", type=FILE, metavar="FILE", help="Also write JSON here; - is stdout.")
@click.option(
    "--markdown", type=FILE, metavar="FILE", help="Also write Markdown here; - is stdout."
)
@click.option(
    "--fail-on-change",
    is_flag=True,
    help="Exit with 1 on any change, even on a fault that is fixed.",
)
@options.jobs_option
def command(old: str, new: str, **flags: Unpack[DiffFlags]) -> int:
    """Show what changed between two builds of LLVM.

    Each is named as for --llvm. With neither --family nor --intrinsic, everything is compared.
    Exit status 1 means that NEW_LLVM has a fault that OLD_LLVM lacks, and that is not known.
    """
    from difftest.campaign.diff import diff

    return diff(old, new, flags)
