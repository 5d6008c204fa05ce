"""What the conversions to and from small floats share: element types, names and selectors."""

from __future__ import annotations

import dataclasses
from abc import abstractmethod
from collections.abc import Iterator
from enum import StrEnum

from difftest.backends.amdgpu.availability import EVERY_GFX, Processors, on
from difftest.backends.amdgpu.families.types import BFLOAT, BOOL, FLOAT, HALF, INT, UINT, vec
from difftest.backends.amdgpu.op import GfxOp, out_of_range
from difftest.backends.amdgpu.targets import Isa
from difftest.model.availability import Requirement
from difftest.model.op import axis, rule
from difftest.model.operands import Immediate, Scalar
from difftest.model.spelling import OLDEST_LLVM, Builtin, Intrinsic


class Element(StrEnum):
    FP8 = "fp8"
    BF8 = "bf8"
    E5M3 = "e5m3"
    FP6 = "fp6"
    BF6 = "bf6"
    FP4 = "fp4"
    F32 = "f32"
    F16 = "f16"
    BF16 = "bf16"

    @property
    def bits(self) -> int:
        return 8 if self is Element.E5M3 else int(self.lstrip("bfp"))

    @property
    def in_mnemonic(self) -> str:
        """The instructions on e5m3 are those on fp8, with the clamp bit set."""
        return Element.FP8 if self is Element.E5M3 else self

    def packed(self, count: int) -> Scalar:
        """The type that holds so many. Small floats are packed into words."""
        floats = {Element.F32: FLOAT, Element.F16: HALF, Element.BF16: BFLOAT}
        if self in floats:
            return vec(count, floats[self])
        return vec(-(-count * self.bits // 32), UINT)


SMALL = tuple(element for element in Element if element.bits <= 8)
WIDE = tuple(element for element in Element if element.bits > 8)
SELECTORS = (0, 1, 2, 3, 4, -1)

WITH_FP8 = on(Isa.CDNA3, Isa.CDNA4, Isa.RDNA4, Isa.CDNA5)
WITH_BYTE_SEL = on(Isa.RDNA4, Isa.CDNA5)
"""Those whose assembly names a byte with `byte_sel`."""
CDNA4 = on(Isa.CDNA4)
CDNA5 = on(Isa.CDNA5)
_SINCE = {WITH_FP8: OLDEST_LLVM, CDNA4: 20, CDNA5: 22}


@dataclasses.dataclass(frozen=True, kw_only=True)
class Conversion(GfxOp):
    """Convert `count` elements in each lane from `src` to `dst`."""

    src: Element = axis(*Element)
    dst: Element = axis(*Element)
    count: int = axis(1, 2, 8, 16, 32)

    @property
    @abstractmethod
    def processors(self) -> Processors | None:
        """Those that have the instruction, unless none has."""

    @property
    @abstractmethod
    def prefix(self) -> str:
        """The part of its mnemonic between `v_cvt_` and the types."""

    @abstractmethod
    def selectors(self) -> dict[str, int]:
        """For each axis that selects, the number of things that it selects from."""

    @rule
    def form(self) -> str | None:
        """Some generation has an instruction for these types, in this number."""
        return None if self.processors else "no generation has this conversion"

    @rule
    def immediate(self) -> str | None:
        """A selector is within its field."""
        return out_of_range(self._name, (x for x in self.immediates() if x.type != BOOL))

    @rule
    def selection(self) -> str | None:
        """Only what fills part of a word is selected, and a word has two halves."""
        for name, choices in self.selectors().items():
            if choices <= 2 and getattr(self, name) not in range(choices):
                return "a word has two halves" if choices == 2 else "there is no part to select"
        return None

    def immediates(self) -> Iterator[Immediate]:
        for name, choices in self.selectors().items():
            if choices > 1:
                type = BOOL if choices == 2 else INT
                yield Immediate(name, getattr(self, name), range(choices), type)

    def requirements(self) -> Iterator[Requirement]:
        feature = self.opcode + " with e5m3" * self.is_e5m3
        yield Requirement(feature, self.processors or EVERY_GFX)

    def builtin(self, llvm: int) -> Builtin | None:
        return Builtin(f"__builtin_amdgcn_{self._name}", since) if (since := self._since) else None

    def intrinsic(self, llvm: int) -> Intrinsic | None:
        name = f"llvm.amdgcn.{self._name.replace('_', '.')}"
        return Intrinsic(name, since=since) if (since := self._since) else None

    @property
    def opcode(self) -> str:
        return f"v_cvt_{self.prefix}{self.dst.in_mnemonic}_{self.src.in_mnemonic}"

    @property
    def is_e5m3(self) -> bool:
        return Element.E5M3 in (self.src, self.dst)

    @property
    def packing(self) -> str:
        return {1: "", 2: "pk_"}.get(self.count, f"pk{self.count}_")

    def parts(self, element: Element) -> int:
        """How many times its elements of that type fit into a word, or else one."""
        return max(1, 32 // (self.count * element.bits))

    @property
    def _name(self) -> str:
        return self.opcode.removeprefix("v_") + "_e5m3" * self.is_e5m3

    @property
    def _since(self) -> int | None:
        """None if no call can say it, right or wrong."""
        return _SINCE[self.processors] if self.processors and not self.selection() else None


def op_sel(*bits: int) -> str | None:
    """Unlike `bit_list`, it keeps a value that is no bit, for the assembler to refuse."""
    return f"op_sel:[{','.join(map(str, bits))}]" if any(bits) else None
