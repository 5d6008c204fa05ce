"""NVPTX's builtins, through the real clang."""

from dataclasses import replace

import pytest
from patches import diff
from support import PTX_FAMILIES, campaign, difftest, faulty, lit, llvm_tool, need, thorough

from difftest import Case, DifftestError
from difftest.backends.nvptx.backend import NVPTX
from difftest.backends.nvptx.table import PtxTable
from difftest.engine.judge import judge_alone
from difftest.engine.setup import Setup
from difftest.model.route import Language
from difftest.model.subjects import is_released, subject
from difftest.tables.table import Table
from difftest.toolchain.discovery import find_toolchain
from difftest.toolchain.gates import Gates

TABLE = """\
class SM<string version, list<SMFeatures> newer> : SMFeatures { let Features = !f(version, newer); }
foreach n = [90, 80] in { def SM_#n : SM<n>; }
multiclass Versions<list<int> all> { foreach n = all in { def NAME#n : PTXFeatures { } } }
defm PTX : Versions<[71, 70]>;
class NVPTXBuiltin<string prototype> : TargetBuiltin { let Prototype = prototype; }
class NVPTXBuiltinPTX<string prototype, PTXFeatures ptx> : NVPTXBuiltin<prototype> {
  let Features = ptx.Features;
}
def __syncthreads : NVPTXBuiltin<"void()">;
"""
FNS = 'def __nvvm_fns : NVPTXBuiltinPTX<"unsigned int(unsigned int, unsigned int, int)", PTX60>;\n'
REDUX = 'def __nvvm_redux_sync_add : NVPTXBuiltinSMAndPTX<"int(int, int)", SM_80, PTX70>;\n'
LOAD = "wmma-load:shape=m16n16k16,matrix=a,type=f16,layout=col,stride@sm_70+ptx63/from=clang"
PRODUCT = "wmma-mma:shape=m16n16k16,a=f16,b=f16,c=f32,d=f32@sm_70+ptx63/from=clang"


@pytest.fixture(scope="session")
def clang():
    return need(llvm_tool("clang"), "clang 22")


def adding(text):
    return diff(TABLE, TABLE + text, "BuiltinsNVPTX.td")


@pytest.mark.parametrize(("release", "count"), [(19, 706), (22, 826)])
def test_clang_has_each_builtin_that_its_release_should(release, count, request):
    llvm = request.getfixturevalue(f"llvm{release}")
    tool = need(find_toolchain(llvm).clang, f"clang {release}")
    families = (x for x in PTX_FAMILIES if x.cls.builtins or {"wmma", "cuda"} & {*x.groups})
    ops = (op for x in families for op in x.ops if is_released(op, Language.CLANG, release))
    names = sorted({subject(op, Language.CLANG, release) for op in ops})
    assert len(names) >= count
    assert Gates(tool, NVPTX, 60).lacking([*names, "__nvvm_nonsense"]) == {"__nvvm_nonsense"}


@pytest.mark.parametrize(
    ("case", "old", "new"),
    [
        ("float-rounded:form=add,type=f32,round=rz@sm_80/from=clang", "add.rz", "add.rp"),
        ("membar:form=membar.gl@sm_80/from=clang", r"membar\.gl", "membar.cta"),
        ("cuda-atom:op=add,type=int,scope=sys@sm_80/from=clang", r"gen\.i\.sys", "gen.i.cta"),
        ("cuda-atom:op=max,type=ulong@sm_80/from=clang", "atomicrmw umax", "atomicrmw max"),
        ("cuda-atom:op=sub,type=int@sm_80/from=clang", "atomicrmw sub", "atomicrmw add"),
        ("cuda-load:form=ldg,type=short,length=4@sm_80/from=clang", r"(i16> %\w+, i64) 3", r"\1 2"),
        ("cuda-syncthreads:action=or@sm_80/from=clang", r"red\.or", "red.and"),
        ("match:mode=all@sm_80/from=clang", "zext i1", "sext i1"),
        (LOAD, r"load\.a\.col", "load.a.row"),
        (PRODUCT, r"(extractvalue .*), 7", r"\1, 6"),
    ],
    ids=lambda text: text.partition(":")[0],
)
def test_a_planted_fault_is_laid_to_clang(case, old, new, llvm22, clang, tmp_path):
    planted = faulty(tmp_path, clang, after=f"output = re.sub({old!r}, {new!r}, output)")
    tools = find_toolchain(llvm22)
    setup = Setup(replace(tools, clang=replace(tools.clang, path=str(planted))))
    complaint = judge_alone(setup, Case.parse(case)).complaint
    assert (complaint.kind, complaint.stage) == ("wrong-code", "clang")


