"""What every command that ends in a result does with it, and the options that say so."""

from __future__ import annotations

import re
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, TypedDict

import click

from difftest.cli.options import F, RunFlags
from difftest.errors import DifftestError
from difftest.files import require_writable, write_atomically

if TYPE_CHECKING:
    from difftest.campaign.planning import Shard
    from difftest.report.baseline import Baseline
    from difftest.report.result import Result

STDOUT = Path("-")
FILE = click.Path(path_type=Path)


def result_options(command: F) -> F:
    for option in (
        click.option(
            "--update-baseline",
            is_flag=True,
            help="Add the new findings to it, and mark the fixed.",
        ),
        click.option("--baseline", type=FILE, metavar="FILE", help="Findings that are known."),
        click.option("--junit", type=FILE, metavar="FILE", help="Also write JUnit XML here."),
    ):
        command = option(command)
    return command


def campaign_options(command: F) -> F:
    shard = click.option(
        "--shard", default="1/1", metavar="I/N", help="Do part I of N of the work."
    )
    return shard(result_options(command))


class ResultFlags(TypedDict):
    json: Path | None
    junit: Path | None
    baseline: Path | None
    update_baseline: bool


class CampaignFlags(RunFlags, ResultFlags):
    shard: str


def parse_shard(text: str) -> Shard:
    from difftest.campaign.planning import Shard

    match = re.fullmatch(r"([0-9]{1,9})/([0-9]{1,9})", text)
    if not match or not 1 <= int(match[1]) <= int(match[2]):
        raise DifftestError(f"--shard takes I/N with I from 1 to N, such as 1/4 (got {text!r})")
    return Shard(int(match[1]), int(match[2]))


def check_flags(
    flags: ResultFlags, *outputs: Path | None, inputs: Iterable[Path | str | None] = ()
) -> Baseline:
    """Refuse now what would fail after the work. Returns the baseline, which may be empty."""
    from difftest.report.baseline import Baseline

    path, updates = flags["baseline"], flags["update_baseline"]
    if updates and not path:
        raise DifftestError("--update-baseline needs a file; add --baseline FILE")
    written = [x for x in (flags["json"], flags["junit"], *outputs) if x and x != STDOUT]
    if STDOUT in (flags["junit"], *outputs):
        raise DifftestError("only --json can go to stdout; name a file")
    if path and path.resolve() in [output.resolve() for output in written]:
        raise DifftestError(f"{path} is the baseline; write the report elsewhere")
    require_distinct(written, inputs)
    for output in [*written, path] if path and updates else written:
        require_writable(output)
    if path and not path.exists() and not updates:
        raise DifftestError(f"there is no baseline {path}; add --update-baseline to start one")
    return Baseline.read(path) if path and path.exists() else Baseline({})


def require_distinct(outputs: Sequence[Path], inputs: Iterable[Path | str | None]) -> None:
    """Refuse to write a report over a file that the command reads."""
    read = {Path(x).expanduser().resolve() for x in inputs if x}
    for output in (x for x in outputs if x.resolve() in read):
        raise DifftestError(f"{output} is an input of this run; write the report elsewhere")


def show(result: Result, flags: ResultFlags, *, is_merged: bool = False) -> None:
    from difftest.report import terminal

    click.echo(terminal.summary(result, is_merged=is_merged), err=flags["json"] == STDOUT)


def write_reports(result: Result, flags: ResultFlags, *, is_merged: bool = False) -> None:
    from difftest.report import baseline, junit
    from difftest.report.result import to_json

    if flags["json"] == STDOUT:
        click.echo(to_json(result), nl=False)
    elif flags["json"]:
        write_atomically(flags["json"], to_json(result))
    if flags["junit"]:
        write_atomically(flags["junit"], junit.render(result, is_merged=is_merged))
    if (path := flags["baseline"]) and flags["update_baseline"]:
        added, fixed = baseline.update(path, result)
        click.echo(f"{path}: {added} added, {fixed} marked as fixed", err=True)


def exit_status(result: Result, *, is_merged: bool = False) -> int:
    if not result.new:
        require_verdict(result, is_merged=is_merged)
    return int(bool(result.new))


def require_verdict(result: Result, *, is_merged: bool = False) -> None:
    """Refuse to call a run green that did not check what it should have."""
    problems = result.problems(is_merged=is_merged)
    if not result.checked and all(run.finished for run in result.runs):
        reasons = {**result.gaps, **result.errors}
        otherwise = "no case fits these families, targets and languages"
        reason = max(reasons, key=reasons.__getitem__, default=otherwise)
        raise DifftestError(f"nothing could be checked: {reason}")
    if problems:
        more = f" (and {len(problems) - 1} more)" if problems[1:] else ""
        raise DifftestError(f"the run is incomplete: {problems[0]}{more}")
