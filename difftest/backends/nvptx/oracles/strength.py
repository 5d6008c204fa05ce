"""The `text` oracle's question for an access or a fence: is it as strong as the IR asks?

Any mapping passes that forms the patterns of the PTX ISA's "Release and Acquire Patterns". For
seq_cst, fence.sc must come before the access, since code that puts it on the other side would not
synchronize with that of NVIDIA's compilers.
"""

from collections.abc import Iterator

from difftest.backends.nvptx.assembly import Statement, parse_body
from difftest.backends.nvptx.families.annotated import Annotated
from difftest.backends.nvptx.families.consistency import (
    PRIVATE_SPACES,
    Demand,
    Effect,
    Role,
    Scope,
    semantics_of,
    state_space,
    strength_of,
)
from difftest.backends.nvptx.families.cuda import CudaAtom
from difftest.backends.nvptx.op import ptx_target
from difftest.backends.nvptx.oracles.paths import Paths, frame_pointers, goes_through
from difftest.backends.nvptx.targets import PtxTarget
from difftest.model.case import Case
from difftest.model.code import UnreadableError
from difftest.model.context import PLAIN
from difftest.model.faults import Kind, Stage
from difftest.model.operands import Space
from difftest.oracles.evidence import Complaint, Gap, Opinion, together

_ACCESSES = ("ld", "st", "atom", "red")
_PROBE_BITS = 8
_REMEDIES = {
    Effect.SC: "a fence.sc before it",
    Effect.RELEASE: ".release or a fence before it",
    Effect.ACQUIRE: ".acquire or a fence after it",
}

Weakness = tuple[str, str]
"""Its cause, and what it is in this case."""


def judge(case: Case, function: str) -> Opinion:
    op, context = case.op, case.program.context
    if not isinstance(op, Annotated | CudaAtom) or not (op.demand.is_atomic or op.demand.volatile):
        return False
    if context.then or (context.probed and op.demand.bits == _PROBE_BITS):
        return False  # Its access cannot be told from the others.
    try:
        code = _Code(parse_body(function), op.demand, ptx_target(case), context.probed)
    except UnreadableError as error:
        return Gap(f"cannot read {error}")
    if op.demand.role is Role.FENCE:
        return together([_complaint("the fence", x) for x in code.fence_weaknesses()])
    if code.carriers:
        found = (
            _complaint(code.statements[at].mnemonic, weakness)
            for at in code.carriers
            for weakness in code.weaknesses(at)
        )
        return together(list(dict.fromkeys(found)))
    if context != PLAIN or not op.demand.is_atomic:
        return False  # It may be gone, or an update may have become a load and a store.
    detail = f"no {' or '.join(op.demand.role.opcodes)} carries out the access"
    return Complaint(Kind.WRONG_CODE, Stage.LLC, "no access", detail)


def _complaint(subject: str, weakness: Weakness) -> Complaint:
    cause, detail = weakness
    return Complaint(Kind.WRONG_CODE, Stage.LLC, cause, f"{subject} {detail}")


