"""amdgpu's conversions from and to packed narrow floats."""

import dataclasses

import numpy as np

from difftest.backends.amdgpu.availability import Processors, on
from difftest.backends.amdgpu.dialects.op import AmdgpuOp
from difftest.backends.amdgpu.targets import GfxTarget, Isa
from difftest.dialects.kernel import Kernel, Value
from difftest.dialects.types import F32, I32, Numbers, Type, vector
from difftest.model.op import axis, family, option, rule

_OCP = ("f8E4M3FN", "f8E5M2")
_WIDE = ("f32", "f16", "bf16")


def _moderate(k: Kernel, *shape: int) -> Numbers:
    """Numbers that are normal in every narrow format, and that must be rounded."""
    size = k.threads, *shape
    return np.copysign(k.rng.uniform(1, 6, size), k.rng.normal(size=size))


def _scale(k: Kernel) -> Value:
    return k.input("scale", F32, 2.0 ** k.small(k.threads, bound=3))


def _pair(numbers: Numbers) -> Numbers:
    """If the second is not given, it is undefined. NaN stands for that."""
    return np.pad(numbers, ((0, 0), (0, 2 - numbers.shape[1])), constant_values=np.nan)


def _insert(
    k: Kernel, op: str, types: str, type: Type, first: int, new: Numbers, merges: bool
) -> None:
    """A result that has `new` from element `first` on. `op` has a `{}` for the rest."""
    old = k.input("old", type) if merges else None
    k.emit(f"%r = {op.format(old or 'undef')} : {types} to {type}", old and f"into {type}")
    expected = old.values.copy() if old else np.zeros((k.threads, type.length), type.dtype)
    is_known = np.full(expected.shape, merges)
    own = np.s_[:, first : first + new.shape[1]]
    expected[own], is_known[own] = type.cast(new), ~np.isnan(new)
    k.output("%r", type, expected, is_known=is_known)


@dataclasses.dataclass(frozen=True, kw_only=True)
class _OfFp8(AmdgpuOp):
    element: str = axis("f8E4M3FNUZ", "f8E5M2FNUZ", *_OCP)

    @property
    def processors(self) -> Processors:
        return on(Isa.CDNA4, Isa.RDNA4, Isa.CDNA5) if self.element in _OCP else on(Isa.CDNA3)

    def since(self, target: GfxTarget) -> int:
        return 21 if self.element in _OCP else 19


@family("amdgpu-ext-fp8", section="amdgpu.ext_packed_fp8")
class ExtendFp8(_OfFp8):
    """Extend one or two of up to four 8-bit floats."""

    name = "amdgpu.ext_packed_fp8"
    length: int = option(4, 3, 2, 1)
    index: int = option(0, 1, 2, 3)
    pair: bool = option(False, True)

    @rule
    def within(self) -> str | None:
        """The source has the elements that it extends."""
        is_beyond = (self.index + 1) * (1 + self.pair) > self.length
        return "the index is beyond the source" if is_beyond else None

    def since(self, target: GfxTarget) -> int:
        return 21 if self.pair else super().since(target)

    def write(self, k: Kernel) -> None:
        x, type = k.input("x", vector(self.length, self.element)), vector(1 + self.pair, "f32")
        k.emit(f"%r = {self.name} {x}[{self.index}] : {x.type} to {type}")
        first = self.index * type.length
        k.output("%r", type, x.values.reshape(k.threads, -1)[:, first : first + type.length])


@family("amdgpu-trunc-fp8", section="amdgpu.packed_trunc_2xfp8")
class TruncateFp8(_OfFp8):
    """Round one or two floats into a half of four 8-bit floats."""

    name = "amdgpu.packed_trunc_2xfp8"
    word: int = option(0, 1)
    single: bool = option(False, True)
    merges: bool = option(True, False)

    def write(self, k: Kernel) -> None:
        sources = [k.input(name, F32, _moderate(k)) for name in "ab"[: 2 - self.single]]
        op = f"{self.name} %a, {'undef' if self.single else '%b'} into {{}}[word {self.word}]"
        new = np.column_stack([x.values for x in sources])
        _insert(k, op, "f32", vector(4, self.element), 2 * self.word, _pair(new), self.merges)


