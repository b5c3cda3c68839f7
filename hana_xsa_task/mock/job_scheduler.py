"""The Job Scheduler's routes, under /scheduler."""

import json
import re
from collections.abc import Callable, Sequence
from datetime import datetime, timezone
from functools import partial
from http.client import responses
from typing import Any

from .job_scheduler_shapes import Document, Shapes
from .messages import Rejection, Request, Response, Route, json_response
from .scenario import Action, JobPlan
from .world import Job, Schedule, World

_BODY_LIMIT = 100 * 1024
_RULES = ("time", "cron", "repeatInterval", "repeatAt")
_JOB = r"/jobs/(\d{1,9})"
_SCHEDULE = _JOB + "/schedules/([^/]+)"


def error(status: int, message: str) -> Response:
    return json_response(status, {"code": status, "message": message, "type": responses[status]})


class JobSchedulerApi:
    """Answers the requests of the Job Scheduler's REST API."""

    def __init__(self, world: World) -> None:
        self._world = world
        self._shapes = Shapes(world)
        self._routes: list[tuple[str, str, Action, Callable[..., Response]]] = [
            ("GET", _SCHEDULE, "read", self._get_schedule),
            ("GET", "/jobs", "jobs", self._get_jobs),
            ("POST", _JOB + "/schedules", "start", self._post_schedule),
            ("PUT", _SCHEDULE, "update", self._put_schedule),
            ("DELETE", _SCHEDULE, "delete", self._delete_schedule),
            ("GET", _JOB, "other", self._get_job),
            ("GET", _JOB + "/schedules", "other", self._get_schedules),
            ("GET", _SCHEDULE + "/runs", "other", self._get_runs),
            ("GET", _SCHEDULE + "/runs/([^/]+)", "other", self._get_run),
            ("PUT", _SCHEDULE + "/runs/([^/]+)", "other", self._call_back),
            ("POST", "/jobs", "other", self._register),
            ("PUT", "/jobs/([^/]+)", "other", self._register),
            ("POST", _JOB + "/schedules/activationStatus", "other", self._switch_all),
        ]

    def route(self, request: Request) -> Route | None:
        for method, pattern, action, handler in self._routes:
            if method == request.method and (
                found := re.fullmatch(f"/scheduler{pattern}/?", request.path)
            ):
                if action == "jobs" and "name" in request.query:
                    action = "list"
                if action == "start" and _is_inactive(request):
                    action = "place" if b"/1 place " in request.body else "claim"
                return action, partial(handler, request, *found.groups())
        return None

    def _get_jobs(self, request: Request) -> Response:
        query = request.query
        if "name" not in query:
            jobs = list(self._world.jobs.values())
            return self._page(request, jobs, lambda job: {"jobId": job.id, **self._shapes.job(job)})
        if query.keys() & {"page_size", "offset"}:
            return error(400, "A name cannot be combined with page_size or offset")
        job = self._world.jobs.get(query["name"])
        if self._world.quirks.job_by_name == "page":
            wanted = query.get("displaySchedules") == "true"
            found = [self._shapes.job(job, with_schedules=wanted)] if job else []
            return json_response(200, {"total": len(found), "results": found})
        if not job:
            return error(404, f"Error while fetching job {query['name']}: Job Not Found")
        return self._show_job(request, job)

    def _get_job(self, request: Request, job_id: str) -> Response:
        return self._show_job(request, self._job(job_id))

    def _show_job(self, request: Request, job: Job) -> Response:
        wanted = request.query.get("displaySchedules") == "true"
        return json_response(200, self._shapes.job(job, with_schedules=wanted))

    def _register(self, request: Request, name: str | None = None) -> Response:
        body, _ = _read(request)
        name = name or body.get("name")
        if not isinstance(name, str) or not isinstance(body.get("schedules", []), list):
            return error(400, "A job needs a name, and its schedules as a list")
        known = self._world.jobs.get(name)
        job = known or self._world.add_job(JobPlan(name=name))
        job.plan = job.plan.model_copy(update={"active": _boolean(body.get("active", True))})
        job.schedules.clear()
        for entry in body.get("schedules", []):
            data = entry.get("data") if isinstance(entry, dict) else None
            self._add(job, dict(entry), None if data is None else json.dumps(data))
        return json_response(200 if known else 201, self._shapes.job(job, with_schedules=True))

    def _get_schedules(self, request: Request, job_id: str) -> Response:
        return self._page(request, self._shapes.schedules(self._job(job_id)), dict)

    def _post_schedule(self, request: Request, job_id: str) -> Response:
        schedule = self._add(self._job(job_id), *_read(request))
        return json_response(201, {"jobId": int(job_id), **self._shapes.schedule(schedule)})

    def _add(self, job: Job, body: Document, data: str | None) -> Schedule:
        rules = [(key, str(body[key])) for key in _RULES if body.get(key)]
        if len(rules) != 1:
            raise Rejection(error(400, f"A schedule needs exactly one of {', '.join(_RULES)}"))
        world, active = self._world, _boolean(body.get("active"))
        due = self._moment(rules[0][1]) if rules[0][0] == "time" else world.now + 86400
        end_time = self._moment(body["endTime"]) if body.get("endTime") else None
        schedule = world.add_schedule(job, rules[0], str(body.get("description") or ""), data, due)
        schedule.end_time = end_time
        world.switch(schedule, active)
        return schedule

    def _get_schedule(self, request: Request, *ids: str) -> Response:
        wanted = request.query.get("displayLogs") == "true"
        return json_response(200, self._shapes.schedule(self._schedule(*ids), with_logs=wanted))

    def _put_schedule(self, request: Request, *ids: str) -> Response:
        schedule, (body, data) = self._schedule(*ids), _read(request)
        if not body or any(key in body for key in _RULES if key != schedule.rule[0]):
            return error(400, "Give something to change, other than the scheduling mode")
        self._world.switch(schedule, _boolean(body.get("active", schedule.active)))
        schedule.description = str(body.get("description", schedule.description))
        schedule.data = data or schedule.data
        return json_response(200, self._shapes.schedule(schedule))

    def _delete_schedule(self, request: Request, *ids: str) -> Response:
        schedule = self._schedule(*ids)
        del schedule.job.schedules[schedule.id]
        return json_response(200, {"success": True})

    def _switch_all(self, request: Request, job_id: str) -> Response:
        active = _boolean(_read(request)[0].get("activationStatus"))
        for schedule in self._job(job_id).schedules.values():
            self._world.switch(schedule, active)
        return json_response(200, {"success": True})

    def _get_runs(self, request: Request, *ids: str) -> Response:
        return self._page(request, self._shapes.logs(self._schedule(*ids)), dict)

    def _get_run(self, request: Request, job_id: str, schedule_id: str, run_id: str) -> Response:
        logs = self._shapes.logs(self._schedule(job_id, schedule_id))
        found = [entry for entry in logs if entry["runId"] == run_id]
        return json_response(200, found[0]) if found else error(404, "Run Not Found")

    def _call_back(self, request: Request, job_id: str, schedule_id: str, run_id: str) -> Response:
        schedule, (body, _) = self._schedule(job_id, schedule_id), _read(request)
        result = "SUCCESS" if _boolean(body.get("success")) else "ERROR"
        for run in schedule.runs:
            if run.id == run_id:
                self._world.finish(schedule, run, result, str(body.get("message", "")))
                return json_response(200, {"success": True})
        return error(404, "Run Not Found")

    def _page(self, request: Request, items: Sequence[Any], show: Callable[[Any], Any]) -> Response:
        size, offset = request.query.get("page_size", "10"), request.query.get("offset", "0")
        if not re.fullmatch(r"(100|[1-9][0-9]?) [0-9]{1,9}", f"{size} {offset}"):
            return error(400, "page_size must be from 1 to 100, and offset from 0")
        start, end = int(offset), int(offset) + int(size)
        if not self._world.quirks.paging:
            start, end = 0, len(items)
        link = f"{request.path}?page_size={size}&offset="
        page = {
            "total": len(items),
            "results": [show(item) for item in items[start:end]],
            "prev_url": f"{link}{max(0, start - int(size))}" if start else None,
            "next_url": f"{link}{end}" if end < len(items) else None,
        }
        return json_response(200, page)

    def _job(self, job_id: str) -> Job:
        for job in self._world.jobs.values():
            if job.id == int(job_id):
                return job
        raise Rejection(error(404, f"Error while fetching job {job_id}: Job Not Found"))

    def _schedule(self, job_id: str, schedule_id: str) -> Schedule:
        if schedule := self._job(job_id).schedules.get(schedule_id):
            return schedule
        raise Rejection(error(404, "Schedule Not Found"))

    def _moment(self, text: object) -> float:
        if text == "now":
            return self._world.now
        try:
            moment = datetime.fromisoformat(str(text).replace("Z", "+00:00"))
        except ValueError:
            raise Rejection(error(400, "Invalid date")) from None
        return moment.replace(tzinfo=moment.tzinfo or timezone.utc).timestamp()


