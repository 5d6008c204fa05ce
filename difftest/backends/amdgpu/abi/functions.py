"""Calling a function or a shader. AMDGPUUsage, "Call Convention"."""

from collections.abc import Iterator, Sequence
from itertools import count

import numpy as np

from difftest.backends.amdgpu.abi.entry import Entry
from difftest.backends.amdgpu.abi.ids import pass_ids
from difftest.backends.amdgpu.fat_pointers import FAT
from difftest.backends.amdgpu.interpreter.linking import RETURN_ADDRESS
from difftest.backends.amdgpu.interpreter.terms import SWIZZLED, term
from difftest.backends.amdgpu.interpreter.wave import MODE, Wave
from difftest.backends.amdgpu.op import Bank
from difftest.backends.amdgpu.platform import SHADERS
from difftest.ir.encoding import unpack
from difftest.ir.modes import denormal_modes
from difftest.ir.syntax import Attributes
from difftest.ir.types import Leaf, Real, Vector, aligned, element_of
from difftest.ir.values import Datum, Value, build, leaves
from difftest.machine.errors import TrapError, UnsupportedError
from difftest.model.operands import Space
from difftest.numerics.integers import Bits, regroup, to_bytes, wrap
from difftest.numerics.layout import Bytes, Words
from difftest.validation.code import Argument, Call, widened

_STACK_POINTER = 0x10000
"""In the bytes of one lane."""
_RESULT = 0x100
"""Where on the stack a result goes that does not fit the registers."""
_RESULT_VGPRS = {"": 32, "amdgpu_gfx": 136}
_KEPT = {
    Bank.SCALAR: (*range(32, 40), *(n + i for n in range(48, 106, 16) for i in range(8))),
    Bank.VECTOR: tuple(n + i for n in range(40, 256, 16) for i in range(8)),
}
"""The registers that a callee saves in every release."""
_IMPLICIT = {
    "dispatch-ptr": (4, 5),
    "queue-ptr": (6, 7),
    "implicitarg-ptr": (8, 9),
    "dispatch-id": (10, 11),
    **{f"workgroup-id-{axis}": (12 + i,) for i, axis in enumerate("xyz")},
    "lds-kernel-id": (15,),
}
"""The SGPRs of each implicit argument. They are free if the function says that it needs none."""


def _length(type: Leaf) -> int:
    return type.length if isinstance(type, Vector) else 1


