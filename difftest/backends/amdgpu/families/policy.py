"""The argument of an intrinsic that sets the cache policy of its instruction."""

from difftest.backends.amdgpu.availability import on
from difftest.backends.amdgpu.families.builtin import GFX12
from difftest.backends.amdgpu.targets import GfxTarget, Isa

FLAGS = (0, 1, 2, 3)
"""Before RDNA4, each bit is a flag. Every generation has these."""
HINTS_AND_SCOPES = (0, 1, 2 | 2 << 3, 3 << 3)
"""From RDNA4 on, three bits of a temporal hint lie below two of a scope."""

_RENAMED = on(Isa.CDNA3, Isa.CDNA4)


def cache_policy(bits: int, target: GfxTarget, verb: str = "load") -> list[str]:
    """As modifiers."""
    if target not in GFX12:
        names = ("sc0", "nt") if target in _RENAMED else ("glc", "slc")
        return [name for i, name in enumerate(names) if bits >> i & 1]
    hint, scope = ("", "NT", "HT", "LU")[bits & 3], ("", "SE", "DEV", "SYS")[bits >> 3]
    return [f"th:TH_{verb.upper()}_{hint}"] * bool(hint) + [f"scope:SCOPE_{scope}"] * bool(scope)
