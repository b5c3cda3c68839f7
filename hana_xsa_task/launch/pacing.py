"""The choice of when to poll next: often where the run is likely to end, and rarely elsewhere.

For a given number of polls, the end is noticed soonest if each gap is proportional to
1 / sqrt(the chance per second that the run ends now). That chance is estimated from the durations
of the job's earlier runs. `benchmarks/lag.py` measures the result.
"""

import math
import random
from collections.abc import Sequence
from typing import NamedTuple

from ..settings.fields import Fields

# A larger scale means fewer polls and more lag.
_SCALE = 0.285
_SCALE_WITHOUT_HISTORY = 0.19
_OUTLIER_SHARE = 0.05  # The share of runs whose duration is nothing like that of earlier ones.
_LEAST_SPREAD = 0.07
_JITTER = 0.1


class _Distribution(NamedTuple):
    """A log-logistic distribution of durations, given by the mean and spread of their logarithm."""

    centre: float
    spread: float


_ANY_JOB = _Distribution(math.log(120), 2.2)  # What we expect of a job that we know nothing about.


def paced_gap(elapsed: float, earlier: Sequence[float], fields: Fields, slowdown: float) -> float:
    """Return `next_gap` within the user's bounds, with some jitter."""
    factor = slowdown * random.uniform(1 - _JITTER, 1 + _JITTER)
    return next_gap(elapsed, earlier, fields.shortest_gap, fields.poll_interval, factor)


def next_gap(
    elapsed: float, earlier: Sequence[float], shortest: float, longest: float, factor: float = 1
) -> float:
    """Return the seconds to the next poll of a run that is `elapsed` seconds old.

    `earlier` has the durations of earlier runs. The gap is multiplied by `factor`.
    """
    if earlier:
        mixture = [(1 - _OUTLIER_SHARE, _fitted_to(earlier)), (_OUTLIER_SHARE, _ANY_JOB)]
        gap = _SCALE / math.sqrt(_chance_of_ending(elapsed, mixture))
        # A long gap must not jump over the time at which the run is likely to end.
        halfway = elapsed + min(gap, longest) / 2
        gap = min(gap, _SCALE / math.sqrt(_chance_of_ending(halfway, mixture)))
    else:
        gap = _SCALE_WITHOUT_HISTORY / math.sqrt(_chance_of_ending(elapsed, [(1, _ANY_JOB)]))
        gap = min(gap, elapsed / 15)  # Somebody trying a job out is watching its first seconds.

    def bounded(seconds: float) -> float:
        return min(max(seconds, shortest), longest)

    return bounded(bounded(gap) * factor)


def _fitted_to(durations: Sequence[float]) -> _Distribution:
    logs = [math.log(max(seconds, 0.5)) for seconds in durations]
    centre = sum(logs) / len(logs)
    doubt_of_few_runs = 0.3**2 / len(logs) ** 3
    variance = (sum((value - centre) ** 2 for value in logs) + doubt_of_few_runs) / len(logs)
    rounding = 0.5 / math.exp(centre)  # SAP's timestamps have whole seconds.
    return _Distribution(centre, math.sqrt(variance + _LEAST_SPREAD**2 + rounding**2))


def _chance_of_ending(elapsed: float, mixture: Sequence[tuple[float, _Distribution]]) -> float:
    """Return the chance per second that a run of this age ends now, for weighted distributions."""
    elapsed = max(elapsed, 0.1)
    density = survival = 0.0
    for weight, (centre, spread) in mixture:
        width = spread * math.sqrt(3) / math.pi
        share_still_running = (1 - math.tanh((math.log(elapsed) - centre) / width / 2)) / 2
        density += weight * share_still_running * (1 - share_still_running) / (width * elapsed)
        survival += weight * share_still_running
    return density / survival
