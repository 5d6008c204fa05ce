"""PTX ISA, "cvt", to and from the alternate and packed formats."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from enum import StrEnum
from typing import ClassVar, NamedTuple

from difftest.backends.nvptx.availability import since
from difftest.backends.nvptx.families.cvt import AMPERE, DIRECTED, Round
from difftest.backends.nvptx.families.generations import ANYWHERE, BLACKWELL, RUBIN
from difftest.backends.nvptx.op import PtxOp
from difftest.backends.nvptx.targets import PtxTarget
from difftest.model.adapters import Bundle, Recast, recast
from difftest.model.availability import Requirement
from difftest.model.dialect import LOWERINGS, MlirOp, Value, enum, syntax_until_22
from difftest.model.op import axis, family, option, rule
from difftest.model.operands import (
    BFLOAT,
    BFLOAT2,
    FLOAT,
    HALF,
    HALF2,
    I8,
    I16,
    I32,
    Argument,
    Operand,
    Register,
    Scalar,
    Vector,
    flag,
)
from difftest.model.spelling import OLDEST_LLVM, Intrinsic, dots
from difftest.model.words import either

RANDOM_BITS = Register("rbits", I32)
SCALE = Register("scale", I16)
SCALED = "scaled::n2::ue8m0"

_BYTE2 = Scalar(16, "<2 x i8>", "vector<2xi8>")
_BYTE4 = Scalar(32, "<4 x i8>", "vector<4xi8>")
_FP8 = since("sm_90", ptx=78) | since("sm_89", ptx=81)
_FIXED_POINT = since("sm_100a", "sm_103a", "sm_107a", "sm_110a", "sm_120a", "sm_121a", ptx=91)
_FAMILIES = ("sm_100f", "sm_110f", "sm_120f")


class Element(NamedTuple):
    """A format of one number, and how MLIR names it."""

    bits: int
    """Those that it takes in a register. One of six bits is padded to a byte."""
    kind: str
    """As in the names of MLIR's ops."""
    mlir: str | None = None


_ELEMENTS = {
    "f32": Element(32, "f32"),
    "tf32": Element(32, "tf32"),
    "f16": Element(16, "f16"),
    "bf16": Element(16, "bf16"),
    "e4m3": Element(8, "f8", "f8E4M3FN"),
    "e5m2": Element(8, "f8", "f8E5M2"),
    "ue8m0": Element(8, "f8", "f8E8M0FNU"),
    "e2m3": Element(8, "f6", "f6E2M3FN"),
    "e3m2": Element(8, "f6", "f6E3M2FN"),
    "e2m1": Element(4, "f4", "f4E2M1FN"),
    "s2f6": Element(8, "s2f6"),
}


class Packing(StrEnum):
    """What one register holds."""

    F32 = "f32"
    F16 = "f16"
    BF16 = "bf16"
    TF32 = "tf32"
    F16X2 = "f16x2"
    BF16X2 = "bf16x2"
    E4M3X2 = "e4m3x2"
    E5M2X2 = "e5m2x2"
    E2M3X2 = "e2m3x2"
    E3M2X2 = "e3m2x2"
    E2M1X2 = "e2m1x2"
    UE8M0X2 = "ue8m0x2"
    S2F6X2 = "s2f6x2"
    E4M3X4 = "e4m3x4"
    E5M2X4 = "e5m2x4"
    E2M3X4 = "e2m3x4"
    E3M2X4 = "e3m2x4"
    E2M1X4 = "e2m1x4"

    @property
    def element(self) -> str:
        return self.partition("x")[0]

    @property
    def length(self) -> int:
        return int(self.partition("x")[2] or 1)

    @property
    def stride(self) -> int:
        return _ELEMENTS[self.element].bits

    @property
    def is_small_float(self) -> bool:
        """Whether it holds signed floats of eight bits or fewer."""
        return self.startswith("e")

    @property
    def is_fp8(self) -> bool:
        return self.element in ("e4m3", "e5m2")

    @property
    def register(self) -> Scalar:
        floats = {"f32": FLOAT, "f16": HALF, "bf16": BFLOAT, "f16x2": HALF2, "bf16x2": BFLOAT2}
        words = {8: I8, 16: I16, 32: _BYTE4 if self.length == 4 else I32}
        return floats.get(self) or words[self.length * self.stride]

    @property
    def in_mlir(self) -> str:
        """As in the names of its ops."""
        return f"{_ELEMENTS[self.element].kind}x{self.length}"


