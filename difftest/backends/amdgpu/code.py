"""A file of AMDGCN, as something that can be called."""

import re

from difftest.backends.amdgpu.abi.functions import FunctionEntry
from difftest.backends.amdgpu.abi.kernels import KernelEntry, from_registers
from difftest.backends.amdgpu.backend import AMDGPU
from difftest.backends.amdgpu.interpreter.launch import run
from difftest.backends.amdgpu.interpreter.linking import Linker
from difftest.backends.amdgpu.interpreter.wave import Wave
from difftest.backends.amdgpu.sections import File
from difftest.backends.amdgpu.targets import GfxTarget
from difftest.ir.values import Datum
from difftest.machine.errors import UnsupportedError
from difftest.machine.launch import Launch
from difftest.validation.code import Call, Code, Data


class GfxCode(Code):
    backend = AMDGPU
    is_lockstep = True

    def __init__(self, text: str, target: GfxTarget, triple: str, llvm: int) -> None:
        self._file, self._target, self._triple, self._llvm = File(text), target, triple, llvm
        self._has_flat_scratch = not target.isa.has_buffer_scratch or "\tscratch_" in text

    def call(self, call: Call, launch: Launch) -> Datum:
        if not (function := self._file.functions.get(call.name)):
            raise UnsupportedError(f"the code of {call.name}")
        wave, entry = Wave(self._target, launch), None
        if call.is_kernel:
            own = self._file.descriptors.get(call.name)
            if not (descriptor := own or from_registers(function.registers, call.attributes)):
                raise UnsupportedError(
                    f"the way that {self._triple} starts this kernel; try {AMDGPU.triple}"
                )
            KernelEntry(wave, call, descriptor)
        else:
            entry = FunctionEntry(wave, call, self._triple, self._llvm, self._has_flat_scratch)
        is_shader = bool(entry and entry.is_shader)
        needs_driver = is_shader and self._target.isa.has_buffer_scratch
        if needs_driver and re.search(r"\b(buffer|scratch)_|s_swap", self.listing(call.name)):
            raise UnsupportedError("the driver that sets up the stack of a shader")
        wave.running = wave.exec != 0
        run(function, wave, Linker(self._file, launch), may_end=is_shader)
        return entry.result() if entry else ()

    def data(self, name: str, launch: Launch) -> Data | None:
        variable = self._file.variables.get(name) or self._file.variables.get(f".L{name}")
        return (
            Data(Linker(self._file, launch).content(variable), variable.align) if variable else None
        )

    def listing(self, name: str) -> str:
        if function := self._file.functions.get(name):
            return function.listing
        variable = self._file.variables.get(name)
        return "\n".join(variable.directives) if variable else ""
