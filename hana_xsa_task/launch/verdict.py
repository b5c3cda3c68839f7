"""How a launch ends, however it came to: what happened, whether the job ran, and what to do."""

from typing_extensions import assert_never

from ..model.errors import Failure, Outage
from ..model.result import Outcome, Progress, Verdict
from ..model.runs import Run, State
from ..model.scheduler import Scheduler
from ..output.text import excerpt, ref, span
from ..settings.fields import Fields
from . import messages
from .journal import Journal
from .messages import NOTHING_STARTED
from .reserve import LIFE
from .state import InDoubt, NothingStarted, Queued, Searching, Tracker, Tracking, Unchecked, Unread

MAY_HAVE_RUN = "The job may be running or may have run."
_WORDS = {
    state: state.name.lower()
    for state in (State.PENDING, State.RUNNING, State.SUCCEEDED, State.FAILED, State.WITHDRAWN)
}


class Judge:
    """`scheduler` is None until there is one, and so until anything can have been started."""

    def __init__(self, fields: Fields, journal: Journal, tracker: Tracker) -> None:
        self._fields = fields
        self._journal = journal
        self._tracker = tracker
        self.scheduler: Scheduler | None = None

    def verdict(self, failure: Failure | None = None) -> Verdict:
        """The verdict as things stand, after a `failure`, at a stop, or at the run's end."""
        match state := self._tracker.state:
            case Unchecked() if self._fields.launch_id:
                unchecked = "Earlier tries of this launch id could not be checked."
                return _not_started(failure, f"{NOTHING_STARTED} {unchecked}")
            case Queued(obstacle) if not failure:
                return messages.busy(obstacle, "A re-run is safe.")
            case Unchecked() | NothingStarted() | Queued():
                return _not_started(failure, NOTHING_STARTED)
            case Searching() if failure and not isinstance(failure, Outage):
                return _not_started(failure, "The run could not be looked at, and may be running.")
            case Searching() | Unread():
                return self._lost_track(failure or Failure("The run had not been read yet."))
            case InDoubt():
                return self._lost_track(failure)
            case Tracking(run) if self._tracker.twins:
                return self._of_twins([run, *self._tracker.twins])
            case Tracking(run):
                if run.state is State.UNREAD or (failure and run.state.under_way):
                    return self._lost_track(failure)
                return self._of_run(run)
            case _:
                assert_never(state)

    def run_again(self) -> str:
        return f"set {ref('run_again_after')} to {self._progress.schedule_id} to run it again"

    @property
    def _progress(self) -> Progress:
        return self._journal.progress

    @property
    def _watch(self) -> str:
        return messages.watch_command(self._fields, self._progress)

    def _of_run(self, run: Run) -> Verdict:
        name, schedule = f"Run {run.run_id}", f"Schedule {run.schedule_id}"
        status = f"{run.status} / {run.detail}"
        ended = f"{name} ended {status}" + (f" after {span(run.duration)}" if run.duration else "")
        error = excerpt(self._journal.hide(run.error), 500).rstrip(".")
        said = f": {error}" if error else ""
        match run.state:
            case State.SUCCEEDED:
                count = run.errors_logged
                logged = f" Its log has {count} error message{'s' * (count > 1)}." * bool(count)
                return Verdict(Outcome.SUCCEEDED, f"{ended}.{logged}")
            case State.FAILED:
                advice = "Fix the cause; a re-run then starts the job again."
                return Verdict(Outcome.FAILED, f"{ended}{said}. {advice}")
            case State.WITHDRAWN:
                return Verdict(
                    Outcome.NOT_STARTED, f"{schedule} was withdrawn. {self._unfired(run)}"
                )
            case State.PENDING:
                return self._goes_on(f"{schedule} has not fired yet, but still may.")
            case State.UNCONFIRMED:
                return self._goes_on(f"{schedule} shows no run yet. {MAY_HAVE_RUN}")
            case State.RUNNING if run.aborting:
                return self._goes_on(f"{name} is being aborted.")
            case State.RUNNING:
                return self._goes_on(f"{name} is still running: the job continues.")
            case State.UNREADABLE if not run.reason:
                why = f"{name} has the status {status}, which is not known"
            case _:
                why = run.reason or f"{name} ended {status}{said}, which does not say how it went"
        ran = "The job ran, and may still be running." if run.started else MAY_HAVE_RUN
        if run.gone:
            advice = "Do not re-run before you have checked the application: it would run again."
            return Verdict(Outcome.UNKNOWN, f"{why}, and the launch id with it. {ran} {advice}")
        return self._needs_checking(f"{why}. {ran}")

    def _of_twins(self, runs: list[Run]) -> Verdict:
        each = [f"schedule {run.schedule_id} ({_WORDS.get(run.state, 'unknown')})" for run in runs]
        return self._needs_checking(
            f"Attempt {self._progress.attempt} was started more than once, "
            f"as {' and '.join(each)}: a gateway repeated the start, or two launches could not "
            "see each other. "
            "The job may have done its work twice."
        )

    def _unfired(self, run: Run) -> str:
        """A run may still show, or a copy of the start that a gateway made."""
        fact = "job did not run and is not running."
        unrecorded = f"SAP did not record the withdrawal, so {self.run_again()}."
        then = unrecorded if run.unrecorded else "A re-run checks that again, and then starts it."
        return f"As far as the scheduler shows, the {fact} {then}"

    def _goes_on(self, what: str) -> Verdict:
        message = f"{what} {self._re_run()}".rstrip()
        return Verdict(Outcome.UNKNOWN, message, f"Follow it with: {self._watch}")

    def _needs_checking(self, what: str) -> Verdict:
        message = f"{what} Check the application, and only then {self.run_again()}."
        return Verdict(Outcome.UNKNOWN, message, f"To look again: {self._watch}")

    def _lost_track(self, failure: Failure | None) -> Verdict:
        message = f"{failure.explain() if failure else ''} {MAY_HAVE_RUN} {self._re_run()}".strip()
        return Verdict(Outcome.UNKNOWN, message, f"Find out with: {self._watch}")

    def _re_run(self) -> str:
        """What the same command would do to a job that may be running."""
        fields, state = self._fields, self._tracker.state
        if self._tracker.watching:
            return ""
        if not self._tracker.marked:
            return "Do not re-run: that could run it twice."
        if fields.run_again:
            return f"Do not re-run with {ref('run_again')} on: that could run it twice."
        attaches = "A re-run with this launch id attaches to it."
        if not fields.launch_id:
            only = f"only with the launch id {self._progress.launch_id}"
            attaches = f"A re-run attaches to it {only}, else it runs it again."
        if not isinstance(state, InDoubt) or not self.scheduler:
            return attaches
        reach = self.scheduler.traits.reservations_reach
        if fields.if_running == "allow" and not fields.launch_id:
            reach = "nobody"  # It made no reservation.
        if reach == "everyone":
            return attaches
        who = " as another user or on another machine" * (reach == "this machine")
        life = span(LIFE * fields.request_timeout)
        return f"The start may still be on its way, so wait {life} before a re-run{who}. {attaches}"


def _not_started(failure: Failure | None, consequence: str) -> Verdict:
    message = failure.explain(consequence) if failure else f"{consequence} A re-run is safe."
    return Verdict(Outcome.NOT_STARTED, message)
