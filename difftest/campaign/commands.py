"""The commands that end in a result. Each returns its exit status."""

from collections.abc import Sequence
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import click

from difftest.campaign import reporting
from difftest.campaign.flags import FocusFlags, ResultFlags, RunFlags
from difftest.campaign.focus import Focus
from difftest.campaign.job import Job, for_probing, setups_of
from difftest.engine.scope import usable_targets
from difftest.errors import DifftestError
from difftest.files import require_writable, write_atomically
from difftest.generate.dialect import DialectProbing, named_ops
from difftest.generate.probe import Probing
from difftest.generate.sweep import Sweep
from difftest.model.probe import is_named
from difftest.model.route import Language
from difftest.model.target import select_any_targets
from difftest.probe.intrinsics import select
from difftest.probe.plan import ProbePlan
from difftest.report import page
from difftest.report.folder import read_results, result_files
from difftest.report.markdown import write_markdown
from difftest.report.merge import merge_history
from difftest.report.result import Result


def check(flags: FocusFlags, builtins: Path | None, *, exhaustive: bool) -> int:
    job = Job.prepare("check", flags, builtins, flags["patch"])
    sweep = partial(Sweep, shard=job.shard, exhaustive=exhaustive)
    result = Focus.of(job, flags).run(job.scopes(), sweep, is_sample=job.shard.of > 1)
    return reporting.exit_status(result)


def fuzz(
    flags: FocusFlags,
    examples: int | None,
    seconds: float | None,
    seed: int | None,
    corpus: Sequence[Path],
) -> int:
    from hypothesis.configuration import set_hypothesis_home_dir  # It is slow to import.

    from difftest.generate.fuzz import Budget, Fuzz

    job = Job.prepare("fuzz", flags, patch=flags["patch"])
    focus = Focus.of(job, flags)
    scopes, shard = job.scopes(corpus, without_compiler=True), job.shard
    share = examples and len(range(shard.number - 1, examples, shard.of))
    if share == 0:
        raise DifftestError(f"--examples {examples} leaves this shard none; ask for {shard.of}")
    budget = Budget(share, seconds and seconds / len(scopes))
    with TemporaryDirectory(prefix="difftest-") as caches:
        set_hypothesis_home_dir(caches)
        draw = partial(Fuzz, budget=budget, asked_seed=seed, shard=shard)
        return reporting.exit_status(focus.run(scopes, draw, is_sample=True))


def probe(flags: RunFlags, globs: Sequence[str], *, exhaustive: bool) -> int:
    targets = select_any_targets(flags)
    if (languages := {*flags["languages"]}) not in (set(), {Language.LLVM}, {Language.MLIR}):
        raise DifftestError("probe enters in LLVM IR or in MLIR; pass --from llvm or --from mlir")
    job, setups = Job.prepare("probe", flags), setups_of(flags, flags["oracles"])
    sources: Sequence[Sequence[Probing | DialectProbing]]
    if Language.MLIR in languages:
        sources = [named_ops(setup, globs, targets, job.shard) for setup in setups]
    else:
        setups = [for_probing(setup, flags) for setup in setups]
        declarations = {name: x for setup in setups for name, x in (setup.catalog or {}).items()}
        chosen = [declarations[name] for name in select(declarations, globs)]
        plan = partial(ProbePlan.of, chosen, shard=job.shard, exhaustive=exhaustive)
        sources = [[Probing(x, plan(usable_targets(x, targets, Language.LLVM)))] for x in setups]

    def account(result: Result) -> None:
        """One toolchain may lack an intrinsic, and so may a shard."""
        for glob in globs if job.shard.of == 1 else ():
            if not any(is_named(name, glob) for name in result.covered):
                why = "no call of it got a verdict on these targets"
                result.errors[f"{glob} could not be checked: {why}"] = 1

    result = job.run(sources, account)
    return reporting.exit_status(result) if any(x.names for x in sources[-1]) else 0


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
    for path in write_markdown(markdown, result) if markdown else ():
        click.echo(f"{path} is not difftest's to replace, and stays as it is", err=True)
    reporting.write_reports(result, flags, is_merged=True)
    return reporting.exit_status(result, is_merged=True)
