"""XBP as a `Scheduler`. A job is a name in SM37 here, and a schedule one job of that name."""

import math
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import replace
from urllib.parse import parse_qs, urlsplit

from ...model.data import Data, Steps
from ...model.errors import Failure, Invalid
from ...model.runs import Attempt, Claim, Job, Listing, Run, Schedule, State
from ...model.scheduler import Observer, Traits, no_such_job
from ...settings.fields import Connection
from ...text import ref
from ...timing.retries import until_found
from ...transport.client import Client
from .. import base, markers
from ..abap_parameters import length
from ..base import HttpScheduler
from . import names, steps
from .children import Families
from .claims import LIFE, Builder, Claims
from .logs import Logs
from .reader import UNDER_WAY, UNRELEASED, WAITING, Head, Reader
from .steps import Plan
from .xbp import Answer, Xbp, call, key

_LONGEST_USER = 12
_LONGEST_TIMEOUT = LIFE / 5  # A claim must last for five of them.
_BETWEEN_CHECKS = 600
_HARMLESS = Plan.parse('{"steps": [{"program": "BTCTEST"}]}')


class AbapJobs(HttpScheduler):
    traits = Traits(
        claims_seen_by="everyone",
        max_lag=30,
        has_checkboxes=True,
        launch_key=names.launch_key,
        digest=names.digest,
        key_digest=markers.key_digest,
        claim_is_the_job=True,
        copies_by_default=True,
    )

    def __init__(self, client: Client, fields: Connection) -> None:
        super().__init__(client)
        given = dict(fields)
        self._has_data = bool(given.get("data") or given.get("data_file"))
        _check(given, has_data=self._has_data)
        self._xbp = xbp = Xbp(client)
        self._reader = reader = Reader(client, xbp, _sap_client(fields))
        self._builder = Builder(client, xbp, reader, fields.user or "", given.get("job_user"))
        self._claims = Claims(client, xbp, reader, self._builder)
        self._families = Families(client, xbp, reader)
        self._logs = Logs(client, xbp, reader, spool=bool(given.get("spool")))
        self._checked = client.timer.now()
        self._aborted: set[str] = set()

    def close(self) -> None:
        self._xbp.close()

    def jobs(self) -> Iterator[Job]:
        """Those that have a model."""
        found = {head.name for head in self._reader.waiting() if not names.is_marked(head.name)}
        return (Job(id=name, name=name) for name in found)

    def list_job(self, name: str) -> Listing:
        if length(name) > names.LIMIT or "*" in name:
            raise Invalid(job_name=f"must be a name of up to {names.LIMIT} characters, without a *")
        taken = self._client.timer.now()
        heads = self._reader.named(name, name.upper(), names.mask(name))
        now = self._client.server_time(taken)
        theirs = [head for head in heads if head.name.upper() == name.upper()]
        marked = {head: attempt for head in heads if (attempt := self._attempt(head, name))}
        if not (theirs or marked or self._has_data):
            raise no_such_job(name, self.host, self.jobs())
        runs = [head.run(name, None) for head in theirs if head.is_a_run(now)]
        runs += [head.run(name, marked[head]) for head in marked if head.status != UNRELEASED]
        return Listing(
            job=Job(id=name, name=name),
            now=now,
            requested_at=taken,
            runs=tuple(sorted(runs, key=lambda run: run.order)),
            claims=tuple(self._claims.among(marked, now)),
            recurring=tuple(h.schedule(name) for h in theirs if h.periodic and h.status in WAITING),
            rows=[*theirs, *marked],
        )

    def unlisted_jobs(self, seconds: float, *, besides: Iterable[str]) -> list[Listing]:
        """Find the jobs that have no template job by the names of their runs, in one request."""
        taken, now = self._client.timer.now(), self.now()
        listed = set(map(names.mask, besides))
        by_mask: dict[str, list[Head]] = {}
        for head in self._reader.recent(names.ANY_MARKED, now - seconds):
            if names.is_marked(head.name) and (mask := names.mask_in(head.name)) not in listed:
                by_mask.setdefault(mask, []).append(head)

        def listing(mask: str, heads: list[Head]) -> Listing:
            runs = (
                head.run(mask, names.attempt_of_unknown_job(head.name, _time_of(head)))
                for head in heads
            )
            in_order = tuple(sorted(runs, key=lambda run: run.order))
            job = Job(id=mask, name=mask)
            return Listing(job=job, now=now, requested_at=taken, runs=in_order, rows=heads)

        return [
            listing(mask, heads)
            for mask, heads in by_mask.items()
            if any(
                h.status in UNDER_WAY or (h.ended or _time_of(h)) >= now - seconds for h in heads
            )
        ]

    def fetch_runs_since(self, listing: Listing, since: float, *, latest: int) -> Listing:
        unread = [run for run in listing.runs if run.state is State.NOT_FETCHED]
        recent = (n for n, run in enumerate(unread) if (run.ended or run.order[0]) >= since)
        count = len(unread) - next(recent, len(unread))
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
        """The listing has the status of every job, but not of its children."""
        families, timer = self._families, self._client.timer
        own = {run.id for run in listing.runs_of_latest(launch)}
        ended = [run for run in reversed(listing.runs) if run.state is State.NOT_FETCHED]
        unread = [run for place, run in enumerate(ended) if place < latest or run.id in own]
        read = {run.id: run.as_gone() for run in unread} | families.current(unread, own)
        settling = [run for run in unread if read[run.id].state is State.RUNNING]
        left = max([0, *(families.settles_at.get(r.id, -math.inf) - timer.now() for r in settling)])
        if left:
            timer.sleep(left)
            read |= families.current(settling, own)
        runs = (read.get(run.id, run) for run in listing.runs)
        return replace(listing, runs=tuple(runs))

    def data_sources(self, listing: Listing, wanted: str | None) -> list[Schedule]:
        """A model has yet to run. Any other job can be named by its id or its count."""
        name, heads = listing.job.name, listing.rows
        if wanted == base.LAST:
            raise Invalid(
                copy_data_from=f"{wanted} does not apply to this system; give a job count"
            )
        if wanted:
            named = [h for h in heads if wanted.upper() in (h.id.upper(), key(h.id)["JOBCOUNT"])]
            return [head.schedule(name) for head in named]
        if not (models := _models(heads)):
            raise Failure(
                f"No job named {name} is scheduled or released, so there is no model to copy.",
                f"Define one in SM36, name a job's count as {ref('copy_data_from')}, or give the "
                f"steps as {ref('data')}.",
            )
        return [head.schedule(name) for head in models]

    def data_of(self, schedule: Schedule) -> Data:
        return steps.data_of(self._reader.stored(schedule.id))

    def split(self, data: Data) -> Steps:
        return steps.split(data)

    def encode(self, by_step: Steps) -> str | None:
        return steps.encode(by_step)

    def check_before_start(self, job: Job, text: str | None) -> None:
        assert text
        plan = Plan.parse(text)
        self._builder.check_users(plan)
        self._builder.screens.selections(plan)

    def preview(self, job: Job, text: str | None) -> str | None:
        assert text
        plan, screens = Plan.parse(text), self._builder.screens
        if not plan.copy_of:
            screens.check_names(plan)
        for warning in screens.blank_fields(plan):
            self._log.warn(warning)
        return steps.with_users(text, self._builder.user_of)

    def add_claim(self, job: Job, wanted: Claim, attempt: Attempt, parameters: str | None) -> Claim:
        """Without parameters it is a trial: a copy of a job that would do nothing if it ran."""
        if parameters:
            return self._claims.make(job.name, wanted, attempt, Plan.parse(parameters))
        original = self._claims.make(job.name, wanted, attempt, _HARMLESS)
        try:
            return self._claims.make(
                job.name, wanted, attempt, _HARMLESS._replace(copy_of=original.id)
            )
        finally:
            self._claims.discard(original)

    def delete_claim(self, job: Job, claim: Claim) -> None:
        self._claims.discard(claim)

    def start(self, job: Job, attempt: Attempt, parameters: str | None, claim: Claim | None) -> Run:
        assert claim
        assert parameters  # Or the job would be that of a trial.
        id = self._claims.release(claim)
        return Run(job_id=job.id, schedule_id=id, state=State.PENDING, attempt=attempt)

    def poll(self, run: Run) -> Run | None:
        now = self._client.timer.now()
        if run.attempt and run.status == "R" and now - self._checked > _BETWEEN_CHECKS:
            self._checked = now
            with suppress(Failure):  # SAP shows R for a dead process until it is asked to look.
                self._xbp.once([call("JOB_STATUS_CHECK", run.id)], Answer.check)
        run = replace(run, aborting=run.id in self._aborted)
        return self._families.current([run], [run.id]).get(run.id)

    def withdraw(self, run: Run, settle: float) -> Run | None:
        """A job that is ready cannot be held back, but may begin in time to be aborted."""
        current: Run | None = None

        def has_moved() -> bool:
            nonlocal current
            if (current := self.poll(run)) and current.status in WAITING:
                revoke = call("DESCHEDULE_JOB", run.id)
                if refusal := self._xbp.once([revoke], lambda answer: answer.refusal):
                    self._client.warn(refusal.explain())
                current = self.poll(run)
            return not current or current.state is not State.PENDING

        until_found(lambda: self._client.with_retries(has_moved), settle, self._client.timer)
        return current

    def abort(self, run: Run) -> bool:
        """With its children, which would otherwise go on beside a re-run."""
        statuses = self._reader.statuses([run.id])
        jobs = {id: status.letter for id, status in statuses.items()}
        for family in self._families.of(statuses).values():
            jobs |= family.descendants
        calls = [call("JOB_ABORT", id) for id, status in jobs.items() if status == "R"]
        calls += [call("DESCHEDULE_JOB", id) for id, status in jobs.items() if status in WAITING]
        refusals = self._xbp.ask(calls, lambda *each: [a.refusal for a in each]) if calls else []
        accepted = None in refusals
        if accepted or not any(status in UNDER_WAY for status in jobs.values()):
            self._aborted.add(run.id)
        for refusal in filter(None, refusals):  # The job may just have ended.
            self._client.warn(refusal.explain(), in_last_line=True)
        for id in (id for id, status in jobs.items() if status == "Y"):
            self._client.warn(
                f"Job {id} is ready, cannot be held back, and will run.", in_last_line=True
            )
        return accepted

    def with_log(self, run: Run) -> Run:
        return self._logs.added_to(run, self._families.known.get(run.id))

    def leftovers(self, listing: Listing, older_than: float) -> list[list[Schedule]]:
        """Our claims that have expired. Runs are for SAP's own clean-up."""
        claims = listing.claims
        if any(claim.until >= listing.now for claim in claims):
            return []  # A launch is at work, and may be about to start one of them.
        old = {claim.id for claim in claims if claim.until - LIFE <= listing.now - older_than}
        return [[head.schedule(listing.job.name)] for head in listing.rows if head.id in old]

    def is_prunable(self, leftover: Schedule, older_than: float) -> bool:
        return self._claims.is_unreleased(leftover.id)

    def delete(self, leftover: Schedule) -> None:
        self._claims.delete_if_unreleased(leftover.id)

    def observe(self) -> Observer:
        from ..observers import AbapJobsObserver

        return AbapJobsObserver(self._client, self._xbp, self._reader)

    def _attempt(self, head: Head, job_name: str) -> Attempt | None:
        """A name holds no time, so our own start is known better than a listing tells it."""
        time = _time_of(head)
        return self._claims.started.get(head.id) or names.attempt_in(head.name, job_name, time)


def _time_of(head: Head) -> float:
    return head.released or head.created or 0


def _models(heads: list[Head]) -> list[Head]:
    return [head for head in heads if head.is_model and not names.is_marked(head.name)]


def _sap_client(fields: Connection) -> str:
    """A listing may hold the jobs of other clients, whose runs must not pass for ours."""
    for client in parse_qs(urlsplit(fields.base_url or "").query).get("sap-client", []):
        return client
    raise Invalid(base_url="must name the client, as in https://HOST:44300?sap-client=100")


def _check(given: Data, *, has_data: bool) -> None:
    if given["request_timeout"] > _LONGEST_TIMEOUT:
        cause = f"must be at most {_LONGEST_TIMEOUT:.0f}s here, because a claim lasts {LIFE}s"
        raise Invalid(request_timeout=cause)
    if length(given.get("job_user") or "") > _LONGEST_USER:
        raise Invalid(job_user=f"is longer than SAP's {_LONGEST_USER} characters")
    for name in ("set", "set_json"):
        if given.get(name) and not has_data:
            cause = "cannot change a copy, which runs with its variants"
            raise Invalid(
                **{name: f"{cause}; give the program and its parameters as {ref('data')}"}
            )
