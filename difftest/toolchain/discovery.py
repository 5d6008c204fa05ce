"""From the command line's TOOLS to a toolchain."""

from __future__ import annotations

import os
import re
import shutil
import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import partial
from importlib.util import find_spec
from pathlib import Path
from typing import TypeVar

from difftest.errors import DifftestError
from difftest.model.spelling import OLDEST_LLVM
from difftest.model.target import Backend
from difftest.toolchain import installed, process
from difftest.toolchain.clang import Clang
from difftest.toolchain.gpu import Gpu
from difftest.toolchain.llc import Llc
from difftest.toolchain.mc import LlvmMc
from difftest.toolchain.mlir import MlirTranslate
from difftest.toolchain.ptxas import Ptxas
from difftest.toolchain.resident import EMBEDDED, resident
from difftest.toolchain.tool import Tool

T = TypeVar("T", bound=Tool)
INSTALL_HINT = "install difftest with its `compilers` extra"
_WHOLE_LIBRARY = r"libLLVM(?:-[0-9][-.\w]*)?\.so[.\w]*"
"""With BUILD_SHARED_LIBS there is a library for each component, and none can generate code."""


@dataclass(frozen=True)
class Toolchain:
    llc: Llc | None = None
    mlir: MlirTranslate | None = None
    ptxas: Ptxas | None = None
    timeout: float = process.DEFAULT_TIMEOUT
    clang: Clang | None = None
    mc: LlvmMc | None = None
    unusable: tuple[tuple[str, str], ...] = ()
    """The name of each tool that was found and passed over, and what is wrong with it."""
    gpu: Gpu | None = None

    @property
    def tools(self) -> dict[str, Tool]:
        found: dict[str, Tool | None] = {
            "llc": self.llc,
            "mlir-translate": self.mlir,
            "ptxas": self.ptxas,
            "clang": self.clang,
            "llvm-mc": self.mc,
            "cuda": self.gpu,
        }
        return {name: tool for name, tool in found.items() if tool}

    def assembler(self, backend: Backend) -> Tool | None:
        return self.ptxas if backend is Backend.NVPTX else self.mc

    def as_programs(self) -> Toolchain:
        return replace(self, llc=self.llc and self.llc.as_program())


def find_toolchain(
    llvm: str | None = None,
    llc: str | None = None,
    mlir_translate: str | None = None,
    ptxas: str | None = None,
    timeout: float = process.DEFAULT_TIMEOUT,
    clang: str | None = None,
    on_gpu: bool = False,
) -> Toolchain:
    """Use the tools that are named, and the best that can be found for the rest."""
    search = _Search(timeout)
    front_end = None if clang is None else search.clang(_program("clang", clang))
    chosen = None
    if llvm is None and llc is None and front_end:
        chosen = search.llvm_of(front_end)
    if not chosen and (llvm is not None or llc is None):
        chosen = search.llvm(llvm)
    compiler = chosen if llc is None else search.llc(_program("llc", llc), None)
    if mlir_translate is not None:
        mlir: MlirTranslate | None = search.mlir(_program("mlir-translate", mlir_translate))
    else:
        mlir = search.beside(chosen or compiler, "mlir-translate", search.mlir)
    assembler = search.newest_ptxas() if ptxas is None else search.ptxas(_program("ptxas", ptxas))
    front_end = front_end or search.beside(chosen or compiler, "clang", search.clang)
    mc = _mc(chosen or compiler, front_end)
    gpu = Gpu.find() if on_gpu else None
    if gpu and not (assembler and str(gpu.arch) in assembler.archs):
        raise DifftestError(
            f"--device needs a ptxas for {gpu.arch}; pass --ptxas, or {INSTALL_HINT}"
        )
    return Toolchain(compiler, mlir, assembler, timeout, front_end, mc, (*search.unusable,), gpu)


def find_llvm(place: str | None, timeout: float = process.DEFAULT_TIMEOUT) -> Llc | None:
    """The LLVM in a build, a prefix or its bin; the embedded one; or by default the newest."""
    return _Search(timeout).llvm(place)


