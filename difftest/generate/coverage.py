"""At the end of a run: did all that was selected get a verdict?

What the user named and could not be checked is an error. What only the default selected is a gap.
"""

from collections import Counter
from collections.abc import Iterator

from difftest.engine.findings import Tally
from difftest.engine.scope import Scope
from difftest.engine.setup import FRONT_ENDS, Setup
from difftest.model.catalog import select_with_programs
from difftest.model.function import CORPUS
from difftest.model.kernel import KernelOp
from difftest.model.op import Family, Op
from difftest.model.route import Language
from difftest.model.subjects import is_released
from difftest.model.target import Backend, Target, backends
from difftest.model.words import either, some
from difftest.oracles import Oracle
from difftest.oracles.judgement import Result

MAX_UNDECIDED = 0.05
"""The share of a family's cases that may be programs which an oracle cannot follow."""
FEW = 3
"""So many are no share worth speaking of, in a short run."""
NO_PROGRAMS = "they take --from llvm, the execute oracle, and an LLVM with its library or with opt"


def account(tally: Tally, scope: Scope, *, is_sample: bool, has_programs: bool) -> None:
    """A sample, such as a shard, may lack a family by chance. It answers for what it could hold."""
    setup, cases, checked = tally.setup, Counter[str](), Counter[str]()
    for (family, _), counts in tally.map.items():
        cases[family] += counts.total() - counts[Result.VOID]
        checked[family] += counts[Result.PASSED] + counts[Result.FAILED] + counts[Result.DISPUTED]

    def is_covered(family: Family) -> bool:
        if checked[family.name] or not is_sample:
            return bool(checked[family.name])
        return any(_is_possible(setup, scope, family, x) for x in scope.languages)

    errors = [*_broken_tools(setup, scope)]
    for pattern in scope.named_families:
        families, programs = select_with_programs([pattern])
        if programs and not families:
            if not any(checked[x] for x in programs) and not (is_sample and has_programs):
                errors.append(f"--family {pattern} could not be checked: {NO_PROGRAMS}")
            continue
        chosen = {x.backend for x in families} & {*map(Backend.of, scope.targets)}
        parts = [[x for x in families if x.backend is b] for b in backends() if b in chosen]
        for part in (part for part in parts or [families] if not any(map(is_covered, part))):
            errors.append(f"--family {pattern} could not be checked: {_why(setup, scope, part[0])}")
    for language in (x for x in scope.named_languages if x not in tally.languages):
        if not (is_sample and any(_is_possible(setup, scope, x, language) for x in scope.families)):
            reason = "no case of these families and targets got a verdict in that language"
            errors.append(f"--from {language} could not be checked: {reason}")
    for family, count in tally.undecided.items():
        if family == CORPUS and checked[family]:
            continue  # People's tests are full of undefined behaviour.
        if count > max(FEW, MAX_UNDECIDED * cases[family]):
            errors.append(
                f"the oracles cannot follow {count:,} of {cases[family]:,} {family} cases"
            )
    tally.errors |= Counter(errors)
    tally.gaps |= Counter(_left_out(setup, scope))
    if scope.programs and not has_programs and not setup.requested:
        tally.gaps[f"generated programs: {NO_PROGRAMS}"] = len(scope.programs)


def _is_possible(setup: Setup, scope: Scope, family: Family, language: Language) -> bool:
    if family not in scope.families or language not in scope.languages:
        return False
    if language not in family.backend.languages or _lacks_backend(setup, family.backend):
        return False
    release, only_executes = setup.release(language), all(x.executes for x in setup.oracles)
    return any(
        is_released(op, language, release) and (not only_executes or _can_execute(op))
        for op in scope.ops(family, language, release)
    )


def _can_execute(op: Op) -> bool:
    from difftest.machine.semantics import semantics  # Only now is NumPy needed.

    return isinstance(op, KernelOp) or semantics(op) is not None


def _why(setup: Setup, scope: Scope, family: Family) -> str:
    if family not in scope.families:
        return "these targets, languages and builtins leave it out"
    if _lacks_backend(setup, family.backend):
        return f"llc lacks the {family.backend} back end"
    if not any(scope.ops(family, x, setup.release(x)) for x in scope.languages):
        return f"this release has no way to write its ops in {either(scope.languages)}"
    return "these tools and oracles gave none of its cases a verdict"


def _lacks_backend(setup: Setup, backend: Backend) -> bool:
    llc = setup.toolchain.llc
    return llc is not None and not any(map(llc.supports, backend.targets))


def _broken_tools(setup: Setup, scope: Scope) -> Iterator[str]:
    tools = setup.toolchain
    wants_assembler = Oracle.ASSEMBLE in (setup.requested or Oracle)
    missing = {x.assembler for x in scope.backends if wants_assembler and not tools.assembler(x)}
    yield from (problem for name, problem in tools.unusable if name in missing)
    if llc := tools.llc:
        lost: list[Target] = [
            target
            for target in scope.targets
            if llc.should_have(target)
            and not (llc.supports(target) or _lacks_backend(setup, Backend.of(target)))
        ]
        if lost:
            yield f"llc {llc.version} lacks {some(len(lost), 'target')} of its release: {lost[0]}"


def _left_out(setup: Setup, scope: Scope) -> Iterator[str]:
    """Each reason, once for each family that it holds for."""
    tools, problems = setup.toolchain, dict(setup.toolchain.unusable)
    lacking = {backend for backend in scope.backends if _lacks_backend(setup, backend)}
    names = ", ".join(family.name for family in scope.families if family.backend in lacking)
    for family in scope.families:
        if family.backend in lacking:
            yield f"families of {family.backend}, a back end that llc lacks: {names}"
            continue
        if not tools.assembler(family.backend) and not setup.requested:
            yield f"families of {family.backend} in an assembler: there is none that works"
        if problem := problems.get("llc"):
            yield f"families on another llc: {problem}"
        for language, name in FRONT_ENDS.items():
            if language in family.backend.languages and not (
                scope.named_languages or name in tools.tools
            ):
                yield f"families from {language}: {problems.get(name, f'no {name} is beside llc')}"
