"""Asynchronous operations on a box of a tensor. PTX ISA, "Tensor copy"."""

from collections.abc import Iterator
from dataclasses import dataclass
from enum import StrEnum
from typing import ClassVar

from difftest.backends.nvptx.availability import since
from difftest.backends.nvptx.families.asynchronous import (
    HINT_SYNTAX,
    MASK_SYNTAX,
    MBARRIER,
    Asynchronous,
    Hinted,
    L2Prefetch,
    Load,
    PriorityChange,
    choice,
    given,
    pointer,
)
from difftest.backends.nvptx.families.generations import DATACENTER_BLACKWELL, HOPPER, RUBIN
from difftest.backends.nvptx.targets import PtxTarget
from difftest.model.availability import Requirement
from difftest.model.dialect import INLINE, LOWERINGS, MlirOp, enum, syntax_for
from difftest.model.op import PipelineStep, axis, family, option, rule
from difftest.model.operands import (
    I16,
    I32,
    Address,
    Argument,
    Immediate,
    Operand,
    Place,
    Register,
    Space,
    Vector,
    flag,
    flatten,
    vector,
)
from difftest.model.spelling import Intrinsic, dots
from difftest.model.words import either

MAP = Register("map", Space.GENERIC.pointer)
SOURCE = Address("src", Space.SHARED)
BOX_SYNTAX = "box[{box}]| im2col[{offsets}]|"
_PREDICATE = " predicate = {predicate}|"
_MODE = " mode = {mode:bare}|"
_LOAD_PROPERTIES = _MODE + " cta_only = {isCTAOnly}| group = {group:bare}|"
_REDUCTION = ", reduction = {redKind:bare}|"
_WRITE_TYPES = " : {map:type}, {src:type}"


class Mode(StrEnum):
    TILE = "tile"
    IM2COL = "im2col"
    IM2COL_W = "im2col_w"
    IM2COL_W_128 = "im2col_w_128"
    GATHER4 = "gather4"
    SCATTER4 = "scatter4"

    @property
    def is_four_rows(self) -> bool:
        return self in (Mode.GATHER4, Mode.SCATTER4)

    @property
    def dims(self) -> range:
        return range(2, 3) if self.is_four_rows else range(1 if self is Mode.TILE else 3, 6)

    @property
    def words(self) -> list[str]:
        """`im2col::w` in PTX, and `im2col.w` in LLVM."""
        return ["tile", self] if self.is_four_rows else self.split("_")


LOAD_MODES = (Mode.TILE, Mode.IM2COL, Mode.IM2COL_W, Mode.IM2COL_W_128, Mode.GATHER4)
STORE_MODES = (Mode.TILE, Mode.IM2COL, Mode.IM2COL_W, Mode.SCATTER4)


class Override(StrEnum):
    """What the instruction gives in place of the tensor map's."""

    ADDRESS = "address"
    EXTENT = "extent"
    """The address, the dimensions, and the strides if there are any."""


