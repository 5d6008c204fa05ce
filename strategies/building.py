"""Strategies built by construction: each choice is made among those that can still succeed."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from enum import Enum, auto
from functools import cache
from itertools import islice
from typing import NamedTuple, TypeVar

from hypothesis import strategies as st

from difftest.errors import DifftestError, unknown
from difftest.model.availability import ARCH_RULE, PTX_RULE, TARGET_RULES, Need
from difftest.model.case import OFFSETS, SEEDS, Case, Program
from difftest.model.op import Family, Op
from difftest.model.route import Language, Route, Via
from difftest.model.subjects import builtin_flaws, followers, is_inline, is_released
from difftest.model.target import Backend, Target
from difftest.model.variants import Variant, flawed, malformed, offered, well_formed
from difftest.strategies.contexts import contexts, has_contexts

T = TypeVar("T")
Rules = frozenset[str]
"""The names of the rules that a case breaks."""
Path = tuple[object, ...]
"""A family, and the ranks of the values on its first axes."""
TargetChooser = Callable[[Sequence[Target]], st.SearchStrategy[Target]]

_ALIGNMENT = 32
_NEAR_OFFSETS = st.integers(-8, 8).map(lambda step: step * _ALIGNMENT)
_OFFSETS = st.one_of(
    _NEAR_OFFSETS,
    # On either side of what an instruction's displacement can hold.
    st.sampled_from([sign * 2**31 + step for sign in (1, -1) for step in (-_ALIGNMENT, 0)]),
    st.integers(OFFSETS[0] // _ALIGNMENT, OFFSETS[-1] // _ALIGNMENT).map(lambda n: n * _ALIGNMENT),
)
_SEEDS = st.integers(SEEDS[0], SEEDS[-1])
_OPT_LEVELS = st.sampled_from([Route().opt, 0, 1, 3])


def pick(options: Sequence[T]) -> st.SearchStrategy[T]:
    """Like `sampled_from`, but it draws even from one option.

    Hypothesis takes fewer draws for simpler, and would shrink towards whatever is unique.
    """
    return _index(len(options)).map(options.__getitem__)


@cache
def _index(length: int) -> st.SearchStrategy[int]:
    return st.integers(0, length - 1)


def among(strategies: Sequence[st.SearchStrategy[T]]) -> st.SearchStrategy[T]:
    """Like `one_of`, but nesting it does not flatten the odds."""
    return pick(strategies).flatmap(lambda strategy: strategy)


def op_among(ops: Iterable[Op]) -> st.SearchStrategy[Op]:
    """Choose a family, then one axis after another, so that each can shrink on its own.

    It also keeps a shape with fifty pairs of types from crowding out one with a single pair.
    """
    return _walk(_Tree(tuple(ops)))


class _Tree:
    """Opaque, like `_Pool`: to shrink, Hypothesis prints all it can of a strategy's arguments."""

    def __init__(self, ops: Sequence[Op]) -> None:
        depth = 1 + max(len(op.family.axes) for op in ops)
        paths = {op: (op.family, *op.family.rank(op), *[0] * depth) for op in ops}
        branches: dict[Path, dict[object, None]] = {}
        for path in paths.values():
            for level in range(depth):
                branches.setdefault(path[:level], {})[path[level]] = None
        self.steps = {prefix: list(choices) for prefix, choices in branches.items()}
        self.leaves = {path[:depth]: op for op, path in paths.items()}


@st.composite
def _walk(draw: st.DrawFn, tree: _Tree) -> Op:
    path: Path = ()
    while steps := tree.steps.get(path):
        path += (steps[draw(_index(len(steps)))],)
    return tree.leaves[path]


def check_rule(families: Sequence[Family], name: str, *, with_targets: bool) -> None:
    names = [rule.name for family in families for rule in family.rules]
    if name in TARGET_RULES and not with_targets:
        raise DifftestError(f"only a case can break the rule {name}; use cases()")
    if name not in (*names, *TARGET_RULES):
        raise unknown("rule", name, [*names, *TARGET_RULES])