def _words_in(type: Leaf) -> int:
    """Elements of 16 bits go in pairs. Any other takes registers of its own."""
    bits = element_of(type).bits
    return -(-_length(type) // 2) if bits == 16 else _length(type) * -(-bits // 32)


def _to_words(bits: Bits, type: Leaf, attributes: Attributes) -> list[Words]:
    width = element_of(type).bits
    if width == 16 and isinstance(type, Vector):
        pairs = [low | high << 16 for low, high in zip(bits[::2], bits[1::2], strict=False)]
        return pairs + [widened(bits[-1], 16, 32, {})] * (len(bits) % 2)
    if type == FAT:  # It is passed as the descriptor, and then the offset.
        return [*np.roll(regroup(bits[None], width, 32), -1, axis=0)]
    room = aligned(width, 32)
    elements = (widened(x, width, room, attributes) for x in np.atleast_2d(bits))
    return [word for x in elements for word in regroup(x[None], room, 32)]


def _from_words(words: Sequence[Words], type: Leaf) -> Value:
    width = element_of(type).bits
    words = [words[-1], *words[:-1]] if type == FAT else words
    elements = regroup(np.stack(words), 32, 16 if width == 16 else aligned(width, 32))
    return Value(wrap(elements[: type.length] if isinstance(type, Vector) else elements[0], width))


def _mode(attributes: Attributes, is_shader: bool) -> int:
    """The caller has set the MODE that the function's attributes ask for."""
    general, single = (
        2 * ("preserve" not in results) + ("preserve" not in operands)
        for results, operands in denormal_modes(attributes)
    )
    clamps = attributes.get("amdgpu-dx10-clamp") != "false"
    is_ieee = attributes.get("amdgpu-ieee", "false" if is_shader else "true") == "true"
    return int(single << 4 | general << 6 | clamps << 8 | is_ieee << 9)


class FunctionEntry(Entry):
    def __init__(
        self, wave: Wave, call: Call, triple: str, llvm: int, has_flat_scratch: bool
    ) -> None:
        super().__init__(wave, call)
        self._triple, self._llvm, self._has_flat_scratch = triple, llvm, has_flat_scratch
        self._convention = next(
            (x for x in call.signature.returning if x.startswith("amdgpu_")), ""
        )
        self.is_shader = self._convention in SHADERS
        if not self.is_shader and self._convention not in _RESULT_VGPRS:
            raise UnsupportedError(f"the calling convention {self._convention}")
        words = sum(_words_in(leaf) for leaf, _ in call.layout.leaves(call.result))
        self._returns_in_memory = words > _RESULT_VGPRS.get(self._convention, words)

        self.set(f"s{MODE}", _mode(call.attributes, self.is_shader))
        if not self.is_shader:
            self.set("s[0:1]", SWIZZLED << 32)
            self.set("s[30:31]", RETURN_ADDRESS)
            self.set("s32", _STACK_POINTER * (1 if has_flat_scratch else wave.lanes))
            pass_ids(wave)
        self._pass_arguments()
        self._before = {**wave.registers}

    def _free_sgprs(self) -> Iterator[int]:
        if self.is_shader:  # Mesa passes a pointer of its own first.
            return count(2 if "mesa" in self._triple and self._convention != "amdgpu_cs" else 0)
        if self._convention:
            return iter(range(4, 30))
        taken = {*range(0 if self._has_flat_scratch else 4)}
        for name, numbers in _IMPLICIT.items():
            names = {name, name.replace("workgroup", "cluster") if self._llvm >= 22 else name}
            is_needed = any(f"amdgpu-no-{x}" not in self.call.attributes for x in names)
            taken.update(numbers * (is_needed and (name != "queue-ptr" or self._llvm >= 20)))
        return (x for x in range(30) if x not in taken)

    def _passed(self, vgprs: Iterator[int]) -> list[Argument]:
        """Of its first sixteen inputs, a pixel shader gets only those that it has enabled."""
        if self._convention != "amdgpu_ps":
            return [*self.call.arguments]
        enabled = int(self.call.attributes.get("InitialPSInputAddr", "0"), 0)
        passed, numbers = [], count()
        for argument in self.call.arguments:
            if "inreg" not in argument.attributes and (number := next(numbers)) < 16:
                enabled |= argument.is_used << number
                if not enabled >> number & 1:
                    continue
            passed.append(argument)
        if not enabled & 0x7F:  # One mode of interpolation is always enabled.
            next(vgprs), next(vgprs)
        return passed

    def _pass_arguments(self) -> None:
        layout, end, sgprs = self.call.layout, 0, self._free_sgprs()
        vgprs = count() if self.is_shader else iter(range(32 if self._convention else 31))
        if self._returns_in_memory:
            self.threads.put(
                term(f"v{next(vgprs)}"), np.full(self.threads.count, _RESULT, np.uint64)
            )
        for argument in self._passed(vgprs):
            type, value, attributes, is_in_memory, *_ = argument
            if is_in_memory:
                end = aligned(end, max(4, attributes.get("align", layout.align(type))))
                for offset, data in argument.pieces(layout):
                    self._push(end + offset, data)
                end += aligned(max(4, layout.size(type)), 4)
                continue
            pairs = zip(layout.leaves(type), leaves(value), strict=True)
            for word in (
                x for (leaf, _), own in pairs for x in _to_words(own.bits, leaf, attributes)
            ):
                if "inreg" in attributes and (number := next(sgprs, None)) is not None:
                    self.set(f"s{number}", self.of_blocks(word))
                elif (number := next(vgprs, None)) is not None:
                    self.threads.put(term(f"v{number}"), word)
                else:
                    self._push(end, to_bytes(word, 4))
                    end += 4

    def _push(self, offset: int, data: Bytes) -> None:
        addresses = np.full(len(data), _STACK_POINTER + offset, np.uint64)
        self.wave.memory.store(Space.LOCAL, addresses, data, align=1, threads=self.shape.numbers)

    def result(self) -> Datum:
        if not self.is_shader:
            self._check_restored()
        offsets = (offset for _, offset in self.call.layout.leaves(self.call.result))
        numbers = {Bank.VECTOR: count(), Bank.SCALAR: count()}

        def from_memory(type: Leaf) -> Value:
            addresses = np.full(self.threads.count, _RESULT + next(offsets), np.uint64)
            size, threads = self.call.layout.stored_size(type), self.shape.numbers
            return Value(
                unpack(
                    self.wave.memory.load(Space.LOCAL, addresses, size, align=1, threads=threads),
                    type,
                )
            )

        def from_registers(type: Leaf) -> Value:
            is_uniform = self.is_shader and not isinstance(element_of(type), Real)
            bank = Bank.SCALAR if is_uniform else Bank.VECTOR
            words = [
                self.threads.register(bank, next(numbers[bank])) for _ in range(_words_in(type))
            ]
            return _from_words(words, type)

        return build(self.call.result, from_memory if self._returns_in_memory else from_registers)

    def _check_restored(self) -> None:
        wave = self.wave
        wave.running = np.ones(wave.count, bool)
        if (differs := wave.exec != self.masks).any():
            raise TrapError("it returns with another execution mask").by(
                differs.argmax() * self.shape.lanes
            )
        is_inactive = ~wave.active
        for (bank, number), now in wave.registers.items() if not self._convention else ():
            if (before := self._before.get((bank, number))) is now:
                continue
            is_changed = now != (wave.noise(bank, number) if before is None else before)
            if number in _KEPT.get(bank, ()) and is_changed.any():
                raise TrapError(f"it does not restore {bank}{number}")
            if bank is Bank.VECTOR and (is_changed & is_inactive).any():
                raise TrapError(f"it does not restore the inactive lanes of {bank}{number}")
