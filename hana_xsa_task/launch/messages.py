"""Words for the operator: what stands in a launch's way, and commands to paste."""

import os
import shlex
import subprocess

from ..model.result import Outcome, Progress, Verdict
from ..model.runs import Run, Schedule, Snapshot, State
from ..output.text import listed, ref, span, stamp
from ..settings.fields import FIELDS, Fields
from ..settings.files import STDIN
from .decide import (
    Attach,
    AwaitConfirmation,
    AwaitReservation,
    Behind,
    Conflict,
    Forgotten,
    GiveWay,
    Obstacle,
    Step,
    in_the_way_for,
)

NOTHING_STARTED = "Nothing was started."


def command(fields: Fields, name: str, *arguments: str) -> str:
    """A command to paste, for this job on this scheduler."""
    words = ["hana-xsa-task", name, fields.job_name, *arguments]
    for field in ("system", "base_url", "user", "service_key", "ca_bundle", "insecure"):
        if (value := getattr(fields, field)) != FIELDS[field].default:
            value = "KEY_FILE" if value == STDIN or isinstance(value, dict) else value
            words += [f"--{field.replace('_', '-')}", *([] if value is True else [str(value)])]
    return subprocess.list2cmdline(words) if os.name == "nt" else shlex.join(words)


def watch_command(fields: Fields, progress: Progress) -> str:
    if progress.schedule_id:
        return command(fields, "watch", "--schedule-id", progress.schedule_id)
    return command(fields, "watch", "--launch-id", progress.launch_id or "")


def name(item: Schedule | Run) -> str:
    """The schedule, or the run's."""
    if isinstance(item, Run) and item.attempt:
        return f"schedule {item.schedule_id} (launch {item.attempt.launch})"
    details = ", ".join(filter(None, [item.recurrence, item.description]))
    id = item.schedule_id if isinstance(item, Run) else item.id
    return f"schedule {id}" + (f" ({details})" if details else "")


def obstacle(step: Obstacle, now: float) -> str:
    """What a launch has to wait for, and for how long that has been so."""
    if isinstance(step, Behind):
        first, *others = step.places
        more = f", and {len(others)} more" * bool(others)
        return f"launch {first.launch}, in the queue since {stamp(first.since)}{more}"
    if isinstance(step, AwaitReservation):
        return (
            f"launch {step.reservation.launch}, which is starting the job "
            f"(if it died, its claim expires at {stamp(step.reservation.until)})"
        )
    run = step.run
    if isinstance(step, AwaitConfirmation):
        return f"{name(run)}, which shows no run but may just have begun one"
    if run.state in (State.RUNNING, State.UNREADABLE):
        doing = "running" if run.state is State.RUNNING else f"in the unknown status {run.status}"
        since = "" if (seconds := run.age(now)) is None else f" for {span(seconds)}"
        return f"run {run.run_id} of {name(run)}, {doing}{since}"
    if run.state is not State.PENDING:
        return f"{name(run)}, which was started while this launch looked"
    due = "due now" if run.due is None else f"due at {stamp(run.due)}"
    if run.due is not None and run.due < now:
        due = f"due for {span(now - run.due)}"
    return f"{name(run)}, {due}"


def busy(what: str, advice: str) -> Verdict:
    return Verdict(Outcome.BUSY, f"The job is busy with {what}. {NOTHING_STARTED} {advice}")


def way_out(run: Run, fields: Fields, now: float) -> str:
    """What to do about an obstacle that is older than anybody would wait for; else nothing."""
    if in_the_way_for(run, now) <= fields.queue_timeout:
        return ""
    shorter = f"set {ref('stale_after')} to less than its age"
    if run.state is State.PENDING:
        return f"If it is never going to fire, switch it off or delete it, or {shorter}."
    return f"Check in the application whether it is still working. If it is dead, {shorter}."


def given_way(fields: Fields, what: str, way_out: str) -> Verdict:
    """Skipping for ever would look like success for ever."""
    if fields.if_running == "skip" and not way_out:
        return Verdict(Outcome.SKIPPED, f"Skipped because of {what}. {NOTHING_STARTED}")
    return busy(what, way_out or f"Re-run when it has ended, or set {ref('if_running')} to wait.")


def unknown_before(snapshot: Snapshot, launch: str) -> str:
    """A warning if the job's last run has no known end, unless the operator has just judged it."""
    begun = [run for run in snapshot.runs if run.started]
    last = max(begun, key=lambda run: run.started or 0, default=None)
    if not last or last.state is not State.UNKNOWN or last in snapshot.runs_of_latest(launch):
        return ""
    return (
        f"The run before this one, {last.run_id} of {name(last)}, has no known result "
        f"({last.status} / {last.detail}) and may still have been working."
    )


def forgotten(step: Forgotten) -> Verdict:
    return Verdict(
        Outcome.UNKNOWN,
        f"An earlier try started schedule {step.schedule_id}, which has disappeared from the "
        "scheduler or lost its marker. The job may be running or may have run, so this try "
        "started nothing. Check the application, and only then set "
        f"{ref('run_again_after')} to {step.schedule_id}.",
    )


def other_data(fields: Fields, step: Conflict, keys: list[str] | None) -> Verdict:
    """What became of the attempt comes first, so that nobody hurries to post a second time."""
    run, id = step.run, step.run.schedule_id
    became = {
        State.SUCCEEDED: "already succeeded" + (f" at {stamp(run.ended)}" if run.ended else ""),
        State.FAILED: "failed",
        State.WITHDRAWN: "was withdrawn",
        State.PENDING: "is about to run",
    }.get(run.state, "is running")
    if keys:
        other = f"other data than this launch would send (it differs in {listed(keys)})"
    elif keys is None:
        other = "other data than this launch would send"
    else:
        other = f"another {ref('overlap_key')}"
    if run.state in (State.FAILED, State.WITHDRAWN):
        advice = (
            "Re-run with the data of that attempt or, if the new data is meant, set "
            f"{ref('run_again_after')} to {id}."
        )
    else:
        advice = (
            f"Only if the job must run a second time, set {ref('run_again_after')} to {id} once "
            f"it has ended, or change {ref('launch_id')}."
        )
    return Verdict(
        Outcome.INVALID,
        f"Attempt {step.attempt.number} of this launch id {became}, with {other}. "
        f"Nothing was changed. {advice}",
        f"See that run with: {command(fields, 'watch', '--schedule-id', id)}",
    )


def gives_up(step: Step, fields: Fields) -> bool:
    """Whether a real run would end here, without waiting for the run or launch in its way."""
    waits = fields.if_running == "wait" and fields.queue_timeout > 0
    return isinstance(step, GiveWay | Behind) and not waits


def intention(step: Step, fields: Fields, now: float) -> str:
    """What a real run would do now."""
    match step:
        case Attach(attempt, has_twin=True):
            return f"run nothing and exit 22: attempt {attempt.number} was started more than once"
        case Attach(attempt, run):
            verb = "attach to" if run.state.under_way else "run nothing and report"
            return f"{verb} attempt {attempt.number}, {name(run)}: {run.state.name.lower()}"
        case GiveWay() | Behind() if gives_up(step, fields):
            what = obstacle(step, now)
            advice = way_out(step.run, fields, now) if isinstance(step, GiveWay) else ""
            skips = given_way(fields, what, advice).outcome is Outcome.SKIPPED
            return f"{'skip and exit 0' if skips else 'exit 21'}, because of {what}"
        case GiveWay() | Behind() | AwaitReservation() | AwaitConfirmation():
            return f"wait for {obstacle(step, now)}, and then start the job"
    return "start the job now"
