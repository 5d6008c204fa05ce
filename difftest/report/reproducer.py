"""A finding as a lit test, which also says which case it holds."""

import re
from collections.abc import Sequence
from pathlib import Path

from difftest.engine.findings import Finding, describe
from difftest.engine.setup import Setup
from difftest.errors import DifftestError
from difftest.files import MIB, read_text
from difftest.known import fault_named
from difftest.known.record import KnownFault, ModelledFault
from difftest.model.case import Case
from difftest.model.faults import Kind, Stage
from difftest.model.function import FUNCTION_SCHEME, GROUP, FunctionCase
from difftest.model.kernel import KernelOp
from difftest.model.probe import AnyCase, Probe, parse_id
from difftest.model.route import Language
from difftest.model.spelling import DEFAULT_LLVM, NEWEST_LLVM, OLDEST_LLVM
from difftest.model.subjects import is_expressible
from difftest.model.target import Backend
from difftest.oracles.evidence import Complaint, Diagnosis
from difftest.probe import frame
from difftest.probe.dialect import effects
from difftest.probe.dialect.judge import source_of
from difftest.probe.dialect.survey import passes_of
from difftest.probe.dialect.verdicts import NO_TARGET
from difftest.render import mlir_tests
from difftest.render.lit import REPLAY, Lit, for_replay, lit_for
from difftest.render.source import source
from difftest.render.testfile import Header, comment_lines
from difftest.report import phrases
from difftest.report.sources import citation

ORIGIN = "Reproducer, format 1, of {}"
_MAX_LINE = 2**16


def file_name(id: str, case: AnyCase) -> str:
    return id + (case.suffix if isinstance(case, Case) else case.route.entry.suffix)


def for_finding(setup: Setup, finding: Finding) -> str:
    case, complaint, tools = finding.case, finding.complaint, setup.toolchain.tools
    seen = f"Seen with {', '.join(f'{name} {tool.version}' for name, tool in tools.items())}."
    notes = [describe(setup, case, complaint), seen]
    if isinstance(case, FunctionCase):
        return for_function(case, complaint, finding.diagnosis, notes)
    notes[1:1] = phrases.table(phrases.facts(finding.diagnosis))
    backend, wrong = Backend.of(case.target), finding.complaint.code
    assembler = setup.toolchain.assembler(backend)
    arch = assembler.arch_for(case.target) if assembler else None
    lit = lit_for(backend, setup.release(case.route.entry), arch)
    if isinstance(case, Probe):
        header = _header(case, complaint, notes_on(finding.known) if finding.known else notes)
        if case.route.entry is Language.MLIR:
            return _for_op(lit, header, case, complaint, source_of(setup.toolchain, case.call))
        assert setup.catalog is not None
        function = frame.function(setup.catalog[case.call.name], case.call)
        return _for_probe(lit, header, case, complaint, function)
    if len(case.module) > 1:
        notes.append("It takes all of these functions; none shows it alone.")
        return lit.reproduces_in_module(_header(case, complaint, notes), case, wrong)
    header, known = _header(case, complaint, notes), finding.known
    if isinstance(case.op, KernelOp):
        return lit.of_kernel(header, case)
    if isinstance(known, ModelledFault) and known.checks and known.case == case:
        return lit.shows(header, known)
    if wrong and (complaint.kind is Kind.BAD_OUTPUT or not lit.traces(case)):
        return lit.needs_replay(header, case)
    return lit.reproduces(header, case)


