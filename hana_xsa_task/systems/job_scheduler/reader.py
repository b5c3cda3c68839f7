"""Which schedules' logs are worth a request, and when their silence may be believed."""

from collections.abc import Collection
from contextlib import suppress
from dataclasses import replace

from ...model.errors import Failure, Outage
from ...model.result import Code
from ...model.runs import Listing, keys_conflict
from ...text import ref, span
from ...timing.retries import until_found
from ...timing.timer import Overdue
from ...transport.client import Client
from ...transport.wire import TooLarge
from .. import markers
from .replies import Record, listing_of
from .routes import Routes

MAX_LAG = 30
"""How long after it has begun a run may still be missing from its schedule's logs."""
_DAY = 86400
# How long a schedule of its own is asked again when the scheduler answers 500 for it.
_TIMEOUT_WITH_OLD, _TIMEOUT_WITH_RECENT = 20, 120
# A listing tells only when a run began. So many that began before a moment may have ended after it.
_BEGUN_EARLIER = 3


class Reader:
    """Reads one job again and again, and never a finished schedule twice."""

    def __init__(self, routes: Routes, client: Client, reach: float, outage_timeout: float) -> None:
        """`reach` is how far back the starts of other overlap keys are looked for."""
        self._routes = routes
        self._client = client
        self._reach = reach
        self._outage_timeout = outage_timeout
        self._known: dict[str, Record] = {}
        self._listed: set[str] | None = None
        # We saw these appear or active, so they may just have fired.
        self._watched: set[str] = set()
        self._doubted_since: dict[str, float] = {}
        self._moved_at: dict[str, float] = {}
        self._read_at: dict[str, float] = {}

    def fetch_runs(
        self,
        listing: Listing,
        launch: str | None,
        key: str | None,
        latest: int,
        live: bool,
        also: Collection[str] = (),
    ) -> Listing:
        own = {run.id for run in listing.runs_of_latest(launch)}
        lanes = self._lanes(listing, key) if live else [[run.id for _, run in listing.attempts]]
        wanted = own | set(also) | self._worth_reading(listing, key, latest, live)
        wanted |= {id for lane in lanes for id in lane[::-1][:latest]}
        last = own | {id for lane in lanes for id in lane[-1:]}

        def current(listed: Record) -> Record:
            if launch is None:  # An operator's look decides nothing, so it has no doubts.
                return self._current(listed, listing.now, deciding=False)
            if not live and listed.id not in own:
                return self._for_pacing(listed)
            record = self._current(listed, listing.now, deciding=bool(launch))
            if listed.id not in own:  # Nobody is shown these logs.
                record = replace(
                    record, logs=tuple(replace(r, log=(), error="") for r in record.logs or ())
                )
            doubtful = _may_have_fired(record, listing.now, is_last=listed.id in last)
            doubtful |= record.is_silent and (listed.id in own or listed.id in self._watched)
            return self.judged(record, doubtful=doubtful)

        chosen = [record for record in listing.rows if record.id in wanted]
        read = list(self._client.in_parallel(current, chosen))
        for record in filter(lambda record: record.unreadable, read):
            cause = record.unreadable.partition(" Tried for")[0]
            self._client.warn(
                f"The runs of schedule {record.id} are not known: {cause}",
                Code.OTHER_RUNS_NOT_CHECKED,
                in_last_line=True,
            )
        fresh = {listed.id: record for listed, record in zip(chosen, read, strict=True)}
        records = [fresh.get(listed.id, listed) for listed in listing.rows]
        return listing_of(listing.job, records, listing.now, listing.requested_at)

    def fetch_runs_since(self, listing: Listing, since: float, latest: int) -> Listing:
        """Read every schedule that was due at `since` or later, and each overlap key's latest."""
        soon = listing.now + _DAY / 24
        starts = [each for each in listing.rows if not (each.claim or each.queue_entry)]
        recent = {each.id for each in starts if since <= (each.time or 0) <= soon}
        lanes = self._lanes(listing, None)
        earlier = [[id for id in lane if id not in recent][-_BEGUN_EARLIER:] for lane in lanes]
        read = self.fetch_runs(listing, None, None, latest, True, recent.union(*earlier))
        # Any other start of ours is only read for its duration, which nobody will miss.
        decisive = recent.union(*(lane[-1:] for lane in lanes))
        incomplete = any(
            each.active or not each.attempt or each.id in decisive
            for each in read.rows
            if each.unreadable or each.missing
        )
        return replace(read, incomplete=incomplete)

    def _lanes(self, listing: Listing, key: str | None) -> list[list[str]]:
        """The ids of this tool's starts, oldest first, for each key that conflicts with `key`."""
        lanes: dict[str | None, list[str]] = {}
        for attempt, run in listing.attempts:
            recent = attempt.time > listing.now - self._reach
            if attempt.key in (key, None) or (key is None and recent):
                lanes.setdefault(attempt.key, []).append(run.id)
        return list(lanes.values())

    def _worth_reading(
        self, listing: Listing, key: str | None, latest: int, live: bool
    ) -> set[str]:
        """What may be live or is recent, beside this tool's latest starts."""
        records: list[Record] = [
            record
            for record in listing.rows
            if not (record.claim or record.queue_entry)
            if keys_conflict(key, record.attempt.key if record.attempt else None)
        ]
        others = [record for record in records if not (record.recurrence or record.attempt)]
        if live:
            new = set() if self._listed is None else {each.id for each in others} - self._listed
            self._watched |= new | {each.id for each in records if each.active}
        self._listed = {record.id for record in others}
        recurring = {record.id for record in records if record.recurrence}
        if not latest:
            return self._watched - recurring
        unfinished = {id for id, record in self._known.items() if _is_under_way(record)}
        recent = {record.id for record in _latest(others, latest, listing.now)}
        return self._watched | unfinished | recurring | recent

    def judged(self, record: Record, *, doubtful: bool) -> Record:
        """A schedule that was just read. What it does not show is believed once that has lasted."""
        now = self._client.timer.now()
        if doubtful or record.missing:
            since = self._doubted_since.setdefault(record.id, now)
            record = replace(record, unconfirmed=now - since < MAX_LAG)
        else:
            self._doubted_since.pop(record.id, None)
        self._known[record.id] = record
        return record

    def read_or_pass_over(self, listed: Record, now: float, *, deciding: bool = False) -> Record:
        """Read a schedule's logs. One that keeps answering 500 must not block its job for good.

        A launch is `deciding` whether the job is free. It gives a recent schedule longer, and
        raises Outage if `outage_timeout` is too short for that: the schedule may have a live run.
        """
        timer, failures = self._client.timer, []

        def attempt() -> Record | None:
            try:
                try:
                    found = self._routes.read(listed, timeout=0)
                except Outage as outage:
                    if outage.status == 500:
                        failures.append(outage)
                        return None
                    found = self._routes.read(listed)  # The trouble is not this schedule's own.
            except TooLarge as too_large:
                return replace(listed, logs=(), unreadable=too_large.what)
            return found or replace(listed, logs=(), missing=True)

        recent = listed.active or now - (listed.time or 0) < _DAY
        timeout = _TIMEOUT_WITH_RECENT if deciding and recent else _TIMEOUT_WITH_OLD
        if (before := self._known.get(listed.id)) and before.unreadable:
            timeout = 0
        if record := until_found(attempt, min(timeout, self._outage_timeout), timer):
            return record
        if deciding and recent and self._outage_timeout < timeout:
            cause = failures[-1].what.partition(" Tried for")[0]
            raise Outage(
                f"Schedule {listed.id} cannot be read, and may have a live run: {cause}",
                f"Re-run later, or set {ref('outage_timeout')} to {span(timeout)} or more, "
                "after which that schedule is passed over.",
                may_have_taken_effect=True,
            )
        return replace(listed, logs=(), unreadable=failures[-1].what)

    def _current(self, listed: Record, now: float, *, deciding: bool) -> Record:
        before, at = self._known.get(listed.id), self._client.timer.now()
        if not before or (before.active, before.due) != (listed.active, listed.due):
            self._moved_at[listed.id] = at
        if before and self._still_holds(before, listed):
            return replace(listed, logs=before.logs, description=before.description)
        record = self.read_or_pass_over(listed, now, deciding=deciding)
        self._read_at[listed.id] = at
        if before and before.begun and not record.begun:  # A run once seen is never forgotten.
            return replace(record, logs=before.logs)
        return record

    def _still_holds(self, before: Record, listed: Record) -> bool:
        """Whether the listing shows that nothing can have happened since `before` was read."""
        if before.unreadable or before.missing or _is_under_way(before):
            return False
        if not listed.recurrence:
            return not (listed.active or before.is_silent)
        if not listed.active and listed.id not in self._watched:
            return True
        quiet = self._read_at.get(listed.id, 0) - self._moved_at[listed.id] >= MAX_LAG
        return quiet and (not listed.active or listed.due is not None)

    def _for_pacing(self, listed: Record) -> Record:
        """A read that only tells how long runs take may neither fail nor hold up a launch."""
        if listed.id not in self._known:
            self._known[listed.id] = replace(listed, missing=True)
            with suppress(Failure, Overdue), self._client.timer.at_most(2):
                self._known[listed.id] = self._routes.read(listed, timeout=0) or listed
        return replace(listed, logs=self._known[listed.id].logs)


def _is_under_way(record: Record) -> bool:
    return any(run.state.under_way for run in record.runs())


def _may_have_fired(record: Record, now: float, *, is_last: bool) -> bool:
    """Whether a schedule that shows no run is so recent that one may still show."""
    if record.active or record.begun or record.recurrence or record.unreadable:
        return False
    if markers.is_withdrawn(record.description):
        recent = now - record.changed < MAX_LAG if record.changed else True
        return is_last and recent
    age = now - (record.time or 0)
    return age < _DAY if record.attempt else 0 <= age < _DAY / 24


def _latest(records: list[Record], count: int, now: float) -> list[Record]:
    """The list has no order, so of those that tell no time, both of its ends are taken."""
    dated = [record for record in records if record.time and record.time <= now + _DAY / 24]
    dated.sort(key=lambda record: record.time or 0)
    undated = [record for record in records if not record.time]
    return dated[-count:] + undated[:count] + undated[-count:]
