"""Destinations for output that nobody reads. Even the first write to one blocks."""

import os
from contextlib import contextmanager, suppress


@contextmanager
def full_pipe():
    reader, writer = os.pipe()
    if os.name == "nt":
        os.write(writer, b"\n" * 4096)  # That is all that its pipes hold.
    else:
        os.set_blocking(writer, False)
        with suppress(BlockingIOError):
            while True:
                os.write(writer, b"\n" * 4096)
        os.set_blocking(writer, True)
    with os.fdopen(reader), os.fdopen(writer, "w"):
        yield writer


@contextmanager
def paused_terminal():
    """As after Ctrl-S."""
    import termios

    ours, theirs = os.openpty()
    termios.tcflow(theirs, termios.TCOOFF)
    with os.fdopen(ours), os.fdopen(theirs, "w"):
        yield theirs
