import json
import os

import pytest
from nights import SIMPLEST, finding, invoke, result

from difftest.report.merge import merge_history
from difftest.report.result import Fix, Run, Totals, to_json

LARGER = f"{SIMPLEST}/offset=128"


def test_one_id_is_one_finding_with_the_smallest_case():
    first = finding(targets=["sm_100+ptx86"], summary="small", versions={"19": True, "22": None})
    second = finding(case=LARGER, subjects=["a"], count=2, versions={"19": False, "22": False})
    [merged] = merge_history([result(first), result(second)]).findings
    assert (merged.case, merged.summary, merged.count) == (SIMPLEST, "small", 3)
    assert merged.targets == ["sm_90+ptx78", "sm_100+ptx86"]
    assert merged.subjects == ["a", "llvm.nvvm.stmatrix"]
    assert merged.versions == {"19": True, "22": False}


def test_only_a_later_pass_of_the_same_case_ends_a_finding():
    def outcome(*nights):
        merged = merge_history(nights)
        return len(merged.findings), len(merged.fixed)

    fixed = result(fixed=[Fix(finding().id, [SIMPLEST])])
    assert outcome(result(finding()), fixed) == (0, 1)
    assert outcome(fixed, result(finding())) == (1, 0)
    assert outcome(result(finding(case=LARGER)), fixed) == (1, 0)
    assert outcome(result(finding()), result()) == (1, 0)


def test_a_copy_counts_once_and_a_missing_shard_is_named():
    def shard(number, folder):
        return result(finding(repro=f"{folder}/x.ll"), runs=[Run("check", {}, f"{number}/3")])

    merged = merge_history([shard(1, "a"), shard(3, "b"), shard(1, "copy")])
    assert merged.counts == Totals(18, 16, 2)
    assert merged.omissions == ["check was split into 3 shards, and only these are here: 1, 3"]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "is cut short or damaged"),
        ("[" * 10**5, "is cut short or damaged"),
        ("[]", 'has no "schema": 1'),
        ('{"schema": 2}', "has schema 2, and this reads 1; upgrade difftest"),
        (to_json(result(finding(count="many"))), "at `$.findings[0].count`"),
    ],
    ids=["empty", "deep", "foreign", "newer", "mistyped"],
)
def test_a_bad_result_is_refused_and_nothing_is_written(text, message, tmp_path):
    (tmp_path / "result.json").write_text(text)
    status, _, stderr = invoke("report", tmp_path, "--html", tmp_path / "page.html")
    assert (status, [path.name for path in tmp_path.iterdir()]) == (2, ["result.json"])
    assert message in stderr


def test_a_result_over_the_limit_or_a_pipe_is_refused(tmp_path):
    with (tmp_path / "huge.json").open("w") as file:
        file.truncate(2**36)
    assert "over the limit of 64 MiB" in invoke("report", tmp_path / "huge.json").stderr
    os.mkfifo(tmp_path / "pipe.json")
    assert invoke("report", tmp_path / "pipe.json").status == 2


def test_a_folder_of_folders_gets_a_hint(tmp_path):
    (tmp_path / "shard").mkdir()
    (tmp_path / "shard/result.json").write_text(json.dumps({}))
    assert f"the nearest is {tmp_path / 'shard'}" in invoke("report", tmp_path).stderr


def test_report_is_not_green_without_every_shard(tmp_path):
    for number in (1, 2):
        shard = result(runs=[Run("check", {}, f"{number}/2")])
        (tmp_path / f"{number}.json").write_text(to_json(shard))
    assert invoke("report", *tmp_path.iterdir()).status == 0
    status, _, stderr = invoke("report", tmp_path / "1.json", "--junit", tmp_path / "junit.xml")
    assert (status, "split into 2 shards" in stderr) == (2, True)
    assert "<error " in (tmp_path / "junit.xml").read_text()


def test_a_report_does_not_overwrite_what_it_reads(tmp_path):
    (path := tmp_path / "result.json").write_text(text := to_json(result()))
    status, _, stderr = invoke("report", tmp_path, "--json", path)
    assert (status, path.read_text(), "is an input" in stderr) == (2, text, True)
