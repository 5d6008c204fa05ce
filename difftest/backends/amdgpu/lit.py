"""AMDGPU's cases as lit tests, in the style of upstream's."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace

from difftest.backends.amdgpu.backend import AMDGPU, gfx_flags
from difftest.backends.amdgpu.checks import arrivals, call_checks, instruction_checks
from difftest.backends.amdgpu.op import gfx_op, gfx_target
from difftest.backends.amdgpu.targets import GFX_TARGETS, GfxTarget
from difftest.known.record import ModelledFault
from difftest.model.availability import Need, meets
from difftest.model.case import Case, Program
from difftest.model.context import PLAIN
from difftest.model.disputes import recorded_dispute
from difftest.model.faults import Stage
from difftest.model.op import Op
from difftest.model.route import Language, Route
from difftest.model.spelling import Snippet
from difftest.model.subjects import (
    arguments,
    builtin,
    builtin_flaws,
    intrinsic,
    is_released,
    results,
    spelling,
)
from difftest.model.target import Target
from difftest.model.variants import central, varied
from difftest.render import calls, llc_tests, mlir_tests, opencl
from difftest.render.controls import control_of, with_advice
from difftest.render.diagnostics import FATAL, diagnostics_for
from difftest.render.lit import Lit
from difftest.render.names import named_after_op
from difftest.render.source import source
from difftest.render.testfile import Header, any_of, why_illegal
from difftest.toolchain.clang import clang_flags

_IS_DIAGNOSED = [
    "CHECK: .cl:[[@LINE+2]]:{{[0-9]+}}: error:",
    "CHECK-NOT: {{in backend|Stack dump}}",
]
"""These go just before the call."""


class GfxLit(Lit):
    backend = AMDGPU
    requires = ("amdgpu-registered-target",)

    def assembles(self, target: GfxTarget) -> tuple[list[str], str]:
        return ["llvm-mc"], _assembler(target)

    def compiles(
        self, header: Header, cases: Sequence[Case], target: GfxTarget, route: Route | None = None
    ) -> str:
        test = self._emits if route and route.entry is Language.CLANG else self._selects
        return test(header, cases, target)

    def traces(self, case: Case) -> bool:
        return case.route.entry.is_assembly

    def has_twin(self, op: Op) -> bool:
        """The checks name the registers of an address, and llc may add an offset in others."""
        return False

    def fault_of_test(self, case: Case) -> ModelledFault | None:
        """The checks trace no result, so they pass where only the executor sees wrong code."""
        fault = super().fault_of_test(case)
        return None if fault and fault.checks and fault.stage is Stage.LLC else fault

    def sample(self, ops: Iterable[Op], language: Language) -> Sequence[Op]:
        return varied(ops, language, self.release)

    def negatives(self, ops: Sequence[Op], target: GfxTarget, language: Language) -> list[Case]:
        released = [op for op in ops if is_released(op, language, self.release)]
        programs = _negative_programs(released, target, language, self.release)
        cases = (Case(program, target, Route(language)) for program in programs)
        return [case for case in cases if not recorded_dispute(case)]

    def edges(self, needs: tuple[Need, ...]) -> Sequence[Target]:
        return [x for x in GFX_TARGETS if x.arch.is_typical and x.exists_in(self.release)]

    def pipeline(self, target: GfxTarget, route: Route, path: str = "%s") -> str:
        flags = " ".join(gfx_flags(target))
        level = f"-O{route.opt}"
        llc = ["llc", flags, *[level] * (route.opt != Route().opt)]
        llc += [*AMDGPU.llc_options(route, self.release), *["-filetype=obj"] * route.object]
        commands = {
            Language.MLIR: [mlir_tests.lowering(route.via, path)],
            Language.CLANG: [f"{_clang(target)} {level} -emit-llvm -o - {path}"],
        }.get(route.entry, [])
        commands += [f"opt -S {flags} {level}"] * route.passes
        commands.append(" ".join(llc))
        if route.object:
            commands.append(f"llvm-objdump -d --mattr={target.features} - | sed 's, *//.*,,'")
        if route.entry is Language.LLVM:
            commands[0] += f" < {path}"
        return " | ".join(commands)

    def _selects(self, header: Header, cases: Sequence[Case], target: GfxTarget) -> str:
        """A test that these intrinsics become the model's instructions, and that those assemble."""
        # HSA has no shaders, and only a shader gets all its arguments in registers.
        llc = self.pipeline(target, Route()).replace(AMDGPU.triple, "amdgcn")
        assembler = _assembler(target).replace(AMDGPU.triple, "amdgcn")
        commands = [f"{llc} | FileCheck %s", f"{llc} | {assembler}"]
        sections = [_shader(case, self.release) for case in cases] or ["; CHECK: .text"]
        return self.compose(header, Language.LLVM, commands, sections)

    def _emits(self, header: Header, cases: Sequence[Case], target: GfxTarget) -> str:
        """A test that these builtins become the right intrinsics and instructions."""
        clang = f"{_clang(target)} -O1"
        commands = [
            f"{clang} -emit-llvm -o - %s | FileCheck %s",
            f"{clang} -S -o - %s | FileCheck --check-prefix=ASM %s",
        ]
        functions = []
        for case in cases:
            if not case.op.is_modelled:
                function = opencl.bare_function(
                    case.program, self.release, ["No model: it need only compile."]
                )
                functions.append(
                    f"#if __has_builtin({builtin(case.op, self.release).name})\n{function}\n#endif"
                )
                continue
            name = named_after_op(case.program)
            checks = [f"CHECK-LABEL: @{name}(", *call_checks(case.op, self.release)]
            checks += [f"ASM-LABEL: {name}:", *instruction_checks(case, self.release, prefix="ASM")]
            comments = "".join(f"// {check}\n" for check in checks)
            functions.append(comments + opencl.bare_function(case.program, self.release))
        if not any(case.op.is_modelled for case in cases):
            commands = [f"{clang} -S -o - %s | {_assembler(target)}"]
        prelude = opencl.prelude("".join(functions))
        return self.compose(
            header, Language.CLANG, commands, [*filter(None, [prelude]), *functions]
        )

    def _are_diagnosed(self, header: Header, cases: Sequence[Case]) -> str:
        """A test that clang finds fault with each of these calls.

        Missing features are reported only if there is no other error, and only in one function.
        """
        groups: dict[tuple[str, GfxTarget], list[Case]] = {}
        for case in sorted(cases, key=lambda case: not case.program.violations):
            kind = "arguments" if case.program.violations else "features"
            groups.setdefault((kind, gfx_target(case)), []).append(case)
        commands, sections = [], []
        for (kind, target), part in groups.items():
            is_shared = sum(other == kind for other, _ in groups) > 1
            name = f"{kind}_{target.arch}_wave{target.wave}" if is_shared else kind
            blocks = "\n".join(_diagnosed(case, self.release) for case in part)
            function, flags = f"void test_{name}(void) {{\n{blocks}\n}}", "-verify"
            if len(groups) > 1:
                function = f"#ifdef {name.upper()}\n{function}\n#endif"
                flags += f" -D{name.upper()}"
            commands.append(f"{_clang(target)} {flags} -S -o /dev/null %s")
            sections.append(function)
        prelude = opencl.prelude("".join(sections))
        return self.compose(header, Language.CLANG, commands, [*filter(None, [prelude]), *sections])

    def are_refused(self, header: Header, cases: Sequence[Case]) -> str:
        if cases[0].route.entry is Language.CLANG:
            return self._are_diagnosed(header, cases)
        return llc_tests.are_refused(self, header, cases)

    def reproduces(self, header: Header, case: Case) -> str:
        target, language = gfx_target(case), case.route.entry
        if case.is_legal or language is Language.AMDGCN:
            tool = "llvm-objdump" if case.route.object else "llvm-mc"
            header = replace(header, requires=[*header.requires, tool])
        if language is Language.AMDGCN:
            return self._is_assembled(header, case)
        if not case.op.is_modelled and case.is_legal:
            compiles = f"{_clang(target)} -O{case.route.opt} -S -o %t.s %s 2> %t.log"
            command = f"{compiles} && {_assembler(target)} %t.s || FileCheck %s < %t.log"
            return self.compose(
                header, language, [command], [source(case, self.release, _IS_DIAGNOSED)]
            )
        if case.is_legal:
            compiler = self.pipeline(target, case.route)
            is_plain = case.program.context == PLAIN
            label = named_after_op(case.program) + r"{{(\$local)?}}>" * case.route.object
            checks = [f"CHECK-LABEL: {label}:"]
            checks += instruction_checks(case, self.release) if is_plain else []
            commands = [f"{compiler} | FileCheck %s"]
            commands += [] if case.route.object else [f"{compiler} | {_assembler(target)}"]
            return self.compose(header, language, commands, [source(case, self.release, checks)])
        if language is Language.CLANG:
            return self._should_be_diagnosed(header, case)
        if language is Language.MLIR and case.program.violations:
            return mlir_tests.is_judged(header, case, self.release)
        return llc_tests.should_be_refused(self, header, case)

    def _is_assembled(self, header: Header, case: Case) -> str:
        assembler = f"{_assembler(gfx_target(case))} -mattr=-real-true16 %s"
        command = assembler if case.is_legal else f"not {assembler}"
        return self.compose(header, Language.AMDGCN, [command], [source(case, self.release)])

    def _should_be_diagnosed(self, header: Header, case: Case) -> str:
        commands, sections = control_of(
            case, self.release, lambda x, path: f"{_clang(gfx_target(x))} -S -o - {path}"
        )
        flags = f"-O{case.route.opt}{' -mllvm -global-isel' * case.route.gisel}"
        clang = _clang(gfx_target(case))
        commands.append(f"not {clang} {flags} -S -o /dev/null %s 2>&1 | FileCheck %s")
        diagnostics = diagnostics_for(case, self.release)
        listed = diagnostics.listed_for_llc(case)
        if listed and not (diagnostics.clang(case) or case.route.gisel):
            # Only the back end has a message, which clang prints without a place.
            checks = [f"CHECK: {any_of([x.removeprefix(FATAL) for x in listed])}"]
        else:
            header, checks = with_advice(header), _IS_DIAGNOSED
        sections = [why_illegal(case), source(case, self.release, checks), *sections]
        return self.compose(header, Language.CLANG, commands, sections)


