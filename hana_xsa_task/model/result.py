"""What a launch tells the world: events on the way, and one result."""

import json
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from enum import Enum
from functools import cache
from signal import Signals
from typing import Any, Literal, NamedTuple


class Outcome(str, Enum):
    """How a launch ended."""

    SUCCEEDED = "succeeded"
    STARTED = "started"
    SKIPPED = "skipped"
    PLANNED = "planned"
    FAILED = "failed"
    NOT_STARTED = "not_started"
    INVALID = "invalid"
    BUSY = "busy"
    UNKNOWN = "unknown"
    CANCELLED = "cancelled"

    def __str__(self) -> str:
        return self.value


EXITS: dict[Outcome, tuple[int, str]] = {
    Outcome.SUCCEEDED: (0, "This launch's run ended in success."),
    Outcome.STARTED: (0, "The schedule exists, and `wait` is off."),
    Outcome.SKIPPED: (0, "Another run is live, and `if_running` is `skip`."),
    Outcome.PLANNED: (0, "A dry run printed its plan."),
    Outcome.FAILED: (1, "This launch's run ended in an error."),
    Outcome.NOT_STARTED: (1, "This launch started nothing, or withdrew its schedule unfired."),
    Outcome.INVALID: (20, "A field is missing or wrong. Nothing was changed."),
    Outcome.BUSY: (21, "Another run is live. Nothing was started."),
    Outcome.UNKNOWN: (22, "The job may be running or may have run."),
    Outcome.CANCELLED: (
        128,
        "A signal stopped the task: 129 for SIGHUP, 130 for SIGINT, 143 for SIGTERM.",
    ),
}


class Verdict(NamedTuple):
    """An outcome, and the last line that explains it. A `command` to paste ends that line."""

    outcome: Outcome
    message: str
    command: str = ""
    signal: int = 0

    def after(self, sentence: str) -> "Verdict":
        return self._replace(message=f"{sentence} {self.message}".lstrip())

    def adding(self, *sentences: str) -> "Verdict":
        return self._replace(message=" ".join(filter(None, [self.message, *sentences])))


def cancelled(signal: int, message: str, command: str = "") -> Verdict:
    message = f"Cancelled by {Signals(signal).name}. {message}"
    return Verdict(Outcome.CANCELLED, message, command, signal)


@dataclass(frozen=True, kw_only=True)
class LogLine:
    """One event of a job's log. Any part but the text may be missing."""

    time: str | None = None
    type: str | None = None
    code: int | str | None = None
    text: str = ""


@dataclass(frozen=True, kw_only=True)
class Progress:
    """What is known about a launch so far; None where it is not. Times are ISO 8601, in UTC."""

    system: str | None = None
    job_name: str | None = None
    job_id: int | str | None = None
    launch_id: str | None = None
    attempt: int | None = None
    schedule_id: str | None = None
    run_id: str | None = None
    run_status: str | None = None
    run_state: str | None = None
    http_status: int | str | None = None
    scheduled_at: str | None = None
    started_at: str | None = None
    completed_at: str | None = None
    switched_off: tuple[str, ...] = ()

    def identity(self) -> dict[str, object]:
        """What tells this launch's diagnostics from those of others."""
        return {"job_name": self.job_name, "launch_id": self.launch_id, "attempt": self.attempt}


EventKind = Literal[
    "launch", "plan", "data", "switched_off", "waiting", "started", "attached", "status",
    "alive", "warning", "stopping", "withdrawn",
]  # fmt: skip


@dataclass(frozen=True, kw_only=True)
class Event(Progress):
    """A step of a launch. A `status` event of a run under way says how many seconds it has been
    `running` and, if earlier runs tell, how many are `expected` in all."""

    kind: EventKind
    message: str
    running: float | None = None
    expected: float | None = None


@dataclass(frozen=True, kw_only=True)
class Plan:
    """What a dry run would do. `data` is JSON text, which keeps every digit.

    Its `source` is the id of the schedule that it was copied from, or the field that gave it.
    """

    data: str | None = None
    source: str | None = None
    switch_off: tuple[str, ...] = ()


@dataclass(frozen=True, kw_only=True)
class Result(Progress):
    """The end of a launch. `status_description` says what happened and what to do next.

    `started_job` is whether this very launch started the job; None if that is in doubt.
    """

    exit_code: int
    outcome: Outcome
    status_description: str
    started_job: bool | None = False
    warnings: tuple[str, ...] = ()
    plan: Plan | None = None
    log: tuple[LogLine, ...] = ()

    @classmethod
    def of(cls, verdict: Verdict, **more: Any) -> "Result":
        code = EXITS[verdict.outcome][0] + verdict.signal
        return cls(
            exit_code=code,
            outcome=verdict.outcome,
            status_description=f"{verdict.message} {verdict.command}".rstrip(),
            **more,
        )

    def to_json(self) -> str:
        first = dict.fromkeys(["exit_code", "outcome", "status_description"])
        return json.dumps(first | vars(self), default=vars)

    @classmethod
    def from_json(cls, document: str | Mapping[str, Any]) -> "Result":
        """From the text of `to_json`, or from that text parsed."""
        return _reader()(json.loads(document) if isinstance(document, str) else document)


@cache
def _reader() -> Callable[[Any], Result]:
    from pydantic import TypeAdapter

    return TypeAdapter(Result).validate_python
