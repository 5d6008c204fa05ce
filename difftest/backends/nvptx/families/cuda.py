"""The builtins that have a name for each type of C, and for which clang chooses the IR."""

from collections.abc import Iterator
from typing import ClassVar

from difftest.backends.nvptx.availability import since
from difftest.backends.nvptx.families.consistency import Demand, Role, Scope
from difftest.backends.nvptx.families.generations import ANYWHERE
from difftest.backends.nvptx.families.ordering import BARRIER, Barrier
from difftest.backends.nvptx.families.readonly import ReadOnlyLoad
from difftest.backends.nvptx.op import PtxOp
from difftest.backends.nvptx.targets import PtxTarget
from difftest.model.availability import Requirement
from difftest.model.op import axis, family, option, rule
from difftest.model.operands import (
    BFLOAT,
    DOUBLE,
    FLOAT,
    HALF,
    I1,
    I8,
    I16,
    I32,
    I64,
    Address,
    Immediate,
    Operand,
    Register,
    Scalar,
    Space,
    vector,
)
from difftest.model.route import Language
from difftest.model.spelling import OLDEST_LLVM, Builtin, dots
from difftest.model.words import either

_INTEGERS = {"int": I32, "long": I64, "longlong": I64, "short": I16, "char": I8}
_TYPES = {
    **{sign + name: type for name, type in _INTEGERS.items() for sign in ("", "u")},
    "schar": I8,
    "float": FLOAT,
    "double": DOUBLE,
    "half": HALF,
}
SCALARS = {**_TYPES, "bool": I1, "bfloat": BFLOAT}
"""The registers for the types of C."""
_SIGNED = ("int", "long", "longlong")
_ATOMS = {
    "add": (*_SIGNED, "float", "double"),
    **dict.fromkeys(["sub", "and", "or", "xor", "xchg"], _SIGNED),
    **dict.fromkeys(["min", "max"], (*_SIGNED, "uint", "ulong", "ulonglong")),
    **dict.fromkeys(["inc", "dec"], ("uint",)),
    "cas": (*_SIGNED, "ushort"),
}


class ForEachType(PtxOp):
    """Its rules only say which builtins there are. To add another would be no fault."""

    is_only_a_builtin: ClassVar = True
    has_instruction = False

    type: str

    @property
    def scalar(self) -> Scalar:
        return _TYPES[self.type]

    @property
    def ptx_type(self) -> str:
        kind = "f" if self.scalar.float_bits else "u" if self.type[0] == "u" else "s"
        return f"{kind}{self.scalar.bits}"

    @property
    def letters(self) -> str:
        """How a builtin's name spells the type."""
        name = self.type.removeprefix("u")
        return self.type.removesuffix(name) + {"longlong": "ll", "schar": "sc"}.get(name, name[0])


@family("cuda-atom", groups=["cuda"], section="atom")
class CudaAtom(ForEachType):
    """Update memory atomically, with the sign and the width of a type of C."""

    op: str = axis(*_ATOMS)
    type: str = axis(*dict.fromkeys(type for types in _ATOMS.values() for type in types))
    scope: str = option("gpu", "cta", "sys")

    @rule
    def type_for_operation(self) -> str | None:
        """Each operation has its own types."""
        if self.type not in _ATOMS[self.op]:
            return f"an atomic {self.op} takes {either(_ATOMS[self.op])}"
        return None

    @rule
    def subtraction(self) -> str | None:
        """PTX cannot subtract atomically, and clang does so only at the default scope."""
        return "an atomic sub has no scope" if self.op == "sub" and self.scope != "gpu" else None

    @property
    def operation(self) -> str:
        """As PTX names it."""
        return self.op.replace("xchg", "exch")

    @property
    def demand(self) -> Demand:
        """CUDA's atomic functions are relaxed."""
        return Demand(Role.UPDATE, Scope[self.scope.upper()], bits=self.scalar.bits)

    def requirements(self) -> Iterator[Requirement]:
        yield Requirement("atom", ANYWHERE)
        if self.scalar == I16:
            yield Requirement("an atom of b16", since("sm_70", ptx=63))

    def is_ungated(self, target: PtxTarget, language: Language) -> bool:
        """clang looks only at the architecture, and llc widens what has no scope."""
        return self.scope == "gpu" and target.arch.sm >= 70

    def mnemonic(self, target: PtxTarget) -> str:
        return dots("atom", self.scope != "gpu" and self.scope, self.operation, self.ptx_type)

    def operands(self) -> list[Operand]:
        sources = (Register(name, self.scalar) for name in ("bc" if self.op == "cas" else "b"))
        return [Register("d", self.scalar, is_result=True), Address("p", Space.GENERIC), *sources]

    def builtin(self, llvm: int) -> Builtin | None:
        name = dots("__nvvm_atom", self.scope != "gpu" and self.scope, self.op, "gen", self.letters)
        first = 20 if self.scalar == I16 else OLDEST_LLVM
        called = Builtin(name.replace(".", "_"), first, pointees={"p": self.type})
        return None if self.violations() else called


@family("cuda-load", groups=["cuda"], section="ldu")
class CudaLoad(ForEachType, ReadOnlyLoad):
    """Load read-only data of a type of C. With ldu, all lanes have the same address."""

    form: str = axis("ldg", "ldu")
    type: str = axis(*_TYPES)
    space: Space = option(Space.GENERIC)

    @rule
    def width(self) -> str | None:
        """Four elements are neither halves nor of 64 bits."""
        is_missing = self.length == 4 and (self.scalar.bits == 64 or self.scalar == HALF)
        return f"{self.form} cannot load four of {self.type}" if is_missing else None

    @property
    def size(self) -> int:
        return self.length * self.scalar.size

    @property
    def instruction(self) -> str:
        return "ldu.global" if self.form == "ldu" else "ld.global.nc"

    def mnemonic(self, target: PtxTarget) -> str:
        return dots(self.instruction, self.length > 1 and f"v{self.length}", self.ptx_type)

    def operands(self) -> list[Operand]:
        address = Address("p", self.space, holds_data=False)
        return [vector("d", self.length, self.scalar, is_result=True), address]

    def intrinsic(self, llvm: int) -> None:
        return None

    def builtin(self, llvm: int) -> Builtin | None:
        length = f"{self.length}" * (self.length > 1)
        name = f"__nvvm_{self.form}_{self.letters}{length}"
        return None if self.violations() else Builtin(name, pointees={"p": self.type + length})


@family("cuda-syncthreads", groups=["cuda", "sync"], section="bar, barrier")
class SyncThreads(PtxOp):
    """Wait for all threads of a CTA at barrier 0, and perhaps combine a predicate of each."""

    is_only_a_builtin: ClassVar = True

    action: str = axis("sync", "popc", "and", "or")

    @property
    def general(self) -> Barrier:
        """The same, at any barrier."""
        return Barrier(action=self.action, aligned=True)

    def requirements(self) -> Iterator[Requirement]:
        return self.general.requirements()

    def mnemonic(self, target: PtxTarget) -> str:
        return self.general.mnemonic(target)

    def operands(self) -> list[Operand]:
        zero = Immediate(BARRIER.name, 0, range(1))
        return [zero if x == BARRIER else x for x in self.general.operands()]

    def builtin(self, llvm: int) -> Builtin:
        name = f"__nvvm_bar0_{self.action}" if self.general.reduces else "__syncthreads"
        return Builtin(name, arguments=self.signature().inputs)
