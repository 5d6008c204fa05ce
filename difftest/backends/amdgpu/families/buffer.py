"""Loads and stores through a buffer's descriptor, which also holds the buffer's range."""

from abc import abstractmethod
from collections.abc import Iterator, Sequence
from enum import StrEnum
from typing import TYPE_CHECKING

from difftest.backends.amdgpu.availability import EVERY_GFX, on
from difftest.backends.amdgpu.families.builtin import GFX9, GFX10, GFX11, GFX12
from difftest.backends.amdgpu.families.policy import FLAGS, cache_policy
from difftest.backends.amdgpu.families.types import (
    BFLOAT,
    CHAR,
    DOUBLE,
    FLOAT,
    HALF,
    INT,
    LONG,
    SHORT,
    UINT,
    USHORT,
    pointer,
    vec,
)
from difftest.backends.amdgpu.op import Bank, Field, GfxOp, Instruction, setting
from difftest.backends.amdgpu.targets import GfxTarget, Isa
from difftest.model.adapters import recast
from difftest.model.availability import Requirement
from difftest.model.op import axis, family, option
from difftest.model.operands import Argument, Immediate, Register, Scalar, Space
from difftest.model.spelling import OLDEST_LLVM, Builtin, Intrinsic, dots

SECTION = "Vector Memory Buffer Instructions"
RESOURCE = Scalar(128, "ptr addrspace(8)", "!llvm.ptr<8>", opencl="__amdgpu_buffer_rsrc_t")
RENAMED = GFX11 | GFX12
TYPES = {
    type.mangled: type
    for type in (
        *(UINT, CHAR._replace(opencl="unsigned char"), USHORT, LONG, HALF, BFLOAT, FLOAT, DOUBLE),
        *(vec(n, x) for x in (UINT, FLOAT, HALF) for n in (2, 3, 4)),
        *(vec(2, BFLOAT), vec(8, HALF), vec(4, SHORT)),
    )
}


class Form(StrEnum):
    """With an index or without, and with the descriptor as a pointer or as four words."""

    RAW_PTR = "raw.ptr"
    RAW = "raw"
    STRUCT_PTR = "struct.ptr"
    STRUCT = "struct"


class Buffered(GfxOp):
    """Its axis `form` says how it is addressed, and `policy` is the immediate for the caches."""

    is_alike_on_all_types = True

    if TYPE_CHECKING:

        @property
        def form(self) -> Form: ...

        @property
        def policy(self) -> int: ...

    @property
    @abstractmethod
    def stem(self) -> str:
        """What follows the form in the intrinsic's name."""

    @property
    def since(self) -> int:
        return OLDEST_LLVM

    @property
    def has_index(self) -> bool:
        return self.form.startswith("struct")

    @property
    def bounded(self) -> tuple[str, ...]:
        return ("buffer", "index", "offset", "base_offset")

    def place(self) -> list[Register]:
        """The descriptor, the index if there is one, and the two offsets."""
        buffer = Register("buffer", RESOURCE if self.form.endswith("ptr") else vec(4, INT))
        names = [*["index"] * self.has_index, "offset", "base_offset"]
        return [buffer, *(Register(name, INT) for name in names)]

    @property
    def hint(self) -> Immediate:
        return Immediate("policy", self.policy, range(32), INT)

    def access(
        self, mnemonic: str, data: Sequence[Field], *modifiers: str | None, before: str = ""
    ) -> Instruction:
        """`before` is a modifier that precedes those of the address."""
        buffer, first, *rest, base_offset = self.place()
        address = Field(first, following=tuple(rest))
        fields = [*data, address, Field(buffer, Bank.SCALAR), Field(base_offset, Bank.SCALAR)]
        words = before or None, self.has_index and "idxen", "offen", *modifiers
        return Instruction(mnemonic, fields, words)

    def intrinsic(self, llvm: int) -> Intrinsic:
        return Intrinsic(dots("llvm.amdgcn", self.form, self.stem), since=self.since)

    def builtin(self, llvm: int) -> Builtin | None:
        return None


def size_names(bits: int, target: GfxTarget, *, is_load: bool) -> list[str]:
    """The endings of a mnemonic. A narrow load may extend its value, or keep the other half."""
    if target in RENAMED:
        return (
            [f"u{bits}", f"d16_{'u8' if bits == 8 else 'b16'}"]
            if is_load and bits < 32
            else [f"b{bits}"]
        )
    name = {8: "byte", 16: "short", 32: "dword"}.get(bits, f"dwordx{bits // 32}")
    return [f"u{name}" if is_load and bits < 32 else name]


