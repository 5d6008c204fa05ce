"""A case in its entry language."""

from collections.abc import Sequence

from difftest.model.case import Case
from difftest.model.code import Module
from difftest.model.kernel import KernelOp
from difftest.model.route import Language
from difftest.render import llvm, mlir
from difftest.render.c import c_for
from difftest.render.names import named_after_intrinsic, named_after_op
from difftest.render.printer import Printer


def function_name(case: Case, release: int) -> str:
    if case.route.entry is Language.LLVM:
        return named_after_intrinsic(case.program, release)
    return named_after_op(case.program)


def source(case: Case, release: int, lines: Sequence[str] = ()) -> str:
    """With `lines` as comments in its own function."""
    own = len(case.after)
    parts = [_function(x, release, lines if i == own else ()) for i, x in enumerate(case.module)]
    text = "\n\n".join(parts)
    if case.route.entry is Language.CLANG:
        return f"{c_for(case.op.backend, release).prelude(text)}\n\n{text}".lstrip()
    return text


def _function(case: Case, release: int, lines: Sequence[str]) -> str:
    match case.route.entry:
        case Language.LLVM:
            return llvm.function(case.program, release, lines)
        case Language.MLIR if isinstance(case.op, KernelOp):
            return case.op.module(case.target, release, case.program.seed)
        case Language.MLIR:
            return mlir.module(case, release, lines)
        case Language.CLANG:
            return c_for(case.op.backend, release).function(case.program, lines)
        case _:
            return str(own_module(case)).strip()


def own_module(case: Case) -> Module:
    """The assembly that the model writes for it."""
    return Printer.of(case.op.backend).module(case.program, case.target)
