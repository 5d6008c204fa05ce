"""CDNA5's atomic accesses that are calls, with an ordering and a scope for arguments.

AMDGPUUsage, "'llvm.amdgcn.cooperative.atomic' Intrinsics" and "llvm.amdgcn.global.load.monitor".
"""

from collections.abc import Iterator

from difftest.backends.amdgpu.availability import on
from difftest.backends.amdgpu.families.atomic import Segment
from difftest.backends.amdgpu.families.memory_model import (
    GENERATIONS,
    Action,
    Atomicity,
    Order,
    Scope,
)
from difftest.backends.amdgpu.families.ordered import Ordered
from difftest.backends.amdgpu.families.types import INT, pointer, vec
from difftest.backends.amdgpu.op import Instruction
from difftest.backends.amdgpu.targets import GfxTarget, Isa
from difftest.model.availability import Requirement
from difftest.model.op import axis, family, option, rule
from difftest.model.operands import Register
from difftest.model.spelling import Intrinsic, Snippet

LINE_BYTES = 128
_ORDERS = {Order.MONOTONIC: 0, Order.ACQUIRE: 2, Order.RELEASE: 3, Order.SEQ_CST: 5}
"""As C numbers them."""


@family("gfx1250-access", section="Memory Monitor and Wait (MWAIT)")
class CalledAccess(Ordered):
    """Load or store 128 bytes at once, a part in each lane, or load and watch a cache line."""

    form: str = axis("cooperative_load", "cooperative_store", "monitor_load")
    bits: int = axis(32, 64, 128)
    segment: Segment = option(Segment.GLOBAL, Segment.FLAT)
    order: Order = option(*_ORDERS)
    scope: Scope = option(*reversed(Scope))

    @rule
    def direction(self) -> str | None:
        """A load cannot release, and a store cannot acquire."""
        wrong = Order.ACQUIRE if self.is_store else Order.RELEASE
        return (
            f"an atomic {self.atomicity.action} cannot be {wrong}" if self.order is wrong else None
        )

    @property
    def is_store(self) -> bool:
        return self.form == "cooperative_store"

    @property
    def is_cooperative(self) -> bool:
        return self.form != "monitor_load"

    @property
    def has_instruction(self) -> bool:
        """A cooperative access is an ordinary one, which only CDNA5 performs at once."""
        return not self.is_cooperative

    def requirements(self) -> Iterator[Requirement]:
        yield Requirement(self.form, on(Isa.CDNA5))

    def operands(self) -> list[Register]:
        type = vec(self.bits // 32, INT)
        p = Register("p", pointer(self.segment.space, type))
        return [p, Register("a", type)] if self.is_store else [Register("d", type, True), p]

    def instructions(self, target: GfxTarget) -> list[Instruction]:
        action = self.atomicity.action
        mnemonic = f"{self.segment}_{action}{'_monitor' * (not self.is_cooperative)}_b{self.bits}"
        base = ["off"] * (self.segment is Segment.GLOBAL)
        policies = GENERATIONS[Isa.CDNA5].policies(action, self.scope)
        return [Instruction(mnemonic, [*self.operands(), *base], policy) for policy in policies]

    @property
    def atomicity(self) -> Atomicity:
        action = Action.STORE if self.is_store else Action.LOAD
        return Atomicity(action, self.order, self.scope, self.segment.space)

    def builtin(self, llvm: int) -> None:
        """It is entered from IR."""

    def intrinsic(self, llvm: int) -> Intrinsic | None:
        """Before 23, a monitoring load was not atomic. `gfx1250-load` has that one."""
        if self.is_cooperative:
            shape = f"{8 * LINE_BYTES // self.bits}x{self.bits // 8}B"
            name = f"llvm.amdgcn.cooperative.atomic.{self.atomicity.action}.{shape}"
            return Intrinsic(name, since=22)
        name = f"llvm.amdgcn.{self.segment}.load.monitor.b{self.bits}"
        return Intrinsic(name, since=23) if llvm >= 23 else None

    def snippet(self, llvm: int) -> Snippet | None:
        """Its scope is metadata, which no `Intrinsic` takes."""
        if not (called := self.intrinsic(llvm)) or not called.since:
            return None
        signature, scope = self.signature(), f'metadata !{{!"{self.atomicity.syncscope}"}}'
        passed = [
            *(f"{x.type.llvm} %{x.name}" for x in signature.inputs),
            f"i32 {_ORDERS[self.order]}",
        ]
        head = "call void" if self.is_store else f"%d = call {signature.results[0].type.llvm}"
        line = f"{head} @{called.name}({', '.join([*passed, scope])})"
        return Snippet(called.name, (line,), called.since)
