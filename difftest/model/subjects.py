"""Which ops an entry language can express, in which release, and under what name."""

from functools import cache

from difftest.errors import DifftestError
from difftest.model.case import Language
from difftest.model.family import Family
from difftest.model.op import Op
from difftest.model.spelling import Intrinsic, MlirOp


@cache
def spelling(op: Op, language: Language, llvm: int) -> Intrinsic | MlirOp | None:
    """How `op` is written, unless that would as well mean a legal op that it is not.

    An intrinsic's name leaves out what the ISA fixes, so not every mistake can be made in it.
    """
    spelled = _spell(op, language, llvm)
    if spelled and op.violations() and _meaning(op, spelled) in _taken(op.family, language, llvm):
        return None
    return spelled


@cache
def intrinsic(op: Op, llvm: int) -> Intrinsic:
    """The intrinsic of an op that has one."""
    spelled = spelling(op, Language.LLVM, llvm)
    assert isinstance(spelled, Intrinsic), f"{op} has no intrinsic"
    return spelled


def subject(op: Op, language: Language, llvm: int) -> str:
    """The name under which `op` is reported: its intrinsic, its MLIR op, or else its id."""
    spelled = spelling(op, language, llvm)
    return spelled.name if spelled else str(op)


@cache
def expressible_ops(family: Family, language: Language, llvm: int) -> tuple[Op, ...]:
    """The ops and near misses that have a spelling to try on a compiler, once for each."""
    ops = family.ops + family.near_misses
    if language is Language.PTX:
        return ops
    by_meaning: dict[object, Op] = {}
    for op in ops:
        if spelled := spelling(op, language, llvm):
            by_meaning.setdefault(_meaning(op, spelled), op)
    return tuple(by_meaning.values())


def require_expressible(op: Op, language: Language, llvm: int) -> None:
    if language is not Language.PTX and spelling(op, language, llvm) is None:
        raise DifftestError(f"{op} cannot be written in {language.name}; use from=ptx")


def is_released(op: Op, language: Language, llvm: int) -> bool:
    """Whether release `llvm` is known to have the intrinsic or MLIR op for `op`."""
    match spelling(op, language, llvm):
        case None:
            return language is Language.PTX
        case Intrinsic(name) if op.violations():
            return name in _released_names(op.family, llvm)
        case spelled:
            return spelled.since is not None and spelled.since <= llvm


def _spell(op: Op, language: Language, llvm: int) -> Intrinsic | MlirOp | None:
    match language:
        case Language.LLVM:
            return op.intrinsic(llvm)
        case Language.MLIR:
            return op.mlir(llvm)
        case Language.PTX:
            return None


def _meaning(op: Op, spelled: Intrinsic | MlirOp) -> object:
    if isinstance(spelled, MlirOp):
        return spelled.syntax
    return spelled.mangled, tuple(immediate.value for immediate in op.signature().immediates)


@cache
def _taken(family: Family, language: Language, llvm: int) -> frozenset[object]:
    spelled = ((op, spelling(op, language, llvm)) for op in family.ops)
    return frozenset(_meaning(op, x) for op, x in spelled if x)


@cache
def _released_names(family: Family, llvm: int) -> frozenset[str]:
    released = (op for op in family.ops if is_released(op, Language.LLVM, llvm))
    return frozenset(intrinsic(op, llvm).name for op in released)
