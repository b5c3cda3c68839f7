"""The Universal Extension's side: output fields, re-runs of green tasks, and cancel."""

import signal
import threading
from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import Any

from ..model.result import Event, Outcome, Progress, Result
from ..output.text import excerpt
from ..settings.fields import Fields
from ..timing.timer import Cancel
from . import form, task

OUTPUTS = {
    "status": "Job Status",
    "outcome": "Outcome",
    "used_launch_id": "Launch ID Used",
    "schedule_id": "Schedule ID",
    "run_id": "Run ID",
    "green_schedule_id": "Schedule ID of the Last Success",
}
PRESERVED = ("outcome", "green_schedule_id")
_TEXT_LIMIT = 255
_TIME_TO_STOP = 5


class ExtensionTask:
    """`show` updates output fields while the task runs."""

    def __init__(self, show: Callable[[dict[str, str]], object]) -> None:
        self._show = show
        self._shown: dict[str, str] = {}
        self._cancel = Cancel()
        self._running = threading.Lock()
        self._stopping = False

    def run(self, sent: Mapping[str, Any]) -> tuple[Result, dict[str, str]]:
        """The result, and the output fields that go with it."""
        with self._running:
            self._update({"outcome": ""})
            result = task.run(lambda: _fields(sent), self._cancel, self._on_event)
            outputs = _outputs(result, _final_status(result))
            self._update(outputs)  # After a cancel, the agent may discard the result.
        # These travel with the result alone: a task that dies before it is green must not
        # look like one that an operator wants repeated.
        outputs["outcome"] = result.outcome.value
        if result.outcome in (Outcome.SUCCEEDED, Outcome.STARTED):
            outputs["green_schedule_id"] = result.schedule_id or ""
        return result, outputs

    def cancel(self) -> None:
        """From any thread, even before `run`. Returns when the task has stopped."""
        self._cancel.request(signal.SIGTERM)
        if self._running.acquire(timeout=_TIME_TO_STOP):
            self._running.release()

    def _on_event(self, event: Event) -> None:
        statuses = {
            "launch": "Looking at the job",
            "waiting": event.message,
            "started": "SCHEDULED",
            "status": f"{event.run_status} / {event.run_state}",
            "stopping": event.message,
        }
        if event.kind in statuses and not self._stopping:
            self._update(_outputs(event, statuses[event.kind]))
        self._stopping |= event.kind == "stopping"

    def _update(self, outputs: dict[str, str]) -> None:
        if changed := dict(outputs.items() - self._shown.items()):
            self._shown |= changed
            with suppress(Exception):  # The form is a courtesy; the verdict does not depend on it.
                self._show(changed)


def _fields(sent: Mapping[str, Any]) -> Fields:
    """An operator who re-runs a green task wants a new run.

    Naming the green attempt keeps that wish alive through a re-run that starts nothing, and
    ends it as soon as one does.
    """
    fields = form.read(sent)
    if green := sent.get("green_schedule_id"):
        return fields.model_copy(
            update={"run_again_after": f"{green} {fields.run_again_after or ''}"}
        )
    if sent.get("outcome") == Outcome.SUCCEEDED:
        return fields.model_copy(update={"run_again": True})
    return fields


def _final_status(result: Result) -> str:
    if result.outcome in (Outcome.SUCCEEDED, Outcome.FAILED):
        return f"{result.run_status} / {result.run_state}"
    return f"{result.outcome}: {result.status_description}"


def _outputs(progress: Progress, status: str) -> dict[str, str]:
    known = {
        "status": status,
        "used_launch_id": progress.launch_id,
        "schedule_id": progress.schedule_id,
        "run_id": progress.run_id,
    }
    return {name: excerpt(text, _TEXT_LIMIT) for name, text in known.items() if text}
