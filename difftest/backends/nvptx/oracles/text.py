"""Is it the expected instruction: every modifier, and every operand traced to its source?"""

from collections import Counter
from functools import lru_cache
from typing import NamedTuple

from difftest.backends.nvptx.assembly import (
    Bracketed,
    Location,
    Statement,
    Term,
    first_unreachable,
    parse_body,
    parse_mnemonic,
)
from difftest.backends.nvptx.families.annotated import Annotated
from difftest.backends.nvptx.op import ptx_op, ptx_target
from difftest.backends.nvptx.oracles import qualifiers, strength
from difftest.model.case import GUARD, Program
from difftest.model.code import UnreadableError
from difftest.model.context import PLAIN
from difftest.model.faults import Kind, Stage
from difftest.model.operands import (
    Address,
    Immediate,
    Operand,
    Pair,
    Place,
    Predicate,
    Register,
    Symbol,
    Vector,
)
from difftest.model.route import Language
from difftest.oracles.evidence import NO_OUTPUT, Complaint, Evidence, Gap, Opinion, together

_IO = "io"
_BYTE_MOVES = ("cvt.u8.u16", "cvt.u16.u8")
"""llc keeps a byte in 16 bits, and moves it for an instruction that wants a register of 8."""


def judge(evidence: Evidence) -> Opinion:
    opinion, ptx = _judge(evidence), evidence.code
    if isinstance(opinion, Complaint) and ptx and evidence.case.route.entry is Language.CLANG:
        return opinion._replace(code=ptx.function)  # A test in CUDA cannot trace registers.
    return opinion


def _judge(evidence: Evidence) -> Opinion:
    case, ptx = evidence.case, evidence.code
    if not evidence.expects_code or evidence.writer is Stage.MODEL:
        return False
    if ptx and (line := first_unreachable(ptx.function)):
        return Complaint(Kind.WRONG_CODE, Stage.LLC, "unreachable", f"`{line}` is never reached")
    if case.program.context != PLAIN or case.route.passes:
        # There, many instructions are right. The executor can tell, but for their strength.
        return ptx is not None and strength.judge(case, ptx.function)
    if ptx is None:
        return NO_OUTPUT
    if not case.op.has_instruction:
        return strength.judge(case, ptx.function)
    if case.route.entry is Language.CLANG and _is_reshaped(evidence):
        return False
    if isinstance(case.op, Annotated):
        if case.op == case.op.control():
            return strength.judge(case, ptx.function)
        return qualifiers.judge(case.op, ptx_target(case), ptx.function, evidence.control)
    return _compare(case.program, case.op.mnemonic(case.target), case.route.short, ptx.function)


def _is_reshaped(evidence: Evidence) -> bool:
    """Whether clang has left its variables in memory, or has turned arithmetic into ordinary IR.

    Only the executor can then tell right from wrong.
    """
    is_ordinary = evidence.case.op.signature().results and "@llvm.nvvm." not in evidence.ir
    return evidence.case.route.opt == 0 or bool(is_ordinary)


class _MismatchError(Exception):
    """The code cannot be followed further. Its arguments are the cause and the detail."""


# A program compiles to the same function on most targets.
@lru_cache(maxsize=8192)
def _compare(program: Program, mnemonic: str, short: bool, function: str) -> Opinion:
    trace = _Trace(program, mnemonic, short)
    try:
        trace.follow(parse_body(function))
    except UnreadableError as error:
        if not trace.mismatches:
            return Gap(f"cannot trace registers through {error}")
        trace.complain("unreadable", f"registers cannot be traced through {error}")
    except _MismatchError as error:
        trace.complain(*error.args)
    return together(trace.mismatches)


class _Value(NamedTuple):
    """One of the program's values, plus a constant. With no name, just the constant."""

    name: str
    offset: int = 0

    def __str__(self) -> str:
        return f"{self.name}{self.offset:+}".removesuffix("+0") if self.name else str(self.offset)


