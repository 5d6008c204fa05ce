import pytest
from support import ROOT, llvm_tool, need, run

TRIPLES = {
    "sm_80": ["--target=nvptx64-nvidia-cuda", "-march=sm_80"],
    **{
        gfx: ["--target=amdgcn-amd-amdhsa", "-nogpulib", f"-mcpu={gfx}"]
        for gfx in ("gfx900", "gfx942", "gfx1030", "gfx1100", "gfx1250")
    },
}


@pytest.fixture(scope="session")
def ordinary():
    """Gives the IR of ordinary.c for a processor and a level."""
    clang = need(llvm_tool("clang"), "clang 22")

    def compile(processor, level):
        flags = [*TRIPLES[processor], f"-O{level}", "-S", "-emit-llvm", "-o", "-"]
        return run(clang, *flags, ROOT / "tests/verify/ordinary.c", check=True).stdout

    return compile
