from itertools import product

import pytest
from support import FAMILIES

from difftest.backends.nvptx.families.ldmatrix import LdMatrix
from difftest.model.catalog import families, parse_op, select_families
from difftest.model.op import Family, rule

each_family = pytest.mark.parametrize("family", FAMILIES, ids=lambda family: family.name)


@pytest.mark.parametrize("name", ["ldmatrix", "wmma-load", "mma-block-scale"])
def test_the_search_finds_what_brute_force_does(name):
    family = families()[name]
    points = product(*(axis.values for axis in family.axes.values()))
    everything = (family.cls(**dict(zip(family.axes, point, strict=True))) for point in points)
    assert list(family.ops) == [op for op in everything if not any(family.broken_rules(op))]


@each_family
def test_each_rule_can_be_broken_on_its_own(family):
    assert all(len(op.violations()) == 1 for op in family.near_misses)
    broken = {op.violations()[0].rule for op in family.near_misses}
    idle = (
        {"selection"} if family.name == "gfx-cvt-block" else set()
    )  # Inherited. It selects no part.
    assert broken == {rule.name for rule in family.rules} - idle


@each_family
def test_ids_read_back(family):
    for op in family.ops + family.near_misses:
        assert parse_op(str(op)) == op


@each_family
def test_every_legal_op_has_a_requirement(family):
    assert all(op.needs() for op in family.ops)


def test_a_mistake_in_a_rule_is_not_taken_for_an_unset_axis():
    class Misspelt(LdMatrix):
        @rule
        def typo(self):
            return self.shpe

    with pytest.raises(AttributeError, match="shpe"):
        _ = Family(Misspelt, "misspelt", (), "").ops


def test_selection_by_name_glob_and_group():
    def names(*patterns):
        return [family.name for family in select_families(patterns)]

    assert names("wmma") == names("wmma-*") == ["wmma-load", "wmma-mma", "wmma-store"]
    assert names("stmatrix", "??matrix") == ["ldmatrix", "stmatrix"]
    assert names("mma") == ["mma"]
    assert len(names("matrix")) == 10
