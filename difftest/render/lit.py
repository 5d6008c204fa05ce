"""Cases as lit tests, with the RUN lines that upstream LLVM uses. The tests need no difftest."""

from __future__ import annotations

import re
from collections.abc import Iterable, Sequence

from difftest.known import KnownFault
from difftest.model.annotated import Annotated
from difftest.model.case import Case, Language, Route
from difftest.model.context import PLAIN
from difftest.model.dialect import Via
from difftest.model.gfx import GfxTarget
from difftest.model.op import Op
from difftest.model.spelling import NEWEST_LLVM, Intrinsic, Snippet, short_pointer_flag
from difftest.model.subjects import immediates, is_offered, is_released, spelling, subject
from difftest.model.target import AnyTarget, Target, dotted
from difftest.render import checks, gfx_tests, mlir_tests
from difftest.render.source import function_name, source
from difftest.render.testfile import COMMENT, Header, compose, why_illegal


def compiles(
    header: Header,
    cases: Sequence[Case],
    target: AnyTarget,
    release: int,
    *,
    route: Route | None = None,
    ptxas_arch: str | None = None,
    closing: Sequence[str] = (),
) -> str:
    """A test that these cases become the model's instructions, and that ptxas takes those.

    Unless a `route` is given, it takes each on which the cases' ops ask to be tried.
    """
    if isinstance(target, GfxTarget):
        test = gfx_tests.emits if route and route.entry is Language.CLANG else gfx_tests.selects
        return test(header, cases, target, release)
    routes = [route] if route else _routes(cases)
    language, arch = routes[0].entry, ptxas_arch or target.arch
    pipelines = [_compile(target, route, release, "%s") for route in routes]
    guard = f"ptxas-{arch} && ptxas-isa-{dotted(target.ptx)}"
    commands = [f"{pipeline} | FileCheck %s" for pipeline in pipelines]
    commands += [f"%if {guard} %{{ {p} | %ptxas-verify -arch={arch} %}}" for p in pipelines]
    if language is Language.MLIR and not all(is_offered(case, release) for case in cases):
        refusal = f"not {mlir_tests.lowering(routes[0].via, '%s', to_ir=False)} 2>&1 | grep error:"
        commands = [f"{refusal} || {commands[0]}"]  # A diagnostic would be a fix, too.
    sections = ["\n".join(f"{COMMENT[language]} {x}" for x in checks.header_checks(target))]
    if warns := _warnings(cases):
        command = f"{pipelines[0]} -o /dev/null 2>&1"
        commands.append(f"{command} | FileCheck %s --check-prefix=STDERR --allow-empty")
        sections.append(f"; STDERR{'' if warns == {True} else '-NOT'}: warning:")
    either_size = len({route.short for route in routes}) > 1
    for case in cases:
        name = function_name(case, release)
        lines = checks.ptx_checks(case, release, name, either_size=either_size)
        sections.append(source(case, release, lines))
    return compose(header, language, commands, [*sections, *closing])


def _warnings(cases: Sequence[Case]) -> set[bool]:
    """Whether llc is to warn, if there is metadata, and it all agrees on that."""
    warns = {x for case in cases if isinstance(case.op, Annotated) for x in case.op.warnings}
    return warns if len(warns) == 1 else set()


def _routes(cases: Sequence[Case]) -> list[Route]:
    short = any(case.op.tests_short_pointers for case in cases)
    unoptimized = any(isinstance(case.op, Annotated) for case in cases)
    return [Route(), *[Route(short=True)] * short, *[Route(opt=0)] * unoptimized]


def is_refused(header: Header, case: Case, release: int) -> str:
    """A test that llc refuses an illegal case for the right reason, or warns of a dubious one."""
    if isinstance(case.target, GfxTarget):
        return are_refused(header, [case], release)
    command, body = _refusal(case, release, "%s")
    return compose(header, case.route.entry, [command], [body])


def are_refused(header: Header, cases: Sequence[Case], release: int) -> str:
    """The same for many. llc stops at its first refusal, so each gets a part of the file."""
    if isinstance(target := cases[0].target, GfxTarget):
        if cases[0].route.entry is Language.CLANG:
            return gfx_tests.are_diagnosed(header, cases, target, release)
        return gfx_tests.are_refused(header, cases, release)
    commands, sections = ["split-file %s %t"], []
    for case in cases:
        part = f"{function_name(case, release)}.ll"
        command, body = _refusal(case, release, f"%t/{part}")
        commands.append(command)
        sections.append(f";--- {part}\n{body}")
    return compose(header, Language.LLVM, commands, sections)


def is_not_emitted(header: Header, case: Case, release: int, wrong: str) -> str:
    """A test that llc no longer makes the function `wrong` of the case.

    No pattern says what right code looks like in any context, so this one pins the wrong code.
    """
    lines = [" ".join(line.split()) for line in wrong.split("\n") if re.match(r"\s+[^\s./]", line)]
    lines = [line.partition(".LBB")[0].strip() for line in lines]  # Labels were renumbered.
    pinned = [f"CHECK{'-NEXT' * bool(i)}{{LITERAL}}: {line}" for i, line in enumerate(lines)]
    instructions = "grep '^[[:space:]][[:space:]]*[^[:space:]./;]'"
    command = f"{_compile(case.target, case.route, release, '%s')} | {instructions} > %t"
    commands = [command, "not FileCheck %s < %t"]
    return _alone(header, case, commands, source(case, release, pinned))