HALF_PAIRS = (Packing.F16X2, Packing.BF16X2)
_SMALL_PAIRS = tuple(x for x in Packing if x.length == 2 and x not in HALF_PAIRS)


@dataclass(frozen=True, kw_only=True)
class PackedConvert(PtxOp):
    """Each element is converted on its own. The first lies in the highest bits."""

    modifier_lists = (frozenset(Packing),)

    to: Packing = axis()
    of: Packing = axis()
    round: Round | None = axis(*DIRECTED, Round.NEAREST_AWAY, Round.STOCHASTIC, None)
    relu: bool = option(False, True)
    satfinite: bool = option(False, True)
    scaled: bool = option(False, True)

    @property
    def _result(self) -> Register:
        return Register("d", self.to.register, is_result=True)

    def _mnemonic(self, *, saturation_first: bool) -> str:
        clamps = [self.relu and "relu", self.satfinite and "satfinite"]
        clamps = clamps[::-1] if saturation_first else clamps
        return dots("cvt", self.round, *clamps, self.scaled and SCALED, self.to, self.of)

    def _suffix(self, *, with_saturation: bool = True) -> str:
        """That of its intrinsic."""
        clamps = self.relu and "relu", with_saturation and self.satfinite and "satfinite"
        return dots(self.round, *clamps, self.scaled and "scale.n2.ue8m0")

    def _attributes(self, names: tuple[str, ...]) -> dict[str, str | None]:
        attributes = {
            "rnd": enum("fp_rnd_mode", self.round),
            "sat": enum("sat_mode", self.satfinite and "satfinite"),
            "relu": "true" if self.relu else None,
        }
        return {name: attributes[name] for name in names}


class _Dialect(NamedTuple):
    """An MLIR op: its first release, and which modifiers it has an attribute for."""

    since: int
    attributes: tuple[str, ...] = ("relu",)


_ALL = ("rnd", "sat", "relu")
_NARROWING_OPS: Mapping[str, _Dialect] = {
    "float.to.tf32": _Dialect(20, _ALL),
    "f32x2.to.f16x2": _Dialect(22, _ALL),
    "f32x2.to.bf16x2": _Dialect(22, _ALL),
    "f32x2.to.f8x2": _Dialect(21, _ALL),
    "f32x2.to.f6x2": _Dialect(21),
    "f32x2.to.f4x2": _Dialect(22),
    "f16x2.to.f8x2": _Dialect(21),
    "bf16x2.to.f8x2": _Dialect(21, ("rnd", "sat")),
    **{f"f32x4.to.{kind}x4": _Dialect(22) for kind in ("f8", "f6", "f4")},
    **{f"{of}.to.{kind}x2": _Dialect(24) for of in HALF_PAIRS for kind in ("f6", "f4")},
    **{f"{of}.to.s2f6x2": _Dialect(24) for of in ("f32x2", "bf16x2")},
}


