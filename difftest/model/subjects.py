"""Which ops an entry language can express, in which release, and under what name."""

from collections.abc import Iterable, Sequence
from functools import cache, lru_cache

from difftest.errors import DifftestError, unknown
from difftest.model.adapters import Adapter
from difftest.model.case import Case, Program
from difftest.model.dialect import INLINE, MlirOp
from difftest.model.flaws import Flaw, Mistake
from difftest.model.op import Family, Op, PipelineStep
from difftest.model.operands import Argument, Immediate, Register
from difftest.model.route import Language, Via
from difftest.model.sampling import sample
from difftest.model.spelling import Builtin, Intrinsic, Snippet
from difftest.model.target import Backend, Target

Spelling = Intrinsic | Snippet | MlirOp | Builtin


@cache
def spelling(op: Op, language: Language, llvm: int) -> Spelling | None:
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


def builtin(op: Op, llvm: int) -> Builtin:
    """The builtin of an op that has one."""
    spelled = spelling(op, Language.CLANG, llvm)
    assert isinstance(spelled, Builtin), f"{op} has no builtin"
    return spelled


def builtin_flaws(op: Op, llvm: int) -> list[Flaw]:
    """The mistakes that C can make in a call: a variable for a constant, and a wrong type."""
    named = [x for x in arguments(op, builtin(op, llvm)) if x.name]
    variables = [Flaw(Mistake.VARIABLE, x.name) for x in named if isinstance(x, Immediate)]
    return variables + [Flaw(Mistake.TYPE, x.name) for x in named]


def builtin_widenings(op: Op, llvm: int) -> list[Flaw]:
    """The arguments that a caller may well have in a wider type, as that of sizeof."""
    narrow = (x for x in arguments(op, builtin(op, llvm)) if x.type.llvm in ("i8", "i16", "i32"))
    return [Flaw(Mistake.WIDER, x.name) for x in narrow if isinstance(x, Register)]


@cache
def builtin_control(op: Op, llvm: int) -> Op | None:
    """A legal op with the same builtin, which shows that clang understands calls of that."""
    name = builtin(op, llvm).name
    legal = (x for x in (op, *op.family.ops) if not x.violations())
    return next((x for x in legal if subject(x, Language.CLANG, llvm) == name), None)


@lru_cache(maxsize=8192)
def mlir_op(program: Program, llvm: int) -> MlirOp | None:
    """The op with the program's predicate and flaw, unless the flaw makes another legal op."""
    spelled = spelling(program.op, Language.MLIR, llvm)
    op = spelled if isinstance(spelled, MlirOp) else None
    if op and (flaw := program.flaw):
        op = flaw.apply(op)
        taken = _taken(program.op.family, Language.MLIR, llvm)
        if op and flaw.mistake is not Mistake.NONE and op.meaning in taken:
            return None
    return op.predicated() if op and program.predicated else op


def is_inline(program: Program, llvm: int) -> bool:
    """Whether MLIR can make nothing of it but inline PTX."""
    op = mlir_op(program, llvm)
    return op is not None and (program.predicated or op.offered == INLINE)


def knows_target(language: Language, target: Target, llvm: int) -> bool:
    """Whether that release of the tool which reads `language` does."""
    is_known = language is not Language.CLANG or Backend.of(target).is_known_to_clang(target, llvm)
    return is_known and target.exists_in(llvm)


def is_offered(case: Case, llvm: int) -> bool:
    """Whether release `llvm` is known to take the case's op on its route, given a fit target."""
    if case.route.entry is not Language.MLIR:
        return all(is_released(op, case.route.entry, llvm) for op in case.program.ops)
    op = mlir_op(case.program, llvm)
    if op is None or op.since > llvm:
        return False
    return bool(op.offered) if case.route.via is Via.VERIFY else case.route.via in op.offered


def arguments(op: Op, called: Intrinsic | Builtin) -> tuple[Argument | Adapter, ...]:
    return op.signature().arguments if called.arguments is None else called.arguments


def results(op: Op, called: Intrinsic) -> tuple[Register | Adapter, ...]:
    return called.results or op.signature().results


def immediates(op: Op, called: Intrinsic | Builtin) -> list[Immediate]:
    """The arguments that select a variant, and not the zeros that fill unused places."""
    return [x for x in arguments(op, called) if isinstance(x, Immediate) and x.name]


def subject(op: Op, language: Language, llvm: int) -> str:
    """The name under which `op` is reported: its intrinsic, key or MLIR op, or else its id."""
    spelled = spelling(op, language, llvm)
    return spelled.name if spelled else str(op)


def is_expressible(op: Op, language: Language, llvm: int) -> bool:
    if language not in op.backend.languages:
        return False
    if language.is_assembly:
        # Assembly has no metadata and no orderings to get wrong.
        return op.has_instruction and not (op.is_ordinary_ir and op.violations())
    return spelling(op, language, llvm) is not None


