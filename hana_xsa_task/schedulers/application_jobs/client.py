"""The calls of BC_EXT_APPJOB_MANAGEMENT. A job is a job template here."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any, TypeVar

from ... import data as job_data
from ...fields import Connection, Fields
from ...outcome import Invalid
from ...text import excerpt, ref
from ...transport.client import Client
from ...transport.failures import Failure, Refused
from ..model import DESCRIPTION_LIMIT, Job, Schedule, no_such_job
from . import parameters as values
from . import replies
from .odata import ROOT, OData, call, literal
from .replies import HeaderReply, StatusReply

T = TypeVar("T")

_NAME_LIMIT = 40
_LOG_PATIENCE = 20
_NO_SUCH_RUN, _NOT_RUNNING = "APJ_RT/003", "APJ_RT/040"
_ADVICE = {
    "APJ_RT/015": "Check the job template's name against `hana-xsa-task jobs`.",
    "APJ_RT/077": f"Check that {ref('job_user')} may schedule this job template.",
    "APJ_RT/083": f"Check {ref('job_user')}: it is the id of a business user.",
    "414": "Give fewer parameters: they travel in the URL.",
}


class ApplicationJobs:
    editor = None  # There is nowhere to put a claim, and no schedule to switch.
    has_boxes = True

    def __init__(self, client: Client, fields: Connection) -> None:
        self.client = client
        self._odata = OData(client)
        self._job_user = fields.job_user if isinstance(fields, Fields) else None
        for name in ("job_name", "job_user"):
            if values.length(getattr(fields, name, None) or "") > _NAME_LIMIT:
                raise Invalid(**{name: f"is longer than SAP's {_NAME_LIMIT} characters"})

    def jobs(self) -> Iterator[Job]:
        def template(row: Any) -> Job:
            name = str(row["JobTemplateName"])
            return Job(name, name, str(row.get("JobTemplateText") or ""))

        path = f"{ROOT}JobTemplateSet?$select=JobTemplateName,JobTemplateText"
        # A template is listed once for each of its versions.
        yield from {job.name: job for job in self._odata.rows(path, template)}.values()

    def job(self, name: str) -> Job:
        query = f"$filter=JobTemplateName%20eq%20{literal(name)}&$select={replies.COLUMNS}"
        listed = self._odata.rows(
            f"{ROOT}JobHeaderSet?{query}", lambda row: HeaderReply.model_validate(row).schedule()
        )
        own = [item for item in listed if item.job_id == name]  # A server may ignore the filter.
        own.sort(key=lambda item: (bool(item.begun), item.changed or 0))  # The latest run is last.
        if not own:
            known = list(self.jobs())
            if all(job.name != name for job in known):
                raise no_such_job(name, self.client.wire.host, known)
        return Job(name, name, schedules=tuple(own))

    def read(self, schedule: Schedule) -> Schedule | None:
        def parse(result: Any) -> Schedule:
            reply = StatusReply.model_validate(result)
            if reply.return_code or reply.key not in ("/", schedule.id):
                raise ValueError("the status is not that of this run")
            return replies.with_status(schedule, reply.job_status)

        try:
            return self._odata.get(call("JobStatusGet", _key(schedule)), parse)
        except Refused as refused:
            if refused.code != _NO_SUCH_RUN:
                raise
            return None

    def with_log(self, schedule: Schedule) -> Schedule:
        key = ",".join(f"{name}={literal(text)}" for name, text in _key(schedule).items())
        path = f"{ROOT}JobHeaderSet({key})?$expand=JobStepSet/JobStepLogInfoSet/JobLogMessageSet"
        return self._odata.get(path, lambda row: replies.with_log(schedule, row), _LOG_PATIENCE)

    def data_of(self, schedule: Schedule) -> job_data.Data | None:
        def entry(row: Any) -> tuple[tuple[int, str], dict[str, str]]:
            parts = ("Sign", "Option", "Low", "High")
            span = {part.upper(): str(row[part]) for part in parts if row[part]}
            return (int(row["StepNr"]), str(row["JobParameterName"])), {"LOW": ""} | span

        name, count = _key(schedule).values()
        ranges: dict[tuple[int, str], values.Ranges] = {}
        path = call("JobParamValuesStructGet", {"JobName": name, "JobCount": count})
        for parameter, span in self._odata.rows(path, entry):
            ranges.setdefault(parameter, []).append(span)
        entries = [{"STEP_NR": at, "NAME": name, "T_VALUE": r} for (at, name), r in ranges.items()]
        return {"VALUES": entries} if entries else None

    def split(self, data: job_data.Data) -> job_data.Steps:
        return values.split(data)

    def encode(self, steps: job_data.Steps) -> str | None:
        if not self._job_user:
            raise Invalid(job_user="is required to start an application job")
        parameters = values.encode(steps)
        longest = self._arguments("x" * _NAME_LIMIT, parameters)
        job_data.check_size(call("JobSchedule", longest | {"JobText": " " * DESCRIPTION_LIMIT}))
        return parameters

    def rehearse(self, job: Job, parameters: str | None) -> list[str]:
        def verdict(result: Any) -> tuple[bool, bool, str]:
            yes, words = (True, "true", "X"), str(result.get("ErrMessages") or "")
            return result["SuccessfulInd"] in yes, result.get("ChangedInd") in yes, words

        # SAP's manual calls JobParameterValues mandatory here.
        arguments = self._arguments(job.name, parameters) | {"JobParameterValues": ""}
        path = call("JobScheduleCheck", arguments)
        accepted, changed, words = self.client.patiently(lambda: self._post(path, verdict))
        said = excerpt(self.client.secrets.hide(words), 500).rstrip(".")
        if not accepted:
            raise Invalid(parameters=f"SAP refuses them: {said}")
        warnings = [f"SAP accepts the parameters, but says: {said}."] if said else []
        return warnings + ["SAP would change the parameters before it runs the job."] * changed

    def start(self, job: Job, description: str, parameters: str | None) -> Schedule:
        def parse(result: Any) -> Schedule:
            reply = StatusReply.model_validate(result)
            if reply.job_name and reply.job_run_count:
                return Schedule(reply.key, job.id, description, active=True)
            if reply.return_code:
                raise Failure(f"SAP refused the start with return code {reply.return_code}.")
            raise ValueError("the reply names no run")

        arguments = self._arguments(job.name, parameters) | {"JobText": description}
        return self._post(call("JobSchedule", arguments), parse)

    def withdraw(self, schedule: Schedule, description: str, settle: float) -> Schedule | None:
        asked = False

        def cancel_if_unstarted() -> None:
            # JobCancel would abort a running job, so every try begins with a look.
            nonlocal asked
            if (current := self.read(schedule)) and not current.begun:
                asked = True
                self._stop("JobCancel", schedule)

        self.client.patiently(cancel_if_unstarted)
        after = self.read(schedule)
        if asked and not after:
            return replace(schedule, description=description, active=False, runs=())
        if asked and after and after.begun:
            self.client.log.warning("The job began as it was withdrawn. SAP may have aborted it.")
        return after

    def abort(self, schedule: Schedule) -> bool:
        self.client.patiently(lambda: self._stop("JobAbort", schedule))
        return True

    def _stop(self, function: str, schedule: Schedule) -> None:
        """The next status tells whether it worked."""
        try:
            self._odata.post(call(function, _key(schedule)), bool)
        except Refused as refused:
            if refused.code not in (_NO_SUCH_RUN, _NOT_RUNNING):
                raise

    def _post(self, path: str, read: Callable[[Any], T]) -> T:
        try:
            return self._odata.post(path, read)
        except Refused as refused:
            refused.advice = _ADVICE.get(refused.code or str(refused.status), refused.advice)
            raise

    def _arguments(self, template: str, parameters: str | None) -> dict[str, str | None]:
        return {
            "JobTemplateName": template,
            "JobUser": self._job_user,
            "JobParameterValuesSimple": parameters,
        }


def _key(schedule: Schedule) -> dict[str, str]:
    name, _, count = schedule.id.rpartition("/")
    return {"JobName": name, "JobRunCount": count}