@dataclass(frozen=True, kw_only=True)
class TensorOp(Asynchronous):
    modes: ClassVar[tuple[Mode, ...]] = LOAD_MODES
    is_store: ClassVar[bool] = False

    dim: int = axis(1, 2, 3, 4, 5, 6)
    mode: Mode = option(*Mode)
    override: Override | None = option(None, *Override)

    @rule
    def access_mode(self) -> str | None:
        """The mode is one that the ISA lists for the instruction."""
        if self.mode not in self.modes:
            return f"{self.family.name} has the modes {either(self.modes)}, not {self.mode}"
        return None

    @rule
    def rank(self) -> str | None:
        """A tensor has up to five dimensions: two for four rows, and at least three for im2col."""
        if self.dim not in self.mode.dims:
            return f"{self.mode} needs {either(self.mode.dims)} dimensions, not {self.dim}"
        return None

    @rule
    def override_mode(self) -> str | None:
        """Dimensions and strides can be overridden only in tile mode."""
        if self.override is Override.EXTENT and self.mode is not Mode.TILE:
            return f"{self.mode} cannot override dimensions"
        return None

    def requirements(self) -> Iterator[Requirement]:
        yield Requirement("cp.async.bulk.tensor", HOPPER)
        yield from self.mode_requirements()
        if self.override:
            yield Requirement("an override", RUBIN)

    def mode_requirements(self) -> Iterator[Requirement]:
        if self.mode not in (Mode.TILE, Mode.IM2COL):
            is_new = self.is_store and self.mode is Mode.IM2COL_W
            yield Requirement(f".{self.mode_modifier}", RUBIN if is_new else DATACENTER_BLACKWELL)

    @property
    def mode_modifier(self) -> str:
        modifier = "::".join(self.mode.words)
        return modifier.replace("im2col", "im2col_no_offs") if self.is_store else modifier

    @property
    def _overridden(self) -> list[str]:
        if self.override is Override.EXTENT:
            return ["dim", "stride"] if self.dim > 1 else ["dim"]
        return []

    @property
    def override_modifiers(self) -> str | None:
        extent = "_".join(["override::global", *self._overridden]) if self._overridden else None
        return self.override and dots("override::global_address", extent)

    @property
    def place(self) -> Place:
        parts: list[Register | Vector] = [MAP]
        if self.override:
            parts.append(Register("address", Space.GLOBAL.pointer))
        if "dim" in self._overridden:
            parts.append(vector("size", self.dim, I16))
        if "stride" in self._overridden:
            parts += [vector("stride", self.dim - 1, I32), Register("upper", I16)]
        return Place("box", (*parts, vector("x", 5 if self.mode.is_four_rows else self.dim, I32)))

    @property
    def im2col_operands(self) -> list[Vector]:
        """An offset for each spatial dimension; or else the halo and the offset along W."""
        if self.is_store or not self.mode.startswith("im2col"):
            return []
        return [vector("offset", max(1, self.dim - 2) if self.mode is Mode.IM2COL else 2, I16)]

    @property
    def box_arguments(self) -> Iterator[Argument]:
        return flatten([self.place, *self.im2col_operands])

    @property
    def name_tail(self) -> str:
        override = self.override and dots("override.addr", *self._overridden)
        return dots(*self.mode.words, override, f"{self.dim}d")

    @property
    def first_release(self) -> int:
        if self.override or (self.is_store and self.mode is Mode.IM2COL_W):
            return 24
        return 20 if self.mode in (Mode.TILE, Mode.IM2COL) else 22

    @property
    def mlir_box(self) -> dict[str, tuple[Register, ...]]:
        *_, box = self.place.parts
        assert isinstance(box, Vector)
        return {"box": box.registers}

    @property
    def mlir_offsets(self) -> dict[str, list[Register]]:
        return {"offsets": [x for offsets in self.im2col_operands for x in offsets.registers]}

    def mlir_mode(self, llvm: int) -> dict[str, str | None] | None:
        """Before 22 there is no such attribute: a load with offsets is in im2col mode."""
        if self.mode not in (STORE_MODES if self.is_store else LOAD_MODES):
            return None
        if llvm < 22:
            return {} if self.mode in (Mode.TILE, Mode.IM2COL) else None
        if self.is_store and self.mode is Mode.IM2COL_W and llvm < 24:
            return None
        kind = "tma_store_mode" if self.is_store else "tma_load_mode"
        return {"mode": enum(kind, self.mode is not Mode.TILE and "_".join(self.mode.words))}


