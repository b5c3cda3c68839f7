"""Where a job with several steps begins, so that no finished step is repeated unasked.

`decide.py` says whether a launch may make a new attempt at all. On ABAP systems, `Restart` then
reads what became of the steps of earlier attempts, and either chooses the first step or refuses.
`restart_advice` gives the same advice in the last line of a failure as in those refusals.
"""

from dataclasses import replace
from typing import NamedTuple

from ..model.errors import Failure
from ..model.result import Code, Outcome, Verdict
from ..model.runs import Listing, Run, State, StepResult, StepState
from ..model.scheduler import HasSteps, StartsAtAStep
from ..text import excerpt, listed, ref, span
from .context import RECENT_FAILURE, Context
from .decide import LaunchRequest


class FirstStep(NamedTuple):
    """The step at which the job is to begin, and the unfinished steps that it would skip."""

    number: int = 1
    skipped: tuple[StepResult, ...] = ()


class Restart:
    """Chooses the first step of a new attempt. It reads each earlier run's steps only once."""

    def __init__(self, context: Context, request: LaunchRequest) -> None:
        self._context = context
        self._request = request
        self._with_steps: dict[str, Run] = {}

    def choose(self, listing: Listing, data: str | None) -> FirstStep | Verdict:
        """Return where the job that `data` describes begins, or the verdict that refuses it."""
        system, choice = self._context.system, self._request.fields.restart_from
        if not isinstance(system, HasSteps):
            return FirstStep()
        attempts, programs = self._attempts(listing), system.programs_in(data)
        # Whether `run_again_after` names the latest attempt.
        is_named = self._request.names_any_of(listing.runs_of_latest(self._request.launch))
        if choice and choice.isdigit() and is_named:
            return self._at_number(int(choice), attempts, programs)
        if not is_named:
            for run in self._duplicates_without_success(attempts):
                if refusal := self._refusal_of_a_retry(run, restarts_at_failed_step=False):
                    return refusal
        if not attempts or attempts[0].state is State.SUCCEEDED:
            if choice and choice.isdigit():
                return _refuse_number_without_its_attempt()
            return self._refuse_if_meant_as_re_run(listing) if choice == "failed" else FirstStep()
        latest = self._read(attempts[0])
        if not is_named:
            refusal = self._refusal_of_a_retry(latest, restarts_at_failed_step=choice == "failed")
            if refusal:
                return refusal
        if choice == "first":
            return FirstStep()
        if _may_be_an_uncounted_restart(attempts, latest, programs):
            return _refuse_uncounted_restart(latest)
        if choice == "failed":
            return self._at_cancelled_step(attempts, programs)
        # A step's number that is left over from an earlier attempt counts as no choice.
        return self._whole_job_or_refusal(
            attempts, is_asked_for=is_named or self._request.fields.run_again
        )

    def _attempts(self, listing: Listing) -> list[Run]:
        """Return the runs of the launch id that were not withdrawn, the latest first."""
        own = [pair for pair in listing.attempts if self._request.has_same_launch_id(pair[1])]
        own.sort(key=lambda pair: pair[0].number, reverse=True)
        return [run for _, run in own if run.state is not State.WITHDRAWN]

    def _duplicates_without_success(self, attempts: list[Run]) -> list[Run]:
        """Return the further runs of the latest attempt that failed, or whose result is unknown.

        There are some only if that attempt was started more than once.
        """
        numbers = [run.attempt and run.attempt.number for run in attempts]
        return [
            self._read(run)
            for run, number in zip(attempts[1:], numbers[1:], strict=True)
            if number == numbers[0] and run.state in (State.FAILED, State.RESULT_UNKNOWN)
        ]

    def _refusal_of_a_retry(self, run: Run, *, restarts_at_failed_step: bool) -> Verdict | None:
        """Return a refusal if a re-run needs `run_again_after`, or raise Failure if it may."""
        if _needs_run_again_after(run, restarts_at_failed_step=restarts_at_failed_step):
            return self._refuse(run)
        if run.was_aborted is None:
            raise Failure(
                "SAP did not send the log of the last attempt, which somebody may have aborted.",
                "Re-run.",
                f"If the log stays unreadable, set {ref('run_again_after')} to {run.id}.",
            )
        return None

    def _read(self, run: Run) -> Run:
        system = self._context.system
        assert isinstance(system, HasSteps)
        if run.id not in self._with_steps:
            self._with_steps[run.id] = system.with_steps(run)
        return self._with_steps[run.id]

    def _whole_job_or_refusal(
        self, attempts: list[Run], *, is_asked_for: bool
    ) -> FirstStep | Verdict:
        """Run the whole job, unless that repeats a step that finished since the last success."""
        latest = self._read(attempts[0])
        if is_asked_for and _has_no_later_step(latest):
            return FirstStep()
        if may_have_finished_steps(latest):
            return self._refuse(latest)
        if _has_one_step(latest):  # If that step finished earlier, somebody has asked for it again.
            return FirstStep()
        for run in attempts[1:]:
            if run.state is State.NOT_FETCHED:
                run = self._context.system.poll(run) or run
            if run.state is State.SUCCEEDED:
                break
            if may_have_finished_steps(self._read(run)):
                return self._refuse(self._read(run))
        return FirstStep()

    def _refuse_if_meant_as_re_run(self, listing: Listing) -> FirstStep | Verdict:
        """Run the whole job, unless another launch id has just left the same work half done."""
        begun = [run for run in listing.runs if run.state not in (State.PENDING, State.WITHDRAWN)]
        last = max(begun, key=lambda run: run.order, default=None)
        if not (last and last.attempt and last.state is State.FAILED):
            return FirstStep()
        age = listing.now - (last.ended or last.order[0])
        if last.attempt.digest not in self._request.digests or age > RECENT_FAILURE:
            return FirstStep()
        last = self._read(last)
        if _all_finished(last) or not may_have_finished_steps(last):
            return FirstStep()
        return _refusal(
            Code.MEANT_AS_RE_RUN,
            f"The job's latest run, {last.label}, had the same data and failed part-way "
            f"{span(age)} ago, but this is another launch id.",
            f"To restart that run, re-run its task, or set {ref('launch_id')} to its launch id.",
            f"To run all steps under this launch id, set {ref('restart_from')} to first.",
        )

    def _at_cancelled_step(self, attempts: list[Run], programs: list[str]) -> FirstStep | Verdict:
        latest = self._read(attempts[0])
        if not (step := cancelled_step(latest)):
            return self._refuse(latest)
        if _programs(latest.steps) == programs:  # It was the whole job as that is now.
            return FirstStep(1 + latest.steps.index(step))
        return self._at_number(step.number, attempts, programs)

    def _at_number(
        self, number: int, attempts: list[Run], programs: list[str]
    ) -> FirstStep | Verdict:
        """Begin at this step of the whole job, if that still has the programs that it had."""
        if number > len(programs):
            what = f"The job has {len(programs)} steps now, so it cannot begin at step {number}."
            return _refusal(
                Code.STEPS_CHANGED, what, f"Correct the steps or {ref('restart_from')}."
            )
        steps: dict[int, StepResult] = {}  # By number, each as the latest attempt with it left it.
        for run in attempts:
            steps = {step.number: step for step in self._read(run).steps} | steps
            if 1 in steps:
                break
        earlier_programs = [steps[each].program for each in sorted(steps)]
        is_counted = not _first_attempt_is_deleted(attempts) or earlier_programs == programs
        # Without the first attempt, the steps of a restart are known only to be the job's last.
        if earlier_programs != (programs if is_counted else programs[-len(steps) :]):
            return _refusal(
                Code.STEPS_CHANGED,
                f"The job's programs are now {listed(programs)}, which are not those of the "
                "attempt to restart.",
                f"Put the steps back as they were, or set {ref('restart_from')} to first.",
            )
        before = [
            replace(steps[each], number=position)
            for position, each in enumerate(sorted(steps), 1 + len(programs) - len(steps))
            if position < number
        ]
        return FirstStep(number, tuple(step for step in before if not _has_finished(step)))

    def _refuse(self, run: Run) -> Verdict:
        """Refuse a re-run because of this attempt, and repeat its error."""
        assert run.attempt
        error = excerpt(self._context.events.hide(run.error), 500).rstrip(".")
        what = f"Attempt {run.attempt.number} {what_became_of(run)}"
        needs_id = _needs_run_again_after(run, restarts_at_failed_step=True)
        code = Code.NEEDS_RUN_AGAIN_AFTER if needs_id else Code.STEPS_FINISHED
        explanation = f"{what}: {error}." if error else f"{what}."
        return _refusal(code, explanation, *restart_advice(self._context, run))


