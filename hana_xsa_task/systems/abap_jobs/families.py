"""A run is over when the job and all that it has spawned are, and succeeds only if all did."""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

from ...model.runs import Run, State
from ...transport.client import Client
from .heads import UNRELEASED, WAITING, with_status
from .reader import Reader, Status
from .xbp import Answer, Xbp, call, id_of, key

_ENDED = ("F", "A")
_UNDER_WAY = (*WAITING, "Y", "R")
_TIME_FOR_LATE_CHILDREN = 4


class Family(NamedTuple):
    descendants: dict[str, str]
    """The status of each, which is blank if it is gone."""
    unlisted: list[str]
    """The jobs that have children which SAP does not name."""


class Families:
    def __init__(self, client: Client, xbp: Xbp, reader: Reader) -> None:
        self._client = client
        self._xbp = xbp
        self._reader = reader
        self._ended_at: dict[str, float] = {}
        self._over: set[str] = set()  # Nothing more can happen to these, so they are read once.
        self.known: dict[str, Family] = {}
        """By the id of each run that has been read."""

    def current(self, runs: Sequence[Run]) -> dict[str, Run]:
        """The runs as they are now, by id, without those that are gone."""
        asked = self._client.timer.now()
        over = [run for run in runs if run.id in self._over and run.status in _ENDED]
        statuses = self._reader.statuses({run.id for run in runs} - {run.id for run in over})
        found = {r.id: self._with(r, statuses[r.id].letter) for r in runs if r.id in statuses}
        ended = {id: statuses[id] for id, run in found.items() if run.status in _ENDED}
        for id, family in self.of(ended).items():
            self.known[id], run = family, _judged(found[id], family)
            if run.state is not State.RUNNING and self.settles_at(run) > asked:
                run = replace(run, state=State.RUNNING, detail=f"{found[id].detail} just now")
            found[id] = run
            if run.state in (State.SUCCEEDED, State.FAILED) and not run.aborting:
                self._over.add(id)
        return found | {
            r.id: _judged(with_status(r, r.status or ""), self.known[r.id]) for r in over
        }

    def settles_at(self, run: Run) -> float:
        """When, by our clock, a job that has ended will have shown all its children.

        A cancel has no time to wait for that. The re-run does.
        """
        if run.aborting or not self._reader.records_children:
            return -math.inf
        now, server_now = self._client.timer.now(), self._client.server_time()
        ended = now - max(server_now - (run.ended or server_now), 0)
        return self._ended_at.setdefault(run.id, ended) + _TIME_FOR_LATE_CHILDREN

    def of(self, roots: dict[str, Status]) -> dict[str, Family]:
        """Two requests for each generation, however many jobs it has."""
        families = {id: Family({}, []) for id in roots}
        parents = {id: families[id] for id, status in roots.items() if status.has_children}
        while parents:
            asked = [call("JOB_CHILDREN_GET", id, SELECTION="AL") for id in parents]
            listed = self._xbp.ask(asked, lambda *answers: list(map(_children, answers)))
            generation: dict[str, Family] = {}
            for (parent, family), children in zip(parents.items(), listed, strict=True):
                family.unlisted.extend([] if children else [parent])
                # A periodic job's successor has its name, and is a run of its own.
                others = (id for id in children if key(id)["JOBNAME"] != key(parent)["JOBNAME"])
                generation |= {id: family for id in others if id not in family.descendants}
            statuses = self._reader.statuses(generation)
            for id, family in generation.items():
                family.descendants[id] = statuses[id].letter if id in statuses else ""
            parents = {id: generation[id] for id in statuses if statuses[id].has_children}
        return families

    def _with(self, run: Run, status: str) -> Run:
        """The run with this status and, where its verdict depends on them, its times."""
        run = with_status(run, status)
        needs_end = status in _ENDED and self._reader.records_children and not run.ended
        return self._reader.stored(run.id).head.dated(run) if needs_end or status == "X" else run


def _children(answer: Answer) -> list[str]:
    return [] if answer.refusal else list(map(id_of, answer["JOB_CHILDREN"]))


def _judged(run: Run, family: Family) -> Run:
    statuses = family.descendants
    if count := sum(status in _UNDER_WAY for status in statuses.values()):
        children = "1 child has" if count == 1 else f"{count} children have"
        return replace(run, state=State.RUNNING, detail=f"{run.detail}, but {children} not ended")
    if run.status == "A":
        return replace(run, state=State.FAILED)
    if failed := [id for id, status in statuses.items() if status == "A"]:
        detail = f"{run.detail}, but its child {failed[0]} was cancelled"
        return replace(run, state=State.FAILED, detail=detail)
    words = {UNRELEASED: "has not been released", "": "is gone"}
    doubts = [f"SAP does not name the children of {id}" for id in family.unlisted] + [
        f"its child {id} {words.get(status, f'has the status {status}')}"
        for id, status in statuses.items()
        if status != "F"
    ]
    if doubts:
        return replace(
            run, state=State.UNREADABLE, reason=f"Run {run.id} finished, but {doubts[0]}"
        )
    return replace(run, state=State.SUCCEEDED)
