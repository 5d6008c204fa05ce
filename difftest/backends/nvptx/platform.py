"""NVPTX, as the reference for IR sees it. NVPTXUsage, "Conventions" and "NVPTX Intrinsics"."""

import re
from functools import partial
from math import prod
from typing import Any

from numpy.typing import NDArray

from difftest.backends.nvptx.backend import NVPTX
from difftest.backends.nvptx.targets import WARP_SIZE, Arch, PtxTarget
from difftest.ir.grid import barrier, block_id, block_size, grid_size, thread_id
from difftest.ir.module import Module
from difftest.ir.operations import Step, defines
from difftest.ir.platform import Platform
from difftest.ir.syntax import Signature
from difftest.ir.types import I32, Layout, Type
from difftest.ir.values import Value
from difftest.model.operands import Space
from difftest.numerics.integers import from_bytes
from difftest.numerics.layout import Bytes


class PtxPlatform(Platform):
    backend = NVPTX
    spaces = {x.number: x for x in Space}  # noqa: RUF012
    constant_spaces = frozenset([Space.CONST.number, Space.PARAM.number])
    pointers = "p6:32:32"
    narrow_null = None
    names_shared_variables = True

    @staticmethod
    def is_kernel(signature: Signature, module: Module) -> bool:
        return "ptx_kernel" in signature.returning or bool(_annotated(signature, module, "kernel"))

    @staticmethod
    def has_abi_for(bits: int) -> bool:
        return bits >= 8 and bits.bit_count() == 1

    @staticmethod
    def block_size(signature: Signature, module: Module, lanes: int) -> tuple[int, int, int]:
        def stated(name: str) -> list[int]:
            listed = re.findall(r"\d+", signature.attributes.get(f"nvvm.{name}", ""))
            sizes = [*map(int, listed)] or [_annotated(signature, module, name + x) for x in "xyz"]
            return [max(size, 1) for size in (*sizes, 1, 1)][:3] if any(sizes) else []

        x, y, z = stated("reqntid") or (min(lanes, prod(stated("maxntid") or [lanes])), 1, 1)
        return x, y, z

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


_REGISTERS = {"tid": thread_id, "ntid": block_size, "ctaid": block_id, "nctaid": grid_size}
for _name, _read in _REGISTERS.items():
    for _axis, _letter in enumerate("xyz"):
        defines(f"llvm.nvvm.read.ptx.sreg.{_name}.{_letter}")(partial(_read, _axis))
defines("llvm.nvvm.barrier0", "llvm.nvvm.barrier.cta.sync.aligned.all")(barrier)
defines("llvm.nvvm.barrier.cta.sync.all", "llvm.nvvm.bar.sync", "llvm.nvvm.barrier.sync")(barrier)
defines(*(f"llvm.nvvm.membar.{scope}" for scope in ("cta", "gl", "sys")))(lambda step: ())


@defines("llvm.nvvm.read.ptx.sreg.laneid")
def _lane(step: Step) -> Value:
    return Value(step.threads.shape.lane)


@defines("llvm.nvvm.read.ptx.sreg.warpsize")
def _warp_size(step: Step) -> Value:
    return step.constant(I32, WARP_SIZE)
