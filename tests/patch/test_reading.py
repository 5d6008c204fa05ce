"""What a patch is taken to touch, and which of its tests are new."""

import difflib

import pytest

from difftest.model.target import backends
from difftest.model.vocabulary import Vocabulary
from difftest.patch.changes import Patch
from difftest.patch.mentions import mentions
from difftest.patch.operations import operations
from difftest.patch.tests import new_tests

LISTED = [
    "llvm.nvvm.shfl.sync.bfly.i32",
    "llvm.nvvm.fmax.f",
    "llvm.nvvm.fmax.f16",
    "llvm.amdgcn.lerp",
]
VOCABULARIES = {backend: Vocabulary(backend, 22, LISTED) for backend in backends()}
PTX_TD, GFX_TD = "llvm/lib/Target/NVPTX/NVPTXIntrinsics.td", "llvm/lib/Target/AMDGPU/VOP3P.td"
PTX_CPP, TEST = "llvm/lib/Target/NVPTX/NVPTXISelLowering.cpp", "llvm/test/CodeGen/NVPTX/a.ll"
DIALECT = "mlir/lib/Dialect/LLVMIR/IR/NVVMDialect.cpp"
FUNCTIONS = """; RUN: llc < %s -mtriple=nvptx64 -mcpu=sm_80
define float @f(float %a) {
; CHECK: old
; CHECK: one
; CHECK: two
; CHECK: three
; CHECK: four
  %r = call float @llvm.nvvm.fmax.f(float %a, float %a)
  ret float %r
}

define i32 @g(i32 %a) {
  %r = call i32 @llvm.nvvm.shfl.sync.bfly.i32(i32 -1, i32 %a, i32 1, i32 31)
  ret i32 %r
}
"""


def patch(path, old, new):
    lines = (text.splitlines(keepends=True) for text in (old, new))
    return Patch("p", "".join(difflib.unified_diff(*lines, f"a/{path}", f"b/{path}")))


def touched(patch, trees=()):
    found = (x for file in patch.files(trees) for x in mentions(file, VOCABULARIES))
    return {name.removeprefix("llvm.") for x in found for name in x.names}


@pytest.mark.parametrize(
    ("path", "text", "names"),
    [
        (PTX_TD, "def : Pat<(int_nvvm_fmax_f OLD), X>;", "nvvm.fmax.f"),
        (
            PTX_TD,
            "def : Pat<(int_nvvm_fmax_f a),\n  OLD>;\n\ndef : Pat<int_nvvm_fmax_f16>;",
            "nvvm.fmax.f",
        ),
        (PTX_TD, "def int_nvvm_mul24_ # type : OLD;", "nvvm.mul24.i nvvm.mul24.ui"),
        (
            PTX_TD,
            'def X : I<"shfl.sync.bfly.b32 OLD">;',
            " ".join(f"nvvm.shfl.sync.bfly.{type}" for type in ("i32", "i32p", "f32", "f32p")),
        ),
        (
            PTX_TD,
            "class MOVMATRIX<Frag F> :\n  Requires<OLD>;",
            "nvvm.movmatrix.sync.aligned.m8n8.trans.b16",
        ),
        (PTX_TD, "def : Pat<(int_nvvm_fmax_f a), X>; // OLD", ""),
        (PTX_CPP, "case Intrinsic::nvvm_f2bf16_rn:\n  return OLD;", "nvvm.f2bf16.rn"),
        (PTX_CPP, "if (Op.getOpcode() == ISD::FSHL && isKill)\n  return OLD;", ""),
        (GFX_TD, 'defm V_DOT2_U32_U16 : VOP3PInst<"v_dot2_u32_u16", OLD>;', "amdgcn.udot2"),
        (GFX_TD, "defm V_LERP_U8 : VOP3Inst<OLD>;", "amdgcn.lerp"),
        (
            "clang/lib/CodeGen/AMDGPU.cpp",
            "case AMDGPU::BI__builtin_amdgcn_sdot2:\n  OLD;",
            "__builtin_amdgcn_sdot2",
        ),
        ("clang/lib/CodeGen/NVPTX.cpp", "case NVPTX::BI__nvvm_fmax_f: OLD;", "__nvvm_fmax_f"),
        (DIALECT, "LogicalResult NVVM::LdMatrixOp::verify() {\n  OLD;", "nvvm.ldmatrix"),
        (DIALECT, "LogicalResult WMMALoadOp::verify() {\n  OLD;", "nvvm.wmma.load"),
        ("mlir/test/Target/a.mlir", "%0 = rocdl.mfma.f32.4x4x1f32 OLD", "rocdl.mfma.f32.4x4x1f32"),
        (
            TEST,
            "call i32 @llvm.nvvm.ldmatrix.sync.aligned.m8n8.x1.b16.p3(OLD)",
            "nvvm.ldmatrix.sync.aligned.m8n8.x1.b16",
        ),
        ("llvm/test/CodeGen/AMDGPU/llvm.amdgcn.lerp.ll", "; CHECK: OLD", "amdgcn.lerp"),
        ("llvm/docs/NVPTXUsage.rst", "llvm.nvvm.fmax.f OLD", ""),
    ],
)
def test_what_a_change_touches(path, text, names):
    assert touched(patch(path, text + "\n", text.replace("OLD", "NEW") + "\n")) == {*names.split()}


def test_the_rest_of_a_function_comes_from_the_tree_if_that_is_patched(tmp_path):
    new = FUNCTIONS.replace("old", "new")
    (path := tmp_path / TEST).parent.mkdir(parents=True)
    path.write_text(FUNCTIONS)
    assert touched(patch(TEST, FUNCTIONS, new), [tmp_path]) == set()
    path.write_text(new)
    assert touched(patch(TEST, FUNCTIONS, new), [tmp_path]) == {"nvvm.fmax.f"}


def test_new_functions_are_the_new_tests(tmp_path):
    added = "define void @h() {\n  ret void\n}"
    new = f"{FUNCTIONS}\n{added}\n"

    def found(old, *trees):
        [test] = (x for file in patch(TEST, old, new).files(trees) for x in new_tests(file))
        return test.text.strip(), test.functions

    assert found("") == (new.strip(), ())
    assert found(FUNCTIONS) == (added, ())
    (path := tmp_path / TEST).parent.mkdir(parents=True)
    path.write_text(new)
    assert found(FUNCTIONS, tmp_path) == (new.strip(), ("h",))


def test_a_node_names_its_operation():
    [file] = patch(PTX_CPP, "case ISD::SRA:\n  old;\n", "case ISD::SRA:\n  new;\n").files()
    assert ({*operations(file)}, [*map(str, file.compiles_for)]) == ({"ashr"}, ["NVPTX"])
