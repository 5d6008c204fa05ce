"""A program as a function in MLIR's LLVM and NVVM dialects."""

from collections.abc import Iterator, Sequence
from functools import cache

from difftest.model.adapters import Recast, adapters
from difftest.model.case import Case, Program
from difftest.model.dialect import PREDICATE, MlirOp, Struct
from difftest.model.flaws import Flaw, Mistake
from difftest.model.op import Family, Op
from difftest.model.operands import I64, SLOT_BYTES, Immediate, Register, Signature
from difftest.model.route import Language, Via
from difftest.model.subjects import mlir_op, spelling
from difftest.render.adapters import cast_in_mlir, extract_in_mlir, pack_in_mlir
from difftest.render.names import named_after_op

_IO = "!llvm.ptr<1>"


def module(case: Case, llvm: int, checks: Sequence[str] = ()) -> str:
    """All that MLIR is given for a case."""
    if case.route.via is not Via.VERIFY:
        return function(case.program, llvm, checks)
    arch, features = case.target.arch, case.target.features
    head = f'gpu.module @module [#nvvm.target<chip = "{arch}", features = "{features}">] {{'
    return block(head, bare_function(case.program, llvm, before_op=checks).split("\n"))


def function(program: Program, llvm: int, checks: Sequence[str] = ()) -> str:
    """The op in the frame that `Program` describes."""
    op, signature = _op(program, llvm), program.op.signature()
    inputs = _inputs(program, op)
    places = {register.name: slot for register, slot in program.slots.items()}
    moved = [base.name for base in signature.bases] if program.offset else []
    body = [f"// {check}" for check in checks]
    body += [constant("offset", program.offset, "i64")] if moved else []

    def slot(register: Register) -> str:
        place = places.get(register.name, SLOT_BYTES * len(places))
        body.append(_step(f"{register.name}.slot", "io", place, _IO))
        return f"%{register.name}.slot"

    for register in inputs:
        name, type = register.name, register.type.mlir
        if register == PREDICATE:
            body.append(f"%{name}.word = llvm.load volatile {slot(register)} : {_IO} -> i32")
            body.append(constant("zero", 0, "i32"))
            body.append(f'%{name} = llvm.icmp "ne" %{name}.word, %zero : i32')
        elif register.type == I64:  # MLIR aligns an i64 to four bytes, and llc would split it.
            body.append(f"%{name}.word = llvm.load volatile {slot(register)} : {_IO} -> {_IO}")
            body.append(f"%{name} = llvm.ptrtoint %{name}.word : {_IO} to i64")
        elif name in moved:
            body.append(f"%{name}.base = llvm.load volatile {slot(register)} : {_IO} -> {type}")
            body.append(_step(name, f"{name}.base", "%offset", type))
        else:
            body.append(f"%{name} = llvm.load volatile {slot(register)} : {_IO} -> {type}")

    body += [line for adapter in adapters(op.values) for line in pack_in_mlir(adapter)]
    body += [*_operands(op), _call(op)]
    for register, value, lines in () if program.flaw else _outputs(op, signature):
        body += lines
        type = register.type.mlir
        if register.type == I64:
            body.append(f"%{register.name}.word = llvm.inttoptr {value} : i64 to {_IO}")
            value, type = f"%{register.name}.word", _IO
        pointer = slot(register)
        body.append(f"llvm.store volatile {value}, {pointer} : {type}, {_IO}")
    return block(f"llvm.func @{named_after_op(program)}(%io: {_IO}) {{", [*body, "llvm.return"])


def _outputs(op: MlirOp, signature: Signature) -> Iterator[tuple[Register, str, list[str]]]:
    """Each of the instruction's results, with its value and the lines that make that."""
    returned = op.results or signature.results * bool(op.result)
    for i, own in enumerate(returned):
        register, value, lines = Register(own.name, own.type), "%result", []
        if op.has_several_results:
            value = f"%result#{i}"
        elif op.result != own.type.mlir:
            value, lines = f"%{own.name}", extract_in_mlir(register, i, op.result or "")
        if isinstance(own, Recast):
            register = own.register
            value, lines = f"%{register.name}", [*lines, cast_in_mlir(register, value, own.type)]
        yield register, value, lines
    # An operand that the op updates has the new value in its later uses.
    yield from ((x, f"%{old.name}", []) for x, old in signature.updates if x not in returned)


