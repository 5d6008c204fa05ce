"""How a run of the reference or of an interpreter can end without a result."""

from typing import SupportsInt


class UndefinedError(Exception):
    """Something was done for which the ISA defines no behaviour."""

    thread: int | None = None
    """One that did it, if that is known."""

    def by(self, thread: SupportsInt) -> "UndefinedError":
        self.thread = int(thread)
        return self


class OpenResultError(UndefinedError):
    """An instruction may run on these operands, but the manual does not say what it gives."""


class UnsupportedError(Exception):
    """The reference or the interpreter lacks something. The message names it."""


class LimitError(UnsupportedError):
    """A run needs more than one of the stated limits allows."""


class TrapError(UndefinedError):
    """The code did something that the ISA leaves undefined."""


class RaceError(TrapError):
    """Nothing orders two accesses to the same byte, and one of them writes."""


class DeadlockError(TrapError):
    """Each warp waits for something that none of the others will do."""
