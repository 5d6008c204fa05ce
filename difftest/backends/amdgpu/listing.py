"""The AMDGCN of a probed call."""

import re
from collections.abc import Sequence
from string import digits

from difftest.backends.amdgpu.assembly import Statement, parse_statement
from difftest.backends.amdgpu.backend import AMDGPU
from difftest.backends.amdgpu.moves import NO_RESULT, REGISTER, Registers, arrival
from difftest.backends.amdgpu.targets import GfxTarget
from difftest.model.code import Module
from difftest.probe.flow import Arrival, Trace, arguments_in, spell
from difftest.probe.frame import Signature
from difftest.probe.listing import Line, Listing

_REGISTERS = re.compile(rf"^\[.*\]$|{REGISTER.pattern}")
"""An image's address is the same, whether it is one range of registers or a list of them."""
_TWO_RESULTS = re.compile(r"v_(div_scale|mad_[iu]64|\w+_co_)")
_ONLY_WRITES = re.compile(r"image_(?!atomic)|\w+_load_(?!.*lds)")
"""A load into the LDS starts with an address."""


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

    @staticmethod
    def arrival_of(signature: Signature, target: GfxTarget, llvm: int) -> Arrival:
        """Before Vega, 16-bit arguments are passed in other ways."""
        return (*arrival(signature, target, llvm),) if target.arch.relatives else ()

    def follow(self, before: Sequence[Line], main: Line) -> Trace:
        registers, statement = Registers(self.arrival), parse_statement(str(main)).single
        for line in before:
            registers.run(parse_statement(str(line)))
        mnemonic, (operands, modifiers) = statement.mnemonic, _parts(statement)
        values = [*map(registers.read, operands)]
        results = 2 if _TWO_RESULTS.match(mnemonic) else 0 if NO_RESULT.match(mnemonic) else 1
        # What is left in a result's register counts only as an argument that has no other place.
        unplaced = arguments_in(values) - arguments_in(values[results:])
        texts, sources = [], []
        for index, (text, value) in enumerate(zip(operands, values, strict=True)):
            is_tied = not _ONLY_WRITES.match(str(main)) and arguments_in([value]) & unplaced
            is_read = index >= results or is_tied
            texts.append(_REGISTERS.sub(spell(value) if is_read else "_", text))
            sources += [value] if is_read and (REGISTER.search(text) or text[0] in digits) else []
        for name in ("m0", *["vcc"] * mnemonic.startswith("v_div_fmas")):
            if name not in operands and arguments_in([value := registers.read(name)]):
                sources.append(value)
                modifiers.append(f"{name}={spell(value)}")
        mnemonic = re.sub(r"_e(32|64)$", "", main.mnemonic)
        text = str(Statement(mnemonic, (*texts,), (*modifiers,)))
        return Trace(text, (*sources,), registers.followed)


def _parts(statement: Statement) -> tuple[list[str], list[str]]:
    """No comma follows an export's target, so its four sources are read as modifiers."""
    count = 4 * statement.mnemonic.startswith("exp")
    sources = [text.rstrip(",") for text in statement.modifiers[:count]]
    return [*statement.operands, *sources], [*statement.modifiers[count:]]