@cache
def expressible_ops(family: Family, language: Language, llvm: int) -> tuple[Op, ...]:
    """The ops and near misses that have a spelling to try on a compiler, once for each."""
    if language is Language.MLIR and family.cls.is_ordinary_ir:
        return ()  # The dialects have no such ops, and these are slow to list.
    by_meaning: dict[object, Op] = {}
    for op in family.ops + family.near_misses:
        if is_expressible(op, language, llvm):
            spelled = spelling(op, language, llvm)
            by_meaning.setdefault(_meaning(op, spelled) if spelled else op, op)
    return tuple(by_meaning.values())


def followers(
    families: Iterable[Family], llvm: int, step: PipelineStep | None, target: Target
) -> list[list[Op]]:
    """For each later step of a pipeline, the ops of these families that can take it."""
    by_step: dict[PipelineStep, list[Op]] = {}
    for family in families:
        if step and (later := family.cls.pipeline_step) and later > step:
            by_step.setdefault(later, []).extend(_usable(family, llvm, target))
    return [ops for _, ops in sorted(by_step.items()) if ops]


@cache
def _usable(family: Family, llvm: int, target: Target) -> Sequence[Op]:
    ops = (op for op in expressible_ops(family, Language.LLVM, llvm) if not op.violations(target))
    return sample([op for op in ops if is_released(op, Language.LLVM, llvm)])


def require_expressible(case: Case, llvm: int) -> None:
    op, language = case.op, case.route.entry
    if case.program.context.then and any(x.control() for x in case.program.ops):
        raise DifftestError("only intrinsics can be chained; leave out the plain accesses")
    for op in (op for op in case.program.ops if not is_expressible(op, language, llvm)):
        others = [other for other in Language if is_expressible(op, other, llvm)]
        advice = f"use from={others[0]}" if others else "`difftest explain` says what is wrong"
        raise DifftestError(f"{op} cannot be written in {language.name}; {advice}")
    if language is Language.MLIR and not mlir_op(case.program, llvm):
        what = f"the flaw {case.program.flaw}" if case.program.flaw else "a predicate"
        raise DifftestError(f"in MLIR {llvm}, {op} cannot have {what}; leave it out")
    flaw = case.program.flaw
    if language is Language.CLANG and flaw:
        possible = builtin_flaws(op, llvm) + builtin_widenings(op, llvm)
        if flaw not in possible:
            raise unknown(f"flaw of {op}", str(flaw), map(str, possible))


def is_released(op: Op, language: Language, llvm: int) -> bool:
    """Whether release `llvm` is known to have the intrinsic, metadata or MLIR op for `op`."""
    match spelling(op, language, llvm):
        case None:
            return is_expressible(op, language, llvm)
        case MlirOp() as spelled if not op.violations():
            return spelled.since <= llvm and bool(spelled.offered)
        case Intrinsic(name) if op.violations() and not op.has_typed_overloads:
            return name in _released_names(op.family, llvm)
        case spelled:
            return spelled.since is not None and spelled.since <= llvm


def _spell(op: Op, language: Language, llvm: int) -> Spelling | None:
    match language:
        case Language.LLVM:
            return op.snippet(llvm) if op.is_ordinary_ir else op.intrinsic(llvm)
        case Language.MLIR:
            return op.mlir(llvm)
        case Language.CLANG:
            return op.builtin(llvm)
    return None


def _meaning(op: Op, spelled: Spelling) -> object:
    match spelled:
        case MlirOp():
            return spelled.meaning
        case _ if op.is_ordinary_ir and not op.control():
            # The accesses around it are part of what it means.
            return op
        case Snippet():
            return spelled.lines
        case Builtin():
            return spelled.name, spelled.literals, _passed(op, spelled)
        case Intrinsic() if op.has_typed_overloads:
            return (
                spelled.name,
                tuple(x.type.llvm for x in op.signature().results),
                _passed(op, spelled),
            )
        case Intrinsic():
            return spelled.mangled, tuple(x.value for x in immediates(op, spelled))


def _passed(op: Op, called: Intrinsic | Builtin) -> tuple[object, ...]:
    return tuple(
        x.value if isinstance(x, Immediate) else x.type.llvm for x in arguments(op, called)
    )


@cache
def _taken(family: Family, language: Language, llvm: int) -> frozenset[object]:
    spelled = ((op, spelling(op, language, llvm)) for op in family.ops)
    return frozenset(_meaning(op, x) for op, x in spelled if x)


@cache
def _released_names(family: Family, llvm: int) -> frozenset[str]:
    released = (op for op in family.ops if is_released(op, Language.LLVM, llvm))
    return frozenset(intrinsic(op, llvm).name for op in released)
