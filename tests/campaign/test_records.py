"""A record stands for one fault, and hides no other in the same cases."""

import pytest
from nights import check
from support import faulty, llvm_tool, one_in

from difftest import judge, known
from difftest.known import records
from difftest.known.record import Symptom
from difftest.model.faults import Kind, Stage
from difftest.model.route import Language

FAULTS = known.modelled_faults()
FOREIGN = [
    "",
    "SIGBUS",
    "SIGABRT: LLVM ERROR: something else",
    "SIGABRT: Assertion `something else' failed.",
    "the output has no v_nop",
    "llvm-mc: something else: v_nop",
    "ptxas: something else",
    "x (lane 0, register 0) is 0x1, not 0x2, after `v_nop`",
    "something else is illegal; there is no diagnostic",
]
ABORT = "print('LLVM ERROR: planted', file=sys.stderr, flush=True); os.abort()"


def name(record):
    return record.name


@pytest.mark.parametrize("record", [x for x in records() if not x.marks], ids=name)
def test_a_record_explains_no_other_symptom(record):
    own = [record.call_symptoms, getattr(record, "symptoms", {})]
    assert any(own)
    symptoms = [Symptom(kind, message) for kind in Kind for message in FOREIGN]
    assert [x for x in symptoms if any(map(x.is_among, own))] == []


def test_records_of_one_fault_point_to_the_same_first_one():
    first = {x.name for x in records() if not x.same_as}
    assert {x.same_as for x in records() if x.same_as} <= first


@pytest.mark.parametrize(
    "fault",
    one_in(
        4,
        [
            x
            for x in FAULTS
            if x.stage is Stage.LLC
            and x.case.route.entry is Language.LLVM
            and x.affects(x.case, 22)
            if not x.case.route.passes  # The planted llc has no opt beside it.
        ],
    ),
)
def test_a_crash_planted_in_the_case_of_a_record_is_new(fault, llvm22, tmp_path):
    verdict = judge(fault.case, llc=faulty(tmp_path, llvm_tool("llc"), before=ABORT))
    assert "planted" in verdict.message
    assert not verdict.is_known


def test_so_is_a_deleted_instruction_among_known_wrong_code(llvm22, tmp_path):
    flags = ["--family=gfx-cvt-block", "--gpu-arch=gfx1250", "--from=llvm", "--oracle=text", "-j1"]
    deletion = "output = re.sub(r'.*v_cvt_scale_pk8_f32_fp4 .*', '', output)"
    tool = faulty(tmp_path, llvm_tool("llc"), after=deletion)
    outcome, result = check(tmp_path, *flags, "--llc", tool)
    [new] = [finding for finding in result["findings"] if finding["status"] == "new"]
    assert outcome.status == 1
    assert "the output has no v_cvt_scale_pk8_f32_fp4" in new["summary"]
