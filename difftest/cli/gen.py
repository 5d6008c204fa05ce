from pathlib import Path
from typing import Unpack

import click

from difftest.cli import options
from difftest.model.target import TargetFlags


@click.command("gen")
@options.target_options
@options.family_option
@options.builtins_option
@click.option(
    "--format",
    type=click.Choice(["llvm", "mlir", "clang"]),
    help="By default llvm; with --builtins, clang.",
)
@click.option("--illegal", is_flag=True, help="Write negative tests.")
@options.llvm_version_option
@click.option(
    "-o",
    "--output",
    type=click.Path(path_type=Path),
    metavar="DIR",
    help="Write a lit suite here, and print nothing.",
)
def command(
    families: tuple[str, ...],
    builtins: Path | None,
    format: str | None,
    illegal: bool,
    llvm_version: int,
    output: Path | None,
    **flags: Unpack[TargetFlags],
) -> None:
    """Print a lit test of all that a target allows. No compiler is needed.

    The defaults are wmma.py's: the matrix families, --gpu-arch 70 and --ptx 60. --gpu-arch alone
    takes its lowest PTX version. On a gfx processor, the default is all of AMDGPU.
    """
    from difftest.campaign.gen import gen

    gen(flags, families, builtins, format, output, illegal=illegal, llvm_version=llvm_version)
