"""Ordinary PTX instructions, to record on a GPU. `%d` is the result; `%a` and on are the inputs."""

from itertools import product

import numpy as np

from difftest.numerics.formats import FLOATS

INTEGERS = ["s16", "u16", "s32", "u32", "s64", "u64"]
BITS = ["b16", "b32", "b64"]
HALVES = ["f16", "bf16", "f16x2", "bf16x2"]
ROUNDINGS = ["rn", "rz", "rm", "rp"]
ORDERED = ["eq", "ne", "lt", "le", "gt", "ge"]


def width(type):
    element, _, count = type.partition("x")
    return 32 if type == "amount" else int(element.lstrip("bfsu")) * int(count or 1)


def _each(*choices):
    return (".".join(filter(None, parts)) for parts in product(*choices))


def _form(mnemonic, result, *inputs, tail=""):
    registers = ", ".join(f"%{name}" for name in "dabce"[: 1 + len(inputs)])
    return f"{mnemonic} {registers}{tail};", result, inputs


def _alike(count, *choices):
    """The result and each input have the type of the last modifier."""
    for mnemonic in _each(*choices):
        yield _form(mnemonic, *[mnemonic.rpartition(".")[2]] * (1 + count))


def _predicate(text, *inputs):
    return f"{text}; selp.b32 %d, 1, 0, %p;", "b32", inputs


def _integer_forms():
    yield from _alike(1, ["neg", "abs"], INTEGERS[::2])
    yield from _alike(2, ["add", "sub", "mul.lo", "mul.hi", "div", "rem", "min", "max"], INTEGERS)
    yield from _alike(2, ["add", "min", "max"], ["s16x2", "u16x2"])
    yield from _alike(2, ["min.relu", "max.relu"], ["s32", "s16x2"])
    yield from _alike(2, ["add.sat", "sub.sat"], ["s32"])
    yield from _alike(2, ["mul24.lo", "mul24.hi"], ["s32", "u32"])
    yield from _alike(3, ["mad.lo", "mad.hi", "sad"], INTEGERS)
    yield from _alike(3, ["mad24.lo", "mad24.hi"], ["s32", "u32"])
    yield from _alike(3, ["mad.hi.sat", "mad24.hi.sat"], ["s32"])
    for narrow, wide in zip(INTEGERS, INTEGERS[2:], strict=False):
        yield _form(f"mul.wide.{narrow}", wide, narrow, narrow)
        yield _form(f"mad.wide.{narrow}", wide, narrow, narrow, wide)
    yield from _alike(3, ["dp4a", "dp2a.lo", "dp2a.hi"], ["s32", "u32"], ["s32", "u32"])
    for op, type in product(["add", "sub"], ["u32", "u64"]):
        text = f"{op}.cc.{type} %d, %a, %b; {op}c.{type} %d, %c, %d;"
        yield text, type, (type,) * 3
    for to, of in product(["s8", "u8", *INTEGERS], repeat=2):
        held = [x if width(x) > 8 else f"{x[0]}16" for x in (to, of)]
        yield _form(f"cvt.{to}.{of}", *held)
    for comparison, type in product(ORDERED, INTEGERS):
        yield _predicate(f"setp.{comparison}.{type} %p, %a, %b", type, type)


def _bit_forms():
    yield from _alike(1, ["not", "cnot"], BITS)
    yield from _alike(1, ["brev"], BITS[1:])
    yield from _alike(2, ["and", "or", "xor"], BITS)
    for type in BITS:
        yield _form(f"shl.{type}", type, type, "amount")
    for type in BITS + INTEGERS:
        yield _form(f"shr.{type}", type, type, "amount")
    for mnemonic in _each(["shf.l", "shf.r"], ["wrap", "clamp"], ["b32"]):
        yield _form(mnemonic, "b32", "b32", "b32", "amount")
    for type in BITS[1:]:
        yield from (_form(f"{op}.{type}", "u32", type) for op in ("popc", "clz"))
        yield _form(f"bfi.{type}", type, type, type, "amount", "amount")
    for type in INTEGERS[2:]:
        yield _form(f"bfe.{type}", type, type, "amount", "amount")
        yield from (_form(f"{op}.{type}", "u32", type) for op in ("bfind", "bfind.shiftamt"))
    for mode in ("wrap", "clamp"):
        yield _form(f"bmsk.{mode}.b32", "b32", "amount", "amount")
        yield from (_form(f"szext.{mode}.{x}", x, x, "amount") for x in ("s32", "u32"))
    for mnemonic in _each(["prmt.b32"], ["", "f4e", "b4e", "rc8", "ecl", "ecr", "rc16"]):
        yield _form(mnemonic, "b32", "b32", "b32", "b32")
    for table in (0x96, 0xCA, 0xE8):
        yield _form("lop3.b32", "b32", "b32", "b32", "b32", tail=f", {table}")