@family("tma-load", groups=["tma"], section="cp.async.bulk.tensor")
class TensorLoad(Load, TensorOp):
    """Copy a box of a tensor from global to shared memory."""

    cta_group: int | None = option(None, 1, 2, 3)

    @rule
    def cta_pair(self) -> str | None:
        """A group has one CTA or two."""
        return "a group has one CTA or two, not 3" if self.cta_group == 3 else None

    @rule
    def override_mask(self) -> str | None:
        """With overridden dimensions, a multicast mask has 32 bits."""
        if self.override is Override.EXTENT and self.multicast == 16:
            return "overriding dimensions needs a multicast mask of 32 bits"
        return None

    def requirements(self) -> Iterator[Requirement]:
        yield from super().requirements()
        if self.cta_group:
            yield Requirement(".cta_group", DATACENTER_BLACKWELL)
        yield from self.load_requirements()

    def mode_requirements(self) -> Iterator[Requirement]:
        if self.mode not in (Mode.GATHER4, Mode.IM2COL_W):
            yield from super().mode_requirements()
        elif self.dst is Space.SHARED:
            yield Requirement(f".{self.mode_modifier} to shared::cta", since("sm_100", ptx=86))
        else:
            availability = since("sm_100a", ptx=86) | since("sm_100f", ptx=88)
            yield Requirement(f".{self.mode_modifier} to shared::cluster", availability)

    def mnemonic(self, target: PtxTarget) -> str:
        return dots(
            *(f"cp.async.bulk.tensor.{self.dim}d", self.direction, self.mode_modifier),
            *(*self.completion, self.hint_modifier, self.override_modifiers),
            self.cta_group and f"cta_group::{self.cta_group}",
        )

    def operands(self) -> list[Operand]:
        return [
            self.destination,
            self.place,
            MBARRIER,
            *self.im2col_operands,
            *self.mask_operands,
            *self.hint_operands,
        ]

    def intrinsic(self, llvm: int) -> Intrinsic | None:
        to_cluster = self.dst is Space.CLUSTER
        first = max(self.first_release, 20 if to_cluster else 22)
        llvm = max(llvm, first)
        is_wide = self.override is Override.EXTENT
        if (
            (not to_cluster and (self.multicast or self.cta_group))
            or (self.cta_group and llvm < 21)
            or ((self.report or self.multicast == 32) and llvm < 24)
            or (is_wide and self.multicast == 16)
        ):
            return None
        arguments = [pointer(self.destination, llvm), MBARRIER.base, *self.box_arguments]
        if to_cluster:
            mask = self.mask._replace(type=I32) if is_wide else self.mask
            arguments += [given(mask, self.multicast), self.policy]
            arguments += [flag("multicast", self.multicast), self.hint_flag]
            group = Immediate("cta_group", self.cta_group or 0, range(3))
            arguments += [group] if llvm >= 21 else []
        else:
            arguments += [self.policy, self.hint_flag]
        arguments += [self.report_flag] if llvm >= 24 else []
        return self._intrinsic(
            dots("cp.async.bulk.tensor.g2s", not to_cluster and "cta", self.name_tail),
            *arguments,
            since=first,
            overload=self.mask.type if to_cluster and llvm >= 24 and not is_wide else None,
        )

    def mlir(self, llvm: int) -> MlirOp | None:
        mode, is_local = self.mlir_mode(llvm), self.dst is Space.SHARED
        if mode is None or self.override or self.report or self.multicast == 32 or self.cta_pair():
            return None
        if llvm < 22 and (is_local or self.cta_group):
            return None
        types = " : {dst:type}, {map:type}"
        head = "{dst}, {map}, {mbar}, " + BOX_SYNTAX + MASK_SYNTAX + HINT_SYNTAX
        head += _PREDICATE
        return MlirOp(
            "nvvm.cp.async.bulk.tensor.shared.cluster.global",
            {
                "dst": [Address("dst", self.dst if llvm >= 22 else Space.SHARED).base],
                "map": [MAP],
                **self.mlir_box,
                "mbar": [MBARRIER.base],
                **self.mlir_offsets,
                "mask": self.mask_operands,
                "policy": self.hint_operands,
                "predicate": [],
            },
            {
                **mode,
                "isCTAOnly": "true" if is_local else None,
                "group": enum("cta_group", self.cta_group and f"cta_{self.cta_group}"),
            },
            syntax=syntax_for(llvm, head + " {rest}|", head + _LOAD_PROPERTIES, types),
            can_guard=not is_local and self.mode in (Mode.TILE, Mode.IM2COL),
            offered=() if is_local and self.cta_group else LOWERINGS if llvm >= 22 else INLINE,
            lists=("offsets",),
            is_segmented=True,
        )


