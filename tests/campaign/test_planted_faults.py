"""Each kind of fault, planted in a real tool, through the whole command."""

import os
import signal
import subprocess
from functools import partial
from pathlib import Path

import pytest
from support import DIFFTEST, campaign, descendants, difftest, faulty, is_alive, lit, wait_for

STMATRIX = ["--family=stmatrix", "--gpu-arch=90", "--ptx=78"]
LLVM = [*STMATRIX, "--from=llvm"]
STATIC = [*LLVM, "--oracle=verdict,text,assemble"]
# In two address spaces: two offsets and -O0, and short pointers for one. Each has four contexts.
HITS, HITS_IN_CONTEXTS = 7, 8
X2_TRANS = "llvm.nvvm.stmatrix.sync.aligned.m8n8.x2.trans.b16"
SIMPLEST = "stmatrix:shape=m8n8,num=2,type=b16,trans@sm_90+ptx78"
HIT = r"m8n8\.x2\.trans"

FAULTS = {
    "crash": {"before": "os.kill(os.getpid(), signal.SIGSEGV)"},
    "timeout": {"before": "time.sleep(600)"},
    "rejects-legal": {"before": "sys.exit('error: not today')"},
    "wrong-code": {"after": "output = output.replace('x2.trans', 'x2')"},
    "bad-output": {
        "after": r"output = re.sub(r'(x2_trans[^}]*?)\.reg \.b32', r'\1.reg .b16', output)"
    },
}


@pytest.mark.parametrize("kind", FAULTS)
def test_one_finding_with_a_reproducer(kind, llc, ptxas, tmp_path):
    tool = faulty(tmp_path, llc, on=HIT, **FAULTS[kind])
    timeout = ["--timeout=3"] if kind == "timeout" else []
    # In a context these two draw other complaints, which must not become other findings.
    in_contexts = kind in ("wrong-code", "bad-output")
    flags = [*(LLVM if in_contexts else STATIC), "--llc", tool, *timeout]
    process, result = campaign(tmp_path, "check", *flags)
    assert process.returncode == 1
    [finding] = result["findings"]
    assert (finding["kind"], finding["stage"], finding["status"]) == (kind, "llc", "new")
    assert (finding["subjects"], finding["case"]) == ([X2_TRANS], SIMPLEST)
    # No neighbour in the batch is lost or blamed.
    assert result["counts"]["failed"] == HITS + HITS_IN_CONTEXTS * in_contexts
    assert result["counts"]["unsupported"] == 0

    again = ["replay", finding["id"], "--out", tmp_path / "out", *timeout]
    assert difftest(*again, "--llc", tool).returncode == 1
    assert difftest(*again, "--llc", llc).returncode == 0
    assert set(lit(finding["repro"], f"--param=llc={llc}").values()) == {"PASS"}
    if kind != "timeout":
        assert set(lit(finding["repro"], f"--param=llc={tool}").values()) == {"FAIL"}


def test_a_missing_gate(llc, ptxas, tmp_path):
    tool = faulty(
        tmp_path,
        llc,
        on="stmatrix",
        before="argv = [word.replace('sm_89', 'sm_90') for word in argv]",
        after="output = output.replace('sm_90', 'sm_89')",
    )
    flags = ["--family=stmatrix", "--gpu-arch=89", "--ptx=78", "--from=llvm"]
    _, result = campaign(tmp_path, "check", *flags, "--llc", tool)
    [finding] = result["findings"]
    assert (finding["kind"], len(finding["subjects"])) == ("accepts-illegal", 6)
    assert "needs sm_90 or later (got sm_89)" in finding["summary"]


def test_two_faults_are_two_findings(llc, tmp_path):
    after = "output = output.replace('x2.trans', 'x2').replace('+128]', '+144]')"
    _, result = campaign(tmp_path, "check", *LLVM, "--llc", faulty(tmp_path, llc, after=after))
    assert sorted(len(finding["subjects"]) for finding in result["findings"]) == [1, 5]


def test_execute_alone_finds_wrong_code(llc, tmp_path):
    tool = faulty(tmp_path, llc, **FAULTS["wrong-code"])
    _, result = campaign(tmp_path, "check", *LLVM, "--llc", tool, "--oracle=execute")
    [finding] = result["findings"]
    assert "of shared memory is" in finding["summary"]


def test_what_ptxas_disputes_is_no_fault_and_no_pass(llc, ptxas, tmp_path):
    """If ptxas refuses the model's own instruction too, one of those two is in doubt."""
    tool = faulty(tmp_path, llc, on=HIT, **FAULTS["rejects-legal"])
    assembler = faulty(
        tmp_path, ptxas.path, before="source = source.replace('x2.trans', 'x2.oops')"
    )
    process, result = campaign(tmp_path, "check", *STATIC, "--llc", tool, "--ptxas", assembler)
    assert (process.returncode, result["findings"], result["counts"]["disputed"]) == (2, [], HITS)
    assert "ptxas refuses stmatrix" in process.stderr


