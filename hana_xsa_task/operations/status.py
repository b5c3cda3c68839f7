"""`status`: for each job its latest result, what is running, and whether somebody must act."""

from dataclasses import dataclass, field, replace
from statistics import median

from ..launch.decide import in_the_way_for, is_live
from ..model.runs import Run, Snapshot, State
from ..output.redaction import Secrets
from ..settings.fields import Fields
from .listings import RunEntry, entry_of
from .reading import JobReader

_RUNS_READ = 5
# A run is slow once it has taken twice its usual time, and a minute more than that time.
_SLOW_FACTOR, _SLOW_MARGIN = 2, 60


@dataclass(frozen=True, kw_only=True)
class LiveRun:
    """`seconds` is how long it has been running or, if it is pending, due."""

    schedule_id: str
    run_id: str | None
    launch_id: str | None
    state: str
    seconds: float


@dataclass(frozen=True, kw_only=True)
class Standing:
    """How a job stands, or its runs with one overlap key."""

    attention: list[str]
    latest: RunEntry | None = None
    """The last run that has ended, `latest_age` seconds ago."""
    latest_age: float | None = None
    running: list[LiveRun] = field(default_factory=list)
    usual_duration: float | None = None
    waiting: int = 0
    """How many launches are in the queue."""


@dataclass(frozen=True, kw_only=True)
class JobStatus(Standing):
    job_name: str
    keys: dict[str, Standing] = field(default_factory=dict)
    """If overlap keys are in use, by the digest of each. Runs without one are under ""."""
    error: str | None = None


def status(
    reader: JobReader, names: list[str], since: float, limits: Fields, secrets: Secrets
) -> list[JobStatus]:
    """Those that need attention come first."""
    known = [job.name for job in reader.scheduler.jobs()]  # It also shows that the system answers.
    read = reader.read(names or known, runs=_RUNS_READ)
    found = [_judged(snapshot, since, limits, secrets) for snapshot in read.snapshots.values()]
    found += [
        JobStatus(job_name=name, attention=["unreadable"], error=error)
        for name, error in read.errors.items()
    ]
    return sorted(found, key=lambda job: (not job.attention, job.job_name))


def _judged(snapshot: Snapshot, since: float, limits: Fields, secrets: Secrets) -> JobStatus:
    """The success of one overlap key does not make up for the failure of another."""
    by_key: dict[str | None, list[Run]] = {}
    last_attempts = {attempt.launch: run for attempt, run in snapshot.attempts}
    for run in (run for run in snapshot.runs if run.state is not State.UNREAD):
        latest = last_attempts.get(run.attempt.launch, run) if run.attempt else run
        by_key.setdefault(latest.key, []).append(run)  # A re-run may have changed the key.
    keys = {}
    for key, runs in by_key.items():
        places = tuple(place for place in snapshot.places if place.key == key)
        part = replace(snapshot, runs=tuple(runs), places=places)
        keys[key] = _standing(part, since, limits, secrets)
    reasons = [reason for each in keys.values() for reason in each.attention]
    reasons += ["unreadable"] * snapshot.incomplete
    if snapshot.attempts and snapshot.job.active and any(s.will_fire for s in snapshot.recurring):
        reasons.append("cron_on")
    whole = _standing(snapshot, since, limits, secrets)
    return JobStatus(
        **vars(replace(whole, attention=list(dict.fromkeys(reasons)))),
        job_name=snapshot.job.name,
        keys={key or "": each for key, each in keys.items()} if any(keys) else {},
    )


def _standing(snapshot: Snapshot, since: float, limits: Fields, secrets: Secrets) -> Standing:
    now = snapshot.now
    live = [run for run in snapshot.runs if is_live(run, now)]
    alike = tuple(run for run in snapshot.runs if not live or run.key == live[0].key)
    durations = replace(snapshot, runs=alike).durations(None)
    usual = median(durations) if durations else None
    over = [run for run in snapshot.runs if run.state is not State.UNREAD and run not in live]
    over = sorted((run for run in over if run.state is not State.PENDING), key=_ended)
    reasons = [
        *_unresolved([run for run in over if _ended(run)[0] >= now - since], snapshot),
        *(_trouble_with(run, now, usual, limits) for run in live),
    ]
    return Standing(
        attention=list(dict.fromkeys(filter(None, reasons))),
        latest=entry_of(over[-1], secrets) if over else None,
        latest_age=max(now - _ended(over[-1])[0], 0) if over and _ended(over[-1])[0] else None,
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


def _ended(run: Run) -> tuple[float, int]:
    began, sequence = run.order
    return run.ended or began, sequence


def _unresolved(runs: list[Run], snapshot: Snapshot) -> list[str]:
    """What has gone wrong since the last success."""
    reasons: list[str] = []
    for run in runs:
        twins = [
            each for each in snapshot.runs_of(run.attempt) if each.state is not State.WITHDRAWN
        ]
        if run.state is State.UNKNOWN or len(twins) > 1:
            reasons.append("unknown")
        elif run.state is State.SUCCEEDED:
            reasons.clear()
        elif run.state in (State.FAILED, State.UNREADABLE):
            reasons.append(run.state.name.lower())
        elif run.state is State.WITHDRAWN and not twins:  # The job was wanted, and did not run.
            reasons.append("failed")
    return reasons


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
