"""An op in a function of MLIR whose parameters are its operands: once, or as a `Usage` says."""

from difftest.model.dialect import MlirOp
from difftest.model.operands import Immediate
from difftest.model.probe import Call, Usage
from difftest.probe.frame import function_name
from difftest.probe.prober import Prober
from difftest.render.mlir import block, constant

_WIDEST_UNIFORM = 256
_FLOW: dict[Usage | None, list[str]] = {
    Usage.LOOP: ["%first: i32", "%last: i32", "%step: i32"],
    Usage.BRANCH: ["%taken: i1"],
}


def variables(op: MlirOp) -> list[str]:
    """The names of the function's first parameters."""
    return [*dict.fromkeys(x.name for x in op.values if not isinstance(x, Immediate))]


def function(op: MlirOp, call: Call) -> str:
    """Any operand may be uniform, and some must be."""
    types, is_scalar = (
        {x.name: x.type for x in op.values},
        Prober.of(call.backend).has_scalar_registers,
    )
    parameters = [
        f"%{name}: {types[name].mlir}"
        + " {llvm.inreg}" * (is_scalar and 1 < types[name].bits <= _WIDEST_UNIFORM)
        for name in variables(op)
    ]
    parameters += ["%out: !llvm.ptr", *_FLOW.get(call.usage, [])]
    constants = {x.name: x for x in op.values if isinstance(x, Immediate)}.values()
    body = [*(constant(x.name, x.value, x.type.mlir) for x in constants), *_uses(op, call.usage)]
    head = f"llvm.func @{function_name(call)}({', '.join(parameters)}) {{"
    return block(head, [*body, "llvm.return"])


def _uses(op: MlirOp, usage: Usage | None) -> list[str]:
    """Each result is stored through a pointer that may alias any of the op's."""

    def run(name: str) -> list[str]:
        value, type = (f"%{name}", op.result) if op.result else ("%out", "!llvm.ptr")
        store = [f"llvm.store volatile {value}, %out : {type}, !llvm.ptr"]
        is_stored = usage in (Usage.TWICE, Usage.LOOP, Usage.BRANCH) or bool(op.result)
        return [f"%{name} = {op}" if op.result else str(op), *store * is_stored]

    match usage:
        case Usage.TWICE:
            return [*run("result"), *run("again")]
        case Usage.UNUSED:
            return run("result")[:1]
        case Usage.LOOP:
            head = "scf.for %trip = %first to %last step %step : i32 {"
            return block(head, run("result")).split("\n")
        case Usage.BRANCH:
            return [*run("result"), *block("scf.if %taken {", run("again")).split("\n")]
    return run("result")
