"""The file that `deactivate` saves and `activate` restores from.

Each line is a JSON object with `job_name` and `switched_off`, as the result of a `run` has them,
and `next_run_at`. A line with `restored` ends a cut-over: once another begins below it, those
above no longer count. This is a stored format: every later release must read it.
"""

import errno
import json
import os
import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from datetime import datetime
from pathlib import Path
from typing import Any, NamedTuple

from ..model.errors import Failure, Invalid
from ..model.runs import Schedule
from ..output.text import stamp
from ..settings.data import documents
from ..settings.files import STDIN, read_text
from ..timing.timer import Timer

_COMMENT = re.compile(r"^[ \t]*(#|//).*", re.MULTILINE)
_SIZE_LIMIT = 64  # In MB. The result of a run holds the job's log.


class Saved(NamedTuple):
    job_name: str
    schedule_id: str
    due: float | None = None


def load(path: Path | str, timer: Timer) -> list[Saved]:
    if not (
        found := _parse("from_file", read_text("from_file", path, timer, megabytes=_SIZE_LIMIT))
    ):
        raise Invalid(from_file=f"{path} names no schedule that was switched off")
    return found


def note_restored(path: Path | str) -> None:
    """In a file that `deactivate` saved, so that the next cut-over may use it again."""
    with suppress(OSError):
        file = Path(path).expanduser()
        if (
            path != STDIN
            and file.is_file()
            and re.search(rb'"next_run_at": .*}\s*\Z', file.read_bytes())
        ):
            _append(file, {"restored": True})


class Record:
    """Making one checks the file, and changes nothing."""

    def __init__(self, path: Path | str, timer: Timer) -> None:
        self._path = Path(path).expanduser().resolve()
        place = self._path if self._path.exists() else f"{self._path.parent}/."
        if path == STDIN or not os.access(place, os.W_OK):
            raise Invalid(save=f"cannot write {path}")
        if self._path.exists() and (text := read_text("save", path, timer, megabytes=_SIZE_LIMIT)):
            is_utf_8 = self._path.stat().st_size < 2 * len(text)
            if not is_utf_8 or (text.strip() and not _parse("save", text)):
                raise Invalid(save=f"{path} exists, and is not a file that this command saved")

    def add(self, job_name: str, schedule: Schedule) -> None:
        line = {
            "job_name": job_name,
            "switched_off": [schedule.id],
            "recurrence": schedule.recurrence,
            "next_run_at": stamp(schedule.due),
        }
        try:
            _append(self._path, line)
        except OSError as error:
            raise Failure(f"Cannot write {self._path}: {error.strerror}.") from None


def _append(path: Path, document: Mapping[str, object]) -> None:
    """In one write, so that commands which share the file lose nothing."""
    line = f"{json.dumps(document)}\n".encode()
    with path.open("ab", buffering=0) as file:
        if (written := file.write(line)) < len(line):
            file.truncate(file.tell() - written)  # Half a line would spoil the whole file.
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
        os.fsync(file.fileno())


def _parse(field: str, text: str) -> list[Saved]:
    """Of a schedule that was saved twice, the later line counts."""
    found: list[Saved] = []
    was_restored = False
    try:
        for document in documents(_COMMENT.sub("", text)):
            if more := list(_saved_in(document)):
                found, was_restored = [] if was_restored else found, False
                found += more
            was_restored |= "restored" in document
    except ValueError as error:
        raise Invalid(**{field: str(error)}) from None
    return list({(saved.job_name, saved.schedule_id): saved for saved in found}.values())


def _saved_in(document: Any) -> Iterator[Saved]:
    match document:
        case {"dry_run": True}:
            pass
        case {"job_name": str(job_name), "switched_off": list(ids)}:
            due = document.get("next_run_at")
            due = (
                datetime.fromisoformat(str(due).replace("Z", "+00:00")).timestamp() if due else None
            )
            yield from (Saved(job_name, str(id), due) for id in ids)
        case {"jobs": list(jobs)}:  # What `deactivate --json` prints.
            for job in jobs:
                yield from _saved_in(job)
