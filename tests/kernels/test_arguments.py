"""`run FILE`, `verify --arg` and `difftest.launch`, as a user calls them."""

import ml_dtypes
import numpy as np
import pytest
from kernels.sources import AMDGPU, NVPTX, exchange, kernel
from support import difftest as command
from support import faulty

import difftest
from difftest.machine.request import Request, request_in

DATA = np.arange(128, dtype=np.int32)
SCALE = "ptr addrspace(1) %out, i8 %n, float %x, ptr %unused"
SCALING = """
    %wide = sext i8 %n to i32
    %f = sitofp i32 %wide to float
    %y = fmul float %f, %x
    store float %y, ptr addrspace(1) %own"""


@pytest.fixture
def files(tmp_path):
    (tmp_path / "k.ll").write_text(kernel(exchange(127)))
    np.save(tmp_path / "my data.npy", DATA)
    return tmp_path


def test_run_saves_the_arrays(files, llvm22):
    argv = "run", "k.ll", "--gpu-arch", "90", "--llvm", llvm22, "--block", "128"
    process = command(*argv, "--arg", "my data.npy", "--save", "out", cwd=files)
    assert process.returncode == 0, process.stderr
    assert process.stdout.startswith("arg0: int32[128]\n[127 126 ")
    assert (np.load(files / "out/arg0.npy") == DATA[::-1]).all()
    assert (np.load(files / "my data.npy") == DATA).all()


def test_a_reproducer_holds_its_launch(files, llc, llvm22):
    wrapper = faulty(files, llc, after=r"output = re.sub(r'bar\.sync.*', '', output)", mark="@k")
    argv = "verify", "k.ll", "--gpu-arch", "90", "--block", "128", "--arg", "my data.npy"
    assert command(*argv, "--llc", wrapper, cwd=files).returncode == 1
    [reproducer] = (files / "difftest-out").glob("*.ll")
    assert command("replay", reproducer, "--llc", wrapper).returncode == 1
    assert command("replay", reproducer, "--llvm", llvm22).returncode == 0


@pytest.mark.parametrize("target", [NVPTX, AMDGPU])
def test_numbers_take_the_types_of_their_parameters(llvm22, target):
    out = np.zeros(2, np.float32)
    arrays, _ = difftest.launch(
        kernel(SCALING, target, SCALE), [out, -3, 2], target=target, llvm=llvm22
    )
    assert arrays[0].tolist() == [-6, 0]
    assert not out.any()


@pytest.mark.parametrize("target", [NVPTX, AMDGPU])
def test_a_function_returns_its_result(llvm22, target):
    ir = """define {i16, <2 x half>} @f(i16 %a, <2 x half> %v) {
        %b = sub i16 %a, 9
        %w = fadd <2 x half> %v, %v
        %r = insertvalue {i16, <2 x half>} poison, i16 %b, 0
        %s = insertvalue {i16, <2 x half>} %r, <2 x half> %w, 1
        ret {i16, <2 x half>} %s
    }"""
    options = {"args": [4, np.array([1.5, -2], np.float16)], "target": target, "llvm": llvm22}
    assert [x.tolist() for x in difftest.launch(ir, **options).results] == [[-5], [[3, -4]]]
    assert difftest.verify(ir, **options)[0].result == "passed"


@pytest.mark.parametrize(
    "array",
    [
        DATA.astype(">i4"),
        np.asfortranarray(DATA.reshape(8, 16)),
        np.repeat(DATA, 2)[::2],
        DATA.view(ml_dtypes.bfloat16).reshape(128, 2),
    ],
    ids=["big-endian", "by columns", "strided", "bfloat16"],
)
def test_an_array_is_laid_out_by_rows(llvm22, array):
    [found] = difftest.launch(
        kernel(exchange(127)), [array], target=NVPTX, block=128, llvm=llvm22
    ).arrays.values()
    assert found.shape == array.shape
    assert found.tobytes() == DATA[::-1].tobytes()


