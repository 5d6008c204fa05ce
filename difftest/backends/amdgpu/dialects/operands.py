"""The matrices of a product, and the vectors in which each lane holds its share of them."""

from typing import NamedTuple

import numpy as np

from difftest.backends.amdgpu.families.matrix import Element, Product
from difftest.backends.amdgpu.numerics.fragments import Layout, layout_of
from difftest.backends.amdgpu.targets import GfxTarget, Isa
from difftest.dialects.kernel import Kernel, Value, attributes
from difftest.dialects.types import Numbers, Type, vector
from difftest.numerics.layout import Fragment

_ELEMENTS = {
    Element.XF32: "f32",
    Element.FP8: "f8E4M3FN",
    Element.BF8: "f8E5M2",
    Element.FP6: "f6E2M3FN",
    Element.BF6: "f6E3M2FN",
    Element.FP4: "f4E2M1FN",
    Element.IU8: "i8",
    Element.IU4: "i4",
}
_ON_CDNA3 = _ELEMENTS | {Element.FP8: "f8E4M3FNUZ", Element.BF8: "f8E5M2FNUZ"}


class Matrices(NamedTuple):
    """A, B and C of a product, each as [block, row, column]."""

    k: Kernel
    product: Product
    layout: Layout
    a: Numbers
    b: Numbers
    c: Numbers

    @classmethod
    def draw(cls, k: Kernel, p: Product, unsigned: str = "") -> "Matrices":
        assert isinstance(k.target, GfxTarget)
        layout = layout_of(p, k.target)

        def numbers(name: str) -> Numbers:
            element, shape = getattr(p, name), getattr(layout, name).shape
            if not element.startswith("i"):
                return k.small(*shape)
            span = 2 ** min(element.bits, 20)
            least = 0 if name in unsigned else -span // 2
            return np.asarray(k.rng.integers(least, least + span, shape))

        return cls(k, p, layout, *map(numbers, "abc"))

    def held(self, fragment: Fragment, matrix: Numbers) -> Numbers:
        """As [lane, element]. Lanes that the matrix does not fill get a copy."""
        values = matrix.take(fragment.elements)
        held: Numbers = np.tile(values, (self.k.threads // len(values), 1))
        return held

    def operand(self, name: str, repeats: int = 1) -> Value:
        assert isinstance(self.k.target, GfxTarget)
        element = getattr(self.product, name)
        spelling = (_ON_CDNA3 if self.k.target.isa is Isa.CDNA3 else _ELEMENTS).get(
            element, element
        )
        values = self.held(getattr(self.layout, name), getattr(self, name)).repeat(repeats, 1)
        return self.k.input(name, vector(values.shape[1], str(spelling)), values)

    def heading(self, op: str, **settings: object) -> tuple[str, str]:
        """The op and its attributes. Before MLIR 22, the shape is among those."""
        m, n, depth, *_ = self.product
        if self.k.llvm >= 22:
            return f"%d = {op} {m}x{n}x{depth}", attributes(**settings)
        shape = {} if op == "amdgpu.wmma" else {"m": m, "n": n, "k": depth}
        return f"%d = {op}", attributes(**shape, **settings)

    def output(self, type: Type, d: Numbers) -> None:
        self.k.output("%d", type, self.held(self.layout.d, d))
