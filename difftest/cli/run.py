from typing import Unpack

import click

from difftest.cli import options
from difftest.model.target import TargetFlags


@click.command("run")
@click.argument("what", metavar="CASE|INTRINSIC")
@options.target_options
@options.llvm_version_option
@click.option("--registers", is_flag=True, help="Also show the registers that hold the matrices.")
def command(what: str, llvm_version: int, registers: bool, **flags: Unpack[TargetFlags]) -> None:
    """Compute a case's reference result, and print each op's inputs and results as matrices.

    It needs no compiler. The target is chosen as by `explain`; /seed=N after an id draws other
    data.
    """
    from difftest.machine.inspection import inspect, perform
    from difftest.model.lookup import resolve
    from difftest.report.operands import describe_run

    case = resolve(what, flags, llvm_version)
    runs = [inspect(run) for run in perform(case)]
    click.echo(describe_run(case, runs, all_registers=registers))
