"""llc's code for atomics and fences passes, as does stronger code. Weaker code does not."""

import re
from dataclasses import replace
from functools import cache

import pytest
from support import campaign, faulty, llvm_tool

from difftest import Case
from difftest.engine.pipeline import Pipeline
from difftest.known import known_fault
from difftest.known.record import Symptom
from difftest.model.faults import Stage
from difftest.oracles import Oracle
from difftest.oracles.evidence import Complaint
from difftest.toolchain.discovery import find_toolchain

GENERATIONS = ["gfx900", "gfx90a", "gfx942", "gfx1030", "gfx1100", "gfx1200", "gfx1250"]
FENCE = "gfx-fence:order=acq_rel,scope=agent"
BUILTIN = "gfx-atomic:form=global_fadd_f32"


def access(form, order, scope="agent", segment="global", more=""):
    return f"gfx-access:form={form},segment={segment},order={order},scope={scope}{more}"


def fence(order, scope="agent", more=""):
    return f"gfx-fence:order={order},scope={scope}{more}"


ADD = access("add", "acq_rel")
AT_SYSTEM = [
    fence("seq_cst", "system"),
    access("cmpxchg", "acq_rel", "system", "flat"),
    access("add_noret", "seq_cst", "system"),
]


@pytest.fixture(scope="module")
def compiled(llvm22):
    stages = Pipeline(find_toolchain(llvm22))
    return cache(lambda case: stages.compile([Case.parse(case)])[0])


def causes(evidence):
    """Of the complaints that no record explains."""
    opinion = Oracle.TEXT.judge(evidence)
    if not isinstance(opinion, Complaint):
        assert opinion is True
        return set()
    return {
        x.cause
        for x in (opinion, *opinion.also)
        if not known_fault(evidence.case, x.stage, evidence.llvm, Symptom(x.kind, x.detail))
    }


def changed(evidence, pattern, replacement=""):
    outcome = evidence.outcomes[Stage.LLC]
    function = re.sub(pattern, replacement, outcome.code.function)
    assert function != outcome.code.function, function
    outcome = outcome._replace(code=outcome.code._replace(function=function))
    return replace(evidence, outcomes={**evidence.outcomes, Stage.LLC: outcome})


def swapped(first, second):
    """The first line that matches `first` moves to just after the next that matches `second`."""
    return rf"(?s)\A(.*?)(\t{first}[^\n]*\n)(.*?\t{second}[^\n]*\n)", r"\1\3\2"


SE, SC = ("SCOPE_DEV", "SCOPE_SE"), (" sc0 sc1",)
WAITS, STORE_WAITS = (r"s_wait_?\w*cnt.*",), ("(s_wait_storecnt|s_waitcnt_vscnt).*",)
WEAKER = {
    "scope of the access": [
        (f"{BUILTIN}@gfx1200/from=clang", SE),
        (f"{access('load', 'monotonic')}@gfx1200", SE),
        (f"{access('store', 'monotonic')}@gfx1250", SE),
        (f"{access('store', 'monotonic', 'system')}@gfx942", SC),
        (f"{access('add', 'monotonic', 'system')}@gfx942", ("(atomic.*) sc1", r"\1")),
        (f"{access('load', 'monotonic')}@gfx900", (" glc",)),
        (f"{access('load', 'monotonic')}@gfx1030", (" dlc",)),
    ],
    "invalidation": [
        (f"{FENCE}@gfx1200", SE),
        (f"{FENCE}@gfx1200/from=clang", SE),
        (f"{fence('acquire', 'workgroup')}@gfx1200", (" scope:SCOPE_SE",)),
        (f"{fence('acquire', 'system')}@gfx942/from=clang", SC),
        (f"{access('cmpxchg', 'monotonic', more=',failure=acquire')}@gfx942", ("buffer_inv.*",)),
        (f"{FENCE}@gfx1030", swapped("buffer_gl1_inv", "buffer_gl0_inv")),
    ],
    "write-back": [
        (f"{fence('release')}@gfx1250", SE),
        (f"{fence('release', 'system')}@gfx942", SC),
        (f"{fence('release', 'system')}@gfx942", ("wbl2 sc0", "wbl2")),
        (f"{FENCE}@gfx942", (r"(.*global_store.*\n.*\n)(.*buffer_wbl2.*\n)", r"\2\1")),
    ],
    "wait before release": [
        (f"{FENCE}@gfx1200/from=clang", WAITS),
        (f"{fence('release')}@gfx1030", STORE_WAITS),
        (f"{fence('release', 'workgroup')}@gfx900", (r"lgkmcnt\(0\)", "lgkmcnt(1)")),
        (f"{access('store', 'release', 'workgroup', 'ds')}@gfx1200", STORE_WAITS),
        (f"{access('load', 'seq_cst')}@gfx1200", STORE_WAITS),
    ],
    "wait before invalidation": [
        (f"{fence('acquire')}@gfx1100", STORE_WAITS),
        (f"{ADD}@gfx942", (r"(.*s_waitcnt.*\n)(.*buffer_inv.*\n)", r"\2\1")),
    ],
    "wait after write-back": [(f"{ADD}@gfx942", swapped("buffer_wbl2", "s_waitcnt"))],
    "wait after acquire": [
        (f"{access('load', 'acquire', 'workgroup', 'ds')}@gfx900", (r"lgkmcnt\(0\)", "lgkmcnt(1)"))
    ],
    "wait for translation": [(f"{access('add', 'monotonic')}@gfx1250", ("s_wait_xcnt.*",))],
    "wait between volatile accesses": [(f"{BUILTIN}@gfx942/from=clang", WAITS)],
    "scope of a volatile access": [(f"{BUILTIN}@gfx942/from=clang", SC)],
    "access after release": [
        (
            f"{access('store', 'release', 'wavefront')}@gfx900",
            swapped("ds_write_b64", "global_store_dword "),
        )
    ],
    "access before acquire": [
        (
            f"{access('load', 'acquire', 'wavefront')}@gfx900",
            swapped("global_load_dword ", "ds_read_b64"),
        )
    ],
    "lost access": [(f"{FENCE}@gfx900", ("ds_write_b64.*",))],
}
STRONGER = [
    (f"{ADD}@gfx1200", ("SCOPE_DEV", "SCOPE_SYS")),
    (f"{FENCE}@gfx1200", ("global_inv", "global_wbinv")),
    (f"{ADD}@gfx942", ("(buffer_inv|buffer_wbl2) sc1", r"\1 sc0 sc1")),
    (f"{access('load', 'monotonic', 'workgroup')}@gfx942", ("(?m)sc0$", "sc0 sc1")),
    (f"{FENCE}@gfx900", ("buffer_wbinvl1_vol", "buffer_wbinvl1")),
    (f"{ADD}@gfx900", (r"cnt\([1-9]\)", "cnt(0)")),
    (f"{ADD}@gfx942", (r"(.*buffer_inv.*\n)", r"\1\1")),
]


