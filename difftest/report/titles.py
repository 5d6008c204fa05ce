"""A finding's title, in the style of LLVM's tracker."""

import re

from difftest.known.record import KnownFault
from difftest.model.case import Case
from difftest.model.faults import Kind, Stage
from difftest.model.function import FunctionCase
from difftest.model.probe import AnyCase, Probe
from difftest.model.spelling import DEFAULT_LLVM
from difftest.model.subjects import subject
from difftest.model.target import Backend
from difftest.report.result import Finding
from difftest.toolchain.passes import SELECTION
from difftest.validation.shape import operations_of

_FORMS: dict[str, str] = {
    Kind.WRONG_CODE: "Miscompile of {what}{where}",
    Kind.DIVERGENCE: "{what} is moved into divergent control flow{where}",
    Kind.CRASH: "Crash{where} on {what}",
    Kind.TIMEOUT: "{tool} hangs on {what}",
    Kind.BAD_OUTPUT: "Invalid output for {what} on {arch}",
    Kind.REJECTS_LEGAL: "Cannot compile {what} for {arch}",
    Kind.ACCEPTS_ILLEGAL: "Illegal {what} is accepted for {arch}",
}
_TYPE = re.compile(r"<\d+ x \w+>|\b(?:i\d+|half|bfloat|float|double)\b(?![>.(])")
_MOST = 3


def title(
    finding: Finding, case: AnyCase | None, record: KnownFault | None, *, is_gisel: bool
) -> tuple[str, str]:
    """The tags, and the rest."""
    if not case:
        return "", finding.summary
    backend, first_pass = Backend.of(case.target), finding.pass_
    by_stage: dict[str, list[str]] = {
        Stage.MLIR: ["MLIR", _construct(finding, case).partition(".")[0].upper()],
        Stage.CLANG: ["clang", backend.name],
        Stage.ASSEMBLER: [backend.assembler]
        if backend.has_vendor_assembler
        else [backend.name, "MC"],
    }
    tags = by_stage.get(finding.stage, [backend.name, *["GlobalISel"] * is_gisel])
    text = _FORMS.get(finding.kind, "Fault on {what}").format(
        what=_construct(finding, case),
        where=f" in {first_pass}" if first_pass and first_pass != SELECTION else "",
        arch=case.target.arch,
        tool=finding.stage,
    )
    return "".join(f"[{tag}]" for tag in tags), record.title if record else text


def _construct(finding: Finding, case: AnyCase) -> str:
    if isinstance(case, Probe):
        return case.call.name
    if isinstance(case, Case):
        own = subject(case.op, case.route.entry, DEFAULT_LLVM)
        return own if own in finding.subjects or not finding.subjects else finding.subjects[0]
    return _of_function(case)


def _of_function(case: FunctionCase) -> str:
    """As in: sitofp and fadd (i32, bfloat)."""
    body = "\n".join(line for line in case.text.split("\n") if line.startswith("  "))
    names = [*dict.fromkeys(operations_of(body))]
    types = [*dict.fromkeys(_TYPE.findall(body if names else case.text))][:2]
    if names[_MOST:]:
        names[_MOST:] = ["more"]
    what = " and ".join(filter(None, (", ".join(names[:-1]), *names[-1:])))
    otherwise = "a function's arguments or result" if "define" in case.text else "a variable"
    return (what or otherwise) + f" ({', '.join(types)})" * bool(types)