def _float_forms():
    ftz, sat = ["", "ftz"], ["", "sat"]
    for count, ops in ((2, ["add", "sub", "mul"]), (3, ["fma"])):
        yield from _alike(count, ops, ROUNDINGS, ftz, sat, ["f32"])
        yield from _alike(count, ops, ROUNDINGS, ["f64"])
        yield from _alike(count, ops, ["rn"], ftz, sat, HALVES[::2])
        yield from _alike(count, ops, ["rn"], HALVES[1::2])
    yield from _alike(3, ["fma.rn.relu"], HALVES)
    for count, ops in ((1, ["neg", "abs"]), (2, ["min", "max"])):
        yield from _alike(count, ops, ftz, ["f32", *HALVES[::2]])
        yield from _alike(count, ops, ["f64", *HALVES[1::2]])
    yield from _alike(
        2, ["min", "max"], ["NaN", "xorsign.abs", "NaN.xorsign.abs"], ["f32", *HALVES]
    )
    yield from _alike(2, ["copysign"], ["f32", "f64"])
    for count, ops in ((1, ["rcp", "sqrt"]), (2, ["div"])):
        yield from _alike(count, ops, [*ROUNDINGS, "approx"], ftz, ["f32"])
        yield from _alike(count, ops, ROUNDINGS, ["f64"])
    yield from _alike(2, ["div.full"], ftz, ["f32"])
    yield from _alike(1, ["rsqrt", "sin", "cos", "lg2", "ex2"], ["approx"], ftz, ["f32"])
    yield from _alike(1, ["rsqrt.approx", "rsqrt.approx.ftz", "rcp.approx.ftz"], ["f64"])
    yield from _alike(1, ["tanh.approx"], ["f32", *HALVES])
    yield from _alike(1, ["ex2.approx"], [*HALVES[::2], "ftz.bf16", "ftz.bf16x2"])
    comparisons = [*ORDERED, *(f"{x}u" for x in ORDERED), "num", "nan"]
    for mnemonic in _each(["setp"], comparisons, ["f16", "bf16", "f32", "ftz.f32", "f64"]):
        yield _predicate(f"{mnemonic} %p, %a, %b", *[mnemonic.rpartition(".")[2]] * 2)
    classes = ["finite", "infinite", "number", "notanumber", "normal", "subnormal"]
    for name, type in product(classes, ["f32", "f64"]):
        yield _predicate(f"testp.{name}.{type} %p, %a", type)


def _warp_forms():
    for mode, segment in product(["up", "down", "bfly", "idx"], [0x001F, 0x1807, 0x0000]):
        yield _form(f"shfl.sync.{mode}.b32", "b32", "b32", "amount", tail=f", {segment}, -1")
    yield "setp.lt.s32 %p, %a, 0; vote.sync.ballot.b32 %d, %p, -1;", "b32", ("s32",)
    for type in BITS[1:]:
        yield _form(f"match.any.sync.{type}", "b32", type, tail=", -1")
    for mnemonic in _each(["add", "min", "max"], ["s32", "u32"]):
        yield _form(f"redux.sync.{mnemonic}", "b32", "b32", tail=", -1")
    for op in ("and", "or", "xor"):
        yield _form(f"redux.sync.{op}.b32", "b32", "b32", tail=", -1")


def forms():
    """Each as its text, the type of its result, and those of its inputs."""
    return [*_integer_forms(), *_bit_forms(), *_float_forms(), *_warp_forms()]


def _edges(type):
    if type == "amount":
        return [0, 1, 4, 8, 15, 16, 17, 31, 32, 33, 63, 64, 65, 255, 256, 257, 2**32 - 1]
    sign = 1 << width(type) - 1
    if type not in FLOATS:
        return [0, 1, 2, 7, sign - 1, sign, sign + 1, 2 * sign - 2, 2 * sign - 1]
    normal = 1 << FLOATS[type].mantissa
    infinity = sign - normal
    one, nans = infinity >> 1 & infinity, [infinity + 1, infinity + normal // 2 + 2]
    magnitudes = [0, 0, 1, normal - 1, normal, one, one + 1, infinity - 1, infinity, *nans]
    return [*magnitudes, *(sign | x for x in magnitudes)]


def draw(rng, type, count):
    """Three in four are edges of the type. The other floats lie near one."""
    element, _, length = type.partition("x")
    if length:
        return draw(rng, element, count) << np.uint64(16) | draw(rng, element, count)
    bits = rng.integers(2 ** width(type), size=count, dtype=np.uint64)
    if type in FLOATS:
        bits = FLOATS[type].encode(rng.normal(0, 2, count)).view(np.uint64)
    edges = rng.choice(np.array(_edges(type), np.uint64), count)
    return np.where(rng.integers(4, size=count), edges, bits % 32 if type == "amount" else bits)


def declarations(result, inputs):
    return {f"%{name}": width(x) for name, x in zip("dabce", (result, *inputs), strict=False)}


def kernel(text, result, inputs):
    """Each thread has five words in the buffer: the result, and then the inputs."""
    registers = declarations(result, inputs)
    lines = [".reg .pred %p;", ".reg .b32 %thread;", ".reg .b64 %io;"]
    lines += [f".reg .b{bits} {name};" for name, bits in registers.items()]
    lines += ["ld.param.b64 %io, [buffer];", "mov.u32 %thread, %tid.x;"]
    lines += ["mad.wide.u32 %io, %thread, 40, %io;"]
    for i, (name, bits) in [*enumerate(registers.items())][1:]:
        lines.append(f"ld.global.b{bits} {name}, [%io+{8 * i}];")
    lines += [text, f"st.global.b{width(result)} [%io], %d;"]
    head = (
        ".version 8.0\n.target sm_90\n.address_size 64\n.visible .entry kernel(.param .b64 buffer)"
    )
    return "\n".join([head, "{", *lines, "}", ""])
