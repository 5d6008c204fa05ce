"""Reading `BuiltinsAMDGPU.td`, and diffs of it."""

import json
import os
import re
import shutil

import pytest
from hypothesis import given
from hypothesis import strategies as st
from patches import td_diff
from support import llvm_tool, need, run

from difftest import DifftestError
from difftest.backends.amdgpu.table import GfxTable
from difftest.tables.declarators import type_string

PATH = "clang/include/clang/Basic/BuiltinsAMDGPU.td"
TABLE = """\
// def __builtin_commented_out : AMDGPUBuiltin<"void()">;
class Attribute;
def Const : Attribute;
class Below<int limit> : Attribute;
class AMDGPUBuiltin<string type, list<Attribute> marks = [], string gate = ""> {
  string Prototype = type;
  list<Attribute> Attributes = !listconcat([], marks);
  string Features = gate;
  list<string> ArgNames = [];
}
class Wide<string type> : AMDGPUBuiltin<type, [Const], "wide">;
defvar Both = "a,b";

def __builtin_plain : AMDGPUBuiltin<"void()">;
/* def __builtin_also_not
     : AMDGPUBuiltin<"void()">; */
def __builtin_wrapped
    : AMDGPUBuiltin<"float(float, "
                    "_Constant int)",
                    [Const, Below<4>],
                    "a|b"> {
  let ArgNames = ["x",
                  "y"];
}
def __builtin_derived : Wide<"int(int)">;
def __builtin_variable : AMDGPUBuiltin<"int()", [], Both>;
def __builtin_named : AMDGPUBuiltin<"int()", gate = "named">;

let ArgNames = ["x"] in {
def __builtin_first : AMDGPUBuiltin<"short(short)", [], "one">;
def __builtin_second : AMDGPUBuiltin<"short(short)", [], "two">;
def __builtin_third : AMDGPUBuiltin<"short(short)", [], "three">;
def __builtin_fourth : AMDGPUBuiltin<"short(short)", [], "four">;
def __builtin_fifth : AMDGPUBuiltin<"short(short)", [], "five">;
}

let Features = "block" in {
  def __builtin_inside : AMDGPUBuiltin<"double()">;
  let Features = "inner" in
    def __builtin_nested : AMDGPUBuiltin<"double()">;
  def __builtin_own : AMDGPUBuiltin<"double()"> {
    let Features = "body";
  }
  def __builtin_after : AMDGPUBuiltin<"double()">;
}
def __builtin_last : AMDGPUBuiltin<"bool()">;
"""


def read(text):
    """Each builtin's type and gate, by its short name."""
    entries = GfxTable.parse(text, "t").entries
    return {x.name.removeprefix("__builtin_"): (x.type, x.features) for x in entries}


def test_records_have_the_fields_that_tablegen_gives_them():
    tblgen = need(llvm_tool("llvm-tblgen"), "llvm-tblgen 22")
    records = json.loads(run(tblgen, "--dump-json", input=TABLE).stdout)
    expected = {
        name.removeprefix("__builtin_"): (type_string(x["Prototype"]), x["Features"])
        for name, x in records.items()
        if name.startswith("__builtin_")
    }
    assert len(expected) == TABLE.count("def __builtin_") - 2
    assert read(TABLE) == expected


@pytest.mark.parametrize(
    ("prototype", "expected"),
    [
        ("unsigned int(unsigned int, _Constant bool)", "UiUiIb"),
        ("void address_space<4> *()", "v*4"),
        ("void(void const address_space<1> *, _Constant unsigned short)", "vvC*1IUs"),
        ("_ExtVector<2, _Float16>(_Vector<4, unsigned int> address_space<3> *)", "E2xV4Ui*3"),
        ("uint64_t(int32_t volatile *, __bf16, __fp16)", "WUiZiD*yh"),
        ("void(unsigned int, char const *, ...)", "vUicC*."),
        ("__amdgpu_buffer_rsrc_t(__amdgpu_texture_t, long int)", "QbQtLi"),
    ],
)
def test_prototypes(prototype, expected):
    assert type_string(prototype) == expected


@pytest.mark.parametrize(
    ("old", "new", "expected"),
    [
        ('"a|b"', '"c"', {"wrapped": ("ffIi", "c")}),
        ("_Constant int", "int", {"wrapped": ("ffi", "a|b")}),
        ('"five"', '"six"', {"fifth": ("ss", "six")}),
        ('"body"', '"other"', {"own": ("d", "other")}),
        # The hunk lacks the head of the block, so the gate is unknown.
        (', [], "five"', "", {"fifth": ("ss", None)}),
        ("__builtin_after", "__builtin_later", {"later": ("d", None)}),
    ],
)
@pytest.mark.parametrize("command", ["diff HEAD~", "show", "format-patch -1 --stdout"])
def test_what_git_writes(command, old, new, expected, tmp_path):
    """Its hunks start inside records and blocks, and other files have builtins too."""
    environment = {"PATH": os.environ["PATH"], "HOME": str(tmp_path)}
    git = [need(shutil.which("git"), "git"), "-c", "user.name=A", "-c", "user.email=a@a.invalid"]
    message = 'Add one\n\n+def __builtin_quoted : AMDGPUBuiltin<"void()">;'
    (tmp_path / PATH).parent.mkdir(parents=True)
    for text in (TABLE, TABLE.replace(old, new)):
        (tmp_path / PATH).write_text(text)
        for other in (PATH.replace("AMDGPU", "X86"), PATH.replace(".td", "Docs.td"), "test.cl"):
            (tmp_path / other).write_text(f'def __builtin_x{hash(text):x} : X<"void()">;\n')
        for words in (["init"], ["add", "."], ["commit", "-m", message]):
            run(*git, *words, cwd=tmp_path, env=environment, check=True)
    assert read(run(*git, *command.split(), cwd=tmp_path, env=environment).stdout) == expected


