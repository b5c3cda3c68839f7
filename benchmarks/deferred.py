"""Many deferred runs in one process. The triggers run in Airflow's environment, as a child."""

import json
import os
import random
import subprocess
from collections.abc import Iterator
from pathlib import Path
from statistics import fmean

from hana_xsa_task import Launch
from tests.outside.real_airflow import PROGRAM
from tests.rig import CRON

from .interfaces import served

_RUNS = 500


def triggers() -> Iterator[list[str]]:
    """Runs of 60 to 120 s, each of a job whose last run took about as long."""
    usual = {f"job{n}": random.uniform(60, 120) for n in range(_RUNS)}
    jobs = [
        {
            "name": name,
            "fire_delay": 0,
            "runs": [{"duration": seconds * random.uniform(0.9, 1.1)}],
            "schedules": [CRON | {"active": False, "ran": [{"ago": 999, "duration": seconds}]}],
        }
        for name, seconds in usual.items()
    ]
    with served(others=jobs) as rig:
        launches = [Launch(rig.fields().model_copy(update={"job_name": name})) for name in usual]
        started = [json.loads(launch.start().to_json()) for launch in launches]
        rig.fault(times=None, delay=0.15)
        mock = rig.mock
        connection = {"host": mock.url, "login": mock.user, "password": mock.password}
        output = subprocess.check_output(
            [PROGRAM.with_name("python"), Path(__file__).with_name("triggerer.py")],
            input=json.dumps(started).encode(),
            env=os.environ
            | {"AIRFLOW_CONN_XSA": json.dumps(connection | {"conn_type": "generic"})},
        )
        seen = json.loads(output.splitlines()[-1])
        lags = [seen["fired"][run.job_name] - run.ended for run in rig.executions]
    assert min(lags) > 0
    yield ["Runs", "Mean lag", "Longest lag", "Longest stall of the loop", "Most threads"]
    stall = f"{seen['stall'] * 1000:.0f} ms"
    yield [
        str(len(lags)),
        f"{fmean(lags):.1f} s",
        f"{max(lags):.1f} s",
        stall,
        str(seen["threads"]),
    ]
