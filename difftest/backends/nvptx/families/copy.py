"""The asynchronous copy of a few bytes for each thread."""

from collections.abc import Iterator
from typing import ClassVar

from difftest.backends.nvptx.availability import since
from difftest.backends.nvptx.op import PtxOp
from difftest.backends.nvptx.targets import PtxTarget
from difftest.model.availability import Requirement
from difftest.model.op import axis, family, option, rule
from difftest.model.operands import I32, Address, Immediate, Operand, Register, Space
from difftest.model.spelling import Builtin, Intrinsic, dots
from difftest.model.words import either

SOURCE_SIZE = Register("src_size", I32)
_SIZES = {"ca": (4, 8, 16), "cg": (16,)}


@family("cp-async", section="cp.async")
class AsyncCopy(PtxOp):
    """Copy from global to shared memory. A padded copy reads fewer bytes, and adds zeros."""

    builtins: ClassVar = {19: "*"}
    folds_offsets_since: ClassVar = 21
    modifier_lists: ClassVar = (frozenset({"global", "shared"}),)
    tests_short_pointers: ClassVar = True

    cache: str = axis(*_SIZES)
    size: int = axis(4, 8, 16, 32)
    padded: bool = option(False, True)

    @rule
    def size_for_cache(self) -> str | None:
        """It copies 4, 8 or 16 bytes, and only 16 if it bypasses L1."""
        if self.size not in (sizes := _SIZES[self.cache]):
            return f"cp.async.{self.cache} copies {either(sizes)} bytes, not {self.size}"
        return None

    def requirements(self) -> Iterator[Requirement]:
        yield Requirement("cp.async", since("sm_80", ptx=70))

    def mnemonic(self, target: PtxTarget) -> str:
        return f"cp.async.{self.cache}.shared.global"

    def operands(self) -> Iterator[Operand]:
        yield from (Address("dst", Space.SHARED), Address("src", Space.GLOBAL))
        yield Immediate("size", self.size, range(4, 17))
        if self.padded:
            yield SOURCE_SIZE

    def intrinsic(self, llvm: int) -> Intrinsic:
        name = dots("llvm.nvvm.cp.async", self.cache, "shared.global", self.size)
        return Intrinsic(dots(name, self.padded and "s"), arguments=self.signature().inputs)

    def builtin(self, llvm: int) -> Builtin | None:
        """It is variadic, and a third argument makes it padded."""
        called = super().builtin(llvm)
        return called and called._replace(name=called.name.removesuffix("_s"))
