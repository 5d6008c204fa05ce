"""The generators of `difftest/programs/`, with Hypothesis making their choices."""

from collections.abc import Collection

from hypothesis import assume
from hypothesis import strategies as st

from difftest.programs.choices import Choices, weighted
from difftest.programs.conventions import Setting
from difftest.programs.intrinsics import building_blocks
from difftest.programs.recipes import RECIPES, SHARES, is_fit, write


class _Drawn(Choices):
    def __init__(self, draw: st.DrawFn) -> None:
        self._draw = draw

    def below(self, bound: int) -> int:
        return self._draw(st.integers(0, bound - 1))


def build_functions(families: Collection[str], setting: Setting) -> st.SearchStrategy[str]:
    backend, target = setting.backend, setting.target
    features = f" -mattr={target.features}" * bool(target.features)
    head = (
        f"; RUN: llc -mtriple={backend.triple} -mcpu={target.arch}{features} < %s\n"
        f'target triple = "{backend.triple}"\n\n'
    )
    shares = weighted({name: share for name, share in SHARES.items() if name in families})
    recipes = {
        family: weighted(
            {
                name: x.weight
                for name, x in RECIPES.items()
                if x.family == family and name != "variable"
            }
        )
        for family in families
    }
    if "ir-intrinsics" in families:
        building_blocks(setting)  # It takes seconds, which Hypothesis would hold against a draw.

    @st.composite
    def functions(draw: st.DrawFn) -> str:
        choices = _Drawn(draw)
        recipe = choices.pick(recipes[choices.pick(shares)])
        assume(is_fit(recipe, text := write(recipe, choices, setting), setting))
        return head + text

    return functions()
