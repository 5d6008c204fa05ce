"""A register that memory has yet to fill is not used before a wait covers it, on any path."""

import pytest
from support import faulty, llvm_tool

import difftest
from difftest.backends.amdgpu.hazards.search import first_hazard
from difftest.backends.amdgpu.targets import Isa
from difftest.model.case import Case

WORDS = {
    "LOAD": "global_load_dword v1, v0, s[0:1]",
    "OTHER": "global_load_dword v2, v0, s[0:1]",
    "STORE": "global_store_dword v0, v3, s[0:1]",
    "FLAT": "flat_load_dword v1, v[4:5]",
    "READ": "ds_read_b32 v1, v0",
    "WRITE": "ds_write_b32 v0, v3",
    "SCALAR": "s_load_dword s4, s[0:1], 0x0",
    "SAMPLE": "image_sample v1, v0, s[0:7], s[8:11] dmask:0x1",
    "USE": "v_add_u32_e32 v9, s4, v1",
    "EXPORT": "exp mrt0 v1, v2, off, off done",
    "RETURN": "s_setpc_b64 s[30:31]",
}


def hazard(isa, lines):
    return first_hazard("\n".join(WORDS.get(x, x) for x in lines.split("; ")), isa)


@pytest.mark.parametrize(
    ("isa", "lines", "weaker", "enough"),
    [
        (Isa.VEGA, "LOAD; OTHER; s_waitcnt {}; USE", "vmcnt(2)", "vmcnt(1)"),
        (Isa.VEGA, "LOAD; s_waitcnt {}; USE", "lgkmcnt(0)", "vmcnt(0)"),
        (Isa.VEGA, "LOAD; OTHER; s_waitcnt {}; USE", "0xf72", "0xf71"),
        (Isa.RDNA3, "LOAD; OTHER; s_waitcnt {}; USE", "0xbf7", "0x7f7"),
        (Isa.CDNA3, "LOAD; STORE; s_waitcnt {}; USE", "vmcnt(2)", "vmcnt(1)"),
        (Isa.RDNA2, "LOAD; STORE; s_waitcnt {}; USE", "vmcnt(1)", "vmcnt(0)"),
        (Isa.RDNA4, "LOAD; STORE; s_wait_{}; USE", "storecnt 0x0", "loadcnt 0x0"),
        (Isa.RDNA4, "READ; WRITE; s_wait_loadcnt_dscnt {}; USE", "0x2", "0x201"),
        (Isa.RDNA4, "SAMPLE; s_wait_{} 0x0; USE", "loadcnt", "samplecnt"),
        (Isa.RDNA4, "SCALAR; s_wait_{} 0x0; USE", "dscnt", "kmcnt"),
        (
            Isa.VEGA,
            "READ; WRITE; SCALAR; s_waitcnt {}; v_mov_b32 v9, v1",
            "lgkmcnt(2)",
            "lgkmcnt(1)",
        ),
        (Isa.VEGA, "SCALAR; s_load_dword s5, s[0:1], 0x0; s_waitcnt {}; USE", "lgkmcnt(1)", "0"),
        (Isa.VEGA, "FLAT; OTHER; s_waitcnt {}; USE", "vmcnt(1)", "vmcnt(0)"),
        (Isa.RDNA3, "FLAT; OTHER; s_waitcnt {}; USE", "lgkmcnt(1)", "lgkmcnt(0)"),
        (Isa.VEGA, "global_atomic_add v1, v0, v3, s[0:1] glc; {}; USE", "s_nop 7", "s_waitcnt 0"),
        (Isa.VEGA, "ds_bpermute_b32 v1, v0, v3; {}; USE", "s_nop 7", "s_waitcnt lgkmcnt(0)"),
        (Isa.VEGA, "LOAD; {}; v_mov_b32 v1, 0", "s_nop 7", "s_waitcnt vmcnt(0)"),
        (Isa.VEGA, "LOAD; {}", "READ", "LOAD"),
        (Isa.RDNA3, "LOAD; {}", "SAMPLE", "LOAD"),
        (Isa.RDNA4, "LOAD; {}", "LOAD", "OTHER"),
        (Isa.RDNA3, "LOAD; v_dual_mov_b32 v8, 0 :: v_dual_mov_b32 v9, {}", "v1", "v3"),
        (Isa.RDNA3, "ds_load_u16_d16_hi v1, v0; v_mov_b16 v2.l, {}", "v1.h", "v1.l"),
        (
            Isa.RDNA3,
            "lds_param_load v1, attr0.x; v_interp_p2_f32 v2, v1, v0, v3 {}",
            "wait_exp:1",
            "",
        ),
        (Isa.CDNA5, "LOAD; v_mov_b32 v2, {}", "v1", "v1 /*v257*/"),
        (Isa.VEGA, "EXPORT; v_mov_b32 {}", "v2, v3", "v3, v2"),
        (Isa.VEGA, "EXPORT; s_waitcnt {}; s_mov_b64 exec, 0", "expcnt(1)", "expcnt(0)"),
        (Isa.VEGA, "s_load_dwordx2 vcc, s[0:1], 0x0; {} .L1; .L1:", "s_cbranch_vccz", "s_branch"),
        (Isa.VEGA, f"READ; {'WRITE; ' * 14}{{}}; USE", "STORE", "WRITE"),
        # Paths
        (Isa.VEGA, "LOAD; s_cbranch_scc1 .L1; OTHER; .L1:; s_waitcnt {}; USE", "vmcnt(1)", "0"),
        (Isa.VEGA, ".L1:; s_waitcnt {}; USE; LOAD; s_cbranch_scc1 .L1", "vmcnt(1)", "vmcnt(0)"),
        (Isa.VEGA, "LOAD; {}; .L1:; USE", "s_nop 0", "s_endpgm"),
        (
            Isa.VEGA,
            "LOAD; s_getpc_b64 s[30:31]; .Lpost_getpc0:; s_add_u32 s30, s30, ({}-.Lpost_getpc0); "
            "RETURN; .LBB0_1:; USE; .LBB0_2:; s_endpgm",
            ".LBB0_1",
            ".LBB0_2",
        ),
        # Calls
        (Isa.VEGA, "s_waitcnt {}; USE; RETURN", "vmcnt(0)", "vmcnt(0) lgkmcnt(0)"),
        (Isa.VEGA, "s_waitcnt 0; {}; RETURN", "LOAD", "STORE"),
        (Isa.VEGA, "LOAD; {}; USE", "s_nop 0", "s_swappc_b64 s[30:31], s[6:7]"),
    ],
)
def test_the_wait_is_that_of_the_manual(isa, lines, weaker, enough):
    assert hazard(isa, lines.format(weaker))
    assert not hazard(isa, lines.format(enough))