@family("amdgpu-stochastic-fp8", section="amdgpu.packed_stoch_round_fp8")
class RoundStochastically(_OfFp8):
    """Round a float into one of four 8-bit floats, up or down as random bits say."""

    name = "amdgpu.packed_stoch_round_fp8"
    index: int = option(0, 1, 2, 3)
    merges: bool = option(True, False)

    def write(self, k: Kernel) -> None:
        """A number between two others goes to the lower with no bit set, and else to the higher."""
        type, is_up = vector(4, self.element), k.rng.integers(2, size=k.threads, dtype=np.uint8)
        lower = type.codes(type.cast(_moderate(k)))
        ends = [(lower + x).view(type.dtype).astype(np.float64) for x in (0, 1)]
        k.input("x", F32, (ends[0] + ends[1]) / 2)
        k.input("bits", I32, -is_up.astype(np.int32))
        op, new = f"{self.name} %x + %bits into {{}}[{self.index}]", np.choose(is_up, ends)
        _insert(k, op, "f32", type, self.index, new[:, None], self.merges)


@dataclasses.dataclass(frozen=True, kw_only=True)
class _Scaled(AmdgpuOp):
    element: str = axis(*_OCP, "f4E2M1FN")
    wide: str = axis(*_WIDE)
    index: int = option(0, 1, 2, 3)
    """That of a pair in a word."""

    @rule
    def within(self) -> str | None:
        """The pair lies in a word."""
        return "the index is beyond the word" if 2 * self.index >= self.packed.length else None

    @property
    def packed(self) -> Type:
        return vector(32 // Type(self.element).bits, self.element)

    @property
    def processors(self) -> Processors:
        return on(Isa.CDNA4)

    def since(self, target: GfxTarget) -> int:
        return 21


@family("amdgpu-scaled-ext", section="amdgpu.scaled_ext_packed")
class ExtendScaled(_Scaled):
    """Extend two narrow floats, and multiply them by a power of two."""

    name = "amdgpu.scaled_ext_packed"
    short: bool = option(False, True)
    """Whether the source ends with the pair."""

    def write(self, k: Kernel) -> None:
        first, type = 2 * self.index, vector(2, self.wide)
        source = vector(first + 2, self.element) if self.short else self.packed
        x, scale = k.input("x", source, _moderate(k, source.length)), _scale(k)
        k.emit(f"%r = {self.name} {x}[{self.index}], {scale} : {source} to {type}")
        pair = x.values[:, first : first + 2].astype(np.float64)
        k.output("%r", type, pair * scale.values[:, None])


@family("amdgpu-scaled-trunc", section="amdgpu.packed_scaled_trunc")
class TruncateScaled(_Scaled):
    """Divide two floats by a power of two, and round them into a word of narrow floats."""

    name = "amdgpu.packed_scaled_trunc"
    single: bool = option(False, True)
    merges: bool = option(True, False)

    def write(self, k: Kernel) -> None:
        scale, type = _scale(k), Type(self.wide, (2 - self.single,))
        x = k.input("x", type, _moderate(k, type.length) * scale.values[:, None])
        op = f"{self.name} {x} into {{}}[{self.index}], {scale}"
        new = x.values.astype(np.float64) / scale.values[:, None]
        _insert(k, op, str(type), self.packed, 2 * self.index, _pair(new), self.merges)


@family("amdgpu-scaled-ext-matrix", section="amdgpu.scaled_ext_packed_matrix")
class ExtendMatrix(AmdgpuOp):
    """Extend a run of narrow floats in each lane, by a scale that another lane may hold."""

    name = "amdgpu.scaled_ext_packed_matrix"
    element: str = axis("f4E2M1FN", "f6E2M3FN", "f6E3M2FN", *_OCP)
    wide: str = axis(*_WIDE)
    block: int = option(32, 16)
    lane: int = option(0, 16)
    byte: int = option(0, 1, 2, 3)

    @rule
    def scales(self) -> str | None:
        """The size of a block and the format decide where the scales may start."""
        if self.element in _OCP:
            allowed = range(4) if self.block == 32 else [self.lane // 8]
        else:
            allowed = [0, 2] if self.block == 32 else [0, 1]
        return None if self.byte in allowed else f"the scales cannot start at byte {self.byte}"

    @property
    def processors(self) -> Processors:
        return on(Isa.CDNA5)

    def since(self, target: GfxTarget) -> int:
        return 22

    def write(self, k: Kernel) -> None:
        """The ISA contradicts itself on which byte is read, so a lane's four are the same."""
        count, powers = (
            16 if self.element.startswith("f6") else 8,
            2.0 ** k.small(k.threads, bound=8),
        )
        x, type = (
            k.input("x", vector(count, self.element), _moderate(k, count)),
            vector(count, self.wide),
        )
        scales = k.input("scales", vector(4, "f8E8M0FNU"), powers.repeat(4))
        k.emit(
            f"%r = {self.name} {x} scale({scales}) blockSize({self.block})",
            f"firstScaleLane({self.lane}) firstScaleByte({self.byte})",
            f": {x.type}, {scales.type} -> {type}",
        )
        k.output("%r", type, x.values.astype(np.float64) * powers[self.lane + k.thread % 16, None])
