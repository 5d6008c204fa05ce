"""Atomics through a buffer's descriptor."""

from collections.abc import Iterator
from typing import NamedTuple

from difftest.backends.amdgpu.availability import EVERY_GFX, Processors, on
from difftest.backends.amdgpu.families.atomic import DOUBLES
from difftest.backends.amdgpu.families.buffer import RENAMED, SECTION, TYPES, Buffered, Form
from difftest.backends.amdgpu.families.builtin import CDNA3_AND_4, GFX9, GFX10, GFX11, GFX12
from difftest.backends.amdgpu.families.policy import cache_policy
from difftest.backends.amdgpu.families.types import (
    DOUBLE,
)
from difftest.backends.amdgpu.op import Field, Instruction
from difftest.backends.amdgpu.targets import GfxTarget, Isa
from difftest.model.availability import Requirement
from difftest.model.op import Dispute, axis, family, option
from difftest.model.operands import Argument, Register
from difftest.model.spelling import OLDEST_LLVM, Builtin, Intrinsic


class Update(NamedTuple):
    """What an atomic does."""

    operation: str
    """That of atomicrmw, or `cmpxchg`."""
    before: str
    """Its mnemonic before RDNA3."""
    after: str
    """From RDNA3 on, without the width."""
    where: dict[str, Processors] = dict.fromkeys(["i32", "i64"], EVERY_GFX)
    """For each of its types."""
    since: int = OLDEST_LLVM


_PAIRS = on(Isa.CDNA1, Isa.CDNA2) | CDNA3_AND_4 | GFX12
_SUMS = {"f32": _PAIRS | GFX11, "f64": DOUBLES, "v2f16": _PAIRS, "v2bf16": on(Isa.CDNA4) | GFX12}
_EXTREMES = {"f32": GFX10 | RENAMED, "f64": GFX10 | DOUBLES}
UPDATES = {
    "add": Update("add", "add", "add_u"),
    "sub": Update("sub", "sub", "sub_u"),
    **{x: Update(x, x, f"{x}_b") for x in ("and", "or", "xor")},
    **{f"s{x}": Update(x, f"s{x}", f"{x}_i") for x in ("min", "max")},
    **{f"u{x}": Update(f"u{x}", f"u{x}", f"{x}_u") for x in ("min", "max")},
    **{x: Update(f"u{x}_wrap", x, f"{x}_u") for x in ("inc", "dec")},
    "swap": Update("xchg", "swap", "swap_b", dict.fromkeys(["i32", "i64", "f32"], EVERY_GFX)),
    "cmpswap": Update("cmpxchg", "cmpswap", "cmpswap_b"),
    "cond.sub.u32": Update("usub_cond", "cond_sub_u32", "cond_sub_u", {"i32": GFX12}),
    "sub.clamp.u32": Update("usub_sat", "csub", "csub_u", {"i32": on(Isa.RDNA2) | RENAMED}, 22),
    "fadd": Update("fadd", "add_f32", "add_f", _SUMS),
    **{f"f{x}": Update(f"f{x}", f"f{x}", f"{x}_f", _EXTREMES) for x in ("min", "max")},
}
"""By the last part of the intrinsic's name."""


@family("gfx-buffer-atomic", section=SECTION)
class BufferAtomic(Buffered):
    """Update a value in a buffer, unless it is out of range, and perhaps return what it was."""

    update: str = axis(*(f"{name}.{type}" for name, x in UPDATES.items() for type in x.where))
    form: Form = axis(*Form)
    returns: bool = option(True, False)
    policy: int = option(0, 2, 4, 16)

    is_always_sampled = True
    disputes = (
        Dispute(
            "cascade-without-scope",
            (),
            ("gfx-buffer-atomic:policy=4@RDNA4|CDNA5",),
            "llvm-mc cannot read a cascading atomic at CU scope, or one that returns a value. "
            "The manuals say that the latter is just not deferred.",
        ),
    )

    @property
    def operation(self) -> str:
        return self.update.rpartition(".")[0]

    @property
    def type(self) -> str:
        return self.update.rpartition(".")[2]

    def requirements(self) -> Iterator[Requirement]:
        where = UPDATES[self.operation].where[self.type]
        yield Requirement(f"buffer_atomic_{self.operation} of {self.type}", where)
        if self.returns and self.operation == "fadd":
            yield Requirement("the old value of a sum of floats", EVERY_GFX - on(Isa.CDNA1))

    @property
    def stem(self) -> str:
        return f"buffer.atomic.{self.operation}"

    @property
    def since(self) -> int:
        return UPDATES[self.operation].since

    @property
    def data(self) -> list[Register]:
        """The old value, the operand, and for `cmpswap` the value to compare with."""
        type, names = TYPES[self.type], ["a", *["expected"] * (self.operation == "cmpswap")]
        return [Register("d", type, is_result=True), *(Register(x, type) for x in names)]

    def operands(self) -> list[Argument]:
        return [*self.data[not self.returns :], *self.place(), self.hint]

    def instructions(self, target: GfxTarget) -> list[Instruction]:
        d, a, *rest = self.data
        data = Field(d, before=a) if self.returns else Field(a)
        # Any atomic may return a value that nothing uses. DLC means nothing to one.
        controls = {self.policy | self.returns, self.policy | 1}
        controls |= {x & ~4 for x in controls if target in GFX10}
        mnemonic, fields = (
            f"buffer_atomic_{self._name(target)}",
            [data._replace(following=tuple(rest))],
        )
        return [
            self.access(mnemonic, fields, *cache_policy(x, target, "atomic"))
            for x in sorted(controls)
        ]

    def _name(self, target: GfxTarget) -> str:
        update, type = UPDATES[self.operation], TYPES[self.type]
        if type.length > 1:
            return f"pk_add_{self.type[2:]}"
        if target in GFX12:
            name = update.after.replace("csub", "sub_clamp")
            return f"{name.replace('_f', '_num_f') if 'fm' in self.operation else name}{type.bits}"
        if target in GFX11 or (type is DOUBLE and target in GFX9):
            return f"{update.after}{type.bits}"
        return update.before + "_x2" * (type.bits == 64)

    def intrinsic(self, llvm: int) -> Intrinsic:
        """It has a result even if nothing uses that."""
        return super().intrinsic(llvm)._replace(results=(self.data[0],))

    def builtin(self, llvm: int) -> Builtin | None:
        name = f"{self.operation}_{self.type}"
        is_spelled = name in ("add_i32", "fadd_f32", "fadd_v2f16") or name.startswith("fm")
        if self.form is not Form.RAW_PTR or not (is_spelled and self.returns):
            return None
        return Builtin(f"__builtin_amdgcn_raw_ptr_buffer_atomic_{name}", since=22)
