"""What `check` and `fuzz` do in place of the model's cases, on a processor that has no model."""

from __future__ import annotations

from dataclasses import replace
from typing import NamedTuple

from difftest.engine.scope import Scope, usable_targets
from difftest.engine.setup import Setup
from difftest.errors import DifftestError
from difftest.model.catalog import select_with_programs
from difftest.model.route import Language
from difftest.model.vocabulary import Vocabulary


def from_ir(setup: Setup, scope: Scope) -> Scope:
    """Only the model could tell what a builtin, an MLIR op or an instruction should do."""
    languages = setup.languages([Language.LLVM])
    arch = usable_targets(setup, scope.targets, Language.LLVM)[0].arch
    if scope.table or {*scope.named_languages} - {*languages}:
        option = "--builtins" if scope.table else "--from"
        raise DifftestError(f"{arch} has no model, and is tested only from IR; leave out {option}")
    return replace(scope, languages=languages)


class Substitutes(NamedTuple):
    programs: Scope | None
    """Ordinary IR means the same on every processor."""
    intrinsics: dict[str, set[str]]
    """By each --family that has no such programs, those to probe."""

    @classmethod
    def of(cls, scope: Scope, vocabulary: Vocabulary) -> Substitutes:
        named, intrinsics = [], {}
        for pattern in scope.named_families:
            families, programs = select_with_programs([pattern])
            if families or {*programs}.isdisjoint(scope.programs):
                intrinsics[pattern] = vocabulary.of_families(families) & vocabulary.listed
            else:
                named.append(pattern)
        own = replace(scope, families=[], named_families=named) if scope.programs else None
        return cls(own, intrinsics)
