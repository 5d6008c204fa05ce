"""Ordinary C passes, and does not pass once its assembly has been changed."""

import re
from collections import Counter
from random import Random

import planting
import pytest
from support import thorough

import difftest
from difftest.ir.module import Module
from difftest.ir.trial import Plan
from difftest.machine.launch import Shape
from difftest.model.faults import Stage
from difftest.validation.cases import Wishes, batches_of
from difftest.validation.judge import Differs, Passed
from difftest.validation.rounds import like
from difftest.validation.validator import Validator
from difftest.validation.verification import verifier_for

ROUTES = [
    *((processor, 2, "") for processor in ("sm_80", "gfx900")),
    *(pytest.param(processor, 0, "", marks=thorough) for processor in ("sm_80", "gfx900")),
    *(
        pytest.param(processor, level, options, marks=thorough)
        for processor in ("gfx942", "gfx1030", "gfx1100", "gfx1250")
        for level, options in ((0, ""), (3, ""), (2, "-global-isel"))
    ),
]
WITH_GLOBAL_ISEL = {"unescape": "failed", "escape_time": "failed", "add_limbs": "undecided"}
"""The first two are amdgpu-gisel-phi-of-constants, and llc refuses the third."""
SAMPLE = ["@mix64", "@median_of_five", "@to_utf8", "@quantize", "@shorten", "@apply", "@area"]


@pytest.mark.parametrize(("processor", "level", "options"), ROUTES)
def test_all_is_decided_and_passes(ordinary, llvm22, processor, level, options):
    ir = ordinary(processor, level)
    found = difftest.verify(ir, llc_args=f"-O{level} {options}", llvm=llvm22)
    expected = WITH_GLOBAL_ISEL if options else {}
    assert {x.name: x.result for x in found if x.result != "passed"} == expected
    assert len(found) >= 38


def planted(ir, llvm, names, each):
    """Each mutant that the assembler takes, and whether `verify` or only a wider search sees it."""
    verifier = verifier_for(llvm, None)
    for batch in batches_of(ir, "ordinary.ll", Wishes(), verifier.tools):
        command, whole = batch.command, Module(batch.text)
        assembler = verifier.toolchain.assembler(command.backend)
        validator = Validator(verifier.tools, assembler, command)
        for name in (x for x in batch.names if whole.has_body(x) and x in (names or [x])):
            module = Module(whole.extract(validator.roots(whole, [name])))
            text = verifier.tools.compile(module.text, command).stdout
            start = re.search(
                rf"(?m)^{name[1:]}:|\b{name[1:]}\([^)]*\)\s*(//.*\s*)?\{{", text
            ).end()
            end = re.compile(r"(?m)^\.Lfunc_end|^}").search(text, start).start()
            mutants = [*planting.mutants(text, start, end)]
            for mutant in Random(name).sample(mutants, min(each, len(mutants))):
                if not validator.assemble(mutant.text, module).faults:
                    yield name, mutant, fate(validator, module, name, mutant.text)


def fate(validator, module, name, text):
    verdict = validator.judge(module, name, Stage.LLC, text)
    if not isinstance(verdict, Passed):
        return "caught" if isinstance(verdict, Differs) else verdict.reason
    lanes = validator.target_of(module, name).lanes
    for seed, threads, steps in ((10, 4096, 1000), (11, 4096, 1000), (12, 512, 6000)):
        plan = Plan(Shape.of(threads // lanes, lanes), steps, seed, is_sparse=True)
        verdict = validator.judge(module, name, Stage.LLC, text, like(plan, is_rare=False))
        if isinstance(verdict, Differs):
            return "missed"
    return "unchanged"


@pytest.mark.parametrize("processor", ["sm_80", "gfx900"])
@pytest.mark.parametrize("names", [SAMPLE, pytest.param(None, marks=thorough)], ids=["some", "all"])
def test_a_planted_change_is_caught(ordinary, llvm22, ptxas, processor, names):
    found = [*planted(ordinary(processor, 2), llvm22, names, 10)]
    counts = Counter(fate for *_, fate in found)
    print(processor, counts)
    others = [(name, x.before, x.after, fate) for name, x, fate in found if fate != "caught"]
    print(*others, sep="\n")
    assert [x for x in others if x[-1] != "unchanged"] == []
    assert counts["caught"] > 0.85 * len(found)
    assert {x.kind for _, x, _ in found} == {"opcode", "operand", "constant", "condition"}
