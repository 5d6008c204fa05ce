"""AMDGPU's waits and barriers in launches, and the many forms of code that Triton has for it."""

import re
import subprocess

import numpy as np
import pytest
from kernels.sources import exchange, kernel
from support import faulty, thorough

import difftest

DATA = np.arange(1000, 1128, dtype=np.int32)
IN_GLOBAL_MEMORY = """
    %x = load i32, ptr addrspace(1) %own
    %slot2 = getelementptr i32, ptr addrspace(1) %spare, i32 %t
    store i32 %x, ptr addrspace(1) %slot2
    $barrier
    %u = xor i32 %t, 127
    %other = getelementptr i32, ptr addrspace(1) %spare, i32 %u
    %y = load i32, ptr addrspace(1) %other
    store i32 %y, ptr addrspace(1) %own"""


def amdgpu(body, **more):
    return kernel(body, "gfx942", "ptr addrspace(1) %out, ptr addrspace(1) %spare", **more)


def launch(ir, target, llc, data=DATA):
    return difftest.launch(ir, [data, 0 * DATA], target=target, block=128, llc=llc).arrays[0]


def verify(ir, target, llc, data=DATA):
    [found] = difftest.verify(ir, args=[data, 0 * DATA], target=target, block=128, llc=llc)
    return found.result


@pytest.fixture
def changed(llc, tmp_path):
    def wrapper(pattern, replacement=""):
        after = f"output = re.sub({pattern!r}, {replacement!r}, output)"
        return faulty(tmp_path, llc, after=after, mark="define")

    return wrapper


@pytest.mark.parametrize(
    ("target", "body", "deleted"),
    [
        ("gfx900", exchange(127), r"s_waitcnt lgkmcnt\(0\)(?=\n\ts_barrier)"),
        ("gfx1200", exchange(127), r"s_wait_dscnt 0x0(?=\n\ts_barrier)"),
        ("gfx1200", exchange(127), "s_barrier_wait -1"),
        ("gfx1100", IN_GLOBAL_MEMORY, "s_waitcnt_vscnt.*"),
    ],
    ids=["lgkmcnt", "dscnt", "split barrier", "vscnt"],
)
def test_a_store_reaches_other_waves_after_its_wait_and_the_barrier(
    llc, changed, target, body, deleted
):
    assert (launch(amdgpu(body), target, llc) == DATA[::-1]).all()
    with pytest.raises(difftest.DifftestError, match="data race"):
        launch(amdgpu(body), target, changed(deleted))


def test_waves_that_share_a_cache_need_no_wait_for_global_memory(llc, changed):
    ir = amdgpu(IN_GLOBAL_MEMORY)
    in_cu_mode = "; RUN: llc -mtriple=amdgcn-amd-amdhsa -mcpu=gfx1100 -mattr=+cumode < %s" + ir
    assert (launch(ir, "gfx942", llc) == DATA[::-1]).all()
    assert (launch(in_cu_mode, None, changed("s_waitcnt_vscnt.*")) == DATA[::-1]).all()


def test_a_wave_must_wait_for_its_own_load_to_the_lds(llc, changed):
    ir = amdgpu("""
        %first = call i32 @llvm.amdgcn.readfirstlane(i32 %t)
        %base = getelementptr i32, ptr addrspace(3) @shared, i32 %first
        call void @llvm.amdgcn.global.load.lds(ptr addrspace(1) %own, ptr addrspace(3) %base,
                                               i32 4, i32 0, i32 0)
        %x = load i32, ptr addrspace(3) %slot
        %y = add i32 %x, 1
        store i32 %y, ptr addrspace(1) %own""")
    assert (launch(ir, "gfx942", llc) == DATA + 1).all()
    with pytest.raises(difftest.DifftestError, match=r"data race .* `global_load_lds_dword"):
        launch(ir, "gfx942", changed(r"s_waitcnt vmcnt\(0\)"))


def test_the_halves_of_a_barrier_and_inline_assembly_have_meanings(llc):
    halves = """call void asm sideeffect "s_wait_dscnt 0x0", ""()
        call void @llvm.amdgcn.s.barrier.signal(i32 -1)
        call void @llvm.amdgcn.s.barrier.wait(i16 -1)"""
    more = """
        %z = call i32 asm "v_sub_nc_u32 $0, $1, $2", "=v,v,n"(i32 %y, i32 7)
        store i32 %z, ptr addrspace(1) %own"""
    ir = amdgpu(exchange(127) + more, barrier=halves)
    assert (launch(ir, "gfx1200", llc) == DATA[::-1] - 7).all()
    assert verify(ir, "gfx1200", llc) == "passed"
    assert verify(ir.replace("s_wait_dscnt 0x0", "s_nop 0"), "gfx1200", llc) == "undecided"
    assert verify(ir.replace("$1, $2", "$1, v9"), "gfx1200", llc) == "undecided"


