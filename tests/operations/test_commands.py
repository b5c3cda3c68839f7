"""jobs, history, activate and prune."""

import json

import pytest

from hana_xsa_task import Invalid, connect

from ..rig import CRON, CRON_WITH_DATA, JOB, marker, needs_descriptions

DAY = 86400


def test_jobs_lists_every_page_and_run_finds_the_last(either):
    rig = either(scenario={"jobs": [{"name": f"job{n:03}"} for n in range(224)]})
    lines = rig.cli("jobs").out.splitlines()[1:]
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
    ran = either(schedules=[CRON_WITH_DATA]).cli("jobs", "--schedules")
    assert all(text in ran.out for text in ("nightly", "company", "1000", "2031-03-05T02:00:00Z"))


def test_history_shows_the_latest_runs_with_bars_and_errors(either):
    failure = {"duration": 30, "result": "ERROR", "log": "No rate\x1b[2J"}
    rig = either(schedules=[CRON | {"ran": [{"ago": 999, "duration": 100}]}], runs=[failure])
    rig.run("--launch-id", "night-1")
    out = rig.cli("history", JOB).out
    ours, cron = (line for line in out.splitlines() if line.startswith("2031"))
    assert ("is a hash" in out) == rig.shown("night-1").startswith("~")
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
        (["history", "legder.xsjob"], 1, JOB),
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
    undo = rig.run("--deactivate-recurring").told("switched_off")[0]
    undo = undo[undo.index("hana-xsa-task activate") :].split()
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


@pytest.mark.slow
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
    assert "only its latest runs" in rig.cli("history", JOB, "--since", "1d").last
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


def test_prune_keeps_the_latest_attempt_for_as_long_as_it_keeps_an_earlier_one(any_xsa):
    rig = any_xsa(runs=[{"result": "UNKNOWN"}, {}])
    assert [rig.run("--launch-id", "k", *more).code for more in ([], ["--run-again"])] == [22, 0]
    rig.clock.idle(2 * DAY)
    done = rig.cli("prune", JOB, "--older-than", "1d", "--json").json
    assert (done["deleted"], done["kept"]) == ([], 2)
    assert (rig.run("--launch-id", "k").code, len(rig.executions)) == (0, 2)
    rig.clock.idle(14 * DAY)
    assert (rig.cli("prune", JOB, "--older-than", "1d").code, rig.schedules) == (0, [])


def test_prune_keeps_the_latest_attempt_while_an_earlier_one_is_still_active(any_xsa):
    pending = {"description": marker(1, "k", at="20310101T000000Z")}
    later = old("k", 10) | {"description": marker(2, "k", attempt=2, at="20310101T000000Z")}
    rig = any_xsa(schedules=[pending, later])
    assert (rig.cli("prune", JOB, "--older-than", "7d").code, rig.writes) == (0, [])


def test_history_says_how_far_back_its_rows_reach(over_http):
    rig = over_http(schedules=[CRON | {"ran": [{"ago": n * DAY - 60} for n in range(14, 0, -1)]}])
    found = rig.cli("history", JOB, "--since", "90d", "--json").json
    assert (found["complete"], found["reaches_back_to"]) == (False, "2031-02-18T02:01:00Z")
    assert "2031-02-18T02:01:00Z" in rig.cli("history", JOB, "--since", "90d").last
    assert rig.cli("history", JOB, "--since", "7d", "--json").json["complete"]
    assert not rig.cli("history", JOB, "--since", "7d", "--limit", "2", "--json").json["complete"]


def test_a_start_whose_log_has_expired_does_not_extend_the_reach_of_history(any_xsa):
    rig = any_xsa(schedules=[old("a"), old("b", 3, at="20310301T020000Z")])
    found = rig.cli("history", JOB, "--since", "90d", "--json").json
    assert (len(found["runs"]), found["reaches_back_to"]) == (2, "2031-03-01T02:00:00Z")


@pytest.mark.parametrize(
    ("command", "code"),
    [
        (["history", JOB], 0),
        (["status"], 3),
        (["prune", JOB, "--older-than", "0"], 0),
        (["watch", JOB], 22),
        (["run", JOB], 1),
    ],
    ids=str,
)
def test_a_schedule_that_answers_500_is_tried_only_for_the_outage_timeout(xsa, command, code):
    rig = xsa(schedules=[old("a", 0.01, at="20310304T014500Z")])
    rig.fault(on="read", about=rig.schedules[0].id, status=500, times=None)
    ran = rig.cli(*command, "--outage-timeout", "5s")
    assert (ran.code, rig.clock.now() <= 11, rig.writes) == (code, True, [])


def test_a_short_outage_timeout_does_not_let_a_launch_start_beside_a_run_it_cannot_read(any_xsa):
    rig = any_xsa(runs=[{"duration": 600}])
    rig.run("--no-wait")
    rig.clock.idle(60)
    rig.fault(on="read", about=rig.schedules[0].id, status=500, times=None, lasts=60)
    ran = rig.run("--outage-timeout", "5s")
    assert (ran.code, "--outage-timeout" in ran.advice, len(rig.executions)) == (1, True, 1)


