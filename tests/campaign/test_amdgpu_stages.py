"""The way from clang to the assembler, with faults planted at each step, and tables as input."""

import re

import pytest
from support import campaign, difftest, lit, llvm_tool, need, run, script

from difftest import Case, DifftestError, GfxTarget
from difftest.toolchain.ir import standalone_functions

DOT = 'TARGET_BUILTIN(__builtin_amdgcn_udot4, "UiUiUiUiIb", "nc", "dot7-insts")\n'
LERP = 'TARGET_BUILTIN(__builtin_amdgcn_lerp, "UiUiUiUi", "nc", "lerp-inst")\n'


@pytest.fixture(scope="session")
def clang():
    return need(llvm_tool("clang"), "clang 22")


def table(directory, text):
    path = directory / "a table's name.def"
    path.write_text(text)
    return path


def wrapper(directory, tool, change):
    """`tool`, with `change` applied to its `argv`, or to its `source` if that is on stdin."""
    return script(
        directory / "wrapper",
        f"""
        import subprocess, sys
        argv = sys.argv[1:]
        source = "" if "--version" in argv else sys.stdin.read() if "-" in argv else ""
        {change}
        status = subprocess.run([{tool!r}, *argv], input=source.encode()).returncode
        sys.exit(status if status >= 0 else 128 - status)
        """,
    )


def check(directory, llvm, text, *flags):
    flags = ["--builtins", table(directory, text), "--llvm", llvm, "-j1", *flags]
    return campaign(directory, "check", *flags)


def test_targets():
    assert str(GfxTarget.parse("gfx1100")) == "gfx1100+wave32"
    assert str(GfxTarget.parse("gfx942")) == "gfx942+wave64"
    for text in ("gfx942+wave32", "gfx1250+wave64", "gfx943", "gfx1100+ptx80"):
        with pytest.raises(DifftestError, match="nearest"):
            GfxTarget.parse(text)


@pytest.mark.parametrize(
    "text",
    [
        "dot:form=dot4_u32_u8,clamp@gfx1030+wave64/from=clang,opt=0,gisel,object",
        "dot:form=dot4_u32_u8@gfx906+wave64/from=clang,flaw=variable.clamp",
        "builtin:name=amdgcn_x,type=vf*3Ii,gate=a+b|c,constant=4@gfx900+wave64/from=clang",
    ],
)
def test_ids(text):
    assert str(Case.parse(text)) == text


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("gen --gpu-arch gfx942 --wave 32", "the nearest target is gfx942+wave64"),
        ("gen --gpu-arch gfx942 --ptx 80", "are NVPTX's"),
        ("gen --gpu-arch gfx942 --family mma", "none of these families is AMDGPU's"),
        ("check --builtins /dev/zero", "over the limit of 2 MiB"),
        ("check --builtins /dev/null", "defines no builtin"),
        ("check --clang /bin/true", "does not answer --version as clang does"),
        ("explain dot:form=dot4_u32_u8@sm_80", "try dot:form=dot4_u32_u8@gfx906+wave64"),
        ("explain dot:form=dot4_u32_u8@gfx906/short", "short is no option of AMDGPU's"),
        ("explain __builtin_amdgcn_udot5", "the nearest is __builtin_amdgcn_udot"),
    ],
)
def test_bad_input(command, message, tmp_path):
    process = difftest(*command.split(), cwd=tmp_path)
    assert (process.returncode, process.stdout) == (2, "")
    assert message in process.stderr


def test_a_table_narrows_the_sweep_to_its_builtins(llvm22, clang, tmp_path):
    process, result = check(tmp_path, llvm22, DOT + LERP, "--gpu-arch=gfx1030")
    assert (process.returncode, result["findings"]) == (0, [])
    names = ["__builtin_amdgcn_lerp", "__builtin_amdgcn_udot4", "llvm.amdgcn.udot4"]
    assert result["covered"] == names
    assert {"clang", "llc", "llvm-mc"} <= result["toolchain"].keys()


def test_the_embedded_llvm_says_what_it_lacks(embedded, tmp_path):
    process, result = check(tmp_path, embedded, DOT + LERP, "--gpu-arch=gfx906", "--from=llvm")
    assert (process.returncode, result["covered"]) == (0, ["llvm.amdgcn.udot4"])
    assert result["counts"]["passed"] > 0
    assert "assemble: there is no assembler for AMDGPU" in result["gaps"]
    assert "a builtin without a model needs clang" in result["gaps"]


