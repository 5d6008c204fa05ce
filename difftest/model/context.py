"""What surrounds an op in a program: where operands come from, and the control flow."""

from __future__ import annotations

import re
from collections.abc import Mapping
from dataclasses import dataclass
from enum import StrEnum
from typing import NamedTuple, TypeVar

from difftest.errors import DifftestError, unknown
from difftest.model.op import Op
from difftest.model.operands import Register, Scalar, Signature, Space, flatten

E = TypeVar("E", bound=StrEnum)


class Source(StrEnum):
    """Where an operand comes from, if not from a volatile load."""

    ARGUMENT = "argument"
    LOAD = "load"
    """An ordinary one, which the compiler may move and merge."""
    BITCAST = "bitcast"
    GENERIC = "generic"
    """A pointer that is cast from this state space. So are the next two."""
    GLOBAL = "global"
    SHARED = "shared"
    NEGATED = "negated"
    SAME = "same"
    """The last input before it that has its type."""
    ZERO = "zero"
    ONE = "one"
    LOWEST = "lowest"
    HIGHEST = "highest"
    NAN = "nan"
    INFINITY = "infinity"
    SUBNORMAL = "subnormal"
    UNIFORM = "uniform"
    """The first lane's value, in a scalar register. This and the rest are AMDGPU's alone."""
    NEGATED_F16 = "negated_f16"
    """Its bits are taken as floats of that type, whatever its own, and negated."""
    NEGATED_F32 = "negated_f32"
    ABSOLUTE_F16 = "absolute_f16"
    ABSOLUTE_F32 = "absolute_f32"
    SWAPPED = "swapped"
    """The halves of each word change places."""
    UPPER = "upper"
    """The upper half of a vector that is loaded whole."""
    ASHR = "ashr"
    """An integer that is shifted by all but eight bits, so that the compiler knows the others."""
    LSHR = "lshr"
    SHL = "shl"

    @property
    def is_shift(self) -> bool:
        return self in (Source.ASHR, Source.LSHR, Source.SHL)

    @property
    def is_modifier(self) -> bool:
        """Whether an AMDGPU instruction may take it in, as a modifier or by choice of register."""
        is_arithmetic = self.endswith(("_f16", "_f32"))
        return is_arithmetic or self in (Source.UNIFORM, Source.SWAPPED, Source.UPPER)

    @property
    def space(self) -> Space | None:
        return Space(self) if self in (Source.GENERIC, Source.GLOBAL, Source.SHARED) else None

    @property
    def keeps_value(self) -> bool:
        """Whether the op still gets the value that was drawn for it, which is then valid."""
        kept = (Source.ARGUMENT, Source.LOAD, Source.BITCAST, Source.UPPER)
        return bool(self.space) or self in kept

    def bits(self, type: Scalar) -> int | None:
        """The constant that it stands for. An integer may hold floats, so it has them as well."""
        width = type.bits // type.length
        size = min(64, max(16, width))
        fraction = 7 if type.element == "bfloat" else {16: 10, 32: 23, 64: 52}[size]
        sign = 1 << size - 1
        infinity = sign - (1 << fraction)
        values = {
            Source.ZERO: 0,
            Source.NAN: infinity | 1 << fraction - 1,
            Source.INFINITY: infinity,
            Source.SUBNORMAL: 3,
        }
        if type.float_bits:
            one, highest = (sign >> 1) - (1 << fraction), infinity - 1
            values |= {Source.ONE: one, Source.LOWEST: sign | highest, Source.HIGHEST: highest}
        else:
            top = 1 << width - 1
            values |= {Source.ONE: 1, Source.LOWEST: top, Source.HIGHEST: top - 1}
        if self not in values:
            return None
        return sum(values[self] << at for at in range(0, type.bits, size)) % (1 << type.bits)

    def suits(self, register: Register) -> bool:
        space, bits = register.type.space, register.type.bits
        if register.type.llvm.startswith("ptr") and not space:  # Its bits are not to be touched.
            return self in (Source.ARGUMENT, Source.LOAD)
        if self.is_shift:
            return bool(register.type.opencl) and register.type.llvm in ("i16", "i32", "i64")
        if self.is_modifier:
            # AMDGPU's widest register tuple has 1,024 bits.
            fits = bits % 16 == 0 and bits <= 512 if self is Source.UPPER else bits % 32 == 0
            return bool(register.type.opencl) and fits and (not space or self is Source.UNIFORM)
        if self.space:
            has_window = space not in (None, Space.TENSOR)
            return has_window and (space is Space.GENERIC) != (self.space is Space.GENERIC)
        if space:
            return self in (Source.ARGUMENT, Source.LOAD, Source.ZERO)
        return self is not Source.BITCAST or bits in (32, 64)


