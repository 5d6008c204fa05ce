"""What an ISA has one instruction for, and what a back end must expand.

`formulas.py` has the notation. A name that is an instruction of either ISA says where the idiom
comes from, and not that it must be selected.
"""

from typing import NamedTuple

from difftest.ir.types import I8, I32, I64
from difftest.programs.palette import BFLOAT, DOUBLE, FLOAT, HALF, I16, Numeric


class Idiom(NamedTuple):
    formula: str
    types: tuple[Numeric, ...]
    """Those that it is most often tried on."""


IDIOMS: dict[str, Idiom] = {}


def _idioms(*types: Numeric, **formulas: str) -> None:
    IDIOMS.update({name: Idiom(formula, types) for name, formula in formulas.items()})


INTEGER_OPERANDS = (
    "any(zext(N(x)), sext(N(x)), cast(W(x)), x & K, x | K, x & ones(S), x >> S, x << S, -x, ~x,"
    " x + K, byte(x), word(x), short(x), cast(c), cast(test(x, K)), K if c else L, x if c else K,"
    " min(x, K), max(x, K), cast(F(x)), cast(bitcast(f32(x), i32)), cast(W(x) >> bits(T)))"
)
FLOAT_OPERANDS = (
    "any(-x, fabs(x), -fabs(x), cast(N(x)), cast(W(x)), cast(J(x)), canonicalize(x), x + y, x * y,"
    " x * K, K if c else L, x if c else K, bitcast(I(x)), cast(part(i32(x), f16)), cast(c),"
    " cast(cast(i32(x) >> any(0, 8, 16, 24), i8)))"
)
CONDITIONS = "any(test(J(x), J(y)), test(J(x), any(0, 0, -1, 1)), test(F(x), F(y)), cast(J(x), i1))"
"""Operands of which the compiler knows something."""

