"""The commands that end in a result. Each returns its exit status."""

import os
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from tempfile import TemporaryDirectory

import click

from difftest.campaign import reporting, verify
from difftest.campaign.flags import ResultFlags, RunFlags, ToolFlags
from difftest.campaign.job import Job, for_probing, setups_of
from difftest.engine.run import run
from difftest.engine.scope import usable_targets
from difftest.errors import DifftestError, unknown
from difftest.files import require_writable, write_atomically
from difftest.generate.probe import Probing
from difftest.generate.replay import Replay
from difftest.generate.sweep import Sweep
from difftest.known import known_faults, reproducer_of
from difftest.model.function import FUNCTION_SCHEME
from difftest.model.probe import Probe, is_named, parse_id
from difftest.model.route import SUFFIXES, Language
from difftest.model.target import select_targets
from difftest.probe.intrinsics import select
from difftest.probe.plan import ProbePlan
from difftest.report import issue, page, terminal
from difftest.report.folder import read_results, reproducers, result_files
from difftest.report.merge import merge_history
from difftest.report.record import record, tools_of
from difftest.report.reproducer import read_id
from difftest.report.result import Result, Run


def check(flags: RunFlags, builtins: Path | None, *, exhaustive: bool) -> int:
    job = Job.prepare(flags, builtins)
    sweeps = [Sweep(*pair, job.shard, exhaustive) for pair in job.scopes()]
    return reporting.exit_status(job.run(sweeps))


def fuzz(
    flags: RunFlags,
    examples: int | None,
    seconds: float | None,
    seed: int | None,
    corpus: Sequence[Path],
) -> int:
    from hypothesis.configuration import set_hypothesis_home_dir  # It is slow to import.

    from difftest.generate.fuzz import Budget, Fuzz

    job = Job.prepare(flags)
    scopes, shard = job.scopes(corpus, without_compiler=True), job.shard
    share = examples and len(range(shard.number - 1, examples, shard.of))
    if share == 0:
        raise DifftestError(f"--examples {examples} leaves this shard none; ask for {shard.of}")
    budget = Budget(share, seconds and seconds / len(scopes))
    with TemporaryDirectory(prefix="difftest-") as caches:
        set_hypothesis_home_dir(caches)
        sources = [Fuzz(*pair, budget, seed, shard) for pair in scopes]
        return reporting.exit_status(job.run(sources, retests_folder=True))


def probe(flags: RunFlags, globs: Sequence[str], *, exhaustive: bool) -> int:
    targets = select_targets(flags)
    if {*flags["languages"]} - {Language.LLVM}:
        raise DifftestError("probe enters only in LLVM IR; leave out --from")
    job = Job.prepare(flags)
    setups = [for_probing(setup, flags) for setup in setups_of(flags, flags["oracles"])]
    declarations = {name: x for setup in setups for name, x in (setup.catalog or {}).items()}
    chosen = [declarations[name] for name in select(declarations, globs)]
    sources = []
    for setup in setups:
        usable = usable_targets(setup, targets, Language.LLVM)
        sources.append(
            Probing(setup, ProbePlan.of(chosen, usable, job.shard, exhaustive=exhaustive))
        )

    def unchecked(result: Result) -> Iterator[str]:
        """One toolchain may lack an intrinsic, and so may a shard."""
        for glob in globs if job.shard.of == 1 else ():
            if not any(is_named(name, glob) for name in result.covered):
                yield f"{glob} could not be checked: no call of it got a verdict on these targets"

    result = job.run(sources, errors=unchecked)
    return reporting.exit_status(result) if sources[-1].plan.names else 0


def replay(flags: ToolFlags, what: str, oracles: Iterable[str], out: Path) -> int:
    path = _reproducer_of(what.removeprefix(FUNCTION_SCHEME), out)
    id = read_id(path) if path else what
    if path and id.startswith(FUNCTION_SCHEME):
        return verify.replay(flags, path)
    case, results = parse_id(id), []
    for setup in setups_of(flags, oracles):
        source = Replay(for_probing(setup, flags) if isinstance(case, Probe) else setup, case)
        tally = terminal.follow(run(source)).tally
        results.append(record(tally, Run(source.command, tools_of(tally.setup)), {}))
    click.echo("\n".join(map(terminal.summary, results)))
    if any(result.findings for result in results):
        return 1
    reporting.require_verdict(max(results, key=lambda x: (bool(x.errors), x.checked)))
    return 0


def _reproducer_of(what: str, out: Path) -> Path | None:
    """None for the id of a case."""
    if os.path.isfile(what) or what.endswith(SUFFIXES):  # noqa: PTH113
        return Path(what)
    if {"@", ":"} & {*what}:
        return None
    found = {fault.name: reproducer_of(fault) for fault in known_faults()}
    found |= {path.stem: path for path in reversed(reproducers(out))}
    if what not in found:
        raise unknown(f"finding (in {out})", what, found)
    return found[what]


def report(
    flags: ResultFlags, places: Sequence[Path], html: Path | None, markdown: Path | None
) -> int:
    baseline = reporting.check_flags(
        flags, html, inputs=[x for y in places for x in result_files(y)]
    )
    if markdown:
        require_writable(markdown / "finding.md")
    result = baseline.mark(merge_history([x for place in places for x in read_results(place)]))
    reporting.show(result, flags, is_merged=True)
    if html:
        write_atomically(html, page.render(result))
    for path in issue.write_markdown(markdown, result) if markdown else ():
        click.echo(f"{path} is not difftest's to replace, and stays as it is", err=True)
    reporting.write_reports(result, flags, is_merged=True)
    return reporting.exit_status(result, is_merged=True)
