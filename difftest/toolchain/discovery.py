"""From the command line's TOOLS to a toolchain."""

from __future__ import annotations

import os
import re
import shutil
from collections.abc import Callable, Collection
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from importlib.util import find_spec
from pathlib import Path

from difftest.errors import DifftestError
from difftest.model.code import Module
from difftest.model.spelling import OLDEST_LLVM
from difftest.model.target import Backend, Target, backends
from difftest.model.words import either
from difftest.toolchain import installed, process
from difftest.toolchain.assembler import Assembler
from difftest.toolchain.clang import Clang
from difftest.toolchain.llc import Llc
from difftest.toolchain.mlir import MlirTranslate
from difftest.toolchain.outcome import Outcome, Status
from difftest.toolchain.programs import (
    INSTALL_HINT,
    Programs,
    T,
    find_program,
    numbers,
    on_path,
    sibling,
    versions_in,
)
from difftest.toolchain.resident import resident
from difftest.toolchain.server import EMBEDDED
from difftest.toolchain.tool import Tool

_WHOLE_LIBRARY = r"libLLVM(?:-[0-9][-.\w]*)?\.so[.\w]*"
"""With BUILD_SHARED_LIBS there is a library for each component, and none can generate code."""


@dataclass(frozen=True)
class Toolchain:
    llc: Llc | None = None
    mlir: MlirTranslate | None = None
    clang: Clang | None = None
    assemblers: tuple[Assembler, ...] = ()
    timeout: float = process.DEFAULT_TIMEOUT
    unusable: tuple[tuple[str, str], ...] = ()
    """As for `Programs`."""

    @property
    def tools(self) -> dict[str, Tool]:
        found: dict[str, Tool | None] = {"llc": self.llc, "mlir-translate": self.mlir}
        found |= {"clang": self.clang, **{x.backend.assembler: x for x in self.assemblers}}
        return {name: tool for name, tool in found.items() if tool}

    def require_readable(self, name: str, front_end: Tool) -> None:
        if self.llc and front_end.major > self.llc.major:
            raise DifftestError(
                f"llc {self.llc.version} may not read what {name} {front_end.version} writes; "
                f"pass an --llvm of release {front_end.major} or later"
            )

    def assembler(self, backend: Backend) -> Assembler | None:
        return next((x for x in self.assemblers if x.backend is backend), None)

    def assemble(
        self, modules: Collection[Module], target: Target, thorough: Collection[Module] = ()
    ) -> dict[Module, Outcome]:
        """As `Assembler.assemble`, also if there is none."""
        if assembler := self.assembler(backend := Backend.of(target)):
            return assembler.assemble(modules, thorough, target, self.timeout)
        missing = Outcome(Status.UNSUPPORTED, f"there is no assembler for {backend}")
        return dict.fromkeys(modules, missing)

    def as_programs(self) -> Toolchain:
        return replace(self, llc=self.llc and self.llc.as_program())


def find_toolchain(
    llvm: str | None = None,
    llc: str | None = None,
    mlir_translate: str | None = None,
    clang: str | None = None,
    *,
    timeout: float = process.DEFAULT_TIMEOUT,
    **assemblers: str | None,
) -> Toolchain:
    """Use the tools that are named, and the best that can be found for the rest."""
    search = _Search(timeout)
    front_end = None if clang is None else search.clang(find_program("clang", clang))
    chosen = None
    if llvm is None and llc is None and front_end:
        chosen = search.llvm_of(front_end)
    if not chosen and (llvm is not None or llc is None):
        chosen = search.llvm(llvm)
    compiler = chosen if llc is None else search.llc(find_program("llc", llc), None)
    home = chosen or compiler
    if mlir_translate is not None:
        mlir: MlirTranslate | None = search.mlir(find_program("mlir-translate", mlir_translate))
    else:
        mlir = search.beside(home, "mlir-translate", search.mlir)
    front_end = front_end or search.beside(home, "clang", search.clang)
    found = {
        x: Assembler.of(x).find(search, assemblers.get(x.assembler), home, front_end)
        for x in backends()
    }
    present = (*filter(None, found.values()),)
    return Toolchain(compiler, mlir, front_end, present, timeout, (*search.unusable,))


def find_llvm(place: str | None, timeout: float = process.DEFAULT_TIMEOUT) -> Llc | None:
    """The LLVM in a build, a prefix or its bin; the embedded one; or by default the newest."""
    return _Search(timeout).llvm(place)


