"""The golden suite: a sample of each family that is small enough to review."""

from collections import Counter
from collections.abc import Hashable, Iterable, Iterator, Sequence
from dataclasses import replace
from functools import cache, partial
from itertools import pairwise, product

from difftest.known import modelled_faults
from difftest.known.record import Releases
from difftest.model.availability import TARGET_RULES, Need, meets
from difftest.model.case import Case, Program
from difftest.model.catalog import families
from difftest.model.disputes import recorded_dispute
from difftest.model.faults import Stage
from difftest.model.kernel import KernelOp
from difftest.model.op import Family, Op
from difftest.model.route import Language, Route, Via
from difftest.model.sampling import covering
from difftest.model.spelling import DEFAULT_LLVM, NEWEST_LLVM
from difftest.model.subjects import arguments, expressible_ops, is_released, knows_target, results
from difftest.model.target import Backend, Target
from difftest.model.variants import TWIN_OFFSET, Variant, offered, refused
from difftest.render import mlir_tests
from difftest.render.diagnostics import diagnostics_for
from difftest.render.lit import Lit, lit_for
from difftest.render.source import function_name
from difftest.render.testfile import CONFIG, MARK, Header, config, slug

ORIGIN = "To regenerate: difftest golden"
INDEX = "INDEX.md"
_KNOWN = "known-faults"
_RELEASES = range(DEFAULT_LLVM, NEWEST_LLVM + 1)
"""What the default release lacks is sampled from the first that has it."""
_MAX_REGISTERS = 40
"""An op with more is too long to review."""


def golden_files() -> dict[str, str]:
    """The suite's files by path."""
    files = {CONFIG: config(DEFAULT_LLVM)}
    for family, release in product(families().values(), _RELEASES):
        if not _can_run(family, release):
            continue
        suffix = f"-llvm{release}" if release > DEFAULT_LLVM else ""
        folder = f"{family.backend.folder}/{family.name}{suffix}"
        files |= {f"{folder}/{name}": text for name, text in _tests(family, release)}
    for fault in (x for x in modelled_faults() if not isinstance(x.case.op, KernelOp)):
        release = max(fault.releases.first, DEFAULT_LLVM)
        is_shown = fault.affects(fault.case, release) and _can_run(fault.case.op.family, release)
        if is_shown and fault.stage is not Stage.ASSEMBLER and not fault.needs_assertions:
            language = fault.case.route.entry
            xfail = _xfail(fault.releases)
            header = replace(_header(language, release), notes=[fault.summary], xfail=xfail)
            header = header.requiring(*fault.requires)
            path = f"{fault.case.op.backend.folder}/{_KNOWN}/{fault.name}{fault.suffix}"
            files[path] = lit_for(fault.case.op.backend, release).shows(header, fault)
    return files | {INDEX: _index(files)}


def _index(files: Iterable[str]) -> str:
    counts = Counter("/".join(path.split("/")[:2]) for path in files if "/" in path)
    lines = [f"<!-- {MARK} {ORIGIN} -->", "", "# Golden tests", ""]
    lines += ["Each folder is a sample of one family. Run any of them with `lit`.", ""]
    lines += ["| folder | tests | subject |", "| --- | --- | --- |"]
    for folder, count in sorted(counts.items()):
        name, _, release = folder.partition("/")[2].partition("-llvm")
        subject = (
            "Confirmed faults, expected to fail." if name == _KNOWN else families()[name].summary
        )
        later = f" What LLVM {release} adds." if release else ""
        lines.append(f"| [{folder}]({folder}) | {count} | {subject}{later} |")
    return "\n".join(lines) + "\n"


def _xfail(releases: Releases) -> str:
    """lit's condition for these releases. The feature `llvm-N` means N or later."""
    gaps = ((a.stop, b.start) for a, b in pairwise(releases.seen) if b.start > DEFAULT_LLVM)
    terms = [f"(!llvm-{fixed} || llvm-{back})" for fixed, back in gaps]
    return " && ".join(terms + [f"!llvm-{releases.fixed}"] * bool(releases.fixed)) or "*"


