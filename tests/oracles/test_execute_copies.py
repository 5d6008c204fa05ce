"""The execute oracle on TMA, tensor maps, prefetches and cache hints."""

import re
from itertools import islice, product
from pathlib import Path

import numpy as np
import pytest
from support import compile_for

from difftest import Case, Target
from difftest.backends.nvptx.assembly import split_module
from difftest.backends.nvptx.families.bulk import BulkLoad
from difftest.backends.nvptx.families.cache_hint import CacheHint
from difftest.backends.nvptx.families.consistency import Ordering
from difftest.backends.nvptx.families.memory_access import Kind
from difftest.backends.nvptx.families.tma import TensorLoad
from difftest.backends.nvptx.harness import differences
from difftest.engine.pipeline import Pipeline
from difftest.machine.memory import Memory
from difftest.machine.semantics import Machine, semantics
from difftest.model.case import Program
from difftest.model.catalog import select_families
from difftest.model.code import Module
from difftest.model.operands import Space
from difftest.model.route import Language, Route
from difftest.model.subjects import is_released
from difftest.oracles import Oracle
from difftest.oracles.evidence import Complaint, Evidence
from difftest.render import llvm
from difftest.toolchain.discovery import find_toolchain

BLACKWELL, RUBIN = Target.parse("sm_100a+ptx88"), Target.parse("sm_107a+ptx94")
COPIES = select_families(["tma", "tensormap", "prefetch"])
OP = re.compile(r"^\t(?:cp|tensormap|discard|applypriority)\.[^;]*;", re.M)
WRITES = r"^(?!.*(?:prefetch|applypriority))"
TMA = rf"{WRITES}(?!.*global_dim)(.*\.tensor\..*)"
"""Overridden dimensions come with coordinates that are all zero."""

FAULTS = {
    "swap the first coordinates": (rf"{TMA}\{{(%\w+), (%\w+)([^}}]*\}}\])", r"\1{\3, \2\4"),
    "swap the last coordinates": (rf"{TMA}(%\w+), (%\w+)\}}\]", r"\1\3, \2}]"),
    "swap im2col offsets": (rf"{TMA}\], \{{(%\w+), (%\w+)", r"\1], {\3, \2"),
    "drop an offset": (rf"{WRITES}(.*?)\+256\]", r"\1]"),
    "shift the last address": (rf"{WRITES}(.*)\+256\]", r"\1+384]"),
    "misalign an address": (r"\+256\]", "+260]"),
    "swap the buffer and the mbarrier": (
        r"(complete_tx\S*\s+)(\S+),(.*)(\[%\w+\+256\])",
        r"\1\4,\3\2",
    ),
    "change the mode": (r"\.(im2col(_no_offs)?|tile::\w+)(?!::)\b", ".tile"),
    "change the width": (r"im2col::w::128", "im2col::w"),
    "change add": (r"\.add\b", ".max"),
    "change min": (r"\.min\b", ".max"),
    "change inc": (r"\.inc\b", ".dec"),
    "change or": (r"\.or\b", ".xor"),
    "change xor": (r"\.xor\b", ".and"),
    "change the ordinal": (r"(tensormap.*\], )(\d),", lambda m: f"{m[1]}{(int(m[2]) + 1) % 5},"),
    "change the constant": (r"(tensormap.*\], )(\d+);", lambda m: f"{m[1]}{int(m[2]) ^ 1};"),
    "change the field": (r"\.(global_dim|element_stride)\.", ".box_dim."),
    "drop the byte mask": (r"\.cp_mask(.*), %\w+;", r"\1;"),
    "remove the op": (rf"{WRITES}\t(cp.*\[|tensormap).*", ""),
    "repeat the op": (r"(.*(complete_tx|\.add\b|\.xor\b).*)", r"\1\1"),
}
RUBIN_FAULTS = {
    "drop the address": (rf"{WRITES}(.*)\.override::global_address(.*), %address", r"\1\2"),
    "swap the strides": (rf"{WRITES}(.*)%stride0, %stride1", r"\1%stride1, %stride0"),
    "swap two sizes": (rf"{WRITES}(.*)%size0, %size1", r"\1%size1, %size0"),
    "swap the margins": ("%left, %right", "%right, %left"),
}


def sample(ops, count, is_wanted=lambda op: True):
    shuffled = (ops[i] for i in np.random.default_rng(0).permutation(len(ops)))
    return [*islice(filter(is_wanted, shuffled), count)]


def programs(ops):
    return [Program(op, 256 if op.signature().bases else 0, seed) for seed, op in enumerate(ops)]


