"""Did MLIR's passes do to an op only what LLVM may do to the calls that it becomes?

An op declares its effects apart from its intrinsic, and the passes believe the op. LangRef,
"Function Attributes", says what a call allows.
"""

import re
from collections import Counter
from collections.abc import Iterator
from typing import NamedTuple

from difftest.model.faults import Kind, Stage
from difftest.model.probe import Call, Usage
from difftest.oracles.evidence import Complaint

_ASSEMBLY = "asm sideeffect"
_CALL = re.compile(rf"\bcall [^@\n]*?(@llvm\.[\w.]+(?=\()|{_ASSEMBLY})")
_RUNS = {Usage.TWICE: (2, 0), Usage.UNUSED: (1, 0), Usage.LOOP: (0, 1), Usage.BRANCH: (1, 1)}
"""How often the op is written in the function's first block, and in the others."""
_DEEDS = {
    Usage.TWICE: "-cse merges two of them",
    Usage.UNUSED: "it is deleted if its result is unused",
    Usage.LOOP: "it is hoisted out of a loop",
    Usage.BRANCH: "one in a branch is merged with one before it",
}


class _Callee(NamedTuple):
    name: str
    attributes: str

    def forbids(self, usage: Usage) -> str | None:
        """Why a call of it must stay as it is written."""
        memory = re.search(r"memory\((.*?)\)", self.attributes)
        if not memory or "write" in memory[1]:
            return "has side effects"
        if usage is not Usage.UNUSED and memory[1] not in ("none", "inaccessiblemem: read"):
            return "reads memory that may have changed"
        if usage in (Usage.LOOP, Usage.BRANCH) and "convergent" in self.attributes:
            return "is convergent"
        return None


def _calls(module: str) -> tuple[Counter[str], Counter[str]]:
    """Those of its function's first block, and of the others."""
    body = module.partition("\ndefine ")[2].partition("\n}")[0]
    first, _, others = body.partition("\n\n")
    return Counter(_CALL.findall(first)), Counter(_CALL.findall(others))


def _callee(name: str, module: str) -> _Callee:
    declared = re.search(rf"; Function Attrs: (.*)\ndeclare [^@]*{re.escape(name)}\(", module)
    return _Callee(name, declared[1] if declared else "")


def judge(call: Call, once: str, used: str) -> Iterator[Complaint]:
    """Both are modules of IR after the passes: with the op once, and as the call uses it."""
    assert call.usage is not None
    found = _calls(used)
    for name, count in sum(_calls(once), Counter[str]()).items():
        is_kept = all(x[name] >= count * n for x, n in zip(found, _RUNS[call.usage], strict=True))
        if not is_kept and (reason := _callee(name, once).forbids(call.usage)):
            detail = f"{_DEEDS[call.usage]}, but {name.lstrip('@')} {reason}"
            yield Complaint(Kind.WRONG_CODE, Stage.MLIR, "effects", detail, wanted=name)


def checks(usage: Usage, callee: str) -> list[str]:
    """For FileCheck: what the IR has if the op stays as it is written."""
    call, (before, after) = f"CHECK: call {{{{.*}}}}{callee}", _RUNS[usage]
    return [*[call] * before, *["CHECK: br i1", call] * after]
