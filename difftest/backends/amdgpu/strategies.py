"""The Hypothesis strategies for what only AMDGPU has."""

from hypothesis import strategies as st

from difftest.backends.amdgpu.targets import GfxTarget, Processor, select_gfx_targets


def gfx_targets(
    *, arch: str | None = None, wave: int | None = None
) -> st.SearchStrategy[GfxTarget]:
    """AMDGPU targets that exist. `arch` ("gfx1100") and `wave` (64) each fix one half."""
    return st.sampled_from(
        select_gfx_targets(None if arch is None else Processor.parse(arch), wave)
    )