@dataclass
class _Search:
    """Asks programs what they are."""

    timeout: float
    unusable: list[tuple[str, str]] = field(default_factory=list)

    def __post_init__(self) -> None:
        """A debug build is slow to start. A short --timeout is meant for cases only."""
        self.timeout = max(self.timeout, process.DEFAULT_TIMEOUT)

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
            if programs := _versions_in(directory, "llc"):
                return self._with_library(programs[0])
        for directory in (root / "lib", root, root.parent / "lib" if root.name == "bin" else root):
            libraries = directory.glob("libLLVM*")
            if whole := sorted(x for x in libraries if re.fullmatch(_WHOLE_LIBRARY, x.name)):
                return self.llc(None, str(whole[-1].resolve()))
        problem = "holds no llc or libLLVM" if root.is_dir() else "does not exist"
        others = [str(Path(path).resolve().parent) for path in _on_path("llc")]
        raise DifftestError(f"--llvm {place} {problem}; try --llvm {[*others, EMBEDDED][0]}")

    def llvm_of(self, clang: Clang) -> Llc | None:
        with suppress(DifftestError):
            return self.llvm(str(Path(clang.path).resolve().parent))
        return None

    def _default_llvm(self) -> Llc | None:
        programs = self._usable("llc", partial(self._identify, "llc"), _on_path("llc"))
        recent = [program for program in programs if program.major >= OLDEST_LLVM]
        newest = sorted(recent, key=lambda program: _numbers(program.version), reverse=True)[:1]
        found = self._usable("llc", self._with_library, [program.path for program in newest])
        if find_spec("llvmlite"):
            found += self._usable("llc", partial(self.llc, None), [EMBEDDED])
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
        tool = self._identify("llc", program) if program else None
        if library:
            run = resident(library).version(self.timeout)
            if run.status != 0:
                reason = "".join(run.stderr.strip().splitlines()[-1:]) or "no answer in time"
                raise DifftestError(f"cannot load LLVM from {library} ({reason}); use another LLVM")
            tool = tool or Tool(library, run.stdout)
        assert tool is not None
        _require_recent(tool)
        opt, objdump = (program and _sibling(program, "llc", x) for x in ("opt", "llvm-objdump"))
        llc = Llc(
            **vars(tool),
            library=library,
            optimizer=opt,
            disassembler=objdump,
            patience=self.timeout,
        )
        features = llc.listed(Backend.NVPTX)
        if features is None and llc.listed(Backend.AMDGPU) is None:
            raise DifftestError(
                f"{llc.path} has no NVPTX back end, nor AMDGPU; add one to LLVM_TARGETS_TO_BUILD"
            )
        return replace(llc, features=frozenset(["none"]) if features is None else features)

    def clang(self, program: str) -> Clang:
        return Clang(**vars(_require_recent(self._identify("clang", program))))

    def mlir(self, program: str) -> MlirTranslate:
        tool = _require_recent(self._identify("mlir-translate", program))
        return MlirTranslate(
            **vars(tool), optimizer=_sibling(program, "mlir-translate", "mlir-opt")
        )

    def ptxas(self, program: str) -> Ptxas:
        version = self._identify("ptxas", program).version
        archs = re.findall(r"'(sm_\w+)'", self._ask(program, "--help"))
        answer = self._ask(program, "-", ".version 99.9\n")
        if not (newest := re.search(r"current version is '(\d+)\.(\d)'", answer)):
            raise DifftestError(f"{program} cannot assemble ({_first_line(answer)}); mend that")
        return Ptxas(program, version, frozenset(archs), int(newest[1] + newest[2]))

    def newest_ptxas(self) -> Ptxas | None:
        found = self._usable("ptxas", self.ptxas, _ptxas_candidates())
        return max(found, key=lambda ptxas: _numbers(ptxas.version), default=None)

    def beside(self, llc: Llc | None, name: str, identify: Callable[[str], T]) -> T | None:
        """The tool of this name and of llc's release, in the `bin` of its program or library."""
        if not llc or llc.path == EMBEDDED:
            return None
        home = Path(llc.path).resolve().parent
        programs = _versions_in(home if llc.program else home.parent / "bin", name)
        fitting = (x for x in programs if Path(x).name in (name, f"{name}-{llc.major}"))
        tools = (tool for program in fitting for tool in self._usable(name, identify, [program]))
        return next((tool for tool in tools if tool.major == llc.major), None)

    def _usable(self, name: str, identify: Callable[[str], T], programs: Iterable[str]) -> list[T]:
        found = []
        for program in dict.fromkeys(programs):
            try:
                found.append(identify(program))
            except DifftestError as error:
                self.unusable.append((name, str(error).rpartition(";")[0]))
        return found

    def _identify(self, name: str, program: str) -> Tool:
        answer = self._ask(program, "--version")
        lead = {"clang": "clang version ", "ptxas": r"\bV"}.get(name, "LLVM version ")
        if not (version := re.search(rf"{lead}(\d+(?:\.\d+)*)", answer)):
            raise DifftestError(
                f"{program} does not answer --version as {name} does ({_first_line(answer)}); "
                "name another"
            )
        has_assertions = bool(re.search(r"with assertions|\+assertions", answer))
        return Tool(program, version[1], has_assertions=has_assertions)

    def _ask(self, program: str, flag: str, input: str = "") -> str:
        try:
            run = process.run([program, flag], input, self.timeout)
        except OSError as error:
            raise DifftestError(f"cannot run {program} ({error.strerror}); name another") from error
        if run.status is None:
            raise DifftestError(f"{program} {flag} takes over {self.timeout:g} s; raise --timeout")
        return run.stdout + run.stderr