def _read(request: Request) -> tuple[Document, str | None]:
    """Return the request's JSON object, and the text of its `data` exactly as it was sent."""
    if len(request.body) > _BODY_LIMIT:
        raise Rejection(error(413, "The request is larger than 100 KB"))
    try:
        text = request.body.decode()
        body = json.loads(text, parse_int=str)
    except (ValueError, RecursionError):
        body = None
    if not isinstance(body, dict) or "json" not in request.headers.get("content-type", ""):
        raise Rejection(error(400, "The body must be a JSON object"))
    if body.get("data") is None:
        return body, None
    if not isinstance(body["data"], dict):
        raise Rejection(error(400, "data must be an object"))
    return body, _member_text(text, "data")


def _member_text(text: str, wanted: str) -> str:
    """Return the JSON text of one member's value, from a valid object that has the member."""
    decoder, end = json.JSONDecoder(parse_int=str), 0
    while True:
        key, end = decoder.raw_decode(text, text.index('"', end))
        start = len(text) - len(text[end:].lstrip(": \t\r\n"))
        _, end = decoder.raw_decode(text, start)
        if key == wanted:
            return text[start:end]


def _is_inactive(request: Request) -> bool:
    try:
        return not _boolean(_read(request)[0].get("active"))
    except Rejection:
        return False


def _boolean(value: object) -> bool:
    if value not in (True, False, "true", "false"):
        raise Rejection(error(400, "A boolean is missing or is not true or false"))
    return value in (True, "true")
