"""`check`: every op on the targets where a wrong gate would show."""

from collections.abc import Iterator, Sequence

from difftest.campaign.builtins import check_table
from difftest.campaign.confirm import confirm
from difftest.campaign.coverage import account
from difftest.campaign.events import Event, Finished, Found, Progressed, Started
from difftest.campaign.findings import Tally
from difftest.campaign.judge import Batch
from difftest.campaign.limits import find_limits
from difftest.campaign.planning import Plan, Shard, plan
from difftest.campaign.pool import Pool
from difftest.campaign.retest import Earlier, retest
from difftest.campaign.scope import Scope
from difftest.campaign.setup import Setup
from difftest.model.case import Case, Language
from difftest.model.words import some

BATCH_SIZE = 500


def sweep(
    setup: Setup,
    scope: Scope,
    *,
    exhaustive: bool = False,
    shard: Shard = Shard(),
    jobs: int = 1,
    tally: Tally | None = None,
    earlier: Sequence[Earlier] = (),
) -> Iterator[Event]:
    """Given the `tally` of the same sweep, cut short, it goes on from there."""
    work = plan(setup, scope, exhaustive=exhaustive, shard=shard)
    total = sum(map(len, work.values()))
    yield Started(setup, f"checking {some(len(work), 'target')}")
    tally = tally or Tally(setup)
    if scope.table:
        tally.gaps |= scope.table.gaps(with_listed=Language.CLANG in scope.languages)
    yield from map(Found, retest(tally, scope, earlier))
    with Pool(setup, jobs) as pool:
        for batch, judgements in pool.map(_batches(work, skip=tally.counts.total())):
            yield from map(Found, tally.add_all(batch.cases, judgements))
            yield Progressed(tally, tally.counts.total() / total)
    confirm(tally)
    find_limits(tally, scope)
    account(tally, scope, is_sample=shard.of > 1)
    check_table(tally, scope, shard)
    yield Finished(tally)


def _batches(work: Plan, skip: int) -> Iterator[Batch]:
    for target, entries in work.items():
        for start in range(skip, len(entries), BATCH_SIZE):
            part = entries[start : start + BATCH_SIZE]
            cases = [Case(program, target, route) for program, route, _ in part]
            yield Batch(cases, {c for c, entry in zip(cases, part, strict=True) if entry.thorough})
        skip = max(0, skip - len(entries))
