"""What a launch knows so far, told to the caller as events and, at the end, as a result."""

from collections import Counter
from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any, Literal

from ..clock import Clock
from ..diagnostics import logger
from ..outcome import EXITS, Event, EventKind, LogLine, Outcome, Plan, Progress, Result
from ..redaction import Secrets
from ..schedulers.model import Schedule
from ..text import labelled, span, stamp
from .marker import Attempt

SIGN_OF_LIFE = 600


class Journal:
    def __init__(
        self, clock: Clock, on_event: Callable[[Event], object] | None, labels: Mapping[str, str]
    ) -> None:
        self.secrets = Secrets()
        self.log = logger(self.secrets)
        self.progress = Progress()
        self.schedule: Schedule | None = None
        """Our own schedule as last seen, once there is one."""
        self.attempt: Attempt | None = None
        """The marker of that schedule."""
        self.in_doubt: Attempt | None = None
        """A start that was sent, or is being sent, and that may or may not have worked."""
        self.earlier: Literal["unlisted", "unread", "known"] = "unlisted"
        """How much we know of the launch id's earlier attempts."""
        self.queued_behind: str | None = None
        self.switches: Counter[str] = Counter()
        self.started = False
        self.plan: Plan | None = None
        self._warnings: list[str] = []
        self._labels = labels
        self._clock = clock
        self._on_event = on_event
        self._began = self._last_told = clock.now()

    def learn(self, **facts: Any) -> None:
        self.progress = replace(self.progress, **facts)

    def adopt(self, schedule: Schedule, attempt: Attempt | None) -> None:
        """This is our schedule from now on. Its runs count once they are tracked."""
        self.started = self.in_doubt is not None
        self.schedule, self.attempt, self.in_doubt = schedule, attempt, None
        self.learn(schedule_id=schedule.id, attempt=attempt and attempt.number)

    def track(self, schedule: Schedule) -> bool:
        """Record what a poll found. True if the run's status has changed."""
        self.schedule, before = schedule, self._status()
        for run in (schedule.begun or schedule.runs or ())[-1:]:
            self.learn(
                run_id=run.id,
                run_status=self.secrets.hide_in(run.status),
                run_state=self.secrets.hide_in(run.state),
                http_status=self.secrets.hide_in(run.http_status),
                scheduled_at=stamp(run.scheduled),
                started_at=stamp(run.started),
                completed_at=stamp(run.ended),
            )
        return self._status() != before

    def tell(self, kind: EventKind, message: str, **more: Any) -> None:
        self._last_told = self._clock.now()
        if not self._on_event:
            return
        event = Event(**vars(self.progress), kind=kind, message=self._shown(message), **more)
        try:
            self._on_event(event)
        except Exception:
            self.log.exception("The event callback failed. The launch goes on.")

    def warn(self, message: str) -> None:
        self._warnings.append(self._shown(message))
        self.log.warning(self._shown(message))
        self.tell("warning", message)

    def sleep(self, seconds: float, doing: str) -> None:
        """Pause, but never stay silent for more than ten minutes."""
        clock = self._clock
        end = clock.now() + seconds
        while (due := self._last_told + SIGN_OF_LIFE) < end:
            clock.sleep(due - clock.now())
            self.tell("alive", f"Still {doing}, {span(clock.now() - self._began)} into the task.")
        clock.sleep(end - clock.now())

    def result(self, outcome: Outcome, message: str, signal: int = 0) -> Result:
        runs = self.schedule.begun if self.schedule else []
        return Result(
            **vars(self.progress),
            exit_code=EXITS[outcome][0] + signal,
            outcome=outcome,
            status_description=self._shown(message),
            started_job=None if self.in_doubt else self.started,
            warnings=tuple(dict.fromkeys(self._warnings)),
            plan=self.plan,
            log=tuple(self._hidden(line) for run in runs for line in run.log),
        )

    def _shown(self, message: str) -> str:
        return labelled(self.secrets.hide(message), self._labels)

    def _status(self) -> tuple[str | None, ...]:
        return self.progress.run_id, self.progress.run_status, self.progress.run_state

    def _hidden(self, line: LogLine) -> LogLine:
        hide = self.secrets.hide_in
        return LogLine(hide(line.time), hide(line.type), hide(line.code), hide(line.text))
