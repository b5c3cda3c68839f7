"""The outcome of a launch, and the last line that says what happened and what to do.

`verdict_of` derives both from the launch state, once, when the launch has ended and cleaned up.
The functions below it word the refusals, and what a launch waits for.
"""

from typing import NamedTuple

from typing_extensions import assert_never

from ..model.errors import Failure, Outage
from ..model.result import Code, Outcome, PlannedAction, Verdict
from ..model.runs import Run, State
from ..settings.fields import FIELDS, Fields
from ..settings.values import STDIN
from ..text import command_line, excerpt, listed, ref, span, stamp
from .context import (
    Context,
    EarlierAttemptUnresolved,
    HasRun,
    NothingStarted,
    NotListedYet,
    SearchingForRun,
    StartInDoubt,
    Waiting,
)
from .decide import (
    Attach,
    Blocked,
    BlockedByClaim,
    BlockedByInvisibleRun,
    BlockedByQueue,
    BlockedByRun,
    EarlierRunLost,
    LaunchIdInUse,
    Step,
    seconds_live,
)
from .start import claim_life, needs_claim

_NOTHING_STARTED = "Nothing was started."
_MAY_HAVE_RUN = "The job may be running or may have run."
_CERTAIN_STATES = (State.PENDING, State.RUNNING, State.SUCCEEDED, State.FAILED, State.WITHDRAWN)


class Ending(NamedTuple):
    """Why a call ended. With none of these set, the launch has followed its run to the end."""

    verdict: Verdict | None = None
    """The verdict, if it was reached without a run: a refusal, a skip, or a dry run's plan."""
    failure: Failure | None = None
    signal: int | None = None
    timed_out: bool = False
    leaves_it_running: bool = False
    """The caller did not want to wait for the run's end."""
    reports_earlier_attempt: bool = False
    """The run had ended before this launch attached to it."""
    first_sentence: str = ""
    last_sentence: str = ""


def verdict_of(context: Context, ending: Ending) -> Verdict:
    """Return the outcome and the last line of a launch that has ended in this way."""
    verdict = ending.verdict or _of_launch_state(context, ending)
    verdict = verdict.preceded_by(ending.first_sentence).followed_by(ending.last_sentence)
    if ending.failure:
        verdict = verdict.with_code(ending.failure.result_code)
    if ending.timed_out:
        over = f"The timeout of {span(context.fields.timeout or 0)} is over."
        verdict = verdict.preceded_by(over).with_code(Code.TIMED_OUT)
    if ending.signal is not None:
        verdict = verdict.cancelled_by(ending.signal)
    count = len(context.events.progress.switched_off)
    if count and not context.state.started_job:
        schedules = "1 recurring schedule" if count == 1 else f"{count} recurring schedules"
        verdict = verdict.followed_by(
            f"It has switched off {schedules}, which will not run the job."
        )
    return verdict


def _of_launch_state(context: Context, ending: Ending) -> Verdict:
    failure = ending.failure
    match stage := context.state.stage:
        case NotListedYet() if context.fields.launch_id:
            unchecked = "Earlier tries of this launch id could not be checked."
            verdict = _not_started(failure, f"{_NOTHING_STARTED} {unchecked}", Code.NOTHING_STARTED)
            return verdict.with_code(Code.EARLIER_TRIES_NOT_CHECKED)
        case Waiting(blocked_by) if not failure:
            return _busy(blocked_by, "A re-run is safe.")
        case NotListedYet() | NothingStarted() | Waiting():
            return _not_started(failure, _NOTHING_STARTED, Code.NOTHING_STARTED)
        case SearchingForRun() if failure and not isinstance(failure, Outage):
            consequence = "The run could not be read, and may be running."
            return _not_started(failure, consequence, Code.MAY_HAVE_RUN)
        case SearchingForRun() | EarlierAttemptUnresolved():
            return _may_have_run(context, failure or Failure("The run had not been read yet."))
        case StartInDoubt():
            return _may_have_run(context, failure)
        case HasRun(run):
            return _of_run(context, run, ending)
        case _:
            assert_never(stage)