@dataclass(frozen=True, kw_only=True)
class TensorWrite(Hinted, TensorOp):
    is_store: ClassVar[bool] = True
    pipeline_step: ClassVar = PipelineStep.SEND

    def _mnemonic(self, opcode: str, operation: str | None = None) -> str:
        return dots(
            *(f"{opcode}.async.bulk.tensor.{self.dim}d.global.shared::cta", operation),
            *(self.mode_modifier, "bulk_group", self.override_modifiers, self.hint_modifier),
        )

    def operands(self) -> list[Operand]:
        return [self.place, SOURCE, *self.hint_operands]

    def _overriding(self, stem: str, llvm: int, attributes: dict[str, str | None]) -> MlirOp | None:
        mode = self.mlir_mode(max(llvm, 24))
        if mode is None or (self.mode.is_four_rows and self.override is Override.EXTENT):
            return None
        extent: dict[str, list[Argument]] = {"size": [], "stride": [], "upper": []}
        _, address, *parts, _ = self.place.parts
        extent |= {part.name: [*flatten([part])] for part in parts}
        return MlirOp(
            f"nvvm.cp.async.bulk.tensor.{stem}.override",
            {
                "map": [MAP],
                "src": [SOURCE.base],
                "address": [*flatten([address])],
                **self.mlir_box,
                **extent,
                "policy": self.hint_operands,
            },
            attributes | mode,
            syntax="{map}, {src}, {address}, box[{box}]| tensor_size[{size}]"
            "| lower_stride[{stride}]| upper_stride[{upper}]"
            + (HINT_SYNTAX + _REDUCTION + _MODE + _WRITE_TYPES + ", {address:type}"),
            since=24,
            lists=("size", "stride"),
            is_segmented=True,
        )

    def _call(self, verb: str, llvm: int, *flags: Immediate) -> Intrinsic:
        name = f"cp.async.bulk.tensor.{verb}.{self.name_tail}"
        arguments = (SOURCE.base, *self.box_arguments, self.policy, *flags, self.hint_flag)
        return self._intrinsic(name, *arguments, since=self.first_release)


@family("tma-store", groups=["tma"], section="cp.async.bulk.tensor")
class TensorStore(TensorWrite):
    """Copy a box of a tensor from shared to global memory."""

    modes: ClassVar = STORE_MODES

    def mnemonic(self, target: PtxTarget) -> str:
        return self._mnemonic("cp")

    def intrinsic(self, llvm: int) -> Intrinsic:
        return self._call("s2g", llvm)

    def mlir(self, llvm: int) -> MlirOp | None:
        mode, is_old = self.mlir_mode(llvm), llvm < 22
        if self.override:
            return self._overriding("global.shared.cta", llvm, {})
        if mode is None or (is_old and (self.mode is not Mode.TILE or self.cache_hint)):
            return None
        policy = {} if is_old else {"policy": self.hint_operands}
        syntax = "{map}, {src}, " + BOX_SYNTAX + HINT_SYNTAX
        types = _WRITE_TYPES + ", {box:types}|, {predicate:type}" * is_old
        return MlirOp(
            "nvvm.cp.async.bulk.tensor.global.shared.cta",
            {"map": [MAP], "src": [SOURCE.base], **self.mlir_box, **policy, "predicate": []},
            mode,
            syntax=syntax_for(
                llvm, f"{syntax},{_PREDICATE} {{rest}}|", syntax + _PREDICATE + _MODE, types
            ),
            can_guard=self.mode is Mode.TILE and not self.cache_hint,
            offered=INLINE if is_old else LOWERINGS,
            is_segmented=True,
        )


class Reduction(StrEnum):
    ADD = "add"
    MIN = "min"
    MAX = "max"
    INC = "inc"
    DEC = "dec"
    AND = "and"
    OR = "or"
    XOR = "xor"


