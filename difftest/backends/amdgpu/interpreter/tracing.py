"""Follow values into an op's instruction and out of it, without knowing what it computes."""

import re
from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np

from difftest.backends.amdgpu.assembly import Statement
from difftest.backends.amdgpu.evaluation import Evaluation
from difftest.backends.amdgpu.families.types import INT
from difftest.backends.amdgpu.interpreter.steps import is_common
from difftest.backends.amdgpu.interpreter.terms import Term, integer, selections, term
from difftest.backends.amdgpu.interpreter.wave import (
    LOW_HALF,
    Wave,
    joined,
    narrowed,
    parted,
    words_in,
)
from difftest.backends.amdgpu.op import Bank, Field, GfxOp, Instruction
from difftest.backends.amdgpu.targets import GfxTarget
from difftest.machine.semantics import Values
from difftest.model.operands import Scalar
from difftest.numerics.layout import Dwords

_CACHE_POLICY = re.compile(r"glc|slc|dlc|scc|sc[01]|nt|nv|scope|th")
"""The memory model decides these, so they count only where the op's model lists them."""
_DEFAULT = re.compile(r"\w+_sel:DWORD|dst_unused:UNUSED_PAD|\w+:0|op_sel:\[[0,]*\]")


class Mismatch(NamedTuple):
    cause: str
    detail: str
    operand: str = ""
    """The input that is not in its place, if that is what is wrong."""


class Occurrence(NamedTuple):
    """One run of an instruction that has the op's mnemonic."""

    statement: Statement
    mask: int
    mismatches: list[Mismatch]


class Tracer:
    """Stands in for an op's instruction: it checks the operands, and gives the agreed results.

    An instruction that is common around any op, such as a compare, is the op's only if it fits.
    """

    def __init__(self, op: GfxOp, target: GfxTarget, evaluation: Evaluation) -> None:
        self.ways = op.instructions(target)
        self.evaluation = evaluation
        self.occurrences: list[Occurrence] = []
        self.lookalikes: list[Occurrence] = []
        self.results: Values = {}
        """Those that the instruction has a field for."""

    def __call__(self, wave: Wave, statement: Statement) -> bool:
        ways = [way for way in self.ways if way.mnemonic == statement.mnemonic]
        if not ways:
            return False
        readings = [_Reading(way, statement, wave) for way in ways if way.is_exact]
        inputs = self.evaluation.inputs
        compared = [([*reading.mismatches(inputs)], reading) for reading in readings]
        mismatches, best = min(compared, key=lambda pair: bool(pair[0]), default=([], None))
        occurrence = Occurrence(statement, int(wave.exec[0]), mismatches)
        # Without an active lane any operand fits, and a spilled SGPR is reloaded even then.
        is_own = best and occurrence.mask and (not mismatches or best.has_wide_input(inputs))
        if is_common(statement.mnemonic) and not is_own:
            self.lookalikes.append(occurrence)
            return False
        self.occurrences.append(occurrence)
        if best and best.has_all_operands:
            self.results |= best.deliver(self.evaluation)
        return True


def _name(modifier: str) -> str:
    return modifier.partition(":")[0]


def _value(modifiers: Iterable[str], name: str) -> str:
    return next((x.partition(":")[2] for x in modifiers if _name(x) == name), "")


