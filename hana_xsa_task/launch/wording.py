"""What we tell the operator: what happened, whether the job ran, and what to do next."""

import os
import shlex
import subprocess

from ..fields import FIELDS
from ..files import STDIN
from ..outcome import Ended, Outcome
from ..schedulers.model import Phase, Schedule
from ..text import excerpt, ref, span, stamp
from . import marker
from .context import Context
from .decide import Attach, AwaitClaim, Conflict, GiveWay, Step, occupying
from .verdict import Standing, age

NOTHING_STARTED = "Nothing was started."


def command(context: Context, name: str, *arguments: str) -> str:
    """A command to paste, for this job on this scheduler."""
    words = ["hana-xsa-task", name, context.fields.job_name, *arguments]
    for field in ("system", "base_url", "user", "service_key", "ca_bundle", "insecure"):
        if (value := getattr(context.fields, field)) != FIELDS[field].default:
            value = "KEY_FILE" if value == STDIN else value
            words += [f"--{field.replace('_', '-')}", *([] if value is True else [str(value)])]
    return subprocess.list2cmdline(words) if os.name == "nt" else shlex.join(words)


def watch_command(context: Context) -> str:
    progress = context.journal.progress
    if progress.schedule_id:
        return command(context, "watch", "--schedule-id", progress.schedule_id)
    return command(context, "watch", "--launch-id", progress.launch_id or "")


def nothing_started(context: Context) -> str:
    if context.watching:
        return "The run could not be looked at, and may be running."
    if context.fields.launch_id and context.journal.earlier == "unlisted":
        return f"{NOTHING_STARTED} Earlier tries of this launch id could not be checked."
    return NOTHING_STARTED


def lost_track(context: Context, cause: str) -> Ended:
    return Ended(
        Outcome.UNKNOWN,
        f"{cause} The job may be running or may have run. {_re_run(context)}"
        f"Find out with: {watch_command(context)}",
    )


def _re_run(context: Context) -> str:
    """What the same command would do to a job that may be running."""
    if context.watching:
        return ""
    if context.fields.run_again:
        return f"Do not re-run with {ref('run_again')} on: that could run it twice. "
    if context.fields.launch_id:
        return "A re-run with this launch id attaches to it. "
    launch_id = context.journal.progress.launch_id
    return f"A re-run attaches to it only with the launch id {launch_id}, else it runs it again. "


def run_again(context: Context) -> str:
    return f"set {ref('run_again_after')} to {context.journal.progress.schedule_id} to run it again"


def conclusion(context: Context, stands: Standing) -> Ended:
    """The end of a launch whose schedule stands like this."""
    progress, schedule = context.journal.progress, context.journal.schedule
    run = f"Run {progress.run_id}"
    status = f"{progress.run_status} / {progress.run_state}"
    about = f"Schedule {progress.schedule_id}"
    last = schedule.begun[-1] if schedule and schedule.begun else None
    took = f" after {span(last.duration)}" if last and last.duration else ""
    error = excerpt(context.journal.secrets.hide(last.error), 500).rstrip(".") if last else ""
    said = f": {error}" if error else ""
    follow = f"Follow it with: {watch_command(context)}"
    check = (
        "The job may be running or may have run. Check the application, and only then "
        f"{run_again(context)}. To look again: {watch_command(context)}"
    )
    marked = context.standing(schedule) is Standing.WITHDRAWN
    restart = (
        "A re-run starts it" if marked else f"SAP did not record that, so {run_again(context)}"
    )
    goes_on = (
        "is being aborted" if last and last.aborting else "is still running: the job continues"
    )
    messages = {
        Standing.SUCCEEDED: f"{run} ended {status}{took}.",
        Standing.FAILED: f"{run} ended {status}{took}{said}. "
        "Fix the cause; a re-run then starts the job again.",
        Standing.WITHDRAWN: f"{about} was withdrawn before it fired. "
        f"The job did not run and is not running. {restart}.",
        Standing.PENDING: f"{about} has not fired yet, but still may. {follow}",
        Standing.RUNNING: f"{run} {goes_on}. {_re_run(context)}{follow}",
        Standing.UNREADABLE: f"{run} has the status {status}, which is not known. {check}",
        Standing.UNKNOWN: f"{run} ended {status}{said}, which does not say how it went. {check}",
        Standing.DISPUTED: f"{about} has several runs, and their results differ. {check}",
        Standing.STALE: f"{run} has been {status} for over "
        f"{span(context.fields.stale_after)} and is taken for dead. {check}",
        Standing.SILENT: f"{about} is inactive and shows no run: its log may have expired, "
        f"or somebody switched it off. {check}",
        Standing.GONE: f"{about} has disappeared from the scheduler. {check}",
    }
    return Ended(stands.outcome, messages[stands])


def conflict(context: Context, step: Conflict) -> Ended:
    """What became of the attempt comes first, so that nobody hurries to post a second time."""
    attempt = f"Attempt {step.attempt.number} of this launch id, schedule {step.schedule.id},"
    if context.standing(step.schedule) is Standing.SUCCEEDED:
        ended = stamp(step.schedule.begun[-1].ended)
        became = "already succeeded" + (f" at {ended}" if ended else "")
    else:
        became = "is running" if step.schedule.begun else "is about to run"
    return Ended(
        Outcome.INVALID,
        f"{attempt} {became}, with other data than this launch would send. Nothing was changed. "
        f"See that run with: {command(context, 'watch', '--schedule-id', step.schedule.id)} "
        f"Only if the job must run a second time, set {ref('run_again_after')} to "
        f"{step.schedule.id} once it has ended, or change {ref('launch_id')}.",
    )


def obstacle(context: Context, step: GiveWay | AwaitClaim) -> str:
    """What a launch has to wait for, and for how long that has been so."""
    now = context.server_time()
    if isinstance(step, AwaitClaim):
        return (
            f"launch {step.claim.launch}, which is starting the job "
            f"(if it died, its claim expires at {stamp(step.claim.until)})"
        )
    schedule = step.schedule
    for run in occupying(schedule, now, context.fields.stale_after):
        seconds = age(run, schedule, now)
        doing = "running" if run.phase is Phase.RUNNING else f"in the unknown status {run.status}"
        since = "" if seconds is None else f" for {span(seconds)}"
        return f"run {run.id} of {name(schedule)}, {doing}{since}"
    if schedule.begun or not schedule.active:
        return f"{name(schedule)}, which was started while this launch looked"
    due = "due now" if schedule.due is None else f"due at {stamp(schedule.due)}"
    if schedule.due is not None and schedule.due < now:
        due = f"due for {span(now - schedule.due)}"
    return f"{name(schedule)}, {due}"


def name(schedule: Schedule) -> str:
    if mark := marker.attempt_in(schedule.description):
        return f"schedule {schedule.id} (launch {mark.launch})"
    details = ", ".join(filter(None, [schedule.recurrence, schedule.description]))
    return f"schedule {schedule.id}" + (f" ({details})" if details else "")


def intention(context: Context, step: Step) -> str:
    """What a real run would do now."""
    policy = context.fields.if_running
    match step:
        case Attach(attempt, schedule):
            stands = context.standing(schedule)
            verb = "attach to" if stands.under_way else "run nothing and report"
            return f"{verb} attempt {attempt.number}, {name(schedule)}: {stands.name.lower()}"
        case GiveWay() if policy != "wait":
            verb = "skip and exit 0" if policy == "skip" else "exit 21"
            return f"{verb}, because of {obstacle(context, step)}"
        case GiveWay() | AwaitClaim():
            return f"wait for {obstacle(context, step)}, and then start the job"
    return "start the job now"