@family("tma-reduce", groups=["tma"], section="cp.reduce.async.bulk.tensor")
class TensorReduce(TensorWrite):
    """Combine a box in shared memory into a tensor in global memory."""

    modes: ClassVar = (Mode.TILE, Mode.IM2COL, Mode.IM2COL_W)

    op: Reduction = axis(*Reduction)

    def mnemonic(self, target: PtxTarget) -> str:
        return self._mnemonic("cp.reduce", self.op)

    def intrinsic(self, llvm: int) -> Intrinsic:
        if max(llvm, self.first_release) < 24:
            return self._call(f"reduce.{self.op}", llvm)._replace(folds_offsets=False)
        return self._call("reduce", llvm, choice("op", self.op, (*Reduction,)))

    def mlir(self, llvm: int) -> MlirOp | None:
        mode = self.mlir_mode(max(llvm, 22))
        if self.override:
            return self._overriding("reduce", llvm, {"redKind": enum("tma_redux_kind", self.op)})
        if mode is None or (llvm < 22 and self.mode is Mode.SCATTER4):
            return None
        head = "{map}, {src}, " + BOX_SYNTAX + HINT_SYNTAX
        return MlirOp(
            "nvvm.cp.async.bulk.tensor.reduce",
            {"map": [MAP], "src": [SOURCE.base], **self.mlir_box, "policy": self.hint_operands},
            {"redKind": enum("tma_redux_kind", self.op), **mode},
            syntax=syntax_for(llvm, head + " {rest}", head + _REDUCTION + _MODE, _WRITE_TYPES),
            since=20,
            is_segmented=True,
        )


@family("tma-prefetch", groups=["tma"], section="cp.async.bulk.prefetch.tensor")
class TensorPrefetch(L2Prefetch, TensorOp):
    """Bring a box of a tensor into L2."""

    def requirements(self) -> Iterator[Requirement]:
        yield from super().requirements()
        yield from self.priority_requirements()

    def mnemonic(self, target: PtxTarget) -> str:
        return dots(
            *(f"cp.async.bulk.prefetch.tensor.{self.dim}d.L2.global", self.mode_modifier),
            *(self.override_modifiers, self.hint_modifier, self.priority_modifier),
        )

    def operands(self) -> list[Operand]:
        return [self.place, *self.im2col_operands, *self.hint_operands]

    def intrinsic(self, llvm: int) -> Intrinsic:
        return self._intrinsic(
            dots("cp.async.bulk.tensor.prefetch", self.evict and "evict.priority", self.name_tail),
            *(*self.box_arguments, *self.last_arguments),
            since=24 if self.evict else self.first_release,
        )

    def mlir(self, llvm: int) -> MlirOp | None:
        if self.evict or self.override or (mode := self.mlir_mode(llvm)) is None:
            return None
        head = "{map}, " + BOX_SYNTAX + HINT_SYNTAX
        return MlirOp(
            "nvvm.cp.async.bulk.tensor.prefetch",
            {"map": [MAP], **self.mlir_box, **self.mlir_offsets, "policy": self.hint_operands},
            mode,
            syntax=syntax_for(llvm, head + " {rest}|", head + _MODE, " : {map:type}"),
            lists=("offsets",),
            since=20,
            is_segmented=True,
        )


@family("applypriority-tensor", groups=["prefetch"], section="applypriority.async.bulk.tensor")
class TensorApplyPriority(PriorityChange, TensorOp):
    """Return a box of a tensor in L2 to the normal eviction priority."""

    def requirements(self) -> Iterator[Requirement]:
        yield Requirement("applypriority.async.bulk.tensor", RUBIN)

    def mnemonic(self, target: PtxTarget) -> str:
        return dots(
            f"applypriority.async.bulk.tensor.{self.dim}d.global.bulk_group",
            *(self.evict.modifier, self.mode_modifier, self.override_modifiers),
        )

    def operands(self) -> list[Operand]:
        return [self.place, *self.im2col_operands]

    def intrinsic(self, llvm: int) -> Intrinsic:
        name = f"applypriority.async.bulk.tensor.evict.priority.{self.name_tail}"
        return self._intrinsic(name, *self.box_arguments, self.priority_flag, since=24)