def _negative_programs(
    ops: Sequence[Op], target: GfxTarget, language: Language, llvm: int
) -> Iterator[Program]:
    """What a compiler must refuse on an AMDGPU target, each for one reason."""
    yield from (Program(op) for op in ops if op.violations() and meets(target, op.needs()))
    for op in central((op for op in ops if not op.violations()), language, llvm):
        if op.violations(target):
            yield from [] if op.is_ungated(target, language) else [Program(op)]
        elif language is Language.CLANG:
            # One flaw of each kind says as much as all, in a file that people are to read.
            flaws = {flaw.mistake: flaw for flaw in builtin_flaws(op, llvm)}
            yield from (Program(op, flaw=flaw) for flaw in flaws.values())


def _shader(case: Case, release: int) -> str:
    op, name = case.op, named_after_op(case.program)
    kept, inputs = op.signature().results, op.signature().inputs
    scalars = [x for x in inputs if x.name in gfx_op(op).scalars(gfx_target(case))]
    places = arrivals(x for x in inputs if x not in scalars)
    parameters = [f"{x.type.llvm} inreg %{x.name}" for x in scalars]
    parameters += [*map(calls.argument, places), *[f"{calls.IO} %out"] * bool(kept)]
    checks = [f"CHECK-LABEL: {name}:", *instruction_checks(case, release, places)]
    lines = [f"; {check}" for check in checks]
    if isinstance(snippet := spelling(op, Language.LLVM, release), Snippet):
        body = [*snippet.lines]
    else:
        called = intrinsic(op, release)
        body = calls.call_lines(called.name, arguments(op, called), results(op, called))
    body += [f"store volatile {calls.argument(x)}, {calls.IO} %out" for x in kept]
    lines += [f"  {line}" for line in (*body, "ret void")]
    return "\n".join([f"define amdgpu_cs void @{name}({', '.join(parameters)}) {{", *lines, "}"])


def _diagnosed(case: Case, release: int) -> str:
    message = diagnostics_for(case, release).clang(case)
    assert message, f"no words are known for {case}"
    lines = [
        why_illegal(case).partition("\n")[0],
        *(f"{declaration};" for declaration in opencl.declarations(case.program, release)),
        f"// expected-error@+1 {{{{{message}}}}}",
        f"(void){opencl.call(case.program, release)};",
    ]
    return "\n".join(["  {", *(f"    {line}" for line in lines), "  }"])


def _clang(target: GfxTarget) -> str:
    return " ".join(["%clang_cc1", *clang_flags(target)])


def _assembler(target: GfxTarget) -> str:
    return " ".join(["llvm-mc", *gfx_flags(target, "-triple"), "-filetype=obj -o /dev/null"])
