"""What `gen` is given by name: its ops, and the few cases that show all there is to them."""

from __future__ import annotations

import re
from collections.abc import Hashable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from difflib import get_close_matches
from functools import cached_property
from shlex import quote

from difftest.errors import DifftestError, unknown
from difftest.model.availability import Need, meets
from difftest.model.case import Case, Program
from difftest.model.dialect import MlirOp
from difftest.model.disputes import recorded_dispute
from difftest.model.op import Family, Op
from difftest.model.operands import Immediate, Scalar
from difftest.model.route import Language, Route, Via
from difftest.model.selection import Selection, names_in
from difftest.model.spelling import NEWEST_LLVM, Builtin, Intrinsic
from difftest.model.subjects import arguments, is_released, knows_target, results, spelling, subject
from difftest.model.target import Backend, Target, backends, by_distance
from difftest.model.variants import offered, refused
from difftest.render.lit import lit_for

_OVERLOAD = re.compile(r"(\.(v\d+)?(b?f|i|p)\d+)+")
_ALIKE = 0.8
"""A name that shares this much with one of the model's is probably a typo."""


@dataclass(frozen=True)
class NamedOps:
    """The ops and near misses behind one argument, of one back end, that a release can spell."""

    name: str
    ops: Sequence[Op]
    language: Language
    release: int

    @classmethod
    def named(
        cls, name: str, families: Sequence[Family], language: Language, release: int
    ) -> NamedOps:
        """Of several back ends that have the name, the first among the families counts."""
        found = _ops_named(name, families, language, release)
        if not found:
            raise _missing(name, families, release)
        return cls.of(name, [x for x in found if x.backend is found[0].backend], language, release)

    @classmethod
    def of(cls, name: str, ops: Sequence[Op], language: Language, release: int) -> NamedOps:
        if usable := [op for op in ops if is_released(op, language, release)]:
            return cls(name, usable, language, release)
        if language not in ops[0].backend.languages:
            raise DifftestError(f"{ops[0].backend} has no tests in {language}; leave out --format")
        if all(op.violations() for op in ops):
            raise DifftestError(f"there is no {name}: {ops[0].violations()[0].message}")
        for later in range(release + 1, NEWEST_LLVM + 1):
            if any(is_released(op, language, later) for op in ops):
                raise DifftestError(f"{name} needs LLVM {later}; pass --llvm-version {later}")
        others = [x for x in Language if not x.is_assembly and is_released(ops[0], x, release)]
        advice = f"try --format {others[0]}" if others else "`difftest explain` says what it does"
        raise DifftestError(f"LLVM {release} cannot spell {name} in {language}; {advice}")

    @property
    def backend(self) -> Backend:
        return self.ops[0].backend

    @cached_property
    def legal_ops(self) -> list[Op]:
        """One for each set of traits and of targets. The others could add nothing to a test."""
        ops: dict[Hashable, Op] = {}
        for op in (op for op in self.ops if not op.violations() and op.warnings == (False,)):
            ops.setdefault((self.traits(op), op.needs()), op)
        return list(ops.values())

    def traits(self, op: Op) -> frozenset[Hashable]:
        """Its overload, and the value of each of its immediates."""
        language = Language.LLVM if self.language is Language.MLIR else self.language
        called, name = spelling(op, language, self.release), subject(op, language, self.release)
        traits: set[Hashable] = set()
        if isinstance(called, Intrinsic | Builtin):
            passed = arguments(op, called)
            values = [x.value if isinstance(x, Immediate) and x.name else None for x in passed]
            traits |= {*enumerate([*values, *getattr(called, "literals", ())])}
            traits.add(getattr(called, "mangled", name) + "".join(_types(op, called)))
        else:
            traits |= {*vars(op).items()}
        if isinstance(spelled := spelling(op, self.language, self.release), MlirOp):
            name = name if called else spelled.name
            traits |= {spelled.name, *spelled.present.items()}
        return frozenset((name, trait) for trait in traits)

    def traits_on(self, target: Target) -> set[Hashable]:
        met = (traits for needs, traits in self._traits_by_needs.items() if meets(target, needs))
        return set[Hashable]().union(*met)

    @cached_property
    def _traits_by_needs(self) -> dict[tuple[Need, ...], set[Hashable]]:
        found: dict[tuple[Need, ...], set[Hashable]] = {}
        for op in self.legal_ops:
            found.setdefault(op.needs(), set()).update(self.traits(op))
        return found

    def legal(self, target: Target) -> Iterator[Case]:
        for op in (op for op in self.legal_ops if meets(target, op.needs())):
            variants = [(Program(op), Via.TRANSLATE)]
            if self.language is Language.MLIR:
                variants = [*offered(op, self.release)][:1]
            cases = (Case(x, target, Route(self.language, via=via)) for x, via in variants)
            yield from (case for case in cases if not recorded_dispute(case))

    def illegal(self, target: Target) -> list[Case]:
        if self.language is not Language.MLIR:
            lit = lit_for(self.backend, self.release)
            return lit.negatives(self.ops, target, self.language)
        variants = refused(self.ops, self.release)
        cases = (Case(x, target, Route(self.language, via=via)) for x, via in variants)
        return [case for case in cases if not recorded_dispute(case)]

    def nearest_with(self, origin: Target) -> Target | None:
        targets = (
            by_distance(origin) if Backend.of(origin) is self.backend else self.backend.targets
        )
        known = (x for x in targets if knows_target(self.language, x, self.release))
        return next((x for x in known if any(self.legal(x))), None)

    def just_missing(self, home: Target) -> list[Case]:
        """For each rule that a target can break, the cases on the nearest that breaks only that."""
        if self.language is Language.MLIR:  # The verifier has no target to hold against an op.
            return []
        ops = [op for op in self.legal_ops if meets(home, op.needs())]
        lit, found = lit_for(self.backend, self.release), dict[str, list[Case]]()
        edges = {target for needs in {op.needs() for op in ops} for target in lit.edges(needs)}
        edges = {x for x in edges if knows_target(self.language, x, self.release)}
        for target in (x for x in by_distance(home) if x in edges):
            rules = {op: [violation.rule for violation in op.violations(target)] for op in ops}
            near = [op for op in ops if len(rules[op]) == 1 and rules[op][0] not in found]
            for case in lit.negatives(near, target, self.language):
                found.setdefault(rules[case.op][0], []).append(case)
        return [case for cases in found.values() for case in cases]


