"""PTX ISA, "tensormap.replace"."""

from collections.abc import Iterator
from enum import StrEnum
from typing import NamedTuple

from difftest.backends.nvptx.availability import since
from difftest.backends.nvptx.families.generations import BLACKWELL, BLACKWELL_FAMILIES
from difftest.backends.nvptx.op import PtxOp
from difftest.backends.nvptx.targets import PtxTarget
from difftest.model.availability import Requirement
from difftest.model.dialect import LOWERINGS, MlirOp, enum
from difftest.model.op import PipelineStep, axis, family, option, rule
from difftest.model.operands import (
    I32,
    I64,
    VARIABLE_SPACES,
    Address,
    Immediate,
    Operand,
    Register,
    Scalar,
    Space,
)
from difftest.model.spelling import Intrinsic, dots


class Field(StrEnum):
    GLOBAL_ADDRESS = "global_address"
    RANK = "rank"
    BOX_DIM = "box_dim"
    GLOBAL_DIM = "global_dim"
    GLOBAL_STRIDE = "global_stride"
    ELEMENT_STRIDE = "element_stride"
    ELEMTYPE = "elemtype"
    INTERLEAVE_LAYOUT = "interleave_layout"
    SWIZZLE_MODE = "swizzle_mode"
    SWIZZLE_ATOMICITY = "swizzle_atomicity"
    FILL_MODE = "fill_mode"


PER_DIMENSION = (Field.BOX_DIM, Field.GLOBAL_DIM, Field.GLOBAL_STRIDE, Field.ELEMENT_STRIDE)
ORDINALS = range(5)


class Choice(NamedTuple):
    """One value of an enumerated field."""

    meaning: str
    """In the words of the ISA's table, which LLVM prints beside the constant."""
    mlir: str


def _sizes(noun: str, *sizes: int) -> list[Choice]:
    return [Choice(f"{size}B {noun}".strip(), f"b{size}") for size in sizes]


ELEMENT_TYPES = (
    *("u8", "u16", "u32", "s32", "u64", "s64", "f16", "f32", "f32.ftz", "f64", "bf16"),
    *("tf32", "tf32.ftz", "b4x16", "b4x16_p64", "b6x16_p32"),
)
CHOICES = {
    Field.ELEMTYPE: [Choice(type, type) for type in ELEMENT_TYPES],
    Field.INTERLEAVE_LAYOUT: [
        Choice("No interleave", "no_interleave"),
        *_sizes("interleave", 16, 32),
    ],
    Field.SWIZZLE_MODE: [
        Choice("No swizzling", "no_swizzling"),
        *_sizes("swizzling", 32, 64, 128, 96),
    ],
    Field.SWIZZLE_ATOMICITY: [
        *_sizes("", 16, 32),
        Choice("32B + 8B flip", "b32_flip_b8"),
        *_sizes("", 64),
    ],
    Field.FILL_MODE: [Choice("Zero fill", "zero"), Choice("OOB-NaN fill", "oob_nan")],
}
"""The fields that take a constant, and their values in order."""

SUB_BYTE_TYPES = since("sm_100a", "sm_101a", "sm_120a", ptx=87) | BLACKWELL_FAMILIES


