"""What NVIDIA's code needs of the reference: approximations, inline PTX and `__nvvm_reflect`."""

import pytest
from support import faulty, llvm_tool, need

import difftest

ROOT = """define i32 @f(float %a) {
  %root = call float @llvm.nvvm.sqrt.approx.f(float %a)
  %bits = bitcast float %root to i32
  ret i32 %bits
}"""
SUM = """define float @f(float %a) {
  %root = call float @llvm.nvvm.sqrt.approx.f(float %a)
  %sum = fadd float %root, 1.0
  ret float %sum
}"""
CARRY = r"""define {i32, i32} @f(i32 %a, i32 %b) {
  %r = call {i32, i32} asm "{ .reg .u32 t$$1; add.cc.u32 t$$1, $2, $3; addc.u32 $1, $1, $4;
      mov.b32 $0, t$$1; }", "=r,=r,r,r,n,1"(i32 %a, i32 %b, i32 -3, i32 %b)
  ret {i32, i32} %r
}"""
UNWRITTEN = """define i32 @f(i32 %a) {
  %r = call i32 asm "{ .reg .pred p; setp.lt.s32 p, $1, 0; @p neg.s32 $0, $1; }", "=r,r"(i32 %a)
  ret i32 %r
}"""
REFLECT = r"""@arch = private constant [12 x i8] c"__CUDA_ARCH\00"
@ftz = private constant [11 x i8] c"__CUDA_FTZ\00"
declare i32 @__nvvm_reflect(ptr)
define i32 @f() {
  %arch = call i32 @__nvvm_reflect(ptr @arch)
  %ftz = call i32 @__nvvm_reflect(ptr @ftz)
  %sum = add i32 %arch, %ftz
  ret i32 %sum
}
!llvm.module.flags = !{!0}
!0 = !{i32 4, !"nvvm-reflect-ftz", i32 1}"""
ADDED = "-nvvm-reflect-add=__CUDA_FTZ=7"


@pytest.mark.parametrize("text", [ROOT, CARRY, UNWRITTEN, REFLECT], ids=range(4))
def test_right_code_passes(text, llvm22):
    assert [x.result for x in difftest.verify(text, target="sm_90a", llvm=llvm22)] == ["passed"]


@pytest.mark.parametrize(
    ("text", "old", "new", "result"),
    [
        (SUM, "sqrt.approx.f32", "sqrt.rp.f32", "passed"),
        (SUM, "sqrt.approx.f32", "rsqrt.approx.f32", "failed"),
        (CARRY, "-3;", "3;", "failed"),
        (REFLECT, "901", "900", "failed"),
    ],
    ids=range(4),
)
def test_changed_code_fails_unless_it_is_within_the_error(text, old, new, result, tmp_path):
    llc, change = need(llvm_tool("llc"), "llc 22"), f"output = output.replace({old!r}, {new!r})"
    tool = faulty(tmp_path, llc, after=change, mark="@f")
    assert [x.result for x in difftest.verify(text, target="sm_90", llc=tool)] == [result]


@pytest.mark.parametrize("passes", ["", "default<O1>"])
def test_an_added_answer_holds_only_for_the_tool_that_is_given_it(passes, llvm22):
    found = difftest.verify(REFLECT, target="sm_90", passes=passes, llc_args=ADDED, llvm=llvm22)
    assert [x.result for x in found] == ["passed"]


def test_an_llc_that_ignores_an_added_answer_fails(tmp_path):
    llc, change = need(llvm_tool("llc"), "llc 22"), "output = output.replace('907', '901')"
    tool = faulty(tmp_path, llc, after=change, mark="@f")
    found = difftest.verify(REFLECT, target="sm_90", llc_args=ADDED, llc=tool)
    assert [x.result for x in found] == ["failed"]


@pytest.mark.parametrize("code", ["ld.global.u32 $0, [$1];", "addc.u32 $0, 0, 0;"])
def test_inline_ptx_that_reaches_beyond_its_registers_is_undecided(code, llvm22):
    text = f'define i32 @f(ptr %p) {{\n %r = call i32 asm "{code}", "=r,l"(ptr %p)\n ret i32 %r\n}}'
    assert [x.result for x in difftest.verify(text, target="sm_90", llvm=llvm22)] == ["undecided"]
