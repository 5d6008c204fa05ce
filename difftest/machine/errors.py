"""How a run of the reference or of an interpreter can end without a result."""


class UndefinedError(Exception):
    """Something was done for which the ISA defines no behaviour."""


class UnsupportedError(Exception):
    """The interpreter lacks an instruction. The message names it."""


class TrapError(UndefinedError):
    """The code did something that the ISA leaves undefined."""
