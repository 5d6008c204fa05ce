"""What `gen` prints and writes, run by lit."""

import re
from collections import Counter

import pytest
from support import difftest, lit, llvm_tool, need

from difftest import Case
from difftest.backends.nvptx.backend import NVPTX
from difftest.known import modelled_faults
from difftest.render.lit import lit_for
from difftest.render.testfile import Header, config


def gen(*argv):
    process = difftest("gen", *argv)
    assert process.returncode == 0, process.stderr
    return process.stdout


def test_defaults_names_and_inventory_are_those_of_wmma_py():
    text = gen()
    assert "-mcpu=sm_70 -mattr=+ptx60" in text
    names = re.findall(r"^define void @(\w+)\(", text, re.M)
    assert "test_llvm_nvvm_wmma_m16n16k16_load_a_row_stride_f16_p3" in names
    assert "test_llvm_nvvm_wmma_m16n16k16_store_d_col_f32_p1_o" in names
    # 6 fragments, 2 layouts, 3 spaces, 2 strides; and 4 types, 4 layouts, 2 saturations.
    memory, products = 6 * 2 * 3 * 2, 4 * 4 * 2
    assert len(set(names)) == len(names) == 2 * memory + products
    _, _, inventory = text.partition("; INTRINSICS_LIST_BEGIN\n")
    *rows, end = inventory.splitlines()
    assert (rows, len(rows), end) == (sorted(rows), memory + products, "; INTRINSICS_LIST_END")
    row = (
        "; llvm.nvvm.wmma.m16n16k16.load.a.col.f16.p1 -> wmma.load.a.sync.col.m16n16k16.global.f16"
    )
    assert row in rows


def test_the_header_regenerates_the_file():
    text = gen("--gpu-arch", "sm_100", "--aa", "--family", "?tmatrix")
    assert text == gen("--ptx=8.6", "--gpu-arch=100a", "--family=?tmatrix")
    command = "difftest gen --ptx 86 --gpu-arch 100a --family '?tmatrix' --llvm-version 22"
    assert text.splitlines()[0].endswith(command)


def test_the_release_decides_what_there_is():
    def has(name, release):
        return name in gen("--gpu-arch=120a", "--llvm-version", release, "--family=*matrix")

    assert [has("@llvm.nvvm.stmatrix", n) for n in (21, 22)] == [False, True]
    assert [has("@llvm.nvvm.movmatrix", n) for n in (22, 23)] == [False, True]


def test_a_known_fault_is_left_out_and_named():
    header, _, body = gen("--gpu-arch=75", "--ptx=70", "--family=mma").partition("RUN:")
    assert "mma-xor-refused-on-sm75" in header
    assert "bitop=xor@sm_75+ptx70" in header
    assert "xor" not in body


def test_a_suite_passes_with_the_known_faults_as_xfail(any_llvm, ptxas, tmp_path):
    suite = tmp_path / "a suite's place"
    gen("--gpu-arch=75", "--ptx=70", "--family=mma", "--family=ldmatrix", "-o", suite)
    gen("--gpu-arch=75", "--ptx=70", "--family=ldmatrix", "--illegal", "-o", suite)
    results = lit(suite, f"--param=llvm={any_llvm}")
    assert results.pop("mma-sm_75-ptx70-mma-xor-refused-on-sm75.ll") == "XFAIL"
    # Two legal files, and a negative one for each space that ldmatrix cannot reach.
    assert set(results.values()) == {"PASS"}
    assert len(results) == 2 + 4


def test_negative_tests_of_a_known_fault_are_xfail(llvm22, tmp_path):
    gen("--gpu-arch=75", "--ptx=70", "--family=mma", "--illegal", "-o", tmp_path)
    results = lit(tmp_path, f"--param=llvm={llvm22}")
    assert [name for name, code in sorted(results.items()) if code != "PASS"] == [
        f"test_llvm_nvvm_mma_m16n8k8_row_col_{type}.ll" for type in ("bf16", "tf32")
    ]
    assert Counter(results.values())["XFAIL"] == 2


def test_the_guard_lets_ptxas_run(any_llvm, ptxas, tmp_path):
    gen("--gpu-arch=90", "--family=stmatrix", "-o", tmp_path)
    [test] = tmp_path.glob("*.ll")
    assert "%if ptxas-sm_90 && ptxas-isa-7.8 %{" in test.read_text()
    test.write_text(test.read_text().replace("-arch=sm_90", "-arch=sm_80"))
    assert lit(test, f"--param=llvm={any_llvm}") == {test.name: "FAIL"}


@pytest.mark.parametrize(
    "flags",
    [
        "--illegal --gpu-arch=80 --ptx=85 --family=mma-sp --family=ldmatrix",
        "--format=mlir --gpu-arch=100a",
        "--format=mlir --illegal",
        "--gpu-arch=60",
    ],
)
def test_a_printed_file_is_complete(flags, llvm22, mlir_translate, tmp_path):
    test = tmp_path / ("t.mlir" if "mlir" in flags else "t.ll")
    test.write_text(gen(*flags.split()))
    (tmp_path / "lit.cfg.py").write_text(config(22))
    assert lit(test, f"--param=llvm={llvm22}") == {test.name: "PASS"}


@pytest.mark.parametrize("flags", [[], ["--illegal"]])
def test_mlir_in_the_syntax_of_19(flags, llvm19, tmp_path):
    need(llvm_tool("mlir-translate", 19), "MLIR 19")
    gen("--format=mlir", "--gpu-arch=90", "--llvm-version=19", *flags, "-o", tmp_path)
    results = lit(tmp_path, f"--param=llvm={llvm19}")
    faults = [fault.name for fault in modelled_faults()]
    expected = {x: "XFAIL" if any(fault in x for fault in faults) else "PASS" for x in results}
    assert results == expected
    assert "PASS" in results.values()


def test_files_of_others_are_not_overwritten(tmp_path):
    (tmp_path / "lit.cfg.py").write_text("# mine")
    gen("--family=wmma-mma", "-o", tmp_path / "below")
    assert [path.name for path in (tmp_path / "below").iterdir()] == ["wmma-mma-sm_70-ptx60.ll"]

    mine = tmp_path / "wmma-store-sm_70-ptx60.ll"
    mine.write_text("; mine")
    process = difftest("gen", "-o", tmp_path)
    assert process.returncode == 2
    assert mine.read_text() == "; mine"
    assert list(tmp_path.glob("*.ll")) == [mine]


def test_a_quoted_message_cannot_become_a_directive():
    header = Header("", ["boom\n; RUN: rm x\nCHECK-NOT: a XFAIL: * END."])
    text = lit_for(NVPTX, 23).are_refused(header, [Case.parse("movmatrix@sm_70+ptx78")])
    assert re.findall(r"RUN:|CHECK[-\w]*:|XFAIL:|END\.", text) == ["RUN:", "CHECK:"]
