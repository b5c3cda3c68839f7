"""The Job Scheduler's replies. Strict about what decides a verdict, lenient about the rest."""

import json
from dataclasses import dataclass, replace
from datetime import datetime, timezone
from typing import Annotated, Any

from pydantic import AliasChoices, BaseModel, BeforeValidator, ConfigDict, Field
from pydantic.alias_generators import to_camel

from ...model.result import LogLine
from ...model.runs import Attempt, Claim, Job, Listing, QueueEntry, Run, Schedule, State
from .. import markers

_GRACE = 60
_MOST_LOGS = 200  # The scheduler sends no more for one schedule.


@dataclass(frozen=True, kw_only=True, slots=True)
class Record(Schedule):
    """A schedule as the scheduler keeps it. `logs` is None until they have been read."""

    expires: float | None = None
    changed: float | None = None
    attempt: Attempt | None = None
    claim: Claim | None = None
    queue_entry: QueueEntry | None = None
    logs: tuple[Run, ...] | None = None  # Oldest first.
    missing: bool = False
    """It is listed, but the read did not find it."""
    unreadable: str = ""
    """Why its logs cannot be had."""
    unconfirmed: bool = False
    """It shows no run, but one may still show."""

    @property
    def time(self) -> float | None:
        """When a one-time schedule was due, by the best record there is."""
        return self.attempt.time if self.attempt else self.due or self.changed

    @property
    def begun(self) -> list[Run]:
        return [entry for entry in self.logs or () if entry.state is not State.PENDING]

    @property
    def is_silent(self) -> bool:
        """Whether it is over with no word of a run: fired a moment ago, expired or switched off."""
        return not (
            self.active or self.begun or self.recurrence or markers.is_withdrawn(self.description)
        )

    def runs(self) -> list[Run]:
        if self.recurrence:
            return [self._own(entry) for entry in self.begun] or [self.run()] * self.unconfirmed
        return [] if self.claim or self.queue_entry else [self.run()]

    def run(self) -> Run:
        """A one-time schedule as one run, however many records of it the scheduler has."""
        if begun := self.begun:
            return self._own(_merged(begun))
        reason = ""
        if self.logs is None:
            state = State.NOT_FETCHED
        elif self.unconfirmed:
            state = State.NOT_VISIBLE_YET
        elif self.unreadable and not self.active:
            state, reason = State.RESULT_UNKNOWN, f"The log of schedule {self.id} cannot be read"
        elif self.is_silent or (self.recurrence and not self.active):
            state = State.RESULT_UNKNOWN
            reason = (
                f"Schedule {self.id} is inactive and shows no run: its log may have expired, "
                "or somebody switched it off"
            )
        else:
            state = State.PENDING if self.active else State.WITHDRAWN
        if self.logs:
            return self._own(replace(self.logs[-1], state=state, reason=reason))
        return Run(
            job_id=self.job_id,
            schedule_id=self.id,
            state=state,
            reason=reason,
            attempt=self.attempt,
            recurrence=self.recurrence,
            description=self.description,
            due=self.due or self.changed,
            expires=self.expires,
        )

    def _own(self, entry: Run) -> Run:
        return replace(
            entry,
            attempt=self.attempt,
            recurrence=self.recurrence,
            description=self.description,
            due=self.due,
            expires=self.expires,
        )


def listing_of(job: Job, records: list[Record], now: float, taken: float) -> Listing:
    cut = [run for each in records if len(each.logs or ()) >= _MOST_LOGS for run in each.begun[:1]]
    return Listing(
        job=job,
        now=now,
        requested_at=taken,
        runs=tuple(run for record in records for run in record.runs()),
        claims=tuple(record.claim for record in records if record.claim),
        queue=tuple(record.queue_entry for record in records if record.queue_entry),
        recurring=tuple(
            replace(record, will_fire=_will_fire(record, now))
            for record in records
            if record.recurrence
        ),
        incomplete=any(record.unreadable or record.missing for record in records),
        cut_at=max((run.order[0] for run in cut), default=None),
        rows=records,
    )


def _merged(begun: list[Run]) -> Run:
    last = replace(begun[-1], log=tuple(line for entry in begun for line in entry.log))
    for state in (State.UNRECOGNISED_STATUS, State.RUNNING):
        if unfinished := [entry for entry in begun if entry.state is state]:
            return replace(unfinished[-1], log=last.log)
    if len({entry.state for entry in begun}) > 1:
        reason = f"Schedule {last.schedule_id} has several runs, and their results differ"
        return replace(last, state=State.RESULT_UNKNOWN, reason=reason)
    return last


def _will_fire(record: Record, now: float) -> bool:
    """A cron date in the past, as people set it to retire a schedule, has no next firing."""
    queued = any(entry.state is State.PENDING for entry in record.logs or ())
    ahead = queued if record.due is None else record.due > now - _GRACE
    return record.active and ahead and (record.expires is None or record.expires > now)


_RESULTS = {
    "SUCCESS": State.SUCCEEDED,
    "ERROR": State.FAILED,
    "REQUEST_ERROR": State.FAILED,
    "TIMEOUT": State.FAILED,
}
_EVENT_KEYS = {"time", "type", "code"}
_UNDER_WAY = {"SCHEDULED": State.PENDING, "RUNNING": State.RUNNING}


