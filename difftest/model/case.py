"""A case: a program, a target, and a route through the compiler."""

from __future__ import annotations

import re
from dataclasses import dataclass, replace
from typing import NamedTuple

from difftest.errors import DifftestError, unknown
from difftest.model.availability import Violation, meets
from difftest.model.axes import parse_settings
from difftest.model.catalog import parse_op
from difftest.model.context import PLAIN, Context
from difftest.model.dialect import PREDICATE
from difftest.model.faults import Stage
from difftest.model.flaws import Flaw
from difftest.model.kernel import KernelOp
from difftest.model.op import Op
from difftest.model.operands import I32, SLOT_BYTES, Register
from difftest.model.route import OPT_LEVELS, Language, Route, Via
from difftest.model.target import Backend, Target, backends, rank

OFFSETS = range(-(2**40), 2**40 + 1)
SEEDS = range(2**32)
GUARD = Register(PREDICATE.name, I32)


class Program(NamedTuple):
    """An op in a function of one argument, `io`.

    The function loads each input from a slot of its own behind `io`, and stores each result to
    one. The accesses are volatile, so they keep their order and every register can be traced.
    A context changes that frame; see `script.py`.
    """

    op: Op
    offset: int = 0
    """Bytes added to the op's addresses."""
    seed: int = 0
    """Chooses the data that the executor runs it on."""
    predicated: bool = False
    """In MLIR, the op runs only where the word in one more slot is not zero."""
    flaw: Flaw | None = None
    """In MLIR or C, a mistake in how the op is written."""
    context: Context = PLAIN

    @property
    def ops(self) -> tuple[Op, ...]:
        return self.op, *self.context.then

    @property
    def violations(self) -> tuple[Violation, ...]:
        """The rules that it breaks on every target."""
        own = tuple(violation for op in self.ops for violation in op.violations())
        return own + (self.flaw.violations if self.flaw else ())

    @property
    def slots(self) -> dict[Register, int]:
        slots = self.op.signature().slots
        return slots | ({GUARD: SLOT_BYTES * len(slots)} if self.predicated else {})


@dataclass(frozen=True)
class Case:
    """What is tested. `str(case)` is its id: `OP@TARGET`, then `/OPTIONS` if it has any.

    The ops of a chain are joined by `~`. Other functions of its module follow as `//after=OP`
    and `//before=OP`.
    """

    program: Program
    target: Target
    route: Route = Route()
    after: tuple[Program, ...] = ()
    """The functions that it follows in its module, if its fault shows only in their company."""
    before: tuple[Program, ...] = ()
    """Likewise those that it precedes."""

    @property
    def module(self) -> list[Case]:
        """A case for each function, in order."""
        programs = (*self.after, self.program, *self.before)
        return [Case(program, self.target, self.route) for program in programs]

    @property
    def op(self) -> Op:
        return self.program.op

    @property
    def family(self) -> str:
        return self.op.family.name

    @property
    def suffix(self) -> str:
        """That of a file which holds it."""
        return self.op.backend.suffix(self.route.entry)

    def tool(self, stage: Stage) -> str:
        """What to call a stage of its route."""
        if stage is Stage.MLIR and isinstance(self.op, KernelOp):
            return "mlir-opt"
        if stage is Stage.MLIR and self.route.via is Via.CONVERT:
            return "-convert-nvvm-to-llvm"
        return stage.tool(self.op.backend.assembler)

    @property
    def violations(self) -> tuple[Violation, ...]:
        """Why it is illegal; empty if it is legal."""
        flaw = self.program.flaw
        found = (flaw.violations if flaw else ()) + self.op.violations(self.target)
        for op in self.program.context.then:
            found += op.violations(self.target)
        return found

    @property
    def is_legal(self) -> bool:
        return not self.violations

    @property
    def rank(self) -> tuple[object, ...]:
        """A sort key: the case that makes the simplest reproducer comes first."""
        op, offset, seed, predicated, _, around = self.program
        entry = list(Language).index(self.route.entry)
        route = (
            entry,
            list(Via).index(self.route.via),
            predicated,
            self.route.short,
            self.route.gisel,
            self.route.object,
            self.route.opt != Route().opt,
        )
        context = (around.rank, self.route.passes, *route, abs(offset), offset < 0, seed)
        op_rank = (op.family.name, op.family.rank(op))
        return len(self.violations), context, rank(self.target), op_rank, self.route.opt, str(self)

    @classmethod
    def parse(cls, text: str, *, target: Target | None = None) -> Case:
        """Read an id. `target` replaces the id's own, which may then be left out."""
        own, *others = text.split("//")
        case = cls._parse_function(own, target)
        company: dict[str, list[Program]] = {"after": [], "before": []}
        for side, _, other in (part.partition("=") for part in others):
            if side not in company:
                raise unknown("place in a module", side, company)
            neighbour = cls._parse_function(other, case.target)
            if neighbour.route != case.route:
                raise DifftestError(f"{other} has another route than {own}; give both the same")
            company[side].append(neighbour.program)
        return replace(case, after=(*company["after"],), before=(*company["before"],))

    @classmethod
    def _parse_function(cls, text: str, target: Target | None) -> Case:
        body, _, tail = text.partition("/")
        op_text, at, target_text = body.partition("@")
        ops = [parse_op(part) for part in op_text.split("~")]
        op = ops[0]
        if at:
            own = Target.parse(target_text)
            target = target or own
        elif target is None:
            raise DifftestError(f"{text!r} names no target; add one, as in {op}@{_example(op)}")
        for x in (x for x in ops if x.backend is not Backend.of(target)):
            raise DifftestError(f"{x.family.name} is not for {target}; try {x}@{_example(x)}")
        options = parse_settings(tail)
        for name in options.keys() - _DEFAULT_OPTIONS.keys():
            raise unknown("case option", name, _DEFAULT_OPTIONS)
        if isinstance(op, KernelOp):
            options = _for_kernel(options)
        options = _DEFAULT_OPTIONS | options
        for name, choices in (("from", Language), ("via", Via)):
            if options[name] not in list(choices):
                raise unknown("language" if name == "from" else "way", options[name], choices)
        _require_fitting(options, op.backend)
        offset = _integer("offset", options, OFFSETS)
        if offset and not op.signature().addresses:
            raise DifftestError(f"{op.family.name} takes no address; leave out the offset")
        flaw = None if options["flaw"] == "none" else Flaw.parse(options["flaw"])
        seed, opt = _integer("seed", options, SEEDS), _integer("opt", options, OPT_LEVELS)
        context = Context.parse(options, _flag("probed", options), ops)
        if context != PLAIN and options["from"] != Language.LLVM:
            raise DifftestError("only a case in LLVM IR can have a context; leave out from=")
        program = Program(op, offset, seed, _flag("predicated", options), flaw, context)
        short, passes = _flag("short", options), _flag("passes", options)
        route = Route(Language(options["from"]), opt, short, Via(options["via"]), passes)
        route = route._replace(gisel=_flag("gisel", options), object=_flag("object", options))
        return cls(program, target, route)

    @property
    def options(self) -> dict[str, str]:
        """The value of each option, as an id would write it."""
        words = {True: "yes", False: "no", None: "none"}
        values = (*self.route, *self.program[1:-1], *self.program.context.options)
        return {
            name: words[value] if value is None or isinstance(value, bool) else str(value)
            for name, value in zip(_DEFAULT_OPTIONS, values, strict=True)
        }

    def __str__(self) -> str:
        options = [
            name if value == "yes" else f"{name}={value}"
            for name, value in self.options.items()
            if value != _DEFAULT_OPTIONS[name]
        ]
        ops = "~".join(map(str, self.program.ops))
        others = (
            f"//{side}={Case(program, self.target, self.route)}".replace(f"@{self.target}", "")
            for side, programs in (("after", self.after), ("before", self.before))
            for program in programs
        )
        return f"{ops}@{self.target}{'/' * bool(options)}{','.join(options)}{''.join(others)}"

    def __repr__(self) -> str:
        return f"Case.parse({str(self)!r})"

    def _repr_pretty_(self, printer: object, cycle: bool) -> None:
        """Have Hypothesis show the id, not the fields."""
        getattr(printer, "text")(repr(self))  # noqa: B009


