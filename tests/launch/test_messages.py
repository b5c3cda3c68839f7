"""The words of a launch's last lines, warnings and steps, tested in this one place.

Other tests go by exit codes, fields and `Code`, so a sentence that is reworded changes only its
rows here. In a row, ID stands for the id of a schedule, run or launch, HOST for the mock's
address, and LOGIN for the connection's flags.
"""

import json
import re
from itertools import takewhile
from pathlib import Path
from typing import NamedTuple
from unittest.mock import patch

import pytest

from hana_xsa_task import Launch
from hana_xsa_task.mock import Quirks
from hana_xsa_task.model.result import Code
from hana_xsa_task.settings.fields import Caller

from ..rig import ABAP, CRON, CRON_WITH_DATA, JOB, marker

ID = ("--launch-id", "night-1")
LONG = [{"duration": 900}]
FAILS = [{"result": "ERROR", "log": "Period is locked"}]
RUNNING = CRON | {"ran": [{"ago": 300, "duration": 900}]}
DEAD = CRON | {"ran": [{"ago": 2 * 86400, "duration": None}]}
CLAIM = {
    "description": "hana-xsa-task/1 claim id=other by=a1 until=20310304T020200Z",
    "active": False,
}
QUEUE_ENTRY = {
    "description": "hana-xsa-task/1 place id=other at=20310304T015900Z until=20310304T020200Z",
    "active": False,
}
DOWN = {"status": 502, "times": None}


class Row(NamedTuple):
    """A launch, the codes that belong to the message, and the message."""

    play: object
    codes: str
    words: str


def launch(flags="", *, before=None, pause=0, fault=None, cancel=None, then=None, **job):
    """Return a function that makes a rig with this `job`, and runs a command on it.

    The flags `before` are those of an earlier launch, which ends `pause` seconds before this one.
    `then` prepares the rig in any other way.
    """
    command, has_id = job.pop("command", "run"), job.pop("has_id", True)

    def play(xsa):
        rig = xsa(**job)
        if before is not None:
            rig.run(*ID, *before.split())
            rig.clock.sleep(pause)
        if fault:
            rig.fault(**fault)
        if cancel:
            rig.cancel_after(cancel)
        if then:
            then(rig)
        return rig.cli(command, JOB, *(ID if has_id else ()), *flags.split())

    return play


def delete_the_schedule(rig):
    rig.clock.after(30, lambda: rig.schedules[0].job.schedules.clear())


def fail_listings_after_the_start(rig):
    rig.fault(on="start", call=lambda: rig.fault(on="list", **DOWN))


def fail_reads_of_the_first_schedule(rig):
    rig.fault(on="read", about=rig.schedules[0].id, status=500, times=None)


def make_it_overdue(rig):
    rig.schedules[0].due = rig.schedules[0].created = rig.clock.wall() - 2 * 86400


def change_the_password(rig):
    rig.clock.after(20, lambda: setattr(rig.mock.scenario, "password", "new"))


def give_a_wrong_password(rig):
    rig.env["HANA_XSA_PASSWORD"] = "outdated"


def break_the_tool(rig):
    rig.cli = patch("hana_xsa_task.launch.decide.next_step", lambda *_: 1 / 0)(rig.cli)


def log_two_errors(rig):
    key = {"JobName": "A", "JobRunCount": "1", "JobTemplateName": JOB}
    messages = {"results": [{"MsgType": kind, "MsgText": "No rate"} for kind in "EWAS"]}
    step = {"StepNumber": 1, "JobStepLogInfoSet": {"results": [{"JobLogMessageSet": messages}]}}
    header = key | {"JobStatus": "F", "JobText": "", "JobStepSet": {"results": [step]}}
    rig.fault(on="log", body=json.dumps({"d": header}))


def leave_no_home_folder(_):
    Path.home().touch()


