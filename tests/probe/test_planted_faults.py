"""Each kind of finding and of suspicion, planted in a real llc."""

from dataclasses import replace

import pytest
from support import faulty, lit, llvm_tool, thorough

from difftest.campaign.recorder import ToolchainRun
from difftest.engine.judge import judge_alone
from difftest.engine.run import run
from difftest.engine.setup import Setup
from difftest.generate.probe import Probing
from difftest.model.faults import Kind
from difftest.model.target import Target
from difftest.probe.intrinsics import read_catalog
from difftest.probe.plan import ProbePlan
from difftest.probe.suspicions import Doubt
from difftest.report.result import Run
from difftest.toolchain.discovery import find_toolchain

SM_100A = "sm_100a+ptx90"
CANNOT_SELECT = 'print("LLVM ERROR: Cannot select", file=sys.stderr, flush=True); os.abort()'
SEGFAULT = 'print("Stack dump:", file=sys.stderr, flush=True); os.kill(os.getpid(), 11)'


@pytest.fixture(scope="module")
def sound(llvm22, ptxas):
    setup = Setup(find_toolchain(llvm22))
    return replace(setup, catalog=read_catalog(setup.toolchain.llc))


def with_llc(setup, **changes):
    tools = setup.toolchain
    return replace(setup, toolchain=replace(tools, llc=replace(tools.llc, **changes)))


def planted(sound, directory, **fault):
    return with_llc(sound, path=str(faulty(directory, llvm_tool("llc"), **fault)), library=None)


def probe(setup, target, *names):
    plan = ProbePlan.of([setup.catalog[f"llvm.{name}"] for name in names], [Target.parse(target)])
    *_, finished = run(Probing(setup, plan))
    return finished.tally


def rewrite(old, new):
    return {"after": f"output = re.sub({old!r}, {new!r}, output)"}


FAULTS = {
    "modifier": ("nvvm.membar.cta", SM_100A, Kind.BAD_OUTPUT, rewrite(r"membar\.cta", "membar.x")),
    "gate": (
        "nvvm.fence.sc.cluster",
        "sm_80+ptx80",
        Kind.ACCEPTS_ILLEGAL,
        {
            "before": "arch = re.search('sm_\\\\w+', ' '.join(argv))[0]; argv += ['-mcpu=sm_90']",
            "after": "output = output.replace('.target sm_90', '.target ' + arch)",
        },
    ),
    "refusal": (
        "nvvm.membar.cta",
        "sm_80+ptx70",
        Kind.REJECTS_LEGAL,
        {"before": f"if '-mcpu=sm_80' in argv: {CANNOT_SELECT}"},
    ),
    "rounding": ("nvvm.rcp.rz.d", SM_100A, Kind.WRONG_CODE, rewrite(r"rcp\.rz", "rcp.rn")),
    "duplicated": pytest.param(
        "nvvm.mul.rn.d",
        SM_100A,
        Kind.WRONG_CODE,
        rewrite(r"%rd1, %rd2", "%rd1, %rd1"),
        marks=thorough,
    ),
    "segfault": ("nvvm.membar.cta", SM_100A, Kind.CRASH, {"before": SEGFAULT}),
    "amdgcn": (
        "amdgcn.s.ttracedata.imm",
        "gfx1030",
        Kind.BAD_OUTPUT,
        rewrite(r"\ts_ttracedata_imm", "\ts_trace_imm"),
    ),
}


@pytest.mark.parametrize(("name", "target", "kind", "fault"), FAULTS.values(), ids=FAULTS)
def test_a_fault_is_found_and_its_reproducer_fails_only_with_it(
    sound, llvm22, tmp_path, name, target, kind, fault
):
    broken = planted(sound, tmp_path, **fault)
    tally = probe(broken, target, name)
    finding = next(x for x in tally.findings.values() if x.complaint.kind is kind)
    assert finding.known is None
    assert judge_alone(sound, finding.case).clears(kind)

    part = ToolchainRun(tally, Run("probe", {}), None, tmp_path / "out")
    part.write_reproducers()
    path = part.path(finding.id, finding.case)
    assert lit(path, "--param", f"llvm={llvm22}") == {path.name: "PASS"}
    wrapper = f"llc={broken.toolchain.llc.path}"
    assert lit(path, "--param", wrapper, "--path", llvm22) == {path.name: "FAIL"}


def test_a_repeated_coordinate_is_found(sound, tmp_path):
    broken = planted(sound, tmp_path, **rewrite("%r1, %r2}", "%r1, %r1}"))
    [finding] = probe(broken, SM_100A, "nvvm.suld.2d.i32.trap").findings.values()
    assert finding.complaint.kind is Kind.WRONG_CODE
    assert finding.complaint.detail.endswith("{arg1, arg1}]` has no operand of its own for arg2")


def test_a_hang_is_found(sound, tmp_path):
    broken = planted(sound, tmp_path, before="time.sleep(60)")
    broken = replace(broken, toolchain=replace(broken.toolchain, timeout=0.2))
    [finding] = probe(broken, SM_100A, "nvvm.membar.cta").findings.values()
    assert finding.complaint.kind is Kind.TIMEOUT


def test_a_whole_warp_instruction_must_be_convergent(sound):
    name = "llvm.nvvm.tcgen05.wait.ld"
    assert not probe(sound, SM_100A, name[5:]).findings
    lax = replace(sound, catalog={name: sound.catalog[name]._replace(is_convergent=False)})
    [finding] = probe(lax, SM_100A, name[5:]).findings.values()
    assert finding.complaint.kind is Kind.DIVERGENCE


def test_a_fault_that_the_real_program_lacks_is_no_finding(sound, tmp_path):
    once = tmp_path / "once"
    before = f"if not os.path.exists({str(once)!r}): open({str(once)!r}, 'w'); {SEGFAULT}"
    tally = probe(planted(sound, tmp_path, before=before), SM_100A, "nvvm.membar.cta")
    assert (len(tally.findings), len(tally.flaky)) == (0, 1)


@pytest.mark.parametrize(
    ("names", "fault", "doubt"),
    [
        (["nvvm.rcp.rn.f", "nvvm.rcp.rn.ftz.f"], rewrite(r"\.ftz", ""), Doubt.SAME_CODE),
        (["nvvm.cp.async.bulk.prefetch.L2"], rewrite(r"\], %r1", "], 16"), Doubt.IDLE_OPERAND),
        (["nvvm.suld.2d.i32.trap"], rewrite(r"(%r1), (%r2)}", r"\2, \1}"), Doubt.ORDER),
        (
            ["nvvm.cp.async.wait.group"],
            rewrite(r"(\.wait_group)\s.*", r"\1 0;"),
            Doubt.IDLE_IMMEDIATE,
        ),
    ],
)
def test_weaker_signals_are_suspicions(sound, tmp_path, names, fault, doubt):
    assert not probe(sound, SM_100A, *names).table.all_suspicions()
    tally = probe(planted(sound, tmp_path, **fault), SM_100A, *names)
    assert [found for found, *_ in tally.table.all_suspicions()] == [doubt]
    assert not tally.findings