@family("tensormap", groups=["tensormap"], section="tensormap.replace")
class TensormapReplace(PtxOp):
    """Replace one field of a tensor map."""

    pipeline_step = PipelineStep.DESCRIBE

    field: Field = axis(*Field)
    ord: int | None = option(None, *ORDINALS, 5, -1)
    value: int | None = option(None, *range(16), 16, -1)
    space: Space = option(Space.GLOBAL, *(s for s in VARIABLE_SPACES if s is not Space.GLOBAL))

    @rule
    def ordinal(self) -> str | None:
        """A field that each dimension has takes an ordinal from 0 to 4, and no other does."""
        return self._outside("ordinal", self.ord, ORDINALS if self.field in PER_DIMENSION else None)

    @rule
    def constant(self) -> str | None:
        """An enumerated field takes one of its constants, and the others a register."""
        return self._outside("constant", self.value, self._choices)

    @rule
    def state_space(self) -> str | None:
        """The map is in global memory, or in the CTA's shared memory."""
        if self.space not in (Space.GLOBAL, Space.SHARED, Space.GENERIC):
            return f"tensormap.replace cannot reach {self.space} memory"
        return None

    def _outside(self, noun: str, value: int | None, allowed: range | None) -> str | None:
        if allowed is None:
            return None if value is None else f"{self.field} takes no {noun}"
        if value is None:
            return f"{self.field} needs its {noun}"
        if value not in allowed:
            bound = "at least 0" if value < 0 else f"at most {allowed[-1]}"
            return f"the {noun} of {self.field} is {bound}"
        return None

    @property
    def _choices(self) -> range | None:
        return range(len(CHOICES[self.field])) if self.field in CHOICES else None

    @property
    def choice(self) -> Choice | None:
        if self.value is None or self.value not in (self._choices or ()):
            return None
        return CHOICES[self.field][self.value]

    def requirements(self) -> Iterator[Requirement]:
        yield Requirement("tensormap.replace", since("sm_90a", ptx=83) | BLACKWELL)
        if self.field is Field.SWIZZLE_ATOMICITY:
            yield Requirement(".swizzle_atomicity", BLACKWELL)
        meaning = self.choice.meaning if self.choice else ""
        if meaning in ELEMENT_TYPES[13:]:
            yield Requirement(f"the element type {meaning}", SUB_BYTE_TYPES)
        if meaning == "96B swizzling":
            yield Requirement("96B swizzling", since("sm_103a", "sm_107a", ptx=88))

    @property
    def type(self) -> Scalar:
        return I64 if self.field in (Field.GLOBAL_ADDRESS, Field.GLOBAL_STRIDE) else I32

    def mnemonic(self, target: PtxTarget) -> str:
        space = "shared::cta" if self.space is Space.SHARED else self.space.modifier
        return dots("tensormap.replace.tile", self.field, space, f"b1024.b{self.type.bits}")

    def operands(self) -> Iterator[Operand]:
        yield Address("map", self.space, holds_data=False)
        if self.ord is not None:
            yield Immediate("ord", self.ord, ORDINALS)
        if self.value is None or self.field not in CHOICES:
            yield Register("new", self.type)
        if self.value is not None:
            yield Immediate("value", self.value, self._choices or range(0), self.type)

    def intrinsic(self, llvm: int) -> Intrinsic | None:
        has_ordinal, has_constant = self.ord is not None, self.value is not None
        if (has_ordinal, has_constant) != (self.field in PER_DIMENSION, self.field in CHOICES):
            return None
        name = f"llvm.nvvm.tensormap.replace.{self.field.replace('_', '.')}"
        # It is overloaded on any pointer, but documented only for global and shared ones.
        first = None if self.space is Space.GENERIC else 22
        return Intrinsic(name, self.space, first)

    def mlir(self, llvm: int) -> MlirOp | None:
        """A constant is an attribute, which has names only for the values that exist."""
        choice = self.choice
        if self.value is not None and not choice:
            return None
        map, *new = self.signature().inputs
        return MlirOp(
            "nvvm.tensormap.replace",
            {"map": [map], "new": new},
            {
                "field": enum("tensormap_field", self.field),
                "ord": None if self.ord is None else f"{self.ord} : i32",
                "new_value_attr": enum(f"tensormap_{self.field}", choice and choice.mlir),
            },
            syntax="field = {field:bare}|[{ord:bare}]|, new_value = |{new}|{new_value_attr}"
            "| in {map} : {map:type}|, {new:type}",
            since=23,
            offered=() if self.space is Space.GENERIC else LOWERINGS,
            notes={"value": f"{self.field}={choice.meaning}"} if choice else {},
        )
