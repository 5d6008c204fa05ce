"""Is each wave-wide op still run by the whole wave at once?

Every flow has a branch that some lanes take and some do not. So an op that was moved into an arm,
or copied into both, runs with part of the execution mask.
"""

from difftest.backends.amdgpu.assembly import mnemonics
from difftest.backends.amdgpu.op import gfx_op
from difftest.backends.amdgpu.oracles.trial import Trial, hold, trace
from difftest.model.faults import Kind
from difftest.oracles.evidence import Evidence, Gap, Opinion


def judge(evidence: Evidence) -> Opinion:
    case = evidence.case
    is_at_risk = case.program.context.has_branches and gfx_op(case.op).is_wave_wide
    return is_at_risk and hold(evidence, _watch)


def _watch(trial: Trial) -> Opinion:
    if not (present := mnemonics(trial.function) & {way.mnemonic for way in trial.ways}):
        return False
    occurrences, lookalikes, _ = trace(trial)
    # A flow's own compares are all outside its arms, so any compare may be taken for the op's.
    occurrences = occurrences or [x for x in lookalikes if x.statement.mnemonic.startswith("v_cmp")]
    if lookalikes and not occurrences:
        return Gap("the op cannot be told from the code around it", is_known_limit=True)
    lanes = trial.target.wave
    if (fewest := min((x.mask.bit_count() for x in occurrences), default=0)) < lanes:
        detail = f"{min(present)} runs in {fewest} of {lanes} lanes"
        return trial.complaint("divergence", detail, Kind.DIVERGENCE)
    return True
