"""Ops in contexts and in chains: what they find, and that they raise no false alarm."""

import pytest
from hypothesis import find, given, settings
from support import campaign, faulty, lit, run

from difftest import Case, DifftestError, judge, strategies
from difftest.backends.nvptx.evaluation import evaluate
from difftest.model.context import Flow, Source
from difftest.model.operands import DOUBLE, FLOAT, HALF2, I16
from difftest.render.llvm import function

LDMATRIX = "ldmatrix:shape=m8n8,num=1,type=b16,space=shared"
CHAIN = "~".join(
    [
        "tensormap:field=box_dim,ord=1",
        "tma-load:dim=2",
        "ldmatrix:shape=m8n8,num=2,type=b16,space=shared",
        "mma:shape=m16n8k8,a=f16,b=f16,c=f32,d=f32",
        "stmatrix:shape=m8n8,num=4,type=b16",
    ]
)


@pytest.mark.parametrize(("release", "found"), [(19, ["ldmatrix-duplicated"]), (22, [])])
@pytest.mark.parametrize("oracle", ["execute", "convergence"])
def test_ldmatrix_is_duplicated_only_by_19(release, found, oracle, request, tmp_path):
    llvm = request.getfixturevalue(f"llvm{release}")
    flags = ["--family=ldmatrix", "--gpu-arch=80", "--from=llvm", "--llvm", llvm, "-j1"]
    _, result = campaign(tmp_path, "check", *flags, "--oracle", oracle)
    assert [(f["id"], f["kind"], f["stage"]) for f in result["findings"]] == [
        (id, "divergence", "opt") for id in found
    ]
    assert result["executed"] > 30


def test_a_wrong_memory_attribute_shows_after_opt(llvm22, tmp_path):
    """The wrapper is an opt that takes ldmatrix for a call that reads no memory."""
    lie = "source = re.sub(r'(call .*ldmatrix.*)', r'\\1 memory(none)', source)"
    faulty(tmp_path, f"{llvm22}/opt", before=lie).rename(tmp_path / "opt")
    (tmp_path / "llc").symlink_to(f"{llvm22}/llc")
    flags = ["--family=ldmatrix", "--gpu-arch=80", "--from=llvm", "--llc", tmp_path / "llc"]
    _, result = campaign(tmp_path, "check", *flags, "--oracle=execute", "--shard=1/2", "-j1")
    [finding] = result["findings"]
    assert (finding["kind"], finding["stage"]) == ("wrong-code", "opt")
    assert "probed" in finding["case"]
    assert " of lane " in finding["summary"]
    for folder, code in [(tmp_path, "FAIL"), (llvm22, "PASS")]:
        results = lit(tmp_path / "out", f"--param=llc={folder}/llc")
        assert list(results.values()) == [code]


def test_the_ops_of_a_chain_work_on_each_others_data():
    case = Case.parse(f"{CHAIN}@sm_90a+ptx83/seed=2")
    replace, load, ldmatrix, mma, stmatrix = evaluate(case.program, case.target.arch).expected.runs
    assert replace.inputs["map"][0] == load.inputs["map"][0]
    assert "box_dim" in replace.after.memory.first_difference(replace.before.memory)
    assert ldmatrix.inputs["p"][0] == load.inputs["dst"][0]
    assert (mma.inputs["a1"] == ldmatrix.results["r1"]).all()
    assert (stmatrix.inputs["r3"] == mma.results["d3"]).all()


@pytest.mark.parametrize("options", ["opt=0", "opt=3,passes,probed", "short,passes,offset=32"])
def test_a_whole_chain_passes(options, any_llvm):
    assert judge(Case.parse(f"{CHAIN}@sm_90a+ptx83/{options}"), llvm=any_llvm).result == "passed"


@pytest.mark.parametrize("options", ["probed,offset=32", "with=dst.generic", "with=dst.argument"])
def test_programs_for_llvm_20_have_no_pointers_to_the_cluster(options, llvm22):
    """LLVM 22 still reads such IR, and upgrades it."""
    ir = function(Case.parse(f"tma-load:dim=2@sm_90a+ptx83/{options}").program, 20)
    assert "addrspace(7)" not in ir
    process = run(f"{llvm22}/llc", "-mtriple=nvptx64", "-mcpu=sm_90a", "-mattr=+ptx83", input=ir)
    assert "cp.async.bulk.tensor.2d.shared::cluster" in process.stdout, process.stderr


@settings(max_examples=60)
@given(case=strategies.programs(family=["matrix", "tma", "tensormap", "prefetch", "access"]))
def test_drawn_programs_are_defined_and_raise_no_false_alarm(case, any_llvm):
    assert Case.parse(str(case)) == case
    evaluate(case.program, case.target.arch)
    verdict = judge(case, llvm=any_llvm)
    assert (
        verdict.result in ("passed", "disputed") or verdict.is_known or "alone" in verdict.message
    )


def test_a_probed_address_may_start_outside_its_object(any_llvm):
    case = Case.parse("access:access=load@sm_60+ptx60/offset=128,probed")
    assert judge(case, llvm=any_llvm).result == "passed"


def test_programs_shrink_to_the_part_that_matters():
    programs = strategies.programs(family="ldmatrix", arch=80)
    case = find(programs, lambda case: case.program.context.flow is Flow.LOOP)
    assert str(case) == "ldmatrix:shape=m8n8,num=1,type=b16@sm_80+ptx70/flow=loop"


def test_a_program_with_undefined_behaviour_is_refused(any_llvm):
    verdict = judge(Case.parse(f"{LDMATRIX}@sm_80/with=p.zero"), llvm=any_llvm)
    assert verdict.result == "unsupported"
    assert "undefined behaviour" in verdict.message


@pytest.mark.parametrize(
    ("source", "type", "bits"),
    [
        (Source.ONE, HALF2, 0x3C003C00),
        (Source.NAN, FLOAT, 0x7FC00000),
        (Source.LOWEST, FLOAT, 0xFF7FFFFF),
        (Source.INFINITY, DOUBLE, 0x7FF << 52),
        (Source.HIGHEST, I16, 0x7FFF),
    ],
)
def test_constants(source, type, bits):
    assert source.bits(type) == bits


@pytest.mark.parametrize("options", ["with=q.zero", "with=p.nan", "flow=up", "from=ptx,probed"])
def test_bad_contexts(options):
    with pytest.raises(DifftestError):
        Case.parse(f"{LDMATRIX}@sm_80/{options}")
