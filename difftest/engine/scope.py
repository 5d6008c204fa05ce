"""Which part of the model a run covers."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from difftest.engine.setup import Setup
from difftest.errors import DifftestError
from difftest.model.case import Case
from difftest.model.function import WITH_INTRINSICS, FunctionCase
from difftest.model.op import Family, Op
from difftest.model.probe import AnyCase
from difftest.model.route import Language
from difftest.model.selection import Selection
from difftest.model.spelling import DEFAULT_LLVM
from difftest.model.subjects import expressible_ops
from difftest.model.target import Backend, Target, by_distance
from difftest.oracles import Oracle
from difftest.tables.table import Table


@dataclass
class Scope:
    families: Sequence[Family]
    targets: Sequence[Target]
    languages: Sequence[Language]
    table: Table | None = None
    """If there is one, only the builtins that it asks for are tested."""
    named_families: Sequence[str] = ()
    """The names, globs and groups that the user gave, each of which must be checked."""
    named_languages: Sequence[Language] = ()
    programs: Sequence[str] = ()
    """The families of generated programs."""
    corpus: Sequence[Path] = ()
    selection: Selection | None = None
    """If there is one, only its ops are tested."""

    def __post_init__(self) -> None:
        """Keep the families and the targets whose back end the others have too."""
        if self.table:
            with_listed = Language.CLANG in self.languages
            self.families = self.table.families(self.families, with_listed=with_listed)
        if self.table or Language.LLVM not in self.languages:
            self.programs = ()
        if not self.is_modelled:
            if [*self.programs] == [WITH_INTRINSICS] and not self.families:
                why = f"{self.targets[0].arch} has no model"
                raise DifftestError(f"{why}, which {WITH_INTRINSICS} needs; try --family ir")
            self.programs = [name for name in self.programs if name != WITH_INTRINSICS]
        backends = {*map(Backend.of, self.targets)}
        backends &= backends if self.programs else {family.backend for family in self.families}
        backends = {b for b in backends if any(x in b.languages for x in self.languages)}
        if not backends:
            raise DifftestError(
                "no back end has these families, targets and languages together; widen one"
            )
        self.families = [family for family in self.families if family.backend in backends]
        self.targets = [target for target in self.targets if Backend.of(target) in backends]
        self.languages = [x for x in self.languages if any(x in b.languages for b in backends)]

    def ops(self, family: Family, language: Language, llvm: int) -> Sequence[Op]:
        """Those of a family's ops and near misses that are tested in a language."""
        ops: Sequence[Op] = expressible_ops(family, language, llvm)
        if self.table and (family.cls.is_modelled or language is Language.CLANG):
            ops = self.table.narrow(family, ops)
        return [op for op in ops if self.selects(op, language, llvm)] if self.selection else ops

    def selects(self, op: Op, language: Language, llvm: int) -> bool:
        return not self.selection or self.selection.holds(op, language, llvm)

    def holds(self, case: AnyCase) -> bool:
        if isinstance(case, FunctionCase):
            return bool(self.programs) and case.target.arch in {x.arch for x in self.targets}
        return (
            isinstance(case, Case)
            and case.op.family in self.families
            and case.target in self.targets
            and case.route.entry in self.languages
            and self.selects(case.op, case.route.entry, DEFAULT_LLVM)
        )

    @property
    def is_modelled(self) -> bool:
        """If not, its one architecture has no model."""
        return all(target.is_modelled for target in self.targets)

    @property
    def backends(self) -> set[Backend]:
        return {family.backend for family in self.families}


def usable_targets(setup: Setup, targets: Sequence[Target], language: Language) -> list[Target]:
    """Those that the tool under test knows."""
    llc = setup.toolchain.llc
    targets = [target for target in targets if language in Backend.of(target).languages]
    if language.is_assembly:
        assembler = targets and setup.toolchain.assembler(Backend.of(targets[0]))
        return [target for target in targets if not assembler or assembler.arch_for(target)]
    assert llc is not None
    if (usable := [target for target in targets if llc.supports(target)]) or not targets:
        return usable
    wanted = targets[0]
    nearest = next(filter(llc.supports, by_distance(wanted)), None)
    if nearest and not wanted.is_modelled:
        nearest = min([nearest, *llc.unmodelled(Backend.of(wanted))], key=wanted.distance)
        if nearest.arch != wanted.arch:
            advice = f"the nearest that it has is {nearest.arch}"
            raise DifftestError(f"llc {llc.version} has no {wanted.arch}; {advice}")
    advice = f"the nearest that it has is {nearest}" if nearest else "it lacks that back end"
    raise DifftestError(f"llc {llc.version} has no {wanted}; {advice}")


def judges_illegal_cases(setup: Setup, language: Language) -> bool:
    return (Oracle.ASSEMBLE if language.is_assembly else Oracle.VERDICT) in setup.oracles
