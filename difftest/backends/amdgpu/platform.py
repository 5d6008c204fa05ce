"""AMDGPU, as the reference for IR sees it.

AMDGPUUsage, "Address Spaces" and "LLVM IR Attributes".
"""

import re
from functools import partial
from itertools import product
from typing import Any

import numpy as np
from numpy.typing import NDArray

from difftest.backends.amdgpu.abi.dispatch import hidden_arguments, packet
from difftest.backends.amdgpu.backend import AMDGPU
from difftest.backends.amdgpu.families.ids import IDS
from difftest.backends.amdgpu.families.ids_semantics import id_in
from difftest.backends.amdgpu.fat_pointers import described, operation_on_fat_pointer
from difftest.backends.amdgpu.inline import inline_assembly
from difftest.backends.amdgpu.interpreter.table import ROUNDINGS
from difftest.backends.amdgpu.interpreter.wave import FP16_OVFL
from difftest.backends.amdgpu.synchronization import has_bare_barrier
from difftest.backends.amdgpu.targets import GfxTarget
from difftest.ir.meanings.casts import addrspacecast
from difftest.ir.module import Module
from difftest.ir.objects import CONSTANT, HIDDEN
from difftest.ir.operations import Step, defines, inline_assembly_of
from difftest.ir.platform import BlockLimits, Platform
from difftest.ir.syntax import Metadata, Parameter, Signature
from difftest.ir.types import Integer, Layout, Pointer, Type
from difftest.ir.values import Datum, Value, spoil
from difftest.ir.whole_warps import fill_inactive, from_whole_warp
from difftest.machine.errors import UnsupportedError
from difftest.machine.memory import window
from difftest.model.operands import Rounding, Space
from difftest.numerics.integers import ones, wrap
from difftest.numerics.layout import Bytes

_MAX_THREADS = 1024
SHADERS = frozenset(f"amdgpu_{x}" for x in ("vs", "gs", "ps", "cs", "hs", "ls", "es"))


