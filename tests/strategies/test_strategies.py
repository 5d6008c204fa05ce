import pytest
from hypothesis import Phase, find, given, settings
from support import FAMILIES, PTX_FAMILIES

import difftest
from difftest import DifftestError
from difftest import strategies as gpu
from difftest.backends.nvptx.backend import NVPTX

RULES = sorted(
    {(family.backend, rule.name) for family in FAMILIES for rule in family.rules}, key=str
)
# What breaks these has no spelling.
UNSPELLABLE = {"value-of-key", "atomic-scope", "failure-order", "failure-ordering", "orders"}
UNSPELLABLE |= {"former-name", "subtraction", "effect", "guard", "placeholders", "last-operand"}
RULES = [(backend, rule) for backend, rule in RULES if rule not in UNSPELLABLE]
SOME = ["mma", "wmma-load", "bulk-load", "tensormap", "cache-hint-node"]
IR_RULES = {"direction", "hint-nodes", "hint-pairs", "operand-numbers"}


def minimal(strategy, condition=lambda value: True):
    return str(
        find(
            strategy,
            condition,
            settings=settings(max_examples=3000, phases=[Phase.generate, Phase.shrink]),
        )
    )


@given(gpu.cases(family=SOME, legal=True))
def test_legal_cases_are_legal(case):
    assert case.violations == ()


@given(gpu.cases(family=SOME, legal=False))
def test_illegal_cases_are_near_misses(case):
    assert len(case.violations) == 1


@given(gpu.cases(family="stmatrix", legal=False, arch=70, ptx=60))
def test_two_rules_are_broken_only_where_one_cannot_be(case):
    assert [violation.rule for violation in case.violations] == ["arch", "ptx-version"]


@pytest.mark.parametrize(
    ("backend", "rule"), [*RULES, *((NVPTX, x) for x in ("arch", "ptx-version"))]
)
def test_breaking_one_named_rule(backend, rule):
    language = "llvm" if rule in IR_RULES else backend.assembly
    kin = [family for family in FAMILIES if family.backend is backend]
    owners = [family.name for family in kin if rule in (x.name for x in family.rules)]

    @settings(max_examples=15)
    @given(gpu.cases(family=owners or SOME, breaking=rule, language=language, llvm_version=24))
    def check(case):
        assert [violation.rule for violation in case.violations] == [rule]

    check()


@given(gpu.ops(family="mma*", breaking="saturation"))
def test_ops_breaking_a_rule(op):
    assert op.satfinite
    assert [violation.rule for violation in op.violations()] == ["saturation"]


@given(gpu.targets(arch="sm_100a"), gpu.targets(ptx=63))
def test_half_a_target(by_arch, by_version):
    assert str(by_arch.arch) == "sm_100a"
    assert by_version.ptx == 63


@given(gpu.cases(family="?tmatrix", language="mlir", llvm_version=19))
def test_the_release_limits_the_ops(case):
    assert f"nvvm.{case.op.family.name}" in difftest.source(case, llvm_version=19)
    assert case.op.shape == "m8n8"


def test_each_family_is_reached():
    reached = set()

    @settings(max_examples=1500)
    @given(gpu.ops(legal=True))
    def collect(op):
        reached.add(op.family)

    collect()
    assert reached == set(PTX_FAMILIES)


def test_what_they_shrink_to():
    assert minimal(gpu.targets()) == "sm_60+ptx60"
    assert minimal(gpu.targets(), lambda t: t.arch.sm >= 100) == "sm_100+ptx86"
    assert minimal(gpu.ops(family="mma")) == "mma:shape=m8n8k4,a=f16,b=f16,c=f16,d=f16"
    assert minimal(gpu.cases(family="matrix")) == "ldmatrix:shape=m8n8,num=1,type=b16@sm_75+ptx65"
    assert (
        minimal(gpu.cases(family="mma", legal=True), lambda case: case.op.satfinite)
        == "mma:shape=m16n8k16,a=s8,b=s8,c=s32,d=s32,satfinite@sm_80+ptx70"
    )
    assert (
        minimal(gpu.cases(family="stmatrix"), lambda case: case.program.offset > 0)
        == "stmatrix:shape=m8n8,num=1,type=b16@sm_90+ptx78/offset=32"
    )


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: gpu.cases(family="mmma"), "the nearest is"),
        (lambda: gpu.cases(family=[]), "empty"),
        (lambda: gpu.cases(breaking="layout"), "the nearest is layouts"),
        (lambda: gpu.cases(breaking="arch", legal=True), "nothing legal"),
        (lambda: gpu.cases(family="stmatrix", legal=True, arch=70), "no case fits"),
        (lambda: gpu.cases(family="mma", breaking="layouts"), "language=.ptx."),
        (lambda: gpu.ops(breaking="arch"), "use cases"),
        (lambda: gpu.targets(arch="100a", ptx=80), "needs PTX 8.6"),
    ],
)
def test_bad_arguments_fail_at_once(make, message):
    with pytest.raises(DifftestError, match=message):
        make()


@pytest.mark.parametrize("make", [gpu.ops, gpu.cases, gpu.programs])
def test_a_strategy_s_repr_has_no_pool_of_ops(make):
    """Hypothesis builds it while it shrinks, and warns if it is long."""
    assert len(repr(make(family="mma"))) < 10_000
