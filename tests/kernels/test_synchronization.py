"""Barriers, races, deadlocks and waits, in launches of several warps."""

import numpy as np
import pytest
from kernels.sources import AMDGPU, DATA, NVPTX, exchange, kernel
from support import faulty

import difftest

both = pytest.mark.parametrize("target", [NVPTX, AMDGPU])


@both
def test_warps_exchange_words_at_a_barrier(launch, verify, target):
    ir = kernel(exchange(127), target)
    for seed in range(2):
        assert (launch(ir, target, grid=3, seed=seed) == DATA[:, ::-1]).all()
    assert verify(ir, target, grid=3, passes="default<O2>").result == "passed"


@both
@pytest.mark.parametrize("seed", range(3))
def test_a_race_is_undecided_and_says_where(launch, verify, target, seed):
    ir = kernel(exchange(64), target, barrier="")
    with pytest.raises(difftest.DifftestError, match=r"data race .* reads it in `(ld|ds_read)"):
        launch(ir, target, seed=seed)
    found = verify(ir, target, seed=seed)
    assert found.result == "undecided"
    assert "data race on @shared+" in found.message
    assert "`%y = load i32" in found.message
    assert "`store i32 %x" in found.message


@both
def test_lanes_of_one_warp_race_in_ir(verify, target):
    assert "another of its lanes" in verify(kernel(exchange(1), target, barrier=""), target).message


def test_a_warp_barrier_orders_lanes_but_not_warps(verify):
    barrier = "call void @llvm.nvvm.bar.warp.sync(i32 -1)"
    assert verify(kernel(exchange(1), barrier=barrier)).result == "passed"
    assert verify(kernel(exchange(32), barrier=barrier)).result == "undecided"


def test_amdgpus_barrier_needs_a_fence(verify):
    ir = kernel(exchange(64), AMDGPU, barrier="call void @llvm.amdgcn.s.barrier()")
    assert verify(ir, AMDGPU).result == "undecided"


@both
def test_blocks_race_in_global_memory_unless_they_store_alike(verify, target):
    store = (
        "%p = getelementptr i32, ptr addrspace(1) %out, i32 %t\nstore i32 {}, ptr addrspace(1) %p"
    )
    found = verify(kernel(store.format("%b"), target), target, grid=2)
    assert "data race on argument 0 at [0, " in found.message
    assert verify(kernel(store.format("%t"), target), target, grid=2).result == "passed"


def test_lanes_that_store_different_values_to_one_place_race(verify):
    assert "store different values" in verify(kernel("store i32 %t, ptr addrspace(1) %out")).message


def test_a_racing_load_whose_value_is_dropped_is_harmless(verify):
    body = exchange(64).replace("store i32 %y", "store i32 %t")
    assert verify(kernel(body, barrier="")).result == "passed"


@both
def test_a_barrier_that_llc_loses_is_a_finding(verify, llc, tmp_path, target):
    after = r"output = re.sub(r'(bar\.sync|s_barrier).*', '', output)"
    found = verify(
        kernel(exchange(64), target), target, llc=faulty(tmp_path, llc, after=after, mark="@k")
    )
    assert found.result == "failed"
    assert "data race" in found.message


def test_wrong_code_names_the_element(verify, llc, tmp_path):
    after = r"output = re.sub(r'(xor.*), 64;', r'\1, 65;', output)"
    found = verify(kernel(exchange(64)), llc=faulty(tmp_path, llc, after=after, mark="@k"))
    assert found.message.endswith(
        "argument 0 at [0, 0] is 1065 (0x00000429), not 1064 (0x00000428)"
    )


@both
def test_threads_that_have_returned_are_not_waited_for(launch, verify, target):
    early = "%c = icmp ult i32 %t, 72\nbr i1 %c, label %go, label %end\nend:\nret void\ngo:"
    ir = kernel(early + exchange(7), target)
    assert (launch(ir, target)[0] == [1000 + (t ^ 7 * (t < 72)) for t in range(128)]).all()
    assert verify(ir, target).result == "passed"


def test_a_barrier_reduces_over_the_block(launch, verify):
    ir = kernel("""
        %c = icmp ult i32 %t, 70
        %n = call i32 @llvm.nvvm.barrier.cta.red.popc.aligned.all(i32 1, i1 %c)
        store i32 %n, ptr addrspace(1) %own""")
    assert (launch(ir)[0] == 70).all()
    assert verify(ir).result == "passed"


def test_a_deadlock_says_who_waits_for_what(launch, verify):
    ir = kernel("""
        %w = lshr i32 %t, 6
        call void @llvm.nvvm.barrier.cta.sync.aligned.count(i32 %w, i32 96)""")
    with pytest.raises(difftest.DifftestError, match=r"warps 0, 1, 2, 3 wait at `bar\.sync %r"):
        launch(ir)
    assert "block 0 is in a deadlock" in verify(ir).message


