"""`difftest verify`, from end to end."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path

import click
from msgspec.structs import replace

from difftest.campaign import reporting
from difftest.campaign.flags import LaunchFlags, ResultFlags, ToolFlags, VerifyFlags
from difftest.campaign.job import places_of
from difftest.engine.scope import usable_targets
from difftest.engine.setup import Setup
from difftest.errors import DifftestError
from difftest.files import write_atomically
from difftest.ir.modes import respelled
from difftest.machine.request import Request
from difftest.model.route import Language
from difftest.model.target import Backend, Target, TargetFilter, select_any_targets
from difftest.render.directory import own_config, write_files
from difftest.report import terminal, verification
from difftest.report.folder import RESULT, claim, read_or_set_aside
from difftest.report.merge import merge
from difftest.report.record import run_of
from difftest.report.result import Result, Run, read_result, to_json
from difftest.toolchain.workers import available_cores
from difftest.validation.cases import Wishes, files_in, read_source
from difftest.validation.verification import Ending, Verifier, verifier_for, verify_sources


def verifiers_of(flags: ToolFlags) -> list[Verifier]:
    others = {
        "ptxas": flags["ptxas"],
        "clang": flags["clang"],
        "mlir_translate": flags["mlir_translate"],
    }
    return [
        verifier_for(place, flags["llc"], flags["timeout"], **others) for place in places_of(flags)
    ]


def _run_of(verifier: Verifier, endings: Sequence[Ending]) -> Run:
    used = {"llc", *(x.command.backend.assembler for x in endings if not x.command.stays_ir)}
    run = run_of("verify", Setup(verifier.toolchain))
    return replace(run, toolchain={name: x for name, x in run.toolchain.items() if name in used})


def _targets(flags: LaunchFlags) -> Sequence[Target]:
    """Only an architecture without a model has several. The last that llc has will do."""
    if not flags["gpu_arch"]:
        if Backend.for_flags(flags):
            raise DifftestError("--ptx, --wave and --aa need an architecture; add --gpu-arch")
        return []
    targets = select_any_targets(flags)
    return [TargetFilter.of(flags).target()] if targets[0].is_modelled else targets


def wishes_of(flags: LaunchFlags, verifier: Verifier) -> Wishes:
    targets, launch = _targets(flags), (flags["grid"], flags["block"], flags["shared"])
    if targets and not targets[0].is_modelled:
        targets = usable_targets(Setup(verifier.toolchain), targets, Language.LLVM)
    is_launch = flags["arguments"] or flags["seed"] or any(x is not None for x in launch)
    return Wishes(
        targets[-1] if targets else None,
        flags["passes"] or "",
        flags["llc_arguments"],
        flags["functions"],
        Request.parse(*launch, flags["arguments"], flags["seed"]) if is_launch else None,
    )


def _status(result: Result) -> int:
    return 1 if result.findings else 2 if result.errors else 0


def verify(flags: VerifyFlags, paths: Sequence[Path]) -> int:
    files, out = [*dict.fromkeys(files_in(paths))], flags["out"]
    reports = ResultFlags(
        json=flags["json"], junit=flags["junit"], baseline=None, update_baseline=False, verbose=True
    )
    reporting.check_flags(reports, out / RESULT, inputs=files)
    sources, verifiers, results = (
        [(str(path), read_source(path)) for path in files],
        verifiers_of(flags),
        [],
    )
    for verifier in verifiers:
        version, wishes = verifier.tools.llc.version, wishes_of(flags, verifier)
        with terminal.progress() as show:
            endings = verify_sources(
                sources, wishes, verifier, flags["jobs"] or available_cores(), show
            )
        run, folder = _run_of(verifier, endings), out / f"llvm-{version}" if verifiers[1:] else out
        causes = verification.by_cause(endings, verifier.tools)
        reproducers = {id: folder / f"{id}.ll" for id in causes}
        texts = {reproducers[id].name: verification.reproducer(x, run) for id, x in causes.items()}
        if texts:
            write_files(folder, texts | own_config(folder, verifier.tools.llc.major))
        results.append(verification.record(endings, causes, run, reproducers))
        tools = ", ".join(f"{name} {tool.version}" for name, tool in run.toolchain.items())
        click.echo(
            f"{verification.summary(endings, causes, results[-1], reproducers)} ({tools})",
            err=flags["json"] == reporting.STDOUT,
        )
    result = merge(results) if results[1:] else results[0]
    with claim(out, "verify") as folder:
        read_or_set_aside(folder / RESULT, read_result, terminal.say)
        write_atomically(folder / RESULT, to_json(result))
    reporting.write_reports(result, reports)
    return _status(result)


def replay(flags: ToolFlags, path: Path) -> int:
    """Verify a reproducer, and write nothing."""
    statuses = []
    for verifier in verifiers_of(flags):
        text = respelled(read_source(path), verifier.tools.opt.major)
        endings = verify_sources([(str(path), text)], Wishes(), verifier)
        causes = verification.by_cause(endings, verifier.tools)
        result = verification.record(endings, causes, _run_of(verifier, endings), {})
        click.echo(verification.summary(endings, causes, result, {}))
        statuses.append(_status(result))
    return 1 if 1 in statuses else max(statuses)
