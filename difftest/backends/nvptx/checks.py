"""FileCheck lines that follow every register from its load, through the op, to its store."""

import re
from functools import lru_cache
from typing import NamedTuple

from difftest.backends.nvptx.families.annotated import Annotated
from difftest.backends.nvptx.families.cuda import CudaAtom, CudaLoad
from difftest.backends.nvptx.families.floats import Sign, Type
from difftest.backends.nvptx.op import ptx_op, ptx_target
from difftest.backends.nvptx.printer import displacement, fits_in_address, operand_text
from difftest.backends.nvptx.strength_checks import strength_checks
from difftest.backends.nvptx.targets import PtxTarget, dotted
from difftest.model.case import GUARD, Case
from difftest.model.context import PLAIN, Flow
from difftest.model.op import Op
from difftest.model.operands import (
    I1,
    I8,
    Address,
    Immediate,
    Operand,
    Predicate,
    Register,
    Signature,
    Vector,
)
from difftest.model.route import Language
from difftest.model.spelling import NEWEST_LLVM, Intrinsic
from difftest.model.subjects import is_inline, spelling
from difftest.render.testfile import ANY_OVERLOAD, any_of

# Register classes and the letter of an access's type change between releases; widths do not.
_PTX_REGISTER = "%[a-z]+[0-9]+"
_EITHER_ORDER = (
    # LLVM 24 moved the .cta_group of a tensor load from the end to before these.
    re.compile(r"(\.(?:multicast|L2::cache_hint|override).*)(\.cta_group::\d)$"),
    # llc prints these two against the ISA's order for add, which ptxas does not mind.
    re.compile(r"(?<=^add\.r.)(\.ftz)(\.sat)"),
)

Sizes = tuple[bool, ...]
"""The values of `Route.short` that checks must hold for."""


class _Style(NamedTuple):
    """How llc prints a function."""

    sizes: Sizes
    wraps: bool
    folds: bool = True
    is_tight: bool = True
    """Whether it has no other instruction. An unused argument may be moved into a register."""

    @property
    def check(self) -> str:
        return "CHECK-NEXT" if self.is_tight else "CHECK"


def header_checks(target: PtxTarget) -> list[str]:
    """llc only warns of a target that it does not know, so read the target back."""
    return [f"CHECK: .version {dotted(target.ptx)}", f"CHECK-NEXT: .target {target.arch}{{{{$}}}}"]


def ptx_checks(case: Case, llvm: int, function: str, *, either_size: bool = False) -> list[str]:
    """Checks on llc's output. With `either_size`, they hold with short pointers and without."""
    op, offset = case.op, case.program.offset
    signature = op.signature()
    sizes = (False, True) if either_size else (case.route.short,)
    head = [f"CHECK-LABEL: .func {function}("]
    if not op.has_instruction:
        stores = ["CHECK: st.volatile.global"] * max(1, len(signature.results))
        return [*head, "CHECK-NOT: call", *stores, "CHECK-NEXT: ret;"]
    if case.program.context != PLAIN or case.route.passes:
        return head + _in_context(case)
    if signature.slots:
        head.append(f"CHECK: ld.param{{{{.*}}}} [[IO:{_PTX_REGISTER}]], [{function}_param_0];")
    if isinstance(op, Annotated):
        return head + _qualified(op, ptx_target(case), offset, sizes)
    if case.route.entry is Language.MLIR and is_inline(case.program, llvm):
        return head + _inline(case)
    spelled = spelling(op, Language.LLVM, llvm)
    style = _Style(sizes, ptx_op(op).wraps_operands)
    if isinstance(spelled, Intrinsic):
        has_fillers = any(not argument.name for argument in spelled.arguments or ())
        is_tight = not (has_fillers or _has_bytes(signature))
        first_to_compile = max(llvm, spelled.since or llvm)
        folds = spelled.folds_offsets and first_to_compile >= ptx_op(op).folds_offsets_since
        style = style._replace(folds=folds, is_tight=is_tight)
    loads, operands, stores = _traced(signature, offset, style)
    # The anchor rules out a predicate, and a longer opcode that ends like this one.
    line = "{{^}} " + _mnemonic(case) + operands
    return [*head, *loads, f"{style.check if signature.slots else 'CHECK'}: {line}", *stores]


def call_checks(op: Op, llvm: int) -> list[str]:
    """The intrinsic that a builtin becomes, as this release and later ones name it."""
    spelled = [spelling(op, Language.LLVM, n) for n in range(llvm, max(llvm, NEWEST_LLVM) + 1)]
    names = dict.fromkeys(x.name for x in spelled if isinstance(x, Intrinsic))
    if names and isinstance(op, Sign) and op.type is Type.F64:
        names["llvm.fabs"] = None
    return [f"CHECK: call {{{{.*}}}}@{any_of([*names])}{ANY_OVERLOAD}("] if names else []