class GfxPlatform(Platform):
    backend = AMDGPU
    spaces = {0: Space.GENERIC, 1: Space.GLOBAL, 3: Space.SHARED, 4: Space.GLOBAL, 5: Space.LOCAL}  # noqa: RUF012
    constant_spaces = frozenset([4])
    pointers = "p3:32:32-p5:32:32-p7:160:256:256:32-p8:128:128"
    narrow_null = ones(32)
    names_shared_variables = False
    has_fencing_barriers = False
    has_prompt_loads = staticmethod(has_bare_barrier)
    described = staticmethod(described)
    own_operation = staticmethod(operation_on_fat_pointer)

    @staticmethod
    def is_kernel(signature: Signature, module: Module) -> bool:
        return "amdgpu_kernel" in signature.returning or "spir_kernel" in signature.returning

    @classmethod
    def can_be_called(cls, signature: Signature, module: Module) -> bool:
        return not cls.is_kernel(signature, module) and SHADERS.isdisjoint(signature.returning)

    @staticmethod
    def has_abi_for(bits: int) -> bool:
        return bits <= 32 or bits % 32 == 0

    @staticmethod
    def is_uniform(parameter: Parameter) -> bool:
        return "inreg" in parameter.attributes

    @staticmethod
    def has_uniform_result(signature: Signature) -> bool:
        """A shader returns integers in SGPRs."""
        return not SHADERS.isdisjoint(signature.returning) and bool(
            re.search(r"\bi\d|ptr", str(signature.result))
        )

    @staticmethod
    def block_limits(signature: Signature, module: Module) -> BlockLimits:
        stated = re.findall(r"\d+", signature.attributes.get("amdgpu-flat-work-group-size", ""))
        low, high = map(int, stated) if len(stated) == 2 else (1, _MAX_THREADS)
        limits = BlockLimits(range(low, high + 1), is_stated=len(stated) == 2)
        if node := signature.attributes.get("!reqd_work_group_size"):
            x, y, z = (int(item.split()[-1]) for item in module.node(node))
            return limits._replace(required=(x, y, z))
        return limits

    @staticmethod
    def vararg_alignment(type: Type, layout: Layout) -> int:
        return 4

    @staticmethod
    def hardware(target: GfxTarget) -> GfxTarget:
        return target

    @staticmethod
    def to_register(data: Bytes) -> NDArray[Any]:
        words = np.zeros((len(data), -(-data.shape[1] // 4)), np.uint32)
        words.view(np.uint8)[:, : data.shape[1]] = data
        return words


def _read_id(name: str, step: Step) -> Value:
    assert isinstance(step.world.target, GfxTarget)
    return Value(id_in(name, step.threads.shape, step.world.target))


for _name in IDS:
    defines(f"llvm.amdgcn.{_name.replace('_', '.')}")(partial(_read_id, _name))
defines(inline_assembly_of(AMDGPU))(inline_assembly)
defines("llvm.amdgcn.set.inactive")(fill_inactive)
defines("llvm.amdgcn.strict.wwm", "llvm.amdgcn.wwm")(from_whole_warp)


@defines("llvm.amdgcn.addrspacecast.nonnull")
def _cast(step: Step, pointer: Value) -> Value:
    null = GfxPlatform.narrow_null if window(step.space(0)) else 0
    return spoil(addrspacecast(step, pointer), pointer.bits == null)


@defines("llvm.read_register")
def _execution_mask(step: Step, name: Datum) -> Value:
    """Passes put it in the place of a ballot of true."""
    threads, shape, note = step.threads, step.threads.shape, step.instruction.operands[1]
    assert isinstance(note, Metadata)
    assert isinstance(step.type, Integer)
    register = "".join(step.world.module.node(note.text)).strip('!"')
    if register not in ("exec", "exec_lo", "exec_hi"):
        raise UnsupportedError(f"the register {register}")
    threads.are_coupled = True
    masks = (threads.active.astype(np.uint64) << shape.lane).reshape(shape.blocks, -1).sum(axis=1)
    return Value(wrap(masks[shape.block] >> 32 * (register == "exec_hi"), step.type.bits))


@defines("llvm.amdgcn.readfirstlane")
def _first_lane(step: Step, value: Value) -> Value:
    threads, shape = step.threads, step.threads.shape
    threads.are_coupled = True
    first = threads.active.reshape(-1, shape.lanes).argmax(axis=1)
    return value[..., shape.block * shape.lanes + first[shape.block]]


@defines("llvm.amdgcn.s.setreg")
def _set_mode(step: Step, field: Value, value: Value) -> Datum:
    """Each ISA manual, "S_SETREG" and "Mode register". Only roundings and FP16_OVFL can be set."""
    threads, roundings, code = step.threads, step.world.roundings, int(field.bits[0])
    register, first, size = code % 64, code >> 6 & 31, (code >> 11 & 31) + 1
    threads.require_known(value, "a rounding mode")
    modes = np.unique(value.bits[threads.active]).tolist()
    is_overflow = (first, size) == (FP16_OVFL, 1) and bool(step.heap.memory.sync.seat)
    if register != 1 or ((first % 2 or size % 2 or first + size > 4) and not is_overflow):
        raise UnsupportedError("a meaning for s.setreg of anything but the rounding modes")
    if len(modes) > 1 or (threads.active != threads.alive).any():
        raise UnsupportedError("a rounding mode that differs between threads")
    if is_overflow:
        step.world.clamps_overflow = bool(modes[0] & 1)
        return ()
    for mode, at in product(modes, range(first, first + size, 2)):
        for name in ("half", "double") if at else ("float",):
            roundings[name] = ROUNDINGS[mode >> at - first & 3]
            if roundings[name] is Rounding.NEAREST:
                del roundings[name]
    return ()


@defines("llvm.amdgcn.dispatch.ptr", "llvm.amdgcn.implicitarg.ptr")
def _from_the_runtime(step: Step) -> Value:
    assert isinstance(step.type, Pointer)
    if not GfxPlatform.is_kernel(step.world.entry, step.world.module):
        raise UnsupportedError(f"a kernel for {step.instruction.callee[1:]}")
    heap, shape = step.heap, step.threads.shape
    content, known = (packet if "dispatch" in step.instruction.callee else hidden_arguments)(shape)
    start = heap.memory.reserve(Space.GLOBAL, len(content), 64)
    for name, plane in {"data": content, "state": np.ones_like(content), "open": ~known}.items():
        heap.pages.paint(start, name, plane)
    pointer = step.constant(step.type, start)
    pointer.open = np.full_like(pointer.bits, ones(64) - 3)
    pointer.origin = np.full(
        shape.threads, heap.objects.add(start, len(content), CONSTANT | HIDDEN), np.int32
    )
    return pointer
