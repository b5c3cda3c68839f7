"""Not seeing a run is no proof that there is none."""

import json
from pathlib import Path

import pytest

from hana_xsa_task import Launch
from hana_xsa_task.mock import Quirks
from hana_xsa_task.model.result import Code
from hana_xsa_task.settings.fields import Caller
from hana_xsa_task.transport import wire

from ..rig import ABAP, CRON, JOB, RFC, SM37, XSA, marker
from ..simulation import network

ID = ("--launch-id", "night-1")
NOT_FOUND = {"status": 404, "body": '{"code": 404, "message": "Schedule Not Found"}'}
NO_STATUS = {"body": network.NOT_FOUND[SM37].body.decode()}
NO_STATUS_OVER_RFC = {"body": network.NOT_FOUND[RFC].body.decode()}
NO_SUCH_JOB = {"status": 400, "body": '{"error": {"code": "APJ_RT/003", "message": {"value": ""}}}'}
LONG = [{"duration": 100}]


def lagging(quirks, **lags):
    return quirks.model_copy(update=lags)


@pytest.mark.parametrize("running", [CRON, {"description": marker(1, "other")}], ids=str)
@pytest.mark.parametrize("policy", ["wait", "fail"])
def test_one_404_for_a_listed_schedule_does_not_make_the_job_free(any_xsa, running, policy):
    rig = any_xsa(schedules=[running | {"ran": [{"ago": 9, "duration": 200}]}])
    rig.fault(on="read", **NOT_FOUND)
    assert rig.run("--if-running", policy).code == (0 if policy == "wait" else 21)
    assert all(run.started > rig.schedules[0].runs[0].ended for run in rig.executions)


def test_one_404_for_a_finished_schedule_does_not_make_the_job_busy(any_xsa):
    rig = any_xsa(schedules=[{"description": marker(1, "old"), "ran": [{"ago": 999}]}])
    rig.fault(on="read", **NOT_FOUND)
    assert rig.run("--if-running", "skip", "--json").json["outcome"] == "succeeded"


@pytest.mark.parametrize("skip", [0, 5])
def test_one_poll_that_does_not_find_our_run_is_not_its_end(over_http, system, skip):
    rig = over_http(runs=LONG)
    replies = {XSA: NOT_FOUND, ABAP: NO_SUCH_JOB, SM37: NO_STATUS, RFC: NO_STATUS_OVER_RFC}
    rig.fault(on="read", skip=skip, **replies[system])
    assert rig.run().code == 0


def test_one_listing_without_the_run_that_we_wait_for_does_not_end_the_wait(xsa, system):
    rig = xsa(system=system, schedules=[{"description": "other", "fires_in": 0}], runs=LONG)
    rig.clock.after(20, lambda: setattr(rig.schedules[0], "listed_from", rig.clock.wall() + 25))
    ran = rig.run("--poll-interval", "5")  # So often it lists the job, and not only polls the run.
    assert (ran.code, len(rig.executions), rig.overlapped) == (0, 2, False)


def test_a_run_that_was_seen_is_never_said_not_to_have_run(any_xsa):
    rig = any_xsa(runs=LONG)

    def lose_the_log():
        body = {"scheduleId": rig.schedules[0].id, "active": True, "logs": []}
        rig.fault(on="read", lasts=30, body=json.dumps(body))

    rig.clock.after(10, lose_the_log)
    rig.cancel_after(20)
    ran = rig.run(*ID)
    assert (Code.RESULT_UNKNOWN in ran.codes, "update" in rig.actions) == (True, False)
    assert (rig.run(*ID).code, len(rig.executions)) == (0, 1)


@pytest.mark.parametrize("inactive_at", ["trigger", "end"])
class TestARunThatShowsLate:
    @pytest.fixture
    def rig(self, xsa, quirks, inactive_at):
        return xsa(quirks=lagging(quirks, log_lag=5, inactive_at=inactive_at), runs=LONG)

    def test_holds_a_second_launch_back(self, rig):
        rig.run("--no-wait")
        rig.clock.sleep(1)
        assert (rig.run().code, len(rig.executions), rig.overlapped) == (0, 2, False)

    @pytest.mark.parametrize("retry", [ID, ()], ids=["same id", "other id"])
    def test_is_not_doubled_after_a_cancel(self, rig, inactive_at, retry):
        rig.cancel_after(1)
        ran = rig.run(*ID)
        assert (Code.WITHDRAWN if inactive_at == "end" else Code.MAY_HAVE_RUN) in ran.codes
        assert (rig.run(*retry).code, rig.overlapped) == (0, False)
        assert len(rig.executions) == (1 if retry else 2)


def test_only_a_withdrawal_that_may_be_fresh_is_watched(xsa):
    def seconds_to_start(pause, **quirks):
        rig = xsa(fire_delay=10, quirks=Quirks(**quirks))
        rig.run(*ID, "--timeout", "1")
        rig.clock.sleep(pause)
        before = rig.clock.now()
        assert rig.run(*ID, "--no-wait", "--queue-timeout", "0").code == 0
        return rig.clock.now() - before

    assert 29 <= seconds_to_start(0) <= 41
    assert seconds_to_start(60) == 0
    assert 30 <= seconds_to_start(60, modified_at=False) <= 41


