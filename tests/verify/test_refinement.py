"""What a compiler may make of a function, and what it may not. Both sides are IR."""

import pytest

from difftest import Target
from difftest.ir.module import Module
from difftest.ir.trial import Subject
from difftest.validation.commands import Command
from difftest.validation.judge import Differs, Passed, judge
from difftest.validation.verification import verifier_for

INTS, FLOATS = "i32 @f(i32 %a, i32 %b)", "float @f(float %a, float %b, float %c)"
BOOLS, MEMORY = "i1 @f(i1 %a, i1 %b)", "i32 @f(ptr %p, ptr %q)"

ONE_WAY = {
    "a flag is dropped": (INTS, "%r = add nsw i32 %a, %b", "%r = add i32 %a, %b"),
    "exact": (INTS, "%r = sdiv exact i32 %a, 4", "%r = ashr i32 %a, 2"),
    "disjoint": (INTS, "%r = or disjoint i32 %a, %b", "%r = xor i32 %a, %b"),
    "a wide shift": (INTS, "%r = shl i32 %a, %b", "%n = and i32 %b, 31; %r = shl i32 %a, %n"),
    "freeze": (INTS, "%r = add i32 %a, 0", "%r = freeze i32 %a"),
    "undef": (INTS, "%r = or i32 %a, undef", "%r = or i32 %a, -1"),
    "select stops poison": (BOOLS, "%r = and i1 %a, %b", "%r = select i1 %a, i1 %b, i1 false"),
    "a division traps": (INTS, "%d = sdiv i32 %a, %b; %r = add i32 %a, 0", "%r = add i32 %a, 0"),
    "ctlz of zero": (
        INTS,
        "%r = call i32 @llvm.ctlz.i32(i32 %a, i1 true)",
        "%r = call i32 @llvm.ctlz.i32(i32 %a, i1 false)",
    ),
    "the range of a call": (
        INTS,
        "%r = call i32 @llvm.ctpop.i32(i32 %a), !range !{i32 0, i32 8}",
        "%r = call i32 @llvm.ctpop.i32(i32 %a)",
    ),
    "nsz": (FLOATS, "%r = fadd nsz float %a, 0.0", "%r = fadd float %a, -0.0"),
    "nnan": (FLOATS, "%r = fsub nnan float %a, %b", "%r = fsub float %a, %b"),
    "a NaN's sign": (FLOATS, "%r = fsub float -0.0, %a", "%r = fneg float %a"),
    "alignment": (MEMORY, "%r = load i32, ptr %p, align 16", "%r = load i32, ptr %p, align 4"),
}
"""The second refines the first, and the first does not refine the second."""

FMA = "%r = call float @llvm.fma.f32(float %a, float %b, float %c)"
ONLY_WITH_A_FLAG = {
    "contract": ("%m = fmul {0} float %a, %b; %r = fadd {0} float %m, %c", FMA),
    "arcp": ("%r = fdiv {0} float %a, %b", "%i = fdiv float 1.0, %b; %r = fmul float %a, %i"),
    "reassoc": (
        "%s = fadd {0} float %a, %b; %r = fadd {0} float %s, %c",
        "%s = fadd float %b, %c; %r = fadd float %a, %s",
    ),
    "nsz": ("%r = fadd {0} float %a, 0.0", "%r = fmul float %a, 1.0"),
}
NEVER = {
    "one input in billions": (
        INTS,
        "%c = icmp ult i32 %a, 1234567; %r = zext i1 %c to i32",
        "%c = icmp ule i32 %a, 1234567; %r = zext i1 %c to i32",
    ),
    "a store moves past a load": (
        MEMORY,
        "store i32 1, ptr %p; %r = load i32, ptr %q",
        "%r = load i32, ptr %q; store i32 1, ptr %p",
    ),
    "a store is widened": (
        MEMORY,
        "store i8 1, ptr %p, align 4; %r = add i32 0, 0",
        "store i32 1, ptr %p; %r = add i32 0, 0",
    ),
    "memmove becomes memcpy": (
        MEMORY,
        "call void @llvm.memmove.p0.p0.i32(ptr %p, ptr %q, i32 9, i1 false); %r = add i32 0, 0",
        "call void @llvm.memcpy.p0.p0.i32(ptr %p, ptr %q, i32 9, i1 false); %r = add i32 0, 0",
    ),
    "a counter of eight bits wraps": (
        INTS,
        "br label %l; l:; %i = phi i32 [0, %0], [%r, %l]; %r = add i32 %i, 1"
        "; %c = icmp ult i32 %r, %a; br i1 %c, label %l, label %e; e:",
        "br label %l; l:; %i = phi i32 [0, %0], [%j, %l]; %j = add i32 %i, 1; %r = and i32 %j, 255"
        "; %c = icmp ult i32 %j, %a; br i1 %c, label %l, label %e; e:",
    ),
}