def reproduces_in_module(header: Header, case: Case, release: int, wrong: str) -> str:
    """The test for a fault that takes all of the case's functions, in their order."""
    module, language = case.module, case.route.entry
    is_traced = not (wrong or case.route.passes) and all(
        x.is_legal and x.program.context == PLAIN for x in module
    )
    if is_traced and isinstance(case.target, Target) and not language.is_assembly:
        return compiles(header, module, case.target, release, route=case.route)
    if wrong:
        return is_not_emitted(header, case, release, wrong)
    command = f"{_compile(case.target, case.route, release, '%s')} > /dev/null"
    return _alone(header, case, [command], source(case, release))


def shows(header: Header, fault: KnownFault, release: int) -> str:
    """The test that passes once a known fault is fixed."""
    case, lines = fault.case, fault.checks
    if not lines:
        return reproduces(header, case, release)
    command = f"{_compile(case.target, case.route, release, '%s')} | FileCheck %s"
    return _alone(header, case, [command], source(case, release, lines))


def _alone(header: Header, case: Case, commands: Sequence[str], text: str) -> str:
    test = gfx_tests.compose_for_amdgpu if isinstance(case.target, GfxTarget) else compose
    return test(header, case.route.entry, commands, [text])


def reproduces(header: Header, case: Case, release: int, ptxas_arch: str | None = None) -> str:
    """The test that passes once the tools agree with the model on `case`."""
    if isinstance(case.target, GfxTarget):
        return gfx_tests.reproduces(header, case, release)
    if case.route.entry is Language.PTX:
        command = f"%ptxas-verify -arch={ptxas_arch or case.target.arch} < %s"
        sections = [source(case, release)]
        if not case.is_legal:
            command = f"not {command} 2>&1 | FileCheck %s"
            sections.append("// CHECK-NOT: Internal compiler error")
            sections.append("// CHECK: Ptx assembly aborted due to errors")
        return compose(header, Language.PTX, [command], sections)
    if case.route.via is Via.VERIFY or (
        case.program.violations and case.route.entry is Language.MLIR
    ):
        return mlir_tests.is_judged(header, case, release)
    if case.is_legal:
        return compiles(
            header, [case], case.target, release, route=case.route, ptxas_arch=ptxas_arch
        )
    return is_refused(header, case, release)


def inventory(cases: Iterable[Case], release: int) -> str:
    """wmma.py's closing list of what a file covers."""
    ops = {(case.op, case.target) for case in cases}
    rows = {f"; {_full_name(op, release)} -> {op.mnemonic(target)}" for op, target in ops}
    return "\n".join(["; INTRINSICS_LIST_BEGIN", *sorted(rows), "; INTRINSICS_LIST_END"])


def _full_name(op: Op, release: int) -> str:
    spelled = spelling(op, Language.LLVM, release)
    if isinstance(spelled, Intrinsic):
        return spelled.mangled
    return subject(op, Language.LLVM, release)


def _compile(target: AnyTarget, route: Route, release: int, path: str, expect: str = "") -> str:
    if isinstance(target, GfxTarget):
        return gfx_tests.pipeline(target, route, path)
    flags = f"-mtriple=nvptx64 -mcpu={target.arch} -mattr=+ptx{target.ptx}"
    if route.opt != Route().opt:
        flags += f" -O{route.opt}"
    if route.short:
        flags += f" {short_pointer_flag(release)}"
    if route.entry is Language.MLIR:
        return f"{mlir_tests.lowering(route.via, path)} | {expect}llc {flags}"
    if route.passes:
        level = "" if route.opt != Route().opt else f" -O{route.opt}"
        return f"opt < {path} -S {flags}{level} | {expect}llc {flags}"
    return f"{expect}llc < {path} {flags}"


def _refusal(case: Case, release: int, path: str) -> tuple[str, str]:
    """The command and the source of a negative test. Selection aborts; all before it exits."""
    spelled = spelling(case.op, Language.LLVM, release)
    if case.is_legal:
        expect, message = "", "warning: "
    elif isinstance(spelled, Snippet) and case.op.violations():
        expect, message = "not ", "error: {{Broken|.*cannot be verified}}"
    elif not isinstance(spelled, Intrinsic):
        expect, message = "not --crash ", "LLVM ERROR: "
    elif not is_released(case.op, Language.LLVM, release):
        expect, message = "not ", "error: {{use of undefined value|unknown intrinsic}}"
    elif message := spelled.refusal or "":
        expect = "not --crash " if message.startswith("LLVM ERROR") else "not "
    elif any(x.value not in x.allowed for x in immediates(case.op, spelled)):
        expect, message = "not ", "immarg value {{.*}} out of range"
    else:
        # A later release may upgrade the call to another intrinsic.
        later = [case.op.intrinsic(n) for n in range(release + 1, NEWEST_LLVM + 1)]
        names = dict.fromkeys(x.name for x in (spelled, *later) if x)
        name = f"{{{{({'|'.join(names)})}}}}" if len(names) > 1 else spelled.name
        expect, message = "not --crash ", f"LLVM ERROR: Cannot select: intrinsic %{name}{{{{$}}}}"
        if any(x and (x.refusal or "").startswith("LLVM ERROR") for x in later):
            message = "LLVM ERROR:"  # Or it may refuse it in words of its own.
    command = f"{_compile(case.target, case.route, release, path, expect)} 2>&1 | FileCheck {path}"
    return command, f"{why_illegal(case)}\n{source(case, release, [f'CHECK: {message}'])}"
