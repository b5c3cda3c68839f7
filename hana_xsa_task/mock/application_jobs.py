"""The routes of the application jobs service, BC_EXT_APPJOB_MANAGEMENT."""

import json
import re
import uuid
from collections.abc import Callable
from contextlib import suppress
from typing import Any
from urllib.parse import quote, urlencode

from . import batch
from .application_jobs_shapes import Document, Row, rows, rows_of
from .messages import Rejection, Request, Response, Route, in_charset, json_response
from .scenario import Action
from .world import Job, World

_ROOT = "/sap/opu/odata/sap/BC_EXT_APPJOB_MANAGEMENT;v=0002"
_STRING = r"'((?:[^']|'')*)'"
_LENGTHS = {"JobTemplateName": 40, "JobText": 120, "JobUser": 40}
_PAGE_SIZE = 1000
_TIME_TO_ABORT = 0.3


def _reject(code: str, message: str) -> Rejection:
    error = {"code": code, "message": {"lang": "en", "value": message}}
    return Rejection(json_response(400, {"error": error}))


def _nested(response: Response) -> Response:
    """Return the error wrapped as the cause of an outer error that says nothing."""
    error = json.loads(response.body)["error"]
    cause = {"code": error["code"], "message": error["message"]["value"], "severity": "error"}
    outer = {"code": "SY/530", "message": {"lang": "en", "value": "An exception was raised."}}
    return json_response(400, {"error": outer | {"innererror": {"errordetails": [cause]}}})


