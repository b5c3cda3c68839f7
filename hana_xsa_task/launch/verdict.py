"""How a launch ends, however it came to: what happened, whether the job ran, and what to do."""

from typing_extensions import assert_never

from ..model.errors import Failure, Outage
from ..model.result import Outcome, Progress, Verdict
from ..model.runs import Run, State
from ..model.scheduler import Traits
from ..output.text import excerpt, ref, span
from ..settings.fields import Fields
from . import messages
from .journal import Journal
from .messages import NOTHING_STARTED
from .reserve import LIFE
from .state import InDoubt, NothingStarted, Queued, Searching, Tracker, Tracking, Unchecked, Unread

MAY_HAVE_RUN = "The job may be running or may have run."


class Judge:
    """`traits` is None until there is a scheduler, and so until anything can have been started."""

    def __init__(self, fields: Fields, journal: Journal, tracker: Tracker) -> None:
        self._fields = fields
        self._journal = journal
        self._tracker = tracker
        self.traits: Traits | None = None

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
        follow = f"Follow it with: {self._watch}"
        match run.state:
            case State.SUCCEEDED:
                return Verdict(Outcome.SUCCEEDED, f"{ended}.")
            case State.FAILED:
                advice = "Fix the cause; a re-run then starts the job again."
                return Verdict(Outcome.FAILED, f"{ended}{said}. {advice}")
            case State.WITHDRAWN:
                unrecorded = f"SAP did not record that, so {self.run_again()}"
                return Verdict(
                    Outcome.NOT_STARTED,
                    f"{schedule} was withdrawn before it fired. The job did not run and is not "
                    f"running. {unrecorded if run.unrecorded else 'A re-run starts it'}.",
                )
            case State.PENDING:
                message = f"{schedule} has not fired yet, but still may. {follow}"
                return Verdict(Outcome.UNKNOWN, message)
            case State.RUNNING:
                doing = (
                    "is being aborted" if run.aborting else "is still running: the job continues"
                )
                return Verdict(Outcome.UNKNOWN, f"{name} {doing}. {self._re_run()}{follow}")
            case State.UNREADABLE:
                why = f"{name} has the status {status}, which is not known"
            case _:
                why = run.reason or f"{name} ended {status}{said}, which does not say how it went"
        return Verdict(
            Outcome.UNKNOWN,
            f"{why}. {MAY_HAVE_RUN} Check the application, and only then {self.run_again()}. "
            f"To look again: {self._watch}",
        )

    def _lost_track(self, failure: Failure | None) -> Verdict:
        cause = f"{failure.explain()} " if failure else ""
        message = f"{cause}{MAY_HAVE_RUN} {self._re_run()}Find out with: {self._watch}"
        return Verdict(Outcome.UNKNOWN, message)

    def _re_run(self) -> str:
        """What the same command would do to a job that may be running."""
        fields, guarded = self._fields, self.traits and self.traits.reservations_reach == "everyone"
        if self._tracker.watching:
            return ""
        if fields.run_again:
            return f"Do not re-run with {ref('run_again')} on: that could run it twice. "
        wait = ""
        if isinstance(self._tracker.state, InDoubt) and not guarded:
            life = span(LIFE * fields.request_timeout)
            wait = f"The start may still be on its way, so do not re-run within {life}. "
        if fields.launch_id:
            return f"{wait}A re-run with this launch id attaches to it. "
        only = f"only with the launch id {self._progress.launch_id}"
        return f"{wait}A re-run attaches to it {only}, else it runs it again. "


def _not_started(failure: Failure | None, consequence: str) -> Verdict:
    message = failure.explain(consequence) if failure else f"{consequence} A re-run is safe."
    return Verdict(Outcome.NOT_STARTED, message)