def for_function(
    case: FunctionCase, complaint: Complaint, diagnosis: Diagnosis, notes: Sequence[str]
) -> str:
    """The last of the notes says where it was seen, and the facts come before that."""
    head, _, module = case.text.partition("\n\n")
    run, *rounds = head.split("\n")
    notes = [*notes[:-1], *phrases.table(phrases.facts(diagnosis)), notes[-1]]
    header, commands = _header(case, complaint, notes), [run.removeprefix("; RUN: ")]
    lit = lit_for(Backend.of(case.target), DEFAULT_LLVM)
    if complaint.kind is Kind.WRONG_CODE:
        header, commands = for_replay(header), [f"{commands[0]} > /dev/null", REPLAY]
    elif "machine verifier" in complaint.detail:
        commands = [f"{commands[0]} -verify-machineinstrs > /dev/null"]
    elif complaint.stage is Stage.ASSEMBLER or complaint.detail.startswith(lit.backend.assembler):
        requires, assembler = lit.assembles(case.target)
        header, commands = header.requiring(*requires), [f"{commands[0]} | {assembler}"]
    else:
        commands = [f"{commands[0]} > /dev/null"]
    sections = [*filter(None, ["\n".join(rounds)]), module.strip()]
    return phrases.printable(lit.compose(header, Language.LLVM, commands, sections))


def _for_probe(lit: Lit, header: Header, probe: Probe, complaint: Complaint, function: str) -> str:
    """It passes once the fault is fixed in any sound way: by a refusal, or by other code."""
    llc, requires, checks = lit.pipeline(probe.target, probe.route), [], []
    if complaint.kind is Kind.DIVERGENCE:
        requires, command = ["opt"], "opt -S < %s | FileCheck %s"
        checks = ["; CHECK: Function Attrs: convergent", "; CHECK-NEXT: declare"]
    elif complaint.code:
        return lit.compose(for_replay(header), Language.LLVM, [f"{llc} > %t", REPLAY], [function])
    elif complaint.wanted:
        command, checks = f"{llc} | FileCheck %s", [f"; CHECK: {complaint.wanted}"]
    elif complaint.kind in (Kind.CRASH, Kind.TIMEOUT) and complaint.stage is Stage.LLC:
        command = f"{llc} > %t 2>&1 || grep -q 'LLVM ERROR' %t || not grep -q 'Stack dump' %t"
    else:
        requires, assembler = lit.assembles(probe.target)
        command = f"not {llc} > %t || not --crash {llc} > %t || {assembler} < %t"
    header = header.requiring(*requires)
    return lit.compose(header, Language.LLVM, [command], ["\n".join([*checks, function])])


def _for_op(lit: Lit, header: Header, probe: Probe, complaint: Complaint, function: str) -> str:
    """Likewise for an op of MLIR."""
    call, checks = probe.call, []
    lowering = mlir_tests.through(passes_of(call), "%s")
    refusal = f"not {lowering} 2>&1 | grep -q 'error: '"
    if call.usage and complaint.wanted:
        commands, checks = (
            [f"{lowering} | FileCheck %s"],
            effects.checks(call.usage, complaint.wanted),
        )
    elif complaint.code:
        header, commands = for_replay(header), [f"{lowering} > /dev/null || {refusal}", REPLAY]
    elif complaint.cause.endswith(NO_TARGET):
        requires, assembler = lit.assembles(probe.target)
        header = header.requiring(*requires)
        commands = [f"{refusal} || {lit.pipeline(probe.target, probe.route)} | {assembler}"]
    else:
        commands = [f"{lowering} > /dev/null || {refusal}"]
    section = "\n".join([*(f"// {check}" for check in checks), function])
    return lit.compose(header, Language.MLIR, commands, [section])


def notes_on(fault: KnownFault) -> list[str]:
    return [fault.summary, fault.evidence, f"Seen in {fault.releases}."]


def with_notes_on(fault: KnownFault, text: str) -> str:
    """A reproducer that came from a run, with its record's words in place of the finding's."""
    mark = text.partition(" ")[0]
    *story, seen = (
        "".join(f"{mark} {line}\n" for line in comment_lines(note)) for note in notes_on(fault)
    )
    text = re.sub(rf"(?m)^{mark} Seen (in|with) .*\n", lambda _: seen, text, count=1)
    facts = rf"{mark} (input|expected|pass): |{mark} Seen in "
    return re.sub(rf"(?s)(?<=\n{mark}\n).*?(?={facts})", lambda _: "".join(story), text, count=1)