@dataclass(frozen=True)
class Bits:
    """A constant for which `Source` has no name."""

    value: int

    def bits(self, type: Scalar) -> int:
        return self.value

    def suits(self, register: Register) -> bool:
        return not register.type.space and self.value.bit_length() <= register.type.bits

    def __str__(self) -> str:
        return hex(self.value)


Origin = Source | Bits


def constant(bits: int, type: Scalar) -> Origin:
    """By its name, if it has one. An integer has only those that are not of floats."""
    names = Source if type.float_bits else (Source.ZERO, Source.ONE, Source.LOWEST, Source.HIGHEST)
    return next((source for source in names if source.bits(type) == bits), Bits(bits))


class Flow(StrEnum):
    """The whole warp runs the op in each of them. What is around it depends on the lane."""

    STRAIGHT = "straight"
    ONE_ARM = "one_arm"
    """Its results are used in one arm of a branch."""
    BETWEEN = "between"
    """It lies between two branches on the same condition."""
    LOOP = "loop"
    """It lies in a loop, with a branch on a condition that the loop does not change."""


class Use(StrEnum):
    """Which results are stored."""

    ALL = "all"
    FIRST = "first"
    LAST = "last"


class Context(NamedTuple):
    sources: tuple[tuple[str, Origin], ...] = ()
    """For operands of the first op, or single registers of them, by name."""
    use: Use = Use.ALL
    flow: Flow = Flow.STRAIGHT
    probed: bool = False
    """Before and after each op, a byte at each of its addresses is loaded and then stored."""
    then: tuple[Op, ...] = ()
    """Ops that follow. Each takes what it can of the results and the memory of the one before."""

    @classmethod
    def parse(cls, options: Mapping[str, str], probed: bool, ops: list[Op]) -> Context:
        sources = []
        for setting in options["with"].split("+") if options["with"] != "none" else ():
            name, _, text = setting.partition(".")
            source, registers = _origin(text), named_inputs(ops[0].signature())
            if name not in registers:
                raise unknown(f"operand of {ops[0].family.name}", name, registers)
            if not all(map(source.suits, registers[name])):
                raise DifftestError(f"{name} cannot be {source}, because of its type")
            sources.append((name, source))
        use, flow = _member(Use, "use", options["use"]), _member(Flow, "flow", options["flow"])
        return cls(tuple(sources), use, flow, probed, tuple(ops[1:]))

    @property
    def has_branches(self) -> bool:
        return self.flow is not Flow.STRAIGHT

    @property
    def options(self) -> tuple[object, ...]:
        sources = "+".join(f"{name}.{source}" for name, source in self.sources)
        return sources or None, self.use, self.flow, self.probed

    @property
    def rank(self) -> tuple[int, ...]:
        rest = (list(Flow).index(self.flow), self.probed, list(Use).index(self.use))
        return len(self.then), len(self.sources), *rest


PLAIN = Context()


def named_inputs(signature: Signature) -> dict[str, list[Register]]:
    """The registers that each name stands for: first the operands', then their own."""
    found = {}
    for operand in signature.operands:
        registers = [r for r in signature.inputs if r in flatten([operand])]
        if registers and operand.name.isidentifier():
            found[operand.name] = registers
    return found | {register.name: [register] for register in signature.inputs}


def _origin(text: str) -> Origin:
    is_number = re.fullmatch("0x[0-9a-f]{1,16}", text)
    return Bits(int(text, 16)) if is_number else _member(Source, "source", text)


def _member(choices: type[E], noun: str, text: str) -> E:
    if text not in list(choices):
        raise unknown(noun, text, choices)
    return choices(text)
