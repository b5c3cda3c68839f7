"""What a launch cannot prevent, it says in its last line."""

import pytest

from hana_xsa_task.model.result import Code

from ..rig import CRON, JOB, marker, needs_descriptions, needs_duplicate_starts

ID = ("--launch-id", "night-1")


def names_both(rig, ran):
    starts = [each.id.replace("-", "") for each in rig.schedules if " run " in each.description]
    are_named = all(id in ran.advice.replace("-", "").lower() for id in starts)
    return ran.code == 22 and Code.DUPLICATE_START in ran.codes and are_named


@pytest.mark.slow
@pytest.mark.parametrize("results", [["SUCCESS", "SUCCESS"], ["ERROR", "ERROR"]], ids=str)
@pytest.mark.parametrize("named", [0, 1])
@needs_duplicate_starts
def test_a_start_that_a_gateway_repeats_is_unknown_until_either_is_named(over_http, results, named):
    runs = [{"duration": 500, "result": results[0]}, {"duration": 5, "result": results[1]}, {}]
    rig = over_http(runs=runs)
    rig.fault(on="start", repeat=True)
    ran = rig.run(*ID)
    assert names_both(rig, ran)
    assert all(run.ended for run in rig.executions)
    assert names_both(rig, rig.run(*ID))
    assert names_both(rig, rig.cli("watch", JOB, *ID))
    assert rig.run(*ID, "--dry-run").result.plan.action == "report"
    assert "exit 22" in rig.run(*ID, "--dry-run").last
    assert len(rig.executions) == 2
    either = [word for word in ran.advice.split() if len(word) > 30][named]
    again = (*ID, "--run-again-after", either)
    assert [rig.run(*again).code, rig.run(*again).code, len(rig.executions)] == [0, 0, 3]


@needs_duplicate_starts
def test_a_duplicate_start_that_comes_late_is_found_at_the_end(over_http):
    rig = over_http(runs=[{"duration": 100}])

    def repeat():
        [start] = [request for action, request in rig.mock.requests if action == "start"]
        rig.mock.service.answer(start)

    rig.clock.after(50, repeat)
    assert names_both(rig, rig.run())
    assert rig.executions[1].ended


@needs_duplicate_starts
def test_a_duplicate_start_is_reported_without_waiting_and_withdrawn_by_a_cancel(over_http):
    rig = over_http(fire_delay=60)
    rig.fault(on="start", repeat=True, times=None)
    rig.cancel_after(10)
    assert Code.WITHDRAWN in rig.run().codes
    rig.clock.sleep(600)
    assert not rig.executions
    assert rig.run("--no-wait").code == 22


def test_a_claim_that_a_gateway_repeats_is_not_left_behind(any_xsa):
    rig = any_xsa()
    rig.fault(on="claim", repeat=True)
    assert (rig.run().code, rig.claims) == (0, [])


def test_a_cron_run_beside_ours_is_a_warning_unless_that_is_allowed(either):
    rig = either(schedules=[CRON | {"fires_in": 70, "every": 200}], runs=[{"duration": 100}])
    result = rig.run("--json").json
    assert (result["exit_code"], "overlap" in result["codes"]) == (0, True)
    assert Code.OVERLAP not in rig.run("--if-running", "allow").codes


def test_runs_that_follow_each_other_are_no_overlap(either):
    rig = either(schedules=[CRON | {"ran": [{"ago": 1, "duration": 9}], "active": False}])
    assert [rig.run("--json").json["warnings"] for _ in range(3)] == [[]] * 3


@pytest.mark.parametrize("limit", [40, 70])
@needs_descriptions
def test_a_marker_that_comes_back_cut_is_a_warning(over_http, limit):
    rig = over_http(description_limit=limit, runs=[{"duration": 100}])
    ran = rig.run(*ID)
    assert (ran.code, Code.MARKER_CUT in ran.codes) == (0, True)
    assert len(rig.schedules) == 1
    assert Code.RE_RUN_NOT_SAFE in rig.run("--launch-id", "night-2", "--timeout", "9").codes


