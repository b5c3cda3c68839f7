"""Listings, statuses and definitions. A refusal never passes for "there is no such job"."""

import hashlib
import os
from collections.abc import Iterable
from dataclasses import replace
from datetime import datetime, timezone
from typing import Any, NamedTuple

from ...model.errors import Unavailable
from ...model.runs import SOON, Attempt, Run, Schedule, State
from ...text import stamp
from ...transport.client import Client
from .jsonrpc import NOT_ALLOWED, Call
from .xbp import Answer, Xbp, call, id_of, key, text

UNRELEASED = "P"
WAITING = ("S", "Z", "I")
UNDER_WAY = (*WAITING, "Y", "R")
# A job that has ended is NOT_FETCHED until its children are known.
_STATUSES = {
    UNRELEASED: (State.WITHDRAWN, "not released"),
    "S": (State.PENDING, "released"),
    "Z": (State.PENDING, "suspended"),
    "I": (State.PENDING, "intercepted"),
    "Y": (State.PENDING, "ready"),
    "R": (State.RUNNING, "active"),
    "F": (State.NOT_FETCHED, "finished"),
    "A": (State.NOT_FETCHED, "cancelled"),
    "X": (State.UNRECOGNISED_STATUS, "cannot be determined"),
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
            state=State.NOT_FETCHED,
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
            state=State.RESULT_UNKNOWN if is_lost else run.state,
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
    state, words = _STATUSES.get(status, (State.UNRECOGNISED_STATUS, "not known"))
    return replace(run, run_id=run.schedule_id, state=state, status=status, detail=words, reason="")


def moment(date: object, time: object, utc_offset: float) -> float | None:
    """From the system's own zone. What has not happened is blank or all zeros."""
    try:
        local = datetime.fromisoformat(f"{text(date)}T{text(time)}")
    except ValueError:
        return None
    return local.replace(tzinfo=timezone.utc).timestamp() - utc_offset


_DAY = 86400
_LONG_AGO = "1900-01-01"
_SALT = os.urandom(16)
NOBODY = "HANA-XSA-TASK: NO SUCH JOB"
SYSTEM_INFO = Call("RFC_SYSTEM_INFO", {})


class Status(NamedTuple):
    letter: str
    has_children: bool


class Step(NamedTuple):
    """Of an external program or command, the `variant` stands for its arguments."""

    program: str
    variant: str
    user: str
    is_abap: bool = True


class Stored(NamedTuple):
    head: Head
    steps: list[Step]
    languages: list[str]


class Reader:
    """It sees only the jobs of `sap_client`."""

    def __init__(self, client: Client, xbp: Xbp, sap_client: str) -> None:
        self._client = client
        self._xbp = xbp
        self._sap_client = sap_client
        self.utc_offset = 0.0
        self.is_summer = False
        self.records_children = True
        self.says_none_with: str | None = None
        """The code with which this system refuses a listing that is merely empty."""
        self._has_listed = False

    def named(self, *masks: str) -> list[Head]:
        """The jobs that fit any of the masks, and perhaps others."""
        return self._list([_count(mask) for mask in dict.fromkeys(masks)], "JOB_TABLE")

    def waiting(self) -> list[Head]:
        """Return all jobs that have yet to run."""
        select = _select("*", _LONG_AGO, "NO_DATE", "WITH_PRED", "PRELIM", "SCHEDUL")
        return [head for head in self._list([select], "JOB_HEAD") if head.is_model]

    def recent(self, mask: str, since: float) -> list[Head]:
        """Return the jobs of a mask that are under way or ran after `since`, and perhaps others.

        SAP selects by the day of the start, in its own time zone. Two more days cover any zone,
        and a run that took a day.
        """
        first_day = str(stamp(max(since - 2 * _DAY, 0)))[:10]
        ended = _select(mask, first_day, "FINISHED", "ABORTED")
        under_way = _select(mask, _LONG_AGO, "SCHEDUL", "READY", "RUNNING")
        return self._list([ended, under_way], "JOB_HEAD")

    def statuses(self, ids: Iterable[str]) -> dict[str, Status]:
        """Without the jobs that are gone. No message says so for sure, but a listing does."""
        wanted = set(ids)

        def look() -> dict[str, Status]:
            found = self._xbp.once([status_of(wanted)], statuses_in) if wanted else {}
            if missing := wanted - found.keys():
                listed = {head.id for head in self.named(*(key(id)["JOBNAME"] for id in missing))}
                wanted.difference_update(missing - listed)
            if unexplained := wanted - found.keys():
                what = f"{self._client.host} lists job {min(unexplained)}, but gives no status."
                raise Unavailable(what, "Check the system's health.")
            return found

        return self._client.with_retries(look)

    def stored(self, id: str) -> Stored:
        return self._xbp.ask([call("JOB_DEFINITION_GET", id)], self.definition)

    def definition(self, answer: Answer) -> Stored:
        """From the answer of JOB_DEFINITION_GET."""
        rows = answer["STEP_TBL"]
        languages = [text(row.get("LANGUAGE")) for row in rows]
        return Stored(
            Head.of(answer["JOB_HEAD"], self.utc_offset), list(map(_step, rows)), languages
        )

    def _list(self, calls: list[Call], table: str) -> list[Head]:
        """The offset is read each time, because a launch may outlast a change of the clocks."""
        habits = [] if self._has_listed else [_count(NOBODY), call("NEW_FUNC_CHECK")]

        def parse(*answers: Answer) -> list[Head]:
            self._note_zone(answers[-1]["RFCSI_EXPORT"])
            if habits:
                self._note_habits(*answers[-3:-1])
            rows = [row for answer in answers[: len(calls)] for row in self._rows(answer, table)]
            heads = {id_of(row): Head.of(row, self.utc_offset) for row in rows}
            self._has_listed = True
            return [head for head in heads.values() if head.client == self._sap_client]

        return self._xbp.ask([*calls, *habits, SYSTEM_INFO], parse)

    def _note_zone(self, info: Any) -> None:
        self.is_summer = bool(text(info["RFCDAYST"]))
        seconds = text(info["RFCTZONE"]) or "0"
        sign = -1 if "-" in seconds else 1  # ABAP may write it behind the number.
        self.utc_offset = sign * int(seconds.strip("- ")) + 3600 * self.is_summer

    def _note_habits(self, nobody: Answer, features: Answer) -> None:
        code = nobody.refusal.code if nobody.refusal else ""
        # A system in trouble refuses every call alike.
        if code.startswith("XM/") and not (features.refusal and features.refusal.code == code):
            self.says_none_with = code
        self.records_children = bool(features.refusal or text(features["PARENTCHILD"]))

    def _rows(self, answer: Answer, table: str) -> list[Any]:
        if (refusal := answer.refusal) and refusal.code == self.says_none_with:
            return []
        if refusal and self._has_listed and refusal.code != NOT_ALLOWED:
            raise Unavailable(refusal.what, "Check the system's health.")
        return list(answer[table])


def status_of(ids: Iterable[str]) -> Call:
    return call("JOBLIST_STATUS_GET", JOBLIST=list(map(key, sorted(ids))))


def statuses_in(answer: Answer) -> dict[str, Status]:
    """One job that is gone may spoil the answer for all."""
    if answer.refusal and answer.refusal.code != NOT_ALLOWED:
        return {}
    return {
        id_of(row): Status(letter, text(row["HAS_CHILD"]) in ("P", "B"))
        for row in answer["JOBLIST"]
        if (letter := text(row["STATUS"]))
    }


def _step(row: Any) -> Step:
    """A command's arguments may hold a password, so we keep only enough to compare them."""
    is_abap, variant = text(row["TYP"]) == "A", text(row["PARAMETER"])
    if variant and not is_abap:
        variant = "***" + hashlib.blake2s(variant.encode(), key=_SALT, digest_size=6).hexdigest()
    return Step(text(row["PROGRAM"]), variant, text(row["AUTHCKNAM"]), is_abap)


def _select(mask: str, first_day: str, *flags: str) -> Call:
    """Return a call of JOB_SELECT. A blank user or a missing flag would select no job."""
    selection = {
        "JOBNAME": mask,
        "USERNAME": "*",
        "EVENTID": "*",
        "FROM_DATE": first_day,
        "TO_DATE": "9999-12-31",
        "TO_TIME": "23:59:59",
    } | dict.fromkeys(flags, "X")
    return call("JOB_SELECT", JOB_SELECT_PARAM=selection, SELECTION="AL")


def _count(mask: str) -> Call:
    """Unlike JOB_SELECT, it has no filter for users or dates that could hide a job."""
    return call("JOB_COUNT", JOBNAME=mask, DONT_LIST_JOBS="")
