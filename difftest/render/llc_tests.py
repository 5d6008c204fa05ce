"""Lit tests that llc refuses a case. It stops at its first refusal, so each case has a run."""

from collections.abc import Sequence

from difftest.model.case import Case
from difftest.model.spelling import NEWEST_LLVM
from difftest.render.controls import control_of, with_advice
from difftest.render.diagnostics import FATAL, diagnostics_for
from difftest.render.lit import Lit
from difftest.render.source import function_name, source
from difftest.render.testfile import Header, any_of, slug, why_illegal


def are_refused(lit: Lit, header: Header, cases: Sequence[Case]) -> str:
    """A test that llc refuses each in the words that it has for it, or warns of it."""
    by_function: dict[tuple[str, str], list[Case]] = {}
    for case in cases:
        key = function_name(case, lit.release), any_of(_wordings(case, lit.release))
        by_function.setdefault(key, []).append(case)
    is_split = len(by_function) > 1
    commands, sections, seen = ["split-file %s %t"] * is_split, [], set()
    for (name, words), own in by_function.items():
        part = f"{name}-{slug(own[0].target)}.ll" if name in seen else f"{name}.ll"
        seen.add(name)
        path = f"%t/{part}" if is_split else "%s"
        commands += [command for case in own for command in _refusal(lit, case, path)]
        body = source(own[0], lit.release, [f"CHECK: {words}"])
        sections.append("\n".join([*[f";--- {part}"] * is_split, *map(why_illegal, own), body]))
    return lit.compose(header, cases[0].route.entry, commands, sections)


def should_be_refused(lit: Lit, header: Header, case: Case) -> str:
    """A test that passes once llc gives an illegal case an error, and does not break down."""
    if diagnostics_for(case, lit.release).listed_for_llc(case) and not case.route.gisel:
        return are_refused(lit, header, [case])
    commands, sections = control_of(
        case, lit.release, lambda control, path: lit.pipeline(control.target, control.route, path)
    )
    commands += _ends_either_way(lit, case, "%s")
    checks = ["CHECK-DAG: {{error:|[Cc]annot select}}", f"CHECK-DAG: {_place(case, lit.release)}"]
    body = f"{why_illegal(case)}\n{source(case, lit.release, checks)}"
    return lit.compose(with_advice(header), case.route.entry, commands, [body, *sections])


def _wordings(case: Case, release: int) -> list[str]:
    wordings = diagnostics_for(case, release).llc_from_now_on(case)
    assert wordings, f"no words are known for {case}"
    return wordings


def _refusal(lit: Lit, case: Case, path: str) -> list[str]:
    wordings = _wordings(case, lit.release)
    aborts = all(words.startswith(FATAL) for words in wordings)
    if not aborts and any(FATAL in words for words in wordings):  # `not` must be told which.
        return _ends_either_way(lit, case, path)
    expect = "" if case.is_legal else "not --crash " if aborts else "not "
    return [f"{_up_to_llc(lit, case, path, expect)} 2>&1 | FileCheck {path}"]


def _ends_either_way(lit: Lit, case: Case, path: str) -> list[str]:
    """llc may exit, or abort because it cannot select. Any other abort is a crash."""
    return [
        f"{_up_to_llc(lit, case, path)} > /dev/null 2> %t.log || true",
        f"grep -qi '{FATAL}Cannot select' %t.log || not grep -E 'LLVM ERROR|Stack dump' %t.log",
        f"FileCheck {path} < %t.log",
    ]


def _up_to_llc(lit: Lit, case: Case, path: str, expect: str = "") -> str:
    commands = lit.pipeline(case.target, case.route, path).split(" | ")
    llc = next(i for i, command in enumerate(commands) if command.startswith("llc "))
    return " | ".join([*commands[:llc], expect + commands[llc]])


def _place(case: Case, release: int) -> str:
    """llc has no line numbers. It names the function or the intrinsic, which it may upgrade."""
    later = (case.op.intrinsic(n) for n in range(release, NEWEST_LLVM + 1))
    names = dict.fromkeys(called.name for called in later if called)
    function = "{{[Ii]n function:?}} " + function_name(case, release)
    return any_of([function, *("{{[%@']}}" + name for name in names)])
