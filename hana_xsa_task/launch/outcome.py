"""The outcome of a launch, and the last line that says what happened and what to do.

`verdict_of` derives both from the launch state, once, when the launch has ended and cleaned up.
The functions below it word the refusals, and what a launch waits for.

Each verdict has at most one next step. All other advice goes on the lines above the last.
"""

from typing import NamedTuple

from typing_extensions import assert_never

from ..model.errors import Failure, Invalid, Outage
from ..model.result import Code, Outcome, PlannedAction, Verdict
from ..model.runs import Run, State, noun_for
from ..model.scheduler import Aborts
from ..settings.fields import FIELDS, Fields
from ..settings.values import STDIN
from ..text import command_line, excerpt, listed, ref, span, stamp
from . import restart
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

_NOT_STARTED = "was not started"
_NOT_WATCHED = "could not be watched, and may be running"
_MAY_HAVE_RUN = "may be running or may have run"
_FIX_AND_RE_RUN = "Fix the cause and re-run."
_CHECK_FIRST = "Check in the application before you run it again."
_USE_WATCH = "Follow it with `hana-xsa-task watch`, as shown above."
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
    withdrew_late_start: bool = False
    """The run did not begin within `start_timeout`, and was withdrawn."""
    very_old_run: Run | None = None
    """The run that the launch waited for in vain, if it is so old that it may be dead."""
    explanation: str = ""
    """Whatever else the last line must say of the ending, in whole sentences."""


def verdict_of(context: Context, ending: Ending) -> Verdict:
    """Return the outcome and the last line of a launch that has ended in this way."""
    verdict = (ending.verdict or _of_launch_state(context, ending)).because(ending.explanation)
    if ending.failure:
        verdict = verdict.with_code(ending.failure.result_code)
    if ending.timed_out:
        over = f"This task's timeout of {span(context.fields.timeout or 0)} is over."
        verdict = verdict.because(over).with_code(Code.TIMED_OUT)
    if ending.signal is not None:
        verdict = verdict.cancelled_by(ending.signal)
    count = len(context.events.progress.switched_off)
    if count and not context.state.started_job:
        schedules = "1 recurring schedule" if count == 1 else f"{count} recurring schedules"
        is_in_doubt = Code.SWITCH_IN_DOUBT.word in context.log.codes
        did = "has, or may have," if is_in_doubt else "has"
        verdict = verdict.also(f"This task {did} switched off {schedules} of the job.")
    return verdict


def _of_launch_state(context: Context, ending: Ending) -> Verdict:
    failure = ending.failure
    match stage := context.state.stage:
        case NotListedYet() if context.fields.launch_id:
            what = f"{_NOT_STARTED} by this task, which could not check for earlier attempts"
            verdict = not_started(failure)._replace(what_happened=what)
            return verdict.with_code(Code.EARLIER_TRIES_NOT_CHECKED)
        case Waiting(blocked_by) if not failure:
            return busy(blocked_by, ending.very_old_run)
        case NotListedYet() | NothingStarted() | Waiting():
            return not_started(failure)
        case SearchingForRun() if failure and not isinstance(failure, Outage):
            return not_watched(failure)
        case SearchingForRun() | EarlierAttemptUnresolved():
            return _may_have_run(context, failure or Failure("Its status had not been read yet."))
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
        what = "is under way, and this task did not wait for its end"
        verdict = Verdict(Outcome.STARTED, (Code.UNDER_WAY,), what, next_step=_USE_WATCH)
        return verdict.with_advice(_how_to_watch(context))
    if run.state is State.NOT_FETCHED or (ending.failure and run.state.under_way):
        return _may_have_run(context, ending.failure)
    match run.state:
        case State.SUCCEEDED if ending.reports_earlier_attempt:
            what = f"{_already_succeeded(run)}, so nothing was run"
            return _with_remarks(Verdict(Outcome.SUCCEEDED, (Code.ALREADY_SUCCEEDED,), what), run)
        case State.SUCCEEDED:
            return _with_remarks(_succeeded(run).because(_who_started_it(context)), run)
        case State.FAILED:
            return _with_remarks(_failed(context, run), run)
        case State.WITHDRAWN:
            return _withdrawn(context, run, ending)
        case State.PENDING:
            return _may_be_running(context, "has not begun yet, but still may", Code.STILL_PENDING)
        case State.NOT_VISIBLE_YET:
            verdict = _may_be_running(context, _MAY_HAVE_RUN, Code.MAY_HAVE_RUN)
            return verdict.because("SAP has accepted the start, and shows no run of it yet.")
        case State.RUNNING if run.aborting:
            # A re-run would soon find a failure, and start the job again.
            verdict = _may_be_running(context, "ran, and SAP is aborting it", Code.BEING_ABORTED)
            return verdict._replace(next_step=_USE_WATCH).also(*run.remarks)
        case State.RUNNING:
            verdict = _may_be_running(context, "is still running", Code.STILL_RUNNING)
            return verdict.with_advice(how_to_abort(context))
        case _:
            return _with_remarks(_result_unknown(context, run), run)


