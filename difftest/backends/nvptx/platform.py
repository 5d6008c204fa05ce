"""NVPTX, as the reference for IR sees it. NVPTXUsage, "Conventions" and "NVPTX Intrinsics"."""

import re
from collections.abc import Sequence
from functools import partial
from math import prod
from typing import Any

import numpy as np
from numpy.typing import NDArray

from difftest.backends.nvptx.backend import NVPTX
from difftest.backends.nvptx.families.ordering import Membar
from difftest.backends.nvptx.families.special import ReadSpecial
from difftest.backends.nvptx.inline import inline_assembly
from difftest.backends.nvptx.interpreter.special import (
    CLUSTER,
    COUNTERS,
    MAX_BLOCK,
    MAX_GRID,
    MAX_THREADS,
    special_register,
)
from difftest.backends.nvptx.targets import Arch, PtxTarget
from difftest.backends.nvptx.tensors.encoding import encode
from difftest.ir.grid import barrier, fence
from difftest.ir.module import Module
from difftest.ir.operations import Step, defines, inline_assembly_of
from difftest.ir.platform import BlockLimits, Platform
from difftest.ir.syntax import Elements, Instruction, Literal, Name, Signature
from difftest.ir.threads import Reason
from difftest.ir.types import I32, Integer, Layout, Type
from difftest.ir.values import Datum, Value, blur
from difftest.machine.errors import UnsupportedError
from difftest.machine.launch import Shape
from difftest.model.operands import Space
from difftest.model.spelling import NEWEST_LLVM
from difftest.numerics.integers import from_bytes
from difftest.numerics.layout import Bytes

_ADDED_ANSWER = re.compile(r"--?nvvm-reflect-add=([^=]+)=\s*(\d+)\s*")


class PtxPlatform(Platform):
    backend = NVPTX
    spaces = {x.number: x for x in Space}  # noqa: RUF012
    constant_spaces = frozenset([Space.CONST.number, Space.PARAM.number])
    pointers = "p6:32:32"
    narrow_null = None
    names_shared_variables = True
    has_fencing_barriers = True
    tensor_map = staticmethod(encode)

    @staticmethod
    def is_kernel(signature: Signature, module: Module) -> bool:
        return "ptx_kernel" in signature.returning or bool(_annotated(signature, module, "kernel"))

    @staticmethod
    def has_abi_for(bits: int) -> bool:
        return bits >= 8 and bits.bit_count() == 1

    @staticmethod
    def block_limits(signature: Signature, module: Module) -> BlockLimits:
        most, required = (_stated(signature, module, x) for x in ("maxntid", "reqntid"))
        limits = BlockLimits(range(1, prod(most or [MAX_THREADS]) + 1), is_stated=bool(most))
        return (
            limits._replace(required=(required[0], required[1], required[2]))
            if required
            else limits
        )

    @staticmethod
    def is_grid_constant(number: int, signature: Signature, module: Module) -> bool:
        """Up to LLVM 21, an annotation lists them, counting from 1."""
        nodes = " ".join(map(module.definition, module.annotations.get(signature.name, ())))
        listed = re.search(r'!"grid_constant", (!\d+)', nodes)
        is_listed = bool(listed and f"i32 {number + 1}" in module.node(listed[1]))
        return is_listed or "nvvm.grid_constant" in signature.parameters[number].attributes

    @staticmethod
    def largest_launches(signature: Signature, module: Module, needs: Sequence[str]) -> list[Shape]:
        """One for each axis that it asks about. A limit on the threads is one on their product."""
        most = min(MAX_THREADS, prod(_stated(signature, module, "maxntid") or [MAX_THREADS]))
        asked = {name[-1] for name in needs if re.search(r"\.sreg\.n?tid\.[xyz]$", name)} or {"x"}
        has_limit = "nvvm.maxclusterrank" in signature.attributes or any(
            _annotated(signature, module, key) for key in ("maxclusterrank", "cluster_max_blocks")
        )
        found = []
        for axis in sorted(map("xyz".index, asked)):
            longest = (min(most, MAX_BLOCK[axis]) if i == axis else 1 for i in range(3))
            x, y, z = _stated(signature, module, "reqntid") or longest
            cluster = (1, 1, 1) if has_limit else CLUSTER
            found.append(Shape(1, 1, (x, y, z), MAX_GRID, cluster, is_last=True))
        return [*dict.fromkeys(found)]

    @staticmethod
    def vararg_alignment(type: Type, layout: Layout) -> int:
        return layout.align(type)

    @staticmethod
    def hardware(target: PtxTarget) -> Arch:
        """Neither the suffix nor the PTX version changes a result."""
        return Arch(target.arch.successor.sm)

    @staticmethod
    def to_register(data: Bytes) -> NDArray[Any]:
        return from_bytes(data)


