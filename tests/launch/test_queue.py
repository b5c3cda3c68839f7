"""Waiting launches start in order of arrival, and overlap keys let runs go side by side."""

import re

import pytest

from hana_xsa_task.model.result import Code
from hana_xsa_task.systems import markers
from hana_xsa_task.text import stamp

from ..rig import CRON, JOB, finish, marker, needs_keys, wait_until

RUNNING = CRON | {"ran": [{"ago": 300, "duration": 900}]}
EMEA, APAC = ("--overlap-key", "EMEA"), ("--overlap-key", "APAC")


def queue_entry(launch, at="20310304T015900Z", until="20310304T020200Z", key=None):
    """As release 2.0.0 writes it."""
    text = f"hana-xsa-task/1 place id={launch} at={at} until={until}"
    return {"description": text + (f" k={key}" if key else ""), "active": False}


@pytest.mark.slow
def test_real_processes_start_in_the_order_of_their_arrival(xsa):
    rig, processes = xsa(real=True, schedules=[CRON | {"ran": [{"ago": 0, "duration": None}]}]), []
    for day in "531":
        processes.append(rig.spawn("run", JOB, "--launch-id", f"day{day}"))
        wait_until(lambda: len(rig.queue) == len(processes))
        second = stamp(rig.clock.wall())
        wait_until(lambda second=second: stamp(rig.clock.wall()) > second)
    with rig.mock.service.world() as world:
        world.finish(cron := rig.schedules[0], cron.runs[0], "SUCCESS", "")
    ran = list(map(finish, processes))
    assert [run.description.split("id=")[1][:4] for run in rig.executions] == [
        "day5",
        "day3",
        "day1",
    ]
    assert re.search(r"\b3\.$", ran[2].out.splitlines()[1])  # Its position in the queue.
    assert (rig.overlapped, rig.queue, rig.claims) == (False, [], [])


def test_a_killed_launchs_queue_entry_holds_us_back_until_it_expires(any_xsa):
    rig = any_xsa(schedules=[queue_entry("dead")])
    ran = rig.run()
    assert (ran.code, "dead" in ran.told("waiting")[0], rig.queue) == (0, True, [])
    assert 120 < rig.clock.now() < 135


def test_a_system_that_is_always_slow_does_not_keep_a_killed_launchs_entry_alive(xsa):
    rig = xsa(schedules=[queue_entry("dead")])
    rig.fault(on="list", delay=25, times=None)
    assert (rig.run().code, rig.clock.now() < 1500) == (0, True)


def test_a_re_run_takes_over_the_queue_entry_of_its_killed_try(xsa):
    rig = xsa(schedules=[queue_entry("ours"), queue_entry("later", at="20310304T015930Z")])
    assert (rig.run("--launch-id", "ours").code, len(rig.queue)) == (0, 1)
    assert rig.clock.now() < 5


@pytest.mark.parametrize(
    ("policy", "outcome"), [("fail", "busy"), ("skip", "skipped"), ("allow", "succeeded")]
)
def test_fail_and_skip_count_waiting_launches_as_live(xsa, policy, outcome):
    rig = xsa(schedules=[queue_entry("waiting")])
    assert rig.run("--if-running", policy, "--json").json["outcome"] == outcome
    assert "place" not in rig.actions


def test_a_queue_entry_never_lapses_in_a_long_wait_and_is_one_schedule_or_two(any_xsa):
    rig, seen = any_xsa(schedules=[RUNNING]), []

    def check_entries():
        ends = [markers.queue_entry_in(each.description, "").until for each in rig.queue]
        seen.append(len(ends) <= 2 and max(ends) > rig.clock.wall())

    for second in range(5, 600, 5):
        rig.clock.after(second, check_entries)
    assert (rig.run().code, set(seen), rig.queue) == (0, {True}, [])


@pytest.mark.parametrize("lost_reply", [False, True])
def test_a_cancel_gives_the_queue_entry_up(xsa, lost_reply):
    rig = xsa(schedules=[RUNNING])
    rig.fault(on="place", when="after", drop=lost_reply)
    rig.cancel_after(5)
    assert (rig.run().code, rig.queue) == (143, [])


