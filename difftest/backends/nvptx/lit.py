"""NVPTX's cases as lit tests, in the style of upstream's."""

from collections.abc import Iterable, Sequence

from difftest.backends.nvptx import checks
from difftest.backends.nvptx.availability import edges
from difftest.backends.nvptx.backend import NVPTX
from difftest.backends.nvptx.families.annotated import Annotated
from difftest.backends.nvptx.op import ptx_op, ptx_target
from difftest.backends.nvptx.targets import PTX_TARGETS, PtxTarget, dotted
from difftest.model.availability import Need
from difftest.model.case import Case, Program
from difftest.model.context import PLAIN
from difftest.model.disputes import recorded_dispute
from difftest.model.op import Op
from difftest.model.route import Language, Route, Via
from difftest.model.sampling import sample
from difftest.model.spelling import Intrinsic
from difftest.model.subjects import is_offered, is_released, spelling, subject
from difftest.model.target import Target
from difftest.model.variants import varied
from difftest.render import clang_tests, llc_tests, mlir_tests
from difftest.render.lit import Lit
from difftest.render.names import named_after_op
from difftest.render.source import function_name, source
from difftest.render.testfile import COMMENT, Header, compose


class PtxLit(Lit):
    backend = NVPTX
    has_snapshot = True

    def pipeline(self, target: PtxTarget, route: Route, path: str = "%s") -> str:
        level = [f"-O{route.opt}"] * (route.opt != Route().opt)
        words = ["-mtriple=nvptx64", f"-mcpu={target.arch}", f"-mattr={target.features}", *level]
        flags = " ".join([*words, *NVPTX.llc_options(route, self.release)])
        if route.entry is Language.MLIR:
            return f"{mlir_tests.lowering(route.via, path)} | llc {flags}"
        if route.entry is Language.CLANG:
            return f"{clang_tests.clang(target)} -O{route.opt} -emit-llvm -o - {path} | llc {flags}"
        if route.passes:
            return f"opt < {path} -S {flags}{'' if level else f' -O{route.opt}'} | llc {flags}"
        return f"llc < {path} {flags}"

    def assembles(self, target: PtxTarget) -> tuple[list[str], str]:
        arch = self.assembler_arch or target.arch
        return [f"ptxas-{arch}", f"ptxas-isa-{dotted(target.ptx)}"], f"%ptxas-verify -arch={arch}"

    def compiles(
        self, header: Header, cases: Sequence[Case], target: PtxTarget, route: Route | None = None
    ) -> str:
        routes, release = [route] if route else _routes(cases), self.release
        language = routes[0].entry
        if language is Language.CLANG:
            return self._emits(header, cases, target)
        pipelines = [self.pipeline(target, route) for route in routes]
        commands = [f"{pipeline} | FileCheck %s" for pipeline in pipelines]
        if language is Language.LLVM or not header.is_for_upstream:  # mlir/test has no ptxas.
            commands += [self._assembled(target, pipeline) for pipeline in pipelines]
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
        if language is Language.MLIR and not is_offered(case := cases[-1], release):
            # A diagnostic would be a fix, too.
            accepts, control = mlir_tests.control_of(case, release)
            commands = [accepts, f"{mlir_tests.is_refused(case, 'ERROR')} || {commands[0]}"]
            sections[-1] = mlir_tests.with_error_at_op(sections[-1], case, release, "ERROR")
            sections.append(control)
        return compose(header, language, commands, sections)

    def _emits(self, header: Header, cases: Sequence[Case], target: PtxTarget) -> str:
        """A test that these builtins become the right intrinsics and instructions."""
        clang, functions = clang_tests.clang(target), []
        for case in cases:
            if not case.op.is_modelled:
                functions.append(clang_tests.unchecked(case, self.release))
                continue
            name = named_after_op(case.program)
            lines = [f"CHECK-LABEL: @{name}(", *checks.call_checks(case.op, self.release)]
            lines += [f"ASM-LABEL: {name}(", *checks.instruction_checks(case, "ASM")]
            functions.append(clang_tests.checked(case, self.release, lines))
        commands = [f"{clang} -S -o %t.ptx %s", self._assembled(target, "cat %t.ptx")]
        if any(case.op.is_modelled for case in cases):
            commands.insert(0, f"{clang} -emit-llvm -o - %s | FileCheck %s")
            commands.insert(2, "FileCheck --check-prefix=ASM %s < %t.ptx")
        return clang_tests.compose(self, header, commands, functions)

    def _assembled(self, target: PtxTarget, pipeline: str) -> str:
        return f"%if {self._guard(target)} %{{ {pipeline} | {self.assembles(target)[1]} %}}"

    def _reproduces_call(self, header: Header, case: Case) -> str:
        target = ptx_target(case)
        if not case.is_legal:
            return clang_tests.should_be_diagnosed(self, header, case)
        if not case.op.is_modelled:
            requires, assembler = self.assembles(target)
            header = header.requiring(*requires)
            return clang_tests.compiles_or_is_diagnosed(self, header, case, f"{assembler} < %t.s")
        pipeline = self.pipeline(target, case.route)
        commands = [f"{pipeline} > /dev/null", self._assembled(target, pipeline)]
        return self.compose(header, Language.CLANG, commands, [source(case, self.release)])

    def compose(
        self, header: Header, language: Language, commands: Sequence[str], sections: Sequence[str]
    ) -> str:
        """Unlike llc's tests, clang's lie in no folder that is run only with this back end."""
        if language is Language.CLANG:
            header = header.requiring("nvptx-registered-target")
        return compose(header, language, commands, sections)

    def _guard(self, target: PtxTarget) -> str:
        guard = " && ".join(self.assembles(target)[0])
        # Up to 21, LLVM's suite names ptxas by its release of CUDA.
        return guard if self.release >= 22 else f"{guard} || ptxas-{_cuda_with(target.ptx)}"

    def are_refused(self, header: Header, cases: Sequence[Case]) -> str:
        if cases[0].route.entry is Language.CLANG:
            return clang_tests.are_diagnosed(self, header, cases)
        return llc_tests.are_refused(self, header, cases)

    def reproduces(self, header: Header, case: Case) -> str:
        target, route = ptx_target(case), case.route
        if route.entry is Language.PTX:
            command, sections = f"{self.assembles(target)[1]} < %s", [source(case, self.release)]
            if not case.is_legal:
                command = f"not {command} 2>&1 | FileCheck %s"
                sections.append("// CHECK-NOT: Internal compiler error")
                sections.append("// CHECK: Ptx assembly aborted due to errors")
            return compose(header, Language.PTX, [command], sections)
        if route.entry is Language.CLANG:
            return self._reproduces_call(header, case)
        if route.via is Via.VERIFY or (case.program.violations and route.entry is Language.MLIR):
            return mlir_tests.is_judged(header, case, self.release)
        if case.is_legal:
            return self.compiles(header, [case], target, route)
        return llc_tests.should_be_refused(self, header, case)

    def reproduces_in_module(self, header: Header, case: Case, wrong: str) -> str:
        is_plain = all(x.is_legal and x.program.context == PLAIN for x in case.module)
        if is_plain and not (wrong or case.route.passes or case.route.entry.is_assembly):
            return self.compiles(header, case.module, ptx_target(case), case.route)
        return super().reproduces_in_module(header, case, wrong)

    def traces(self, case: Case) -> bool:
        is_free = case.program.context != PLAIN or case.route.passes or case.op.is_ordinary_ir
        entry = case.route.entry
        return entry is not Language.CLANG and not (is_free and entry is Language.LLVM)

    def sample(self, ops: Iterable[Op], language: Language) -> Sequence[Op]:
        if language is Language.CLANG:
            return varied(ops, language, self.release)
        return sample(list(ops), lambda op: subject(op, language, self.release))

    def negatives(self, ops: Sequence[Op], target: PtxTarget, language: Language) -> list[Case]:
        """The nearest misses: those that break one rule, if any do. And what llc warns of."""
        released = {op for op in ops if is_released(op, language, self.release)}
        if language is Language.CLANG:
            ops = [op for op in ops if op in released]
            return clang_tests.negatives(ops, target, language, self.release)
        cases = {op: Case(Program(op), target, Route(language)) for op in ops}
        dubious = [x for x in ops if x in released and x.warnings == (True,) and not x.violations()]
        illegal = [
            case
            for case in cases.values()
            if case.violations
            and (case.op in released or self.fault_of_test(case))
            and not recorded_dispute(case)
        ]
        fewest = min((len(case.violations) for case in illegal), default=0)
        nearest = self.sample((x.op for x in illegal if len(x.violations) == fewest), language)
        return [cases[op] for op in (*nearest, *dubious)]

    def edges(self, needs: tuple[Need, ...]) -> Sequence[Target]:
        return edges(needs, [target for target in PTX_TARGETS if target.exists_in(self.release)])

    def inventory(self, cases: Iterable[Case]) -> list[str]:
        """wmma.py's list of what a file covers."""
        ops = {(case.op, case.target) for case in cases}
        rows = {f"; {_full_name(op, self.release)} -> {op.mnemonic(target)}" for op, target in ops}
        return ["\n".join(["; INTRINSICS_LIST_BEGIN", *sorted(rows), "; INTRINSICS_LIST_END"])]


def _cuda_with(ptx: int) -> str:
    """The release of CUDA that introduced a version of PTX."""
    irregular = {60: 90, 61: 91, 62: 92, 63: 100, 64: 101, 65: 102, 86: 127, 87: 128, 88: 129}
    return dotted(irregular.get(ptx, ptx + 40))


def _warnings(cases: Sequence[Case]) -> set[bool]:
    """Whether llc is to warn, if there is metadata, and it all agrees on that."""
    warns = {x for case in cases if isinstance(case.op, Annotated) for x in case.op.warnings}
    return warns if len(warns) == 1 else set()


def _routes(cases: Sequence[Case]) -> list[Route]:
    short = any(ptx_op(case.op).tests_short_pointers for case in cases)
    unoptimized = any(isinstance(case.op, Annotated) for case in cases)
    return [Route(), *[Route(short=True)] * short, *[Route(opt=0)] * unoptimized]


def _full_name(op: Op, release: int) -> str:
    spelled = spelling(op, Language.LLVM, release)
    if isinstance(spelled, Intrinsic):
        return spelled.mangled
    return subject(op, Language.LLVM, release)
