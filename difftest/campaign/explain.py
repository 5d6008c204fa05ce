"""`explain`: from any name that a user knows to what the model, or else an LLVM, says of it."""

import re
from collections.abc import Collection, Sequence
from contextlib import suppress

from difftest.errors import DifftestError, UnknownName
from difftest.model.catalog import families
from difftest.model.lookup import resolve
from difftest.model.op import Op
from difftest.model.route import Language
from difftest.model.selection import names_in
from difftest.model.target import Backend, TargetFlags, backends, select_targets
from difftest.model.vocabulary import Index, Vocabulary, nearest_name, words_in
from difftest.model.words import column, listing, some
from difftest.render.prose import describe_case


def explain(what: str, flags: TargetFlags, release: int, llvm: str | None) -> str:
    is_id = bool(re.search(r"(?<!:):(?!:)|[~/]|.@", what))
    is_mnemonic = re.fullmatch(r"[a-z]+_\w+", what) and what not in families()
    with suppress(*[UnknownName] * (not is_id)):
        if not is_mnemonic:
            return describe_case(resolve(what, flags, release), release)
    wanted = {*map(Backend.of, select_targets(flags))}
    wanted = {x for x in wanted if words_in(x.intrinsic_prefix)[1] in words_in(what)} or wanted
    # Reading a back end's names takes seconds, and only AMDGPU's mnemonics have no dot.
    likely = backends() if "." in what else backends()[::-1]
    vocabularies = [Vocabulary(x, release) for x in likely if x in wanted]
    for vocabulary in () if what.startswith("__") else vocabularies:
        if ops := _ops_meant(what, vocabulary):
            return _of_ops(what, ops, flags, release)
    return _without_model(what, vocabularies, flags, llvm)


def _ops_meant(what: str, vocabulary: Vocabulary) -> list[Op]:
    """Those of an MLIR op, a mnemonic or an intrinsic, or else of the start of one."""
    by_intrinsic, words = vocabulary.spelled(Language.LLVM), words_in(what)
    if ops := vocabulary.spelled(Language.MLIR).get(what):
        return ops
    mnemonics = Index((words_in(mnemonic), mnemonic) for mnemonic in vocabulary.mnemonics)
    ops = [op for x in mnemonics.named(_without_encoding(words)) for op in vocabulary.mnemonics[x]]
    if words not in mnemonics.whole:
        ops += [op for name in vocabulary.named(what) for op in by_intrinsic[name]]
    meant = {*ops}
    return [op for op in vocabulary.ops if op in meant]


def _without_encoding(words: tuple[str, ...]) -> tuple[str, ...]:
    return words[:-1] if words[-1:] in (("e32",), ("e64",), ("sdwa",), ("dpp",)) else words


def _of_ops(what: str, ops: Sequence[Op], flags: TargetFlags, release: int) -> str:
    """The simplest in full, after a list of the intrinsics if there are several."""
    cases = (resolve(str(op), flags, release) for op in ops[:200])
    case = next((x for x in cases if x.is_legal), None) or resolve(str(ops[0]), flags, release)
    text = describe_case(case, release)
    names = [*dict.fromkeys(x for op in ops for x in names_in(op, Language.LLVM, release)[:1])]
    if len(names) < 2:
        return text
    owners = listing(dict.fromkeys(op.family.name for op in ops))
    head = f"{what} stands for {some(len(names), 'intrinsic')}, of {owners}:"
    return "\n".join([head, *column(names), "", f"The simplest is {text}"])


def _without_model(
    what: str, modelled: Collection[Vocabulary], flags: TargetFlags, llvm: str | None
) -> str:
    from difftest.engine.setup import Setup  # Only now is a compiler needed.
    from difftest.probe.intrinsics import Unlisted, read_catalog
    from difftest.toolchain.discovery import find_toolchain

    toolchain, catalog = find_toolchain(llvm), None
    with suppress(Unlisted):
        catalog = toolchain.llc and read_catalog(toolchain.llc)
    known = [
        name for x in modelled for y in (Language.LLVM, Language.CLANG) for name in x.spelled(y)
    ]
    if not catalog:
        raise DifftestError(
            f"{what} has no model, and no LLVM is at hand that can list its intrinsics; "
            f"pass --llvm, or check the spelling (the nearest is {nearest_name(what, known)})"
        )
    # If the model has it but for its types, those are misspelled.
    lacking = (x for x in modelled if not _listed_as(what, x))
    for vocabulary in (Vocabulary(x.backend, x.llvm, catalog) for x in lacking):
        if names := sorted(_listed_as(what, vocabulary) & catalog.keys()):
            from difftest.campaign.unmodelled import describe_intrinsics

            setup = Setup(toolchain, catalog=catalog)
            return describe_intrinsics(what, names, setup, select_targets(flags))
    raise DifftestError(
        f"unknown name {what!r}; the nearest is {nearest_name(what, [*known, *catalog])}"
    )


def _listed_as(what: str, vocabulary: Vocabulary) -> set[str]:
    """A mnemonic ends in types that its intrinsics spell otherwise, and may start with v_."""
    name = re.sub(r"^__(builtin_)?|^v_", "", what.removeprefix("@"))
    untyped = re.sub(r"([._][bfsiu]f?\d+(x2)?|_e32|_e64)+$", "", name)
    return vocabulary.named(name) or vocabulary.named(untyped)