@family("cvt-narrow", groups=["cvt"], section="cvt")
class Narrow(PackedConvert):
    """Round floats to tf32, or to formats of 16 bits or fewer, and pack them."""

    builtins: ClassVar = {
        19: "f2tf32_rna f2bf16_* f2f16_* ff2* f32x4_* *_ue8m0x2_* ff_to_e*_rn* f16x2_to_e[45]*_rn*",
        21: "f2tf32_*",
    }

    to: Packing = axis(*(packing for packing in Packing if packing is not Packing.F32))
    of: Packing = axis(Packing.F32, *HALF_PAIRS)

    @rule
    def source_type(self) -> str | None:
        """Every format is made of f32, and pairs of small ones also of pairs of 16 bits."""
        sources = [Packing.F32]
        if self.to in _SMALL_PAIRS:
            sources += HALF_PAIRS if self.to.is_small_float else [Packing.BF16X2]
        return None if self.of in sources else f"{self.to} is not made of {self.of}"

    @rule
    def rounding(self) -> str | None:
        """The rounding is one that the ISA lists for the format."""
        if self.round not in (roundings := self._roundings):
            wrong = f".{self.round}" if self.round else "none"
            return f"{self.to} of {self.of} takes {either(roundings)}, not {wrong}"
        return None

    @property
    def _roundings(self) -> tuple[Round, ...]:
        usual = (Round.NEAREST, Round.ZERO)
        if self.to.length == 4:
            return (Round.STOCHASTIC,)
        if self.to is Packing.UE8M0X2:
            return Round.ZERO, Round.UP
        if self.to is Packing.TF32:
            return usual if self.relu else (*usual, Round.NEAREST_AWAY)
        if self.to.length == 1 and not (self.relu or self.satfinite):
            return DIRECTED
        return (*usual, Round.STOCHASTIC) if self.to in HALF_PAIRS else usual

    @rule
    def saturation(self) -> str | None:
        """A signed format of eight bits or fewer needs .satfinite."""
        if not self.satfinite and (self.to.is_small_float or self.to is Packing.S2F6X2):
            return f"{self.to} needs .satfinite"
        return None

    @rule
    def rectifier(self) -> str | None:
        """ue8m0 has no sign, and takes no .relu."""
        return f"{self.to} takes no .relu" if self.relu and self.to is Packing.UE8M0X2 else None

    @rule
    def scaling(self) -> str | None:
        """Only s2f6 takes a pair of scale factors."""
        if self.scaled and self.to is not Packing.S2F6X2:
            return f"{self.to} takes no .{SCALED}"
        return None

    def requirements(self) -> Iterator[Requirement]:
        to, of = self.to, self.of
        if self.round is Round.STOCHASTIC:
            yield Requirement(".rs", since("sm_100a", "sm_103a", "sm_107a", ptx=87))
        elif to is Packing.S2F6X2:
            yield Requirement(to, _FIXED_POINT)
        elif to.is_fp8 and of is not Packing.BF16X2:
            yield Requirement(to, _FP8)
        elif to.is_small_float and of is not Packing.F32:
            yield Requirement(f"{to} of {of}", since(*_FAMILIES, ptx=91))
        elif to in _SMALL_PAIRS:
            yield Requirement(to, BLACKWELL)
        else:
            yield from self._requirements_of_wide_formats()
        if self.round is Round.ZERO and to in _SMALL_PAIRS and to is not Packing.UE8M0X2:
            yield Requirement(f".rz on {to}", RUBIN)

    def _requirements_of_wide_formats(self) -> Iterator[Requirement]:
        is_general = self.to is Packing.F16 and not self.relu
        yield Requirement(self.to, ANYWHERE if is_general else AMPERE)
        if self.satfinite:
            yield Requirement(".satfinite", since("sm_60", ptx=81))
        if self.to is Packing.TF32 and self.round is not Round.NEAREST_AWAY:
            yield Requirement(f".{self.round} on tf32", since("sm_90", ptx=78))
            if self.satfinite:
                yield Requirement(f".{self.round}.satfinite on tf32", since("sm_100", ptx=86))

    def mnemonic(self, target: PtxTarget) -> str:
        return self._mnemonic(saturation_first=self.to in _SMALL_PAIRS)

    @property
    def _sources(self) -> list[Register]:
        count = self.to.length if self.of is Packing.F32 else 1
        return [Register(name, self.of.register) for name in "abef"[:count]]

    @property
    def _extras(self) -> list[Register]:
        return [RANDOM_BITS] * (self.round is Round.STOCHASTIC) + [SCALE] * self.scaled

    def operands(self) -> Iterator[Operand]:
        sources = self._sources
        yield self._result
        yield from [Vector("source", tuple(sources))] if len(sources) == 4 else sources
        yield from self._extras

    @property
    def _passed(self) -> list[Register | Bundle]:
        sources = self._sources
        return [Bundle("source", tuple(sources))] if len(sources) == 4 else [*sources]

    def intrinsic(self, llvm: int) -> Intrinsic | None:
        to, of = self.to, self.of
        is_fixed_point = to is Packing.S2F6X2
        if self.violations() or is_fixed_point != self.scaled:
            return None
        if to.length == 1 and self.round in (Round.DOWN, Round.UP):
            return None
        if is_fixed_point and self.round is Round.ZERO:
            return None
        source = {1: "f", 2: "ff", 4: "f32x4"}[to.length] if of is Packing.F32 else of
        is_tacit = to.is_fp8 and to.length == 2 and of is not Packing.BF16X2
        stem = f"{source}2{to}" if to.stride >= 16 else f"{source}.to.{to}"
        passed: list[Argument | Bundle] = [*self._passed, *self._extras]
        is_rounded = self.round is not Round.STOCHASTIC
        if llvm >= 24 and is_rounded and (to.stride == 16 or to.is_small_float):
            passed.append(flag("pzo", False))
        return Intrinsic(
            dots("llvm.nvvm", stem, self._suffix(with_saturation=not is_tacit)),
            since=self._first_llvm,
            arguments=tuple(passed),
            results=(Recast(self._result, I16),) if to.register == I8 else None,
        )

    @property
    def _first_llvm(self) -> int:
        to, of = self.to, self.of
        if to is Packing.TF32:
            return OLDEST_LLVM if self.round is Round.NEAREST_AWAY and not self.satfinite else 20
        if self.round is Round.STOCHASTIC:
            return 22
        if to.stride == 16:
            return 22 if self.satfinite or to is Packing.F16 else OLDEST_LLVM
        if to is Packing.UE8M0X2:
            return 21
        if self.round is Round.ZERO:
            return 24
        if to.is_fp8 and of is not Packing.BF16X2:
            return 20
        return 21 if to.is_small_float and of is Packing.F32 else 23

    def mlir(self, llvm: int) -> MlirOp | None:
        to, of = self.to, self.of
        source = f"f32x{to.length}" if of is Packing.F32 else of
        name = "float.to.tf32" if (to, of) == ("tf32", "f32") else f"{source}.to.{to.in_mlir}"
        if name not in _NARROWING_OPS or self.scaled != (to is Packing.S2F6X2):
            return None
        first, names = _NARROWING_OPS[name]
        if of is Packing.BF16X2 and to.is_fp8:
            first, names = 24, _ALL
        # What an op has no attribute for is fixed.
        usual = Round.STOCHASTIC if to.length == 4 else Round.NEAREST
        is_usual = {"rnd": self.round is usual, "sat": self.satfinite, "relu": not self.relu}
        if not all(is_usual[x] for x in _ALL if x not in names):
            return None

        has_random_bits = self.round is Round.STOCHASTIC and (to.length == 4 or to in HALF_PAIRS)
        extras = [RANDOM_BITS] * has_random_bits + [SCALE] * self.scaled
        operands: dict[str, list[Value]] = {x.name: [x] for x in (*self._passed, *extras)}
        attributes, syntax = self._attributes(names), f"{'|, '.join(f'{{{x}}}' for x in operands)}"
        syntax += "| {rest}"
        if to is not Packing.TF32:
            is_typed = self._passed[0].type != FLOAT
            syntax += f"| : {f'{self._passed[0].type.mlir} -> ' * is_typed}{{result}}"
        if (type := _ELEMENTS[to.element].mlir) and llvm <= 21:
            attributes["type"] = enum(f"convert_fp{to.in_mlir[1]}_type", to.element)
            syntax = "{type:angle} " + syntax
        elif type:
            attributes["dstTy"] = type
            syntax += " ({dstTy})"
        is_offered = self.round is not Round.ZERO or not to.is_small_float
        if llvm == 20 and self.satfinite:
            is_offered = self.round is Round.NEAREST_AWAY
        return MlirOp(
            f"nvvm.{'cvt' if max(llvm, first) == 20 else 'convert'}.{name}",
            operands,
            attributes,
            to.register.mlir,
            syntax_until_22(llvm, syntax),
            first,
            offered=LOWERINGS if is_offered else (),
            lists=(RANDOM_BITS.name,),
        )


