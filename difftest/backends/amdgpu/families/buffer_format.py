"""Accesses to a buffer that go by a format, and the scalar unit's loads from one."""

from collections.abc import Iterator

from difftest.backends.amdgpu.availability import EVERY_GFX, on
from difftest.backends.amdgpu.buffer_formats import Format, Numbering
from difftest.backends.amdgpu.families.buffer import (
    RENAMED,
    SECTION,
    TYPES,
    Buffered,
    Form,
    size_names,
)
from difftest.backends.amdgpu.families.builtin import GFX12
from difftest.backends.amdgpu.families.policy import cache_policy
from difftest.backends.amdgpu.families.types import INT, UINT, vec
from difftest.backends.amdgpu.op import Bank, Field, GfxOp, Instruction
from difftest.backends.amdgpu.targets import GfxTarget, Isa
from difftest.model.availability import Requirement
from difftest.model.op import axis, family, option
from difftest.model.operands import Argument, Immediate, Register
from difftest.model.spelling import Intrinsic


@family("gfx-buffer-format", section=SECTION)
class FormatAccess(Buffered):
    """Load or store up to four components. All of them are in range, or none is.

    The format is the descriptor's. With a `numbering` it is an immediate instead: the number that
    such processors have for the type's own format.
    """

    verb: str = axis("load", "store")
    form: Form = axis(*Form)
    numbering: Numbering | None = option(None, *Numbering)
    type: str = option("v2f32", "f32", "v3f32", "v4f32", "f16", "v2f16", "v4f16")
    policy: int = option(0, 1, 2)

    is_always_sampled = True

    def requirements(self) -> Iterator[Requirement]:
        yield Requirement("a buffer with a format", EVERY_GFX - on(Isa.CDNA5))

    @property
    def stem(self) -> str:
        return f"tbuffer.{self.verb}" if self.numbering else f"buffer.{self.verb}.format"

    @property
    def data(self) -> Register:
        is_load = self.verb == "load"
        return Register("d" if is_load else "a", TYPES[self.type], is_result=is_load)

    @property
    def format(self) -> Format:
        type = self.data.type
        return Format(type.bits // type.length, type.length)

    def operands(self) -> Iterator[Argument]:
        yield from (self.data, *self.place())
        if self.numbering:
            yield Immediate("format", self.numbering.number(self.format), range(128), INT)
        yield self.hint

    def instructions(self, target: GfxTarget) -> list[Instruction]:
        parts = ["format", *["d16"] * (self.format.bits == 16)][:: -1 if target in RENAMED else 1]
        mnemonic = "_".join(["buffer", self.verb, *parts, "xyzw"[: self.format.length]])
        data, policy = [Field(self.data)], cache_policy(self.policy, target, self.verb)
        if not self.numbering:
            return [self.access(mnemonic, data, *policy)]
        own = Numbering.of(target.isa)
        way = self.access(
            f"t{mnemonic}", data, *policy, before=f"format:{own.spelling(self.format)}"
        )
        # Elsewhere the number stands for some other format.
        return [
            way._replace(is_exact=own.number(self.format) == self.numbering.number(self.format))
        ]


_SCALAR_TYPES = {x.mangled: x for x in (vec(n, UINT) for n in (1, 2, 3, 4, 8, 16))}
_SCALAR_TYPES |= {name: TYPES[name] for name in ("f32", "v4f32")}


@family("gfx-buffer-scalar", section="Scalar Memory Addressing")
class ScalarLoad(GfxOp):
    """Load from a raw buffer that does not change. If the lanes may differ, a vector load does."""

    type: str = option(*_SCALAR_TYPES)

    def requirements(self) -> Iterator[Requirement]:
        yield Requirement("s_buffer_load", EVERY_GFX)

    @property
    def bounded(self) -> tuple[str, ...]:
        return ("buffer", "offset")

    def operands(self) -> list[Argument]:
        d = Register("d", _SCALAR_TYPES[self.type], is_result=True)
        return [
            d,
            Register("buffer", vec(4, INT)),
            Register("offset", INT),
            Immediate("", 0, range(1), INT),
        ]

    def instructions(self, target: GfxTarget) -> list[Instruction]:
        d, buffer, offset = (x for x in self.operands() if isinstance(x, Register))
        if d.type.length == 3 and target not in GFX12:
            d = d._replace(type=vec(4, UINT))
        [whole] = size_names(d.type.bits, target, is_load=True)
        scalars = [Field(x, Bank.SCALAR) for x in (d, buffer, offset)]
        # A vector load has four dwords at most, and may take the place of one of three.
        parts = (
            size_names(min(x, 128), target, is_load=True)[0]
            for x in {d.type.bits, _SCALAR_TYPES[self.type].bits}
        )
        return [
            Instruction(f"s_buffer_load_{whole}", scalars, is_exact=False),
            *(Instruction(f"buffer_load_{x}", is_exact=False) for x in sorted(parts)),
        ]

    def intrinsic(self, llvm: int) -> Intrinsic:
        return Intrinsic("llvm.amdgcn.s.buffer.load")

    def builtin(self, llvm: int) -> None:
        """It is entered from IR."""
