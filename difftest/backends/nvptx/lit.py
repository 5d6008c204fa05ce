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
from difftest.model.spelling import NEWEST_LLVM, Intrinsic, Snippet
from difftest.model.subjects import immediates, is_offered, is_released, spelling, subject
from difftest.model.target import Target
from difftest.render import mlir_tests
from difftest.render.lit import Lit
from difftest.render.source import function_name, source
from difftest.render.testfile import COMMENT, Header, compose, why_illegal


class PtxLit(Lit):
    backend = NVPTX
    has_snapshot = True

    def pipeline(self, target: PtxTarget, route: Route, path: str = "%s", expect: str = "") -> str:
        level = [f"-O{route.opt}"] * (route.opt != Route().opt)
        words = ["-mtriple=nvptx64", f"-mcpu={target.arch}", f"-mattr={target.features}", *level]
        flags = " ".join([*words, *NVPTX.llc_options(route, self.release)])
        if route.entry is Language.MLIR:
            return f"{mlir_tests.lowering(route.via, path)} | {expect}llc {flags}"
        if route.passes:
            return (
                f"opt < {path} -S {flags}{'' if level else f' -O{route.opt}'} | {expect}llc {flags}"
            )
        return f"{expect}llc < {path} {flags}"

    def assembles(self, target: PtxTarget) -> tuple[list[str], str]:
        arch = self.assembler_arch or target.arch
        return [f"ptxas-{arch}", f"ptxas-isa-{dotted(target.ptx)}"], f"%ptxas-verify -arch={arch}"

    def compiles(
        self, header: Header, cases: Sequence[Case], target: PtxTarget, route: Route | None = None
    ) -> str:
        routes, release = [route] if route else _routes(cases), self.release
        language, (features, ptxas) = routes[0].entry, self.assembles(target)
        pipelines = [self.pipeline(target, route) for route in routes]
        commands = [f"{pipeline} | FileCheck %s" for pipeline in pipelines]
        commands += [f"%if {' && '.join(features)} %{{ {p} | {ptxas} %}}" for p in pipelines]
        if language is Language.MLIR and not all(is_offered(case, release) for case in cases):
            refusal = (
                f"not {mlir_tests.lowering(routes[0].via, '%s', to_ir=False)} 2>&1 | grep error:"
            )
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
        return compose(header, language, commands, sections)

    def are_refused(self, header: Header, cases: Sequence[Case]) -> str:
        """llc stops at its first refusal, so each of many gets a part of the file."""
        if len(cases) == 1:
            command, body = self._refusal(cases[0], "%s")
            return compose(header, cases[0].route.entry, [command], [body])
        commands, sections = ["split-file %s %t"], []
        for case in cases:
            part = f"{function_name(case, self.release)}.ll"
            command, body = self._refusal(case, f"%t/{part}")
            commands.append(command)
            sections.append(f";--- {part}\n{body}")
        return compose(header, Language.LLVM, commands, sections)

    def reproduces(self, header: Header, case: Case) -> str:
        target, route = ptx_target(case), case.route
        if route.entry is Language.PTX:
            command, sections = f"{self.assembles(target)[1]} < %s", [source(case, self.release)]
            if not case.is_legal:
                command = f"not {command} 2>&1 | FileCheck %s"
                sections.append("// CHECK-NOT: Internal compiler error")
                sections.append("// CHECK: Ptx assembly aborted due to errors")
            return compose(header, Language.PTX, [command], sections)
        if route.via is Via.VERIFY or (case.program.violations and route.entry is Language.MLIR):
            return mlir_tests.is_judged(header, case, self.release)
        if case.is_legal:
            return self.compiles(header, [case], target, route)
        return self.are_refused(header, [case])

    def reproduces_in_module(self, header: Header, case: Case, wrong: str) -> str:
        is_plain = all(x.is_legal and x.program.context == PLAIN for x in case.module)
        if is_plain and not (wrong or case.route.passes or case.route.entry.is_assembly):
            return self.compiles(header, case.module, ptx_target(case), case.route)
        return super().reproduces_in_module(header, case, wrong)

    def traces(self, case: Case) -> bool:
        is_free = case.program.context != PLAIN or case.route.passes or case.op.is_ordinary_ir
        return not (is_free and case.route.entry is Language.LLVM)

    def sample(self, ops: Iterable[Op], language: Language) -> Sequence[Op]:
        return sample(list(ops), lambda op: subject(op, language, self.release))

    def negatives(self, ops: Sequence[Op], target: PtxTarget, language: Language) -> list[Case]:
        """The nearest misses: those that break one rule, if any do. And what llc warns of."""
        cases = {op: Case(Program(op), target, Route(language)) for op in ops}
        released = {op for op in ops if is_released(op, language, self.release)}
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

    def _refusal(self, case: Case, path: str) -> tuple[str, str]:
        """The command and the source of a negative test. Selection aborts; all before it exits."""
        release = self.release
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
            expect, message = (
                "not --crash ",
                f"LLVM ERROR: Cannot select: intrinsic %{name}{{{{$}}}}",
            )
            if any(x and (x.refusal or "").startswith("LLVM ERROR") for x in later):
                message = "LLVM ERROR:"  # Or it may refuse it in words of its own.
        command = (
            f"{self.pipeline(ptx_target(case), case.route, path, expect)} 2>&1 | FileCheck {path}"
        )
        return command, f"{why_illegal(case)}\n{source(case, release, [f'CHECK: {message}'])}"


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
