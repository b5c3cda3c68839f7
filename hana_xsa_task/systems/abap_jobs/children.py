"""This module follows the child jobs of a run, and works out the result of the whole.

A run is over when its job and all the jobs that it has spawned are over. It succeeds only if all of
them did. A child that waits for a later time or for an event is left out of that, and only named.
"""

import math
from collections.abc import Collection, Iterable, Sequence
from dataclasses import replace
from typing import NamedTuple

from ...model.runs import Run, State
from ...text import listed
from ...transport.base_client import BaseClient
from . import names
from .reader import UNDER_WAY, UNRELEASED, WAITING, JobHeader, Reader, Status, with_status
from .xbp import Answer, Xbp, call, id_of, job_key

_ENDED = ("F", "A")
_AFTER_A_JOB = "SAP_END_OF_JOB"
_SECONDS_UNTIL_A_MISSING_CHILD_IS_GONE = 60
_NO_STATUS = Status("", has_children=False)
_TIME_FOR_LATE_CHILDREN = 4
"""For this many seconds after a job has ended, a child of it may still appear."""


class ChildJobs(NamedTuple):
    """This holds the jobs that one job has spawned, in all generations."""

    descendants: dict[str, str]
    """The status letter of each, by its id. It is blank for a job that is gone."""
    unlisted: list[str]
    """The ids of the jobs that have children which SAP does not name."""
    left_waiting: set[str]
    """The ids of the descendants that wait for something that the run does not wait for."""