LOADS = """define amdgpu_kernel void @f(ptr %p, ptr addrspace(1) %q) {
  %a = load i32, ptr %p
  store i32 %a, ptr addrspace(1) %q
  ret void
}

define void @g() {
  call void asm sideeffect "ds_read_b32 v1, v0\\0Av_mov_b32 v2, v1", "~{v1},~{v2}"()
  ret void
}"""


def faults(text, **options):
    return ["needs a wait" in x.message for x in difftest.verify(text, target="gfx90a", **options)]


def test_a_deleted_wait_is_caught_in_an_op_and_beside_inline_assembly(llvm22, tmp_path):
    change = r"output = re.sub(r'(load.*\n(\tv_mov.*\n)?)\ts_waitcnt.*\n', r'\1', output)"
    tool = faulty(tmp_path, llvm_tool("llc"), after=change, mark="")
    verdict = difftest.judge(Case.parse("dot:form=dot4_u32_u8@gfx90a"), llc=tool)
    assert "needs a wait" in verdict.message
    assert faults(LOADS, llc=llvm_tool("llc")) == [False, False]
    assert faults(LOADS, llc=tool) == [True, False]


def test_llc_may_know_that_a_flat_access_does_not_reach_the_lds(llvm22):
    case = Case.parse(
        "gfx-atomic-num:segment=flat,operation=min@gfx1200/passes,gisel,with=p.global"
    )
    assert difftest.judge(case, llvm=llvm22).result == "passed"
    text = LOADS.replace("%q) {", '%q) "target-features"="+tgsplit" {', 1)
    assert faults(text, llc=llvm_tool("llc")) == [False, False]
