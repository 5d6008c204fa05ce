"""Calling a function of PTX. Each parameter is the bytes that its argument has in memory."""

from difftest.backends.nvptx.backend import NVPTX
from difftest.backends.nvptx.declarations import Declaration, File
from difftest.backends.nvptx.interpreter.linking import Linker, mangled
from difftest.backends.nvptx.interpreter.warp import Warp
from difftest.backends.nvptx.platform import PtxPlatform
from difftest.backends.nvptx.targets import PtxTarget
from difftest.ir.encoding import unpack
from difftest.ir.types import Integer, Layout, Leaf, Pointer, Real
from difftest.ir.values import Datum, Value, build
from difftest.machine.errors import TrapError, UnsupportedError
from difftest.machine.launch import Launch
from difftest.model.operands import Space
from difftest.numerics.integers import to_bytes
from difftest.numerics.layout import Bytes, Words
from difftest.validation.code import Argument, Call, Code, Data, widened

_ALIGNMENT = 16


class PtxCode(Code):
    backend = NVPTX
    is_lockstep = False

    def __init__(self, text: str, target: PtxTarget, triple: str, llvm: int) -> None:
        self._file, self._arch = File(text), PtxPlatform.hardware(target)
        self._is_narrow = not triple.startswith("nvptx64")
        self._zero_extended = 16 if llvm <= 20 else 0
        """Up to this many bits, a caller extends an argument that does not say how."""

    def call(self, call: Call, launch: Launch) -> Datum:
        if self._is_narrow:
            raise UnsupportedError("a model of 32-bit addressing")
        warp = Warp(launch, self._arch, self._file)
        warp.active = warp.alive = call.threads
        function = warp.linker.function(mangled(call.name))
        # From LLVM 23 on, an empty argument has no parameter.
        arguments = [
            x
            for x in call.arguments
            if call.layout.size(x.type) or len(call.arguments) == len(function.parameters)
        ]
        if len(arguments) != len(function.parameters):
            raise TrapError(
                f"it declares {len(function.parameters)} parameters for {len(arguments)}"
            )
        results = [warp.push(x.size, max(x.align, _ALIGNMENT)) for x in function.results]
        places = [
            _pass(warp, argument, parameter, call.layout, self._zero_extended)
            for argument, parameter in zip(arguments, function.parameters, strict=True)
        ]
        warp.call(function, [*results, *places])
        return _result(call, launch, results[0] if results else warp.push(0, 1))

    def data(self, name: str, launch: Launch) -> Data | None:
        variable = self._file.variables.get(mangled(name))
        return variable and Data(Linker(self._file, launch).content(variable), variable.align)

    def listing(self, name: str) -> str:
        found = self._file.functions.get(mangled(name)) or self._file.variables.get(mangled(name))
        return found.text if found else ""


def _pass(
    warp: Warp, argument: Argument, parameter: Declaration, layout: Layout, zero_extended: int
) -> Words:
    """Returns the parameter's address."""
    if argument.address is not None:
        return warp.read(argument.address)
    place, rows = warp.push(parameter.size, max(parameter.align, _ALIGNMENT)), warp.rows
    for offset, data in _pieces(argument, parameter, layout, zero_extended):
        if (data := data[rows, : max(0, parameter.size - offset)]).size:
            warp.memory.store(Space.LOCAL, place[rows] + offset, data, align=1, threads=rows)
    return place


def _pieces(
    argument: Argument, parameter: Declaration, layout: Layout, zero_extended: int
) -> list[tuple[int, Bytes]]:
    """A short scalar is widened to its parameter. Padding is left to noise."""
    type, value = argument.type, argument.value
    if (
        isinstance(type, Integer | Real | Pointer)
        and isinstance(value, Value)
        and not argument.is_in_memory
    ):
        # A kernel gets an i1 as a byte of memory, which holds 0 or 1.
        is_flag = parameter.size == 1 and type.bits == 1
        is_short = type.bits <= zero_extended and "signext" not in argument.attributes
        attributes = {"zeroext": ""} if is_flag or is_short else argument.attributes
        room = max(8 * parameter.size, type.bits + -type.bits % 8)
        return [(0, to_bytes(widened(value.bits, type.bits, room, attributes), room // 8))]
    return argument.pieces(layout)


def _result(call: Call, launch: Launch, place: Words) -> Datum:
    offsets = (offset for _, offset in call.layout.leaves(call.result))

    def leaf(type: Leaf) -> Value:
        size, addresses = call.layout.stored_size(type), place + next(offsets)
        data = launch.memory.load(
            Space.LOCAL, addresses, size, align=1, threads=launch.shape.numbers
        )
        return Value(unpack(data, type))

    return build(call.result, leaf)
