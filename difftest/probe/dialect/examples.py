"""Where an op's first forms come from: the model's spelling, and the intrinsic of its name."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import cache
from typing import NamedTuple

from difftest.model.availability import Need
from difftest.model.catalog import families
from difftest.model.dialect import MlirOp
from difftest.model.op import Op
from difftest.model.operands import Immediate
from difftest.model.probe import Call
from difftest.model.route import Language
from difftest.model.subjects import spelling
from difftest.model.target import Backend
from difftest.model.vocabulary import words_in
from difftest.probe import frame, guesses, typenames
from difftest.probe.dialect.constraints import ABSENT, Part, Role
from difftest.probe.dialect.definitions import Definition
from difftest.probe.intrinsics import Catalog
from difftest.probe.intrinsics.declaration import Declaration

Labels = Mapping[Part, str]


class Example(NamedTuple):
    """The model's simplest op of one name."""

    op: MlirOp
    needs: tuple[Need, ...]


def examples_among(ops: Iterable[Op], release: int) -> dict[str, Example]:
    found: dict[str, Example] = {}
    for op in ops:
        spelled = spelling(op, Language.MLIR, release)
        if not isinstance(spelled, MlirOp) or spelled.name in found or op.violations():
            continue
        if spelled.since <= release and spelled.offered:
            found[spelled.name] = Example(spelled, op.needs())
    return found


@cache
def all_examples(backend: Backend, release: int) -> dict[str, Example]:
    own = (x for x in families().values() if x.backend is backend and not x.cls.is_ordinary_ir)
    return examples_among((op for family in own for op in family.ops), release)


def namesakes(catalog: Catalog, backend: Backend) -> dict[tuple[str, ...], Declaration]:
    """A back end's intrinsics, by the words that an op of the same name would have."""
    own = (x for x in catalog.values() if x.backend is backend and not x.obstacle)
    return {(backend.dialect, *words_in(x.name)[2:]): x for x in own}


def hints(
    definition: Definition, example: Example | None, namesake: Declaration | None
) -> list[Labels]:
    """Types for the parts that the definition leaves open, and the operands that are constants."""
    found = [*_of_example(definition, example.op)] if example else []
    found = found or [*(_of_intrinsic(definition, namesake) if namesake else ())]
    useful = ({x: label for x, label in own.items() if _is_news(x, label)} for own in found)
    return [*useful] or [{}]


def _is_news(part: Part, label: str) -> bool:
    return "_" in label or not part.declared


def _of_example(definition: Definition, op: MlirOp) -> Iterator[Labels]:
    operands = [
        typenames.name_of(x.type.llvm) + (f"_{x.value:d}" if isinstance(x, Immediate) else "")
        for x in op.values
    ]
    return _matched(definition, operands, [typenames.name_of(x.type.llvm) for x in op.results])


def _of_intrinsic(definition: Definition, declaration: Declaration) -> Iterator[Labels]:
    first = guesses.first_calls(declaration)
    others = (
        x for x in guesses.guessed_variants(declaration, first[0]) if x.types != first[0].types
    )
    for call in [*first, *others]:
        result = frame.signature(declaration, call).result
        results = [] if result == "void" else re.sub(r"^{ | }$", "", result).split(", ")
        names = [*map(typenames.name_of, results)]
        yield from _matched(definition, _operands(definition, declaration, call), names)


def _operands(definition: Definition, declaration: Declaration, call: Call) -> list[str]:
    """The labels of the call's arguments, but for the constants that the op has as attributes."""
    constants, types = dict(call.constants), frame.operand_types(declaration, call)
    labels = [
        typenames.name_of(type) + f"_{constants.get(number, 0)}" * parameter.is_immediate
        for number, (parameter, type) in enumerate(zip(declaration.parameters, types, strict=True))
    ]
    variables = [label for label in labels if "_" not in label]
    operands = definition.of_role(Role.OPERAND)
    has_attributes = len(operands) == len(variables) and not any(x.is_variadic for x in operands)
    return variables if has_attributes else labels


def _matched(
    definition: Definition, labels: Sequence[str], results: Sequence[str]
) -> Iterator[Labels]:
    """Nothing, if the op does not have these operands."""
    operands = definition.of_role(Role.OPERAND)
    if [x.is_variadic for x in operands] == [True]:
        labels = [".".join(labels) or ABSENT]
    if len(operands) == len(labels):
        returned = dict.fromkeys(definition.of_role(Role.RESULT) * bool(results), "+".join(results))
        yield dict(zip(operands, labels, strict=True)) | returned
