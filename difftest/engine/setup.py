"""What a run is equipped with."""

from __future__ import annotations

from collections.abc import Collection
from dataclasses import dataclass, field, replace

from difftest.errors import DifftestError
from difftest.model.function import FunctionCase
from difftest.model.probe import AnyCase, Probe
from difftest.model.route import Language
from difftest.model.spelling import DEFAULT_LLVM
from difftest.model.subjects import subject
from difftest.model.target import backends
from difftest.model.words import either
from difftest.oracles import Oracle
from difftest.probe.intrinsics import Catalog
from difftest.probe.judge import ORACLES
from difftest.toolchain.discovery import Toolchain
from difftest.toolchain.programs import INSTALL_HINT
from difftest.toolchain.tool import Tool

FRONT_ENDS = {Language.MLIR: "mlir-translate", Language.CLANG: "clang"}


@dataclass(frozen=True)
class Setup:
    """The tools, and the questions to ask of them."""

    toolchain: Toolchain
    requested: frozenset[Oracle] = frozenset()
    """The oracles that the user named. With none, all are used that the tools allow."""
    catalog: Catalog | None = field(default=None, compare=False, repr=False)
    """The intrinsics to probe, if it is for that."""

    def __post_init__(self) -> None:
        if Oracle.ASSEMBLE in self.requested and not self.toolchain.assemblers:
            raise DifftestError(f"the assemble oracle needs ptxas; pass --ptxas, or {INSTALL_HINT}")
        if self.catalog is not None and (unfit := self.requested - {*ORACLES}):
            raise DifftestError(f"the {min(unfit)} oracle needs a model; ask {either(ORACLES)}")

    @property
    def oracles(self) -> list[Oracle]:
        llc, assembler = self.toolchain.llc, self.toolchain.assemblers
        tools = {Oracle.ASSEMBLE: assembler, Oracle.EXECUTE: True}
        usable = [oracle for oracle in Oracle if tools.get(oracle, llc)]
        if self.catalog is not None:
            usable = [oracle for oracle in usable if oracle in ORACLES]
        return [oracle for oracle in usable if oracle in (self.requested or usable)]

    def languages(self, requested: Collection[Language] = ()) -> list[Language]:
        """The entry languages to use: those requested, or all that reach a compiler."""
        llc = self.toolchain.llc
        if not llc and not (requested and all(language.is_assembly for language in requested)):
            raise DifftestError(f"found no LLVM 19 or later; pass --llvm DIR, or {INSTALL_HINT}")
        for backend in (x for x in backends() if x.assembly in requested):
            if not (backend.has_vendor_assembler or self.toolchain.assembler(backend)):
                missing = f"no {backend.assembler} or clang beside llc"
                raise DifftestError(f"found {missing}; pass --llvm DIR")
        wanted = {*requested} or {Language.LLVM, *filter(self._front_end, FRONT_ENDS)}
        for language in (language for language in FRONT_ENDS if language in wanted):
            name, tool = FRONT_ENDS[language], self._front_end(language)
            if not tool:
                problem = dict(self.toolchain.unusable).get(name, f"found no {name} beside llc")
                raise DifftestError(f"{problem}; pass --{name} PATH")
            self.toolchain.require_readable(name, tool)
        return [language for language in Language if language in wanted]

    def for_languages(self, languages: Collection[Language]) -> Setup:
        """Without the tools that these languages do not reach, so that no report names them."""
        tools = self.toolchain
        llc = None if all(language.is_assembly for language in languages) else tools.llc
        mlir = tools.mlir if Language.MLIR in languages else None
        clang = tools.clang if Language.CLANG in languages else None
        assemblers = tuple(x for x in tools.assemblers if {*languages} & {*x.backend.languages})
        tools = replace(tools, llc=llc, mlir=mlir, clang=clang, assemblers=assemblers)
        return replace(self, toolchain=tools)

    def in_programs(self) -> Setup:
        """With the tools as users run them, and not in a library."""
        return replace(self, toolchain=self.toolchain.as_programs())

    def release(self, language: Language) -> int:
        """The LLVM release whose spellings a case in `language` is written in."""
        tool = self._front_end(language) if language in FRONT_ENDS else self.toolchain.llc
        return tool.major if tool else DEFAULT_LLVM

    def _front_end(self, language: Language) -> Tool | None:
        return self.toolchain.tools.get(FRONT_ENDS[language])

    def subject(self, case: AnyCase) -> str:
        if isinstance(case, Probe):
            return case.call.name
        if isinstance(case, FunctionCase):
            return case.family
        return subject(case.op, case.route.entry, self.release(case.route.entry))