@pytest.mark.parametrize("lag", [0.3, 5])
def test_a_listing_that_lags_neither_stops_a_start_nor_lets_a_second_through(
    xsa, system, quirks, lag
):
    rig = xsa(system=system, quirks=lagging(quirks, listing_lag=lag), runs=LONG)
    assert (rig.run("--no-wait").code, rig.run("--if-running", "fail").code) == (0, 21)
    assert not rig.claims


def test_a_pending_start_is_live_although_the_date_header_is_behind(over_http):
    rig = over_http(scenario={"date_lag": 90}, fire_delay=20, runs=LONG)
    rig.run("--no-wait")
    assert (rig.run().code, len(rig.executions), rig.overlapped) == (0, 2, False)


@pytest.mark.slow
def test_an_outage_in_the_middle_of_a_listing_makes_it_too_old(xsa):
    old = [{"ran": [{"ago": 9999}]}] * 1001
    cron = CRON | {"fires_in": 120}
    rig = xsa(system=ABAP, schedules=[cron, *old], runs=[{"duration": 3600}, {}])
    rig.fault(on="list", about="skiptoken", status=502, lasts=300)
    assert (rig.run().code, len(rig.executions), rig.overlapped) == (0, 2, False)


def test_another_tools_run_is_seen_although_its_schedule_turned_inactive(any_xsa):
    old = [{"description": "Universal Controller", "ran": [{"ago": 9999}]}] * 20
    rig = any_xsa(schedules=[*old, {"ran": [{"ago": 9, "duration": 99}]}])
    assert rig.run("--if-running", "fail").code == 21
    assert rig.actions.count("read") <= 7


@pytest.mark.parametrize("schedule", [{"description": marker(1, "old")}, CRON], ids=str)
@pytest.mark.parametrize("trouble", ["500", "too large"])
def test_one_schedule_that_cannot_be_read_blocks_no_command(xsa, monkeypatch, schedule, trouble):
    monkeypatch.setattr(wire, "REPLY_LIMIT", 1 << 20)
    log = "x" * (2 << 20) if trouble == "too large" else ""
    rig = xsa(schedules=[schedule | {"ran": [{"ago": 3 * 86400, "log": log}]}])
    broken = rig.schedules[0].id
    if trouble == "500":
        rig.fault(on="read", about=broken, status=500, times=None)
    ran = rig.run()
    assert (ran.code, broken in ran.last) == (0, True)
    assert Code.OTHER_RUNS_NOT_CHECKED in ran.codes
    assert "succeeded" in rig.cli("history", JOB).out
    assert rig.cli("prune", JOB, "--older-than", "0").code == 0
    assert [each.id for each in rig.schedules] == [broken]


def test_a_read_that_only_serves_pacing_cannot_fail_a_launch(xsa):
    rig = xsa(schedules=[CRON])
    rig.fault(on="read", about=rig.schedules[0].id, status=502, times=None)
    assert (rig.run("--if-running", "allow", "--no-wait").code, rig.clock.now()) == (0, 0)


@pytest.mark.slow
def test_after_a_schedule_has_disappeared_nobody_is_told_or_made_to_re_run(either):
    rig = either(runs=[{"duration": 600}])
    rig.clock.after(30, lambda: rig.schedules[0].job.schedules.clear())
    result = rig.run(*ID, "--json").json
    assert "re_run_not_safe" in result["codes"]
    caller = Caller(unfinished=result["schedule_id"])

    def retry(**more):
        return Launch(rig.fields(launch_id=ID[1], **more), clock=rig.clock, caller=caller).run()

    assert (retry().exit_code, len(rig.executions)) == (22, 1)
    assert retry(run_again_after=result["schedule_id"]).exit_code == 0


def test_a_withdrawal_that_cannot_be_confirmed_is_not_built_on(xsa):
    rig = xsa(quirks=Quirks(log_lag=10), runs=[{"duration": 600}])
    rig.cancel_after(2)
    rig.run(*ID)
    rig.fault(on="read", status=500, lasts=200)
    assert (rig.run(*ID).code, len(rig.executions)) == (22, 1)


def test_a_schedule_that_is_still_listed_as_on_is_switched_off_once(xsa):
    rig = xsa(schedules=[CRON])
    stale = {"scheduleId": rig.schedules[0].id, "cron": "*", "active": True}
    rig.fault(on="list", times=2, body=json.dumps({"_id": 1, "name": JOB, "schedules": [stale]}))
    rig.fault(on="read", times=2, body=json.dumps(stale))
    assert (rig.run("--deactivate-recurring").code, rig.actions.count("update")) == (0, 1)


def test_without_a_claim_one_listing_is_still_not_enough_to_start(xsa):
    rig = xsa(system=ABAP)
    Path.home().touch()
    rig.run(*ID)
    rig.fault(on="list", body='{"d": {"results": []}}')
    assert (rig.run(*ID).code, len(rig.executions)) == (0, 1)
