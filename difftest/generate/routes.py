"""The commands that generated programs go through."""

from __future__ import annotations

from collections.abc import Sequence

from difftest.model.route import Route
from difftest.model.target import Backend, Target
from difftest.programs.choices import Choices, weighted
from difftest.programs.conventions import Conventions
from difftest.validation.commands import Command
from difftest.validation.tools import Tools

_PIPELINES = weighted({"default<O3>": 2, "default<O1>": 1, "instcombine<no-verify-fixpoint>": 2})
_PASSES = {
    "ir-arithmetic": "aggressive-instcombine vector-combine slp-vectorizer nary-reassociate slsr",
    "ir-memory": "load-store-vectorizer load-store-vectorizer infer-address-spaces sroa memcpyopt "
    "separate-const-offset-from-gep slsr",
    "ir-control": "infer-address-spaces loop-reduce simplifycfg lower-switch loop-unroll",
}
"""Those that the GPU pipelines rely on, by the family whose programs they change most."""
_LEVELS = weighted({2: 8, 3: 2, 1: 5, 0: 4})
"""At -O1 the selectors make all their combines, and meet code that fewer passes have simplified."""


def landmarks(targets: Sequence[Target]) -> list[Target]:
    """Of each back end, those between which the code differs most, or else the newest."""
    found = []
    for backend in dict.fromkeys(map(Backend.of, targets)):
        own = [x for x in targets if Backend.of(x) is backend]
        usual = [*map(Target.parse, Conventions.of(backend).landmarks)]
        nearest = (
            min((y for y in own if y.arch == x.arch), key=x.distance, default=None) for x in usual
        )
        found += [*filter(None, nearest)] or [own[-1]]
    return found


class Routes:
    def __init__(self, tools: Tools) -> None:
        self._tools = tools
        self._known: dict[tuple[str, str], bool] = {}

    def with_options(self, target: Target, *, level: int = 2, is_varied: bool = False) -> Command:
        """A varied one takes the back end's other way: GlobalISel, or short pointers."""
        command, backend = Command.for_target(target)._replace(level=level), Backend.of(target)
        if not is_varied:
            return command
        options = backend.llc_options(Route(short=True, gisel=True), self._tools.llc.major)
        return command._replace(llc_options=(*options, *Conventions.of(backend).fallback))

    def through(self, target: Target, passes: str) -> Command | None:
        """None if the LLVM under test cannot run them. What a pipeline makes goes on to llc."""
        command = Command.for_target(target)
        command = command._replace(passes=passes, stays_ir=not passes.startswith("default"))
        if (key := (command.triple, passes)) not in self._known:
            is_own = self._tools.opt is self._tools.llc or self._tools.opt == self._tools.llc
            self._known[key] = is_own and self._tools.print("", command).status == 0
        return command if self._known[key] else None

    def merging(self, target: Target) -> Command:
        """The pass that merges neighbouring accesses, alone if it can be."""
        return self.through(target, "load-store-vectorizer") or self.with_options(target)

    def passes_for(self, family: str, target: Target) -> list[str]:
        own = Conventions.of(Backend.of(target)).passes.get(family, "")
        return [*_PIPELINES, *_PASSES.get(family, "").split(), *own.split()]

    def draw(self, choices: Choices, target: Target, family: str) -> Command:
        if choices.chance(25 if family == "ir-memory" else 10) and (
            command := self.through(target, choices.pick(self.passes_for(family, target)))
        ):
            return command
        is_varied = choices.chance(Conventions.of(Backend.of(target)).varied.get(family, 0))
        return self.with_options(target, level=choices.pick(_LEVELS), is_varied=is_varied)
