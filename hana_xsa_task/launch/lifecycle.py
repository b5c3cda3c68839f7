"""One launch from its fields to its result: start, follow, and stop if it must."""

import math
import os
from collections.abc import Callable
from contextlib import suppress
from signal import SIGINT

from ..model.errors import Failure, Invalid, Outage, catch_all
from ..model.result import Outcome, Progress, Result, Verdict, cancelled
from ..model.runs import Run, State
from ..model.scheduler import Scheduler
from ..output.text import ref, span
from ..settings.caller import Caller
from ..settings.fields import Fields
from ..timing.timer import HostError, Interrupted, Overdue, Timer
from . import messages, watch
from .detect import Detector
from .flow import Starter
from .follow import Follower
from .journal import Journal
from .queue import Wait
from .state import Tracker
from .stop import GRACE, stop
from .verdict import Judge

_LONGEST_BACK_OFF = 15
_SIGHUP = 1  # Windows has no such signal, and so no name for it.


class Lifecycle:
    """`connect` makes the scheduler, when it is first needed."""

    def __init__(
        self,
        fields: Fields,
        connect: Callable[[], Scheduler],
        timer: Timer,
        journal: Journal,
        caller: Caller,
        *,
        watching: bool = False,
    ) -> None:
        self._fields = fields
        self._connect = connect
        self._timer = timer
        self._journal = journal
        self._tracker = Tracker(watching=watching)
        self._judge = Judge(fields, journal, self._tracker)
        self._deadline = timer.now() + (fields.timeout or math.inf)
        self._scheduler: Scheduler | None = None
        self._caller = caller
        self._resumed: Result | None = None
        self._polling: Follower | None = None
        self._failing_since = math.inf
        self._earlier: list[float] = []
        self._starter: Starter | None = None
        self.result: Result | None = None
        """That of the latest call."""

    def start(self, *, then_follow: bool) -> Verdict:
        """Without `then_follow`, the outcome is `started` if there is a run to follow."""
        fields, journal, tracker = self._fields, self._journal, self._tracker
        journal.learn(launch_id=fields.launch_id or os.urandom(8).hex())
        scheduler = self._open()
        self._starter = Starter(
            fields, scheduler, self._timer, journal, tracker, self._caller.unfinished
        )
        launch = f"Launch {journal.progress.launch_id} of {fields.job_name}"
        journal.tell("launch", f"{launch} on {scheduler.address}.")
        snapshot = self._starter.start()
        if isinstance(snapshot, Verdict):
            return snapshot
        if isinstance(snapshot, Wait):
            over = f"{ref('queue_timeout')} of {span(fields.queue_timeout)} is over."
            return self._judge.verdict().after(over).adding(snapshot.advice)
        assert tracker.run
        self._earlier = snapshot.durations(tracker.run.key)
        if not tracker.started_job and tracker.run.state not in (State.PENDING, State.RUNNING):
            return self._report_earlier_attempt(tracker.run)
        if then_follow:
            return self.follow()
        return self._judge.verdict() if tracker.twins else self._under_way()

    def resume(self, started: Result) -> None:
        """Go on from where a launch had `started`, perhaps in another process. Sends nothing."""
        log = self._journal.log
        self._journal.learn(**{name: getattr(started, name) for name in vars(Progress())})
        log.warnings += started.warnings
        log.for_last_line += [each for each in log.warnings if each in started.status_description]
        self._tracker.listed(has_attempt=True)
        self.result = self._resumed = started

    def poll(self) -> float | None:
        """The seconds until the next poll. None: `follow` has a verdict, or has to act."""
        fields, timer = self._fields, self._timer
        timer.restart(self._deadline)
        try:
            with catch_all(self._journal.log), timer.at_most(2 * fields.request_timeout):
                self._polling = self._polling or self._follower(self._run())
                gap = self._polling.step()
        except (Outage, Overdue) as trouble:
            self._failing_since = min(self._failing_since, timer.now())
            lasted, asked = timer.now() - self._failing_since, getattr(trouble, "retry_after", 0)
            gap = max(min(1 + lasted / 2, _LONGEST_BACK_OFF), asked)
            return gap if lasted + gap < fields.outage_timeout else None
        except (Invalid, Failure, Interrupted):
            return None
        self._failing_since = math.inf
        return gap

    def follow(self, *, until_running: bool = False) -> Verdict:
        tracker = self._tracker
        withdrew = self._follower(self._run()).follow(until_running=until_running)
        assert tracker.run
        if until_running and tracker.run.state is State.RUNNING:
            return self._under_way()
        parts = self._fields, self._open(), self._timer, self._journal, tracker
        Detector(*parts).at_the_end(tracker.run, self._fields.request_timeout)
        self._follow_twins()
        return self._judge.verdict().after(withdrew)

    def watch(self, wanted: str | None) -> Verdict:
        fields, journal = self._fields, self._journal
        if wanted == "":  # An unset variable must not stand for the latest run.
            raise Invalid(schedule_id="is empty")
        journal.learn(schedule_id=wanted, launch_id=fields.launch_id)
        scheduler = self._open()
        journal.tell("launch", f"Looking for a run of {fields.job_name} on {scheduler.address}.")
        launch = scheduler.traits.launch_key(fields.launch_id) if fields.launch_id else ""
        snapshot = scheduler.with_states(scheduler.snapshot(fields.job_name), launch=launch)
        journal.learn(job_id=snapshot.job.id)
        if not (run := watch.find(snapshot, wanted, launch)):
            return watch.not_found(fields, wanted)
        self._tracker.track(run)
        journal.learn(schedule_id=run.schedule_id, attempt=run.attempt and run.attempt.number)
        if not run.attempt or run.attempt.launch != launch:
            journal.learn(launch_id=run.attempt and run.attempt.launch)
        journal.tell("attached", f"Watching schedule {run.schedule_id}.")
        self._earlier = snapshot.durations(run.key)
        return self.follow()

    def guarded(self, work: Callable[[], Verdict]) -> Result:
        """Turn whatever happens into a result, and leave nothing behind."""
        self._timer.restart(self._deadline)
        self._journal.learn(job_name=self._fields.job_name)
        try:
            with catch_all(self._journal.log):
                verdict = work()
        except Invalid as invalid:
            verdict = Verdict(Outcome.INVALID, invalid.explain())
            if self._resumed:  # "Nothing was changed" would hide a job that is running.
                verdict = self._judge.verdict(Failure(invalid.explain("")))
        except Failure as failure:
            verdict = self._judge.verdict(failure)
        except Interrupted as interrupted:
            verdict = self._stop(interrupted.signal)
        except BaseException as error:  # Ctrl-C, or the host program's way of ending a task.
            verdict = self._stop(SIGINT)
            self._journal.warn(f"{verdict.message} {verdict.command}".rstrip())
            self.result = self._journal.result(verdict, self._tracker)
            if isinstance(error, HostError) and error.__cause__:
                raise error.__cause__ from None
            raise
        finally:
            self.close()
        if self._tracker.twins and verdict.outcome not in (Outcome.UNKNOWN, Outcome.CANCELLED):
            verdict = self._judge.verdict()  # Cleaning up has found one.
        self.result = self._journal.result(verdict, self._tracker)
        return self.result

    def _run(self) -> Run:
        if self._resumed and not self._tracker.run:
            run, self._earlier = watch.find_again(self._resumed, self._open(), self._timer)
            self._tracker.resume(run, ours=bool(self._resumed.started_job))
        assert self._tracker.run
        return self._tracker.run

    def _under_way(self) -> Verdict:
        command = messages.watch_command(self._fields, self._journal.progress)
        return Verdict(Outcome.STARTED, "The job is under way.", f"Follow it with: {command}")

    def _follower(self, run: Run) -> Follower:
        parts = self._fields, self._open(), self._timer, self._journal, self._tracker
        follower = Follower(*parts, run)
        follower.earlier = self._earlier
        return follower

    def _follow_twins(self) -> None:
        for twin in self._tracker.twins:
            self._follower(twin).follow()

    def _open(self) -> Scheduler:
        self._scheduler = self._scheduler or self._connect()
        self._judge.scheduler = self._scheduler
        self._journal.learn(system=self._scheduler.address)
        return self._scheduler

    def _report_earlier_attempt(self, run: Run) -> Verdict:
        follower = self._follower(run)
        if run.state.under_way:
            follower.follow()
        else:
            follower.see(run)
            follower.read_log()
        self._follow_twins()
        if (verdict := self._judge.verdict()).outcome is not Outcome.SUCCEEDED:
            return verdict
        when, again = self._journal.progress.completed_at, self._judge.run_again()
        message = f"Nothing was run: it succeeded at {when or 'an earlier time'}."
        return Verdict(Outcome.SUCCEEDED, f"{message} If you must, {again}.")

    def _stop(self, signal: int | None) -> Verdict:
        """`signal` is None for the time limit. That and a hang-up leave a running job alone."""
        done, failure = "", None
        self._timer.wind_down(GRACE)
        try:
            with catch_all(self._journal.log):
                if self._resumed:
                    self._run()
                if self._scheduler:
                    parts = self._fields, self._scheduler, self._timer, self._journal, self._tracker
                    may_abort = self._caller.may_abort and signal not in (None, _SIGHUP)
                    done = stop(*parts, may_abort=may_abort)
                    if signal is None and (run := self._tracker.run) and not run.state.under_way:
                        left = self._timer.deadline - self._timer.now()
                        Detector(*parts).at_the_end(run, 0.9 * left)
        except Invalid as invalid:
            failure = Failure(invalid.explain(""))
        except Failure as error:
            failure = Failure(error.what)
        except Interrupted:
            failure = Failure("Its state could not be read in time.")
        verdict = self._judge.verdict(failure).after(done)
        if signal is None:
            return verdict.after(f"The timeout of {span(self._fields.timeout or 0)} is over.")
        self._timer.cancel.signal = None  # It has been served, and must not end the next call.
        return cancelled(signal, verdict.message, verdict.command)

    def close(self) -> None:
        self._timer.wind_down(GRACE)
        if self._starter:
            self._starter.clean_up()
        if self._scheduler:
            with suppress(Interrupted):
                self._scheduler.close()
