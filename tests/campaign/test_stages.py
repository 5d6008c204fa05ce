"""Which of opt and llc is at fault, when a case fails only with `passes`."""

from dataclasses import replace

import pytest
from support import faulty, llvm_tool

from difftest.engine.judge import Judge
from difftest.engine.setup import Setup
from difftest.model.case import Case
from difftest.model.faults import Kind, Stage
from difftest.model.target import Target
from difftest.oracles.identity import digest_id, finding_id
from difftest.render.source import source
from difftest.toolchain.discovery import find_toolchain
from difftest.toolchain.outcome import Status, Unit

CASE = Case.parse("ldmatrix:shape=m8n8,num=1,type=b16@sm_80+ptx70/passes")
OPTIMIZED = "local_unnamed_addr"
SEGFAULT = "os.kill(os.getpid(), 11)"
REFUSE = 'print("LLVM ERROR: Cannot select", file=sys.stderr, flush=True); os.abort()'


@pytest.mark.parametrize(
    ("tool", "fault", "kind", "stage"),
    [
        ("opt", {"before": SEGFAULT}, Kind.CRASH, Stage.OPT),
        ("llc", {"on": OPTIMIZED, "before": SEGFAULT}, Kind.CRASH, Stage.LLC),
        ("llc", {"on": OPTIMIZED, "before": REFUSE}, Kind.REJECTS_LEGAL, Stage.LLC),
        (
            "opt",
            {"after": "output = output.replace('x1.b16', 'x1.trans.b16')"},
            Kind.WRONG_CODE,
            Stage.OPT,
        ),
    ],
)
def test_the_tool_that_fails_is_named_and_the_id_goes_by_opt(
    llvm22, tmp_path, tool, fault, kind, stage
):
    tools = find_toolchain(llvm22).as_programs()
    planted = {
        "optimizer" if tool == "opt" else "path": str(faulty(tmp_path, llvm_tool(tool), **fault))
    }
    tools = replace(tools, llc=replace(tools.llc, **planted))
    complaint = Judge(Setup(tools)).judge_one(CASE).complaint
    assert (complaint.kind, complaint.stage) == (kind, stage)
    assert finding_id(tools, CASE, complaint) == digest_id("ldmatrix", kind, "opt", complaint.cause)


def test_opt_alone_in_the_library_does_not_meet_what_llc_refuses(any_llvm):
    llc, old = find_toolchain(any_llvm).llc, replace(CASE, target=Target.parse("sm_70+ptx70"))
    unit = Unit("f", source(old, llc.major))
    assert llc.compile([unit], old.target, old.route, 10)["f"].status is Status.REFUSED
    assert llc.optimize(unit, old.target, old.route, 10).status is Status.ACCEPTED
