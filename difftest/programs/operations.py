"""The operations that work on each element of their operands, as a table."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache

from difftest.ir.types import I1, I32, I64, Integer, Real, Scalar

_RESULTS: dict[str, Callable[[Scalar, Scalar], bool]] = {
    "same": lambda subject, result: subject == result,
    "flag": lambda subject, result: result == I1,
    "narrower": lambda subject, result: (
        type(subject) is type(result) and result.bits < subject.bits
    ),
    "wider": lambda subject, result: type(subject) is type(result) and result.bits > subject.bits,
    "integer": lambda subject, result: isinstance(result, Integer),
    "float": lambda subject, result: isinstance(result, Real),
    "order": lambda subject, result: isinstance(result, Integer) and result != I1,
    "long": lambda subject, result: result in (I32, I64),
    "i32": lambda subject, result: result == I32,
}
FAST_MATH = ("fast-math",)
"""It stands for the flags that the program has chosen."""


@dataclass(frozen=True, eq=False)
class Operation:
    name: str
    kind: type[Integer | Real]
    """That of its subject, the type that it works on."""
    operands: str
    """A letter for each. `x` has the subject's type, and so have the shift `s` and the divisor
    `d`. `c` is a condition, `e` an exponent, and `n` a power, which is no vector. `b`, `m` and `f`
    are immediates: a flag, a mask of classes, and the number of fraction bits."""
    gives: str
    """How its result goes with its subject."""
    template: str
    flags: tuple[str, ...]
    weight: int
    since: int
    multiple: int
    """The width of its subject must be a multiple of this."""

    def fits(self, subject: Scalar, result: Scalar) -> bool:
        is_whole = isinstance(subject, self.kind) and not subject.bits % self.multiple
        return is_whole and _RESULTS[self.gives](subject, result)

    @property
    def subject_at(self) -> int:
        return self.operands.index("x")


OPERATIONS: dict[str, Operation] = {}

_BINARY = "{op} {flags}{0}, {1.text}"
_CAST = "{op} {flags}{0} to {result}"
_CALL = "call {flags}{result} @llvm.{op}({all})"
_PAIR = "call {pair} @llvm.%s({all})\nextractvalue {pair} {first}, %d"


def _rows(
    kind: type[Integer | Real],
    names: str,
    operands: str,
    template: str,
    gives: str = "same",
    *,
    flags: str = "",
    weight: int = 1,
    since: int = 19,
    multiple: int = 1,
) -> None:
    own = FAST_MATH if flags == "fast-math" else (*flags.split(),)
    for name in names.split():
        text = template.replace("{op}", name.rpartition(":")[2])
        OPERATIONS[name] = Operation(
            name, kind, operands, gives, text, own, weight, since, multiple
        )


_rows(Integer, "add sub mul", "xx", _BINARY, flags="nsw nuw", weight=12)
_rows(Integer, "and xor", "xx", _BINARY, weight=14)
_rows(Integer, "or", "xx", _BINARY, flags="disjoint", weight=14)
_rows(Integer, "shl", "xs", _BINARY, flags="nsw nuw", weight=14)
_rows(Integer, "lshr ashr", "xs", _BINARY, flags="exact", weight=12)
_rows(Integer, "udiv sdiv", "xd", _BINARY, flags="exact", weight=2)
_rows(Integer, "urem srem", "xd", _BINARY, weight=2)
_rows(Integer, "umin umax smin smax", "xx", _CALL, weight=3)
_rows(Integer, "uadd.sat sadd.sat usub.sat ssub.sat", "xx", _CALL)
_rows(Integer, "ushl.sat sshl.sat", "xs", _CALL)
_rows(Integer, "fshl fshr", "xxs", _CALL, weight=3)
_rows(Integer, "abs ctlz cttz", "xb", _CALL, weight=2)
_rows(Integer, "ctpop bitreverse", "x", _CALL)
_rows(Integer, "bswap", "x", _CALL, weight=2, multiple=16)
_rows(Integer, "umul.fix smul.fix umul.fix.sat smul.fix.sat", "xxf", _CALL, multiple=8)
_rows(Integer, "clmul", "xx", _CALL, since=23, multiple=8)
_rows(Integer, "freeze", "x", "freeze {0}")
_rows(Integer, "select", "cxx", "select {all}", weight=14)
_rows(Integer, "ucmp scmp", "xx", _CALL, "order")
_rows(Integer, "eq ne", "xx", "icmp {op} {0}, {1.text}", "flag", weight=6)
_rows(Integer, "ult ule ugt uge slt sle sgt sge", "xx", "icmp {op} {0}, {1.text}", "flag", weight=3)
_rows(Integer, "trunc", "x", _CAST, "narrower", flags="nsw nuw", weight=20)
_rows(Integer, "zext", "x", _CAST, "wider", flags="nneg", weight=20)
_rows(Integer, "sext", "x", _CAST, "wider", weight=20)
_rows(Integer, "uitofp", "x", _CAST, "float", flags="nneg", weight=4)
_rows(Integer, "sitofp", "x", _CAST, "float", weight=4)
for _name in ("uadd", "sadd", "usub", "ssub", "umul", "smul"):
    _rows(Integer, f"{_name}.wrapped", "xx", _PAIR % (f"{_name}.with.overflow", 0))
    _rows(Integer, f"{_name}.overflows", "xx", _PAIR % (f"{_name}.with.overflow", 1), "flag")

_rows(Real, "fadd fsub fmul", "xx", _BINARY, flags="fast-math", weight=10)
_rows(Real, "fdiv", "xx", _BINARY, flags="fast-math", weight=3)
_rows(Real, "frem", "xx", _BINARY, flags="fast-math")
_rows(Real, "fneg", "x", "fneg {flags}{0}", flags="fast-math", weight=12)
_rows(Real, "fabs", "x", _CALL, flags="fast-math", weight=8)
_rows(Real, "canonicalize", "x", _CALL, weight=3)
_rows(Real, "sqrt floor ceil f:trunc rint", "x", _CALL, flags="fast-math", weight=2)
_rows(Real, "round roundeven nearbyint", "x", _CALL, flags="fast-math")
_rows(Real, "sin cos tanh exp exp2 exp10 log log2 log10", "x", _CALL, flags="fast-math")
_rows(Real, "pow", "xx", _CALL, flags="fast-math")
_rows(Real, "powi", "xn", _CALL, flags="fast-math")
_rows(Real, "minnum maxnum copysign", "xx", _CALL, flags="fast-math", weight=4)
_rows(Real, "minimum maximum", "xx", _CALL, flags="fast-math", weight=2)
_rows(Real, "minimumnum maximumnum", "xx", _CALL, flags="fast-math", weight=2, since=21)
_rows(Real, "fma", "xxx", _CALL, flags="fast-math", weight=6)
_rows(Real, "fmuladd", "xxx", _CALL, flags="fast-math", weight=2)
_rows(Real, "ldexp", "xe", _CALL, flags="fast-math", weight=3)
_rows(Real, "frexp.fraction", "x", _PAIR % ("frexp", 0))
_rows(Real, "frexp.exponent", "x", _PAIR % ("frexp", 1), "i32")
_rows(Real, "f:freeze", "x", "freeze {0}")
_rows(Real, "f:select", "cxx", "select {flags}{all}", flags="fast-math", weight=10)
_rows(Real, "is.fpclass", "xm", _CALL, "flag", weight=5)
_rows(
    Real,
    "oeq one olt ole ogt oge ord uno ueq une f:ult f:ule f:ugt f:uge",
    "xx",
    "fcmp {flags}{op} {0}, {1.text}",
    "flag",
    flags="fast-math",
    weight=2,
)
_rows(Real, "fptrunc", "x", "fptrunc {0} to {result}", "narrower", weight=14)
_rows(Real, "fpext", "x", "fpext {0} to {result}", "wider", weight=14)
for _mode in ("towardzero", "upward", "downward", "tonearest"):
    _text = f'call {{result}} @llvm.fptrunc.round({{0}}, metadata !"round.{_mode}")'
    _rows(Real, f"fptrunc.{_mode}", "x", _text, "narrower")
_rows(Real, "fptoui fptosi", "x", _CAST, "integer", weight=4)
_rows(Real, "fptoui.sat fptosi.sat", "x", _CALL, "integer", weight=2)
_rows(Real, "lrint lround", "x", _CALL, "long", since=20)


def named(name: str, subject: Scalar) -> Operation:
    """Where integers and floats share a name, that for floats starts with `f:` in the table."""
    return OPERATIONS.get(f"f:{name}" * isinstance(subject, Real)) or OPERATIONS[name]


@cache
def giving(subject: Scalar, result: Scalar, llvm: int) -> tuple[Operation, ...]:
    """Each as often as it is likely."""
    fitting = (x for x in OPERATIONS.values() if x.since <= llvm and x.fits(subject, result))
    return tuple(x for x in fitting for _ in range(x.weight))
