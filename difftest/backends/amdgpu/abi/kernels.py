"""Starting a kernel. AMDGPUUsage, "Initial Kernel Execution State"."""

from collections.abc import Mapping

import numpy as np

from difftest.backends.amdgpu.abi import dispatch
from difftest.backends.amdgpu.abi.entry import Entry
from difftest.backends.amdgpu.abi.ids import WITH_IDS_IN_TTMPS, packed, workgroup_ids
from difftest.backends.amdgpu.fat_pointers import FAT
from difftest.backends.amdgpu.interpreter.terms import SWIZZLED, term
from difftest.backends.amdgpu.interpreter.wave import MODE, Wave
from difftest.backends.amdgpu.targets import Isa
from difftest.ir.syntax import Attributes
from difftest.ir.types import aligned
from difftest.machine.errors import UnsupportedError
from difftest.machine.memory import window
from difftest.model.operands import Space
from difftest.numerics.layout import Words
from difftest.validation.code import Call

Descriptor = Mapping[str, int]
"""By the names of the `.amdhsa_` directives, without that prefix."""

_USER_SGPRS = {
    "private_segment_buffer": 4,
    "dispatch_ptr": 2,
    "queue_ptr": 2,
    "kernarg_segment_ptr": 2,
    "dispatch_id": 2,
    "flat_scratch_init": 2,
    "private_segment_size": 1,
}
_MODE_FIELDS = {
    "float_round_mode_32": 0,
    "float_round_mode_16_64": 2,
    "float_denorm_mode_32": 4,
    "float_denorm_mode_16_64": 6,
    "dx10_clamp": 8,
    "ieee_mode": 9,
}
_WITH_SEPARATE_IDS = (Isa.VEGA, Isa.VEGA7, Isa.CDNA1, Isa.RDNA1, Isa.RDNA2)
_RSRC1, _RSRC2 = 0xB848, 0xB84C


def from_registers(registers: Mapping[int, int], attributes: Attributes) -> Descriptor | None:
    """With no operating system in the triple, a kernel has values for COMPUTE_PGM_RSRC1 and 2."""
    if not {_RSRC1, _RSRC2} <= registers.keys():
        return None
    first, second = registers[_RSRC1], registers[_RSRC2]
    wanted = [
        x
        for x in ("dispatch_ptr", "queue_ptr", "dispatch_id")
        if f"amdgpu-no-{x.replace('_', '-')}" not in attributes
    ]
    count = second >> 1 & 31
    if count < 2 * len(wanted) + 2:  # LLVM 19 passes no queue.
        wanted = [x for x in wanted if x != "queue_ptr"]
    return {
        **{f"user_sgpr_{x}": 1 for x in (*wanted, "kernarg_segment_ptr")},
        **{f"system_sgpr_workgroup_id_{x}": second >> 7 + i & 1 for i, x in enumerate("xyz")},
        **{name: first >> 12 + at & 3 for name, at in _MODE_FIELDS.items() if at < 8},
        "dx10_clamp": first >> 21 & 1,
        "ieee_mode": first >> 23 & 1,
        "user_sgpr_count": count,
        "system_vgpr_workitem_id": second >> 11 & 3,
        "group_segment_fixed_size": 2**18,
        "kernarg_offset": 36,
    }


class KernelEntry(Entry):
    def __init__(self, wave: Wave, call: Call, descriptor: Descriptor) -> None:
        super().__init__(wave, call)
        self._descriptor = descriptor
        self.set(f"s{MODE}", sum(self._setting(x) << at for x, at in _MODE_FIELDS.items()))
        wave.memory.provide(
            window(Space.SHARED),
            self._setting("group_segment_fixed_size") + self.shape.shared * call.has_dynamic_memory,
        )
        if descriptor.get("workgroup_processor_mode") == 0 or self._setting("tg_split"):
            wave.shares_cache = not self._setting("tg_split")
        self._set_system_sgprs(self._set_user_sgprs())
        ids = [*map(self.shape.thread_id, range(3))][: 1 + self._setting("system_vgpr_workitem_id")]
        for axis, value in enumerate(
            ids if wave.target.isa in _WITH_SEPARATE_IDS else [packed(ids, 10)]
        ):
            self.threads.put(term(f"v{axis}"), value)

    def _setting(self, name: str) -> int:
        return self._descriptor.get(name, 0)

    def _everywhere(self, address: int) -> Words:
        return np.full(self.wave.count, address, np.uint64)

    def _set_user_sgprs(self) -> int:
        """Returns how many there are."""
        memory, arguments, number = self.wave.memory, self._place_arguments(), 0
        memory.define(
            packet := memory.reserve(Space.GLOBAL, 64, 64), dispatch.packet(self.shape)[0]
        )
        pointers = {
            "private_segment_buffer": SWIZZLED << 32,
            "dispatch_ptr": packet,
            "kernarg_segment_ptr": arguments,
        }
        for name in (x for x in _USER_SGPRS if self._setting(f"user_sgpr_{x}")):
            if name in pointers:
                self.set(f"s[{number}:{number + 1}]", pointers[name])
            number += _USER_SGPRS[name]
        first = arguments + 4 * self._setting("user_sgpr_kernarg_preload_offset")
        for i in range(length := self._setting("user_sgpr_kernarg_preload_length")):
            addresses, threads = self._everywhere(first + 4 * i), self.of_blocks(self.shape.numbers)
            self.set(f"s{number + i}", memory.load_words(Space.GLOBAL, addresses, 4, threads))
        return self._descriptor.get("user_sgpr_count", number + length)

    def _set_system_sgprs(self, first: int) -> None:
        given = (
            {}
            if self.wave.target.isa in WITH_IDS_IN_TTMPS
            else dict(zip("xyz", workgroup_ids(self.wave), strict=True))
        )
        ids = [x for axis, x in given.items() if self._setting(f"system_sgpr_workgroup_id_{axis}")]
        # The last is the wave's offset in scratch memory.
        zeros = [0 * self.masks] * (1 + self._setting("system_sgpr_workgroup_info"))
        for i, value in enumerate(ids + zeros):
            self.set(f"s{first + i}", value)

    def _place_arguments(self) -> int:
        """Lay them out as a struct, with the hidden ones behind, and return their address."""
        layout, memory, pieces, end = self.call.layout, self.wave.memory, [], 0
        for argument in self.call.arguments:
            if any(leaf == FAT for leaf, _ in layout.leaves(argument.type)):
                raise UnsupportedError("the layout of a fat pointer among a kernel's arguments")
            align = layout.align(argument.type)
            end = aligned(
                end, argument.attributes.get("align", align) if argument.is_in_memory else align
            )
            pieces += [
                (end + offset, self.of_blocks(data)) for offset, data in argument.pieces(layout)
            ]
            end += layout.size(argument.type)
        hidden, end = dispatch.hidden_arguments(self.shape)[0], aligned(end, 8)
        pieces.append((end, np.broadcast_to(hidden, (self.wave.count, len(hidden)))))
        skipped, threads = self._setting("kernarg_offset"), self.of_blocks(self.shape.numbers)
        start = memory.reserve(Space.GLOBAL, size := skipped + end + len(hidden), 4096)
        memory.provide(start, size)
        for offset, data in pieces:
            memory.store(
                Space.GLOBAL,
                self._everywhere(start + skipped + offset),
                data,
                align=1,
                threads=threads,
            )
        return start
