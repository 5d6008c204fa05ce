"""The words in which the tools refuse NVPTX's cases, where they are not the regular ones."""

from difftest.backends.nvptx.backend import NVPTX
from difftest.render.diagnostics import CANNOT_SELECT, FATAL, Diagnostics, Row

_MMA = "mma|mma-sp"
_SCALED = "mma-block-scale|mma-sp-block-scale"
_WMMA = "wmma-load|wmma-mma"
_TMA = "tma-load|tma-store|tma-reduce|tma-prefetch"
_TMA_WRITE = "tma-store|tma-reduce"
_HINT = "cache-hint-node:flaw="
_NARROW = "e4m3|e5m2|e3m2|e2m3|e2m1"
_SPACE = "breaks=state-space|operand-space"
_POINTER = "op operand #0 must be LLVM pointer in address space"
_UNKNOWN_TYPE = "invalid shape or multiplicand type: $a"
_UNKNOWN_SHAPE = "unimplemented variant for MMA shape"
_WARNING = "warning: invalid NVPTX !mem.cache_hint metadata: "

_MATRIX = (
    Row(f"ldmatrix/{_SPACE}", "expected source pointer in memory space 3", last=21),
    Row("ldmatrix|stmatrix|movmatrix/breaks=state-space", f"{_POINTER} 3"),
    Row("ldmatrix/breaks=result-*", "expected destination type is"),
    Row("stmatrix/breaks=operand-count", "expected num attribute to be 1, 2 or 4"),
    Row("movmatrix:trans=no", "expected layout to be col"),
    Row("movmatrix:type=b8", "expected element type to be b16"),
    Row("movmatrix/breaks=single-form", "expected shape to be 8x8"),
    Row(f"wmma-load|wmma-store/{_SPACE}", "source pointer in memory space 0, 1, 3"),
    Row(f"{_WMMA}/breaks=result-*", "expected destination type is a structure of"),
    Row("wmma-store/breaks=operand-count", "expected $count data operands"),
    Row("wmma-store/flaw=type.r", "expected data operands of type"),
    Row("wmma-mma/breaks=operand-count", "expected $count arguments"),
    Row("wmma-mma/breaks=operand-type", "expected argument $last to be of type"),
    Row("wmma-mma", "invalid attribute combination"),
    Row("mma:a=bf16/flaw=*.*", None, last=19),
    Row("mma-sp:a=e4m3|e5m2,c=f16,d=f16,shape=m16n8k64", None, last=22),
    Row(f"{_MMA}/flaw=*.a|*.b|*.c", "Could not match types for the $PART operands"),
    Row(f"{_MMA}/breaks=result-*", "Could not match allowed types for the result"),
    Row("mma:shape=m8n8k4|m8n8k16|m8n8k32|m8n8k128/breaks=shape-for-type", _UNKNOWN_SHAPE),
    Row("mma:a=e3m2|e2m3|e2m1", _UNKNOWN_TYPE),
    Row(f"mma:a={_NARROW}/breaks=layouts", None, last=22),
    Row(f"mma:a={_NARROW}", _UNKNOWN_TYPE, last=22),
    Row("mma:a=f64,shape=m16n8k4|m16n8k8|m16n8k16/breaks=layouts", None),
    Row("mma:a=f64/breaks=shape-for-type", _UNKNOWN_TYPE),
    Row("mma/breaks=layouts", "requires layoutA = #nvvm.mma_layout<row> and layoutB"),
    Row("mma/breaks=bit-operation", "requires b1Op attribute"),
    Row("mma-sp:kind=f8f6f4/breaks=shape-for-type", None),
    Row("mma-sp:shape=m16n8k64,a=e3m2|e2m3|e2m1/breaks=shape-for-type", None),
    Row(f"{_MMA}/breaks=shape-for-type", _UNKNOWN_SHAPE),
    Row("mma-sp:a=e4m3|e5m2,c=f16,d=f16/breaks=accumulator-types", None),
    Row("mma-sp/breaks=*accumulator*", "ctype does not match dtype"),
    Row(f"{_SCALED}:kind=mxf4/breaks=scaling", "attribute for mma.$shape.mxf4"),
    Row(f"{_SCALED}/breaks=scaling", "ScaleVecSize and BlockScaleFormat attributes for mma.$shape"),
    Row("mma-block-scale:shape=m16n8k128", "unsupported Geom for mma"),
    Row("mma-sp-block-scale:shape=m16n8k32", "unsupported Geom for sparse mma"),
    Row(f"{_SCALED}:a=e2m1,b=e2m1/breaks=shape-for-type", "unsupported Kind, ScaleVecSize"),
    Row(f"{_SCALED}/breaks=shape-for-type|multiplicand-types", "unsupported MMATypes attribute"),
    Row("wgmma/breaks=saturation", "`satfinite` can be only used with s32 accumulator"),
    Row("wgmma:n=12|40|264/breaks=shape-for-type", "n is set to $n, it is not supported"),
    Row("wgmma/breaks=shape-for-type", "shape 'k' must be"),
    Row("wgmma/breaks=*-types", "$d += $a * $b, it is not supported"),
    Row("wgmma/breaks=transposition", "for input types $a and $b requires transpose"),
    Row("wgmma/breaks=negation", "has s32 output, scaleA and scaleB cannot be neg"),
    Row("wgmma/breaks=result-*", "input struct and result struct must be the same type"),
    Row("wgmma/breaks=operand-count", "results $count, however output struct has"),
    Row("wgmma/flaw=type.c", "all elements in struct must be same type"),
)
_MOVES = (
    Row("tma-store:dim=6", "Maximum 5 coordinates and dimension is supported", last=21),
    Row(f"{_TMA}:dim=6", "expects coordinates between 1 to 5 dimension"),
    Row(f"{_TMA}/breaks=rank", "mode, the tensor has to be at least 3-dimensional"),
    Row(f"{_TMA}/flaw=more.offsets", "im2col offsets must be 2 less than number of", last=21),
    Row(f"{_TMA}/flaw=fewer.offsets|more.offsets", "im2col offsets expected $count"),
    Row(f"{_TMA_WRITE}/flaw=fewer.stride", "lower_stride and upper_stride to be either both"),
    Row(f"{_TMA_WRITE}/breaks=operand-count", "size to be equal to"),
    Row(f"{_TMA_WRITE}/breaks=override-mode", "Only tile mode supports override address"),
    Row("tma-load|bulk-load/breaks=multicast-destination", "Multicast is not supported with"),
    Row("tensormap/breaks=state-space", _POINTER),
    Row("tensormap:ord=5|-1", "attribute 'ord' failed to satisfy constraint"),
    Row("tensormap:ord=none/breaks=ordinal", "ordinal is required for $field field"),
    Row("tensormap/breaks=ordinal", "ordinal is not supported for $field field"),
    Row("tensormap/breaks=constant", "must be a valid $field attribute for $field field"),
    Row("tensormap/flaw=type.new", "new_value must be specified and must be an i"),
    Row("prefetch:to=tensormap/breaks=priority", "tensormap does not support eviction priority"),
    Row("prefetch:to=L1|uniform/breaks=priority", "priority supported only for cache level L2"),
    Row("prefetch:evict=first", "only evict_last and evict_normal are supported"),
    Row("prefetch/breaks=priority", "cache eviction priority requires a global pointer"),
    Row("prefetch:space=shared|cluster/breaks=state-space", _POINTER),
    Row("prefetch:space=const/breaks=state-space", _POINTER, last=21),
    Row(f"prefetch:to=tensormap/{_SPACE}", "tensormap requires a generic or constant pointer", 22),
    Row("prefetch:space=const/breaks=state-space", "requires a generic, global, or local pointer"),
    Row(f"prefetch:to=uniform/{_SPACE}", "prefetch to uniform cache requires a generic pointer"),
    Row(f"prefetch:evict=normal|last/{_SPACE}", "eviction priority requires a global pointer"),
)
_CONVERSIONS = (
    Row("cvt-narrow:round=rs/breaks=rounding", None, last=21),
    Row(
        "cvt-narrow:to=tf32,round=rna/breaks=rounding", "Relu not supported with rna rounding mode"
    ),
    Row("cvt-narrow:to=tf32/breaks=rounding", "Only {rn,rz,rna} rounding modes supported"),
    Row("cvt-narrow:to=f16x2|bf16x2/breaks=rounding", "Only RN, RZ, and RS rounding modes"),
    Row("cvt-narrow:to=ue8m0x2/breaks=rounding", "RP rounding modes are supported"),
    Row("cvt-narrow/breaks=rounding", "Only RN rounding mode is supported"),
    Row("cvt-narrow/breaks=saturation", "Only SATFINITE saturation mode is supported"),
    Row("cvt-narrow/breaks=rectifier", "relu not supported for conversions to"),
    Row("cvt-narrow:to=f16x2|bf16x2/flaw=fewer.rbits", "random_bits is required for RS rounding"),
    Row("cvt-narrow:to=f16x2|bf16x2/flaw=more.rbits", "requires 0 or 1 element, but found 2"),
    Row("cvt-widen:to=f16x2,of=ue8m0x2", "types are supported for conversions from f8x2", last=22),
    Row("cvt-widen:to=f16x2,of=ue8m0x2", "attribute 'srcType' failed to satisfy constraint"),
)
_TCGEN05 = (
    Row("tcgen05-cp:shape=64x128b|32x128b/breaks=multicast-*", "Shape $shape requires multicast"),
    Row("tcgen05-cp/breaks=multicast-for-shape", "Invalid multicast type for tcgen05.cp"),
    Row("tcgen05-ld|tcgen05-st/breaks=repetitions", "vector of 32-bit signless integer values"),
    Row("tcgen05-ld|tcgen05-st:shape=16x32bx2/breaks=half-split", "$shape requires offset"),
    Row("tcgen05-ld/breaks=half-split", "offset argument is only supported for shape 16x32bx2"),
    Row("tcgen05-mma:a=tensor/breaks=shifted-a", "operation fill or use with ashift"),
    Row("tcgen05-mma/breaks=shifted-a", "A-shift can be applied only when matrix A is in tensor"),
    Row("tcgen05-mma:ashift=yes/flaw=type.a", None),
    Row("tcgen05-mma-block-scale:size=block16/breaks=scale-vector", "$kind kind does not support"),
    Row("tcgen05-mma-block-scale/breaks=scale-vector", "$kind requires block scale attribute"),
)
_CACHE_HINTS = (
    Row(f"{_HINT}no_value", "hint node must have even number of operands"),
    Row(f"{_HINT}float_value|node_value|null_value", "value must be a string or integer"),
    Row(f"{_HINT}integer_key|null_key", "!mem.cache_hint key must be a string"),
    Row(f"{_HINT}repeated_key", "hint node contains duplicate key"),
    Row(f"{_HINT}no_node", "!mem.cache_hint must have even number of operands"),
    Row(f"{_HINT}string_node|string_operand", "must alternate between i32 operand numbers"),
    Row(f"{_HINT}negative_operand", "operand number must be non-negative"),
    Row(f"{_HINT}missing_operand", "operand number is out of range"),
    Row(f"{_HINT}data_operand", "operand number must refer to a pointer operand"),
    Row(f"{_HINT}repeated_operand", "contains duplicate operand number"),
    Row(f"{_HINT}falling_operands", "operand numbers must be in increasing order"),
    Row(f"{_HINT}unknown_key", _WARNING + "unknown key 'nvvm.unknown'"),
    Row(f"{_HINT}no_hints", _WARNING + "empty hint node"),
    Row(f"{_HINT}unknown_value|wrong_type,key=l2_cache_hint", _WARNING + "'nvvm.$key' expects an"),
    Row(f"{_HINT}unknown_value", _WARNING + "unknown value 'unknown' for 'nvvm.$key'"),
    Row(f"{_HINT}wrong_type|huge_value", _WARNING + "'nvvm.$key' expects a string value"),
)


