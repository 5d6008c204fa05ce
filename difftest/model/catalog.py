"""Every family, and looking ops up by name."""

from collections.abc import Iterable
from fnmatch import fnmatchcase
from functools import cache
from importlib import import_module
from pkgutil import iter_modules

from difftest.errors import unknown
from difftest.model import nvptx
from difftest.model.family import DECLARED, Family
from difftest.model.op import Op


@cache
def families() -> dict[str, Family]:
    """All families by name. A module in `model/nvptx` adds its own just by being there."""
    for module in iter_modules(nvptx.__path__, f"{nvptx.__name__}."):
        import_module(module.name)
    return dict(sorted(DECLARED.items()))


def groups() -> dict[str, list[Family]]:
    found: dict[str, list[Family]] = {}
    for family in families().values():
        for group in ("all", *family.groups):
            found.setdefault(group, []).append(family)
    return found


def select_families(patterns: Iterable[str]) -> list[Family]:
    """The families that match any of these names, globs and groups."""
    known = families()
    chosen: set[Family] = set()
    for pattern in patterns:
        matches = groups().get(pattern) or [f for n, f in known.items() if fnmatchcase(n, pattern)]
        if not matches:
            raise unknown("family", pattern, [*known, *groups()])
        chosen.update(matches)
    return [family for family in known.values() if family in chosen]


def family_named(name: str) -> Family:
    if name not in families():
        raise unknown("family", name, families())
    return families()[name]


def parse_op(text: str) -> Op:
    name, _, settings = text.partition(":")
    return family_named(name).parse(settings)


def op_for_intrinsic(name: str, llvm: int) -> Op:
    """The simplest op that `name` spells, with or without its `llvm.nvvm.` and its overload."""
    name = name.removeprefix("@")
    wanted = name if name.startswith("llvm.") else f"llvm.nvvm.{name}"
    legal: dict[str, Op] = {}
    for family in families().values():
        for op in family.ops:
            for spelled in _names(op, llvm):
                if spelled == wanted:
                    return op
                legal[spelled] = op
    nearest = unknown("intrinsic", wanted, legal)
    opcode = wanted.split(".")[2:3]
    for family in families().values():
        if any(spelled.split(".")[2:3] == opcode for spelled in _names(family.ops[0], llvm)):
            for op in family.near_misses:
                if wanted in _names(op, llvm):
                    return op
    raise nearest


def _names(op: Op, llvm: int) -> tuple[str, ...]:
    intrinsic = op.intrinsic(llvm)
    return (intrinsic.name, intrinsic.mangled) if intrinsic else ()
