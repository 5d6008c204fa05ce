from __future__ import annotations

from typing import Unpack

import click

from difftest.cli import options
from difftest.model.target import TargetFlags


@click.command("explain")
@click.argument("what", metavar="CASE|NAME")
@options.target_options
@options.llvm_version_option
@click.option(
    "--llvm",
    metavar="DIR|N",
    help="The LLVM to ask about an intrinsic that has no model; by default, the newest installed.",
)
def command(what: str, llvm_version: int, llvm: str | None, **flags: Unpack[TargetFlags]) -> None:
    """Say whether something is legal on a target, why not, and what it lowers to.

    NAME is an intrinsic, a builtin, an MLIR op or a mnemonic, or the start of one, as in
    tcgen05.mma. --ptx and --gpu-arch replace their half of a case's target. With no target at all,
    the oldest legal one is shown.
    """
    from difftest.campaign.explain import explain

    click.echo(explain(what, flags, llvm_version, llvm))