def cancelled_step(run: Run) -> StepResult | None:
    """Return the step that SAP cancelled, if it has said that there is one."""
    return next((step for step in run.steps if step.state is StepState.CANCELLED), None)


def may_have_finished_steps(run: Run) -> bool:
    """Whether a step had finished by the end of this run, or SAP does not say."""
    step = cancelled_step(run)
    return not step or step.number > 1


def what_became_of(run: Run) -> str:
    """Return how a run whose steps have been read went, in words that follow "Attempt 2"."""
    step, code = cancelled_step(run), run.return_code
    if run.was_aborted:
        return "was aborted by somebody" + (f" in {_name(step)}" if step else "")
    if code and code.is_too_high:
        return f"ended with return code {code.code} in step {code.step}"
    if step:
        finished = ", after the steps before it had finished" if step.number > 1 else ""
        child = " and a child job had failed" if run.has_failed_child and finished else ""
        return f"failed in {_name(step)}{finished}{child}"
    if _all_finished(run):
        return "failed although no step of its own was cancelled"
    return "did not succeed, and SAP does not say which of its steps finished"


def restart_advice(context: Context, run: Run) -> tuple[str, ...]:
    """Return the next step after a failure that a plain re-run cannot fix, and further advice."""
    fields, step, code = context.fields, cancelled_step(run), run.return_code
    restart_from, again_after = ref("restart_from"), ref("run_again_after")
    can_skip_steps = isinstance(context.system, StartsAtAStep)
    restarts_at_failed_step = bool(step and can_skip_steps)
    needs_id = _needs_run_again_after(run, restarts_at_failed_step=restarts_at_failed_step)
    settings, advice = [], []
    if not (fields.launch_id or context.state.watching):
        settings.append(f"{ref('launch_id')} set to {context.events.progress.launch_id}")
    if needs_id:
        settings.append(f"{again_after} set to {run.schedule_id}")
    if needs_id and _has_no_later_step(run):
        if fields.restart_from == "failed" and not step:
            settings.append(f"{restart_from} set to first")
    elif restarts_at_failed_step:
        settings.append(f"{restart_from} set to failed")
        advice.append(f"With {restart_from} set to first, the finished steps run again too.")
    else:
        settings.append(f"{restart_from} set to first")
        advice.append(f"With {restart_from} set to first, every step runs again.")
        if not can_skip_steps:
            advice.append("This tool cannot restart an application job at a later step.")
    if can_skip_steps and len(run.steps) > 1:
        advice.append(
            f"To begin at any other step, set {restart_from} to its number, and {again_after} to "
            f"{run.schedule_id}."
        )
    if code and code.is_too_high and _all_finished(run):
        limit = f"{ref('max_return_code')} set to {code.code}"
        advice.append(f"If that return code is acceptable, re-run with {limit}.")
    if run.was_aborted or (needs_id and not restarts_at_failed_step):
        condition = "Only if it must run again,"
    elif needs_id:
        condition = "Only if you accept what the finished steps have done,"
    elif restarts_at_failed_step:
        condition = "Fix the cause and"
    else:
        condition = "Only if its finished steps may be repeated,"
    return f"{condition} re-run with {' and '.join(settings)}.", *advice


