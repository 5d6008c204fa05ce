"""`fuzz --corpus`: the functions of the user's files, as programs to mutate."""

from __future__ import annotations

import re
from collections.abc import Sequence
from contextlib import suppress
from functools import lru_cache
from pathlib import Path

from difftest.errors import DifftestError
from difftest.ir.module import Module
from difftest.machine.errors import UnsupportedError
from difftest.model.function import CORPUS
from difftest.model.target import Backend, Target
from difftest.programs.choices import Choices
from difftest.programs.conventions import Setting
from difftest.programs.mutants import is_mutable, mutant
from difftest.programs.recipes import Program
from difftest.programs.standalone import standalone
from difftest.validation.cases import files_in, printed, read_source
from difftest.validation.commands import Command, from_run_lines
from difftest.validation.tools import Tools


class Corpus:
    """A folder may hold thousands of files, so each is read only when it is drawn."""

    def __init__(self, paths: Sequence[Path], tools: Tools, backends: Sequence[Backend]) -> None:
        self._tools, self._functions = tools, lru_cache(maxsize=256)(self._read)
        self._files = {backend: [*dict.fromkeys(files_in(paths))] for backend in backends}
        for path in (x for x in paths if not x.is_dir()):  # One that is named must be sound.
            printed(read_source(path), str(path), None, tools)
        self.backends = [x for x in backends if any(self._functions(y, x) for y in self._files[x])]
        if not self.backends:
            raise DifftestError(
                "--corpus holds no function that difftest can mutate and run on these targets; "
                "`difftest verify` says what it lacks"
            )

    def draw(self, choices: Choices, setting: Setting) -> Program:
        files = self._files[setting.backend]
        while not (functions := self._functions(path := choices.pick(files), setting.backend)):
            files.remove(path)
        original = choices.pick(functions)
        text = mutant(original, choices, setting)
        return Program(CORPUS, CORPUS, original if setting.conventions.lack_in(text) else text)

    def _read(self, path: Path, backend: Backend) -> list[str]:
        """A file that names no GPU is for any back end that can read it."""
        found, target = [], Target.parse(backend.default_arch)
        with suppress(DifftestError):
            text = read_source(path)
            triples = re.findall(r'^\s*target\s+triple\s*=\s*"([^"]*)"', text, re.M)
            own = {
                *map(Backend.for_triple, triples),
                *(x.backend for x in from_run_lines(text, "")),
            }
            if own - {None} and backend not in own:
                return []
            module = Module(printed(text, str(path), Command.for_target(target), self._tools))
            setting = self._tools.setting(target)
            for name in module.functions:
                with suppress(UnsupportedError):
                    if is_mutable(module, name, setting):
                        found.append(standalone(module, name))
        return found
