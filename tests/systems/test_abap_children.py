"""Classic ABAP jobs: children that fail, wait or appear late, and template jobs with a life."""

from datetime import datetime, timezone

import pytest

from hana_xsa_task.mock import Quirks
from hana_xsa_task.mock.scenario import StepPlan
from hana_xsa_task.model.result import Code
from hana_xsa_task.systems.abap_jobs import names

from ..rig import CRON, JOB, PROGRAM, SM37, marker

ID = ("--launch-id", "night-1")
HOUR, DAY = 3600, 86400

SELDOM = ("--min-poll-interval", "30s")


@pytest.fixture(params=[False, True], ids=["at once", "late"])
def parent_of(request, xsa):
    """Makes rigs whose job's first run has these children, which show at once or late."""

    def make(*children, scenario=None, **run):
        quirks = Quirks(records_children=True, late_children=request.param)
        runs = [{"children": children} | run, {}]
        return xsa(system=SM37, quirks=quirks, runs=runs, scenario=scenario)

    return make


def delete(rig, prefix):
    for job in rig.background_jobs(prefix):
        rig.mock.service.background_jobs.delete(job)


@pytest.mark.slow
@pytest.mark.parametrize("deleted", [["BAD"], ["BAD", "LEDGER_XS"]], ids="-".join)
def test_a_cancelled_child_that_is_deleted_still_fails_the_run(parent_of, deleted):
    rig = parent_of({"name": "BAD", "result": "ERROR"}, {"duration": 300})
    rig.clock.after(100, lambda: [delete(rig, each) for each in deleted])
    ran = rig.run()
    assert (ran.code, "BAD/" in ran.last, rig.clock.now() >= 300) == (1, True, True)


def test_a_late_child_is_seen_although_the_date_header_is_ahead(parent_of):
    rig = parent_of({"result": "ERROR"}, scenario={"date_lag": -10})
    assert rig.run().code == 1


def test_a_re_run_sees_a_late_child_although_the_date_header_is_ahead(parent_of):
    rig = parent_of({"result": "ERROR"}, scenario={"date_lag": -10})
    rig.run(*ID, "--no-wait")
    rig.clock.sleep(1.5)
    assert (rig.run(*ID).code in (1, 20), len(rig.executions)) == (True, 1)


@pytest.mark.parametrize(
    "waits", [{"due_in": DAY}, {"waits_for_event": True}], ids=["tomorrow", "event"]
)
def test_a_child_that_waits_for_later_is_named_and_holds_nobody_up(parent_of, waits):
    rig = parent_of({"name": "LATER"} | waits, {"name": "AFTER_THAT", "follows": "LATER"})
    ran = rig.run(*ID)
    assert (ran.code, "LATER/" in ran.last, "AFTER_THAT/" in ran.last) == (0, True, True)
    assert (rig.run().code, len(rig.executions), rig.clock.now() < 30) == (0, 2, True)


@pytest.mark.slow
@pytest.mark.parametrize(
    "children",
    [
        [{"due_in": 1500}],
        [{"name": "ONE", "duration": 3 * HOUR}, {"follows": "ONE"}],
    ],
    ids=["due soon", "follows another"],
)
def test_a_child_that_is_due_soon_or_follows_another_is_waited_for(parent_of, children):
    *others, last = children
    assert parent_of(*others, last | {"duration": 60, "result": "ERROR"}).run(*SELDOM).code == 1


def test_a_child_that_follows_a_cancelled_one_is_not_waited_for(parent_of):
    rig = parent_of({"name": "ONE", "result": "ERROR"}, {"name": "TWO", "follows": "ONE"})
    ran = rig.run()
    assert (ran.code, "TWO/" in ran.last, rig.clock.now() < 30) == (1, True, True)


def test_a_child_that_appears_while_the_abort_is_on_its_way_is_aborted(parent_of):
    rig = parent_of({"after": 60, "duration": 900}, duration=900)
    rig.cancel_after(60)
    assert (rig.run("--abort-on-cancel").code, rig.clock.now() < 65) == (143, True)
    rig.clock.sleep(5)
    assert [job.status for job in rig.background_jobs("CHILD")] == ["A"]


@pytest.mark.parametrize("fire_delay", [0, 5])
@pytest.mark.parametrize("recorded", [True, False])
def test_a_child_with_its_parents_name_is_no_duplicate_start(xsa, fire_delay, recorded):
    runs, quirks = [{"children": [{"name": "", "duration": 30}]}], Quirks(records_children=recorded)
    rig = xsa(system=SM37, quirks=quirks, runs=runs, fire_delay=fire_delay)
    first, again = rig.run(*ID), rig.run(*ID)
    assert (first.code, first.result.warnings, len(rig.background_jobs("LEDGER_XS"))) == (0, (), 2)
    assert (again.codes, len(rig.executions)) == ({Code.ALREADY_SUCCEEDED}, 1)


