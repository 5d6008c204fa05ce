"""Where a function and a kernel find their arguments. AMDGPUUsage, "Call Convention" and "Initial
Kernel Execution State"."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from itertools import count

import numpy as np

from difftest.backends.amdgpu import dispatch
from difftest.backends.amdgpu.interpreter.linking import RETURN_ADDRESS
from difftest.backends.amdgpu.interpreter.terms import TTMP, term
from difftest.backends.amdgpu.interpreter.vmem import SWIZZLED
from difftest.backends.amdgpu.interpreter.wave import MODE, Wave
from difftest.backends.amdgpu.op import Bank
from difftest.backends.amdgpu.targets import Isa
from difftest.ir.encoding import pack, unpack
from difftest.ir.modes import denormal_modes
from difftest.ir.syntax import Attributes
from difftest.ir.types import Layout, Leaf, Vector, aligned, element_of
from difftest.ir.values import Datum, Value, build, leaves
from difftest.machine.errors import TrapError, UnsupportedError
from difftest.machine.memory import window
from difftest.model.operands import Space
from difftest.numerics.integers import Bits, regroup, wrap
from difftest.numerics.layout import Bytes, Words
from difftest.validation.code import Argument, Call, widened

SHADERS = frozenset(f"amdgpu_{x}" for x in ("vs", "gs", "ps", "cs", "hs", "ls", "es"))
_STACK_POINTER = 0x10000
"""In the bytes of one lane. What the function returns in memory lies below it."""
_RESULT = 0x100
_KEPT_SGPRS = (*range(32, 40), *(n + i for n in range(48, 106, 16) for i in range(8)))
_KEPT_VGPRS = tuple(n + i for n in range(40, 256, 16) for i in range(8))
_USER_SGPRS = {
    "private_segment_buffer": 4,
    "dispatch_ptr": 2,
    "queue_ptr": 2,
    "kernarg_segment_ptr": 2,
    "dispatch_id": 2,
    "flat_scratch_init": 2,
    "private_segment_size": 1,
}
_DYNAMIC_LDS = 2**15


def _words_in(type: Leaf) -> int:
    """Elements of 16 bits go in pairs. Any other takes registers of its own."""
    bits, length = element_of(type).bits, type.length if isinstance(type, Vector) else 1
    return -(-length // 2) if bits == 16 else length * -(-bits // 32)


def _to_words(bits: Bits, type: Leaf, attributes: Attributes) -> list[Words]:
    width = element_of(type).bits
    if width == 16 and isinstance(type, Vector):
        pairs = [low | high << 16 for low, high in zip(bits[::2], bits[1::2], strict=False)]
        return pairs + [widened(bits[-1], 16, 32, {})] * (len(bits) % 2)
    room = aligned(width, 32)
    elements = (widened(x, width, room, attributes) for x in np.atleast_2d(bits))
    return [word for x in elements for word in regroup(x[None], room, 32)]


def _from_words(words: Sequence[Words], type: Leaf) -> Value:
    width, length = element_of(type).bits, type.length if isinstance(type, Vector) else 1
    elements = regroup(np.stack(words), 32, 16 if width == 16 else aligned(width, 32))[:length]
    return Value(wrap(elements if isinstance(type, Vector) else elements[0], width))


def _pieces(argument: Argument, layout: Layout) -> Iterator[tuple[int, Bytes]]:
    for (leaf, offset), value in zip(
        layout.leaves(argument.type), leaves(argument.value), strict=True
    ):
        yield offset, pack(value.bits, leaf)


class Entry:
    """Sets the waves up for a call, and reads its result afterwards."""

    def __init__(self, wave: Wave, call: Call, llvm: int, has_flat_scratch: bool) -> None:
        self.wave, self.call, self._llvm = wave, call, llvm
        self._has_flat_scratch = has_flat_scratch
        shape = wave.launch.shape
        self._all = wave.port(shape.block * wave.lanes + shape.lane.view(np.int64))
        self._convention = next(
            (x for x in call.signature.returning if x.startswith("amdgpu_")), ""
        )
        self.is_shader = self._convention in SHADERS
        self._returned = [leaf for leaf, _ in call.layout.leaves(call.result)]
        room = {"": 32, "amdgpu_gfx": 136}.get(self._convention, 2**32)
        self._returns_in_memory = sum(map(_words_in, self._returned)) > room
        self._kept: dict[tuple[Bank, int], Words] = {}
        flags = np.zeros(len(wave.numbers), bool)
        flags[self._all.places] = call.threads
        wave.exec = self._masks = wave.mask_of(flags)

    def _set(self, name: str, value: int | Words) -> None:
        self.wave.scalar.put(term(name), np.full(self.wave.count, value, np.uint64))

    def _store(self, space: Space, address: int, data: Bytes) -> None:
        """For each thread."""
        threads = self.wave.launch.shape.numbers
        self.wave.memory.store(
            space, np.full(len(threads), address, np.uint64), data, align=1, threads=threads
        )

    def _ids(self) -> tuple[list[Words], list[Words]]:
        """Those of each thread, and of each block."""
        shape = self.wave.launch.shape
        blocks = [shape.block_id(axis)[:: shape.lanes] for axis in range(3)]
        if self.wave.target.isa in (Isa.RDNA4, Isa.CDNA5):
            for number, value in ((9, blocks[0]), (7, blocks[1] | blocks[2] << 16), (6, 0)):
                self._set(f"s{TTMP + number}", value)
        return [shape.thread_id(axis) for axis in range(3)], blocks

    def enter_function(self) -> None:
        wave, call, convention = self.wave, self.call, self._convention
        if convention not in ("", "amdgpu_gfx", *SHADERS):
            raise UnsupportedError(f"the calling convention {convention}")
        attributes = call.attributes
        general, single = (
            sum(bit for bit, x in zip((2, 1), mode, strict=True) if "preserve" not in x)
            for mode in denormal_modes(attributes)
        )
        is_ieee = attributes.get("amdgpu-ieee", str(not self.is_shader).lower()) == "true"
        clamps = attributes.get("amdgpu-dx10-clamp") != "false"
        self._set(f"s{MODE}", single << 4 | general << 6 | clamps << 8 | is_ieee << 9)
        (x, y, z), blocks = self._ids()
        self._all.put(term("v31"), x | y << 10 | z << 20)
        if not self.is_shader:
            self._set("s[0:1]", SWIZZLED << 32)
            self._set("s[30:31]", RETURN_ADDRESS)
            self._set("s32", _STACK_POINTER * (1 if self._has_flat_scratch else wave.lanes))
            for axis, value in enumerate(blocks):
                self._set(f"s{12 + axis}", value)
        self._pass_arguments()
        if not convention:
            kept = [(Bank.SCALAR, x) for x in _KEPT_SGPRS] + [(Bank.VECTOR, x) for x in _KEPT_VGPRS]
            self._kept = dict.fromkeys(kept) | {(Bank.SCALAR, 32): wave.register(Bank.SCALAR, 32)}  # type: ignore[assignment]

    def _free_sgprs(self) -> Iterator[int]:
        """The first sixteen hold the descriptor of the stack, and implicit arguments."""
        if self._convention:
            return count() if self.is_shader else iter(range(4, 30))
        taken = {*range(4 * (not self._has_flat_scratch)), *range(4, 16)}
        if self._llvm < 20:  # It infers which implicit arguments the function needs.
            raise UnsupportedError(f"the registers of inreg arguments in LLVM {self._llvm}")
        return (x for x in range(30) if x not in taken)

    def _pass_arguments(self) -> None:
        wave, layout, end = self.wave, self.call.layout, 0
        vgprs = count() if self.is_shader else iter(range(32 if self._convention else 31))
        uniform = any("inreg" in x.attributes for x in self.call.arguments)
        sgprs = self._free_sgprs() if uniform else iter(())
        if self._returns_in_memory:
            self._all.put(term(f"v{next(vgprs)}"), np.full(self._all.count, _RESULT, np.uint64))
        for argument in self.call.arguments:
            if argument.is_in_memory:
                end = aligned(
                    end, max(4, argument.attributes.get("align", layout.align(argument.type)))
                )
                for offset, data in _pieces(argument, layout):
                    self._store(Space.LOCAL, _STACK_POINTER + end + offset, data)
                end += aligned(max(4, layout.size(argument.type)), 4)
                continue
            pairs = zip(layout.leaves(argument.type), leaves(argument.value), strict=True)
            for word in (
                x
                for (leaf, _), value in pairs
                for x in _to_words(value.bits, leaf, argument.attributes)
            ):
                if "inreg" in argument.attributes and (number := next(sgprs, None)) is not None:
                    self._set(f"s{number}", word[:: wave.launch.shape.lanes])
                elif (number := next(vgprs, None)) is not None:
                    self._all.put(term(f"v{number}"), word)
                else:
                    self._store(
                        Space.LOCAL,
                        _STACK_POINTER + end,
                        word.astype("<u4")[:, None].view(np.uint8),
                    )
                    end += 4

    def enter_kernel(self, descriptor: Mapping[str, str]) -> None:
        def setting(name: str, default: int = 0) -> int:
            text = descriptor.get(name, "")
            return int(text) if text.isdecimal() else 1 if text else default

        wave, shape = self.wave, self.wave.launch.shape
        modes = {"float_round_mode_32": 0, "float_round_mode_16_64": 2, "float_denorm_mode_32": 4}
        modes |= {"float_denorm_mode_16_64": 6, "dx10_clamp": 8, "ieee_mode": 9}
        self._set(f"s{MODE}", sum(setting(name) << at for name, at in modes.items()))
        wave.memory.provide(
            window(Space.SHARED), setting("group_segment_fixed_size") + _DYNAMIC_LDS
        )
        arguments, number = self._kernel_arguments(), 0
        packet = wave.memory.reserve(Space.GLOBAL, 64, 64)
        wave.memory.define(packet, dispatch.packet(shape)[0])
        pointers = {
            "private_segment_buffer": SWIZZLED << 32,
            "dispatch_ptr": packet,
            "kernarg_segment_ptr": arguments,
        }
        for name, size in _USER_SGPRS.items():
            if setting(f"user_sgpr_{name}"):
                if name in pointers:
                    self._set(f"s[{number}:{number + 1}]", pointers[name])
                number += size
        for i in range(setting("user_sgpr_kernarg_preload_length")):
            address = arguments + 4 * (setting("user_sgpr_kernarg_preload_offset") + i)
            threads = shape.numbers[:: shape.lanes]
            self._set(
                f"s{number}",
                wave.memory.load_words(
                    Space.GLOBAL, np.full(wave.count, address, np.uint64), 4, threads
                ),
            )
            number += 1
        number, (threads, blocks) = setting("user_sgpr_count", number), self._ids()
        has_sgpr_ids = wave.target.isa not in (Isa.RDNA4, Isa.CDNA5)
        system = [
            x
            for axis, x in zip("xyz", blocks, strict=True)
            if setting(f"system_sgpr_workgroup_id_{axis}") and has_sgpr_ids
        ]
        for i, value in enumerate([*system, *[0] * (1 + setting("system_sgpr_workgroup_info"))]):
            self._set(f"s{number + i}", value)  # The last is the wave's offset in scratch memory.
        threads = threads[: 1 + setting("system_vgpr_workitem_id")]
        if wave.target.isa not in (Isa.VEGA, Isa.VEGA7, Isa.CDNA1, Isa.RDNA1, Isa.RDNA2):
            threads = [np.bitwise_or.reduce([x << 10 * axis for axis, x in enumerate(threads)])]
        for axis, value in enumerate(threads):
            self._all.put(term(f"v{axis}"), value)

    def _kernel_arguments(self) -> int:
        """Lay them out as a struct, with the hidden ones behind, and return their address."""
        layout, memory, pieces, end = self.call.layout, self.wave.memory, [], 0
        for argument in self.call.arguments:
            align = layout.align(argument.type)
            end = aligned(
                end, argument.attributes.get("align", align) if argument.is_in_memory else align
            )
            pieces += [(end + offset, data) for offset, data in _pieces(argument, layout)]
            end += layout.size(argument.type)
        hidden = dispatch.hidden_arguments(self.wave.launch.shape)[0]
        pieces.append((aligned(end, 8), np.broadcast_to(hidden, (self._all.count, len(hidden)))))
        start = memory.reserve(Space.GLOBAL, size := aligned(end, 8) + len(hidden), 4096)
        memory.provide(start, size)
        shape = self.wave.launch.shape
        threads = shape.numbers[:: shape.lanes]
        for offset, data in pieces:
            memory.store(
                Space.GLOBAL,
                np.full(len(threads), start + offset, np.uint64),
                data[threads],
                align=1,
                threads=threads,
            )
        return start

    def result(self) -> Datum:
        call = self.call
        if call.is_kernel:
            return ()
        if not self.is_shader:
            self._check_kept()
        if self._returns_in_memory:
            offsets = (offset for _, offset in call.layout.leaves(call.result))
            return build(call.result, lambda type: self._from_memory(type, next(offsets)))
        numbers = {Bank.VECTOR: count(), Bank.SCALAR: count()}

        def leaf(type: Leaf) -> Value:
            # A shader returns integers in SGPRs.
            bank = (
                Bank.SCALAR
                if self.is_shader and not hasattr(element_of(type), "format")
                else Bank.VECTOR
            )
            return _from_words(
                [self._all.register(bank, next(numbers[bank])) for _ in range(_words_in(type))],
                type,
            )

        return build(call.result, leaf)

    def _from_memory(self, type: Leaf, offset: int) -> Value:
        threads, size = self.wave.launch.shape.numbers, self.call.layout.stored_size(type)
        addresses = np.full(len(threads), _RESULT + offset, np.uint64)
        data = self.wave.memory.load(Space.LOCAL, addresses, size, align=1, threads=threads)
        return Value(unpack(data, type))

    def _check_kept(self) -> None:
        """A callee restores the execution mask, the stack pointer and the callee-saved registers."""
        wave = self.wave
        wave.running = np.ones(wave.count, bool)
        if (differs := wave.exec != self._masks).any():
            raise TrapError("it returns with another execution mask").by(
                differs.argmax() * wave.launch.shape.lanes
            )
        for key in self._kept.keys() & wave.registers.keys():
            now = wave.registers.pop(key)
            if ((wave.register(*key) if self._kept[key] is None else self._kept[key]) != now).any():
                raise TrapError(f"it does not restore {key[0]}{key[1]}")
