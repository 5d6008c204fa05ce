"""The ways in which a compiler can be given an op: by which lowering, predicated, or flawed."""

from collections.abc import Hashable, Iterable, Iterator, Sequence
from itertools import islice, product

from difftest.model.case import Program
from difftest.model.dialect import LOWERINGS, MlirOp
from difftest.model.flaws import Mistake, possible_flaws
from difftest.model.op import Op
from difftest.model.route import Language, Via
from difftest.model.sampling import covering, sample
from difftest.model.subjects import mlir_op, subject

TWIN_OFFSET = 128
"""The offset of the `_o` twin that every memory op gets."""

Variant = tuple[Program, Via]


def well_formed(op: Op, llvm: int) -> Iterator[Variant]:
    """By both lowerings, with a predicate and without. These need not all be offered."""
    for program in (Program(op), Program(op, predicated=True)):
        if mlir_op(program, llvm):
            yield from ((program, via) for via in LOWERINGS)


def offered(op: Op, llvm: int) -> Iterator[Variant]:
    """With a predicate and without, by the first lowering that the release has for each."""
    for program in (Program(op), Program(op, predicated=True)):
        if (spelled := mlir_op(program, llvm)) and spelled.since <= llvm:
            yield from ((program, via) for via in spelled.offered[:1])


def flawed(op: Op, llvm: int) -> Iterator[Variant]:
    """Each flaw that a legal op can have, by a lowering that takes it without."""
    for _, via in islice(offered(op, llvm), 1):
        programs = (Program(op, flaw=flaw) for flaw in possible_flaws(_spelled(op, llvm)))
        yield from ((program, via) for program in programs if mlir_op(program, llvm))


def malformed(op: Op, llvm: int) -> Variant:
    return Program(op), (*_spelled(op, llvm).offered, Via.TRANSLATE)[0]


def refused(ops: Sequence[Op], llvm: int) -> Iterator[Variant]:
    """Of one family's expressible ops, all that MLIR can read and must refuse."""
    readable = [op for op in ops if _spelled(op, llvm).since <= llvm]
    yield from (malformed(op, llvm) for op in readable if op.violations())
    for op in _diverse(readable, llvm):
        variants = flawed(op, llvm)
        yield from (v for v in variants if v[0].flaw and v[0].flaw.mistake is not Mistake.WITHOUT)


def mlir_programs(ops: Sequence[Op], llvm: int) -> Iterator[Variant]:
    """What a sweep tries of one family's expressible ops."""
    legal = [op for op in ops if not op.violations()]
    for op in sample(legal, Op.needs):
        yield from well_formed(op, llvm)
    yield from (malformed(op, llvm) for op in ops if op.violations())
    for op in _diverse(legal, llvm):
        yield from flawed(op, llvm)
        if op.signature().addresses:
            yield from ((p._replace(offset=TWIN_OFFSET), via) for p, via in offered(op, llvm))
    usable = (op for op in legal if any(offered(op, llvm)))
    for op in covering(usable, lambda op: [(_spelled(op, llvm).name, op.needs()[0])]):
        yield Program(op), Via.VERIFY


def central(ops: Iterable[Op], language: Language, llvm: int) -> list[Op]:
    """The simplest op of each builtin or overload, and of each set of targets that it has."""
    return list(covering(ops, lambda op: [_kind(op, language, llvm)]))


def varied(ops: Iterable[Op], language: Language, llvm: int) -> list[Op]:
    """With those, enough to give each of them each value of each axis."""

    def features(op: Op) -> Iterable[Hashable]:
        settings = [None, *vars(op).items()]  # It may have no axis.
        return product([_kind(op, language, llvm)], settings)

    return list(covering(ops, features))


def _kind(op: Op, language: Language, llvm: int) -> Hashable:
    types = tuple(register.type for register in op.signature().slots)
    return subject(op, language, llvm), op.needs(), () if op.is_alike_on_all_types else types


def _diverse(ops: Sequence[Op], llvm: int) -> Iterator[Op]:
    usable = (op for op in ops if not op.violations() and any(offered(op, llvm)))
    return covering(usable, lambda op: _parts(_spelled(op, llvm)))


def _spelled(op: Op, llvm: int) -> MlirOp:
    spelled = mlir_op(Program(op), llvm)
    assert spelled is not None
    return spelled


def _parts(op: MlirOp) -> Iterator[Hashable]:
    """What a verifier may treat differently: its set of attributes, and its operands' types."""
    yield from ((op.name, attribute) for attribute in op.present)
    yield from ((op.name, name, group[0].type) for name, group in op.operands.items() if group)
