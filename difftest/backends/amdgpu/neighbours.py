"""The accesses around an atomic op, in LLVM IR and in OpenCL C."""

from collections.abc import Callable, Sequence

from difftest.backends.amdgpu.families.ordered import NEIGHBOURS, Neighbour, Ordered
from difftest.backends.amdgpu.families.types import LONG, pointer
from difftest.model.op import Op
from difftest.model.operands import Space

_Writer = Callable[[Ordered, Neighbour], str]


def around_llvm(op: Op, lines: Sequence[str]) -> list[str]:
    def access(op: Ordered, x: Neighbour) -> str:
        order = op.order_of(x)
        kind = " atomic" * bool(order) + " volatile" * op.is_volatile(x)
        place = _in_llvm(x.space, x.address) + f" {order}" * bool(order) + ", align 8"
        if x.is_store:
            return f"store{kind} i64 1, {place}"
        return f"%{_name(x)} = load{kind} i64, {place}"

    def copy(x: Neighbour, address: int) -> str:
        return f"store i64 %{_name(x)}, {_in_llvm(Space.GLOBAL, address)}, align 8"

    return _around(op, lines, access, copy)


def around_opencl(op: Op, lines: Sequence[str]) -> list[str]:
    def access(op: Ordered, x: Neighbour) -> str:
        place = _in_opencl(x.space, x.address, "volatile " * op.is_volatile(x))
        order = op.order_of(x)
        if x.is_store:
            return f"__atomic_store_n({place}, 1, {order.in_c});" if order else f"*{place} = 1;"
        value = f"__atomic_load_n({place}, {order.in_c})" if order else f"*{place}"
        return f"long {_name(x)} = {value};"

    def copy(x: Neighbour, address: int) -> str:
        return f"*{_in_opencl(Space.GLOBAL, address)} = {_name(x)};"

    return _around(op, lines, access, copy)


def _around(
    op: Op, lines: Sequence[str], access: _Writer, copy: Callable[[Neighbour, int], str]
) -> list[str]:
    if not isinstance(op, Ordered):
        return list(lines)
    return [
        *(access(op, x) for x in NEIGHBOURS if not x.is_later),
        *lines,
        *(access(op, x) for x in NEIGHBOURS if x.is_later),
        *(copy(x, x.copy) for x in NEIGHBOURS if x.copy),
    ]


def _name(x: Neighbour) -> str:
    return f"{'later' if x.is_later else 'earlier'}_{x.space}"


def _in_llvm(space: Space, address: int) -> str:
    type = pointer(space)
    return f"{type.llvm} inttoptr (i{type.bits} {address} to {type.llvm})"


def _in_opencl(space: Space, address: int, qualifier: str = "") -> str:
    return f"({qualifier}{pointer(space, LONG).opencl}){address:#x}"
