"""`diff` between real builds, and between a build and a patched one."""

import json

import pytest
from support import difftest, faulty, llvm_tool


def diff(directory, *argv):
    process = difftest("diff", *argv, "-j1", "--out", directory / "out", "--json", "-")
    assert process.stdout, process.stderr
    return process, json.loads(process.stdout)


def ids(findings):
    return [finding["id"] for finding in findings]


@pytest.fixture
def patched(tmp_path):
    """A build with no libLLVM, so it is asked about the intrinsics of the other."""

    def build(after):
        (home := tmp_path / "build/bin").mkdir(parents=True)
        faulty(home, llvm_tool("llc"), after=after).rename(home / "llc")
        return home

    return build


def test_a_patch_that_breaks_an_instruction(llvm22, ptxas, patched, tmp_path):
    build = patched("output = output.replace('membar.gl;', 'membar.<b>`x;')")
    argv = ["--intrinsic", "membar.*", "--gpu-arch", "100a", "--ptx", "90"]
    process, result = diff(tmp_path, llvm22, build, *argv, "--markdown", tmp_path / "pr.md")
    assert process.returncode == 1
    [fault] = result["introduced"]
    assert fault["subjects"] == ["llvm.nvvm.membar.gl"]
    assert (tmp_path / "out/new" / f"{fault['id']}.ll").is_file()
    [change] = result["instructions"]
    assert (change["what"], change["intrinsics"]) == (".gl becomes .<b>`x", fault["subjects"])
    assert "new: `` membar.<b>`x ``" in (tmp_path / "pr.md").read_text()

    process, back = diff(tmp_path, build, llvm22, *argv)
    assert (process.returncode, ids(back["fixed"]), back["introduced"]) == (0, [fault["id"]], [])


def test_an_upgrade(llvm19, llvm22, ptxas, tmp_path):
    names = ["elect.sync", "bitcast.f2i", "membar.gl", "ldmatrix.*.m8n8.x1.b16"]
    globs = [f"--intrinsic={name}" for name in names]
    process, result = diff(tmp_path, llvm19, llvm22, *globs, "--gpu-arch", "90", "--ptx", "80")
    assert (result["added"], result["removed"]) == (
        ["llvm.nvvm.elect.sync"],
        ["llvm.nvvm.bitcast.f2i"],
    )
    assert ids(result["fixed"]) == ["ldmatrix-duplicated"]
    assert [change["what"] for change in result["declarations"]] == ["now convergent"]
    assert process.returncode == 0


def test_a_family_is_compared_by_its_model(llvm22, ptxas, patched, tmp_path):
    """The assembler takes an address that is off, so only the model can tell."""
    build = patched(r"output = re.sub(r'(discard\S+\s+\[%\w+)\]', r'\1+128]', output)")
    argv = ["--family", "discard", "--gpu-arch", "100a", "--ptx", "90"]
    process, result = diff(tmp_path, llvm22, build, *argv)
    assert {(x["family"], x["kind"]) for x in result["introduced"]} == {("discard", "wrong-code")}
    assert [change["what"] for change in result["instructions"]] == ["the operands differ"]
    assert process.returncode == 1


def test_swapped_coordinates_are_a_change(llvm22, ptxas, patched, tmp_path):
    build = patched(r"output = re.sub(r'\{(%r\d+), (%r\d+)\}\]', r'{\2, \1}]', output)")
    argv = ["--intrinsic", "suld.[12]d.i32.trap", "--gpu-arch", "100a", "--ptx", "90"]
    process, result = diff(tmp_path, llvm22, build, *argv, "--fail-on-change")
    [change] = result["instructions"]
    assert change["what"] == "the arguments change places"
    assert change["new"] == "suld.b.2d.b32.trap {_}, [arg0, {arg2, arg1}]"
    assert (process.returncode, change["intrinsics"]) == (1, ["llvm.nvvm.suld.2d.i32.trap"])


def test_two_reports_cannot_share_stdout(tmp_path):
    process = difftest("diff", "old", "new", "--json", "-", "--markdown", "-", cwd=tmp_path)
    assert (process.returncode, "both name -" in process.stderr) == (2, True)