def _succeeded(run: Run) -> Verdict:
    what = "ran and succeeded" + (f" in {span(run.duration)}" if run.duration else "")
    verdict = Verdict(Outcome.SUCCEEDED, (Code.RUN_SUCCEEDED,), what)
    if count := run.errors_logged:
        messages = "1 error message" if count == 1 else f"{count} error messages"
        return verdict._replace(explanation=f"Its log has {messages}.", next_step="Read the log.")
    return verdict


def _failed(context: Context, run: Run) -> Verdict:
    step = restart.cancelled_step(run)
    where = f" in step {step.number}" if step and run.steps[-1].number > 1 else ""
    after = f" after {span(run.duration)}" if run.duration else ""
    what = f"ran and failed{where}{after} ({_status(run)}){_error_text(context, run)}"
    advice: tuple[str, ...]
    if restart.needs_more_than_a_re_run(run):
        next_step, *rest = restart.restart_advice(context, run)
        advice = tuple(rest)
    else:
        next_step = _FIX_AND_RE_RUN
        advice = ("A re-run does all of the job's work again, so check what this run has done.",)
    return Verdict(Outcome.FAILED, (Code.RUN_FAILED,), what, "", next_step, advice)


def _with_remarks(verdict: Verdict, run: Run) -> Verdict:
    """Add the run's return code, if it is above 0, and whatever else must be said of it."""
    if (code := run.return_code) and code.code > 0:
        above = f", which is above {ref('max_return_code')}" if code.is_too_high else ""
        verdict = verdict.also(f"Step {code.step} ended with return code {code.code}{above}.")
        verdict = verdict.with_code(Code.RETURN_CODE)
    return verdict.also(*run.remarks)


def _who_started_it(context: Context) -> str:
    """Return a sentence that keeps a run which was only followed from reading as a second one."""
    if context.state.sent_the_start or context.state.watching:
        return ""
    return "That run was under way already, and this task started nothing."


def _already_succeeded(run: Run) -> str:
    return "already succeeded" + (f" at {stamp(run.ended)}" if run.ended else "")


def _status(run: Run) -> str:
    """Return the run's status in SAP's own words."""
    return f"{run.status} / {run.detail}"


def _error_text(context: Context, run: Run) -> str:
    """Return the job's own error text behind a colon, or nothing if it gave none."""
    error = excerpt(context.events.hide(run.error), 500).rstrip(".")
    return f": {error}" if error else ""


def _withdrawn(context: Context, run: Run, ending: Ending) -> Verdict:
    """Return the verdict on a withdrawn start. It hedges, because a run may still appear."""
    what = "was withdrawn before it began, and did not run as far as SAP shows"
    explanation, next_step = "", "Re-run to start it."
    if ending.withdrew_late_start:
        explanation = f"SAP did not start it within {span(context.fields.start_timeout)}."
        next_step = f"Find out why in {context.system.traits.monitor}, and re-run."
    verdict = Verdict(Outcome.NOT_STARTED, (Code.WITHDRAWN,), what, explanation, next_step)
    if run.unrecorded and not _re_run_starts_anew(context):
        next_step = f"To start it, re-run with {ref('run_again_after')} set to {run.schedule_id}."
        return verdict._replace(next_step=next_step).also("SAP did not record the withdrawal.")
    return verdict


