"""Stopping on a signal or the time limit: promptly, and with the truth about the job."""

from ..model.runs import State
from ..model.scheduler import Aborts, Scheduler
from ..settings.fields import Fields
from ..timing.timer import Timer
from . import messages
from .flow import find
from .follow import Follower
from .journal import Journal
from .state import InDoubt, Tracker, Tracking

GRACE = 3.5  # An agent kills a task 10 s after it cancels it; we promise 5.
_SEARCH = 1.5
_TIME_TO_SETTLE = 1


def stop(
    fields: Fields,
    scheduler: Scheduler,
    timer: Timer,
    journal: Journal,
    tracker: Tracker,
    *,
    may_abort: bool,
) -> str:
    """Withdraw what has not begun, and bring the tracker up to date. Returns what else was done."""
    if isinstance(tracker.state, InDoubt):
        attempt = tracker.state.attempt
        if not (run := find(scheduler, fields.job_name, attempt, _SEARCH, timer)):
            return "The start was sent, and no reply has come."
        tracker.track(run)
        journal.learn_of(run)
    if not tracker.run:
        return ""

    # Act on what was last seen: there may be no time to ask first, or no answer.
    ours = isinstance(tracker.state, Tracking) and tracker.state.ours
    may_withdraw = tracker.may_withdraw(scheduler.traits)
    follower, done = Follower(fields, scheduler, timer, journal, tracker, tracker.run), ""
    if follower.run.state in (State.PENDING, State.UNREAD, State.UNCONFIRMED) and may_withdraw:
        follower.withdraw(_TIME_TO_SETTLE)
    elif follower.run.state.under_way and follower.run.state is not State.RUNNING:
        follower.poll()
    for twin in tracker.twins if may_withdraw else ():
        if twin.state in (State.PENDING, State.UNREAD):
            Follower(fields, scheduler, timer, journal, tracker, twin).withdraw(_TIME_TO_SETTLE / 2)
    if follower.run.state is State.RUNNING and not follower.run.aborting:
        if may_abort and ours and isinstance(scheduler, Aborts):
            if scheduler.abort(follower.run):
                journal.tell("stopping", "Aborting the job.")
                done = "The scheduler was told to abort the job."
        else:
            journal.tell(
                "stopping",
                "The job is still running, and stopping this task does not stop it. "
                f"Follow it with: {messages.watch_command(fields, journal.progress)}",
            )
        if follower.poll().under_way and done:
            timer.sleep(_TIME_TO_SETTLE)
            follower.poll()
    follower.read_log()
    return done