def test_with_fp16_ovfl_a_conversion_saturates(llc):
    ir = amdgpu("""
        call void @llvm.amdgcn.s.setreg(i32 1473, i32 1)
        %x = load float, ptr addrspace(1) %own
        %y = call i32 @llvm.amdgcn.cvt.pk.fp8.f32(float %x, float %x, i32 0, i1 false)
        %z = call float @llvm.amdgcn.cvt.f32.fp8(i32 %y, i32 0)
        store float %z, ptr addrspace(1) %own""")
    data = np.resize(np.float32([1.5, 245, -1e9, np.inf]), 128)
    assert (launch(ir, "gfx942", llc, data) == data.clip(-240, 240)).all()
    assert verify(ir, "gfx942", llc, data) == "passed"


TYPES = "float16 bfloat16 float32 float64".split()
INTEGERS = [f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64)]
NAMES = [
    *(f"arithmetic_in_{x}" for x in (*INTEGERS, *TYPES)),
    *(f"casts_from_{x}" for x in ("uint8", "int16", "int64", *TYPES)),
    *(f"reductions_in_{x}" for x in ("int8", "int16", "int64", *TYPES)),
    *(f"atomics_in_{x}" for x in ("int32", "int64", *TYPES)),
    *(f"round_trips_through_float8_{x}" for x in ("e4m3fn", "e5m2", "e4m3fnuz", "e5m2fnuz")),
    *(f"product_of_{x}" for x in "bfloat bytes split_floats doubles e4m3 e5m2 fnuz".split()),
    *(f"product_of_few_{x}" for x in ("rows", "bytes", "halves")),
    *(f"product_in_{x}" for x in ("one_stage", "three_stages", "turns", "batches")),
    *"product_into_half product_without_hints product_that_spills product_with_scales".split(),
    *"product_for_causal_attention library_in_float32 library_in_float64".split(),
    *"sums_of_approximations assorted".split(),
]
KERNELS = [
    *(
        (name, arch)
        for name in NAMES
        for arch in ("gfx942", "gfx1100")
        if "fnuz" not in name or arch == "gfx942"
    ),
    ("product_of_tf32", "gfx942"),
    *(
        (name, arch)
        for name in ("matmul", "attention", "statistics", "product_of_e4m3", "atomics_in_bfloat16")
        for arch in ("gfx90a", "gfx950", "gfx1200")
    ),
]


def hold_to_numpy(example, llc):
    arrays, tolerance = example.kernel.launch(llc=llc), example.tolerance
    for number, array in example.expected.items():
        if tolerance:
            np.testing.assert_allclose(arrays[number].astype(float), array, tolerance, tolerance)
        else:
            np.testing.assert_array_equal(arrays[number], array)
    verification = example.kernel.verify(llc=llc)
    assert (verification.result, verification.message) == ("passed", "")


@thorough
@pytest.mark.parametrize(("name", "arch"), KERNELS)
def test_a_kernel_gives_numpys_result_and_is_verified(examples, llc, name, arch):
    hold_to_numpy(examples[name](arch), llc)


@thorough
def test_so_does_a_matmul_that_loads_to_the_lds(examples, llc, monkeypatch):
    monkeypatch.setenv("TRITON_HIP_USE_ASYNC_COPY", "1")
    example = examples["matmul"]("gfx950")
    assert "load.lds" in example.kernel.ir
    hold_to_numpy(example, llc)


@thorough
@pytest.mark.parametrize(
    ("name", "arch"), [("softmax", "gfx942"), ("attention", "gfx942"), ("softmax", "gfx1100")]
)
def test_each_deleted_barrier_wait_and_nop_is_caught(examples, llc, tmp_path, name, arch):
    compiled, pattern = examples[name](arch).kernel, r"\t(s_barrier|s_waitcnt |s_nop).*\n"
    text = subprocess.check_output([llc, f"-mcpu={arch}"], input=compiled.ir, text=True)
    missed = []
    for number, line in enumerate(re.finditer(pattern, text)):
        after = (
            f"x = [*re.finditer({pattern!r}, output)][{number}]; "
            "output = output[: x.start()] + output[x.end() :]"
        )
        try:
            compiled.launch(llc=faulty(tmp_path, llc, after=after, mark="define"))
        except difftest.DifftestError as error:
            assert re.search("data race|needs .*wait", str(error))  # noqa: PT017
        else:
            missed.append(text[line.start() :].split("\n")[:2])
    # No manual asks for a nop before the message that frees the VGPRs.
    assert [x for x in missed if "s_sendmsg" not in x[1]] == []
