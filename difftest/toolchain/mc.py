"""LLVM's assembler and disassembler for AMDGCN."""

from __future__ import annotations

import os
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import partial

from difftest.model.assembly import Module
from difftest.model.gfx import GfxTarget
from difftest.model.spelling import GFX_TRIPLE, gfx_flags
from difftest.toolchain import process
from difftest.toolchain.outcome import (
    ACCEPTED,
    Outcome,
    Status,
    allowance,
    blame_lines,
    breakdown,
    settle,
)
from difftest.toolchain.tool import Tool

_ERROR = re.compile(r"^(?:<stdin>:(\d+):\d+: )?error: (.*)", re.M)
WHOLE_REGISTERS = "-real-true16"
"""The model names whole registers, where some releases want `v0.l` for 16 bits."""


@dataclass(frozen=True)
class LlvmMc(Tool):
    is_clang: bool = False
    """Whether `path` is a clang, whose integrated assembler stands in."""

    def assemble(
        self, modules: Iterable[Module], target: GfxTarget, timeout: float, *features: str
    ) -> dict[Module, Outcome]:
        argv = [self.path, *gfx_flags(target, "-triple"), *(f"-mattr={x}" for x in features)]
        argv.append("-filetype=obj")
        if self.is_clang:
            argv = [self.path, "-cc1as", "-triple", GFX_TRIPLE, "-target-cpu", str(target.arch)]
            for feature in filter(None, (target.features, *features)):
                argv += ["-target-feature", feature]
            argv += ["-filetype", "obj"]
        return settle(modules, partial(_attempt, [*argv, "-o", os.devnull, "-"], timeout))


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
