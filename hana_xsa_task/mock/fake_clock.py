"""A clock on which waiting takes no time."""

from collections.abc import Callable

from ..timing.timer import Clock, Timer

_EPOCH = 1_930_356_000  # 2031-03-04 02:00:00 UTC


class FakeClock(Clock):
    """Time passes only when somebody waits. Share one between the mock and a launch."""

    is_real = False

    def __init__(self) -> None:
        super().__init__()
        self._now = 0.0
        self._alarms: list[tuple[float, Callable[[], object]]] = []

    def now(self) -> float:
        return self._now

    def wall(self) -> float:
        return _EPOCH + self._now

    def idle(self, seconds: float) -> None:
        end = self._now + max(seconds, 1e-6)  # Less could be lost in rounding.
        if self._alarms and self._alarms[0][0] <= end:
            moment, action = self._alarms.pop(0)
            self._now = max(self._now, moment)
            action()
        else:
            self._now = end

    def sleep(self, seconds: float) -> None:
        """Let exactly that much time pass."""
        Timer(self).sleep(seconds)

    def after(self, seconds: float, action: Callable[[], object]) -> None:
        """Call `action` when that much more time has passed."""
        self._alarms.append((self._now + seconds, action))
        self._alarms.sort(key=lambda alarm: alarm[0])
