"""Where flat addresses point. CDNA5 has a range of them for the scratch of each lane."""

import numpy as np

from difftest.backends.amdgpu.families.aperture import Aperture, Cast
from difftest.backends.amdgpu.interpreter.handlers import GfxMachine
from difftest.backends.amdgpu.interpreter.terms import FLAT_SCRATCH_BASE
from difftest.backends.amdgpu.interpreter.wave import joined, parted
from difftest.backends.amdgpu.targets import GfxTarget, Isa
from difftest.machine.errors import UndefinedError
from difftest.machine.memory import generic, window
from difftest.machine.semantics import Semantics, Values, computes
from difftest.model.operands import Space
from difftest.numerics.integers import Flags
from difftest.numerics.layout import Words


def _flat(space: Space, addresses: Words, target: GfxTarget) -> Words:
    if space is Space.LOCAL and target.isa is Isa.CDNA5:
        lanes = np.arange(target.wave, dtype=np.uint64)
        return addresses + np.uint64(FLAT_SCRATCH_BASE) + (lanes << np.uint64(52))
    return generic(space, addresses)


def _is_in(space: Space, flat: Words, target: GfxTarget) -> Flags:
    """The reference for IR keeps a stack in its window on every target."""
    flags: Flags = flat >> 32 == window(space) >> 32
    if space is Space.LOCAL and target.isa is Isa.CDNA5:
        flags |= flat >> 58 == FLAT_SCRATCH_BASE >> 58
    return flags


def _places(rng: np.random.Generator, target: GfxTarget) -> Words:
    """Zero is an address like any other there."""
    places = rng.integers(2**16, size=target.wave, dtype=np.uint64)
    places[rng.integers(target.wave)] = 0
    return places


@computes
def _aperture(op: Aperture) -> Semantics | None:
    if op.query == "groupstaticsize":
        return None  # It depends on how the compiler lays out the LDS.
    space = Space.SHARED if op.query == "is_shared" else Space.LOCAL

    def draw(rng: np.random.Generator, machine: GfxMachine, special: bool) -> Values:
        target = machine.hardware
        places = _places(rng, target)
        inside = [_flat(x, places, target) for x in (Space.SHARED, Space.LOCAL)]
        pointers = [*inside, places, places + 2**36, inside[0] + 2**32, inside[1] - 2**32]
        return {"p": parted(np.choose(rng.permutation(target.wave) % 6, pointers), 2)}

    def apply(values: Values, machine: GfxMachine) -> Values:
        return {"d": _is_in(space, joined(values["p"]), machine.hardware).astype("u4")[:, None]}

    return Semantics(draw, apply, is_lanewise=True)


@computes
def _cast(op: Cast) -> Semantics:
    def draw(rng: np.random.Generator, machine: GfxMachine, special: bool) -> Values:
        places = _places(rng, machine.hardware)
        flat = _flat(op.space, places, machine.hardware)
        return {"p": parted(places, 1) if op.to_flat else parted(flat, 2)}

    def apply(values: Values, machine: GfxMachine) -> Values:
        pointers = joined(values["p"])
        if op.to_flat:
            return {"d": parted(_flat(op.space, pointers, machine.hardware), 2)}
        if not _is_in(op.space, pointers, machine.hardware).all():
            raise UndefinedError("a pointer is cast to a space that it does not point into")
        return {"d": parted(pointers, 1)}

    return Semantics(draw, apply)