def test_verify_draws_arguments_if_none_are_given(llvm22):
    options = {"target": NVPTX, "block": 128, "llvm": llvm22}
    assert difftest.verify(kernel(exchange(64)), **options)[0].result == "passed"
    assert "changes no memory" in difftest.verify(kernel(exchange(0)), **options)[0].message


@pytest.mark.parametrize(
    ("args", "options", "message"),
    [
        ([DATA], {}, "takes 4 arguments, not 1"),
        ([DATA, 1, 1, 0, 0], {}, "takes 4 arguments, not 5"),
        ([DATA, 256, 1], {}, "argument 1 of @k, i8 %n: 256 does not fit in 8 bits"),
        ([DATA, 1.5, 1], {}, "pass a whole number"),
        ([DATA, DATA, 1], {}, "pass a number, and not an array"),
        ([5, 1, 1], {}, "pass an array, or 0 for null"),
        ([[1, 2], 1, 1], {}, "must be a number, a NumPy array or a Tensor"),
        ([np.array(["a"]), 1, 1], {}, "must hold numbers"),
        ([np.zeros(2**24 + 1, np.uint8), 1, 1], {}, "over the limit of 16 MiB"),
        ([difftest.Tensor(DATA, [4, 4]), 1, 1], {}, "a size for each of the array's 1 axes"),
        ([difftest.Tensor(DATA, [3]), 1, 1], {}, "box_dim cannot be 3"),
        ([DATA, 1, 1], {"block": 2048}, "blocks of 1 to 1024 threads"),
        ([DATA, 1, 1], {"grid": (2, 0)}, "one to three positive numbers"),
        ([DATA, 1, 1], {"grid": 10**6}, "over the limit of 4,096 blocks"),
        ([DATA, 1, 1], {"shared": -1}, "shared must be 0 to"),
        ([DATA, 1, 1], {"function": "kk"}, "kk"),
    ],
)
def test_a_bad_launch_is_refused(llvm22, args, options, message):
    with pytest.raises(difftest.DifftestError, match=message):
        difftest.launch(kernel(SCALING, NVPTX, SCALE), args, target=NVPTX, llvm=llvm22, **options)


def test_arguments_as_users_type_them(files):
    texts = ["-1", "010", "0x10", "1e3", "-inf", "my data.npy:box=32:swizzle=128"]
    request = Request.parse("4x2", "32,2", None, texts, folder=files)
    assert (request.grid, request.block) == ((4, 2, 1), (32, 2, 1))
    *numbers, tensor = request.arguments
    assert numbers == [-1, 10, 16, 1000, -np.inf]
    assert (tensor.box, tensor.swizzle) == ([32], 128)


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("--arg k.ll", "takes a number, FILE.npy"),
        ("--arg absent.npy", "cannot read"),
        ("--arg text.npy", "write it with numpy.save"),
        ("--arg objects.npy", "write it with numpy.save"),
        ("--warps 4", "LAUNCH line is not valid"),
        ("--arg 'a", "LAUNCH line is not valid"),
    ],
)
def test_a_bad_launch_line_is_refused(files, line, message):
    (files / "text.npy").write_text("1, 2, 3")
    np.save(files / "objects.npy", np.array([{}]))
    with pytest.raises(difftest.DifftestError, match=message):
        request_in(f"; LAUNCH: {line}", str(files / "k.ll"))


@pytest.mark.parametrize("target", [NVPTX, AMDGPU])
def test_variables_start_as_the_module_says(llvm22, target):
    body = """
        %old = atomicrmw add ptr addrspace(1) @count, i32 1 monotonic
        store i32 %old, ptr addrspace(1) %own"""
    ir = "@count = addrspace(1) externally_initialized global i32 7" + kernel(body, target)
    options = {"args": [DATA], "target": target, "llvm": llvm22}
    assert difftest.launch(ir, **options).arrays[0][0] == 7
    assert difftest.verify(ir, **options)[0].result == "passed"