class _Trace:
    """Follows the program's values through straight-line code."""

    def __init__(self, program: Program, mnemonic: str, short: bool) -> None:
        self.program = program
        self.mnemonic = mnemonic
        self.signature = program.op.signature()
        self.slots = {_Value(_IO, at): register for register, at in program.slots.items()}
        self.widths = {r.name: r.type.width(short) for r in program.slots}
        self.narrow = {r.name for r in program.slots if r.type.width(short=True) <= 32}
        """The values of which at most 32 bits count."""
        self.holds: dict[Term, _Value] = {}
        self.unstored = list(self.signature.results)
        self.mismatches: list[Complaint] = []

    def complain(self, cause: str, detail: str) -> None:
        self.mismatches.append(Complaint(Kind.WRONG_CODE, Stage.LLC, cause, detail))

    def follow(self, statements: list[Statement]) -> None:
        opcode, _ = parse_mnemonic(self.mnemonic)
        found = [statement for statement in statements if statement.opcode == opcode]
        found = [statement for statement in found if not self._is_frame(statement)] or found
        if len(found) != 1:
            raise _MismatchError("count", f"expected one {opcode}, got {len(found)}")
        for statement in statements:
            if statement is found[0]:
                self._op(statement)
            else:
                self._scalar(statement)
        for register in self.unstored:
            raise _MismatchError("results", f"{register.name} is never stored")

    def _is_frame(self, statement: Statement) -> bool:
        """Whether it only brings values to the op or from it, though it has the same opcode."""
        if statement.opcode in ("ld", "st"):
            return any(x.startswith(("param", "volatile")) for x in statement.modifiers)
        if statement.opcode == "mov":
            return Symbol(str(statement.operands[-1])) not in self.signature.operands
        return statement.mnemonic in _BYTE_MOVES

    def _value(self, term: Term) -> _Value:
        match term:
            case int():
                return _Value("", term)
            case Location(base, offset):
                name, start = self._value(base)
                return _Value(name, start + offset)
            case str():
                return self.holds.get(term, _Value(f"the unset {term}"))
        raise UnreadableError("a vector")

    def _scalar(self, statement: Statement) -> None:
        if statement.guard:
            raise UnreadableError("predicates")
        match statement.opcode, statement.operands:
            case "ret", ():
                pass
            case "ld", (str(target), Location()) if statement.modifiers[0].startswith("param"):
                self.holds[target] = _Value(_IO)
            case "ld", (str(target), Location() as place):
                self.holds[target] = _Value(self._slot(statement, place).name)
            case "st", (Location() as place, source):
                register, value = self._slot(statement, place), self._value(source)
                if value != _Value(register.name) or register not in self.unstored:
                    raise _MismatchError("results", f"{value} is stored as {register.name}")
                self.unstored.remove(register)
            case "setp", (str(target), source, 0) if statement.mnemonic[:-3] == "setp.ne.":
                self.holds[target] = self._value(source)
            case "selp", (str(target), 1, 0, source):
                self.holds[target] = self._value(source)
            case "cvt", (str(target), source) if self._keeps_value(statement, source):
                self.holds[target] = self._value(source)
            case "mov", (str(target), source):
                self.holds[target] = self._value(source)
            case "add", (str(target), source, int(step)) if self._is_whole(statement, source):
                name, start = self._value(source)
                self.holds[target] = _Value(name, start + step)
            case _:
                raise UnreadableError(statement.mnemonic)

    def _is_whole(self, statement: Statement, source: Term) -> bool:
        """Whether it works on all the bits that count of the value in `source`."""
        return statement.bits == 64 or (
            statement.bits == 32 and self._value(source).name in self.narrow
        )

    def _keeps_value(self, statement: Statement, source: Term) -> bool:
        name = self._value(source).name
        if statement.mnemonic in _BYTE_MOVES:
            return self.widths.get(name) == 8
        return statement.mnemonic == "cvt.u32.u64" and name in self.narrow

    def _slot(self, statement: Statement, place: Location) -> Register:
        address = self._value(place)
        register = self.slots.get(address)
        if register is None or register.is_result != (statement.opcode == "st"):
            raise _MismatchError("frame", f"a stray {statement.opcode} reaches {address}")
        if statement.bits != self.widths[register.name]:
            raise UnreadableError(statement.mnemonic)
        return register

    def _op(self, statement: Statement) -> None:
        _, modifiers = parse_mnemonic(self.mnemonic)
        op = ptx_op(self.program.op)
        same = {x: names[0] for names in op.synonyms for x in names}
        want, got = (
            Counter(same.get(m, m) for m in each if m not in op.implied_modifiers)
            for each in (modifiers, statement.modifiers)
        )
        detail = f"expected {self.mnemonic}, got {statement.mnemonic}"
        if want != got:
            changes = [f"-{m}" for m in sorted(want - got)] + [f"+{m}" for m in sorted(got - want)]
            self.complain(" ".join(changes), f"{detail} ({' '.join(changes)})")
        elif any(
            [m for m in modifiers if m in names] != [m for m in statement.modifiers if m in names]
            for names in op.modifier_lists
        ):
            self.complain("order of modifiers", detail)
        if statement.guard and not self.program.predicated:
            self.complain("predicate", f"the op runs only under @{statement.guard}")
        if self.program.predicated and self.holds.get(statement.guard or "") != _Value(GUARD.name):
            self.complain("predicate", "the op does not run under its predicate")
        operands = self.signature.operands
        if len(operands) != len(statement.operands):
            detail = f"expected {len(operands)} operands, got {len(statement.operands)}"
            raise _MismatchError("operands", detail)
        written: dict[Term, _Value] = {}
        for operand, term in zip(operands, statement.operands, strict=True):
            self._operand(operand, term, written)
        self.holds |= written

    def _operand(self, operand: Operand, term: Term, written: dict[Term, _Value]) -> None:
        match operand, term:
            case Address(name), Location():
                self._expect(_Value(name, self.program.offset), term, "address")
            case Place(_, parts), Bracketed() if len(term.parts) == len(parts):
                for part, inner in zip(parts, term.parts, strict=True):
                    self._operand(part, inner, written)
            case _, Location():
                raise _MismatchError("operands", f"{operand.name} is an address")
            case Vector(_, registers, _, before), tuple() if len(term) == len(registers):
                for register, element in zip(before, term, strict=False):
                    self._operand(register, element, written)
                for register, element in zip(registers, term, strict=True):
                    self._operand(register, element, written)
            case Pair(_, (word, predicate)), str() if "|" in term:
                self._operand(word, term.partition("|")[0], written)
                self._operand(predicate, term.partition("|")[2], written)
            case Symbol(name), str():
                if term != name:
                    self.complain("operands", f"the op is given {term} in place of {name}")
            case Register(name, _, True) | Predicate(name, True), str():
                written[term] = _Value(name)
            case Register(name, _, False), str() | int():
                self._expect(_Value(name), term, "operands")
            case Predicate(name), str():
                self._expect(_Value(name), term, "operands")
            case Immediate(_, value), int() | str():
                self._expect(_Value("", value), term, "immediate")
            case _:
                raise _MismatchError("operands", f"{operand.name} has the wrong form")

    def _expect(self, want: _Value, term: Term, cause: str) -> None:
        got = self._value(term)
        bits = 32 if got.name in self.narrow else 64
        if got.name != want.name or (got.offset - want.offset) % 2**bits:
            self.complain(cause, f"the op is given {got} in place of {want}")