@family("cvt-widen", groups=["cvt"], section="cvt")
class Widen(PackedConvert):
    """Convert a pair of numbers of eight bits or fewer to f16 or bf16."""

    builtins: ClassVar = {19: "*_to_f16x2_* ue8m0x2_*"}

    to: Packing = axis(*HALF_PAIRS)
    of: Packing = axis(*_SMALL_PAIRS)
    round: Round | None = option(Round.NEAREST, Round.ZERO, None)

    @rule
    def result_type(self) -> str | None:
        """ue8m0 and s2f6 become only bf16."""
        if self.to is Packing.F16X2 and not self.of.is_small_float:
            return f"{self.to} is not made of {self.of}"
        return None

    @rule
    def rounding(self) -> str | None:
        """The rounding is .rn."""
        if self.round is not Round.NEAREST:
            return f"{self.of} takes .rn, not {f'.{self.round}' if self.round else 'none'}"
        return None

    @rule
    def modifiers(self) -> str | None:
        """Only bf16 is saturated or scaled, and ue8m0 takes no modifier."""
        if self.relu and self.of is Packing.UE8M0X2:
            return f"{self.of} takes no .relu"
        if (self.satfinite or self.scaled) and not self._can_scale:
            return f"{self.to} of {self.of} takes no .{SCALED if self.scaled else 'satfinite'}"
        return None

    def requirements(self) -> Iterator[Requirement]:
        if self.of is Packing.S2F6X2:
            yield Requirement(self.of, _FIXED_POINT)
        elif self.to is Packing.BF16X2 and self.of.is_small_float:
            yield Requirement(f"{self.to} of {self.of}", since(*_FAMILIES, ptx=92))
        else:
            yield Requirement(self.of, _FP8 if self.of.is_fp8 else BLACKWELL)

    def mnemonic(self, target: PtxTarget) -> str:
        return self._mnemonic(saturation_first=self.of is Packing.S2F6X2)

    def operands(self) -> Iterator[Operand]:
        yield self._result
        yield Register("a", self.of.register)
        yield from [SCALE] * self.scaled

    @property
    def _can_scale(self) -> bool:
        return self.to is Packing.BF16X2 and self.of is not Packing.UE8M0X2

    def intrinsic(self, llvm: int) -> Intrinsic | None:
        """What can be scaled has only that form."""
        if self.violations() or self.scaled != self._can_scale:
            return None
        a, *scale = self.signature().inputs
        suffix = self.of is not Packing.UE8M0X2 and self._suffix()
        return Intrinsic(
            dots("llvm.nvvm", self.of, "to", self.to, suffix),
            since=23 if self.scaled else 20 if self.of.is_fp8 else 21,
            arguments=(recast(a, I16), *scale),
        )

    def mlir(self, llvm: int) -> MlirOp | None:
        names = ("sat", "relu") if self._can_scale else ("relu",) * (self.to is Packing.F16X2)
        is_lost = (self.relu and "relu" not in names) or (self.satfinite and "sat" not in names)
        if is_lost or self.rounding() or self.scaled != self._can_scale:
            return None
        a, *scale = self.signature().inputs
        syntax = "{a}| {rest}| : {a:type} ({srcType}) -> {result}"
        return MlirOp(
            f"nvvm.convert.{self.of.in_mlir}.to.{self.to}",
            {"a": [a if a.type == I8 else Recast(a, _BYTE2)], "scale": scale},
            self._attributes(names) | {"srcType": _ELEMENTS[self.of.element].mlir},
            self.to.register.mlir,
            syntax_until_22(llvm, syntax),
            24 if self.scaled else 22,
        )
