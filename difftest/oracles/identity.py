"""Which fault a complaint is of: a known one, or a new one with an id."""

from hashlib import sha256

from difftest.known import record_named, record_of
from difftest.known.record import KnownFault, Symptom
from difftest.model.faults import Kind, Stage
from difftest.model.function import GROUP, FunctionCase
from difftest.model.probe import AnyCase, Probe
from difftest.model.target import Backend
from difftest.oracles.evidence import Complaint
from difftest.toolchain.discovery import Toolchain


def recognize(toolchain: Toolchain, case: AnyCase, complaint: Complaint) -> KnownFault | None:
    if isinstance(case, FunctionCase):
        name = complaint.witness and complaint.witness.record
        return record_named(name) if name else None
    stage = _origin(complaint)
    name = (Stage.LLC if stage is Stage.OPT else stage).tool(Backend.of(case.target).assembler)
    if not (tool := toolchain.tools.get(name)):
        return None
    symptom = Symptom(complaint.kind, complaint.detail, tool.has_assertions)
    return record_of(case, stage, tool.major, symptom)


def finding_id(toolchain: Toolchain, case: AnyCase, complaint: Complaint) -> str:
    """It depends on this complaint alone, and so is the same in any run, seed or shard."""
    if fault := recognize(toolchain, case, complaint):
        return fault.name
    family, stage = (
        GROUP if isinstance(case, FunctionCase) else case.family,
        str(_origin(complaint)),
    )
    if isinstance(case, Probe):
        family, stage = f"probe-{complaint.topic}", f"{Backend.of(case.target)} {stage}"
    return digest_id(family, complaint.kind, stage, complaint.cause)


def digest_id(family: str, kind: str, stage: str, cause: str) -> str:
    return f"{family}-{kind}-{sha256(f'{stage} {cause}'.encode()).hexdigest()[:8]}"


def _origin(complaint: Complaint) -> Stage:
    """If an intrinsic is not `convergent`, that is one fault, whichever tool makes use of it."""
    return Stage.OPT if complaint.kind is Kind.DIVERGENCE else complaint.origin or complaint.stage
