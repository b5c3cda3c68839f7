"""BC_EXT_APPJOB_MANAGEMENT as a `Scheduler`. A job is a job template here."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import replace
from typing import Any, TypeVar

from ...model.errors import Failure, Invalid
from ...model.runs import Attempt, Job, Reservation, Run, Schedule, Snapshot, State
from ...model.scheduler import Observer, Traits, no_such_job
from ...output.text import excerpt, ref
from ...settings import data as job_data
from ...settings.fields import Connection, Fields
from ...timing.retries import until_found
from ...transport.client import Client
from ...transport.failures import Refused
from .. import abap_parameters, markers, sources
from ..http_system import HttpSystem
from . import replies
from .claims import ClaimFile
from .odata import ROOT, OData, call, literal
from .replies import StatusReply

T = TypeVar("T")

_NAME_LIMIT = 40
_NO_SUCH_RUN = "APJ_RT/003"
_HAS_MOVED_ON = [f"APJ_RT/{number:03}" for number in (11, 39, 40, 47, 51)]
_ADVICE = {
    "APJ_RT/015": "Check the job template's name against `hana-xsa-task jobs`.",
    "APJ_RT/077": f"Check that {ref('job_user')} may schedule this job template.",
    "APJ_RT/083": f"Check {ref('job_user')}: it is the id of a business user.",
}


class ApplicationJobs(HttpSystem):
    traits = Traits(
        reservations_reach="this machine",
        time_to_show=30,
        has_boxes=True,
        launch_key=markers.launch_key,
        digest=markers.digest,
        key_digest=markers.key_digest,
        withdrawal_can_abort=True,
    )

    def __init__(self, client: Client, fields: Connection) -> None:
        super().__init__(client)
        self._odata = OData(client)
        self._base_url = fields.base_url or ""
        self._job_user = fields.job_user if isinstance(fields, Fields) else None
        _check_length(job_user=self._job_user or "")

    def close(self) -> None:
        self._odata.close()

    def jobs(self) -> Iterator[Job]:
        def template(row: Any) -> Job:
            name = str(row["JobTemplateName"])
            return Job(id=name, name=name, description=str(row.get("JobTemplateText") or ""))

        path = f"{ROOT}JobTemplateSet?$select=JobTemplateName,JobTemplateText"
        # A template is listed once for each of its versions.
        yield from {job.name: job for job in self._odata.rows(path, template)}.values()

    def snapshot(self, name: str) -> Snapshot:
        _check_length(job_name=name)
        taken, claims = self._client.timer.now(), []
        # A rival gives its claim up once its run is listed, so the claims are read first.
        with suppress(Failure):
            claims = self._claims(name).read()
        query = f"$filter=JobTemplateName%20eq%20{literal(name)}&$select={replies.COLUMNS}"
        listed = self._odata.rows(f"{ROOT}JobHeaderSet?{query}", replies.row)
        rows = [row for row in listed if row.run.job_id == name]  # A server may ignore the filter.
        if not rows:
            known = list(self.jobs())
            if all(job.name != name for job in known):
                raise no_such_job(name, self.host, known)
        return Snapshot(
            job=Job(id=name, name=name),
            now=self._client.server_time(taken),
            taken=taken,
            runs=tuple(row.run for row in rows if not row.awaited),
            reservations=tuple(claims),
            recurring=tuple(replies.one_for_each_series([row for row in rows if row.awaited])),
            listing=rows,
        )

    def with_states(
        self,
        snapshot: Snapshot,
        *,
        launch: str | None = None,
        key: str | None = None,
        latest: int = 3,
        live: bool = True,
    ) -> Snapshot:
        """The listing has them all."""
        return snapshot

    def data_sources(self, snapshot: Snapshot, wanted: str | None) -> list[Schedule]:
        """Somebody's manual run may be a test, so only a series is a source unless it is named."""
        rows: list[replies.Row] = snapshot.listing
        if wanted == sources.LAST:
            raise Invalid(copy_data_from=f"{wanted} does not apply to this system; give an id")
        if wanted:
            ids = {each.id for each in sources.named([row.schedule() for row in rows], wanted)}
            return replies.one_for_each_series([row for row in rows if row.run.id in ids])
        series = replies.one_for_each_series([row for row in rows if row.series])
        return list(filter(sources.is_the_jobs_own, series))

    def parameters_of(self, schedule: Schedule) -> job_data.Data | None:
        def entry(row: Any) -> tuple[tuple[int, str], dict[str, str]]:
            parts = ("Sign", "Option", "Low", "High")
            span = {part.upper(): str(row[part]) for part in parts if row[part]}
            return (int(row["StepNr"]), str(row["JobParameterName"])), {"LOW": ""} | span

        name, count = _key(schedule.id).values()
        ranges: dict[tuple[int, str], abap_parameters.Ranges] = {}
        path = call("JobParamValuesStructGet", {"JobName": name, "JobCount": count})
        for parameter, span in self._odata.rows(path, entry):
            ranges.setdefault(parameter, []).append(span)
        entries = [{"STEP_NR": at, "NAME": name, "T_VALUE": r} for (at, name), r in ranges.items()]
        return {"VALUES": entries} if entries else None

    def split(self, data: job_data.Data) -> job_data.Steps:
        return abap_parameters.split(data)

    def encode(self, steps: job_data.Steps) -> str | None:
        if not self._job_user:
            raise Invalid(job_user="is required to start an application job")
        parameters = abap_parameters.encode(steps)
        longest = self._arguments("x" * _NAME_LIMIT, parameters)
        job_data.check_size(call("JobSchedule", longest | {"JobText": " " * markers.LIMIT}))
        return parameters

    def check_parameters(self, job: Job, parameters: str | None) -> list[str]:
        def verdict(result: Any) -> tuple[bool, bool, str]:
            yes, words = (True, "true", "X"), str(result.get("ErrMessages") or "")
            return result["SuccessfulInd"] in yes, result.get("ChangedInd") in yes, words

        # SAP's manual calls JobParameterValues mandatory here.
        arguments = self._arguments(job.name, parameters) | {"JobParameterValues": ""}
        path = call("JobScheduleCheck", arguments)
        accepted, changed, words = self._client.with_retries(lambda: self._post(path, verdict))
        said = excerpt(self._client.secrets.hide(words), 500).rstrip(".")
        if not accepted:
            raise Invalid(parameters=f"SAP refuses them: {said}")
        warnings = [f"SAP accepts the parameters, but says: {said}."] if said else []
        return warnings + ["SAP would change the parameters before it runs the job."] * changed

    def as_started(self, parameters: str | None) -> str | None:
        return parameters

    def reserve(
        self, job: Job, wanted: Reservation, attempt: Attempt, parameters: str | None
    ) -> Reservation | None:
        try:
            self._claims(job.name).add(wanted)
        except Failure as failure:
            self.traits = replace(self.traits, reservations_reach="nobody")
            self._client.warn(failure.explain("A launch that begins now may start the job too."))
            return None
        return wanted

    def discard(self, job: Job, reservation: Reservation) -> None:
        self._claims(job.name).remove(reservation)

    def start(
        self, job: Job, attempt: Attempt, parameters: str | None, reservation: Reservation | None
    ) -> Run:
        def parse(result: Any) -> str:
            reply = StatusReply.model_validate(result)
            if reply.job_name and reply.job_run_count:
                return reply.key
            if reply.return_code:
                raise Failure(f"SAP refused the start with return code {reply.return_code}.")
            raise ValueError("the reply names no run")

        text = markers.of_attempt(attempt)
        arguments = self._arguments(job.name, parameters) | {"JobText": text}
        key = self._post(call("JobSchedule", arguments), parse)
        return Run(
            job_id=job.id, schedule_id=key, state=State.PENDING, attempt=attempt, description=text
        )

    def poll(self, run: Run) -> Run | None:
        def parse(result: Any) -> Run:
            reply = StatusReply.model_validate(result)
            if reply.return_code or reply.key not in ("/", run.id):
                raise ValueError("the status is not that of this run")
            return replies.with_status(run, reply.job_status)

        try:
            return self._odata.get(call("JobStatusGet", _key(run.id)), parse)
        except Refused as refused:
            if refused.code != _NO_SUCH_RUN:
                raise
            return None

    def withdraw(self, run: Run, settle: float) -> Run | None:
        asked = False

        def cancel_if_unstarted() -> bool:
            # JobCancel would abort a running job, so every try begins with a look.
            nonlocal asked
            if (current := self.poll(run)) and current.state is State.PENDING:
                asked = True  # Also if its reply is lost.
                asked = self._stop("JobCancel", run)
                return asked
            return True

        timer = self._client.timer
        until_found(lambda: self._client.with_retries(cancel_if_unstarted), settle, timer)
        after = self.poll(run)
        if asked and not after:  # One reply without it does not show that it was deleted.
            listed = self.snapshot(str(run.job_id)).runs
            after = next((each for each in listed if each.id == run.id), None) or self.poll(run)
        if asked and not after:
            return replace(run, state=State.WITHDRAWN, gone=True)
        if asked and after:
            self._client.warn("The job began as it was withdrawn. SAP may have aborted it.")
        return after

    def abort(self, run: Run) -> bool:
        return self._client.with_retries(lambda: self._stop("JobAbort", run))

    def with_log(self, run: Run) -> Run:
        key = ",".join(f"{name}={literal(text)}" for name, text in _key(run.id).items())
        path = f"{ROOT}JobHeaderSet({key})?$expand=JobStepSet/JobStepLogInfoSet/JobLogMessageSet"
        return self._odata.get(path, lambda row: replies.with_log(run, row))

    def observe(self) -> Observer:
        from .observer import ApplicationJobsObserver

        return ApplicationJobsObserver(self._client, self._odata)

    def _stop(self, function: str, run: Run) -> bool:
        """False if SAP refuses because the job has just begun or ended."""
        try:
            self._odata.post(call(function, _key(run.id)), bool)
        except Refused as refused:
            if refused.code not in (_NO_SUCH_RUN, *_HAS_MOVED_ON):
                raise
            return False
        return True

    def _claims(self, template: str) -> ClaimFile:
        return ClaimFile(self._base_url, template, self._client.timer)

    def _post(self, path: str, read: Callable[[Any], T]) -> T:
        try:
            return self._odata.post(path, read)
        except Refused as refused:
            refused.advice = _ADVICE.get(refused.code, refused.advice)
            raise

    def _arguments(self, template: str, parameters: str | None) -> dict[str, str | None]:
        return {
            "JobTemplateName": template,
            "JobUser": self._job_user,
            "JobParameterValuesSimple": parameters,
        }


def _key(id: str) -> dict[str, str]:
    name, _, count = id.rpartition("/")
    return {"JobName": name, "JobRunCount": count}


def _check_length(**names: str) -> None:
    for field, name in names.items():
        if abap_parameters.length(name) > _NAME_LIMIT:
            cause = f"is longer than SAP's {_NAME_LIMIT} characters; give the id, not the text"
            raise Invalid(**{field: cause})
