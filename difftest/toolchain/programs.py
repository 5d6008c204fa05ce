"""Finding programs, and asking them what they are."""

from __future__ import annotations

import os
import re
import shutil
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from pathlib import Path
from typing import TypeVar

from difftest.errors import DifftestError
from difftest.toolchain import process
from difftest.toolchain.tool import Tool

T = TypeVar("T", bound=Tool)
INSTALL_HINT = "install difftest with its `compilers` extra"


@dataclass
class Programs:
    timeout: float
    unusable: list[tuple[str, str]] = field(default_factory=list)
    """The name of each that was found and passed over, and what is wrong with it."""

    def usable(self, name: str, identify: Callable[[str], T], programs: Iterable[str]) -> list[T]:
        found = []
        for program in dict.fromkeys(programs):
            try:
                found.append(identify(program))
            except DifftestError as error:
                self.unusable.append((name, str(error).rpartition(";")[0]))
        return found

    def identify(self, name: str, program: str, lead: str = "LLVM version ") -> Tool:
        answer = self.ask(program, "--version")
        if not (version := re.search(rf"{lead}(\d+(?:\.\d+)*)", answer)):
            raise DifftestError(
                f"{program} does not answer --version as {name} does ({first_line(answer)}); "
                "name another"
            )
        has_assertions = bool(re.search(r"with assertions|\+assertions", answer))
        return Tool(program, version[1], has_assertions=has_assertions)

    def ask(self, program: str, flag: str, input: str = "") -> str:
        try:
            run = process.run([program, flag], input, self.timeout)
        except OSError as error:
            raise DifftestError(f"cannot run {program} ({error.strerror}); name another") from error
        if run.status is None:
            raise DifftestError(f"{program} {flag} takes over {self.timeout:g} s; raise --timeout")
        return run.stdout + run.stderr

    def __post_init__(self) -> None:
        """A debug build is slow to start. A short --timeout is meant for cases only."""
        self.timeout = max(self.timeout, process.DEFAULT_TIMEOUT)


def first_line(answer: str) -> str:
    return answer.strip().partition("\n")[0][:200] or "it prints nothing"


def sibling(program: str, own: str, other: str) -> str | None:
    """The tool `other` of the same build: opt-22 for llc-22. A wrapper of another name has none."""
    for path in (Path(program), Path(program).resolve()):
        sibling = path.with_name(other + path.name.removeprefix(own))
        if path.name.startswith(own) and shutil.which(sibling):
            return str(sibling)
    return None


def find_program(tool: str, given: str) -> str:
    path = Path(given).expanduser()
    if found := shutil.which(path if given.startswith("~") else given):
        return str(Path(found).absolute())
    problem = "is not an executable file" if given and path.exists() else "does not exist"
    nearby = versions_in(path if path.is_dir() else path.parent, tool) + on_path(tool)
    advice = f"the nearest is {nearby[0]}" if nearby else f"leave it out, and {INSTALL_HINT}"
    raise DifftestError(f"--{tool} {given} {problem}; {advice}")


def versions_in(directory: Path, tool: str) -> list[str]:
    """`llc`, and Debian's `llc-22`, newest first; `llc` leads only where it stands alone."""
    numbered = [p for p in directory.glob(f"{tool}-*") if re.fullmatch(rf"{tool}-\d+", p.name)]
    numbered.sort(key=lambda path: numbers(path.name), reverse=True)
    return [str(path) for path in [*numbered, directory / tool] if shutil.which(path)]


def on_path(tool: str) -> list[str]:
    directories = dict.fromkeys(Path(entry).resolve() for entry in os.get_exec_path() if entry)
    return [path for directory in directories for path in versions_in(directory, tool)]


def numbers(version: str) -> tuple[int, ...]:
    return tuple(map(int, re.findall(r"\d+", version)))
