"""The words in which the tools refuse AMDGPU's cases, where they are not the regular ones."""

from difftest.backends.amdgpu.backend import AMDGPU
from difftest.render.diagnostics import CANNOT_SELECT, FATAL, Diagnostics, Row
from difftest.render.testfile import any_of

_NODE = FATAL + "Cannot select: {{.*}} = {{(AMDGPUISD::)?}}"
_LACKING = "in function {{.*}}: intrinsic not supported on subtarget"
_LATE_CLAMP = "gfx1250-wmma|gfx1250-swmmac"
_MFMA = "mfma-scale|mfma-unscaled"
_WMMA = "gfx1250-wmma-scale|gfx1250-wmma-unscaled"


class GfxDiagnostics(Diagnostics):
    backend = AMDGPU

    clang_rows = (
        Row(f"{_LATE_CLAMP}/flaw=type.clamp", "constant expression must have integer type"),
        Row(f"{_LATE_CLAMP}/flaw=variable.clamp", "is not an integer constant expression"),
        Row("gfx-dpp|gfx-dpp8/flaw=type.*", "must be a constant integer", first=20),
        Row("gfx1250-wmma/breaks=signs", "argument value 1 is outside the valid range [0, 0]"),
        Row("gfx-load-lds|gfx-buffer-lds:size=12|16/flaw=none", None),  # A note follows its error.
    )

    llc_rows = (
        Row("dot:form=dot2_f32_f16", _NODE + "FDOT2"),
        Row("dot:form=dot4_i32_iu8|dot8_i32_iu4", _LACKING, first=23),
        Row("gfx-access:form=load/breaks=direction", "atomic load cannot use Release ordering"),
        Row("gfx-access:form=store/breaks=direction", "atomic store cannot use Acquire ordering"),
        Row("gfx-atomic-num", _NODE + "AtomicLoadFM{{in|ax}}"),
        Row("gfx-ballot", _NODE + "SETCC"),
        # llc goes on after its diagnostic, and aborts. The library alone stops there.
        Row("gfx-bvh-intersect", any_of([_LACKING, CANNOT_SELECT])),
        Row("gfx-buffer-atomic", _NODE + "BUFFER_ATOMIC_"),
        Row("gfx-buffer-format", _NODE + "{{T?BUFFER_(LOAD|STORE)_FORMAT}}"),
        Row("gfx-cvt-down:src=f32,count=1,stochastic=yes,scaled=no", CANNOT_SELECT),
        Row("gfx-cvt-up:dst=f32,count=1,scaled=no", CANNOT_SELECT),
        Row("gfx-dpp", "Illegal instruction detected: Invalid dpp_ctrl value"),
        Row("gfx-legacy:form=mad_f32", _NODE + "FMAD_FTZ"),
        Row("gfx-legacy:form=rcp_legacy_f32|rsq_legacy_f32", _LACKING),
        Row("gfx-math:form=sin_bf16", _NODE + "SIN_HW"),
        Row("gfx-math:form=cos_bf16", _NODE + "COS_HW"),
        Row("gfx-math:form=rcp_bf16", _NODE + "RCP"),
        Row("gfx-math:form=rsq_bf16", _NODE + "RSQ"),
        Row("gfx-math:form=log_clamp_f32", _LACKING),
        Row("gfx-math:form=tanh_f32|tanh_f16|tanh_bf16", _LACKING, first=23),
        Row("gfx-permlane:form=permlane16|permlanex16", _LACKING, first=23),
        Row("gfx-split-barrier/breaks=immediate", "Expected inline constant for operand"),
        Row(f"{_MFMA}:a=reserved8", "invalid value for cbsz format"),
        Row(f"{_MFMA}:b=reserved8", "invalid value for blgp format"),
        Row(_MFMA, CANNOT_SELECT),
        Row("gfx1250-wmma/breaks=signs", "matrix A and B modifiers shall be zero", 23),
        Row(f"{_WMMA}:a=reserved8", "invalid value for matrix format"),
        Row(f"{_WMMA}:b=reserved8", "invalid value for matrix format"),
        Row(f"{_WMMA}/breaks=scale-formats", "invalid matrix and scale format combination", 23),
    )