@pytest.mark.parametrize(
    ("cause", "case", "change"), [(cause, *x) for cause, plants in WEAKER.items() for x in plants]
)
def test_weaker_code_is_a_fault(compiled, cause, case, change):
    assert causes(compiled(case)) == set()
    assert cause in causes(changed(compiled(case), *change))


@pytest.mark.parametrize(("case", "change"), STRONGER)
def test_stronger_code_passes(compiled, case, change):
    assert causes(changed(compiled(case), *change)) == set()


@pytest.mark.parametrize("target", GENERATIONS)
@pytest.mark.parametrize("op", AT_SYSTEM)
def test_every_write_back_and_invalidation_and_the_waits_are_needed(compiled, op, target):
    evidence = compiled(f"{op}@{target}")
    assert causes(evidence) == set()
    controls = re.findall(r"\t((?:buffer|global)_\w*(?:inv|wb)\w*)", evidence.code.function)
    assert controls
    for mnemonic in controls:
        assert causes(changed(evidence, rf"{mnemonic}\b.*")) & {"invalidation", "write-back"}
    assert {"wait before release", "wait after acquire"} <= causes(changed(evidence, *WAITS))


def test_a_wait_may_be_left_out_when_nothing_is_outstanding(compiled):
    evidence = compiled(f"{fence('release', more=',drained')}@gfx1030")
    assert evidence.code.function.count("s_waitcnt_vscnt") == 1  # That of the volatile store.
    assert causes(evidence) == set()
    assert causes(changed(evidence, *STORE_WAITS)) == {"wait before release"}


def test_from_24_on_gfx1250_need_not_control_its_l2(compiled):
    waited = changed(compiled(f"{ADD}@gfx1250"), "(global_inv.*)", r"\1\n\ts_wait_loadcnt 0x0")
    lighter = changed(changed(waited, "global_wb.*"), "inv scope:SCOPE_DEV", "inv scope:SCOPE_SE")
    assert causes(replace(lighter, llvm=23)) == {"write-back", "invalidation"}
    assert causes(replace(lighter, llvm=24)) == set()
    assert "invalidation" in causes(replace(changed(lighter, "global_inv.*"), llvm=24))


def test_a_narrowed_scope_fails_the_run(llvm22, tmp_path):
    after = "output = output.replace('SCOPE_DEV', 'SCOPE_SE')"
    llc = faulty(tmp_path, llvm_tool("llc"), after=after)
    flags = ["--family=gfx-fence", "--gpu-arch=gfx1200", "--wave=32", "--from=llvm", "--shard=1/8"]
    process, result = campaign(tmp_path, "check", "--llc", llc, "--oracle=text", *flags)
    assert process.returncode == 1
    assert "should be `global_inv scope:SCOPE_DEV`" in str(result["findings"])
