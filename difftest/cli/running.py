"""What `check` and `fuzz` do before and after their campaign."""

from collections.abc import Iterable
from pathlib import Path

import click

from difftest.campaign.events import Event
from difftest.campaign.findings import Tally
from difftest.campaign.scope import Scope
from difftest.campaign.setup import Setup
from difftest.cli.options import RunFlags, TargetFilter, toolchain_of
from difftest.errors import DifftestError
from difftest.files import require_writable, write_atomically
from difftest.model.case import Language
from difftest.model.catalog import select_families
from difftest.oracles import Oracle
from difftest.render.directory import own_config, write_files
from difftest.report import reproducer, terminal
from difftest.report.result import to_json

RESULT = "result.json"
STDOUT = Path("-")


def prepare(flags: RunFlags, *, without_compiler: bool = False) -> tuple[Setup, Scope]:
    """Check all input, the cheapest first. `without_compiler` falls back on the model's PTX."""
    families = select_families(flags["families"] or ["all"])
    targets = TargetFilter.of(flags).targets()
    for path in (flags["out"] / RESULT, flags["json"]):
        if path and path != STDOUT:
            require_writable(path)
    setup = Setup(toolchain_of(flags), frozenset(map(Oracle, flags["oracles"])))
    languages = [Language(name) for name in flags["languages"]]
    if without_compiler and not languages and not setup.toolchain.llc:
        languages = [Language.PTX]
    scope = Scope(families, targets, setup.languages(languages))
    return setup.for_languages(scope.languages), scope


def report(events: Iterable[Event], flags: RunFlags) -> int:
    """Run a campaign, and write what it found. Returns the exit status."""
    run = terminal.follow(events)
    tally, out = run.tally, flags["out"]
    names = {id: reproducer.file_name(id, finding.case) for id, finding in tally.findings.items()}
    paths = {id: out / name for id, name in names.items()}
    click.echo(terminal.summary(tally, paths), err=flags["json"] == STDOUT)

    result = to_json(run, {id: path.absolute() for id, path in paths.items()})
    write_atomically(out / RESULT, result)
    if flags["json"] == STDOUT:
        click.echo(result, nl=False)
    elif flags["json"]:
        write_atomically(flags["json"], result)
    if findings := tally.findings.items():
        files = {names[id]: reproducer.for_finding(tally.setup, f) for id, f in findings}
        write_files(out, files | own_config(out, tally.setup.release(Language.LLVM)))
    require_verdict(tally)
    return int(tally.has_new_findings)


def require_verdict(tally: Tally) -> None:
    if not tally.checked:
        reasons = [reason for reason, _ in tally.gaps.most_common(1)]
        reason = reasons[0] if reasons else "no case fits these families, targets and languages"
        raise DifftestError(f"nothing could be checked: {reason}")