_idioms(
    *(I32, I32, I32, I16, I64),
    logic3="logic(logic(x, y), z)",
    logic4="logic(logic(t := logic(x, y), any(x, y, z)), any(t, z, logic(z, any(x, y, t))))",
    logic5="logic(logic(t := logic(logic(x, y), z), any(x, y, z)), any(t, logic(t, any(x, y, z))))",
    logic_of_constants="logic(logic(x, K), any(L, logic(y, L), logic(x, L)))",
    bfi="any((x & y) | (~x & z), z ^ (x & (y ^ z)), (x & K) | (y & ~K), (x & y) | (z & (x | y)))",
    bfe="any((x >> S) & ones(R), (x << S) >> R, (x & ones(R) << S) >> S, (x & K) >> S)",
    bfe_variable="any((x >> y) & ((1 << z) - 1), (x >> y) & ones(S), x & ((1 << y) - 1),"
    " (x << (t := bits(T) - y)) >> t, x & lshr(-1, bits(T) - y), x & ~(-1 << y))",
    bfe_extended="any(cast(cast(x >> S, N)), cast(N(x) >> S), cast(N(x) << S), cast(W(x) >> S))",
    bfm="any(((1 << x) - 1) << y, (x & ~(ones(S) << R)) | (y & ones(S)) << R)",
    bit="any(x | 1 << y, x & ~(1 << y), test(x & 1 << S, any(0, 1 << S)), test((x >> y) & 1, 0))",
    shifts="op(op(x, any(S, y), shl, lshr, ashr), any(R, S, y), shl, lshr, ashr)",
    shift_then="op(op(x, any(S, S, z), shl, shl, lshr, ashr), any(y, y, K), add, or_, xor, and_)",
    then_shift="op(op(x, any(y, K), add, or_, xor, and_, mul), S, shl, shl, lshr, ashr)",
    shift_by_masked="op(x, any(y & any(bits(T) - 1, 15, 31, 63, K), y | any(bits(T) / 2, S), y"
    " + S, zext(N(y)), min(y, any(bits(T), bits(T) - 1))), shl, lshr, ashr)",
    shift_clamped="op(x, y, shl, lshr, ashr) if ult(y, any(bits(T), bits(T) - 1, S))"
    " else any(0, K)",
    shift_clamped_above="0 if ugt(y, bits(T) - 1) else op(x, any(y, y & bits(T) - 1), shl, lshr)",
    alignbit="any(x << S | lshr(any(x, y), bits(T) - S), x << z | lshr(any(x, y), bits(T) - z),"
    " x << (z & bits(T) - 1) | lshr(x, -z & bits(T) - 1), fshl(x, any(x, y, 0), any(S, z, at())))",
    alignbyte="cast(lshr(zext(x, W) << bits(T) | zext(y, W), any(at(), S, zext(z & 31, W))))",
    perm2="op(any(byte(x), x >> at(), x & K), any(byte(y), y) << at(), or_, or_, or_, add, xor)",
    perm_masked="(any(x, x >> at(), x << at()) & K) | (any(y, y >> at(), y << at()) & any(~K, L))",
    perm4="byte(x) | byte(any(x, y)) << 8 | byte(any(x, y)) << 16 | byte(y) << 24",
    perm_of_others="any(bswap(x), fshr(x, y, at()), zext(N(x)), sext(N(x))) & K | byte(y) << at()",
    perm_twice="byte(x >> at() | y << at()) | any(byte(z) << at(), K)",
    pack16="any(word(x) | word(y) << 16, x & 65535 | y & ~65535, lshr(x, 16) | y << 16)",
    pack_parts="any(pack(part(x, i16), part(y, i16)), pack(cast(x >> S, i16), cast(y, i16)),"
    " pack(part(x, i8), part(y, i8), any(part(x, i8), i8(K)), cast(y >> at(), i8)))",
    sdwa="op(any(byte(x), word(x)), any(y, byte(y), word(y)), add, sub, mul, and_, or_, xor, umin,"
    " smax, shl, ashr, ult, slt, eq)",
    sdwa_result="any((op(x, y, add, sub, mul, xor) & any(255, 65535)) << at(), byte(x + y),"
    " op(word(x), word(y), add, mul) << 16 | word(z))",
    add3="op(op(x, y, add, sub, xor, mul), any(z, K), add, sub)",
    mad24="short(x) * short(y) + any(z, 0, K)",
    mul24="any(short(x) * any(short(y), K), cast(short(x), W) * cast(short(y), W))",
    mul_hi="cast(lshr(cast(any(x, short(x)), W) * any(cast(any(y, short(y)), W), K), bits(T)))",
    mul_wide="any(cast(N(x)) * any(cast(N(y)), zext(N(y)), K), cast(N(x)) << S,"
    " cast(N(x) * any(N(y), K)), cast(N(x) << any(S, bits(N) - 1)))",
    mad_wide="any(cast(N(x)) * cast(N(y)), cast(N(x) * N(y)), cast(N(x)) * K) + any(z, K)",
    mad_of_high="lshr(x, bits(T) / 2) * K + any(x, y)",
    mul_of_sum="any(x * (y + 1), (x + K) * y, x * (1 if c else y), x * (y + 1 if c else 1),"
    " (0 if c else x * y) + z, x * any(K, (1 << S) + 1, (1 << S) - 1))",
    dot2="word(x) * word(y) + word(x) * word(y) + any(z, 0)",
    dot4_of_two="byte(x) * byte(y) + any(byte(x) * byte(y) + z, byte(x) * byte(y))",
    dot4_of_masks="(x & 255) * (y & 255) + any(z, 0) + lshr(x, 24) * lshr(y, 24)",
    dot4="byte(x) * byte(y) + z + byte(x) * byte(y) + byte(x) * byte(y)"
    " + byte(x) * byte(any(y, w))",
    dot4_of_parts="cast(part(x, i8)) * cast(part(y, i8))"
    " + (cast(part(x, i8)) * cast(part(y, i8)) + z)",
    sad="any(max(x, y) - min(x, y), x - y if x > y else y - x, abs(x - y),"
    " abs(byte(x) - byte(y))) + any(z, 0)",
    lerp="any((x & y) + ((x ^ y) >> 1), (x | y) - ((x ^ y) >> 1),"
    " cast((cast(x, W) + cast(y, W) + any(0, 1)) >> 1))",
    med3_constants="clamp(any(x, x, cast(N(x))), K, L)",
    med3="any(max(min(x, y), min(max(x, y), z)), min(max(x, y), max(min(x, y), z)),"
    " clamp(x, y, z))",
    min3="any(min(min(x, y), z), max(max(x, y), any(z, K)), min(max(x, y), z), max(x + y, z))",
    relu="any(max(min(x, y), 0), max(max(x, y), 0), min(max(x, 0), y))",
    absolute="any(max(x, -x), min(x, -x), -x if slt(x, 0) else x,"
    " (x ^ (t := ashr(x, bits(T) - 1))) - t)",
    saturating="any(cast(clamp(cast(x, W) + cast(y, W), bottom(T), top(T))), x - y if x > y"
    " else 0, -1 if ult(t := x + y, x) else t, max(x, y) - y, min(x, ~y) + y)",
    carry="any(x + y + cast(c), x - y - cast(c), x + cast(test(y, z)), x - cast(test(y, z)),"
    " cast(test(y, z)) - x, x + cast(c) + cast(d), x - (y + cast(test(z, w))))",
    carry_chain="z + w + any(zext(ult(x + y, x)), cast(uadd_overflows(x, y)),"
    " cast(usub_overflows(x, y)))",
    borrow_chain="z - any(w, 0) - any(zext(ult(x, y)), cast(usub_overflows(x, any(y, K))))",
    overflow_test="test(op(x, any(y, K), add, sub, mul), any(x, y, K, 0))",
    overflow_choice="any(K, z) if any(uadd_overflows(x, y), ssub_overflows(x, y),"
    " smul_overflows(x, K), umul_overflows(x, any(y, 1 << S))) else any(x + y, w)",
    ffbh="any(-1, bits(T), K) if x == 0 else any(ctlz(x), cttz(x))",
    ffbh_reversed="any(ctlz(x), cttz(x), bits(T) - 1 - ctlz(x)) if x != any(0, 0, K)"
    " else any(-1, K)",
    count="any(ctlz(any(short(x), x | K, x ^ ashr(x, bits(T) - 1))), cttz(short(x)),"
    " ctpop(short(x)) + y, min(ctlz(x), K), cast(ctlz(N(x))), test(ctpop(x), any(1, 2)),"
    " ctpop(x) & 1)",
    reverse="any(bitreverse(x) >> S, bswap(x) >> at(), bswap(short(x)), bitreverse(x << S))",
    test_masked="test(any(x & K, x >> S, short(x), x ^ K, x + K, x | y, x & y),"
    " any(L, 0, 0, -1, K))",
    test_extended="test(cast(N(x)), any(cast(N(y)), zext(N(y)), K, 0))",
    test_of_choice="test(any(K if c else L, cast(c), x if c else K), any(K, L, 0, -1))",
    tests="logic(test(x, any(K, y, 0)), test(any(x, z), any(L, y, 0)))",
    choice_by_test="any(x, K, y, 0, -1) if test(x, any(K, y, 0)) else any(x, L, y, z, 0, 1)",
    choice_then="op(K if c else any(L, x, 0), any(M, y), add, sub, and_, or_, xor, mul, shl, udiv)",
    then_choice="any(op(M, S if c else R, shl, lshr),"
    " op(M, K | 1 if c else L, sub, udiv, sdiv, urem, and_))",
    choice_of_choices="any((x if c else y) if d else any(y, z), x if logic(c, d) else y)",
    mask_by_flag="logic(x, any(sext(c), zext(c), ashr(y, bits(T) - 1), sext(test(y, z))))",
    divide_short="any(short(x) / short(y), short(x) % short(y))",
    divide_extended="any(cast(N(x)) / cast(N(y)), cast(N(x)) % cast(N(y)), cast(N(x)) / y)",
    divide_by_constant="any(any(x, short(x)) / any(K, 1 << S, -1 << S), any(x, short(x)) % K)",
    divide_by_power="any(x / (any(1, K) << y), x % (1 << y), x / (K if c else L))",
    divide_both="any(x / y + x % y, x - x / y * y, test(x % K, any(0, L)))",
    through_float="cast(cast(any(x, short(x)), F))",
    cvt_ubyte="cast(any(byte(x), word(x), short(x), lshr(x, S) & 255, (x << at()) & 255), F)",
)
_idioms(
    *(I64, I64, I64, I32, I32),
    narrow_clamped="cast(any(clamp(x, bottom(N), top(N)), min(x, top(N)),"
    " clamp(x, 0, ones(bits(N)))), N)",
    narrow_between="cast(clamp(x, within(N), within(N)), N)",
    cvt_pk_i16="cast(clamp(x, any(within(i16), bottom(i16)),"
    " any(within(i16), within(i16), top(i16))), i16)",
    cvt_pk="pack(cast(clamp(x >> any(0, S), any(0, bottom(N)), top(N)), N),"
    " cast(clamp(y >> any(0, S), any(0, bottom(N)), top(N)), N))",
    ashr_pk="any(clamp(ashr(x, z), 0, 255) | clamp(ashr(y, z), 0, 255) << 8, clamp(x, 0, 255)"
    " | clamp(y, 0, 255) << 8)",
    narrow_result="cast(op(any(x, short(x)), any(y, K, S, y & 15), add, mul, shl, lshr, ashr,"
    " umin, smax), N)",
    halves="op(any(zext(N(x)), x << bits(T) / 2, x | K), any(y, K, zext(N(y)) << bits(N)), or_,"
    " add, and_, sub, xor)",
    shift_of_halves="op(any(x, cast(N(x))), any(bits(T) / 2 + S % 16, y | bits(T) / 2, y & 31),"
    " shl, lshr, ashr)",
    test_of_halves="test(any(x, x & ~ones(bits(T) / 2), x | ones(bits(T) / 2), zext(N(x))),"
    " any(K << bits(T) / 2, (K << bits(T) / 2) - 1, zext(N(y)), y << bits(T) / 2))",
)
_idioms(
    *(I8, I16),
    promoted="cast(op(cast(x, W), any(cast(y, W), K), add, sub, mul, sdiv, udiv, srem, smin, umax,"
    " ashr))",
    extended_result="cast(op(x, any(y, K), add, sub, mul, shl, lshr, ashr, smin, umax, xor),"
    " any(W, i32))",
    extended_other="cast(any(abs(x), ctlz(x), bitreverse(x), bswap(x), uadd_sat(x, y),"
    " ssub_sat(x, y), fshl(x, y, z), x * y + z, min(min(x, y), z), x if c else y),"
    " any(W, i32, i64))",
)
_idioms(
    *(FLOAT, FLOAT, FLOAT, HALF, HALF, DOUBLE, BFLOAT),
    mad="any(signs(x * y) + signs(z), signs(z) - signs(x * y), x * y - z, (x + x) + y,"
    " y - (x + x))",
    mad_chain="any(fma(x, y, z * w) + x, fma(x, y, fma(z, w, K)), x * y + z * w,"
    " (x + any(1, -1)) * y)",
    fma_constant="fma(signs(x), any(K, y, 1, -1, 0), any(K, z, 0, -0.0))",
    mix="any(fma(cast(N(x)), any(cast(N(y)), y), any(cast(N(z)), z)), cast(N(x)) * y + z,"
    " cast(N(x) * N(y)) + z, fmuladd(signs(cast(N(x))), y, signs(cast(signs(N(z))))))",
    mix_single="op(signs(cast(signs(N(x)))), any(cast(N(y)), y, K), fadd, fsub, fmul, fdiv,"
    " minnum)",
    mixlo="cast(any(x * y, x + y, x - y, fma(x, y, z), fmuladd(cast(N(x)), y, z), cast(N(x)) * y),"
    " N)",
    mixhi="pack(any(N(w), N(0), cast(fma(x, z, y), N)),"
    " cast(any(fma(cast(N(x)), y, z), x * y), N))",
    mix_clamped="any(clamp(cast(fma(cast(N(x)), y, z), N), 0, 1),"
    " cast(clamp(fma(cast(N(x)), y, z), 0, 1), N))",
    fdot2="fma(cast(part(i32(x), f16)), cast(part(i32(y), f16)),"
    " fma(cast(part(i32(x), f16)), cast(part(i32(y), f16)), z))",
    promoted_float="cast(any(op(cast(x, W), cast(y, W), fadd, fmul, fdiv, maxnum),"
    " sqrt(cast(x, W)), fma(cast(x, W), cast(y, W), cast(z, W)),"
    " clamp(cast(x, W), cast(y, W), cast(z, W))))",
    converted_twice="any(cast(signs(cast(W(x))), N), cast(signs(cast(x, N))),"
    " cast(cast(x, F), any(N, W)))",
    cvt_pk_float="pack(cast(signs(x), N), cast(signs(any(y, K)), N))",
    cvt_relu="any(max(cast(x, N), 0), cast(max(x, 0), N), max(fma(x, y, z), any(0, -0.0)))",
    pack_float="pack(any(signs(x), x + y, canonicalize(x), T(K)), any(signs(y), y * z, T(L)))",
    saturate="clamp(any(x, signs(x), x + y, x * y, fma(x, y, z), cast(F(x)), floor(x)),"
    " any(0, 0, -0.0), 1)",
    fmed3_constants="clamp(any(x, x + y, canonicalize(x)), K, L)",
    fmed3="any(max(min(x, y), min(max(x, y), z)), clamp(x, y, z))",
    fmin3="any(min(min(x, y), any(z, K)), max(max(signs(x), y), z), min(max(x, y), z),"
    " max(min(x, y), z))",
    fmin_legacy="any(x, x, -x, t) if test(x, t := any(y, y, K, 0)) else any(t, t, -t, x)",
    fmin_of_nan="any(y if uno(x, x) else min(x, y), nan if uno(x, y) else max(x, y), 0"
    " if uno(x, 0) else x)",
    omod="any(x + y, x * y, fma(x, y, z), floor(x), cast(J(x)), max(x, y),"
    " clamp(x + y, 0, 1)) * any(2, 4, 0.5)",
    doubled="(t := any(x + y, x * y, sqrt(x))) + t",
    negated="any(-(op(signs(x), any(signs(y), K), fadd, fsub, fmul, fdiv, minnum, maxnum, minimum,"
    " copysign)), -fma(signs(x), y, signs(z)), 0 - (x * y), -0.0 - x)",
    negated_unary="signs(any(floor(signs(x)), rint(signs(x)), trunc(signs(x)), round(signs(x)),"
    " canonicalize(signs(x)), cast(signs(F(x))), sin(signs(x)), ldexp(signs(x), i32(y)),"
    " 1 / signs(x)))",
    choice_of_signs="signs(signs(x) if any(c, test(x, 0), test(y, z))"
    " else any(signs(y), signs(x), K))",
    choice_then_float="op(signs(x) if c else any(K, signs(y)), z, fadd, fmul, minnum)",
    scaled="any(x * (any(2, 0.5, -4, K) if c else any(1, 8, -0.25, L)), x * any(K, 1 << S % 15),"
    " ldexp(ldexp(x, any(i32(y), S, -S)), any(i32(z), R, -R)), ldexp(x, cast(J(y), i32)),"
    " ldexp(T(K), i32(y)))",
    rcp="any(any(1, -1, K) / signs(x), any(1, -1, y) / sqrt(x), sqrt(1 / x), x / K, x / y + z / y)",
    fract="any(x - floor(x), min(x - floor(x), any(1, K, 0.99999994, 0.9995)), x - trunc(x))",
    fract_guarded="x if uno(x, x) else min(x - floor(x), any(0.99999994, 0.9995, 1 - 2e-16))",
    cvt_rounded="any(cast(floor(x + 0.5), J), cast(floor(x), J), cast(rint(x), J),"
    " cast(ceil(x), J), cast(trunc(x), J), cast(signs(x), J), cast(x * K, J))",
    cvt_saturated="any(cast(clamp(x, bottom(J), top(J)), J),"
    " clamp(cast(x, i64), bottom(i32), top(i32)), cast(fptosi_sat(x, i32), J),"
    " cast(fptoui_sat(x, J), i64))",
    through_integer="cast(cast(x, J))",
    classes="any(test(fabs(x), inf), test(signs(x), any(0, inf, -inf, K)), is_fpclass(signs(x)),"
    " is_fpclass(cast(N(x))), test(cast(N(x)), any(K, cast(N(y)))), test(cast(J(x)), K),"
    " test(x - y, 0))",
    classes_joined="logic(any(is_fpclass(x), ord(x, x), uno(x, any(x, y)), test(x, K)),"
    " any(is_fpclass(any(x, signs(x))), test(fabs(any(x, y)), inf), test(x, L), uno(y, y)))",
    tests_of_floats="logic(test(x, any(z, K)), test(y, any(z, K)))",
    sign_bit="bitcast(op(bitcast(any(x, x + y), I), any(1 << bits(T) - 1, ones(bits(T) - 1)), xor,"
    " and_, or_))",
    sign_bit_chosen="any(bitcast(x, I), I(y)) ^ I(1 << bits(T) - 1) if c else any(I(z), I(K))",
    sign_of_bits="any(signs(bitcast(any(I(x) if c else I(y), I(x) & I(y), I(x) + 1))) * z,"
    " bitcast(signs(x), I) >> any(S, bits(T) - 1), part(signs(x), any(i16, i32, i8)))",
    sign_copied="copysign(any(x, K, signs(x), cast(F(x))),"
    " any(y, L, signs(y), cast(F(y)), bitcast(I(y) << S)))",
    canonical="canonicalize(any(signs(x), x + y, min(x, y), x if c else K, copysign(x * y, z),"
    " cast(F(x)), bitcast(I(x) & I(y)), T(K), frexp_fraction(x),"
    " bitcast(bitcast(x + y, I) & ~ones(S))))",
)