LAST_LINES = {
    "succeeded": Row(
        launch(),
        "run_succeeded",
        "succeeded (exit 0): Run ID ended COMPLETED / SUCCESS after 1s.",
    ),
    "succeeded, with errors in its log": Row(
        launch(system=ABAP, then=log_two_errors),
        "run_succeeded",
        "succeeded (exit 0): Run ID ended F / finished. Its log has 2 error messages.",
    ),
    "succeeded before": Row(
        launch(before=""),
        "already_succeeded",
        "succeeded (exit 0): Nothing was run: it succeeded at 2031-03-04T02:00:01Z. If you "
        "must, set --run-again-after to ID to run it again.",
    ),
    "failed": Row(
        launch(runs=FAILS),
        "run_failed",
        "failed (exit 1): Run ID ended COMPLETED / ERROR after 1s: Period is locked. Fix the "
        "cause; a re-run then starts the job again.",
    ),
    "not waited for": Row(
        launch("--no-wait"),
        "under_way",
        "started (exit 0): The job is under way. Follow it with: hana-xsa-task watch "
        "ledger.xsjob --schedule-id ID LOGIN",
    ),
    "withdrawn at the start timeout": Row(
        launch(fire_delay=3600),
        "withdrawn",
        "not_started (exit 1): The scheduler did not fire the job within 30m: check its health. "
        "Schedule ID was withdrawn. As far as the scheduler shows, the job did not run and is "
        "not running. A re-run checks that again, and then starts it.",
    ),
    "withdrawn by a cancel": Row(
        launch(fire_delay=60, cancel=10),
        "withdrawn",
        "cancelled (exit 143): Cancelled by SIGTERM. Schedule ID was withdrawn. As far as the "
        "scheduler shows, the job did not run and is not running. A re-run checks that again, "
        "and then starts it.",
    ),
    "withdrawn without a record": Row(
        launch(fire_delay=600, cancel=10, fault=DOWN | {"on": "update", "skip": 1}),
        "withdrawn",
        "cancelled (exit 143): Cancelled by SIGTERM. Schedule ID was withdrawn. As far as the "
        "scheduler shows, the job did not run and is not running. SAP did not record the "
        "withdrawal, so set --run-again-after to ID to run it again.",
    ),
    "still pending": Row(
        launch("--start-timeout 10", command="watch", before="--no-wait", fire_delay=60),
        "still_pending",
        "unknown (exit 22): Schedule ID has not fired yet, but still may. Follow it with: "
        "hana-xsa-task watch ledger.xsjob --schedule-id ID LOGIN",
    ),
    "still running": Row(
        launch("--timeout 5", runs=LONG),
        "still_running timed_out",
        "unknown (exit 22): The timeout of 5s is over. Run ID is still running: the job "
        "continues. A re-run with this launch id attaches to it. Follow it with: hana-xsa-task "
        "watch ledger.xsjob --schedule-id ID LOGIN",
    ),
    "still running, without a launch id": Row(
        launch("--timeout 5", has_id=False, runs=LONG),
        "still_running re_run_not_safe timed_out",
        "unknown (exit 22): The timeout of 5s is over. Run ID is still running: the job "
        "continues. A re-run attaches to it only with the launch id ID, else it runs it again. "
        "Follow it with: hana-xsa-task watch ledger.xsjob --schedule-id ID LOGIN",
    ),
    "still running, with run_again": Row(
        launch("--timeout 5 --run-again", runs=LONG),
        "still_running re_run_not_safe timed_out",
        "unknown (exit 22): The timeout of 5s is over. Run ID is still running: the job "
        "continues. Do not re-run with --run-again on: that could run it twice. Follow it with: "
        "hana-xsa-task watch ledger.xsjob --schedule-id ID LOGIN",
    ),
    "still running, with a cut marker": Row(
        launch("--timeout 5", runs=LONG, description_limit=70),
        "still_running re_run_not_safe timed_out marker_cut",
        "unknown (exit 22): The timeout of 5s is over. Run ID is still running: the job "
        "continues. Do not re-run: that could run it twice. The scheduler has cut or changed "
        "the description of schedule ID, so a re-run may not recognise this attempt, and start "
        "the job again. Follow it with: hana-xsa-task watch ledger.xsjob --schedule-id ID LOGIN",
    ),
    "aborted": Row(
        launch(system=ABAP, runs=LONG, cancel=100),
        "run_failed",
        "cancelled (exit 143): Cancelled by SIGTERM. The scheduler was told to abort the job. "
        "Run ID ended C / cancelled after 1m 40s: Aborted. Fix the cause; a re-run then starts "
        "the job again.",
    ),
    "being aborted": Row(
        launch(
            "--timeout 5", system=ABAP, fire_delay=5.5, runs=LONG, fault={"on": "abort", "delay": 1}
        ),
        "being_aborted timed_out",
        "unknown (exit 22): The timeout of 5s is over. Run ID is being aborted. A re-run with "
        "this launch id attaches to it. Follow it with: hana-xsa-task watch ledger.xsjob "
        "--schedule-id ID LOGIN",
    ),
    "no run shows yet": Row(
        launch(runs=LONG, cancel=1, quirks=Quirks(log_lag=5, inactive_at="trigger")),
        "may_have_run",
        "cancelled (exit 143): Cancelled by SIGTERM. Schedule ID shows no run yet. The job may "
        "be running or may have run. A re-run with this launch id attaches to it. Follow it "
        "with: hana-xsa-task watch ledger.xsjob --schedule-id ID LOGIN",
    ),
    "unknown result": Row(
        launch(runs=[{"result": "UNKNOWN"}]),
        "result_unknown",
        "unknown (exit 22): Run ID ended COMPLETED / UNKNOWN: OK, which does not say how it "
        "went. The job ran, and may still be running. Check the application, and only then set "
        "--run-again-after to ID to run it again. To check again: hana-xsa-task watch "
        "ledger.xsjob --schedule-id ID LOGIN",
    ),
    "unrecognised status": Row(
        launch("--outage-timeout 5", runs=[{"status": "Q"}]),
        "result_unknown",
        "unknown (exit 22): Run ID has the status Q / SUCCESS, which is not known. The job ran, "
        "and may still be running. Check the application, and only then set --run-again-after "
        "to ID to run it again. To check again: hana-xsa-task watch ledger.xsjob --schedule-id "
        "ID LOGIN",
    ),
    "schedule deleted": Row(
        launch(runs=LONG, then=delete_the_schedule),
        "result_unknown schedule_gone re_run_not_safe",
        "unknown (exit 22): Schedule ID has disappeared from the scheduler, and the launch id "
        "with it. The job ran, and may still be running. Do not re-run before you have checked "
        "the application: it would run again.",
    ),
    "started twice": Row(
        launch(fault={"on": "start", "repeat": True}),
        "duplicate_start",
        "unknown (exit 22): Attempt 1 was started more than once, as schedule ID (succeeded) "
        "and schedule ID (succeeded): a gateway repeated the start, or two launches could not "
        "see each other. The job may have done its work twice. Check the application, and only "
        "then set --run-again-after to ID to run it again. To check again: hana-xsa-task watch "
        "ledger.xsjob --schedule-id ID LOGIN",
    ),
    "start in doubt": Row(
        launch(fault={"on": "start", "status": 502}),
        "may_have_run start_reply_unclear",
        "unknown (exit 22): The start got no clear reply: 502, Bad Gateway: HOST answered "
        '"502". Its schedule has not appeared since. The job may be running or may have run. A '
        "re-run with this launch id attaches to it. Find out with: hana-xsa-task watch "
        "ledger.xsjob --launch-id night-1 LOGIN",
    ),
    "start in doubt, with a claim file": Row(
        launch(system=ABAP, fault={"on": "start", "status": 502}),
        "may_have_run start_reply_unclear",
        "unknown (exit 22): The start got no clear reply: 502, Bad Gateway: HOST answered "
        '"502". Its schedule has not appeared since. The job may be running or may have run. '
        "The start may still be on its way, so wait 2m 30s before a re-run as another user or "
        "on another machine. A re-run with this launch id attaches to it. Find out with: "
        "hana-xsa-task watch ledger.xsjob --launch-id night-1 LOGIN",
    ),
    "start in doubt, without a claim file": Row(
        launch(system=ABAP, fault={"on": "start", "status": 502}, then=leave_no_home_folder),
        "may_have_run start_reply_unclear",
        "unknown (exit 22): The start got no clear reply: 502, Bad Gateway: HOST answered "
        '"502". Its schedule has not appeared since. The job may be running or may have run. '
        "The start may still be on its way, so wait 2m 30s before a re-run. A re-run with this "
        "launch id attaches to it. Find out with: hana-xsa-task watch ledger.xsjob --launch-id "
        "night-1 LOGIN",
    ),
    "start in doubt at a cancel": Row(
        launch(cancel=3, fault={"on": "start", "status": 502}),
        "may_have_run start_reply_unclear",
        "cancelled (exit 143): Cancelled by SIGTERM. The start was sent, and no reply has come. "
        "The job may be running or may have run. A re-run with this launch id attaches to it. "
        "Find out with: hana-xsa-task watch ledger.xsjob --launch-id night-1 LOGIN",
    ),
    "outage while it runs": Row(
        launch("--outage-timeout 5", fault=DOWN | {"on": "read"}),
        "may_have_run outage",
        'unknown (exit 22): 502, Bad Gateway: HOST answered "502". Tried for 5s. Check the '
        "scheduler's health. The job may be running or may have run. A re-run with this launch "
        "id attaches to it. Find out with: hana-xsa-task watch ledger.xsjob --schedule-id ID "
        "LOGIN",
    ),
    "outage from the beginning": Row(
        launch("--outage-timeout 5", fault=DOWN),
        "nothing_started earlier_tries_not_checked outage",
        'not_started (exit 1): 502, Bad Gateway: HOST answered "502". Tried for 5s. Nothing was '
        "started. Earlier tries of this launch id could not be checked. Check the scheduler's "
        "health.",
    ),
    "cancelled before the run was read": Row(
        launch(before="--no-wait", fault=DOWN | {"on": "read"}, cancel=5),
        "may_have_run",
        "cancelled (exit 143): Cancelled by SIGTERM. The run had not been read yet. The job may "
        "be running or may have run. A re-run with this launch id attaches to it. Find out "
        "with: hana-xsa-task watch ledger.xsjob --launch-id night-1 LOGIN",
    ),
    "password changed while it runs": Row(
        launch(runs=LONG, then=change_the_password),
        "may_have_run login_refused",
        "unknown (exit 22): 401, Unauthorized: HOST refused user SBSS_MOCK. Check the service "
        "instance's credentials. The job may be running or may have run. A re-run with this "
        "launch id attaches to it. Find out with: hana-xsa-task watch ledger.xsjob "
        "--schedule-id ID LOGIN",
    ),
    "wrong password for watch": Row(
        launch(command="watch", then=give_a_wrong_password),
        "may_have_run login_refused",
        "not_started (exit 1): 401, Unauthorized: HOST refused user SBSS_MOCK. The run could "
        "not be read, and may be running. Check the service instance's credentials.",
    ),
    "no such job": Row(
        launch(name="ledger2.xsjob"),
        "nothing_started earlier_tries_not_checked no_such_job",
        "not_started (exit 1): 404, Job Not Found: HOST has no job named ledger.xsjob. Nothing "
        "was started. Earlier tries of this launch id could not be checked. Check the job name. "
        "The nearest: ledger2.xsjob.",
    ),
    "internal error": Row(
        launch(then=break_the_tool),
        "nothing_started internal_error",
        "not_started (exit 1): An unexpected ZeroDivisionError stopped the task. Nothing was "
        "started. Please report it, with the output at log level DEBUG.",
    ),
    "bad input": Row(
        launch("--data []"),
        "bad_input",
        'invalid (exit 20): --data: must be a JSON object, such as {"period": "2031-03"}. '
        "Nothing was changed.",
    ),
    "cancelled in the queue": Row(
        launch(schedules=[RUNNING], cancel=60),
        "nothing_started",
        "cancelled (exit 143): Cancelled by SIGTERM. The job is busy with run ID of schedule ID "
        "(cron * * * * 2 0 0, nightly), running for 5m. Nothing was started. A re-run is safe.",
    ),
    "queue timeout": Row(
        launch("--queue-timeout 1m", schedules=[RUNNING]),
        "nothing_started",
        "busy (exit 21): --queue-timeout of 1m is over. The job is busy with run ID of schedule "
        "ID (cron * * * * 2 0 0, nightly), running for 6m. Nothing was started. A re-run is "
        "safe. Check in the application whether it is still working. If it is dead, set "
        "--stale-after to less than its age.",
    ),
    "busy": Row(
        launch("--if-running fail", schedules=[RUNNING]),
        "nothing_started",
        "busy (exit 21): The job is busy with run ID of schedule ID (cron * * * * 2 0 0, "
        "nightly), running for 5m. Nothing was started. Re-run when it has ended, or set "
        "--if-running to wait.",
    ),
    "busy with a waiting launch": Row(
        launch("--if-running fail", schedules=[QUEUE_ENTRY]),
        "nothing_started",
        "busy (exit 21): The job is busy with launch other, in the queue since "
        "2031-03-04T01:59:00Z. Nothing was started. Re-run when it has ended, or set "
        "--if-running to wait.",
    ),
    "busy with a claim": Row(
        launch("--queue-timeout 0", schedules=[CLAIM]),
        "nothing_started",
        "busy (exit 21): --queue-timeout of 0s is over. The job is busy with launch other, "
        "which is starting the job (if it died, its claim expires at 2031-03-04T02:02:00Z). "
        "Nothing was started. A re-run is safe.",
    ),
    "busy with a run that may be dead": Row(
        launch("--if-running skip", schedules=[DEAD]),
        "nothing_started",
        "busy (exit 21): The job is busy with run ID of schedule ID (cron * * * * 2 0 0, "
        "nightly), running for 2d. Nothing was started. Check in the application whether it is "
        "still working. If it is dead, set --stale-after to less than its age.",
    ),
    "busy with an overdue schedule": Row(
        launch(
            "--if-running skip",
            schedules=[{"description": "other tool", "fires_in": None}],
            then=make_it_overdue,
        ),
        "nothing_started",
        "busy (exit 21): The job is busy with schedule ID (other tool), due for 2d. Nothing was "
        "started. If it is never going to fire, switch it off or delete it, or set "
        "--stale-after to less than its age.",
    ),
    "busy after switching a schedule off": Row(
        launch("--if-running fail --deactivate-recurring", schedules=[RUNNING]),
        "nothing_started recurring_schedule_ran",
        "busy (exit 21): The job is busy with run ID of schedule ID (cron * * * * 2 0 0, "
        "nightly), running for 5m. Nothing was started. Re-run when it has ended, or set "
        "--if-running to wait. It has switched off 1 recurring schedule, which will not run the "
        "job. Before it was switched off, schedule ID (cron * * * * 2 0 0, nightly) began run "
        "ID at 2031-03-04T01:55:00Z: check that the work is not done twice.",
    ),
    "succeeded before, and switched a schedule off": Row(
        launch("--deactivate-recurring", before="", schedules=[CRON]),
        "already_succeeded",
        "succeeded (exit 0): Nothing was run: it succeeded at 2031-03-04T02:00:01Z. If you "
        "must, set --run-again-after to ID to run it again. It has switched off 1 recurring "
        "schedule, which will not run the job.",
    ),
    "succeeded after switching a schedule off": Row(
        launch("--deactivate-recurring", schedules=[CRON]),
        "run_succeeded",
        "succeeded (exit 0): Run ID ended COMPLETED / SUCCESS after 1s.",
    ),
    "skipped": Row(
        launch("--if-running skip", schedules=[RUNNING]),
        "nothing_started",
        "skipped (exit 0): Skipped because of run ID of schedule ID (cron * * * * 2 0 0, "
        "nightly), running for 5m. Nothing was started.",
    ),
    "other data, pending": Row(
        launch("--set day=2", before="--set day=1 --no-wait", fire_delay=10),
        "other_data",
        "invalid (exit 20): Attempt 1 of this launch id is about to run, with other data than "
        'this launch would send (it differs in "day"). Nothing was changed. Only if the job '
        "must run a second time, set --run-again-after to ID once it has ended, or change "
        "--launch-id. See that run with: hana-xsa-task watch ledger.xsjob --schedule-id ID "
        "LOGIN",
    ),
    "other data, running": Row(
        launch("--set day=2", before="--set day=1 --no-wait", pause=50, runs=LONG),
        "other_data",
        "invalid (exit 20): Attempt 1 of this launch id is running, with other data than this "
        'launch would send (it differs in "day"). Nothing was changed. Only if the job must run '
        "a second time, set --run-again-after to ID once it has ended, or change --launch-id. "
        "See that run with: hana-xsa-task watch ledger.xsjob --schedule-id ID LOGIN",
    ),
    "other data, succeeded": Row(
        launch("--set day=2", before="--set day=1"),
        "other_data",
        "invalid (exit 20): Attempt 1 of this launch id already succeeded at "
        "2031-03-04T02:00:01Z, with other data than this launch would send (it differs in "
        '"day"). Nothing was changed. Only if the job must run a second time, set '
        "--run-again-after to ID once it has ended, or change --launch-id. See that run with: "
        "hana-xsa-task watch ledger.xsjob --schedule-id ID LOGIN",
    ),
    "other data, failed": Row(
        launch("--set day=2", before="--set day=1", runs=FAILS),
        "other_data",
        "invalid (exit 20): Attempt 1 of this launch id failed, with other data than this "
        'launch would send (it differs in "day"). Nothing was changed. Re-run with the data of '
        "that attempt or, if the new data is meant, set --run-again-after to ID. See that run "
        "with: hana-xsa-task watch ledger.xsjob --schedule-id ID LOGIN",
    ),
    "other data, withdrawn": Row(
        launch("--set day=2", before="--set day=1 --timeout 5", pause=60, fire_delay=600),
        "other_data",
        "invalid (exit 20): Attempt 1 of this launch id was withdrawn, with other data than this "
        'launch would send (it differs in "day"). Nothing was changed. Re-run with the data of '
        "that attempt or, if the new data is meant, set --run-again-after to ID. See that run "
        "with: hana-xsa-task watch ledger.xsjob --schedule-id ID LOGIN",
    ),
    "other overlap key": Row(
        launch("--overlap-key APAC", before="--overlap-key EMEA"),
        "other_data",
        "invalid (exit 20): Attempt 1 of this launch id already succeeded at "
        "2031-03-04T02:00:01Z, with another --overlap-key. Nothing was changed. Only if the job "
        "must run a second time, set --run-again-after to ID once it has ended, or change "
        "--launch-id. See that run with: hana-xsa-task watch ledger.xsjob --schedule-id ID "
        "LOGIN",
    ),
    "nothing to watch": Row(
        launch(has_id=False, command="watch"),
        "no_such_run",
        "unknown (exit 22): Job ledger.xsjob has no run that could be watched.",
    ),
    "no such launch to watch": Row(
        launch(command="watch"),
        "no_such_run",
        "unknown (exit 22): Job ledger.xsjob has no schedule of launch night-1. It was never "
        "started, or the scheduler has forgotten it since. Check the id against `hana-xsa-task "
        "history`.",
    ),
    "would start": Row(
        launch("--dry-run"),
        "nothing_started",
        "planned (exit 0): Nothing was changed. A real run would start the job now.",
    ),
    "would wait": Row(
        launch("--dry-run", schedules=[RUNNING]),
        "nothing_started recurring_schedule_on",
        "planned (exit 0): Nothing was changed. A real run would wait for run ID of schedule ID "
        "(cron * * * * 2 0 0, nightly), running for 5m, and then start the job.",
    ),
    "would skip": Row(
        launch("--dry-run --if-running skip", schedules=[RUNNING]),
        "nothing_started",
        "planned (exit 0): Nothing was changed. A real run would skip and exit 0, because of "
        "run ID of schedule ID (cron * * * * 2 0 0, nightly), running for 5m.",
    ),
    "would fail": Row(
        launch("--dry-run --if-running fail", schedules=[RUNNING]),
        "nothing_started",
        "planned (exit 0): Nothing was changed. A real run would exit 21, because of run ID of "
        "schedule ID (cron * * * * 2 0 0, nightly), running for 5m.",
    ),
    "would attach": Row(
        launch("--dry-run", before="--no-wait", runs=LONG),
        "nothing_started",
        "planned (exit 0): Nothing was changed. A real run would attach to attempt 1, schedule "
        "ID (launch night-1): pending.",
    ),
    "would report": Row(
        launch("--dry-run", before=""),
        "nothing_started",
        "planned (exit 0): Nothing was changed. A real run would run nothing and report attempt "
        "1, schedule ID (launch night-1): succeeded.",
    ),
    "would report a duplicate start": Row(
        launch(
            "--dry-run", schedules=[{"description": marker(1, "night-1"), "ran": [{"ago": 99}]}] * 2
        ),
        "nothing_started",
        "planned (exit 0): Nothing was changed. A real run would run nothing and exit 22: "
        "attempt 1 was started more than once.",
    ),
}

