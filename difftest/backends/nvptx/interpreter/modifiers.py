"""Reading the mnemonic of a matrix instruction back into the axes that it spells."""

from collections.abc import Iterable
from typing import TypeVar

from difftest.machine.errors import TrapError, UnsupportedError
from difftest.model.op import Op

T = TypeVar("T")
AnyOp = TypeVar("AnyOp", bound=Op)


class Modifiers:
    """Those of a mnemonic that are still unread. Each may be a sequence, such as "xor.popc"."""

    def __init__(self, mnemonic: str) -> None:
        self._mnemonic = mnemonic
        self._unread = f".{mnemonic.partition('.')[2]}."

    def optional(self, choices: Iterable[T], spelling: str = "{}") -> T | None:
        """Read the leftmost of `choices`, if there is one."""
        spelled = {f".{spelling.format(choice)}.": choice for choice in choices}
        present = [text for text in spelled if text in self._unread]
        if not present:
            return None
        first = min(present, key=self._unread.index)
        self._unread = self._unread.replace(first, ".", 1)
        return spelled[first]

    def one(self, choices: Iterable[T], spelling: str = "{}") -> T:
        choices = list(choices)
        if (choice := self.optional(choices, spelling)) is None:
            names = " or ".join(f".{spelling.format(choice)}" for choice in choices)
            raise TrapError(f"{self._mnemonic} lacks {names}")
        return choice

    def flag(self, name: str) -> bool:
        return self.optional([name]) is not None

    def require(self, *names: str) -> None:
        for name in names:
            self.one([name])

    def finish(self, op: AnyOp) -> AnyOp:
        """`op`, if the ISA has it and it accounts for every modifier."""
        for violation in op.violations():
            raise TrapError(f"there is no {self._mnemonic}: {violation.message}")
        if self._unread != ".":
            raise UnsupportedError(self._mnemonic)
        return op