def _first_line(answer: str) -> str:
    return answer.strip().partition("\n")[0][:200] or "it prints nothing"


def _mc(llc: Llc | None, clang: Clang | None) -> LlvmMc | None:
    """The assembler of llc's release. Another may have other names for registers and modifiers."""
    if llc and llc.program and (program := _sibling(llc.program, "llc", "llvm-mc")):
        return LlvmMc(program, llc.version)
    if clang and (llc is None or llc.major == clang.major):
        return LlvmMc(clang.path, clang.version, is_clang=True)
    return None


def _sibling(program: str, own: str, other: str) -> str | None:
    """The tool `other` of the same build: opt-22 for llc-22. A wrapper of another name has none."""
    for path in (Path(program), Path(program).resolve()):
        sibling = path.with_name(other + path.name.removeprefix(own))
        if path.name.startswith(own) and shutil.which(sibling):
            return str(sibling)
    return None


def _ptxas_candidates() -> Iterator[str]:
    for site in filter(None, sys.path):
        yield from map(str, sorted(Path(site).glob("nvidia/*/bin/ptxas")))
    yield from _on_path("ptxas")[:1]


def _program(tool: str, given: str) -> str:
    path = Path(given).expanduser()
    if found := shutil.which(path if given.startswith("~") else given):
        return str(Path(found).absolute())
    problem = "is not an executable file" if given and path.exists() else "does not exist"
    nearby = _versions_in(path if path.is_dir() else path.parent, tool) + _on_path(tool)
    advice = f"the nearest is {nearby[0]}" if nearby else f"leave it out, and {INSTALL_HINT}"
    raise DifftestError(f"--{tool} {given} {problem}; {advice}")


def _versions_in(directory: Path, tool: str) -> list[str]:
    """`llc`, and Debian's `llc-22`, newest first; `llc` leads only where it stands alone."""
    numbered = [p for p in directory.glob(f"{tool}-*") if re.fullmatch(rf"{tool}-\d+", p.name)]
    numbered.sort(key=lambda path: _numbers(path.name), reverse=True)
    return [str(path) for path in [*numbered, directory / tool] if shutil.which(path)]


def _on_path(tool: str) -> list[str]:
    directories = dict.fromkeys(Path(entry).resolve() for entry in os.get_exec_path() if entry)
    return [path for directory in directories for path in _versions_in(directory, tool)]


def _require_recent(tool: Tool) -> Tool:
    if tool.major < OLDEST_LLVM:
        raise DifftestError(
            f"{tool.path} is LLVM {tool.version}, and difftest needs {OLDEST_LLVM} or later; "
            f"try --llvm {EMBEDDED}"
        )
    return tool


def _numbers(version: str) -> tuple[int, ...]:
    return tuple(map(int, re.findall(r"\d+", version)))