def _of_run(context: Context, run: Run, ending: Ending) -> Verdict:
    if duplicates := context.state.duplicates:
        return _started_twice(context, [run, *duplicates])
    if ending.leaves_it_running:
        follow_it = f"Follow it with: {watch_command(context)}"
        return Verdict(Outcome.STARTED, (Code.UNDER_WAY,), "The job is under way.", follow_it)
    if run.state is State.NOT_FETCHED or (ending.failure and run.state.under_way):
        return _may_have_run(context, ending.failure)
    name, schedule = f"Run {run.run_id}", f"Schedule {run.schedule_id}"
    match run.state:
        case State.SUCCEEDED if ending.reports_earlier_attempt:
            when = context.events.progress.completed_at or "an earlier time"
            message = (
                f"Nothing was run: it succeeded at {when}. If you must, {_run_again(context)}."
            )
            return Verdict(Outcome.SUCCEEDED, (Code.ALREADY_SUCCEEDED,), message)
        case State.SUCCEEDED:
            verdict = Verdict(Outcome.SUCCEEDED, (Code.RUN_SUCCEEDED,), f"{_how_it_ended(run)}.")
            if count := run.errors_logged:
                messages = "1 error message" if count == 1 else f"{count} error messages"
                return verdict.followed_by(f"Its log has {messages}.")
            return verdict
        case State.FAILED:
            what = f"{_how_it_ended(run)}{_error_text(context, run)}."
            advice = "Fix the cause; a re-run then starts the job again."
            return Verdict(Outcome.FAILED, (Code.RUN_FAILED,), f"{what} {advice}")
        case State.WITHDRAWN:
            return _withdrawn(context, run)
        case State.PENDING:
            what = f"{schedule} has not fired yet, but still may."
            return _goes_on(context, what, Code.STILL_PENDING)
        case State.NOT_VISIBLE_YET:
            what = f"{schedule} shows no run yet. {_MAY_HAVE_RUN}"
            return _goes_on(context, what, Code.MAY_HAVE_RUN)
        case State.RUNNING if run.aborting:
            return _goes_on(context, f"{name} is being aborted.", Code.BEING_ABORTED)
        case State.RUNNING:
            what = f"{name} is still running: the job continues."
            return _goes_on(context, what, Code.STILL_RUNNING)
        case _:
            return _result_unknown(context, run)


def _how_it_ended(run: Run) -> str:
    after = f" after {span(run.duration)}" if run.duration else ""
    return f"Run {run.run_id} ended {run.status} / {run.detail}{after}"


def _error_text(context: Context, run: Run) -> str:
    """Return the job's own error text behind a colon, or nothing if it gave none."""
    error = excerpt(context.events.hide(run.error), 500).rstrip(".")
    return f": {error}" if error else ""


def _withdrawn(context: Context, run: Run) -> Verdict:
    """Say no more than is certain: a run may still show, or a gateway's copy of the start."""
    if run.unrecorded:
        advice = f"SAP did not record the withdrawal, so {_run_again(context)}."
    else:
        advice = "A re-run checks that again, and then starts it."
    return Verdict(
        Outcome.NOT_STARTED,
        (Code.WITHDRAWN,),
        f"Schedule {run.schedule_id} was withdrawn. As far as the scheduler shows, the job did "
        f"not run and is not running. {advice}",
    )


def _result_unknown(context: Context, run: Run) -> Verdict:
    status = f"{run.status} / {run.detail}"
    if run.reason:
        why = run.reason
    elif run.state is State.UNRECOGNISED_STATUS:
        why = f"Run {run.run_id} has the status {status}, which is not known"
    else:
        error = _error_text(context, run)
        why = f"Run {run.run_id} ended {status}{error}, which does not say how it went"
    ran = "The job ran, and may still be running." if run.started else _MAY_HAVE_RUN
    code = Code.RESULT_UNKNOWN if run.started else Code.MAY_HAVE_RUN
    if run.gone:
        advice = "Do not re-run before you have checked the application: it would run again."
        message = f"{why}, and the launch id with it. {ran} {advice}"
        return Verdict(Outcome.UNKNOWN, (code, Code.SCHEDULE_GONE, Code.RE_RUN_NOT_SAFE), message)
    return _needs_checking(context, f"{why}. {ran}", code)


def _started_twice(context: Context, runs: list[Run]) -> Verdict:
    def describe(run: Run) -> str:
        state = run.state if run.state in _CERTAIN_STATES else State.RESULT_UNKNOWN
        return f"schedule {run.schedule_id} ({state.value})"

    return _needs_checking(
        context,
        f"Attempt {context.events.progress.attempt} was started more than once, as "
        f"{' and '.join(map(describe, runs))}: a gateway repeated the start, or two launches "
        "could not see each other. The job may have done its work twice.",
        Code.DUPLICATE_START,
    )


def _not_started(failure: Failure | None, consequence: str, code: Code) -> Verdict:
    message = failure.explain(consequence) if failure else f"{consequence} A re-run is safe."
    return Verdict(Outcome.NOT_STARTED, (code,), message)


def _goes_on(context: Context, what: str, code: Code) -> Verdict:
    verdict = Verdict(Outcome.UNKNOWN, (code,), what, f"Follow it with: {watch_command(context)}")
    return _with_advice_on_re_running(context, verdict)