class ChildJobFollower:
    """Reads the status of runs together with that of their child jobs.

    A child is waited for if it is due within `start_timeout` seconds.
    """

    def __init__(self, client: BaseClient, xbp: Xbp, reader: Reader, start_timeout: float) -> None:
        self._client = client
        self._xbp = xbp
        self._reader = reader
        self._start_timeout = start_timeout
        self._waiting_children: dict[str, JobHeader] = {}
        self._seen_before_their_end: set[str] = set()
        self._quiet_since: dict[tuple[str, int], float] = {}
        self._final: set[str] = set()  # These runs cannot change, so they are not read again.
        self.known: dict[str, ChildJobs] = {}
        """The child jobs of each run that has ended and been read, by the run's id."""
        self.settles_at: dict[str, float] = {}
        """When, by our clock, each run that seems to be over will have shown all its children."""

    def current(self, runs: Sequence[Run], own_ids: Collection[str]) -> dict[str, Run]:
        """Return the runs as they are now, by id, without those that are gone.

        `own_ids` names the runs whose result the launch will report. Their children too are given
        time to show children of their own.
        """
        asked_at = self._client.timer.now()
        if not self._reader.records_children:  # The listing has told all that SAP knows of others.
            others = {run.id for run in runs if run.status in _ENDED and run.id not in own_ids}
            self.known |= {id: ChildJobs({}, [], set()) for id in others - self._final}
            self._final |= others
        final = [run for run in runs if run.id in self._final and run.status in _ENDED]
        self._seen_before_their_end |= {run.id for run in runs if run.status not in _ENDED}
        statuses = self._reader.statuses({run.id for run in runs} - {run.id for run in final})
        for run in runs:  # A failure is not forgotten if somebody deletes the job.
            if run not in final and run.id not in statuses and self._has_seen_failure(run):
                statuses[run.id] = Status(run.status or "", has_children=False)
        found = {
            run.id: self._with_status_and_times(run, statuses[run.id].letter)
            for run in runs
            if run.id in statuses
        }
        ended = {id: statuses[id] for id, run in found.items() if run.status in _ENDED}
        for id, child_jobs in self.children_of(ended).items():
            self.known[id] = child_jobs
            self._note_those_left_waiting(found[id], child_jobs)
            run = self._with_final_result(found[id], child_jobs)
            awaited = len(child_jobs.descendants) if id in own_ids else 0
            if run.state is not State.RUNNING and self._note_settling_time(run, awaited) > asked_at:
                run = replace(run, state=State.RUNNING, detail=f"{found[id].detail} just now")
            found[id] = run
            is_final = awaited == len(child_jobs.descendants) and not run.aborting
            if (
                is_final
                and not child_jobs.left_waiting
                and run.state in (State.SUCCEEDED, State.FAILED)
            ):
                self._final.add(id)
        for run in final:
            found[run.id] = self._with_final_result(
                with_status(run, run.status or ""), self.known[run.id]
            )
        return found

    def children_of(self, roots: dict[str, Status]) -> dict[str, ChildJobs]:
        """Return the child jobs of each of the jobs `roots`, by its id.

        That takes two requests for each generation, however many jobs it has.
        """
        by_root = {id: ChildJobs({}, [], set()) for id in roots}
        # Both `parents` and `generation` map a job's id to the ChildJobs of its root.
        parents = {id: by_root[id] for id, status in roots.items() if status.has_children}
        while parents:
            calls = [call("JOB_CHILDREN_GET", id, SELECTION="AL") for id in parents]
            named = self._xbp.ask(calls, lambda *answers: list(map(_child_ids, answers)))
            generation: dict[str, ChildJobs] = {}
            for (parent, child_jobs), child_ids in zip(parents.items(), named, strict=True):
                if not child_ids and not (parent in self.known and self.known[parent].descendants):
                    child_jobs.unlisted.append(parent)
                name = job_key(parent)["JOBNAME"]
                is_template_job = parent in roots and not names.is_marked(name)
                for id in child_ids:
                    # A periodic template job's successor has its name, and is a run of its own.
                    is_successor = is_template_job and job_key(id)["JOBNAME"] == name
                    if not is_successor and id not in child_jobs.descendants:
                        generation[id] = child_jobs
            statuses = self._reader.statuses(generation)
            for id, child_jobs in generation.items():
                child_jobs.descendants[id] = statuses[id].letter if id in statuses else ""
            parents = {id: generation[id] for id in statuses if statuses[id].has_children}
        for id, child_jobs in by_root.items():
            if id in self.known:
                self._add_those_seen_before(child_jobs.descendants, self.known[id].descendants)
        return by_root

    def named_as_their_parents(self, jobs: Iterable[JobHeader], user: str) -> list[JobHeader]:
        """Return the jobs that only seem to be attempts, because they have their parent's name.

        A program may name its child after its own job, and SAP cuts that name back to ours. Such a
        child was created once its parent had begun. If they cannot be told apart, none is returned.

        Two tries of one attempt can also get the same random name, and SAP may record a job's
        release as its creation. So the job that began first is never returned.
        """
        by_name: dict[str, list[JobHeader]] = {}
        for job in jobs:
            by_name.setdefault(job.name, []).append(job)
        children = []
        for namesakes in (each for each in by_name.values() if len(each) > 1):
            first_start = min(job.started or math.inf for job in namesakes)
            later = [job for job in namesakes if (job.created or 0) >= first_start]
            began_first = [job for job in namesakes if job.started == first_start]
            if all(job in later for job in began_first):  # It all happened within one second.
                parent = self._parent_among(began_first, user)
                later = [job for job in later if job is not parent] if parent else []
            children += later
        return children

    def _parent_among(self, jobs: list[JobHeader], user: str) -> JobHeader | None:
        """Return the parent among jobs that began in the same second, if it can be told."""
        if len(jobs) > 1:
            statuses = self._reader.statuses(job.id for job in jobs)
            with_children = [job for job in jobs if statuses.get(job.id, _NO_STATUS).has_children]
            jobs = with_children or [job for job in jobs if job.creator == user]
        return jobs[0] if len(jobs) == 1 else None

    def _add_those_seen_before(self, now: dict[str, str], before: dict[str, str]) -> None:
        """Add the statuses of children that SAP has shown before, and no longer names or knows."""
        unnamed = [id for id, status in before.items() if id not in now and status not in _ENDED]
        statuses = self._reader.statuses(unnamed)
        now |= {id: statuses[id].letter if id in statuses else "" for id in unnamed}
        now |= {id: status for id, status in before.items() if status in _ENDED and not now.get(id)}

    def _has_seen_failure(self, run: Run) -> bool:
        child_jobs = self.known.get(run.id)
        return bool(child_jobs and "A" in (run.status, *child_jobs.descendants.values()))

    def _note_those_left_waiting(self, run: Run, child_jobs: ChildJobs) -> None:
        """Fill `left_waiting`. A child whose start condition is not known is waited for."""
        status_by_job = {run.id: run.status or ""} | child_jobs.descendants
        waiting = [id for id, status in child_jobs.descendants.items() if status in WAITING]
        self._waiting_children |= self._reader.headers_of(
            set(waiting) - self._waiting_children.keys()
        )

        def is_waited_for(id: str, visited: frozenset[str] = frozenset()) -> bool:
            child = self._waiting_children.get(id)
            if not child or id not in waiting:
                return True
            if child.event == _AFTER_A_JOB and child.event_parameter:
                others = [each for each in status_by_job if each != id and each not in visited]
                before = next((each for each in others if _follows(child, each)), None)
                # It may wait for that job's success, and so for ever if it was cancelled.
                return bool(
                    before
                    and status_by_job[before] != "A"
                    and is_waited_for(before, visited | {id})
                )
            if child.event:
                return child.event == _AFTER_A_JOB
            return (child.due or 0) <= max(child.created or 0, run.ended or 0) + self._start_timeout

        child_jobs.left_waiting.update(id for id in waiting if not is_waited_for(id))

    def _with_final_result(self, run: Run, child_jobs: ChildJobs) -> Run:
        """Return the run with its result. Children that have long been gone will not come back."""
        run = _with_result(run, child_jobs)
        is_gone = "" in child_jobs.descendants.values()
        if (
            run.state is State.UNRECOGNISED_STATUS
            and is_gone
            and self._age_of_end(run) > _SECONDS_UNTIL_A_MISSING_CHILD_IS_GONE
        ):
            return replace(run, state=State.RESULT_UNKNOWN)
        return run

    def _age_of_end(self, run: Run) -> float:
        """Return the seconds since the run ended, or fewer if SAP's time is not known.

        The Date header may come from a Web Dispatcher, whose clock is not that of the jobs.
        """
        timer, offset = self._client.timer, self._reader.clock_offset
        if offset is None:
            now = min(self._client.server_time(), timer.clock.wall())
        else:
            now = timer.now() + offset
        return max(now - (run.ended or now), 0)

    def _note_settling_time(self, run: Run, descendants: int) -> float:
        """Record and return the time, by our clock, from which no further child is expected.

        A child may appear a moment after its parent has ended. Only the end of the run's own job is
        known, so with `descendants` the wait begins when that many were first seen to have ended. A
        cancel has no time for this wait, and leaves it to the re-run.
        """
        if run.aborting or not self._reader.records_children:
            return -math.inf
        now = self._client.timer.now()
        may_have_just_ended = (
            run.id in self._seen_before_their_end and not self._reader.clock_offset
        )
        ended = now if descendants or may_have_just_ended else now - self._age_of_end(run)
        since = self._quiet_since.setdefault((run.id, descendants), ended)
        self.settles_at[run.id] = since + _TIME_FOR_LATE_CHILDREN
        return self.settles_at[run.id]

    def _with_status_and_times(self, run: Run, status: str) -> Run:
        """Return the run with this status and, if its result depends on them, its times."""
        run = with_status(run, status)
        needs_end = status in _ENDED and self._reader.records_children and not run.ended
        if needs_end or status == "X":
            return self._reader.definition_of(run.id).header.add_times_to(run)
        return run


