"""The recorded faults of ordinary IR show in the releases that their records name, and no other."""

from dataclasses import replace
from functools import cache
from itertools import product

import pytest
from support import difftest, thorough

from difftest import DifftestError
from difftest.known import known_faults, reproducer_of
from difftest.known.record import Account
from difftest.model.faults import Kind, Stage
from difftest.validation.cases import Wishes, batches_of
from difftest.validation.faults import Fault
from difftest.validation.verification import verifier_for

RECORDS = [x for x in known_faults() if x.marks]


@cache
def verifier(llvm):
    return replace(verifier_for(llvm, None, timeout=2), reduces=False)


def trial(record, release):
    """Each record is tried on the newer release that shows it. The other trial is thorough."""
    is_first = release == (22 if 22 in record.releases else 19)
    return pytest.param(
        record, release, id=f"{record.name}-{release}", marks=() if is_first else thorough
    )


@pytest.mark.parametrize(("record", "release"), [trial(x, y) for x in RECORDS for y in (19, 22)])
def test_a_record_labels_its_own_function_in_its_releases(record, release, ptxas, request):
    llvm = request.getfixturevalue(f"llvm{release}")
    if release == 22 and record.needs_assertions:
        pytest.importorskip("llvmlite")
        llvm = "embedded"
    own = verifier(llvm)
    if not any(sign.startswith("pass: ") for sign in record.marks.signs):
        own = replace(own, blames=False)
    try:
        batches = [*batches_of(reproducer_of(record).read_text(), "", Wishes(), own.tools)]
    except DifftestError:  # The release lacks an intrinsic.
        batches = []
    reports = [x for batch in batches for ending in own(batch) for x in ending.reports]
    if release in record.releases:
        assert {record.name, record.same_as} & {x.id for x in reports}
    else:
        assert record.kind not in {x.fault.kind for x in reports if not x.known}


@pytest.mark.parametrize("record", RECORDS, ids=lambda x: x.name)
def test_a_record_does_not_claim_another_fault(record):
    function = "define i32 @f(i32 %a, i32 %b) {\n  %v1 = sub i32 %a, %b\n  ret i32 %v1\n}"
    for triple, kind in product(("nvptx64", "amdgcn"), Kind):
        for message in ("the result is 1, not 0", "SIGSEGV", "Cannot select: i32 = sub"):
            head = f"command: llc -mtriple={triple} -global-isel -O0\npass: {record.marks.blame}"
            account = Account(kind, ["sub"], f"{head}\nmessage: {message}\n{function}\noutput:")
            assert not record.explains(account, record.releases.last)


def test_it_is_replayed_by_name(llvm22):
    process = difftest("replay", "nvptx-frem-is-inexact", "--llvm", llvm22)
    assert (process.returncode, "llc miscompiles @f" in process.stdout) == (1, True)


def test_illegal_instructions_are_grouped_by_their_reasons():
    reasons = "Operand has incorrect register class.", "VOP* instruction violates constant bus"
    first, second = (
        Fault(Kind.BAD_OUTPUT, Stage.LLC, f"Illegal instruction detected: {x}") for x in reasons
    )
    assert not first.is_like(second)
