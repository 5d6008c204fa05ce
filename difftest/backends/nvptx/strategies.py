"""The Hypothesis strategies for what only NVPTX has."""

from collections.abc import Sequence
from typing import TypeVar

from hypothesis import strategies as st

from difftest.backends.nvptx.families.tma import Mode
from difftest.backends.nvptx.targets import Arch, PtxTarget, parse_ptx, select_ptx_targets
from difftest.backends.nvptx.tensors.choosing import choose_map
from difftest.backends.nvptx.tensors.map import TensorMap
from difftest.errors import DifftestError, unknown
from difftest.model.words import either

T = TypeVar("T")


def tensor_maps(*, dim: int | None = None, mode: str | None = None) -> st.SearchStrategy[TensorMap]:
    """Maps of small tensors at address 0, within the limits of the driver API.

    `dim` is the rank, and `mode` an access mode such as "im2col" or "gather4". A map is valid for
    a load in that mode, or with "scatter4" for a store.
    """
    if mode is not None and mode not in list(Mode):
        raise unknown("tensor mode", mode, Mode)
    modes = [Mode(mode)] if mode else list(Mode)
    if fitting := [m for m in modes if dim is None or dim in m.dims]:
        return _maps(dim, fitting)
    raise DifftestError(f"{mode or 'a tensor'} needs {either(modes[0].dims)} dimensions, not {dim}")


@st.composite
def _maps(draw: st.DrawFn, dim: int | None, modes: Sequence[Mode]) -> TensorMap:
    def choose(options: Sequence[T], /) -> T:
        return draw(st.sampled_from(options))

    mode = choose(modes)
    return choose_map(choose, dim or choose(mode.dims), mode, is_store=mode is Mode.SCATTER4)


def targets(
    *, arch: str | int | None = None, ptx: str | int | None = None
) -> st.SearchStrategy[PtxTarget]:
    """NVPTX targets that exist. `arch` ("sm_100a") and `ptx` (86) each fix one half."""
    own = None if arch is None else Arch.parse(str(arch))
    return st.sampled_from(select_ptx_targets(own, None if ptx is None else parse_ptx(str(ptx))))
