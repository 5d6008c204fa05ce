"""The intrinsics for an atom with a scope. The IR's atomicrmw is in `memory_access.py`."""

from collections.abc import Iterator
from typing import ClassVar

from difftest.backends.nvptx.availability import since
from difftest.backends.nvptx.families.consistency import CLUSTERS
from difftest.backends.nvptx.families.generations import ANYWHERE
from difftest.backends.nvptx.op import PtxOp
from difftest.backends.nvptx.targets import PtxTarget
from difftest.model.availability import Requirement
from difftest.model.op import axis, family, option, rule
from difftest.model.operands import (
    BFLOAT,
    DOUBLE,
    FLOAT,
    HALF,
    I16,
    I32,
    I64,
    Address,
    Operand,
    Register,
    Space,
)
from difftest.model.spelling import Intrinsic, dots
from difftest.model.words import either

_SCALARS = {
    **dict.fromkeys(["s32", "u32", "b32"], I32),
    **dict.fromkeys(["s64", "u64", "b64"], I64),
    "b16": I16,
    "f32": FLOAT,
    "f64": DOUBLE,
    "f16": HALF,
    "bf16": BFLOAT,
}
_TYPES = {
    "add": ("s32", "u32", "u64", "f32", "f64", "f16", "bf16"),
    **dict.fromkeys(["min", "max"], ("s32", "u32", "s64", "u64")),
    **dict.fromkeys(["inc", "dec"], ("u32",)),
    **dict.fromkeys(["and", "or", "xor", "exch"], ("b32", "b64")),
    "cas": ("b16", "b32", "b64"),
}
_UNSPELLED = {("add", "u32"), *((op, type) for op in ("min", "max") for type in ("u32", "u64"))}
"""The IR's integers have no sign, and the names give none."""


@family("atom-scoped", section="atom")
class ScopedAtom(PtxOp):
    """Update memory atomically, as the threads of a scope see it."""

    folds_offsets_since: ClassVar = 21
    is_always_sampled: ClassVar = True
    shares_targets: ClassVar = True
    implied_modifiers: ClassVar = frozenset({"gpu", "global"})
    """A global address is also a generic one."""

    op: str = axis(*_TYPES)
    type: str = axis(*_SCALARS)
    scope: str = axis("cta", "sys", "gpu", "cluster")
    space: Space = option(Space.GENERIC, Space.GLOBAL, Space.SHARED)

    @rule
    def type_for_operation(self) -> str | None:
        """Each operation has its own types."""
        if self.type not in _TYPES[self.op]:
            return f"atom.{self.op} takes {either(_TYPES[self.op])}"
        return None

    def requirements(self) -> Iterator[Requirement]:
        yield Requirement("atom with a scope", ANYWHERE)
        if self.type in ("b16", "f16"):
            yield Requirement(f"an atom of {self.type}", since("sm_70", ptx=63))
        if self.type == "bf16":
            yield Requirement("an atom of bf16", since("sm_90", ptx=78))
        if self.scope == "cluster":
            yield Requirement("the scope cluster", CLUSTERS)

    def mnemonic(self, target: PtxTarget) -> str:
        noftz = self.type in ("f16", "bf16") and "noftz"
        scope = self.scope != "gpu" and self.scope
        space = None if scope and self.space is Space.GLOBAL else self.space.modifier
        return dots("atom", scope, space, self.op, noftz, self.type)

    def operands(self) -> list[Operand]:
        type = _SCALARS[self.type]
        sources = (Register(name, type) for name in ("bc" if self.op == "cas" else "b"))
        return [Register("d", type, is_result=True), Address("p", self.space), *sources]

    def intrinsic(self, llvm: int) -> Intrinsic | None:
        """Later releases read these calls as an atomicrmw or a cmpxchg."""
        type = _SCALARS[self.type]
        if self.violations() or (self.op, self.type) in _UNSPELLED:
            return None
        if self.scope == "gpu" and self.op in ("inc", "dec") and llvm <= 20:
            return Intrinsic(f"llvm.nvvm.atomic.load.{self.op}.32", self.space)
        if self.scope not in ("cta", "sys") or llvm > 22:
            return None
        name = f"llvm.nvvm.atomic.{self.op}.gen.{'f' if type.float_bits else 'i'}.{self.scope}"
        return Intrinsic(name, (type, self.space))