class _Reading:
    """A statement, read as one of the model's instructions."""

    def __init__(self, way: Instruction, statement: Statement, wave: Wave) -> None:
        self.wave = wave
        self.statement = statement
        self.fields = way.fields
        # Without operands before it, a bare modifier looks like one.
        count = len(self.fields) or (0 if way.words else len(statement.operands))
        self.operands = statement.operands[:count] if count == 0 else statement.operands
        self.wanted = way.words
        self.found = [*statement.operands[len(self.operands) :], *statement.modifiers]

    @property
    def has_all_operands(self) -> bool:
        return len(self.operands) == len(self.fields) and not any(
            self._is_short(index, field)
            for index, field in enumerate(self.fields)
            if isinstance(field, Field) and field.register.is_result
        )

    def has_wide_input(self, inputs: Values) -> bool:
        """Such as a descriptor. No other instruction would have that in the same place."""
        return self.has_all_operands and any(
            field.register.type.bits > 64 and not self._check(index, field, inputs)
            for index, field in enumerate(self.fields)
            if isinstance(field, Field) and not field.register.is_result
        )

    def mismatches(self, inputs: Values) -> Iterator[Mismatch]:
        if len(self.operands) != len(self.fields):
            yield self._complain("operand count", f"should have {len(self.fields)} operands")
            return
        wanted, found = self._canonical(self.wanted), self._canonical(self.found)
        if wanted != found:
            names = " ".join(sorted({_name(modifier) for modifier in wanted ^ found}))
            detail = f"should have {' '.join(self.wanted) or 'no modifier'} (it differs in {names})"
            yield self._complain(f"modifier {names}", detail)
        for index, field in enumerate(self.fields):
            if not isinstance(field, Field):
                if not self._has_literal(self.operands[index], field):
                    yield self._complain("immediate", f"should have {field} as operand {index}")
            elif problem := self._check(index, field, inputs):
                name = (field.before or field.register).name
                yield self._complain("operand", problem)._replace(operand=name)

    def deliver(self, evaluation: Evaluation) -> Values:
        results = {}
        for index, field in enumerate(self.fields):
            if not isinstance(field, Field) or not field.register.is_result:
                continue
            name, type = field.register.name, field.register.type
            destination, value = self._term(index, type), evaluation.results[name]
            if field.following:
                destination = destination._replace(numbers=destination.numbers[: words_in(type)])
            results[name] = value
            if type.bits == 1 and destination.bank is Bank.SCALAR:
                self.wave.scalar.put(
                    destination, self.wave.mask_of(value[self.wave.active, 0] != 0)
                )
                continue
            if destination.half is not None and type.bits > 16:
                shift = np.uint32(16 * self._is_selected(self.wanted, index))
                old = evaluation.inputs[field.before.name] if field.before else np.uint32(0)
                results[name] = old & ~(LOW_HALF << shift) | (value & LOW_HALF) << shift
            self.wave.write(destination, value)
        return results

    def _complain(self, cause: str, detail: str) -> Mismatch:
        return Mismatch(cause, f"`{self.statement}` {detail}{self.wave.remark}")

    def _canonical(self, modifiers: Iterable[str]) -> set[str]:
        """Without those that say nothing, or that are compared with the operands."""
        listed, kept = set(map(_name, self.wanted)), set()
        for modifier in (x for x in modifiers if not _DEFAULT.fullmatch(x)):
            name, _, value = modifier.partition(":")
            if name == "op_sel":
                chosen = selections(value, len(self.operands)).items()
                kept |= {f"{name}:{i}" for i, bit in chosen if bit and not self._is_half(i)}
            elif name == "offset" and self._pointers:
                continue
            elif name in listed or not _CACHE_POLICY.fullmatch(name):
                kept.add(modifier if integer(value) is None else f"{name}:{integer(value)}")
        return kept

    @property
    def _pointers(self) -> list[int]:
        """The operands that an offset is added to."""
        fields = ((i, x.register) for i, x in enumerate(self.fields) if isinstance(x, Field))
        return [i for i, x in fields if x.type.space and not x.is_result]

    def _is_half(self, index: int) -> bool:
        """Whether the register allocator has chosen which half of a register the operand is."""
        field = self.fields[index] if index < len(self.fields) else None
        return isinstance(field, Field) and (
            field.register.type.bits <= 16 or term(self.operands[index]).half is not None
        )

    def _is_selected(self, modifiers: Iterable[str], index: int) -> bool:
        return selections(_value(modifiers, "op_sel"), len(self.operands)).get(index, False)

    def _term(self, index: int, type: Scalar) -> Term:
        operand = term(self.operands[index])
        is_high = type.bits <= 16 and self._is_selected(self.found, index)
        return operand._replace(half=1) if is_high else operand

    def _has_literal(self, text: str, wanted: int | str) -> bool:
        number = wanted if isinstance(wanted, int) else integer(wanted)
        if number is None or text == str(wanted) or text.startswith("{"):  # Bits by their names.
            return text == str(wanted)
        held = self.wave.read(term(text), INT)[self.wave.active]
        return bool(
            (held == number % 2**32).all() or (number < 0 and (held == number % 2**16).all())
        )

    def _is_short(self, index: int, field: Field) -> bool:
        operand = term(self.operands[index])
        is_mask = field.register.type.bits == 1 and operand.bank is Bank.SCALAR
        return bool(operand.bank) and not is_mask and len(operand.numbers) < field.words

    def _check(self, index: int, field: Field, inputs: Values) -> str | None:
        text, operand = self.operands[index], self._term(index, field.register.type)
        is_mask = field.register.type.bits == 1 and operand.bank is Bank.SCALAR
        if self._is_short(index, field):
            return f"should have {field.words} registers for {field.register.name}"
        first = words_in(field.register.type)
        for later in field.following:
            part = self.wave.read(operand._replace(numbers=operand.numbers[first:]), later.type)
            if (narrowed(part, later.type) != inputs[later.name])[self.wave.active].any():
                return f"lacks {later.name} in register {first} of {text}"
            first += words_in(later.type)
        register = field.before if field.register.is_result else field.register
        if register is None:
            return None
        want = inputs[register.name]
        if is_mask:
            have = np.zeros_like(want)
            have[self.wave.active, 0] = self.wave.flags(operand)
        else:
            have = narrowed(self.wave.read(operand, register.type), register.type)
        if operand.half is not None and register.type.bits > 16:
            if field.register.is_result:
                return None  # The half that stays is checked in the result.
            want = want >> np.uint32(16 * self._is_selected(self.wanted, index)) & LOW_HALF
        if index in self._pointers:
            have, want = _moved(have, self.found), _moved(want, self.wanted)
        active = self.wave.active
        if np.array_equal(have[active], want[active]):
            return None
        held = (name for name, x in inputs.items() if np.array_equal(have[active], x[active]))
        return f"has {next(held, 'something else')} in {text}, where {register.name} belongs"


def _moved(pointer: Dwords, modifiers: Iterable[str]) -> Dwords:
    offset = integer(_value(modifiers, "offset")) or 0
    return parted(joined(pointer) + np.uint64(offset % 2**64), pointer.shape[1])
