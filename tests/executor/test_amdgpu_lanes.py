"""Values go to the lanes that AMD's manuals name, and code that sends them elsewhere is caught."""

import numpy as np
import pytest
from support import faulty, llvm_tool, thorough

import difftest
from difftest.backends.amdgpu.harness import call
from difftest.backends.amdgpu.interpreter.launch import run_text
from difftest.backends.amdgpu.op import Bank
from difftest.backends.amdgpu.targets import GfxTarget
from difftest.model.case import Case

OLD = 99
ODD_LANES_OFF = "s_mov_b32 exec_lo, 0x55555555"


def lanes_after(lines, target="gfx1100"):
    """v3, which starts as OLD. v2 holds the lane's number plus one."""
    target = GfxTarget.parse(target)
    numbers = np.arange(1, target.wave + 1, dtype=np.uint32)[:, None]
    wave = call(target, np.zeros((target.wave, 4), np.uint8), numbers, numbers * 0 + OLD)
    run_text("\n".join([*lines, "s_mov_b32 exec_lo, -1", "s_setpc_b64 s[30:31]"]), wave)
    return wave.register(Bank.VECTOR, 3).tolist()


@pytest.mark.parametrize(
    ("lines", "start"),
    [
        (["v_mov_b32_dpp v3, v2 quad_perm:[3,0,0,2]"], [4, 1, 1, 3, 8, 5, 5, 7]),
        (["v_mov_b32_dpp v3, v2 row_shr:2"], [OLD, OLD, *range(1, 15), OLD, OLD, 17]),
        (["v_mov_b32_dpp v3, v2 row_shl:14 bound_ctrl:1"], [15, 16, *[0] * 14, 31]),
        (["v_mov_b32_dpp v3, v2 row_ror:1"], [16, *range(1, 16), 32]),
        (["v_mov_b32_dpp v3, v2 row_half_mirror"], [8, 7, 6, 5, 4, 3, 2, 1, 16]),
        (["v_mov_b32_dpp v3, v2 row_share:4 row_mask:0x2 bank_mask:0x2"], [*[OLD] * 20, *[21] * 4]),
        (["v_mov_b32_dpp v3, v2 dpp8:[7,7,0,1,2,3,4,5]"], [8, 8, 1, 2, 3, 4, 5, 6, 16]),
        (["v_sub_nc_u32_dpp v3, v2, v2 row_xmask:2"], [2, 2, 2**32 - 2]),
        (["v_add_co_u32_e64_dpp v3, s0, v2, v2 row_shr:1"], [OLD, 3, 5]),
        (["v_cmp_lt_u32 vcc_lo, v2, v2 row_shr:1", "v_cndmask_b32 v3, 0, 1, vcc_lo"], [0, 1, 1]),
        ([ODD_LANES_OFF, "v_mov_b32_dpp v3, v2 row_shl:1"], [OLD, OLD, OLD]),
        ([ODD_LANES_OFF, "v_mov_b32_dpp v3, v2 row_shl:1 bound_ctrl:1"], [0, OLD, 0]),
        ([ODD_LANES_OFF, "v_mov_b32_dpp v3, v2 row_shl:1 fi:1"], [2, OLD, 4]),
        ([ODD_LANES_OFF, "ds_swizzle_b32 v3, v2 offset:swizzle(SWAP,1)"], [0, OLD, 0]),
        (['ds_swizzle_b32 v3, v2 offset:swizzle(BITMASK_PERM,"001pi")'], [6, 5, 8, 7, 6]),
        # These three are the examples of "DS_SWIZZLE_B32 Details".
        (["ds_swizzle_b32 v3, v2 offset:swizzle(FFT,0)"], [0x1, 0x11, 0x9, 0x19, 0x5, 0x15]),
        (["ds_swizzle_b32 v3, v2 offset:swizzle(ROTATE,1,1)"], [0x20, 1, 2]),
        (["ds_swizzle_b32 v3, v2 offset:0xc421"], [0x1F, 2, 1, 4, 3, 6]),
        (["v_lshlrev_b32 v4, 2, v2", "ds_permute_b32 v3, v4, v2"], [32, 1, 2]),
        (["v_lshlrev_b32 v4, 2, v2", "ds_bpermute_b32 v3, v4, v2 offset:4"], [3, 4, 5]),
        (["v_permlanex16_b32 v3, v2, 0x3f, 1"], [32, 20, *[17] * 6, 18, *[17] * 7, 16]),
    ],
)
def test_an_instruction_moves_values_as_the_manual_says(lines, start):
    assert lanes_after(lines)[: len(start)] == start


def test_a_broadcast_reaches_the_next_rows():
    lines = ["v_mov_b32_dpp v3, v2 row_bcast:15 row_mask:0xa bank_mask:0xf"]
    assert lanes_after(lines, "gfx900")[::16] == [OLD, 16, OLD, 48]


