"""Programs for the executor: the contexts that an op can have without undefined behaviour."""

from collections.abc import Sequence

from hypothesis import strategies as st

from difftest.machine.executor import Executor
from difftest.model.context import Context, Use
from difftest.model.op import Op


def has_contexts(op: Op) -> bool:
    return Executor.of(op.backend).has_contexts(op)


@st.composite
def contexts(draw: st.DrawFn, op: Op, followers: Sequence[Sequence[Op]]) -> Context:
    """`followers` has, for each later step of a pipeline, the ops that can take it."""
    possible = Executor.of(op.backend).choices(op)
    sources = {}
    for _ in range(draw(st.integers(0, 3)) if possible.sources else 0):
        name = draw(st.sampled_from(list(possible.sources)))
        sources[name] = draw(st.sampled_from(possible.sources[name]))
    use = draw(st.sampled_from(Use)) if len(op.signature().results) > 1 else Use.ALL
    context = Context(tuple(sources.items()), use)
    has_flow = draw(st.booleans())
    if has_flow and possible.flows:
        return context._replace(flow=draw(st.sampled_from(possible.flows)))
    steps = followers[: draw(st.integers(0, len(followers)))]
    then = tuple(ops[draw(st.integers(0, len(ops) - 1))] for ops in steps)
    has_data = any(x.holds_data for o in (op, *then) for x in o.signature().addresses)
    return context._replace(probed=has_data and draw(st.booleans()), then=then)
