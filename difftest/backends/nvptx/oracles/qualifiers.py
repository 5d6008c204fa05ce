"""The `text` oracle's question for an annotated op: has the metadata added just its qualifiers?"""

import re
from collections.abc import Iterator
from itertools import zip_longest

from difftest.backends.nvptx.assembly import Location, Statement, Term, parse_body
from difftest.backends.nvptx.families.annotated import Annotated, Qualifiers
from difftest.backends.nvptx.oracles.paths import frame_pointers
from difftest.backends.nvptx.targets import PtxTarget
from difftest.model.code import UnreadableError
from difftest.model.faults import Kind, Stage
from difftest.oracles.evidence import Complaint, Gap, Opinion
from difftest.toolchain.outcome import Outcome


def judge(op: Annotated, target: PtxTarget, function: str, control: Outcome | None) -> Opinion:
    if not (control and control.code):
        return Gap("the access does not compile without its metadata")
    try:
        return compare(op, target, function, control.code.function) or True
    except UnreadableError as error:
        return Gap(f"cannot read {error}")


def compare(op: Annotated, target: PtxTarget, function: str, control: str) -> Complaint | None:
    statements = parse_body(function)
    constants = _constants(statements)
    frame = frame_pointers(statements)
    bare, carriers = [], set()
    for statement in statements:
        added = {m for m in statement.modifiers if op.qualifier.fullmatch(m)}
        operands, constant = statement.operands, None
        if op.qualifier_with_operand in added:
            *rest, extra = operands
            operands, constant = tuple(rest), constants.get(extra, extra)
            carriers.add(extra)
        modifiers = tuple(m for m in statement.modifiers if m not in added)
        bare.append(Statement(statement.opcode, modifiers, operands, statement.guard))
        bases = {term.base for term in operands if isinstance(term, Location)}
        is_own = bases and not bases & frame
        expected = op.qualifiers(bare[-1], target) if is_own else Qualifiers()
        if complaint := _judge(statement, added, constant, expected):
            return complaint

    # A register may hold the constant for the qualifier, and for the code around it too.
    used = {term for statement in bare for term in _uses(statement)}
    bare = [s for s in bare if not (s.opcode == "mov" and s.operands[0] in carriers - used)]
    for got, want in zip_longest(_canonical(bare), _canonical(parse_body(control))):
        if got != want:
            detail = f"the metadata turns `{want or 'nothing'}` into `{got or 'nothing'}`"
            return Complaint(Kind.WRONG_CODE, Stage.LLC, "another access", detail)
    return None


def _judge(
    statement: Statement, added: set[str], constant: Term | None, expected: Qualifiers
) -> Complaint | None:
    for qualifier in sorted(added - expected.required - expected.optional):
        if violation := expected.forbidden.get(qualifier):
            detail = f"it prints {statement.mnemonic}, but {violation.message}"
            return Complaint(Kind.BAD_OUTPUT, Stage.LLC, violation.rule, detail)
        detail = f"nothing asks for the .{qualifier} of {statement.mnemonic}"
        return Complaint(Kind.WRONG_CODE, Stage.LLC, "stray qualifier", detail)
    for qualifier in sorted(expected.required - added):
        detail = f"{statement.mnemonic} lacks .{qualifier}"
        return Complaint(Kind.WRONG_CODE, Stage.LLC, "dropped qualifier", detail)
    if constant is not None and not (
        isinstance(constant, int) and (constant - (expected.constant or 0)) % 2**64 == 0
    ):
        detail = f"{statement.mnemonic} is given {constant} in place of {expected.constant}"
        return Complaint(Kind.WRONG_CODE, Stage.LLC, "constant", detail)
    return None


def _constants(statements: list[Statement]) -> dict[Term, Term]:
    moves = (statement.operands for statement in statements if statement.opcode == "mov")
    return {move[0]: move[-1] for move in moves if isinstance(move[-1], int)}


def _uses(statement: Statement) -> Iterator[Term]:
    for term in statement.operands[statement.opcode == "mov" :]:
        yield from term if isinstance(term, tuple) else [term]


def _canonical(statements: list[Statement]) -> Iterator[str]:
    """Each as text, with registers, labels and the parameter numbered as they appear."""
    numbers: dict[str, str] = {}

    def renumber(name: re.Match[str]) -> str:
        return numbers.setdefault(name[0], f"%{len(numbers)}")

    for statement in statements:
        yield re.sub(r"[%$][\w$]+|\w+_param_\d+", renumber, str(statement))
