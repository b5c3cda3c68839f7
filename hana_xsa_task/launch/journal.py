"""What a launch tells its caller: events on the way and, at the end, a result."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

from ..model.errors import Failure, catch_all
from ..model.result import Event, EventKind, Plan, Progress, Result, Verdict
from ..model.runs import Run
from ..output.diagnostics import Log
from ..output.text import span, stamp
from ..timing.timer import Overdue, Timer
from .state import Tracker

SIGN_OF_LIFE = 600


class Journal:
    def __init__(
        self, timer: Timer, on_event: Callable[[Event], object] | None, labels: Mapping[str, str]
    ) -> None:
        self.log = Log(labels, lambda message: self.tell("warning", message))
        self.warn = self.log.warn
        self.hide = self.log.secrets.hide_in
        self.progress = Progress()
        self.plan: Plan | None = None
        self._timer = timer
        self._on_event = on_event
        self._began = self._last_told = timer.now()

    def learn(self, **facts: Any) -> None:
        """Add to what events, diagnostics and the result say of the launch."""
        self.progress = replace(self.progress, **facts)
        self.log.context = self.progress.identity()

    def learn_of(self, run: Run) -> None:
        self.learn(
            attempt=run.attempt and run.attempt.number,
            schedule_id=run.schedule_id,
            run_id=run.run_id,
            run_status=self.hide(run.status),
            run_state=self.hide(run.detail),
            http_status=self.hide(run.http_status),
            scheduled_at=stamp(run.scheduled),
            started_at=stamp(run.started),
            completed_at=stamp(run.ended),
        )

    def tell(self, kind: EventKind, message: str, **more: Any) -> None:
        self._last_told = self._timer.now()
        if not self._on_event:
            return
        message = self.log.readable(message)
        try:
            self._on_event(Event(**vars(self.progress), kind=kind, message=message, **more))
        except Exception:
            self.log.error("The event callback failed. The launch goes on.", exc_info=True)

    @contextmanager
    def optional(self, consequence: str, seconds: float) -> Iterator[None]:
        """Work that can neither fail a launch nor hold it up for longer than `seconds`."""
        try:
            with catch_all(self.log):
                try:
                    with self._timer.at_most(seconds):
                        yield
                    return
                except Overdue as overdue:
                    cause = overdue.cause or f"There was no answer within {span(seconds)}."
        except Failure as failure:
            cause = failure.what
        self.warn(f"{consequence}: {cause}", last=True)

    def sleep(self, seconds: float, doing: str) -> None:
        """Pause, but never stay silent for more than ten minutes."""
        timer = self._timer
        end = timer.now() + seconds
        while (due := self._last_told + SIGN_OF_LIFE) < end:
            timer.sleep(due - timer.now())
            self.tell("alive", f"Still {doing}, {span(timer.now() - self._began)} into the task.")
        timer.sleep(end - timer.now())

    def result(self, verdict: Verdict, tracker: Tracker) -> Result:
        log = tracker.run.log if tracker.run else ()
        if (count := len(self.progress.switched_off)) and not tracker.started_job:
            schedules = "1 recurring schedule" if count == 1 else f"{count} recurring schedules"
            verdict = verdict.adding(
                f"It has switched off {schedules}, which will not run the job."
            )
        verdict, readable = verdict.adding(*self.log.for_last_line), self.log.readable
        return Result.of(
            verdict._replace(message=readable(verdict.message), command=readable(verdict.command)),
            **vars(self.progress),
            started_job=tracker.started_job,
            warnings=tuple(self.log.warnings),
            plan=self.plan,
            log=self.hide(log),
        )