def _follows(child: JobHeader, id: str) -> bool:
    """Whether the event that a child waits for is the end of the job with this id."""
    return all(part in child.event_parameter for part in job_key(id).values())


def _child_ids(answer: Answer) -> list[str]:
    """Return the ids in an answer of JOB_CHILDREN_GET, or none if it was refused."""
    return [] if answer.refusal else list(map(id_of, answer["JOB_CHILDREN"]))


def _with_result(run: Run, child_jobs: ChildJobs) -> Run:
    """Return a run whose own job has ended, in the state that it and its children add up to."""
    statuses = child_jobs.descendants
    statuses = {id: status for id, status in statuses.items() if id not in child_jobs.left_waiting}
    remarks = []
    if left_waiting := sorted(child_jobs.left_waiting):
        remarks.append(f"These child jobs wait to start later: {listed(left_waiting, most=3)}.")
    live = [id for id, status in statuses.items() if status in UNDER_WAY]
    if live and run.aborting:
        remarks.append(f"These child jobs have not ended: {listed(live, most=3)}.")
    run = replace(run, remarks=tuple(remarks))
    if live:
        children = "1 child job has" if len(live) == 1 else f"{len(live)} child jobs have"
        return replace(run, state=State.RUNNING, detail=f"{run.detail}, but {children} not ended")
    if child_jobs.unlisted:
        parent = child_jobs.unlisted[0]
        reason = f"Job {run.id} has ended, but SAP does not name the child jobs of {parent}"
        return replace(run, state=State.UNRECOGNISED_STATUS, reason=reason)
    failed = [id for id, status in statuses.items() if status == "A"]
    if run.status == "A":
        return replace(run, state=State.FAILED, has_failed_child=bool(failed))
    if failed:
        detail = f"{run.detail}, but its child job {failed[0]} was cancelled"
        return replace(run, state=State.FAILED, detail=detail, has_failed_child=True)
    if run.aborting and (held := [id for id, status in statuses.items() if status == UNRELEASED]):
        detail = f"{run.detail}, but its child job {held[0]} was held back"
        return replace(run, state=State.FAILED, detail=detail, has_failed_child=True)
    words = {UNRELEASED: "has not been released", "": "is gone"}
    doubts = [
        f"its child job {id} {words.get(status, f'has the status {status}')}"
        for id, status in statuses.items()
        if status != "F"
    ]
    if doubts:
        return replace(
            run, state=State.UNRECOGNISED_STATUS, reason=f"Job {run.id} finished, but {doubts[0]}"
        )
    return replace(run, state=State.SUCCEEDED)
