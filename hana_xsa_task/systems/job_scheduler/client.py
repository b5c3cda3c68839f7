"""The Job Scheduler as a `Scheduler`. A run is a one-time schedule, and a claim an inactive one."""

import json
from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from itertools import takewhile

from ...model import data as job_data
from ...model.errors import Failure
from ...model.runs import Attempt, Claim, Job, Listing, QueueEntry, Run, Schedule, State
from ...model.scheduler import Observer, Traits
from ...settings.fields import Connection, Fields
from ...text import stamp
from ...timing.timer import Interrupted, Overdue
from ...transport.client import Client
from .. import base, markers
from ..base import HttpScheduler
from .reader import MAX_LAG, Reader
from .replies import Record, listing_of
from .routes import Routes

_DAY = 86400
_LOG_RETENTION = 15 * _DAY


class JobScheduler(HttpScheduler):
    traits = Traits(
        claims_seen_by="everyone",
        max_lag=MAX_LAG,
        has_checkboxes=False,
        launch_key=markers.launch_key,
        digest=markers.digest,
        key_digest=markers.key_digest,
        needs_a_data_source=True,
        log_retention=_LOG_RETENTION,
    )

    def __init__(self, client: Client, fields: Connection) -> None:
        super().__init__(client)
        self._routes = Routes(client)
        self._request_timeout = fields.request_timeout
        # An older start can be neither live nor in anybody's morning check.
        reach = max(_LOG_RETENTION, fields.stale_after + _DAY if isinstance(fields, Fields) else 0)
        self._readers: dict[int | str, Reader] = defaultdict(
            lambda: Reader(self._routes, client, reach, fields.outage_timeout)
        )

    def jobs(self) -> Iterator[Job]:
        return self._routes.jobs()

    def list_job(self, name: str) -> Listing:
        taken = self._client.timer.now()
        job, records = self._routes.job(name)
        return listing_of(job, records, self._client.server_time(taken), taken)

    def fetch_runs(
        self,
        listing: Listing,
        *,
        launch: str | None = None,
        key: str | None = None,
        latest: int = 3,
        live: bool = True,
    ) -> Listing:
        return self._readers[listing.job.id].fetch_runs(listing, launch, key, latest, live)

    def fetch_runs_since(self, listing: Listing, since: float, *, latest: int) -> Listing:
        return self._readers[listing.job.id].fetch_runs_since(listing, since, latest)

    def data_sources(self, listing: Listing, wanted: str | None) -> list[Schedule]:
        if wanted and wanted != base.LAST:
            return base.named(listing.rows, wanted)
        own = list(filter(base.is_the_jobs_own, listing.rows))
        return own[-1:] if wanted else own

    def data_of(self, schedule: Schedule) -> job_data.Data | None:
        text = schedule.data if isinstance(schedule.data, str) else job_data.dump(schedule.data)
        return None if text.strip() in ("", "null") else job_data.parse(text)

    def encode(self, steps: job_data.Steps) -> str | None:
        if not steps:
            return None
        parameters = job_data.dump(steps[1])
        job_data.check_size(_start_request("x" * markers.LIMIT, parameters))
        return parameters

    def add_claim(self, job: Job, wanted: Claim, attempt: Attempt, parameters: str | None) -> Claim:
        return replace(wanted, id=self._add_inert(job, markers.of_claim(wanted)))

    def delete_claim(self, job: Job, claim: Claim) -> None:
        self._routes.delete(job.id, claim.id, timeout=self._request_timeout)

    def add_queue_entry(self, job: Job, place: QueueEntry) -> QueueEntry:
        return replace(place, id=self._add_inert(job, markers.of_queue_entry(place)))

    def delete_queue_entry(self, job: Job, place: QueueEntry) -> None:
        self._routes.delete(job.id, place.id, timeout=self._request_timeout)

    def start(self, job: Job, attempt: Attempt, parameters: str | None, claim: Claim | None) -> Run:
        description = markers.of_attempt(attempt)
        record = self._routes.add(job, _start_request(description, parameters))
        return replace(record, description=description, attempt=attempt, active=True, logs=()).run()

    def poll(self, run: Run) -> Run | None:
        if not (record := self._routes.read(_record_of(run))):
            return None
        if record.recurrence and run.state is not State.PENDING:
            return next((each for each in record.runs() if each.run_id == run.run_id), None)
        if record.recurrence and record.begun:
            return record.runs()[-1]
        return self._judged(record)

    def withdraw(self, run: Run, settle: float) -> Run | None:
        assert run.attempt
        record = _record_of(run)
        # Once we have switched it off, we could not tell that it had turned inactive by firing.
        with suppress(Failure, Overdue), self._client.timer.at_most(settle * 0.7):
            if (before := self._routes.read(record)) and (before.begun or not before.active):
                return self._judged(before)
        self.switch(record, active=False)
        self._client.timer.sleep(settle)  # One that had just been picked up fires all the same.
        after = self._routes.read(record)
        if not after or after.active or after.begun:
            return after.run() if after else None
        withdrawn = replace(after, description=markers.of_attempt(run.attempt, withdrawn=True))
        with suppress(Failure, Interrupted):
            self._routes.update(record, active=False, description=withdrawn.description)
            return withdrawn.run()
        return replace(withdrawn.run(), unrecorded=True)

    def with_log(self, run: Run) -> Run:
        return run

    def switch(self, schedule: Schedule, *, active: bool) -> None:
        self._routes.update(schedule, active=active)

    def is_overdue(self, schedule: Schedule, due: float | None) -> bool:
        due = schedule.due or due
        is_interval = (schedule.recurrence or "").startswith("every")
        return is_interval and (due is None or due <= self.now())

    def observe(self) -> Observer:
        from ..observers import JobSchedulerObserver

        return JobSchedulerObserver(self._client)

    def leftovers(self, listing: Listing, older_than: float) -> list[list[Schedule]]:
        """A launch's latest attempt goes last, or a re-run could take an earlier one for it."""
        before, records = listing.now - older_than, {each.id: each for each in listing.rows}
        marks: list[Claim | QueueEntry] = [*listing.claims, *listing.queue]
        expired = [[records[mark.id]] for mark in marks if mark.until < before]
        launches: dict[str, list[Schedule]] = {}
        for attempt, run in sorted(listing.attempts, key=lambda pair: pair[0].number):
            launches.setdefault(attempt.launch, []).append(records[run.id])

        young = {run.id for attempt, run in listing.attempts if attempt.time > before}
        return [
            list(takewhile(lambda record: not record.active and record.id not in young, each))
            for each in [*expired, *launches.values()]
        ]

    def is_prunable(self, leftover: Schedule, older_than: float) -> bool:
        assert isinstance(leftover, Record)
        if not leftover.attempt:
            return True  # An expired claim or place.
        now = self.now()
        record = self._readers[leftover.job_id].read_or_pass_over(leftover, now)
        if record.missing or record.unreadable:
            return False
        if any((run.ended or 0) > now - older_than for run in record.begun):
            return False
        expired = record.is_silent and now - leftover.attempt.time > _LOG_RETENTION
        return expired or record.run().state in (State.SUCCEEDED, State.FAILED, State.WITHDRAWN)

    def delete(self, leftover: Schedule) -> None:
        self._routes.delete(leftover.job_id, leftover.id)

    def _add_inert(self, job: Job, description: str) -> str:
        body = {
            "time": stamp(self.now() + 3650 * _DAY),
            "active": False,
            "description": description,
        }
        return self._routes.add(job, json.dumps(body)).id

    def _judged(self, record: Record) -> Run:
        shows_no_run = not record.active and not record.begun
        return self._readers[record.job_id].judged(record, doubtful=shows_no_run).run()


def _record_of(run: Run) -> Record:
    return Record(
        id=run.schedule_id,
        job_id=run.job_id,
        description=run.description,
        active=True,
        recurrence=run.recurrence,
        attempt=run.attempt,
    )


def _start_request(description: str, parameters: str | None) -> str:
    data = "" if parameters is None else f',"data":{parameters}'
    return f'{{"time":"now","active":true,"description":{json.dumps(description)}{data}}}'
