"""The results of operations as pages."""

import os
import shutil
import sys
import textwrap
from collections.abc import Iterator, Sequence
from itertools import accumulate

from ..operations.changes import Activation, Change, Deactivation, Pruning
from ..operations.check import CheckReport
from ..operations.listings import History, JobEntry, RunEntry, ScheduleEntry
from ..operations.status import JobStatus, Summary
from ..text import bar, excerpt, printable, span
from .report import Page

NEEDS_ATTENTION = 3
_BAR = 10
_MOST_RUNS_NAMED = 3


def check(report: CheckReport) -> Page:
    failed = [each.name for each in report.checks if each.result == "fails"]

    def lines() -> Iterator[str]:
        for each in report.checks:
            head = f"{each.result:10}{each.name:15}"
            yield from wrapped(head + each.detail, below=" " * len(head))
            yield from wrapped(report.causes.get(each.name, ""), " " * len(head), " " * len(head))

    return Page(
        exit_code=NEEDS_ATTENTION if failed else 0,
        status_description=f"These assumptions fail: {', '.join(failed)}." if failed else "",
        document={"checks": report.checks, "quirks": report.quirks},
        lines=lines(),
    )


def status(found: Sequence[JobStatus]) -> Page:
    def lines() -> Iterator[str]:
        rows = [row for job in found for row in _rows(job)]
        yield from table(["JOB", "ATTENTION", "LAST RESULT", "NOW"], rows)
        for job in found:
            yield from _details(job)

    count = sum(bool(job.attention) for job in found)
    return Page(
        exit_code=NEEDS_ATTENTION if count else 0,
        status_description=f"Jobs that need attention: {count} of {len(found)}." if count else "",
        document={"jobs": found},
        lines=lines(),
    )


def jobs(found: Sequence[JobEntry], *, schedules: bool) -> Page:
    def lines() -> Iterator[str]:
        rows = [
            [j.job_name, j.job_id != j.job_name and j.job_id, _yes(j.active), j.description]
            for j in found
        ]
        yield from table(["JOB", "ID", "ACTIVE", "DESCRIPTION"], rows)
        if schedules:
            listed = [
                each for job in found for each in (*(job.schedules or ()), *(job.pending or ()))
            ]
            yield from _schedules(listed)
        for job in unread:
            yield from wrapped(f"{job.job_name}: {job.error}")

    unread = [job for job in found if job.error]
    names = ", ".join(job.job_name for job in unread)
    return Page(
        exit_code=int(bool(unread)),
        status_description=f"The schedules of these jobs cannot be read: {names}." if names else "",
        document={"jobs": found},
        lines=lines(),
    )


def history(found: History) -> Page:
    def lines() -> Iterator[str]:
        yield f"History of {found.job_name}" + ("." if found.active else ", which is inactive.")
        yield from _schedules(found.schedules, from_column=1)
        yield from _runs(found.runs)
        if not found.complete:
            oldest = found.reaches_back_to
            reach = f"Results reach back only to {oldest}" if oldest else "There are no results"
            yield from wrapped(f"{reach}. Older runs may be missing: SAP deletes them in time.")
        if found.cut:
            yield from wrapped("The scheduler has cut its list of runs, so some may be missing.")

    return Page(document=vars(found), lines=lines())


def deactivation(done: Deactivation) -> Page:
    verb = "Would switch off" if done.dry_run else "Switched off"
    lines = [
        f"{verb} schedule {id} of {job.job_name}." for job in done.jobs for id in job.switched_off
    ]
    lines += [
        f"May or may not have switched off schedule {id} of {job.job_name}."
        for job in done.jobs
        for id in job.in_doubt
    ]
    off = sum(len(job.already_off) for job in done.jobs)
    return _page(done, [*lines, f"{verb} {len(done.deactivated)} in all; already off: {off}."])


def activation(done: Activation) -> Page:
    verb = "Would switch on" if done.dry_run else "Switched on"
    lines = [
        f"{'Already on:' if id in done.already_on else verb} schedule {id}."
        for id in done.activated
    ]
    lines += [f"May or may not have switched on schedule {id}." for id in done.in_doubt]
    return _page(done, lines)


def pruning(done: Pruning) -> Page:
    lines = [f"Would delete schedule {id}." for id in done.deleted if done.dry_run]
    verb = "Would delete" if done.dry_run else "Deleted"
    kept = (
        f" Kept {done.kept} that ended too recently or with no known result, or that follow such "
        "an attempt."
    ) * bool(done.kept)
    return _page(done, [*lines, f"{verb} {len(done.deleted)} of this tool's schedules.{kept}"])


def _page(done: Change, lines: Sequence[str]) -> Page:
    document = {key: value for key, value in vars(done).items() if key != "error"}
    code, error = int(bool(done.error)), done.error or ""
    return Page(exit_code=code, status_description=error, document=document, lines=lines)


