"""The argument of an intrinsic that sets the cache policy of its instruction."""

from difftest.backends.amdgpu.families.builtin import CDNA3_AND_4, GFX9, GFX12
from difftest.backends.amdgpu.targets import GfxTarget, Isa

FLAGS = (0, 1, 2, 3)
"""Before RDNA4, each bit is a flag. Every generation has these."""
HINTS_AND_SCOPES = (0, 1, 2 | 2 << 3, 3 << 3)
"""From RDNA4 on, three bits of a temporal hint lie below two of a scope."""

_HINTS = ("", "NT", "HT", "LU")
_ATOMIC_HINTS = ("", "RETURN", "NT", "NT_RETURN", "0x4", "0x5")
"""The last two cascade. llc has a word for that only at the scope of the device or wider."""


def cache_policy(bits: int, target: GfxTarget, verb: str = "load") -> list[str]:
    """As modifiers. A processor ignores the flags that it lacks."""
    if target in GFX12:
        hint = (_ATOMIC_HINTS if verb == "atomic" else _HINTS)[bits % 8]
        scope = ("", "SE", "DEV", "SYS")[bits // 8]
        return [f"th:TH_{verb.upper()}_{hint}"] * bool(hint) + [f"scope:SCOPE_{scope}"] * bool(
            scope
        )
    names = {1: "glc", 2: "slc"}
    if target in CDNA3_AND_4:
        names = {1: "sc0", 2: "nt", 16: "sc1"}
    elif target.isa is Isa.CDNA2:
        names[16] = "scc"
    elif target not in GFX9:
        names[4] = "dlc"
    return [name for bit, name in names.items() if bits & bit]
