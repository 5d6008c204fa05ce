"""Which part of the model a run covers."""

from collections.abc import Sequence
from dataclasses import dataclass

from difftest.campaign.setup import Setup
from difftest.errors import DifftestError
from difftest.model.case import Language
from difftest.model.family import Family
from difftest.model.target import Target, by_distance
from difftest.oracles import Oracle


@dataclass(frozen=True)
class Scope:
    families: Sequence[Family]
    targets: Sequence[Target]
    languages: Sequence[Language]


def usable_targets(setup: Setup, targets: Sequence[Target], language: Language) -> list[Target]:
    """Those that the tool under test knows."""
    llc, ptxas = setup.toolchain.llc, setup.toolchain.ptxas
    if language is Language.PTX:
        return [target for target in targets if not ptxas or ptxas.arch_for(target)]
    assert llc is not None
    if usable := [target for target in targets if llc.supports(target)]:
        return usable
    wanted = targets[0]
    nearest = next(filter(llc.supports, by_distance(wanted)))
    raise DifftestError(f"llc {llc.version} has no {wanted}; the nearest that it has is {nearest}")


def judges_illegal_cases(setup: Setup, language: Language) -> bool:
    return (Oracle.ASSEMBLE if language is Language.PTX else Oracle.VERDICT) in setup.oracles
