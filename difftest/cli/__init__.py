"""The command line. A command imports what it needs when it runs, so that the others stay quick."""

import gc
import os
import resource
import signal
import sys

import click

from difftest.cli import (
    check,
    diff,
    explain,
    fuzz,
    gen,
    golden,
    listing,
    probe,
    replay,
    report,
    run,
    toolchain,
    verify,
)
from difftest.errors import DifftestError


@click.group(context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100})
@click.version_option(package_name="gpu-difftest", prog_name="difftest")
def cli() -> None:
    """Test LLVM's GPU back ends against a model of the instruction sets.

    Exit status: 0 if there is nothing new; 1 on new findings or golden drift; 2 on bad input, or
    if nothing could be checked.
    """


for _module in (
    gen,
    verify,
    check,
    fuzz,
    probe,
    diff,
    replay,
    report,
    run,
    explain,
    listing,
    golden,
    toolchain,
):
    cli.add_command(_module.command)


def main() -> None:
    # llc aborts on every refusal, and a sweep has tens of thousands.
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    gc.set_threshold(50_000)  # The model is many small objects that stay.
    # Unwind, so that the tools that are running are ended too.
    signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    try:
        status = cli.main(prog_name="difftest", standalone_mode=False)
        sys.stdout.flush()
    except click.exceptions.NoArgsIsHelpError as error:
        error.show()
        status = 2
    except (DifftestError, click.ClickException) as error:
        message = error.format_message() if isinstance(error, click.ClickException) else str(error)
        _complain(" ".join(message.split()))
        status = 2
    except click.Abort:
        _complain("interrupted")
        status = 128 + signal.SIGINT
    except OSError as error:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())  # Do not fail again at exit.
        _complain(str(error))
        status = 2
    except Exception:  # Python would exit with 1, which a script takes for a run with findings.
        import traceback

        _complain(f"internal error; please report it\n{traceback.format_exc().rstrip()}")
        status = 2
    # `git bisect run` would take 2 for a bad commit. From 128 on, it stops.
    sys.exit(128 if status == 2 and "--bisect" in sys.argv else status)


def _complain(message: str) -> None:
    try:
        click.echo(f"difftest: {message}", err=True)
    except OSError:  # The log is on the disk that is full.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stderr.fileno())
