"""jobs, history, activate and prune."""

import pytest

from .rig import CRON, JOB, marker, needs_descriptions

DAY = 86400


def test_jobs_lists_every_page_and_run_finds_the_last(either):
    rig = either(scenario={"jobs": [{"name": f"job{n:03}"} for n in range(224)]})
    lines = rig.cli("jobs").out.splitlines()
    assert len(lines) == 1 + 225
    assert len({line.index("yes") for line in lines[1:]}) == 1
    assert len(rig.cli("jobs", "--json").json["jobs"]) == 225
    assert rig.run().code == 0


def test_jobs_pages_on_even_if_the_server_sends_fewer_than_asked_for(xsa):
    rig = xsa(scenario={"jobs": [{"name": f"job{n:02}"} for n in range(24)]})
    rig.fault(on="jobs", body='{"total": 25, "results": [{"jobId": 1, "name": "job00"}]}')
    assert len(rig.cli("jobs", "--json").json["jobs"]) == 25


@needs_descriptions
def test_jobs_with_schedules_shows_their_data(either):
    ran = either(schedules=[CRON]).cli("jobs", "--schedules")
    assert all(text in ran.out for text in ("nightly", "company", "1000", "2031-03-05T02:00:00Z"))


def test_history_shows_the_latest_runs_with_bars_and_errors(either):
    failure = {"duration": 30, "result": "ERROR", "log": "No rate\x1b[2J"}
    rig = either(schedules=[CRON | {"ran": [{"ago": 999, "duration": 100}]}], runs=[failure])
    rig.run("--launch-id", "night-1")
    ours, cron = rig.cli("history", JOB).out.splitlines()[-2:]
    assert ours.split()[:4] == ["2031-03-04T02:00:00Z", "failed", "30s", "###"]
    assert f"launch {rig.shown('night-1')}, attempt 1" in ours
    assert ours.endswith(r"No rate\x1b[2J")
    assert cron.split()[1:5] == ["succeeded", "1m", "40s", "#" * 10]
    [run] = rig.cli("history", JOB, "--json", "--limit", "1").json["runs"]
    assert (run["launch_id"], run["duration"]) == (rig.shown("night-1"), 30)


def test_history_reads_only_what_it_shows(xsa):
    old = [{"description": marker(n, f"l{n}"), "ran": [{"ago": 999 - n}]} for n in range(500)]
    rig = xsa(schedules=old)
    assert rig.cli("history", JOB, "--json").json["runs"][0]["launch_id"] == "l499"
    assert rig.actions.count("read") == 20


@pytest.mark.parametrize(
    ("command", "code", "words"),
    [
        (["history", "legder.xsjob"], 1, f"The nearest: {JOB}"),
        (["history", JOB, "--limit", "0"], 20, "limit"),
        (["jobs", "--user", "nobody"], 1, "401, Unauthorized"),
        (["activate", JOB], 20, "SCHEDULE_ID"),
        (["activate", JOB, "nope"], 1, "no schedule nope"),
        (["prune", JOB], 20, "--older-than 30d"),
        (["prune", JOB, "--older-than", "30"], 20, "days, hours or seconds"),
        (["prune", JOB, "--older-than", "6M"], 20, "days, hours or seconds"),
    ],
)
def test_the_other_commands_exit_1_or_20_with_a_reason(xsa, command, code, words):
    rig = xsa()
    assert words in rig.cli(*command).err
    ran = rig.cli(*command, "--json")
    assert (ran.code, ran.json["exit_code"]) == (code, code)


def test_activate_undoes_a_deactivation_but_refuses_a_one_time_schedule(any_xsa):
    rig = any_xsa(schedules=[CRON])
    undo = rig.run("--deactivate-recurring").out.split("To undo: ")[1].splitlines()[0].split()
    cron, ours = rig.schedules
    assert (rig.cli("activate", JOB, cron.id, ours.id).code, cron.active) == (20, False)
    assert (rig.cli("activate", JOB, cron.id.upper(), "--dry-run").code, cron.active) == (0, False)
    assert (rig.cli(*undo[1:]).code, cron.active, ours.active) == (0, True, False)


def old(launch, days=40, *, kind="run", at="20310101T000000Z", **run):
    ran = [{"ago": days * DAY} | run] if kind == "run" else []
    return {"description": marker(1, launch, kind=kind, at=at), "active": False, "ran": ran}


