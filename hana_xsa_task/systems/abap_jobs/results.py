"""This module reads what became of each step of a run that has ended, and its return codes.

A restart is a job that has only the later steps. Its name has no room to say so, so its first step
is worked out from the earlier attempts of its launch id.
"""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import NamedTuple

from ...model.errors import Failure
from ...model.runs import ReturnCode, Run, State, StepResult, StepState, step_states
from ...transport.wire import Refused
from .calls import text
from .reader import JobDefinition, Reader
from .xbp import Answer, Xbp, call

_NO_RETURN_CODE = "XM/232"
_MOST_CALLS_IN_A_REQUEST = 200


class StepCode(NamedTuple):
    """This is what SAP says of one step's return code. `code` is None if the step set none."""

    code: int | None = None
    description: str = ""
    error: str = ""
    """Why it could not be read, if it could not."""


class StepResults:
    """Reads the steps of ended runs. A return code above `max_return_code` fails a run."""

    def __init__(self, xbp: Xbp, reader: Reader, max_return_code: int) -> None:
        self._xbp = xbp
        self._reader = reader
        self._max_return_code = max_return_code
        self._codes: dict[tuple[str, int], StepCode] = {}  # By the job's id and its own step.
        self._attempts: dict[tuple[object, str], dict[str, Run]] = {}  # By job and launch id.
        self.first_steps: dict[str, int] = {}
        """The number in the whole job of each job's first step, by its id, where it is known."""

    def note_attempts(self, runs: Iterable[Run]) -> None:
        """Remember the listed attempts, by which a restart's steps get their original numbers."""
        for run in runs:
            if run.attempt:
                self._attempts.setdefault((run.job_id, run.attempt.launch), {})[run.id] = run

    def with_return_codes(self, runs: Sequence[Run]) -> list[Run]:
        """Return the runs, of which each finished one is judged by its steps' return codes."""
        is_over = (State.SUCCEEDED, State.FAILED)
        counts = {
            run.id: run.step_count or len(self._reader.definition_of(run.id).steps)
            for run in runs
            if run.status == "F" and run.state in is_over
        }
        self._read_codes(counts)
        return [self._judged(run, counts[run.id]) if run.id in counts else run for run in runs]

    def with_steps(self, run: Run, job: JobDefinition) -> Run:
        """Return the run with what became of each step of its `job`."""
        first = self._first_step(run, job)
        states = step_states(job.header.status, job.step_statuses)
        steps = (
            StepResult(number=number, state=state, program=step.program)
            for number, (step, state) in enumerate(zip(job.steps, states, strict=True), first)
        )
        return replace(run, steps=tuple(steps))

    def with_codes_of_finished_steps(self, run: Run) -> Run:
        """Return a run of the status A or X with the highest code of the steps that may be done.

        A restart skips these steps, and must not turn a high code of theirs into a success.
        """
        count = sum(step.state in (StepState.FINISHED, StepState.NOT_KNOWN) for step in run.steps)
        return replace(run, return_code=self._highest(run, count))

    def require_codes_of_finished_steps(self, run: Run) -> None:
        """Raise Failure if the code of a step that has finished cannot be read."""
        count = sum(step.state is StepState.FINISHED for step in run.steps)
        if error := _first_error(self.codes_of(run.id, count)):
            raise Failure(
                f"The return codes of job {run.id} cannot be read: {error}",
                "Have the SAP administrator look into that, and re-run.",
            )

    def codes_of(self, id: str, count: int) -> list[StepCode]:
        """Return the codes of a job's first `count` steps."""
        self._read_codes({id: count})
        return [self._codes[id, number] for number in range(1, count + 1)]

    def _highest(self, run: Run, count: int) -> ReturnCode | None:
        """Return the highest code of the run's first `count` steps, if any has set one."""
        codes = [each.code for each in self.codes_of(run.id, count)]
        if (code := max((each for each in codes if each is not None), default=None)) is None:
            return None
        step = self._first_step(run, None) + codes.index(code)
        return ReturnCode(code=code, step=step, is_too_high=code > self._max_return_code)

    def _judged(self, run: Run, count: int) -> Run:
        run = replace(run, return_code=self._highest(run, count))
        if run.return_code and run.return_code.is_too_high:
            return replace(run, state=State.FAILED)
        error = _first_error(self.codes_of(run.id, count))
        if error and run.state is State.SUCCEEDED:
            reason = f"It finished, but its return codes cannot be read: {error.rstrip('.')}"
            return replace(run, state=State.RESULT_UNKNOWN, reason=reason)
        return run

    def _read_codes(self, counts: dict[str, int]) -> None:
        """Read the codes that are not known yet, of so many steps of each job."""
        steps = [(id, number) for id, count in counts.items() for number in range(1, count + 1)]
        unread = [step for step in steps if step not in self._codes]
        for start in range(0, len(unread), _MOST_CALLS_IN_A_REQUEST):
            part = unread[start : start + _MOST_CALLS_IN_A_REQUEST]
            calls = [call("GET_APPLICATION_RC", id, STEPCOUNT=number) for id, number in part]
            codes = self._xbp.ask(calls, lambda *answers: list(map(_parse_code, answers)))
            self._codes |= dict(zip(part, codes, strict=True))

    def _first_step(self, run: Run, job: JobDefinition | None) -> int:
        """Return the number that the run's first step has in the whole job.

        The run is a restart if a longer attempt before it ends with the same programs.
        """
        if run.id in self.first_steps or not run.attempt:
            return self.first_steps.get(run.id, 1)
        attempt, first = run.attempt, 1
        count = len(job.steps) if job else run.step_count
        longer = [
            each
            for each in self._attempts.get((run.job_id, attempt.launch), {}).values()
            if each.attempt and each.attempt.number < attempt.number and each.step_count > count
        ]
        if longer:
            before = max(longer, key=lambda each: each.attempt.number if each.attempt else 0)
            earlier_job = self._reader.definition_of(before.id)
            programs = _programs(job or self._reader.definition_of(run.id))
            if programs == _programs(earlier_job)[-count:]:
                first = self._first_step(before, earlier_job) + before.step_count - count
        self.first_steps[run.id] = first
        return first


def _parse_code(answer: Answer) -> StepCode:
    try:
        return StepCode(int(text(answer["APP_RC"])), text(answer["APP_RC_DESCR"]))
    except Refused as refused:
        return StepCode() if refused.code == _NO_RETURN_CODE else StepCode(error=refused.what)
    except (KeyError, ValueError):
        return StepCode(error="SAP's reply has no number for a step.")


def _first_error(codes: list[StepCode]) -> str:
    return next((each.error for each in codes if each.error), "")


def _programs(job: JobDefinition) -> list[str]:
    return [step.program for step in job.steps]
