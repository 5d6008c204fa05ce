"""Orderings and scopes on NVPTX: llc's code passes, and so does just what is no weaker."""

import re
from functools import cache

import pytest
from support import campaign, faulty, lit, shard_flag

from difftest import Case
from difftest.backends.nvptx.backend import NVPTX
from difftest.engine.pipeline import Pipeline
from difftest.engine.setup import Setup
from difftest.model.faults import Kind, Stage
from difftest.oracles import Oracle
from difftest.oracles.evidence import Evidence
from difftest.oracles.identity import recognize
from difftest.render.lit import lit_for
from difftest.render.testfile import Header, config
from difftest.toolchain.discovery import find_toolchain


def access(kind, ordering, rest="", target="sm_90+ptx86"):
    return f"access:access={kind},ordering={ordering}{rest}@{target}"


RELEASE, ACQUIRE = access("store", "release"), access("load", "acquire")
SEQ_CST, LOOP = access("load", "seq_cst"), access("nand", "acq_rel")
CAS = access("cmpxchg", "acq_rel", ",failure=acquire")
OLD = access("load", "monotonic", target="sm_60+ptx60")
FENCE = "fence:ordering=acq_rel,scope=device@sm_90+ptx86"


@cache
def compiled(llvm, case):
    return Pipeline(find_toolchain(llvm)).compile([Case.parse(case)])[0]


def rewritten(llvm, case, old, new):
    """llc's code for the case, with a regular expression replaced in it."""
    evidence = compiled(llvm, case)
    function, count = re.subn(old, new, evidence.code.function)
    assert count, evidence.code.function
    outcome = evidence.outcomes[Stage.LLC]._replace(code=evidence.code._replace(function=function))
    return Evidence(evidence.case, {Stage.LLC: outcome})


def causes(evidence):
    complaint = Oracle.TEXT.judge(evidence)
    assert complaint[:2] == (Kind.WRONG_CODE, Stage.LLC)
    return {x.cause for x in (complaint, *complaint.also)}


WEAKER = [
    (RELEASE, r"release\.sys", "relaxed.cta", {"semantics", "scope"}),
    (RELEASE, r"release\.sys", "release.gpu", {"scope"}),
    (RELEASE, r"\.release\.sys", "", {"atomicity", "semantics"}),
    (RELEASE, r"st\.release(.*)", r"st.relaxed\1 fence.sc.sys;", {"semantics"}),
    (RELEASE, r"st\.release", "fence.acq_rel.gpu; st.relaxed", {"scope"}),
    (RELEASE, r"st\.release", "fence.acquire.sys; st.relaxed", {"semantics"}),
    (RELEASE, r"st\.release", "fence.proxy.alias; st.relaxed", {"semantics"}),
    (RELEASE, r"st\.release", "@%p1 fence.sc.sys; st.relaxed", {"semantics"}),
    (RELEASE, r"st\.release.*", "", {"no access"}),
    (RELEASE, r"(release\S*)32", r"\g<1>16", {"width"}),
    (ACQUIRE, r"ld\.acquire", "fence.sc.sys; ld.relaxed", {"semantics"}),
    (ACQUIRE, r"(?s)ld\.acquire(.*)ret;", r"ld.relaxed\1 fence.sc.sys; ret;", {"semantics"}),
    (SEQ_CST, r"fence\.sc\.sys;", "", {"semantics"}),
    (SEQ_CST, r"fence\.sc", "fence.acq_rel", {"semantics"}),
    (SEQ_CST, r"fence\.sc\.sys", "membar.gl", {"scope"}),
    (SEQ_CST, r"ld\.acquire", "ld.relaxed", {"semantics"}),
    (access("store", "release", ",space=shared"), r"\.sys", ".cta", {"scope"}),
    (access("store", "release", ",scope=cluster"), r"\.cluster", ".cta", {"scope"}),
    (access("load", "monotonic", ",volatile"), r"\.mmio", "", {"volatile"}),
    (access("add", "monotonic", ",scope=device"), r"atom\.", "atom.cta.", {"scope"}),
    (CAS, r"atom\.acq_rel", "atom.release", {"semantics"}),
    (CAS, r"\.sys", "", {"scope"}),
    (access("cmpxchg", "monotonic", ",failure=acquire"), r"\.acquire", ".relaxed", {"semantics"}),
    (LOOP, r"atom\.acq_rel", "atom.acquire", {"semantics"}),
    (OLD, r"volatile(\.global\.b32)(\s+%r1)", r"weak\1\2", {"atomicity"}),
    (FENCE, r"fence\..*", "", {"semantics"}),
    (FENCE, r"fence\.acq_rel", "fence.release", {"semantics"}),
    (FENCE, r"\.gpu", ".cluster", {"scope"}),
]


@pytest.mark.parametrize(
    ("case", "old", "new", "expected"),
    [
        *WEAKER,
        (f"{RELEASE}/opt=0", r"st\.release", "st.relaxed", {"semantics"}),
        (f"{ACQUIRE}/passes,probed", r"ld\.acquire", "ld.relaxed", {"semantics"}),
        (CAS, r"atom\.acq_rel(.*)", r"atom.release\1 @%p1 bra L; membar.sys; L:", {"semantics"}),
    ],
)
def test_weaker_code_is_wrong(case, old, new, expected, any_llvm):
    assert Oracle.TEXT.judge(compiled(any_llvm, case)) is True
    assert causes(rewritten(any_llvm, case, old, new)) == expected


