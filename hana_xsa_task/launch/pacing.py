"""When to poll next: densely where the run is likely to end, sparsely elsewhere."""

import math
import random
from collections.abc import Sequence

from ..settings.fields import Fields

# Mean lag for a given number of polls is least when each gap is proportional to
# 1 / sqrt(the chance per second of ending now). The scale sets that number.
_SCALE = 0.285
_SCALE_WITHOUT_HISTORY = 0.19
_SURPRISE = 0.05  # The share of runs that ignore their history.
_ANY_JOB = math.log(120), 2.2  # Centre and spread of log(duration), knowing nothing.
_LEAST_SPREAD = 0.07
_JITTER = 0.1


def paced_gap(elapsed: float, earlier: Sequence[float], fields: Fields, slowdown: float) -> float:
    """`next_gap` within the user's bounds, with jitter."""
    stretch = slowdown * random.uniform(1 - _JITTER, 1 + _JITTER)
    return next_gap(elapsed, earlier, fields.shortest_gap, fields.poll_interval, stretch)


def next_gap(
    elapsed: float, earlier: Sequence[float], shortest: float, longest: float, stretch: float = 1
) -> float:
    """Seconds to the next poll of a run that is `elapsed` old, given `earlier` durations.

    `stretch` carries jitter and the scheduler's wish to be polled less.
    """
    if earlier:
        # Timestamps have whole seconds, which blurs a short run's duration.
        logs = [math.log(max(seconds, 0.5)) for seconds in earlier]
        centre = sum(logs) / len(logs)
        scatter = sum((value - centre) ** 2 for value in logs) + 0.3**2 / len(logs) ** 3
        spread = math.sqrt(scatter / len(logs) + _LEAST_SPREAD**2 + (0.5 / math.exp(centre)) ** 2)
        beliefs = [(1 - _SURPRISE, centre, spread), (_SURPRISE, *_ANY_JOB)]
        gap = _SCALE / math.sqrt(_hazard(elapsed, beliefs))
        # A long gap must not leap into the likely stretch.
        gap = min(gap, _SCALE / math.sqrt(_hazard(elapsed + min(gap, longest) / 2, beliefs)))
    else:
        gap = _SCALE_WITHOUT_HISTORY / math.sqrt(_hazard(elapsed, [(1, *_ANY_JOB)]))
        gap = min(gap, elapsed / 15)  # Somebody trying a job out is watching its first seconds.

    def bounded(seconds: float) -> float:
        return min(max(seconds, shortest), longest)

    return bounded(bounded(gap) * stretch)


def _hazard(elapsed: float, beliefs: Sequence[tuple[float, float, float]]) -> float:
    """The chance per second of ending now, under a mix of log-logistic durations."""
    elapsed = max(elapsed, 0.1)
    density = survival = 0.0
    for weight, centre, spread in beliefs:
        width = spread * math.sqrt(3) / math.pi
        beyond = (1 - math.tanh((math.log(elapsed) - centre) / width / 2)) / 2
        density += weight * beyond * (1 - beyond) / (width * elapsed)
        survival += weight * beyond
    return density / survival
