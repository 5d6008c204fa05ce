"""clang's table of AMDGPU builtins, and those in it that have no model."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from difftest.backends.amdgpu.availability import EVERY_GFX
from difftest.backends.amdgpu.backend import AMDGPU
from difftest.backends.amdgpu.families import types
from difftest.backends.amdgpu.op import GfxOp, Instruction
from difftest.backends.amdgpu.targets import GfxTarget
from difftest.model.availability import Requirement
from difftest.model.operands import Scalar
from difftest.tables.listed import Listed, ListedFamily
from difftest.tables.prototypes import Type
from difftest.tables.table import Table

_ELEMENTS = {
    **{x.opencl: x for x in (types.BOOL, types.CHAR, types.SHORT, types.INT, types.LONG)},
    **{x.opencl: x for x in (types.USHORT, types.UINT, types.ULONG)},
    **{x.opencl: x for x in (types.HALF, types.BFLOAT, types.FLOAT, types.DOUBLE)},
    "schar": types.CHAR,
    "uchar": types.CHAR,
    "longlong": types.LONG,
    "ulonglong": types.ULONG,
    "Qb": Scalar(128, "ptr addrspace(8)", "", opencl="__amdgpu_buffer_rsrc_t"),
    "Qt": Scalar(64, "ptr", "", opencl="__amdgpu_texture_t"),
}


@dataclass(frozen=True, kw_only=True)
class GfxListed(Listed, GfxOp):
    prefix = "__builtin_"

    @staticmethod
    def scalar(type: Type) -> Scalar | None:
        element = _ELEMENTS.get(type.element)
        value = element and types.vec(type.length, element)
        return types.pointer(type.space, value) if type.space else value

    def requirements(self) -> Iterator[Requirement]:
        yield Requirement(self.name, EVERY_GFX)

    def instructions(self, target: GfxTarget) -> Sequence[Instruction]:
        return ()


LISTED = GfxListed.family = ListedFamily(GfxListed, "builtin", "name=amdgcn_lerp,type=UiUiUiUi")


class GfxTable(Table):
    backend = AMDGPU
    unmodelled = GfxListed
