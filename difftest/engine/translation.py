"""Take MLIR cases to LLVM IR, without taking a change of syntax for a refusal."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace

from difftest.known import known_fault
from difftest.known.record import KnownFault
from difftest.model.case import Case
from difftest.model.faults import Kind, Stage
from difftest.model.route import Language, Route, Via
from difftest.model.subjects import is_offered, mlir_op
from difftest.model.target import Target
from difftest.oracles.evidence import Evidence
from difftest.probe.dialect.definitions import read_definitions
from difftest.render import mlir, names
from difftest.toolchain.mlir import CONVERT, MlirTranslate
from difftest.toolchain.outcome import Outcome, Status, Unit

_MAX_REMEMBERED = 8192


class Translator:
    """Remembers its outcomes, since few depend on the target."""

    def __init__(self, tool: MlirTranslate, timeout: float) -> None:
        self.tool = tool
        self.timeout = timeout
        self._outcomes: dict[Case, Outcome] = {}

    def translate(self, evidence: Sequence[Evidence]) -> None:
        if len(self._outcomes) > _MAX_REMEMBERED:
            self._outcomes.clear()
        readable = [item for item in evidence if self._since(item.case) <= self.tool.major]
        controls = {item.case: self._controls(item.case) for item in readable}
        self._run([*map(_essence, controls), *(c for both in controls.values() for c in both)])
        for item in evidence:
            outcome = Outcome(Status.UNKNOWN_NAME)
            if item.case in controls:
                outcome = self._outcomes[_essence(item.case)]
                sound, *oldest = (self._outcomes[control] for control in controls[item.case])
                item.control = oldest[0] if oldest else None
                if sound.status is Status.REFUSED and outcome.status is Status.REFUSED:
                    what = f"the simplest {item.case.op.family.name} op: has its syntax changed?"
                    outcome = Outcome(Status.UNEXPECTED, f"MLIR refuses even {what}")
                elif name := self._undefined_attribute(item.case):
                    message = f"MLIR defines no attribute {name}: has its syntax changed?"
                    outcome = Outcome(Status.UNEXPECTED, message)
            item.outcomes[Stage.MLIR] = outcome

    def _undefined_attribute(self, case: Case) -> str | None:
        """The generic syntax ignores one, and that would look like wrong code."""
        op = mlir_op(case.program, self.tool.major)
        if not (op and op.is_probed):
            return None
        definition = (read_definitions(self.tool.path, case.op.backend) or {}).get(op.name)
        defined = {part.name for part in definition.parts} if definition else op.present
        return next((f"{name} of {op.name}" for name in op.present if name not in defined), None)

    def _since(self, case: Case) -> int:
        op = mlir_op(case.program, self.tool.major)
        assert op is not None
        return op.since

    def _controls(self, case: Case) -> list[Case]:
        """Its control. For the verifier's target rules, also the case itself on the oldest target,
        to see whether there is a rule at all.
        """
        controls = [mlir.control(case, self.tool.major)]
        if case.route.via is Via.VERIFY:
            controls.append(replace(case, target=_oldest(case)))
        return [_essence(control) for control in controls]

    def _run(self, cases: Sequence[Case]) -> None:
        """A known fault may corrupt the heap, if it crashes or lets a malformed op through. Its
        cases then share a process with no others."""
        release = self.tool.major
        groups: dict[tuple[Via, KnownFault | None], dict[Case, Unit]] = defaultdict(dict)
        for case in dict.fromkeys(cases):
            if case not in self._outcomes:
                fault = known_fault(case, Stage.MLIR, release)
                is_mild = fault and {*fault.symptoms} <= {Kind.WRONG_CODE, Kind.REJECTS_LEGAL}
                unit = _unit(case, release)
                if fault and fault.kind is Kind.REJECTS_LEGAL:
                    unit = unit._replace(alone=True)
                groups[case.route.via, None if is_mild else fault][case] = unit
        for (via, _), units in groups.items():
            outcomes = self.tool.lower(CONVERT * (via is Via.CONVERT), units.values(), self.timeout)
            self._outcomes |= {case: outcomes[unit] for case, unit in units.items()}


def _unit(case: Case, release: int) -> Unit:
    """One failure spoils a module, so likely ones go alone."""
    name, text = names.named_after_op(case.program), mlir.module(case, release)
    is_doubtful = case.program.flaw or case.op.violations() or not is_offered(case, release)
    if case.route.via is Via.VERIFY:  # Its gpu.module has the same name as any other's.
        is_doubtful = is_doubtful or not case.is_legal
        name, text = f"{name}@{case.target}", f"module {{\n{text}\n}}"
    return Unit(name, text, bool(is_doubtful))


def _oldest(case: Case) -> Target:
    return case.op.backend.targets[0]


def _essence(case: Case) -> Case:
    """Without what MLIR does not see."""
    route = Route(Language.MLIR, via=case.route.via)
    target = case.target if route.via is Via.VERIFY else _oldest(case)
    return Case(case.program._replace(seed=0), target, route)
