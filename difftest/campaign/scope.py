"""Which part of the model a run covers."""

from collections.abc import Sequence
from dataclasses import dataclass

from difftest.campaign.setup import Setup
from difftest.errors import DifftestError
from difftest.model.case import Language
from difftest.model.family import Family
from difftest.model.spelling import has_target
from difftest.model.tables.selection import Selection
from difftest.model.target import AnyTarget, Backend, Target, by_distance
from difftest.oracles import Oracle


@dataclass
class Scope:
    families: Sequence[Family]
    targets: Sequence[AnyTarget]
    languages: Sequence[Language]
    table: Selection | None = None
    """If there is one, only the builtins that it asks for are tested."""
    named_families: Sequence[str] = ()
    """The names, globs and groups that the user gave, each of which must be checked."""
    named_languages: Sequence[Language] = ()

    def __post_init__(self) -> None:
        """Keep the families and the targets whose back end the others have too."""
        if self.table:
            with_listed = Language.CLANG in self.languages
            self.families = self.table.families(self.families, with_listed=with_listed)
        backends = {family.backend for family in self.families} & {*map(Backend.of, self.targets)}
        backends = {b for b in backends if any(x.serves(b) for x in self.languages)}
        if not backends:
            raise DifftestError(
                "no back end has these families, targets and languages together; widen one"
            )
        self.families = [family for family in self.families if family.backend in backends]
        self.targets = [target for target in self.targets if Backend.of(target) in backends]
        self.languages = [x for x in self.languages if any(map(x.serves, backends))]

    @property
    def backends(self) -> set[Backend]:
        return {family.backend for family in self.families}


def usable_targets(
    setup: Setup, targets: Sequence[AnyTarget], language: Language
) -> list[AnyTarget]:
    """Those that the tool under test knows."""
    llc, ptxas = setup.toolchain.llc, setup.toolchain.ptxas
    targets = [target for target in targets if language.serves(Backend.of(target))]
    if (gpu := setup.toolchain.gpu) and not (targets := [*filter(gpu.runs, targets)]):
        raise DifftestError(f"{gpu.path} runs none of these targets; try --gpu-arch {gpu.arch}")
    if language is Language.PTX:
        return [t for t in targets if isinstance(t, Target) and (not ptxas or ptxas.arch_for(t))]
    if language is Language.AMDGCN:
        mc = setup.toolchain.mc
        return [target for target in targets if not mc or has_target(mc.major, target)]
    assert llc is not None
    if (usable := [target for target in targets if llc.supports(target)]) or not targets:
        return usable
    wanted = targets[0]
    nearest = next(filter(llc.supports, by_distance(wanted)), None)
    advice = f"the nearest that it has is {nearest}" if nearest else "it lacks that back end"
    raise DifftestError(f"llc {llc.version} has no {wanted}; {advice}")


def judges_illegal_cases(setup: Setup, language: Language) -> bool:
    return (Oracle.ASSEMBLE if language.is_assembly else Oracle.VERDICT) in setup.oracles