class PtxDiagnostics(Diagnostics):
    backend = NVPTX

    mlir_rows = (*_MATRIX, *_MOVES, *_CONVERSIONS, *_TCGEN05)

    clang_rows = (Row("cp-async/flaw=type.src_size", None),)  # Only code generation trips over it.
    wrong_type = "no viable conversion from 'Misfit'"

    llc_rows = (
        Row("bulk-load/breaks=ragged-edges", "must be 0"),
        Row(
            "cvt-narrow:to=e4m3x4|e5m2x4|e2m3x4|e3m2x4|e2m1x4,round=rs",
            FATAL + "Cannot select: {{.*CVT_E.M.}}X4_F32X4_RS_SF",
        ),
        Row("discard", CANNOT_SELECT),
        Row("float-rounded:form=add", "llvm.nvvm.fadd {{.*}} is not supported on this target", 24),
        Row("setmaxnreg:count=28", "nvvm.setmaxnreg must be in multiples of 8"),
        Row("setmaxnreg:count=16|264", "nvvm.setmaxnreg must be within [24, 256]", last=20),
        Row("tcgen05-ld", FATAL + "tcgen05.ld is not supported on this architecture variant", 22),
        Row("tcgen05-st", FATAL + "tcgen05.st is not supported on this architecture variant", 22),
        Row("tcgen05-ld-red", FATAL + "Cannot select: {{.*(TCGEN05_LD_RED|tcgen05.ld.red)}}"),
        Row("tcgen05-mma:masked=yes/breaks=none", FATAL + "Cannot select: {{.*}}TCGEN05_MMA"),
        Row(
            "tensormap:field=elemtype|swizzle_mode/breaks=none",
            "$name{{.*}} with value $value is not supported on the given target",
        ),
        Row("tma-load:cta_group=1|2", FATAL + "{{.*}} cta_group::1/2 is not supported", 21, 21),
        *_CACHE_HINTS,
    )
