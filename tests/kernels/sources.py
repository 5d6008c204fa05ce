"""Small kernels in IR. `$barrier` and the like stand for what each back end calls them."""

from string import Template

import numpy as np

NVPTX, AMDGPU = "sm_90a", "gfx942"
DATA = np.arange(1000, 1384, dtype=np.int32).reshape(3, 128)
_WORDS = {
    NVPTX: {
        "kernel": "ptx_kernel",
        "thread": "call i32 @llvm.nvvm.read.ptx.sreg.tid.x()",
        "block": "call i32 @llvm.nvvm.read.ptx.sreg.ctaid.x()",
        "barrier": "call void @llvm.nvvm.barrier.cta.sync.aligned.all(i32 0)",
    },
    AMDGPU: {
        "kernel": "amdgpu_kernel",
        "thread": "call i32 @llvm.amdgcn.workitem.id.x()",
        "block": "call i32 @llvm.amdgcn.workgroup.id.x()",
        "barrier": """fence syncscope("workgroup") release
            call void @llvm.amdgcn.s.barrier()
            fence syncscope("workgroup") acquire""",
    },
}


def kernel(body, target=NVPTX, parameters="ptr addrspace(1) %out", **words):
    """`%t` is the thread, `%b` the block, `%own` the thread's word of `%out`, and `%slot` its word
    of `@shared`."""
    text = f"""
        @shared = external addrspace(3) global [0 x i32], align 16
        @bar = internal addrspace(3) global i64 undef, align 8
        define $kernel void @k({parameters}) {{
        entry:
          %t = $thread
          %b = $block
          %row = mul i32 %b, 128
          %i = add i32 %row, %t
          %own = getelementptr i32, ptr addrspace(1) %out, i32 %i
          %slot = getelementptr i32, ptr addrspace(3) @shared, i32 %t
          {body}
          ret void
        }}"""
    return Template(text).safe_substitute(_WORDS[target] | words)


def exchange(distance):
    """Each thread takes the word of the one whose number differs by these bits."""
    return f"""
        %x = load i32, ptr addrspace(1) %own
        store i32 %x, ptr addrspace(3) %slot
        $barrier
        %u = xor i32 %t, {distance}
        %other = getelementptr i32, ptr addrspace(3) @shared, i32 %u
        %y = load i32, ptr addrspace(3) %other
        store i32 %y, ptr addrspace(1) %own"""