class _Code:
    """A function, whose statements are named by their places in it."""

    def __init__(
        self, statements: list[Statement], demand: Demand, target: PtxTarget, is_probed: bool
    ) -> None:
        self.statements, self.demand, self.target = statements, demand, target
        self.paths = Paths(statements)
        frame = frame_pointers(statements)
        accesses = {
            at: x
            for at, x in enumerate(statements)
            if x.opcode in _ACCESSES
            and at in self.paths.reachable
            and state_space(x) not in PRIVATE_SPACES
        }
        self.slots = {at for at, x in accesses.items() if goes_through(x, frame)}
        """The loads of the op's operands, and the stores of its results."""
        probes = {at for at, x in accesses.items() if is_probed and x.bits == _PROBE_BITS}
        self.others = self.slots | probes
        self.own = accesses.keys() - self.others
        self.carriers = sorted(at for at in self.own if accesses[at].opcode in demand.role.opcodes)

    def fence_weaknesses(self) -> Iterator[Weakness]:
        wanted = self.demand.effects
        scopes = {x: self._widest(Paths.ENTRY, x, set(), forward=True) for x in Effect}
        got = frozenset(effect for effect, scope in scopes.items() if scope)
        if wanted - got:
            has = semantics_of(got) if got else "missing"
            yield "semantics", f"is {has}, and the IR asks for {semantics_of(wanted)}"
        if wanted & got:
            yield from self._narrow("the scope", min(scopes[x] for x in wanted & got))

    def weaknesses(self, at: int) -> Iterator[Weakness]:
        demand, statement = self.demand, self.statements[at]
        space = state_space(statement)
        space = demand.space if space is Space.GENERIC else space
        if demand.is_atomic:
            yield from self._ordering_weaknesses(at, space)
            if statement.bits and statement.bits < demand.bits:
                yield "width", f"is atomic in {statement.bits} bits, of the IR's {demand.bits}"
        if demand.stays_volatile(space) and not strength_of(statement).volatile:
            yield "volatile", "is not volatile, as the IR's access is"

    def _ordering_weaknesses(self, at: int, space: Space) -> Iterator[Weakness]:
        own, wanted = strength_of(self.statements[at]), self.demand.effects
        if own.scope:
            yield from self._narrow("the scope", own.scope, space)
        else:
            yield "atomicity", "is weak, and the IR's access is atomic"
        for effect in (x for x in Effect if x in wanted - own.effects):
            if not (scope := self._fenced(at, effect)):
                yield "semantics", f"lacks {_REMEDIES[effect]}"
            elif effect is Effect.SC:  # The order of fence.sc spans all locations.
                yield from self._narrow("a fence.sc of the scope", scope)
            else:
                yield from self._narrow(f"a fence to {effect} of the scope", scope, space)

    def _narrow(self, what: str, scope: Scope, space: Space = Space.GENERIC) -> Iterator[Weakness]:
        if scope < (needed := self.demand.scope.on(self.target, space)):
            yield "scope", f"has {what} {scope}, and needs {needed}"

    def _fenced(self, at: int, effect: Effect) -> Scope:
        """The scope at which other instructions give the access this effect."""
        forward = effect is Effect.ACQUIRE
        if forward and self.statements[at].opcode == "red":
            return Scope.THREAD  # PTX ISA, "Reductions do not form Acquire Patterns".
        # Operands are loaded before the op, and results are stored after it. Each is ordered by
        # the fence on its own side, and is free to move inside that on the other.
        ends = self.others - {
            x for x in self.slots if (self.statements[x].opcode == "ld") == forward
        }
        if forward and not self.demand.always_acquires:
            met = self.paths.walk(at, ends, forward=True)
            return max((self._scope(x, effect) for x in met - {at}), default=Scope.THREAD)
        return self._widest(at, effect, ends, forward=forward)

    def _widest(self, start: int, effect: Effect, ends: set[int], *, forward: bool) -> Scope:
        """The widest scope at which every path has the effect before it meets one of `ends`."""
        ends = ends | {Paths.EXIT if forward else Paths.ENTRY}
        unguarded = [at for at, x in enumerate(self.statements) if not x.guard and at != start]
        scopes = {at: scope for at in unguarded if (scope := self._scope(at, effect))}
        for scope in sorted({*scopes.values()}, reverse=True):
            fences = {at for at in scopes if scopes[at] >= scope}
            if not self.paths.walk(start, fences | ends, forward=forward) & ends:
                return scope
        return Scope.THREAD

    def _scope(self, at: int, effect: Effect) -> Scope:
        """That of a fence, or of another access to the op's location, if it has the effect."""
        if at < 0 or not (at in self.own or self.statements[at].opcode in Role.FENCE.opcodes):
            return Scope.THREAD
        strength = strength_of(self.statements[at])
        return strength.scope if effect in strength.effects else Scope.THREAD
