"""The Job Scheduler's replies. Strict about what decides a verdict, lenient about the rest."""

import json
from datetime import datetime, timezone
from typing import Annotated, Any

from pydantic import AliasChoices, BaseModel, BeforeValidator, ConfigDict, Field
from pydantic.alias_generators import to_camel

from ...model.result import LogLine
from ...model.runs import Job, Run, State
from .. import markers
from .records import Record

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
            state = _RESULTS.get(self.run_state, State.UNKNOWN)
        else:
            state = _UNDER_WAY.get(self.run_status, State.UNREADABLE)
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
            place=markers.place_in(marker, self.schedule_id),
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
