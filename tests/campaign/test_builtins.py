"""`check --builtins` compares a table with the real clang."""

from pathlib import Path

import pytest
from patches import diff, td_diff
from support import campaign, llvm_tool, need, script, thorough

from difftest.backends.amdgpu.table import GfxTable
from difftest.backends.amdgpu.targets import GFX_TARGETS, GfxTarget
from difftest.engine.findings import Tally
from difftest.engine.scope import Scope
from difftest.engine.setup import Setup
from difftest.generate.comparison import check_table
from difftest.model.catalog import select_families
from difftest.model.route import Language
from difftest.model.sampling import Shard
from difftest.toolchain.discovery import find_toolchain

HEAD = "".join(f'def __builtin_old{i} : AMDGPUBuiltin<"void()">;\n' for i in range(5))
DOT = "unsigned int(unsigned int, unsigned int, unsigned int, _Constant bool)"
LERP = "unsigned int(unsigned int, unsigned int, unsigned int)"
IMAGE = "_ExtVector<4, float>(int, int, __amdgpu_texture_t, int, int)"


@pytest.fixture(scope="session")
def clang():
    return need(llvm_tool("clang"), "clang 22")


def record(name, prototype, gate):
    return f'def __builtin_amdgcn_{name}\n    : AMDGPUBuiltin<"{prototype}", [Const], "{gate}">;\n'


def adding(*records):
    return td_diff(HEAD, HEAD + "".join(records))


def check(directory, llvm, text, *flags):
    (path := directory / "my.patch").write_text(text)
    process, result = campaign(directory, "check", "--builtins", path, "--llvm", llvm, *flags)
    return process.returncode, result


def compared(llvm, text, targets=("gfx1030",)):
    """The tally of the comparison alone, without a sweep."""
    targets = [GfxTarget.parse(str(x)) for x in targets]
    scope = Scope(select_families(["amdgpu"]), targets, [Language.CLANG], GfxTable.parse(text, "t"))
    tally = Tally(Setup(find_toolchain(llvm)))
    check_table(tally, scope, Shard())
    return tally


def test_a_patch_that_clang_has_passes(llvm22, clang, tmp_path):
    patch = adding(record("udot4", DOT, "dot7-insts"), record("lerp", LERP, "lerp-inst"))
    status, result = check(tmp_path, llvm22, patch, "--gpu-arch=gfx906")
    assert (status, result["errors"], result["findings"]) == (0, {}, [])
    assert {"__builtin_amdgcn_lerp", "__builtin_amdgcn_udot4"} <= {*result["covered"]}


@pytest.mark.parametrize(
    ("patch", "error"),
    [
        (
            adding(record("new", LERP, "a"), record("lerp", LERP, "lerp-inst")),
            "has no __builtin_amdgcn_new;",
        ),
        (diff("", 'BUILTIN(__builtin_amdgcn_new, "v", "n")\n'), "has no __builtin_amdgcn_new;"),
        (adding(record("udot4", DOT, "dot8-insts")), "dot8-insts in the table, but dot7-insts in"),
        (
            diff("", 'BUILTIN(__builtin_amdgcn_lerp, "UiUiUiUi", "nc")\n'),
            "no feature in the table, but lerp-inst in",
        ),
    ],
    ids=["lacking", "lacking-def", "gate", "gate-def"],
)
def test_a_patch_that_clang_does_not_have_fails(patch, error, llvm22, clang, tmp_path):
    status, result = check(tmp_path, llvm22, patch, "--gpu-arch=gfx906", "--from=clang")
    assert (status, sum(error in x for x in result["errors"])) == (2, 1)


@pytest.mark.parametrize(
    ("text", "error"),
    [
        (record("new", LERP, ""), "has no __builtin_amdgcn_new;"),
        (record("global_load_tr_v2i32", "void()", ""), "has no __builtin_amdgcn_global_load_tr_v2"),
        (record("alignbit", LERP, "gfx12-insts"), "gfx12-insts in the table, but no feature in"),
        (adding(record("lerp", LERP, "")), "but the table shows no gate"),
        (adding(record("lerp", "void(...)", "lerp-inst")), "takes no call of"),
        (adding(record("image_load_1d_v4f32_i32", IMAGE, "image-insts")), "was never compiled"),
    ],
    ids=["lacking", "former-name", "ungated", "hidden-gate", "uncallable", "unfit-arguments"],
)
def test_what_differs_or_cannot_be_checked_is_an_error(text, error, llvm22, clang):
    assert [error in x for x in compared(llvm22, text).errors] == [True]


