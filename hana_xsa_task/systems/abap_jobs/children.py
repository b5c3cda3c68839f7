"""A run is over when the job and all that it has spawned are, and succeeds only if all did."""

import math
from collections.abc import Collection, Sequence
from dataclasses import replace
from typing import NamedTuple

from ...model.runs import Run, State
from ...transport.client import Client
from . import names
from .reader import UNDER_WAY, UNRELEASED, Reader, Status, with_status
from .xbp import Answer, Xbp, call, id_of, key

_ENDED = ("F", "A")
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
        self._quiet_since: dict[tuple[str, int], float] = {}
        self._over: set[str] = set()  # Nothing more can happen to these, so they are read once.
        self.known: dict[str, Family] = {}
        """By the id of each run that has been read."""
        self.settles_at: dict[str, float] = {}
        """When, by our clock, each run that seems to be over will have shown all its children."""

    def current(self, runs: Sequence[Run], judging: Collection[str]) -> dict[str, Run]:
        """The runs as they are now, by id, without those that are gone.

        For those that we are `judging`, the children too get time to show children of their own.
        """
        asked = self._client.timer.now()
        over = [run for run in runs if run.id in self._over and run.status in _ENDED]
        statuses = self._reader.statuses({run.id for run in runs} - {run.id for run in over})
        found = {r.id: self._with(r, statuses[r.id].letter) for r in runs if r.id in statuses}
        ended = {id: statuses[id] for id, run in found.items() if run.status in _ENDED}
        for id, family in self.of(ended).items():
            self.known[id], run = family, _judged(found[id], family)
            awaited = len(family.descendants) if id in judging else 0
            if run.state is not State.RUNNING and self._settling(run, awaited) > asked:
                run = replace(run, state=State.RUNNING, detail=f"{found[id].detail} just now")
            found[id] = run
            is_certain = awaited == len(family.descendants) and not run.aborting
            if is_certain and run.state in (State.SUCCEEDED, State.FAILED):
                self._over.add(id)
        for run in over:
            found[run.id] = _judged(with_status(run, run.status or ""), self.known[run.id])
        return found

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
                # A periodic model's successor has its name, and is a run of its own.
                name = key(parent)["JOBNAME"]
                is_model = parent in roots and not names.is_marked(name)
                others = (id for id in children if not is_model or key(id)["JOBNAME"] != name)
                generation |= {id: family for id in others if id not in family.descendants}
            statuses = self._reader.statuses(generation)
            for id, family in generation.items():
                family.descendants[id] = statuses[id].letter if id in statuses else ""
            parents = {id: generation[id] for id in statuses if statuses[id].has_children}
        return families

    def _settling(self, run: Run, descendants: int) -> float:
        """A child may show a moment after its parent has ended. We know only when the job did.

        A cancel has no time to wait for that. The re-run does.
        """
        if run.aborting or not self._reader.records_children:
            return -math.inf
        now, server_now = self._client.timer.now(), self._client.server_time()
        ended = now if descendants else now - max(server_now - (run.ended or server_now), 0)
        since = self._quiet_since.setdefault((run.id, descendants), ended)
        self.settles_at[run.id] = since + _TIME_FOR_LATE_CHILDREN
        return self.settles_at[run.id]

    def _with(self, run: Run, status: str) -> Run:
        """The run with this status and, where its verdict depends on them, its times."""
        run = with_status(run, status)
        needs_end = status in _ENDED and self._reader.records_children and not run.ended
        return self._reader.stored(run.id).head.dated(run) if needs_end or status == "X" else run


def _children(answer: Answer) -> list[str]:
    return [] if answer.refusal else list(map(id_of, answer["JOB_CHILDREN"]))


def _judged(run: Run, family: Family) -> Run:
    statuses = family.descendants
    if count := sum(status in UNDER_WAY for status in statuses.values()):
        children = "1 child has" if count == 1 else f"{count} children have"
        return replace(run, state=State.RUNNING, detail=f"{run.detail}, but {children} not ended")
    if family.unlisted:
        reason = (
            f"Run {run.id} has ended, but SAP does not name the children of {family.unlisted[0]}"
        )
        return replace(run, state=State.UNRECOGNISED_STATUS, reason=reason)
    if run.status == "A":
        return replace(run, state=State.FAILED)
    if failed := [id for id, status in statuses.items() if status == "A"]:
        detail = f"{run.detail}, but its child {failed[0]} was cancelled"
        return replace(run, state=State.FAILED, detail=detail)
    words = {UNRELEASED: "has not been released", "": "is gone"}
    doubts = [
        f"its child {id} {words.get(status, f'has the status {status}')}"
        for id, status in statuses.items()
        if status != "F"
    ]
    if doubts:
        return replace(
            run, state=State.UNRECOGNISED_STATUS, reason=f"Run {run.id} finished, but {doubts[0]}"
        )
    return replace(run, state=State.SUCCEEDED)
