"""A kernel around a function. Each thread finds its arguments in a row of a table, and leaves its
results there. The kernel also copies the block's shared memory in and out."""

from collections.abc import Iterator, Sequence
from itertools import accumulate

from difftest.backends.nvptx.cuda.transfer import SHARED_COPY
from difftest.backends.nvptx.declarations import Declaration, Function

NAME = "difftest_call"
TABLE = SHARED_COPY.stop + 2**20
SHARED_START = 0x400
"""sm_80 and later keep the shared memory below this for the system."""
_CELL = 16
_SETTLE_NANOSECONDS = 50_000
"""Ample for a copy that only an mbarrier would tell the end of."""


def offsets(function: Function) -> list[int]:
    """In a row: those of the results and the parameters, and the row's end.

    Its first byte says whether the thread makes the call.
    """
    sizes = (x.size + -x.size % _CELL for x in (*function.results, *function.parameters))
    return [*accumulate(sizes, initial=_CELL)]


def module(header: str, functions: Sequence[Function]) -> str:
    """With these functions alone. If the first is no kernel, it gets one that calls it."""
    prototypes = [x.text.partition("{")[0] + ";" for x in functions if not x.is_kernel]
    own = [] if functions[0].is_kernel else _kernel(functions)
    return "\n".join([header, *prototypes, *(x.text for x in functions), *own, ""])


def _kernel(functions: Sequence[Function]) -> Iterator[str]:
    function, text = functions[0], "".join(x.body for x in functions)
    has_bulk_ops = "async.bulk" in text or "wgmma" in text
    yield ".extern .shared .align 16 .b8 difftest_shared[];"
    yield f".visible .entry {NAME}(.param .b32 shared_end)"
    yield from [".reqnctapercluster 1"] * ("cluster" in text or "mapa" in text)
    yield "{ .reg .pred %p; .reg .b16 %h; .reg .b32 %r, %at, %n, %end; .reg .b64 %d, %a;"
    yield "ld.param.b32 %end, [shared_end]; mov.u32 %n, %ntid.x;"
    yield from _each_word("in", "ld.global.b32 %r, [%a]; st.volatile.shared.b32 [%at], %r;")
    yield "fence.proxy.async;" * has_bulk_ops + "bar.sync 0;"
    yield "mov.u32 %r, %ctaid.x; mov.u32 %at, %tid.x; mad.lo.u32 %r, %r, %n, %at;"
    yield f"mad.wide.u32 %a, %r, {offsets(function)[-1]}, {TABLE};"
    yield "ld.global.u8 %h, [%a]; setp.eq.b16 %p, %h, 0; @%p bra called;"
    yield from _call(function)
    yield "called:"
    if "async" in text:
        yield "cp.async.wait_all;"
    if has_bulk_ops:
        yield "cp.async.bulk.commit_group; cp.async.bulk.wait_group 0;"
    if "mbarrier" in text and "async" in text:
        yield f"{{ .reg .b64 %t; mov.u64 %t, %globaltimer; add.u64 %t, %t, {_SETTLE_NANOSECONDS};"
        yield "settle: mov.u64 %d, %globaltimer; setp.lt.u64 %p, %d, %t; @%p bra settle; }"
    yield "setp.eq.b32 %p, %end, 0; @%p ret; barrier.sync 15;"
    yield from _each_word("out", "ld.volatile.shared.b32 %r, [%at]; st.global.b32 [%a], %r;")
    yield "ret; }"


def _each_word(label: str, body: str) -> Iterator[str]:
    """A loop with `%at` in shared memory, and `%a` in its copy."""
    yield f"mov.u32 %at, %tid.x; mad.lo.u32 %at, %at, 4, {SHARED_START};"
    yield f"copy_{label}: setp.ge.u32 %p, %at, %end; @%p bra copied_{label};"
    yield f"cvt.u64.u32 %a, %at; add.u64 %a, %a, {SHARED_COPY.start}; {body}"
    yield f"mad.lo.u32 %at, %n, 4, %at; bra copy_{label}; copied_{label}:"


def _call(function: Function) -> Iterator[str]:
    declared, first = (*function.results, *function.parameters), len(function.results)
    names = [f"passed{i}" for i in range(len(declared))]
    places = [*zip(declared, names, offsets(function), strict=False)]
    yield "{"
    for x, name, _ in places:
        start, _, end = x.text.rpartition(x.name)
        yield f"{start}{name}{end};"
    for x, name, offset in places[first:]:
        for type, register, at in _words(x):
            yield f"ld.global{type} {register}, [%a+{offset + at}];"
            yield f"st.param{type} [{name}+{at}], {register};"
    results = f"({', '.join(names[:first])}), " * bool(first)
    yield f"call {results}{function.name}, ({', '.join(names[first:])});"
    for x, name, offset in places[:first]:
        for type, register, at in _words(x):
            yield f"ld.param{type} {register}, [{name}+{at}];"
            yield f"st.global{type} [%a+{offset + at}], {register};"
    yield "}"


def _words(parameter: Declaration) -> Iterator[tuple[str, str, int]]:
    """The type, the register and the offset of each access that copies it."""
    size = max(x for x in (1, 2, 4, 8) if parameter.size % x == parameter.align % x == 0)
    register = {4: "%r", 8: "%d"}.get(size, "%h")
    return ((f".b{8 * size}", register, at) for at in range(0, parameter.size, size))
