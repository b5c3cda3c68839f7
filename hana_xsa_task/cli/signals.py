"""Signals. A handler only tells the clock, so no signal lands in the middle of a change."""

import signal
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from ..clock import Clock, Interrupted

_NAMES = ("SIGINT", "SIGTERM", "SIGBREAK")  # The last is Ctrl-Break, on Windows.


def cancel_on_signals(clock: Clock) -> None:
    _handle(clock.cancel)


@contextmanager
def interrupting(clock: Clock) -> Iterator[None]:
    """Let a signal break into a wait that the clock cannot: a prompt."""

    def interrupt(number: int) -> None:
        raise Interrupted(number)

    try:
        _handle(interrupt)
        clock.check()
        yield
    finally:
        cancel_on_signals(clock)


def _handle(action: Callable[[int], None]) -> None:
    def handler(number: int, _: object) -> None:
        action(signal.SIGTERM if number == signal.SIGTERM else signal.SIGINT)

    for name in _NAMES:
        if hasattr(signal, name):
            signal.signal(getattr(signal, name), handler)
