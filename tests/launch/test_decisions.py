"""Properties of the pure functions: markers, verdicts and pacing."""

import re
from dataclasses import replace
from itertools import pairwise

import pytest
from hypothesis import given
from hypothesis import strategies as st

from hana_xsa_task.launch.pacing import next_gap
from hana_xsa_task.model.runs import Attempt, Claim, QueueEntry, Run, State
from hana_xsa_task.systems import markers
from hana_xsa_task.systems.job_scheduler.replies import Record

from ..rig import marker as released_marker
from ..rig import needs_http

READ_BY_RELEASE_1 = r"hana-xsa-task/1 (?:run|withdrawn) \d+ id=\S+ try=\d+ at=\w+ data=(\w+)"
KEYS = st.text(min_size=1).map(markers.stored_launch_id) | st.from_regex(
    r"[a-z0-9-]{36}", fullmatch=True
)
TIMES = st.integers(0, 4_000_000_000)
OVERLAP_KEYS = st.none() | st.text().map(markers.overlap_key_digest)
ATTEMPTS = st.builds(
    Attempt,
    sequence=st.integers(1, 9_999_999),
    launch=KEYS,
    number=st.integers(1, 9999),
    time=TIMES,
    digest=st.text().map(markers.digest),
    key=OVERLAP_KEYS,
)


@given(ATTEMPTS, st.booleans())
def test_a_marker_fits_120_characters_and_reads_back(attempt, withdrawn):
    text = markers.of_attempt(attempt, withdrawn=withdrawn)
    assert len(text) <= 120
    assert markers.attempt_in(text) in [attempt] + [replace(attempt, key=None)] * withdrawn
    assert markers.claim_in(text, "") is None
    assert re.search(READ_BY_RELEASE_1, text)[1] == attempt.digest
    assert markers.is_withdrawn(text) == withdrawn


@given(st.builds(Claim, launch=KEYS, owner=st.just("0123456789ab"), until=TIMES, key=OVERLAP_KEYS))
def test_a_claim_fits_120_characters_and_reads_back(claim):
    assert len(text := markers.of_claim(claim)) <= 120
    assert (markers.attempt_in(text), markers.claim_in(text, "")) == (None, claim)


@given(st.builds(QueueEntry, launch=KEYS, since=TIMES, until=TIMES, key=OVERLAP_KEYS))
def test_a_queue_entry_fits_120_characters_reads_back_and_is_neither_claim_nor_start(entry):
    assert len(text := markers.of_queue_entry(entry)) <= 120
    assert markers.queue_entry_in(text, "") == entry
    assert not re.search("hana-xsa-task/1 (claim|run|withdrawn) ", text)


def test_an_overlap_key_is_stored_as_release_2_stores_it():
    assert markers.overlap_key_digest("EMEA") == "l5jtk"


def test_markers_are_written_as_release_1_wrote_them():
    launch, digest = markers.stored_launch_id("März"), markers.digest("{}")
    attempt = Attempt(sequence=7, launch=launch, number=1, time=1930089600, digest=digest)
    assert markers.of_attempt(attempt) == released_marker(7, "~86ac4d6762519c9df9013bd7b54723d5")


@given(ATTEMPTS, st.integers(0, 120), st.text("0 9=Zé٣", max_size=3))
def test_a_damaged_marker_never_crashes_a_listing(mark, position, damage):
    text = markers.of_attempt(mark)
    found = markers.attempt_in(text[:position] + damage + text[position + len(damage) :])
    assert found is None or found.time == mark.time or text.index(" at=") < position + len(damage)


LOGGED = set(State) - {State.NOT_VISIBLE_YET, State.WITHDRAWN, State.NOT_FETCHED}
RUNS = st.builds(
    Run,
    job_id=st.just(1),
    schedule_id=st.just("s"),
    state=st.sampled_from(sorted(LOGGED, key=str)),
)


@given(st.lists(RUNS, max_size=4), st.booleans())
def test_success_needs_every_begun_run_to_have_succeeded_in_any_order(runs, active):
    record = Record(id="s", job_id=1, description="", active=active, logs=tuple(runs))
    state, begun = record.run().state, {run.state for run in runs} - {State.PENDING}
    assert (state is State.SUCCEEDED) == (begun == {State.SUCCEEDED})
    assert (state is State.FAILED) == (begun == {State.FAILED})
    assert state is replace(record, logs=tuple(runs[::-1])).run().state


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


@pytest.mark.slow
def test_a_launch_learns_from_the_runs_before_it(either):
    rig = either(runs=[{"duration": 600}])
    first, *_, fourth = [poll_times(rig) for _ in range(4)]
    assert len(fourth) < len(first) / 3
    assert fourth[-1] - fourth[-2] < 4


@needs_http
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