def _result_unknown(context: Context, run: Run) -> Verdict:
    if run.reason:
        why = f"{run.reason}."
    elif run.state is State.UNRECOGNISED_STATUS:
        why = f"SAP gives its status as {_status(run)}, which this tool does not know."
    else:
        why = f"SAP gives its status as {_status(run)}{_error_text(context, run)}."
    if run.started:
        what, code = "ran, but its result is not known", Code.RESULT_UNKNOWN
        why += " It may still be running."
    else:
        what, code = _MAY_HAVE_RUN, Code.MAY_HAVE_RUN
    if not run.gone:
        return _needs_checking(context, what, code).because(why)
    return Verdict(
        Outcome.UNKNOWN,
        (code, Code.SCHEDULE_GONE, Code.RE_RUN_NOT_SAFE),
        what,
        why,
        "Check in the application before you re-run, because a re-run would start it again.",
        ("SAP has forgotten the launch id together with the run.",),
    )


def _started_twice(context: Context, runs: list[Run]) -> Verdict:
    def describe(run: Run) -> str:
        state = run.state if run.state in _CERTAIN_STATES else State.RESULT_UNKNOWN
        return f"{run.short_label} ({state.value})"

    what = "was started more than once, and may have done its work twice"
    return _needs_checking(
        context,
        what,
        Code.DUPLICATE_START,
        f"Attempt {context.events.progress.attempt} exists as {' and '.join(map(describe, runs))}. "
        "A gateway repeated the start, or two launches could not see each other.",
    )


def _needs_checking(context: Context, what: str, code: Code, *advice: str) -> Verdict:
    """Return the verdict on a run that only a person can judge."""
    verdict = Verdict(Outcome.UNKNOWN, (code,), what, next_step=_CHECK_FIRST).with_advice(*advice)
    if _re_run_starts_anew(context):
        verdict = verdict.also("A re-run would start it again.").with_code(Code.RE_RUN_NOT_SAFE)
    else:
        verdict = verdict.with_advice(_how_to_run_again(context.events.progress.schedule_id))
    return verdict.with_advice(_how_to_watch(context))


def _re_run_starts_anew(context: Context) -> bool:
    """Whether the same command could start the job without regard to this launch's run."""
    fields, state = context.fields, context.state
    is_unprotected = state.marker_was_cut or fields.run_again or not fields.launch_id
    return is_unprotected and not state.watching


def _how_to_run_again(schedule_id: str | None) -> str:
    return (
        "Only if the application shows that the job must run again, re-run with "
        f"{ref('run_again_after')} set to {schedule_id}."
    )


def _how_to_watch(context: Context) -> str:
    return f"To see the run and change nothing: {watch_command(context)}"


def how_to_abort(context: Context) -> str:
    """Return the command that aborts the launch's run, on a system that can do that."""
    if not isinstance(context.system, Aborts) or context.state.watching:
        return ""
    id = context.events.progress.schedule_id or ""
    return f"To abort the job: {command(context.fields, 'abort', '--schedule-id', id)}"


def _may_have_run(context: Context, failure: Failure | None) -> Verdict:
    if not failure:
        return _may_be_running(context, _MAY_HAVE_RUN, Code.MAY_HAVE_RUN)
    verdict = _may_be_running(
        context, _MAY_HAVE_RUN, Code.MAY_HAVE_RUN, failure.advice, *failure.details
    )
    if failure.advice and Code.RE_RUN_NOT_SAFE not in verdict.codes:
        # A re-run with a wrong password, for one, would be of no use and could lock the user.
        then = verdict.next_step[0].lower() + verdict.next_step[1:]
        verdict = verdict._replace(next_step=f"Once that is fixed, {then}")
    return verdict.because(failure.what)


