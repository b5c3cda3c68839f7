"""What no launch can prevent, it looks for: twins, overlaps, and a marker that was not stored."""

from math import inf

from ..model.errors import Failure
from ..model.runs import Run, Snapshot, State
from ..model.scheduler import Scheduler
from ..output.text import stamp
from ..settings.fields import Fields
from ..timing.retries import until_found
from ..timing.timer import Timer
from . import messages
from .decide import unless_stale
from .journal import Journal
from .state import Tracker


class Detector:
    """Its looks are optional: one that fails is a warning."""

    def __init__(
        self, fields: Fields, scheduler: Scheduler, timer: Timer, journal: Journal, tracker: Tracker
    ) -> None:
        self._fields = fields
        self._scheduler = scheduler
        self._timer = timer
        self._journal = journal
        self._tracker = tracker

    def after_start(self, run: Run, seconds: float) -> bool:
        """Wait that long for our run to be listed. Whether it was."""

        def look() -> Snapshot | None:
            snapshot = self._scheduler.snapshot(self._fields.job_name)
            return snapshot if run.id in snapshot.ids else None

        with self._journal.optional(
            "A second start could not be ruled out", self._fields.request_timeout
        ):
            if snapshot := until_found(look, seconds, self._timer):
                self._check_marker(run, snapshot)
                self.note_twins(run, snapshot)
                return True
        return False

    def at_the_end(self, run: Run, seconds: float) -> None:
        fields, scheduler = self._fields, self._scheduler
        if not run.attempt:
            return
        launch = run.attempt.launch
        exclusive = fields.if_running != "allow" and not self._tracker.watching
        with self._journal.optional("Other runs beside this one could not be ruled out", seconds):
            snapshot = scheduler.snapshot(fields.job_name)
            self.note_twins(run, snapshot)
            # Where the times come with the log, that may have failed.
            run = run if run.started else next((r for r in snapshot.runs if r.id == run.id), run)
            if exclusive and run.started:
                read = scheduler.with_states(snapshot, launch=launch, key=run.key)
                if read.incomplete:
                    read = scheduler.with_states(snapshot, launch=launch, key=run.key)
                self._note_overlaps(run, read.seen_by(launch, run.key))
                if read.incomplete:
                    raise Failure("A schedule could not be read.")

    def note_twins(self, run: Run, snapshot: Snapshot) -> None:
        known = {each.id for each in (run, *self._tracker.twins)}
        for twin in snapshot.runs_of(run.attempt):
            if twin.id not in known and twin.state is not State.WITHDRAWN:
                self._tracker.track(twin)
                self._journal.warn(f"Schedule {twin.id} is a second start of this attempt.")

    def _check_marker(self, run: Run, snapshot: Snapshot) -> None:
        if any(each.id == run.id and each.attempt != run.attempt for each in snapshot.runs):
            self._tracker.unmarked()
            self._journal.warn(
                f"The scheduler has cut or changed the description of schedule {run.id}, so a "
                "re-run may not recognise this attempt, and start the job again.",
                last=True,
            )

    def _note_overlaps(self, ours: Run, snapshot: Snapshot) -> None:
        now, known = snapshot.now, {each.id for each in (ours, *self._tracker.twins)}
        others = [
            other
            for other in (unless_stale(run, now, self._fields.stale_after) for run in snapshot.runs)
            if other.id not in known and other.started and (other.ended or other.state.under_way)
            if other.started < (ours.ended or inf) and (ours.started or 0) < (other.ended or inf)
        ]
        if others:
            first, more = others[0], f", and {len(others) - 1} more" * (len(others) > 1)
            self._journal.warn(
                f"It overlapped run {first.run_id} of {messages.name(first)}, which began at "
                f"{stamp(first.started)}{more}: check what both did.",
                last=True,
            )
