"""This module implements the `Scheduler` interface for classic ABAP background jobs.

What the interface calls a job is a job name in SM37 here, and a schedule is one job of that name. A
launch creates a job of its own, with a marker in its name (see `names.py`). It takes the steps from
the user's data, or copies the template job: a job of that name that has yet to run.
"""

import math
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import replace
from typing import Any

from ...model.data import Data, DataRequest, Steps
from ...model.errors import Failure, Invalid
from ...model.result import Code
from ...model.runs import CLAIM_LIFE_IN_REQUESTS, Attempt, Claim, Job, Listing, Run, Schedule, State
from ...model.scheduler import Observer, Scope, Traits, no_such_job
from ...settings.fields import FIELDS, Connection
from ...settings.values import sap_client_in
from ...text import ref, utf16_length
from ...timing.retries import until_found
from ...transport.base_client import BaseClient
from ...transport.wire import Refused
from .. import base, markers
from ..base import RemoteScheduler
from . import names, steps
from .advice import MISSING_RIGHTS
from .builder import JobBuilder
from .calls import NOT_ALLOWED
from .children import ChildJobFollower
from .claims import CLAIM_LIFE, UnreleasedJobs
from .events import BackgroundEvents, is_record
from .listing import JobLister
from .logs import Logs
from .periodic import PeriodicJobs
from .reader import UNDER_WAY, UNRELEASED, WAITING, JobHeader, Reader
from .results import StepResults
from .spool import SpoolLists
from .steps import HARMLESS_PLAN, Plan
from .xbp import Answer, Xbp, call, job_key

_LONGEST_USER = 12
_LONGEST_TIMEOUT = CLAIM_LIFE / CLAIM_LIFE_IN_REQUESTS
_STATUS_CHECK_INTERVAL = 600
_TIME_TO_ABORT_LATE_CHILDREN, _PAUSE_WHILE_ABORTING = 2.5, 0.5  # A cancel has 3.5 s in all.