class Contexts(Enum):
    """How many of the cases have a context."""

    SOME = auto()
    ALWAYS = auto()


class _Option(NamedTuple):
    languages: Sequence[tuple[Language, int]]
    targets: st.SearchStrategy[Target]


class _Pool:
    def __init__(self, options: Mapping[Op, _Option]) -> None:
        self.options = options
        self.ops = op_among(options)


def build_cases(
    families: Sequence[Family],
    targets: Sequence[Target],
    releases: Mapping[Language, int],
    *,
    legal: bool | None,
    breaking: str | None = None,
    admit: Callable[[Op], bool] = lambda op: True,
    with_contexts: Contexts | None = None,
    choose_target: TargetChooser = pick,
) -> st.SearchStrategy[Case]:
    """Cases in each of the languages of `releases`, using only what that release has."""
    by_needs: dict[tuple[Need, ...], dict[Rules, st.SearchStrategy[Target]]] = {}
    pools: dict[Rules, dict[Op, _Option]] = {}
    for family in families:
        if breaking and breaking not in TARGET_RULES:
            ops = family.near_misses if any(x.name == breaking for x in family.rules) else ()
        else:
            ops = family.ops + (() if legal else family.near_misses)
        for op in filter(admit, ops):
            languages = tuple(
                (language, llvm)
                for language, llvm in releases.items()
                if is_released(op, language, llvm)
            )
            if not languages:
                continue
            if op.needs() not in by_needs:
                by_needs[op.needs()] = _targets_by_rules(op, targets, choose_target)
            own = frozenset(violation.rule for violation in op.violations())
            for rules, strategy in by_needs[op.needs()].items():
                if not (own and rules):
                    pools.setdefault(own | rules, {})[op] = _Option(languages, strategy)

    # Cases that break two rules at once are drawn only where nothing breaks just one.
    both = frozenset([ARCH_RULE, PTX_RULE])
    near = [rules for rules in pools if len(rules) == 1 and breaking in (None, *rules)]
    illegal = sorted(near, key=lambda r: (not r <= {*TARGET_RULES}, sorted(r)))
    if not near and not breaking and both in pools:
        illegal = [both]
    sides = [[rules for rules in pools if not rules]] if legal is not False else []
    sides += [illegal] if not legal else []
    strategies = [
        among([_case(_Pool(pools[rules]), legal is None) for rules in side])
        for side in sides
        if side
    ]
    if with_contexts and legal is not False and Language.LLVM in releases and sides[0]:
        pool = pools[frozenset()]
        if (programs := _programs(pool, families, releases[Language.LLVM])) is not None:
            others = [] if with_contexts is Contexts.ALWAYS else strategies
            strategies = [*others, programs, programs]
    if not strategies:
        advice = "widen one"
        if breaking and breaking not in TARGET_RULES and Language.PTX not in releases:
            advice = f"few intrinsics can break {breaking}, so try language='ptx'"
        raise DifftestError(f"no case fits these families, targets and languages; {advice}")
    return among(strategies)


