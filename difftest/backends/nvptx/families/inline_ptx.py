"""MLIR's nvvm.inline_ptx, which works out the constraints of inline assembly from its operands."""

from collections.abc import Iterator
from enum import StrEnum

from difftest.backends.nvptx.families.generations import ANYWHERE
from difftest.backends.nvptx.op import PtxOp
from difftest.backends.nvptx.targets import PtxTarget
from difftest.model.adapters import Recast
from difftest.model.availability import Requirement
from difftest.model.dialect import INLINE, MlirOp, Value
from difftest.model.op import axis, family, option, rule
from difftest.model.operands import (
    DOUBLE,
    FLOAT,
    HALF2,
    I1,
    I16,
    I32,
    I64,
    Immediate,
    Operand,
    Register,
    Vector,
    vector,
)

GUARD = Register("guard", I32)
CONSTANT = 0x3C5A
_TYPES = {"b32": I32, "b16": I16, "b64": I64, "f32": FLOAT, "f64": DOUBLE, "f16x2": HALF2}


class Last(StrEnum):
    """What the last of the operands that are only read is."""

    REGISTER = "register"
    CONSTANT = "constant"
    LANE = "lane"
    """No operand: the text names %laneid in its place."""


@family("inline-ptx", section="xor")
class InlinePtx(PtxOp):
    """Combine operands of each kind in inline PTX, so that each one shows in a result.

    Result i is operand i xor the last operand. An updated operand is itself xor the last one.
    """

    has_instruction = False
    is_always_sampled = True

    type: str = axis(*_TYPES)
    writes: int = option(1, 0, 2)
    updates: int = option(0, 1, 2)
    reads: int = option(3, 12, 0)
    last: Last = option(*Last)
    named: bool = option(False, True)
    terse: bool = option(False, True)
    """Whether the text leaves out the operands that it does not need. Else a comment has them."""
    guarded: bool = option(False, True)

    @rule
    def effect(self) -> str | None:
        """It has a result. Without operands to read, it updates with a number in its text."""
        if not self.reads and (self.writes or self.terse or self.last is not Last.REGISTER):
            return "it has no operand to read"
        return None if self.writes or self.updates else "it has no result"

    @rule
    def guard(self) -> str | None:
        """A guard covers one instruction."""
        is_one = self.writes + self.updates == 1 and self.last is not Last.LANE
        return "a guard is for one instruction" if self.guarded and not is_one else None

    @rule
    def placeholders(self) -> str | None:
        """The op does not say which number an updated operand has."""
        return "an update needs names" if self.updates and not self.named else None

    @rule
    def last_operand(self) -> str | None:
        """%laneid has 32 bits, and a constant is a scalar."""
        is_unfit = {Last.LANE: self.type != "b32", Last.CONSTANT: self.type == "f16x2"}
        return f"a {self.last} cannot be {self.type}" if is_unfit.get(self.last) else None

    def requirements(self) -> Iterator[Requirement]:
        yield Requirement("xor", ANYWHERE)

    def mnemonic(self, target: PtxTarget) -> str:
        return self._opcode

    @property
    def _opcode(self) -> str:
        return f"xor.b{_TYPES[self.type].bits}"

    @property
    def written(self) -> Vector:
        return vector("d", self.writes, _TYPES[self.type], is_result=True)

    @property
    def updated(self) -> Vector:
        before = vector("c", self.updates, _TYPES[self.type]).registers
        return vector("u", self.updates, _TYPES[self.type], is_result=True)._replace(before=before)

    @property
    def read(self) -> Vector:
        return vector("a", self.reads - (self.last is not Last.REGISTER), _TYPES[self.type])

    def operands(self) -> list[Operand]:
        return [self.written, self.updated, self.read, *[GUARD] * self.guarded]

    def _place(self, kind: str, index: int) -> str:
        return f"{{${kind}{index}}}" if self.named else f"${index + self.writes * (kind == 'r')}"

    def _text(self) -> str:
        read = [self._place("r", i) for i in range(self.reads - (self.last is Last.LANE))]
        last = "lane" if self.last is Last.LANE else read[-1] if read else str(CONSTANT)
        pairs = [(self._place("w", i), read[i]) for i in range(self.writes)]
        pairs += [(self._place("rw", i),) * 2 for i in range(self.updates)]
        text = " ".join(f"{self._opcode} {d}, {a}, {last};" for d, a in pairs)
        if self.last is Last.LANE:
            text = f"{{ .reg .b32 lane; mov.u32 lane, %laneid; {text} }}"
        return text if self.terse or not read else f"{text} // {' '.join(read)}"

    def mlir(self, llvm: int) -> MlirOp | None:
        if self.violations():
            return None
        read: list[Value] = [*self.read.registers]
        if self.last is Last.CONSTANT:
            read.append(Immediate("constant", CONSTANT, range(0), _TYPES[self.type]))
        operands = {"read": read, "updated": self.updated.before}
        if llvm < 22:
            del operands["updated"]
        types = ", ".join(x.type.mlir for x in self.written.registers)
        return MlirOp(
            "nvvm.inline_ptx",
            operands | {"guard": [Recast(GUARD, I1)] * self.guarded},
            {"ptxCode": f'"{self._text()}"'},
            f"({types})" if self.writes > 1 else types or None,
            since=22 if self.named or self.writes > 1 or self.type == "f16x2" else 21,
            offered=INLINE,
            is_segmented=True,
            results=self.written.registers,
            is_probed=True,
        )
