"""How LLVM and clang spell an op. Only this part of the model is taken from the compiler."""

from collections.abc import Mapping
from typing import NamedTuple

from difftest.errors import DifftestError
from difftest.model.adapters import Adapter
from difftest.model.operands import Argument, Register, Scalar, Space

OLDEST_LLVM = 19
DEFAULT_LLVM = 22
NEWEST_LLVM = 24
"""The last whose spellings are known, from a snapshot. Later ones are taken to keep them."""
UPGRADES_UNDECLARED = 22
"""Before this release, a former name of an intrinsic is read only if the module declares it."""


def require_supported(llvm: int) -> int:
    if llvm < OLDEST_LLVM:
        raise DifftestError(f"LLVM {llvm} is too old; the oldest supported is {OLDEST_LLVM}")
    return llvm


def dots(*parts: object) -> str:
    """Join with dots, leaving out None and False: `dots("x1", trans and "trans")`."""
    return ".".join([f"{part}" for part in parts if part is not None and part is not False])


class Intrinsic(NamedTuple):
    """An LLVM intrinsic."""

    name: str
    overload: Space | Scalar | tuple[Space | Scalar, ...] | None = None
    """The address spaces and the types that it is overloaded on."""
    since: int | None = OLDEST_LLVM
    """The first release that has it. With None, none does, and the name is what it would be."""
    arguments: tuple[Argument | Adapter, ...] | None = None
    """By default, the instruction's inputs and immediates. Registers are matched by name."""
    folds_offsets: bool = True
    """Whether llc moves a constant that is added to an address into the instruction."""
    results: tuple[Register | Adapter, ...] | None = None
    """By default, the instruction's."""

    @property
    def mangled(self) -> str:
        types = (
            [self.overload] if isinstance(self.overload, Space | Scalar) else self.overload or ()
        )
        return dots(self.name, *((x.pointer if isinstance(x, Space) else x).mangled for x in types))


class Builtin(NamedTuple):
    """One of clang's."""

    name: str
    since: int | None = OLDEST_LLVM
    arguments: tuple[Argument | Adapter, ...] | None = None
    """These two are as for `Intrinsic`."""
    literals: tuple[str, ...] = ()
    """Further arguments, in C: the string that names a scope, say."""
    formerly: str | None = None
    """Its name in the tables of releases before 19."""
    results: tuple[Register, ...] | None = None
    """Those that it returns. By default, all of the op's."""
    pointees: Mapping[str, str] = {}
    """By a pointer's name, the type in C that it points to, if its own type does not say."""


class Snippet(NamedTuple):
    """Ordinary LLVM IR, for an op without an intrinsic. It uses and defines registers by name."""

    name: str
    """What is under test, such as a metadata key."""
    lines: tuple[str, ...]
    since: int
