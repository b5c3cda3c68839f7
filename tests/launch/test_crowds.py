"""Many real processes, started in the same instant."""

import multiprocessing
import os
import sys

import pytest

from hana_xsa_task.__main__ import main

from ..rig import JOB, SM37, XSA

pytestmark = pytest.mark.slow
WITH_CLAIMS = pytest.mark.parametrize("system", [XSA, SM37])


def launch(barrier, env, flags):
    os.environ.clear()
    os.environ.update(env)
    sys.argv = ["hana-xsa-task", "run", JOB, "--log-level", "error", "--json", *flags]
    barrier.wait()
    main()


def together(rig, count, *flags):
    """Their exit codes. Forking them, where that is possible, saves each its imports."""
    processes = multiprocessing.get_context("spawn" if os.name == "nt" else "forkserver")
    processes.set_forkserver_preload([__name__, "hana_xsa_task.systems.job_scheduler.client"])
    barrier = processes.Barrier(count)
    arguments = barrier, os.environ | rig.env, flags
    crowd = [processes.Process(target=launch, args=arguments) for _ in range(count)]
    for process in crowd:
        process.start()
    for process in crowd:
        process.join(100)
    return sorted(process.exitcode for process in crowd)


def test_16_under_wait_run_one_after_another_and_leave_no_claim(xsa, quirks):
    rig = xsa(real=True, quirks=quirks, runs=[{"duration": 0.1}])
    assert together(rig, 16, "--poll-interval", "0.2") == [0] * 16
    assert (len(rig.executions), rig.overlapped, rig.claims) == (16, False, [])


@WITH_CLAIMS
def test_of_16_under_fail_exactly_one_runs(xsa, system):
    rig = xsa(real=True, system=system, runs=[{"duration": 3}])
    assert together(rig, 16, "--if-running", "fail") == [0] + [21] * 15
    assert (len(rig.executions), rig.claims) == (1, [])


@WITH_CLAIMS
def test_16_with_one_launch_id_share_one_run_even_under_allow(xsa, system):
    rig = xsa(real=True, system=system)
    assert together(rig, 16, "--if-running", "allow", "--launch-id", "shared") == [0] * 16
    assert len(rig.executions) == 1


def test_200_under_allow_all_succeed(xsa):
    rig = xsa(real=True)
    assert together(rig, 200, "--if-running", "allow") == [0] * 200
    assert len(rig.executions) == 200
