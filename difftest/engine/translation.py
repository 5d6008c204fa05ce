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
        cases = [item.case for item in readable]
        verified = [case for case in cases if case.route.via is Via.VERIFY]
        # On the oldest target, the verifier shows whether it has a rule about targets at all.
        on_oldest = {case: _essence(replace(case, target=_oldest(case))) for case in verified}
        self._run([*map(_essence, cases), *on_oldest.values()])
        refused = (x for x in cases if self._outcomes[_essence(x)].status is Status.REFUSED)
        controls = {case: _essence(mlir.control(case, self.tool.major)) for case in refused}
        self._run([*controls.values()])
        for item in evidence:
            item.outcomes[Stage.MLIR] = Outcome(Status.UNKNOWN_NAME)
        for item in readable:
            case, outcome = item.case, self._outcomes[_essence(item.case)]
            item.control = self._outcomes[on_oldest[case]] if case in on_oldest else None
            if case in controls and self._outcomes[controls[case]].status is Status.REFUSED:
                what = f"the simplest {case.op.family.name} op: has its syntax changed?"
                outcome = Outcome(Status.UNEXPECTED, f"MLIR refuses even {what}")
            elif name := self._undefined_attribute(case):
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
