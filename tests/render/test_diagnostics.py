"""A negative test passes on the refusal that it is about, and on no other."""

import re

import pytest
from support import BIN, FAMILIES, ROOT, lit, llvm_tool, need, run, thorough

from difftest import Case
from difftest.model.catalog import families
from difftest.model.pattern import CasePattern
from difftest.model.route import Language
from difftest.model.target import Target, backends
from difftest.render.diagnostics import Diagnostics
from difftest.render.layout import Layout
from difftest.render.lit import lit_for
from difftest.render.suite import Tests as Generated
from difftest.render.testfile import Header, config

MMA = "mma:shape=m16n8k8,a=f16,b=f16,c=f32,d=f32"
UDOT = "dot:form=dot4_u32_u8"
# Each with an edit after which the tool still refuses it, but for another reason.
REFUSED = {
    f"{MMA}@sm_80+ptx70/from=mlir,flaw=fewer.b": ("layoutA = #nvvm.mma_layout", "layoutA = #old"),
    f"{MMA},blayout=row@sm_80+ptx70/from=mlir": ("nvvm.mma.sync A[", "nvvm.mma.sync a["),
    f"{UDOT}@gfx900": ("amdgcn.udot4(i32 %a,", "amdgcn.udot4(i32 %a, i32 %a,"),
    "gfx-math:form=rcp_bf16@gfx900": ("amdgcn.rcp(bfloat %a", "amdgcn.rcp(bfloat %missing"),
    "tma-load:dim=1,cta_group=3@sm_100a+ptx86": ("tile.1d(", "tile.1d(i32 0, "),
    f"{UDOT}@gfx906/from=clang,flaw=type.a": ("udot4(", "udot4(0, "),
    f"{UDOT}@gfx900/from=clang": ("udot4(", "udot4(0, "),
}


@pytest.fixture
def tools(llvm22, mlir_translate):
    need(llvm_tool("clang"), "clang 22")
    return f"--param=llvm={llvm22}"


def verdicts(folder, tests, *flags, release=22):
    for name, text in {"lit.cfg.py": config(release), **tests}.items():
        (folder / name).write_text(text)
    return lit(folder, *flags)


def as_test(case):
    return Layout(case.target, 22, case.route.entry, illegal=True).file(Header(""), None, [case])


def as_reproducer(case):
    return lit_for(case.op.backend, 22).reproduces(Header(""), case)


@pytest.mark.parametrize("write", [as_test, as_reproducer])
def test_stale_syntax_is_no_refusal(write, tools, tmp_path):
    tests, expected = {}, {}
    for number, (id, (old, new)) in enumerate(REFUSED.items()):
        case = Case.parse(id)
        text = write(case)
        assert old in text, id
        for verdict, edited in (("PASS", text), ("FAIL", text.replace(old, new))):
            name = f"{number}-{verdict}{case.suffix}"
            tests[name], expected[name] = edited, verdict
    assert verdicts(tmp_path, tests, tools) == expected


def test_a_reproducer_wants_its_error_at_the_op(tools, tmp_path):
    """These edits spare the control, so only the place of the error can tell."""
    edits = {
        f"{MMA},blayout=row@sm_80+ptx70/from=mlir": ("\n  llvm.return", "\n  llvm.retrun"),
        f"{UDOT}@gfx906/from=clang,flaw=variable.clamp": ("c, clamp);", "c, 1);\n  nonsense;"),
        "gfx-cvt-block:src=fp8,dst=f32,count=8,scale_sel=16@gfx1250": ("\n  ret void", "\n  ret"),
    }
    tests = {}
    for id, (old, new) in edits.items():
        case = Case.parse(id)
        text = as_reproducer(case)
        assert old in text
        assert "A fix should put its message in the checks" in text
        assert "CONTROL: " in text
        tests[f"t{case.suffix}"] = text.replace(old, new)
    assert verdicts(tmp_path, tests, tools) == dict.fromkeys(tests, "FAIL")


def test_every_row_names_cases_of_the_model():
    for table in map(Diagnostics.of, backends()):
        for row in (*table.mlir_rows, *table.clang_rows, *table.llc_rows):
            names, rest = re.fullmatch(r"([^:/]+)(.*)", row.cases).groups()
            for name in names.split("|"):
                assert families()[name].backend is table.backend
                CasePattern.parse(name + rest)


def test_no_golden_test_takes_any_error_or_requires_what_llvm_s_suites_lack():
    for path in (ROOT / "golden").rglob("*"):
        if path.suffix in (".ll", ".mlir", ".cl", ".cu") and "Output" not in path.parts:
            text = path.read_text()
            assert not re.search(r"(?m){{}}|CHECK: (LLVM ERROR|error|warning): ?$", text), path
            for condition in re.findall(r"REQUIRES: (.*)|%if (.*?) %{", text):
                for term in re.split(", | && ", "".join(condition)):
                    assert re.fullmatch(r"!.*|ptxas-.*|(amdgpu|nvptx)-registered-target", term), (
                        path
                    )


def test_without_llvm_mc_the_checks_run_and_a_reproducer_does_not(tmp_path, monkeypatch):
    case = Case.parse(f"{UDOT}@gfx906")
    test = lit_for(case.op.backend, 22).compiles(Header(""), [case], case.target)
    tests = {"right.ll": test, "wrong.ll": test.replace("v0, v1", "v1, v0")}
    for name, text in {"lit.cfg.py": config(22), "fault.ll": as_reproducer(case), **tests}.items():
        (tmp_path / name).write_text(text)
    monkeypatch.setenv("PATH", str(BIN))
    process = run(BIN / "lit", "-j1", "--param=llvm=embedded", tmp_path)
    found = dict(x[::-1] for x in re.findall(r"(?m)^([A-Z]+): difftest :: (\S+)", process.stdout))
    assert found == {"right.ll": "PASS", "wrong.ll": "FAIL", "fault.ll": "UNSUPPORTED"}
    assert "no llvm-mc" in process.stderr


@thorough
@pytest.mark.parametrize("release", [19, 22])
@pytest.mark.parametrize(
    "where",
    [
        *("mlir sm_90a", "mlir gfx1100", "clang gfx900", "clang gfx1200", "llvm gfx900"),
        *("clang sm_70+ptx62", "llvm gfx1200", "llvm sm_90a+ptx85"),
    ],
)
def test_the_words_hold_for_every_family(where, release, request, tmp_path):
    language, target = Language(where.split()[0]), Target.parse(where.split()[1])
    tests = {}
    for family in (family for family in FAMILIES if target in family.backend.targets):
        generated = Generated(target, [family], release, "", language, illegal=True)
        if cases := generated.cases[None]:
            tests[family.name + family.backend.suffix(language)] = generated.layout.file(
                Header(""), None, cases
            )
    if not tests:
        pytest.skip("this release has no such cases")
    llvm = request.getfixturevalue(f"llvm{release}")
    results = verdicts(tmp_path, tests, f"--param=llvm={llvm}", release=release)
    assert results == dict.fromkeys(tests, "PASS")
