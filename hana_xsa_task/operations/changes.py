"""`activate` and `prune`. Each reports what it did, also when it stops halfway."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field

from ..model.errors import Failure, Invalid
from ..model.runs import Schedule, Snapshot
from ..model.scheduler import Prunes, Scheduler, SwitchesSchedules
from ..timing.timer import Interrupted

_NO_SCHEDULES = "this command does not apply to it: it has no schedules to change"


@dataclass(kw_only=True)
class Change:
    """`error` is why it stopped halfway, if it did."""

    dry_run: bool
    error: str | None = None


@dataclass(kw_only=True)
class Activation(Change):
    activated: list[str] = field(default_factory=list)
    already_on: list[str] = field(default_factory=list)


@dataclass(kw_only=True)
class Pruning(Change):
    deleted: list[str] = field(default_factory=list)
    kept: int = 0


def activate(scheduler: Scheduler, job_name: str, ids: Sequence[str], dry_run: bool) -> Activation:
    if not ids:
        raise Invalid(schedule_ids="is required; `hana-xsa-task history` lists a job's schedules")
    if not isinstance(scheduler, SwitchesSchedules):
        raise Invalid(system=_NO_SCHEDULES)
    schedules, done = _recurring(scheduler.snapshot(job_name), ids), Activation(dry_run=dry_run)
    with _recording_errors(done):
        for schedule in schedules:
            if schedule.active:
                done.already_on.append(schedule.id)
            elif not dry_run:
                scheduler.switch(schedule, active=True)
            done.activated.append(schedule.id)
    return done


def prune(
    scheduler: Scheduler,
    job_name: str,
    older_than: float,
    dry_run: bool,
    on_progress: Callable[[int, int], object],
) -> Pruning:
    if not isinstance(scheduler, Prunes):
        raise Invalid(system=_NO_SCHEDULES)
    old = scheduler.leftovers(scheduler.snapshot(job_name), older_than)
    done = Pruning(dry_run=dry_run)
    with _recording_errors(done):
        for count, leftover in enumerate(old):
            on_progress(count, len(old))
            if not scheduler.is_prunable(leftover, older_than):
                done.kept += 1
                continue
            if not dry_run:
                scheduler.delete(leftover)
            done.deleted.append(leftover.id)
    return done


@contextmanager
def _recording_errors(change: Change) -> Iterator[None]:
    try:
        yield
    except Failure as failure:
        change.error = failure.explain()
    except Interrupted:
        change.error = "Interrupted. It is safe to repeat the command."


def _recurring(snapshot: Snapshot, ids: Sequence[str]) -> list[Schedule]:
    """The recurring schedules with these ids, if all of them are that."""
    known = {schedule.id.lower(): schedule for schedule in snapshot.recurring}
    others = {id.lower() for id in snapshot.ids | {each.id for each in snapshot.reservations}}
    wanted = dict.fromkeys(id.strip().lower() for id in ids)
    for id in wanted:
        if id in others and id not in known:
            raise Invalid(schedule_ids=f"{id} is a one-time schedule, and would run the job")
        if id not in known:
            raise Failure(
                f"Job {snapshot.job.name} has no schedule {id}. Nothing was changed.",
                "`hana-xsa-task history` lists its recurring schedules.",
            )
    return [known[id] for id in wanted]
