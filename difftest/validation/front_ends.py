"""Lowering CUDA, OpenCL C and MLIR to the IR that is then validated. The front end is trusted."""

import re
from collections.abc import Sequence
from pathlib import PurePath
from typing import TypeVar

from difftest.errors import DifftestError
from difftest.model.kernel import conversions
from difftest.model.target import Backend, Target, backends, parse_any_target
from difftest.toolchain import process
from difftest.toolchain.discovery import Toolchain
from difftest.toolchain.mlir import device_code
from difftest.toolchain.outcome import breakdown
from difftest.toolchain.tool import Tool
from difftest.validation.cases import Wishes
from difftest.validation.commands import Command

T = TypeVar("T", bound=Tool)
SUFFIXES = (*(backend.c_suffix for backend in backends()), ".mlir")

_ARCH = re.compile(r"""(?:cpu[ =]|arch=|chip(?:set)? ?= ?"?)(sm_\d+[af]?|gfx[0-9a-f]+)\b""")
_VERSION = re.compile(r"\+(ptx|wave)(?:frontsize)?(\d+)")
_SLOWER = 6
"""Than llc, for which the timeout is meant. A source file may include long headers."""


def lowered(text: str, file: str, wishes: Wishes, toolchain: Toolchain) -> str:
    """The IR of a file, under a RUN line for its target. IR is returned as it is."""
    suffix = PurePath(file).suffix
    if suffix not in SUFFIXES:
        return text
    owner = next((x for x in backends() if x.c_suffix == suffix), None)
    target = wishes.target or _target_in(text, file, owner)
    if owner and Backend.of(target) is not owner:
        advice = f"try --gpu-arch {owner.default_arch}"
        raise DifftestError(f"a {suffix} file is compiled for {owner}, not {target.arch}; {advice}")
    if owner:
        ir = _from_c(file, target, toolchain, optimizes=not wishes.passes)
    else:
        ir = _from_mlir(text, file, target, toolchain)
    return f"; RUN: {Command.for_target(target).run_line}\n{ir}"


def _target_in(text: str, file: str, owner: Backend | None) -> Target:
    """The first that a RUN line or an attribute names, or else the default for its language."""
    if arch := _ARCH.search(text):
        version = _VERSION.search(text, arch.start(), text.find("\n", arch.end()) + 1 or len(text))
        return parse_any_target(f"{arch[1]}+{version[1]}{version[2]}" if version else arch[1])
    users = (x for x in backends() if re.search(rf"\b({'|'.join(x.dialects)})\.[a-z]", text))
    if backend := owner or next(users, None):
        return Target.parse(backend.default_arch)
    raise DifftestError(
        f"{file} names no target; pass one, as in --gpu-arch 90 or --gpu-arch gfx942"
    )


def _from_c(file: str, target: Target, toolchain: Toolchain, *, optimizes: bool) -> str:
    """If the user names passes, those are to be checked, so clang runs none of its own."""
    clang = _required(toolchain.clang, "clang", file, toolchain)
    argv = [clang.path, *Backend.of(target).driver_options(target), "-w", "-O2", "-S", "-emit-llvm"]
    argv += [] if optimizes else ["-Xclang", "-disable-llvm-passes"]
    return _output([*argv, "-o", "-", "--", file], "", file, toolchain)


def _from_mlir(text: str, file: str, target: Target, toolchain: Toolchain) -> str:
    mlir = _required(toolchain.mlir, "mlir-translate", file, toolchain)
    if not (optimizer := mlir.optimizer):
        raise DifftestError(f"{file} needs mlir-opt; install it beside {mlir.path}")
    text = device_code(_output([optimizer, *conversions(target), "-"], text, file, toolchain))
    return _output([mlir.path, "-mlir-to-llvmir", "-"], text, f"the lowered {file}", toolchain)


def _required(tool: T | None, name: str, file: str, toolchain: Toolchain) -> T:
    if not tool:
        raise DifftestError(f"{file} needs {name}; pass --{name} PATH")
    toolchain.require_readable(name, tool)
    return tool


def _output(argv: Sequence[str], text: str, file: str, toolchain: Toolchain) -> str:
    run = process.run(argv, text, _SLOWER * toolchain.timeout)
    if run.status == 0:
        return run.stdout
    if run.status == 1 and (error := re.search(r"(.*?)(?:fatal )?error: (.*)", run.stderr)):
        raise DifftestError((error[1].replace("<stdin>", file) or f"{file}: ") + error[2])
    raise DifftestError(f"{PurePath(argv[0]).name} fails on {file}: {breakdown(run).message}")
