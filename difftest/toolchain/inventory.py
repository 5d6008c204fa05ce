"""Every LLVM that can be found, and what each lacks."""

import shutil
from collections.abc import Iterator
from importlib.util import find_spec
from pathlib import Path

from difftest.model.spelling import NEWEST_LLVM, OLDEST_LLVM
from difftest.model.target import backends
from difftest.toolchain import installed
from difftest.toolchain.discovery import Toolchain
from difftest.toolchain.server import EMBEDDED

_COSTS = {
    "mlir-translate": "no case enters as MLIR",
    "clang": "no case enters as a builtin",
    **{x.assembler: f"nothing assembles the {x.assembly.name}" for x in backends()},
}


def places() -> Iterator[str]:
    """What to pass as --llvm for each."""
    numbers = {*installed.releases()}
    yield from map(str, sorted(numbers))
    seen = {installed.prefix(number).resolve() / "bin" for number in numbers}
    for number in (*range(OLDEST_LLVM, NEWEST_LLVM + 3), None):
        program = shutil.which(f"llc-{number}" if number else "llc")
        if program and (directory := Path(program).resolve().parent) not in seen:
            seen.add(directory)
            yield str(number if number and number not in numbers else directory)
    if find_spec("llvmlite"):
        yield EMBEDDED


def lacks(toolchain: Toolchain) -> dict[str, str]:
    """Each missing part, with what is lost for want of it."""
    missing = {name: cost for name, cost in _COSTS.items() if name not in toolchain.tools}
    if toolchain.mlir and not toolchain.mlir.optimizer:
        missing["mlir-opt"] = "-convert-nvvm-to-llvm is not tested"
    if llc := toolchain.llc:
        if not llc.has_passes:
            missing["opt"] = "no case runs the optimizer"
        if not llc.library:
            missing["libLLVM"] = "llc runs as a program, which is slower"
        if not llc.program:
            missing["the llc program"] = "findings are confirmed in the library"
    return missing
