"""The base class of NVPTX's ops."""

import dataclasses
from collections.abc import Mapping
from fnmatch import fnmatchcase
from typing import ClassVar

from difftest.backends.nvptx.backend import NVPTX
from difftest.backends.nvptx.disputes import DISPUTES
from difftest.backends.nvptx.nvvm import derived
from difftest.backends.nvptx.targets import PtxTarget
from difftest.model.adapters import Recast
from difftest.model.case import Case
from difftest.model.dialect import MlirOp
from difftest.model.op import Dispute, Op
from difftest.model.operands import I1
from difftest.model.spelling import OLDEST_LLVM, Builtin, Intrinsic
from difftest.model.target import Backend


@dataclasses.dataclass(frozen=True, kw_only=True)
class PtxOp(Op):
    """Its `operands` are those of its instruction."""

    backend: ClassVar[Backend] = NVPTX
    disputes: ClassVar[tuple[Dispute, ...]] = DISPUTES
    wraps_operands: ClassVar[bool] = False
    """Whether llc prints each operand on a line of its own."""
    modifier_lists: ClassVar[tuple[frozenset[str], ...]] = ()
    """The sets of modifiers whose order carries meaning. Releases differ in that of the rest."""
    implied_modifiers: ClassVar[frozenset[str]] = frozenset()
    """Those that the ISA assumes if they are left out."""
    synonyms: ClassVar[tuple[tuple[str, ...], ...]] = ()
    """Modifiers of which llc may print any, as `b32` and `u32` are for a load."""
    shares_targets: ClassVar[bool] = False
    """Whether its family has so many like ops that a sweep tries each on a part of the targets."""
    tests_short_pointers: ClassVar[bool] = False
    """Whether its lit tests also run with 32-bit pointers. `check` tries them on every op."""

    folds_offsets_since: ClassVar[int] = OLDEST_LLVM
    """Before this release, llc adds an offset to the address with an instruction of its own."""
    builtins: ClassVar[Mapping[int, str]] = {}
    """The builtins that clang has of it: by release, globs for their names after `__nvvm_`, with
    spaces between. The first that matches counts, but no builtin is older than its intrinsic."""

    def builtin(self, llvm: int) -> Builtin | None:
        """clang keeps a builtin's name when LLVM renames the intrinsic."""
        return self.builtin_for(self.intrinsic(OLDEST_LLVM)) if self.builtins else None

    def builtin_for(self, called: Intrinsic | None, ending: str = "") -> Builtin | None:
        """`__nvvm_a_b` for `llvm.nvvm.a.b`. C converts its arguments without being asked."""
        if called is None:
            return None
        stem = called.name.removeprefix("llvm.nvvm.").replace(".", "_") + ending
        releases = (
            max(release, called.since or release)
            for release, globs in self.builtins.items()
            if any(fnmatchcase(stem, glob) for glob in globs.split())
        )
        passed = called.arguments and tuple(
            x.register if isinstance(x, Recast) else x for x in called.arguments
        )
        return Builtin(f"__nvvm_{stem}", next(releases, None), passed)

    def mlir(self, llvm: int) -> MlirOp | None:
        return derived(self, llvm)

    def nvvm(self, name: str, since: int = OLDEST_LLVM, *, first: str = "") -> Intrinsic:
        """An intrinsic with the instruction's operands, and an i1 for each predicate.

        `first` names an input that it takes before the others.
        """
        signature = self.signature()
        flags = {x.name: Recast(x.word, I1) for x in signature.predicates}
        inputs = sorted(signature.arguments, key=lambda x: x.name != first)
        return Intrinsic(
            f"llvm.nvvm.{name}",
            since=since,
            arguments=tuple(flags.get(x.name, x) for x in inputs),
            results=tuple(flags.get(x.name, x) for x in signature.results),
        )


def ptx_op(op: Op) -> PtxOp:
    assert isinstance(op, PtxOp), f"{op} is not NVPTX's"
    return op


def ptx_target(case: Case) -> PtxTarget:
    assert isinstance(case.target, PtxTarget)
    return case.target
