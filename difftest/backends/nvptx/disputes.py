"""Where ptxas and the PTX ISA disagree. `model/disputes.py` says what follows from that."""

from difftest.model.op import Dispute

_FP8 = "a=e4m3|e5m2,b=e4m3|e5m2"
_SM_10X_AND_11X = "sm_10?[af]+*|sm_110[af]+*"
_RENAMED = (
    *("ldmatrix", "stmatrix", "tensormap", "setmaxnreg"),
    *("tma-load", "tma-store", "tma-prefetch", "bulk-load:dst=cluster"),
    *("cvt-narrow", "cvt-widen"),
    *(f"tcgen05-{name}" for name in ("alloc", "dealloc", "relinquish", "commit", "wait", "fence")),
    *(f"tcgen05-{name}" for name in ("ld", "ld-red", "st", "cp", "shift")),
    *(f"tcgen05-{name}" for name in ("mma", "mma-block-scale", "mma-ws")),
)
DISPUTES = (
    Dispute(
        "fp8-kind-before-sm120",
        ("arch",),
        (
            f"mma:{_FP8},kind=f8f6f4@{_SM_10X_AND_11X}",
            f"mma-sp:{_FP8},c=f32,kind=f8f6f4@{_SM_10X_AND_11X}",
        ),
        "ptxas takes .kind::f8f6f4 on sm_100a and its kin if both types have eight bits. "
        "The ISA promises .kind only for the sm_120 family.",
    ),
    Dispute(
        "sm101-after-renaming",
        ("arch",),
        tuple(f"{family}@sm_101[af]+ptx9?" for family in _RENAMED),
        "ptxas still reads sm_101a and sm_101f as sm_110's. "
        "From PTX 9.0 the ISA lists their features only under the new names.",
    ),
    Dispute(
        "fp8-kind-in-k16",
        ("shape-for-type",),
        (f"mma:shape=m16n8k16,{_FP8},kind=f8f6f4",),
        "ptxas takes .kind::f8f6f4 in m16n8k16. The ISA has it only in m16n8k32.",
    ),
    Dispute(
        "bit-operation-on-int4",
        ("bit-operation",),
        ("mma:shape=m16n8k32,a=s4|u4",),
        "ptxas takes .xor.popc and .and.popc on 4-bit integers in m16n8k32. "
        "The ISA defines them for single bits alone.",
    ),
    Dispute(
        "sparse-fp8-with-f16",
        ("accumulator-types",),
        (f"mma-sp:shape=m16n8k64,{_FP8},c=f16,d=f16,kind=none,ordered@sm_12?[af]+*",),
        "The ISA's syntax gives sparse e4m3 and e5m2 an f16 accumulator only with a .kind. "
        "Its notes hint at more, for a shape and targets that ptxas refuses; ptxas takes this.",
    ),
    Dispute(
        "wmma-f32-in-integer-shapes",
        ("shape-for-type",),
        (
            "wmma-load:shape=m8n8k32|m8n8k128,matrix=c,type=f32",
            "wmma-store:shape=m8n8k32|m8n8k128,type=f32",
        ),
        "ptxas moves f32 accumulators in the sub-byte shapes. "
        "The ISA has only s32 there, and no wmma.mma could use them.",
    ),
    Dispute(
        "cluster-rows-on-sm110",
        ("arch",),
        ("tma-load:dst=cluster,mode=gather4|im2col_w@sm_101[af]+*|sm_110[af]+*",),
        "ptxas takes .tile::gather4 and .im2col::w into shared::cluster on sm_101 and sm_110 with "
        "a suffix. The ISA names only sm_100a and its family.",
    ),
    Dispute(
        "relaxed-copy-to-cta",
        ("arch",),
        ("bulk-load:dst=shared,relaxed=cta|cluster|gpu|sys,report=none@sm_9*|sm_1*",),
        "ptxas takes a .relaxed copy into shared::cta on every target from sm_90 on. "
        "The ISA keeps it to sm_90a and the families of sm_100f and sm_110f.",
    ),
    Dispute(
        "normal-priority-is-silent",
        ("priority-or-hint",),
        ("bulk-prefetch:evict=normal", "tma-prefetch:evict=normal"),
        "A bulk prefetch has no modifier for the normal priority, so ptxas cannot see that one "
        "with a cache hint has both. No intrinsic can ask for both either.",
    ),
    Dispute(
        "priority-on-generic-prefetch",
        ("priority",),
        ("prefetch:to=L2,space=generic,evict=normal|last",),
        "ptxas takes an eviction priority on a generic prefetch. The ISA's syntax needs .global.",
    ),
    Dispute(
        "scattered-reduction",
        ("access-mode",),
        ("tma-reduce:mode=scatter4",),
        "ptxas takes .tile::scatter4 on a reduction. The ISA has it only on a store.",
    ),
    Dispute(
        "applypriority-gather-rank",
        ("rank",),
        ("applypriority-tensor:mode=gather4,dim=1|3|4|5",),
        "ptxas takes applypriority with .tile::gather4 in any rank. "
        "The ISA defines that mode for two dimensions.",
    ),
    Dispute(
        "volatile-l2-priority",
        ("volatility",),
        ("cache-qualifier:semantics=volatile,l2=normal|first|last,l1=none,policy=no",),
        "ptxas takes an L2 priority on a volatile access. The ISA's syntax has none there.",
    ),
    Dispute(
        "bf16-rounding-unchecked",
        ("rounding",),
        (
            "cvt-scalar:to=f32|f64,of=bf16,round=rn|rz|rm|rp",
            "cvt-scalar:to=f16,of=bf16,round=none",
            "cvt-scalar:to=bf16,of=f16,round=none",
        ),
        "ptxas takes a rounding where bf16 is widened, and none between f16 and bf16. "
        "The ISA wants one just where precision can be lost.",
    ),
    Dispute(
        "flushed-reciprocal-of-f64",
        ("flushing",),
        ("float-rounded:form=rcp,type=f64,ftz",),
        "ptxas takes .ftz on a rounded rcp of f64. The ISA has it only on rcp.approx.",
    ),
    Dispute(
        "saturation-of-bf16",
        (),
        ("cvt-scalar:of=bf16,sat",),
        "ptxas refuses .sat on any conversion of a bf16. The ISA limits it by the result's type.",
    ),
    Dispute(
        "satfinite-before-sm70",
        (),
        ("cvt-narrow:to=f16,satfinite@sm_6?+*",),
        "ptxas wants sm_70 for .satfinite on f16. The ISA names no architecture for it.",
    ),
    Dispute(
        "scaled-integer-accumulator",
        ("input-scale",),
        ("tcgen05-mma:kind=i8,scale=0|15",),
        "ptxas takes scale-input-d with .kind::i8. The ISA has it only for f16 and tf32.",
    ),
    Dispute(
        "scale-vector-beyond-sm100a",
        ("arch",),
        ("tcgen05-mma-block-scale:size=1X|2X|4X@sm_10[137]a+*|sm_110a+*",),
        "ptxas takes .scale_vec on every architecture with tcgen05 and the suffix a. "
        "The ISA keeps it to sm_100a.",
    ),
)