class ApplicationJobsApi:
    """Answers the requests of the OData service for application jobs."""

    def __init__(self, world: World, job_user: str, charset: str | None) -> None:
        self._charset = charset
        self._world = world
        self._job_user = job_user
        self._routes: dict[str, tuple[Action, Callable[[Request], Response]]] = {
            "GET ": ("token", self._service_document),
            "GET JobTemplateSet": ("jobs", self._templates),
            "GET JobHeaderSet": ("list", self._headers),
            "GET JobHeaderSet(": ("log", self._header),
            "GET JobStatusGet": ("read", lambda request: self._status(self._row(request))),
            "GET JobinfoGet": ("other", self._info),
            "GET JobParamValuesStructGet": ("other", self._parameters),
            "POST JobSchedule": ("start", self._schedule),
            "POST JobScheduleCheck": ("check", self._check),
            "POST JobAbort": ("abort", lambda request: self._abort(self._row(request))),
            "POST JobCancel": ("abort", self._cancel),
        }

    def route(self, request: Request) -> Route | None:
        found = re.match(rf"{_ROOT}(?:$|/(\w*\(?))", request.path)
        if (request.method, request.path) == ("POST", f"{_ROOT}/$batch"):
            return self._batch(request)
        if not found or not (route := self._routes.get(f"{request.method} {found[1] or ''}")):
            return None
        action, handler = route

        def handle() -> Response:
            try:
                response = handler(request)
            except Rejection as rejection:
                response = rejection.response
                response = _nested(response) if self._world.quirks.nested_errors else response
            if "json" not in request.headers.get("accept", ""):
                return Response(response.status, b"<feed/>", {"Content-Type": "application/xml"})
            return response

        return action, handle

    def _batch(self, request: Request) -> Route:
        inner = batch.opened(request)
        if not inner or not (route := self.route(inner)):
            malformed = _reject("/IWCOR/CX_OD_BAD_REQUEST", "The batch is malformed")
            return "other", lambda: malformed.response
        return route[0], lambda: batch.sealed(in_charset(route[1](), self._charset))

    def _service_document(self, request: Request) -> Response:
        return json_response(200, {"d": {"EntitySets": ["JobHeaderSet", "JobTemplateSet"]}})

    def _templates(self, request: Request) -> Response:
        templates = [
            {"JobTemplateName": name, "JobTemplateText": job.plan.description}
            for name, job in self._world.jobs.items()
        ]
        return self._list(request, templates, dict)

    def _headers(self, request: Request) -> Response:
        jobs = list(self._world.jobs.values())
        wanted = re.fullmatch(f"JobTemplateName eq {_STRING}", request.query.get("$filter", ""))
        if wanted and self._world.quirks.filtering:
            jobs = [job for job in jobs if job.plan.name == wanted[1].replace("''", "'")]
        found = [row for job in jobs for row in rows(job, self._world)]
        newest_first = self._world.quirks.schedule_order == "newest"
        return self._list(request, found[::-1] if newest_first else found, Row.header)

    def _header(self, request: Request) -> Response:
        key = re.search(rf"\(JobName={_STRING},JobRunCount={_STRING}\)$", request.path)
        row = self._find(*key.groups()) if key else self._find("", "")
        if "$expand" not in request.query:
            return json_response(200, {"d": row.header()})
        if row.status in "SYRc" and not self._world.quirks.log_while_running:
            raise _reject("APJ_RT/019", "The job has no log yet")
        return json_response(200, {"d": row.header() | {"JobStepSet": {"results": row.steps()}}})

    def _info(self, request: Request) -> Response:
        row = self._row(request)

        def show(step: Document) -> Document:
            facts = {name: step[name] for name in ("StepStatus", "StepAppRC")}
            return row.header() | facts | {"StepCount": step["StepNumber"], "JobAppRC": 0}

        return self._list(request, row.steps(), show)

    def _parameters(self, request: Request) -> Response:
        return self._list(request, self._row(request, count="JobCount").parameters(), dict)

    def _schedule(self, request: Request) -> Response:
        job, data, problem = self._examine(request)
        if problem:
            raise _reject("APJ_RT/000", problem)
        text, world = _argument(request, "JobText"), self._world
        schedule = world.add_schedule(job, ("time", "now"), text, data, world.now)
        world.switch(schedule, True)
        return self._status(Row(schedule, 0, world))

    def _check(self, request: Request) -> Response:
        job, _, problem = self._examine(request)
        verdict = {"SuccessfulInd": not problem, "ChangedInd": job.plan.check_changes}
        return self._single(verdict | {"ErrMessages": problem or job.plan.check_warning})

    def _examine(self, request: Request) -> tuple[Job, str | None, str]:
        """Return a request's job template and parameters, and what is wrong with them."""
        name = _argument(request, "JobTemplateName")
        if not (job := self._world.jobs.get(name)):
            raise _reject("APJ_RT/015", f"Job template {name} does not exist")
        if _argument(request, "JobUser") != self._job_user:
            raise _reject("APJ_RT/083", "The job user is not valid")
        if "JobParameterValuesSimple" not in request.query:
            return job, None, ""
        data = _argument(request, "JobParameterValuesSimple")
        try:
            entries = json.loads(data)["VALUES"]
            names = [entry["NAME"] for entry in entries if entry["STEP_NR"] > 0]
            for span in (span for entry in entries for span in entry["T_VALUE"]):
                "".join(span[part] for part in ("SIGN", "OPTION", "LOW", "HIGH"))
        except (ValueError, LookupError, TypeError):
            return job, data, "The parameter string is malformed"
        allowed = names if job.plan.parameters is None else job.plan.parameters
        unknown = [name for name in names if name not in allowed]
        return job, data, f"Parameter {unknown[0]} does not exist" if unknown else ""

    def _abort(self, row: Row) -> Response:
        run, world = row.run, self._world
        if not run or run.ended is not None:
            raise _reject("APJ_RT/040", "The job is not running")
        run.aborted = True
        world.at(
            world.now + _TIME_TO_ABORT, lambda: world.finish(row.schedule, run, "C", "Aborted")
        )
        return self._single({"ReturnCode": 0})

    def _cancel(self, request: Request) -> Response:
        row = self._row(request)
        if row.run:
            return self._abort(row)
        row.schedule.active = False  # A row that has neither run nor is awaited is not listed.
        return self._single({"ReturnCode": 0})

    def _status(self, row: Row) -> Response:
        return self._single(row.key | {"JobStatus": row.status, "ReturnCode": 0})

    def _row(self, request: Request, count: str = "JobRunCount") -> Row:
        return self._find(_argument(request, "JobName"), _argument(request, count))

    def _find(self, name: str, count: str) -> Row:
        for job in self._world.jobs.values():
            with suppress(ValueError, LookupError):
                return rows_of(job.schedules[str(uuid.UUID(name))], self._world)[int(count)]
        raise _reject("APJ_RT/003", "The job does not exist")

    def _single(self, result: Document) -> Response:
        flat = self._world.quirks.single_result == "flat"
        return json_response(200, {"d": result if flat else {"results": [result]}})

    def _list(
        self, request: Request, items: list[Any], show: Callable[[Any], Document]
    ) -> Response:
        start = int(request.query.get("$skiptoken", 0))
        end = start + _PAGE_SIZE if self._world.quirks.paging else len(items)
        if self._world.quirks.empty_first_page and "$skiptoken" not in request.query:
            end = 0
        page: Document = {"results": list(map(show, items[start:end]))}
        if end < len(items):
            query = urlencode(request.query | {"$skiptoken": end}, quote_via=quote)
            page["__next"] = f"https://gateway.invalid{request.path}?{query}"
        return json_response(200, {"d": page})


def _argument(request: Request, name: str) -> str:
    if not (found := re.fullmatch(_STRING, request.query.get(name, ""))):
        raise _reject("/IWCOR/CX_OD_URI_SYNTAX_ERROR", f"{name} is missing or not in quotes")
    text = found[1].replace("''", "'")
    if len(text) > _LENGTHS.get(name, len(text)):
        raise _reject("/IWCOR/CX_DS_EDM_FACET_ERROR", f"{name} is too long")
    return text
