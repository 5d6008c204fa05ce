"""Lit tests that stop at MLIR's own tools, in the style of upstream's."""

import re
from collections.abc import Sequence

from difftest.model.adapters import Adapter, Recast
from difftest.model.case import Case, Program
from difftest.model.flaws import Mistake
from difftest.model.operands import Argument, Immediate
from difftest.model.route import Language, Via
from difftest.model.subjects import arguments, intrinsic, mlir_op, results
from difftest.render import calls, mlir
from difftest.render.adapters import cast_opcode
from difftest.render.controls import commented, with_advice
from difftest.render.diagnostics import diagnostics_for
from difftest.render.names import named_after_op
from difftest.render.testfile import ANY_OVERLOAD, Header, compose, why_illegal

_TRANSLATE = "mlir-translate -mlir-to-llvmir"
_CONVERT = "-convert-nvvm-to-llvm"


def lowering(via: Via, path: str, *, to_ir: bool = True) -> str:
    """The commands that take a file to LLVM IR; or else just the first, which verifies it."""
    return through([_CONVERT] * (via is Via.CONVERT), path, to_ir=to_ir)


def through(passes: Sequence[str], path: str, *, to_ir: bool = True) -> str:
    """The same with any passes."""
    if not passes:
        return f"{_TRANSLATE} {path}"
    return f"mlir-opt {' '.join(passes)} {path}" + (f" | {_TRANSLATE}" if to_ir else "")


def translates(header: Header, cases: Sequence[Case], release: int) -> str:
    """A test that these ops become the right intrinsics, with each argument in its place."""
    sections = [_translation(case.program, release) for case in cases]
    return compose(header, Language.MLIR, [f"{_TRANSLATE} %s | FileCheck %s"], sections)


def _translation(program: Program, release: int) -> str:
    op, spelled = program.op, mlir_op(program, release)
    assert spelled is not None
    called, inputs = intrinsic(op, release), mlir.parameters(program, release)
    numbers = {register.name.partition(".")[0]: i for i, register in enumerate(inputs)}
    before: list[str] = []

    def passed(argument: Argument | Adapter) -> str:
        if not isinstance(argument, Immediate):
            number = numbers[argument.name.partition(".")[0]]
            given, wanted = inputs[number].type, argument.type
            if given == wanted:
                return f"{wanted.llvm} %{number}"
            cast = f"{cast_opcode(given, wanted)} {given.llvm} %{number} to {wanted.llvm}"
            variable = f"CAST{len(before) or ''}"
            before.append(f"[[{variable}:%[0-9]+]] = {cast}")
            return f"{wanted.llvm} [[{variable}]]"
        if not argument.name:
            return f"{argument.type.llvm} {{{{[^,)]+}}}}"
        if note := spelled.notes.get(argument.name):
            return f"/* {note} */ {calls.argument(argument)}"
        return "{{(/[*][^*]*[*]/ )?}}" * (release >= 22) + calls.argument(argument)

    type = calls.return_type(results(op, called))
    name = called.mangled + ANY_OVERLOAD * op.has_typed_overloads
    call = f"call {type} @{name}({', '.join(map(passed, arguments(op, called)))})"
    after, type = ["ret void"], type if spelled.result else "void"
    if spelled.result:
        call, after = f"[[RESULT:%[0-9]+]] = {call}", [f"ret {type} [[RESULT]]"]
    for x in (x for x in results(op, called) if isinstance(x, Recast) and not spelled.results):
        cast = f"{cast_opcode(x.type, x.register.type)} {type} [[RESULT]]"
        type = x.register.type.llvm
        after = [f"[[CAST:%[0-9]+]] = {cast} to {type}", f"ret {type} [[CAST]]"]
    declared = ", ".join(f"{register.type.llvm} %{i}" for i, register in enumerate(inputs))
    label = f"// CHECK-LABEL: define {type} @{named_after_op(program)}({declared}) {{"
    before, after = ([f"CHECK-NEXT: {x}" for x in lines] for lines in ([*before, call], after))
    function = mlir.bare_function(program, release, before_op=before, after_op=after)
    return f"{label}\n{function}"


def are_diagnosed(header: Header, cases: Sequence[Case], release: int) -> str:
    """A test that MLIR's verifier finds the fault in each of these ops."""
    parts = []
    for case in cases:
        words = diagnostics_for(case, release).mlir(case)
        assert words, f"no words are known for {case}"
        parts.append(_expects(case, release, words))
    return _verifies(header, cases, parts)


def should_be_diagnosed(header: Header, cases: Sequence[Case], release: int) -> str:
    """The same for ops that it has no diagnostic for yet."""
    controls = dict.fromkeys(mlir.control(case, release) for case in cases)
    if any(control.route.via is not Via.TRANSLATE for control in controls):
        return is_judged(header, cases[0], release)  # The translation would refuse the control.
    parts = [
        "// Legal, so that a change of syntax cannot pass for a refusal.\n"
        f"{mlir.bare_function(control.program, release)}"
        for control in controls
    ]
    parts += [_expects(case, release, "") for case in cases]
    return _verifies(with_advice(header), cases, parts)


def _expects(case: Case, release: int, words: str) -> str:
    expectation = [f"expected-error @below {{{{{words}}}}}"]
    function = mlir.bare_function(case.program, release, before_op=expectation)
    return f"{why_illegal(case)}\n{function}"


def _verifies(header: Header, cases: Sequence[Case], parts: Sequence[str]) -> str:
    # The translation finds fault with an op that it lacks, too. mlir-opt runs the verifier alone.
    tools = [_TRANSLATE, *(["mlir-opt"] if any(c.route.via is Via.CONVERT for c in cases) else [])]
    commands = [f"{tool} -verify-diagnostics -split-input-file %s" for tool in tools]
    return compose(header, Language.MLIR, commands, ["\n\n// -----\n\n".join(parts)])


def is_judged(header: Header, case: Case, release: int) -> str:
    """A test that MLIR takes a legal case, and gives an illegal one a diagnostic and no crash."""
    command, source = lowering(case.route.via, "%s", to_ir=False), mlir.module(case, release)
    if case.is_legal:
        return compose(header, Language.MLIR, [f"{command} > /dev/null"], [source])
    refusal = is_refused(case, "CHECK")
    if case.program.flaw and case.program.flaw.mistake is Mistake.WITHOUT:
        refusal = f"{command} > /dev/null || {refusal}"
    accepts, control = control_of(case, release)
    sections = [why_illegal(case), with_error_at_op(source, case, release, "CHECK"), control]
    return compose(with_advice(header), Language.MLIR, [accepts, refusal], sections)


def is_refused(case: Case, prefix: str) -> str:
    """The command that goes with `with_error_at_op`."""
    option = "" if prefix == "CHECK" else f" --check-prefix={prefix}"
    return f"not {lowering(case.route.via, '%s', to_ir=False)} 2>&1 | FileCheck %s{option}"


def with_error_at_op(source: str, case: Case, release: int, prefix: str) -> str:
    """The source, with a check that there is an error on the line of its op."""
    op = re.escape(str(mlir_op(case.program, release)))
    check = prefix + ": :[[@LINE+1]]:{{[0-9]+.?}}: error:"
    return re.sub(rf"(?m)^(?=( *)(%result = )?{op}$)", rf"\1// {check}\n", source, count=1)


def control_of(case: Case, release: int) -> tuple[str, str]:
    """The command and the section that show that the syntax is not what MLIR refuses."""
    control = mlir.control(case, release)
    prints, section = commented(control, mlir.module(control, release), "%s")
    return f"{prints} | {lowering(control.route.via, '-', to_ir=False)} > /dev/null", section
