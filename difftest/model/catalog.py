"""Every family, and looking ops up by name."""

import re
from collections.abc import Iterable
from fnmatch import fnmatchcase
from functools import cache
from itertools import chain, product
from pkgutil import iter_modules
from typing import cast

from difftest.errors import DifftestError, unknown
from difftest.model.function import FAMILIES, GROUP
from difftest.model.kernel import KERNELS, KernelOp
from difftest.model.op import DECLARED, Family, Op
from difftest.model.spelling import Intrinsic
from difftest.model.target import Backend, backends

SEMANTICS = "_semantics"
"""The end of the names of the files beside the families that need NumPy."""


@cache
def families() -> dict[str, Family]:
    """All families by name. A module of a back end adds its own just by being there."""
    return dict(sorted(x for backend in backends() for x in _families_of(backend).items()))


@cache
def kernel_families() -> dict[str, Family]:
    """Those of MLIR's higher dialects, which only `check`, `fuzz` and `replay` take."""
    for backend in backends():
        for file in iter_modules(backend.load("dialects").__path__):
            backend.load(f"dialects.{file.name}")
    return {name: x for name, x in sorted(DECLARED.items()) if issubclass(x.cls, KernelOp)}


@cache
def _families_of(backend: Backend) -> dict[str, Family]:
    """Importing them is most of the time of a short command, so each back end loads on its own."""
    for file in iter_modules(backend.load("families").__path__):
        if not file.name.endswith(SEMANTICS):
            backend.load(f"families.{file.name}")
    own = (x for _, x in sorted(DECLARED.items()) if x.backend is backend)
    return {x.name: x for x in own if not issubclass(x.cls, KernelOp)}


def groups() -> dict[str, list[Family]]:
    found: dict[str, list[Family]] = {}
    for family in families().values():
        for group in dict.fromkeys(["all", family.backend.folder, *family.groups]):
            found.setdefault(group, []).append(family)
    return found


def select_families(patterns: Iterable[str]) -> list[Family]:
    """The families that match any of these names, globs and groups."""
    known = families()
    chosen: set[Family] = set()
    for pattern in map(str.lower, patterns):
        matches = groups().get(pattern) or [f for n, f in known.items() if fnmatchcase(n, pattern)]
        if not matches and _programs(pattern):
            raise DifftestError(
                f"only check and fuzz take the generated programs of {pattern}; name another family"
            )
        if not matches and _kernels(pattern):
            raise DifftestError(
                f"only check and fuzz take the kernels of {pattern}; name another family"
            )
        if not matches:
            others = GROUP, *FAMILIES, KERNELS, *kernel_families()
            raise unknown("family", pattern, [*known, *groups(), *others])
        chosen.update(matches)
    return [family for family in known.values() if family in chosen]


def select_with_programs(patterns: Iterable[str]) -> tuple[list[Family], list[str]]:
    """For `check` and `fuzz`: also the families of kernels, and by name those of programs."""
    patterns = [*map(str.lower, patterns)]
    modelled = (
        x
        for x in patterns
        if x in groups()
        or any(fnmatchcase(name, x) for name in families())
        or not (_programs(x) or _kernels(x))
    )
    programs = {name for pattern in patterns for name in _programs(pattern)}
    kernels = dict.fromkeys(family for pattern in patterns for family in _kernels(pattern))
    return [*select_families(modelled), *kernels], sorted(programs)


def _kernels(pattern: str) -> list[Family]:
    return [
        x
        for x in (() if pattern in families() else kernel_families().values())
        if pattern in ("all", KERNELS, x.backend.folder, *x.groups) or fnmatchcase(x.name, pattern)
    ]


def _programs(pattern: str) -> list[str]:
    return [x for x in FAMILIES if pattern in ("all", GROUP) or fnmatchcase(x, pattern)]


def parse_op(text: str) -> Op:
    name, _, settings = text.partition(":")
    return family_named(name).parse(settings)


def family_named(name: str) -> Family:
    for backend in backends():
        # Only --builtins leads to the family of those that have no model.
        if name.endswith("builtin") and (listed := backend.load("table").LISTED).name == name:
            return cast(Family, listed)
        if found := _families_of(backend).get(name):
            return found
    if found := kernel_families().get(name):
        return found
    raise unknown("family", name, families() | kernel_families())


def op_named(name: str, llvm: int) -> Op:
    """The simplest op that a builtin or an intrinsic spells.

    An intrinsic may be given with its overload, and without `llvm.` or the first back end's prefix.
    """
    name = name.removeprefix("@")
    if name.startswith("__"):
        noun, owners = "builtin", [x for x in backends() if Backend.for_builtin(name) in (x, None)]
    else:
        prefixes = tuple(backend.intrinsic_prefix for backend in backends())
        name = next(
            (x for x in (name, f"llvm.{name}") if x.startswith(prefixes)),
            name if name.startswith("llvm.") else prefixes[0] + name,
        )
        owner = next((x for x in backends() if name.startswith(x.intrinsic_prefix)), backends()[0])
        noun, owners = "intrinsic", [owner]
    candidates = [family for x in owners for family in _families_of(x).values()]
    # Enumerating takes time, so look first at the families whose names start alike.
    kin = [x for x in candidates if _stem(name) in map(_stem, names_of(x.example, llvm))]
    legal = (op for family in kin for op in family.ops)
    others = (op for family in candidates if family not in kin for op in family.ops)
    malformed = (op for family in kin for op in family.near_misses)
    bare = re.sub(r"(\.(v\d+)?(b?f|i|p)\d+)+$", "", name)
    inexact = []
    for op in chain(legal, others, malformed):
        if name in (names := names_of(op, llvm)):
            return op
        inexact += [op] * (op.has_typed_overloads and bare in names)
    if inexact:
        return inexact[0]
    ops = (op for family in kin or candidates for op in family.ops)
    raise unknown(noun, name, {name for op in ops for name in names_of(op, llvm)})


@cache
def ops_called(name: str, llvm: int) -> list[tuple[Op, Intrinsic]]:
    """The legal ops that an intrinsic may spell, going by its name alone."""
    candidates = _families_of(Backend.for_intrinsic(name)).values()
    spelled = (_intrinsics_of(family, llvm) for family in candidates)
    stems = (name[: dot.start()] for dot in re.finditer(r"\.|$", name))
    return [pair for table, stem in product(spelled, stems) for pair in table.get(stem, ())]


@cache
def _intrinsics_of(family: Family, llvm: int) -> dict[str, list[tuple[Op, Intrinsic]]]:
    found: dict[str, list[tuple[Op, Intrinsic]]] = {}
    for op in () if family.cls.is_ordinary_ir else family.ops:
        if intrinsic := op.intrinsic(llvm):
            found.setdefault(intrinsic.name, []).append((op, intrinsic))
    return found


def names_of(op: Op, llvm: int) -> list[str]:
    """Those of its builtin and its intrinsic, former ones too."""
    builtin, intrinsic = op.builtin(llvm), op.intrinsic(llvm)
    names = [*([builtin.name, builtin.formerly] if builtin else [])]
    return [*filter(None, names), *([intrinsic.name, intrinsic.mangled] if intrinsic else [])]


def _stem(name: str) -> list[str]:
    return re.findall(r"[^._]+", name)[:3]
