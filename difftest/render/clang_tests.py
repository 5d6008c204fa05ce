"""The lit tests that run clang, in the style of upstream's."""

from collections.abc import Iterator, Sequence

from difftest.model.availability import meets
from difftest.model.case import Case, Program
from difftest.model.disputes import recorded_dispute
from difftest.model.op import Op
from difftest.model.route import Language, Route
from difftest.model.subjects import builtin, builtin_flaws
from difftest.model.target import Backend, Target
from difftest.model.variants import central
from difftest.render.c import c_for
from difftest.render.controls import control_of, with_advice
from difftest.render.diagnostics import FATAL, diagnostics_for
from difftest.render.lit import Lit
from difftest.render.source import source
from difftest.render.testfile import Header, any_of, why_illegal


def clang(target: Target) -> str:
    return " ".join(["%clang_cc1", *Backend.of(target).clang_options(target)])


def compose(lit: Lit, header: Header, commands: Sequence[str], functions: Sequence[str]) -> str:
    prelude = c_for(lit.backend, lit.release).prelude("".join(functions))
    return lit.compose(header, Language.CLANG, commands, [*filter(None, [prelude]), *functions])


def checked(case: Case, release: int, checks: Sequence[str]) -> str:
    """A legal call, under the comments that check it."""
    comments = "".join(f"// {check}\n" for check in checks)
    return comments + c_for(case.op.backend, release).bare_function(case.program)


def unchecked(case: Case, release: int) -> str:
    """The call of a builtin without a model, for the targets that clang gives it to."""
    note = ["No model: it need only compile."]
    function = c_for(case.op.backend, release).bare_function(case.program, note)
    return f"#if __has_builtin({builtin(case.op, release).name})\n{function}\n#endif"


def negatives(ops: Sequence[Op], target: Target, language: Language, llvm: int) -> list[Case]:
    """The calls that a compiler must refuse on a target, each for one reason."""
    cases = (Case(x, target, Route(language)) for x in _mistaken(ops, target, language, llvm))
    return [case for case in cases if not recorded_dispute(case)]


def _mistaken(
    ops: Sequence[Op], target: Target, language: Language, llvm: int
) -> Iterator[Program]:
    yield from (Program(op) for op in ops if op.violations() and meets(target, op.needs()))
    for op in central((op for op in ops if not op.violations()), language, llvm):
        if op.violations(target):
            yield from [] if op.is_ungated(target, language) else [Program(op)]
        elif language is Language.CLANG:
            # One flaw of each kind says as much as all, in a file that people are to read.
            flaws = {flaw.mistake: flaw for flaw in builtin_flaws(op, llvm)}
            yield from (Program(op, flaw=flaw) for flaw in flaws.values())


def are_diagnosed(lit: Lit, header: Header, cases: Sequence[Case]) -> str:
    """A test that clang finds fault with each of these calls.

    Missing features are reported only if there is no other error, and only in one function.
    """
    groups: dict[tuple[str, Target], list[Case]] = {}
    for case in sorted(cases, key=lambda case: not case.program.violations):
        kind = "arguments" if case.program.violations else "features"
        groups.setdefault((kind, case.target), []).append(case)
    commands, functions = [], []
    for (kind, target), part in groups.items():
        is_shared = sum(other == kind for other, _ in groups) > 1
        name = f"{kind}_{target}".replace("+", "_") if is_shared else kind
        body = [line for case in part for line in _diagnosed(case, lit.release)]
        function, flags = c_for(lit.backend, lit.release).block(f"test_{name}", (), body), "-verify"
        if len(groups) > 1:
            function = f"#ifdef {name.upper()}\n{function}\n#endif"
            flags += f" -D{name.upper()}"
        commands.append(f"{clang(target)} {flags} -S -o /dev/null %s")
        functions.append(function)
    return compose(lit, header, commands, functions)


def should_be_diagnosed(lit: Lit, header: Header, case: Case) -> str:
    release = lit.release
    commands, sections = control_of(case, release, lambda x, at: f"{clang(x.target)} -S -o - {at}")
    flags = f"-O{case.route.opt}{' -mllvm -global-isel' * case.route.gisel}"
    commands.append(f"not {clang(case.target)} {flags} -S -o /dev/null %s 2>&1 | FileCheck %s")
    diagnostics = diagnostics_for(case, release)
    listed = diagnostics.listed_for_llc(case)
    if listed and not (diagnostics.clang(case) or case.route.gisel):
        # Only the back end has a message, which clang prints without a place.
        checks = [f"CHECK: {any_of([x.removeprefix(FATAL) for x in listed])}"]
    else:
        header, checks = with_advice(header), _is_diagnosed(case)
    sections = [why_illegal(case), source(case, release, checks), *sections]
    return lit.compose(header, Language.CLANG, commands, sections)


def compiles_or_is_diagnosed(lit: Lit, header: Header, case: Case, assembler: str) -> str:
    """The test of a builtin without a model. `assembler` is to take the file %t.s."""
    compiles = f"{clang(case.target)} -O{case.route.opt} -S -o %t.s %s 2> %t.log"
    command = f"{compiles} && {assembler} || FileCheck %s < %t.log"
    function = source(case, lit.release, _is_diagnosed(case))
    return lit.compose(header, Language.CLANG, [command], [function])


def _is_diagnosed(case: Case) -> list[str]:
    """These go just before the call."""
    return [
        f"CHECK: {case.suffix}:[[@LINE+2]]:{{{{[0-9]+}}}}: error:",
        "CHECK-NOT: {{in backend|Stack dump}}",
    ]


def _diagnosed(case: Case, release: int) -> list[str]:
    c, message = c_for(case.op.backend, release), diagnostics_for(case, release).clang(case)
    assert message, f"no words are known for {case}"
    lines = [
        why_illegal(case).partition("\n")[0],
        *(f"{declaration};" for declaration in c.declarations(case.program)),
        f"// expected-error@+1 {{{{{message}}}}}",
        f"(void){c.call(case.program)};",
    ]
    return ["{", *(f"  {line}" for line in lines), "}"]
