"""Dot products within a lane: the V_DOT instructions."""

from collections.abc import Iterator
from enum import StrEnum

from difftest.backends.amdgpu.availability import Processors, on
from difftest.backends.amdgpu.families.types import (
    BFLOAT,
    BOOL,
    FLOAT,
    HALF,
    INT,
    SHORT,
    UINT,
    USHORT,
    passed_as,
    vec,
)
from difftest.backends.amdgpu.op import Field, GfxOp, Instruction, bit_list
from difftest.backends.amdgpu.targets import GfxTarget, Isa
from difftest.model.availability import Requirement
from difftest.model.op import Dispute, axis, family, option, rule
from difftest.model.operands import Immediate, Operand, Register, Scalar
from difftest.model.route import Language
from difftest.model.spelling import OLDEST_LLVM, Builtin, Intrinsic


class Form(StrEnum):
    """The instruction, without its `v_`."""

    F16 = "dot2_f32_f16"
    F16_F16 = "dot2_f16_f16"
    BF16 = "dot2_f32_bf16"
    BF16_BF16 = "dot2_bf16_bf16"
    BF16_IN_PLACE = "dot2c_f32_bf16"
    I16 = "dot2_i32_i16"
    U16 = "dot2_u32_u16"
    I8 = "dot4_i32_i8"
    U8 = "dot4_u32_u8"
    IU8 = "dot4_i32_iu8"
    I4 = "dot8_i32_i4"
    U4 = "dot8_u32_u4"
    IU4 = "dot8_i32_iu4"
    FP8_FP8 = "dot4_f32_fp8_fp8"
    FP8_BF8 = "dot4_f32_fp8_bf8"
    BF8_FP8 = "dot4_f32_bf8_fp8"
    BF8_BF8 = "dot4_f32_bf8_bf8"

    @property
    def has_signs(self) -> bool:
        return self in (Form.IU8, Form.IU4)

    @property
    def is_fp8(self) -> bool:
        return self.endswith(("fp8", "bf8"))

    @property
    def has_clamp(self) -> bool:
        return not (self.is_fp8 or self in (Form.F16_F16, Form.BF16_BF16))


# The RDNA1 manual describes gfx1010. Two of its siblings have the dot products of RDNA2.
_FIRST = on(Isa.VEGA7, Isa.CDNA1, Isa.CDNA2, Isa.CDNA3, Isa.CDNA4, "gfx1011", "gfx1012", Isa.RDNA2)
_RDNA3_ON = on(Isa.RDNA3, Isa.RDNA35, Isa.RDNA4)
_PROCESSORS: dict[Form, Processors] = {
    Form.F16: _FIRST | _RDNA3_ON,
    Form.BF16: on(Isa.CDNA4) | _RDNA3_ON,
    Form.BF16_IN_PLACE: on(Isa.CDNA4),
    **dict.fromkeys([Form.F16_F16, Form.BF16_BF16], _RDNA3_ON),
    **dict.fromkeys([Form.I16, Form.U16, Form.I8, Form.I4], _FIRST),
    **dict.fromkeys([Form.U8, Form.U4], _FIRST | _RDNA3_ON | on(Isa.CDNA5)),
    **dict.fromkeys([Form.IU8, Form.IU4], _RDNA3_ON | on(Isa.CDNA5)),
    **{form: on(Isa.RDNA4) for form in Form if form.is_fp8},
}
_TYPES: dict[Form, tuple[Scalar, Scalar]] = {
    Form.F16: (vec(2, HALF), FLOAT),
    Form.F16_F16: (vec(2, HALF), HALF),
    Form.BF16: (passed_as(vec(2, BFLOAT), vec(2, SHORT)), FLOAT),
    Form.BF16_BF16: (passed_as(vec(2, BFLOAT), vec(2, SHORT)), passed_as(BFLOAT, SHORT)),
    Form.BF16_IN_PLACE: (vec(2, BFLOAT), FLOAT),
    Form.I16: (vec(2, SHORT), INT),
    Form.U16: (vec(2, USHORT), UINT),
    **dict.fromkeys([Form.I8, Form.I4, Form.IU8, Form.IU4], (INT, INT)),
    **dict.fromkeys([Form.U8, Form.U4], (UINT, UINT)),
    **{form: (UINT, FLOAT) for form in Form if form.is_fp8},
}
"""Those of the multiplicands, and of the sum."""
_NAMES = {
    Form.F16: "fdot2",
    Form.F16_F16: "fdot2_f16_f16",
    Form.BF16: "fdot2_f32_bf16",
    Form.BF16_BF16: "fdot2_bf16_bf16",
    Form.BF16_IN_PLACE: "fdot2c_f32_bf16",
    Form.I16: "sdot2",
    Form.U16: "udot2",
    Form.I8: "sdot4",
    Form.U8: "udot4",
    Form.IU8: "sudot4",
    Form.I4: "sdot8",
    Form.U4: "udot8",
    Form.IU4: "sudot8",
}
_CDNA = on(Isa.CDNA1, Isa.CDNA2, Isa.CDNA3, Isa.CDNA4)
_CDNA_AND_RDNA2 = _CDNA | on("gfx1011", "gfx1012", Isa.RDNA2)
_IN_PLACE = [
    (Form.F16, "v_dot2c_f32_f16", _CDNA_AND_RDNA2),
    (Form.F16, "v_dot2acc_f32_f16", on(Isa.RDNA3, Isa.RDNA35)),
    (Form.BF16, "v_dot2c_f32_bf16", on(Isa.CDNA4)),
    (Form.I16, "v_dot2c_i32_i16", _CDNA),
    (Form.I8, "v_dot4c_i32_i8", _CDNA_AND_RDNA2),
    (Form.I4, "v_dot8c_i32_i4", _CDNA),
]
"""The shorter encodings, which add to their destination."""


