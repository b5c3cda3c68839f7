"""`deactivate`, `activate` and `prune`. Each reports what it did, also when it stops halfway."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field

from ..launch.recurring import Switches
from ..model.errors import Failure, Invalid
from ..model.runs import Listing, Schedule
from ..model.scheduler import Prunes, SwitchesSchedules
from ..settings.values import check_name
from ..text import ref
from ..timing.timer import Interrupted
from .listings import JobReader
from .saved_file import Record, Saved

_NO_SCHEDULES = "this command does not apply to it: it has no schedules to change"


@dataclass(kw_only=True)
class Change:
    """What a command changed. `error` is why it stopped halfway, if it did.

    `in_doubt` has the ids of the schedules that it may or may not have switched.
    """

    dry_run: bool
    error: str | None = None
    in_doubt: list[str] = field(default_factory=list)


@dataclass(kw_only=True)
class SwitchedJob:
    job_name: str
    switched_off: list[str] = field(default_factory=list)
    already_off: list[str] = field(default_factory=list)
    in_doubt: list[str] = field(default_factory=list)


@dataclass(kw_only=True)
class Deactivation(Change):
    deactivated: list[str] = field(default_factory=list)
    jobs: list[SwitchedJob] = field(default_factory=list)


@dataclass(kw_only=True)
class Activation(Change):
    """`activated` is what is on now, `already_on` included. `missing` is what no longer exists."""

    activated: list[str] = field(default_factory=list)
    already_on: list[str] = field(default_factory=list)
    missing: list[str] = field(default_factory=list)


@dataclass(kw_only=True)
class Pruning(Change):
    deleted: list[str] = field(default_factory=list)
    kept: int = 0


def deactivate(
    reader: JobReader, name: str | None, ids: Sequence[str], record: Record | None, dry_run: bool
) -> Deactivation:
    """Without a `name` it takes every job, and without `ids` every recurring schedule."""
    if not isinstance(scheduler := reader.scheduler, SwitchesSchedules):
        raise Invalid(system=_NO_SCHEDULES)
    read = reader.one_or_all(name)
    plan = [(s.job, _named(s, ids) if ids else s.recurring) for s in read.listings.values()]
    done = Deactivation(dry_run=dry_run)
    todo = []
    for job, schedules in (each for each in plan if each[1]):
        done.jobs.append(entry := SwitchedJob(job_name=job.name))
        entry.already_off += [each.id for each in schedules if not each.active]
        todo += [(entry, each) for each in schedules if each.active]

    switches = Switches(scheduler)

    def switch_off(item: tuple[SwitchedJob, Schedule]) -> None:
        entry, schedule = item
        if record:
            record.add(entry.job_name, schedule)
        reader.timer.check()
        _switch(switches, schedule, active=False)

    with _recording_errors(done):
        if not dry_run:
            list(scheduler.in_parallel(switch_off, todo))
        read.require_all()
    for entry, schedule in todo:
        if dry_run or schedule.id in switches.confirmed:
            entry.switched_off.append(schedule.id)
            done.deactivated.append(schedule.id)
        elif schedule.id in switches.in_doubt:
            entry.in_doubt.append(schedule.id)
            done.in_doubt.append(schedule.id)
    _name_those_in_doubt(done, "off")
    return done


def activate(
    reader: JobReader, wanted: Sequence[Saved], *, strict: bool, run_overdue: bool, dry_run: bool
) -> Activation:
    """With `strict`, an id that does not exist stops everything; otherwise it is reported."""
    if not isinstance(scheduler := reader.scheduler, SwitchesSchedules):
        raise Invalid(system=_NO_SCHEDULES)
    done, schedules, overdue = Activation(dry_run=dry_run), [], []
    by_job: dict[str, dict[str, float | None]] = {}
    for saved in wanted:
        by_job.setdefault(saved.job_name, {})[saved.schedule_id.lower()] = saved.due
    for name in () if strict else sorted(by_job.keys() - {job.name for job in scheduler.jobs()}):
        done.missing += by_job.pop(name)
    read = reader.one_or_all(wanted[0].job_name) if strict else reader.read(by_job)
    for name, listing in read.listings.items():
        due, existing = by_job[name], {id.lower() for id in listing.ids}
        done.missing += [] if strict else [id for id in due if id not in existing]
        for schedule in _named(listing, [id for id in due if strict or id in existing]):
            schedules.append(schedule)
            if not schedule.active and scheduler.is_overdue(schedule, due[schedule.id.lower()]):
                overdue.append(f"{schedule.id} ({name}, {schedule.recurrence})")
    if overdue and not run_overdue:
        raise Invalid(
            run_overdue="is needed, because an interval schedule that is or may be overdue runs "
            f"its job as soon as it is switched on: {', '.join(overdue)}"
        )

    switches = Switches(scheduler)

    def switch_on(schedule: Schedule) -> None:
        reader.timer.check()
        _switch(switches, schedule, active=True)

    with _recording_errors(done):
        if not dry_run:
            list(scheduler.in_parallel(switch_on, [each for each in schedules if not each.active]))
        read.require_all()
        if done.missing:
            raise Failure(
                f"These schedules no longer exist: {', '.join(done.missing)}.",
                "A deployment replaces a job's schedules: see `hana-xsa-task jobs --schedules`.",
            )
    done.already_on = [each.id for each in schedules if each.active]
    done.activated = [s.id for s in schedules if dry_run or s.active or s.id in switches.confirmed]
    done.in_doubt = [each.id for each in schedules if each.id in switches.in_doubt]
    _name_those_in_doubt(done, "on")
    return done


def prune(
    reader: JobReader,
    name: str | None,
    older_than: float,
    dry_run: bool,
    on_progress: Callable[[int, int], object],
) -> Pruning:
    if not isinstance(scheduler := reader.scheduler, Prunes):
        raise Invalid(system=_NO_SCHEDULES)
    read = reader.one_or_all(name)
    old = [each for s in read.listings.values() for each in scheduler.leftovers(s, older_than)]
    done, kept, total = Pruning(dry_run=dry_run), [], sum(map(len, old))

    def delete(leftovers: list[Schedule]) -> None:
        for position, leftover in enumerate(leftovers):
            if not scheduler.is_prunable(leftover, older_than):
                # Without its later attempts, a re-run would take this one for the latest.
                kept.extend(leftovers[position:])
                return
            if not dry_run:
                scheduler.delete(leftover)
            done.deleted.append(leftover.id)

    with _recording_errors(done):
        for _ in scheduler.in_parallel(delete, old):
            on_progress(len(kept) + len(done.deleted), total)
        read.require_all()
    done.kept = len(kept)
    return done


def _switch(switches: Switches, schedule: Schedule, *, active: bool) -> None:
    try:
        switches.switch(schedule, active=active)
    except Failure as failure:
        state = "may or may not have been" if failure.may_have_taken_effect else "was not"
        raise Failure(
            f"Schedule {schedule.id} {state} switched: {failure.what}", failure.advice
        ) from None


def _name_those_in_doubt(change: Change, state: str) -> None:
    if change.in_doubt:
        ids = ", ".join(change.in_doubt)
        change.error = f"{change.error} These may or may not have been switched {state}: {ids}."


@contextmanager
def _recording_errors(change: Change) -> Iterator[None]:
    try:
        yield
    except Failure as failure:
        change.error = failure.explain()
    except Interrupted:
        change.error = "Interrupted. It is safe to repeat the command."


def _named(listing: Listing, ids: Sequence[str]) -> list[Schedule]:
    """The recurring schedules with these ids, if all of them are that."""
    known = {schedule.id.lower(): schedule for schedule in listing.recurring}
    others = {id.lower() for id in listing.ids | {each.id for each in listing.claims}}
    try:
        wanted = dict.fromkeys(check_name(id.strip()).lower() for id in ids)
    except ValueError as error:
        raise Invalid(schedule_ids=str(error)) from None
    for id in wanted:
        if id in others and id not in known:
            raise Invalid(schedule_ids=f"{id} is a one-time schedule, which is not for switching")
        if id not in known:
            raise Failure(
                f"Job {listing.job.name} has no schedule {id}. Nothing was changed.",
                "`hana-xsa-task history` lists its recurring schedules.",
            )
    return [known[id] for id in wanted]


def one_job_or_all(job_name: str | None, all_jobs: bool) -> str | None:
    """A name that is missing by mistake must never mean every job."""
    if bool(job_name) == all_jobs:
        cause = "excludes" if all_jobs else "is required, unless you give"
        raise Invalid(job_name=f"{cause} {ref('all')}")
    return job_name
