"""Two instructions that the manuals keep apart are found along any path, and only then."""

import re

import pytest
from support import faulty, llvm_tool

import difftest
from difftest.backends.amdgpu.hazards.search import first_hazard
from difftest.backends.amdgpu.targets import Isa
from difftest.model.case import Case

XDL = "v_mfma_f32_32x32x8_f16 v[0:15], v[16:17], v[18:19], v[0:15]"
OLD_XDL = "v_mfma_f32_16x16x16f16 a[0:3], v[0:1], v[2:3], a[4:7]"
STORE = "buffer_store_dwordx4 v[0:3], v4, s[0:3], {} offen"
WMMA = "v_wmma_f32_16x16x16_f16 v[{}], v[{}], v[16:23], v[24:31]"


def waits_between(first, second, isa, filler="s_nop 0"):
    texts = ("\n".join([first, *[filler] * n, second]) for n in range(21))
    return next(n for n, text in enumerate(texts) if not first_hazard(text, isa))


@pytest.mark.parametrize(
    ("isa", "first", "second", "waits"),
    [
        (
            Isa.VEGA,
            "s_setreg_b32 hwreg(HW_REG_MODE, 0, 2), s0",
            "s_getreg_b32 s1, hwreg(HW_REG_MODE)",
            2,
        ),
        (
            Isa.VEGA,
            "s_setreg_b32 hwreg(HW_REG_MODE), s0",
            "s_getreg_b32 s1, hwreg(HW_REG_HW_ID)",
            0,
        ),
        (Isa.VEGA, "v_readfirstlane_b32 s4, v0", "v_readlane_b32 s5, v1, s4", 4),
        (Isa.VEGA, "v_readfirstlane_b32 s4, v0", "v_writelane_b32 v1, s4, 3", 0),
        (Isa.VEGA, "v_div_scale_f32 v0, vcc, v1, v2, v1", "v_div_fmas_f32 v3, v4, v5, v6", 4),
        (Isa.VEGA, "v_readfirstlane_b32 s2, v0", STORE.format(0), 5),
        (Isa.VEGA, "s_mov_b32 s2, 0", STORE.format(0), 0),
        (Isa.VEGA, STORE.format(0), "v_mov_b32_e32 v3, 0", 1),
        (Isa.VEGA, STORE.format("s4"), "v_mov_b32_e32 v3, 0", 0),
        (Isa.CDNA3, "global_store_dwordx3 v[4:5], v[0:2], off", "v_mov_b32_e32 v2, 0", 2),
        (Isa.CDNA3, "global_store_dwordx3 v[4:5], v[0:2], off", "v_mov_b32_e32 v4, 0", 0),
        (Isa.VEGA, "s_mov_b32 m0, s0", "s_sendmsg sendmsg(MSG_INTERRUPT)", 1),
        (Isa.VEGA, "v_mov_b32_e32 v1, 0", "v_mov_b32_dpp v0, v1 row_shr:1 row_mask:0xf", 2),
        (Isa.RDNA2, "v_mov_b32_e32 v1, 0", "v_mov_b32_dpp v0, v1 row_shr:1 row_mask:0xf", 0),
        (Isa.CDNA3, "v_cmp_eq_u32_e64 s[0:1], v0, v1", "v_add_u32_e32 v0, s1, v0", 2),
        (Isa.CDNA3, "v_cmp_eq_u32_e32 vcc, v0, v1", "v_cndmask_b32_e32 v0, 0, v1, vcc", 0),
        (Isa.CDNA3, "v_rcp_f32_e32 v0, v1", "v_mul_f32_e32 v2, v0, v0", 1),
        (Isa.CDNA3, "v_rcp_f32_e32 v0, v1", "v_sqrt_f32_e32 v2, v0", 0),
        (Isa.CDNA3, "v_fma_f16 v0, v1, v2, v3 op_sel:[0,0,0,1]", "v_mov_b32_e32 v1, v0", 1),
        (Isa.CDNA3, "v_pk_add_f16 v0, v1, v2 op_sel:[0,1]", "v_mov_b32_e32 v1, v0", 0),
        (Isa.CDNA2, "v_dot4_u32_u8 v0, v1, v2, v0", "v_dot4_u32_u8 v0, v1, v2, v0", 0),
        (Isa.CDNA2, "v_dot4_u32_u8 v0, v1, v2, v0", "v_dot4_u32_u8 v3, v0, v2, v3", 3),
        (Isa.CDNA3, XDL, XDL, 0),
        (Isa.CDNA3, XDL, "v_mfma_f32_16x16x16_f16 v[20:23], v[16:17], v[18:19], v[0:3]", 9),
        (Isa.CDNA3, XDL, "ds_write_b32 v20, v15", 11),
        (Isa.CDNA3, "v_mfma_f32_32x32x2_f32 v[0:15], v16, v17, 0", "v_neg_f32 v0, v0", 18),
        (Isa.CDNA4, "v_mfma_f64_16x16x4_f64 v[0:7], v[8:9], v[8:9], 0", "v_mov_b32 v9, v0", 19),
        (Isa.CDNA1, OLD_XDL, "v_accvgpr_read_b32 v0, a3", 10),
        (Isa.CDNA1, OLD_XDL, "v_accvgpr_write_b32 a4, 0", 5),
    ],
)
def test_the_wait_is_that_of_the_manual(isa, first, second, waits):
    assert waits_between(first, second, isa) == waits


def test_only_a_vector_instruction_parts_two_wmmas():
    first, second = WMMA.format("0:7", "8:15"), WMMA.format("32:39", "0:7")
    assert waits_between(first, second, Isa.RDNA3, "v_nop") == 1
    assert first_hazard(f"{first}\ns_nop 7\n{second}", Isa.RDNA3)


@pytest.mark.parametrize(
    ("lines", "is_hazard"),
    [
        ("W; s_nop 3; R", True),
        ("W; s_nop 4; R", False),
        ("W; s_mov_b32 s4, 0; R", False),
        ("W; s_cbranch_scc1 .L1; s_nop 7; .L1:; R", True),
        ("W; s_branch .L1; R; .L1:; s_nop 7; R", False),
        (".L1:; R; W; s_cbranch_execnz .L1", True),
        ("W; s_endpgm; R", False),
        ("W; s_nop 2; s_cbranch_scc1 .L1; s_endpgm; .L1:; R", True),
        ("W; s_nop 2; s_cbranch_scc1 .L1; s_branch .L2; .L1:; R; .L2:", False),
    ],
)
def test_each_path_is_followed(lines, is_hazard):
    text = lines.replace("W", "v_readfirstlane_b32 s4, v0").replace(
        "R", "global_load_dword v1, v0, s[4:5]"
    )
    assert bool(first_hazard(text.replace("; ", "\n"), Isa.VEGA)) == is_hazard


def test_a_deleted_nop_is_caught_in_an_op_and_in_a_function(llvm22, tmp_path):
    tool = faulty(
        tmp_path, llvm_tool("llc"), after=r"output = re.sub(r'.*s_nop.*\n', '', output)", mark=""
    )
    verdict = difftest.judge(Case.parse("dot:form=dot4_u32_u8@gfx90a"), llc=tool)
    assert re.search("needs 3 wait states: .* after `v_dot4_u32_u8", verdict.message)
    text = """define float @f(float %a) {
      %r = call float @llvm.amdgcn.rcp(float %a)
      %s = fadd float %r, %a
      ret float %s
    }"""
    found = [difftest.verify(text, target="gfx942", llc=x) for x in (llvm_tool("llc"), tool)]
    assert [x.result for [x] in found] == ["passed", "failed"]
