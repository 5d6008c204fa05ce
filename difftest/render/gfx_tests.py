"""AMDGPU's cases as lit tests, in the style of upstream's."""

from collections.abc import Sequence
from dataclasses import replace

from difftest.model.case import Case, Language, Route
from difftest.model.context import PLAIN
from difftest.model.flaws import Mistake
from difftest.model.gfx import GfxTarget
from difftest.model.spelling import GFX_TRIPLE, Snippet, clang_flags, gfx_flags
from difftest.model.subjects import arguments, builtin, intrinsic, spelling
from difftest.render import calls, mlir_tests, opencl
from difftest.render.gfx_checks import arrivals, call_checks, instruction_checks
from difftest.render.names import named_after_op
from difftest.render.source import source
from difftest.render.testfile import Header, compose, why_illegal

_IS_DIAGNOSED = ["CHECK: .cl:{{[0-9]+:[0-9]+}}: error:", "CHECK-NOT: {{in backend|Stack dump}}"]
_IS_REFUSED = ["CHECK: error:", "CHECK-NOT: {{LLVM ERROR|Stack dump}}"]
# Of all fatal errors, only this one is a refusal. It may follow a diagnostic.
_AS_DIAGNOSTIC = "sed '/LLVM ERROR: Cannot select/{s//error/;q}'"


def pipeline(target: GfxTarget, route: Route, path: str = "%s") -> str:
    """The commands that take a file to AMDGCN."""
    flags = " ".join(gfx_flags(target))
    level = f"-O{route.opt}"
    llc = ["llc", flags, *[level] * (route.opt != Route().opt), *["-global-isel"] * route.gisel]
    commands = {
        Language.MLIR: [mlir_tests.lowering(route.via, path)],
        Language.CLANG: [f"{_clang(target)} {level} -emit-llvm -o - {path}"],
    }.get(route.entry, [])
    commands += [f"opt -S {flags} {level}"] * route.passes
    commands.append(" ".join([*llc, *["-filetype=obj"] * route.object]))
    commands += [f"llvm-objdump -d --mattr={target.features} - | sed 's, *//.*,,'"] * route.object
    if route.entry is Language.LLVM:
        commands[0] += f" < {path}"
    return " | ".join(commands)


def selects(header: Header, cases: Sequence[Case], target: GfxTarget, release: int) -> str:
    """A test that these intrinsics become the model's instructions, and that those assemble."""
    # HSA has no shaders, and only a shader gets all its arguments in registers.
    llc = pipeline(target, Route()).replace(GFX_TRIPLE, "amdgcn")
    assembler = _assembler(target).replace(GFX_TRIPLE, "amdgcn")
    commands = [f"{llc} | FileCheck %s", f"%if llvm-mc %{{ {llc} | {assembler} %}}"]
    sections = [_shader(case, release) for case in cases] or ["; CHECK: .text"]
    return compose_for_amdgpu(header, Language.LLVM, commands, sections)


def _shader(case: Case, release: int) -> str:
    op, name = case.op, named_after_op(case.program)
    results, places = op.signature().results, arrivals(op)
    parameters = [*map(calls.argument, places), *[f"{calls.IO} %out"] * bool(results)]
    checks = [f"CHECK-LABEL: {name}:", *instruction_checks(case, release, places)]
    lines = [f"; {check}" for check in checks]
    if isinstance(snippet := spelling(op, Language.LLVM, release), Snippet):
        body = [*snippet.lines]
    else:
        called = intrinsic(op, release)
        body = calls.call_lines(called.name, arguments(op, called), results)
    body += [f"store volatile {calls.argument(x)}, {calls.IO} %out" for x in results]
    lines += [f"  {line}" for line in (*body, "ret void")]
    return "\n".join([f"define amdgpu_cs void @{name}({', '.join(parameters)}) {{", *lines, "}"])


def emits(header: Header, cases: Sequence[Case], target: GfxTarget, release: int) -> str:
    """A test that these builtins become the right intrinsics, and those the right instructions."""
    clang = f"{_clang(target)} -O1"
    commands = [
        f"{clang} -emit-llvm -o - %s | FileCheck %s",
        f"{clang} -S -o - %s | FileCheck --check-prefix=ASM %s",
    ]
    functions = []
    for case in cases:
        if not case.op.is_modelled:
            function = opencl.bare_function(
                case.program, release, ["No model: it need only compile."]
            )
            functions.append(
                f"#if __has_builtin({builtin(case.op, release).name})\n{function}\n#endif"
            )
            continue
        name = named_after_op(case.program)
        checks = [f"CHECK-LABEL: @{name}(", *call_checks(case.op, release)]
        checks += [f"ASM-LABEL: {name}:", *instruction_checks(case, release, prefix="ASM")]
        comments = "".join(f"// {check}\n" for check in checks)
        functions.append(comments + opencl.bare_function(case.program, release))
    if not any(case.op.is_modelled for case in cases):
        commands = [f"{clang} -S -o - %s | {_assembler(target)}"]
    prelude = opencl.prelude("".join(functions))
    return compose_for_amdgpu(
        header, Language.CLANG, commands, [*filter(None, [prelude]), *functions]
    )