def test_a_crash_of_ptxas(any_llvm, ptxas, tmp_path):
    assembler = faulty(tmp_path, ptxas.path, on=HIT, **FAULTS["crash"])
    _, result = campaign(tmp_path, "check", *STATIC, "--llvm", any_llvm, "--ptxas", assembler)
    [finding] = result["findings"]
    assert (finding["kind"], finding["stage"], finding["count"]) == ("crash", "assembler", HITS)


MLIR_FAULTS = {
    # Like the real tool, it gets through the parts of the file before the one that kills it.
    ("crash", "mlir"): {
        "on": "num_2_type_b16_trans",
        "before": r"source = re.split(r'llvm.func @\w*num_2_type_b16_trans', source)[0]",
        "after": FAULTS["crash"]["before"],
    },
    ("accepts-illegal", "mlir"): {"before": "source = source.replace('ptr<4>', 'ptr<3>')"},
    ("wrong-code", "mlir"): {"after": "output = output.replace('x2.trans', 'x2')"},
}


@pytest.mark.parametrize(("kind", "stage"), MLIR_FAULTS)
def test_faults_of_mlir_translate(kind, stage, llvm22, mlir_translate, tmp_path):
    tool = faulty(tmp_path, mlir_translate, **MLIR_FAULTS[kind, stage])
    flags = [*STMATRIX, "--from=mlir", "--llvm", llvm22]
    _, result = campaign(tmp_path, "check", *flags, "--mlir-translate", tool)
    [finding] = result["findings"]
    assert (finding["kind"], finding["stage"], finding["subjects"]) == (
        kind,
        stage,
        ["nvvm.stmatrix"],
    )
    params = [finding["repro"], f"--param=llvm={llvm22}"]
    assert set(lit(*params).values()) == {"PASS"}
    assert set(lit(*params, f"--param=mlir-translate={tool}").values()) == {"FAIL"}


def test_a_change_of_mlir_syntax_is_no_fault(llvm22, mlir_translate, tmp_path):
    tool = faulty(tmp_path, mlir_translate, before="source = source.replace('eltType', 'type')")
    flags = [*STMATRIX, "--from=mlir", "--llvm", llvm22, "--mlir-translate", tool]
    process, result = campaign(tmp_path, "check", *flags)
    assert (process.returncode, result["findings"]) == (2, [])
    assert "has its syntax changed?" in process.stderr


def test_fuzz_shrinks_what_only_it_can_reach(llc, tmp_path):
    tool = faulty(tmp_path, llc, after="output = output.replace('+-', '+')")
    flags = [*LLVM, "--llc", tool, "--oracle=text", "--examples=60", "--seed=1"]
    process, result = campaign(tmp_path, "fuzz", *flags)
    assert process.returncode == 1
    [finding] = result["findings"]
    assert finding["case"] == "stmatrix:shape=m8n8,num=1,type=b16@sm_90+ptx78/offset=-32"


@pytest.mark.skipif(not Path("/proc/self/task").exists(), reason="needs /proc")
@pytest.mark.parametrize("jobs", [1, 2])
@pytest.mark.parametrize("blow", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL])
def test_an_interrupt_leaves_no_process(blow, jobs, llc, tmp_path):
    marker = tmp_path / "hanging"
    tool = faulty(tmp_path, llc, before=f"open({str(marker)!r}, 'w'); time.sleep(600)")
    argv = [*DIFFTEST, "check", "--family=stmatrix", f"--llc={tool}", f"-j{jobs}", "--timeout=600"]
    heed = partial(signal.signal, signal.SIGINT, signal.SIG_DFL)  # A background job ignores it.
    with subprocess.Popen(
        argv, cwd=tmp_path, stderr=subprocess.PIPE, text=True, preexec_fn=heed
    ) as process:
        wait_for(marker.exists)
        children = descendants(process.pid)
        process.send_signal(blow)
        assert "Traceback" not in process.communicate()[1]
    assert process.returncode == (-blow if blow == signal.SIGKILL else 128 + blow)
    assert any(str(tool) in command for command in children.values())
    wait_for(lambda: not any(map(is_alive, children)))


@pytest.mark.skipif(not Path("/proc/self/task").exists(), reason="needs /proc")
def test_a_killed_worker_loses_no_case(any_llvm, tmp_path):
    flags = ["check", "--family=??matrix", "--from=llvm", f"--llvm={any_llvm}", "--oracle=verdict"]
    flags.append("--gpu-arch=90")
    argv = [*DIFFTEST, *flags, "-j2", "--json=-"]
    with subprocess.Popen(argv, cwd=tmp_path, stdout=subprocess.PIPE, text=True) as process:
        workers = wait_for(
            lambda: [pid for pid, line in descendants(process.pid).items() if "spawn_main" in line]
        )
        os.kill(workers[0], signal.SIGKILL)
        assert process.communicate()[0] == difftest(*flags, "-j1", "--json=-", cwd=tmp_path).stdout