def test_a_re_run_answers_at_once_when_sap_has_cleaned_the_children_up(parent_of):
    rig = parent_of(*[{}] * 50)
    assert rig.run(*ID).code == 0
    rig.clock.sleep(DAY)
    delete(rig, "CHILD")
    began = rig.clock.now()
    assert (rig.run(*ID).code, rig.clock.now() - began < 5, len(rig.executions)) == (22, True, 1)


@pytest.mark.parametrize("keeps_release_time", [True, False])
def test_a_withdrawn_job_is_a_failure_and_holds_nobody_up(xsa, keeps_release_time):
    rig = xsa(system=SM37, quirks=Quirks(keeps_release_time=keeps_release_time), fire_delay=60)
    assert Code.WITHDRAWN in rig.run(*ID, "--start-timeout", "20").codes
    [job] = rig.cli("status", "--json").json["jobs"]
    assert job["attention"] == ["failed"] * keeps_release_time
    assert (rig.run("--no-wait").code, rig.clock.now() < 60) == (0, keeps_release_time)


def test_a_re_run_takes_its_withdrawn_job_over(sm37):
    rig = sm37(fire_delay=60)
    withdrawn = rig.run(*ID, "--start-timeout", "20").result.schedule_id
    assert (rig.run(*ID).result.schedule_id, rig.cli("status").code) == (withdrawn, 0)


def test_a_claim_is_respected_where_sap_gives_every_new_job_a_release_time(sm37):
    claim = {"description": marker(1, "other"), "active": False, "fires_in": None}
    rig = sm37(schedules=[claim], scenario={"xbp": {"stamps_release_at_creation": True}})
    [job] = rig.background_jobs("LEDGER_XS")
    job.created = job.released = rig.clock.wall() - 100
    assert (rig.run("--no-wait").code, rig.clock.now() >= 200) == (0, True)


@pytest.mark.parametrize(
    ("moment", "waits"),
    [("2031-03-30T01:00:30", True), ("2031-03-30T02:30:00", False), ("2031-07-01T01:00:30", False)],
    ids=["clocks have just gone forward", "later that night", "summer"],
)
def test_a_claim_of_just_over_an_hour_counts_only_when_the_clocks_change(sm37, moment, waits):
    claim = {"description": marker(1, "other"), "active": False, "fires_in": None}
    rig = sm37(schedules=[claim], scenario={"summer_time": True, "utc_offset": 7200})
    then = datetime.fromisoformat(moment).replace(tzinfo=timezone.utc).timestamp()
    rig.clock.sleep(then - rig.clock.wall())
    rig.background_jobs("LEDGER_XS")[0].created = then - 3700
    assert (rig.run("--no-wait").code, rig.clock.wall() - then >= 200) == (0, waits)


def test_a_template_job_that_is_edited_during_the_wait_runs_as_it_is_now(sm37):
    steps = [{"program": PROGRAM}, {"program": "ZNEW"}]
    rig = sm37(steps=steps, schedules=[{"ran": [{"ago": 1, "duration": 99}]}])
    [template] = rig.background_jobs(JOB, "P")
    rig.clock.after(50, lambda: setattr(template, "steps", [StepPlan(program="ZNEW")]))
    assert (rig.run().code, [run.data for run in rig.executions]) == (0, ['[{"program": "ZNEW"}]'])


@pytest.mark.parametrize(
    "schedule", [{"fires_in": DAY}, {"event": "Z_FILE", "fires_in": None}], ids=["date", "event"]
)
def test_a_template_job_that_sap_will_start_too_is_warned_of(sm37, schedule):
    ran = sm37(has_model=False, schedules=[schedule]).run()
    assert (ran.code, Code.RECURRING_SCHEDULE_ON in ran.codes) == (0, True)


@pytest.mark.parametrize("successors", [0, 2])
def test_the_last_line_says_that_successors_were_not_started(sm37, successors):
    ran = sm37(successors=successors).run()
    assert (ran.code, "successors" in ran.last) == (0, bool(successors))


@pytest.mark.parametrize("policy", ["wait", "skip"])
def test_a_template_job_that_repeats_every_minute_is_reported_at_once(sm37, policy):
    rig = sm37(
        schedules=[CRON | {"every": 60, "fires_in": 30, "ran": [{"ago": 30, "duration": 40}]}]
    )
    ran = rig.run("--if-running", policy)
    assert (ran.code, "every minute" in ran.last, rig.clock.now() < 5) == (21, True, True)
    assert rig.run("--if-running", policy, "--dry-run").result.plan.action == "fail"


def test_the_output_gives_the_mask_that_finds_a_namespaced_jobs_runs(sm37):
    name = "/BDL/TASK_PROCESSOR"
    rig = sm37(scenario={"jobs": [{"name": name}]})
    assert names.mask(name) in rig.cli("run", name).out
    assert len(rig.background_jobs(names.mask(name).removesuffix("*"))) == 1


def test_an_unreleased_job_without_steps_is_no_template_job(sm37):
    rig = sm37()
    rig.background_jobs("")
    rig.mock.service.background_jobs.add(JOB, rig.clock.wall() - DAY)
    assert (rig.run().code, len(rig.executions)) == (0, 1)
