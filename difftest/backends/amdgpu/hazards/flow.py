"""Where control may go from each line of a function."""

import re
from collections.abc import Sequence

from difftest.backends.amdgpu.assembly import LABEL, Statement

_JUMPS = ("s_setpc_b64", "s_set_pc_i64", "s_add_pc_i64")
_FAR_GOAL = re.compile(r"(\.LBB\w+)-\.Lpost_\w+")
_FAR_BRANCH = 6
"""The most lines that llc takes to compute the goal of a branch that is too far for s_branch."""


def is_call(statement: Statement) -> bool:
    return statement.mnemonic.startswith(("s_swap", "s_call"))


class Flow:
    """A call is taken to come back to the next line."""

    def __init__(self, lines: Sequence[Statement]) -> None:
        self._lines = lines
        self._labels = {x.operands[0]: at for at, x in enumerate(lines) if x.mnemonic == LABEL}
        jumps = (at for at, x in enumerate(lines) if x.mnemonic in _JUMPS)
        self.returns = {
            at for at in jumps if lines[at].operands == ("s[30:31]",) and not self.successors(at)
        }
        """The lines that return to a caller. In a kernel, a far branch may use those registers."""

    def successors(self, at: int) -> list[int]:
        mnemonic, operands, *_ = self._lines[at]
        following = [at + 1] if at + 1 < len(self._lines) else []
        if mnemonic.startswith(("s_branch", "s_cbranch")):
            return self._at(operands[-1:]) + following * (mnemonic != "s_branch")
        if mnemonic in _JUMPS:
            sums = self._lines[max(at - _FAR_BRANCH, 0) : at + 1]
            return self._at(_FAR_GOAL.findall(" ".join(map(str, sums)))[-1:])
        is_last = mnemonic.startswith("s_endpgm") or (mnemonic, *operands) == ("s_trap", "2")
        return [] if is_last else following

    def _at(self, names: Sequence[str]) -> list[int]:
        return [self._labels[x] for x in names if x in self._labels]
