"""Damaged IR, PTX and AMDGCN get a verdict or an error of ours, and never a traceback."""

import re
from contextlib import suppress

import functions
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from difftest.ir.module import Module
from difftest.ir.trial import Plan
from difftest.machine.errors import UnsupportedError
from difftest.machine.launch import Shape
from difftest.model.faults import Stage
from difftest.model.target import Target
from difftest.validation.commands import Command
from difftest.validation.judge import Differs, Passed, Undecided
from difftest.validation.rounds import like
from difftest.validation.validator import Validator
from difftest.validation.verification import verifier_for

TABLE = '@table = addrspace(1) global { i8, [2 x float], [2 x i8] } { i8 1, [2 x float] [float 1.0, float 2.0], [2 x i8] c"a\\00" }\n'  # noqa: E501
STRAY = [*"[]{}()<>,;:|%@!#\"'-+.=*\n", "", "0", "-1", "9" * 30, "0x", "1e999", "v[9:1]", "é"]


@st.composite
def damaged(draw, text):
    """With a few of its tokens dropped, or replaced by others."""
    tokens = re.findall(r"\w+|\s+|.", text)
    for _ in range(draw(st.integers(1, 3))):
        at = draw(st.randoms(use_true_random=False)).randrange(len(tokens))
        tokens[at] = draw(st.sampled_from(STRAY) | st.sampled_from(tokens))
    return "".join(tokens)


@pytest.fixture(scope="module", params=["sm_90", "gfx900", "gfx1200"])
def compiled(request, any_llvm):
    """Small modules, each with its subject and its assembly without comments."""
    tools = verifier_for(any_llvm, None).tools
    command, found = Command.for_target(Target.parse(request.param)), []
    stack = 5 * request.param.startswith("gfx")
    sources = {f"@f{x}": functions.module([x], stack=stack, without={"i70"}) for x in range(12)}
    for name, text in {**sources, "@table": TABLE}.items():
        module = Module(tools.print(text, command).stdout)
        output = tools.compile(module.text, command).stdout.partition(".section\t.AMDGPU.csdata")[0]
        found.append((module, name, re.sub(r"(?m)^\s*(;|//).*\n", "", output)))
    return Validator(tools, None, command), found


@settings(max_examples=400)
@given(st.data())
def test_ir(compiled, data):
    module, _, _ = data.draw(st.sampled_from(compiled[1]))
    with suppress(UnsupportedError):
        module = Module(data.draw(damaged(module.text)))
        for name in module.functions:
            assert module.function(name).signature.name == name
        for name in module.variables:
            assert module.variable(name).name == name


@settings(max_examples=400)
@given(st.data())
def test_assembly(compiled, data):
    validator, examples = compiled
    module, name, text = data.draw(st.sampled_from(examples))
    plan = Plan(Shape.of(1, validator.target_of(module, name).lanes), 1000)
    rounds = like(plan, is_rare=False)
    verdict = validator.judge(module, name, Stage.LLC, data.draw(damaged(text)), rounds)
    assert isinstance(verdict, Passed | Differs | Undecided)
