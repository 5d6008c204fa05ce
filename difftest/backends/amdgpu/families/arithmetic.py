"""Functions of a lane's own values: transcendentals, cube maps, medians, and work on bytes."""

from typing import Any

from difftest.backends.amdgpu.availability import on
from difftest.backends.amdgpu.families.builtin import GFX9, GFX12
from difftest.backends.amdgpu.families.lanewise import FROM_RDNA3, Function, Lanewise, alike
from difftest.backends.amdgpu.families.types import (
    BFLOAT,
    BOOL,
    DOUBLE,
    FLOAT,
    HALF,
    INT,
    SHORT,
    UINT,
    ULONG,
    vec,
)
from difftest.backends.amdgpu.op import Bank, Field, Instruction
from difftest.backends.amdgpu.targets import GfxTarget, Isa
from difftest.model.op import axis, family
from difftest.model.route import Language
from difftest.model.spelling import Intrinsic

FLOATS = {"f32": (FLOAT, "f"), "f64": (DOUBLE, ""), "f16": (HALF, "h"), "bf16": (BFLOAT, "_bf16")}
"""Each with what it adds to a builtin's name."""


def on_floats(
    name: str, types: str, called: str = "", arity: int = 1, **traits: Any
) -> dict[str, Function]:
    """A row for each type. `called` is LLVM's name for it, if that is another."""
    functions, called = {}, called or name
    for suffix in types.split():
        type, ending = FLOATS[suffix]
        function = Function(called.replace("_", "."), called + ending, type, (type,) * arity)
        if type is BFLOAT or name == "tanh":
            function = function._replace(where=on(Isa.CDNA5), since=22)
        functions[f"{name}_{suffix}"] = function._replace(**traits)
    return functions


def vcc(target: GfxTarget) -> str:
    return "vcc" if target.wave == 64 else "vcc_lo"


_COARSE = 2**29
_POWERS = {"b": (0, 1, 2**32 - 1, 128, 2**32 - 150, 2**31 - 1, 2**31)}
_BYTES = {"c": (0x03020100, 0x07060504, 0x0C0C0C0C, 0x0B0A0908, 0x0D0C0400, 0x0C07FF03)}

_MATH = {
    **on_floats("sin", "f32 f16 bf16", ulps=1),
    **on_floats("cos", "f32 f16 bf16", ulps=1),
    **on_floats("log", "f32 bf16", ulps=1),
    **on_floats("exp", "f32 bf16", "exp2", ulps=1),
    **on_floats("tanh", "f32 f16 bf16", ulps=1),
    **{
        form: function._replace(ulps=_COARSE if function.result is DOUBLE else 1)
        for rows in (
            *(on_floats(name, "f32 f64 f16 bf16") for name in ("rcp", "rsq", "sqrt")),
            on_floats("rsq_clamp", "f32 f64"),
        )
        for form, function in rows.items()
    },
    # Only generations before Vega have it, and no sequence stands in for it.
    **on_floats("log_clamp", "f32", where=on()),
    "ldexp_f32": Function("ldexp", "ldexpf", FLOAT, (FLOAT, INT), selectors=_POWERS),
    "ldexp_f64": Function("ldexp", "ldexp", DOUBLE, (DOUBLE, INT), selectors=_POWERS),
    **on_floats("med3", "f32", "fmed3", 3, renamed=(GFX12, "med3_num_f32")),
    **on_floats("med3", "f16", "fmed3", 3, renamed=(GFX12, "med3_num_f16")),
    **{f"cube{x}_f32": alike(f"cube{x}", *[FLOAT] * 4) for x in ("id", "sc", "tc", "ma")},
    "perm_b32": alike("perm", *[UINT] * 4)._replace(selectors=_BYTES),
    **{x: alike(x, *[UINT] * 4) for x in ("sad_u8", "sad_hi_u8", "sad_u16", "msad_u8")},
    **{x: alike(x, ULONG, ULONG, UINT, ULONG) for x in ("qsad_pk_u16_u8", "mqsad_pk_u16_u8")},
    "mqsad_u32_u8": alike("mqsad_u32_u8", vec(4, UINT), ULONG, UINT, vec(4, UINT)),
}
_INTO_SGPR = {f"{x}_{y}" for x in ("exp", "log", "rcp", "rsq", "sqrt") for y in ("f32", "f16")}
"""From RDNA4 on, these have a twin for uniform operands."""