def moment(value: object) -> float | None:
    """None for `now`, for `tomorrow at 2am`, and for whatever else is no timestamp."""
    if not isinstance(value, str):
        return None
    try:
        found = datetime.fromisoformat(value.replace("Z", "+00:00"))
    except ValueError:
        return None
    return found.replace(tzinfo=found.tzinfo or timezone.utc).timestamp()


def _words(value: object) -> str | None:
    return str(value) if isinstance(value, str) else None if value is None else json.dumps(value)


def _code(value: object) -> int | str | None:
    return value if isinstance(value, int) else _words(value)


Moment = Annotated[float | None, BeforeValidator(moment)]
Words = Annotated[Any, BeforeValidator(_words)]


class _Reply(BaseModel):
    model_config = ConfigDict(
        alias_generator=to_camel, coerce_numbers_to_str=True, defer_build=True
    )


class RunReply(_Reply):
    run_id: str
    run_status: Words = None
    run_state: Words = None
    http_status: Any = None
    schedule_timestamp: Moment = None
    execution_timestamp: Moment = None
    completion_timestamp: Moment = None
    run_text: Any = None
    status_message: Words = None

    def run(self, job_id: int | str, schedule_id: str) -> Run:
        if self.run_status == "COMPLETED":
            state = _RESULTS.get(self.run_state, State.RESULT_UNKNOWN)
        else:
            state = _UNDER_WAY.get(self.run_status, State.UNRECOGNISED_STATUS)
        log = _log(self.run_text)
        # The events' order is not promised, so the one named after the state is preferred.
        told = sorted((line for line in log if line.text), key=lambda x: x.type == self.run_state)
        if self.status_message:
            log += (LogLine(type="STATUS", text=self.status_message),)
        return Run(
            job_id=job_id,
            schedule_id=schedule_id,
            run_id=self.run_id,
            state=state,
            status=self.run_status,
            detail=self.run_state,
            http_status=_code(self.http_status),
            scheduled=self.schedule_timestamp,
            started=self.execution_timestamp,
            ended=self.completion_timestamp,
            log=log,
            error=told[-1].text if told else self.status_message or "",
        )


class ScheduleReply(_Reply):
    schedule_id: Annotated[str, Field(min_length=1)]
    active: bool
    description: Words = None
    type: Words = None
    cron: Words = None
    repeat_interval: Words = None
    repeat_at: Words = None
    time: Moment = None
    next_run_at: Moment = None
    end_time: Moment = None
    modified_at: Moment = None
    data: Any = None
    logs: list[RunReply] | None = None

    def record(self, job_id: int | str, *, with_logs: bool = False) -> Record:
        rules = {"cron": self.cron, "every": self.repeat_interval, "daily at": self.repeat_at}
        recurrence = next((f"{kind} {rule}" for kind, rule in rules.items() if rule), None)
        recurrence = recurrence or ("recurring" if self.type == "recurring" else None)
        # A recurring schedule is never ours, whatever was pasted into its description.
        marker = "" if recurrence else self.description or ""
        runs = sorted(
            (entry.run(job_id, self.schedule_id) for entry in self.logs or ()),
            key=lambda run: (run.started or run.scheduled or 0, run.ended or 0),
        )
        return Record(
            id=self.schedule_id,
            job_id=job_id,
            description=self.description or "",
            active=self.active,
            recurrence=recurrence,
            due=self.next_run_at or self.time,
            expires=self.end_time,
            changed=self.modified_at,
            data=self.data or None,
            attempt=markers.attempt_in(marker),
            claim=markers.claim_in(marker, self.schedule_id),
            queue_entry=markers.queue_entry_in(marker, self.schedule_id),
            logs=tuple(runs) if with_logs else None,
        )


class JobReply(_Reply):
    id: int | str = Field(validation_alias=AliasChoices("jobId", "_id"))
    name: str
    active: bool = True
    description: Words = None
    end_time: Moment = None
    schedules: list[Any] | None = None

    def job(self) -> Job:
        return Job(
            id=self.id,
            name=self.name,
            description=self.description or "",
            active=self.active,
            expires=self.end_time,
        )

    def records(self) -> list[Record]:
        # Validated one by one, so that thousands of them never exist in three forms at once.
        return [ScheduleReply.model_validate(each).record(self.id) for each in self.schedules or ()]


class PageReply(_Reply):
    total: int | None = None
    results: list[JobReply]


def _log(text: Any) -> tuple[LogLine, ...]:
    """`runText` is plain text, or a JSON list of events inside a string."""
    try:
        events = json.loads(text, parse_float=str) if isinstance(text, str) else text
    except (ValueError, RecursionError):
        events = None
    if isinstance(events, list):
        return tuple(map(_log_line, events))
    return (LogLine(text=_words(text) or ""),) if text else ()


def _log_line(event: Any) -> LogLine:
    if not isinstance(event, dict) or not ("text" in event or event.keys() <= _EVENT_KEYS):
        event = {"text": event}  # The job's own JSON, not one of the scheduler's events.
    return LogLine(
        time=_words(event.get("time")),
        type=_words(event.get("type")),
        code=_code(event.get("code")),
        text=_words(event.get("text")) or "",
    )
