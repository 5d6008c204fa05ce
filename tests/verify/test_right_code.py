"""Code that is right, though a careless comparison would find fault with it."""

import pytest

import difftest
from difftest.validation.commands import Command
from difftest.validation.verification import verifier_for

FUNCTIONS = {
    "a float that may be any NaN lies across two pages": (
        "gfx900",
        """define void @f(ptr addrspace(3) %a, ptr addrspace(3) %b, float %c, <2 x float> %d,
                          <2 x i8> %e) {
          %mask = trunc <2 x i8> %e to <2 x i1>
          call void @llvm.masked.store(<2 x float> %d, ptr addrspace(3) align 1 %b, <2 x i1> %mask)
          %least = call float @llvm.minnum(float %c, float %c)
          %before = getelementptr i8, ptr addrspace(3) %a, i32 -1
          store float %least, ptr addrspace(3) %before, align 1
          ret void
        }""",
    ),
    "one lane's load is undefined, and a matrix product spreads its value": (
        "gfx90a",
        """define <4 x double> @f(ptr addrspace(1) %p, double %b, <4 x double> %c) {
          %a = load double, ptr addrspace(1) %p
          %d = call <4 x double> @llvm.amdgcn.mfma.f64.16x16x4f64(
              double %a, double %b, <4 x double> %c, i32 0, i32 0, i32 0)
          ret <4 x double> %d
        }""",
    ),
    "scales that are zero only at run time are not taken for the unscaled form": (
        "gfx950",
        """define <4 x float> @f(<6 x i32> %a, <6 x i32> %b, <4 x float> %c, i1 inreg %large) {
          %s = select i1 %large, i32 2139062143, i32 0
          %d = call <4 x float> @llvm.amdgcn.mfma.scale.f32.16x16x128.f8f6f4(<6 x i32> %a,
              <6 x i32> %b, <4 x float> %c, i32 3, i32 3, i32 0, i32 %s, i32 3, i32 %s)
          ret <4 x float> %d
        }""",
    ),
    "an operand that may be flushed reaches a pole": (
        "gfx900",
        """define float @f(float %a, float %b) "denormal-fp-math"="preserve-sign,preserve-sign" {
          %product = fmul float %a, %b
          %r = call float @llvm.powi(float %product, i32 -2)
          ret float %r
        }""",
    ),
    "a pointer that is null, or beyond its buffer, is tested for its space": (
        "sm_80",
        """define i1 @f(ptr addrspace(3) %p, i32 %i, i1 %is_null) {
          %generic = addrspacecast ptr addrspace(3) %p to ptr
          %far = getelementptr i64, ptr %generic, i32 %i
          %either = select i1 %is_null, ptr null, ptr %far
          %r = call i1 @llvm.nvvm.isspacep.shared(ptr %either)
          ret i1 %r
        }""",
    ),
    "a pointer beyond shared memory is cast there and back": (
        "sm_80",
        """define i64 @f(ptr addrspace(3) %p, i32 %i) {
          %far = getelementptr i32, ptr addrspace(3) %p, i32 %i
          %generic = addrspacecast ptr addrspace(3) %far to ptr
          %again = addrspacecast ptr %generic to ptr addrspace(3)
          %address = ptrtoint ptr addrspace(3) %again to i64
          ret i64 %address
        }""",
    ),
}


@pytest.mark.parametrize("name", FUNCTIONS)
def test_it_passes(name, llvm22, tmp_path):
    target, text = FUNCTIONS[name]
    (path := tmp_path / "f.ll").write_text(text)
    assert [x.result for x in difftest.verify(path, target=target, llvm=llvm22)] == ["passed"]


@pytest.mark.parametrize("target", ["sm_80", "gfx942"])
def test_the_host_may_have_changed_a_variable(llvm22, target):
    ir = """@g = addrspace(1) externally_initialized global i32 7
    define i32 @f() {
      %v = load i32, ptr addrspace(1) @g
      ret i32 %v
    }"""
    assert {x.result for x in difftest.verify(ir, target=target, llvm=llvm22)} == {"passed"}


def test_the_annotations_of_one_module_do_not_reach_the_next(llvm19):
    """Up to release 20, LLVM caches them by the module's address until it has printed PTX."""
    text = """define void @k(ptr %p) {
      %n = call i32 @llvm.nvvm.read.ptx.sreg.tid.x()
      store i32 %n, ptr %p
      ret void
    }
    !nvvm.annotations = !{!0}
    !0 = !{ptr @k, !"kernel", i32 1, !"maxntidx", i32 SIZE}"""
    tools = verifier_for(llvm19, None).tools
    command = Command("nvptx64", "sm_80", passes="nvvm-intr-range")
    for size in range(32, 1024, 32):
        printed = tools.print(text.replace("SIZE", str(size)), command).stdout
        assert f"range(i32 0, {size})" in printed
