"""LLVM's assembler and disassembler for AMDGCN."""

from __future__ import annotations

import os
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import partial

from difftest.backends.amdgpu.backend import AMDGPU
from difftest.backends.amdgpu.targets import GfxTarget
from difftest.model.code import Module
from difftest.toolchain import process
from difftest.toolchain.assembler import Assembler
from difftest.toolchain.clang import Clang
from difftest.toolchain.llc import Llc
from difftest.toolchain.outcome import (
    ACCEPTED,
    Outcome,
    Status,
    allowance,
    blame_lines,
    breakdown,
    settle,
)
from difftest.toolchain.programs import Programs, sibling

_ERROR = re.compile(r"^(?:<stdin>:(\d+):\d+: )?error: (.*)", re.M)


@dataclass(frozen=True)
class LlvmMc(Assembler):
    backend = AMDGPU

    is_clang: bool = False
    """Whether `path` is a clang, whose integrated assembler stands in."""
    features: tuple[str, ...] = ()

    @classmethod
    def find(
        cls, programs: Programs, named: str | None, llc: Llc | None, clang: Clang | None
    ) -> LlvmMc | None:
        """That of llc's release. Another may have other names for registers and modifiers."""
        if llc and llc.program and (program := sibling(llc.program, "llc", "llvm-mc")):
            return cls(program, llc.version)
        if clang and (llc is None or llc.major == clang.major):
            return cls(clang.path, clang.version, is_clang=True)
        return None

    def arch_for(self, target: GfxTarget) -> str | None:
        return target.arch.name if target.exists_in(self.major) else None

    def for_model(self) -> LlvmMc:
        """The model names whole registers, where some releases want `v0.l` for 16 bits."""
        return replace(self, features=("-real-true16",))

    def cause(self, message: str) -> str:
        return message.partition(": ")[0]

    def assemble(
        self,
        modules: Iterable[Module],
        thorough: Iterable[Module],
        target: GfxTarget,
        timeout: float,
    ) -> dict[Module, Outcome]:
        return settle(modules, partial(_attempt, self._command(target, AMDGPU.triple), timeout))

    def assemble_file(self, text: str, triple: str, target: GfxTarget, timeout: float) -> Outcome:
        """The file's own target ID may name a generic processor, and features."""
        id = re.search(r'\.amdgcn_target "[^"]*?-(gfx[^":]+)([^"]*)"', text)
        cpu, marks = id.groups() if id else ("", "")
        features = [mark[-1] + mark[:-1] for mark in marks.split(":")[1:]]
        features += ["+real-true16" if re.search(r"\bv\d+\.[lh]\b", text) else "-real-true16"]
        command = replace(self, features=(*features,))._command(target, triple, cpu)
        module = Module("", text)
        outcome = _attempt(command, timeout, [module])
        return outcome[module] if isinstance(outcome, dict) else outcome

    def having(self, mnemonics: Sequence[str], target: GfxTarget) -> set[str]:
        """Those that the target has. Without operands, it is only of those that it complains."""
        run = process.run(self._command(target, AMDGPU.triple), "\n".join([*mnemonics, ""]))
        errors = _ERROR.findall(run.stderr)
        return {mnemonics[int(line) - 1] for line, text in errors if line and "operands" in text}

    def _command(self, target: GfxTarget, triple: str, cpu: str = "") -> list[str]:
        features, cpu = [*filter(None, (target.features, *self.features))], cpu or str(target.arch)
        if self.is_clang:
            flags = ["-cc1as", "-triple", triple, "-target-cpu", cpu, "-filetype", "obj"]
            flags += [word for feature in features for word in ("-target-feature", feature)]
        else:
            flags = [
                f"-triple={triple}",
                f"-mcpu={cpu}",
                "-filetype=obj",
                *(f"-mattr={x}" for x in features),
            ]
        return [self.path, *flags, "-o", os.devnull, "-"]


def _attempt(
    argv: list[str], timeout: float, batch: Sequence[Module]
) -> dict[Module, Outcome] | Outcome:
    parts = [module.function.replace(".LBB_", f".LBB{i}_") for i, module in enumerate(batch)]
    run = process.run(argv, "\n".join(["", *parts, ""]), allowance(timeout, len(batch)))
    if run.sanitizer_report:
        return breakdown(run)
    if run.status == 0:
        return dict.fromkeys(batch, ACCEPTED)
    errors = _ERROR.findall(run.stderr)
    if run.status != 1 or not errors:
        return breakdown(run)
    lines = ["", *"\n".join(["", *parts, ""]).split("\n")]
    errors = [(line, f"{text}: {lines[int(line or 0)].strip()}") for line, text in errors]
    blamed = {
        batch[i]: Outcome(Status.REFUSED, x) for i, x in blame_lines("", parts, errors).items()
    }
    return blamed or Outcome(Status.REFUSED, errors[0][1])
