"""The results of operations as pages."""

from collections.abc import Iterator, Sequence

from ..operations.changes import Activation, Change, Pruning
from ..operations.listings import History, JobEntry, RunEntry, ScheduleEntry
from .page import Page
from .text import bar, excerpt, printable, span

_BAR = 10


def jobs(found: Sequence[JobEntry], *, schedules: bool) -> Page:
    def lines() -> Iterator[str]:
        rows = [
            [j.job_name, j.job_id != j.job_name and j.job_id, _yes(j.active), j.description]
            for j in found
        ]
        yield from _table(["JOB", "ID", "ACTIVE", "DESCRIPTION"], rows)
        if schedules:
            yield from _recurring([each for job in found for each in job.schedules or ()])

    return Page(document={"jobs": found}, lines=lines())


def history(found: History) -> Page:
    def lines() -> Iterator[str]:
        yield f"History of {found.job_name}" + ("." if found.active else ", which is inactive.")
        yield from _recurring(found.schedules, from_column=1)
        yield from _runs(found.runs)

    return Page(document=vars(found), lines=lines())


def activation(done: Activation) -> Page:
    verb = "Would switch on" if done.dry_run else "Switched on"
    lines = [
        f"{'Already on:' if id in done.already_on else verb} schedule {id}."
        for id in done.activated
    ]
    return _page(done, lines)


def pruning(done: Pruning) -> Page:
    lines = [f"Would delete schedule {id}." for id in done.deleted if done.dry_run]
    verb = "Would delete" if done.dry_run else "Deleted"
    kept = f" Kept {done.kept} that ended too recently or with no known result." * bool(done.kept)
    return _page(done, [*lines, f"{verb} {len(done.deleted)} of this tool's schedules.{kept}"])


def _page(done: Change, lines: Sequence[str]) -> Page:
    document = {key: value for key, value in vars(done).items() if key != "error"}
    code, error = int(bool(done.error)), done.error or ""
    return Page(exit_code=code, status_description=error, document=document, lines=lines)


def _recurring(schedules: Sequence[ScheduleEntry], from_column: int = 0) -> Iterator[str]:
    header = ["JOB", "RECURRING SCHEDULE", "ACTIVE", "WHEN", "NEXT RUN", "DESCRIPTION", "DATA"]
    rows = [list((vars(each) | {"active": _yes(each.active)}).values()) for each in schedules]
    yield ""
    if rows:
        yield from _table(header[from_column:], [row[from_column:] for row in rows])
    else:
        yield "No recurring schedules."


def _runs(runs: Sequence[RunEntry]) -> Iterator[str]:
    longest = max((run.duration or 0 for run in runs), default=0) or 1
    rows = []
    for run in runs:
        took = run.duration
        duration = [None, None] if took is None else [span(took), bar(took / longest, _BAR)]
        origin, error = excerpt(run.started_by, 60), excerpt(run.error or "", 100)
        key = run.run_id if run.recurring else run.schedule_id
        rows.append([run.started_at, run.result, *duration, key, origin, error])
    header = ["STARTED", "RESULT", "TOOK", "", "ID TO WATCH", "STARTED BY", "ERROR"]
    yield ""
    yield from _table(header, rows) if rows else ["No runs."]


def _table(header: Sequence[str], rows: Sequence[Sequence[object]]) -> Iterator[str]:
    cells = [[printable(str(cell or "")).expandtabs(1) for cell in row] for row in [header, *rows]]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    widths[-1] = 0
    return ("  ".join(map(str.ljust, row, widths)).rstrip() for row in cells)


def _yes(value: bool) -> str:
    return "yes" if value else "no"
