"""`gen`: the lit tests of one target, or of some intrinsics, as one file or as a suite."""

import shlex
from collections.abc import Sequence
from pathlib import Path

import click

from difftest.errors import DifftestError
from difftest.model.catalog import select_families
from difftest.model.route import Language
from difftest.model.subjects import knows_target
from difftest.model.target import Backend, Target, TargetFilter, TargetFlags, backends
from difftest.model.words import some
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
    table = None
    if builtins:
        from difftest.tables.table import Table  # Few runs need it, and gen is to start quickly.

        table = Table.read(builtins)
    format = format or ("clang" if table else "llvm")
    language = Language(format)
    target = _target(flags, table.backend if table else None, language)
    backend = Backend.of(target)
    default = backend.folder if table or language is Language.CLANG else backend.default_family
    words = [
        *backend.flags_for(target),
        *(word for family in families for word in ("--family", family.lower())),
        *(("--builtins", builtins.name) if builtins else ()),
        *(("--format", format) if format != "llvm" or table else ()),
    ]
    origin = _origin(words, output, illegal=illegal, llvm_version=llvm_version)
    chosen = [f for f in select_families(families or [default]) if f.backend is backend]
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
        _write(output, tests.as_suite(), llvm_version)
    if not knows_target(language, target, llvm_version):
        tool = "clang" if language is Language.CLANG else "llc"
        click.echo(f"note: {tool} {llvm_version} has no {target}; raise --llvm-version", err=True)
    elif not any(tests.cases.values()):
        click.echo(f"note: LLVM {llvm_version} has nothing of these families on {target}", err=True)


def gen_short(
    arguments: Sequence[str],
    flags: TargetFlags,
    families: Sequence[str],
    format: str | None,
    output: Path | None,
    *,
    illegal: bool,
    llvm_version: int,
) -> None:
    from difftest.campaign.short import short_tests

    language = Language(format) if format else None
    tests = [*short_tests(arguments, flags, families, language, llvm_version, illegal=illegal)]
    options = {f"--{name.replace('_', '-')}": value for name, value in flags.items() if value}
    words = [
        *arguments,
        *(str(word) for pair in sorted(options.items()) for word in pair if word is not True),
        *(word for family in families for word in ("--family", family.lower())),
        *(("--format", format) if format else ()),
    ]
    origin = _origin(words, output, illegal=illegal, llvm_version=llvm_version)
    if output:
        suite: dict[str, str] = {}
        for number, test in enumerate(tests, 1):
            for name, text in test.as_suite(origin).items():
                suite[f"{number}-{name}" if name in suite else name] = text
        _write(output, suite, llvm_version)
    elif len(tests) > 1:
        raise DifftestError(
            "these differ in their language, target or options, so they need "
            f"{len(tests)} files; pass -o DIR"
        )
    else:
        print(tests[0].as_file(origin), end="")
    for test in tests:
        for remark in test.remarks():
            click.echo(f"note: {remark}", err=True)


def _origin(words: Sequence[str], output: Path | None, *, illegal: bool, llvm_version: int) -> str:
    words = [
        *("difftest", "gen", *words),
        *(("--illegal",) if illegal else ()),
        *("--llvm-version", str(llvm_version)),
        *(("-o", "DIR") if output else ()),
    ]
    return " ".join(f"To regenerate: {shlex.join(words)}".split())


def _write(output: Path, suite: dict[str, str], llvm_version: int) -> None:
    write_files(output, suite | own_config(output, llvm_version))
    click.echo(f"wrote {some(len(suite), 'test')} to {output}", err=True)


def _target(flags: TargetFlags, owner: Backend | None, language: Language) -> Target:
    """`owner` is the back end of the table, if there is one."""
    usual = backends()[-1 if language is Language.CLANG else 0]
    target = TargetFilter.of(
        flags, (Backend.for_flags(flags) or owner or usual).default_arch
    ).target()
    if owner and Backend.of(target) is not owner:
        advice = f"try --gpu-arch {owner.default_arch}"
        raise DifftestError(f"these builtins are {owner}'s, and {target} is not; {advice}")
    return target
