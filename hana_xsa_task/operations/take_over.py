"""This module has `deactivate` and `activate` for the periodic jobs of SM36.

`deactivate` takes back a job's release, which leaves it as the template job for `run`. `activate`
releases it again from the saved file. Neither believes SAP's reply: each reads the job back.
"""

from collections.abc import Sequence

from ..model.errors import Failure, Invalid, LoginRefused, NoSuchJob, Outage
from ..model.runs import PeriodicJob
from ..model.scheduler import PeriodicJobs, Scope
from ..text import listed, ref, stamp
from .changes import Activation, Change, Deactivation, SwitchedJob, recording_errors
from .listings import JobReader
from .saved_file import Saved, SavedFile


def deactivate(
    reader: JobReader,
    jobs: PeriodicJobs,
    name: str,
    counts: Sequence[str],
    saved_file: SavedFile | None,
    dry_run: bool,
) -> Deactivation:
    """Take back the release of the periodic job of this name, once its header has been saved."""
    listing = reader.scheduler.list_job(name, Scope())
    released = jobs.released(listing)
    entry = SwitchedJob(job_name=name)
    done = Deactivation(dry_run=dry_run, jobs=[entry])
    if not (id := _chosen(name, released, counts, saved_file)):
        saved = _with_count(_saved_ids(name, saved_file), counts)
        if released and not jobs.unreleased(listing).issuperset(saved):
            raise _still_periodic(f"Job {saved[0]} has run since it was saved", name, released)
        entry.already_off += sorted(saved)
        return done
    job = jobs.read(id)
    if job.obstacle:
        raise Invalid(job_name=f"job {id} {job.obstacle}, so it cannot be taken over")
    if not job.is_released or jobs.is_due_soon(job):
        raise Invalid(job_name=f"job {id} is due within two minutes; try again after it has begun")
    if dry_run:
        done.labels[id] = _label(job, job.due)
        entry.switched_off.append(id)
        done.deactivated.append(id)
        return done
    assert saved_file
    with recording_errors(done):
        saved_file.add_periodic_job(name, job)
        done.labels[id] = f"job {id} ({job.recurrence})"
        after, failure = _change(done, jobs, job, release=False)
        if after.is_released:
            raise _not_changed(f"Job {id} is still released.", failure)
        if not after.has_begun:
            entry.switched_off.append(id)
            done.deactivated.append(id)
        released_now = jobs.released(reader.scheduler.list_job(name, Scope()))
        newly_released = sorted(set(released_now) - set(released))
        if after.has_begun or newly_released:
            raise _still_periodic(f"Job {id} started just then", name, newly_released)
    entry.in_doubt += done.in_doubt
    return done


def activate(
    reader: JobReader, jobs: PeriodicJobs, wanted: Sequence[Saved], dry_run: bool
) -> Activation:
    """Release each saved job again, for its next regular time."""
    done = Activation(dry_run=dry_run)
    saved_jobs = [(each.job_name, _saved_job(jobs, each)) for each in wanted]
    failures: list[Failure] = []  # The other jobs must be released all the same.
    with recording_errors(done):
        for index, (name, saved) in enumerate(saved_jobs):
            # If the job fired during `deactivate`, a later line of the file has its next run.
            later_lines = [each for _, each in saved_jobs[index + 1 :]]
            try:
                found = _jobs_named(reader, jobs, name, saved)
                is_still_there = any(each.id == saved.id for each in found)
                if is_still_there or not any(_is_same_job(jobs, saved, e) for e in later_lines):
                    _give_back(done, jobs, saved, found)
            except (LoginRefused, Outage) as last:  # The remaining jobs would fail alike.
                last.what = " ".join([*(each.explain() for each in failures), last.what])
                raise
            except Failure as failure:
                failures.append(failure)
        if done.missing:
            gone = Failure(
                f"These jobs are gone or have run: {listed(done.missing)}.",
                "If a later `deactivate` has taken them over, activate them from its file. "
                "Otherwise define them again in SM36: this file has their start conditions.",
            )
            failures.append(gone)
        if failures:
            raise Failure(" ".join(each.explain() for each in failures))
    return done


def _jobs_named(
    reader: JobReader, jobs: PeriodicJobs, name: str, saved: PeriodicJob
) -> list[PeriodicJob]:
    """Return the released periodic jobs of this name, and the saved one if it has yet to run."""
    try:
        listing = reader.scheduler.list_job(name, Scope())
    except NoSuchJob:
        return []
    ids = {*jobs.released(listing), *(each.id for each in listing.rows if each.id == saved.id)}
    found = list(map(jobs.read, sorted(ids)))
    for each in found:
        _require_same_system(saved, each)
    return [each for each in found if not each.has_begun]


def _is_same_job(jobs: PeriodicJobs, saved: PeriodicJob, other: PeriodicJob) -> bool:
    """Whether both have the same name, steps and times, as the runs of one periodic job have."""
    has_same_name = saved.id.rpartition("/")[0] == other.id.rpartition("/")[0]
    return has_same_name and saved.steps == other.steps and jobs.starts_alike(saved, other)


