"""Signals and time limits, on a fake clock."""

import pytest

from hana_xsa_task.model.result import Code

ID = ("--launch-id", "night-1")


def test_a_timeout_leaves_the_job_running_and_a_re_run_attaches(either):
    rig = either(runs=[{"duration": 30}])
    ran = rig.run(*ID, "--timeout", "5s")
    assert (ran.code, round(rig.clock.now())) == (22, 5)
    assert ran.codes == {Code.STILL_RUNNING, Code.TIMED_OUT}
    assert (rig.run(*ID).code, len(rig.executions)) == (0, 1)


def test_a_timeout_before_the_schedule_fires_withdraws_it(either):
    rig = either(fire_delay=60)
    assert rig.run("--timeout", "5s").code == 1
    rig.clock.sleep(600)
    assert not rig.executions


def test_a_run_that_ended_just_before_the_timeout_keeps_its_verdict(either):
    rig = either(runs=[{"duration": 50}])
    assert rig.run("--timeout", "55", "--min-poll-interval", "60").code == 0


@pytest.mark.parametrize("signal", [2, 15])
def test_a_cancel_before_the_schedule_fires_withdraws_it(either, signal):
    rig = either(fire_delay=60)
    rig.cancel_after(10, signal)
    ran = rig.run(*ID)
    assert ran.code == 128 + signal
    assert Code.WITHDRAWN in ran.codes
    assert rig.clock.now() < 15
    assert (rig.run(*ID).code, len(rig.executions)) == (0, 1)


def test_a_cancel_during_a_long_pause_says_at_once_that_the_job_goes_on(any_xsa):
    rig = any_xsa(fire_delay=0, runs=[{"duration": 3600}])
    rig.cancel_after(100)
    ran = rig.run(*ID, "--poll-interval", "360", "--min-poll-interval", "360")
    assert (ran.code, rig.clock.now()) == (143, 100)
    assert ["hana-xsa-task watch" in line for line in ran.told("stopping")] == [True]
    assert Code.STILL_RUNNING in ran.codes
    assert "hana-xsa-task watch" in ran.advice


def test_a_schedule_that_fires_as_it_is_withdrawn_is_reported_as_running(any_xsa):
    rig = any_xsa(fire_delay=10.5, runs=[{"duration": 100}])
    rig.cancel_after(10)
    rig.fault(on="update", delay=1)
    ran = rig.run(*ID)
    assert Code.STILL_RUNNING in ran.codes
    assert "withdrawn" not in rig.schedules[0].description


def test_a_cancel_that_cannot_reach_the_scheduler_does_not_pretend(either):
    rig = either(fire_delay=60)
    rig.clock.after(9, lambda: rig.fault(status=502, times=None))
    rig.cancel_after(10)
    ran = rig.run()
    assert ran.code == 143
    assert Code.MAY_HAVE_RUN in ran.codes
    assert rig.clock.now() < 15


def test_a_cancel_while_the_start_is_in_doubt_finds_and_withdraws_the_schedule(either):
    rig = either(fire_delay=60)
    rig.fault(on="start", status=504, takes_effect_after=3.5)
    rig.cancel_after(3)
    assert Code.WITHDRAWN in rig.run().codes
    rig.clock.sleep(600)
    assert (rig.executions, rig.claims) == ([], [])


def test_a_cancel_in_the_queue_has_started_nothing(either):
    rig = either(schedules=[{"cron": "*", "ran": [{"ago": 1, "duration": 900}]}])
    rig.cancel_after(60)
    ran = rig.run()
    assert (ran.code, rig.executions, len(rig.schedules)) == (143, [], 1)
    assert Code.NOTHING_STARTED in ran.codes


def test_a_cancel_between_the_claim_and_the_start_leaves_no_claim(xsa):
    rig = xsa()
    rig.fault(on="list", skip=1, call=rig.cancel)
    assert (rig.run().code, rig.writes) == (143, ["claim", "delete"])


@pytest.mark.parametrize(
    ("flags", "is_safe"), [(ID, True), ((), False), ((*ID, "--run-again"), False)]
)
def test_the_result_says_whether_a_re_run_is_safe(xsa, flags, is_safe):
    ran = xsa(runs=[{"duration": 30}]).run(*flags, "--timeout", "5")
    assert (Code.RE_RUN_NOT_SAFE not in ran.codes) == is_safe


def test_a_schedule_is_switched_off_even_if_it_cannot_be_read(xsa):
    rig = xsa(fire_delay=600)
    rig.fault(on="read", status=502, times=None)
    rig.cancel_after(10)
    assert rig.run().code == 143
    rig.clock.sleep(3600)
    assert not rig.executions


def test_a_withdrawal_that_could_not_be_recorded_says_what_a_re_run_needs(xsa):
    rig = xsa(fire_delay=600)
    rig.fault(on="update", skip=1, status=502, times=None)
    rig.cancel_after(10)
    ran = rig.run(*ID)
    assert Code.WITHDRAWN in ran.codes
    assert rig.schedules[0].id in ran.last.split("--run-again-after")[1]


@pytest.mark.slow
def test_a_rate_limit_does_not_defeat_a_withdrawal(either):
    rig = either(fire_delay=3600)
    for action in ("update", "abort"):
        rig.fault(on=action, status=429, headers={"Retry-After": "1"})
    assert rig.run().code == 1
    rig.clock.sleep(7200)
    assert not rig.executions


def test_a_cancel_while_the_claim_is_being_written_deletes_it(any_xsa):
    rig = any_xsa()
    rig.fault(on="claim", takes_effect_after=1, drop=True, call=rig.cancel)
    assert rig.run().code == 143
    rig.clock.sleep(5)
    assert rig.schedules == []


@pytest.mark.parametrize("fire_delay", [0, 60])
def test_a_hang_up_withdraws_but_never_aborts(either, fire_delay):
    rig = either(fire_delay=fire_delay, runs=[{"duration": 100}])
    rig.cancel_after(10, signal=1)
    assert rig.run().code == 129
    rig.clock.sleep(600)
    assert [run.result for run in rig.executions] == ([] if fire_delay else ["SUCCESS"])


def test_a_launch_that_only_attached_leaves_the_owners_job_alone(either):
    rig = either(fire_delay=0, runs=[{"duration": 100}])
    rig.run(*ID, "--no-wait")
    rig.cancel_after(10, signal=2)
    assert Code.STILL_RUNNING in rig.run(*ID).codes
    rig.clock.sleep(600)
    assert rig.executions[0].result == "SUCCESS"
