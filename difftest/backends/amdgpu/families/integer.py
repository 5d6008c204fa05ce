"""Integer arithmetic within a lane: bit fields, short products, packing, and logic by table."""

from difftest.backends.amdgpu.availability import Processors, on
from difftest.backends.amdgpu.families.lanewise import FROM_RDNA3, Function, Lanewise, alike
from difftest.backends.amdgpu.families.types import (
    BOOL,
    FLOAT,
    HALF,
    INT,
    LONG,
    SHORT,
    UINT,
    ULONG,
    USHORT,
    vec,
)
from difftest.backends.amdgpu.op import Instruction, out_of_range
from difftest.backends.amdgpu.targets import GfxTarget, Isa
from difftest.model.op import Dispute, axis, family, option, rule
from difftest.model.operands import Argument, Immediate, Scalar

_CDNA5, _FROM_CDNA4 = on(Isa.CDNA5), on(Isa.CDNA4, Isa.CDNA5)
_COUNTS = (0, 1, 8, 24, 31, 32)
_FIELD = dict.fromkeys("bc", _COUNTS)


def _new(where: Processors, since: int, name: str, *types: Scalar) -> dict[str, Function]:
    """One that the instruction, the builtin and the intrinsic all have the name of."""
    return {name: alike(name, *types)._replace(where=where, since=since)}


_BITS = {
    "bfe_u32": alike("ubfe", *[UINT] * 4)._replace(selectors=_FIELD),
    "bfe_i32": alike("sbfe", *[UINT] * 4)._replace(selectors=_FIELD),
    "alignbyte_b32": alike("alignbyte", *[UINT] * 4)._replace(selectors={"c": (0, 1, 3, 4, 32)}),
    "ffbh_i32": Function("sffbh", None, INT, [INT], renamed=(FROM_RDNA3, "cls_i32")),
    **_new(_FROM_CDNA4, 20, "prng_b32", UINT, UINT),
    **_new(_CDNA5, 22, "perm_pk16_b4_u4", vec(2, UINT), UINT, UINT, vec(2, UINT)),
    **_new(_CDNA5, 22, "perm_pk16_b6_u4", vec(3, UINT), UINT, ULONG, vec(2, UINT)),
    **_new(_CDNA5, 22, "perm_pk16_b8_u4", vec(4, UINT), ULONG, ULONG, vec(2, UINT)),
}


@family("gfx-bits", section="Vector ALU Operations")
class Bits(Lanewise):
    """Extract, count or rearrange the bits of words."""

    functions = _BITS
    form: str = axis(*_BITS)

    def instructions(self, target: GfxTarget) -> list[Instruction]:
        takes_half = self.form == "alignbyte_b32" and target in FROM_RDNA3  # As its count.
        return [way._replace(is_exact=not takes_half) for way in super().instructions(target)]


_FACTORS = dict.fromkeys("ab", (0, 1, 2**23 - 1, 2**23, 2**24 - 1, 2**24, 2**32 - 1))
_PRODUCTS = {
    form: Function(f"{name}.{s}24", None, type, (INT, INT), commutes=True, selectors=_FACTORS)
    for s in "ui"
    for form, name, type in (
        (f"mul_{s}32_{s}24", "mul", INT),
        (f"mul_hi_{s}32_{s}24", "mulhi", INT),
        (f"mul_{s}64_{s}24", "mul", LONG),
    )
}


@family("gfx-mul24", section="Vector ALU Operations")
class Multiply(Lanewise):
    """Multiply the low 24 bits of two words, for one word of the product or for both."""

    functions = _PRODUCTS
    form: str = axis(*_PRODUCTS)

    def instructions(self, target: GfxTarget) -> list[Instruction]:
        if self.function.result is not LONG:
            return super().instructions(target)
        upper = Multiply(form=self.form.replace("mul", "mul_hi").replace("64", "32"))
        return [way._replace(is_exact=False) for way in upper.instructions(target)]


