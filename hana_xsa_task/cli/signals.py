"""Signals. A handler only requests a cancel, so no signal lands in the middle of a change."""

import signal
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from ..timing.timer import Interrupted, Timer

_NAMES = ("SIGINT", "SIGTERM", "SIGHUP", "SIGBREAK")  # The last is Ctrl-Break, on Windows.


def cancel_on_signals(timer: Timer) -> None:
    _handle(timer.cancel.request)


@contextmanager
def interrupting(timer: Timer) -> Iterator[None]:
    """Let a signal break into a wait that the timer cannot: a prompt."""

    def interrupt(number: int) -> None:
        raise Interrupted(number)

    try:
        _handle(interrupt)
        timer.check()
        yield
    finally:
        cancel_on_signals(timer)


def _handle(action: Callable[[int], None]) -> None:
    def handler(number: int, _: object) -> None:
        action(signal.SIGINT if signal.Signals(number).name == "SIGBREAK" else number)

    for name in _NAMES:
        if not (number := getattr(signal, name, None)):
            continue
        # Whoever starts us under nohup wants the launch to outlive the terminal.
        if name != "SIGHUP" or signal.getsignal(number) != signal.SIG_IGN:
            signal.signal(number, handler)