class AbapJobs(RemoteScheduler[BaseClient]):
    """This is the client for the background jobs of one ABAP system and SAP client."""

    source_noun = "job"
    traits = Traits(
        claims_seen_by="everyone",
        max_lag=30,
        has_checkboxes=True,
        monitor="SM37",
        stored_launch_id=names.stored_launch_id,
        data_digest=names.digest,
        overlap_key_digest=markers.overlap_key_digest,
        claim_is_the_job=True,
        copies_by_default=True,
    )

    def __init__(self, client: BaseClient, fields: Connection) -> None:
        super().__init__(client)
        given = dict(fields)
        self._has_data = bool(given.get("data") or given.get("data_file"))
        _check_fields(given)
        self._user = (fields.user or "").upper()
        self._xbp = xbp = Xbp(client)
        self._reader = reader = Reader(client, xbp, _required_sap_client(fields))
        self._builder = JobBuilder(client, xbp, reader, fields.user or "", given.get("job_user"))
        self._claims = UnreleasedJobs(client, xbp, reader, self._builder)
        self._child_jobs = ChildJobFollower(client, xbp, reader, _value(given, "start_timeout"))
        self._results = results = StepResults(xbp, reader, _value(given, "max_return_code"))
        self._logs = Logs(client, xbp, reader, results, SpoolLists(client, xbp, fields))
        self.events = BackgroundEvents(client, xbp, reader, self._builder, self._claims)
        self.periodic_jobs = PeriodicJobs(client, xbp, reader)
        self._status_checked_at = client.timer.now()
        self._aborted: set[str] = set()
        self._successors: dict[str, int] = {}  # Of each job that has been read to be copied.
        self._repeats_every_minute: dict[str, bool] = {}  # Of each job name's periodic job.
        self._copies_template = not (self._has_data or given.get("copy_data_from"))
        self._launch_lister: JobLister | None = None
        self._launch_listed = ("", "")  # The job's name and the launch id that this lister is for.

    def close(self) -> None:
        self._xbp.close()

    def jobs(self) -> Iterator[Job]:
        """Return the job names that have a template job."""
        found = {
            header.name
            for header in self._reader.list_waiting()
            if not (names.is_marked(header.name) or is_record(header.name))
        }
        return (Job(id=name, name=name) for name in found)

    def list_job(self, name: str, scope: Scope) -> Listing:
        """List the jobs of this name, and those that this tool has created for it."""
        if utf16_length(name) > names.LIMIT or "*" in name:
            raise Invalid(job_name=f"must be a name of up to {names.LIMIT} characters, without a *")
        lister = self._lister(name, scope)
        headers = lister.list_jobs(scope)
        requested_at, now = lister.requested_at, self._client.server_time(lister.requested_at)
        unmarked = [header for header in headers if header.name.upper() == name.upper()]
        marked = {
            header: attempt for header in headers if (attempt := self._attempt_of(header, name))
        }
        has_old_runs = lister.complete_since > -math.inf
        if not (unmarked or marked or has_old_runs or self._has_data):
            raise no_such_job(name, self.host, self.jobs())
        for child in self._child_jobs.named_as_their_parents(marked, self._user):
            del marked[child]  # It is followed through its parent, as any child is.
        runs = [header.as_run(name, None) for header in unmarked if header.is_a_run(now)]
        # To a launch, a withdrawn job is an expired claim, which a re-run takes over.
        runs += [
            header.as_run(name, attempt)
            for header, attempt in marked.items()
            if header.status != UNRELEASED or (header.was_withdrawn and not scope.launch)
        ]
        self._results.note_attempts(runs)
        recurring = [header for header in _template_jobs(unmarked) if header.will_start_later(now)]
        return Listing(
            job=Job(id=name, name=name, mask=names.mask(name)),
            now=now,
            requested_at=requested_at,
            runs=tuple(sorted(runs, key=lambda run: run.order)),
            claims=tuple(self._claims.note_listing(marked, now)),
            recurring=tuple(header.as_schedule(name) for header in recurring),
            complete_since=lister.complete_since,
            rows=[*unmarked, *marked],
        )

    def unlisted_jobs(self, seconds: float, *, besides: Iterable[str]) -> list[Listing]:
        """Find the jobs that have no template job by the names of their runs, in one request."""
        requested_at, now = self._client.timer.now(), self.now()
        listed = set(map(names.mask, besides))
        by_mask: dict[str, list[JobHeader]] = {}
        for header in self._reader.list_recent(names.ANY_MARKED, now - seconds):
            if names.is_marked(header.name) and (mask := names.mask_in(header.name)) not in listed:
                by_mask.setdefault(mask, []).append(header)

        def listing(mask: str, headers: list[JobHeader]) -> Listing:
            runs = (
                header.as_run(mask, names.attempt_of_unknown_job(header.name, _time_of(header)))
                for header in headers
            )
            in_order = tuple(sorted(runs, key=lambda run: run.order))
            job = Job(id=mask, name=mask)
            return Listing(job=job, now=now, requested_at=requested_at, runs=in_order, rows=headers)

        def is_recent(header: JobHeader) -> bool:
            return header.status in UNDER_WAY or (header.ended or _time_of(header)) >= now - seconds

        return [
            listing(mask, headers)
            for mask, headers in by_mask.items()
            if any(map(is_recent, headers))
        ]

    def fetch_runs_since(self, listing: Listing, since: float, *, latest: int) -> Listing:
        unfetched = [run for run in listing.runs if run.state is State.NOT_FETCHED]
        is_recent = [(run.ended or run.order[0]) >= since for run in unfetched]
        # All runs from the first recent one on are fetched.
        count = len(unfetched) - is_recent.index(True) if any(is_recent) else 0
        return self.fetch_runs(listing, latest=max(count, latest))

    def fetch_runs(
        self,
        listing: Listing,
        *,
        launch: str | None = None,
        key: str | None = None,
        latest: int = 3,
        live: bool = True,
    ) -> Listing:
        """Add the results of runs that have ended, which depend on their child jobs.

        The listing has the status of every job, but not that of its children. If a job has only
        just ended, this waits the few seconds in which a child may still appear.
        """
        child_jobs, timer = self._child_jobs, self._client.timer
        own = {run.id for run in listing.runs_of_latest(launch)}
        ended = [run for run in reversed(listing.runs) if run.state is State.NOT_FETCHED]
        wanted = [run for index, run in enumerate(ended) if index < latest or run.id in own]
        fetched = {run.id: run.as_gone() for run in wanted}  # Unless they are found below.
        fetched |= child_jobs.current(wanted, own)
        settling = [run for run in wanted if fetched[run.id].state is State.RUNNING]
        waits = [child_jobs.settles_at.get(run.id, -math.inf) - timer.now() for run in settling]
        if longest_wait := max([0, *waits]):
            timer.sleep(longest_wait)
            fetched |= child_jobs.current(settling, own)
        # A launch reports only its own result, and waits for the other runs whatever theirs is.
        reported = [run for run in fetched.values() if launch is None or run.id in own]
        fetched |= {run.id: run for run in self._results.with_return_codes(reported)}
        runs = [fetched.get(run.id, run) for run in listing.runs]
        if launch and live:
            runs = [self._with_period(run, listing) for run in runs]
        return replace(listing, runs=tuple(runs))

    def data_sources(self, listing: Listing, wanted: str | None) -> list[Schedule]:
        """Return the template jobs or, with `wanted`, the job that has this id or job count."""
        name, headers = listing.job.name, listing.rows
        if wanted == base.LAST:
            raise Invalid(
                copy_data_from=f"{wanted} is only for the Job Scheduler; give a job count"
            )
        if wanted:
            named = [
                header
                for header in headers
                if wanted.upper() in (header.id.upper(), job_key(header.id)["JOBCOUNT"])
            ]
            return [header.as_schedule(name) for header in named]
        if not (template_jobs := _template_jobs(headers)):
            raise Failure(
                f"No job named {name} has the status Scheduled or Released in SM37, so there is "
                "none to copy.",
                "Define the job in SM36, without a start condition.",
                "A launch runs a copy of such a job. To copy one that has already run, give its "
                f"job count as {ref('copy_data_from')}. Or give the steps as {ref('data')}.",
            )
        return [header.as_schedule(name) for header in template_jobs]

    def data_of(self, schedule: Schedule) -> Data:
        just_read = self._launch_lister and self._launch_lister.definitions.get(schedule.id)
        job = just_read or self._reader.definition_of(schedule.id)
        self._successors[schedule.id] = job.header.successors
        return steps.data_of(job)

    def split(self, data: Data) -> Steps:
        return steps.split(data)

    def encode(self, by_step: Steps) -> str | None:
        return steps.encode(by_step)

    def with_overrides(self, by_step: Steps, request: DataRequest) -> Steps:
        return steps.with_overrides(by_step, request.set, request.set_json)

    def draft_text(self, by_step: Steps, encoded: str | None) -> str | None:
        assert isinstance(by_step, steps.JobSteps)
        return steps.plan_text(by_step, by_step.given)

    def text_to_send(self, by_step: Steps, draft: str | None) -> str | None:
        return self._builder.text_to_send(by_step)

    def notes_on(self, text: str | None) -> list[str]:
        assert text
        return self._builder.screens.open_selections(Plan.parse(text))

    def check_before_start(self, job: Job, text: str | None) -> None:
        assert text
        self._builder.check(Plan.parse(text))

    def preview(self, job: Job, text: str | None) -> str | None:
        assert text
        if not (plan := Plan.parse(text)).copy_of:
            self._builder.screens.check_names(plan)
        return steps.with_users(text, self._builder.user_of)

    def add_claim(self, job: Job, wanted: Claim, attempt: Attempt, data: str | None) -> Claim:
        """Create the unreleased job that is the claim.

        The launch lists the job next, so the request that checks a copy makes that listing too.
        Without `data` this is a trial, for `check`: it copies a job that would do nothing if it
        ran.
        """
        if data:
            plan, lister = Plan.parse(data), self._launch_lister
            if not (plan.copy_of and lister):
                # The listing comes in a later request, where it can show that a gateway has
                # repeated this one and so added the steps twice.
                return self._claims.make(job.name, wanted, attempt, plan)
            listing = lister.next_request()
            claim = self._claims.make(job.name, wanted, attempt, plan, listing)
            lister.answered_request = listing
            return claim
        original = self._claims.make(job.name, wanted, attempt, HARMLESS_PLAN)
        try:
            return self._claims.make(
                job.name, wanted, attempt, HARMLESS_PLAN._replace(copy_of=original.id)
            )
        finally:
            self._claims.discard(original)

    def delete_claim(self, job: Job, claim: Claim) -> None:
        self._claims.discard(claim)

    def start(self, job: Job, attempt: Attempt, data: str | None, claim: Claim | None) -> Run:
        assert claim
        assert data  # Or the job would be that of a trial.
        plan = Plan.parse(data)
        id = self._claims.start_job(claim)
        self._results.first_steps[id] = plan.first_step
        if self._launch_lister:
            self._launch_lister.will_copy = False
        if self._successors.get(plan.copy_of or ""):
            self._client.warn(
                f"The successors of job {plan.copy_of} were not started, because a copy has none.",
                Code.SUCCESSORS_NOT_STARTED,
                in_last_line=True,
            )
        return Run(
            job_id=job.id,
            schedule_id=id,
            state=State.PENDING,
            attempt=attempt,
            step_count=len(plan.steps),
        )

    def programs_in(self, data: str | None) -> list[str]:
        assert data
        return [step.program for step in Plan.parse(data).steps]

    def from_step(self, data: str, number: int) -> str:
        return steps.from_step(data, number)

    def with_steps(self, run: Run) -> Run:
        run = self._results.with_steps(run, self._reader.definition_of(run.id))
        if run.status in ("A", "X"):
            run = self._results.with_codes_of_finished_steps(run)
            self._results.require_codes_of_finished_steps(run)
        return self._logs.with_error(run, self._child_jobs.known.get(run.id))

    def poll(self, run: Run, *, needs_result: bool = True) -> Run | None:
        """Return the run as it is now. Now and then, have SAP check that its process lives."""
        now = self._client.timer.now()
        if (
            run.attempt
            and run.status == "R"
            and now - self._status_checked_at > _STATUS_CHECK_INTERVAL
        ):
            self._status_checked_at = now
            with suppress(Failure):  # SAP shows R for a dead process until it is asked to check.
                self._xbp.once([call("JOB_STATUS_CHECK", run.id)], Answer.check)
        run = replace(run, aborting=run.id in self._aborted)
        found = self._child_jobs.current([run], [run.id]).get(run.id)
        return self._results.with_return_codes([found])[0] if found and needs_result else found

    def withdraw(self, run: Run, seconds_to_confirm: float) -> Run | None:
        """Take back the release of a job that is still waiting.

        A job that is ready (Y) cannot be held back, but it may begin in time to be aborted.
        """
        current: Run | None = None

        def try_to_withdraw() -> bool:
            nonlocal current
            current = self.poll(run)
            if current and current.status in WAITING:
                revoke = call("DESCHEDULE_JOB", run.id)
                if refusal := self._xbp.once([revoke], lambda answer: answer.refusal):
                    self._client.warn(_as_warning(refusal))
                current = self.poll(run)
            return not current or current.state is not State.PENDING

        until_found(
            lambda: self._client.with_retries(try_to_withdraw),
            seconds_to_confirm,
            self._client.timer,
        )
        return current

    def abort(self, run: Run) -> bool:
        """Abort the job and its child jobs, which would otherwise go on beside a re-run.

        A child may appear while the abort is on its way, so this looks for more for a moment.
        """
        timer, already_asked = self._client.timer, set[str]()
        end = timer.now() + _TIME_TO_ABORT_LATE_CHILDREN * self._reader.records_children
        accepted = self._abort_what_is_live(run, already_asked)
        while accepted and timer.now() < end:
            timer.sleep(min(_PAUSE_WHILE_ABORTING, end - timer.now()))
            self._abort_what_is_live(run, already_asked)
        return accepted

    def _abort_what_is_live(self, run: Run, already_asked: set[str]) -> bool:
        """Stop the run's jobs that are not in `already_asked`. Return whether SAP stopped any."""
        statuses = self._reader.statuses([run.id])
        jobs = {id: status.letter for id, status in statuses.items()}
        for child_jobs in self._child_jobs.children_of(statuses).values():
            jobs |= child_jobs.descendants
        to_stop = {
            id: status
            for id, status in jobs.items()
            if status in ("R", *WAITING) and id not in already_asked
        }
        already_asked.update(to_stop)
        calls = [
            call("JOB_ABORT", id) if status == "R" else call("DESCHEDULE_JOB", id)
            for id, status in to_stop.items()
        ]
        refusals = []
        if calls:
            refusals = self._xbp.ask(calls, lambda *answers: [each.refusal for each in answers])
        accepted = None in refusals
        if accepted or not any(status in UNDER_WAY for status in jobs.values()):
            self._aborted.add(run.id)
        for refusal in filter(None, refusals):  # The job may just have ended.
            self._client.warn(_as_warning(refusal), in_last_line=True)
        for id in (id for id, status in jobs.items() if status == "Y"):
            self._client.warn(
                f"Job {id} has the status Ready, cannot be held back, and will run.",
                in_last_line=True,
            )
        return accepted

    def with_log(self, run: Run) -> Run:
        return self._logs.added_to(run, self._child_jobs.known.get(run.id))

    def leftovers(self, listing: Listing, older_than: float) -> list[list[Schedule]]:
        """Return this tool's expired claims. Runs are left to SAP's own clean-up."""
        claims = listing.claims
        if any(claim.until >= listing.now for claim in claims):
            return []  # A launch is at work, and may be about to start one of them.
        old = {claim.id for claim in claims if claim.until - CLAIM_LIFE <= listing.now - older_than}
        return [
            [header.as_schedule(listing.job.name)] for header in listing.rows if header.id in old
        ]

    def is_prunable(self, leftover: Schedule, older_than: float) -> bool:
        return self._claims.is_unreleased(leftover.id)

    def delete(self, leftover: Schedule) -> None:
        self._claims.delete_if_unreleased(leftover.id)

    def observe(self) -> Observer:
        from ..observers import AbapJobsObserver

        return AbapJobsObserver(self._client, self._xbp, self._reader)

    def _with_period(self, run: Run, listing: Listing) -> Run:
        """Set `always_due` if the run is the next of a job that repeats every minute."""
        periodic = {each.id for each in listing.recurring if each.recurrence == "periodic"}
        if run.id not in periodic:
            return run
        if listing.job.name not in self._repeats_every_minute:
            self._repeats_every_minute[listing.job.name] = self._reader.repeats_every_minute(run.id)
        return replace(run, always_due=self._repeats_every_minute[listing.job.name])

    def _lister(self, name: str, scope: Scope) -> JobLister:
        """Return a new lister or, for a launch, the one that has made its earlier listings."""
        if self._launch_lister and self._launch_listed == (name, scope.launch):
            return self._launch_lister
        will_copy = self._copies_template and bool(scope.launch)
        lister = JobLister(
            self._client, self._reader, name, self._claims.is_ours, will_copy=will_copy
        )
        if scope.launch:
            self._launch_lister, self._launch_listed = lister, (name, scope.launch)
        return lister

    def _attempt_of(self, header: JobHeader, job_name: str) -> Attempt | None:
        """Return the attempt that a job stands for, or None if this tool did not create it.

        A name holds no time, so for our own start the remembered attempt is the more exact one.
        """
        time = _time_of(header)
        return self._claims.started.get(header.id) or names.attempt_in(header.name, job_name, time)