class _Search(Programs):
    """Finds the tools of an LLVM."""

    def llvm(self, place: str | None) -> Llc | None:
        if place is None:
            return self._default_llvm()
        if place == EMBEDDED:
            if not find_spec("llvmlite"):
                raise DifftestError(f"the embedded LLVM is not installed; {INSTALL_HINT}")
            return self.llc(None, EMBEDDED)
        root = (installed.locate(place) or Path(place)).expanduser().absolute()
        if root.is_file():
            raise DifftestError(
                f"--llvm takes a directory, and {place} is a file; pass it as --llc"
            )
        for directory in (root / "bin", root):
            if programs := versions_in(directory, "llc"):
                return self._with_library(programs[0])
        for directory in (root / "lib", root, root.parent / "lib" if root.name == "bin" else root):
            libraries = directory.glob("libLLVM*")
            if whole := sorted(x for x in libraries if re.fullmatch(_WHOLE_LIBRARY, x.name)):
                return self.llc(None, str(whole[-1].resolve()))
        problem = "holds no llc or libLLVM" if root.is_dir() else "does not exist"
        others = [str(Path(path).resolve().parent) for path in on_path("llc")]
        raise DifftestError(f"--llvm {place} {problem}; try --llvm {[*others, EMBEDDED][0]}")

    def llvm_of(self, clang: Clang) -> Llc | None:
        with suppress(DifftestError):
            return self.llvm(str(Path(clang.path).resolve().parent))
        return None

    def _default_llvm(self) -> Llc | None:
        programs = self.usable("llc", partial(self.identify, "llc"), on_path("llc"))
        recent = [program for program in programs if program.major >= OLDEST_LLVM]
        newest = sorted(recent, key=lambda program: numbers(program.version), reverse=True)[:1]
        found = self.usable("llc", self._with_library, [program.path for program in newest])
        if find_spec("llvmlite"):
            found += self.usable("llc", partial(self.llc, None), [EMBEDDED])
        return max(found, key=lambda llc: llc.major, default=None)

    def _with_library(self, program: str) -> Llc:
        """An llc, with the libLLVM that it links to. One that merely lies near it may be stale."""
        ldd = shutil.which("ldd") or shutil.which("ldd", path=os.defpath)
        links = process.run([ldd, program], timeout=self.timeout).stdout if ldd else ""
        if library := re.search(rf"{_WHOLE_LIBRARY} => (/.*) \(0x", links):
            with suppress(DifftestError):  # A sanitizer's build cannot be loaded into Python.
                return self.llc(program, library[1])
        return self.llc(program, None)

    def llc(self, program: str | None, library: str | None) -> Llc:
        tool = self.identify("llc", program) if program else None
        if library:
            run = resident(library).version(self.timeout)
            if run.status != 0:
                reason = "".join(run.stderr.strip().splitlines()[-1:]) or "no answer in time"
                raise DifftestError(f"cannot load LLVM from {library} ({reason}); use another LLVM")
            tool = tool or Tool(library, run.stdout)
        assert tool is not None
        _require_recent(tool)
        opt, objdump = (program and sibling(program, "llc", x) for x in ("opt", "llvm-objdump"))
        llc = Llc(
            **vars(tool),
            library=library,
            optimizer=opt,
            disassembler=objdump,
            patience=self.timeout,
        )
        if all(llc.listed(backend) is None for backend in backends()):
            first, *others = map(str, backends())
            lacking = f"no {first} back end, nor {either(others)}"
            raise DifftestError(f"{llc.path} has {lacking}; add one to LLVM_TARGETS_TO_BUILD")
        return llc

    def clang(self, program: str) -> Clang:
        return Clang(**vars(_require_recent(self.identify("clang", program, "clang version "))))

    def mlir(self, program: str) -> MlirTranslate:
        tool = _require_recent(self.identify("mlir-translate", program))
        return MlirTranslate(**vars(tool), optimizer=sibling(program, "mlir-translate", "mlir-opt"))

    def beside(self, llc: Llc | None, name: str, identify: Callable[[str], T]) -> T | None:
        """The tool of this name and of llc's release, in the `bin` of its program or library."""
        if not llc or llc.path == EMBEDDED:
            return None
        home = Path(llc.path).resolve().parent
        programs = versions_in(home if llc.program else home.parent / "bin", name)
        fitting = (x for x in programs if Path(x).name in (name, f"{name}-{llc.major}"))
        tools = (tool for program in fitting for tool in self.usable(name, identify, [program]))
        return next((tool for tool in tools if tool.major == llc.major), None)


def _require_recent(tool: Tool) -> Tool:
    if tool.major < OLDEST_LLVM:
        raise DifftestError(
            f"{tool.path} is LLVM {tool.version}, and difftest needs {OLDEST_LLVM} or later; "
            f"try --llvm {EMBEDDED}"
        )
    return tool
