"""Ray tracing: testing a ray against a node of a BVH, and the stack of nodes yet to visit."""

from collections.abc import Iterator
from itertools import accumulate

from difftest.backends.amdgpu.availability import on
from difftest.backends.amdgpu.families.builtin import FIELD16, GFX11, GFX12, ClangBuiltin
from difftest.backends.amdgpu.families.types import FLOAT, HALF, INT, UINT, ULONG, vec
from difftest.backends.amdgpu.op import Bank, Field, Instruction, out_of_range, setting
from difftest.backends.amdgpu.targets import GfxTarget, Isa
from difftest.model.availability import Requirement
from difftest.model.op import axis, family, option, rule
from difftest.model.operands import Argument, Immediate, Register
from difftest.model.spelling import OLDEST_LLVM, Builtin

_RDNA3_ON = GFX11 | on(Isa.RDNA4)


@family("gfx-bvh-intersect", section="Ray Tracing")
class Intersect(ClangBuiltin):
    """Test a ray against the boxes or the triangle of one node."""

    node: int = axis(32, 64)
    a16: bool = option(False, True)

    def requirements(self) -> Iterator[Requirement]:
        # The RDNA1 manual describes gfx1010. One of its siblings traces rays as RDNA2 does.
        yield Requirement(self._mnemonic, on("gfx1013", Isa.RDNA2) | _RDNA3_ON)

    def operands(self) -> list[Register]:
        return [Register("d", vec(4, UINT), is_result=True), *self._arguments(3)]

    def instructions(self, target: GfxTarget) -> list[Instruction]:
        """The ray is first packed into address registers, which RDNA4 wants in groups."""
        d, *_, descriptor = self.operands()
        sizes = [self.node // 32, 1, 3, 3, *[3] * (not self.a16)]
        address: Register | str = Register("ray", vec(sum(sizes), UINT))
        if target in GFX12:
            groups = zip(accumulate(sizes, initial=4), sizes, strict=False)
            address = f"[{', '.join(f'v[{at}:{at + size - 1}]' for at, size in groups)}]"
        operands = d, address, Field(descriptor, Bank.SCALAR)
        return [Instruction(self._mnemonic, operands, [self.a16 and "a16"], is_exact=False)]

    @property
    def stem(self) -> str:
        letters = "l" * (self.node == 64) + "h" * self.a16
        return f"{self.intrinsic_stem}_{letters}".rstrip("_")

    @property
    def intrinsic_stem(self) -> str:
        return "image_bvh_intersect_ray"

    def builtin(self, llvm: int) -> Builtin:
        """Its vectors have a fourth element, which it ignores."""
        return super().builtin(llvm)._replace(arguments=self._arguments(4))

    @property
    def _mnemonic(self) -> str:
        return f"image_bvh{'64' * (self.node == 64)}_intersect_ray"

    def _arguments(self, length: int) -> tuple[Register, ...]:
        direction = vec(length, HALF if self.a16 else FLOAT)
        return (
            Register("node", ULONG if self.node == 64 else UINT),
            Register("extent", FLOAT),
            Register("origin", vec(length, FLOAT)),
            Register("direction", direction),
            Register("inverse", direction),
            Register("descriptor", vec(4, UINT)),
        )


_STACKS = {"plain": (4, 1), "push4_pop1": (4, 1), "push8_pop1": (8, 1), "push8_pop2": (8, 2)}
"""How many nodes each pushes and pops. The first two are RDNA3's and RDNA4's names for one op."""


@family("gfx-bvh-stack", section="LDS Stack Operations for Ray Tracing")
class Stack(ClangBuiltin):
    """Push a node's children onto a stack in the LDS, and pop the next to visit."""

    form: str = axis(*_STACKS)
    offset: int = option(0, 16, FIELD16.stop - 1, FIELD16.stop, FIELD16.start - 1)

    @rule
    def immediate(self) -> str | None:
        """The stack's size and flags are in the 16 bits of the offset."""
        return out_of_range(self.stem, self.operands())

    def requirements(self) -> Iterator[Requirement]:
        yield Requirement(self.stem, _RDNA3_ON if _STACKS[self.form][0] == 4 else on(Isa.RDNA4))

    def operands(self) -> Iterator[Argument]:
        pushed, popped = _STACKS[self.form]
        yield Register("d", ULONG if popped == 2 else UINT, is_result=True)
        yield Register("new_top", UINT, is_result=True)
        yield from (Register("top", UINT), Register("last", UINT))
        yield Register("children", vec(pushed, UINT))
        yield Immediate("offset", self.offset, FIELD16, INT)

    def instructions(self, target: GfxTarget) -> list[Instruction]:
        (d, new_top), (top, last, children) = self.signature().results, self.signature().inputs
        pushed, popped = _STACKS[self.form]
        counts = "" if pushed == 4 and target not in GFX12 else f"_push{pushed}_pop{popped}"
        operands = d, Field(new_top, before=top), last, children
        mnemonic = f"ds_bvh_stack{counts}_rtn_b{d.type.bits}"
        return [Instruction(mnemonic, operands, [setting("offset", self.offset)])]

    @property
    def stem(self) -> str:
        return f"ds_bvh_stack_{self.form}_rtn".replace("_plain", "")

    def since(self, llvm: int) -> int:
        return OLDEST_LLVM if self.form == "plain" else 21
