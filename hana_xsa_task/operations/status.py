"""`status`: for each job its latest result, what is running, and whether somebody must act."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, field, replace
from difflib import get_close_matches
from itertools import pairwise
from statistics import median
from typing import NamedTuple

from ..launch.decide import in_the_way_for, is_live
from ..launch.messages import command
from ..model.errors import Failure, Invalid, NoSuchJob
from ..model.runs import Run, Snapshot, State
from ..model.scheduler import FindsUnlistedJobs, SwitchesSchedules
from ..output.diagnostics import Log
from ..output.text import ref, span
from ..settings.fields import Fields
from .listings import RunEntry, entry_of
from .reading import JobReader
from .unresolved import Unresolved, end_of, ended_runs, has_expired, overlap_keys, unresolved

_DAY = 86400
# A run is slow once it has taken twice its usual time, and a minute more than that time.
_SLOW_FACTOR, _SLOW_MARGIN = 2, 60
# A job is regular if this tool has started it on so many of the last so many days.
_REGULAR_DAYS, _DAYS_OF_HISTORY = 10, 30
_LIKE_A_TYPO = 0.8


@dataclass(frozen=True, kw_only=True)
class LiveRun:
    """`seconds` is how long it has been running or, if it is pending, due."""

    schedule_id: str
    run_id: str | None
    launch_id: str | None
    state: str
    seconds: float


@dataclass(frozen=True, kw_only=True)
class Summary:
    """Sums up the runs of a job, or those with one overlap key."""

    attention: list[str]
    unresolved: list[RunEntry] = field(default_factory=list)
    """The runs that have ended and need attention, newest first."""
    latest: RunEntry | None = None
    """The last run that has ended, `latest_age` seconds ago."""
    latest_age: float | None = None
    running: list[LiveRun] = field(default_factory=list)
    usual_duration: float | None = None
    waiting: int = 0
    """How many launches are in the queue."""


@dataclass(frozen=True, kw_only=True)
class JobStatus(Summary):
    job_name: str
    keys: dict[str, Summary] = field(default_factory=dict)
    """If overlap keys are in use, by the digest of each. Runs without one are under ""."""
    error: str | None = None
    advice: str | None = None
    command: str | None = None
    """What to type next if the job needs attention. It only reads."""


class Query(NamedTuple):
    """What `status` is asked. Without `names` it takes every job. Durations are seconds."""

    names: Sequence[str]
    ignore: Sequence[str]
    since: float
    expect: float | None
    cut_over: Collection[str] | None
    """The jobs whose recurring schedules must be off, if the file of a cut-over says so."""


def status(reader: JobReader, query: Query, fields: Fields, log: Log) -> list[JobStatus]:
    """Return the status of each job. Those that need attention come first."""
    scheduler = reader.scheduler
    known = [job.name for job in scheduler.jobs()]  # It also shows that the system answers.
    known += _without(query.cut_over or (), known)
    listed = reader.read(_without(query.names or known, query.ignore))
    masked: dict[str, Snapshot] = {}
    if not query.names and isinstance(scheduler, FindsUnlistedJobs):
        found = scheduler.unlisted_jobs(query.since, besides=[*known, *query.ignore])
        masked = {snapshot.job.name: snapshot for snapshot in found}
    _check_ignored(query.ignore, [*known, *masked], reader, log)
    masked = {mask: masked[mask] for mask in _without(masked, query.ignore)}
    read = reader.with_runs(listed.snapshots | masked, max(query.since, query.expect or 0))
    check = _Check(reader, query, fields, log, masked.keys())
    jobs = list(scheduler.each(check.status_of, read.snapshots.values()))
    jobs += [check.unreadable(name, why) for name, why in (listed.errors | read.errors).items()]
    return sorted(jobs, key=lambda job: (not job.attention, job.job_name))


def _without(names: Collection[str], unwanted: Collection[str]) -> list[str]:
    folded = {name.casefold() for name in unwanted}
    return [name for name in names if name.casefold() not in folded]


def _check_ignored(ignore: Sequence[str], known: list[str], reader: JobReader, log: Log) -> None:
    """Refuse a name that looks like a typo. Any other only warns: a retired job may be deleted."""
    others = {name.casefold(): name for name in _without(known, ignore)}
    for name in _without(ignore, known):
        try:
            if not isinstance(reader.read([name]).errors.get(name), NoSuchJob):
                continue
        except Invalid:  # It cannot be a job's name here. It may be a mask with no recent runs.
            pass
        for near in get_close_matches(name.casefold(), others, 1, _LIKE_A_TYPO):
            raise Invalid(ignore=f"there is no job named {name}; the nearest is {others[near]}")
        log.warn(f"{ref('ignore')} {name} has no effect: no job of that name was found.")


class _Check(NamedTuple):
    """Works out the status of each job. The jobs in `masks` are known only by their SM37 masks."""

    reader: JobReader
    query: Query
    fields: Fields
    log: Log
    masks: Collection[str]

    def status_of(self, snapshot: Snapshot) -> JobStatus:
        name, problems = snapshot.job.name, unresolved(snapshot, self.query.since, self.reader)
        keys = self._by_key(snapshot, problems)
        advice = {"overdue": self._overdue(snapshot), "cron_on": self._cron_on(snapshot)}
        reasons = [reason for each in keys.values() for reason in each.attention]
        reasons += ["unreadable"] * snapshot.incomplete
        reasons += [reason for reason, sentence in advice.items() if sentence]
        whole = replace(self._summary(snapshot, problems), attention=list(dict.fromkeys(reasons)))
        return JobStatus(
            **vars(whole),
            job_name=name,
            keys={key or "": each for key, each in keys.items()} if any(keys) else {},
            advice=" ".join(filter(None, [*advice.values(), self._mask_advice(name)])) or None,
            command=self._next_command(name, problems) if reasons else None,
        )

    def unreadable(self, name: str, failure: Failure) -> JobStatus:
        is_missing = isinstance(failure, NoSuchJob)
        return JobStatus(
            job_name=name,
            attention=["unreadable"],
            error=failure.explain(),
            advice=self._mask_advice(name),
            command=self._command("jobs", "--schedules")
            if is_missing
            else self._next_command(name, []),
        )

    def _by_key(self, snapshot: Snapshot, problems: list[Unresolved]) -> dict[str | None, Summary]:
        key_of = overlap_keys(snapshot)
        runs: dict[str | None, list[Run]] = {}
        for run in (run for run in snapshot.runs if run.state is not State.UNREAD):
            runs.setdefault(key_of[run.id], []).append(run)
        summaries = {}
        for key in runs:
            places = tuple(place for place in snapshot.places if place.key == key)
            part = replace(snapshot, runs=tuple(runs[key]), places=places)
            summaries[key] = self._summary(part, [p for p in problems if key_of[p.run.id] == key])
        return summaries

    def _summary(self, snapshot: Snapshot, problems: list[Unresolved]) -> Summary:
        now, secrets = snapshot.now, self.log.secrets
        live = [run for run in snapshot.runs if is_live(run, now)]
        alike = tuple(run for run in snapshot.runs if not live or run.key == live[0].key)
        durations = replace(snapshot, runs=alike).durations(None)
        usual = median(durations) if durations else None
        latest = next(reversed(ended_runs(snapshot)), None)
        reasons = [problem.reason for problem in problems]
        reasons += [_trouble_with(run, now, usual, self.fields) for run in live]
        return Summary(
            attention=list(dict.fromkeys(filter(None, reasons))),
            unresolved=[entry_of(problem.run, secrets) for problem in reversed(problems)],
            latest=entry_of(latest, secrets) if latest else None,
            latest_age=max(now - end_of(latest), 0) if latest and end_of(latest) else None,
            running=[
                LiveRun(
                    schedule_id=run.schedule_id,
                    run_id=run.run_id,
                    launch_id=run.attempt.launch if run.attempt else None,
                    state=run.state.name.lower(),
                    seconds=max(round(in_the_way_for(run, now)), 0),
                )
                for run in live
            ],
            usual_duration=usual,
            waiting=len({place.launch for place in snapshot.places if place.until >= now}),
        )

    def _overdue(self, snapshot: Snapshot) -> str | None:
        """Return why the job is overdue, if it is. What the user expects overrules its history."""
        now, expect = snapshot.now, self.query.expect
        if expect is not None:
            recent = (run for run in snapshot.runs if end_of(run) >= now - expect)
            if any(self._counts_as_success(run, now) for run in recent):
                return None
            return f"It shows no success in the last {span(expect)}. Check what should start it."
        times = (run.order[0] for _, run in snapshot.attempts)
        starts = sorted(time for time in times if time >= now - _DAYS_OF_HISTORY * _DAY)
        if len({time // _DAY for time in starts}) < _REGULAR_DAYS or _will_fire(snapshot):
            return None
        longest_gap = max(later - earlier for earlier, later in pairwise(starts))
        if (idle := now - starts[-1]) <= max(_DAY, 2 * longest_gap):
            return None
        return (
            f"It was last started {span(idle)} ago, and before that at least every "
            f"{span(longest_gap)}. Check the task that should start it. If the job is retired, "
            f"leave it out with {ref('ignore')}."
        )

    def _counts_as_success(self, run: Run, now: float) -> bool:
        """A start whose log has expired counts, or a monthly job would be overdue half the time."""
        if run.attempt and run.state is State.UNKNOWN:
            return has_expired(run, now, self.reader.scheduler)
        return run.state is State.SUCCEEDED

    def _cron_on(self, snapshot: Snapshot) -> str | None:
        """Return what to do about a recurring schedule that is on and should not be."""
        if not _will_fire(snapshot):
            return None
        if self.query.cut_over is not None:
            # The job counts and not its schedules' ids, since a deployment replaces those.
            if _without([snapshot.job.name], self.query.cut_over):
                return None
            return "The cut-over switched its recurring schedules off, but one is on now."
        if not snapshot.attempts:
            return None
        advice = "This tool launches it, and a recurring schedule will run it too."
        if isinstance(self.reader.scheduler, SwitchesSchedules):
            advice += f" After a roll-back, give the cut-over's file as {ref('from_file')}."
        return advice

    def _mask_advice(self, name: str) -> str | None:
        if name not in self.masks:
            return None
        return (
            "This is the SM37 mask of a job that has no template job, so it is listed only while "
            f"it has a run within {ref('since')}. Give `status` the job's full name."
        )

    def _next_command(self, name: str, problems: list[Unresolved]) -> str:
        if name in self.masks:
            return self._command("status", "FULL_JOB_NAME")
        if problems:
            return self._command("watch", name, "--schedule-id", problems[-1].run.id)
        return self._command("history", name)

    def _command(self, name: str, first: str, *more: str) -> str:
        """Return a command to paste. Its `first` argument takes the place of the job's name."""
        return command(self.fields.model_copy(update={"job_name": first}), name, *more)


def _will_fire(snapshot: Snapshot) -> bool:
    return snapshot.job.can_run(snapshot.now) and any(each.will_fire for each in snapshot.recurring)


def _trouble_with(run: Run, now: float, usual: float | None, limits: Fields) -> str:
    seconds = in_the_way_for(run, now)
    if run.state is State.PENDING:
        return "stuck" if seconds > limits.start_timeout else ""
    if run.state is State.UNREADABLE:
        return "unreadable"
    slow = usual is not None and seconds > max(usual * _SLOW_FACTOR, usual + _SLOW_MARGIN)
    if seconds > limits.stale_after or (seconds > limits.queue_timeout and (slow or not usual)):
        return "stuck"
    return "slow" if slow else ""
