"""`gen` with arguments: from what a user types to short tests."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace

from difftest.errors import DifftestError
from difftest.model.case import Case
from difftest.model.catalog import families, select_families
from difftest.model.disputes import recorded_dispute
from difftest.model.lookup import resolve
from difftest.model.route import Language
from difftest.model.subjects import is_released, knows_target, require_expressible
from difftest.model.target import Backend, Target, TargetFlags, by_distance, select_targets
from difftest.render.named import NamedOps
from difftest.render.short import ShortTest, shares_a_file


def short_tests(
    arguments: Sequence[str],
    flags: TargetFlags,
    patterns: Sequence[str],
    language: Language | None,
    release: int,
    *,
    illegal: bool,
) -> Iterator[ShortTest]:
    """As few as can hold the arguments. `patterns` narrow the families that a name is sought in."""
    targets = select_targets(flags)
    own = {Backend.of(target) for target in targets}
    searched = sorted(select_families(patterns or ["all"]), key=lambda x: x.backend not in own)
    by_name: dict[tuple[Backend, Language], list[NamedOps]] = {}
    by_id: dict[object, list[Case]] = {}
    for text in dict.fromkeys(argument.strip().removeprefix("@") for argument in arguments):
        if text in families():
            raise DifftestError(f"{text} is a family; pass --family {text}, or name an intrinsic")
        if re.search("[:~/@]", text):
            case = _case(text, flags, language, release, illegal=illegal)
            key = (case.target, case.route) if shares_a_file(case, release) else case
            by_id.setdefault(key, []).append(case)
        else:
            default = Language.CLANG if text.startswith("__") else Language.LLVM
            named = NamedOps.named(text, searched, language or default, release)
            by_name.setdefault((named.backend, named.language), []).append(named)
    for chosen in by_name.values():
        yield ShortTest.of_ops(chosen, _usable(targets, chosen[0]), illegal=illegal)
    for cases in by_id.values():
        yield ShortTest.of_cases(list(dict.fromkeys(cases)), release, illegal=illegal)


def _usable(targets: Sequence[Target], named: NamedOps) -> list[Target]:
    own = [target for target in targets if Backend.of(target) is named.backend]
    if not own:
        nearest = named.nearest_with(targets[0])
        advice = f"try --gpu-arch {nearest.arch}" if nearest else "leave out the target"
        raise DifftestError(f"{named.name} is {named.backend}'s, not {targets[0].arch}'s; {advice}")
    if known := [x for x in own if knows_target(named.language, x, named.release)]:
        return known
    tool = "clang" if named.language is Language.CLANG else "llc"
    raise DifftestError(f"{tool} {named.release} has no {own[0]}; raise --llvm-version")


def _case(
    text: str, flags: TargetFlags, language: Language | None, release: int, *, illegal: bool
) -> Case:
    if language and "from=" not in text:
        own, *others = text.split("//")
        text = "//".join(f"{x}{',' if '/' in x else '/'}from={language}" for x in (own, *others))
    case = resolve(text, flags, release)
    entry = case.route.entry
    if language not in (None, entry):
        raise DifftestError(f"{case} is in {entry}, not {language}; leave out --format")
    require_expressible(case, release)
    if not is_released(case.op, entry, release) and not case.op.violations():
        NamedOps.of(str(case.op), [case.op], entry, release)  # It says which release has it.
    if not case.target.exists_in(release) and not entry.is_assembly:
        raise DifftestError(f"llc {release} has no {case.target}; raise --llvm-version")
    if dispute := recorded_dispute(case):
        raise DifftestError(f"{case} is disputed ({dispute.name}); see `difftest explain`")
    is_negative = not case.is_legal or case.op.warnings == (True,)
    if is_negative != illegal:
        moved = (replace(case, target=x) for x in by_distance(case.target) if x.exists_in(release))
        nearest = next((x.target for x in moved if x.is_legal != case.is_legal), None)
        if illegal:
            advice = f"the nearest target that lacks it is {nearest}" if nearest else ""
            raise DifftestError(f"{case} is legal; {advice or 'leave out --illegal'}")
        why = case.violations[0].message if case.violations else "llc warns of it"
        advice = f"the nearest target that has it is {nearest}, and " if nearest else ""
        raise DifftestError(f"{case} is illegal: {why}; {advice}--illegal tests the refusal")
    return case
