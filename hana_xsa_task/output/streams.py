"""Writing to standard output and standard error, without ever waiting for their readers."""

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


class Worker:
    """Does jobs in order, on a thread that does not keep the process alive.

    A job's error is ignored. Behind a job that is stuck, only the newest jobs are kept.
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
        # Where no thread can be had, no request can be sent either: only the verdict is left.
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


_GRACE = 0.75  # With the time that a launch takes to stop, this stays within the promised 5 s.
_CHUNK = 4096
_PAUSE_WHEN_FULL = 0.01


class _BlockingFile(io.RawIOBase):
    """A file descriptor whose writes wait for room, even if it is in non-blocking mode.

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
    """Writes to one file, pipe or terminal. Two streams that share it keep their order."""

    last_progress = 0.0

    def copy(self, pieces: Iterable[str], stream: TextIO) -> None:
        # Python flushes `stream` as it exits, and would wait for a write that is stuck in it.
        with (
            _never_failing(stream),
            io.TextIOWrapper(
                io.BufferedWriter(_BlockingFile(stream.fileno())),
                encoding=stream.encoding,
                errors="backslashreplace",
            ) as file,
        ):
            for piece in pieces:
                for start in range(0, len(piece), _CHUNK):
                    file.write(piece[start : start + _CHUNK])
                    self.last_progress = time.monotonic()


_writers: dict[tuple[int, int], _Writer] = {}


def write(stream: TextIO | None, text: str) -> None:
    write_pieces(stream, [text])


def write_pieces(stream: TextIO | None, pieces: Iterable[str]) -> None:
    """Return at once. Each piece is made only when the reader has taken the one before it."""
    if stream is None:
        return
    if writer := _writer(stream):
        writer.submit(lambda: writer.copy(pieces, stream))
        return
    with _never_failing(stream):
        for piece in pieces:
            stream.write(piece.encode(errors="backslashreplace").decode())
        stream.flush()


def is_behind() -> bool:
    """Whether anything is still waiting to be written."""
    return bool(_busy())


def wait_for_readers(timeout: float = 0, hurry: Callable[[], bool] = lambda: False) -> None:
    """Wait until all is written, no reader has taken anything for `timeout` seconds, or a short
    grace has passed since `hurry()` came true."""
    began = unhurried = time.monotonic()
    while busy := _busy():
        now = time.monotonic()
        if not hurry():
            unhurried = now
        progress = max(began, *(writer.last_progress for writer in busy))
        if (left := min(progress + max(timeout, _GRACE), unhurried + _GRACE) - now) <= 0:
            return
        busy[0].idle.wait(min(left, SLICE))


def _busy() -> list[_Writer]:
    return [writer for writer in list(_writers.values()) if not writer.idle.is_set()]


def _writer(stream: TextIO) -> _Writer | None:
    """None for a stream that has no file behind it."""
    try:
        status = os.fstat(stream.fileno())
    except (AttributeError, OSError, ValueError):
        return None
    file = status.st_dev, status.st_ino
    return _writers.get(file) or _writers.setdefault(file, _Writer())


@contextmanager
def _never_failing(stream: TextIO) -> Iterator[None]:
    try:
        yield
    except BrokenPipeError:
        pass  # A reader such as `head` has all that it wants.
    except Exception as error:
        if stream is not sys.stderr:
            write(sys.stderr, f"The output is incomplete: {error!r}. The exit code stands.\n")
