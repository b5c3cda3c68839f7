"""A launch with unusual time limits, in a second process, or with trouble as it cleans up."""

import pytest

from hana_xsa_task import Launch, Result
from hana_xsa_task.launch.queue import Queue

from ..rig import ABAP

ID = ("--launch-id", "night")


def test_a_claim_outlasts_the_systems_lag_however_short_the_request_timeout(xsa, system):
    rig = xsa(system=system)
    rig.fault(on="start", status=504, takes_effect_after=25)
    hurried = (*ID, "--request-timeout", "2")
    assert (rig.run(*hurried).code, rig.run(*hurried).code) == (22, 0)
    rig.clock.sleep(600)
    assert len(rig.executions) == 1


@pytest.mark.parametrize("policy", ["wait", "fail", "skip"])
def test_a_dry_run_that_may_not_wait_for_a_claim_says_what_the_real_run_does(xsa, policy):
    rig = xsa()
    rig.fault(on="start", status=504)
    assert rig.run(*ID).code == 22  # It leaves its claim.
    flags = ("--if-running", policy, "--queue-timeout", "0", "--json")
    assert rig.run(*flags, "--dry-run").json["plan"]["action"] == "fail"
    assert rig.run(*flags).code == 21


def test_a_resumed_launch_remembers_that_a_re_run_would_not_find_its_run(xsa):
    rig = xsa(description_limit=40, runs=[{"duration": 100}])
    started = Launch(rig.fields(launch_id="night"), clock=rig.clock).start()
    fields = rig.fields(launch_id="night", timeout=9)
    resumed = Launch(fields, resume=Result.from_json(started.to_json()), clock=rig.clock)
    assert "re_run_not_safe" in resumed.wait().codes


def test_another_overlap_key_is_named_also_where_the_old_data_cannot_be_read(xsa):
    rig = xsa(system=ABAP)
    assert rig.run(*ID, *rig.data(P_DATE="1"), "--overlap-key", "a").code == 0
    rig.fault(about="JobParamValue", status=403, times=None)
    ran = rig.run(*ID, *rig.data(P_DATE="1"), "--overlap-key", "b")
    assert (ran.code, "--overlap-key" in ran.last) == (20, True)


def test_a_cancel_with_a_number_that_is_no_signal_has_a_result(xsa):
    rig = xsa()
    launch = Launch(rig.fields(), clock=rig.clock)
    launch.cancel(99)
    assert (launch.run().exit_code, rig.executions) == (128 + 99, [])


def test_a_fault_of_ours_in_the_clean_up_does_not_take_the_verdict_away(xsa, monkeypatch):
    rig = xsa(runs=[{"duration": 100}])
    rig.clock.after(50, lambda: monkeypatch.setattr(Queue, "leave", lambda _: 1 / 0))
    assert Launch(rig.fields(), clock=rig.clock).run().exit_code == 0