def are_diagnosed(header: Header, cases: Sequence[Case], target: GfxTarget, release: int) -> str:
    """A test that clang finds fault with each of these calls.

    Missing features are reported only if there is no other error, and only in one function.
    """
    commands, sections = [], []
    for name, is_malformed in (("arguments", True), ("features", False)):
        if part := [case for case in cases if bool(case.program.violations) == is_malformed]:
            commands.append(f"{_clang(target)} -verify -D{name.upper()} -S -o /dev/null %s")
            blocks = "\n".join(_diagnosed(case, release) for case in part)
            sections.append(
                f"#ifdef {name.upper()}\nvoid test_{name}(void) {{\n{blocks}\n}}\n#endif"
            )
    prelude = opencl.prelude("".join(sections))
    return compose_for_amdgpu(
        header, Language.CLANG, commands, [*filter(None, [prelude]), *sections]
    )


def _diagnosed(case: Case, release: int) -> str:
    flaw, message = case.program.flaw, "needs target feature"
    if case.program.violations:
        message = "constant" if flaw and flaw.mistake is Mistake.VARIABLE else ""
    lines = [
        why_illegal(case).partition("\n")[0],
        *(f"{declaration};" for declaration in opencl.declarations(case.program, release)),
        f"// expected-error@+1 {{{{{message}}}}}",
        f"(void){opencl.call(case.program, release)};",
    ]
    return "\n".join(["  {", *(f"    {line}" for line in lines), "  }"])


def are_refused(header: Header, cases: Sequence[Case], release: int) -> str:
    """A test that llc refuses each in an orderly way. It stops at one, so each gets a part."""
    commands, sections = ["split-file %s %t"] * (len(cases) > 1), []
    for case in cases:
        part = f"{named_after_op(case.program)}.ll"
        path = f"%t/{part}" if len(cases) > 1 else "%s"
        commands.append(f"{pipeline(case.gfx_target, case.route, path)} > %t.s 2> %t.log || true")
        commands.append(f"{_AS_DIAGNOSTIC} %t.log | FileCheck {path}")
        head = f";--- {part}\n" * (len(cases) > 1)
        sections.append(f"{head}{why_illegal(case)}\n{source(case, release, _IS_REFUSED)}")
    return compose_for_amdgpu(header, cases[0].route.entry, commands, sections)


def reproduces(header: Header, case: Case, release: int) -> str:
    """The test that passes once the tools agree with the model on `case`."""
    target, language = case.gfx_target, case.route.entry
    if language is Language.AMDGCN:
        command = f"{'' if case.is_legal else 'not '}{_assembler(target)} -mattr=-real-true16 %s"
        return compose_for_amdgpu(header, language, [command], [source(case, release)])
    if not case.op.is_modelled and case.is_legal:
        compiles = f"{_clang(target)} -O{case.route.opt} -S -o %t.s %s 2> %t.log"
        command = f"{compiles} && {_assembler(target)} %t.s || FileCheck %s < %t.log"
        return compose_for_amdgpu(
            header, language, [command], [source(case, release, _IS_DIAGNOSED)]
        )
    if case.is_legal:
        compiler = pipeline(target, case.route)
        is_plain = case.program.context == PLAIN
        label = named_after_op(case.program) + r"{{(\$local)?}}>" * case.route.object
        checks = [f"CHECK-LABEL: {label}:"]
        checks += instruction_checks(case, release) if is_plain else []
        commands = [f"{compiler} | FileCheck %s"]
        commands += [] if case.route.object else [f"{compiler} | {_assembler(target)}"]
        return compose_for_amdgpu(header, language, commands, [source(case, release, checks)])
    if language is Language.CLANG:
        flags = f"-O{case.route.opt}{' -mllvm -global-isel' * case.route.gisel}"
        command = f"not {_clang(target)} {flags} -S -o /dev/null %s 2>&1 | FileCheck %s"
        text = source(case, release, _IS_DIAGNOSED)
        return compose_for_amdgpu(header, language, [command], [why_illegal(case), text])
    if language is Language.MLIR and case.program.violations:
        return mlir_tests.is_judged(header, case, release)
    return are_refused(header, [case], release)


def compose_for_amdgpu(
    header: Header, language: Language, commands: Sequence[str], sections: Sequence[str]
) -> str:
    requires = [*header.requires, "amdgpu-registered-target"]
    return compose(replace(header, requires=requires), language, commands, sections)


def _clang(target: GfxTarget) -> str:
    return " ".join(["%clang_cc1", *clang_flags(target)])


def _assembler(target: GfxTarget) -> str:
    return " ".join(["llvm-mc", *gfx_flags(target, "-triple"), "-filetype=obj -o /dev/null"])
