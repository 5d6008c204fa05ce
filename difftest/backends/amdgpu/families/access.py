"""LLVM IR's own atomic accesses to a word of global memory, of the LDS, or of either."""

from collections.abc import Iterator
from enum import StrEnum, auto

from difftest.backends.amdgpu.availability import EVERY_GFX
from difftest.backends.amdgpu.families.atomic import Segment, returning
from difftest.backends.amdgpu.families.builtin import GFX11, GFX12
from difftest.backends.amdgpu.families.memory_model import (
    GENERATIONS,
    Action,
    Atomicity,
    Order,
    Scope,
)
from difftest.backends.amdgpu.families.ordered import Ordered, first_release
from difftest.backends.amdgpu.families.types import INT, pointer, vec
from difftest.backends.amdgpu.op import Instruction
from difftest.backends.amdgpu.targets import GfxTarget
from difftest.model.availability import Requirement
from difftest.model.op import axis, family, option, rule
from difftest.model.operands import Register
from difftest.model.spelling import Snippet


class Form(StrEnum):
    LOAD = auto()
    STORE = auto()
    ADD = auto()
    ADD_NORET = auto()
    """Its result is not used, so from RDNA1 on it counts as a store."""
    CMPXCHG = auto()


# For vector memory and for the LDS: first the older names, and then those from RDNA3 on.
_MNEMONICS = {
    Form.LOAD: ("load_dword", "read_b32", "load_b32", "load_b32"),
    Form.STORE: ("store_dword", "write_b32", "store_b32", "store_b32"),
    Form.ADD: ("atomic_add", "add_rtn_u32", "atomic_add_u32", "add_rtn_u32"),
    Form.ADD_NORET: ("atomic_add", "add_u32", "atomic_add_u32", "add_u32"),
    Form.CMPXCHG: ("atomic_cmpswap", "cmpst_rtn_b32", "atomic_cmpswap_b32", "cmpstore_rtn_b32"),
}
_RENAMED = GFX11 | GFX12


@family("gfx-access", section="Data Dependency Resolution")
class Access(Ordered):
    """Load, store, add to or compare and exchange a word, with an ordering and a scope."""

    form: Form = axis(*Form)
    segment: Segment = axis(*Segment)
    order: Order = axis(*Order)
    scope: Scope = axis(*reversed(Scope))
    failure: Order = option(Order.MONOTONIC, Order.ACQUIRE, Order.SEQ_CST)
    one_as: bool = option(False, True)
    drained: bool = option(False, True)

    @rule
    def direction(self) -> str | None:
        """A load cannot release, and a store cannot acquire."""
        wrong = {Form.LOAD: Order.RELEASE, Form.STORE: Order.ACQUIRE}.get(self.form)
        if wrong and self.order in (wrong, Order.ACQ_REL):
            return f"an atomic {self.form} cannot be {self.order}"
        return None

    @rule
    def failure_order(self) -> str | None:
        """Only cmpxchg has an ordering for failure."""
        if self.form is not Form.CMPXCHG and self.failure is not Order.MONOTONIC:
            return "only cmpxchg has an ordering for failure"
        return None

    def requirements(self) -> Iterator[Requirement]:
        yield Requirement("an atomic access", EVERY_GFX)

    def operands(self) -> list[Register]:
        """Vector memory takes the new and the expected value of cmpxchg as one pair."""
        data = [] if self.form is Form.LOAD else [Register("a", INT)]
        if self.form is Form.CMPXCHG:
            is_lds = self.segment is Segment.DS
            data = [*data, Register("expected", INT)] if is_lds else [Register("a", vec(2, INT))]
        has_result = self.form not in (Form.STORE, Form.ADD_NORET)
        address = Register("p", pointer(self.segment.space, INT))
        return [*[Register("d", INT, is_result=True)] * has_result, address, *data]

    def instructions(self, target: GfxTarget) -> list[Instruction]:
        is_lds, operands = self.segment is Segment.DS, self.operands()
        mnemonic = f"{self.segment}_{_MNEMONICS[self.form][is_lds + 2 * (target in _RENAMED)]}"
        if is_lds:
            if self.form is Form.CMPXCHG and target not in _RENAMED:
                operands[2:] = reversed(operands[2:])
            return [Instruction(mnemonic, operands)]
        base = ["off"] * (self.segment is Segment.GLOBAL)
        flags = [returning(target)] * (self.form in (Form.ADD, Form.CMPXCHG))
        policies = GENERATIONS[target.isa].policies(self.atomicity.action, self.scope)
        return [Instruction(mnemonic, (*operands, *base), [*flags, *x]) for x in policies]

    @property
    def atomicity(self) -> Atomicity:
        """One sequence serves both outcomes of cmpxchg, so it has the strength of both."""
        action = {Form.LOAD: Action.LOAD, Form.STORE: Action.STORE}.get(self.form, Action.RMW)
        order = max(self.order, self.failure, key=list(Order).index)
        if order is Order.RELEASE and self.failure.acquires:
            order = Order.ACQ_REL
        return Atomicity(action, order, self.scope, self.segment.space, self.one_as)

    @property
    def is_drained(self) -> bool:
        return self.drained

    def builtin(self, llvm: int) -> None:
        """It is entered from IR."""

    def snippet(self, llvm: int) -> Snippet | None:
        if llvm < first_release(self.scope) or self.failure_order():
            return None
        p = f"{pointer(self.segment.space).llvm} %p"
        how = self.atomicity._replace(order=self.order).in_llvm
        match self.form:
            case Form.LOAD:
                name, lines = "load atomic", [f"%d = load atomic i32, {p} {how}, align 4"]
            case Form.STORE:
                name, lines = "store atomic", [f"store atomic i32 %a, {p} {how}, align 4"]
            case Form.ADD | Form.ADD_NORET:
                name, lines = "atomicrmw", [f"%d = atomicrmw add {p}, i32 %a {how}"]
            case Form.CMPXCHG:
                name, lines, new = "cmpxchg", [], "%a"
                if self.segment is not Segment.DS:
                    new = "%new"
                    lines.append("%new = extractelement <2 x i32> %a, i32 0")
                    lines.append("%expected = extractelement <2 x i32> %a, i32 1")
                lines.append(f"%pair = cmpxchg {p}, i32 %expected, i32 {new} {how} {self.failure}")
                lines.append("%d = extractvalue { i32, i1 } %pair, 0")
        return Snippet(name, tuple(lines), first_release(self.scope))
