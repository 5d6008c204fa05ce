"""What opt and llc say of the passes that they run."""

import re
from bisect import bisect_left
from collections.abc import Callable, Sequence

from difftest.toolchain.resident import BISECT

SELECTION = "instruction selection"
"""It stands for all that cannot be skipped from there on."""
LIST_PASSES = f"{BISECT}=1000000"
_BISECTED = re.compile(r"^BISECT: running pass \((\d+)\) (.*?) on ", re.M)
_RUNNING = re.compile(r"""^\d+\.\s+Running pass ['"](.*?)['"] on function""", re.M)
_SELECTOR = re.compile("Instruction Selection|isel")
_NOISE = re.compile(r"\s*(PLEASE submit|#?\d+ +(\S+ +)?0x|0\.\s+Program arguments|Stack dump w|$)")
_FRAME = re.compile(r"^ *#?\d+ +(?:\S+ +)?0x[0-9a-f]+ (?!llvm::sys::)([\w:~]+::[\w~]+)", re.M)
_MAX_LINES, _MAX_FRAMES = 12, 6


def listed(stderr: str) -> list[str]:
    """The passes that can be skipped, from a run with `LIST_PASSES`."""
    return [name for _, name in _BISECTED.findall(stderr)]


def count_until(passes: Sequence[str], shows: Callable[[str], bool]) -> int:
    """How many of them must run for a fault to show. `shows` is given the option for a number."""
    if shows(f"{BISECT}=0"):  # That is the commonest answer, and bisecting would find it last.
        return 0
    return bisect_left(range(len(passes)), True, 1, key=lambda n: shows(f"{BISECT}={n}"))


def of_llc(title: str) -> str:
    return SELECTION if _SELECTOR.search(title) else title


def failed_in(stderr: str) -> str | None:
    """The pass that a program's stack dump names. The library prints no dump."""
    if "Cannot select" in stderr:
        return SELECTION
    return next(map(of_llc, reversed(_RUNNING.findall(stderr))), None)


def excerpt(stderr: str) -> str:
    """What is worth quoting of a tool that has failed: no addresses, and no path to the tool."""
    lines = [line.rstrip()[:200] for line in stderr.splitlines() if not _NOISE.match(line)]
    frames = [] if "Cannot select" in stderr else _FRAME.findall(stderr)[:_MAX_FRAMES]
    text = "\n".join([*lines[:_MAX_LINES], *(f"  in {frame}" for frame in frames)])
    return re.sub(r"(?m)^/\S*/", "", text).removesuffix("Stack dump:").strip()
