"""Strategies built by construction: each choice is made among those that can still succeed."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import cache
from typing import NamedTuple

from hypothesis import strategies as st

from difftest.errors import DifftestError, unknown
from difftest.model.availability import ARCH_RULE, PTX_RULE, TARGET_RULES, Availability, frontier
from difftest.model.case import OFFSETS, SEEDS, Case, Language, Program, Route
from difftest.model.family import Family
from difftest.model.op import Op
from difftest.model.subjects import is_released
from difftest.model.target import Target

Rules = frozenset[str]
"""The names of the rules that a case breaks."""

_ALIGNMENT = 32
_OFFSETS = st.one_of(
    st.integers(-8, 8).map(lambda step: step * _ALIGNMENT),
    # On either side of what an instruction's displacement can hold.
    st.sampled_from([sign * 2**31 + step for sign in (1, -1) for step in (-_ALIGNMENT, 0)]),
    st.integers(OFFSETS[0] // _ALIGNMENT, OFFSETS[-1] // _ALIGNMENT).map(lambda n: n * _ALIGNMENT),
)
_SEEDS = st.integers(SEEDS[0], SEEDS[-1])
_OPT_LEVELS = st.sampled_from([Route().opt, 0, 1, 3])


def op_among(ops: Iterable[Op]) -> st.SearchStrategy[Op]:
    """Choose a family, then one axis after another, so that each can shrink on its own.

    It also keeps a shape with fifty pairs of types from crowding out one with a single pair.
    """

    def branch(ops: list[Op], keys: Sequence[str]) -> st.SearchStrategy[Op]:
        if len(ops) == 1:
            return st.just(ops[0])
        keys = keys or list(ops[0].family.axes)
        groups: dict[object, list[Op]] = {}
        for op in ops:
            groups.setdefault(getattr(op, keys[0]), []).append(op)
        return _choice([branch(group, keys[1:]) for group in groups.values()])

    return branch(list(ops), ["family"])


def _choice(branches: list[st.SearchStrategy[Op]]) -> st.SearchStrategy[Op]:
    # `one_of` would flatten the tree, and with it the distribution.
    return branches[0] if len(branches) == 1 else st.sampled_from(branches).flatmap(lambda s: s)


def check_rule(families: Sequence[Family], name: str, *, with_targets: bool) -> None:
    names = [rule.name for family in families for rule in family.rules]
    if name in TARGET_RULES and not with_targets:
        raise DifftestError(f"only a case can break the rule {name}; use cases()")
    if name not in (*names, *TARGET_RULES):
        raise unknown("rule", name, [*names, *TARGET_RULES])


class _Option(NamedTuple):
    languages: st.SearchStrategy[Language]
    targets: st.SearchStrategy[Target]


def build_cases(
    families: Sequence[Family],
    targets: Sequence[Target],
    releases: Mapping[Language, int],
    *,
    legal: bool | None,
    breaking: str | None = None,
    admit: Callable[[Op], bool] = lambda op: True,
) -> st.SearchStrategy[Case]:
    """Cases in each of the languages of `releases`, using only what that release has."""
    by_needs: dict[tuple[Availability, ...], dict[Rules, st.SearchStrategy[Target]]] = {}
    pools: dict[Rules, dict[Op, _Option]] = {}
    for family in families:
        for op in filter(admit, family.ops + (() if legal else family.near_misses)):
            languages = tuple(
                language for language, llvm in releases.items() if is_released(op, language, llvm)
            )
            if not languages:
                continue
            if op.needs() not in by_needs:
                by_needs[op.needs()] = _targets_by_rules(op, targets)
            own = frozenset(violation.rule for violation in op.violations())
            for rules, strategy in by_needs[op.needs()].items():
                if not (own and rules):
                    pools.setdefault(own | rules, {})[op] = _Option(_one_of(languages), strategy)

    # Cases that break two rules at once are drawn only where nothing breaks just one.
    both = frozenset([ARCH_RULE, PTX_RULE])
    near = [rules for rules in pools if len(rules) == 1 and breaking in (None, *rules)]
    illegal = sorted(near, key=lambda r: (not r <= both, sorted(r)))
    if not near and not breaking and both in pools:
        illegal = [both]
    sides = [[rules for rules in pools if not rules]] if legal is not False else []
    sides += [illegal] if not legal else []
    strategies = [st.one_of([_cases(pools[rules]) for rules in side]) for side in sides if side]
    if not strategies:
        advice = "widen one"
        if breaking and breaking not in TARGET_RULES and Language.PTX not in releases:
            advice = f"few intrinsics can break {breaking}, so try language='ptx'"
        raise DifftestError(f"no case fits these families, targets and languages; {advice}")
    return st.sampled_from(strategies).flatmap(lambda side: side)


@cache
def _one_of(languages: tuple[Language, ...]) -> st.SearchStrategy[Language]:
    return st.sampled_from(languages)


def _targets_by_rules(op: Op, targets: Sequence[Target]) -> dict[Rules, st.SearchStrategy[Target]]:
    """The targets by which of the op's requirements they miss. Half are on the frontier."""
    groups: dict[Rules, list[Target]] = {}
    for target in targets:
        rules = frozenset(v.rule for v in op.violations(target) if v.rule in TARGET_RULES)
        groups.setdefault(rules, []).append(target)
    on_frontier = frontier(op.needs())
    strategies = {}
    for rules, group in groups.items():
        close = [target for target in group if target in on_frontier]
        # One list, oldest first, shrinks better than a choice between two.
        weighted = group + close * (len(group) // max(1, len(close)) - 1)
        strategies[rules] = st.sampled_from(weighted)
    return strategies


def _cases(pool: Mapping[Op, _Option]) -> st.SearchStrategy[Case]:
    ops = op_among(pool)

    @st.composite
    def cases(draw: st.DrawFn) -> Case:
        # What every op has comes first, so that it stays put while the op shrinks.
        offset, seed, opt = draw(_OFFSETS), draw(_SEEDS), draw(_OPT_LEVELS)
        op = draw(ops)
        language, target = draw(pool[op].languages), draw(pool[op].targets)
        program = Program(op, offset if op.signature().address else 0, seed)
        return Case(
            program, target, Route(language, Route().opt if language is Language.PTX else opt)
        )

    return cases()