def _can_run(family: Family, release: int) -> bool:
    return release == DEFAULT_LLVM or Lit.of(family.backend).has_snapshot


def _tests(family: Family, release: int) -> Iterator[tuple[str, str]]:
    yield from _compiler_tests(family, Language.LLVM, release)
    if Language.CLANG in family.backend.languages:
        yield from _compiler_tests(family, Language.CLANG, release)
    if release in (DEFAULT_LLVM, NEWEST_LLVM):
        yield from _mlir_tests(family, release)


def _compiler_tests(family: Family, language: Language, release: int) -> Iterator[tuple[str, str]]:
    header, suffix = _header(language, release), family.backend.suffix(language)
    route = Route(language) if language is Language.CLANG else None
    lit = lit_for(family.backend, release)
    legal, illegal = _sample(family, language, release)
    for target in dict.fromkeys(case.target for case in legal):
        cases = [case for case in legal if case.target == target]
        if lit.has_twin(cases[0].op, language):
            cases.insert(1, replace(cases[0], program=Program(cases[0].op, TWIN_OFFSET)))
        yield f"{slug(target)}{suffix}", lit.compiles(header, cases, target, route)
    for case in illegal:
        name = (
            function_name(case, release)
            .removeprefix("test_")
            .removeprefix(family.backend.intrinsic_prefix.replace(".", "_"))
        )
        yield f"invalid/{name}-{slug(case.target)}{suffix}", lit.are_refused(header, [case])


def _mlir_tests(family: Family, release: int) -> Iterator[tuple[str, str]]:
    header = _header(Language.MLIR, release)
    legal, _ = _sample(family, Language.MLIR, release)
    cases = [
        _in_mlir(variant, case.target) for case in legal for variant in offered(case.op, release)
    ]
    cases = [case for case in cases if _is_settled(case, release)]
    if direct := [case for case in cases if case.route.via is Via.TRANSLATE]:
        yield "ops.mlir", mlir_tests.translates(header, direct, release)
    inline = [case for case in cases if case.route.via is Via.CONVERT]
    for target in dict.fromkeys(case.target for case in inline):
        part = [case for case in inline if case.target == target]
        text = lit_for(family.backend, release).compiles(header, part, target, part[0].route)
        yield f"inline-{slug(target)}.mlir", text
    ops = _new_ops(family, Language.MLIR, release)
    malformed = (_in_mlir(variant, _home(variant[0].op)) for variant in refused(ops, release))
    by_rule: dict[str, Case] = {}
    for case in (case for case in malformed if _is_settled(case, release)):
        by_rule.setdefault(case.program.violations[0].rule, case)
    if by_rule:
        yield "ops-invalid.mlir", mlir_tests.are_diagnosed(header, [*by_rule.values()], release)


def _in_mlir(variant: Variant, target: Target) -> Case:
    return Case(variant[0], target, Route(Language.MLIR, via=variant[1]))


def _home(op: Op) -> Target:
    """A target on which nothing is wrong with it but its form, if there is one."""
    targets = op.backend.targets
    return next((target for target in targets if meets(target, op.needs())), targets[0])


def _new_ops(family: Family, language: Language, release: int) -> list[Op]:
    """Those that no test for an earlier release covers; in MLIR also the first, for its syntax."""
    ops = [
        x for x in expressible_ops(family, language, release) if is_released(x, language, release)
    ]
    if release == DEFAULT_LLVM:
        return ops
    kept, before = (1, DEFAULT_LLVM) if language is Language.MLIR else (0, release - 1)
    return ops[:kept] + [op for op in ops[kept:] if not is_released(op, language, before)]


def _header(language: Language, release: int) -> Header:
    """MLIR's syntax changes from one release to the next, where LLVM upgrades old IR."""
    tools = ["mlir-translate", f"!llvm-{release + 1}"] if language is Language.MLIR else []
    tools += ["clang"] if language is Language.CLANG else []
    return Header(ORIGIN, requires=[f"llvm-{release}", *tools])