@pytest.mark.parametrize(
    ("case", "old", "new"),
    [
        ("gfx-dpp:form=update,pattern=273@gfx900", "row_shr", "row_shl"),
        ("gfx-dpp:form=update,pattern=273,bank_mask=6@gfx900", "bank_mask:0x6", "bank_mask:0x7"),
        ("gfx-dpp8:selectors=342391@gfx1100", r"dpp8:\[7", "dpp8:[6"),
        ("gfx-lane:form=readlane@gfx900", r"(v_readlane_b32 .*, )s\d+", r"\g<1>40"),
        ("gfx-mbcnt:half=lo@gfx900", "mbcnt_lo", "mbcnt_hi"),
        ("gfx-inverse-ballot:wave=64@gfx900", "0, 1, s", "1, 0, s"),
        ("gfx-ballot:wave=64@gfx900", "v_cmp_ne", "v_cmp_eq"),
        ("gfx-compare:form=lt_u32@gfx900", "v_cmp_lt_u32", "v_cmp_lt_i32"),
        ("gfx-reduce:form=max_u32@gfx900", "s_max_u32", "s_max_i32"),
        ("gfx-swizzle:pattern=1055@gfx900", "SWAP,1", "SWAP,2"),
        ("gfx-permute:form=ds_bpermute@gfx900", "ds_bpermute_b32", "ds_permute_b32"),
        ("gfx-permlane:form=permlane16@gfx1100", "v_permlane16", "v_permlanex16"),
        ("gfx-permlane-swap:lanes=16@gfx950", "permlane16", "permlane32"),
        ("gfx-permlane-group:form=up@gfx1250", "permlane_up", "permlane_down"),
    ],
)
def test_a_planted_change_gives_a_wrong_result(case, old, new, llvm22, tmp_path):
    tool = faulty(tmp_path, llvm_tool("llc"), after=f"output = re.sub({old!r}, {new!r}, output)")
    first = Case.parse(case).op.signature().inputs[0].name
    in_context = Case.parse(f"{case}/with={first}.load")  # Only the executor judges that.
    assert "(lane " in difftest.judge(in_context, llc=tool).message


def test_a_reload_of_an_sgpr_with_no_lane_active_is_not_taken_for_readlane(llvm22):
    case = Case.parse("gfx-lane:form=readlane@gfx900/opt=0,flow=loop")
    assert difftest.judge(case, llvm=llvm22).result == "passed"


def test_a_uniform_argument_is_poison_in_all_lanes_or_in_none(llvm22):
    body = "%r = call i32 @llvm.amdgcn.readfirstlane(i32 %a)\n ret i32 %r"
    text = f"define i32 @f(i32 inreg %a) {{\n {body}\n}}"
    [found] = difftest.verify(text, target="gfx1030", passes="instcombine", llvm=llvm22)
    assert found.result == "passed"


UNDER_BRANCH = """
target triple = "amdgcn-amd-amdhsa"
define i32 @f(i32 %a, i32 %b) {{
entry:
  %c = icmp slt i32 %a, %b
  br i1 %c, label %arm, label %end
arm:
  {}
  br label %end
end:
  %r = phi i32 [ %v, %arm ], [ %b, %entry ]
  ret i32 %r
}}
"""
FOLDED = """%d = call i32 @llvm.amdgcn.update.dpp(i32 0, i32 %a, i32 77, i32 13, i32 7, i1 false)
  %v = add i32 %d, %b"""
SCAN = """%s = call i32 @llvm.amdgcn.set.inactive(i32 %a, i32 5)
  %d = call i32 @llvm.amdgcn.update.dpp(i32 0, i32 %s, i32 275, i32 15, i32 15, i1 false)
  %t = add i32 %d, %s
  %v = call i32 @llvm.amdgcn.strict.wwm(i32 %t)"""


@thorough
@pytest.mark.parametrize(
    ("body", "old", "new"),
    [(FOLDED, "bank_mask:0x7", "bank_mask:0x7 bound_ctrl:1 fi:1"), (SCAN, r", 5,", ", 6,")],
    ids=["folded", "scan"],
)
def test_inactive_lanes_count_in_a_function(body, old, new, llvm22, tmp_path):
    (file := tmp_path / "f.ll").write_text(UNDER_BRANCH.format(body))
    change = f"output = re.sub({old!r}, {new!r}, output)"
    tools = llvm_tool("llc"), faulty(tmp_path, llvm_tool("llc"), after=change, mark="@f")
    found = [difftest.verify(file, target="gfx1100", llc=x) for x in tools]
    assert [x.result for [x] in found] == ["passed", "failed"]
