"""The Job Scheduler's replies. Strict about what decides a verdict, lenient about the rest."""

import json
from datetime import datetime, timezone
from typing import Annotated, Any

from pydantic import AliasChoices, BaseModel, BeforeValidator, ConfigDict, Field
from pydantic.alias_generators import to_camel

from ...outcome import LogLine
from ..model import Job, Phase, Run, Schedule

_RESULTS = {
    "SUCCESS": Phase.SUCCEEDED,
    "ERROR": Phase.FAILED,
    "REQUEST_ERROR": Phase.FAILED,
    "TIMEOUT": Phase.FAILED,
}
_EVENT_KEYS = {"time", "type", "code"}
_UNDER_WAY = {"SCHEDULED": Phase.PENDING, "RUNNING": Phase.RUNNING}


def _moment(value: object) -> float | None:
    """None for `now`, for `tomorrow at 2am`, and for whatever else is no timestamp."""
    if not isinstance(value, str):
        return None
    try:
        moment = datetime.fromisoformat(value.replace("Z", "+00:00"))
    except ValueError:
        return None
    return moment.replace(tzinfo=moment.tzinfo or timezone.utc).timestamp()


def _words(value: object) -> str | None:
    return str(value) if isinstance(value, str) else None if value is None else json.dumps(value)


def _code(value: object) -> int | str | None:
    return value if isinstance(value, int) else _words(value)


Moment = Annotated[float | None, BeforeValidator(_moment)]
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

    def run(self) -> Run:
        if self.run_status == "COMPLETED":
            phase = _RESULTS.get(self.run_state, Phase.UNKNOWN)
        else:
            phase = _UNDER_WAY.get(self.run_status, Phase.UNREADABLE)
        log = _log(self.run_text)
        # The events' order is not promised, so the one named after the state is preferred.
        told = sorted((line for line in log if line.text), key=lambda x: x.type == self.run_state)
        if self.status_message:
            log += (LogLine(type="STATUS", text=self.status_message),)
        return Run(
            id=self.run_id,
            phase=phase,
            status=self.run_status,
            state=self.run_state,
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

    def schedule(self, job_id: int | str, *, with_runs: bool = False) -> Schedule:
        rules = {"cron": self.cron, "every": self.repeat_interval, "daily at": self.repeat_at}
        recurrence = next((f"{kind} {rule}" for kind, rule in rules.items() if rule), None)
        runs = sorted(
            (entry.run() for entry in self.logs or ()),
            key=lambda run: (run.started or run.scheduled or 0, run.ended or 0),
        )
        return Schedule(
            id=self.schedule_id,
            job_id=job_id,
            description=self.description or "",
            active=self.active,
            recurrence=recurrence or ("recurring" if self.type == "recurring" else None),
            due=self.next_run_at or self.time,
            expires=self.end_time,
            changed=self.modified_at,
            data=self.data or None,
            runs=tuple(runs) if with_runs else None,
        )


class JobReply(_Reply):
    id: int | str = Field(validation_alias=AliasChoices("jobId", "_id"))
    name: str
    active: bool = True
    description: Words = None
    end_time: Moment = None
    schedules: list[Any] | None = None

    def job(self) -> Job:
        # Validated one by one, so that thousands of them never exist in three forms at once.
        schedules = tuple(
            ScheduleReply.model_validate(entry).schedule(self.id) for entry in self.schedules or ()
        )
        return Job(
            self.id, self.name, self.description or "", self.active, self.end_time, schedules
        )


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
        _words(event.get("time")),
        _words(event.get("type")),
        _code(event.get("code")),
        _words(event.get("text")) or "",
    )
