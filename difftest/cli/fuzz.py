from __future__ import annotations

import re
from pathlib import Path
from typing import Unpack

import click

from difftest.campaign.flags import FocusFlags
from difftest.cli import options
from difftest.errors import DifftestError

DEFAULT_EXAMPLES = 1000
_SECONDS = {"": 1, "s": 1, "m": 60, "h": 3600, "d": 86400}


def parse_duration(text: str) -> float:
    part = r"([0-9]+(?:\.[0-9]+)?)([smhd]|$)"
    seconds = sum(float(number) * _SECONDS[unit] for number, unit in re.findall(part, text))
    if not re.fullmatch(f"({part})+", text) or not seconds:
        raise DifftestError(f"--time takes a duration such as 90s, 20m or 8h (got {text!r})")
    return seconds


@click.command("fuzz", cls=options.Command)
@options.target_options
@options.family_option
@options.focus_options
@options.tool_options
@options.run_options
@click.option("--time", metavar="DURATION", help="Stop after this long: 90s, 20m, 8h.")
@click.option(
    "--examples",
    type=click.IntRange(1),
    metavar="N",
    help=f"Stop after this many cases; {DEFAULT_EXAMPLES} if there is no --time.",
)
@click.option("--seed", type=int, metavar="S", help="Draw the same cases as an earlier run.")
@click.option(
    "--corpus",
    type=options.FILE,
    multiple=True,
    metavar="PATH",
    help="Mutate the functions of this .ll or .bc file, or folder of them. May be repeated.",
)
def command(
    time: str | None,
    examples: int | None,
    seed: int | None,
    corpus: tuple[Path, ...],
    **flags: Unpack[FocusFlags],
) -> int:
    """Compare the compiler with the model on random cases, and shrink those that fail.

    Beyond what `check` tries, it varies the target, the address offset, the -O level and the
    data. With no compiler installed, it runs the model's own instructions in the interpreter.

    It first runs the reproducers in --out again. If it is cut short, the same command carries on.
    """
    from difftest.campaign.commands import fuzz

    seconds = None if time is None else parse_duration(time)
    return fuzz(flags, examples or (None if seconds else DEFAULT_EXAMPLES), seconds, seed, corpus)
