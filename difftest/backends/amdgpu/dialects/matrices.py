"""amdgpu's matrix products. Each lane holds a vector of each matrix, as the ISA lays it out."""

import dataclasses

import numpy as np

from difftest.backends.amdgpu.availability import Processors, on
from difftest.backends.amdgpu.dialects.op import AmdgpuOp
from difftest.backends.amdgpu.dialects.operands import Matrices
from difftest.backends.amdgpu.families.matrix import MIXED, Element, Product, product_of
from difftest.backends.amdgpu.families.mfma import DENSE, SPARSE
from difftest.backends.amdgpu.numerics.fragments import RDNA3
from difftest.backends.amdgpu.targets import GfxTarget, Isa
from difftest.dialects.kernel import Kernel
from difftest.dialects.types import Numbers, Type, vector
from difftest.model.op import axis, family, option, rule

_QUARTERS = {
    "none": "0123",
    "bcast_first_32": "0101",
    "bcast_second_32": "2323",
    "rotate_16_right": "1230",
    **{f"bcast_{x}_16": str(i) * 4 for i, x in enumerate(("first", "second", "third", "fourth"))},
}
"""The quarter of the wave from which each quarter gets its B."""
_SCALE = "f8E8M0FNU"


def _is_of_8_bits(product: Product) -> bool:
    return product.a in (Element.FP8, Element.BF8)


@family("amdgpu-mfma", section="amdgpu.mfma")
class Mfma(AmdgpuOp):
    """Multiply dense matrices on CDNA. The shape and the types choose the instruction."""

    name = "amdgpu.mfma"
    form: str = axis(*DENSE)
    broadcast: bool = option(False, True)
    """Whether each two blocks share the A of the second."""
    blgp: str = option(*_QUARTERS)
    negate: str = option("none", "a", "b", "c")

    @rule
    def modifiers(self) -> str | None:
        """f64 can be negated, and the rest permuted. Only blocks can share A."""
        product = DENSE[self.form].product
        if product.a is Element.F64:
            fits = not self.broadcast and self.blgp == "none"
        else:
            fits = self.negate == "none" and (product.blocks > 1 or not self.broadcast)
        return None if fits else f"{self.form} has no such modifier"

    @property
    def processors(self) -> Processors:
        opcode = DENSE[self.form]
        return opcode.processors if self.negate == "none" else on(Isa.CDNA3, Isa.CDNA4)

    def since(self, target: GfxTarget) -> int:
        opcode = DENSE[self.form]
        is_ocp = _is_of_8_bits(opcode.product) and target.isa is Isa.CDNA4
        return 21 if opcode.is_of_cdna4 or is_ocp else 19

    def write(self, k: Kernel) -> None:
        x = Matrices.draw(k, p := DENSE[self.form].product)
        a, b, c = map(x.operand, "abc")
        start, settings = x.heading(
            self.name,
            blocks=p.blocks,
            cbsz=self.broadcast and 1,
            abid=self.broadcast and 1,
            reducePrecision=p.a is Element.XF32,
            **{f"negate{name.upper()}": self.negate == name for name in "abc"},
        )
        k.emit(
            start, "%a * %b + %c", settings, f"blgp = {self.blgp} : {a.type}, {b.type}, {c.type}"
        )
        quarters = x.held(x.layout.b, x.b).reshape(4, -1)[[*map(int, _QUARTERS[self.blgp])]]
        product = (x.a[1::2].repeat(2, 0) if self.broadcast else x.a) @ quarters.take(
            x.layout.b.places
        )
        signs = {"a": (-1, 1), "b": (-1, 1), "c": (1, -1)}.get(self.negate, (1, 1))
        x.output(c.type, signs[0] * product + signs[1] * x.c)


