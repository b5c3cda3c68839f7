"""The race: how launches that begin in the same instant let exactly one of them through.

Each makes its reservation and then lists the job. Of two rivals, the one that lists later must
see the other's reservation or run, so they never both start.
"""

import math
import os

from ..model.errors import Failure, Unavailable
from ..model.runs import SOON, Attempt, Job, Reservation, Run, Snapshot
from ..model.scheduler import Scheduler
from ..output.text import ref
from ..timing.retries import until_found
from ..timing.timer import Interrupted, Timer
from .decide import LaunchRequest, nobody_moved
from .journal import Journal

# In request timeouts: two to reserve and check, one to start, two to find a late start.
_TIME_TO_START = 2
LIFE = 5
_TIME_TO_ARRIVE = 2.5
_SLOW = f"Check the scheduler's health; for a slow one, raise {ref('request_timeout')}."


class Race:
    def __init__(
        self, scheduler: Scheduler, timer: Timer, journal: Journal, request: LaunchRequest
    ) -> None:
        self._scheduler = scheduler
        self._timer = timer
        self._journal = journal
        self._request = request
        # Under `allow` only a launch with our own id is a rival, and a random id has none.
        has_rivals = request.fields.if_running != "allow" or bool(request.fields.launch_id)
        self._reserves = has_rivals or scheduler.traits.starts_its_reservation
        self.was_cut = False
        self._reserved: Job | None = None
        self._stored: list[Reservation] = []  # More than one, if a gateway repeated the request.

    @property
    def reservation(self) -> Reservation | None:
        return self._stored[0] if self._stored else None

    def win(self, snapshot: Snapshot, attempt: Attempt, parameters: str | None) -> bool:
        """Whether we may start now, on the strength of `snapshot`. Call `release` either way."""
        began, timeout = self._timer.now(), self._request.fields.request_timeout
        if began - snapshot.taken > max(SOON, _TIME_TO_START * timeout):  # It rode out an outage.
            raise Unavailable("The look at the job is too old to start on.", _SLOW)
        if not self._reserves:
            return True
        after = self._reserve(snapshot.job, attempt, parameters)
        if self._timer.now() - began >= _TIME_TO_START * timeout:
            raise Unavailable("The scheduler answers too slowly for a safe start.", _SLOW)
        return nobody_moved(snapshot, after, self.reservation, self._request)

    def release(self) -> None:
        """Give our reservation up, also if the reply to it was lost."""
        if job := self._reserved:
            # A launch that is ending has no later chance to see one that is still on its way.
            patience = _TIME_TO_ARRIVE if self._timer.winding_down else 0
            found = self._stored or until_found(lambda: self._ours(job), patience, self._timer)
            for each in found or ():
                self._discard(job, each)
        self._reserved, self._stored = None, []

    def hold_back_re_runs(self, deleted: Run) -> None:
        """Leave a claim in place of a withdrawn run that the system has deleted.

        A gateway may have repeated its start, and a re-run must wait until that copy would show.
        """
        assert deleted.attempt
        scheduler, request = self._scheduler, self._request
        until = math.ceil(scheduler.now() + scheduler.traits.time_to_show)
        claim = Reservation(
            launch=request.launch, owner=os.urandom(6).hex(), until=until, key=request.key
        )
        job = Job(id=deleted.job_id, name=request.fields.job_name)
        scheduler.reserve(job, claim, deleted.attempt, None)

    def sweep(self, snapshot: Snapshot) -> None:
        """Discard the reservations that are ours or have expired."""
        for each in snapshot.reservations if self._reserves else ():
            if each.owner in self._request.owners or each.until < snapshot.now:
                self._discard(snapshot.job, each)

    def _reserve(self, job: Job, attempt: Attempt, parameters: str | None) -> Snapshot:
        """A snapshot that shows our reservation, if the system can store one."""
        scheduler, request = self._scheduler, self._request
        # The second that is added makes up for the one that a Date header leaves out.
        until = math.ceil(scheduler.now() + LIFE * request.fields.request_timeout + 1)
        wanted = Reservation(
            launch=request.launch, owner=os.urandom(6).hex(), until=until, key=request.key
        )
        request.owners.add(wanted.owner)
        trouble: Failure = Unavailable(
            "The scheduler does not list the claim that it accepted.", "Check its health."
        )
        patience = min(scheduler.traits.time_to_show, request.fields.request_timeout)
        self._reserved = job
        try:
            if not (stored := scheduler.reserve(job, wanted, attempt, parameters)):
                self._reserved = None
                return scheduler.snapshot(job.name)
            self._stored = [stored]
        except (Failure, Interrupted) as error:
            self._reserved = job if error.unclear else None
            if not error.unclear or isinstance(error, Interrupted):
                raise
            trouble, patience = error, 0
        if not (after := until_found(lambda: self._showing(job, wanted), patience, self._timer)):
            raise trouble
        return after

    def _showing(self, job: Job, wanted: Reservation) -> Snapshot | None:
        """A listing that is late for our reservation is as late for a rival's, and is no use."""
        snapshot = self._scheduler.snapshot(job.name)
        if shown := [each for each in snapshot.reservations if each.owner == wanted.owner]:
            self._stored = shown
        elif self.reservation and self.reservation.id in snapshot.ids:
            cut = "The scheduler cuts descriptions, so other launches cannot see our claim."
            self._journal.warn(cut)
            self.was_cut = True
        else:
            return None
        return snapshot

    def _ours(self, job: Job) -> list[Reservation]:
        listed = self._scheduler.snapshot(job.name).reservations
        return [each for each in listed if each.owner in self._request.owners]

    def _discard(self, job: Job, reservation: Reservation) -> None:
        try:
            self._scheduler.discard(job, reservation)
        except Failure as failure:
            self._journal.warn(failure.explain("A claim is left to expire."))