def _sample(family: Family, language: Language, release: int) -> tuple[list[Case], list[Case]]:
    """Legal cases that show each value of each axis and each requirement, on its oldest target;
    and negative ones that break each rule, just miss each set of targets, or draw a warning.
    """
    ops = _new_ops(family, language, release)
    is_settled = partial(_is_settled, release=release)
    legal: dict[Op, Case] = {}
    negative: dict[object, Case] = {}
    quiet = (op for op in ops if not op.violations() and op.warnings == (False,))
    short = (op for op in quiet if len(op.signature().slots) <= _MAX_REGISTERS)
    telling = (op for op in short if not _is_always_faulty(op, release))
    for op in covering(telling, lambda op: _features(op, language)):
        cases = _edge_cases(op, language, release)
        fitting = (case for case in cases if case.is_legal and _shows_all(case))
        if oldest := next(filter(is_settled, fitting), None):
            legal[op] = oldest
            for case in reversed(cases[: cases.index(oldest)]):
                rules = [violation.rule for violation in case.violations]
                key = (*rules, op.needs()[-1])
                is_near = len(rules) == 1 and rules[0] in TARGET_RULES
                if is_near and key not in negative and is_settled(case):
                    negative[key] = case
    for op in ops if language is not Language.MLIR else ():
        reasons = [violation.rule for violation in op.violations()]
        if (reasons or op.warnings == (True,)) and (*reasons,) not in negative:
            fitting = (c for c in _edge_cases(op, language, release) if meets(c.target, op.needs()))
            if oldest := next(filter(is_settled, fitting), None):
                negative[(*reasons,)] = oldest
    # An early op is not needed if later ones have all its features, and one has its targets.
    needed = {*covering(reversed(legal), lambda op: {*_features(op, language), op.needs()})}
    return [case for op, case in legal.items() if op in needed], list(negative.values())


def _features(op: Op, language: Language) -> set[Hashable]:
    """What MLIR makes of an op does not depend on the target."""
    return {*vars(op).items(), *(() if language is Language.MLIR else op.requirements())}


def _shows_all(case: Case) -> bool:
    """An annotated op is legal anywhere, but more telling where its metadata has an effect."""
    return meets(case.target, case.op.thresholds())


def _is_always_faulty(op: Op, release: int) -> bool:
    """If an access is miscompiled even on the newest target, another must show its features."""
    if op != op.control():
        return False
    return not _is_settled(Case(Program(op), _edges(op.needs(), op.backend, release)[-1]), release)


def _edge_cases(op: Op, language: Language, release: int) -> list[Case]:
    targets = _edges(op.needs(), op.backend, release)
    return [
        Case(Program(op), x, Route(language)) for x in targets if knows_target(language, x, release)
    ]


def _is_settled(case: Case, release: int) -> bool:
    """Whether the model, ptxas and the releases that will run the test all agree on it."""
    op, target = case.op, case.target
    if op.violations(target) and op.is_ungated(target, case.route.entry):
        return False
    is_refused = case.program.violations if case.route.entry is Language.MLIR else case.violations
    if is_refused and not diagnostics_for(case, release).has_words_for(case):
        return False
    later = range(release, NEWEST_LLVM + 1)
    if case.route.entry is Language.LLVM and any(_is_retyped(op, release, n) for n in later):
        return False
    return not recorded_dispute(case) and not any(
        lit_for(op.backend, n).fault_of_test(case) for n in later
    )


def _is_retyped(op: Op, release: int, later: int) -> bool:
    """Whether a value of its call has become a vector. LLVM does not upgrade such a call."""
    old, new = op.intrinsic(release), op.intrinsic(later)
    if not (old and new and old.mangled == new.mangled):
        return False
    before, after = (
        [value.type.llvm.startswith("<") for value in (*results(op, x), *arguments(op, x))]
        for x in (old, new)
    )
    return len(before) == len(after) and before != after


@cache
def _edges(needs: tuple[Need, ...], backend: Backend, release: int) -> Sequence[Target]:
    return lit_for(backend, release).edges(needs)
