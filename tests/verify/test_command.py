"""`difftest verify` as its users meet it."""

import json
from pathlib import Path

import pytest
from support import difftest, faulty, llvm_tool, run

import difftest as api

AVERAGE = """\
define i32 @test_average(i32 %a, i32 %b) {
  %both = and i32 %a, %b
  %either = xor i32 %a, %b
  %half = lshr i32 %either, 1
  %r = add i32 %both, %half
  ret i32 %r
}
"""
PTX, GCN = 'target triple = "nvptx64-nvidia-cuda"\n', 'target triple = "amdgcn-amd-amdhsa"\n'
COPY = """\
define void @test_copy(ptr addrspace(1) {0} %to, ptr addrspace(1) {0} %from) {{
  %a = load i32, ptr addrspace(1) %from
  store i32 7, ptr addrspace(1) %to
  %b = load i32, ptr addrspace(1) %from
  %sum = add i32 %a, %b
  store i32 %sum, ptr addrspace(1) %to
  ret void
}}
"""
SAXPY = """\
define amdgpu_kernel void @saxpy(ptr addrspace(1) %x, ptr addrspace(1) %y, float %a) {
  %i = call i32 @llvm.amdgcn.workitem.id.x()
  %p = getelementptr float, ptr addrspace(1) %x, i32 %i
  %q = getelementptr float, ptr addrspace(1) %y, i32 %i
  %u = load float, ptr addrspace(1) %p
  %v = load float, ptr addrspace(1) %q
  %w = call float @llvm.fma.f32(float %a, float %u, float %v)
  store float %w, ptr addrspace(1) %q
  ret void
}
"""


@pytest.fixture
def verify(tmp_path, llvm22):
    def verify(text, *flags, name="a.ll"):
        (tmp_path / name).write_bytes(text if isinstance(text, bytes) else text.encode())
        tools = [] if {"--llvm", "--llc"} & {*flags} else ["--llvm", llvm22]
        return difftest("verify", name, *tools, *flags, cwd=tmp_path)

    return verify


@pytest.fixture
def planted(tmp_path, llc):
    return lambda **fault: faulty(tmp_path, llc, **fault)


def test_a_right_function_passes(verify):
    process = verify(PTX + AVERAGE, "--json", "-")
    result = json.loads(process.stdout)
    assert (process.returncode, result["findings"], result["executed"]) == (0, [], 1)


def test_wrong_code_is_shown_reduced_and_replayed(verify, planted, llvm22, tmp_path):
    llc = planted(after='output = output.replace("shr.u32", "shr.s32")')
    process = verify(PTX + AVERAGE, "--llc", llc, "--json", "-")
    [finding] = json.loads(process.stdout)["findings"]
    assert (process.returncode, finding["kind"], finding["stage"]) == (1, "wrong-code", "llc")
    assert finding["input"]
    assert finding["expected"] != finding["actual"]
    reduced = Path(finding["repro"]).read_text().partition("\ndefine")[2]
    assert ("lshr" in reduced, "xor" in reduced, "add" in reduced) == (True, False, False)
    assert difftest("replay", finding["repro"], "--llc", llc).returncode == 1
    assert difftest("replay", finding["repro"], "--llvm", llvm22).returncode == 0
    baseline = ["--baseline", tmp_path / "known.toml"]
    report = ["report", tmp_path / "difftest-out"]
    assert difftest(*report, "--html", tmp_path / "a.html").returncode == 1
    difftest(*report, *baseline, "--update-baseline")
    assert difftest(*report, *baseline).returncode == 0


def test_a_crash_on_one_function_does_not_stop_the_rest(verify, planted):
    llc = planted(on="test_copy", before="os.abort()")
    result = json.loads(verify(PTX + AVERAGE + COPY.format(""), "--llc", llc, "--json=-").stdout)
    assert [(x["kind"], x["subjects"]) for x in result["findings"]] == [("crash", ["@test_copy"])]
    assert result["counts"]["passed"] == 1


def test_output_that_does_not_assemble_is_a_finding(verify, planted, ptxas):
    llc = planted(after='output = output.replace(".reg .b32", ".reg .b16")')
    result = json.loads(verify(PTX + AVERAGE, "--llc", llc, "--json=-").stdout)
    assert "bad-output" in [x["kind"] for x in result["findings"]]


@pytest.mark.parametrize(("attribute", "status"), [("", 1), ("noalias", 0)])
def test_pointers_overlap_unless_they_must_not(verify, planted, attribute, status):
    llc = planted(before='source = source.replace("add i32 %a, %b", "add i32 %a, %a")')
    assert verify(PTX + COPY.format(attribute), "--llc", llc).returncode == status


def test_each_run_line_is_a_route_and_none_reaches_a_shell(verify, tmp_path):
    lines = [
        "; RUN: llc -mtriple=nvptx64 -mcpu=sm_80 < %s | FileCheck %s; touch ran",
        "; RUN: llc -mtriple=amdgcn -mcpu=gfx900 \\",
        "; RUN:   -global-isel -o written %s",
        "; RUN: opt -S -mtriple=nvptx64 -passes=instcombine %s",
        "; RUN: not llc -mtriple=nvptx64 -mcpu=sm_1 %s",
    ]
    process = verify("\n".join([*lines, AVERAGE]))
    assert (process.returncode, "3 cases: 3 passed" in process.stdout) == (0, True)
    assert {x.name for x in tmp_path.iterdir()} == {"a.ll", "difftest-out"}


