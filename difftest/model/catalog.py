"""Every family, and looking ops up by name."""

import re
from collections.abc import Iterable
from fnmatch import fnmatchcase
from functools import cache
from importlib import import_module
from itertools import chain
from pkgutil import iter_modules

from difftest.errors import unknown
from difftest.model import amdgpu, nvptx
from difftest.model.amdgpu.op import gfx_op
from difftest.model.family import DECLARED, Family
from difftest.model.op import Op
from difftest.model.target import Backend


@cache
def families() -> dict[str, Family]:
    """All families by name. A module of a back end adds its own just by being there."""
    for backend in Backend:
        _families_of(backend)
    return dict(sorted(DECLARED.items()))


@cache
def _families_of(backend: Backend) -> dict[str, Family]:
    """Importing them is most of the time of a short command, so each back end loads on its own."""
    package = nvptx if backend is Backend.NVPTX else amdgpu
    for module in iter_modules(package.__path__, f"{package.__name__}."):
        import_module(module.name)
    return {name: x for name, x in sorted(DECLARED.items()) if x.backend is backend}


def groups() -> dict[str, list[Family]]:
    found: dict[str, list[Family]] = {}
    for family in families().values():
        for group in dict.fromkeys(["all", family.backend.name.lower(), *family.groups]):
            found.setdefault(group, []).append(family)
    return found


def select_families(patterns: Iterable[str]) -> list[Family]:
    """The families that match any of these names, globs and groups."""
    known = families()
    chosen: set[Family] = set()
    for pattern in map(str.lower, patterns):
        matches = groups().get(pattern) or [f for n, f in known.items() if fnmatchcase(n, pattern)]
        if not matches:
            raise unknown("family", pattern, [*known, *groups()])
        chosen.update(matches)
    return [family for family in known.values() if family in chosen]


def family_named(name: str) -> Family:
    if name == "builtin":
        from difftest.model.tables.listed import LISTED  # Only --builtins leads here.

        return LISTED
    if found := _families_of(Backend.NVPTX).get(name) or families().get(name):
        return found
    raise unknown("family", name, families())


def parse_op(text: str) -> Op:
    name, _, settings = text.partition(":")
    return family_named(name).parse(settings)


def op_named(name: str, llvm: int) -> Op:
    """The simplest op that an intrinsic or a builtin spells."""
    if not name.removeprefix("@").startswith(("__builtin", "llvm.amdgcn.", "amdgcn.")):
        return op_for_intrinsic(name, llvm)
    name = re.sub(r"^@?(llvm\.)?(?=amdgcn)", "llvm.", name)
    known = gfx_names(llvm)
    # An intrinsic may be given with its overload.
    for stem in (name, re.sub(r"(\.(v\d+)?(b?f|i|p)\d+)+$", "", name)):
        if stem in known:
            return known[stem][0]
    raise unknown("builtin" if name.startswith("__") else "intrinsic", name, known)


@cache
def gfx_names(llvm: int) -> dict[str, list[Op]]:
    """AMDGPU's legal ops by the names of their intrinsics and builtins, former ones too."""
    found: dict[str, list[Op]] = {}
    for op in (op for family in groups()["amdgpu"] for op in family.ops):
        builtin, intrinsic = gfx_op(op).builtin(llvm), op.intrinsic(llvm)
        names = [
            *([builtin.name, builtin.formerly] if builtin else []),
            intrinsic and intrinsic.name,
        ]
        for name in filter(None, names):
            found.setdefault(name, []).append(op)
    return found


def op_for_intrinsic(name: str, llvm: int) -> Op:
    """The simplest op that `name` spells, with or without its `llvm.nvvm.` and its overload."""
    name = name.removeprefix("@")
    wanted = name if name.startswith("llvm.") else f"llvm.nvvm.{name}"
    # Enumerating takes time, so look only at families whose names start alike.
    stem, candidates = wanted.split(".")[:3], _families_of(Backend.NVPTX).values()
    kin = [
        family
        for family in candidates
        if any(name.split(".")[:3] == stem for name in _names(family.example, llvm))
    ]
    legal = (op for family in kin for op in family.ops)
    malformed = (op for family in kin for op in family.near_misses)
    others = (op for family in candidates if family not in kin for op in family.ops)
    for op in chain(legal, malformed, others):
        if wanted in _names(op, llvm):
            return op
    ops = (op for family in kin or candidates for op in family.ops)
    raise unknown("intrinsic", wanted, {name for op in ops for name in _names(op, llvm)})


def _names(op: Op, llvm: int) -> tuple[str, ...]:
    intrinsic = op.intrinsic(llvm)
    return (intrinsic.name, intrinsic.mangled) if intrinsic else ()
