"""What real processes cost, and how late they are."""

import gc
import random
import subprocess
import sys
import time
import tracemalloc
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from statistics import fmean, median
from typing import Any

from hana_xsa_task import Fields, Launch
from hana_xsa_task.mock import FakeClock, MockScheduler, Scenario
from tests.rig import ABAP, CRON, JOB, SM37, SYSTEMS, XSA, marker

from .interfaces import INTERFACES, PLAIN, command, end_of, launch, peak_mib, served

Row = list[str]

_ROUNDS = 21
_RUNS = 30
_IMPORTS = (
    "import requests, tenacity, structlog, time; from pydantic import BaseModel; print(time.time())"
)
_WAYS = [(interface, system) for system in SYSTEMS for interface in INTERFACES]


def start_up() -> Iterator[Row]:
    """In turns, so that a busy moment of the machine is shared by all."""
    imports, loading = [], []
    times: dict[tuple[str, str], list[float]] = {way: [] for way in _WAYS}
    for _ in range(_ROUNDS):
        began = time.time()
        imports.append(float(subprocess.check_output([sys.executable, "-c", _IMPORTS])) - began)
        loading.append(_time_to_load())
        for interface, system in _WAYS:
            with served(system, schedules=[CRON]) as rig:
                began, process = launch(interface, rig)
                end_of(process)
                times[interface, system].append(rig.executions[0].scheduled - began)
    yield ["Interface", "System", "To the created schedule", "Times the imports", "Peak memory"]
    for name, each in {"Importing the four libraries": imports, "`--version`": loading}.items():
        seconds = median(each)
        yield [name, "", f"{seconds * 1000:.0f} ms", f"{seconds / median(imports):.2f}", ""]
    for (interface, system), each in times.items():
        with served(system, schedules=[CRON], runs=[{"duration": 0.3}]) as rig:
            memory = peak_mib(launch(interface, rig)[1])
        ratio = median(each) / median(imports)
        yield [
            interface,
            system,
            f"{median(each) * 1000:.0f} ms",
            f"{ratio:.2f}",
            f"{memory:.1f} MiB",
        ]


def _time_to_load() -> float:
    """Return how long the command takes to print its version. That loads it, and sends nothing."""
    began = time.time()
    version = [sys.executable, "-m", "hana_xsa_task", "--version"]
    with subprocess.Popen(version, stdout=subprocess.PIPE) as process:
        assert process.stdout
        assert process.stdout.readline()
        return time.time() - began


def lag() -> Iterator[Row]:
    def one(interface: str, system: str, duration: float) -> float:
        with served(system, runs=[{"duration": duration}]) as rig:
            return float(end_of(launch(interface, rig)[1]) - rig.executions[0].ended)

    durations = [1 + 6 * (n + random.random()) / _RUNS for n in range(_RUNS)]
    random.shuffle(durations)
    ways = [(PLAIN, XSA), *(way for way in _WAYS if "Command" in way or XSA in way)]
    for interface in INTERFACES:  # A template's first launch installs it, which only one may do.
        one(interface, XSA, 0)
    with ThreadPoolExecutor(6) as pool:
        lags = {way: fmean(pool.map(partial(one, *way), durations)) for way in ways}
    yield ["Polling", "System", "Mean lag", "Times lower"]
    for way, seconds in lags.items():
        yield [*way, f"{seconds:.2f} s", f"{lags[PLAIN, XSA] / seconds:.1f}"]


def scale() -> Iterator[Row]:
    def old(count: int) -> dict[str, Any]:
        made = [marker(n, f"launch{n}", at="20200101T000000Z") for n in range(count)]
        return {"schedules": [{"description": text, "ran": [{"ago": 99}]} for text in made]}

    def log(count: int) -> dict[str, Any]:
        return {"runs": [{"duration": 0, "log": ("x" * 99 + "\n") * count * 10}]}

    def jobs(count: int) -> dict[str, Any]:
        return {"others": [{"name": f"job{n}"} for n in range(count)]}

    cases: list[tuple[str, Callable[[int], dict[str, Any]], list[str]]] = [
        ("`run`, 1,000 and 10,000 old schedules", old, ["run", JOB]),
        ("`run`, as many old application jobs", lambda n: old(n) | {"system": ABAP}, ["run", JOB]),
        ("`run`, as many old background jobs", lambda n: old(n) | {"system": SM37}, ["run", JOB]),
        ("`run`, a log of 1 and 10 MB", log, ["run", JOB]),
        ("`jobs`, 1,000 and 10,000 jobs", jobs, ["jobs"]),
        ("`history`, 1,000 and 10,000 schedules", old, ["history", JOB]),
        ("`prune` of 1,000 and 10,000", old, ["prune", JOB, "--older-than", "1s"]),
    ]
    yield ["Case", "Small", "Large"]
    for name, scenario, arguments in cases:
        row = [name]
        for count in (1000, 10_000):
            with served(**scenario(count)) as rig:
                began = time.time()
                seconds = end_of(command(rig, *arguments)) - began
            with served(**scenario(count)) as rig:
                row.append(f"{seconds:.2f} s, {peak_mib(command(rig, *arguments)):.0f} MiB")
        yield row


def day_long() -> Iterator[Row]:
    """Python's live memory during a 24 h run: real HTTP, fake clock."""
    clock, rows = FakeClock(), [["Hours into the run", "Live memory"]]
    scenario = Scenario.model_validate({"jobs": [{"name": JOB, "runs": [{"duration": 86401}]}]})

    def weigh() -> None:
        mock.requests.clear()
        gc.collect()
        rows.append(
            [f"{clock.now() / 3600:.0f}", f"{tracemalloc.get_traced_memory()[0] / 1024:.0f} KiB"]
        )

    for hours in (1, 12, 24):
        clock.after(hours * 3600, weigh)
    with MockScheduler(scenario, clock=clock) as mock:
        tracemalloc.start()
        assert Launch(Fields(job_name=JOB, **mock.credentials()), clock=clock).run().exit_code == 0
        tracemalloc.stop()
    yield from rows