def test_prune_takes_only_our_old_schedules_with_a_known_end(any_xsa):
    taken = [
        old("expired"),
        old("succeeded", 10),
        old("failed", 10, result="ERROR"),
        old("withdrawn", kind="withdrawn"),
        {"description": "hana-xsa-task/1 claim id=a by=b until=20310101T000000Z", "active": False},
    ]
    kept = [
        old("unknown", 10, result="UNKNOWN"),
        old("running", duration=None),
        old("just-ended", 10, duration=9.5 * DAY),
        old("young", 1, at="20310303T000000Z"),
        {"description": marker(1, "pending", at="20310101T000000Z")},
        {"description": marker(1, "silent", at="20310224T000000Z"), "active": False},
        {"description": "hana-xsa-task/2 run of a later release", "active": False},
        {"description": "somebody's", "ran": [{"ago": 40 * DAY}]},
        CRON | {"description": marker(1, "pasted", at="20310101T000000Z"), "active": False},
    ]
    rig = any_xsa(schedules=taken + kept)
    assert "Would delete 5 " in rig.cli("prune", JOB, "--older-than", "7d", "--dry-run").last
    assert not rig.writes
    assert rig.cli("prune", JOB, "--older-than", "7d").code == 0
    assert [item.description for item in rig.schedules] == [item["description"] for item in kept]


def test_prune_shows_progress_and_can_be_interrupted_and_repeated(xsa):
    rig = xsa(schedules=[old(f"l{n}") for n in range(30)])
    rig.fault(on="delete", times=None, delay=1)
    rig.cancel_after(12.5)
    ran = rig.cli("prune", JOB, "--older-than", "30d")
    assert (ran.code, "Checked 10 of 30" in ran.err) == (1, True)
    assert 15 < len(rig.schedules) < 20
    assert (rig.cli("prune", JOB, "--older-than", "30d").code, rig.schedules) == (0, [])


def test_the_id_in_history_leads_to_the_log_of_an_older_cron_run(either):
    ran = [{"ago": 2 * DAY, "result": "ERROR", "log": "No rate"}, {"ago": DAY}]
    rig = either(schedules=[CRON | {"ran": ran}])
    key = rig.cli("history", JOB).last.split()[4]
    watched = rig.cli("watch", JOB, "--run-id", key)
    assert (watched.code, "No rate" in watched.last) == (1, True)


def test_prune_takes_every_job_only_when_told_to(xsa):
    rig = xsa(schedules=[old("a")], scenario={"jobs": [{"name": "other", "schedules": [old("b")]}]})
    assert rig.cli("prune", "--older-than", "30d").code == 20
    assert "Deleted 2 " in rig.cli("prune", "--all", "--older-than", "30d").last


@needs_descriptions
def test_history_shows_a_window_and_on_request_each_runs_data(over_http):
    rig = over_http()
    for day in range(25):
        rig.run("--set", f"day=x{day}")
        rig.clock.idle(DAY / 2)
    assert len(rig.cli("history", JOB, "--since", "14d", "--json").json["runs"]) == 25
    assert "x24" not in rig.cli("history", JOB).out
    runs = rig.cli("history", JOB, "--since", "25h", "--show-data", "--json").json["runs"]
    assert ["x24" in runs[0]["data"], "x23" in runs[1]["data"], len(runs)] == [True, True, 2]


def test_history_says_when_the_scheduler_has_cut_its_list(any_xsa):
    rig = any_xsa(schedules=[CRON | {"ran": [{"ago": 60 * n} for n in range(250, 0, -1)]}])
    assert "has cut its list" in rig.cli("history", JOB, "--since", "1d").last
    assert not rig.cli("history", JOB, "--json").json["cut"]


def test_watch_alone_follows_the_latest_run(either):
    rig = either(schedules=[CRON | {"ran": [{"ago": DAY}]}], runs=[{"result": "ERROR"}])
    assert rig.cli("watch", JOB).code == 0
    rig.run("--no-wait")
    assert rig.cli("watch", JOB).code == 1
    assert rig.cli("watch", JOB, "--schedule-id", " ").code == 20
    assert either().cli("watch", JOB).code == 22


@needs_descriptions
def test_jobs_shows_pending_one_time_schedules(over_http):
    later = {"description": "year end", "fires_in": DAY, "data": {"year": "2030"}}
    rig = over_http(schedules=[later, {"description": "done", "ran": [{"ago": 99}]}])
    [pending] = rig.cli("jobs", "--schedules", "--json").json["jobs"][0]["pending"]
    assert (pending["description"], "2030" in pending["data"]) == ("year end", True)
    assert "once" in rig.cli("jobs", "--schedules").last


@pytest.mark.parametrize("command", [["jobs", "--schedules"], ["history", JOB], ["check"]])
def test_tables_fit_80_columns_and_cut_no_id(xsa, command):
    rig = xsa(schedules=[CRON | {"ran": [{"ago": 99, "result": "ERROR", "log": "No rate " * 30}]}])
    out = rig.cli(*command, COLUMNS="80").out
    assert max(map(len, out.splitlines())) <= 80
    assert command == ["check"] or rig.schedules[0].id in out


def test_the_help_of_run_is_grouped_with_the_common_flags_first(xsa):
    out = xsa().cli("run", "--help").out
    marks = ["Common:", "--launch-id", "The job's data:", "Connection:", "--stale-after", "Other:"]
    assert sorted(marks, key=out.index) == marks
