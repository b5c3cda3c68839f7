"""Which schedules' logs are worth a request, and how long a run may take to show in them."""

from collections.abc import Callable
from dataclasses import replace

from ...model.runs import Run, Snapshot, State
from ...timing.timer import Timer
from .records import Record, snapshot_of

# A schedule may turn inactive a while before its run shows.
TIME_TO_SHOW = 30
_SECOND_LOOK = 2
_RECENT = 1800


class Reader:
    """Reads one job again and again, and never a finished schedule twice."""

    def __init__(self, read: Callable[[Record], Record | None], timer: Timer) -> None:
        self._read = read
        self._timer = timer
        self._finished: dict[str, Record] = {}
        self._unfinished: set[str] = set()
        self._listed: set[str] | None = None
        self._silent_since: dict[str, float] = {}

    def with_states(
        self, snapshot: Snapshot, launch: str | None, latest: int, live: bool
    ) -> Snapshot:
        wanted = self._wanted(snapshot, launch, latest, live)
        self._listed = {record.id for record in snapshot.listing}
        records = [
            self._current(record, snapshot.now, launch) if record.id in wanted else record
            for record in snapshot.listing
        ]
        return snapshot_of(snapshot.job, records, snapshot.now, snapshot.taken)

    def run_of(self, record: Record) -> Run:
        """The run of a schedule that was just read. Silence is believed once it has lasted."""
        if record.is_silent:
            since = self._silent_since.setdefault(record.id, self._timer.now())
            if self._timer.now() - since < TIME_TO_SHOW:
                return replace(record.run(), state=State.UNCONFIRMED)
        return record.run()

    def _wanted(self, snapshot: Snapshot, launch: str | None, latest: int, live: bool) -> set[str]:
        """Other inactive one-time schedules are finished, and cost no request."""
        records: list[Record] = [record for record in snapshot.listing if not record.claim]
        wanted = {record.id for record in records if record.recurrence}
        wanted |= {run.id for _, run in snapshot.attempts[-latest:]}
        if launch is None:
            others = [record for record in records if not (record.recurrence or record.attempt)]
            wanted |= {record.id for record in _latest(others, latest)}
        if own := snapshot.latest(launch):
            wanted.add(own[1].id)
        if live:
            # A schedule may turn inactive when its run begins, so what we saw appear or saw
            # under way stays in view.
            known = self._listed
            wanted |= {
                r.id for r in records if r.active or (known is not None and r.id not in known)
            }
            wanted |= self._unfinished
        return wanted

    def _current(self, listed: Record, now: float, launch: str | None) -> Record:
        if not listed.active and listed.id in self._finished:
            return self._finished[listed.id]
        found, mark = self._read(listed), listed.attempt
        recent = mark and launch and (mark.launch == launch or now - mark.time < _RECENT)
        if found and found.is_silent and recent:
            self._timer.sleep(_SECOND_LOOK)
            found = self._read(listed)
        found = found or replace(listed, active=False, logs=())
        if found.run().state.under_way:
            self._unfinished.add(found.id)
        elif not found.recurrence:
            self._finished[found.id] = found
        return found


def _latest(records: list[Record], count: int) -> list[Record]:
    """The list has no order, so those that tell no time get a share of their own."""
    dated = [record for record in records if record.due or record.changed]
    dated.sort(key=lambda record: record.due or record.changed or 0)
    return dated[-count:] + [r for r in records if not (r.due or r.changed)][-count:]