@pytest.fixture(scope="module")
def compiled(any_llvm):
    def is_usable(op):
        return not op.violations(BLACKWELL) and is_released(op, Language.LLVM, 22)

    ops = [op for family in COPIES for op in sample(family.ops, 24, is_usable)]
    routes = [Route(opt=0), Route(opt=2, short=True), Route(opt=3)]
    cases = [Case(program, BLACKWELL, routes[program.seed % 3]) for program in programs(ops)]
    evidence = Pipeline(find_toolchain(any_llvm)).compile(cases)
    return [item for item in evidence if item.code]


@pytest.fixture(scope="module")
def written():
    """The model's own PTX, for what no release of LLVM has yet."""
    families = [*COPIES, *select_families(["cache-qualifier", "cache-hint-node"])]
    ops = [op for f in families for op in sample(f.ops, 16, lambda op: not op.violations(RUBIN))]
    ops += sample(BulkLoad.family.ops, 2, lambda op: op.ignore_oob)
    ops += sample(TensorLoad.family.ops, 4, lambda op: op.override == "extent" and op.dim > 2)
    cases = [Case(program, RUBIN, Route(Language.PTX)) for program in programs(ops)]
    return Pipeline(find_toolchain()).compile(cases)


def escapes(evidence, pattern, replacement):
    """The cases in whose op the fault can be planted, but is not seen."""
    opinions = {}
    for item in evidence:
        function = OP.sub(
            lambda op: re.sub(pattern, replacement, op[0], count=1), item.code.function
        )
        if function != item.code.function:
            outcome = item.outcomes[item.writer]._replace(
                code=item.code._replace(function=function)
            )
            opinions[str(item.case)] = Oracle.EXECUTE.judge(
                Evidence(item.case, {item.writer: outcome})
            )
    assert opinions
    return [case for case, opinion in opinions.items() if not isinstance(opinion, Complaint)]


def test_unchanged_code_passes(compiled, written):
    assert {item.case.op.family for item in written} >= {*COPIES}
    opinions = {str(item.case): Oracle.EXECUTE.judge(item) for item in [*compiled, *written]}
    assert {case: opinion for case, opinion in opinions.items() if opinion is not True} == {}


@pytest.mark.parametrize("fault", FAULTS)
def test_it_catches(fault, compiled):
    assert escapes(compiled, *FAULTS[fault]) == []


@pytest.mark.parametrize("fault", RUBIN_FAULTS)
def test_it_catches_on_rubin(fault, written):
    assert escapes(written, *RUBIN_FAULTS[fault]) == []


def test_a_complaint_names_the_byte(compiled):
    item = next(item for item in compiled if item.case.op.family.name == "bulk-load")
    ptx = item.code._replace(function=OP.sub("", item.code.function))
    difference, *_ = differences(
        item.case.program, ptx, BLACKWELL.arch, short=item.case.route.short
    )
    assert re.fullmatch(r"byte 0x\w+ of shared memory is 0x\w+, not 0x\w+", difference)


def unhinted(llc, target, kinds):
    """Releases before 24 have no cache hints, but they compile the accesses that carry them."""
    forms = [(8, Space.LOCAL), (32, Space.GENERIC), (64, Space.SHARED), (256, Space.GLOBAL)]
    ops = [
        op
        for kind, (bits, space), ordering in product(kinds, forms, [None, Ordering.SEQ_CST])
        for op in [CacheHint(access=kind, bits=bits, ordering=ordering, space=space, hint=None)]
        if not op.violations(target)
    ]
    ir = "\n".join(llvm.function(program, 22) for program in programs(ops))
    preamble, functions = split_module(compile_for(llc, target, ir))
    return zip(programs(ops), (Module(preamble, text) for text in functions.values()), strict=True)


def test_memory_accesses(llc):
    kinds = [kind for kind in Kind if kind is not Kind.MASKED_MERGING_LOAD]
    for program, module in unhinted(llc, BLACKWELL, kinds):
        assert differences(program, module, BLACKWELL.arch) == []
        faulty = re.sub(r"(atom\S*)\.(add|max|and|exch)", r"\1.min", module.function)
        if faulty != module.function:
            assert differences(program, module._replace(function=faulty), BLACKWELL.arch)


def test_llvm_22_drops_what_a_masked_load_passes_through(llvm22):
    for program, module in unhinted(Path(llvm22) / "llc", BLACKWELL, [Kind.MASKED_MERGING_LOAD]):
        difference, *_ = differences(program, module, BLACKWELL.arch)
        assert re.fullmatch(r"d1 of lane \d+ is 0x\w+, not 0x0", difference)


def test_free_inputs_may_hold_anything(written):
    rng = np.random.default_rng(0)
    for item in written:
        meaning, memory = semantics(item.case.op), Memory()
        values = meaning.draw(rng, Machine(RUBIN.arch, memory), True)
        for register in item.case.op.signature().inputs:
            if register.name in meaning.free:
                values[register.name] = rng.integers(0, 2**register.type.bits, 2, np.uint64).repeat(
                    16
                )
        meaning.apply(values, Machine(RUBIN.arch, memory))
