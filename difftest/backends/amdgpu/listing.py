"""The AMDGCN of a probed call."""

import re

from difftest.backends.amdgpu.backend import AMDGPU
from difftest.backends.amdgpu.targets import GfxTarget
from difftest.model.code import Module
from difftest.probe.listing import Line, Listing

_REGISTER = re.compile(r"\b([vsa])(?:(\d+)|\[(\d+):\d+\])")


class GfxListing(Listing):
    backend = AMDGPU
    frame = re.compile(r"s_set_?pc")
    glue = re.compile(
        r"[sv]_(dual_)?mov(k)?_[bi]\d+(_e\d+)?$|v_accvgpr|v_readfirstlane|s_wait|s_nop|v_nop"
        r"|s_delay_alu|s_clause|s_set_vgpr_msb"
    )
    whole_warp = re.compile(r"v_(wmma|swmmac|mfma|smfmac)_")
    cross_lane = re.compile(
        r"v_(read|write|perm)lane|ds_(swizzle|b?permute)|\w+_(dpp|load_tr|read\w*_tr)"
    )
    least_likeness = 1  # A bit of the encoding may mean something else on another processor.
    topic_words = 2

    @staticmethod
    def statements(function: str) -> list[str]:
        return function.split("\n")

    @staticmethod
    def alone(line: Line, code: Module, target: GfxTarget) -> Module:
        return Module("", f"\t{line}")

    def trace(self, main: Line) -> str:
        """Arguments arrive in scalar registers, in order. They are numbered by that."""
        origins: dict[str, int] = {}

        def origin(register: re.Match[str]) -> int | None:
            number = int(register[2] or register[3])
            return origins.get(f"{register[1]}{number}", number if register[1] == "s" else None)

        for line in self.lines[: self.lines.index(main)]:
            for move in str(line).split(" :: "):
                registers = list(_REGISTER.finditer(move))
                if (
                    "mov" in move
                    and len(registers) == 2
                    and (source := origin(registers[1])) is not None
                ):
                    origins[f"{registers[0][1]}{registers[0][2] or registers[0][3]}"] = source
        head, comma, tail = main.operands.partition(",")
        order = sorted({origin(x) for x in _REGISTER.finditer(tail)} - {None}, key=lambda n: n or 0)

        def name(register: re.Match[str]) -> str:
            return "_" if (source := origin(register)) is None else f"in{order.index(source)}"

        operands = _REGISTER.sub("_", head) + comma + _REGISTER.sub(name, tail)
        return str(Line(re.sub(r"_e(32|64)$", "", main.mnemonic), operands))
