"""The race: how launches that begin in the same instant let exactly one of them through.

Each makes its reservation and then lists the job. Of two rivals, the one that lists later must
see the other's reservation or run, so they never both start.
"""

import math
import os

from ..model.errors import Failure, Unavailable
from ..model.runs import Attempt, Job, Reservation, Snapshot
from ..model.scheduler import Scheduler
from ..output.text import ref
from ..timing.timer import Interrupted, Timer
from .decide import SOON, LaunchRequest, nobody_moved
from .journal import Journal

# In request timeouts: two to reserve and check, one to start, two to find a late start.
_TIME_TO_START = 2
LIFE = 5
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
        self._has_rivals = request.fields.if_running != "allow" or bool(request.fields.launch_id)
        self._reserved: Job | None = None
        self.reservation: Reservation | None = None

    def win(self, snapshot: Snapshot, attempt: Attempt, parameters: str | None) -> bool:
        """Whether we may start now, on the strength of `snapshot`. Call `release` either way."""
        began, timeout = self._timer.now(), self._request.fields.request_timeout
        if began - snapshot.taken > max(SOON, _TIME_TO_START * timeout):  # It rode out an outage.
            raise Unavailable("The look at the job is too old to start on.", _SLOW)
        if not self._has_rivals or not (after := self._reserve(snapshot.job, attempt, parameters)):
            return True
        if self._timer.now() - began >= _TIME_TO_START * timeout:
            raise Unavailable("The scheduler answers too slowly for a safe start.", _SLOW)
        return nobody_moved(snapshot, after, self._request)

    def release(self) -> None:
        """Give our reservation up, also if the reply to it was lost."""
        if job := self._reserved:
            if self.reservation:
                self._discard(job, self.reservation)
            else:
                self.sweep(self._scheduler.snapshot(job.name))
        self._reserved = self.reservation = None

    def release_quietly(self) -> None:
        """As `release`, when the launch is over and nothing may change its outcome."""
        try:
            self.release()
        except (Failure, Interrupted):
            self._journal.warn("A claim may be left. It delays launches until it expires.")

    def sweep(self, snapshot: Snapshot) -> None:
        """Discard the reservations that are ours or have expired."""
        for each in snapshot.reservations if self._has_rivals else ():
            if each.owner in self._request.owners or each.until < snapshot.now:
                self._discard(snapshot.job, each)

    def _reserve(self, job: Job, attempt: Attempt, parameters: str | None) -> Snapshot | None:
        """A snapshot that shows our reservation, or None if the system cannot store one."""
        scheduler, request = self._scheduler, self._request
        # The second that is added makes up for the one that a Date header leaves out.
        until = math.ceil(scheduler.now() + LIFE * request.fields.request_timeout + 1)
        wanted = Reservation(launch=request.launch, owner=os.urandom(6).hex(), until=until)
        request.owners.add(wanted.owner)
        trouble: Failure = Unavailable(
            "The scheduler does not list the claim that it accepted.", "Check its health."
        )
        self._reserved = job
        try:
            self.reservation = scheduler.reserve(job, wanted, attempt, parameters)
            if not self.reservation:
                self._reserved = None
                return None
        except Failure as failure:
            if not failure.unclear:
                self._reserved = None
                raise
            trouble = failure
        after = scheduler.snapshot(job.name)
        if not (shown := [each for each in after.reservations if each.owner == wanted.owner]):
            raise trouble
        self.reservation = shown[0]
        return after

    def _discard(self, job: Job, reservation: Reservation) -> None:
        try:
            self._scheduler.discard(job, reservation)
        except Failure as failure:
            self._journal.warn(failure.explain(f"Claim {reservation.id} is left to expire."))
