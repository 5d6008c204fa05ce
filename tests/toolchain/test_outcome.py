from hypothesis import given
from hypothesis import strategies as st

from difftest.toolchain.outcome import ACCEPTED, Outcome, Status, settle

REFUSED = Outcome(Status.REFUSED)


@given(st.sets(st.integers(0, 63)), st.sampled_from([REFUSED, Outcome(Status.TIMED_OUT)]))
def test_just_the_guilty_are_blamed(guilty, failure):
    def attempt(batch):
        return failure if guilty & {*batch} else dict.fromkeys(batch, ACCEPTED)

    assert settle(range(64), attempt) == {
        n: failure if n in guilty else ACCEPTED for n in range(64)
    }


def test_one_refusal_costs_a_bisection_and_a_hang_is_waited_out_twice():
    def runs(failure):
        failed = []

        def attempt(batch):
            failed.append(37 in batch)
            return failure if 37 in batch else dict.fromkeys(batch, ACCEPTED)

        settle(range(64), attempt)
        return len(failed), sum(failed)

    assert runs(REFUSED) == (13, 7)
    assert runs(Outcome(Status.TIMED_OUT)) == (65, 2)


def test_a_failure_that_no_unit_shows_alone_is_not_lost():
    crash = Outcome(Status.CRASHED)

    def attempt(batch):
        return crash if {3, 40} <= {*batch} else dict.fromkeys(batch, ACCEPTED)

    assert [*settle(range(64), attempt).values()].count(crash) == 1