@pytest.mark.parametrize("text", [TABLE, td_diff(TABLE, TABLE.replace("two", "2"))], ids=len)
def test_a_file_that_was_saved_on_windows(text, tmp_path):
    (path := tmp_path / "saved").write_text(text, encoding="utf-8-sig", newline="\r\n")
    assert GfxTable.read(path) == GfxTable.parse(text, "t")


def test_a_later_patch_of_a_series_overrides_an_earlier():
    added = 'def __builtin_a : AMDGPUBuiltin<"int()", [], "a">;\n'
    first = TABLE + added + added.replace("_a", "_b")
    second = TABLE + added.replace('"a"', '"c"')
    assert read(td_diff(TABLE, first) + td_diff(first, second)) == {"a": ("i", "c")}


@pytest.mark.parametrize("gate", ['"block"', '"wide"', '"a,b"'])
def test_a_diff_may_not_show_what_a_block_a_class_or_a_variable_gates(gate):
    with pytest.raises(DifftestError, match=r"^t:\d+:\d+: this changes .* the whole table"):
        read(td_diff(TABLE, TABLE.replace(gate, '"new"'), context=0))


def test_a_diff_that_shows_all_of_a_block_gives_its_builtins():
    patch = td_diff(TABLE, TABLE.replace('"block"', '"new"'), context=9)
    assert read(patch) == {"inside": ("d", "new"), "after": ("d", "new")}
    assert not GfxTable.parse(patch, "t").unseen


EDITS = [
    *((f'"{gate}"', '"new"') for gate in re.findall(r'"([a-z|,]{3,})"[>; ]', TABLE)),
    ("_Constant int", "int"),
    ('"bool()"', '"int()"'),
    ("__builtin_inside", "__builtin_renamed"),
    ('    let Features = "body";\n', ""),
    ('  let Features = "inner" in\n', ""),
    ('"y"];\n', '"y"];\n  let Features = "late";\n'),
    ("}\ndef __builtin_last", "def __builtin_moved_in"),
    (
        '  def __builtin_after : AMDGPUBuiltin<"double()">;\n}',
        '}\ndef __builtin_after : AMDGPUBuiltin<"double()">;',
    ),
]
WHOLE = TABLE.count("\n")
CONTEXTS = st.integers(0, 12) | st.just(WHOLE)


@given(st.lists(st.sampled_from(EDITS), min_size=1, max_size=3, unique=True), CONTEXTS)
def test_a_diff_hides_no_change(edits, context):
    """What differs between the two files is read rightly from the diff, or else the run fails."""
    new = TABLE
    for edit in edits:
        new = new.replace(*edit)
    new += "}\n" * (new.count("{") - new.count("}"))
    before, after, patch = read(TABLE), read(new), td_diff(TABLE, new, context)
    try:
        found, unseen = read(patch), GfxTable.parse(patch, "t").unseen
    except DifftestError:
        assert context < WHOLE
        return
    for name, (type, gate) in found.items():
        assert (type, gate) in (after[name], (after[name][0], None)) or unseen
    assert unseen or {name for name in after if after[name] != before.get(name)} <= found.keys()


@pytest.mark.parametrize(
    ("line", "column", "message"),
    [
        ('def __builtin_x : AMDGPUBuiltin<"void(flot)">;', 39, "a type in the prototype"),
        ('def __builtin_x : AMDGPUBuiltin<"void(int">;', 42, "a comma or ) in the prototype"),
        ('def __builtin_x : AMDGPUBuiltin<"void()", "a">;', 43, "a list of attributes"),
        ('def __builtin_x : AMDGPUBuiltin<"void()", [], "a;b">;', 48, "feature names"),
        ('def __builtin_x : AMDGPUBuiltin<"void()" [Const]>;', 42, "a comma or >"),
        ("def __builtin_x : AMDGPUBuiltin;", 19, "an argument for"),
        ('def builtin_x : AMDGPUBuiltin<"void()">;', 5, "a name that starts with __"),
        ('foreach n = [1] in def __builtin_x#n : AMDGPUBuiltin<"void()">;', 1, "def, class or let"),
        (f"def __builtin_x : AMDGPUBuiltin<{'[' * 999}", 83, "at most 50 levels of brackets"),
        ("let X = 1 in " * 999, 651, "at most 50 levels of let"),
    ],
    ids=lambda x: str(x)[:60],
)
def test_a_malformed_record_is_refused_with_its_position(line, column, message):
    sound = 'def __builtin_sound : AMDGPUBuiltin<"void()">;\n'
    with pytest.raises(DifftestError, match=f"^t:2:{column}: expected {re.escape(message)}"):
        read(f"{sound}{line}\n")
    with pytest.raises(DifftestError, match=f"^t:5:{column + 1}: expected {re.escape(message)}"):
        read(td_diff(sound, f"{sound}{line}\n"))


PIECES = [*'{}[]<>()";:,=#!\n\r\0é+- ', "def ", "let ", " in ", "class ", "/*", "[{", "@@ -1 +1 @@"]


@given(
    st.data(),
    st.sampled_from([TABLE, td_diff("", TABLE), td_diff(TABLE, TABLE.replace("()", "(int)"))]),
)
def test_damage_gives_entries_or_one_clear_error(data, text):
    for _ in range(data.draw(st.integers(1, 4))):
        at, length = data.draw(st.integers(0, len(text))), data.draw(st.integers(0, 9))
        text = text[:at] + data.draw(st.sampled_from(PIECES)) + text[at + length :]
    try:
        outcome = read(text)
    except DifftestError as error:
        outcome = re.match(r"t(:\d+:\d+: | defines no | adds or changes no )", str(error))
    assert outcome