def _annotated(signature: Signature, module: Module, key: str) -> int:
    """Up to LLVM 20, `!nvvm.annotations` holds what attributes do now."""
    nodes = " ".join(map(module.definition, module.annotations.get(signature.name, ())))
    match = re.search(rf'!"{key}", i32 (\d+)', nodes)
    return int(match[1]) if match else 0


def _stated(signature: Signature, module: Module, name: str) -> list[int]:
    """The three sizes that an attribute gives, if the function has it."""
    listed = re.findall(r"\d+", signature.attributes.get(f"nvvm.{name}", ""))
    keys = (name + "_" * (name == "cluster_dim") + axis for axis in "xyz")
    sizes = [*map(int, listed)] or [_annotated(signature, module, key) for key in keys]
    return [max(size, 1) for size in (*sizes, 1, 1)][:3] if any(sizes) else []


def _read(symbol: str, step: Step) -> Value:
    world, count = step.world, step.threads.count
    if symbol in COUNTERS:
        assert isinstance(step.type, Integer)
        return blur(step.constant(step.type, 0), np.ones(count, bool), step.type.bits)
    if "cluster" in symbol and _stated(world.entry, world.module, "cluster_dim"):
        raise UnsupportedError("a launch with clusters of a given size")
    return Value(np.full(count, special_register(symbol, step.threads.shape), np.uint64))


for _op in ReadSpecial.family.ops:
    assert isinstance(_op, ReadSpecial)
    defines(_op.intrinsic(NEWEST_LLVM).name)(partial(_read, _op.symbol))
defines("llvm.nvvm.barrier0", "llvm.nvvm.barrier.cta.sync.aligned.all")(barrier)
defines("llvm.nvvm.barrier.cta.sync.all", "llvm.nvvm.bar.sync", "llvm.nvvm.barrier.sync")(barrier)
defines("llvm.nvvm.barrier.n")(barrier)
for _op in Membar.family.ops:
    if _called := _op.intrinsic(NEWEST_LLVM):
        defines(_called.name)(fence)


@defines("llvm.nvvm.bar.warp.sync")
def _warp_barrier(step: Step, mask: Value) -> Datum:
    """It orders accesses here only if the whole warp meets at it."""
    threads, shape = step.threads, step.threads.shape
    threads.are_coupled = True
    threads.require_known(mask, "a member mask")
    met = (threads.active * (np.uint64(1) << shape.lane)).reshape(-1, shape.lanes).sum(axis=1)
    is_other = mask.bits % 2**shape.lanes != met[shape.block]
    reason = Reason("a member mask does not name just the active lanes", is_undefined=False)
    threads.drop_blocks(threads.active & is_other, reason)
    with threads.only(~threads.in_blocks_of(~threads.active)):
        step.heap.conflicts.barrier()
    step.heap.memory.sync.converge()
    return ()


defines(inline_assembly_of(NVPTX))(inline_assembly)


@defines("llvm.nvvm.sqrt.f")
def _root(step: Step, a: Value) -> Value:
    """It is as precise as llc's options make any root."""
    return step.apply("llvm.sqrt", step.element, a)


@defines("@__nvvm_reflect", "llvm.nvvm.reflect")
def _reflect(step: Step, pointer: Value) -> Value:
    """NVPTXUsage, "Reflection Parameters". Only some releases heed the flag for precise roots."""
    module, target, operand = step.world.module, step.world.target, step.instruction.operands[1]
    assert isinstance(target, PtxTarget)
    while isinstance(operand, Instruction):
        operand = operand.operands[0]
    name = operand.name if isinstance(operand, Name) else ""
    text = module.variable(name).initializer if module.is_variable(name) else None
    if not isinstance(text, Elements):
        raise UnsupportedError("the string that __nvvm_reflect is given")
    query = "".join(chr(x.bits % 256) for x in text.items[:-1] if isinstance(x, Literal))
    added = {x[1]: int(x[2]) for x in map(_ADDED_ANSWER.fullmatch, step.world.options) if x}
    if query in added:
        return step.constant(I32, added[query])
    if query == "__CUDA_PREC_SQRT" and module.flag("nvvm-reflect-prec-sqrt"):
        raise UnsupportedError("a meaning for the module flag nvvm-reflect-prec-sqrt")
    answers = {"__CUDA_ARCH": 10 * target.arch.sm, "__CUDA_FTZ": module.flag("nvvm-reflect-ftz")}
    return step.constant(I32, answers.get(query) or 0)
