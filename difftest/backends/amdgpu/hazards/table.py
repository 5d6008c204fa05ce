"""The manuals' tables of required wait states, a row for each of theirs.

Vega and CDNA, "Manually Inserted Wait States" and "Dependency Resolution"; RDNA, "WMMA".
"""

import re
from collections.abc import Callable
from typing import NamedTuple

from difftest.backends.amdgpu.hazards.uses import (
    EXEC,
    M0,
    NONE,
    VCC,
    Registers,
    Use,
    scalar,
    vector,
)
from difftest.backends.amdgpu.targets import Isa

Side = Callable[[Use], Registers]
"""The registers by which an instruction takes part in a hazard."""


class Hazard(NamedTuple):
    """The second instruction must not come too soon after a first that shares a register."""

    title: str
    isas: tuple[Isa, ...]
    first: Side
    second: Side
    wait: int | Callable[[Use, Use, Isa], int]
    counts_only_valu: bool = False


_NEWER_CDNA = (Isa.CDNA3, Isa.CDNA4)
_OLDER = (Isa.VEGA, Isa.VEGA7, Isa.CDNA1, Isa.CDNA2)
_GFX9 = (*_OLDER, *_NEWER_CDNA)
_UNIFIED = (Isa.CDNA2, *_NEWER_CDNA)
_GFX11 = (Isa.RDNA3, Isa.RDNA35)

_LANE = r"v_(read|write)lane_b32"
_CARRYING = r"v_(cndmask|addc|subb(rev)?)_.*"
_TRANSCENDENTAL = r"v_(exp|log|rcp|rsq|sqrt|sin|cos)_(iflag_|legacy_)?f\d+"
_WMMA = r"v_(wmma|swmmac)_.*"
_WIDE_WRITE = (
    r"(flat|global|scratch|t?buffer)_(store_(dwordx[34]|format_xyzw?)|atomic_f?cmpswap_x2)"
)


def _where(pattern: str, side: Side) -> Side:
    return lambda x: side(x) if x.is_one_of(pattern) else NONE


def _unless(pattern: str, side: Side) -> Side:
    return lambda x: NONE if x.is_one_of(pattern) else side(x)


def _operands(*indices: int) -> Side:
    return lambda x: NONE.union(*map(x.operand, indices))


def _valu_writes(x: Use) -> Registers:
    return x.writes if x.is_valu else NONE


def _valu_writes_vgpr(x: Use) -> Registers:
    return NONE if x.product else vector(_valu_writes(x))


def _valu_writes_sgpr(x: Use) -> Registers:
    return scalar(_valu_writes(x))


def _valu_reads(x: Use) -> Registers:
    return x.reads if x.is_valu else NONE


def _salu_writes_m0(x: Use) -> Registers:
    return x.writes & M0 if x.is_one_of("s_(?!load|buffer).*") else NONE


def _takes_m0(x: Use) -> Registers:
    is_to_lds = x.is_one_of("(global|scratch)_.*") and (x.has("lds") or "_lds_" in x.mnemonic)
    others = r"s_(sendmsg|movrel).*|s_ttracedata|ds_\w+_addtid.*|buffer_store_lds_dword|v_interp.*"
    return M0 if is_to_lds or x.has("gds") or x.is_one_of(others) else NONE


def _hardware_register(x: Use) -> Registers:
    return frozenset(re.findall(r"hwreg\((\w+)", str(x.statement)))


def _with_dpp(side: Side) -> Side:
    return lambda x: side(x) if x.has("row_mask:.*") else NONE


def _stored(x: Use) -> Registers:
    """A buffer's needs no wait if its offset is in an SGPR."""
    if "buffer" in x.mnemonic:
        return NONE if x.operand(-1) else x.operand(0)
    return x.operand(-1 if x.mnemonic.startswith("flat") else -2)


def _constants(x: Use) -> Registers:
    return _valu_reads(x) - (x.operand(-1) if x.is_one_of(_CARRYING) else NONE)


def _moves_its_result(x: Use) -> Registers:
    """Within the register. The last bit of op_sel is the destination's, or its two for a byte."""
    last = (
        "[01],[01],(1,[01]|0,1)"
        if x.is_one_of(r"v_cvt_sr_(fp8|bf8)_f32")
        else "[01]," * (len(x.operands) - 1) + "1"
    )
    is_moved = x.has(rf"dst_sel:(WORD_1|BYTE_[123])|op_sel:\[{last}\]")
    return _valu_writes_vgpr(x) if is_moved else NONE


