"""A job's head, which is its line in SM37, and what its status means."""

from dataclasses import replace
from datetime import datetime, timezone
from typing import Any, NamedTuple

from ...model.runs import SOON, Attempt, Run, Schedule, State
from .xbp import id_of, text

UNRELEASED = "P"
WAITING = ("S", "Z", "I")
UNDER_WAY = (*WAITING, "Y", "R")
# A job that has ended is UNREAD until its children are known.
_STATUSES = {
    UNRELEASED: (State.WITHDRAWN, "not released"),
    "S": (State.PENDING, "released"),
    "Z": (State.PENDING, "suspended"),
    "I": (State.PENDING, "intercepted"),
    "Y": (State.PENDING, "ready"),
    "R": (State.RUNNING, "active"),
    "F": (State.UNREAD, "finished"),
    "A": (State.UNREAD, "cancelled"),
    "X": (State.UNREADABLE, "cannot be determined"),
}


class Head(NamedTuple):
    id: str
    name: str
    client: str
    status: str
    steps: int
    periodic: bool
    job_class: str
    server: str
    created: float | None
    released: float | None
    due: float | None
    started: float | None
    ended: float | None

    @classmethod
    def of(cls, row: Any, utc_offset: float) -> "Head":
        def at(date: str, time: str) -> float | None:
            return moment(row.get(date), row.get(time), utc_offset)

        return cls(
            id=id_of(row),
            name=text(row["JOBNAME"]),
            client=text(row["AUTHCKMAN"]),
            status=text(row["STATUS"]),
            steps=int(row["STEPCOUNT"]),
            periodic=bool(text(row["PERIODIC"])),
            job_class=text(row.get("JOBCLASS")),
            server=text(row.get("EXECSERVER")),
            created=at("SDLDATE", "SDLTIME"),
            released=at("RELDATE", "RELTIME"),
            due=at("SDLSTRTDT", "SDLSTRTTM"),
            started=at("STRTDATE", "STRTTIME"),
            ended=at("ENDDATE", "ENDTIME"),
        )

    @property
    def is_model(self) -> bool:
        return self.status in (UNRELEASED, *WAITING)

    def is_a_run(self, now: float) -> bool:
        """Of somebody else's job. One that awaits an event, or a later period, is not yet."""
        if self.status in WAITING:
            return self.due is not None and not (self.periodic and self.due > now + SOON)
        return self.status != UNRELEASED

    def run(self, job_name: str, attempt: Attempt | None) -> Run:
        run = Run(
            job_id=job_name,
            schedule_id=self.id,
            state=State.UNREAD,
            attempt=attempt,
            description=""
            if attempt
            else "periodic"
            if self.periodic
            else "another scheduler or user",
        )
        return self.dated(with_status(run, self.status))

    def dated(self, run: Run) -> Run:
        """An X with an end will not become anything else."""
        is_lost = run.status == "X" and self.ended
        return replace(
            run,
            state=State.UNKNOWN if is_lost else run.state,
            due=self.due,
            scheduled=self.released or self.created,
            started=self.started,
            ended=self.ended,
        )

    def schedule(self, job_name: str) -> Schedule:
        repeats = self.periodic and self.status in WAITING
        return Schedule(
            id=self.id,
            job_id=job_name,
            description=_STATUSES.get(self.status, (None, ""))[1],
            active=self.status in WAITING,
            recurrence="periodic" if repeats else None,
            due=self.due,
            will_fire=repeats,
        )


def with_status(run: Run, status: str) -> Run:
    state, words = _STATUSES.get(status, (State.UNREADABLE, "not known"))
    return replace(run, run_id=run.schedule_id, state=state, status=status, detail=words, reason="")


def moment(date: object, time: object, utc_offset: float) -> float | None:
    """From the system's own zone. What has not happened is blank or all zeros."""
    try:
        local = datetime.fromisoformat(f"{text(date)}T{text(time)}")
    except ValueError:
        return None
    return local.replace(tzinfo=timezone.utc).timestamp() - utc_offset
