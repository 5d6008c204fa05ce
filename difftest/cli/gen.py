import shlex
from pathlib import Path
from typing import Unpack

import click

from difftest.cli import options
from difftest.model.spelling import has_target
from difftest.model.target import Target

DEFAULT_ARCH = "70"


@click.command("gen")
@options.target_options
@options.family_option
@click.option("--format", type=click.Choice(["llvm", "mlir"]), default="llvm", show_default=True)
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
    format: str,
    illegal: bool,
    llvm_version: int,
    output: Path | None,
    **flags: Unpack[options.TargetFlags],
) -> None:
    """Print a lit test of all that a target allows. No compiler is needed.

    The defaults are wmma.py's: the matrix families, --gpu-arch 70 and --ptx 60. --gpu-arch alone
    takes its lowest PTX version.
    """
    from difftest.model.case import Language
    from difftest.model.catalog import select_families
    from difftest.render.directory import own_config, write_files
    from difftest.render.suite import Tests

    arch, ptx, _ = options.TargetFilter.of(flags, DEFAULT_ARCH)
    assert arch is not None
    target = Target.of(arch, ptx)
    words = [
        *("difftest", "gen", "--ptx", str(target.ptx), "--gpu-arch", f"{arch.sm}{arch.suffix}"),
        *(word for family in families for word in ("--family", family)),
        *(("--format", format) if format != "llvm" else ()),
        *(("--illegal",) if illegal else ()),
        *("--llvm-version", str(llvm_version)),
        *(("-o", "DIR") if output else ()),
    ]
    origin = " ".join(f"To regenerate: {shlex.join(words)}".split())
    chosen = select_families(families or ["matrix"])
    tests = Tests(target, chosen, llvm_version, origin, Language(format), illegal)
    if output is None:
        print(tests.as_file(), end="")
    else:
        suite = tests.as_suite()
        write_files(output, suite | own_config(output, llvm_version))
        click.echo(f"wrote {len(suite):,} tests to {output}", err=True)
    if not has_target(llvm_version, target):
        click.echo(f"note: llc {llvm_version} has no {target}; raise --llvm-version", err=True)
    elif not any(tests.cases.values()):
        click.echo(f"note: LLVM {llvm_version} has nothing of these families on {target}", err=True)
