"""Asking an LLVM which intrinsics it has."""

from collections.abc import Iterable, Mapping

from difftest.errors import DifftestError, unknown
from difftest.model.probe import is_named
from difftest.probe.intrinsics import library
from difftest.probe.intrinsics.declaration import Declaration
from difftest.probe.intrinsics.tablegen import Tablegen
from difftest.toolchain.llc import Llc
from difftest.toolchain.server import EMBEDDED

Catalog = Mapping[str, Declaration]
"""By name, in order."""

TIMEOUT = 300.0
_ADVICE = "pass the --llvm of one that can, or get one with `difftest toolchain install llvm@21`"


class Unlisted(DifftestError):
    """The LLVM has no way to list its intrinsics."""


def read_catalog(llc: Llc) -> Catalog:
    if llc.library == EMBEDDED:
        raise Unlisted(
            f"the embedded LLVM cannot list its intrinsics, as it has neither a libLLVM nor "
            f"llvm-tblgen; {_ADVICE}"
        )
    if llc.library:
        found = library.read(llc.library, TIMEOUT)
    elif tablegen := Tablegen.beside(llc.path):
        found = tablegen.read(TIMEOUT)
    else:
        raise Unlisted(
            f"{llc.path} cannot list its intrinsics, as it has neither a libLLVM nor an "
            f"llvm-tblgen with its .td files; {_ADVICE}"
        )
    return {x.name: x for x in sorted(found, key=lambda declaration: declaration.name)}


def select(names: Iterable[str], globs: Iterable[str], noun: str = "intrinsic") -> list[str]:
    """The names that match a glob. Each glob must match one."""
    names, chosen = list(names), set()
    for glob in globs:
        if not (found := [name for name in names if is_named(name, glob)]):
            raise unknown(noun, glob, names)
        chosen.update(found)
    return sorted(chosen)