def _value(given: Data, field: str) -> Any:
    """Return the value of a launch's field, or its default if the command has no such field."""
    return given.get(field, FIELDS[field].default)


def _as_warning(refusal: Refused) -> str:
    """Return the warning for a refused stop. Only a missing authorisation calls for advice."""
    return refusal.explain() if refusal.code in (NOT_ALLOWED, *MISSING_RIGHTS) else refusal.what


def _time_of(header: JobHeader) -> float:
    return header.released or header.created or 0


def _template_jobs(headers: list[JobHeader]) -> list[JobHeader]:
    return [
        header for header in headers if header.is_template_job and not names.is_marked(header.name)
    ]


def _required_sap_client(fields: Connection) -> str:
    """Return the SAP client that the base URL names, or raise Invalid.

    It is required because a listing may hold other clients' jobs, which must not pass for ours.
    """
    if sap_client := sap_client_in(fields.base_url or ""):
        return sap_client
    raise Invalid(base_url="must name the SAP client, as in https://HOST:44300?sap-client=100")


def _check_fields(given: Data) -> None:
    """Raise Invalid for a field whose value cannot work on this kind of system."""
    if given["request_timeout"] > _LONGEST_TIMEOUT:
        cause = f"must be at most {_LONGEST_TIMEOUT:.0f}s for abap-jobs"
        raise Invalid(request_timeout=cause).with_details(
            f"A launch keeps other launches from starting the job for {CLAIM_LIFE}s, and all the "
            "requests of its start must fit into that time."
        )
    if utf16_length(given.get("job_user") or "") > _LONGEST_USER:
        raise Invalid(job_user=f"is longer than SAP's {_LONGEST_USER} characters")
