"""JUnit XML. Only a new finding fails; what is known, flaky or unchecked is skipped."""

from xml.etree.ElementTree import Element, SubElement, indent, tostring

from difftest.report import phrases
from difftest.report.result import COUNTED, Counts, Finding, Result


def render(result: Result, *, is_merged: bool = False) -> str:
    """Only of a merged result is it an error that it lacks shards."""
    suite = Element("testsuite", name="difftest")
    properties = SubElement(suite, "properties")
    facts = {name: str(tool) for name, tool in result.toolchain.items()}
    for name, value in (
        facts | ({} if result.seed is None else {"seed": str(result.seed)})
    ).items():
        _add(properties, "property", name=name, value=value)

    def test(group: str, name: str) -> Element:
        return _add(suite, "testcase", classname=f"difftest.{group}", name=name)

    for finding in result.new:
        failure = {"type": finding.kind, "message": finding.summary}
        _add(test("findings", finding.id), "failure", _details(finding), **failure)
    for status, findings in (("known", result.known), ("flaky", result.harmless)):
        for finding in findings:
            message = f"{status}: {finding.reason or finding.summary}"
            _add(test("findings", finding.id), "skipped", _details(finding), message=message)
    for fix in result.fixed:
        _add(test("findings", fix.id), "system-out", f"fixed: {', '.join(fix.cases)}")
    for family, row in result.map.items():
        counts = sum(row.values(), Counts())
        text = ", ".join(f"{getattr(counts, name):,} {name}" for name in COUNTED)
        if counts.checked:
            _add(test("families", family), "system-out", text)
        else:
            _add(test("families", family), "skipped", message=text)
    for reason, count in result.gaps.items():
        _add(test("unchecked", reason), "skipped", message=f"{count:,} not checked")
    whole = test("run", "completed")
    if problems := result.problems(is_merged=is_merged):
        _add(whole, "error", message="; ".join(problems))
    elif not result.checked:
        _add(whole, "error", message="nothing could be checked")
    _add(whole, "system-out", "\n".join([phrases.totals(result), *result.omissions]))

    root = Element("testsuites")
    root.append(suite)
    tags = {"tests": "testcase", "failures": "failure", "errors": "error", "skipped": "skipped"}
    suite.attrib |= {name: str(len([*suite.iter(tag)])) for name, tag in tags.items()}
    # Jenkins's schema, junit-10.xsd, counts the skipped ones only by suite.
    root.attrib |= {name: suite.attrib[name] for name in tags if name != "skipped"}
    indent(root)
    return f'<?xml version="1.0" encoding="UTF-8"?>\n{tostring(root, encoding="unicode")}\n'


def _add(parent: Element, tag: str, text: str = "", **attributes: str) -> Element:
    element = SubElement(parent, tag, {k: phrases.printable(v) for k, v in attributes.items()})
    element.text = phrases.printable(text)
    return element


def _details(finding: Finding) -> str:
    rows = {
        "case": finding.case,
        "extent": phrases.extent(finding),
        "pass": finding.pass_,
        "spread": finding.spread,
        "LLVM": phrases.versions(finding),
        "repro": finding.repro,
        "link": finding.link,
    }
    return "\n".join([finding.summary, *(f"{key}: {text}" for key, text in rows.items() if text)])
