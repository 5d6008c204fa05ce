from __future__ import annotations

from typing import Unpack

import click

from difftest.cli import options
from difftest.model.target import TargetFlags


@click.command("explain")
@click.argument("what", metavar="CASE|INTRINSIC|BUILTIN")
@options.target_options
@options.llvm_version_option
def command(what: str, llvm_version: int, **flags: Unpack[TargetFlags]) -> None:
    """Say whether something is legal on a target, why not, and what it lowers to.

    --ptx and --gpu-arch replace their half of a case's target. With no target at all, the oldest
    legal one is shown.
    """
    from difftest.model.lookup import resolve
    from difftest.render.prose import describe_case

    click.echo(describe_case(resolve(what, flags, llvm_version), llvm_version))