def needs_more_than_a_re_run(run: Run) -> bool:
    """Whether a plain re-run would be refused after this failed run, as far as that is known."""
    if not run.steps:
        return _needs_run_again_after(run) or run.step_count > 1
    return _needs_run_again_after(run) or may_have_finished_steps(run)


def warning_of_skipped(steps: tuple[StepResult, ...]) -> str:
    """Return the warning that a restart at a step's number has left these steps undone."""
    return f"This restart skipped what had not finished: {listed(list(map(_name, steps)))}."


def _needs_run_again_after(run: Run, *, restarts_at_failed_step: bool = False) -> bool:
    """Whether only `run_again_after` may start the job again, so that no retry does it.

    A restart that skips steps needs it after a failed child job too, since a success would hide it.
    """
    step = cancelled_step(run)
    skips_steps = (
        restarts_at_failed_step and not _has_no_later_step(run) and not (step and step.number == 1)
    )
    hides_a_child = skips_steps and run.has_failed_child
    is_too_high = run.return_code and run.return_code.is_too_high
    return bool(run.was_aborted or is_too_high or hides_a_child)


def _first_attempt_is_deleted(attempts: list[Run]) -> bool:
    return all(run.attempt and run.attempt.number > 1 for run in attempts)


def _may_be_an_uncounted_restart(attempts: list[Run], latest: Run, programs: list[str]) -> bool:
    """Whether the latest attempt has fewer steps than the job, and SAP no longer shows why."""
    is_shorter = bool(latest.steps) and latest.steps[-1].number < len(programs)
    return is_shorter and _first_attempt_is_deleted(attempts)


def _has_no_later_step(run: Run) -> bool:
    """Whether "run it again" has one meaning, because no later step of the job is left to do."""
    return _has_one_step(run) or _all_finished(run)


def _has_one_step(run: Run) -> bool:
    return [step.number for step in run.steps] == [1]


def _all_finished(run: Run) -> bool:
    return bool(run.steps) and all(map(_has_finished, run.steps))


def _has_finished(step: StepResult) -> bool:
    return step.state is StepState.FINISHED


def _name(step: StepResult) -> str:
    return f"step {step.number} ({step.program})" if step.program else f"step {step.number}"


def _programs(steps: tuple[StepResult, ...]) -> list[str]:
    return [step.program for step in steps]


def _refuse_number_without_its_attempt() -> Verdict:
    return _refusal(
        Code.BAD_INPUT,
        f"A step's number as {ref('restart_from')} applies only to the attempt that "
        f"{ref('run_again_after')} names, and that is not this launch id's latest.",
        f"Correct {ref('run_again_after')}, or leave {ref('restart_from')} out.",
    )


def _refuse_uncounted_restart(run: Run) -> Verdict:
    return _refusal(
        Code.STEPS_FINISHED,
        f"The last attempt had only the programs {listed(_programs(run.steps))}, and SAP has "
        "deleted the first, so it is not known which steps of the whole job have finished.",
        f"Re-run with {ref('restart_from')} set to the number of a step in the whole job, and "
        f"{ref('run_again_after')} set to {run.schedule_id}.",
    )


def _refusal(code: Code, explanation: str, next_step: str, *advice: str) -> Verdict:
    what = "was not started, and nothing was changed"
    return Verdict(Outcome.INVALID, (code,), what, explanation, next_step, advice)