def test_where_markers_are_cut_a_start_in_doubt_is_not_to_be_re_run(xsa):
    rig = xsa(description_limit=30)
    rig.fault(on="start", when="after", drop=True)
    assert Code.RE_RUN_NOT_SAFE in rig.run(*ID).codes


def test_a_listing_that_fails_is_a_warning(over_http):
    rig = over_http(runs=[{"duration": 100}])
    rig.fault(on="start", call=lambda: rig.fault(on="list", status=502, times=None))
    ran = rig.run()
    assert (ran.code, Code.OTHER_RUNS_NOT_CHECKED in ran.codes) == (0, True)
    assert sum(warning in ran.last for warning in ran.result.warnings) == 2


def test_recurring_schedules_go_off_first_and_the_result_says_so(any_xsa):
    overlapping = CRON | {"fires_in": 1, "every": 60, "ran": [{"ago": 9, "duration": 90}]}
    rig = any_xsa(schedules=[overlapping])
    ran = rig.run("--deactivate-recurring", "--if-running", "fail")
    assert (ran.code, rig.schedules[0].active) == (21, False)
    assert ran.result.switched_off == (rig.schedules[0].id,)
    assert Code.RECURRING_SCHEDULE_RAN in ran.codes
    assert any(rig.schedules[0].runs[0].id in warning for warning in ran.result.warnings)


def test_a_re_run_of_a_success_switches_off_what_a_restart_has_switched_on(any_xsa):
    rig = any_xsa(schedules=[CRON])
    assert rig.run(*ID, "--deactivate-recurring").result.started_job
    rig.schedules[0].active = True
    ran = rig.run(*ID, "--deactivate-recurring")
    assert (ran.code, rig.schedules[0].active) == (0, False)
    assert (ran.result.started_job, ran.result.switched_off) == (False, (rig.schedules[0].id,))


@pytest.mark.parametrize(("ago", "named"), [(120, True), (86400, False)])
def test_a_cron_run_that_has_just_done_the_work_is_named(any_xsa, ago, named):
    rig = any_xsa(schedules=[CRON | {"ran": [{"ago": ago}]}])
    assert (rig.schedules[0].runs[0].id in rig.run("--deactivate-recurring").last) == named


def test_a_last_run_with_no_known_end_is_named_once(either):
    rig = either(schedules=[CRON | {"ran": [{"ago": 999, "result": "UNKNOWN"}]}])
    assert [Code.EARLIER_RESULT_UNKNOWN in rig.run().codes for _ in range(2)] == [True, False]


@pytest.mark.parametrize("policy", [("--if-running", "skip"), ("--queue-timeout", "1m")], ids=str)
def test_a_dead_run_is_not_skipped_for_ever_and_the_way_out_works(either, policy):
    rig = either(schedules=[CRON | {"ran": [{"ago": 2 * 86400, "duration": None}]}])
    ran = rig.run(*policy)
    assert (ran.code, "--stale-after" in ran.advice) == (21, True)
    assert rig.run(*policy, "--stale-after", "1d", "--json").json["outcome"] == "succeeded"


@pytest.mark.parametrize("description", ["other tool", marker(1, "dead", at="20310302T020000Z")])
def test_a_long_overdue_schedule_is_busy_and_then_stale(either, description):
    rig = either(schedules=[{"description": description, "fires_in": None}])
    rig.schedules[0].due = rig.schedules[0].created = rig.clock.wall() - 2 * 86400
    ran = rig.run("--if-running", "skip")
    assert (ran.code, "--stale-after" in ran.advice) == (21, True)
    rig.clock.sleep(198 * 86400)
    assert rig.run("--if-running", "skip", "--json").json["outcome"] == "succeeded"