def for_known_fault(fault: ModelledFault) -> str:
    release = DEFAULT_LLVM
    if release not in fault.releases:
        release = min(
            (n for x in fault.releases.seen for n in x), key=lambda n: abs(n - DEFAULT_LLVM)
        )
    header = _header(fault.case, fault, notes_on(fault)).requiring(*_requirements(fault, release))
    return lit_for(fault.case.op.backend, release).shows(header, fault)


def _requirements(fault: ModelledFault, release: int) -> list[str]:
    """The releases that read the case as `release` spells it. LLVM upgrades old IR; MLIR not."""
    case = fault.case
    text = source(case, release)
    earlier = range(max(fault.releases.first, OLDEST_LLVM), release)
    needs = [f"llvm-{n + 1}" for n in earlier if source(case, n) != text][-1:]
    if case.route.entry is Language.MLIR:
        # The syntax of a release that was never at hand is not known, and is taken to be the next.
        later = sorted({*range(release + 1, DEFAULT_LLVM + 1), NEWEST_LLVM})
        changed = [
            n
            for n in later
            if not is_expressible(case.op, Language.MLIR, n) or source(case, n) != text
        ]
        # Without a snapshot that can run it, it is known only up to the default.
        if isinstance(case.op, KernelOp) or not Lit.of(case.op.backend).has_snapshot:
            changed.append(NEWEST_LLVM)
        needs += [f"!llvm-{min(n, DEFAULT_LLVM + 1)}" for n in changed[:1]]
    else:  # An intrinsic that is upgraded to ordinary IR may become other instructions.
        later = [*range(release + 1, NEWEST_LLVM + 1)]
        needs += [f"!llvm-{n}" for n in later if not is_expressible(case.op, case.route.entry, n)][
            :1
        ]
    return needs + fault.requires


def _header(case: AnyCase, fault: Complaint | KnownFault, notes: Sequence[str]) -> Header:
    source = citation(case, fault.kind)
    ending = f"See {source}. " * bool(source) + "This test fails until the fault is fixed."
    symptom = f"Symptom: {fault.kind} in {fault.stage}."
    tools = ["clang"] * (isinstance(case, Case) and case.route.entry is Language.CLANG)
    return Header(ORIGIN.format(case), [symptom, "", *notes, ending], requires=tools)


def read_case(path: Path) -> AnyCase:
    if not (id := read_id(path)).startswith(FUNCTION_SCHEME):
        return parse_id(id)
    from difftest.validation.commands import from_run_lines

    text = read_text(path, MIB).replace("\r\n", "\n")
    for command in from_run_lines(text, ""):
        if target := command.backend.target_for(command.cpu, command.features):
            module = re.sub(r"(?m)^;.*\n", "", text).lstrip()
            head = [f"; RUN: {command.run_line}", *re.findall(r"(?m)^; ROUND: .*", text)]
            text = "\n".join([*head, "", module])
            return FunctionCase(GROUP, target, text, id.removeprefix(FUNCTION_SCHEME))
    raise DifftestError(f"{path} has no RUN line for a known target; pass it to `difftest verify`")


def read_symptom(path: Path) -> tuple[str, str]:
    """The kind of its fault, and the stage. An older reproducer has only the kind, in its name."""
    if stated := re.search(r"Symptom: ([-a-z]+) in ([a-z]+)\.", _head(path)):
        return stated[1], stated[2]
    known = fault_named(path.stem)
    return next(
        (kind for kind in Kind if f"-{kind}-" in path.stem), known.kind if known else ""
    ), ""


def _head(path: Path) -> str:
    try:
        with path.open(encoding="utf-8-sig", errors="replace") as file:
            return file.read(_MAX_LINE)
    except OSError as error:
        raise DifftestError(f"cannot read {path} ({error.strerror}); pass a case id") from error


def read_id(path: Path) -> str:
    match = re.search(r"Reproducer, format (\d+), of (\S+)", _head(path))
    if not match:
        raise DifftestError(f"{path} is not a reproducer of difftest's; pass a case id")
    if match[1] != "1":
        raise DifftestError(f"{path} has format {match[1]}, and this reads 1; upgrade difftest")
    return match[2]
