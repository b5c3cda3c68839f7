"""From the first look to a schedule of our own, with at most one start."""

from dataclasses import replace

from ..clock import Interrupted
from ..outcome import Ended, Outcome, Plan
from ..schedulers.model import Schedule
from ..transport.failures import Failure, Unavailable
from . import decide, marker, recurring, wording
from .claim import Claims
from .context import Context
from .decide import Attach, AwaitClaim, Conflict, GiveWay, Start, Step, SwitchOff
from .look import Look, Looker, glance
from .marker import Attempt
from .parameters import Parameters
from .queue import Queue


class Starter:
    """Making one checks the data, and sends nothing."""

    def __init__(self, context: Context, launch_id: str) -> None:
        self._context = context
        self._parameters = Parameters(context)
        self._wish = decide.Wish(
            context.fields, marker.launch_key(launch_id), self._parameters.digest, set()
        )
        self._looker = Looker(context, self._wish.launch)
        self._queue = Queue(context)
        self.claims = Claims(context, self._wish)

    def begin(self) -> Look:
        """Put our schedule, new or found, in the journal. Returns the last look."""
        look = first = self._looker.look()
        while True:
            step = decide.next_step(look, first, self._wish)
            self._check(look, step)
            if self._context.fields.dry_run:
                raise self._plan(look, step)
            if isinstance(step, Attach):
                self._attach(step)  # Before any request, so that a cancel knows of the run.
            self.claims.sweep(look)
            match step:
                case Attach():
                    return look
                case GiveWay() | AwaitClaim():
                    self._queue.wait_for(step)
                case SwitchOff(schedules):
                    recurring.switch_off(self._context, schedules)
                case Start():
                    if self._try(look, step):
                        recurring.warn_of_those_left_on(self._context, look)
                        return look
            look = self._looker.look()

    def _check(self, look: Look, step: Step) -> None:
        """Everything that can be checked is checked before the first change."""
        if isinstance(step, Conflict):
            raise wording.conflict(self._context, step)
        if isinstance(step, Attach):
            return
        job = look.job
        if not job.active or (job.expires is not None and job.expires < look.now):
            raise Ended(
                Outcome.NOT_STARTED,
                f"Job {job.name} is {'past its end time' if job.active else 'inactive'}, so no "
                f"schedule of it fires. {wording.NOTHING_STARTED} Change that in the dashboard.",
            )
        self._parameters.settle(job)

    def _plan(self, look: Look, step: Step) -> Ended:
        context = self._context
        gives_up = isinstance(step, GiveWay) and context.fields.if_running != "wait"
        context.journal.plan = Plan()
        if not gives_up and not isinstance(step, Attach):
            recurring_on = decide.to_switch_off(look, context.fields)
            context.journal.plan = Plan(
                data=context.journal.secrets.hide_in(self._parameters.text),
                source=self._parameters.source,
                switch_off=tuple(schedule.id for schedule in recurring_on),
            )
            for warning in context.scheduler.rehearse(look.job, self._parameters.text):
                context.journal.warn(warning)
            for schedule in recurring_on:
                context.journal.tell("plan", f"Would switch off {wording.name(schedule)}.")
            context.journal.tell("plan", f"Would send {self._parameters.text or 'no data'}")
            recurring.warn_of_those_left_on(context, look)
        intention = wording.intention(context, step)
        return Ended(Outcome.PLANNED, f"Nothing was changed. A real run would {intention}.")

    def _attach(self, step: Attach) -> None:
        journal = self._context.journal
        journal.adopt(step.schedule, step.attempt)
        journal.tell(
            "attached",
            f"This launch id already has attempt {step.attempt.number}, "
            f"schedule {step.schedule.id}. Starting nothing new.",
        )

    def _try(self, look: Look, step: Start) -> bool:
        """Claim and start. False, after a pause, if the job has certainly not been started."""
        self._context.journal.queued_behind = None
        try:
            won = self.claims.take(look)
            if won:
                self._start(look, step)
        except Unavailable as failure:
            self.claims.release()
            self._queue.ride_out(failure)
            return False
        self.claims.release()
        if not won:
            self._queue.back_off()
        return won

    def _start(self, look: Look, step: Start) -> None:
        context, journal = self._context, self._context.journal
        now = int(context.server_time())
        attempt = Attempt(step.sequence, self._wish.launch, step.number, now, self._wish.digest)
        journal.log.debug("starting", data=self._parameters.text)
        journal.in_doubt = attempt
        try:
            schedule = context.scheduler.start(look.job, str(attempt), self._parameters.text)
        except (Failure, Interrupted) as error:
            if not error.unclear:
                journal.in_doubt = None
            if not error.unclear or isinstance(error, Interrupted):
                raise
            schedule = self._recover(attempt, error)
        journal.adopt(schedule, attempt)
        journal.tell("started", f"Started attempt {attempt.number} as schedule {schedule.id}.")

    def _recover(self, attempt: Attempt, failure: Failure) -> Schedule:
        """The start may have worked, so it is never sent again."""
        context = self._context
        context.journal.warn(f"{failure.what} The job may have started: looking for its schedule.")
        try:
            if schedule := search(context, attempt, 2 * context.fields.request_timeout):
                return schedule
            cause = "Its schedule has not appeared since."
        except Failure as second:
            cause = f"Looking for its schedule failed too: {second.what}"
        raise wording.lost_track(context, f"The start got no clear reply: {failure.what} {cause}")


def search(context: Context, attempt: Attempt, seconds: float) -> Schedule | None:
    """Look for the schedule of a start that is in doubt, one last time after `seconds`."""
    end, pause = context.clock.now() + seconds, 0.25
    while True:
        left = end - context.clock.now()
        for mark, schedule in glance(context).attempts:
            if replace(mark, withdrawn=False) == attempt:
                return schedule
        if left <= 0:
            return None
        context.clock.sleep(min(pause, end - context.clock.now()))
        pause = min(pause * 2, 10)
