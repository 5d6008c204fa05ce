"""The model in words, for `explain` and `list`."""

from difftest.known import faults_of
from difftest.model.axes import Axis
from difftest.model.case import Case
from difftest.model.disputes import recorded_dispute
from difftest.model.kernel import KernelOp
from difftest.model.op import Family
from difftest.model.route import Language
from difftest.model.spelling import Intrinsic, Snippet
from difftest.model.subjects import (
    arguments,
    is_released,
    mlir_op,
    results,
    spelling,
)
from difftest.model.words import some
from difftest.render import calls
from difftest.render.printer import Printer
from difftest.render.source import source


def describe_case(case: Case, release: int) -> str:
    op = case.op
    rows = [("because", str(violation)) for violation in case.violations]
    rows += [("case", str(case)), ("family", f"{op.family.name}: {op.family.summary}")]
    rows += [("needs", f"{feature}: {targets}") for feature, targets in op.requirements()]
    rows += _kernel(case, release) if isinstance(op, KernelOp) else _spellings(case, release)
    if dispute := recorded_dispute(case):
        rows.append(("disputed", f"{dispute.name}: {dispute.reason}"))
    for fault in faults_of(case.family):
        if fault.affects(case, release):
            rows.append(("fault", f"{fault.name}, in {fault.releases}: {fault.summary}"))
    verdict = f"{'legal' if case.is_legal else 'illegal'} on {case.target}"
    return "\n".join([verdict, *(f"  {label:<10} {text}" for label, text in rows)])


def _kernel(case: Case, release: int) -> list[tuple[str, str]]:
    lines = source(case, release).split("\n") if case.is_legal else []
    return [("" if number else "MLIR", line) for number, line in enumerate(lines)]


def _spellings(case: Case, release: int) -> list[tuple[str, str]]:
    op, rows = case.op, []
    intrinsic = spelling(op, Language.LLVM, release)
    if isinstance(intrinsic, Intrinsic) and is_released(op, Language.LLVM, release):
        types = ", ".join(map(calls.argument, arguments(op, intrinsic)))
        returned = calls.return_type(results(op, intrinsic))
        rows.append(("intrinsic", f"{returned} @{intrinsic.mangled}({types})"))
    elif isinstance(intrinsic, Intrinsic) and intrinsic.since and not op.violations():
        rows.append(("intrinsic", f"none before LLVM {intrinsic.since}, then {intrinsic.mangled}"))
    elif isinstance(intrinsic, Snippet):
        rows += [("IR", line) for line in intrinsic.lines if "element " not in line]
        if intrinsic.since > release:
            rows.append(("release", f"LLVM ignores this metadata before {intrinsic.since}"))
    else:
        rows.append(("intrinsic", f"none in LLVM {release}"))
    mlir = mlir_op(case.program, release)
    if mlir and mlir.since <= release:
        rows.append(("MLIR", str(mlir)))
    return [*rows, *Printer.of(op.backend).describe(case, release)]


def describe_family(family: Family) -> str:
    lines = [f"{family.name}: {family.summary} ({some(len(family.ops), 'op')})"]
    lines += [f"  {name:<10} {axis_values(family, axis)}" for name, axis in family.axes.items()]
    lines += [f"  rule {rule.name}: {rule.summary}" for rule in family.rules]
    return "\n".join(lines)


def axis_values(family: Family, axis: Axis) -> str:
    """The values that some legal op has, with the default in brackets."""
    used = {getattr(op, axis.name) for op in family.ops}
    return " ".join(
        f"[{axis.spell(value)}]" if axis.is_optional and i == 0 else axis.spell(value)
        for i, value in enumerate(axis.values)
        if value in used
    )
