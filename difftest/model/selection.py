"""Some of the model's ops, chosen by the names that LLVM, clang and MLIR give them."""

from __future__ import annotations

import re
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cache

from difftest.model.op import Op
from difftest.model.probe import is_named
from difftest.model.route import Language


@cache
def names_in(op: Op, language: Language, llvm: int) -> tuple[str, ...]:
    """What a language calls the op. An intrinsic is named with its overload too."""
    if language is Language.MLIR:
        return (spelled.name,) if (spelled := op.mlir(llvm)) else ()
    if language is Language.CLANG:
        builtin = op.builtin(llvm)
        return (*filter(None, (builtin.name, builtin.formerly)),) if builtin else ()
    intrinsic = op.intrinsic(llvm)
    return (intrinsic.name, intrinsic.mangled) if intrinsic else ()


@dataclass(frozen=True)
class Selection:
    """An intrinsic stands for its ops in every language, since the others lead to it."""

    intrinsics: tuple[str, ...] = ()
    """Globs, as are the others."""
    builtins: tuple[str, ...] = ()
    mlir_ops: tuple[str, ...] = ()

    @classmethod
    def of_globs(cls, globs: Iterable[str]) -> Selection:
        globs = [glob.strip().removeprefix("@") for glob in globs]
        builtins = [glob for glob in globs if glob.startswith("__")]
        return cls((*(glob for glob in globs if glob not in builtins),), (*builtins,))

    def holds(self, op: Op, language: Language, llvm: int) -> bool:
        own = {Language.CLANG: self.builtins, Language.MLIR: self.mlir_ops}.get(language)
        return _matches(self.intrinsics, names_in(op, Language.LLVM, llvm)) or bool(
            own and _matches(own, names_in(op, language, llvm))
        )


@cache
def _matches(globs: tuple[str, ...], names: tuple[str, ...]) -> bool:
    whole, others = _sorted_out(globs)
    return any(name in whole or any(is_named(name, glob) for glob in others) for name in names)


@cache
def _sorted_out(globs: tuple[str, ...]) -> tuple[frozenset[str], list[str]]:
    """A patch may select hundreds of whole names, and matching each as a glob would be slow."""
    whole = frozenset(x for x in globs if re.fullmatch(r"(llvm\.(nvvm|amdgcn)\.|__)[\w.]+", x))
    return whole, [glob for glob in globs if glob not in whole]
