"""The Python API."""

import logging
import signal
import threading
from datetime import timedelta

import pytest
import structlog

import hana_xsa_task
from hana_xsa_task import Fields, Launch, Outcome

from .rig import CRON


def test_run_returns_a_result_and_leaves_the_process_as_it_was(xsa, system, capfd):
    def settings():
        handlers = signal.getsignal(signal.SIGINT), signal.getsignal(signal.SIGTERM)
        return handlers, list(logging.root.handlers), structlog.is_configured()

    rig, events, before = xsa(real=True, system=system, schedules=[CRON]), [], settings()
    result = hana_xsa_task.run(rig.fields(poll_interval="0.05s"), on_event=events.append)
    assert (result.outcome, result.exit_code, result.attempt) == (Outcome.SUCCEEDED, 0, 1)
    assert [event.kind for event in events][:4] == ["launch", "started", "warning", "status"]
    assert events[-1].run_id == result.run_id
    assert (settings(), capfd.readouterr()) == (before, ("", ""))


def test_a_launch_can_be_started_now_and_waited_for_later_but_only_once(either):
    rig = either(runs=[{"duration": 100, "result": "ERROR"}])
    launch = Launch(rig.fields(), clock=rig.clock)
    assert [launch.start().outcome, launch.start().outcome, rig.clock.now()] == ["started"] * 2 + [
        0
    ]
    assert [launch.wait().outcome, launch.run().outcome] == ["failed"] * 2
    assert len(rig.executions) == 1


def test_trouble_is_a_result_and_a_wrong_field_is_a_value_error_without_the_password(xsa):
    assert hana_xsa_task.run(xsa().fields(data="[]")).outcome is Outcome.INVALID
    with pytest.raises(ValueError, match="job_name") as raised:
        Fields(password="hush")
    fields = Fields(job_name="a", password="hush")
    assert "hush" not in str(raised.value) + repr(fields) + fields.model_dump_json()


def test_a_broken_callback_changes_nothing(xsa):
    rig = xsa()
    assert Launch(rig.fields(), on_event=lambda _: 1 / 0, clock=rig.clock).run().exit_code == 0


def test_another_thread_can_cancel(xsa):
    launch = Launch(xsa(real=True, runs=[{"duration": 60}]).fields())
    launch.start()
    threading.Timer(0.1, launch.cancel).start()
    assert launch.wait().exit_code == 143


def test_ctrl_c_withdraws_the_schedule_and_reaches_the_caller(either):
    def press():
        raise KeyboardInterrupt

    rig = either(fire_delay=60)
    rig.clock.after(5, press)
    with pytest.raises(KeyboardInterrupt):
        Launch(rig.fields(), clock=rig.clock).run()
    rig.clock.sleep(600)
    assert not rig.executions


def test_a_cancel_that_comes_too_late_for_start_ends_wait(xsa):
    rig = xsa(runs=[{"duration": 3600}])
    launch = Launch(rig.fields(), clock=rig.clock)
    rig.fault(on="delete", when="after", call=launch.cancel)
    launch.start()
    assert launch.wait().exit_code == 143


def test_a_watched_run_never_passes_for_the_launchs_own(xsa):
    rig = xsa()
    launch = Launch(rig.fields(timeout=timedelta(hours=1)), clock=rig.clock)
    assert launch.watch(rig.run("--json").json["schedule_id"]).exit_code == 0
    assert (launch.run().exit_code, len(rig.executions)) == (0, 2)
