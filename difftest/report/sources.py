"""Which document says what the right behaviour is."""

from collections.abc import Sequence

from difftest.model.case import Case
from difftest.model.faults import Kind
from difftest.model.function import FunctionCase
from difftest.model.probe import AnyCase
from difftest.model.route import Language
from difftest.model.spelling import NEWEST_LLVM, Snippet
from difftest.model.subjects import spelling
from difftest.model.target import Backend
from difftest.validation.shape import operations_of

_MOST = 3


def citation(case: AnyCase, kind: str) -> str:
    """LangRef says what ordinary IR means, and the ISA what exists. A crash needs neither."""
    manual = Backend.of(case.target).manual
    if kind in (Kind.CRASH, Kind.TIMEOUT):
        return ""
    if isinstance(case, FunctionCase):
        return _of_function(case) * (kind != Kind.BAD_OUTPUT)
    if not isinstance(case, Case):
        return manual
    snippet = spelling(case.op, Language.LLVM, NEWEST_LLVM)
    if not isinstance(snippet, Snippet) or not (kind == Kind.WRONG_CODE or case.op.violations()):
        return case.op.family.citation
    own = _on(operations_of("\n".join(f"  {line}" for line in snippet.lines)))
    return f"{own}, and {case.op.family.citation}" if kind == Kind.WRONG_CODE else own


def _of_function(case: FunctionCase) -> str:
    backend = Backend.of(case.target)
    own = backend.intrinsic_prefix.removeprefix("llvm.")
    names = operations_of("\n".join(x for x in case.text.split("\n") if x.startswith("  ")))
    ordinary = [name for name in names if not name.startswith(own)]
    if len(ordinary) == len(names):
        return _on(ordinary)
    return f"{_on(ordinary)}, and {backend.manual}" if ordinary else backend.manual


def _on(operations: Sequence[str]) -> str:
    names = [x for x in dict.fromkeys(operations) if x not in ("extractelement", "insertelement")]
    return f"LangRef on {', '.join(names)}" if 0 < len(names) <= _MOST else "LangRef"