_GENERAL = (
    Hazard(
        "a hardware register that was just set",
        _GFX9,
        _where("s_setreg.*", _hardware_register),
        _where("s_[gs]etreg.*", _hardware_register),
        2,
    ),
    Hazard("a lane select from the VALU", _GFX9, _valu_writes_sgpr, _where(_LANE, _operands(2)), 4),
    Hazard(
        "VCC from the VALU for v_div_fmas",
        _GFX9,
        _valu_writes,
        _where("v_div_fmas.*", lambda _: VCC),
        4,
    ),
    Hazard(
        "a write to the data of a wide store",
        _OLDER,
        _where(_WIDE_WRITE, _stored),
        _valu_writes_vgpr,
        1,
    ),
    Hazard(
        "a write to the data of a wide store",
        _NEWER_CDNA,
        _where(_WIDE_WRITE, _stored),
        _valu_writes_vgpr,
        2,
    ),
    Hazard(
        "an SGPR from the VALU for vector memory",
        _GFX9,
        _valu_writes_sgpr,
        lambda x: x.reads if x.is_vmem else NONE,
        5,
    ),
    Hazard("M0 from the SALU", _GFX9, _salu_writes_m0, _takes_m0, 1),
    Hazard("a VGPR from the VALU for DPP", _GFX9, _valu_writes_vgpr, _with_dpp(_valu_reads), 2),
    Hazard("EXEC from the VALU for DPP", _GFX9, _valu_writes, _with_dpp(lambda _: EXEC), 5),
    Hazard("an SGPR from the VALU as a constant", _NEWER_CDNA, _valu_writes_sgpr, _constants, 2),
    Hazard(
        "a VGPR from the VALU for v_readlane",
        _NEWER_CDNA,
        _valu_writes_vgpr,
        _where("v_readlane_b32", _operands(1)),
        1,
    ),
    Hazard(
        "a result that was moved within its VGPR", _NEWER_CDNA, _moves_its_result, _valu_reads, 1
    ),
    Hazard(
        "the result of a transcendental op",
        _NEWER_CDNA,
        _where(_TRANSCENDENTAL, _valu_writes),
        _unless(_TRANSCENDENTAL, _valu_reads),
        1,
    ),
    Hazard(
        "EXEC from v_cmpx for v_permlane",
        (Isa.CDNA4,),
        _where("v_cmpx.*", _valu_writes),
        _where("v_permlane.*", lambda _: EXEC),
        4,
    ),
    Hazard(
        "a VGPR from the VALU for v_permlane",
        (Isa.CDNA4,),
        _valu_writes_vgpr,
        _where("v_permlane.*", _valu_reads),
        2,
    ),
    Hazard(
        "EXEC from v_cmpx for v_permlane",
        _GFX11,
        _where("v_cmpx.*", _valu_writes),
        _where("v_permlane.*", lambda _: EXEC),
        1,
        True,
    ),
    Hazard(
        "the result of a WMMA as a factor of the next",
        (*_GFX11, Isa.RDNA4),
        _where(_WMMA, _valu_writes),
        _where(_WMMA, _operands(1, 2)),
        1,
        True,
    ),
)

_MFMA = r"v_(mfma|smfmac)_(?!ld_).*"
_DGEMM = r"v_mfma_f64_.*"
_SGEMM = r"v_mfma_f32_\w*(?<!x)f32"
_DOT = r"v_dot.*"