WARNINGS = {
    "unclear start": Row(
        launch(fault={"on": "start", "when": "after", "status": 502}),
        "run_succeeded start_reply_unclear",
        '502, Bad Gateway: HOST answered "502". The job may have started: looking for its '
        "schedule.",
    ),
    "overlap": Row(
        launch(schedules=[{"description": "other tool", "fires_in": 70}], runs=[{"duration": 100}]),
        "run_succeeded overlap",
        "(last line) It overlapped run ID of schedule ID (other tool), which began at "
        "2031-03-04T02:01:10Z: check what both did.",
    ),
    "listings fail": Row(
        launch(runs=[{"duration": 100}], then=fail_listings_after_the_start),
        "run_succeeded other_runs_not_checked claim_left",
        "(last line) A second start could not be ruled out: 502, Bad Gateway: HOST answered "
        '"502". (last line) Other runs beside this one could not be ruled out: 502, Bad '
        'Gateway: HOST answered "502". A claim or a queue entry may be left. It delays launches '
        "until it expires.",
    ),
    "a schedule cannot be read": Row(
        launch(
            schedules=[{"description": marker(1, "old"), "ran": [{"ago": 3 * 86400}]}],
            then=fail_reads_of_the_first_schedule,
        ),
        "run_succeeded other_runs_not_checked",
        "(last line) The runs of schedule ID are not known: 500, Internal Server Error: HOST "
        'answered "500". (last line) Other runs beside this one could not be ruled out: A '
        "schedule could not be read.",
    ),
    "earlier result unknown": Row(
        launch(
            schedules=[{"description": "other tool", "ran": [{"ago": 999, "result": "UNKNOWN"}]}]
        ),
        "run_succeeded earlier_result_unknown",
        "(last line) The run before this one, ID of schedule ID (other tool), has no known "
        "result (COMPLETED / UNKNOWN) and may still have been working.",
    ),
    "marker cut": Row(
        launch(description_limit=40),
        "run_succeeded marker_cut",
        "The scheduler cuts descriptions, so other launches cannot see our claim. (last line) "
        "The scheduler has cut or changed the description of schedule ID, so a re-run may not "
        "recognise this attempt, and start the job again.",
    ),
    "recurring schedule on": Row(
        launch(schedules=[CRON]),
        "run_succeeded recurring_schedule_on",
        "Recurring schedule ID (cron * * * * 2 0 0, nightly) is on and will run the job again. "
        "--deactivate-recurring prevents that.",
    ),
    "recurring schedule ran": Row(
        launch("--deactivate-recurring", schedules=[CRON | {"ran": [{"ago": 120}]}]),
        "run_succeeded recurring_schedule_ran",
        "(last line) Before it was switched off, schedule ID (cron * * * * 2 0 0, nightly) "
        "began run ID at 2031-03-04T01:58:00Z: check that the work is not done twice.",
    ),
    "switch in doubt": Row(
        launch(
            "--deactivate-recurring --outage-timeout 5",
            schedules=[CRON],
            fault=DOWN | {"on": "update", "when": "after"},
        ),
        "nothing_started switch_in_doubt",
        "(last line) The scheduler did not confirm 1 of the switches, so check what is still on "
        "with `hana-xsa-task jobs --schedules`.",
    ),
    "log not read": Row(
        launch(system=ABAP, fault={"on": "log", "status": 400, "times": None}),
        "run_succeeded log_not_read",
        '(last line) The job\'s log could not be read: 400, Bad Request: HOST answered "400". '
        "That is not the API's own reply.",
    ),
    "claim left": Row(
        launch(fault=DOWN | {"on": "delete"}),
        "run_succeeded claim_left",
        '502, Bad Gateway: HOST answered "502". Tried for 30s. A claim is left to expire. Check '
        "the scheduler's health.",
    ),
    "no queue entry": Row(
        launch(schedules=[RUNNING | {"active": False}], fault=DOWN | {"on": "place"}),
        "run_succeeded no_queue_entry",
        'Later launches may overtake this one: 502, Bad Gateway: HOST answered "502".',
    ),
}

