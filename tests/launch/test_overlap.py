"""Runs of one job do not collide."""

import pytest

from hana_xsa_task.model.result import Code

from ..rig import CRON, SM37, marker

RUNNING = CRON | {"ran": [{"ago": 300, "duration": 900}]}


def claim(launch, until):
    return {
        "description": f"hana-xsa-task/1 claim id={launch} by=a1 until={until}",
        "active": False,
    }


def test_we_wait_for_a_cron_run_and_then_start_ours(either):
    rig = either(schedules=[RUNNING])
    ran = rig.run()
    assert (ran.code, len(ran.told("waiting"))) == (0, 1)
    assert 0 < rig.executions[0].started - rig.schedules[0].runs[0].ended <= 11


@pytest.mark.parametrize(
    ("flags", "code", "outcome"),
    [
        (["--if-running", "fail"], 21, "busy"),
        (["--if-running", "skip"], 0, "skipped"),
        (["--queue-timeout", "0"], 21, "busy"),
    ],
)
def test_giving_way_names_the_live_run_and_its_age(either, flags, code, outcome):
    rig = either(schedules=[RUNNING])
    result = rig.run(*flags, "--json").json
    assert (result["exit_code"], result["outcome"]) == (code, outcome)
    origin = "periodic" if rig.system == SM37 else "nightly"
    assert all(value in result["status_description"] for value in (origin, " 5m"))
    assert not rig.writes


@pytest.mark.parametrize("limit", ["--queue-timeout", "--timeout"])
def test_the_wait_in_the_queue_is_bounded(either, limit):
    rig = either(schedules=[RUNNING])
    assert (rig.run(limit, "2m").code, round(rig.clock.now())) == (21, 120)


def test_allow_starts_regardless_and_needs_no_claim(either):
    rig = either(schedules=[RUNNING])
    assert rig.run("--if-running", "allow").code == 0
    the_job_itself = {"claim"} if rig.system == SM37 else set()
    assert (set(rig.writes), len(rig.executions)) == ({"start"} | the_job_itself, 1)


@pytest.mark.parametrize(
    "schedule",
    [
        CRON | {"ran": [{"ago": 30 * 86400, "duration": None}]},
        CRON,
        {"fires_in": 120},
        {"fires_in": 10, "active": False},
    ],
    ids=["stale", "cron tomorrow", "due in two minutes", "switched off"],
)
def test_what_is_not_live_does_not_block(either, schedule):
    assert either(schedules=[schedule]).run("--if-running", "fail").code == 0


def test_a_schedule_past_its_end_time_does_not_block(any_xsa):
    assert any_xsa(schedules=[{"fires_in": 0, "ends_in": -5}]).run("--if-running", "fail").code == 0


def test_somebody_elses_schedule_that_is_about_to_fire_is_waited_for_to_its_end(either):
    rig = either(schedules=[{"fires_in": 45}], runs=[{"duration": 200}])
    assert rig.run().code == 0
    assert len(rig.executions) == 2
    assert not rig.overlapped


def test_skip_serves_a_job_that_sometimes_outlasts_its_interval(either):
    rig = either(runs=[{"duration": 400}, {"duration": 60}])
    outcomes = []
    for _ in range(3):
        outcomes.append(rig.run("--if-running", "skip", "--no-wait", "--json").json["outcome"])
        rig.clock.sleep(300)
    assert outcomes == ["started", "skipped", "started"]


def test_the_latest_run_is_found_among_many_of_the_same_second(any_xsa):
    done = [{"description": marker(n, f"old{n}"), "ran": [{"ago": 5}]} for n in range(1, 9)]
    live = {"description": marker(9, "live"), "ran": [{"ago": 1, "duration": 99}]}
    rig = any_xsa(schedules=[*done[:4], live, *done[4:]])
    assert rig.run("--if-running", "fail").code == 21


def test_a_dead_launchs_claim_delays_us_until_it_expires_by_the_schedulers_clock(xsa):
    rig = xsa(schedules=[claim("dead", "20310304T030200Z")], scenario={"clock_skew": 3600})
    assert rig.run("--if-running", "fail").code == 0
    assert 120 < rig.clock.now() < 135
    assert not rig.claims


def test_under_allow_only_a_claim_of_our_own_launch_id_counts(xsa):
    rig = xsa(schedules=[claim("ours", "20310304T020200Z")])
    rig.run("--if-running", "allow", "--launch-id", "other")
    assert rig.clock.now() < 5
    rig.run("--if-running", "allow", "--launch-id", "ours")
    assert rig.clock.now() > 120


def test_no_start_follows_a_claim_that_took_too_long(xsa):
    rig = xsa()
    rig.fault(on="list", skip=1, times=3, delay=25, status=500)
    assert rig.run().code == 0
    assert rig.writes == ["claim", "delete", "claim", "start", "delete"]


def test_a_claim_that_cannot_be_deleted_does_not_change_the_verdict(xsa):
    rig = xsa()
    rig.fault(on="delete", status=500, times=None)
    ran = rig.run()
    assert ran.code == 0
    assert Code.CLAIM_LEFT in ran.codes


def test_the_requests_before_the_start_do_not_grow_with_old_schedules(xsa):
    def requests_before_the_start(count):
        old = [{"description": marker(n, f"old{n}"), "ran": [{"ago": 999}]} for n in range(count)]
        rig = xsa(schedules=[CRON, *old])
        assert rig.run("--deactivate-recurring", "--copy-data", "--launch-id", "new").code == 0
        return rig.actions.index("start") + 1

    assert requests_before_the_start(100) == requests_before_the_start(10_000) <= 12


@pytest.mark.slow
def test_a_listing_that_rode_out_an_outage_is_repeated_before_the_start(any_xsa):
    done = {"description": marker(1, "old"), "ran": [{"ago": 999}]}
    rig = any_xsa(schedules=[CRON | {"fires_in": 120}, done], runs=[{"duration": 3600}, {}])
    rig.fault(on="read", skip=1, status=502, lasts=300)
    assert (rig.run().code, len(rig.executions), rig.overlapped) == (0, 2, False)


def test_a_status_that_we_do_not_know_blocks_only_until_its_run_has_ended(either):
    rig = either(schedules=[CRON | {"ran": [{"ago": 999, "status": "Q"}]}])
    assert rig.run("--if-running", "skip", "--json").json["outcome"] == "succeeded"


@pytest.mark.parametrize("policy", ["wait", "fail", "skip"])
def test_a_dry_run_that_may_not_wait_for_a_claim_says_what_the_real_run_does(xsa, policy):
    rig = xsa()
    rig.fault(on="start", status=504)
    assert rig.run("--launch-id", "night").code == 22  # It leaves its claim.
    flags = ("--if-running", policy, "--queue-timeout", "0", "--json")
    assert rig.run(*flags, "--dry-run").json["plan"]["action"] == "fail"
    assert rig.run(*flags).code == 21
