"""A launch or a page as plain lines, for people and for an agent's task output."""

import json
import re
import sys
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace
from typing import Any

from ..model.result import Event, LogLine, Result
from ..text import printable
from .streams import write, write_pieces


@dataclass(frozen=True, kw_only=True)
class Page:
    """`lines` may be lazy, so that nobody lays out a table that is not shown."""

    exit_code: int = 0
    status_description: str = ""
    document: dict[str, Any] = field(default_factory=dict)
    lines: Iterable[str] = ()


_LINE = re.compile(r"[^\n]*\n|[^\n]+")


class Report:
    """Standard output gets the steps, the run's log and, last, the verdict."""

    def event(self, event: Event) -> None:
        if event.kind != "warning":  # Warnings are among the diagnostics.
            self.line(event.message)

    def line(self, text: str) -> None:
        write(sys.stdout, printable(text) + "\n")

    def diagnostic(self, text: str) -> None:
        write(sys.stderr, printable(text) + "\n")

    def answer(self, answer: Result | Page) -> None:
        lines = answer.lines if isinstance(answer, Page) else dashboard(answer)
        write_pieces(sys.stdout, (printable(line) + "\n" for line in lines))
        if isinstance(answer, Result):
            self.verdict(answer)
        elif answer.status_description:
            self.diagnostic(answer.status_description)

    def verdict(self, result: Result) -> None:
        self.line(verdict(result))


def verdict(result: Result) -> str:
    return f"{result.outcome} (exit {result.exit_code}): {result.status_description}"


def dashboard(result: Result) -> Iterator[str]:
    if not result.run_id:
        return
    facts = {
        "Job": result.job_name,
        "Job id": result.job_id if result.job_id != result.job_name else None,
        "Schedule id": result.schedule_id,
        "Run id": result.run_id,
        "Scheduled": result.scheduled_at,
        "Started": result.started_at,
        "Completed": result.completed_at,
        "Status": result.run_status,
        "State": result.run_state,
        "HTTP status": result.http_status,
    }
    yield ""
    yield from (f"{name + ':':13}{fact}" for name, fact in facts.items() if fact is not None)
    if result.log:
        yield "Log:"
    for entry in result.log:
        yield from _log_lines(entry)
    yield ""


def _log_lines(entry: LogLine) -> Iterator[str]:
    """Always indented, so that no line of a log can pass for one of ours."""
    head = [str(part) for part in (entry.time, entry.type, entry.code) if part not in (None, "")]
    lines = (found[0].rstrip("\r\n") for found in _LINE.finditer(entry.text))
    yield "  " + "  ".join([*head, next(lines, "")]).rstrip()
    yield from (f"{'    ' if head else '  '}{line}" for line in lines)


def json_pieces(answer: Result | Page) -> Iterator[str]:
    """One line of JSON, in pieces: there may be no memory for another copy of a huge log."""
    if isinstance(answer, Result):
        document = json.loads(replace(answer, log=()).to_json()) | {"log": answer.log}
    else:
        head = {"status_description": answer.status_description} if answer.exit_code else {}
        document = {"exit_code": answer.exit_code, **head, **answer.document}
    yield from json.JSONEncoder(default=vars).iterencode(document)
    yield "\n"


def json_text(result: Result | Page) -> str:
    """The whole document or, if there is no memory for that, all but the log."""
    if isinstance(result, Page):
        return "".join(json_pieces(result)).rstrip()
    try:
        return result.to_json()
    except MemoryError:
        warnings = (*result.warnings, "The job's log is too large for this result.")
        return replace(result, log=(), warnings=warnings).to_json()
