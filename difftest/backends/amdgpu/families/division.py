"""The steps of a division, and of the reduction of an angle."""

from collections.abc import Iterator

from difftest.backends.amdgpu.availability import EVERY_GFX
from difftest.backends.amdgpu.families.arithmetic import FLOATS, on_floats, vcc
from difftest.backends.amdgpu.families.lanewise import Function, Lanewise
from difftest.backends.amdgpu.families.types import BOOL, DOUBLE, FLOAT, INT
from difftest.backends.amdgpu.op import GfxOp, Instruction
from difftest.backends.amdgpu.targets import GfxTarget
from difftest.model.availability import Requirement
from difftest.model.op import axis, family
from difftest.model.operands import Argument, Immediate, Register
from difftest.model.spelling import Intrinsic

_SEGMENTS = {"b": (0, 1, 2, 20, 31, 32)}
_STEPS = {
    **on_floats("div_fixup", "f32 f64 f16", arity=3),
    **on_floats("div_fmas", "f32 f64", arity=3),
    "div_fast_f32": Function("fdiv.fast", None, FLOAT, (FLOAT, FLOAT), ulps=2.5),
    "trig_preop_f64": Function(
        "trig.preop", "trig_preop", DOUBLE, (DOUBLE, INT), selectors=_SEGMENTS
    ),
}


@family("gfx-div", section="Vector ALU Operations")
class Divide(Lanewise):
    """Finish a quotient, estimate one, or look up the digits of 2/π that an angle needs."""

    functions = _STEPS
    form: str = axis(*_STEPS)

    def operands(self) -> list[Register]:
        """`v_div_fmas` finds its last in VCC."""
        return self.registers() + [Register("scaled", BOOL)] * ("fmas" in self.form)

    def instructions(self, target: GfxTarget) -> list[Instruction]:
        if self.form == "div_fast_f32":  # Multiplications go around it.
            d, _, b = self.registers()
            return [Instruction("v_rcp_f32", [d, b], is_exact=False)]
        return super().instructions(target)


@family("gfx-div-scale", section="Vector ALU Operations")
class Scale(GfxOp):
    """Scale one side of the division a / b, and say whether the quotient must be scaled back."""

    type: str = axis("f32", "f64")
    side: str = axis("denominator", "numerator")

    def requirements(self) -> Iterator[Requirement]:
        yield Requirement(f"v_div_scale_{self.type}", EVERY_GFX)

    def operands(self) -> list[Argument]:
        type = FLOATS[self.type][0]
        return [
            Register("d", type, is_result=True),
            Register("scaled", BOOL, is_result=True),
            Register("a", type),
            Register("b", type),
            Immediate("side", self.side == "numerator", range(2), BOOL),
        ]

    def instructions(self, target: GfxTarget) -> list[Instruction]:
        [d, _], [a, b] = self.signature().results, self.signature().inputs
        operands = d, vcc(target), a if self.side == "numerator" else b, b, a
        return [Instruction(f"v_div_scale_{self.type}", operands, is_exact=False)]

    def intrinsic(self, llvm: int) -> Intrinsic:
        return Intrinsic("llvm.amdgcn.div.scale")

    def builtin(self, llvm: int) -> None:
        """clang's returns the flag through a pointer, which a program's frame cannot express."""
