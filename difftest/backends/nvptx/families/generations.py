"""Sets of targets that the notes of several instructions repeat."""

from difftest.backends.nvptx.availability import since

ANYWHERE = since("sm_60", ptx=60)
HOPPER = since("sm_90", ptx=80)
DATACENTER_BLACKWELL = since("sm_100a", "sm_101a", ptx=86) | since(
    "sm_100f", "sm_101f", "sm_110f", ptx=88
)
BLACKWELL_FAMILIES = since("sm_100f", "sm_101f", "sm_110f", "sm_120f", ptx=88)
BLACKWELL = since("sm_100a", "sm_101a", "sm_120a", ptx=86) | BLACKWELL_FAMILIES
RUBIN = since("sm_107f", ptx=94)
