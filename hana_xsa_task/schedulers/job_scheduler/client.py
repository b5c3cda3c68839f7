"""The Job Scheduler's routes. A launch uses only those known to exist on XS Advanced."""

import json
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from typing import Any
from urllib.parse import quote

from ... import data as job_data
from ...clock import Interrupted
from ...text import stamp
from ...transport.client import Client
from ...transport.failures import Failure, Refused, Unavailable
from ..model import DESCRIPTION_LIMIT, Editor, Job, Schedule, no_such_job
from .replies import JobReply, PageReply, ScheduleReply

_JOBS = "/scheduler/jobs"
_PAGE_SIZE = 100
_YEAR = 365 * 86400


class JobScheduler:
    has_boxes = False

    def __init__(self, client: Client) -> None:
        self.client = client

    @property
    def editor(self) -> Editor:
        return self

    def jobs(self) -> Iterator[Job]:
        seen: set[int | str] = set()
        offset = 0
        while True:
            path = f"{_JOBS}?page_size={_PAGE_SIZE}&offset={offset}"
            page = self.client.ask("GET", path, PageReply.model_validate)
            fresh = [entry.job() for entry in page.results if entry.id not in seen]
            yield from fresh
            seen.update(job.id for job in fresh)
            offset += len(page.results)
            # An older server ignores paging and sends the whole list each time.
            if not fresh or (page.total is not None and offset >= page.total):
                return

    def job(self, name: str) -> Job:
        path = f"{_JOBS}?name={quote(name, safe='')}&displaySchedules=true"

        def fetch() -> Job:
            try:
                return self.client.once("GET", path, lambda it: JobReply.model_validate(it).job())
            except Refused as refused:
                raise self._missing(name, refused) if refused.status == 404 else refused from None

        job = self.client.patiently(fetch)
        if job.name.casefold() != name.casefold():
            raise no_such_job(name, self.client.wire.host, [job])
        return job

    def read(self, schedule: Schedule) -> Schedule | None:
        def parse(reply: Any) -> Schedule:
            found = ScheduleReply.model_validate(reply).schedule(schedule.job_id, with_runs=True)
            if found.id.casefold() != schedule.id.casefold():
                raise ValueError("the reply is about another schedule")
            # A sparse reply must not cost the schedule its marker, or the job would start again.
            return replace(
                found,
                description=found.description or schedule.description,
                recurrence=found.recurrence or schedule.recurrence,
            )

        try:
            return self.client.ask("GET", f"{_path(schedule)}?displayLogs=true", parse)
        except Refused as refused:
            if refused.status != 404:
                raise
            return None

    def with_log(self, schedule: Schedule) -> Schedule:
        return schedule

    def data_of(self, schedule: Schedule) -> job_data.Data | None:
        text = schedule.data if isinstance(schedule.data, str) else job_data.dump(schedule.data)
        return None if text.strip() in ("", "null") else job_data.parse(text)

    def split(self, data: job_data.Data) -> job_data.Steps:
        return {1: data}

    def encode(self, steps: job_data.Steps) -> str | None:
        if not steps:
            return None
        parameters = job_data.dump(steps[1])
        job_data.check_size(_start_request("x" * DESCRIPTION_LIMIT, parameters))
        return parameters

    def rehearse(self, job: Job, parameters: str | None) -> list[str]:
        """This API has no such check."""
        return []

    def start(self, job: Job, description: str, parameters: str | None) -> Schedule:
        return self._add(job, _start_request(description, parameters))

    def withdraw(self, schedule: Schedule, description: str, settle: float) -> Schedule | None:
        self.switch(schedule, active=False)
        self.client.clock.sleep(settle)  # One that had just been picked up fires all the same.
        after = self.read(schedule)
        if after and not after.active and not after.begun:
            with suppress(Failure, Interrupted):
                self._update(schedule, {"active": False, "description": description})
                return replace(after, description=description)
        return after

    def abort(self, schedule: Schedule) -> bool:
        return False

    def note(self, job: Job, description: str) -> Schedule:
        far_ahead = stamp(self.client.server_time() + 10 * _YEAR)
        body = {"time": far_ahead, "active": False, "description": description}
        return self._add(job, json.dumps(body))

    def switch(self, schedule: Schedule, *, active: bool) -> None:
        self._update(schedule, {"active": active})

    def delete(self, schedule: Schedule, patience: float | None = None) -> None:
        try:
            self.client.ask("DELETE", _path(schedule), bool, patience=patience)
        except Refused as refused:
            if refused.status != 404:
                raise

    def _add(self, job: Job, body: str) -> Schedule:
        def parse(reply: Any) -> Schedule:
            return ScheduleReply.model_validate(reply).schedule(job.id)

        return self.client.once("POST", _schedules(job.id), parse, body)

    def _update(self, schedule: Schedule, changes: dict[str, object]) -> None:
        def confirm(reply: Any) -> None:
            if ScheduleReply.model_validate(reply).active != changes["active"]:
                raise Failure(f"The scheduler did not change schedule {schedule.id}.")

        self.client.ask("PUT", _path(schedule), confirm, json.dumps(changes))

    def _missing(self, name: str, refused: Refused) -> Failure:
        """A wrong job name and a wrong base URL both give 404. Only one of them has a job list."""
        host = self.client.wire.host
        with suppress(Failure):
            jobs = list(self.jobs())
            if any(job.name == name for job in jobs):  # Its application is restarting.
                return Unavailable(refused.what, "Check the scheduler's health.")
            return no_such_job(name, host, jobs)
        if refused.said.lower().endswith("job not found"):
            return no_such_job(name, host, [])
        return refused


def _start_request(description: str, parameters: str | None) -> str:
    data = "" if parameters is None else f',"data":{parameters}'
    return f'{{"time":"now","active":true,"description":{json.dumps(description)}{data}}}'


def _schedules(job_id: int | str) -> str:
    return f"{_JOBS}/{quote(str(job_id), safe='')}/schedules"


def _path(schedule: Schedule) -> str:
    return f"{_schedules(schedule.job_id)}/{quote(schedule.id, safe='')}"
