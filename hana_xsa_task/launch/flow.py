"""From the first snapshot to a run of our own, with at most one start."""

from dataclasses import replace

from ..model.errors import Failure, Unavailable
from ..model.result import Outcome, Plan, Verdict
from ..model.runs import Attempt, Run, Snapshot, State
from ..model.scheduler import ChecksParameters, Scheduler
from ..settings.fields import Fields
from ..timing.retries import until_found, with_retries
from ..timing.timer import Interrupted, Timer
from . import decide, messages
from .decide import (
    Attach,
    AwaitConfirmation,
    AwaitReservation,
    Behind,
    Conflict,
    Forgotten,
    GiveWay,
    Obstacle,
    Start,
    Step,
)
from .detect import Detector
from .journal import Journal
from .memory import Memory
from .parameters import Parameters
from .queue import Queue, Wait
from .recurring import Recurring
from .reserve import Race
from .state import InDoubt, Queued, Tracker


class Starter:
    """Making one checks the data, and sends nothing."""

    def __init__(
        self,
        fields: Fields,
        scheduler: Scheduler,
        timer: Timer,
        journal: Journal,
        tracker: Tracker,
        unfinished: str | None,
    ) -> None:
        self._fields = fields
        self._scheduler = scheduler
        self._timer = timer
        self._journal = journal
        self._tracker = tracker
        self._parameters = Parameters(fields, scheduler, timer, journal)
        self._request = decide.LaunchRequest(
            fields=fields,
            launch=scheduler.traits.launch_key(journal.progress.launch_id or ""),
            digests={self._parameters.digest},
            key=scheduler.traits.key_digest(fields.overlap_key) if fields.overlap_key else None,
            owners=set(),
            unfinished=unfinished,
        )
        self._race = Race(scheduler, timer, journal, self._request)
        self._queue = Queue(scheduler, timer, journal, self._request)
        self._recurring = Recurring(fields, scheduler, journal)
        self._detector = Detector(fields, scheduler, timer, journal, tracker)
        self._memory = Memory(self._request.launch, scheduler.traits.time_to_show)
        self._first: Snapshot | None = None

    def start(self) -> Snapshot | Verdict | Wait:
        """Have the tracker track our run, new or found. Returns the last snapshot, or why not."""
        return self._queue.take_turns(self._turn)

    def clean_up(self) -> None:
        """A reservation stays while it guards a start that rivals cannot see yet."""
        run = self._race.reservation and self._tracker.run
        try:
            self._queue.place.leave()
            if isinstance(self._tracker.state, InDoubt):
                return
            if (last := self._tracker.run) and last.gone and last.state is State.WITHDRAWN:
                self._race.hold_back_re_runs(last)
            if not run or run.gone or self._detector.after_start(run, 0):
                self._race.release()
        except (Failure, Interrupted):
            self._journal.warn(
                "A claim or a place may be left. It delays launches until it expires."
            )

    def _turn(self) -> Snapshot | Verdict | Wait:
        """A start that certainly did not happen is tried again, from a fresh snapshot."""
        patience = self._fields.outage_timeout
        end = with_retries(self._step, lambda: patience, self._timer, self._journal.log)
        if isinstance(end, Wait):
            self._tracker.queued(end.what)
        return end

    def _step(self) -> Snapshot | Verdict | Wait:
        listed = self._list()
        if waiting := self._still_behind(listed):
            return waiting
        snapshot = self._read(listed)
        self._first = self._first or snapshot
        self._queue.since = decide.arrival(self._first, self._request)
        step = decide.next_step(snapshot, self._first, self._request)
        if isinstance(step, Forgotten):
            return messages.forgotten(step)
        if isinstance(step, Conflict):
            keys = self._parameters.keys_that_differ_from(step.run, snapshot)
            if keys != [] or step.attempt.digest in self._request.digests:
                return messages.other_data(self._fields, step, keys)
            self._request.digests.add(step.attempt.digest)  # The same data, given another way.
            return self._step()
        if not decide.is_about_own_run(step, self._request):
            self._tracker.nothing_started()
        decide.check_ids(step, snapshot, self._request)
        if not isinstance(step, Attach):
            self._check(snapshot)
        if not decide.may_attach(step, self._request):
            self._parameters.require_a_source(snapshot)
        if self._fields.dry_run:
            return self._plan(snapshot, step)
        if self._recurring.switch_off(decide.to_switch_off(snapshot, self._fields)):
            return self._step()
        self._recurring.warn_of_their_last_run(snapshot)
        if isinstance(step, Attach):
            self._attach(snapshot, step)  # Before any request, so that a cancel knows of the run.
        self._race.sweep(snapshot)
        self._queue.place.note(snapshot)
        if isinstance(step, Obstacle):
            return self._give_way(step, snapshot)
        if isinstance(step, Start) and not self._race_and_start(listed, snapshot, step):
            return Wait("other launches that are starting it", snapshot)
        self._queue.place.leave()
        return snapshot

    def _list(self) -> Snapshot:
        listed = self._scheduler.snapshot(self._fields.job_name)
        self._journal.learn(job_id=listed.job.id)
        self._tracker.listed(has_attempt=bool(listed.latest(self._request.launch)))
        return listed

    def _still_behind(self, listed: Snapshot) -> Verdict | Wait | None:
        """A waiter with others ahead of it reads no run, unless its launch id has a new one."""
        if not (self._first and isinstance(self._tracker.state, Queued)):
            return None
        own = {run.id for run in listed.runs_of_latest(self._request.launch)}
        places = decide.ahead(listed, self._queue.since, self._request)
        return self._give_way(Behind(places), listed) if places and own <= self._first.ids else None

    def _read(self, listed: Snapshot) -> Snapshot:
        request, live = self._request, self._fields.if_running != "allow"
        read = self._scheduler.with_states(
            listed, launch=request.launch, key=request.key, live=live
        )
        return self._memory.complete(decide.without_the_dead(read, request))

    def _check(self, snapshot: Snapshot) -> None:
        """Everything that can be checked is checked before the first change."""
        job = snapshot.job
        if not job.can_run(snapshot.now):
            why = "past its end time" if job.active else "inactive"
            advice = "Change that in the dashboard."
            raise Failure(f"Job {job.name} is {why}, so no schedule of it fires.", advice)
        self._parameters.copy(snapshot)
        if self._scheduler.traits.ignores_wrong_parameters and not self._fields.dry_run:
            assert isinstance(self._scheduler, ChecksParameters)
            self._scheduler.check_parameters(job, self._parameters.text)

    def _plan(self, snapshot: Snapshot, step: Step) -> Verdict:
        journal, data = self._journal, self._parameters.text
        gives_up = messages.gives_up(step, self._fields)
        recurring = decide.to_switch_off(snapshot, self._fields)
        journal.plan = Plan(switch_off=tuple(schedule.id for schedule in recurring))
        for schedule in recurring:
            journal.tell("plan", f"Would switch off {messages.name(schedule)}.")
        if not gives_up and not isinstance(step, Attach):
            if isinstance(self._scheduler, ChecksParameters):
                for warning in self._scheduler.check_parameters(snapshot.job, data):
                    journal.warn(warning)
                data = self._scheduler.as_started(data)
            source = self._parameters.source
            journal.plan = replace(journal.plan, data=journal.hide(data), source=source)
            journal.tell("plan", f"Would send {data or 'no data'}")
            self._recurring.warn_of_those_left_on(snapshot)
        intention = messages.intention(step, self._fields, snapshot.now)
        return Verdict(Outcome.PLANNED, f"Nothing was changed. A real run would {intention}.")

    def _attach(self, snapshot: Snapshot, step: Attach) -> None:
        self._track(step.run)
        self._journal.tell(
            "attached",
            f"This launch id already has attempt {step.attempt.number}, "
            f"schedule {step.run.schedule_id}. Starting nothing new.",
        )
        self._detector.note_twins(step.run, snapshot)

    def _give_way(self, step: Obstacle, snapshot: Snapshot) -> Verdict | Wait:
        fields, what = self._fields, messages.obstacle(step, snapshot.now)
        match step:
            case AwaitReservation(reservation):
                return Wait(what, snapshot, reservation.launch)
            case AwaitConfirmation():
                return Wait(what, snapshot, what, overtime=2 * self._scheduler.traits.time_to_show)
            case Behind():
                wait = Wait(what, snapshot, "the queue")
            case GiveWay(run):
                way_out = messages.way_out(run, fields, snapshot.now)
                wait = Wait(what, snapshot, run.schedule_id, way_out, run=run)
        return (
            wait if fields.if_running == "wait" else messages.given_way(fields, what, wait.advice)
        )

    def _race_and_start(self, listed: Snapshot, snapshot: Snapshot, step: Start) -> bool:
        """False, or Unavailable, if the job has certainly not been started.

        The race goes by what was `listed`: a run that we only remember is news if it comes back.
        """
        request, now = self._request, int(self._scheduler.now())
        attempt = Attempt(
            launch=request.launch,
            digest=self._parameters.digest,
            key=request.key,
            time=now,
            **step._asdict(),
        )
        try:
            won = self._race.win(listed, attempt, self._parameters.text)
            if self._race.was_cut:
                self._tracker.unmarked()
            run = self._start(snapshot, attempt) if won else None
        except Unavailable:
            self._race.release()
            raise
        if run:
            self._queue.place.leave()
            self._recurring.warn_of_those_left_on(snapshot)
            ours = snapshot.seen_by(request.launch, request.key)
            if unknown := messages.unknown_before(ours, request.launch):
                self._journal.warn(unknown, last=True)
        if not run or self._detector.after_start(run, self._scheduler.traits.time_to_show / 2):
            self._race.release()
        return won

    def _start(self, snapshot: Snapshot, attempt: Attempt) -> Run:
        data, journal = self._parameters.text, self._journal
        journal.log.debug("starting", data=data)
        self._tracker.sending(attempt)
        try:
            run = self._scheduler.start(snapshot.job, attempt, data, self._race.reservation)
        except (Failure, Interrupted) as error:
            if not error.unclear:
                self._tracker.nothing_started()
            if not error.unclear or isinstance(error, Interrupted):
                raise
            run = self._recover(attempt, error)
        self._track(run)
        journal.tell("started", f"Started attempt {attempt.number} as schedule {run.schedule_id}.")
        return run

    def _recover(self, attempt: Attempt, failure: Failure) -> Run:
        """The start may have worked, so it is never sent again."""
        fields = self._fields
        self._journal.warn(f"{failure.what} The job may have started: looking for its schedule.")
        try:
            seconds = 2 * fields.request_timeout
            if run := find(self._scheduler, fields.job_name, attempt, seconds, self._timer):
                return run
            cause = "Its schedule has not appeared since."
        except Failure as second:
            cause = f"Looking for its schedule failed too: {second.what}"
        raise Failure(f"The start got no clear reply: {failure.what} {cause}")

    def _track(self, run: Run) -> None:
        self._tracker.track(run)
        self._journal.learn(schedule_id=run.schedule_id, attempt=run.attempt and run.attempt.number)


def find(
    scheduler: Scheduler, job_name: str, attempt: Attempt, seconds: float, timer: Timer
) -> Run | None:
    """Look for the run of a start that is in doubt, for the last time after `seconds`."""

    def look() -> Run | None:
        return next((r for r in scheduler.snapshot(job_name).runs if r.attempt == attempt), None)

    return until_found(look, seconds, timer)
