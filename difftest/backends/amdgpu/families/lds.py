"""The LDS without registers in between: copies to and from global memory, and counters."""

from collections.abc import Iterator

from difftest.backends.amdgpu.availability import EVERY_GFX, on
from difftest.backends.amdgpu.families.builtin import CDNA3_AND_4, GFX9, GFX10, ClangBuiltin
from difftest.backends.amdgpu.families.policy import FLAGS, HINTS_AND_SCOPES, cache_policy
from difftest.backends.amdgpu.families.types import BOOL, CHAR, INT, UINT, address, vec
from difftest.backends.amdgpu.op import Instruction, out_of_range, setting
from difftest.backends.amdgpu.targets import GfxTarget, Isa
from difftest.model.availability import Requirement
from difftest.model.op import axis, family, option, rule
from difftest.model.operands import Address, Immediate, Operand, Register, Scalar, Space
from difftest.model.spelling import OLDEST_LLVM, Builtin

_ELEMENTS = {4: "dword", 1: "ubyte", 2: "ushort", 12: "dwordx3", 16: "dwordx4"}


def _ends(offset: int, type: Scalar | None = None) -> Iterator[Address]:
    """Those of a copy. Its offset is added to both."""
    for name, space in (("p", Space.GLOBAL), ("lds", Space.SHARED)):
        yield address(name, space, type)._replace(holds_data=not offset)


@family("gfx-load-lds", section="Flat Memory Instructions")
class LoadToLds(ClangBuiltin):
    """Load from each lane's address in global memory into consecutive places of the LDS."""

    form: str = axis("global_load_lds", "load_to_lds")
    size: int = option(*_ELEMENTS, 8)
    offset: int = option(0, 16, -16, 2044, 4092, 4096)
    policy: int = option(*FLAGS)

    @rule
    def width(self) -> str | None:
        """A lane loads a byte, a short, or one, three or four words."""
        return None if self.size in _ELEMENTS else f"no load to the LDS has {self.size} bytes"

    @rule
    def immediate(self) -> str | None:
        """The offset is in a signed field of at most 13 bits."""
        return out_of_range(self.stem, self.operands())

    def requirements(self) -> Iterator[Requirement]:
        yield Requirement("a load to the LDS", GFX9 | GFX10)
        if self.offset >= 2**11:
            yield Requirement("an offset of 13 bits", GFX9)
        if self.size > 4:
            yield Requirement(f"a load of {self.size} bytes to the LDS", on(Isa.CDNA4))

    def operands(self) -> Iterator[Operand]:
        yield from _ends(self.offset)
        yield Immediate("size", self.size, range(1, 17), UINT)
        yield Immediate("offset", self.offset, range(-(2**12), 2**12), INT)
        yield Immediate("policy", self.policy, range(2**5), UINT)

    def instructions(self, target: GfxTarget) -> list[Instruction]:
        """The address in the LDS goes into M0."""
        element, is_own = _ELEMENTS.get(self.size, "dwordx2"), target in CDNA3_AND_4
        modifiers = [setting("offset", self.offset), *cache_policy(self.policy, target)]
        mnemonic = f"global_load{'_lds' * is_own}_{element}"
        operands = self.signature().inputs[0], "off"
        return [Instruction(mnemonic, operands, modifiers + ["lds"] * (not is_own))]

    @property
    def stem(self) -> str:
        return self.form

    def since(self, llvm: int) -> int:
        return 21 if self.form == "load_to_lds" else OLDEST_LLVM


@family("gfx-async-copy", section="Asynchronous Memory Load and Store")
class AsyncCopy(ClangBuiltin):
    """Copy between each lane's addresses in global memory and in the LDS, without waiting."""

    form: str = axis("global_load", "global_store", "cluster_load")
    bits: int = axis(32, 8, 64, 128)
    offset: int = option(0, 16, -16, 2**23 - 16, 2**23)
    policy: int = option(*HINTS_AND_SCOPES)

    @rule
    def immediate(self) -> str | None:
        """The offset is in a signed field of 24 bits."""
        return out_of_range("an asynchronous copy", self.operands())

    @property
    def is_store(self) -> bool:
        return self.form == "global_store"

    def requirements(self) -> Iterator[Requirement]:
        yield Requirement(self.stem, on(Isa.CDNA5))

    def operands(self) -> Iterator[Operand]:
        yield from _ends(self.offset, CHAR if self.bits == 8 else vec(self.bits // 32, INT))
        yield Immediate("offset", self.offset, range(-(2**23), 2**23), INT)
        yield Immediate("policy", self.policy, range(2**5), INT)
        if self.form == "cluster_load":
            yield Register("workgroups", INT)

    def instructions(self, target: GfxTarget) -> list[Instruction]:
        """The mask of the work-groups goes into M0."""
        p, lds, *_ = self.signature().inputs
        policy = cache_policy(self.policy, target, self.form.partition("_")[2])
        operands = (p, lds, "off") if self.is_store else (lds, p, "off")
        return [Instruction(self.stem, operands, [setting("offset", self.offset), *policy])]

    @property
    def stem(self) -> str:
        return f"{self.form}_async_{'from' if self.is_store else 'to'}_lds_b{self.bits}"

    def since(self, llvm: int) -> int:
        return 22


@family("gfx-counter", section="LDS & GDS Instructions")
class Counter(ClangBuiltin):
    """Add the number of active lanes to a word of the LDS, or subtract it, and return the word."""

    form: str = axis("append", "consume")

    @property
    def is_wave_wide(self) -> bool:
        return True

    def requirements(self) -> Iterator[Requirement]:
        yield Requirement(self.stem, EVERY_GFX)

    def operands(self) -> Iterator[Operand]:
        yield from (Register("d", INT, is_result=True), address("p", Space.SHARED, INT))
        yield Immediate("volatile", 0, range(2), BOOL)

    def instructions(self, target: GfxTarget) -> list[Instruction]:
        """It has no operand for an address, but only M0 and an offset."""
        return [Instruction(self.stem, self.signature().results, is_exact=False)]

    @property
    def stem(self) -> str:
        return f"ds_{self.form}"

    def builtin(self, llvm: int) -> Builtin:
        return super().builtin(llvm)._replace(arguments=self.signature().inputs)
