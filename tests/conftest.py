import gc
import os
import sys
import sysconfig
from importlib.util import find_spec
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings
from support import BIN, ROOT, llvm_tool, need, run

from difftest.backends.nvptx.backend import NVPTX
from difftest.toolchain.discovery import find_toolchain

os.environ["LLVM_DISABLE_SYMBOLIZATION"] = "1"
# The tests start difftest hundreds of times. Each would compile it anew, and spin up threads.
os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
os.environ["OPENBLAS_NUM_THREADS"] = "1"
gc.set_threshold(50_000)  # As the command line does.
settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    suppress_health_check=[HealthCheck.too_slow],
)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def embedded():
    need(find_spec("llvmlite"), "llvmlite")
    return "embedded"


@pytest.fixture(scope="session")
def llvm22():
    """The bin of Debian's LLVM 22."""
    return str(Path(need(llvm_tool("llc"), "LLVM 22")).parent)


@pytest.fixture(scope="session")
def llvm19():
    return str(Path(need(llvm_tool("llc", 19), "LLVM 19")).parent)


@pytest.fixture(scope="session")
def llvm24():
    """The stand-ins over the snapshot."""
    stand_ins = ROOT / "scripts/llvm24"
    need(run(stand_ins / "llc", "--version").returncode == 0, "the LLVM 24 snapshot")
    return str(stand_ins)


@pytest.fixture(scope="session")
def llc():
    """An llc of LLVM 22: Debian's, or else the embedded LLVM as a program."""
    return llvm_tool("llc") or need(find_spec("llvmlite") and BIN / "difftest-llc", "LLVM 22")


@pytest.fixture(scope="session")
def any_llvm(llc):
    """What to pass as --llvm for the same compiler."""
    return "embedded" if llc == BIN / "difftest-llc" else str(Path(llc).parent)


@pytest.fixture(scope="session")
def filecheck():
    return llvm_tool("FileCheck") or BIN / "filecheck"


@pytest.fixture(scope="session")
def llvm_filecheck():
    return need(llvm_tool("FileCheck"), "LLVM's FileCheck")


@pytest.fixture(scope="session")
def mlir_translate():
    return need(llvm_tool("mlir-translate"), "MLIR 22")


@pytest.fixture(scope="session")
def ptxas():
    found = find_toolchain().assembler(NVPTX)
    return need(found and found.newest_ptx >= 95 and found, "ptxas 13.5")


@pytest.fixture(scope="session")
def bare(tmp_path_factory):
    """Runs difftest where no compiler can be found."""
    site = tmp_path_factory.mktemp("site")
    for package in Path(sysconfig.get_path("purelib")).iterdir():
        if not package.name.startswith(("llvmlite", "nvidia")):
            (site / package.name).symlink_to(package)
    environment = {"PATH": str(site), "PYTHONPATH": f"{ROOT}{os.pathsep}{site}"}
    cwd = tmp_path_factory.mktemp("work")
    return lambda *argv: run(
        sys.executable, "-S", "-m", "difftest", *argv, env=environment, cwd=cwd
    )
