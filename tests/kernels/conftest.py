from importlib import import_module
from importlib.util import find_spec

import pytest
from kernels.sources import DATA, NVPTX
from support import need

import difftest


@pytest.fixture(scope="session")
def examples(tmp_path_factory):
    """Those of `programs.py` and of the files that add to them, by name."""
    need(find_spec("triton"), "Triton")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("TRITON_HOME", str(tmp_path_factory.mktemp("triton")))
        for name in ("operations", "products", "elements"):
            import_module(f"kernels.{name}")
        yield import_module("kernels.programs").EXAMPLES


@pytest.fixture
def launch(llvm22):
    def run(ir, target=NVPTX, args=(DATA,), **options):
        options = {"block": 128, "llvm": llvm22} | options
        return difftest.launch(ir, args, target=target, **options).arrays[0]

    return run


@pytest.fixture
def verify(llvm22):
    def run(ir, target=NVPTX, args=(DATA,), **options):
        options = {"block": 128, "llvm": llvm22} | options
        [verification] = difftest.verify(ir, args=args, target=target, **options)
        return verification

    return run
