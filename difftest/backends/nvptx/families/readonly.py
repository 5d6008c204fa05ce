"""The intrinsics that load data which no thread changes: ldu, and ld.global.nc."""

from collections.abc import Iterator
from typing import ClassVar

from difftest.backends.nvptx.availability import since
from difftest.backends.nvptx.families.generations import ANYWHERE
from difftest.backends.nvptx.op import PtxOp
from difftest.backends.nvptx.targets import PtxTarget
from difftest.model.adapters import Bundle
from difftest.model.availability import Requirement
from difftest.model.op import axis, family, option, rule
from difftest.model.operands import (
    DOUBLE,
    FLOAT,
    HALF,
    I16,
    I32,
    I64,
    Address,
    Immediate,
    Operand,
    Register,
    Space,
    vector,
)
from difftest.model.spelling import Intrinsic, dots

_SCALARS = {x.mangled: x for x in (I32, I16, I64, FLOAT, HALF, DOUBLE, Space.GENERIC.pointer)}


@family("ld-readonly", section="ldu")
class ReadOnlyLoad(PtxOp):
    """Load read-only data. With ldu, all lanes have the same address."""

    shares_targets: ClassVar = True
    synonyms: ClassVar = tuple(tuple(f"{kind}{bits}" for kind in "buf") for bits in (16, 32, 64))

    form: str = axis("ldu", "ldg")
    type: str = axis(*_SCALARS)
    length: int = option(1, 2, 4)
    space: Space = option(Space.GLOBAL, Space.GENERIC)

    @rule
    def width(self) -> str | None:
        """A vector has at most 128 bits."""
        is_wide = self.form == "ldu" and self.size > 16
        return "ldu loads at most 128 bits" if is_wide else None

    @property
    def size(self) -> int:
        return self.length * _SCALARS[self.type].size

    def requirements(self) -> Iterator[Requirement]:
        yield Requirement(self.form, ANYWHERE)
        if self.form == "ldg" and self.size > 16:
            yield Requirement("a load of 256 bits", since("sm_100", ptx=88))

    def mnemonic(self, target: PtxTarget) -> str:
        head = "ldu.global" if self.form == "ldu" else "ld.global.nc"
        return dots(head, self.length > 1 and f"v{self.length}", f"b{_SCALARS[self.type].bits}")

    def operands(self) -> list[Operand]:
        type, address = _SCALARS[self.type], Address("p", self.space, holds_data=False)
        if self.length == 1:
            return [Register("d", type, is_result=True), address]
        return [vector("d", self.length, type, is_result=True), address]

    def intrinsic(self, llvm: int) -> Intrinsic | None:
        """LLVM 20 reads ldg as an ordinary load. Narrow elements may be loaded in pairs."""
        type, signature = _SCALARS[self.type], self.signature()
        is_packed = type.bits < (64 if llvm >= 21 else 32)
        is_reshaped = self.size > 16 or (self.length > 1 and (is_packed or type.space))
        if is_reshaped or (self.form == "ldg" and llvm > 19):
            return None
        result = Bundle("d", signature.results) if self.length > 1 else signature.results[0]
        kind = "p" if type.space else "f" if type.float_bits else "i"
        alignment = Immediate("", self.size, range(self.size, self.size + 1))
        return Intrinsic(
            f"llvm.nvvm.{self.form}.global.{kind}",
            (result.type, self.space),
            arguments=(*signature.bases, alignment),
            results=(result,),
        )