STEPS = {
    "a run": (
        launch(runs=[{"duration": 700}]),
        [
            "Launch night-1 of ledger.xsjob on HOST.",
            "Started attempt 1 as schedule ID.",
            "Run ID is SCHEDULED / SCHEDULED.",
            "Run ID is RUNNING / ACK_RECVD.",
            "Still running, 10m into the task.",
            "Run ID is COMPLETED / SUCCESS.",
        ],
    ),
    "a wait and a cancel": (
        launch(schedules=[QUEUE_ENTRY, RUNNING], runs=LONG, cancel=700),
        [
            "Launch night-1 of ledger.xsjob on HOST.",
            "Waiting for run ID of schedule ID (cron * * * * 2 0 0, nightly), running for 5m. "
            "Position in the queue: 2.",
            "Waiting for launch other, in the queue since 2031-03-04T01:59:00Z. Position in the "
            "queue: 2.",
            "Waiting for run ID of schedule ID (cron * * * * 2 0 0, nightly), running for 7m 5s. "
            "Position in the queue: 1.",
            "Started attempt 1 as schedule ID.",
            "Run ID is SCHEDULED / SCHEDULED.",
            "Run ID is RUNNING / ACK_RECVD.",
            "The job is still running, and stopping this task does not stop it. Follow it with: "
            "hana-xsa-task watch ledger.xsjob --schedule-id ID LOGIN",
        ],
    ),
    "a re-run": (
        launch(before=""),
        [
            "Launch night-1 of ledger.xsjob on HOST.",
            "This launch id already has attempt 1, schedule ID. Starting nothing new.",
            "Run ID is COMPLETED / SUCCESS.",
        ],
    ),
    "a withdrawal": (
        launch("--deactivate-recurring", schedules=[CRON], fire_delay=60, cancel=10),
        [
            "Launch night-1 of ledger.xsjob on HOST.",
            "Switched off schedule ID (cron * * * * 2 0 0, nightly). To undo: hana-xsa-task "
            "activate ledger.xsjob ID LOGIN",
            "Started attempt 1 as schedule ID.",
            "Run ID is SCHEDULED / SCHEDULED.",
            "Withdrew schedule ID.",
        ],
    ),
    "a dry run": (
        launch("--dry-run --deactivate-recurring --copy-data", schedules=[CRON_WITH_DATA]),
        [
            "Launch night-1 of ledger.xsjob on HOST.",
            "Copying the data of schedule ID (cron * * * * 2 0 0, nightly).",
            "Would switch off schedule ID (cron * * * * 2 0 0, nightly).",
            'Would send {"company":"1000"}',
        ],
    ),
}


