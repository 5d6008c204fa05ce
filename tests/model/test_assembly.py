import pytest

from difftest.backends.nvptx.assembly import Location, parse_body, split_module, target_named_in
from difftest.model.code import UnreadableError

TEXT = """// Generated
.version 8.6
.target sm_100a
.extern .func g();
\t// .globl f
.visible .func f(
\t.param .b64 f_param_0
)    // @f
{
\t.reg .b32 %r<3>;
// %bb.0:
\t@!%p1 wmma.store.d.shared::cta.f32 \t[%rd2+-16],{%r1, %r2},
\t\t0x10;
\tret;
}
"""


def test_a_module_splits_into_preamble_and_functions():
    preamble, _ = split_module(TEXT)
    assert preamble == ".version 8.6\n.target sm_100a\n.extern .func g();"
    assert target_named_in(preamble) == "sm_100a+ptx86"


def test_statements():
    store, ret = parse_body(split_module(TEXT)[1]["f"])
    assert store.guard == "!%p1"
    assert store.mnemonic == "wmma.store.d.shared.f32"
    assert store.operands == (Location("%rd2", -16), ("%r1", "%r2"), 16)
    assert ret.opcode == "ret"


@pytest.mark.parametrize("body", ["7 up;", "ld.b32 %r1, [%rd1+%rd2];"])
def test_what_it_cannot_read_is_not_guessed(body):
    with pytest.raises(UnreadableError):
        parse_body(f"{{ {body} }}")
