"""Ops that compute a value from others in each lane on its own. Each is one row of a table."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, ClassVar, NamedTuple

from difftest.backends.amdgpu.availability import EVERY_GFX, Processors
from difftest.backends.amdgpu.families.builtin import GFX11, GFX12
from difftest.backends.amdgpu.op import Field, GfxOp, Instruction
from difftest.backends.amdgpu.targets import GfxTarget
from difftest.model.availability import Requirement
from difftest.model.operands import Argument, Register, Scalar
from difftest.model.spelling import OLDEST_LLVM, Builtin, Intrinsic

FROM_RDNA3 = GFX11 | GFX12


class Function(NamedTuple):
    """A row. Its key is the instruction without `v_`, and the sources are called a, b and c."""

    intrinsic: str
    """Without `llvm.amdgcn.`."""
    builtin: str | None
    """Without `__builtin_amdgcn_`, if clang has one."""
    result: Scalar
    sources: Sequence[Scalar]
    where: Processors = EVERY_GFX
    since: int = OLDEST_LLVM
    renamed: tuple[Processors, str] | None = None
    """Where the instruction has another name, and that name."""
    in_place: Sequence[str] = ()
    """The names of its twin, whose last source is its destination."""
    commutes: bool = False
    """Whether the first two sources may change places."""
    ulps: float = 0
    """The error that the manual allows it."""
    selectors: Mapping[str, Sequence[int]] = {}
    """For the sources that are counts, masks or indices, the values at which the result turns."""


class Lanewise(GfxOp):
    """A family whose axis `form` names a row of `functions`."""

    functions: ClassVar[Mapping[str, Function]]

    if TYPE_CHECKING:

        @property
        def form(self) -> str: ...

    @property
    def function(self) -> Function:
        return self.functions[self.form]

    def requirements(self) -> Iterator[Requirement]:
        yield Requirement(f"v_{self.form}", self.function.where)

    def registers(self) -> list[Register]:
        d = Register("d", self.function.result, is_result=True)
        return [d, *map(Register, "abc", self.function.sources)]

    def operands(self) -> Sequence[Argument]:
        return self.registers()

    def opcode(self, target: GfxTarget) -> str:
        renamed = self.function.renamed
        return f"v_{renamed[1] if renamed and target in renamed[0] else self.form}"

    def instructions(self, target: GfxTarget) -> list[Instruction]:
        (d, *sources), function, opcode = self.registers(), self.function, self.opcode(target)
        orders = [sources, [*sources[1::-1], *sources[2:]]][: 1 + function.commutes]
        ways = [Instruction(opcode, [d, *order]) for order in orders]
        for twin in function.in_place:
            ways += [Instruction(f"v_{twin}", [Field(d, before=c), a, b]) for a, b, c in orders]
        return ways

    def builtin(self, llvm: int) -> Builtin | None:
        name = self.function.builtin
        return Builtin(f"__builtin_amdgcn_{name}", self.function.since) if name else None

    def intrinsic(self, llvm: int) -> Intrinsic | None:
        return Intrinsic(f"llvm.amdgcn.{self.function.intrinsic}", since=self.function.since)


def alike(name: str, result: Scalar, *sources: Scalar) -> Function:
    """One whose builtin and intrinsic have the same name."""
    return Function(name.replace("_", "."), name, result, sources)
