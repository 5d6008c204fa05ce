from pathlib import Path
from typing import Unpack

import click
from click.core import ParameterSource

from difftest.campaign.flags import LaunchFlags
from difftest.cli import options
from difftest.errors import DifftestError

_FOR_CASES = {"llvm_version", "registers"}
_FOR_BOTH = {"what", "ptx", "gpu_arch", "wave", "aa"}


@click.command("run")
@click.argument("what", metavar="FILE|CASE|INTRINSIC")
@options.target_options
@click.option("--function", "functions", multiple=True, metavar="NAME", help="The one to run.")
@options.route_options
@options.launch_options
@click.option(
    "--save",
    type=options.FILE,
    metavar="DIR",
    help="Write the arrays there, as arg0.npy and so on.",
)
@options.tool_options
@options.llvm_version_option
@click.option("--registers", is_flag=True, help="Also show the registers that hold the matrices.")
@click.pass_context
def command(
    context: click.Context,
    /,
    what: str,
    save: Path | None,
    llvm_version: int,
    registers: bool,
    **flags: Unpack[LaunchFlags],
) -> None:
    """Run a kernel on your arrays, or compute a case's reference result.

    FILE is as for `verify`. It is compiled, and the output is interpreted. A data race, a
    deadlock or a missing wait is an error.

    For a case, each op's inputs and results are printed as matrices. That needs no compiler. The
    target is chosen as by `explain`; /seed=N after an id draws other data.
    """
    is_file = what.endswith((".ll", ".bc", ".cu", ".cl", ".mlir")) or Path(what).is_file()
    for option in context.command.params:
        is_given = context.get_parameter_source(option.name or "") is ParameterSource.COMMANDLINE
        if is_given and option.name not in _FOR_BOTH and (option.name in _FOR_CASES) == is_file:
            other = "a case" if is_file else "a file of IR"
            raise DifftestError(f"{option.opts[0]} is only for {other}; leave it out")
    if is_file:
        from difftest.campaign.launch import launch

        launch(flags, Path(what), save)
        return

    from difftest.machine.inspection import inspect, perform
    from difftest.model.lookup import resolve
    from difftest.report.operands import describe_run

    case = resolve(what, flags, llvm_version)
    runs = [inspect(run) for run in perform(case)]
    click.echo(describe_run(case, runs, all_registers=registers))
