"""What the ops on quads, the shuffle and the copies of whole-wave mode compute."""

from dataclasses import replace

import numpy as np

from difftest.backends.amdgpu.families.lanes_semantics import (
    Gather,
    across_lanes,
    any_value,
    gathering,
    word_of,
)
from difftest.backends.amdgpu.families.masks import Quad, Shuffle, WholeWave
from difftest.backends.amdgpu.interpreter.handlers import GfxMachine
from difftest.backends.amdgpu.interpreter.wave import words_in
from difftest.backends.amdgpu.numerics.packed import join, split
from difftest.machine.semantics import Semantics, Unknown, Values, computes
from difftest.numerics.integers import Flags, ones

_MASKS = (0, 1, 8, 0x8000_0000, 0x0124_8F30, 0x8000_0001_0000_0000, 0x1000_2F00_0408_0010, ones(64))
"""Empty quads, full ones and each single bit, at both ends of each word."""


def _in_quads(flags: Flags) -> Flags:
    """Whether the quad that each is in has one set."""
    quads: Flags = flags.reshape(*flags.shape[:-1], -1, 4).any(axis=-1).repeat(4, axis=-1)
    return quads


def _vote(op: Quad) -> Semantics:
    """LLVM does not say what an inactive lane votes."""

    def votes(values: Values) -> Flags:
        return values["a"][:, 0].astype(bool)

    def apply(values: Values, machine: GfxMachine) -> Values:
        return {"d": _in_quads(votes(values)).astype(np.uint32)[:, None]}

    def open_lanes(values: Values, machine: GfxMachine, unknown: Unknown) -> Flags:
        return _in_quads(unknown["a"])

    drawers = {"a": lambda rng, lanes: rng.integers(6, size=lanes) == 0}
    return across_lanes(op, apply, open_lanes, drawers=drawers)


@computes
def _quad(op: Quad) -> Semantics:
    if op.form == "vote":
        return _vote(op)
    verb, type = op.form.partition("_")[0], op.signature().inputs[0].type

    def apply(values: Values, machine: GfxMachine) -> Values:
        bits = split(values["a"], 1) != 0
        if verb == "bitreplicate":
            bits = bits.repeat(2, axis=1)
        elif verb == "wqm":
            bits = _in_quads(bits)
        else:
            bits = np.pad(_in_quads(bits)[:, ::4], ((0, 0), (0, type.bits * 3 // 4)))
        return {"d": join(bits.astype(np.int64), 1)}

    def draw(rng: np.random.Generator, machine: GfxMachine, special: bool) -> Values:
        """So few bits are set that many a quad has none."""
        words = rng.integers(2**32, size=(3, 1, words_in(type)), dtype=np.uint32)
        return {"a": np.bitwise_and.reduce(words).repeat(machine.hardware.wave, axis=0)}

    meaning = across_lanes(op, apply, lambda values, machine, unknown: unknown["a"], "a")
    return replace(meaning, draw=draw, edges={"a": sorted({x & ones(type.bits) for x in _MASKS})})


@computes
def _shuffle(op: Shuffle) -> Semantics:
    """A lane's number wraps around."""

    def gather(values: Values, machine: GfxMachine) -> Gather:
        return Gather(word_of(values, "lane") % machine.hardware.wave)

    return gathering(op, gather)


@computes
def _whole_wave(op: WholeWave) -> Semantics:
    """While all lanes are active, each is a copy. `ir/whole_warps.py` has the rest.

    No input is free, since a generated program must not have inactive lanes compute just anything.
    """
    inputs = op.signature().inputs

    def draw(rng: np.random.Generator, machine: GfxMachine, special: bool) -> Values:
        return {x.name: any_value(rng, x.type, machine.hardware.wave, special) for x in inputs}

    constants = {x.name: (0, 1) for x in inputs}
    return Semantics(draw, lambda values, _: {"d": values["a"]}, constants=constants)
