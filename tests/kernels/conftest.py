from importlib import import_module
from importlib.util import find_spec

import pytest
from support import need


@pytest.fixture(scope="session")
def examples(tmp_path_factory):
    """Those of `programs.py` and of the files that add to them, by name."""
    need(find_spec("triton"), "Triton")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("TRITON_HOME", str(tmp_path_factory.mktemp("triton")))
        for name in ("operations", "products", "elements"):
            import_module(f"kernels.{name}")
        yield import_module("kernels.programs").EXAMPLES