@family("gfx-buffer", section=SECTION)
class BufferAccess(Buffered):
    """Load or store up to four dwords. Each that is out of range reads as zero, or is dropped."""

    verb: str = axis("load", "store", "atomic.load")
    form: Form = axis(*Form)
    type: str = option(*(name for name, x in TYPES.items() if x.bits != 48))
    policy: int = option(0, 1, 2, 16)

    is_always_sampled = True

    def requirements(self) -> Iterator[Requirement]:
        yield Requirement("a buffer", EVERY_GFX)

    @property
    def stem(self) -> str:
        return "atomic.buffer.load" if self.verb == "atomic.load" else f"buffer.{self.verb}"

    @property
    def since(self) -> int:
        return 20 if self.verb == "atomic.load" else OLDEST_LLVM

    @property
    def data(self) -> Register:
        is_load = self.verb != "store"
        return Register("d" if is_load else "a", TYPES[self.type], is_result=is_load)

    def operands(self) -> list[Argument]:
        return [self.data, *self.place(), self.hint]

    def instructions(self, target: GfxTarget) -> list[Instruction]:
        verb = self.verb.removeprefix("atomic.")
        sizes = size_names(self.data.type.bits, target, is_load=self.data.is_result)
        policy = cache_policy(self.policy, target, verb)
        return [self.access(f"buffer_{verb}_{x}", [Field(self.data)], *policy) for x in sizes]

    def builtin(self, llvm: int) -> Builtin | None:
        type = self.data.type
        is_unsigned = str(type.opencl).startswith("u")
        if self.form is not Form.RAW_PTR or self.verb == "atomic.load" or not is_unsigned:
            return None
        return Builtin(f"__builtin_amdgcn_raw_buffer_{self.verb}_b{type.bits}")


@family("gfx-buffer-lds", section="Memory Buffer Load to LDS")
class BufferToLds(Buffered):
    """Load from a buffer into consecutive places of the LDS. Out of range, zeros go there."""

    form: Form = axis(*Form)
    size: int = option(4, 1, 2, 12, 16)
    distance: int = option(0, 16, 2048)
    policy: int = option(*FLAGS)

    def requirements(self) -> Iterator[Requirement]:
        yield Requirement("a load to the LDS", GFX9 | GFX10)
        if self.size > 4:
            yield Requirement(f"a load of {self.size} bytes to the LDS", on(Isa.CDNA4))

    @property
    def stem(self) -> str:
        return "buffer.load.lds"

    def operands(self) -> Iterator[Argument]:
        """The distance is added in the buffer and in the LDS."""
        buffer, *rest = self.place()
        yield from [buffer, Register("lds", pointer(Space.SHARED))]
        yield Immediate("size", self.size, range(1, 17), UINT)
        yield from rest
        yield from [Immediate("distance", self.distance, range(2**12), INT), self.hint]

    def instructions(self, target: GfxTarget) -> list[Instruction]:
        """The address in the LDS goes into M0."""
        modifiers = setting("offset", self.distance), *cache_policy(self.policy, target), "lds"
        name = size_names(8 * self.size, target, is_load=True)[0]
        return [self.access(f"buffer_load_{name}", [], *modifiers)]

    def builtin(self, llvm: int) -> Builtin | None:
        name = f"__builtin_amdgcn_{self.form.replace('.', '_')}_buffer_load_lds"
        return Builtin(name, 22 if self.has_index else 21) if self.form.endswith("ptr") else None


@family("gfx-buffer-resource", section="Buffer Resource")
class MakeResource(GfxOp):
    """Put a descriptor together from its base, its stride, its range and its flags."""

    def requirements(self) -> Iterator[Requirement]:
        yield Requirement("a buffer", EVERY_GFX)

    def operands(self) -> list[Register]:
        types = {"base": pointer(Space.GLOBAL), "stride": SHORT, "records": LONG, "flags": INT}
        return [Register("d", RESOURCE, is_result=True), *map(Register, types, types.values())]

    def instructions(self, target: GfxTarget) -> list[Instruction]:
        return []

    @property
    def bounded(self) -> tuple[str, ...]:
        return ("records",)

    @property
    def is_rewritten_by_clang(self) -> bool:
        """The builtin takes a generic pointer."""
        return True

    @property
    def has_instruction(self) -> bool:
        return False

    def intrinsic(self, llvm: int) -> Intrinsic:
        """The range had 32 bits until gfx1250 came."""
        _, base, stride, records, flags = self.operands()
        passed = base, stride, recast(records, LONG if llvm >= 22 else INT), flags
        return Intrinsic("llvm.amdgcn.make.buffer.rsrc", arguments=passed)

    def builtin(self, llvm: int) -> Builtin:
        return Builtin("__builtin_amdgcn_make_buffer_rsrc")