_DEFAULT_OPTIONS = {
    "from": "llvm",
    "opt": "2",
    "short": "no",
    "via": "translate",
    "passes": "no",
    "gisel": "no",
    "object": "no",
    "offset": "0",
    "seed": "0",
    "predicated": "no",
    "flaw": "none",
    "with": "none",
    "use": "all",
    "flow": "straight",
    "probed": "no",
}


def _example(op: Op) -> Target:
    return next((t for t in op.backend.targets if meets(t, op.needs())), op.backend.targets[0])


def _for_kernel(options: dict[str, str]) -> dict[str, str]:
    allowed = ("from", "opt", "passes", "gisel", "seed")
    for name in (name for name in options if name not in allowed):
        raise unknown("option of a kernel in MLIR", name, allowed)
    return {"from": Language.MLIR} | options


def _require_fitting(options: dict[str, str], backend: Backend) -> None:
    """Refuse the options that mean nothing in this language, or to this back end."""
    language = Language(options["from"])
    if language not in backend.languages:
        raise DifftestError(f"{backend} has no cases from={language}; leave that out")
    for name in (name for name, value in options.items() if value != _DEFAULT_OPTIONS[name]):
        in_language = language is Language.MLIR or (name, language) == ("flaw", Language.CLANG)
        if name in ("via", "predicated", "flaw") and not in_language:
            raise DifftestError(f"{name} is an option of MLIR cases; add from=mlir")
        if name not in backend.options and any(name in x.options for x in backends()):
            raise DifftestError(f"{name} is no option of {backend}'s cases; leave it out")


def _flag(name: str, options: dict[str, str]) -> bool:
    if options[name] not in ("yes", "no"):
        raise unknown(f"value of {name}", options[name], ["yes", "no"])
    return options[name] == "yes"


def _integer(name: str, options: dict[str, str], allowed: range) -> int:
    text = options[name]
    if not re.fullmatch(r"-?[0-9]{1,20}", text) or int(text) not in allowed:
        raise DifftestError(
            f"{name} must be a whole number from {allowed[0]} to {allowed[-1]} (got {text!r})"
        )
    return int(text)
