"""Guessing the types of an overloaded intrinsic. A wrong guess is refused, and costs only time."""

import re
from collections.abc import Iterator
from itertools import product

from difftest.model.probe import words_of
from difftest.probe.intrinsics.declaration import Declaration, Sort
from difftest.probe.prober import Prober

Types = tuple[str, ...]

_VALUES = {
    Sort.INTEGER: ("i32", "i64", "i16"),
    Sort.FLOAT: ("f32", "f64", "f16", "bf16"),
    Sort.FLOATS: ("v4f32", "v2f16", "v2bf16"),
    Sort.INTEGERS: ("v2i32",),
}
_OF_WIDTH = {
    "b32": ("i32",),
    "b64": ("v2i32", "v4i16"),
    "b96": ("v3i32",),
    "b128": ("v4i32", "v8i16"),
}
_SHAPE = re.compile(r"\.(b?f16|[fi]32|bf16f32)\.(\d+)x(\d+)x(\d+)\.(\w+)")


def choices(declaration: Declaration, slot: int) -> list[str]:
    """The types to try in one slot, the likeliest first."""
    sorts = declaration.overloads[slot]
    if sorts == {Sort.POINTER}:
        return [f"p{space}" for space in Prober.of(declaration.backend).spaces]
    if slot in _descriptors(declaration) or _SHAPE.search(declaration.name):
        return []
    return [type for sort, types in _VALUES.items() if sort in sorts for type in types]


def plausible(declaration: Declaration) -> list[Types]:
    """Several only where the name hints at several, which may each have targets of their own."""
    if shape := _SHAPE.search(declaration.name):
        found = dict.fromkeys(_fragments(declaration, shape))
        return [types for types in found if len(types) == len(declaration.overloads)] or [
            ("v8i32",) * len(declaration.overloads)
        ]
    descriptors = _descriptors(declaration)
    slots = [
        [descriptors[slot]] if slot in descriptors else _likeliest(declaration, slot)
        for slot in range(len(declaration.overloads))
    ]
    return list(product(*slots))


def _likeliest(declaration: Declaration, slot: int) -> Types:
    words, sorts = words_of(declaration.name), declaration.overloads[slot]
    if slot == 0 and Sort.INTEGERS in sorts and words[-1] in _OF_WIDTH:
        return _OF_WIDTH[words[-1]]
    if slot == 0 and Sort.FLOATS in sorts:
        if "pk" in words:
            return tuple(f"v2{word}" for word in words if word in ("f16", "bf16")) or ("v2f16",)
        if "gather4" in words or "msaa" in words:
            return ("v4f32",)
        if "atomic" not in words and declaration.family in ("image", "buffer", "tbuffer"):
            return ("f32",)
    if {Sort.INTEGER, Sort.INTEGERS} == sorts and _is_lane_mask(declaration, slot):
        return "i32", "i64"
    return (*choices(declaration, slot), "v4i32")[:1]


def _is_lane_mask(declaration: Declaration, slot: int) -> bool:
    return slot == 0 and words_of(declaration.name)[-1] in ("ballot", "icmp", "fcmp")


def _descriptors(declaration: Declaration) -> dict[int, str]:
    """After an image's data and coordinates come its resource and its sampler, of any type."""
    if declaration.family != "image":
        return {}
    free = [n for n, sorts in enumerate(declaration.overloads) if n and len(sorts) == len(Sort)]
    return dict(zip(free, ("v8i32", "v4i32"), strict=False))


def _fragments(declaration: Declaration, shape: re.Match[str]) -> Iterator[Types]:
    """What a lane holds of each matrix of a product, for the ways in which waves share them."""
    result, source = shape[1].removesuffix("f32") or "f32", shape[5]
    m, n, k = map(int, shape.group(2, 3, 4))
    is_sparse = declaration.family.startswith("s")
    sorts = declaration.overloads
    if declaration.result != "$0":  # Only A and B are overloaded.
        yield (_held(source, m * k // 64, Sort.INTEGERS in sorts[0]),) * len(sorts)
        return
    for lanes, is_repeated in product((32, 64), (False, True)):
        if is_repeated and (is_sparse or k != 16):
            continue
        padding = 2 if is_repeated and result.endswith("16") else 1
        d = _held(result, m * n * padding // lanes, Sort.INTEGERS in sorts[0])
        a, b = (
            _held(source, k if is_repeated else rows * k // lanes, Sort.INTEGERS in sorts[1])
            for rows in (m // 2 if is_sparse else m, n)
        )
        if is_sparse:
            yield from ((d, a, b, index) for index in ("i16", "i32", "i64"))
        elif shape[1] == "bf16f32":
            yield d, a, _held("f32", m * n // lanes, as_integers=False)
        else:
            yield from ((d, a), (d, a, b))


def _held(element: str, count: int, as_integers: bool) -> str:
    if element not in ("f16", "bf16", "f32", "i32"):  # Narrower ones are packed into words.
        bits = re.search(r"\d", element)
        element, count = "i32", max(1, count * int(bits[0] if bits else 8) // 32)
    elif as_integers and element.endswith("16"):
        element = "i16"
    return f"v{count}{element}" if count > 1 else element
