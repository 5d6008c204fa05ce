"""A file of AMDGCN, as something that can be called."""

from difftest.backends.amdgpu.abi import Entry
from difftest.backends.amdgpu.backend import AMDGPU
from difftest.backends.amdgpu.interpreter.launch import run
from difftest.backends.amdgpu.interpreter.linking import Linker
from difftest.backends.amdgpu.interpreter.wave import Wave
from difftest.backends.amdgpu.sections import File
from difftest.backends.amdgpu.targets import GfxTarget, Isa
from difftest.ir.values import Datum
from difftest.machine.errors import UnsupportedError
from difftest.machine.launch import Launch
from difftest.validation.code import Call, Code, Data

_WITH_BUFFER_SCRATCH = (Isa.VEGA, Isa.VEGA7, Isa.CDNA1, Isa.CDNA2, Isa.RDNA1, Isa.RDNA2)


class GfxCode(Code):
    backend = AMDGPU

    def __init__(self, text: str, target: GfxTarget, triple: str, llvm: int) -> None:
        self._file, self._target, self._llvm = File(text), target, llvm
        self._has_flat_scratch = target.isa not in _WITH_BUFFER_SCRATCH or "\tscratch_" in text

    def call(self, call: Call, launch: Launch) -> Datum:
        if call.name not in self._file.functions:
            raise UnsupportedError(f"the code of {call.name}")
        wave = Wave(self._target, launch)
        entry = Entry(wave, call, self._llvm, self._has_flat_scratch)
        if not call.is_kernel:
            entry.enter_function()
        elif descriptor := self._file.descriptors.get(call.name):
            entry.enter_kernel(descriptor)
        else:
            raise UnsupportedError(
                "the ABI of kernels outside HSA; use the triple amdgcn-amd-amdhsa"
            )
        wave.running = wave.exec != 0
        run(
            self._file.functions[call.name],
            wave,
            Linker(self._file, launch),
            may_end=entry.is_shader,
        )
        return entry.result()

    def data(self, name: str, launch: Launch) -> Data | None:
        variable = self._file.variables.get(name) or self._file.variables.get(f".L{name}")
        return variable and Data(Linker(self._file, launch).content(variable), variable.align)

    def listing(self, name: str) -> str:
        if function := self._file.functions.get(name):
            return "\n".join(line if line.endswith(":") else f"\t{line}" for line in function.lines)
        variable = self._file.variables.get(name)
        return "\n".join(variable.directives) if variable else ""
