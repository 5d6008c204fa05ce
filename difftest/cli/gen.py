from pathlib import Path
from typing import Unpack

import click

from difftest.cli import options
from difftest.model.target import TargetFlags


@click.command("gen")
@click.argument("names", metavar="[INTRINSIC|BUILTIN|CASE]...", nargs=-1)
@options.target_options
@options.family_option
@options.builtins_option
@click.option(
    "--format",
    type=click.Choice(["llvm", "mlir", "clang"]),
    help="By default llvm; for builtins, clang.",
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
    names: tuple[str, ...],
    families: tuple[str, ...],
    builtins: Path | None,
    format: str | None,
    illegal: bool,
    llvm_version: int,
    output: Path | None,
    **flags: Unpack[TargetFlags],
) -> None:
    """Print a lit test of some intrinsics, or of all that a target allows. No compiler is needed.

    With arguments, the test is short enough to commit with a patch: it has each overload and each
    value of an immediate once, by default on the oldest target that has them. An intrinsic may be
    a glob, and its prefix may be left out, as in 'ldmatrix.*.x4.*'.

    Without, the defaults are wmma.py's: the matrix families, --gpu-arch 70 and --ptx 60.
    --gpu-arch alone takes its lowest PTX version. On a gfx processor, the default is all of AMDGPU.
    """
    from difftest.campaign.gen import gen, gen_short

    if not names:
        gen(flags, families, builtins, format, output, illegal=illegal, llvm_version=llvm_version)
    elif builtins:
        raise click.UsageError("--builtins chooses what to test, as do the arguments; give one")
    else:
        gen_short(
            names, flags, families, format, output, illegal=illegal, llvm_version=llvm_version
        )