@pytest.mark.parametrize("entry", [DOT, DOT.replace("udot4", "unmodelled")], ids=["model", "none"])
def test_a_gate_that_is_too_wide(entry, llvm22, clang, tmp_path):
    """This clang takes gfx900 for gfx906, and knows udot4 under a second name."""
    lax = script(
        tmp_path / "lax",
        f"""
        import re, subprocess, sys
        argv = ["gfx906" if word == "gfx900" else word for word in sys.argv[1:]]
        source = "" if "--version" in argv else sys.stdin.read()
        source = source.replace("__builtin_amdgcn_unmodelled", "__builtin_amdgcn_udot4")
        real = subprocess.run([{clang!r}, *argv], input=source, text=True, stdout=subprocess.PIPE)
        print(re.sub(r'"target-(cpu|features)"="[^"]*"', "", real.stdout))
        sys.exit(real.returncode)
        """,
    )
    flags = ["--gpu-arch=gfx900", "--from=clang", "--clang", lax]
    process, result = check(tmp_path, llvm22, entry, *flags)
    [finding] = result["findings"]
    assert (process.returncode, finding["kind"], finding["stage"]) == (
        1,
        "accepts-illegal",
        "clang",
    )
    assert "the back end dies: Cannot select" in finding["summary"]
    # The real clang has no such fault, so the reproducer passes with it.
    assert set(lit(tmp_path / "out", f"--param=llvm={llvm22}").values()) == {"PASS"}


@pytest.mark.parametrize(
    ("change", "kind"),
    [
        ('source = source.replace("(a, b, c,", "(a, c, b,")', "wrong-code"),
        ('"udot4" in source and os.kill(os.getpid(), 11)', "crash"),
        ('argv = [x.replace("gfx906", "gfx900") for x in argv]', "rejects-legal"),
    ],
)
def test_faults_of_clang(change, kind, llvm22, clang, tmp_path):
    faulty = wrapper(tmp_path, clang, f"import os; {change}")
    flags = ["--gpu-arch=gfx906", "--from=clang", "--clang", faulty]
    _, result = check(tmp_path, llvm22, DOT, *flags)
    assert [(x["kind"], x["stage"]) for x in result["findings"]] == [(kind, "clang")]


def test_functions_stand_alone(llvm22, clang):
    source = "float f(global float *p) { return __builtin_amdgcn_global_atomic_fadd_f32(p, 1); }"
    flags = ["-triple", "amdgcn-amd-amdhsa", "-target-cpu", "gfx942", "-O2", "-emit-llvm"]
    module = run(clang, "-cc1", *flags, "-o", "-", "-x", "cl", "-", input=source).stdout
    alone = standalone_functions(module)["f"]
    assert not re.search(r"[#!]\d", alone)
    code = run(f"{llvm22}/llc", "-mtriple=amdgcn-amd-amdhsa", input=alone).stdout
    assert "global_atomic_add_f32" in code  # Without its metadata, it would be a loop.


@pytest.mark.parametrize("flags", [[], ["--illegal"]])
def test_gen_from_a_table(flags, llvm22, clang, tmp_path):
    nop = 'BUILTIN(__builtin_amdgcn_s_ttracedata_imm, "vIs", "n")\n'
    path, suite = table(tmp_path, DOT + LERP + nop), tmp_path / "suite"
    process = difftest("gen", "--builtins", path, "--gpu-arch=gfx1030", *flags, "-o", suite)
    assert process.returncode == 0, process.stderr
    results = lit(suite, f"--param=llvm={llvm22}")
    assert list(results.values()) == ["PASS", "PASS"]
    called = set(re.findall(r"amdgcn_(\w+)\(", "".join(x.read_text() for x in suite.glob("*.cl"))))
    assert {"udot4", "s_ttracedata_imm"} <= called
    assert not any("dot8" in name for name in called)


@pytest.mark.parametrize("format", ["clang", "mlir"])
@pytest.mark.parametrize("flags", [[], ["--illegal"]])
@pytest.mark.parametrize("arch", ["gfx942", "gfx1250"])
def test_gen_s_suites_pass(arch, flags, format, llvm22, clang, tmp_path):
    families = [f"--family={x}" for x in ("*mfma*", "gfx12*-*ma*", "gfx-math")]
    process = difftest(
        "gen", f"--gpu-arch={arch}", f"--format={format}", *families, *flags, "-o", tmp_path
    )
    assert process.returncode == 0, process.stderr
    results = lit(tmp_path, f"--param=llvm={llvm22}")
    assert results
    assert {name: x for name, x in results.items() if x not in ("PASS", "XFAIL")} == {}


@pytest.mark.parametrize("format", ["llvm", "clang"])
def test_gen_s_checks_see_swapped_operands(format, llvm22, clang, tmp_path):
    path = table(tmp_path, DOT)
    difftest("gen", "--builtins", path, "--format", format, "--gpu-arch=gfx906", "-o", tmp_path)
    [test] = tmp_path.glob("dot-*")
    assert lit(test, f"--param=llvm={llvm22}") == {test.name: "PASS"}
    swaps = {"(a, b, c,": "(b, a, c,", "udot4(i32 %a, i32 %b,": "udot4(i32 %b, i32 %a,"}
    old = "(a, b, c," if format == "clang" else "udot4(i32 %a, i32 %b,"
    test.write_text(test.read_text().replace(old, swaps[old], 1))
    assert lit(test, f"--param=llvm={llvm22}") == {test.name: "FAIL"}
