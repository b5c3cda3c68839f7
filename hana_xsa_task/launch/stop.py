"""Stopping on a signal or the time limit: promptly, and with the truth about the job."""

from ..outcome import Ended, Outcome, cancelled_by
from ..text import span
from ..transport.failures import Failure
from . import wording
from .context import Context
from .follow import Follower
from .queue import busy
from .start import search
from .verdict import Standing

GRACE = 3.5  # An agent kills a task 10 s after it cancels it; we promise 5.
_SEARCH = 1.5
_TIME_TO_SETTLE = 1


def stop(context: Context, signal: int | None) -> Ended:
    """`signal` is None for the time limit, which leaves a run alone even where it could abort."""
    context.clock.wind_down(GRACE)
    try:
        ended = _settle(context, cancelled=signal is not None)
    except Exception as error:
        cause = error.what if isinstance(error, Failure) else "Its state could not be read in time."
        ended = wording.lost_track(context, cause)
    if signal is None:
        limit = f"The timeout of {span(context.fields.timeout or 0)} is over."
        return Ended(ended.outcome, f"{limit} {ended.message}")
    return Ended(Outcome.CANCELLED, f"{cancelled_by(signal)} {ended.message}")


def _settle(context: Context, *, cancelled: bool) -> Ended:
    journal = context.journal
    if attempt := journal.in_doubt:
        if not (schedule := search(context, attempt, _SEARCH)):
            return wording.lost_track(context, "The start was sent, and no reply has come.")
        journal.adopt(schedule, attempt)
    if not journal.schedule:
        if context.watching or journal.earlier == "unread":
            return wording.lost_track(context, "The run had not been read yet.")
        if journal.queued_behind:
            return busy(journal.queued_behind, "A re-run is safe.")
        return Ended(Outcome.NOT_STARTED, f"{wording.nothing_started(context)} A re-run is safe.")

    # Act on what was last seen: there may be no time to ask first, or no answer.
    follower, stands = Follower(context), context.standing(journal.schedule)
    if stands is Standing.PENDING and not context.watching:
        stands = follower.withdraw(_TIME_TO_SETTLE)
    elif stands is not Standing.RUNNING:
        stands = follower.poll()
    if stands is Standing.RUNNING and not journal.schedule.begun[-1].aborting:
        return _leave_or_abort(context, follower, cancelled and not context.watching)
    return follower.conclude(stands)


def _leave_or_abort(context: Context, follower: Follower, may_abort: bool) -> Ended:
    journal = context.journal
    assert journal.schedule
    if not (may_abort and context.scheduler.abort(journal.schedule)):
        journal.tell(
            "stopping",
            f"The job is still running, and stopping this task does not stop it. "
            f"Follow it with: {wording.watch_command(context)}",
        )
        return follower.conclude(follower.poll())
    journal.tell("stopping", "Aborting the job.")
    if (stands := follower.poll()).under_way:
        context.clock.sleep(_TIME_TO_SETTLE)
        stands = follower.poll()
    ended = follower.conclude(stands)
    return Ended(ended.outcome, f"The scheduler was told to abort the job. {ended.message}")
