"""A launch's place in the queue. It gives order and never safety, so it may always be lost."""

import math
from contextlib import suppress

from ..model.errors import Failure
from ..model.runs import Job, Place, Snapshot
from ..model.scheduler import Queues, Scheduler
from ..timing.timer import Overdue, Timer
from .decide import LaunchRequest
from .journal import Journal
from .reserve import LIFE


class PlaceHolder:
    """Renews by adding a place and removing the old one, so no schedule is ever changed."""

    def __init__(
        self, scheduler: Scheduler, timer: Timer, journal: Journal, request: LaunchRequest
    ) -> None:
        self._scheduler = scheduler
        self._timer = timer
        self._journal = journal
        self._request = request
        self._life = LIFE * request.fields.request_timeout
        self.renewal = -math.inf
        """When `hold` must be called again, on our own clock."""
        self._job: Job | None = None
        self._ours: dict[str, Place] = {}
        self._in_doubt = False

    def hold(self, snapshot: Snapshot, since: int) -> None:
        """Take or renew the place, and remove those that it has replaced."""
        self.note(snapshot)
        if self._timer.now() >= self.renewal:
            self.renewal = self._timer.now() + self._life / 2
            self._add(snapshot.job, since)
        listed = [place.until for place in snapshot.places if place.id in self._ours]
        self._remove([each for each in self._ours.values() if each.until < max(listed, default=0)])

    def note(self, snapshot: Snapshot) -> None:
        """Take charge of the places that have expired, and those of our launch id's other tries."""
        self._job = snapshot.job
        for place in snapshot.places:
            if place.launch == self._request.launch or place.until < snapshot.now:
                self._ours[place.id] = place

    def leave(self) -> None:
        if self._job and self._in_doubt:
            self._in_doubt = False
            with suppress(Failure, Overdue), self._timer.at_most(self._life / LIFE):
                self.note(self._scheduler.snapshot(self._job.name))
        self._remove(list(self._ours.values()))
        self.renewal = -math.inf

    def _add(self, job: Job, since: int) -> None:
        assert isinstance(self._scheduler, Queues)
        until, request = math.ceil(self._scheduler.now() + self._life + 1), self._request
        wanted = Place(launch=request.launch, since=since, until=until, key=request.key)
        doubted, self._in_doubt = self._in_doubt, True
        try:
            place = self._scheduler.add_place(job, wanted)
            self._ours[place.id], self._in_doubt = place, doubted
        except Failure as failure:
            self.renewal = self._timer.now() + self._life / 10
            self._journal.warn(f"Later launches may overtake this one: {failure.what}")

    def _remove(self, places: list[Place]) -> None:
        scheduler, job = self._scheduler, self._job

        def remove(place: Place) -> str:
            assert job
            assert isinstance(scheduler, Queues)
            with suppress(Failure):  # It expires.
                scheduler.remove_place(job, place)
            return place.id

        for id in scheduler.each(remove, places):
            self._ours.pop(id, None)