def instruction_checks(case: Case, prefix: str) -> list[str]:
    """The instruction that a builtin becomes; or its gist, where llc has a choice."""
    op, gist = case.op, "ret;"
    if isinstance(op, CudaAtom):
        parts = [
            op.scope != "gpu" and op.scope,
            op.op in ("min", "max") and f"{op.op}.{op.ptx_type}",
        ]
        gist = "{{.*}}.".join(["atom", *(part for part in parts if part)])
    elif isinstance(op, CudaLoad):
        gist = op.instruction
    elif op.has_instruction:
        gist = "{{^}} " + _mnemonic(case) + "{{[ ;]|$}}"
    return [f"{prefix}: {gist}"]


def _mnemonic(case: Case) -> str:
    op, mnemonic = case.op, case.op.mnemonic(case.target)
    for pair in _EITHER_ORDER:
        mnemonic = pair.sub(r"{{(\1\2|\2\1)}}", mnemonic)
    for names in ptx_op(op).synonyms:
        choice = f"({'|'.join(names)})"
        mnemonic = re.sub(rf"\b{choice}\b", "{{" + choice + "}}", mnemonic)
    return mnemonic


def _in_context(case: Case) -> list[str]:
    """That each op is there; and in a flow, that it is there once, and in no arm of a branch."""
    flow = case.program.context.flow
    opcodes = [op.mnemonic(case.target).partition(".")[0] for op in case.program.ops]
    found = [f"{{{{^[[:space:]]*{opcode}[.]}}}}" for opcode in opcodes]
    if flow is Flow.STRAIGHT:
        return [f"CHECK-DAG: {line}" for line in found]
    before = ["CHECK-NOT: bra"] if flow is Flow.ONE_ARM else []
    return [*before, f"CHECK: {found[0]}", f"CHECK-NOT: {found[0]}"]


def _qualified(op: Annotated, target: PtxTarget, offset: int, sizes: Sizes) -> list[str]:
    """Checks on the instructions that take the qualifiers. The type is left to llc."""
    signature = op.signature()
    lines = [_load(base, signature.slots[base], sizes) for base in signature.bases]
    if op == op.control() and op.demand.has_ordering:
        lines += strength_checks(op, target, _address("p", offset))
        return [f"CHECK: {line}" for line in (*lines, "ret;")]
    for pointer, instruction, extra in op.lowered(target):
        stem = re.sub(r"(\.v\d)?\.\w+$", "", instruction.mnemonic(target))
        line = "{{^}} " + stem + r"{{(\.v[248])?\.[bfsu][0-9]+ .*}}"
        line += _address(pointer, offset)
        if extra is not None:
            name = f"{pointer.upper()}_CONSTANT"
            lines.append(f"mov.b64 [[{name}:{_PTX_REGISTER}]], {extra};")
            line += f"{{{{.*}}}}, [[{name}]];"
        lines.append(line)
    return [*(f"CHECK-DAG: {line}" for line in lines), "CHECK: ret;"]


def _address(pointer: str, offset: int) -> str:
    """An offset may be folded, added or split, so then any address will do."""
    return r"{{\[.*\]}}" if offset else _location(f"[[{pointer.upper()}]]", 0)


@lru_cache(maxsize=1024)
def _traced(signature: Signature, offset: int, style: _Style) -> tuple[list[str], str, list[str]]:
    """The lines before the mnemonic, the rest of its own line, and the lines after it."""
    slots, sizes, setup = signature.slots, style.sizes, _setup(signature)
    if offset and not (style.folds and fits_in_address(offset)):
        # The additions may be scheduled anywhere among the loads.
        bases = {base: base._replace(name=f"{base.name}_base") for base in signature.bases}
        lines = [_load(bases.get(r, r), slots[r], sizes) for r in signature.inputs]
        lines += [
            f"add.s{_width(pointer, sizes)} {_define(pointer)}, {_use(base)}, {offset};"
            for pointer, base in bases.items()
        ]
        before, offset = [f"CHECK-DAG: {line}" for line in lines], 0
    else:
        lines = [_load(r, slots[r], sizes) for r in signature.inputs]
        before = [f"{'CHECK-DAG' if setup else style.check}: {line}" for line in lines]
    before += [f"CHECK-DAG: {line}" for line in setup]

    rows = ["" if signature.operands else ";"]
    for i, operand in enumerate(signature.operands):
        text = _operand(operand, offset) + (";" if i + 1 == len(signature.operands) else ",")
        if style.wraps and not (isinstance(operand, Vector) and operand.inline):
            rows[-1] += "{{$}}" if i else "{{ ?$}}"
            rows.append("{{^}} " + text)
        elif i and isinstance(signature.operands[i - 1], Address):
            rows[-1] += "{{ ?}}" + text  # llc leaves this space out of a wmma.store.
        else:
            rows[-1] += " " + text
    after = [*rows[1:], *(line for r in signature.results for line in _keep(r, slots[r]))]
    if selections := [_selection(x) for x in signature.predicates if x.is_result]:
        # A predicate may become a word before or after another result is stored.
        return before, rows[0], [*(f"CHECK-DAG: {x}" for x in selections + after), "CHECK: ret;"]
    check = "CHECK" if _has_bytes(signature) else "CHECK-NEXT"
    return before, rows[0], [f"{check}: {x}" for x in (*after, "ret;")]


