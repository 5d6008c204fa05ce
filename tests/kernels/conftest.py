from importlib import import_module
from importlib.util import find_spec

import pytest
from support import need


@pytest.fixture(scope="session")
def examples(tmp_path_factory):
    """Those of `programs.py` and `operations.py`, by name."""
    need(find_spec("triton"), "Triton")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("TRITON_HOME", str(tmp_path_factory.mktemp("triton")))
        import_module("kernels.operations")
        yield import_module("kernels.programs").EXAMPLES
