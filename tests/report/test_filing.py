"""From a finding to something that can be filed: its pass, its reproducer and its report."""

import re
import shutil

import pytest
from markdown_it import MarkdownIt
from nights import finding, invoke, result, stored
from support import difftest, faulty, lit, llvm_tool, run, shard_flag

from difftest.known import fault_named, known_faults, reproducer_of
from difftest.model.case import Case
from difftest.render.testfile import config
from difftest.report import terminal
from difftest.report.issue import Issue
from difftest.report.markdown import markdown
from difftest.report.markup import as_prose
from difftest.toolchain.build import revision_of


@pytest.mark.parametrize(
    ("name", "first_pass", "words"),
    [
        ("mma-not-convergent", "simplifycfg", "All lanes should run"),
        ("amdgpu-bf16-addend-sign-extended", "si-fold-operands", "The assembler refuses this"),
        ("masked-load-passthru-dropped", "instruction selection", "should be 0x0. See [LangRef]"),
        ("mma-xor-refused-on-sm75", "instruction selection", "LLVM ERROR: Cannot select"),
        ("mma-bf16-on-sm75", "instruction selection", "requires .target sm_80"),
        ("mlir-mma-satfinite-crash", None, "in llvm::Intrinsic::"),
    ],
)
def test_a_report_has_the_pass_and_a_command_that_works(
    name, first_pass, words, llvm22, ptxas, tmp_path
):
    fault = fault_named(name)
    (tmp_path / "b.toml").write_text(f"format = 1\n[finding.{name}]\ncase = '{fault.case}'\n")
    flags = [f"--family={fault.case.family}", f"--gpu-arch={fault.case.target.arch}", "-j1"]
    flags += [shard_flag(fault.case.op, 500), "--baseline", tmp_path / "b.toml"]
    invoke("check", *flags, "--llvm", llvm22, "--out", tmp_path)
    [found] = (x for x in stored(tmp_path)["findings"] if x["id"] == name)
    assert found["pass"] == first_pass

    invoke("report", tmp_path, "--markdown", tmp_path / "issues")
    text = (tmp_path / f"issues/{name}.md").read_text()
    assert words in text
    assert re.search(r"(?m)^# (\[\w+\])+ (.*)", text)[2].replace("`", "") == fault.title
    assert f"Upstream: {fault.upstream or 'no report found'}" in text
    source, command, *outputs = (x.content for x in MarkdownIt().parse(text) if x.type == "fence")
    (tmp_path / f"issues/{name}{fault.suffix}").write_text(source)
    process = run("sh", "-c", f"PATH={llvm22}:$PATH; {command}", cwd=tmp_path / "issues")
    printed = process.stdout + process.stderr
    assert outputs[-(process.returncode != 0)].split()[0] in printed


def test_every_record_has_a_short_title_and_a_real_link():
    for fault in known_faults():
        assert 10 < len(fault.title) <= 72, fault.name
        assert re.fullmatch(
            r"|https://github.com/llvm/llvm-project/(pull|issues)/\d+", fault.upstream
        )


def test_a_new_finding_gets_a_title_of_its_own():
    found = finding(kind="wrong-code", summary="d1 of lane 0 is 0x1, not 0x0", pass_="machine-cse")
    found.subjects = [Case.parse(found.case).op.intrinsic(22).name]
    title = markdown(Issue.of(found, result(found))).split("\n")[2]
    assert title == f"# [NVPTX] Miscompile of `{found.subjects[0]}` in machine-cse"


def test_code_in_a_message_is_not_quoted_twice():
    assert as_prose("`v_add v0, v1` lacks .rn, as frem(a, b) does.") == (
        "`v_add v0, v1` lacks `.rn`, as `frem(a, b)` does."
    )


def test_new_wrong_code_comes_first_and_known_faults_take_a_line():
    kinds = {"a": "accepts-illegal", "b": "crash", "c": "wrong-code"}
    known = [finding(f"k{id}", kind=kind, status="known") for id, kind in kinds.items()]
    night = result(*known, *(finding(id, kind=kind) for id, kind in kinds.items()))
    heads = re.findall(r"(?m)^[A-Z]{3,} (\w+)", terminal.summary(night, verbose=True))
    assert heads == ["c", "b", "a", "kc", "kb", "ka"]
    clean = result(*known, gaps={f"reason {n}": n for n in range(40)})
    assert len(terminal.summary(clean).splitlines()) == 3


def test_the_revision_comes_from_the_build(tmp_path):
    (header := tmp_path / "include/llvm/Support/VCSRevision.h").parent.mkdir(parents=True)
    header.write_text('#define LLVM_REVISION R"(0123abcdef)"\n#undef LLVM_REPOSITORY\n')
    assert revision_of(str(tmp_path / "bin/llc")) == "0123abcdef"


def test_reproducers_of_ordinary_ir_fail_until_the_fault_is_fixed(llvm19, llvm22, ptxas, tmp_path):
    """One of wrong code, one of the machine verifier's, and one of ptxas's."""
    names = ["nvptx-byte-pair-parameter-overrun", "nvptx-proxy-erasure-keeps-kill"]
    names.append("nvptx-bfloat-ftz-on-arithmetic")
    (tmp_path / "lit.cfg.py").write_text(config(22))
    for name in names:
        shutil.copy(reproducer_of(fault_named(name)), tmp_path)
    assert [*lit(tmp_path, f"--param=llvm={llvm19}").values()] == ["FAIL"] * 3
    assert [*lit(tmp_path, f"--param=llvm={llvm22}").values()] == ["PASS"] * 3


def test_a_reproducer_fails_on_other_wrong_code_too(llvm22, tmp_path):
    """It states the right result, and does not pin the wrong text."""
    (tmp_path / "lit.cfg.py").write_text(config(22))
    text = reproducer_of(fault_named("nvptx-frem-is-inexact")).read_text()
    (tmp_path / "a.ll").write_text(text.replace("< %s", "-O0 < %s"))
    assert "expected: -0.0" in text
    assert lit(tmp_path, f"--param=llvm={llvm22}") == {"a.ll": "FAIL"}


def test_the_statuses_of_a_bisection(llvm19, llvm22, tmp_path):
    def status(*argv):
        return invoke("replay", "nvptx-proxy-erasure-keeps-kill", "--bisect", *argv).status

    crashing = faulty(tmp_path, llvm_tool("llc"), before="os.abort()", mark="define")
    assert [status("--llvm", x) for x in (llvm19, llvm22, tmp_path / "none")] == [1, 0, 125]
    assert [status("--llvm", x, "--for-fix") for x in (llvm19, llvm22)] == [0, 1]
    assert status("--llc", crashing) == 125
    assert difftest("replay", "no-such-finding", "--bisect", cwd=tmp_path).returncode == 128
