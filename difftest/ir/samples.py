"""The numbers that a function is tried on: boundaries of their types, and of its own constants."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from functools import lru_cache
from random import Random

import numpy as np

from difftest.ir.types import Integer, Real
from difftest.numerics import ieee
from difftest.numerics.integers import Bits, ones, storage, wrap
from difftest.numerics.layout import Ints

_POOL = 2048
_STYLES = 8
"""The rows of a pool. The first `TAME` keep loops short and floats finite."""
TAME = 2
_POWERS = 4
"""The row with the integers around powers of two. A third of it goes to ties."""
_PRECISIONS = (8, 11, 24, 53)


class Samples:
    """Half of the threads draw all their numbers in one style, and the others mix the styles."""

    def __init__(
        self, seed: int, threads: int, constants: Collection[tuple[int, int]], *, is_tame: bool
    ) -> None:
        """`constants` are those of the function, each as its width and its bits."""
        self.rng = np.random.default_rng(seed)
        self._constants, self.is_tame = constants, is_tame
        self._styles = TAME if is_tame else _STYLES + bool(constants)
        self._own = self.rng.integers(self._styles, size=threads)
        self._is_mixed = self.rng.random(threads) < 0.5
        self._near: dict[Integer | Real, Bits] = {}

    def chance(self, probability: float, count: int) -> np.typing.NDArray[np.bool]:
        return self.rng.random(count) < probability

    def numbers(self, type: Integer | Real, threads: Ints, length: int | None = None) -> Bits:
        """As [thread], or with a length as [element, thread]."""
        shape = (len(threads),) if length is None else (length, len(threads))
        styles, places = np.divmod(self.rng.integers(self._styles * _POOL, size=shape), _POOL)
        styles = np.where(self._is_mixed[threads], styles, self._own[threads])
        bits: Bits = _pool(type)[styles % _STYLES, places]
        if type.bits <= 64:  # The last style has more values than a pool could hold.
            noise = self.rng.bit_generator.random_raw(shape) & np.uint64(ones(type.bits))
            bits = np.where(styles == _STYLES - 1, noise, bits)
        if self._styles > _STYLES:
            near = self._near_constants(type)
            bits = np.where(styles == _STYLES, near[places % len(near)], bits)
        return bits

    def _near_constants(self, type: Integer | Real) -> Bits:
        if type not in self._near:
            found = {0}
            for width, bits in self._constants:
                if isinstance(type, Integer):
                    number = bits - (bits >> width - 1 << width)
                    found |= {
                        bits,
                        number,
                        -number,
                        1 << bits % type.bits,
                        ones(type.bits) // (bits or 1),
                    }
                elif width == type.bits:
                    found |= {bits, bits ^ type.format.sign}
            near = [x + step for x in sorted(found) for step in (0, 0, 1, -1)]
            self._near[type] = wrap(np.array(near, object), type.bits)
        return self._near[type]


@lru_cache(maxsize=256)
def _pool(type: Integer | Real) -> Bits:
    random = Random(str(type))
    rows = _floats(type.format, random) if isinstance(type, Real) else _integers(type.bits, random)
    filled = [[x & ones(type.bits) for x in random.choices(row, k=_POOL)] for row in rows]
    if isinstance(type, Integer) and type.bits > _PRECISIONS[0] + 2:
        filled[_POWERS][::3] = [_tie(type.bits, random) for _ in filled[_POWERS][::3]]
    return np.array(filled, storage(type.bits))


def _tie(width: int, random: Random) -> int:
    """An integer that lies halfway between two floats, or next to that."""
    precision = random.choice([x for x in _PRECISIONS if x + 2 < width])
    dropped = max(random.randint(1, width - precision) for _ in range(2))
    kept = random.getrandbits(precision) | 1 << precision - 1
    tie = (kept << dropped | 1 << dropped - 1) + random.choice((0, 1, -1))
    return tie * random.choice((1, 1, -1)) & ones(width)


def _integers(width: int, random: Random) -> list[Sequence[int]]:
    top, many = 1 << width - 1, range(_POOL)
    edges = [0, 1, -1, top, top - 1]
    narrower = [1 << n for n in (7, 8, 15, 16, 23, 24, 31, 32, 63, 64) if n < width]
    powers = [1 << random.randrange(width) for _ in range(128)]

    def around(numbers: Sequence[int]) -> list[int]:
        return [sign * x + step for x in numbers for sign in (1, -1) for step in (0, 0, 1, -1)]

    def pattern() -> int:
        bytes_ = random.choices(
            [0, 0, 1, 0x7F, 0x80, 0xFF, 0xFF, random.getrandbits(8)], k=-(-width // 8)
        )
        return int.from_bytes(bytes(bytes_))

    def short() -> int:
        return random.getrandbits(random.randint(1, width)) * random.choice((1, 1, -1))

    return [
        range(5),
        [*range(-2, 17), *range(70)],
        edges,
        [*edges * 3, *around([*narrower, 2]), top + 1],
        around(powers),
        [pattern() for _ in many],
        [short() for _ in many],
        [random.getrandbits(width) for _ in many],
    ]


@np.errstate(all="ignore")
def _floats(type: ieee.Float, random: Random) -> list[Sequence[int]]:
    many, mantissa = range(_POOL), type.format.mantissa

    def encoded(numbers: Sequence[float]) -> list[int]:
        return [*map(int, type.encode(np.array(numbers, np.float64)))]

    def signed(codes: Sequence[int]) -> list[int]:
        return [code | sign for code in codes for sign in (0, type.sign)]

    def tie(code: int) -> int:
        """Halfway between two numbers of a narrower format, or next to that."""
        dropped = max(1, mantissa - random.choice((7, 10, 23, random.randrange(mantissa))))
        return (code >> dropped << dropped | 1 << dropped - 1) + random.choice((0, 0, 1, -1))

    nan, fraction = type.infinity | type.quiet, type.fraction
    ends = [
        1,
        2,
        fraction,
        fraction + 1,
        type.infinity - 1,
        nan + 5,
        type.infinity + 1,
        type.sign - 1,
    ]
    scales = (
        -149,
        -126,
        -25,
        -24,
        -14,
        -1,
        0,
        7,
        8,
        11,
        15,
        16,
        23,
        24,
        31,
        32,
        52,
        53,
        63,
        64,
        127,
    )
    powers = encoded([*(2.0**n for n in scales), 65504, 65520, 255, 127, 65535, 32767])
    moderate = encoded([random.uniform(-1, 1) * 2 ** random.randint(-3, 5) for _ in many])
    extreme = [random.getrandbits(mantissa + 3) for _ in range(_POOL // 4)]
    return [
        encoded([n / 2 for n in (*range(-8, 9), *range(-4, 5))]),
        moderate,
        signed([0, 0, type.one, type.infinity, nan]),
        signed([0, type.one, type.infinity, nan, *ends]),
        signed([code + step for code in powers if code for step in (0, 1, -1)]),
        [*map(tie, moderate)],
        signed([*extreme, *(type.infinity - 1 - x for x in extreme)]),
        [random.getrandbits(type.bits) for _ in many],
    ]
