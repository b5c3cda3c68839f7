"""The clock, which tests and rehearsals replace."""

import time

# Waits are cut into slices because Windows delivers no Ctrl-C to a thread that waits on a lock.
SLICE = 0.1


class Clock:
    """All durations are in seconds."""

    is_real = True
    """Whether time passes on its own, so that several threads can wait at once."""

    def now(self) -> float:
        """Monotonic time, for our own durations."""
        return time.monotonic()

    def wall(self) -> float:
        """Time since the epoch."""
        return time.time()

    def idle(self, seconds: float) -> None:
        """Let time pass: at most `seconds`, perhaps less."""
        time.sleep(min(seconds, SLICE))