def _may_be_running(context: Context, what: str, code: Code, *advice: str) -> Verdict:
    """Return the verdict on a job that may be running. It says whether a re-run is safe."""
    verdict = Verdict(Outcome.UNKNOWN, (code,), what).with_advice(*advice)
    if context.state.watching:
        next_step = _USE_WATCH
    elif _re_run_starts_anew(context):
        next_step = "Do not re-run, which could run it twice: use `hana-xsa-task watch` instead."
        verdict = verdict.with_code(Code.RE_RUN_NOT_SAFE).with_advice(
            _how_to_re_run_safely(context)
        )
    elif seconds := _seconds_until_re_run_is_safe(context):
        next_step = f"Wait {span(seconds)}, then re-run with the same launch id to follow it."
        verdict = verdict.with_advice(f"The start may still reach SAP within {span(seconds)}.")
    else:
        next_step = "Re-run with the same launch id to follow it."
        verdict = verdict.with_advice("If the run has failed by then, a re-run starts it again.")
    return verdict._replace(next_step=next_step).with_advice(_how_to_watch(context))


def _how_to_re_run_safely(context: Context) -> str:
    """Return how the command must be changed so that it follows the run, if it can be."""
    if context.state.marker_was_cut:
        return ""
    changes = [f"{ref('run_again')} off"] if context.fields.run_again else []
    if not context.fields.launch_id:
        changes.append(f"{ref('launch_id')} set to {context.events.progress.launch_id}")
    seconds = _seconds_until_re_run_is_safe(context)
    when = f", and only after {span(seconds)}" if seconds else ""
    return f"A re-run is safe only with {' and '.join(changes)}{when}."


def _seconds_until_re_run_is_safe(context: Context) -> float:
    """Return the seconds within which a start in doubt may still reach SAP.

    It is 0 if there is no such start, or if our claim holds every re-run back for that time.
    """
    if not isinstance(context.state.stage, StartInDoubt):
        return 0
    is_seen = needs_claim(context) and context.system.traits.claims_seen_by == "everyone"
    return 0 if is_seen else claim_life(context)


def not_started(failure: Failure | None) -> Verdict:
    """Return the verdict of a launch that started nothing, because of this failure or a stop."""
    verdict = Verdict(Outcome.NOT_STARTED, (Code.NOTHING_STARTED,), _NOT_STARTED)
    if not failure:
        return verdict._replace(next_step="Re-run to start it.")
    next_step = failure.advice or _FIX_AND_RE_RUN
    return verdict._replace(explanation=failure.what, next_step=next_step, advice=failure.details)


def not_watched(failure: Failure | None) -> Verdict:
    """Return the verdict of a launch that was only to follow a run, and could not read it."""
    verdict = not_started(failure)._replace(codes=(Code.MAY_HAVE_RUN,), what_happened=_NOT_WATCHED)
    return verdict if failure else verdict._replace(next_step="Repeat the command to follow it.")


def bad_input(invalid: Invalid, *, watching: bool) -> Verdict:
    """Return the verdict of a launch that bad input has kept from changing anything."""
    what = _NOT_WATCHED if watching else f"{_NOT_STARTED}, and nothing was changed"
    return Verdict(
        Outcome.INVALID, (Code.BAD_INPUT,), what, invalid.what, invalid.next_step, invalid.details
    )


def earlier_run_lost(step: EarlierRunLost) -> Verdict:
    entry = f"{noun_for(step.schedule_id)} {step.schedule_id}"
    return Verdict(
        Outcome.UNKNOWN,
        (Code.MAY_HAVE_RUN, Code.SCHEDULE_GONE),
        f"{_MAY_HAVE_RUN}, so it was not started again",
        f"An earlier try started it as {entry}, which SAP no longer shows under this launch id.",
        _CHECK_FIRST,
        (_how_to_run_again(step.schedule_id),),
    )


