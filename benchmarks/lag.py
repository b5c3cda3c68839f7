"""Lag against polls, simulated: the real following code, and the peers' rules, on a fake clock.

Every 60 s is the rule of Stonebranch's task and Control-M, every 3 s that of Airflow's Airbyte
operator, and every 1 s that of JS7. The pacing was tuned on the first three workloads, with another
seed.
"""

import itertools
import math
import random
from collections.abc import Callable, Iterator
from dataclasses import replace
from statistics import fmean
from typing import NamedTuple, cast

from hana_xsa_task import Fields
from hana_xsa_task.launch.context import Context
from hana_xsa_task.launch.events import EventLog
from hana_xsa_task.launch.follow import Follower
from hana_xsa_task.mock import FakeClock
from hana_xsa_task.model.runs import Run, State
from hana_xsa_task.model.scheduler import Scheduler
from hana_xsa_task.settings.fields import Caller
from hana_xsa_task.timing.timer import Timer

JOBS = 3000
OURS = "hana-xsa-task"


class Job(NamedTuple):
    earlier: list[float]
    duration: float
    fire_delay: float = 0


class Score(NamedTuple):
    lag: float
    polls: float


def _scattered(sigma: float, earlier: int = 3, fire_delay: bool = False) -> Callable[[float], Job]:
    def job(typical: float) -> Job:
        duration, *before = (typical * random.lognormvariate(0, sigma) for _ in range(earlier + 1))
        return Job(before, duration, random.uniform(60, 600) if fire_delay else 0)

    return job


def _patterned(factors: Callable[[int], float]) -> Callable[[float], Job]:
    def job(typical: float) -> Job:
        *before, duration = (typical * factors(n) * random.lognormvariate(0, 0.1) for n in range(4))
        return Job(before, duration)

    return job


WORKLOADS = {
    "Steady": _scattered(0.1),
    "Erratic": _scattered(1),
    "No earlier run": _scattered(0.1, earlier=0),
    "Two typical durations": _patterned(lambda _: random.choice([1, 1, 5])),
    "Growing each day": _patterned(lambda day: 1.2 ** (day - 3)),
    "Fires minutes late": _scattered(0.1, fire_delay=True),
}
PEERS: dict[str, Callable[[], Iterator[float]]] = {
    "Every 60 s": lambda: itertools.repeat(60),
    "Every 3 s": lambda: itertools.repeat(3),
    "Every 1 s": lambda: itertools.repeat(1),
    "Databricks SDK": lambda: (min(n, 10) + random.random() for n in itertools.count(1)),
}


class _OneRun:
    """As much of a scheduler as following needs. Its timestamps have whole seconds."""

    def __init__(self, job: Job, clock: FakeClock) -> None:
        self.polls = 0
        self.address = "simulated"
        self._job, self._clock = job, clock
        self._started = math.floor(clock.wall() + job.fire_delay)

    def now(self) -> float:
        return math.floor(self._clock.wall())

    def slowdown(self) -> float:
        return 1

    def poll(self, run: Run) -> Run:
        self.polls += 1
        age = self._clock.now() - self._job.fire_delay
        state = State.PENDING if age < 0 else State.RUNNING
        state = State.SUCCEEDED if age >= self._job.duration else state
        return replace(run, state=state, run_id="run", started=self._started)

    def with_log(self, run: Run) -> Run:
        return run


def ours(job: Job) -> Score:
    clock = FakeClock()
    scheduler, timer = _OneRun(job, clock), Timer(clock)
    run = Run(job_id=1, schedule_id="schedule", state=State.PENDING)
    fields, events = Fields(job_name="job"), EventLog(timer, None, {})
    context = Context(fields, Caller(), timer, events, lambda: cast(Scheduler, scheduler))
    context.state.earlier_durations = [math.floor(each + random.random()) for each in job.earlier]
    Follower(context, run).follow()
    return Score(clock.now() - job.fire_delay - job.duration, scheduler.polls)


def peer(job: Job, gaps: Iterator[float]) -> Score:
    """Like us, a peer polls at once after the start."""
    now, polls, end = 0.0, 1, job.fire_delay + job.duration
    while now < end:
        now, polls = now + next(gaps), polls + 1
    return Score(now - end, polls)


def measure(seed: int) -> dict[str, dict[str, Score]]:
    """The mean score of each way of polling, for each workload."""
    scores = {}
    for workload, make in WORKLOADS.items():
        random.seed(seed)
        jobs = [make(math.exp(random.uniform(math.log(2), math.log(7200)))) for _ in range(JOBS)]
        results = {OURS: list(map(ours, jobs))}
        results |= {name: [peer(job, gaps()) for job in jobs] for name, gaps in PEERS.items()}
        scores[workload] = {
            name: Score(fmean(s.lag for s in each), fmean(s.polls for s in each))
            for name, each in results.items()
        }
    return scores