NO_WEAKER = [
    (RELEASE, r"st\.release", "fence.release.sys; st.relaxed"),
    (RELEASE, r"st\.release\.sys", "membar.sys; st.volatile"),
    (ACQUIRE, r"ld\.acquire(.*)", r"ld.relaxed\1\n fence.acq_rel.sys;"),
    (SEQ_CST, r"fence\.sc\.sys", "membar.sys"),
    (access("store", "seq_cst"), r"st\.release", "st.relaxed"),
    (access("load", "monotonic", ",scope=block"), r"relaxed\.cta", "acquire.sys"),
    (access("store", "release", ",space=shared"), r"\.sys", ".cluster"),
    (access("store", "release", ",space=shared", "sm_80+ptx70"), r"\.sys", ".cta"),
    (CAS, r"atom\.acq_rel(.*)", r"fence.release.sys; atom.relaxed\1\n fence.acquire.sys;"),
    (FENCE, r"acq_rel\.gpu", "sc.sys"),
]


@pytest.mark.parametrize(
    ("case", "old", "new"),
    [
        *NO_WEAKER,
        (RELEASE, r"st\.release\.sys\.global\.b32", "atom.release.sys.global.exch.b32 _,"),
        (FENCE, r"fence\..*", "fence.release.gpu; fence.acquire.sys;"),
        (FENCE, r"\.acq_rel", ""),
        (LOOP, r"(?s)(\$L\w+:.*atom)\.acq_rel(.*bra.*?;)", r"membar.sys;\n\1\2 membar.sys;"),
    ],
)
def test_another_correct_mapping_passes(case, old, new, any_llvm):
    assert Oracle.TEXT.judge(rewritten(any_llvm, case, old, new)) is True


def test_a_reduction_does_not_acquire(any_llvm):
    case = access("add", "acquire", ",scope=device")
    fenced = r"\1 fence.acq_rel.gpu;"
    assert Oracle.TEXT.judge(rewritten(any_llvm, case, r"(atom\..*)", fenced)) is True
    reduced = rewritten(any_llvm, case, r"atom(\S+)\s+%r\d+,(.*)", r"red\1 \2 fence.acq_rel.gpu;")
    assert causes(reduced) == {"semantics"}


def test_each_membar_of_a_later_release_is_needed(llvm24):
    case = access("add", "acq_rel", target="sm_60+ptx60")
    assert Oracle.TEXT.judge(compiled(llvm24, case)) is True
    for side in (r"membar\.sys;(\s+atom)", r"(atom.*\s+)membar\.sys;"):
        assert causes(rewritten(llvm24, case, side, r"\1")) == {"semantics"}


def test_a_known_weakness_hides_no_other(any_llvm):
    case, setup = access("add", "release"), Setup(find_toolchain(any_llvm))

    def records(evidence):
        first = Oracle.TEXT.judge(evidence)
        faults = (recognize(setup.toolchain, evidence.case, x) for x in (first, *first.also))
        return {fault and fault.name for fault in faults}

    known = {"atomicrmw-ordering-dropped", "atomicrmw-scope-dropped"}
    assert records(compiled(any_llvm, case)) == known
    assert None in records(rewritten(any_llvm, case, r"atom\.", "atom.cta."))


def test_a_weakened_store_fails_a_run(llc, tmp_path):
    wrapper = faulty(tmp_path, llc, after="output = output.replace('release.sys', 'relaxed.cta')")
    flags = ["--family=access", "--gpu-arch=90", "--ptx=80", "--oracle=text", "--llc", wrapper]
    shard = shard_flag(RELEASE.partition("@")[0], 2000)
    process, _ = campaign(tmp_path, "check", *flags, shard)
    assert process.returncode == 1
    assert "st.relaxed.cta.global.b32 has the scope cta, and needs sys" in process.stdout


def test_generated_checks_agree(any_llvm, llvm_filecheck, tmp_path):
    """They follow no paths, so they miss a fence that is guarded, or that comes after a store."""
    blind = ("@%p1", "ret;")
    edits = [(*x[:3], "FAIL") for x in WEAKER if not any(word in x[2] for word in blind)]
    expected = {}
    for i, (text, old, new, result) in enumerate([*edits, *((*x, "PASS") for x in NO_WEAKER)]):
        evidence = rewritten(any_llvm, text, old, new)
        test = lit_for(NVPTX, 22).compiles(Header(""), [evidence.case], evidence.case.target)
        checks = re.findall(r"; CHECK.*", test.partition("define")[2])
        code = re.sub(r"; (?=[a-z])", ";\n\t", evidence.code.function)
        (tmp_path / f"{i}.ptx").write_text(code)
        run = f"; RUN: FileCheck %s < %S/{i}.ptx"
        (tmp_path / f"{i}.ll").write_text("\n".join([run, *checks]))
        expected[f"{i}.ll"] = result
    (tmp_path / "lit.cfg.py").write_text(config(22))
    results = lit(tmp_path)
    assert {name: results[name] for name in expected} == expected
