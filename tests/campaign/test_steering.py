from collections import Counter

import pytest
from hypothesis import find
from support import case

from difftest import Target
from difftest.engine.setup import Setup
from difftest.generate.steering import Steering
from difftest.model.catalog import select_families
from difftest.model.faults import Kind, Stage
from difftest.oracles.evidence import Complaint
from difftest.oracles.judgement import Judgement, Result
from difftest.strategies.focus import Focus
from difftest.toolchain.discovery import Toolchain

PASSED = Judgement(Result.PASSED)
HUNG = Judgement(Result.FAILED, Complaint(Kind.TIMEOUT, Stage.LLC, "", ""))


def cases(num, seeds):
    op = f"stmatrix:shape=m8n8,num={num},type=b16"
    return [case(f"{op}@sm_90+ptx78/seed={seed}") for seed in seeds]


@pytest.fixture
def steering():
    return Steering(Setup(Toolchain()), select_families(["ldmatrix", "stmatrix"]))


def test_a_family_with_nothing_new_gives_way(steering):
    def odds():
        return Counter(family.name for family in steering.families("seed"))

    assert odds() == {"ldmatrix": 8, "stmatrix": 8}
    for round in range(5):
        steering.learn(dict.fromkeys(cases(1, range(10 * round, 10 * round + 10)), PASSED))
    assert odds() == {"ldmatrix": 8, "stmatrix": 1}


def test_what_keeps_failing_is_dropped_until_it_passes(steering):
    steering.learn(dict.fromkeys(cases(2, range(20)), HUNG) | dict.fromkeys(cases(1, [0]), PASSED))
    sound, hanging = cases(1, range(100)), cases(2, range(100))
    kept = steering.thin(sound + hanging, "seed")
    assert kept[:100] == sound
    assert len(kept) < 105
    steering.learn({hanging[0]: PASSED})
    assert steering.thin(sound + hanging, "seed") == sound + hanging


def test_a_run_advances_though_everything_fails(steering):
    steering.learn(dict.fromkeys(cases(2, range(100)), HUNG))
    assert len(steering.thin(cases(4, range(100)), "seed")) == 11
    assert len(steering.thin(cases(4, [0]), "seed")) == 1


def test_targets_that_have_had_few_cases_come_first():
    targets = [Target.parse(f"sm_90+ptx{ptx}") for ptx in range(80, 89)]
    focus = Focus()
    for fresh in targets[1:4]:
        focus.move("seed", Counter({target: 10**6 for target in targets if target != fresh}))
        assert find(focus.among(targets), lambda target: target != targets[0]) == fresh
