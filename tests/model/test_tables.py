"""Reading clang's tables of builtins, and diffs of them."""

import csv
import re

import pytest
from hypothesis import given
from hypothesis import strategies as st
from patches import diff
from support import ROOT

from difftest import Case, DifftestError
from difftest.backends.amdgpu.table import GfxListed, GfxTable
from difftest.tables.entries import Entry, is_same_gate
from difftest.tables.prototypes import parse_prototype

SHARED = ROOT.parent / "shared"
LERP = Entry("__builtin_amdgcn_lerp", "UiUiUiUi", "nc", "lerp-inst")
NOP = Entry("__builtin_amdgcn_s_nop", "vIs", "n")
TABLE = """\
// BUILTIN(__builtin_commented_out, "v", "n")
#if defined(BUILTIN) && !defined(TARGET_BUILTIN)
#  define TARGET_BUILTIN(ID, TYPE, ATTRS, FEATURE) \\
     BUILTIN(ID, TYPE, ATTRS)
#endif
/* BUILTIN(__builtin_also_not,
   "v", "n") */
TARGET_BUILTIN(__builtin_amdgcn_lerp, // wrapped
               "UiUi" "UiUi", "nc",
               "lerp-inst")
BUILTIN (__builtin_amdgcn_s_nop, "vIs", "n")
#undef BUILTIN
"""


def read(text):
    return list(GfxTable.parse(text, "t").entries)


def spell(entry):
    strings = ", ".join(f'"{text}"' for text in entry[1 : 4 if entry.features else 3])
    return f"{'TARGET_' * bool(entry.features)}BUILTIN({entry.name}, {strings})\n"


@pytest.mark.parametrize("end", ["\n", "\r\n"])
def test_comments_directives_and_wrapped_entries(end):
    assert read(TABLE.replace("\n", end)) == [LERP, NOP]


def test_a_diff_gives_what_it_adds_or_changes():
    moved = spell(Entry("__builtin_moved", "v", "n"))
    gone = spell(Entry("__builtin_gone", "v", "n"))
    added = Entry("__builtin_added", "ff", "nc")
    new = TABLE.replace("lerp-inst", "other") + moved + spell(added)
    patch = diff(moved + gone + TABLE, new)
    elsewhere = diff("", spell(Entry("__builtin_x86", "v", "n")), "BuiltinsX86.def")
    expected = [LERP._replace(features="other"), added]
    assert read(patch) == read(elsewhere + patch) == expected


def test_a_hunk_may_cut_an_entry_that_it_does_not_change():
    assert read(diff(TABLE, spell(NOP) + TABLE.replace("vIs", "vIi"), context=1)) == [
        NOP._replace(type="vIi")
    ]


def test_the_flattened_seed():
    seeds = list(SHARED.glob("seeds/004_*"))
    if not seeds:
        pytest.skip("the seed is not at hand")
    with (SHARED / "data/amdgpu-builtins.tsv").open() as file:
        rows = list(csv.DictReader(file, delimiter="\t"))
    changed = [row for row in rows if row["change_in_diff"].startswith(("added", "re-gated"))]
    expected = {tuple(row.values())[:4] for row in changed}
    assert set(read(seeds[0].read_text())) == expected


@pytest.mark.parametrize(
    ("line", "position", "message"),
    [
        ('BUILTIN(__builtin_x, "v")', 25, "a comma and a string"),
        ('BUILTIN(__builtin_x, "v", "n", "f")', 30, ") to end BUILTIN"),
        ('BUILTIN(__builtin_x, "v", "n"', 30, ") to end BUILTIN"),
        ('BUILTIN(__builtin_x, "v, n)', 22, "a string in double quotes"),
        ('BUILTIN(x, "v", "n")', 9, "a name that starts with __"),
        ('BUILTIN(__builtin_x, "fV2", "n")', 24, "a type in the type string"),
        ('BUILTIN(__builtin_x, "", "n")', 23, "a type in the type string"),
        ('BUILTIN(__builtin_x, "iv", "n")', 24, "a parameter that is not void"),
        ('TARGET_BUILTIN(__builtin_x, "v", "n", "a;b")', 40, "feature names"),
        ('TARGET_BULTIN(__builtin_x, "v", "n", "a")', 1, "BUILTIN or TARGET_BUILTIN"),
    ],
)
def test_a_malformed_entry_is_refused_with_its_position(line, position, message):
    text = f"{spell(NOP)}{line}\n"
    with pytest.raises(DifftestError, match=f"^t:2:{position}: expected {re.escape(message)}"):
        read(text)
    with pytest.raises(DifftestError, match=r"^t:5:"):
        read(diff(spell(NOP), text))


def test_type_strings():
    result, parameters, is_variadic = parse_prototype("V4UiWUiE2hIbfC*3V2Ss.")
    assert [GfxListed.scalar(x.type).opencl for x in parameters] == [
        "ulong",
        "half2",
        "bool",
        "local float *",
        "short2",
    ]
    assert [x.is_constant for x in parameters] == [False, False, True, False, False]
    result = GfxListed.scalar(result)
    assert (result.llvm, result.opencl, is_variadic) == ("<4 x i32>", "uint4", True)
    assert not parse_prototype("v.").is_callable


def test_gates_are_the_same_in_any_order():
    assert is_same_gate("a,b|c", "c|b,a")
    assert not is_same_gate("a,b|c", "a|b,c")
    assert not is_same_gate("a", "")


TYPES = st.from_regex(r"(V[248])?(Ui|i|f|h|s)(\*[013])?", fullmatch=True)
ENTRIES = st.builds(
    Entry,
    st.from_regex(r"__builtin_[a-z]{1,6}", fullmatch=True),
    st.lists(TYPES, min_size=1, max_size=3).map("".join),
    st.sampled_from(["n", "nc", ""]),
    st.sampled_from(["", "a-insts", "a,b|c"]),
)


@given(st.lists(ENTRIES, min_size=4, unique_by=lambda entry: entry.name), st.data())
def test_every_form_of_a_table_reads_alike(entries, data):
    kept = data.draw(st.sets(st.sampled_from(entries), max_size=len(entries) - 1))
    added = [entry for entry in entries if entry not in kept]
    comment = '// Not BUILTIN, "a" or (b)\n'
    new = comment.join(map(spell, entries))
    patch = diff(comment.join(spell(entry) for entry in entries if entry in kept), new)
    for text, expected in ((new, entries), (patch, added)):
        for end in ("\n", "\r\n", " "):
            assert read(text.replace("\n", end)) == expected
    for op in (op for entry in entries for op in GfxListed.of(entry)):
        assert Case.parse(f"{op}@gfx900/from=clang").op == op


PIECES = ["BUILTIN", "TARGET_", "(", ")", ",", '"', '"v"', "__builtin_a", "\n", "+", "-", " ", "/*"]
PIECES += ["//", "#", "\\", "@@ -1 +1 @@", "V9999", "*", "\r", "é", "\0", "I", "i"]


@given(st.data(), st.sampled_from([TABLE, diff("", TABLE), diff("", TABLE).replace("\n", " ")]))
def test_damage_gives_entries_or_one_clear_error(data, text):
    for _ in range(data.draw(st.integers(1, 4))):
        at, length = data.draw(st.integers(0, len(text))), data.draw(st.integers(0, 9))
        text = text[:at] + data.draw(st.sampled_from(PIECES)) + text[at + length :]
    try:
        outcome = read(text)
    except DifftestError as error:
        outcome = re.match(r"t(:\d+:\d+: expected | defines no | adds or changes no )", str(error))
    assert outcome
