"""What the reports all say in the same words."""

import re
from collections.abc import Iterable
from hashlib import sha256

from difftest.model.words import listing, some
from difftest.oracles import Oracle
from difftest.oracles.evidence import Diagnosis
from difftest.report.result import COUNTED, Finding, Result

_CONTROL = re.compile(r"[\0-\x08\x0b-\x1f\x7f-\x9f\ud800-\udfff\ufffe\uffff]")
_MODEL_CHECKS: dict[str, str] = {
    Oracle.ASSEMBLE: "through the assembler",
    Oracle.EXECUTE: "in the interpreter, against the reference result",
    Oracle.CONVERGENCE: "with a watch on convergence",
}


def totals(result: Result) -> str:
    is_probe = {run.command for run in result.runs} == {"probe"}
    words = {"passed": "agree with the assembler"} if is_probe else {}
    if result.known and not (result.new or result.flaky):
        words["failed"] = "with known faults"
    counts = ", ".join(f"{getattr(result.counts, x):,} {words.get(x, x)}" for x in COUNTED)
    findings = [some(len(result.new), "new finding"), f"{len(result.known)} known"]
    findings += [f"{len(result.fixed)} fixed"] if result.fixed else []
    findings += [f"{len(result.flaky)} flaky"] if result.flaky else []
    findings += [some(len(result.errors), "error")] if result.errors else []
    return f"{some(result.counts.cases, 'case')}: {counts}. {', '.join(findings)}."


def caveats(result: Result) -> list[str]:
    """What a reader would take the totals to mean, and they do not."""
    found = []
    if any(run.command == "probe" for run in result.runs):
        found.append(
            "A probed call is only compiled and assembled, or refused by both llc and the "
            "assembler. What it computes was not checked."
        )
    if result.unmodelled:
        found.append(
            f"Left out, with no model: {listing(result.unmodelled)}. "
            "Pass one as --gpu-arch to test it as far as possible."
        )
    if "llc" not in result.toolchain and result.oracles and {*result.oracles} <= {*_MODEL_CHECKS}:
        places = " and ".join(_MODEL_CHECKS[oracle] for oracle in result.oracles)
        found.append(
            f"No compiler was tested: this only ran the model's own instructions {places}."
        )
    return found


def extent(finding: Finding) -> str:
    return f"{some(len(finding.subjects), 'subject')} on {some(len(finding.targets), 'target')}"


def remark(finding: Finding, result: Result) -> str:
    """Why it is new, if that is not plain."""
    if finding.spread:
        return f"It is in the baseline, but has spread to {finding.spread}."
    is_flaky = finding in result.flaky and finding in result.new
    return "It did not recur when it was run again." if is_flaky else ""


def versions(finding: Finding) -> str:
    """As in: in 19.1.7, 21.1.8; not in 22.1.8."""
    parts = []
    for answer, words in ((True, "in"), (False, "not in"), (None, "cannot tell for")):
        if names := [name for name, has_it in finding.versions.items() if has_it is answer]:
            parts.append(f"{words} {', '.join(names)}")
    return "; ".join(parts)


def slug(id: str) -> str:
    """An id as the name of a file or an anchor. No two get the same."""
    if re.fullmatch(r"\w[-.\w]{0,199}", id, re.ASCII):
        return id
    digest = sha256(id.encode(errors="replace")).hexdigest()[:8]
    return f"{re.sub(r'[^a-zA-Z0-9]+', '-', id)[:100].strip('-')}_{digest}"


def printable(text: str) -> str:
    """With control characters spelled out: they drive terminals, and XML cannot hold them."""
    return _CONTROL.sub(lambda match: ascii(match[0])[1:-1], text)


def facts(diagnosis: Diagnosis) -> list[tuple[str, str]]:
    """The input and both values of wrong code, and the pass, each with its label."""
    first_pass, _, _, inputs, expected, actual = diagnosis
    rows = [("input" * (not i), line) for i, line in enumerate(inputs)]
    rows += [("expected", expected), ("actual", actual)] * bool(expected)
    return [*rows, ("pass", first_pass)] if first_pass else rows


def table(rows: Iterable[tuple[str, str]]) -> list[str]:
    return [f"{f'{label}:' * bool(label):<10}{text}" for label, text in rows]
