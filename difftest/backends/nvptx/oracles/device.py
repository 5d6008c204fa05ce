"""Does a GPU do what the interpreter does?"""

from dataclasses import replace
from functools import lru_cache

from difftest.backends.nvptx.assembler import AssemblyError, Ptxas
from difftest.backends.nvptx.backend import NVPTX
from difftest.backends.nvptx.device.driver import DriverError
from difftest.backends.nvptx.device.run import Device
from difftest.backends.nvptx.device.wmma import rearrange
from difftest.backends.nvptx.gpu import CudaGpu
from difftest.backends.nvptx.harness import Trial
from difftest.backends.nvptx.oracles import execute
from difftest.machine.errors import UnsupportedError
from difftest.machine.inspection import meaning_of
from difftest.model.case import Program
from difftest.model.code import Module
from difftest.model.faults import Kind, Stage
from difftest.oracles.evidence import Complaint, Evidence, Gap, Opinion, generalize


def judge(evidence: Evidence) -> Opinion:
    if (opinion := execute.judge(evidence)) is not True:
        return opinion
    tools, module = evidence.toolchain, evidence.code
    ptxas = tools.assembler(NVPTX)
    assert isinstance(tools.gpu, CudaGpu)
    assert isinstance(ptxas, Ptxas)
    assert module
    device = Device(tools.gpu, ptxas, tools.timeout)
    program, short = execute.program_of(evidence), evidence.case.route.short
    try:
        return _compare(program, module, short, device)
    except UnsupportedError as error:
        return Gap(f"a GPU cannot be compared on {error}", is_known_limit=True)
    except AssemblyError as error:
        return Gap(f"ptxas makes no kernel of it: {generalize(str(error))}")


@lru_cache(maxsize=512)
def _compare(program: Program, module: Module, short: bool, device: Device) -> Opinion:
    """If the GPU agrees once ptxas does not optimize, ptxas is wrong. If not, difftest may be."""
    for op in program.ops:
        meaning = meaning_of(op)
        if meaning.is_abstract:
            raise UnsupportedError(f"{op.family.name}, whose effect is not modelled in bits")
        if meaning.is_asynchronous and (program.context.then or program.context.probed):
            raise UnsupportedError("a program that does not wait for its copies")
    if not (found := _differences(program, module, short, device)):
        return True
    is_optimizer = not _differences(program, module, short, replace(device, opt=0))
    stage = Stage.ASSEMBLER if is_optimizer else Stage.MODEL
    detail = f"on {device.gpu.path}, {found[0]}"
    return Complaint(Kind.WRONG_CODE, stage, "device", detail, is_proven=True)


def _differences(program: Program, module: Module, short: bool, device: Device) -> list[str]:
    trial = Trial(program, device.gpu.arch, short=short)
    try:
        rearrange(trial, device)
        device.run(module, trial)
    except DriverError as error:
        return [f"it ends in {error}"]
    return trial.differences()