def test_a_gate_that_is_off_by_one_is_found_on_either_side(llvm22, clang, tmp_path):
    shift = "argv = [{'sm_75': 'sm_80', 'sm_80': 'sm_75'}.get(x, x) for x in argv]"
    planted = faulty(tmp_path, clang, before=shift)
    flags = [
        "--family=mbarrier-pending",
        "--from=clang",
        "--ptx=70",
        "--oracle=verdict",
        "--llvm",
        llvm22,
    ]
    _, result = campaign(tmp_path, "check", *flags, "--clang", planted)
    found = {(x["kind"], x["stage"], *x["targets"]) for x in result["findings"]}
    assert found == {
        ("accepts-illegal", "clang", "sm_75+ptx70"),
        ("rejects-legal", "clang", "sm_80+ptx70"),
    }


@pytest.mark.parametrize("rest", ["sm_75/from=clang", "sm_80/from=clang,flaw=type.a"])
def test_a_stale_signature_is_no_refusal(rest, llvm22, clang, tmp_path):
    stale = faulty(tmp_path, clang, before="source = source.replace('sync_add(', 'sync_add(0, ')")
    process = difftest(
        "replay", f"redux:op=add,type=s32@{rest}", "--llvm", llvm22, "--clang", stale
    )
    assert process.returncode == 2
    assert "another signature" in process.stdout + process.stderr


def test_gates_are_read_in_short():
    listed = 'def __nvvm_x : NVPTXBuiltinSMAndPTX<"void()", SM<"100a", [SM_120a]>, PTX86>;\n'
    gates = [x.features for x in PtxTable.parse(TABLE + FNS + REDUX + listed, "t").entries]
    assert gates == ["", "ptx60", "sm_80,ptx70", "(sm_100a|sm_120a),ptx86"]
    macro = 'TARGET_BUILTIN(__nvvm_x, "v", "", AND(SM_80, PTX70))'
    assert PtxTable.parse(macro, "t").entries[0].features == "sm_80,ptx70"
    assert PtxTable.in_short("(sm_90|sm_90a|sm_100),(ptx78|ptx80)") == "sm_90,ptx78"
    assert PtxTable.in_short("sm_100f|sm_100a|sm_103f|sm_120a") == "(sm_100f|sm_120a)"


def test_a_pointer_to_a_vector_is_written_inside_it():
    load = 'def __nvvm_x : NVPTXBuiltin<"void(_ExtVector<2, signed char const *>)">;'
    assert PtxTable.parse(load, "t").entries[0].type == "vE2ScC*"


def test_a_table_goes_to_its_back_end(tmp_path):
    (path := tmp_path / "table").write_text(TABLE)
    assert isinstance(Table.read(path), PtxTable)
    path.write_text(adding(FNS) + diff("", 'BUILTIN(__builtin_amdgcn_x, "v", "n")\n'))
    with pytest.raises(DifftestError, match="two back ends"):
        Table.read(path)


@pytest.mark.parametrize("option", ["--builtins", "--patch"])
def test_a_patch_is_compared_with_clang(option, llvm22, clang, tmp_path):
    (path := tmp_path / "my.patch").write_text(adding(FNS + REDUX.replace("SM_80", "SM_75")))
    flags = [option, path, "--gpu-arch=80", "--ptx=70", "--llvm", llvm22]
    process, result = campaign(tmp_path, "check", *flags)
    [error] = result["errors"]
    assert "needs sm_75,ptx70 in the table, but sm_80,ptx70 in clang" in error
    assert (process.returncode, result["findings"]) == (2, [])
    assert "__nvvm_fns" in result["covered"]
    assert "__nvvm_redux_sync_add" in result["executed_subjects"]


def generated_tests_pass(llvm, folder, *flags):
    for more in ([], ["--illegal"]):
        process = difftest("gen", "--format=clang", *flags, *more, "-o", folder)
        assert process.returncode == 0, process.stderr
    results = lit(folder, f"--param=llvm={llvm}")
    assert all(name.endswith(".cu") for name in results)
    return {*results.values()} == {"PASS", "XFAIL"}


def test_generated_tests_pass(llvm22, clang, tmp_path):
    families = ["--family=cuda-atom", "--family=float-sign", "--family=wmma-store"]
    assert generated_tests_pass(llvm22, tmp_path, "--gpu-arch=70", "--ptx=62", *families)


@thorough
@pytest.mark.parametrize("release", [19, 22])
def test_so_do_those_of_every_family(release, request, tmp_path):
    flags = ["--gpu-arch=90a", "--ptx=85", f"--llvm-version={release}"]
    assert generated_tests_pass(request.getfixturevalue(f"llvm{release}"), tmp_path, *flags)


@thorough
def test_the_whole_sweep_covers_the_builtins_and_finds_nothing_new(llvm22, clang, tmp_path):
    process, result = campaign(
        tmp_path, "check", "--family=nvptx", "--from=clang", "--llvm", llvm22
    )
    assert process.returncode == 0
    assert len(result["covered"]) >= 0.95 * 845
    assert "clang-scoped-umax-signed" in {finding["id"] for finding in result["findings"]}
