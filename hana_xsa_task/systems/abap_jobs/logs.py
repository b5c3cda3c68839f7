"""This module reads the job log, steps, child jobs and spool lists of a run that has ended."""

from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import replace
from functools import lru_cache
from typing import Any

from ...model.errors import Failure
from ...model.result import LogLine
from ...model.runs import Run
from ...text import stamp
from ...timing.timer import Overdue
from ...transport.base_client import BaseClient
from .calls import Call, moment, text
from .children import ChildJobs
from .reader import JobDefinition, Reader, with_status
from .results import StepResults
from .spool import SpoolLists
from .step_table import Step
from .xbp import Answer, Xbp, call

_MOST_CHILD_LOGS = 5
_ERROR_TYPES = ("E", "A")
_JOB_CANCELLED, _ABORTED_BY_USER = "00/518", "00/554"
_LINES_WITH_THE_ERROR, _TIME_TO_READ_THE_ERROR = 50, 20
_NO_LOG = ("XM/060", "XM/061")


class _Unread(LogLine):
    """This line stands in place of a job log that exists, and that SAP has refused to give."""


class Logs:
    """Turns what SAP has recorded of a run into log lines."""

    def __init__(
        self, client: BaseClient, xbp: Xbp, reader: Reader, results: StepResults, spool: SpoolLists
    ) -> None:
        self._client = client
        self._xbp = xbp
        self._reader = reader
        self._results = results
        self._spool = spool

    def added_to(self, run: Run, child_jobs: ChildJobs | None) -> Run:
        """Return the run with its times, its log, and the error messages that explain a failure."""
        children = child_jobs.descendants if child_jobs else {}
        failed = _cancelled_children(child_jobs)

        def parse(
            definition: Answer, *logs: Answer
        ) -> tuple[JobDefinition, dict[str, list[LogLine]]]:
            stored = self._reader.parse_definition(definition)
            return stored, dict(zip([run.id, *failed], map(self._job_log_lines, logs), strict=True))

        calls = [call("JOB_DEFINITION_GET", run.id), *map(self._job_log_call, [run.id, *failed])]
        job, logs = self._xbp.ask(calls, parse)
        run = self._results.with_steps(run, job)
        lines = [*logs[run.id], *self._step_lines(run, job.steps)]
        if run.status in ("A", "X"):  # Those of a finished job have been judged already.
            run = self._results.with_codes_of_finished_steps(run)
        for id, status in children.items():
            words = with_status(run, status).detail if status else "gone"
            lines += [LogLine(type="CHILD", text=f"{id}: {status} / {words}"), *logs.get(id, ())]
        if not self._reader.records_children:
            lines.append(
                LogLine(text="(This system does not record child jobs, so none was followed.)")
            )
        first_step = run.steps[0].number if run.steps else 1
        return replace(
            job.header.add_times_to(run),
            log=(*lines, *self._spool.lines(run, job.steps, first_step)),
            error=_error_in(lines),
            errors_logged=sum(line.type in _ERROR_TYPES for line in lines),
            was_aborted=_shows_abort(logs.values()),
        )

    def with_error(self, run: Run, child_jobs: ChildJobs | None) -> Run:
        """Return a failed run with its error and whether it was aborted, if SAP shows those.

        Only the ends of the logs are read, since a log can be too large to be read at all.
        """
        failed = _cancelled_children(child_jobs)
        calls = [
            self._job_log_call(id, last_lines=_LINES_WITH_THE_ERROR) for id in [run.id, *failed]
        ]
        with suppress(Failure, Overdue), self._client.timer.at_most(_TIME_TO_READ_THE_ERROR):
            logs = self._xbp.ask(calls, lambda *answers: list(map(self._job_log_lines, answers)))
            error = _error_in([line for log in logs for line in log])
            return replace(run, error=error, was_aborted=_shows_abort(logs))
        return replace(run, was_aborted=None)

    def _job_log_lines(self, answer: Answer) -> list[LogLine]:
        if answer.refusal:
            words = f"(The job log cannot be read: {answer.refusal.what})"
            return [LogLine(text=words) if answer.refusal.code in _NO_LOG else _Unread(text=words)]
        lines: list[LogLine] = []
        for row in answer["JOB_PROTOCOL_NEW"]:
            if isinstance(row, LogLine):  # `_shrink` has converted it already.
                lines.append(row)
                continue
            lines.append(line := self._line_of(row))
            if dump := " ".join(text(row.get("RABAXKEY")).split()):
                words = f"Short dump {dump}, in ST22"
                lines.append(LogLine(time=line.time, type="DUMP", text=words))
        return lines

    def _line_of(self, row: Mapping[str, Any]) -> LogLine:
        return LogLine(
            time=_time_of(row["ENTERDATE"], row["ENTERTIME"], self._reader.utc_offset),
            type=text(row["MSGTYPE"]) or None,
            code=_code_of(row["MSGID"], row["MSGNO"]),
            text=str(row["TEXT"]).rstrip(),
        )

    def _shrink(self, structure: dict[str, Any]) -> Any:
        """Turn a row of a job log into its line, which takes much less memory.

        The JSON parser calls this for each object of a reply, so it leaves all others as they are.
        """
        is_plain_row = "MSGNO" in structure and not structure.get("RABAXKEY")
        try:
            return self._line_of(structure) if is_plain_row else structure
        except (KeyError, TypeError):
            return structure

    def _job_log_call(self, id: str, last_lines: int = 0) -> Call:
        """Return the call for a job's whole log or, with `last_lines`, for its end."""
        direction = "E" if last_lines else "B"
        read = call("JOB_JOBLOG_READ", id, PROT_NEW="X", LINES=last_lines, DIRECTION=direction)
        return read._replace(shrink=self._shrink)

    def _step_lines(self, run: Run, steps: list[Step]) -> Iterator[LogLine]:
        """Yield a line for each step, with its program, variant, user and return code."""
        codes = self._results.codes_of(run.id, len(steps))
        for step, result, code in zip(steps, run.steps, codes, strict=True):
            variant = f", variant {step.variant}" if step.variant and step.is_abap else ""
            words = f"Step {result.number}: {step.program}{variant}, as {step.user}"
            if run.status == "A" and len(steps) > 1:
                words += f", {result.state.value}"
            if code.code is not None:  # Most programs set no return code.
                words += f", return code {code.code} {code.description}".rstrip()
            yield LogLine(type="STEP", text=words)
        if run.steps and (first := run.steps[0].number) > 1:
            yield LogLine(text=f"(This is a restart. SAP's own log counts step {first} as step 1.)")


