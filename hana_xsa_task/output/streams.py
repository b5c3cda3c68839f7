"""This module writes to standard output and standard error without waiting for their readers.

A reader that is slow or stuck must not delay a launch. So `write` hands its text to a thread, of
which each file has one, and a command calls `wait_for_readers` before it exits. `Worker`, the queue
behind that, also serves other output that may hang.
"""

import errno
import io
import os
import sys
import threading
import time
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from typing import Any, TextIO

from ..timing.timer import SLICE

_BACKLOG = 10_000
_GRACE = 0.75  # With the time that a launch takes to stop, this stays within the promised 5 s.
_CHUNK = 4096
_PAUSE_WHEN_FULL = 0.01

_writers: dict[object, "_Writer"] = {}  # One for each file, pipe or terminal.


def write(stream: TextIO | None, text: str) -> None:
    """Queue the text for the stream, and return at once."""
    write_pieces(stream, [text])


def write_pieces(stream: TextIO | None, pieces: Iterable[str]) -> None:
    """Queue the pieces for the stream, and return at once.

    Each piece is produced only when the reader has taken the one before it. A stream with no file
    behind it is written to directly.
    """
    if stream is None:
        return
    if writer := _writer_for(stream):
        writer.submit(lambda: writer.copy(pieces, stream))
        return
    with _never_failing(stream):
        for piece in pieces:
            stream.write(piece.encode(errors="backslashreplace").decode())
        stream.flush()


def is_terminal(stream: TextIO | None) -> bool:
    """Return whether the output stream is a terminal.

    Windows calls its null device a terminal too, but only a real one has a size.
    """
    try:
        return stream is not None and bool(os.get_terminal_size(stream.fileno()))
    except (AttributeError, OSError, ValueError):
        return False


def is_behind() -> bool:
    """Return whether anything is still waiting to be written."""
    return bool(_busy_writers())


def wait_for_readers(timeout: float = 0, hurry: Callable[[], bool] = lambda: False) -> None:
    """Wait until all output has been written.

    It gives up when no reader has taken anything for `timeout` seconds, or shortly after `hurry()`
    has become true.
    """
    began = last_unhurried = time.monotonic()
    while busy := _busy_writers():
        now = time.monotonic()
        if not hurry():
            last_unhurried = now
        last_progress = max(began, *(writer.last_progress for writer in busy))
        give_up_at = min(last_progress + max(timeout, _GRACE), last_unhurried + _GRACE)
        if give_up_at <= now:
            return
        busy[0].idle.wait(min(give_up_at - now, SLICE))


class Worker:
    """A worker calls the functions that it is given, its jobs, in order and on a thread of its own.

    The thread does not keep the process alive, and a job's error is ignored. If too many jobs pile
    up behind one that is stuck, the oldest are dropped. `idle` is set while there is nothing to do.
    """

    def __init__(self) -> None:
        self.idle = threading.Event()
        self.idle.set()
        self._jobs: deque[Callable[[], object]] = deque(maxlen=_BACKLOG)
        self._submitted = threading.Condition()
        self._thread = threading.Thread(target=self._work, daemon=True)
        with suppress(RuntimeError):
            self._thread.start()

    def submit(self, job: Callable[[], object]) -> None:
        """Queue the job and return at once. If the thread could not be started, do the job now."""
        # Without threads no request can be sent either, so this can delay only the verdict.
        if not self._thread.is_alive():
            with suppress(Exception):
                job()
            return
        with self._submitted:
            self._jobs.append(job)
            self.idle.clear()
            self._submitted.notify()

    def _work(self) -> None:
        while True:
            with self._submitted:
                while not self._jobs:
                    self.idle.set()
                    self._submitted.wait()
                job = self._jobs.popleft()
            with suppress(Exception):
                job()


class _BlockingFile(io.RawIOBase):
    """This wraps a file descriptor so that writes wait for room, even in non-blocking mode.

    The mode is left as it is, because the process that set it shares it with us.
    """

    def __init__(self, descriptor: int) -> None:
        self._file = open(descriptor, "wb", buffering=0, closefd=False)  # noqa: SIM115

    def writable(self) -> bool:
        return True

    def write(self, data: Any) -> int:
        while not (written := self._file.write(data)) and data:
            time.sleep(_PAUSE_WHEN_FULL)  # Not select, which on Windows takes only sockets.
        return written


class _Writer(Worker):
    """This writes to one file, pipe or terminal. Two streams that share it keep their order."""

    last_progress = 0.0

    def copy(self, pieces: Iterable[str], stream: TextIO) -> None:
        """Write the pieces to the file behind `stream`, and note the time of each step forward."""
        # This bypasses `stream`: Python flushes that as it exits, and would wait for a stuck write.
        with (
            _never_failing(stream),
            io.TextIOWrapper(
                io.BufferedWriter(_BlockingFile(stream.fileno())),
                encoding=_encoding_for(stream),
                errors="backslashreplace",
            ) as file,
        ):
            for piece in pieces:
                for start in range(0, len(piece), _CHUNK):
                    file.write(piece[start : start + _CHUNK])
                    self.last_progress = time.monotonic()


def _encoding_for(stream: TextIO) -> str:
    """Return the stream's encoding, unless that is only the legacy code page of Windows."""
    is_users_choice = os.name != "nt" or os.environ.get("PYTHONIOENCODING")
    return stream.encoding if is_users_choice else "utf-8"


def _busy_writers() -> list[_Writer]:
    return [writer for writer in list(_writers.values()) if not writer.idle.is_set()]


def _writer_for(stream: TextIO) -> _Writer | None:
    """Return the writer of the file behind the stream, or None if there is no such file."""
    try:
        status = os.fstat(stream.fileno())
    except (AttributeError, OSError, ValueError):
        return None
    file: object = status.st_dev, status.st_ino
    if not status.st_ino:  # Windows has no inode for its pipes, nor for its one console.
        file = "console" if is_terminal(stream) else stream.fileno()
    return _writers.get(file) or _writers.setdefault(file, _Writer())


@contextmanager
def _never_failing(stream: TextIO) -> Iterator[None]:
    """Swallow any error in writing to `stream`, and mention it on standard error if possible."""
    try:
        yield
    except Exception as error:
        # A reader such as `head` closes the pipe when it has all it wants. Windows says EINVAL.
        is_closed = isinstance(error, OSError) and error.errno in (errno.EPIPE, errno.EINVAL)
        if not is_closed and stream is not sys.stderr:
            write(sys.stderr, f"The output is incomplete: {error!r}. The exit code stands.\n")
