"""Does the GPU give the reference result too?"""

from dataclasses import replace
from functools import lru_cache, partial

from difftest.backends.nvptx.cuda.running import call
from difftest.backends.nvptx.device import Gpu
from difftest.backends.nvptx.harness import differences
from difftest.backends.nvptx.op import ptx_target
from difftest.backends.nvptx.oracles import execute
from difftest.backends.nvptx.platform import PtxPlatform
from difftest.backends.nvptx.targets import Arch
from difftest.model.case import Program
from difftest.model.code import Module
from difftest.model.faults import Kind, Stage
from difftest.oracles.evidence import Complaint, Evidence, Gap, Opinion
from difftest.toolchain.device import OPTIMIZER, UnfitError, not_run


def judge(evidence: Evidence) -> Opinion:
    """If the interpreter has found the PTX wrong, the GPU can say nothing of ptxas."""
    gpu, case = evidence.toolchain.device, evidence.case
    if not (isinstance(gpu, Gpu) and evidence.code and execute.judge(evidence) is True):
        return False
    arch = PtxPlatform.hardware(ptx_target(case))
    try:
        gpu.require(case.target)
        return _run(gpu, execute.program_of(evidence), evidence.code, arch, case.route.short)
    except UnfitError as error:
        return Gap(not_run(error), is_known_limit=True)


@lru_cache(maxsize=512)
def _run(gpu: Gpu, program: Program, module: Module, arch: Arch, short: bool) -> Opinion:
    def on(gpu: Gpu) -> list[str]:
        return differences(program, module, arch, short=short, run=partial(call, gpu))

    if not (found := on(gpu)):
        return True
    cause, detail = "result", f"on the GPU, {found[0]}"
    if not on(replace(gpu, optimizes=False)):
        cause, detail = OPTIMIZER.format("ptxas"), f"{detail}; with -O0 it is right"
    return Complaint(Kind.WRONG_CODE, Stage.ASSEMBLER, cause, detail, module.function)
