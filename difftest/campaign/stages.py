"""Take a batch of cases through the tools, and collect the evidence."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from functools import lru_cache

from difftest.campaign.translation import Translator
from difftest.model.annotated import Annotated, warnings_of
from difftest.model.case import Case, Language, Program, Route
from difftest.model.context import PLAIN
from difftest.model.faults import Stage
from difftest.model.gfx import GfxTarget
from difftest.model.spelling import DEFAULT_LLVM
from difftest.model.subjects import is_offered
from difftest.model.target import Backend
from difftest.oracles.evidence import Evidence
from difftest.render import llvm, names, opencl
from difftest.render.source import own_module
from difftest.toolchain.discovery import Toolchain
from difftest.toolchain.ir import definition
from difftest.toolchain.mc import WHOLE_REGISTERS
from difftest.toolchain.outcome import Outcome, Status, Unit


class Stages:
    """Remembers, between batches, what does not depend on the target."""

    def __init__(self, toolchain: Toolchain) -> None:
        self.toolchain = toolchain
        self._unknown_names: set[str] = set()
        self._hung: set[str] = set()
        self._translator = toolchain.mlir and Translator(toolchain.mlir, toolchain.timeout)

    def compile(self, cases: Sequence[Case]) -> list[Evidence]:
        """Take cases of one target as far as assembly."""
        llvm = self.toolchain.llc.major if self.toolchain.llc else DEFAULT_LLVM
        evidence = [Evidence(case, {}, llvm=llvm, toolchain=self.toolchain) for case in cases]
        if self._translator:
            self._translator.translate([e for e in evidence if e.case.route.entry is Language.MLIR])
        self._run_clang([item for item in evidence if item.case.route.entry is Language.CLANG])
        by_route: dict[Route, list[Evidence]] = {}
        for item in evidence:
            by_route.setdefault(item.case.route, []).append(item)
        for route, items in by_route.items():
            self._generate_code(items, route)
        for item in evidence:
            if item.writer is Stage.MODEL:
                item.outcomes[Stage.MODEL] = Outcome(Status.ACCEPTED, ptx=own_module(item.case))
        return evidence

    def assemble(self, evidence: Sequence[Evidence], thorough: Collection[Case]) -> None:
        """Give the assembler the code of legal cases and all that the model wrote; and on AMDGPU
        that of illegal cases, which may be a sound substitute.
        """
        ptxas, mc, timeout = self.toolchain.ptxas, self.toolchain.mc, self.toolchain.timeout
        ready = [(item, item.ptx) for item in evidence if item.ptx and not item.case.route.object]
        if not ready:
            return
        target = evidence[0].case.target
        if not isinstance(target, GfxTarget):
            ready = [(x, code) for x, code in ready if x.case.is_legal or x.writer is Stage.MODEL]
        modules = [module for _, module in ready]
        if isinstance(target, GfxTarget) and mc:
            own = {module for item, module in ready if item.writer is Stage.MODEL}
            outcomes = mc.assemble(own, target, timeout, WHOLE_REGISTERS)
            outcomes |= mc.assemble((x for x in modules if x not in own), target, timeout)
        elif not isinstance(target, GfxTarget) and ptxas:
            whole = [module for item, module in ready if item.case in thorough]
            outcomes = ptxas.assemble(modules, whole, target, timeout)
        else:
            missing = Outcome(Status.UNSUPPORTED, f"there is no assembler for {Backend.of(target)}")
            outcomes = dict.fromkeys(modules, missing)
        for item, module in ready:
            item.outcomes[Stage.ASSEMBLER] = outcomes[module]

    def _run_clang(self, evidence: Sequence[Evidence]) -> None:
        clang = self.toolchain.clang
        for opt in {item.case.route.opt for item in evidence}:
            assert clang is not None
            jobs = [
                (item, _opencl(item.case.program, clang.major))
                for item in evidence
                if item.case.route.opt == opt
            ]
            units = [unit for _, unit in jobs]
            prelude = opencl.prelude("".join(unit.text for unit in units))
            target = evidence[0].case.gfx_target
            outcomes = clang.compile(prelude, units, target, opt, self.toolchain.timeout)
            for item, unit in jobs:
                item.outcomes[Stage.CLANG] = outcomes[unit]

    def _generate_code(self, evidence: Sequence[Evidence], route: Route) -> None:
        llc = self.toolchain.llc
        if llc is None:
            return
        jobs = [(item, unit) for item in evidence if (unit := self._unit(item, llc.major))]
        controls = {
            item.case: _function(item.case.program._replace(op=op.control()), llc.major)
            for item, unit in jobs
            if isinstance(op := item.case.op, Annotated)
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
            outcome = outcomes.get(unit.name, Outcome(Status.UNKNOWN_NAME))
            item.outcomes[Stage.LLC] = outcome
            if item.case in controls:
                item.control = outcomes.get(controls[item.case].name)
            if outcome.status is Status.UNKNOWN_NAME:
                self._unknown_names.add(unit.text)
            elif outcome.status is Status.TIMED_OUT:
                self._hung.add(unit.name)

    def _unit(self, evidence: Evidence, release: int) -> Unit | None:
        """What llc is to be given. One failure spoils a module, so likely ones go alone."""
        case, op = evidence.case, evidence.case.op
        if case.route.entry is Language.LLVM:
            is_safe = is_offered(case, release)
            if isinstance(op, Annotated) and not is_safe:
                return Unit(str(op), "")  # llc would ignore the metadata, and not say so.
            is_safe = is_safe and case.is_legal and warnings_of(op) == (False,)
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
def _opencl(program: Program, release: int) -> Unit:
    return Unit(names.named_after_op(program), opencl.function(program, release))
