import re

import pytest
from support import run

from difftest import DifftestError, Target
from difftest.backends.nvptx.availability import edges, frontier, since
from difftest.backends.nvptx.targets import FIRST_PTX, PTX_TARGETS, PTX_VERSIONS, dotted


def test_each_architecture_starts_where_ptxas_says(ptxas):
    def accepts(arch, ptx):
        source = f".version {dotted(ptx)}\n.target {arch}\n.entry k() {{ ret; }}"
        name = ptxas.arch_for(Target(arch, ptx))
        return (
            run(ptxas.path, f"-arch={name}", "-o", "/dev/null", "-", input=source).returncode == 0
        )

    for arch, first in FIRST_PTX.items():
        assert accepts(arch, first), arch
        for older in [ptx for ptx in PTX_VERSIONS if ptx < first][-1:]:
            assert not accepts(arch, older), arch
    assert ptxas.archs <= set(map(str, FIRST_PTX))


def test_every_target_reads_back():
    assert [Target.parse(str(target)) for target in PTX_TARGETS] == list(PTX_TARGETS)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("sm_100a+ptx80", "sm_100a needs PTX 8.6 or later (got 8.0)"),
        ("sm_80a", "there is no sm_80a; the nearest is sm_80"),
        ("sm_90+ptx79", "the nearest is 78"),
        ("sm_90+new", "not a PTX version"),
        ("gfx942", "unknown architecture"),
    ],
)
def test_bad_targets(text, message):
    with pytest.raises(DifftestError, match=re.escape(message)):
        Target.parse(text)


@pytest.mark.parametrize(
    ("arch", "having"),
    [
        ("sm_120", "120 120f 120a 121 121f 121a"),
        ("sm_100f", "100f 100a 103f 103a 107f 107a"),
        ("sm_103f", "103f 103a 107f 107a"),
        ("sm_110f", "110f 110a"),
        ("sm_90a", "90a"),
    ],
)
def test_what_the_suffixes_mean(arch, having):
    availability = since(arch, ptx=60)
    found = [str(t.arch) for t in PTX_TARGETS if t.ptx == 95 and t in availability]
    assert found == [f"sm_{name}" for name in having.split()]


def test_edges_straddle_the_version_and_reach_every_architecture():
    found = edges([since("sm_80", ptx=85)])
    by_arch = {str(arch): [t.ptx for t in found if t.arch == arch] for arch in FIRST_PTX}
    assert all(by_arch.values())
    assert by_arch["sm_80"] == by_arch["sm_90a"] == [84, 85, 95]
    assert by_arch["sm_75"] == [85, 95]
    assert by_arch["sm_60"] == [95]


def test_edges_include_a_removal():
    found = edges([since("sm_70", ptx=60, until=64)])
    assert [t.ptx for t in found if t.arch.sm == 70] == [60, 64, 65, 95]


def test_frontier_is_one_step_from_the_other_verdict():
    found = set(map(str, frontier([since("sm_80", ptx=85)])))
    assert {"sm_75+ptx88", "sm_80+ptx88", "sm_89+ptx84", "sm_89+ptx85"} <= found
    assert not {"sm_72+ptx88", "sm_89+ptx88", "sm_75+ptx70"} & found
