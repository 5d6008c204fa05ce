"""A differential tester for LLVM's GPU back ends.

The names here and in `difftest.strategies` are the public API. All other modules are internal.
"""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from difftest.api import Verdict, Verification, judge, launch, source, verify
    from difftest.backends.amdgpu.targets import GfxTarget
    from difftest.backends.nvptx.targets import PtxTarget as Target
    from difftest.errors import DifftestError
    from difftest.machine.request import Tensor
    from difftest.machine.single import Execution, execute
    from difftest.model.availability import Violation
    from difftest.model.case import Case
    from difftest.model.op import Op
    from difftest.validation.running import Launched

__all__ = [
    "Case",
    "DifftestError",
    "Execution",
    "GfxTarget",
    "Launched",
    "Op",
    "Target",
    "Tensor",
    "Verdict",
    "Verification",
    "Violation",
    "execute",
    "judge",
    "launch",
    "source",
    "verify",
]

_HOMES = {
    "Case": "model.case",
    "DifftestError": "errors",
    "Execution": "machine.single",
    "GfxTarget": "backends.amdgpu.targets",
    "Launched": "validation.running",
    "Op": "model.op",
    "Tensor": "machine.request",
    "Target": "backends.nvptx.targets",
    "Verdict": "api",
    "Verification": "api",
    "Violation": "model.availability",
    "execute": "machine.single",
    "judge": "api",
    "launch": "api",
    "source": "api",
    "verify": "api",
}


def __getattr__(name: str) -> object:
    """Import on first use: the command line starts here too, and most commands need little."""
    if name == "strategies":
        return import_module("difftest.strategies")
    if name not in _HOMES:
        raise AttributeError(f"module 'difftest' has no attribute {name!r}")
    return getattr(
        import_module(f"difftest.{_HOMES[name]}"), "PtxTarget" if name == "Target" else name
    )