def _targets_by_rules(
    op: Op, targets: Sequence[Target], choose: TargetChooser
) -> dict[Rules, st.SearchStrategy[Target]]:
    """The targets by which of the op's requirements they miss. Half are on the frontier."""
    groups: dict[Rules, list[Target]] = {}
    for target in (target for target in targets if Backend.of(target) is op.backend):
        rules = frozenset(v.rule for v in op.violations(target) if v.rule in TARGET_RULES)
        groups.setdefault(rules, []).append(target)
    on_frontier = op.backend.frontier(op.needs())
    strategies = {}
    for rules, group in groups.items():
        close = [target for target in group if target in on_frontier]
        # One list, oldest first, shrinks better than a choice between two.
        weighted = group + close * (len(group) // max(1, len(close)) - 1)
        strategies[rules] = choose(weighted)
    return strategies


def _programs(
    pool: Mapping[Op, _Option], families: Sequence[Family], llvm: int
) -> st.SearchStrategy[Case] | None:
    """Legal cases in LLVM IR, with a context that the executor can judge."""
    released = (op for op in pool if is_released(op, Language.LLVM, llvm))
    runnable = {op: pool[op] for op in released if has_contexts(op)}
    return _program(_Pool(runnable), families, llvm) if runnable else None


@st.composite
def _program(draw: st.DrawFn, pool: _Pool, families: Sequence[Family], llvm: int) -> Case:
    offset, seed, opt = draw(_NEAR_OFFSETS), draw(_SEEDS), draw(_OPT_LEVELS)
    switch, passes = draw(st.booleans()), draw(st.booleans())
    op = draw(pool.ops)
    target = draw(pool.options[op].targets)
    context = draw(contexts(op, followers(families, llvm, op.pipeline_step, target)))
    program = Program(op, offset if op.signature().addresses else 0, seed, context=context)
    route = Route(opt=opt, passes=passes and opt > 0)
    return Case(program, target, _switched(route, program, switch))


def _switched(route: Route, program: Program, is_on: bool) -> Route:
    """Each back end has one switch: short pointers on NVPTX, and GlobalISel on AMDGPU."""
    if "gisel" in program.op.backend.options:
        return route._replace(gisel=is_on)
    signatures = [op.signature() for op in program.ops]
    is_telling = any(signature.can_be_short for signature in signatures)
    is_settled = not any(x.type.is_short_by_release for each in signatures for x in each.inputs)
    return route._replace(short=is_on and is_telling and is_settled)


def _in_mlir(case: Case, llvm: int, may_break: bool) -> st.SearchStrategy[Case]:
    """The case by one of MLIR's lowerings, maybe under a predicate, or with a flaw."""
    op = case.op
    if op.violations():
        variants = [malformed(op, llvm)]
    elif "via" not in op.backend.options:  # ROCDL has one lowering, and no target rules.
        variants = [
            *offered(op, llvm),
            *islice(flawed(op, llvm), None if may_break and case.is_legal else 0),
        ]
    elif case.is_legal:
        variants = [*well_formed(op, llvm), (Program(op), Via.VERIFY)]
        variants += islice(flawed(op, llvm), None if may_break else 0)
    else:
        variants = [*islice(offered(op, llvm), 1)]
        if is_inline(Program(op), llvm):
            variants = [(Program(op), Via.VERIFY)]  # Only the verifier can refuse its target.

    def build(variant: Variant) -> Case:
        program, via = variant
        is_plain = is_inline(program, llvm) or program.flaw or via is Via.VERIFY
        route = Route(Language.MLIR) if is_plain else case.route
        program = program._replace(offset=case.program.offset, seed=case.program.seed)
        return Case(program, case.target, route._replace(via=via))

    return pick(variants).map(build)


@st.composite
def _case(draw: st.DrawFn, pool: _Pool, may_break: bool) -> Case:
    # What every op has comes first, so that it stays put while the op shrinks.
    offset, seed, opt = draw(_OFFSETS), draw(_SEEDS), draw(_OPT_LEVELS)
    switch = draw(st.booleans())
    op = draw(pool.ops)
    languages, targets = pool.options[op]
    (language, llvm), target = draw(pick(languages)), draw(targets)
    program = Program(op, offset if op.signature().addresses else 0, seed)
    route = _switched(Route(language, opt), program, switch)
    if language.is_assembly:
        route = Route(language)
    elif "object" in op.backend.options:
        route = route._replace(object=draw(st.booleans()))
    elif language is Language.CLANG:
        route = route._replace(short=False)  # clang has laid its pointers out in 64 bits.
    elif route.short:
        program = program._replace(offset=(program.offset + 2**31) % 2**32 - 2**31)
    if may_break and language is Language.CLANG and not op.violations(target):
        flaws = builtin_flaws(op, llvm)
        program = program._replace(flaw=draw(pick([*[None] * 3 * len(flaws), None, *flaws])))
    case = Case(program, target, route)
    return draw(_in_mlir(case, llvm, may_break)) if language is Language.MLIR else case
