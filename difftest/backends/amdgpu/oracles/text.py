"""Is the op's instruction there once, with the model's modifiers and the right operands?"""

from functools import partial

from difftest.backends.amdgpu.assembly import first_unreachable, mnemonics
from difftest.backends.amdgpu.interpreter.steps import is_common
from difftest.backends.amdgpu.oracles import ordering
from difftest.backends.amdgpu.oracles.trial import Trial, hold, trace
from difftest.model.context import PLAIN
from difftest.oracles.evidence import Complaint, Evidence, Gap, Opinion, together


def judge(evidence: Evidence) -> Opinion:
    if evidence.case.program.context != PLAIN:
        return False
    opinions = hold(evidence, _compare), ordering.judge(evidence)
    if found := [y for x in opinions if isinstance(x, Complaint) for y in (x, *x.also)]:
        return together([x._replace(also=()) for x in found])
    return next((x for x in opinions if isinstance(x, Gap)), any(opinions))


def _compare(trial: Trial) -> Opinion:
    if line := first_unreachable(trial.function):
        return trial.complaint("unreachable", f"`{line}` is never reached")
    if not (ways := trial.ways):
        return False
    emitted = mnemonics(trial.function)
    present = [way for way in ways if way.mnemonic in emitted]
    if not present:
        others = sorted(filter(partial(_is_akin, ways[0].mnemonic), emitted))
        instead = f", but has {' and '.join(others)}" if others else ""
        return trial.complaint("mnemonic", f"the output has no {ways[0].mnemonic}{instead}")
    if not all(way.is_exact for way in present):
        return True

    occurrences, lookalikes, differences = trace(trial)
    found = [x[:2] for occurrence in occurrences or lookalikes for x in occurrence.mismatches]
    # A wait or a move that fits may be there for other reasons as well.
    is_repeated = len(occurrences) > 1 and not is_common(present[0].mnemonic)
    if is_repeated or not (occurrences or differences or found):
        found.append(("count", f"{present[0].mnemonic} runs {len(occurrences)} times"))
    if occurrences and (mask := occurrences[0].mask).bit_count() < trial.target.wave:
        found.append(("mask", f"{present[0].mnemonic} runs with the mask {mask:#x}"))
    found += [("result", difference) for difference in differences]
    return together([trial.complaint(*mismatch) for mismatch in found])


def _is_akin(wanted: str, emitted: str) -> bool:
    return emitted.split("_")[:2] == wanted.split("_")[:2]
