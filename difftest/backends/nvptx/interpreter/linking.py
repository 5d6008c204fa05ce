"""Giving the variables and functions of a file their addresses, and the variables their bytes."""

import re

import numpy as np

from difftest.backends.nvptx.assembly import literal
from difftest.backends.nvptx.declarations import Declaration, File, Function
from difftest.machine.errors import LimitError, TrapError, UnsupportedError
from difftest.machine.launch import Launch
from difftest.machine.memory import home_of, window
from difftest.machine.pages import MAX_PAGES, PAGE
from difftest.model.operands import Space
from difftest.numerics.layout import Bytes

_ITEM = re.compile(
    r"(?:(?P<mask>0x[0-9A-F]+)\()?(?P<generic>generic\()?(?P<name>[\w$%]+)\)?"
    r"(?:\+?(?P<offset>-?\d{1,20}))?\)?"
)


def mangled(name: str) -> str:
    """NVPTX spells what PTX does not allow in a name."""
    return re.sub(r"[^\w$]", "_$_", name, flags=re.ASCII)


class Linker:
    """It places each symbol on first use, unless the launch has."""

    def __init__(self, file: File, launch: Launch) -> None:
        self.file, self._memory = file, launch.memory
        self._addresses = {mangled(name): address for name, address in launch.symbols.items()}
        self._defined: set[str] = set()

    def address(self, name: str, function: Function | None = None) -> int | None:
        """In its own state space."""
        variable = (function and function.variables.get(name)) or self.file.variables.get(name)
        if name not in self._addresses and (variable or name in self.file.functions):
            space = Space(variable.space if variable else "global")
            if variable and variable.length is None:
                raise UnsupportedError(f"the size of {name}")
            self._addresses[name] = self._memory.reserve(
                space, variable.size if variable else 1, 4096
            )
        if (start := self._addresses.get(name)) is None:
            return None
        if variable and name not in self._defined:
            self._defined.add(name)
            if variable.space == Space.SHARED or variable.is_external:
                self._memory.provide(start, variable.size)
            else:
                self._memory.define(start, self.content(variable))
        return start - window(home_of(start))

    def function_at(self, address: int) -> Function:
        for name in (x for x, start in self._addresses.items() if start == address):
            return self.function(name)
        raise TrapError(f"{address:#x} is called, and is no function")

    def function(self, name: str) -> Function:
        if name not in self.file.functions:
            raise UnsupportedError(f"the body of {name}")
        return self.file.functions[name]

    def content(self, variable: Declaration) -> Bytes:
        if variable.size > MAX_PAGES * PAGE:
            raise LimitError(f"room for {variable.name}")
        size = variable.bits // 8
        items = [x for x in re.split(r"[\s{},]+", variable.initializer) if x]
        if len(items) * size > variable.size:
            raise TrapError(f"{variable.name} has more initial values than elements")
        data = b"".join((self._item(x) % 256**size).to_bytes(size, "little") for x in items)
        return np.frombuffer(data.ljust(variable.size, b"\0"), np.uint8)

    def _item(self, text: str) -> int:
        """PTX ISA, "Initializers"."""
        if (number := literal(text)) is not None:
            return number
        match = _ITEM.fullmatch(text)
        if not match or (address := self.address(match["name"])) is None:
            raise UnsupportedError(f"the initializer {text}")
        address = self._addresses[match["name"]] if match["generic"] else address
        address += int(match["offset"] or 0)
        mask = int(match["mask"] or "-1", 0)
        return (address & mask) // (mask & -mask or 1)
