"""Take a batch of cases through the tools, and collect the evidence."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Sequence
from dataclasses import replace
from functools import lru_cache

from difftest.engine.translation import Translator
from difftest.model.case import Case, Program
from difftest.model.code import Module
from difftest.model.context import PLAIN
from difftest.model.faults import Stage
from difftest.model.op import Op
from difftest.model.route import Language, Route
from difftest.model.spelling import DEFAULT_LLVM, Intrinsic
from difftest.model.subjects import (
    arguments,
    builtin_control,
    is_offered,
    is_released,
    results,
    spelling,
)
from difftest.model.target import Backend
from difftest.oracles.evidence import Evidence
from difftest.render import llvm, names
from difftest.render.c import c_for
from difftest.render.calls import return_type
from difftest.render.source import own_module
from difftest.toolchain.discovery import Toolchain
from difftest.toolchain.ir import definition
from difftest.toolchain.outcome import ACCEPTED, Outcome, Status, Unit


class Pipeline:
    """Remembers, between batches, what does not depend on the target."""

    def __init__(self, toolchain: Toolchain) -> None:
        self.toolchain = toolchain
        self._unknown_names: set[str] = set()
        self._lacking: set[str] = set()
        self._hung: set[str] = set()
        self._translator = toolchain.mlir and Translator(toolchain.mlir, toolchain.timeout)

    def ask_about(self, ops: Iterable[Op]) -> None:
        """Learn in one run which of their intrinsics a program lacks, and not in a run for each."""
        if not (llc := self.toolchain.llc) or llc.library:
            return
        doubtful: dict[Backend, dict[str, str]] = {}
        for op in (op for op in ops if not is_released(op, Language.LLVM, llc.major)):
            if isinstance(called := spelling(op, Language.LLVM, llc.major), Intrinsic):
                types = ", ".join(x.type.llvm for x in arguments(op, called))
                text = f"declare {return_type(results(op, called))} @{called.mangled}({types})"
                doubtful.setdefault(op.backend, {})[called.mangled] = text
        for backend, declarations in doubtful.items():
            self._lacking |= llc.lacking(declarations, backend)

    def compile(self, cases: Sequence[Case]) -> list[Evidence]:
        """Take cases of one target through the stages of their routes, as far as assembly."""
        llvm = self.toolchain.llc.major if self.toolchain.llc else DEFAULT_LLVM
        evidence = [Evidence(case, {}, llvm=llvm, toolchain=self.toolchain) for case in cases]
        by_route: dict[Route, list[Evidence]] = {}
        for item in evidence:
            by_route.setdefault(item.case.route, []).append(item)

        def reaching(stage: Stage) -> list[Evidence]:
            return [x for route, items in by_route.items() if stage in route.stages for x in items]

        self._write(reaching(Stage.MODEL))
        self._translate(reaching(Stage.MLIR))
        self._run_clang(reaching(Stage.CLANG))
        for route, items in by_route.items():
            if Stage.LLC in route.stages:
                self._generate_code(items, route)
        return evidence

    def assemble(self, evidence: Sequence[Evidence], thorough: Collection[Case]) -> None:
        """Give the assembler the code of legal cases, and all that the model wrote. One that is
        part of LLVM also gets that of illegal cases, which may be a sound substitute.
        """
        jobs: dict[bool, list[tuple[Evidence, Module]]] = {}
        for item in (x for x in evidence if Stage.ASSEMBLER in x.case.route.stages):
            case, is_own = item.case, item.writer is Stage.MODEL
            if item.code and (is_own or case.is_legal or not case.op.backend.has_vendor_assembler):
                jobs.setdefault(is_own, []).append((item, item.code))
        for is_own, pairs in jobs.items():
            tools = self.toolchain
            if is_own:
                tools = replace(tools, assemblers=tuple(x.for_model() for x in tools.assemblers))
            whole = [code for item, code in pairs if item.case in thorough]
            outcomes = tools.assemble([code for _, code in pairs], evidence[0].case.target, whole)
            for item, code in pairs:
                item.outcomes[Stage.ASSEMBLER] = outcomes[code]

    def _write(self, evidence: Sequence[Evidence]) -> None:
        for item in evidence:
            item.outcomes[Stage.MODEL] = Outcome(Status.ACCEPTED, code=own_module(item.case))

    def _translate(self, evidence: Sequence[Evidence]) -> None:
        if self._translator:
            self._translator.translate(evidence)

    def _run_clang(self, evidence: Sequence[Evidence]) -> None:
        clang = self.toolchain.clang
        for opt in {item.case.route.opt for item in evidence}:
            assert clang is not None
            release, target = clang.major, evidence[0].case.target
            jobs = [
                (x, _in_c(x.case.program, release)) for x in evidence if x.case.route.opt == opt
            ]
            controls = [
                (item, _in_c(Program(control), release))
                for item, _ in jobs
                if item.case.program.violations
                and (control := builtin_control(item.case.op, release))
            ]
            units = [unit for _, unit in (*jobs, *controls)]
            prelude = c_for(Backend.of(target), release).prelude("".join(x.text for x in units))
            outcomes = clang.compile(prelude, units, target, opt, self.toolchain.timeout)
            for item, unit in jobs:
                item.outcomes[Stage.CLANG] = outcomes[unit]
            for item, unit in controls:
                item.control = outcomes[unit]

    def _generate_code(self, evidence: Sequence[Evidence], route: Route) -> None:
        llc = self.toolchain.llc
        if llc is None:
            return
        jobs = [(item, unit) for item in evidence if (unit := self._unit(item, llc.major))]
        controls = {
            item.case: _function(item.case.program._replace(op=control), llc.major)
            for item, unit in jobs
            if (control := item.case.op.control())
            and item.case.is_legal
            and item.case.program.context == PLAIN
            and unit.text
        }
        units = [
            unit._replace(alone=True, has_hung=True) if unit.name in self._hung else unit
            for unit in (*(unit for _, unit in jobs), *controls.values())
            if unit.text and unit.text not in self._unknown_names
        ]
        outcomes = llc.compile(units, evidence[0].case.target, route, self.toolchain.timeout)
        for item, unit in jobs:
            item.ir, outcome = unit.text, outcomes.get(unit.name, Outcome(Status.UNKNOWN_NAME))
            if Stage.OPT in route.stages:
                item.outcomes[Stage.OPT] = self._optimize(item.case, unit, outcome)
            if item.outcomes.get(Stage.OPT, ACCEPTED) == ACCEPTED:
                item.outcomes[Stage.LLC] = outcome
            if item.case in controls:
                item.control = outcomes.get(controls[item.case].name)
            if outcome.status is Status.UNKNOWN_NAME:
                self._unknown_names.add(unit.text)
            elif outcome.status is Status.TIMED_OUT:
                self._hung.add(unit.name)

    def _optimize(self, case: Case, unit: Unit, together: Outcome) -> Outcome:
        """opt's outcome. It runs by itself only if it and llc `together` have failed."""
        assert self.toolchain.llc is not None
        is_refused = together.status is Status.REFUSED and case.is_legal
        if not (is_refused or together.status in (Status.CRASHED, Status.TIMED_OUT)):
            return ACCEPTED
        alone = self.toolchain.llc.optimize(unit, case.target, case.route, self.toolchain.timeout)
        return alone if alone.status is together.status else ACCEPTED

    def _unit(self, evidence: Evidence, release: int) -> Unit | None:
        """What llc is to be given. One failure spoils a module, so likely ones go alone."""
        case, op = evidence.case, evidence.case.op
        if case.route.entry is Language.LLVM:
            is_safe = is_offered(case, release)
            if op.control() and not is_safe:
                return Unit(str(op), "")  # llc would ignore the metadata, and not say so.
            called = None if is_safe else spelling(op, Language.LLVM, release)
            if isinstance(called, Intrinsic) and called.mangled in self._lacking:
                return Unit(str(op), "")
            is_safe = is_safe and case.is_legal and op.warnings == (False,)
            unit = _function(case.program, release)
            return unit if is_safe else unit._replace(alone=True)
        if (front_end := evidence.outcomes.get(Stage.CLANG)) and front_end.ir:
            return Unit(names.named_after_op(case.program), front_end.ir, alone=not case.is_legal)
        translation = evidence.outcomes.get(Stage.MLIR)
        if translation and translation.ir and not case.program.violations:
            name = names.named_after_op(case.program)
            text = definition(translation.ir, name)
            return Unit(name, text or translation.ir, alone=not (text and case.is_legal))
        return None


@lru_cache(maxsize=4096)
def _function(program: Program, release: int) -> Unit:
    return Unit(names.named_after_intrinsic(program, release), llvm.function(program, release))


@lru_cache(maxsize=4096)
def _in_c(program: Program, release: int) -> Unit:
    return Unit(names.named_after_op(program), c_for(program.op.backend, release).function(program))