def test_an_undecided_function_says_what_is_lacking(verify):
    text = "declare i32 @g()\ndefine i32 @f() {\n  %r = call i32 @g()\n  ret i32 %r\n}\n"
    process = verify(PTX + text + AVERAGE)
    assert process.returncode == 2
    assert all(x in process.stdout for x in ("UNDECIDED @f", "@g", "1 passed"))


@pytest.mark.parametrize(
    ("body", "reason"),
    [
        ("%r = udiv i32 %a, 0\n  ret i32 %r", "divides by zero"),
        ("ret i32 poison", "poison"),
        ("br label %l\nl:\n  br label %l", "does not return"),
        ("%p = alloca [8589934592 x i8]\n  store i32 1, ptr %p\n  ret i32 %a", "room for"),
    ],
)
def test_a_function_that_tells_nothing_does_not_pass(llvm22, body, reason):
    [found] = api.verify(PTX + f"define i32 @f(i32 %a) {{\n  {body}\n}}", llvm=llvm22)
    assert (found.result, reason in found.message) == ("undecided", True), found.message


@pytest.mark.parametrize(
    ("text", "flags", "message"),
    [
        (PTX + AVERAGE.replace("%either, 1", "%q, 1"), [], "a.ll:5:20: use of undefined value"),
        (PTX + AVERAGE.replace("%either, 1", "%r, 1"), [], "a.ll:5: Instruction does not dominate"),
        (AVERAGE, [], "names no NVPTX or AMDGPU target"),
        (PTX, [], "no function or variable is defined"),
        (PTX + AVERAGE, ["--function=test_averag"], "the nearest is test_average"),
        (PTX + AVERAGE, ["--passes=nosuch"], "unknown pass name 'nosuch'"),
        (PTX + AVERAGE, ["--llc-arg=-nosuch"], "Unknown command line argument '-nosuch'"),
        (PTX + AVERAGE, ["--llc-arg=-stop-after=isel"], "cannot give it -stop-after"),
        (f"{PTX}@g = global {'[1 x ' * 9999}i8{']' * 9999} undef", [], "a.ll:2: brackets nest"),
        (PTX + ";" * 2**24, [], "16 MiB"),
        (b"BC\xc0\xde\x35\x14", [], "a.ll: "),
    ],
    ids=range(11),
)
def test_bad_input_is_refused_in_one_line(verify, text, flags, message):
    process = verify(text, *flags)
    assert (process.returncode, process.stderr.count("\n")) == (2, 1)
    assert message in process.stderr


def test_bitcode_and_a_file_from_windows_give_the_same(verify, tmp_path):
    clean = verify(GCN + SAXPY)
    run(llvm_tool("llvm-as"), tmp_path / "a.ll", check=True)
    others = (tmp_path / "a.bc").read_bytes(), "\ufeff" + (GCN + SAXPY).replace("\n", "\r\n")
    assert "1 passed" in clean.stdout
    assert [verify(x).stdout for x in others] == [clean.stdout] * 2


@pytest.mark.parametrize("options", ["-O0", "-O3 -global-isel"])
def test_the_embedded_llvm_is_enough(embedded, options):
    found = api.verify(GCN + SAXPY + AVERAGE, passes="default<O2>", llc_args=options, llvm=embedded)
    assert [(x.name, x.result) for x in found] == [("saxpy", "passed"), ("test_average", "passed")]


def test_a_library_alone_is_enough(llvm22, tmp_path):
    (tmp_path / "lib").mkdir()
    for library in Path(llvm22).parent.glob("lib/libLLVM.so*"):
        (tmp_path / "lib" / library.name).symlink_to(library)
    flags = {"passes": "instcombine,gvn", "llc_args": "-O1 -global-isel", "llvm": tmp_path}
    assert [x.result for x in api.verify(GCN + SAXPY, **flags)] == ["passed"]


def test_an_older_caller_extends_a_short_argument(llvm19):
    text = "define i5 @f(i5 %a) {\n  %r = lshr i5 %a, 1\n  ret i5 %r\n}"
    assert [x.result for x in api.verify(PTX + text, llvm=llvm19)] == ["passed"]


def test_the_oldest_release(llvm19):
    declarations = "declare i32 @llvm.amdgcn.workitem.id.x()\n"
    found = api.verify(GCN + declarations + SAXPY + AVERAGE, target="gfx90a", llvm=llvm19)
    assert [x.result for x in found] == ["passed", "passed"]


@pytest.mark.parametrize(
    ("code", "message"),
    [
        ("v_mov_b32 v40, 0", "does not restore v40"),
        ("v_writelane_b32 v9, 0, 5", "does not restore the inactive lanes of v9"),
        ("s_mov_b64 exec, -1", "returns with another execution mask"),
    ],
)
def test_a_function_must_leave_its_caller_as_it_was(verify, planted, code, message):
    llc = planted(after=f'output = output.replace("s_setpc_b64", "{code}\\n\\ts_setpc_b64")')
    assert message in verify(GCN + AVERAGE, "--llc", llc, "--gpu-arch=gfx900").stdout
