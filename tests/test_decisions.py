"""Properties of the pure functions: markers, verdicts and pacing."""

from dataclasses import replace
from itertools import pairwise

from hypothesis import given
from hypothesis import strategies as st

from hana_xsa_task import Outcome
from hana_xsa_task.launch import marker
from hana_xsa_task.launch.pacing import next_gap
from hana_xsa_task.launch.verdict import standing
from hana_xsa_task.schedulers.model import Phase, Run, Schedule

from .rig import marker as released_marker

KEYS = st.text(min_size=1).map(marker.launch_key) | st.from_regex(r"[a-z0-9-]{36}", fullmatch=True)
TIMES = st.integers(0, 4_000_000_000)
ATTEMPTS = st.builds(
    marker.Attempt,
    st.integers(1, 9_999_999),
    KEYS,
    st.integers(1, 9999),
    TIMES,
    st.text().map(marker.digest),
    st.booleans(),
)


@given(ATTEMPTS | st.builds(marker.Claim, KEYS, st.just("0123456789ab"), TIMES))
def test_a_marker_fits_120_characters_and_reads_back(mark):
    assert len(str(mark)) <= 120
    assert {marker.attempt_in(str(mark)), marker.claim_in(str(mark))} == {mark, None}


def test_markers_are_written_as_release_1_wrote_them():
    attempt = marker.Attempt(7, marker.launch_key("März"), 1, 1930089600, marker.digest("{}"))
    assert str(attempt) == released_marker(7, "~86ac4d6762519c9df9013bd7b54723d5")


@given(ATTEMPTS, st.integers(0, 120), st.text("0 9=Zé٣", max_size=3))
def test_a_damaged_marker_never_crashes_a_look(mark, place, damage):
    text = str(mark)
    found = marker.attempt_in(text[:place] + damage + text[place + len(damage) :])
    assert found is None or found.time == mark.time or text.index(" at=") < place + len(damage)


RUNS = st.builds(
    Run, st.just("r"), st.sampled_from(Phase), st.none(), st.none(), started=st.none() | TIMES
)


@given(st.lists(RUNS, max_size=4), st.booleans(), TIMES)
def test_success_needs_every_begun_run_to_have_succeeded_in_any_order(runs, active, now):
    schedule = Schedule("s", 1, "", active, runs=tuple(runs))
    stands = standing(schedule, now, 86400)
    phases = {run.phase for run in runs} - {Phase.PENDING}
    assert (stands.outcome is Outcome.SUCCEEDED) == (phases == {Phase.SUCCEEDED})
    assert (stands.outcome is Outcome.FAILED) == (phases == {Phase.FAILED})
    assert stands is standing(replace(schedule, runs=tuple(runs[::-1])), now, 86400)


SECONDS = st.floats(0, 1e9)
GAPS = st.floats(0.001, 1e6)


@given(SECONDS, st.lists(SECONDS, max_size=3), GAPS, GAPS, st.floats(0.9, 40))
def test_a_gap_is_always_within_its_bounds(elapsed, earlier, shortest, longest, stretch):
    assert (
        min(shortest, longest) <= next_gap(elapsed, earlier, shortest, longest, stretch) <= longest
    )


def test_polls_are_dense_where_earlier_runs_ended():
    early, likely = (next_gap(at, [590, 600, 610], 0.5, 60) for at in (200, 600))
    assert likely < 4 < 20 < early


def poll_times(rig, *flags):
    times = []
    rig.fault(on="read", times=None, call=lambda: times.append(rig.clock.now()))
    assert rig.run(*flags).code == 0
    rig.mock.heal()
    return times


def test_a_launch_learns_from_the_runs_before_it(either):
    rig = either(runs=[{"duration": 600}])
    first, *_, fourth = [poll_times(rig) for _ in range(4)]
    assert len(fourth) < len(first) / 3
    assert fourth[-1] - fourth[-2] < 4


def test_equal_bounds_give_fixed_polling(either):
    times = poll_times(either(runs=[{"duration": 500}]), "--min-poll-interval", "60")
    assert {round(b - a, 3) for a, b in pairwise(times)} == {60}


def test_a_throttling_header_slows_the_polls_and_jitter_spreads_them(xsa):
    usual, again = (poll_times(xsa(runs=[{"duration": 60}])) for _ in range(2))
    throttled = xsa(runs=[{"duration": 60}])
    throttled.fault(on="read", times=None, headers={"throttling": "250"})
    throttled.run()
    assert throttled.actions.count("read") < len(usual) / 4
    assert usual != again