HANDSHAKE = """
    %first = icmp eq i32 %t, 0
    br i1 %first, label %init, label %start
  init:
    call void @llvm.nvvm.mbarrier.init.shared(ptr addrspace(3) @bar, i32 $count)
    br label %start
  start:
    $barrier
    %x = load i32, ptr addrspace(1) %own
    store i32 %x, ptr addrspace(3) %slot
    %state = call i64 @llvm.nvvm.mbarrier.arrive.shared(ptr addrspace(3) @bar)
    br label %wait
  wait:
    %done = call i1 @llvm.nvvm.mbarrier.test.wait.shared(ptr addrspace(3) @bar, i64 %state)
    br i1 %done, label %read, label %wait
  read:
    %u = xor i32 %t, 127
    %other = getelementptr i32, ptr addrspace(3) @shared, i32 %u
    %y = load i32, ptr addrspace(3) %other
    store i32 %y, ptr addrspace(1) %own"""


def test_an_mbarrier_orders_those_that_have_arrived(launch, verify):
    assert (launch(kernel(HANDSHAKE, count=128))[0] == DATA[0, ::-1]).all()
    assert verify(kernel(HANDSHAKE, count=128)).result == "passed"
    assert "data race" in verify(kernel(HANDSHAKE, count=32)).message
    with pytest.raises(
        difftest.DifftestError, match=r"deadlock.* pending count is 1 and tx-count 0"
    ):
        launch(kernel(HANDSHAKE, count=33), block=32)


@pytest.mark.parametrize(("leaving", "result"), [(0, "passed"), (1, "passed"), (2, "undecided")])
def test_a_copy_is_complete_only_after_its_wait(verify, leaving, result):
    body = f"""
        call void @llvm.nvvm.cp.async.ca.shared.global.4(
            ptr addrspace(3) %slot, ptr addrspace(1) %own)
        call void @llvm.nvvm.cp.async.commit.group()
        call void @llvm.nvvm.cp.async.commit.group()
        call void @llvm.nvvm.cp.async.wait.group(i32 {leaving})
        %y = load i32, ptr addrspace(3) %slot
        %z = add i32 %y, 1
        %far = getelementptr i32, ptr addrspace(1) %own, i32 128
        store i32 %z, ptr addrspace(1) %far"""
    assert verify(kernel(body)).result == result


TICKETS = """
    br label %spin
  spin:
    %turn = load atomic i32, ptr addrspace(1) %out acquire, align 4
    %is_due = icmp eq i32 %turn, %b
    br i1 %is_due, label %work, label %spin
  work:
    %p = getelementptr i32, ptr addrspace(1) %out, i32 1
    %old = load i32, ptr addrspace(1) %p
    %tens = mul i32 %old, 10
    %new = add i32 %tens, %b
    store i32 %new, ptr addrspace(1) %p
    %ignored = atomicrmw add ptr addrspace(1) %out, i32 $step release"""


@both
def test_blocks_wait_for_each_other_through_atomics(launch, verify, target):
    options = {"args": [np.zeros(2, np.int32)], "grid": 5, "block": 1}
    assert launch(kernel(TICKETS, target, step=1), target, **options).tolist() == [5, 1234]
    assert verify(kernel(TICKETS, target, step=1), target, **options).result == "passed"
    with pytest.raises(difftest.DifftestError, match=r"deadlock: warp 0 waits for another value"):
        launch(kernel(TICKETS, target, step=7), target, **options | {"grid": 2})


def test_the_seed_decides_the_order_of_blocks(launch):
    ir = kernel("%old = atomicrmw xchg ptr addrspace(1) %out, i32 %b monotonic")
    last = [launch(ir, grid=8, block=1, seed=seed)[0, 0] for seed in (0, 1, 2, 3, 0)]
    assert len({*last}) > 1
    assert last[0] == last[-1]


@both
def test_an_access_beyond_an_array_is_reported(launch, verify, target):
    ir = kernel(exchange(1), target)
    with pytest.raises(difftest.DifftestError, match=r"out of bounds \(warp \d of block 3, in `"):
        launch(ir, target, grid=4)
    assert verify(ir, target, shared=256).result == "undecided"


def test_a_harmless_load_does_not_hide_an_earlier_one_that_matters(verify):
    body = f"""{exchange(1)}
        %idle = load i32, ptr addrspace(3) %other
        store i32 0, ptr addrspace(3) %slot"""
    assert "reads it in `%y = load" in verify(kernel(body)).message
