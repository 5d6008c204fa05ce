"""What every command that ends in a result does with it."""

import re
from collections.abc import Iterable, Sequence
from pathlib import Path

import click

from difftest.campaign.flags import ResultFlags
from difftest.errors import DifftestError
from difftest.files import require_writable, write_atomically
from difftest.model.sampling import Shard
from difftest.report import baseline, junit, terminal
from difftest.report.baseline import Baseline
from difftest.report.result import Result, to_json

STDOUT = Path("-")


def parse_shard(text: str) -> Shard:
    match = re.fullmatch(r"([0-9]{1,9})/([0-9]{1,9})", text)
    if not match or not 1 <= int(match[1]) <= int(match[2]):
        raise DifftestError(f"--shard takes I/N with I from 1 to N, such as 1/4 (got {text!r})")
    return Shard(int(match[1]), int(match[2]))


def check_flags(
    flags: ResultFlags, *outputs: Path | None, inputs: Iterable[Path | str | None] = ()
) -> Baseline:
    """Refuse now what would fail after the work. Returns the baseline, which may be empty."""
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


def show(
    result: Result, flags: ResultFlags, *, is_merged: bool = False, lists_gaps: bool = False
) -> None:
    text = terminal.summary(
        result, is_merged=is_merged, verbose=flags["verbose"], lists_gaps=lists_gaps
    )
    click.echo(text, err=flags["json"] == STDOUT)


def write_reports(result: Result, flags: ResultFlags, *, is_merged: bool = False) -> None:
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
        reasons = {**result.errors, **result.gaps}
        otherwise = "no case fits these families, targets and languages"
        reason = max(reasons, key=reasons.__getitem__, default=otherwise)
        raise DifftestError(f"nothing could be checked: {reason}")
    if problems:
        more = f" (and {len(problems) - 1} more)" if problems[1:] else ""
        raise DifftestError(f"the run is incomplete: {problems[0]}{more}")
