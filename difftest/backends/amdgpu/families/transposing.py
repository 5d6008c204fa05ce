"""Loads that transpose a matrix on its way into the registers of a wave."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from difftest.backends.amdgpu.availability import in_waves_of, on
from difftest.backends.amdgpu.families.builtin import GFX12, ClangBuiltin
from difftest.backends.amdgpu.families.types import BFLOAT, HALF, INT, SHORT, address, vec
from difftest.backends.amdgpu.op import Instruction
from difftest.backends.amdgpu.targets import GfxTarget, Isa
from difftest.model.availability import Requirement
from difftest.model.op import axis, family
from difftest.model.operands import Operand, Register, Scalar, Space
from difftest.model.spelling import OLDEST_LLVM, Builtin


class _Load(NamedTuple):
    prefix: str
    element: int
    """The bits of one element of the matrix."""
    bits: int
    """Those that one address yields."""
    type: Scalar
    isa: Isa
    """The generation whose name for the instruction the builtin has."""
    wave: int

    @property
    def name(self) -> str:
        element = "" if self.isa is Isa.RDNA4 else self.element
        return f"{self.prefix}_tr{element}_b{self.bits}"


def _loads(prefix: str, isa: Isa, wave: int, bits: dict[int, int]) -> Iterator[tuple[str, _Load]]:
    for element, width in bits.items():
        # On RDNA4 only 32 lanes give an address, so a wave of 64 spreads the data thinner.
        per_lane = width * 32 // wave if isa is Isa.RDNA4 else width
        halves = {"i16": SHORT, "f16": HALF, "bf16": BFLOAT}
        for suffix, type in (halves if element == 16 else {"i32": INT}).items():
            length = per_lane // type.bits
            load = _Load(prefix, element, width, vec(length, type), isa, wave)
            yield f"{load.name}_{f'v{length}' * (length > 1)}{suffix}", load


_CDNA5_BITS = {4: 64, 6: 96, 8: 64, 16: 128}
_LOADS = dict(
    [
        *_loads("global_load", Isa.RDNA4, 32, {8: 64, 16: 128}),
        *_loads("global_load", Isa.RDNA4, 64, {8: 64, 16: 128}),
        *_loads("ds_read", Isa.CDNA4, 64, _CDNA5_BITS | {16: 64}),
        *_loads("global_load", Isa.CDNA5, 32, _CDNA5_BITS),
        *_loads("ds_load", Isa.CDNA5, 32, _CDNA5_BITS),
    ]
)
"""By builtin."""


@family("gfx-load-tr", section="WMMA Matrix Load Ops with Transpose")
class TransposingLoad(ClangBuiltin):
    """Load a matrix from global memory or the LDS, and swap its rows and columns."""

    form: str = axis(*_LOADS)

    @property
    def is_wave_wide(self) -> bool:
        return True

    def requirements(self) -> Iterator[Requirement]:
        load = self.load
        if load.isa is not Isa.RDNA4:
            yield Requirement(load.name, on(load.isa))
            return
        yield Requirement(load.name, GFX12 if load.wave == 32 else on(Isa.RDNA4))
        yield Requirement(self.form, in_waves_of(load.wave))

    def operands(self) -> list[Operand]:
        type, space = self.load.type, Space.GLOBAL if self._is_global else Space.SHARED
        return [Register("d", type, is_result=True), address("p", space, type)]

    def instructions(self, target: GfxTarget) -> list[Instruction]:
        load = self.load
        if load.isa is Isa.CDNA4:
            mnemonic = f"ds_read_b{load.bits}_tr_b{load.element}"
        else:
            mnemonic = (load._replace(isa=Isa.CDNA5) if target.isa is Isa.CDNA5 else load).name
        (d,), (p,) = self.signature().results, self.signature().inputs
        return [Instruction(mnemonic, [d, p, *["off"] * self._is_global])]

    @property
    def stem(self) -> str:
        return self.form

    @property
    def intrinsic_stem(self) -> str:
        """Where RDNA4 has the same load, its intrinsic serves CDNA5 too."""
        load = self.load
        return (
            load._replace(isa=Isa.RDNA4) if self._is_global and load.element >= 8 else load
        ).name

    def since(self, llvm: int) -> int:
        return {Isa.CDNA4: 20, Isa.CDNA5: 21}.get(self.load.isa, OLDEST_LLVM)

    def builtin(self, llvm: int) -> Builtin:
        builtin = super().builtin(llvm)
        if self.load.isa is not Isa.RDNA4 or self.load.type.element == "bfloat":
            return builtin
        return builtin._replace(formerly=re.sub(r"_b\d+", "", builtin.name))

    @property
    def load(self) -> _Load:
        return _LOADS[self.form]

    @property
    def _is_global(self) -> bool:
        return self.load.prefix == "global_load"
