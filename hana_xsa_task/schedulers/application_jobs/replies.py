"""The service's replies. Each run of a job template becomes one schedule with one run."""

import re
from collections.abc import Iterator
from dataclasses import replace
from datetime import datetime, timezone
from typing import Annotated, Any

from pydantic import BaseModel, BeforeValidator, ConfigDict
from pydantic.alias_generators import to_pascal

from ...outcome import LogLine
from ..model import Phase, Run, Schedule

# Case matters.
STATUSES = {
    "S": (Phase.PENDING, "scheduled"),
    "P": (Phase.PENDING, "released"),
    "Y": (Phase.PENDING, "ready"),
    "R": (Phase.RUNNING, "running"),
    "c": (Phase.RUNNING, "being cancelled"),
    "k": (Phase.RUNNING, "to be skipped"),
    "F": (Phase.SUCCEEDED, "finished"),
    "W": (Phase.SUCCEEDED, "finished with warnings"),
    "A": (Phase.FAILED, "failed"),
    "C": (Phase.FAILED, "cancelled"),
    "U": (Phase.FAILED, "user error"),
    "K": (Phase.UNKNOWN, "skipped"),
    "D": (Phase.UNKNOWN, "deleted"),
    "X": (Phase.UNKNOWN, "unknown"),
}
_ERROR_TYPES = ("E", "A", "X")


def _moment(value: object) -> float | None:
    """`YYYYMMDDhhmmss` in UTC. Empty, or all zeros, for what has not happened."""
    found = re.match(r"(\d{4})" + r"(\d\d)" * 5, str(value).strip())
    try:
        year, month, day, hour, minute, second = map(int, found.groups() if found else ())
        return datetime(year, month, day, hour, minute, second, tzinfo=timezone.utc).timestamp()
    except ValueError:
        return None


Moment = Annotated[float | None, BeforeValidator(_moment)]


class _Reply(BaseModel):
    model_config = ConfigDict(
        alias_generator=to_pascal, coerce_numbers_to_str=True, defer_build=True
    )


class StatusReply(_Reply):
    job_name: str = ""
    job_run_count: str = ""
    job_status: str | None = None
    return_code: int = 0

    @property
    def key(self) -> str:
        return f"{self.job_name}/{self.job_run_count}"


class HeaderReply(_Reply):
    job_name: str
    job_run_count: str
    job_template_name: str
    job_status: str | None
    job_text: str | None
    periodic: Any = None
    job_crea_date_time: Moment = None
    job_planned_start_date_time: Moment = None
    job_start_date_time: Moment = None
    job_end_date_time: Moment = None

    def schedule(self) -> Schedule:
        key, created = f"{self.job_name}/{self.job_run_count}", self.job_crea_date_time
        due = self.job_planned_start_date_time
        started, ended = self.job_start_date_time, self.job_end_date_time
        run = Run(key, Phase.PENDING, None, None, None, due or created, started, ended)
        # Only the next run of a series stands for the series. The others are runs like any.
        periodic = self.periodic in (True, "X")
        awaited = periodic and self.job_status in ("S", "P")
        schedule = Schedule(
            id=key,
            job_id=self.job_template_name,
            description=self.job_text or "",
            active=True,
            recurrence="periodic" if awaited else None,
            series=self.job_name if periodic else None,
            due=due,
            changed=created,
            runs=(run,),
        )
        return with_status(schedule, self.job_status)


COLUMNS = ",".join(map(to_pascal, HeaderReply.model_fields))


def with_status(schedule: Schedule, status: str | None) -> Schedule:
    phase, words = STATUSES.get(status or "", (Phase.UNREADABLE, "not known"))
    [run] = schedule.runs or [Run(schedule.id, phase, status, words)]
    run = replace(run, phase=phase, status=status, state=words, aborting=status == "c")
    return replace(schedule, active=phase in (Phase.PENDING, Phase.RUNNING), runs=(run,))


def with_log(schedule: Schedule, header: Any) -> Schedule:
    """Add the times, steps and messages of an expanded header, but keep the status."""
    steps = sorted(_results(header["JobStepSet"]), key=lambda step: int(step["StepNumber"]))
    log = tuple(line for step in steps for line in _step(step))
    errors = [line.text for line in log if line.type in _ERROR_TYPES][:3]
    [run] = schedule.begun
    run = replace(
        run,
        log=log,
        error="; ".join(errors),
        started=_moment(header.get("JobStartDateTime")),
        ended=_moment(header.get("JobEndDateTime")),
    )
    return replace(schedule, runs=(run,))


def _step(step: Any) -> Iterator[LogLine]:
    status, code = step.get("StepStatus"), step.get("StepAppRC")
    _, words = STATUSES.get(status, (None, "not known"))
    text = f"Step {step['StepNumber']}: {status} / {words}, return code {code}"
    yield LogLine(type="STEP", text=text)
    for log in _results(step.get("JobStepLogInfoSet")):
        messages = log.get("JobLogMessageSet") or {}
        for message in _results(messages):
            number = "/".join(str(message[key]) for key in ("MsgId", "MsgNo") if message.get(key))
            kind, text = str(message.get("MsgType") or ""), str(message.get("MsgText") or "")
            yield LogLine(type=kind or None, code=number or None, text=text)
        if "__next" in messages:
            yield LogLine(text="(More messages are in the Application Jobs app.)")


def _results(expanded: Any) -> list[Any]:
    return list((expanded or {}).get("results", []))