def test_a_change_that_the_patch_does_not_show_is_an_error(llvm22, clang):
    old = f'let Features = "a" in {{\n{HEAD}}}\n'
    new = old.replace('"a"', '"b"') + record("lerp", LERP, "lerp-inst")
    [error] = compared(llvm22, td_diff(old, new, context=0)).errors
    assert error.startswith("t:5:2: this changes builtins that the diff may not show")


def test_a_patch_needs_clang_unless_that_is_left_out(embedded, tmp_path):
    patch = adding(record("udot4", DOT, "dot7-insts"))
    status, result = check(tmp_path, embedded, patch, "--gpu-arch=gfx906")
    assert (status, ["needs clang" in x for x in result["errors"]]) == (2, [True])
    patch = adding(record("udot4", DOT, "dot7-insts"), record("lerp", LERP, "lerp-inst"))
    status, result = check(tmp_path, embedded, patch, "--gpu-arch=gfx906", "--from=llvm")
    assert (status, [*result["errors"]]) == (
        2,
        ["__builtin_amdgcn_lerp has no model, so it needs clang"],
    )


def test_a_modelled_builtin_without_a_verdict_is_an_error(llvm22, clang):
    [error] = compared(llvm22, adding(record("udot4", DOT, "dot7-insts"))).errors
    assert error.endswith("gave no case of __builtin_amdgcn_udot4 a verdict")


def faulty(directory, clang, change):
    """A build whose clang has `change` applied to its `argv` and `source`."""
    script(
        directory / "clang",
        f"""
        import os, subprocess, sys
        argv = sys.argv[1:]
        source = sys.stdin.read() if "-" in argv else ""
        {change}
        sys.exit(subprocess.run([{clang!r}, *argv], input=source.encode()).returncode)
        """,
    )
    llc = llvm_tool("llc")  # A link would lead to the real clang.
    script(directory / "llc", f"import os, sys; os.execv({llc!r}, sys.argv)")
    return str(directory)


@pytest.mark.parametrize(
    ("change", "error"),
    [
        (
            '"-E" in argv or argv.extend(["-target-feature", "-lerp-inst"] * ("gfx906" in argv))',
            "refuses __builtin_amdgcn_lerp on gfx906+wave64, where it has lerp-inst",
        ),
        (
            'source = source.replace("answer __has_builtin", "answer 0 ")',
            "takes __builtin_amdgcn_lerp on gfx906+wave64, where it lacks lerp-inst",
        ),
        ('"-fsyntax-only" in argv and os.abort()', "does not say which builtins it has (SIGABRT)"),
    ],
    ids=["refuses", "takes", "crashes"],
)
def test_a_clang_that_does_not_follow_its_own_gate(change, error, clang, tmp_path):
    tally = compared(faulty(tmp_path, clang, change), record("lerp", LERP, "lerp-inst"), ["gfx906"])
    assert [error in x for x in tally.errors] == [True]


@thorough
def test_a_gate_that_no_processor_passes(clang, tmp_path):
    change = 'argv.extend(["-target-feature", "-lerp-inst"] * ("-cc1" in argv))'
    patch = adding(record("lerp", LERP, "lerp-inst"))
    [error] = compared(faulty(tmp_path, clang, change), patch, GFX_TARGETS).errors
    assert error.endswith("gives no known processor")


@pytest.mark.parametrize("release", [19, 22])
@pytest.mark.parametrize(
    "targets", [["gfx942"], pytest.param(GFX_TARGETS, marks=thorough)], ids=len
)
def test_clang_agrees_with_its_own_table(targets, release):
    bin = Path(need(llvm_tool("clang", release), f"clang {release}")).parent
    path = bin.parent / "include/clang/Basic/BuiltinsAMDGPU.def"
    text = need(path.exists() and path, f"libclang-{release}-dev").read_text()
    tally = compared(str(bin), text, targets)
    assert not tally.errors
    # clang 22 gives extended-image-insts to no processor.
    assert [x for x in tally.gaps if "r600" not in x and "extended-image-insts" not in x] == []