@family("dot", section="VOP3P Instructions")
class Dot(GfxOp):
    """Multiply the elements of two words, and add the products to a third."""

    form: Form = axis(*Form)
    a_signed: bool = option(False, True)
    b_signed: bool = option(False, True)
    clamp: bool = option(False, True)

    disputes = (
        Dispute(
            "signed-dot-as-alias",
            ("arch",),
            ("dot:form=dot4_i32_i8|dot8_i32_i4@RDNA3|RDNA3.5|RDNA4|CDNA5",),
            "From RDNA3 on, llvm-mc reads v_dot4_i32_i8 and v_dot8_i32_i4 as the IU forms. "
            "The manuals no longer have those names.",
        ),
        Dispute(
            "negated-dot",
            ("signs",),
            ("dot",),
            "NEG is an operand modifier for floats, and llvm-mc takes it on integers too. "
            "The manuals give it the meaning of a sign only in the IU forms.",
        ),
    )

    @rule
    def signs(self) -> str | None:
        """Only the IU forms are told which multiplicands are signed."""
        if not self.form.has_signs and (self.a_signed or self.b_signed):
            return f"v_{self.form} has fixed signs"
        return None

    @rule
    def clamping(self) -> str | None:
        """The forms on fp8, and those with a sum of 16 bits, cannot clamp."""
        return f"v_{self.form} cannot clamp" if self.clamp and not self.form.has_clamp else None

    def requirements(self) -> Iterator[Requirement]:
        yield Requirement(f"v_{self.form}", _PROCESSORS[self.form])

    def operands(self) -> Iterator[Operand]:
        d, a, b, c = self._registers()
        yield d
        for register, is_signed in ((a, self.a_signed), (b, self.b_signed)):
            if self.form.has_signs:
                yield Immediate(f"{register.name}_signed", is_signed, range(2), BOOL)
            yield register
        yield c
        if self.form.has_clamp:
            yield Immediate("clamp", self.clamp, range(2), BOOL)

    def instructions(self, target: GfxTarget) -> list[Instruction]:
        d, a, b, c = self._registers()
        modifiers = [bit_list("neg_lo", self.a_signed, self.b_signed, 0), self.clamp and "clamp"]
        in_place = (Field(d, before=c), a, b)
        if self.form is Form.BF16_IN_PLACE:
            return [Instruction(f"v_{self.form}", in_place, modifiers)]
        shorter = (name for form, name, where in _IN_PLACE if form is self.form and target in where)
        own = Instruction(f"v_{self.form}", [d, a, b, c], modifiers)
        return [own, *(Instruction(name, in_place, modifiers) for name in shorter)]

    def is_ungated(self, target: GfxTarget, language: Language) -> bool:
        """llc uses the IU form with both signs set, but clang refuses the builtin."""
        is_expanded = self.form in (Form.I8, Form.I4) and target in _PROCESSORS[Form.IU8]
        return is_expanded and language is not Language.CLANG

    def builtin(self, llvm: int) -> Builtin:
        return Builtin(f"__builtin_amdgcn_{self._name}", self._since)

    def intrinsic(self, llvm: int) -> Intrinsic:
        return Intrinsic(f"llvm.amdgcn.{self._name.replace('_', '.')}", since=self._since)

    @property
    def _name(self) -> str:
        return _NAMES.get(self.form, self.form)

    @property
    def _since(self) -> int:
        return 20 if self.form is Form.BF16_IN_PLACE else OLDEST_LLVM

    def _registers(self) -> tuple[Register, Register, Register, Register]:
        factor, total = _TYPES[self.form]
        d = Register("d", total, is_result=True)
        return d, Register("a", factor), Register("b", factor), Register("c", total)