def launch_id_in_use(fields: Fields, step: LaunchIdInUse) -> Verdict:
    """Refuse a re-run, and say how the earlier attempt went, so that nobody posts twice."""
    run, id = step.run, step.run.schedule_id
    became = {
        State.SUCCEEDED: _already_succeeded(run),
        State.FAILED: "failed",
        State.WITHDRAWN: "was withdrawn",
        State.PENDING: "is about to run",
    }.get(run.state, "is running")
    if step.differs_in == "overlap_key":
        other, same = f"another {ref('overlap_key')}", f"the {ref('overlap_key')}"
    elif step.differing_parameters:
        other, same = f"other data (it differs in {listed(step.differing_parameters)})", "the data"
    else:
        other, same = "other data", "the data"
    if run.state in (State.FAILED, State.WITHDRAWN):
        next_step = "Check whether that change is meant."
        advice = (
            f"If the change is meant, re-run with {ref('run_again_after')} set to {id}"
            f"{ref('or_clear_the_task')}. If not, re-run with {same} of that attempt."
        )
    else:
        next_step = "Check whether this task has the right launch id."
        advice = (
            f"Other work needs another {ref('launch_id')}. Only if this work must be done a second "
            f"time, re-run with {ref('run_again_after')} set to {id} once that run has ended."
        )
    return Verdict(
        Outcome.INVALID,
        (Code.OTHER_DATA,),
        f"{_NOT_STARTED}, and nothing was changed",
        f"Attempt {step.attempt.number} of this launch id {became}, with {other}.",
        next_step,
        (advice, f"To see that run: {command(fields, 'watch', '--schedule-id', id)}"),
    )


def nothing_to_watch(fields: Fields, wanted_id: str | None) -> Verdict:
    if wanted_id or fields.launch_id:
        what = f"has no run with the id {wanted_id}" if wanted_id else "has no run of that launch"
    else:
        what = "has no run that could be watched"
    return Verdict(
        Outcome.UNKNOWN,
        (Code.NO_SUCH_RUN,),
        what,
        "Either it was never started, or SAP has deleted the run since.",
        "Look for it with `hana-xsa-task history`, as shown above.",
        (f"To list the job's runs: {command(fields, 'history')}",),
    )


def describe_block(step: Blocked, now: float) -> str:
    """Return what a launch has to wait for, in words that can follow "waiting for"."""
    match step:
        case BlockedByQueue([first, *others]):
            more = f", and {len(others)} more" if others else ""
            return f"launch {first.launch}, in the queue since {stamp(first.since)}{more}"
        case BlockedByClaim(claim):
            return (
                f"launch {claim.launch}, which is starting the job "
                f"(if it has died, it holds others up until {stamp(claim.until)})"
            )
        case BlockedByInvisibleRun(run):
            return f"{run.label}, which shows no run but may just have begun one"
    assert isinstance(step, BlockedByRun)
    run = step.run
    if run.state in (State.RUNNING, State.UNRECOGNISED_STATUS):
        doing = "running" if run.state is State.RUNNING else f"in the unknown status {run.status}"
        since = "" if (seconds := run.age(now)) is None else f" for {span(seconds)}"
        return f"{run.full_label}, {doing}{since}"
    if run.state is not State.PENDING:
        return f"{run.label}, which another launch has just started"
    if run.due is None:
        return f"{run.label}, due now"
    due = f"for {span(now - run.due)}" if run.due < now else f"at {stamp(run.due)}"
    return f"{run.label}, due {due}"


def very_old_run(step: Blocked, fields: Fields, now: float) -> Run | None:
    """Return the run that blocks the launch, if it is older than anybody would wait for."""
    if isinstance(step, BlockedByRun) and seconds_live(step.run, now) > fields.queue_timeout:
        return step.run
    return None


def failed_or_skipped(fields: Fields, blocked_by: str, old_run: Run | None) -> Verdict:
    """Return the verdict of a launch that does not wait.

    If the blocking run is very old, it fails and does not skip, so that a dead run cannot keep
    the task green for ever.
    """
    if old_run:
        return busy(blocked_by, old_run)
    if fields.if_running == "skip":
        what = f"{_NOT_STARTED}, and this run is skipped"
        return Verdict(Outcome.SKIPPED, (Code.NOTHING_STARTED,), what, _busy_with(blocked_by))
    wait_instead = f"With {ref('if_running')} set to wait, the task would wait for its turn."
    return busy(blocked_by, None).with_advice(wait_instead)


def never_free(run: Run) -> Verdict:
    """Return the verdict of a launch that would wait for a periodic job which is always due."""
    return Verdict(
        Outcome.BUSY,
        (Code.NOTHING_STARTED,),
        _NOT_STARTED,
        f"SAP runs {run.short_label} every minute, so the job is never free.",
        "Take back the release of that periodic job in SM37, and re-run.",
        (f"If both may run side by side, set {ref('if_running')} to allow.",),
    )


