"""FileCheck lines for an atomic access or a fence, which pass on any that is strong enough."""

from collections.abc import Iterable
from itertools import product

from difftest.backends.nvptx.families.annotated import Annotated
from difftest.backends.nvptx.families.consistency import EFFECTS, Demand, Effect, Role, Scope
from difftest.backends.nvptx.targets import PtxTarget

_LINES = "([^[:space:]]|[[:space:]])*"
"""No character may fit both, or the `filecheck` package takes exponential time."""
_START = "{{^}} "


def strength_checks(op: Annotated, target: PtxTarget, address: str) -> list[str]:
    """`address` is the pattern for that of the access."""
    demand = op.demand
    effects = demand.effects if demand.is_atomic else frozenset()
    fence = _START + _regex(_fence(effects, demand.scope.on(target), target))
    if demand.role is Role.FENCE:
        return [fence] if effects else []
    lines = []
    if Effect.SC in effects:
        lines.append(fence)
        effects -= {Effect.SC, Effect.RELEASE}
    opcode, *modifiers = op.mnemonic(target).split(".")
    # The state space and the operation. The type is left to llc.
    own = {*EFFECTS, *map(str, Scope), "volatile", "mmio"}
    stem = "".join(rf"\.{m}" for m in modifiers[:-1] if m not in own) + rf"\.[bfsu]{demand.bits} "
    scope = demand.scope.on(target, demand.space)

    def mapping(fenced: frozenset[Effect]) -> str:
        before, after = (_fence({x}, scope, target) for x in (Effect.RELEASE, Effect.ACQUIRE))
        text = opcode + _qualifiers(demand, effects - fenced, target) + stem
        text = before + _LINES + text if Effect.RELEASE in fenced else text
        return text + _LINES + after if Effect.ACQUIRE in fenced else text

    choices = product(*(((), (effect,)) for effect in sorted(effects)))
    line = _START + _regex(_either(mapping(frozenset(sum(choice, ()))) for choice in choices))
    # A variable cannot stand inside the alternative that goes on to a fence.
    return [*lines, line if Effect.ACQUIRE in effects else line + "{{.*}}" + address]


def _qualifiers(demand: Demand, effects: frozenset[Effect], target: PtxTarget) -> str:
    """The semantics and the scopes with which an access has these effects by itself."""
    if demand.stays_volatile(demand.space):
        return r"\.(volatile|mmio\.relaxed\.sys)"
    if not demand.is_atomic:
        return r"(\.[a-z_]+)*"
    scope = demand.scope.on(target, demand.space)
    semantics = r"\." + _either(x for x in EFFECTS if x != "sc" and effects <= EFFECTS[x])
    scopes = r"\." + _either(map(str, _at_least(scope, target)))
    if demand.role is Role.UPDATE:  # It is .relaxed and .gpu by default.
        return (semantics if effects else f"({semantics})?") + (
            scopes if scope > Scope.GPU else f"({scopes})?"
        )
    return semantics + scopes if effects else rf"(\.volatile|(\.mmio)?{semantics}{scopes})"


def _fence(effects: Iterable[Effect], scope: Scope, target: PtxTarget) -> str:
    semantics = _either(name for name, has in EFFECTS.items() if has.issuperset(effects))
    scopes = _either(name for x in _at_least(scope, target) for name in (str(x), x.level))
    return rf"(membar|fence\.{semantics})\.{scopes};"


def _at_least(scope: Scope, target: PtxTarget) -> list[Scope]:
    return [x for x in Scope if x >= scope and x.on(target) is x]


def _either(choices: Iterable[str]) -> str:
    distinct = list(dict.fromkeys(choices))
    return distinct[0] if len(distinct) == 1 else f"({'|'.join(distinct)})"


def _regex(text: str) -> str:
    return "{{" + text + "}}"