def _ops_named(name: str, families: Sequence[Family], language: Language, llvm: int) -> list[Op]:
    selection = Selection.of_globs([name])
    if selection.builtins:
        language = Language.CLANG
    families = [x for x in families if _may_have(x.backend, name)]
    ops = [op for family in families for op in (*family.ops, *family.near_misses)]
    if found := [op for op in ops if selection.holds(op, language, llvm)]:
        return found
    if language is Language.MLIR:
        dialect = Selection(mlir_ops=(name,))
        if found := [op for op in ops if dialect.holds(op, language, llvm)]:
            return found
    # The model leaves some overloads to the types of the call. A name may end like one, too.
    dots = (dot.start() for dot in re.finditer(r"\.", name))
    for cut in reversed([cut for cut in dots if _OVERLOAD.fullmatch(name, cut)]):
        bare, wanted = Selection.of_globs([name[:cut]]), {*name[cut + 1 :].split(".")}
        typed = (op for op in ops if op.has_typed_overloads and bare.holds(op, Language.LLVM, llvm))
        if found := [op for op in typed if wanted <= _mangled_types(op, llvm)]:
            return found
    return []


def _may_have(backend: Backend, name: str) -> bool:
    """Listing a back end's ops takes a second or two."""
    if name.startswith("__"):
        return Backend.for_builtin(name) in (backend, None)
    prefixes = {x: x.intrinsic_prefix.removeprefix("llvm.") for x in backends()}
    owners = [x for x in backends() if name.removeprefix("llvm.").startswith(prefixes[x])]
    return backend in owners or not owners


def _missing(name: str, families: Sequence[Family], release: int) -> DifftestError:
    if _ops_named(name, families, Language.LLVM, NEWEST_LLVM):
        later = range(release + 1, NEWEST_LLVM + 1)
        first = next(n for n in later if _ops_named(name, families, Language.LLVM, n))
        return DifftestError(f"{name} needs LLVM {first}; pass --llvm-version {first}")
    language, noun, command = Language.LLVM, "intrinsic", f"probe {quote(name)}"
    if name.startswith("__"):
        language, noun, command = Language.CLANG, "builtin", "gen --builtins FILE"
    advice = f"`difftest {command}` tests it without a model"
    ops = (op for family in families if _may_have(family.backend, name) for op in family.ops)
    names = {unprefixed(x): x for op in ops for x in names_in(op, language, release)}
    for alike in get_close_matches(unprefixed(name), names, n=1, cutoff=_ALIKE):
        return DifftestError(f"{unknown(noun, name, [names[alike]])}. If yours is right, {advice}")
    return DifftestError(f"difftest has no model of {name}; {advice}")


def unprefixed(name: str) -> str:
    """Without what all the intrinsics or builtins of a back end start with."""
    stems = "|".join(x.intrinsic_prefix.split(".")[1] for x in backends())
    return re.sub(rf"^(llvm\.|__builtin_|__)?(({stems})[._])?", "", name)


def _types(op: Op, called: Intrinsic | Builtin) -> Iterable[str]:
    returned = results(op, called) if isinstance(called, Intrinsic) else op.signature().results
    return (x.type.llvm for x in (*returned, *arguments(op, called)))


def _mangled_types(op: Op, llvm: int) -> set[str]:
    called = op.intrinsic(llvm)
    assert called is not None
    return {_mangled(x.type) for x in (*results(op, called), *arguments(op, called))}


def _mangled(type: Scalar) -> str:
    if type.llvm.startswith("ptr"):
        return "p" + ("".join(re.findall(r"\d+", type.llvm)) or "0")
    return re.sub(r"vector<(\d+)x(\w+)>", r"v\1\2", type.mlir)