def _rows(job: JobStatus) -> Iterator[list[str]]:
    """The job's row, and one for each key that needs attention, with the id to watch."""
    yield [job.job_name, ",".join(job.attention), "" if job.error else _latest(job), _now(job)]
    for key in (key for key in job.keys.values() if key.attention):
        run = key.unresolved[0] if key.unresolved else key.running[0]
        launch = run.launch_id
        id = launch if launch and not launch.startswith("~") else run.schedule_id
        yield [f"  {id}", ",".join(key.attention), _latest(key), _now(key)]


def _details(job: JobStatus) -> Iterator[str]:
    """Say below the table what is wrong with a job, and which command to type next."""
    notes = [
        f"{run.result}: {run.started_by or run.schedule_id}"
        + (f", started {run.started_at}" if run.started_at else "")
        + (f": {excerpt(run.error, 100)}" if run.error else "")
        for run in job.unresolved[:_MOST_RUNS_NAMED]
    ]
    if more := job.unresolved[_MOST_RUNS_NAMED:]:
        notes.append(f"Earlier runs that need attention too: {len(more)}.")
    notes += filter(None, [job.error, job.advice])
    if notes or job.command:
        yield from ["", f"{job.job_name}:"]
    for note in notes:
        yield from wrapped(note, "  ", "    ")
    if job.command:
        yield f"  Next: {job.command}"  # On one line, however long, so that it can be pasted.


def _latest(job: Summary) -> str:
    ago = "" if job.latest_age is None else f" {span(round(job.latest_age)).split()[0]} ago"
    return f"{job.latest.result}{ago}" if job.latest else "no run"


def _now(job: Summary) -> str:
    parts = [f"{job.waiting} waiting"] * bool(job.waiting)
    if run := max(job.running, key=lambda each: each.seconds, default=None):
        usual = "" if job.usual_duration is None else f" of {span(job.usual_duration)}"
        doing = (
            f"due {span(run.seconds)}"
            if run.state == "pending"
            else f"runs {span(run.seconds)}{usual}"
        )
        parts.insert(0, doing + f" +{len(job.running) - 1}" * bool(job.running[1:]))
    return ", ".join(parts)


def _schedules(schedules: Sequence[ScheduleEntry], from_column: int = 0) -> Iterator[str]:
    header = ["JOB", "SCHEDULE", "ACTIVE", "WHEN", "NEXT RUN", "DESCRIPTION", "DATA"]
    rows = [
        list(
            (
                vars(each) | {"active": _yes(each.active), "recurrence": each.recurrence or "once"}
            ).values()
        )
        for each in schedules
    ]
    yield ""
    if rows:
        yield from table(header[from_column:], [row[from_column:] for row in rows])
    else:
        yield "No recurring schedules."


def _runs(runs: Sequence[RunEntry]) -> Iterator[str]:
    longest = max((run.duration or 0 for run in runs), default=0) or 1
    header = ["STARTED", "RESULT", "TOOK", "", "ID TO WATCH", "STARTED BY", "ERROR"]
    header += ["DATA"] * any(run.data for run in runs)
    rows = []
    for run in runs:
        took = run.duration
        duration = [None, None] if took is None else [span(took), bar(took / longest, _BAR)]
        origin, error = excerpt(run.started_by, 60), excerpt(run.error or "", 100)
        key = run.run_id if run.recurring else run.schedule_id
        rows.append(
            [run.started_at, run.result, *duration, key, origin, error, run.data][: len(header)]
        )
    yield ""
    yield from table(header, rows) if rows else ["No runs."]


def _yes(value: bool) -> str:
    return "yes" if value else "no"


_GAP, _INDENT = "  ", "    "


def table(header: Sequence[str], rows: Sequence[Sequence[object]]) -> Iterator[str]:
    """Columns that do not fit go below their row, so that no id or name is ever cut.

    One without a header is an ornament, and is then left out.
    """
    cells = [[printable(str(cell or "")).expandtabs(1) for cell in row] for row in [header, *rows]]
    widths, room = [max(map(len, column)) for column in zip(*cells, strict=True)], width()
    shown = list(range(len(header)))
    if sum(widths) + len(_GAP) * (len(widths) - 1) > room:
        shown = [column for column in shown if header[column]]
    ends = accumulate(widths[column] + len(_GAP) for column in shown)
    fitting = max(sum(end - len(_GAP) <= room for end in ends), 1)
    for row in cells:
        yield _GAP.join(row[column].ljust(widths[column]) for column in shown[:fitting]).rstrip()
        for column in shown[fitting:] if row is not cells[0] else ():
            if row[column]:
                yield from wrapped(
                    f"{header[column].lower()}: {row[column]}", _INDENT, _INDENT + _GAP
                )


def wrapped(text: str, indent: str = "", below: str = "") -> list[str]:
    return textwrap.wrap(
        text, width(), initial_indent=indent, subsequent_indent=below, break_on_hyphens=False
    )


def width() -> int:
    """A pipe has no width, so each row stays on one line for programs such as grep."""
    limited = os.environ.get("COLUMNS") or (sys.stdout and sys.stdout.isatty())
    return max(shutil.get_terminal_size().columns, 40) if limited else sys.maxsize