@family("amdgpu-sparse-mfma", section="amdgpu.sparse_mfma")
class SparseMfma(AmdgpuOp):
    """Multiply a matrix that stores two of each four elements by a dense one, on CDNA."""

    name = "amdgpu.sparse_mfma"
    form: str = axis(*SPARSE)
    abid: int = option(0, 1, 3)
    """Which set of indices in the word it takes."""

    @rule
    def sets(self) -> str | None:
        """The word has that set."""
        p = SPARSE[self.form].product
        return "the word has no such set" if (self.abid + 1) * p.m * p.k > 2048 else None

    @property
    def processors(self) -> Processors:
        return SPARSE[self.form].processors

    def since(self, target: GfxTarget) -> int:
        return 22

    def write(self, k: Kernel) -> None:
        x = Matrices.draw(k, p := SPARSE[self.form].product._replace(is_sparse=True))
        a, b, c = map(x.operand, "abc")
        places = np.sort(k.rng.random((k.threads, 8, 4)).argsort()[..., :2]).reshape(k.threads, 16)
        type = Type.of("4xi8" if p.a.bits == 16 else "2xi16")
        k.input("i", type, places.reshape(-1, type.bits // 2) @ 4 ** np.arange(type.bits // 2))
        start, settings = x.heading(self.name, abid=self.abid)
        k.emit(
            start, f"%a * %b + %c sparse(%i : {type})", settings, f": {a.type}, {b.type}, {c.type}"
        )
        chosen = places.reshape(k.threads, -1, a.type.length)[:, self.abid].take(x.layout.a.places)
        dense = np.zeros((1, p.m, p.k), np.int64)
        np.put_along_axis(dense, np.arange(p.stored_k) // 2 * 4 + chosen, x.a, 2)
        x.output(c.type, dense @ x.b + x.c)


_RDNA3_ON = on(*RDNA3, Isa.RDNA4)
_FP8_PAIRS = [f"{a}_{b}" for a in ("fp8", "bf8") for b in ("fp8", "bf8")]
_OF_16_BITS = ("f32_{}_f16", "f32_{}_bf16", "f16_{}_f16", "bf16_{}_bf16")
_WMMA = {
    **{x.format("16x16x16"): _RDNA3_ON for x in (*_OF_16_BITS, "i32_{}_iu8", "i32_{}_iu4")},
    **{f"f32_16x16x16_{pair}": on(Isa.RDNA4) for pair in _FP8_PAIRS},
    "i32_16x16x32_iu4": on(Isa.RDNA4),
    **{x.format("16x16x32"): on(Isa.CDNA5) for x in _OF_16_BITS},
    **dict.fromkeys(("f32_16x16x4_f32", "i32_16x16x64_iu8"), on(Isa.CDNA5)),
    **{
        f"{total}_16x16x{k}_{pair}": on(Isa.CDNA5)
        for total in ("f32", "f16")
        for k in (64, 128)
        for pair in _FP8_PAIRS
    },
}


@family("amdgpu-wmma", section="amdgpu.wmma")
class Wmma(AmdgpuOp):
    """Multiply dense matrices on RDNA and CDNA5."""

    name = "amdgpu.wmma"
    form: str = axis(*_WMMA)
    unsigned: str = option("none", "a", "b", "ab")
    clamp: bool = option(False, True)
    high: bool = option(False, True)
    """Whether a sum of 16 bits is in the odd elements, on RDNA3."""

    @rule
    def modifiers(self) -> str | None:
        """Only integers have signs and can be clamped, and only 16 bits can be high."""
        p = product_of(self.form)
        if not p.a.has_sign_bit and (self.clamp or self.unsigned != "none"):
            return f"{p.a} is no integer"
        return f"{self.form} has no halves" if self.high and (p.d.bits, p.k) != (16, 16) else None

    @property
    def processors(self) -> Processors:
        return on(*RDNA3) if self.high else _WMMA[self.form]

    def since(self, target: GfxTarget) -> int:
        if target.isa in RDNA3:
            return 21 if "iu4" in self.form else 19
        return 22 if target.isa is Isa.CDNA5 else 21

    def write(self, k: Kernel) -> None:
        assert isinstance(k.target, GfxTarget)
        x = Matrices.draw(k, p := product_of(self.form), self.unsigned.replace("none", ""))
        if self.clamp:
            x.c[...] = np.sign(x.c) * (2**31 - 1 - abs(x.c) % 2**p.a.bits)
        halves = 1 + (k.target.isa in RDNA3 and p.d.bits == 16)
        a, b, c = x.operand("a"), x.operand("b"), x.operand("c", halves)
        start, settings = x.heading(
            self.name,
            subwordOffset=self.high and 1,
            clamp=self.clamp,
            **{f"unsigned{name.upper()}": self.unsigned in (name, "ab") for name in "ab"},
        )
        k.emit(start, "%a * %b + %c", settings, f": {a.type}, {b.type}, {c.type}")
        d = (x.a @ x.b + x.c).clip(-(2**31), 2**31 - 1)
        is_valid = np.arange(c.type.length) % halves == self.high
        k.output("%d", c.type, x.held(x.layout.d, d).repeat(halves, 1), is_known=[is_valid])


@dataclasses.dataclass(frozen=True, kw_only=True)
class _Scaled(AmdgpuOp):
    a: Element = axis(*MIXED)
    b: Element = axis(*MIXED)

    def draw(self, k: Kernel, form: str) -> Matrices:
        return Matrices.draw(k, product_of(form)._replace(a=self.a, b=self.b))

    def output(self, x: Matrices, type: Type, of_a: Numbers, of_b: Numbers) -> None:
        """The scales are [row of A or column of B, block along k]."""
        block = x.product.k // of_a.shape[1]
        of_a, of_b = (scales.astype(np.float64).repeat(block, 1) for scales in (of_a, of_b))
        x.output(type, (x.a * of_a) @ (x.b * of_b.T) + x.c)


@family("amdgpu-scaled-mfma", section="amdgpu.scaled_mfma")
class ScaledMfma(_Scaled):
    """Multiply matrices of narrow floats on CDNA4, with a scale for each 32 elements."""

    name = "amdgpu.scaled_mfma"
    shape: str = option("16x16x128", "32x32x64")
    a_byte: int | None = option(0, 1, 2, 3, None)
    b_byte: int | None = option(0, 1, 2, 3, None)
    """Without one, the scale is a scalar."""

    @property
    def processors(self) -> Processors:
        return on(Isa.CDNA4)

    def since(self, target: GfxTarget) -> int:
        return 21

    def write(self, k: Kernel) -> None:
        x = self.draw(k, f"f32_{self.shape}_f8f6f4")
        factors, types, scales = [], [], []
        for name, byte in (("a", self.a_byte), ("b", self.b_byte)):
            type = vector(1 if byte is None else 4, _SCALE)
            scale = k.input(f"{name}_scale", type, 2.0 ** k.small(k.threads, type.length))
            factors.append(f"({scale}[{byte or 0}] * %{name})")
            types += [type, x.operand(name).type]
            scales.append(scale.values.reshape(-1, x.product.m, type.length)[..., byte or 0].T)
        c, (start, settings) = x.operand("c"), x.heading(self.name)
        k.emit(start, " * ".join(factors), "+ %c", settings, ":", *(f"{y}," for y in types), c.type)
        self.output(x, c.type, *scales)


@family("amdgpu-scaled-wmma", section="amdgpu.scaled_wmma")
class ScaledWmma(_Scaled):
    """Multiply matrices of narrow floats on CDNA5, with a scale for each 16 or 32 elements."""

    name = "amdgpu.scaled_wmma"
    m: int = option(16, 32)
    block: int = option(32, 16)
    scale: str = option(_SCALE, "f8E4M3FN")
    a_lane: int = option(0, 16)
    b_lane: int = option(0, 16)

    @rule
    def formats(self) -> str | None:
        """Only fp4 has 32 rows, whose scales fill the wave, and other scales than E8M0."""
        if (self.m == 32 or self.scale != _SCALE) and {self.a, self.b} != {Element.FP4}:
            return "that is only for fp4"
        return "32 rows have their scales from lane 0" if self.m == 32 and self.a_lane else None

    @property
    def processors(self) -> Processors:
        return on(Isa.CDNA5)

    def since(self, target: GfxTarget) -> int:
        return 22

    def write(self, k: Kernel) -> None:
        x = self.draw(k, "f32_16x16x128_f8f6f4" if self.m == 16 else "f32_32x16x128_f4")
        (a, b, c), type = map(x.operand, "abc"), vector(128 // self.block, self.scale)
        of_a, of_b = (
            k.input(f"{name}_scale", type, 2.0 ** k.small(k.threads, type.length)) for name in "ab"
        )
        start, settings = x.heading(
            self.name, a_first_scale_lane=self.a_lane, b_first_scale_lane=self.b_lane
        )
        k.emit(
            f"{start} ({of_a} * %a) * ({of_b} * %b) + %c {settings}",
            f": {type}, {a.type}, {type}, {b.type}, {c.type}",
        )
        self.output(
            x, c.type, of_a.values[self.a_lane :][: self.m], of_b.values[self.b_lane :][:16]
        )
