"""This module handles signals.

A handler only requests a cancel, so that no signal stops the program in the middle of a change.
"""

import signal
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from ..timing.timer import Interrupted, Timer

_SIGNAL_NAMES = ("SIGINT", "SIGTERM", "SIGHUP", "SIGBREAK")  # The last is Ctrl-Break, on Windows.


def cancel_on_signals(timer: Timer) -> None:
    """Make each signal that asks the process to stop request a cancel of the timer."""
    _install_handlers(timer.cancel.request)


@contextmanager
def interrupting(timer: Timer) -> Iterator[None]:
    """Make a signal raise Interrupted in the block. It is for a prompt, which no timer can end."""

    def interrupt(number: int) -> None:
        raise Interrupted(number)

    try:
        _install_handlers(interrupt)
        timer.check()
        yield
    finally:
        cancel_on_signals(timer)


def _install_handlers(action: Callable[[int], None]) -> None:
    """Call `action` with the number of each signal to stop. Ctrl-Break counts as Ctrl-C."""

    def handler(number: int, _: object) -> None:
        action(signal.SIGINT if signal.Signals(number).name == "SIGBREAK" else number)

    for name in _SIGNAL_NAMES:
        if not (number := getattr(signal, name, None)):
            continue
        # Whoever starts us under nohup wants the launch to outlive the terminal.
        if name != "SIGHUP" or signal.getsignal(number) != signal.SIG_IGN:
            signal.signal(number, handler)