def _may_have_run(context: Context, failure: Failure | None) -> Verdict:
    find_out = f"Find out with: {watch_command(context)}"
    verdict = Verdict(Outcome.UNKNOWN, (Code.MAY_HAVE_RUN,), _MAY_HAVE_RUN, find_out)
    verdict = verdict.preceded_by(failure.explain() if failure else "")
    return _with_advice_on_re_running(context, verdict)


def _needs_checking(context: Context, what: str, code: Code) -> Verdict:
    message = f"{what} Check the application, and only then {_run_again(context)}."
    return Verdict(Outcome.UNKNOWN, (code,), message, f"To check again: {watch_command(context)}")


def _run_again(context: Context) -> str:
    return f"set {ref('run_again_after')} to {context.events.progress.schedule_id} to run it again"


def _with_advice_on_re_running(context: Context, verdict: Verdict) -> Verdict:
    """Add what the same command would do to a job that may be running."""
    fields, state = context.fields, context.state
    if state.watching:
        return verdict
    if state.marker_was_cut or fields.run_again:
        how = "" if state.marker_was_cut else f" with {ref('run_again')} on"
        warning = f"Do not re-run{how}: that could run it twice."
        return verdict.followed_by(warning).with_code(Code.RE_RUN_NOT_SAFE)
    if isinstance(state.stage, StartInDoubt):
        verdict = verdict.followed_by(_advice_to_wait_for_the_start(context))
    if fields.launch_id:
        return verdict.followed_by("A re-run with this launch id attaches to it.")
    only = f"only with the launch id {context.events.progress.launch_id}"
    advice = f"A re-run attaches to it {only}, else it runs it again."
    return verdict.followed_by(advice).with_code(Code.RE_RUN_NOT_SAFE)


def _advice_to_wait_for_the_start(context: Context) -> str:
    """Return who must wait before a re-run, because our claim would not hold them back."""
    seen_by = context.system.traits.claims_seen_by if needs_claim(context) else "nobody"
    if seen_by == "everyone":
        return ""
    who = " as another user or on another machine" if seen_by == "this user on this machine" else ""
    seconds = span(claim_life(context))
    return f"The start may still be on its way, so wait {seconds} before a re-run{who}."


def earlier_run_lost(step: EarlierRunLost) -> Verdict:
    return Verdict(
        Outcome.UNKNOWN,
        (Code.MAY_HAVE_RUN, Code.SCHEDULE_GONE),
        f"An earlier try started schedule {step.schedule_id}, which has disappeared from the "
        "scheduler or lost its marker. The job may be running or may have run, so this try "
        "started nothing. Check the application, and only then set "
        f"{ref('run_again_after')} to {step.schedule_id}.",
    )


def launch_id_in_use(fields: Fields, step: LaunchIdInUse) -> Verdict:
    """Refuse a re-run. It says first how the attempt went, so that nobody hurries to post twice."""
    run, id = step.run, step.run.schedule_id
    became = {
        State.SUCCEEDED: "already succeeded" + (f" at {stamp(run.ended)}" if run.ended else ""),
        State.FAILED: "failed",
        State.WITHDRAWN: "was withdrawn",
        State.PENDING: "is about to run",
    }.get(run.state, "is running")
    other = "other data than this launch would send"
    if step.differs_in == "overlap_key":
        other = f"another {ref('overlap_key')}"
    elif step.differing_parameters:
        other += f" (it differs in {listed(step.differing_parameters)})"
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
        (Code.OTHER_DATA,),
        f"Attempt {step.attempt.number} of this launch id {became}, with {other}. "
        f"Nothing was changed. {advice}",
        f"See that run with: {command(fields, 'watch', '--schedule-id', id)}",
    )


def nothing_to_watch(fields: Fields, wanted_id: str | None) -> Verdict:
    if not wanted_id and not fields.launch_id:
        message = f"Job {fields.job_name} has no run that could be watched."
    else:
        what = f"or run {wanted_id}" if wanted_id else f"of launch {fields.launch_id}"
        message = (
            f"Job {fields.job_name} has no schedule {what}. It was never started, or the "
            "scheduler has forgotten it since. Check the id against `hana-xsa-task history`."
        )
    return Verdict(Outcome.UNKNOWN, (Code.NO_SUCH_RUN,), message)