_SHORTS = (0, 0x7FFF, 0x8000, 0xFFFF, 0x10000, 2**32 - 0x8000, 2**32 - 0x8001)
_PACKS = {
    "cvt_pkrtz_f16_f32": alike("cvt_pkrtz", vec(2, HALF), FLOAT, FLOAT)._replace(
        renamed=(FROM_RDNA3, "cvt_pk_rtz_f16_f32")
    ),
    **{
        f"cvt_pknorm_{s}16_f32": alike(f"cvt_pknorm_{s}16", vec(2, type), FLOAT, FLOAT)._replace(
            renamed=(FROM_RDNA3, f"cvt_pk_norm_{s}16_f32")
        )
        for s, type in (("i", SHORT), ("u", USHORT))
    },
    **{
        f"cvt_pk_{s}16_{s}32": alike(f"cvt_pk_{s}16", vec(2, half), word, word)._replace(
            selectors=dict.fromkeys("ab", _SHORTS)
        )
        for s, half, word in (("i", SHORT, INT), ("u", USHORT, UINT))
    },
    "cvt_pk_u8_f32": alike("cvt_pk_u8_f32", UINT, FLOAT, UINT, UINT)._replace(
        selectors={"b": (0, 1, 3, 4)}
    ),
    "cvt_off_f32_i4": alike("cvt_off_f32_i4", FLOAT, INT)._replace(
        since=21, selectors={"a": (0, 1, 7, 8, 15, 16, 2**32 - 1)}
    ),
    **{
        name: alike(name, USHORT, *[UINT] * 3)._replace(
            where=_FROM_CDNA4, since=20, selectors={"c": _COUNTS}
        )
        for name in ("ashr_pk_i8_i32", "ashr_pk_u8_i32")
    },
    **_new(_CDNA5, 22, "sat_pk4_i4_i8", USHORT, UINT),
    **_new(_CDNA5, 22, "sat_pk4_u4_u8", USHORT, UINT),
}


@family("gfx-pack", section="Vector ALU Operations")
class Pack(Lanewise):
    """Narrow some values and pack them into a word, or widen an offset of four bits."""

    functions = _PACKS
    form: str = axis(*_PACKS)


_SUMS = {
    name: alike(name, *[type] * 4)._replace(where=_CDNA5, since=22, commutes=True)
    for bound in ("max", "min")
    for name, type in (
        (f"add_{bound}_i32", INT),
        (f"add_{bound}_u32", UINT),
        (f"pk_add_{bound}_i16", vec(2, SHORT)),
        (f"pk_add_{bound}_u16", vec(2, USHORT)),
    )
}


@family("gfx-add-bound", section="Vector ALU Operations")
class AddAndBound(Lanewise):
    """Add with saturation, and take the minimum or the maximum of that and a third value."""

    functions = _SUMS
    form: str = axis(*_SUMS)
    clamp: bool = option(False, True)

    def operands(self) -> list[Argument]:
        return [*self.registers(), Immediate("clamp", self.clamp, range(2), BOOL)]

    def instructions(self, target: GfxTarget) -> list[Instruction]:
        ways = super().instructions(target)
        return [way._replace(modifiers=[self.clamp and "clamp"]) for way in ways]


_LOGIC = {
    name: Function("bitop3", name, type, [type] * 3, _FROM_CDNA4, since=20)
    for name, type in (("bitop3_b32", INT), ("bitop3_b16", SHORT))
}


@family("gfx-bitop3", section="Vector ALU Operations")
class TruthTable(Lanewise):
    """Combine the bits of three values by a truth table."""

    functions = _LOGIC
    form: str = axis(*_LOGIC)
    table: int = axis(0xCA, 0, 0xFF, 0xF0, 0xCC, 0xAA, 0x96, 0xE8, 0x3C, 0x50, 0x1B, 0x02, 256)

    disputes = (
        Dispute(
            "wide-truth-table",
            ("immediate",),
            ("gfx-bitop3:table=256",),
            "llvm-mc takes any number as the table of v_bitop3, and encodes its lower 8 bits.",
        ),
    )

    @rule
    def immediate(self) -> str | None:
        """The table has eight entries."""
        return out_of_range(f"v_{self.form}", self.operands())

    def operands(self) -> list[Argument]:
        return [*self.registers(), Immediate("table", self.table, range(256), UINT)]

    def instructions(self, target: GfxTarget) -> list[Instruction]:
        table = f"bitop3:{self.table:#x}" if self.table > 10 else f"bitop3:{self.table}"
        return [Instruction(f"v_{self.form}", self.registers(), [bool(self.table) and table])]
