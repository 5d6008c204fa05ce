"""The generators, without a campaign."""

import random
import re
import sys
from functools import cache

import pytest
from hypothesis import Phase, find, given, settings
from support import run

import difftest
from difftest import DifftestError, strategies
from difftest.generate.enumeration import singles
from difftest.ir.module import Module
from difftest.ir.operations import _OPERATIONS as MEANINGS
from difftest.model.target import Target
from difftest.programs.builder import Builder
from difftest.programs.choices import Replayed, Seeded
from difftest.programs.conventions import Setting
from difftest.programs.intrinsics import building_blocks
from difftest.programs.mutants import is_mutable, mutant
from difftest.programs.recipes import RECIPES, draw, write
from difftest.programs.standalone import standalone
from difftest.validation.commands import Command
from difftest.validation.retyping import retyped
from difftest.validation.screening import module_of
from difftest.validation.verification import verifier_for

TARGETS = ["sm_90+ptx83", "gfx942"]


@cache
def drawn(target, release):
    setting, choices = Setting(Target.parse(target), release), Seeded("test")
    return [
        draw(name, choices, setting) for name, x in RECIPES.items() for _ in range(2 * x.weight)
    ]


def read(llvm, text, target):
    return verifier_for(llvm, None).tools.print(text, Command.for_target(Target.parse(target)))


@pytest.mark.parametrize("release", [19, 22])
@pytest.mark.parametrize("target", TARGETS)
def test_every_recipe_writes_valid_ir(target, release, request):
    llvm = request.getfixturevalue(f"llvm{release}")
    assert read(llvm, module_of(drawn(target, release)), target).stderr == ""


def test_what_has_a_meaning_is_generated():
    """An operation that joins the reference must join the generators, or this list."""
    setting = Setting(Target.parse("gfx942"), 23)
    texts = [write(Builder(Seeded("1"), setting)) for write in singles(23)]
    texts += [x.text for target in TARGETS for x in drawn(target, 22)]
    texts += [draw("copies", Seeded(str(x)), setting).text for x in range(100)]
    words = {*re.findall(r"[\w.]+", "".join(texts))}
    hints = (
        r"llvm\.(donothing|sideeffect|prefetch|fake|invariant|stack|\w*\.?annotation|pseudo|expect"
    )
    hints += r"|ssa|arithmetic|launder|strip|is\.constant|objectsize|assume|\w*trap|lifetime).*"
    others = (
        r"llvm\.(experimental|nvvm|amdgcn|vector\.(rev|ext|ins|\w*inter|reduce)|masked\.[gs][ac]).*"
    )
    others += r"|llvm\.(modf|sincos|llr\w+|.mul\.sat|memset\.inline|va_copy)"
    others += "|ptrtoaddr|fence|unreachable|va_arg"
    others += r"|llvm\.(convert\.from\.fp16|read_register)|asm of \w+|@__nvvm_reflect"
    assert [
        x for x in MEANINGS if x not in words and not re.fullmatch(f"{hints}|{others}", x)
    ] == []


def test_the_ops_of_families_join_by_themselves():
    blocks = building_blocks(Setting(Target.parse("gfx942"), 22))
    assert {"dot", "gfx-cvt-up", "mfma"} <= {ops[0].family.name for ops in blocks}


@pytest.mark.parametrize("target", TARGETS)
def test_what_a_back_end_is_said_to_lack_it_does(target, llvm22):
    setting, tools = Setting(Target.parse(target), 22), verifier_for(llvm22, None).tools
    texts = (write(Builder(Replayed([]), setting)) for write in singles(22))
    examples = {setting.conventions.lack_in(text): text for text in reversed([*texts])}
    del examples[None]
    assert len(examples) >= 3
    for lack, text in examples.items():
        assert tools.compile(text, Command.for_target(setting.target)).status != 0, lack


def test_a_seed_gives_the_same_programs_in_any_process():
    code = (
        "from difftest.programs.recipes import *; from difftest.model.target import Target\n"
        "choices, setting = Seeded('1'), Setting(Target.parse('gfx1100'), 22)\n"
        "print(*(draw(x, choices, setting).text for x in RECIPES if x != 'intrinsic'))"
    )
    first, second = (run(sys.executable, "-c", code, env={"PYTHONHASHSEED": x}) for x in "12")
    assert first.stdout.count("define") > 100
    assert first.stdout == second.stdout


def test_its_choices_write_a_program_again():
    setting = Setting(Target.parse("gfx942"), 22)
    program = draw("call", Seeded("1"), setting)
    assert write("call", Replayed(program.choices), setting) == program.text


@pytest.mark.parametrize("target", TARGETS)
def test_a_printed_function_stands_alone_and_mutates(target, llvm22):
    setting, choices, programs = (
        Setting(Target.parse(target), 22),
        Seeded("2"),
        drawn(target, 22)[::7],
    )
    module = Module(read(llvm22, module_of(programs), target).stdout)
    names = [f"@f{i}" for i in range(len(programs))]
    own = [
        standalone(module, x)
        for x in names
        if module.has_body(x) and is_mutable(module, x, setting)
    ]
    changed = [mutant(text, choices, setting) for text in own]
    assert len(own) > 200
    assert (
        sum(
            re.sub(r"\s+|\S+:", "", a) != re.sub(r"\s+|\S+:", "", b)
            for a, b in zip(own, changed, strict=True)
        )
        > 180
    )
    texts = [programs[0]._replace(text=text) for text in (*own, *changed)]
    assert read(llvm22, module_of(texts), target).stderr == ""


def test_types_are_made_plainer_one_at_a_time():
    text = "%r = call <2 x half> @llvm.minnum.v2f16(<2 x half> %a, <2 x half> "
    text += "<half 0xH3C00, half 0xH8000>)"
    assert [*retyped(text)] == [
        "%r = call half @llvm.minnum(half %a, half 0xH3C00)",
        "%r = call half @llvm.minnum(half %a, half 0xH8000)",
        "%r = call <2 x float> @llvm.minnum(<2 x float> %a, <2 x float> "
        "<float 0x3FF0000000000000, float 0x8000000000000000>)",
    ]


@settings(max_examples=15)
@given(strategies.functions(arch="gfx1100"))
def test_a_drawn_function_can_be_verified(llvm22, ir):
    [own] = (x for x in difftest.verify(ir, passes="dce", llvm=llvm22, functions="f"))
    assert "-mcpu=gfx1100" in own.command


def test_a_drawn_function_shrinks():
    few = settings(max_examples=2000, phases=[Phase.generate, Phase.shrink])
    functions = strategies.functions(family="ir-arithmetic")
    ir = find(functions, lambda x: " sub " in x, settings=few, random=random.Random(0))
    assert len(re.findall(r"^  %", ir, re.M)) <= 4  # The shortest idiom with one is a rotate.


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"family": "mma"}, "ir-arithmetic|no family|unknown"),
        ({"family": []}, "family"),
        ({"arch": "gfx942", "ptx": 80}, "no PTX version"),
        ({"arch": "sm_100a", "llvm_version": 19}, "raise llvm_version"),
    ],
)
def test_a_bad_argument_is_refused_at_once(options, message):
    with pytest.raises(DifftestError, match=message):
        strategies.functions(**options)