def test_a_queue_entry_that_cannot_be_stored_costs_only_the_order(xsa):
    rig = xsa(schedules=[RUNNING])
    rig.fault(on="place", times=None, status=500)
    ran = rig.run()
    assert (ran.code, Code.NO_QUEUE_ENTRY in ran.codes, rig.overlapped) == (0, True, False)


def test_the_first_in_the_queue_notices_the_end_soon_and_the_others_read_nothing(xsa):
    usual = [{"ago": 9000 * n, "duration": 900} for n in (3, 2, 1)]
    rig = xsa(schedules=[CRON | {"ran": usual + RUNNING["ran"]}])
    rig.run("--no-wait")
    assert rig.clock.now() - 600 < 4
    rig = xsa(
        schedules=[RUNNING, *(queue_entry(f"w{n}", until="20310305T000000Z") for n in range(9))]
    )
    assert rig.run("--queue-timeout", "10m").code == 21
    assert (rig.actions.count("read"), rig.actions.count("list") < 20) == (1, True)


def test_prune_takes_expired_queue_entries_and_status_counts_the_others(xsa):
    rig = xsa(schedules=[queue_entry("old", until="20310101T000000Z"), queue_entry("waiting")])
    assert rig.cli("prune", JOB, "--older-than", "1d").code == 0
    assert ["id=old" in each.description for each in rig.queue] == [False]
    assert rig.cli("status").last.endswith("1 waiting")


@needs_keys
def test_different_keys_run_side_by_side_and_one_key_never_twice(either):
    rig = either(runs=[{"duration": 100}])
    flags = "--if-running", "fail", "--no-wait"
    keys = [EMEA, APAC, ("--overlap-key", " emea"), (), ("--overlap-key", "US")]
    assert [rig.run(*flags, *key).code for key in keys] == [0, 0, 21, 21, 0]
    ran = rig.run(*APAC)
    assert (ran.code, Code.OVERLAP in ran.codes, rig.clock.now() > 200) == (0, False, True)


@needs_keys
def test_a_run_without_a_key_keeps_every_key_waiting(either):
    assert either(schedules=[RUNNING]).run("--if-running", "fail", *EMEA).code == 21


@pytest.mark.parametrize("key", [EMEA, ()])
def test_a_long_run_is_found_behind_many_of_other_keys(any_xsa, key):
    rig = any_xsa(runs=[{"duration": 9000}, {}])
    rig.run("--no-wait", *EMEA)
    assert [rig.run(*APAC).code for _ in range(5)] == [0] * 5
    assert rig.run("--if-running", "fail", *key).code == 21


def test_a_waiting_launch_stands_only_behind_those_that_it_conflicts_with(xsa):
    rig = xsa(schedules=[queue_entry("emea", key=markers.overlap_key_digest("EMEA"))])
    assert [rig.run("--if-running", "fail", *key).code for key in (APAC, EMEA, ())] == [0, 21, 21]


@needs_keys
def test_one_keys_success_does_not_pass_for_another_under_the_same_launch_id(either):
    rig = either()
    assert [rig.run("--launch-id", "x", *key).code for key in (EMEA, APAC, EMEA)] == [0, 20, 0]
    assert len(rig.executions) == 1


@needs_keys
def test_status_goes_by_key(over_http):
    rig = over_http(runs=[{"result": "ERROR"}, {}])
    rig.run("--launch-id", "emea-4", *EMEA)
    for _ in range(6):
        rig.run(*APAC)
    ran = rig.cli("status")
    assert (ran.code, ran.out.splitlines()[3].split()[:3]) == (3, ["emea-4", "failed", "failed"])
    rig.run("--launch-id", "emea-4", *EMEA)
    assert rig.cli("status").code == 0


def test_a_key_that_came_back_cut_conflicts_with_all(xsa):
    cut = {"description": marker(1, "a") + " k=abc", "ran": [{"ago": 1, "duration": 99}]}
    assert xsa(schedules=[cut]).run("--if-running", "fail", *EMEA).code == 21
