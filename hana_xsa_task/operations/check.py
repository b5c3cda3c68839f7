"""`check`: each thing that we assume of a system, tried on the user's own.

A check's `detail` is in our own words, so that a report can be passed on: it holds no host, name,
data or log text.
"""

import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from typing import Literal

from ..model.errors import Failure, Invalid, LoginRefused, NoSuchJob, TlsRejected
from ..model.result import Outcome, Result
from ..model.runs import Attempt, Claim, Job, Listing, Run, State
from ..model.scheduler import Observes, Scheduler
from ..text import span
from ..timing.retries import until_found
from ..timing.timer import Overdue, Timer
from .listings import JobReader

# What each assumption is, by its name, and what it means for the user if it fails.
ASSUMPTIONS = {
    "tls": "No command can connect until the certificate is trusted.",
    "login": "No command works until the address and the credentials are right.",
    "jobs": "`jobs`, `status` and --all do not work; a launch may.",
    "schedules": "A launch cannot look at the job, and starts nothing.",
    "runs": "A launch may exit 22 for a run that has ended, or wait for it in vain.",
    "data": "Copying data exits 20. Give the data as a file.",
    "absence": "A launch whose schedule is deleted exits 22 late, and without the cause.",
    "clock": "Claims may expire early or late, and another tool's start may be overlooked.",
    "claim_listed": "Launches that begin together may overlap, and a re-run may run the job twice.",
    "claim_inert": "Every launch would run the job twice. Do not use this tool on this system.",
    "claim_deleted": "Each launch delays the next until its claim has expired.",
    "start": "Launches do not work, or a re-run may run the job twice.",
    "result": "Launches exit 22 although the job has ended.",
}
_JOBS_TRIED = 5
_TIMEOUT = 60
_TIME_TO_LIST_A_JOB = 10
_TIME_TO_FIRE = 5
_CLOCK_TOLERANCE = 10


@dataclass(frozen=True, kw_only=True)
class Check:
    name: str
    result: Literal["holds", "fails", "untested"]
    detail: str


@dataclass(frozen=True, kw_only=True)
class CheckReport:
    """`quirks` are the mock's settings that match the system, as far as it has shown them.

    `causes` has the system's own words for each check that failed, and under `data_source` the
    jobs whose launches must name their data. They may hold names.
    """

    checks: list[Check]
    quirks: dict[str, object]
    causes: dict[str, str] = field(default_factory=dict)