def _error_in(lines: list[LogLine]) -> str:
    """Return the last error messages in a log, and its short dump if it has one."""
    errors = [line for line in lines if line.type in _ERROR_TYPES]
    causes = [line.text for line in errors if line.code != _JOB_CANCELLED][-3:]
    dumps = [line.text for line in lines if line.type == "DUMP"][:1]
    return "; ".join(cause.rstrip(".") for cause in causes + dumps)


def _cancelled_children(child_jobs: ChildJobs | None) -> list[str]:
    children = child_jobs.descendants if child_jobs else {}
    return [id for id, status in children.items() if status == "A"][:_MOST_CHILD_LOGS]


def _shows_abort(logs: Iterable[list[LogLine]]) -> bool | None:
    """Whether somebody aborted one of these jobs. It is None if the first one's log was refused."""
    own, *others = logs
    if any(line.code == _ABORTED_BY_USER for log in (own, *others) for line in log):
        return True
    return None if any(isinstance(line, _Unread) for line in own) else False


# Many lines of a long log have the same time and the same message number, and so share the text.
@lru_cache(maxsize=64)
def _time_of(date: str, time: str, utc_offset: float) -> str | None:
    return stamp(moment(date, time, utc_offset))


@lru_cache(maxsize=256)
def _code_of(message_class: str, number: str) -> str:
    return f"{text(message_class)}/{text(number):0>3}"