@family("gfx-math", section="Vector ALU Operations")
class Math(Lanewise):
    """Compute a function of up to three values, in each lane on its own."""

    functions = _MATH
    form: str = axis(*_MATH)

    def instructions(self, target: GfxTarget) -> list[Instruction]:
        operands, form = self.registers(), self.form
        if form.startswith("rsq_clamp"):  # A minimum and a maximum follow.
            return [Instruction(f"v_{form.replace('_clamp', '')}", operands, is_exact=False)]
        uniform = Instruction(f"v_s_{form}", [Field(x, Bank.SCALAR) for x in operands])
        has_twin = target in GFX12 and form in _INTO_SGPR
        return super().instructions(target) + [uniform] * has_twin

    @property
    def canonical(self) -> str | None:
        return "llvm.sqrt" if self.form == "sqrt_f16" else None

    def is_ungated(self, target: GfxTarget, language: Language) -> bool:
        """Only llc explains that it has no v_log_clamp."""
        return self.form == "log_clamp_f32" and language is not Language.LLVM

    def intrinsic(self, llvm: int) -> Intrinsic | None:
        is_generic = self.function.intrinsic == "ldexp"
        return Intrinsic("llvm.ldexp") if is_generic else super().intrinsic(llvm)


_CLASSES = {"b": (0, 0x3FF, 3, 1, 0x204, 0x60, 0x90, 0x1F8, 0x3C, 0x400)}
_PARTS = {
    **on_floats("fract", "f32 f64 f16"),
    **on_floats("frexp_mant", "f32 f64 f16"),
    **on_floats("frexp_exp_i32", "f32 f64", "frexp_exp", result=INT),
    **on_floats("frexp_exp_i16", "f16", "frexp_exp", result=SHORT),
    **{
        form: row._replace(sources=(*row.sources, INT), result=BOOL, selectors=_CLASSES)
        for form, row in on_floats("cmp_class", "f32 f64 f16", "class").items()
    },
}


@family("gfx-float-parts", section="Vector ALU Operations")
class Parts(Lanewise):
    """Take the fraction, the significand or the exponent of a float, or test its class."""

    functions = _PARTS
    form: str = axis(*_PARTS)

    def instructions(self, target: GfxTarget) -> list[Instruction]:
        d, *sources = self.registers()
        if d.type is BOOL:  # The mask has yet to become a value in each lane.
            return [Instruction(self.opcode(target), [vcc(target), *sources], is_exact=False)]
        return super().instructions(target)


_WITH_MAD = on(Isa.VEGA, Isa.VEGA7, Isa.CDNA1, Isa.CDNA2, Isa.RDNA1)
_LEGACY = {
    "mul_legacy_f32": Function(
        "fmul.legacy",
        None,
        FLOAT,
        [FLOAT] * 2,
        renamed=(FROM_RDNA3, "mul_dx9_zero_f32"),
        commutes=True,
    ),
    "fma_legacy_f32": Function(
        *("fma.legacy", None, FLOAT, [FLOAT] * 3, on(Isa.RDNA2) | FROM_RDNA3),
        renamed=(FROM_RDNA3, "fma_dx9_zero_f32"),
        in_place=("fmac_legacy_f32", "fmac_dx9_zero_f32"),
        commutes=True,
    ),
    "mad_f32": Function(
        "fmad.ftz", None, FLOAT, [FLOAT] * 3, _WITH_MAD, in_place=["mac_f32"], commutes=True
    ),
    "mad_legacy_f16": Function(
        "fmad.ftz", None, HALF, [HALF] * 3, GFX9, in_place=["mac_f16"], commutes=True
    ),
    # Only generations before Vega have these.
    "rcp_legacy_f32": Function("rcp.legacy", None, FLOAT, [FLOAT], on()),
    "rsq_legacy_f32": Function("rsq.legacy", None, FLOAT, [FLOAT], on()),
}


@family("gfx-legacy", section="Vector ALU Operations")
class Legacy(Lanewise):
    """Multiply by rules from before IEEE 754: zero times anything is zero, or denormals are."""

    functions = _LEGACY
    form: str = axis(*_LEGACY)
