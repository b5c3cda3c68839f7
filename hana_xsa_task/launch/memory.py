"""Seeing a run is proof, and not seeing it is not: what one snapshot lacks is not believed."""

from dataclasses import replace

from ..model.runs import Run, Snapshot, State
from .decide import is_live


class Memory:
    def __init__(self, launch: str, time_to_show: float) -> None:
        self._launch = launch
        self._time_to_show = time_to_show
        self._seen: dict[str, Run] = {}
        self._missing_since: dict[str, float] = {}

    def complete(self, snapshot: Snapshot) -> Snapshot:
        """The snapshot with the live runs and the launch's own attempts that it has lost."""
        present = {run.id for run in snapshot.runs}
        lost = [
            self._recall(run, snapshot.taken) for id, run in self._seen.items() if id not in present
        ]
        for run in snapshot.runs:
            self._missing_since.pop(run.id, None)
            if is_live(run, snapshot.now) or (run.attempt and run.attempt.launch == self._launch):
                self._seen[run.id] = run
            else:
                self._seen.pop(run.id, None)
        return replace(snapshot, runs=snapshot.runs + tuple(lost))

    def _recall(self, run: Run, now: float) -> Run:
        if not run.state.under_way:
            return run
        if now - self._missing_since.setdefault(run.id, now) < self._time_to_show:
            return replace(run, state=State.UNCONFIRMED)
        return run.vanished()
