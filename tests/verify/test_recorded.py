"""The recorded faults of ordinary IR show in the releases that their records name, and no other."""

import pytest
from support import difftest

import difftest as api
from difftest.known import known_faults, reproducer_of


@pytest.mark.parametrize("release", [19, 22])
@pytest.mark.parametrize("record", [x for x in known_faults() if x.marks], ids=lambda x: x.name)
def test_a_record_names_its_releases(record, release, ptxas, request):
    found = api.verify(reproducer_of(record), llvm=request.getfixturevalue(f"llvm{release}"))
    assert any(x.result == "failed" for x in found) == (release in record.releases)


def test_it_is_replayed_by_name(llvm22):
    process = difftest("replay", "nvptx-frem-is-inexact", "--llvm", llvm22)
    assert (process.returncode, "llc miscompiles @f" in process.stdout) == (1, True)