class Checker:
    def __init__(self, scheduler: Scheduler, timer: Timer) -> None:
        assert isinstance(scheduler, Observes)
        self._scheduler = scheduler
        self._timer = timer
        self._observer = scheduler.observe()
        self._checks: dict[str, Check] = {}
        self._causes: dict[str, str] = {}
        self._lag: dict[str, object] = {}
        self._ahead = 0.0
        self._is_shut_out = False
        self._job_names: list[str] = []

    def check(
        self, job_name: str | None, *, write: bool, launch: Callable[[], Result] | None
    ) -> CheckReport:
        """`launch` starts the job once, and is called only if claims have proved to work."""
        listings = self._read(job_name)
        own = [] if self._is_shut_out else list(self._observer.findings(write=write))
        for finding in own:
            self._note(*finding)
        if listings and write:
            self._claim(listings[0].job)
        claims_work = self._result("claim_listed") == self._result("claim_inert") == "holds"
        if listings and launch and claims_work:
            self._run(listings[0].job, launch)
        if listings:
            self._clock()
        advice = []
        if listings and self._scheduler.traits.needs_a_data_source:
            advice.append(self._list_jobs_with_data(listings))
        asked = dict.fromkeys(["claim_listed", "claim_inert", "claim_deleted"], (write, "--write"))
        asked |= dict.fromkeys(["start", "result"], (bool(launch), "--run"))
        for name in ASSUMPTIONS.keys() - self._checks.keys():
            wanted, flag = asked.get(name, (True, ""))
            self._note(
                name, None, "Nothing was at hand to try it on." if wanted else f"It needs {flag}."
            )
        names = [*ASSUMPTIONS, *(each.name for each in own)]
        return CheckReport(
            checks=[self._checks[name] for name in names] + advice,
            quirks=self._observer.quirks | self._lag,
            causes=self._causes,
        )

    def _read(self, job_name: str | None) -> list[Listing]:
        scheduler, jobs = self._scheduler, self._connect()
        if self._result("login") != "holds":
            return []
        listings = []
        self._job_names = [job_name] if job_name else [job.name for job in jobs or ()]
        for name in self._job_names[:_JOBS_TRIED]:
            with self._trying("schedules"):
                listings.append(listing := self._listing(name, is_given=bool(job_name)))
                listed = len(listing.runs) + len(listing.recurring)
                self._note(
                    "schedules",
                    bool(listed) or None,
                    "They can be read." if listed else "There are none.",
                )
                with self._trying("runs"):
                    self._judge_runs(scheduler.fetch_runs(listing))
                with self._trying("data"):
                    self._judge_data(listing)
        if job_name:  # As the system spells it.
            self._job_names = [each.job.name for each in listings]
        for listing in listings[:1]:
            with self._trying("absence"):
                nowhere = self._observer.unknown_id
                found = scheduler.poll(
                    Run(job_id=listing.job.id, schedule_id=nowhere, state=State.PENDING)
                )
                self._note(
                    "absence",
                    not found,
                    f"An id that does not exist is {'' if found else 'not '}found.",
                )
            with suppress(Failure, Overdue), self._timer.at_most(_TIMEOUT):
                self._observer.probe(listing)
        return listings

    def _listing(self, name: str, *, is_given: bool) -> Listing:
        try:
            return self._scheduler.list_job(name)
        except NoSuchJob:
            if not is_given:
                raise
        raise Invalid(job_name="names no job of this system; `hana-xsa-task jobs` lists them")

    def _connect(self) -> list[Job] | None:
        """The first request tells of three assumptions, by how far it gets."""
        jobs, trouble = None, None
        try:
            jobs = list(self._scheduler.jobs())
        except Failure as failure:
            trouble = failure
        self._is_shut_out = isinstance(trouble, TlsRejected | LoginRefused)
        if isinstance(trouble, TlsRejected):
            self._fail("tls", trouble)
            return None
        if not self._observer.verifies_tls:
            self._note(
                "tls", None, "The connection is not verified: it is plain HTTP, or insecure."
            )
        elif self._observer.replies:
            self._note("tls", True, "The certificate is trusted.")
        if trouble and (isinstance(trouble, LoginRefused) or not self._observer.admitted):
            self._fail("login", trouble)
            return None
        self._note("login", True, "The credentials are accepted.")
        if trouble:
            self._fail("jobs", trouble)
        else:
            self._note("jobs", True, "The list of jobs can be read.")
        return jobs

    def _judge_runs(self, listing: Listing) -> None:
        begun = [run for run in listing.runs if run.run_id and run.state is not State.PENDING]
        stamps = [moment for run in begun for moment in (run.started, run.ended) if moment]
        self._ahead = max([self._ahead, *(moment - self._scheduler.now() for moment in stamps)])
        if listing.incomplete:
            self._note("runs", False, "The runs of a schedule cannot be read.")
        elif odd := [run for run in begun if run.state is State.UNRECOGNISED_STATUS]:
            self._note("runs", False, "A run has a status that is not known.")
            self._causes["runs"] = f"Its status is {odd[0].status} / {odd[0].detail}."
        elif begun and not stamps:
            self._note("runs", False, "The times of the runs cannot be read.")
        else:
            self._note(
                "runs",
                bool(begun) or None,
                "Their statuses and times can be read." if begun else "There are none.",
            )

    def _judge_data(self, listing: Listing) -> None:
        try:
            for schedule in listing.recurring[:_JOBS_TRIED]:
                if self._scheduler.parameters_by_step(schedule):
                    self._note("data", True, "A recurring schedule's data can be read.")
        except ValueError:
            self._note("data", False, "A recurring schedule's data is not a JSON object.")

    def _list_jobs_with_data(self, tried: list[Listing]) -> Check:
        """Find every job that a launch must give a data source for. This is advice: it never fails.

        `tried` are those of the first few jobs that could be read. They are not read again.
        """
        reader = JobReader(self._scheduler, self._timer, _TIME_TO_LIST_A_JOB)
        listed: dict[str, Listing] = {}
        try:
            listed = reader.read(self._job_names[_JOBS_TRIED:]).listings
        except LoginRefused as refused:
            self._fail("login", refused)
        listings = [*tried, *listed.values()]
        with_data = [s.job.name for s in listings if self._scheduler.schedules_with_data(s)]
        unread = set(self._job_names) - {each.job.name for each in tried} - listed.keys()
        detail = [f"Jobs with data in a recurring schedule: {len(with_data)} of {len(listings)}."]
        causes = []
        if with_data:
            detail.append(
                "A launch of such a job exits 20 unless it names a source, such as "
                "--copy-data-from, or --data '{}' to run without."
            )
            causes.append(f"These need a source: {', '.join(sorted(with_data))}")
        if unread:
            detail.append(f"Another {len(unread)} could not be read.")
            causes.append(f"These could not be read: {', '.join(sorted(unread))}")
        if causes:
            self._causes["data_source"] = ". ".join(causes)
        result: Literal["holds", "untested"] = "untested" if unread else "holds"
        return Check(name="data_source", result=result, detail=" ".join(detail))

    def _claim(self, job: Job) -> None:
        """The claim is as long as the longest marker. While it exists, it holds launches back."""
        scheduler, timer, now = self._scheduler, self._timer, int(self._scheduler.now())
        key = scheduler.traits.launch_key("check-" + os.urandom(15).hex())
        claim = Claim(launch=key, owner=os.urandom(16).hex(), until=now + _TIMEOUT)
        attempt = Attempt(
            launch=key, number=1, sequence=1, time=now, digest=scheduler.traits.digest("")
        )
        stored, began = None, timer.now()

        def listed() -> Listing | None:
            nonlocal stored
            listing = scheduler.list_job(job.name)
            stored = next((r for r in listing.claims if r.owner == claim.owner), stored)
            ids = listing.ids | {each.id for each in listing.claims}
            return listing if stored and (stored.id in ids or stored in listing.claims) else None

        try:
            with self._trying("claim_listed"):
                try:
                    if not (stored := scheduler.add_claim(job, claim, attempt, None)):
                        raise Failure("No claim could be stored.")
                except Failure as failure:
                    if failure.may_have_taken_effect:
                        until_found(listed, _TIME_TO_FIRE, timer)  # So that it can be deleted.
                    raise
                at_once = listed()
                listing = at_once or until_found(listed, scheduler.traits.max_lag, timer)
                self._judge_claim(listing, claim, 0 if at_once else timer.now() - began)
            if stored:
                with self._trying("claim_inert"):
                    self._judge_inertia(job, stored)
        finally:
            if stored:
                self._delete(job, stored, listed)

    def _judge_claim(self, listing: Listing | None, claim: Claim, seconds: float) -> None:
        if not listing:
            self._note("claim_listed", False, "A claim that was accepted is not listed.")
        elif not any((r.owner, r.until) == (claim.owner, claim.until) for r in listing.claims):
            self._note("claim_listed", False, "A claim comes back cut or changed.")
        elif self._scheduler.traits.claims_seen_by != "everyone":
            self._note("claim_listed", True, "A claim is kept, for this user on this machine.")
        else:
            self._lag["listing_lag"] = round(seconds, 1)
            soon = f"within {span(seconds)}" if seconds else "at once"
            self._note("claim_listed", True, f"A claim is listed whole, {soon}.")

    def _judge_inertia(self, job: Job, stored: Claim) -> None:
        if self._scheduler.traits.claims_seen_by != "everyone":
            self._note("claim_inert", True, "A claim never reaches the system.")
            return
        awaited = Run(job_id=job.id, schedule_id=stored.id, state=State.PENDING)

        def stirs() -> bool:
            run = self._scheduler.poll(awaited)
            return bool(run and (run.started or run.state is State.PENDING))

        stirred = until_found(stirs, _TIME_TO_FIRE, self._timer)
        detail = (
            "It is switched on, or has fired."
            if stirred
            else f"It stayed off for {_TIME_TO_FIRE}s."
        )
        self._note("claim_inert", not stirred, detail)

    def _delete(self, job: Job, stored: Claim, listed: Callable[[], object]) -> None:
        timer = self._timer
        if timer.cancel.signal:
            timer.wind_down(3)
        with self._trying("claim_deleted"):
            self._scheduler.delete_claim(job, stored)
            gone = until_found(lambda: not listed(), _TIME_TO_FIRE, timer)
            self._note(
                "claim_deleted", bool(gone), "It is gone." if gone else "It is still listed."
            )

    def _run(self, job: Job, launch: Callable[[], Result]) -> None:
        if not job.can_run(self._scheduler.now()):
            self._note("start", None, "The job is inactive, or past its end time.")
            return
        if (result := launch()).outcome is Outcome.CANCELLED:
            raise Failure(result.status_description, may_have_taken_effect=True)
        self._causes["start"] = self._causes["result"] = result.status_description
        if result.outcome is Outcome.BUSY:
            self._note("start", None, "The job is busy.")
        elif not result.started_job:
            self._note("start", False, "The job was not started, or did not begin.")
        else:
            with self._trying("start"):
                listing = self._scheduler.fetch_runs(self._scheduler.list_job(job.name))
                self._judge_runs(listing)
                key = self._scheduler.traits.launch_key(result.launch_id or "")
                runs = listing.runs_of_latest(key)
                length = len(self._scheduler.traits.digest(""))
                whole = [run for run in runs if run.attempt and len(run.attempt.digest) == length]
                details = {0: "Its marker is cut or lost.", 1: "It made one run, with its marker."}
                self._note(
                    "start", len(whole) == 1, details.get(len(whole), "It made several runs.")
                )
            known = result.outcome in (Outcome.SUCCEEDED, Outcome.FAILED)
            self._note("result", known, f"The launch ended as {result.outcome}.")
        self._causes = {k: v for k, v in self._causes.items() if self._result(k) == "fails"}

    def _clock(self) -> None:
        if not self._observer.tells_time:
            self._note("clock", False, "The replies have no Date header.")
        elif (ahead := max(self._ahead, self._observer.stamps_ahead)) > _CLOCK_TOLERANCE:
            self._note(
                "clock", False, f"The Date header is {span(ahead)} behind the system's own times."
            )
        else:
            skew = span(abs(round(self._scheduler.now() - self._timer.clock.wall())))
            self._note(
                "clock",
                True,
                f"The replies tell the time. It is {skew} off ours, which does no harm.",
            )

    @contextmanager
    def _trying(self, name: str) -> Iterator[None]:
        try:
            with self._timer.at_most(_TIMEOUT):
                yield
        except Failure as failure:
            self._fail(name, failure)
        except Overdue as overdue:
            if overdue.cause:
                self._causes[name] = overdue.cause
            self._note(name, False, f"There was no usable reply within {_TIMEOUT}s.")

    def _fail(self, name: str, failure: Failure) -> None:
        self._causes[name] = failure.explain()
        status = f" with status {failure.status}" if failure.status else ""
        self._note(name, False, f"The request failed{status}, or its reply could not be read.")

    def _note(self, name: str, holds: bool | None, detail: str) -> None:
        """A failure stands, and so does a success against a later lack of evidence."""
        before = self._result(name)
        if before == "fails" or (before == "holds" and holds is None):
            return
        if holds is False:
            self._checks[name] = Check(
                name=name, result="fails", detail=f"{detail} {ASSUMPTIONS.get(name, '')}".rstrip()
            )
        else:
            self._checks[name] = Check(
                name=name, result="holds" if holds else "untested", detail=detail
            )

    def _result(self, name: str) -> str | None:
        return self._checks[name].result if name in self._checks else None
