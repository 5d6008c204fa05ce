from typing import Unpack

import click

from difftest.campaign.flags import RunFlags
from difftest.cli import options


@click.command("probe", cls=options.Command)
@click.argument("globs", metavar="GLOB...", nargs=-1, required=True)
@options.target_options
@options.tool_options
@options.run_options
@click.option("--exhaustive", is_flag=True, help="Try every architecture, and sample no family.")
def command(globs: tuple[str, ...], exhaustive: bool, **flags: Unpack[RunFlags]) -> int:
    """Test any intrinsic of an LLVM, with the assembler as the judge.

    GLOB names NVVM or AMDGPU intrinsics, as in 'llvm.nvvm.fence.*'; the prefix may be left out.
    The table shows where each compiles, from which PTX version, and to what. With --from mlir,
    GLOB names ops of the NVVM and ROCDL dialects, as in 'nvvm.fence.*'.
    """
    from difftest.campaign.commands import probe

    return probe(flags, globs, exhaustive=exhaustive)
