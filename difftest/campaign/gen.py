"""`gen`: the lit tests of one target, as one file or as a suite."""

import shlex
from collections.abc import Sequence
from pathlib import Path

import click

from difftest.errors import DifftestError
from difftest.model.catalog import select_families
from difftest.model.route import Language
from difftest.model.table import Table
from difftest.model.target import Backend, Target, TargetFilter, TargetFlags, backends
from difftest.render.directory import own_config, write_files
from difftest.render.suite import Tests


def gen(
    flags: TargetFlags,
    families: Sequence[str],
    builtins: Path | None,
    format: str | None,
    output: Path | None,
    *,
    illegal: bool,
    llvm_version: int,
) -> None:
    table = Table.reader().read(builtins) if builtins else None
    format = format or ("clang" if table else "llvm")
    language = Language(format)
    target = _target(flags, needs_clang=bool(table) or language is Language.CLANG)
    backend = Backend.of(target)
    words = [
        *("difftest", "gen", *backend.flags_for(target)),
        *(word for family in families for word in ("--family", family.lower())),
        *(("--builtins", builtins.name) if builtins else ()),
        *(("--format", format) if format != "llvm" or table else ()),
        *(("--illegal",) if illegal else ()),
        *("--llvm-version", str(llvm_version)),
        *(("-o", "DIR") if output else ()),
    ]
    origin = " ".join(f"To regenerate: {shlex.join(words)}".split())
    chosen = [
        f for f in select_families(families or [backend.default_family]) if f.backend is backend
    ]
    if not chosen:
        raise DifftestError(f"none of these families is {backend}'s; choose another --gpu-arch")
    if table:
        chosen = table.families(chosen, with_listed=language is Language.CLANG)
        for gap, count in table.gaps(with_listed=language is Language.CLANG).items():
            click.echo(f"note: left out {count}: {gap}", err=True)
        for note in table.unseen:
            click.echo(f"note: {note}", err=True)
    tests = Tests(target, chosen, llvm_version, origin, language, illegal, table)
    if output is None:
        print(tests.as_file(), end="")
    else:
        suite = tests.as_suite()
        write_files(output, suite | own_config(output, llvm_version))
        click.echo(f"wrote {len(suite):,} tests to {output}", err=True)
    if not target.exists_in(llvm_version):
        click.echo(f"note: llc {llvm_version} has no {target}; raise --llvm-version", err=True)
    elif not any(tests.cases.values()):
        click.echo(f"note: LLVM {llvm_version} has nothing of these families on {target}", err=True)


def _target(flags: TargetFlags, *, needs_clang: bool) -> Target:
    able = [x for x in backends() if Language.CLANG in x.languages or not needs_clang]
    hinted = Backend.for_flags(flags)
    target = TargetFilter.of(flags, (hinted if hinted in able else able[0]).default_arch).target()
    if Backend.of(target) not in able:
        advice = f"try --gpu-arch {able[0].default_arch}"
        raise DifftestError(f"builtins are {able[0]}'s, and {target} is not; {advice}")
    return target
