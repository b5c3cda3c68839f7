"""`status`: the morning check."""

import pytest

from hana_xsa_task import connect

from .rig import CRON, JOB, marker

HOUR = 3600
OK, BAD, LOST = {}, {"result": "ERROR"}, {"result": "UNKNOWN"}


def ours(*runs):
    """Launches of ours, oldest first, each that many hours ago."""
    return [
        {"description": marker(n, f"l{n}"), "ran": [{"ago": hours * HOUR, "duration": 60} | run]}
        for n, (hours, run) in enumerate(runs, 1)
    ]


CASES = {
    "never run": ([], []),
    "succeeded": (ours((2, OK)), []),
    "failed": (ours((3, OK), (2, BAD)), ["failed"]),
    "failed, then succeeded": (ours((3, BAD), (2, OK)), []),
    "failed before the window": (ours((30, BAD)), []),
    "failed, and running again": (ours((2, BAD), (0.01, {"duration": None})), ["failed"]),
    "failed under cron": ([CRON | {"ran": [{"ago": HOUR} | BAD]}], ["failed"]),
    "unknown": (ours((2, LOST)), ["unknown"]),
    "twins": (ours((2, OK)) * 2, ["unknown"]),
    "running as usual": (ours((3, OK), (0.02, {"duration": None})), []),
    "slow": (ours((3, OK), (1, {"duration": None})), ["slow"]),
    "stuck": (ours((30, OK), (9, {"duration": None})), ["stuck"]),
    "in a status that is not known": (ours((2, {"status": "PAUSED"})), ["unreadable"]),
    "back on cron": ([CRON, *ours((2, OK))], ["cron_on"]),
    "on cron alone": ([CRON], []),
    "with cron off": ([CRON | {"active": False}, *ours((2, OK))], []),
}


@pytest.mark.parametrize("case", CASES)
def test_a_job_needs_attention_for_these_reasons(over_http, case):
    schedules, reasons = CASES[case]
    rig = over_http(schedules=schedules)
    ran = rig.cli("status", "--json")
    assert (ran.code, ran.json["jobs"][0]["attention"]) == (3 if reasons else 0, reasons)
    assert not rig.writes


def test_a_start_that_does_not_fire_is_stuck_after_the_start_timeout(over_http):
    rig = over_http(fire_delay=None)
    rig.run("--no-wait")
    assert rig.cli("status").code == 0
    rig.clock.idle(HOUR)
    assert rig.cli("status").last.split() == [JOB, "stuck", "no", "run", "due", "1h"]


def test_those_that_need_attention_come_first_each_on_one_line_of_80_columns(xsa):
    jobs = [
        {"name": name, "schedules": CASES[name][0]} for name in ("succeeded", "unknown", "slow")
    ]
    ran = xsa(scenario={"jobs": jobs}).cli("status", COLUMNS="80")
    assert ran.out.splitlines() == [
        "JOB           ATTENTION  LAST RESULT       NOW",
        "slow          slow       succeeded 2h ago  runs 1h of 1m",
        "unknown       unknown    unknown 1h ago",
        "ledger.xsjob             no run",
        "succeeded                succeeded 1h ago",
    ]
    assert "2 of 4" in ran.err


def test_the_window_and_the_jobs_can_be_chosen(xsa):
    rig = xsa(schedules=ours((30, BAD)), scenario={"jobs": [{"name": "other"}]})
    assert rig.cli("status", JOB, "--since", "2d").code == 3
    assert rig.cli("status", "other", "--since", "2d").code == 0
    assert rig.cli("status", "--since", "24").code == 20


def test_a_job_that_cannot_be_read_or_found_spoils_no_other(xsa):
    rig = xsa(scenario={"jobs": [{"name": "broken"}]})
    rig.fault(on="list", about="broken", times=None, status=500)
    ran = rig.cli("status", "broken", "legder.xsjob", JOB, "--json")
    assert [job["attention"] for job in ran.json["jobs"]] == [["unreadable"], ["unreadable"], []]
    assert f"The nearest: {JOB}" in ran.json["jobs"][1]["error"]


def test_a_system_that_cannot_be_read_is_never_all_well(over_http):
    assert over_http().cli("status", HANA_XSA_PASSWORD="wrong").code == 1


def test_python_gets_the_same(over_http):
    rig = over_http(schedules=ours((2, BAD)))
    with connect(rig.fields(), clock=rig.clock) as session:
        [job] = session.status()
    assert (job.attention, job.latest.launch_id) == (["failed"], rig.shown("l1"))


def test_a_start_that_never_fired_and_was_withdrawn_needs_attention(xsa):
    rig = xsa(fire_delay=None)
    rig.run()
    rig.clock.idle(60)
    assert rig.cli("status", "--json").json["jobs"][0]["attention"] == ["failed"]


def test_a_re_run_under_another_key_resolves_its_failure(xsa):
    rig = xsa(runs=[BAD, OK])
    rig.run("--launch-id", "a")
    rig.run("--launch-id", "a", "--overlap-key", "EMEA")
    assert rig.cli("status").code == 0


def test_a_key_that_needs_attention_has_an_id_to_watch_and_no_other_keys_usual_time(xsa):
    rig = xsa(runs=[BAD, OK, {"duration": None}])
    rig.run("--launch-id", "dag/task/run")
    rig.run("--overlap-key", "EMEA")
    rig.run("--overlap-key", "APAC", "--no-wait")
    rig.clock.idle(600)
    job, failed = rig.cli("status").out.splitlines()[1:]
    assert job.endswith("runs 10m")
    assert rig.cli("watch", JOB, "--schedule-id", failed.split()[0]).code == 1