@pytest.fixture(scope="module")
def refines(any_llvm):
    tools, target = verifier_for(any_llvm, None).tools, Target.parse("sm_90")

    def module(head, body):
        lines = [f"define {head} {{", *body.split("; "), f"ret {head.split()[0]} %r", "}"]
        printed = tools.print("\n".join(lines), Command.for_target(target))
        assert printed.status == 0, printed.stderr
        return Module(printed.stdout)

    def refines(head, source, output):
        subject = Subject(module(head, source), "@f", target, 22, {}, is_optimized=True)
        verdict = judge(subject, module(head, output))
        assert isinstance(verdict, Passed | Differs), verdict
        return isinstance(verdict, Passed)

    return refines


@pytest.mark.parametrize("name", ONE_WAY)
def test_refinement_has_a_direction(refines, name):
    head, loose, strict = ONE_WAY[name]
    assert (refines(head, loose, strict), refines(head, strict, loose)) == (True, False)


@pytest.mark.parametrize("flag", ONLY_WITH_A_FLAG)
def test_a_fast_math_flag_allows_what_it_says(refines, flag):
    source, output = ONLY_WITH_A_FLAG[flag]
    assert [refines(FLOATS, source.format(x), output) for x in (flag, "")] == [True, False]


@pytest.mark.parametrize("name", NEVER)
def test_a_wrong_rewrite_is_seen(refines, name):
    head, source, output = NEVER[name]
    assert (refines(head, source, source), refines(head, source, output)) == (True, False)


@pytest.mark.parametrize(("mode", "is_right"), [("ieee", False), ("preserve-sign", True)])
def test_a_pass_may_count_on_flushed_operands(refines, mode, is_right):
    head = f'i1 @f(float %a) "denormal-fp-math"="ieee,{mode}"'
    is_tiny = "%r = call i1 @llvm.is.fpclass.f32(float %a, i32 240)"
    assert refines(head, is_tiny, "%r = fcmp oeq float %a, 0.0") == is_right


@pytest.mark.parametrize(("last", "is_right"), [("fadd", True), ("fsub", False)])
def test_fast_math_allows_algebra_and_no_more(refines, last, is_right):
    source = "%x = fmul float %a, %c; %y = fmul float %b, %c; %r = fadd fast float %x, %y"
    output = f"%s = {last} fast float %a, %b; %r = fmul fast float %s, %c"
    assert refines(FLOATS, source, output) == is_right


def test_a_fixed_point_product_of_poison_may_overflow(refines):
    head = "i8 @f(i8 %a, i8 %b)"
    product = "%r = call i8 @llvm.smul.fix.i8(i8 %x, i8 %b, i32 0)"
    source = f"%c = icmp slt i8 %a, 0; %x = select i1 %c, i8 poison, i8 0; {product}"
    assert refines(head, source, f"%x = and i8 %a, -128; {product}")
    assert not refines(head, source, f"%x = and i8 %a, 1; {product}")