def bare_function(
    program: Program, llvm: int, *, before_op: Sequence[str] = (), after_op: Sequence[str] = ()
) -> str:
    """The op on the function's arguments, with comments around it, as upstream's tests have it."""
    op = _op(program, llvm)
    arguments = ", ".join(f"%{r.name}: {r.type.mlir}" for r in parameters(program, llvm))
    result = None if op.has_several_results else op.result
    returns = f" -> {result}" if result else ""
    body = [*_operands(op), *(f"// {line}" for line in before_op), _call(op)]
    body += [f"// {line}" for line in after_op]
    body.append(f"llvm.return %result : {result}" if result else "llvm.return")
    return block(f"llvm.func @{named_after_op(program)}({arguments}){returns} {{", body)


def parameters(program: Program, llvm: int) -> list[Register]:
    """An adapter is a parameter itself, in place of its registers."""
    op = _op(program, llvm)
    whole = {r: Register(x.name, x.type) for x in adapters(op.values) for r in x.members}
    return list(dict.fromkeys(whole.get(register, register) for register in _inputs(program, op)))


def _op(program: Program, llvm: int) -> MlirOp:
    op = mlir_op(program, llvm)
    assert op is not None, f"{program} has no MLIR op"
    return op


def _inputs(program: Program, op: MlirOp) -> list[Register]:
    """The instruction's inputs, in the types that the op takes them in; then any others of its."""
    inputs = {register.name: register for register in program.op.signature().inputs}
    for value in op.values:
        registers = value.members if isinstance(value, Struct) else [value]
        inputs |= {x.name: x for x in registers if isinstance(x, Register)}
    return list(inputs.values())


def _operands(op: MlirOp) -> Iterator[str]:
    """The lines that make its constants and structs."""
    for value in dict.fromkeys(op.values):
        type = value.type.mlir
        if isinstance(value, Immediate):
            yield constant(value.name, value.value, type)
        elif isinstance(value, Struct):
            steps = [*(f"%{value.name}.{i}" for i in range(len(value.members))), f"%{value.name}"]
            yield f"{steps[0]} = llvm.mlir.poison : {type}"
            for i, member in enumerate(value.members):
                yield f"{steps[i + 1]} = llvm.insertvalue %{member.name}, {steps[i]}[{i}] : {type}"


def _call(op: MlirOp) -> str:
    count = f":{len(op.results)}" * op.has_several_results
    return f"%result{count} = {op}" if op.result else str(op)


def constant(name: str, value: int, type: str) -> str:
    """A float is given by its bits."""
    literal = f"{value:d}" if type.startswith("i") else hex(value)
    return f"%{name} = llvm.mlir.constant({literal} : {type}) : {type}"


def _step(name: str, base: str, offset: int | str, type: str) -> str:
    """`offset` is a constant, or the name of an i64."""
    types = type if isinstance(offset, int) else f"{type}, i64"
    return f"%{name} = llvm.getelementptr %{base}[{offset}] : ({types}) -> {type}, i8"


def block(head: str, lines: Sequence[str]) -> str:
    return "\n".join([head, *(f"  {line}" for line in lines), "}"])


def control(case: Case, release: int) -> Case:
    """The simplest legal op of the same name, in the same syntax and on a route that it has.

    A change of syntax looks like a refusal, but hits this too.
    """
    spelled = mlir_op(case.program, release)
    assert spelled is not None
    op, via = _simplest(case.op.family, release).get(spelled.name, (case.op, Via.TRANSLATE))
    program = Program(op, flaw=case.program.flaw and Flaw(Mistake.NONE, "generic"))
    return Case(program, op.backend.targets[0], case.route._replace(via=via))


@cache
def _simplest(family: Family, release: int) -> dict[str, tuple[Op, Via]]:
    """By their names in MLIR."""
    found: dict[str, tuple[Op, Via]] = {}
    for op in family.ops:
        spelled = spelling(op, Language.MLIR, release)
        if isinstance(spelled, MlirOp) and spelled.since <= release and spelled.offered:
            found.setdefault(spelled.name, (op, spelled.offered[0]))
    return found
