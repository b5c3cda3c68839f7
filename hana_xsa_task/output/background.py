"""Work that may block for ever, kept off the launch's thread."""

import threading
from collections import deque
from collections.abc import Callable
from contextlib import suppress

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