def describe_block(step: Blocked, now: float) -> str:
    """Return what a launch has to wait for, in words that can follow "waiting for"."""
    match step:
        case BlockedByQueue([first, *others]):
            more = f", and {len(others)} more" if others else ""
            return f"launch {first.launch}, in the queue since {stamp(first.since)}{more}"
        case BlockedByClaim(claim):
            return (
                f"launch {claim.launch}, which is starting the job "
                f"(if it died, its claim expires at {stamp(claim.until)})"
            )
        case BlockedByInvisibleRun(run):
            return f"{run.label}, which shows no run but may just have begun one"
    assert isinstance(step, BlockedByRun)
    run = step.run
    if run.state in (State.RUNNING, State.UNRECOGNISED_STATUS):
        doing = "running" if run.state is State.RUNNING else f"in the unknown status {run.status}"
        since = "" if (seconds := run.age(now)) is None else f" for {span(seconds)}"
        return f"run {run.run_id} of {run.label}, {doing}{since}"
    if run.state is not State.PENDING:
        return f"{run.label}, which another launch has just started"
    if run.due is None:
        return f"{run.label}, due now"
    due = f"for {span(now - run.due)}" if run.due < now else f"at {stamp(run.due)}"
    return f"{run.label}, due {due}"


def advice_for_old_run(run: Run, fields: Fields, now: float) -> str:
    """Return what to do about a live run that is older than anybody would wait for, if it is."""
    if seconds_live(run, now) <= fields.queue_timeout:
        return ""
    shorter = f"set {ref('stale_after')} to less than its age"
    if run.state is State.PENDING:
        return f"If it is never going to fire, switch it off or delete it, or {shorter}."
    return f"Check in the application whether it is still working. If it is dead, {shorter}."


def failed_or_skipped(fields: Fields, blocked_by: str, old_run_advice: str) -> Verdict:
    """Return the verdict of a launch that does not wait.

    It does not skip because of a very old run, since that would look like success for ever.
    """
    if fields.if_running == "skip" and not old_run_advice:
        message = f"Skipped because of {blocked_by}. {_NOTHING_STARTED}"
        return Verdict(Outcome.SKIPPED, (Code.NOTHING_STARTED,), message)
    usual_advice = f"Re-run when it has ended, or set {ref('if_running')} to wait."
    return _busy(blocked_by, old_run_advice or usual_advice)


def _busy(blocked_by: str, advice: str) -> Verdict:
    message = f"The job is busy with {blocked_by}. {_NOTHING_STARTED} {advice}"
    return Verdict(Outcome.BUSY, (Code.NOTHING_STARTED,), message)


def describe_plan(step: Step, fields: Fields, now: float) -> tuple[PlannedAction, str]:
    """Return what a real run would do now, as one word and as the end of a sentence."""
    if isinstance(step, Attach):
        attempt, run = f"attempt {step.attempt.number}", step.run
        if step.was_started_twice:
            return "report", f"run nothing and exit 22: {attempt} was started more than once"
        if run.state.under_way:
            return "attach", f"attach to {attempt}, {run.label}: {run.state.value}"
        return "report", f"run nothing and report {attempt}, {run.label}: {run.state.value}"
    if not isinstance(step, Blocked):
        return "start", "start the job now"
    blocked_by = describe_block(step, now)
    would_wait = fields.if_running == "wait" or isinstance(step, BlockedByClaim)
    if isinstance(step, BlockedByInvisibleRun):
        return "wait", f"wait for {blocked_by}, and then decide whether to start the job"
    if would_wait and fields.queue_timeout > 0:
        return "wait", f"wait for {blocked_by}, and then start the job"
    advice = advice_for_old_run(step.run, fields, now) if isinstance(step, BlockedByRun) else ""
    if not would_wait and failed_or_skipped(fields, blocked_by, advice).outcome is Outcome.SKIPPED:
        return "skip", f"skip and exit 0, because of {blocked_by}"
    return "fail", f"exit 21, because of {blocked_by}"


def of_dry_run(plan: str) -> Verdict:
    message = f"Nothing was changed. A real run would {plan}."
    return Verdict(Outcome.PLANNED, (Code.NOTHING_STARTED,), message)


def watch_command(context: Context) -> str:
    """Return the command that follows this launch's run."""
    progress = context.events.progress
    if progress.schedule_id:
        return command(context.fields, "watch", "--schedule-id", progress.schedule_id)
    return command(context.fields, "watch", "--launch-id", progress.launch_id or "")


def command(fields: Fields, name: str, *arguments: str) -> str:
    """Return a command for the user to paste, for this job on this system."""
    words = ["hana-xsa-task", name, fields.job_name, *arguments]
    for field in ("system", "base_url", "user", "service_key", "ca_bundle", "insecure"):
        value = getattr(fields, field)
        if value == FIELDS[field].default:
            continue
        words.append(f"--{field.replace('_', '-')}")
        if value == STDIN or isinstance(value, dict):  # The key came from no file.
            words.append("KEY_FILE")
        elif value is not True:
            words.append(str(value))
    return command_line(words)
