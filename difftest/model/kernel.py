"""An op of one of MLIR's higher dialects, which is tested in a whole kernel."""

from __future__ import annotations

import dataclasses
from abc import abstractmethod
from typing import Any, ClassVar

from difftest.model.dialect import MlirOp
from difftest.model.op import Op, option
from difftest.model.operands import Operand
from difftest.model.route import Via
from difftest.model.spelling import OLDEST_LLVM
from difftest.model.target import Backend, Target

KERNELS = "mlir-kernels"
"""The group of all such families."""
CANONICALIZE = "canonicalize"
_BEFORE = (
    "gpu-kernel-outlining",
    "convert-vector-to-scf",
    "expand-strided-metadata",
    "lower-affine",
    "convert-scf-to-cf",
)
_AFTER = ("convert-vector-to-llvm", "convert-to-llvm", "reconcile-unrealized-casts")


def conversions(target: Target) -> list[str]:
    """The options of mlir-opt that take a kernel to what mlir-translate reads."""
    return [f"-{name}" for name in (*_BEFORE, *Backend.of(target).mlir_passes(target), *_AFTER)]


@dataclasses.dataclass(frozen=True, kw_only=True)
class KernelOp(Op):
    """It has no one instruction. Only its legal forms are tried, and only by running them."""

    manual = "MLIR's documentation"
    conversion: ClassVar[str]
    """The pass that lowers it."""

    canonical: bool = option(False, True)
    """Whether the kernel is canonicalized first."""

    @property
    @abstractmethod
    def name(self) -> str:
        """That of the MLIR op."""

    @abstractmethod
    def module(self, target: Target, llvm: int, seed: int) -> str:
        """Its kernel, as release `llvm` spells it."""

    def since(self, target: Any) -> int:
        """The first release that has this form of it, and lowers that for the target."""
        return OLDEST_LLVM

    def rewrites(self, target: Any) -> list[str]:
        """The passes that must expand it before it can be converted."""
        return []

    def passes(self, target: Target) -> list[str]:
        """As options of mlir-opt."""
        first = [*[CANONICALIZE] * self.canonical, *self.rewrites(target)]
        return [*(f"-{name}" for name in first), *conversions(target)]

    def mlir(self, llvm: int) -> MlirOp:
        """It only names the op, and tells its forms apart."""
        return MlirOp(self.name, {}, {"form": str(self)}, offered=(Via.TRANSLATE,))

    def mnemonic(self, target: Any) -> str:
        return self.name

    def operands(self) -> tuple[Operand, ...]:
        return ()

    @property
    def has_instruction(self) -> bool:
        return False
