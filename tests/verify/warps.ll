; Everyday uses of NVPTX's intrinsics for warps and memory. llc compiles all of them rightly.
target triple = "nvptx64-nvidia-cuda"
@bar = addrspace(3) global [32 x i64] undef, align 8
@tile = addrspace(3) global [32 x i32] undef, align 16

define i32 @sum(i32 %x) convergent {
  %a = call i32 @llvm.nvvm.shfl.sync.down.i32(i32 -1, i32 %x, i32 16, i32 31)
  %s = add i32 %a, %x
  %b = call i32 @llvm.nvvm.shfl.sync.bfly.i32(i32 -1, i32 %s, i32 1, i32 31)
  %r = call i32 @llvm.nvvm.redux.sync.max(i32 %b, i32 -1)
  ret i32 %r
}

define i32 @branch(i32 %x, i32 %y) convergent {
e:
  %c = icmp slt i32 %x, %y
  %m = call i32 @llvm.nvvm.vote.ballot.sync(i32 -1, i1 %c)
  br i1 %c, label %t, label %f
t:
  %am = call i32 @llvm.nvvm.activemask()
  %e2 = call {i32, i1} @llvm.nvvm.elect.sync(i32 %m)
  %l = extractvalue {i32, i1} %e2, 0
  %v = call i32 @llvm.nvvm.shfl.sync.idx.i32(i32 %am, i32 %x, i32 %l, i32 31)
  %k = and i32 %y, 3
  %w = call i32 @llvm.nvvm.match.any.sync.i32(i32 %m, i32 %k)
  call void @llvm.nvvm.bar.warp.sync(i32 %m)
  %z = xor i32 %v, %w
  br label %f
f:
  %r = phi i32 [0, %e], [%z, %t]
  ret i32 %r
}

define ptx_kernel void @ids(ptr addrspace(1) %o) "nvvm.maxntid"="256,2" {
  %x = call i32 @llvm.nvvm.read.ptx.sreg.tid.x()
  %z = call i32 @llvm.nvvm.read.ptx.sreg.tid.z()
  %c = call i32 @llvm.nvvm.read.ptx.sreg.cluster.ctarank()
  %g = call i32 @llvm.nvvm.read.ptx.sreg.nctaid.y()
  %a = lshr i32 %x, 8
  %b = add i32 %a, %z
  %d = add i32 %c, %g
  %e = xor i32 %b, %d
  store i32 %e, ptr addrspace(1) %o
  ret void
}

define i32 @atom(ptr %p, i32 %x) {
  %r = call i32 @llvm.nvvm.atomic.max.gen.i.cta.i32.p0(ptr %p, i32 %x)
  ret i32 %r
}

define i32 @spaces(ptr %p, ptr addrspace(3) %s, ptr addrspace(4) %k) {
  %l = alloca i32
  %g = addrspacecast ptr addrspace(3) %s to ptr
  %kk = addrspacecast ptr addrspace(4) %k to ptr
  %a = call i1 @llvm.nvvm.isspacep.shared.cluster(ptr %g)
  %b = call i1 @llvm.nvvm.isspacep.global(ptr %p)
  %c = call i1 @llvm.nvvm.isspacep.local(ptr %l)
  %d = call i1 @llvm.nvvm.isspacep.const(ptr %kk)
  %m = call ptr @llvm.nvvm.mapa(ptr %g, i32 3)
  %r = call i32 @llvm.nvvm.getctarank(ptr %m)
  %ab = and i1 %a, %b
  %cd = and i1 %c, %d
  %e = and i1 %ab, %cd
  %z = select i1 %e, i32 %r, i32 77
  ret i32 %z
}

define ptx_kernel void @pipe(ptr addrspace(1) %in, ptr addrspace(1) %o) {
  %x = call i32 @llvm.nvvm.read.ptx.sreg.tid.x()
  %t = and i32 %x, 31
  %b = getelementptr i64, ptr addrspace(3) @bar, i32 %t
  %d = getelementptr i32, ptr addrspace(3) @tile, i32 %t
  %s = getelementptr i32, ptr addrspace(1) %in, i32 %t
  %q = getelementptr i32, ptr addrspace(1) %o, i32 %t
  %seen = load i32, ptr addrspace(1) %s
  call void @llvm.nvvm.mbarrier.init.shared(ptr addrspace(3) %b, i32 2)
  call void @llvm.nvvm.cp.async.ca.shared.global.4(ptr addrspace(3) %d, ptr addrspace(1) %s)
  call void @llvm.nvvm.cp.async.mbarrier.arrive.noinc.shared(ptr addrspace(3) %b)
  %st = call i64 @llvm.nvvm.mbarrier.arrive.shared(ptr addrspace(3) %b)
  br label %w
w:
  %ok = call i1 @llvm.nvvm.mbarrier.test.wait.shared(ptr addrspace(3) %b, i64 %st)
  br i1 %ok, label %e, label %w
e:
  call void @llvm.nvvm.bar.warp.sync(i32 -1)
  %u = xor i32 %t, 1
  %n = getelementptr i32, ptr addrspace(3) @tile, i32 %u
  %v = load i32, ptr addrspace(3) %n
  %odd = trunc i32 %v to i1
  %p = call i32 @llvm.nvvm.barrier.cta.red.popc.aligned.all(i32 0, i1 %odd)
  %r = add i32 %p, %v
  store i32 %r, ptr addrspace(1) %q
  ret void
}

define i32 @clock(ptr %p, i32 %x) {
  %c = call i32 @llvm.nvvm.read.ptx.sreg.clock()
  store i32 %c, ptr %p
  ret i32 %x
}

define ptx_kernel void @ldu(ptr addrspace(1) %in, ptr addrspace(1) %o) {
  %x = call i32 @llvm.nvvm.read.ptx.sreg.laneid()
  %v = call float @llvm.nvvm.ldu.global.f.f32.p1(ptr addrspace(1) %in, i32 4)
  %q = getelementptr i32, ptr addrspace(1) %o, i32 %x
  store float %v, ptr addrspace(1) %q
  ret void
}