def _give_back(
    done: Activation, jobs: PeriodicJobs, saved: PeriodicJob, found: list[PeriodicJob]
) -> None:
    """Release one job, unless that or a later run of it is released already."""
    current = next((each for each in found if each.id == saved.id), None)
    released = [each for each in found if each.is_released and each.id not in done.activated]
    if current and current.is_released:
        jobs.require_as_before(saved, current)
        released = [current]
    for other in released:
        if other is current or _is_same_job(jobs, saved, other):
            done.labels[other.id] = _label(other, other.due)
            done.already_on.append(other.id)
            done.activated.append(other.id)
            return
    if not current:
        done.missing.append(saved.id)
        return
    remarks = [
        f"job {other.id} is released too, with the same steps"
        for other in released
        if other.steps == current.steps
    ]
    if skipped := jobs.skipped_start(saved):
        remarks.append(f"the run at {stamp(skipped)} is too near, and is skipped")
    done.labels[saved.id] = _label(saved, jobs.next_due(saved), *remarks)
    if not done.dry_run:
        after, failure = _change(done, jobs, saved, release=True)
        if not (after.is_released or after.has_begun):
            raise _not_changed(f"Job {saved.id} is still not released.", failure)
        jobs.require_as_before(saved, after)
        done.labels[saved.id] = _label(after, after.due, *remarks)
    done.activated.append(saved.id)


def _change(
    done: Change, jobs: PeriodicJobs, job: PeriodicJob, *, release: bool
) -> tuple[PeriodicJob, Failure | None]:
    """Release the job or take that back, and return it as it is then, with any error."""
    failure = None
    done.in_doubt.append(job.id)  # Until it has been read back, which a cancel may prevent.
    try:
        (jobs.give_back if release else jobs.take_back)(job)
    except Failure as error:
        failure = error
    after = jobs.read(job.id)
    # A request whose reply was lost may still be on its way.
    if after.is_released == release or not (failure and failure.may_have_taken_effect):
        done.in_doubt.remove(job.id)
    return after, failure


def _not_changed(what: str, failure: Failure | None) -> Failure:
    if not failure:
        return Failure(what, "Check that the user has S_BTCH_JOB with MODI and RELE.")
    advice = "Repeat the command." if failure.may_have_taken_effect else failure.advice
    return Failure(f"{what} {failure.what}", advice, *failure.details)


def _chosen(
    name: str, released: list[str], counts: Sequence[str], saved_file: SavedFile | None
) -> str | None:
    """Return the id of the job to take over, or None if an earlier command has done that."""
    if len(counts) > 1:
        raise Invalid(schedule_ids="takes one job count; repeat the command for each job")
    released = _with_count(released, counts)
    saved = _with_count(_saved_ids(name, saved_file), counts)
    if len(released) > 1:
        raise Invalid(
            job_name=f"{len(released)} periodic jobs have this name: {listed(released)}; give the "
            "job count of one after the name"
        )
    if not (released or saved):
        which = f" and the job count {counts[0]}" if counts else ""
        raise Failure(
            f"No released periodic job has the name {name}{which}. Nothing was changed.",
            "`hana-xsa-task history` lists a job's periodic jobs.",
        )
    return released[0] if released else None


def _with_count(ids: list[str], counts: Sequence[str]) -> list[str]:
    """Return the ids that have the job count which the user gave, or all if there is none."""
    wanted = {count.strip().upper() for count in counts}
    return [id for id in ids if not wanted or wanted & {id.upper(), id.rpartition("/")[2]}]


def _still_periodic(what: str, name: str, next_runs: list[str]) -> Failure:
    counts = " or ".join(id.rpartition("/")[2] for id in next_runs)
    which = f", which has the job count {counts}" if counts else ""
    return Failure(
        f"{what}, so SAP goes on running {name} periodically.",
        f"Repeat the command for its next run{which}.",
    )


def _saved_ids(name: str, saved_file: SavedFile | None) -> list[str]:
    ids = saved_file.earlier_ids if saved_file else ()
    return [id for id in ids if id.rpartition("/")[0].upper() == name.upper()]


def _saved_job(jobs: PeriodicJobs, saved: Saved) -> PeriodicJob:
    """Return the job that a line of the file describes, or raise Invalid."""
    try:
        header = {name: str(value) for name, value in saved.line["header"].items()}
        steps = list(map(str, saved.line["steps"]))
        job = jobs.saved(saved.schedule_id, saved.line["system_id"], header, steps)
    except (KeyError, ValueError, AttributeError, TypeError):
        raise Invalid(
            from_file=f"lacks a readable header of job {saved.schedule_id}; give the file that "
            "`deactivate` saved"
        ) from None
    if job.obstacle:
        raise Invalid(from_file=f"its job {job.id} {job.obstacle}; release that in SM37")
    return job


def _require_same_system(saved: PeriodicJob, found: PeriodicJob) -> None:
    """Raise Invalid for another system at the same address, or one that was vouched for wrongly."""
    was, now = (f"{job.system_id}, client {job.sap_client}" for job in (saved, found))
    if was != now:
        raise Invalid(
            from_file=f"was saved for the system {was}, but this is {now}; "
            f"{ref('same_system')} does not apply to that"
        )


def _label(job: PeriodicJob, due: float | None, *remarks: str) -> str:
    parts = [job.recurrence, f"next {stamp(due)}" if due else "", *remarks]
    return f"job {job.id} ({'; '.join(filter(None, parts))})"
