"""AMDGPU's cases as lit tests, in the style of upstream's."""

from collections.abc import Iterable, Sequence

from difftest.backends.amdgpu.backend import AMDGPU, gfx_flags
from difftest.backends.amdgpu.checks import arrivals, call_checks, instruction_checks
from difftest.backends.amdgpu.op import gfx_op, gfx_target
from difftest.backends.amdgpu.targets import GFX_TARGETS, GfxTarget
from difftest.known.record import ModelledFault
from difftest.model.availability import Need
from difftest.model.case import Case
from difftest.model.context import PLAIN
from difftest.model.faults import Stage
from difftest.model.op import Op
from difftest.model.route import Language, Route
from difftest.model.spelling import Snippet
from difftest.model.subjects import (
    arguments,
    intrinsic,
    is_released,
    results,
    spelling,
)
from difftest.model.target import Target
from difftest.model.variants import varied
from difftest.render import calls, clang_tests, llc_tests, mlir_tests
from difftest.render.lit import Lit
from difftest.render.names import named_after_op
from difftest.render.source import source
from difftest.render.testfile import Header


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

    def has_twin(self, op: Op, language: Language) -> bool:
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
        return clang_tests.negatives(released, target, language, self.release)

    def edges(self, needs: tuple[Need, ...]) -> Sequence[Target]:
        return [x for x in GFX_TARGETS if x.arch.is_typical and x.exists_in(self.release)]

    def pipeline(self, target: GfxTarget, route: Route, path: str = "%s") -> str:
        flags = " ".join(gfx_flags(target))
        level = f"-O{route.opt}"
        llc = ["llc", flags, *[level] * (route.opt != Route().opt)]
        llc += [*AMDGPU.llc_options(route, self.release), *["-filetype=obj"] * route.object]
        commands = {
            Language.MLIR: [mlir_tests.lowering(route.via, path)],
            Language.CLANG: [f"{clang_tests.clang(target)} {level} -emit-llvm -o - {path}"],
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
        clang = f"{clang_tests.clang(target)} -O1"
        commands = [
            f"{clang} -emit-llvm -o - %s | FileCheck %s",
            f"{clang} -S -o - %s | FileCheck --check-prefix=ASM %s",
        ]
        functions = []
        for case in cases:
            if not case.op.is_modelled:
                functions.append(clang_tests.unchecked(case, self.release))
                continue
            name = named_after_op(case.program)
            checks = [f"CHECK-LABEL: @{name}(", *call_checks(case.op, self.release)]
            checks += [f"ASM-LABEL: {name}:", *instruction_checks(case, self.release, prefix="ASM")]
            functions.append(clang_tests.checked(case, self.release, checks))
        if not any(case.op.is_modelled for case in cases):
            commands = [f"{clang} -S -o - %s | {_assembler(target)}"]
        return clang_tests.compose(self, header, commands, functions)

    def are_refused(self, header: Header, cases: Sequence[Case]) -> str:
        if cases[0].route.entry is Language.CLANG:
            return clang_tests.are_diagnosed(self, header, cases)
        return llc_tests.are_refused(self, header, cases)

    def reproduces(self, header: Header, case: Case) -> str:
        target, language = gfx_target(case), case.route.entry
        if case.is_legal or language is Language.AMDGCN:
            tool = "llvm-objdump" if case.route.object else "llvm-mc"
            header = header.requiring(tool)
        if language is Language.AMDGCN:
            return self._is_assembled(header, case)
        if not case.op.is_modelled and case.is_legal:
            assembler = f"{_assembler(target)} %t.s"
            return clang_tests.compiles_or_is_diagnosed(self, header, case, assembler)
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
            return clang_tests.should_be_diagnosed(self, header, case)
        if language is Language.MLIR and case.program.violations:
            return mlir_tests.is_judged(header, case, self.release)
        return llc_tests.should_be_refused(self, header, case)

    def _is_assembled(self, header: Header, case: Case) -> str:
        assembler = f"{_assembler(gfx_target(case))} -mattr=-real-true16 %s"
        command = assembler if case.is_legal else f"not {assembler}"
        return self.compose(header, Language.AMDGCN, [command], [source(case, self.release)])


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


def _assembler(target: GfxTarget) -> str:
    return " ".join(["llvm-mc", *gfx_flags(target, "-triple"), "-filetype=obj -o /dev/null"])