def general(text):
    """Replace the parts of a message that differ from one test run to the next."""
    text = re.sub(r"(?:--system \S+ )?--base-url http\S+ --user \w+", "LOGIN", text)
    text = re.sub(r"127\.0\.0\.1:\d+", "HOST", text)
    return re.sub(r"\b(?:[0-9a-f-]{36}|[0-9A-F]{32}/\w+|[0-9a-f]{16})\b", "ID", text)


def codes_of(row):
    return {Code[word.upper()] for word in row.codes.split()}


@pytest.mark.parametrize("row", LAST_LINES.values(), ids=LAST_LINES)
def test_the_last_line(xsa, row):
    ran = row.play(xsa)
    assert (general(ran.last), ran.codes) == (row.words, codes_of(row))


def test_the_last_line_when_the_run_of_an_earlier_try_has_disappeared(xsa):
    """Only an orchestrator remembers that run, so no command can show this."""
    rig, caller = xsa(), Caller(unfinished="lost")
    result = Launch(rig.fields(launch_id="night-1"), clock=rig.clock, caller=caller).run()
    assert result.codes == ("may_have_run", "schedule_gone")
    assert result.status_description == (
        "An earlier try started schedule lost, which has disappeared from the scheduler or lost "
        "its marker. The job may be running or may have run, so this try started nothing. Check "
        "the application, and only then set run_again_after to lost."
    )


@pytest.mark.parametrize("row", WARNINGS.values(), ids=WARNINGS)
def test_the_warnings_and_which_of_them_end_the_last_line(xsa, row):
    ran = row.play(xsa)
    warnings = ran.result.warnings
    shown = [f"(last line) {each}" if each in ran.last else each for each in warnings]
    assert (general(" ".join(shown)), ran.codes) == (row.words, codes_of(row))
    assert all(warning in ran.err for warning in warnings)


@pytest.mark.parametrize(("play", "steps"), STEPS.values(), ids=STEPS)
def test_the_steps(xsa, play, steps):
    printed = play(xsa).out.splitlines()[:-1]
    before_the_log = takewhile(bool, printed)
    assert list(map(general, before_the_log)) == steps


def test_every_code_has_a_row():
    rows = [*LAST_LINES.values(), *WARNINGS.values()]
    tested_with_certificates = {Code.TLS_REJECTED}  # In transport/test_network.py.
    assert set().union(*map(codes_of, rows)) == set(Code) - tested_with_certificates