def test_jobs_lists_the_others_and_names_the_one_that_cannot_be_read(over_http):
    others = [{"name": name, "schedules": [CRON]} for name in ("broken", "other")]
    rig = over_http(schedules=[CRON], scenario={"jobs": others})
    rig.fault(on="list", about="broken", times=None, status=500)
    ran = rig.cli("jobs", "--schedules", "--json")
    assert (ran.code, rig.clock.now() <= 31) == (1, True)
    listed = [(bool(job["error"]), len(job["schedules"] or ())) for job in ran.json["jobs"]]
    assert listed == [(True, 0), (False, 1), (False, 1)]
    ran = rig.cli("jobs", "--schedules", "--outage-timeout", "5s")
    assert (ran.last.startswith("broken: "), "broken" in ran.err.splitlines()[-1]) == (True, True)


COMMANDS = [
    ["status"],
    ["jobs"],
    ["history", JOB],
    ["history", "nothing"],
    ["history", JOB, "--limit", "0"],
    ["jobs", "--user", "nobody"],
    ["deactivate", JOB],
    ["activate", JOB, "nope"],
    ["prune", JOB, "--older-than", "30d"],
    ["login"],
    ["logout"],
]


@pytest.mark.parametrize("command", COMMANDS, ids=" ".join)
def test_every_command_names_the_system_whether_it_works_or_not(xsa, system, command):
    rig = xsa(system=system)
    address = rig.address
    assert rig.cli(*command).out.splitlines()[0] == f"System: {address}"
    assert rig.cli(*command, "--json").json["system"] == address


def test_the_system_is_named_without_a_password_and_from_a_service_key(xsa, tmp_path):
    rig = xsa()
    address = rig.mock.url.removeprefix("http://")
    ran = rig.cli("jobs", "--json", HANA_XSA_PASSWORD="")
    assert (ran.code, ran.json["system"]) == (20, address)
    (key := tmp_path / "key.json").write_text(json.dumps(rig.mock.service_key()))
    assert rig.cli("history", "nothing", "--service-key", key, "--json").json["system"] == address


@pytest.mark.parametrize("flags", [[], ["--run"]], ids=str)
def test_check_names_the_system_but_not_in_its_json(xsa, flags):
    rig = xsa()
    address = rig.mock.url.removeprefix("http://")
    assert rig.cli("check", *flags).out.splitlines()[0] == f"System: {address}"
    assert address not in rig.cli("check", *flags, "--json").out


CALLS = {
    "check": lambda session, name: session.check(name),
    "status": lambda session, name: session.status(name),
    "ignore": lambda session, name: session.status(ignore=[name]),
    "history": lambda session, name: session.history(name),
    "deactivate": lambda session, name: session.deactivate(name),
    "activate": lambda session, name: session.activate(name, [session_schedule(session)]),
    "prune": lambda session, name: session.prune(name, older_than="1d"),
}


def session_schedule(session):
    return session.history(JOB).schedules[0].schedule_id


@pytest.mark.parametrize("call", CALLS)
def test_a_job_name_is_stripped_and_refused_if_it_holds_an_invisible_character(xsa, call):
    rig = xsa(schedules=[CRON])
    with connect(rig.fields(), clock=rig.clock) as session:
        with pytest.raises(Invalid, match="FEFF"):
            CALLS[call](session, f"\ufeff{JOB}")
        CALLS[call](session, JOB)
        assert CALLS[call](session, f" {JOB}\r\n") == CALLS[call](session, JOB)


def test_deactivating_all_jobs_needs_a_file_except_in_a_dry_run(xsa):
    rig = xsa(schedules=[CRON])
    ran = rig.cli("deactivate", "--all")
    assert (ran.code, ran.err.startswith("--save: "), rig.actions) == (20, True, [])
    assert (rig.cli("deactivate", "--all", "--dry-run").code, rig.writes) == (0, [])


@pytest.mark.parametrize("command", ["deactivate", "activate"])
def test_a_switch_in_doubt_has_a_line_of_its_own(xsa, command):
    rig = xsa(schedules=[CRON | {"active": command == "deactivate"}])
    id = rig.schedules[0].id
    rig.fault(on="update", times=None, drop=True)
    arguments = command, JOB, id, "--outage-timeout", "5s"
    assert any(x.startswith("May or") and id in x for x in rig.cli(*arguments).out.splitlines())
    assert rig.cli(*arguments, "--json").json["in_doubt"] == [id]


def test_activate_takes_the_file_of_another_address_with_same_system(xsa, tmp_path):
    rig, saved = xsa(schedules=[CRON]), tmp_path / "cron.jsonl"
    rig.cli("deactivate", JOB, "--save", saved)
    saved.write_text(saved.read_text().replace("127.0.0.1", "oldhost"))
    assert rig.cli("activate", "--from", saved).code == 20
    assert rig.cli("activate", "--from", saved, "--same-system").code == 0
    assert rig.schedules[0].active
