"""The families of the group `ir`, and the ways in which each writes a program."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial
from typing import NamedTuple

from difftest.programs import (
    arithmetic,
    control,
    intrinsics,
    lanes,
    memory,
    pointers,
    queries,
    signatures,
    variables,
)
from difftest.programs.builder import Builder
from difftest.programs.choices import Choices, Seeded
from difftest.programs.conventions import Setting
from difftest.programs.idioms import IDIOMS


class Recipe(NamedTuple):
    family: str
    write: Callable[[Builder], str]
    weight: int
    """How often it is drawn within its family, until a run has learnt better."""
    accepts: Callable[[str, Setting], bool] = lambda text, setting: True


RECIPES = {
    "expression": Recipe("ir-arithmetic", arithmetic.random_expression, 110),
    "known operands": Recipe("ir-arithmetic", arithmetic.on_known_operands, 110),
    "vectors": Recipe("ir-arithmetic", arithmetic.on_vectors, 50),
    # A long formula has more alternatives to try.
    **{
        x: Recipe("ir-arithmetic", partial(arithmetic.near_miss, y), 4 + len(y.formula) // 40)
        for x, y in IDIOMS.items()
    },
    "neighbours": Recipe("ir-memory", memory.neighbours, 40),
    "accesses": Recipe("ir-memory", memory.on_buffers("llllssssm"), 25),
    "copies": Recipe("ir-memory", memory.on_buffers("c"), 8),
    "atomics": Recipe("ir-memory", memory.on_buffers("aaas"), 12),
    "own memory": Recipe("ir-memory", memory.on_own_memory, 25),
    "pointers": Recipe("ir-memory", pointers.as_values, 10),
    "graph": Recipe("ir-control", control.graph, 35),
    "loop": Recipe("ir-control", control.loop, 12),
    "entry": Recipe("ir-signatures", signatures.entry, 20),
    "call": Recipe("ir-signatures", signatures.call, 15),
    "variadic": Recipe("ir-signatures", signatures.variadic, 3),
    "variable": Recipe("ir-globals", variables.variable, 20),
    "table": Recipe("ir-globals", variables.table, 8),
    "ids": Recipe("ir-intrinsics", queries.on_ids, 4, intrinsics.is_specified),
    "spaces": Recipe("ir-intrinsics", queries.on_spaces, 2, intrinsics.is_specified),
    "intrinsic": Recipe("ir-intrinsics", intrinsics.around_intrinsic, 15, intrinsics.is_specified),
    "own": Recipe("ir-intrinsics", intrinsics.of_back_end, 12, intrinsics.is_specified),
    "lanes": Recipe("ir-intrinsics", lanes.across_lanes, 30, intrinsics.is_specified),
}


SHARES = {
    "ir-arithmetic": 75,
    "ir-memory": 11,
    "ir-control": 5,
    "ir-signatures": 4,
    "ir-globals": 3,
    "ir-intrinsics": 2,
}
"""Of the programs that `fuzz` draws, in percent."""


class Program(NamedTuple):
    family: str
    recipe: str
    text: str
    """A function or a variable that is called `NAME`, and what it needs."""
    choices: Sequence[int] = ()
    """If it is reduced by them, those that make it."""


def write(recipe: str, choices: Choices, setting: Setting) -> str:
    return RECIPES[recipe].write(Builder(choices, setting))


def is_fit(recipe: str, text: str, setting: Setting) -> bool:
    """It has nothing that the back end is known to lack, and can tell something."""
    return not setting.conventions.lack_in(text) and RECIPES[recipe].accepts(text, setting)


def draw(recipe: str, choices: Seeded, setting: Setting) -> Program:
    while True:
        choices.made = []
        if is_fit(recipe, text := write(recipe, choices, setting), setting):
            family = RECIPES[recipe].family
            # Editing the text cannot make a type smaller in all the places where it stands.
            has_types = family in ("ir-signatures", "ir-globals")
            return Program(family, recipe, text, choices.made * has_types)