def _passes(x: Use, isa: Isa) -> int:
    """Of four cycles each. From CDNA3 on, a single block of narrow elements takes half as many."""
    assert x.product is not None
    rows, has_blocks = int(x.product[2]), bool(x.product[3])
    is_quick = isa in _NEWER_CDNA and not has_blocks and not x.is_one_of(_SGEMM)
    return max(2, rows // (4 if is_quick else 2))


def _by_passes(xdl: int, sgemm: int) -> Callable[[Use, Use, Isa], int]:
    return lambda x, _, isa: _passes(x, isa) + (sgemm if x.is_one_of(_SGEMM) else xdl)


def _by_shape(small: int, large: int, in_cdna4: int) -> Callable[[Use, Use, Isa], int]:
    return lambda x, _, isa: (
        small if "4x4x4" in x.mnemonic else in_cdna4 if isa is Isa.CDNA4 else large
    )


def _addend(x: Use) -> Registers:
    return x.operand(0 if x.mnemonic.startswith("v_smfmac") else 3) if x.product else NONE


def _factors(x: Use) -> Registers:
    return x.reads - _addend(x) | x.operand(1) | x.operand(2) if x.product else NONE


def _in_memory_op(x: Use) -> Registers:
    return x.reads if x.is_vmem or x.is_lds else NONE


def _in_valu_op(x: Use) -> Registers:
    return x.reads | x.writes if x.is_valu and not x.product else NONE


def _as_addend(x: Use, then: Use, isa: Isa) -> int:
    """A product hands its whole result on to the next of its kind."""
    if x.writes == _addend(then):
        return 0
    return _passes(x, isa) + (not x.is_one_of(_SGEMM))


def _after_dot(x: Use, then: Use, isa: Isa) -> int:
    is_accumulating = x.mnemonic == then.mnemonic and not x.writes & _operands(1, 2)(then)
    return 0 if is_accumulating else 3


_RESULT = _where(_MFMA, _valu_writes)
_NARROW = _unless(_DGEMM, _RESULT)
_DOUBLE = _where(_DGEMM, _valu_writes)
_COPY_IN, _COPY_OUT = "v_accvgpr_write_b32", "v_accvgpr_read_b32"
_CDNA1 = (Isa.CDNA1,)
_OF_PRODUCTS = (
    Hazard(
        "a VGPR from the VALU for a product",
        _UNIFIED,
        _unless(_DOT, _valu_writes_vgpr),
        _where(_MFMA, _valu_reads),
        2,
    ),
    Hazard(
        "EXEC from v_cmpx for a product",
        (*_CDNA1, *_UNIFIED),
        _where("v_cmpx.*", _valu_writes),
        _where(_MFMA, lambda _: EXEC),
        4,
    ),
    Hazard(
        "the result of a dot product",
        _UNIFIED,
        _where(_DOT, _valu_writes),
        lambda x: _in_valu_op(x) | _in_memory_op(x) | _factors(x),
        _after_dot,
    ),
    Hazard(
        "a product as part of the next one's addend", (Isa.CDNA3,), _NARROW, _addend, _as_addend
    ),
    Hazard("a product as a factor", _NEWER_CDNA, _NARROW, _factors, _by_passes(3, 2)),
    Hazard("a product for the VALU", _NEWER_CDNA, _NARROW, _in_valu_op, _by_passes(3, 2)),
    Hazard("a product for memory", _NEWER_CDNA, _NARROW, _in_memory_op, _by_passes(3, 2)),
    Hazard("a product of doubles as a factor", _UNIFIED, _DOUBLE, _factors, _by_shape(6, 11, 19)),
    Hazard(
        "a product of doubles for the VALU", _UNIFIED, _DOUBLE, _in_valu_op, _by_shape(6, 11, 19)
    ),
    Hazard(
        "a product of doubles for memory", _NEWER_CDNA, _DOUBLE, _in_memory_op, _by_shape(9, 18, 18)
    ),
    Hazard(
        "a write to the addend of a product",
        (Isa.CDNA3,),
        _unless(f"{_DGEMM}|{_SGEMM}", _addend),
        _valu_writes_vgpr,
        _by_passes(-1, -1),
    ),
    Hazard(
        "a VGPR from the VALU for the matrix unit",
        _CDNA1,
        _unless(_COPY_IN, _valu_writes_vgpr),
        _where(f"{_MFMA}|{_COPY_IN}", _valu_reads),
        2,
    ),
    Hazard(
        "a product as part of the next one's addend",
        _CDNA1,
        _RESULT,
        _addend,
        lambda x, then, _: 2 * (x.writes != _addend(then)),
    ),
    Hazard("a product as a factor", _CDNA1, _RESULT, _factors, 4),
    Hazard(
        "a product for v_accvgpr_read",
        _CDNA1,
        _RESULT,
        _where(_COPY_OUT, _valu_reads),
        _by_passes(2, 2),
    ),
    Hazard(
        "a write to the result of a product",
        _CDNA1,
        _RESULT,
        _where(_COPY_IN, _valu_writes),
        _by_passes(-1, -1),
    ),
    Hazard(
        "a write to the addend of a product",
        _CDNA1,
        _addend,
        _where(_COPY_IN, _valu_writes),
        _by_passes(-3, -3),
    ),
    Hazard(
        "an AGPR that was just written, as an addend",
        _CDNA1,
        _where(_COPY_IN, _valu_writes),
        _addend,
        1,
    ),
    Hazard(
        "an AGPR that was just written",
        _CDNA1,
        _where(_COPY_IN, _valu_writes),
        lambda x: _factors(x) | _where(_COPY_OUT, _valu_reads)(x),
        3,
    ),
)

HAZARDS = (*_GENERAL, *_OF_PRODUCTS)
LONGEST_WAIT = 19