def _busy_with(blocked_by: str) -> str:
    return f"The job is busy with {blocked_by}."


def busy(blocked_by: str, old_run: Run | None) -> Verdict:
    """Return the verdict of a launch that has not got its turn."""
    verdict = Verdict(Outcome.BUSY, (Code.NOTHING_STARTED,), _NOT_STARTED, _busy_with(blocked_by))
    if not old_run:
        return verdict._replace(next_step="Re-run when the job is free.")
    ignore_it = (
        f"re-run with {ref('stale_after')} set to less than its age, but more than the job takes"
    )
    if old_run.state is State.PENDING:
        next_step = "Check in SAP whether that is ever going to run."
        advice = f"If it is never going to run, switch it off or delete it, or {ignore_it}."
    else:
        next_step = "Check in the application whether that run is still working."
        advice = f"If that run is dead, {ignore_it}."
    return verdict._replace(next_step=next_step).with_advice(advice)


def describe_plan(step: Step, fields: Fields, now: float) -> tuple[PlannedAction, str]:
    """Return what a real run would do now, as one word and as the end of a sentence."""
    if isinstance(step, Attach):
        attempt, run = f"attempt {step.attempt.number}", step.run
        if step.was_started_twice:
            return "report", f"run nothing and exit 22: {attempt} was started more than once"
        if run.state.under_way:
            return "attach", f"start nothing and follow {attempt}, {run.label}: {run.state.value}"
        return "report", f"run nothing and report {attempt}, {run.label}: {run.state.value}"
    if not isinstance(step, Blocked):
        return "start", "start the job now"
    blocked_by = describe_block(step, now)
    would_wait = fields.if_running == "wait" or isinstance(step, BlockedByClaim)
    if isinstance(step, BlockedByRun) and step.run.always_due:
        return "fail", f"exit 21, because SAP runs {step.run.short_label} every minute"
    if isinstance(step, BlockedByInvisibleRun):
        return "wait", f"wait for {blocked_by}, and then decide whether to start the job"
    if would_wait and fields.queue_timeout > 0:
        return "wait", f"wait for {blocked_by}, and then start the job"
    old_run = very_old_run(step, fields, now)
    if not would_wait and failed_or_skipped(fields, blocked_by, old_run).outcome is Outcome.SKIPPED:
        return "skip", f"skip and exit 0, because of {blocked_by}"
    return "fail", f"exit 21, because of {blocked_by}"


def of_dry_run(plan: str) -> Verdict:
    what = f"{_NOT_STARTED}, because this is a dry run"
    explanation = f"Nothing was changed. A real run would {plan}."
    return Verdict(Outcome.PLANNED, (Code.NOTHING_STARTED,), what, explanation)


def watch_command(context: Context) -> str:
    """Return the command that follows this launch's run."""
    progress = context.events.progress
    if progress.schedule_id:
        return command(context.fields, "watch", "--schedule-id", progress.schedule_id)
    return command(context.fields, "watch", "--launch-id", progress.launch_id or "")


def command(fields: Fields, name: str, *arguments: str) -> str:
    """Return a command for the user to paste, for this job on this system."""
    words = ["hana-xsa-task", name, fields.job_name, *arguments]
    needed = ["system", "base_url", "user", "service_key", "ca_bundle", "insecure"]
    if name in ("watch", "history"):  # They must judge a run as this launch does.
        needed.append("max_return_code")
    if profile := fields.profile:
        words += ["--profile", profile.name]
    for field in needed:
        value = getattr(fields, field)
        if value == (profile.value(field) if profile else FIELDS[field].default):
            continue
        words.append(f"--{'no-' if value is False else ''}{field.replace('_', '-')}")
        if value == STDIN or isinstance(value, dict):  # The key came from no file.
            words.append("KEY_FILE")
        elif field == "base_url":
            words.append(str(fields.shown_url))
        elif not isinstance(value, bool):
            words.append(str(value))
    return command_line(words)
