"""Functions of a lane's own values: transcendentals, cube maps, medians, and work on bytes."""

from collections.abc import Iterator
from typing import NamedTuple

from difftest.backends.amdgpu.availability import EVERY_GFX, Processors, on
from difftest.backends.amdgpu.families.builtin import GFX12, ClangBuiltin
from difftest.backends.amdgpu.families.types import (
    BFLOAT,
    DOUBLE,
    FLOAT,
    HALF,
    INT,
    UINT,
    ULONG,
    vec,
)
from difftest.backends.amdgpu.op import Bank, Field, Instruction
from difftest.backends.amdgpu.targets import GfxTarget, Isa
from difftest.model.availability import Requirement
from difftest.model.op import axis, family
from difftest.model.operands import Register, Scalar
from difftest.model.route import Language
from difftest.model.spelling import OLDEST_LLVM, Intrinsic


class _Function(NamedTuple):
    builtin: str
    intrinsic: str
    sources: tuple[Scalar, ...]
    """The result has the type of the first, or of the sum that comes last."""
    where: Processors = EVERY_GFX
    since: int = OLDEST_LLVM


_FLOATS = {"f32": (FLOAT, "f"), "f64": (DOUBLE, ""), "f16": (HALF, "h"), "bf16": (BFLOAT, "_bf16")}
"""Each with what it adds to a builtin's name."""


def _on_floats(name: str, types: str, called: str = "", arity: int = 1) -> dict[str, _Function]:
    functions, called = {}, called or name
    for suffix in types.split():
        type, ending = _FLOATS[suffix]
        function = _Function(called + ending, called, (type,) * arity)
        if type is BFLOAT or name == "tanh":
            function = function._replace(where=on(Isa.CDNA5), since=22)
        functions[f"{name}_{suffix}"] = function
    return functions


def _same_names(name: str, *sources: Scalar) -> _Function:
    return _Function(name, name, sources)


_FUNCTIONS = {
    **_on_floats("sin", "f32 f16 bf16"),
    **_on_floats("cos", "f32 f16 bf16"),
    **_on_floats("log", "f32 bf16"),
    **_on_floats("exp", "f32 bf16", "exp2"),
    **_on_floats("tanh", "f32 f16 bf16"),
    **_on_floats("rcp", "f32 f64 f16 bf16"),
    **_on_floats("rsq", "f32 f64 f16 bf16"),
    **_on_floats("sqrt", "f32 f64 f16 bf16"),
    **_on_floats("rsq_clamp", "f32 f64"),
    # Only generations before Vega have it, and no sequence stands in for it.
    "log_clamp_f32": _Function("log_clampf", "log_clamp", (FLOAT,), on()),
    "ldexp_f32": _Function("ldexpf", "ldexp", (FLOAT, INT)),
    "ldexp_f64": _Function("ldexp", "ldexp", (DOUBLE, INT)),
    **_on_floats("med3", "f32 f16", "fmed3", arity=3),
    **{f"cube{x}_f32": _same_names(f"cube{x}", *[FLOAT] * 3) for x in ("id", "sc", "tc", "ma")},
    "perm_b32": _same_names("perm", UINT, UINT, UINT),
    **{x: _same_names(x, UINT, UINT, UINT) for x in ("sad_u8", "sad_hi_u8", "sad_u16", "msad_u8")},
    **{x: _same_names(x, ULONG, UINT, ULONG) for x in ("qsad_pk_u16_u8", "mqsad_pk_u16_u8")},
    "mqsad_u32_u8": _same_names("mqsad_u32_u8", ULONG, UINT, vec(4, UINT)),
}
"""By instruction, without its `v_`."""
_INTO_SGPR = {f"{x}_{y}" for x in ("exp", "log", "rcp", "rsq", "sqrt") for y in ("f32", "f16")}
"""From RDNA4 on, these have a twin for uniform operands."""


@family("gfx-math", section="Vector ALU Operations")
class Math(ClangBuiltin):
    """Compute a function of up to three values, in each lane on its own."""

    form: str = axis(*_FUNCTIONS)

    def requirements(self) -> Iterator[Requirement]:
        yield Requirement(f"v_{self.form}", self._function.where)

    def operands(self) -> list[Register]:
        types = self._function.sources
        d = Register("d", types[-1 if "sad" in self.form else 0], is_result=True)
        return [d, *map(Register, "abc", types)]

    def instructions(self, target: GfxTarget) -> list[Instruction]:
        operands, form = self.operands(), self.form
        if form.startswith("rsq_clamp"):  # A minimum and a maximum follow.
            return [Instruction(f"v_{form.replace('_clamp', '')}", operands, is_exact=False)]
        if target not in GFX12:
            return [Instruction(f"v_{form}", operands)]
        own = Instruction(f"v_{form.replace('med3', 'med3_num')}", operands)
        uniform = Instruction(f"v_s_{form}", [Field(x, Bank.SCALAR) for x in operands])
        return [own, uniform] if form in _INTO_SGPR else [own]

    @property
    def canonical(self) -> str | None:
        return "llvm.sqrt" if self.form == "sqrt_f16" else None

    def is_ungated(self, target: GfxTarget, language: Language) -> bool:
        """Only llc explains that it has no v_log_clamp."""
        return self.form == "log_clamp_f32" and language is not Language.LLVM

    @property
    def stem(self) -> str:
        return self._function.builtin

    @property
    def intrinsic_stem(self) -> str:
        return self._function.intrinsic

    def since(self, llvm: int) -> int:
        return self._function.since

    def intrinsic(self, llvm: int) -> Intrinsic | None:
        is_generic = self.intrinsic_stem == "ldexp"
        return Intrinsic("llvm.ldexp") if is_generic else super().intrinsic(llvm)

    @property
    def _function(self) -> _Function:
        return _FUNCTIONS[self.form]