def _selection(result: Predicate) -> str:
    return f"selp.{{{{[bsu]}}}}32 {_define(result.word)}, 1, 0, {_use(result.register)};"


def _has_bytes(signature: Signature) -> bool:
    """llc then wraps the op in a block, which declares a register of eight bits."""
    return any(register.type == I8 for register in signature.slots)


def _setup(signature: Signature) -> list[str]:
    """What llc makes of a load before the op can take it. It keeps a byte in 16 bits."""
    lines = [
        f"setp.ne.{{{{[bsu]}}}}32 {_define(x.register)}, {_use(x.word)}, 0;"
        for x in signature.predicates
        if not x.is_result
    ]
    bytes = (register for register in signature.inputs if register.type == I8)
    return lines + [f"cvt.u8.u16 {_define(_held(r))}, {_use(r)};" for r in bytes]


def _keep(register: Register, slot: int) -> list[str]:
    widening = f"cvt.u16.u8 {_define(register)}, {_use(_held(register))};"
    return [widening] * (register.type == I8) + [_store(register, slot)]


def _held(register: Register) -> Register:
    """The register that the op itself is given."""
    return register._replace(name=f"{register.name}_byte") if register.type == I8 else register


def _inline(case: Case) -> list[str]:
    """Checks on inline PTX, whose spacing and order of modifiers are up to MLIR.

    An address may have been narrowed or moved on its way, so any will do.
    """
    op, slots = case.op, case.program.slots
    signature = op.signature()
    updated = dict(signature.updates)
    loads = [_load(r, at, (False,)) for r, at in slots.items() if not r.is_result]
    guard = "{{^[[:space:]]*}}"
    if case.program.predicated:
        loads.append(f"setp.ne.{{{{[bsu]}}}}32 [[GUARD:%p[0-9]+]], {_use(GUARD)}, 0;")
        guard = "@[[GUARD]] "

    def pattern(operand: Operand) -> str:
        if isinstance(operand, Address):
            return r"{{\[%[a-z]+[0-9]+\]}}"
        if isinstance(operand, Immediate) and operand.type == I1:
            return "{{[a-z0-9%]+}}"
        text = operand_text(operand, lambda r: _use(updated.get(r, r)), _use)
        return text.replace(", ", ",{{ *}}").replace("]]}]", "]]}{{ *}}]")

    opcode, *modifiers = op.mnemonic(case.target).split(".")
    least = len(
        [modifier for modifier in modifiers if modifier not in ptx_op(op).implied_modifiers]
    )
    line = f"{guard}{opcode}{{{{(([.]({'|'.join(modifiers)})){{{least},{len(modifiers)}}})}}}} "
    line += ",{{ *}}".join(map(pattern, signature.operands))
    stores = [_store(updated.get(r, r), slots[r]) for r in signature.results]
    return [*(f"CHECK-DAG: {x}" for x in loads), *(f"CHECK: {x}" for x in (line, *stores, "ret;"))]


def _define(register: Register) -> str:
    return f"[[{register.name.upper()}:{'%[a-z0-9_]+' if register.type == I8 else _PTX_REGISTER}]]"


def _use(register: Register) -> str:
    return f"[[{register.name.upper()}]]"


def _location(base: str, offset: int) -> str:
    return f"[{base}{displacement(offset)}]"


def _load(register: Register, slot: int, sizes: Sizes) -> str:
    access = _access("ld", _width(register, sizes))
    return f"{access} {_define(register)}, {_location('[[IO]]', slot)};"


def _store(register: Register, slot: int) -> str:
    return f"{_access('st', register.type.bits)} {_location('[[IO]]', slot)}, {_use(register)};"


def _access(opcode: str, width: object) -> str:
    return f"{opcode}.volatile.global.{{{{[bfu]}}}}{width}"


def _width(register: Register, sizes: Sizes) -> str:
    widths = sorted({register.type.width(short) for short in sizes})
    is_open = len(widths) > 1 or (any(sizes) and register.type.is_short_by_release)
    return "{{32|64}}" if is_open else str(widths[0])


def _operand(operand: Operand, offset: int) -> str:
    return operand_text(
        operand,
        lambda register: (_define if register.is_result else _use)(_held(register)),
        lambda base: _location(_use(base), offset),
    )
