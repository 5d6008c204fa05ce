"""What LangRef says of each opcode and target-independent intrinsic.

Importing this package fills the table of operations.
"""

from difftest.ir.meanings import (
    accesses,
    atomics,
    casts,
    floats,
    hints,
    integers,
    transfers,
    vectors,
)

__all__ = ["accesses", "atomics", "casts", "floats", "hints", "integers", "transfers", "vectors"]
