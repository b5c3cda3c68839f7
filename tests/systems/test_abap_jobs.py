"""Classic ABAP jobs: what is run, how it ends, and what the operator sees."""

import json
from itertools import pairwise

import pytest

from hana_xsa_task import Fields
from hana_xsa_task.mock import Quirks
from hana_xsa_task.model.result import Code
from hana_xsa_task.universal import form

from ..rig import CRON, JOB, PROGRAM, SM37, marker, needs_http, with_blanks

ID = ("--launch-id", "night-1")
STEPS = [
    {"program": "ZEXTRACT", "variant": "EU"},
    {"program": "ZIP", "variant": "-r secret.zip", "external": True, "user": "SBSS_MOCK"},
    {"program": "ZPOST"},
]
BRIEFLY = ("--outage-timeout", "30")
RECORDING = Quirks(records_children=True)


def data(**given):
    return "--data", json.dumps(given)


def received(rig):
    """The steps of the last run, with their users unless that is the template job's."""
    return json.loads(rig.executions[-1].data)


def test_without_data_the_run_is_a_copy_and_the_template_job_is_left_alone(sm37):
    rig = sm37(steps=STEPS, schedules=[CRON])
    before = rig.cli("jobs", "--schedules").out
    ran = rig.run()
    assert (ran.code, received(rig), len(rig.executions)) == (0, STEPS, 1)
    assert rig.executions[0].description.startswith("LEDGER_XS_1")
    assert (rig.cli("jobs", "--schedules").out, rig.schedules[0].runs) == (before, [])
    assert "Step 1: ZEXTRACT, variant EU, as BATCH" in ran.out
    assert "secret.zip" not in ran.everything


def test_a_name_in_another_case_is_the_same_job_and_the_same_launch(sm37):
    rig = sm37(scenario={"jobs": [{"name": "Z_CLOSE"}]})
    assert [rig.cli("run", name, *ID).code for name in ("z_close", "Z_CLOSE")] == [0, 0]
    assert len(rig.executions) == 1


def test_template_jobs_whose_steps_differ_are_refused_and_one_can_be_named(sm37):
    other = {"fires_in": 9999, "steps": [{"program": PROGRAM, "variant": "TEST"}]}
    rig = sm37(schedules=[other])
    ran = rig.run()
    assert (ran.code, 'differs in "variant"' in ran.last, rig.writes) == (20, True, [])
    [count] = [each for each in ran.out.split(" or ") if "(once; " in each]
    count = count.split(f"{JOB}/")[1][:8]
    assert (rig.run("--copy-data-from", count).code, received(rig)[0]["variant"]) == (0, "TEST")


def test_a_finished_job_is_no_template_job_unless_it_is_named(sm37):
    rig = sm37(has_model=False, schedules=[{"ran": [{"ago": 999}]}])
    assert "there is none to copy" in rig.run().last
    [run] = rig.cli("history", JOB, "--json").json["runs"]
    assert rig.run("--copy-data-from", run["schedule_id"]).code == 0


def test_data_gives_the_steps_of_a_job_that_has_no_template_job(sm37):
    rig = sm37(has_model=False, steps=STEPS)
    given = data(steps=[{"program": " zpost"}, {"program": "ZEXTRACT", "variant": "eu"}])
    assert rig.run(*given, "--job-user", "batch").code == 0
    assert received(rig) == [{"program": "ZPOST"}, {"program": "ZEXTRACT", "variant": "EU"}]
    assert rig.cli("status", JOB).code == 0


def test_the_class_and_the_server_arrive(sm37):
    rig = sm37(scenario={"xbp": {"needs_server": True}})
    assert rig.run(*data(program=PROGRAM, server="app1_MCK_00", **{"class": "b"})).code == 0
    [run] = rig.cli("history", JOB, "--json", "--show-data").json["runs"]
    assert json.loads(run["data"]).items() >= {"class": "B", "server": "app1_MCK_00"}.items()


def test_a_copy_keeps_the_template_jobs_server_and_warns_of_a_lost_class(sm37, quirks):
    rig = sm37(server="app1_MCK_00", job_class="A", scenario={"xbp": {"needs_server": True}})
    ran = rig.run()
    assert (ran.code, "class C, not A" in ran.err) == (0, not quirks.copy_keeps_settings)


def test_job_user_is_the_user_of_a_copys_steps(sm37):
    rig = sm37()
    assert rig.run("--job-user", rig.mock.scenario.job_user).code == 0
    assert received(rig)[0]["user"] == rig.mock.scenario.job_user


def test_parameters_take_the_form_of_application_jobs_and_can_be_overridden(sm37):
    rig = sm37(parameters=["P_DATE", "P_TEST", "S_BUKRS"])
    given = {"p_date": "x", "P_TEST": False, "S_BUKRS": ["1000", {"LOW": "3", "HIGH": "4"}]}
    flags = "--set", "p_date=20310304", "--set", "P_TEST=true"
    assert rig.run(*data(program=PROGRAM, parameters=given), *flags).code == 0
    assert [list(row.values()) for row in received(rig)[0]["selections"]] == [
        ["P_DATE", "P", "I", "EQ", "20310304", ""],
        ["P_TEST", "P", "I", "EQ", "X", ""],
        ["S_BUKRS", "S", "I", "EQ", "1000", ""],
        ["S_BUKRS", "S", "I", "BT", "3", "4"],
    ]


def with_parameters(**parameters):
    return data(program=PROGRAM, parameters=parameters)


BAD_INPUT = {
    "give no data": data(),
    'needs "program"': data(P_DATE="20310304"),
    'the key "varient"': data(program=PROGRAM, varient="NIGHT"),
    'the key "program"': data(program=PROGRAM, steps=[{"program": PROGRAM}]),
    'the key "copy_of"': data(program=PROGRAM, copy_of="PAYROLL/01000000"),
    "a list of 1 to 99": data(steps=[]),
    "as step 2": data(steps=[{"program": PROGRAM}, "ZPOST"]),
    "1 to 14 characters": data(program=PROGRAM, variant=" "),
    "other than A, B or C": data(program=PROGRAM, **{"class": "D"}),
    "45 characters": with_parameters(DAY="x" * 46),
    "1 to 8 characters": with_parameters(P_POSTING_DATE="1"),
    '"DAY" twice': with_parameters(DAY="1", day="2"),
    "has no field P_DAT on its selection screen": with_parameters(P_DAT="20310304"),
    "an empty list": with_parameters(S_BUKRS=[]),
    "takes one value": with_parameters(P_DATE=["1", "2"]),
    "cannot read the selection screen": data(program="ZNONE", parameters={"DAY": "1"}),
    "give a job count": ("--copy-data-from", "@last"),
    "12 characters": ("--job-user", "x" * 13),
    "at most 60s": ("--request-timeout", "61"),
    "--overlap-key: applies only": ("--overlap-key", "EMEA"),
    "--deactivate-recurring: applies only": ("--deactivate-recurring",),
}


@pytest.mark.parametrize("cause", BAD_INPUT)
def test_bad_input_exits_20_and_changes_nothing(sm37, cause):
    rig = sm37()
    ran = rig.run(*BAD_INPUT[cause])
    assert (ran.code, cause in ran.last, rig.writes) == (20, True, [])


def test_what_does_not_apply_exits_20(xsa):
    rig = xsa(system=SM37)
    for arguments in (
        ["run", "Z*"],
        ["run", "Z" * 33],
        ["run", JOB, "--base-url", rig.mock.url],
        ["deactivate", JOB],
        ["activate", JOB, "1"],
    ):
        assert rig.cli(*arguments).code == 20
    assert (rig.actions, xsa().run("--spool").code) == ([], 20)


@pytest.mark.parametrize("step", [{"program": "ZNONE"}, {"program": PROGRAM, "variant": "NONE"}])
def test_a_step_that_sap_refuses_starts_no_other_step_and_leaves_nothing(sm37, step):
    rig = sm37()
    given = data(steps=[{"program": PROGRAM}, step])
    ran = rig.run(*given, "--dry-run")
    assert (ran.code, "NONE" in ran.last, rig.writes) == (20, True, [])
    ran = rig.run(*given)
    assert (ran.code, "NONE" in ran.last, rig.executions, rig.schedules) == (1, True, [], [])


def test_a_dry_run_shows_the_steps_and_the_select_options_that_select_everything(sm37):
    rig = sm37()
    assert f'"program":"{PROGRAM}","variant":"NIGHT"' in rig.run("--dry-run").out
    ran = rig.run(*with_parameters(**with_blanks({"DAY": "1"})), "--dry-run")
    assert "everything: S_BUKRS" in ran.out
    assert (ran.code, rig.writes) == (0, [])


@pytest.mark.parametrize(
    ("schedule", "outcome"),
    [
        (CRON | {"every": 300, "fires_in": 50}, "skipped"),
        (CRON | {"every": 300, "fires_in": 70}, "succeeded"),
        ({"event": "SAP_END_OF_JOB", "fires_in": None}, "succeeded"),
        (CRON | {"event": "Z_FILE", "fires_in": None}, "succeeded"),
        ({"sap_client": "200", "ran": [{"ago": 1, "duration": 99}]}, "succeeded"),
        ({"name": f"{JOB}2", "ran": [{"ago": 1, "duration": 99}]}, "succeeded"),
    ],
    ids=["due", "not yet due", "event", "each event", "other client", "longer name"],
)
def test_a_job_of_the_template_jobs_name_is_live_only_if_it_is_due(sm37, schedule, outcome):
    assert (
        sm37(schedules=[schedule]).run("--if-running", "skip", "--json").json["outcome"] == outcome
    )


def test_the_same_launch_in_another_client_does_not_pass_for_ours(sm37):
    rig = sm37(
        schedules=[{"description": marker(1, "a"), "sap_client": "200", "ran": [{"ago": 99}]}]
    )
    assert (rig.run("--launch-id", "a").code, len(rig.executions)) == (0, 1)


@pytest.mark.slow
@pytest.mark.parametrize("late", [False, True])
@pytest.mark.parametrize(("result", "code"), [("SUCCESS", 0), ("ERROR", 1), ("UNKNOWN", 22)])
def test_success_is_the_job_and_all_its_descendants(xsa, late, result, code):
    grandchild = {"name": "GRANDCHILD", "duration": 300, "result": result, "log": "No rate"}
    runs = [{"children": [{"duration": 5}, {"name": "SECOND", "children": [grandchild]}]}, {}]
    rig = xsa(system=SM37, quirks=Quirks(records_children=True, late_children=late), runs=runs)
    ran = rig.run(*ID, *BRIEFLY)
    assert (ran.code, rig.clock.now() > 300, "GRANDCHILD/" in ran.last) == (code, True, bool(code))
    assert ("No rate" in ran.last and Code.RUN_FAILED in ran.codes) == (code == 1)
    assert ran.out.count("  CHILD  ") == 3
    assert (rig.run(*ID, *BRIEFLY).code, len(rig.executions)) == {
        0: (0, 1),
        1: (20, 1),
        22: (22, 1),
    }[code]


def test_the_next_launch_waits_for_the_children_of_the_last(xsa):
    runs = [{"result": "ERROR", "children": [{"duration": 500}]}, {}]
    rig = xsa(system=SM37, quirks=Quirks(records_children=True, late_children=True), runs=runs)
    rig.run("--no-wait")
    rig.clock.sleep(1.5)
    assert rig.run().code == 0
    assert rig.executions[1].started >= rig.executions[0].children[0].ended


@pytest.mark.parametrize("cause", ["has not been released", "does not name the child jobs"])
def test_a_child_that_cannot_be_followed_is_never_a_success(xsa, cause):
    forbidden = ["BAPI_XBP_JOB_CHILDREN_GET"] * ("child jobs" in cause)
    runs, scenario = [{"children": [{"released": False}]}], {"xbp": {"forbidden": forbidden}}
    ran = xsa(system=SM37, quirks=RECORDING, runs=runs, scenario=scenario).run(*BRIEFLY)
    assert (ran.code, cause in ran.last) == (22, True)


def test_it_says_when_sap_does_not_record_children(sm37, quirks):
    assert ("does not record child jobs" in sm37().run().out) != quirks.records_children


def test_a_failure_names_saps_message_and_short_dump(sm37):
    run = {"result": "ERROR", "log": "No rate", "dump": "COMPUTE_INT_ZERODIVIDE", "return_code": 8}
    ran = sm37(runs=[run]).run()
    assert "No rate; ABAP runtime error COMPUTE_INT_ZERODIVIDE; Short dump 2031" in ran.last
    assert "as BATCH, return code 8" in ran.out


@pytest.mark.parametrize(
    "zone", [{"utc_offset": -28800}, {"utc_offset": 7200, "summer_time": True}]
)
def test_times_are_in_utc_whatever_the_systems_zone(sm37, zone):
    result = sm37(scenario=zone).run("--json").json
    assert result["completed_at"] == result["log"][2]["time"] == "2031-03-04T02:00:01Z"


def test_a_dead_process_that_shows_as_active_is_found_out(sm37):
    rig = sm37(runs=[{"duration": 100, "result": "DEAD"}])
    assert (rig.run().code, rig.clock.now() < 700) == (1, True)


def test_lists_are_read_only_with_spool_and_up_to_the_limit(sm37):
    rig = sm37(steps=STEPS, runs=[{"spool": ("Salary".ljust(999, ".") + "\n") * 600}])
    assert "Salary" not in rig.run(*ID).everything
    assert not any(b"SPOOL" in request.body for _, request in rig.mock.requests)
    ran = rig.cli("watch", JOB, *ID, "--spool")
    assert (ran.code, ran.out.count("Salary"), "Cut off after" in ran.out) == (0, 1000, True)


@pytest.mark.parametrize("module", ["JOBLOG", "SPOOLLIST"])
def test_a_log_or_list_that_cannot_be_read_does_not_change_the_verdict(sm37, module):
    rig = sm37(runs=[{"spool": "Totals"}])
    rig.fault(about=module, times=None, status=500)
    assert rig.run("--spool").code == 0


def test_a_cancel_aborts_the_job_and_its_children_if_asked(xsa):
    runs = [{"duration": 900, "children": [{"duration": 900}]}, {}]
    rig = xsa(system=SM37, quirks=RECORDING, runs=runs)
    rig.cancel_after(60)
    ran = rig.run(*ID, "--abort-on-cancel")
    assert (ran.code, "A / cancelled" in ran.last, rig.clock.now() < 65) == (143, True, True)
    assert [run.aborted for run in (rig.executions[0], *rig.executions[0].children)] == [True, True]


def test_an_abort_that_sap_refuses_is_not_reported_as_done(sm37):
    rig = sm37(runs=[{"duration": 900}], scenario={"xbp": {"forbidden": ["BAPI_XBP_JOB_ABORT"]}})
    rig.cancel_after(60)
    assert Code.STILL_RUNNING in rig.run("--abort-on-cancel").codes


@pytest.mark.parametrize(
    "job",
    [{"waits_as": "Y"}, {"scenario": {"xbp": {"forbidden": ["BAPI_XBP_DESCHEDULE_JOB"]}}}],
    ids=["ready", "no module"],
)
def test_a_job_that_cannot_be_withdrawn_is_said_to_be_pending_and_is_not_deleted(sm37, job):
    rig = sm37(fire_delay=120, **job)
    ran = rig.run(*ID, "--start-timeout", "1m")
    assert (ran.code, Code.STILL_PENDING in ran.codes) == (22, True)
    assert (rig.run(*ID, "--start-timeout", "1h").code, len(rig.executions)) == (0, 1)


@pytest.mark.parametrize("status", ["Z", "I"])
def test_a_suspended_or_intercepted_job_is_waited_for(sm37, status):
    assert sm37(fire_delay=100, waits_as=status).run().code == 0


@pytest.mark.parametrize(("flags", "shortest"), [((), 2), (("--min-poll-interval", "0.5"), 0.5)])
@pytest.mark.parametrize(
    "live", [[], [{"ran": [{"ago": 1, "duration": 30}]}]], ids=["own", "queue"]
)
def test_it_polls_no_faster_than_every_2_s_unless_told_to(xsa, flags, shortest, live):
    rig, times = xsa(system=SM37, runs=[{"duration": 30}], schedules=live), []
    rig.fault(times=None, call=lambda: times.append(rig.clock.now()))
    rig.run(*flags, "--timeout", "20")
    gaps = [b - a for a, b in pairwise(time for time in times if 0 < time < 20)]
    assert shortest - 0.001 <= min(gaps) < shortest + 1


def test_on_a_form_the_shortest_gap_that_nobody_typed_is_the_systems_own():
    sent = {"system": [SM37], "job_name": JOB, "advanced": True, "min_poll_interval": "0.5s"}
    sent |= {"credentials": {"user": "A", "password": "b"}, "spool": True}
    told = sent | {"options": "min_poll_interval=0.5s"}
    assert [form.read(each, Fields).shortest_gap for each in (sent, told)] == [2, 0.5]
    assert form.read(sent, Fields).spool


def test_a_listing_that_is_refused_never_passes_for_an_empty_one(sm37):
    rig = sm37(schedules=[{"ran": [{"ago": 1, "duration": 900}]}])
    original = rig.mock.service.answer

    def answer(request):
        response = original(request)
        members = json.loads(response.body) if b"JOB_COUNT" in request.body else []
        for member in (
            each for each in members if each["result"].get("JOBNAME", "").lower() == JOB
        ):
            member["result"]["RETURN"] |= {"TYPE": "E", "ID": "XM", "NUMBER": "999"}
        response.body = json.dumps(members).encode() if members else response.body
        return response

    rig.mock.service.answer = answer
    assert (rig.run(*data(program=PROGRAM)).code, rig.writes) == (1, [])


def test_no_session_is_left_open_and_an_expired_token_or_session_is_renewed(sm37):
    rig = sm37(runs=[{"duration": 900}], scenario={"session_life": 50})
    rig.clock.after(10, rig.mock.revoke_tokens)
    ran = rig.run()
    assert (ran.code, ran.err, rig.mock.open_sessions) == (0, "", 0)


@pytest.mark.parametrize("token_from", ["header", "result", "catalog"])
@pytest.mark.parametrize("xmi_logon", ["request", "cookie", "unchecked"])
def test_check_proves_the_logon_and_finds_the_quirks(xsa, token_from, xmi_logon):
    rig = xsa(system=SM37, quirks=Quirks(token_from=token_from, xmi_logon=xmi_logon))
    report = rig.cli("check", JOB, "--run", "--json").json
    [logon] = [each for each in report["checks"] if each["name"] == "xmi_logon"]
    assert (report["exit_code"], report["quirks"]["token_from"]) == (0, token_from)
    assert ("The XMI logon works" in logon["detail"]) == (xmi_logon != "unchecked")
    Quirks(**report["quirks"])


COPY, LOG = "BAPI_XBP_JOB_COPY", "BAPI_XBP_JOB_JOBLOG_READ"
OBSTACLES = {
    "node 404": ({"node_status": 404}, "service_node", "SICF"),
    "node 403": ({"node_status": 403}, "service_node", "SICF"),
    "no logon": ({"logon": "refused"}, "xmi_logon", "S_XMI_PROD"),
    "lost logon": ({"logon": "lost"}, "xmi_logon", "forgets the XMI logon"),
    "no S_RFC": ({"forbidden": [COPY]}, "authorisations", COPY),
    "SLDW": ({"forbidden": [COPY], "forbids_with": "status"}, "authorisations", "403"),
    "no RELE": ({"may_release": False}, "start", "RELE"),
    "no server": ({"needs_server": True}, "start", "server"),
}


@pytest.mark.parametrize(
    "name",
    [
        pytest.param(name, marks=[needs_http] * name.startswith(("node", "SLDW")))
        for name in OBSTACLES
    ],
)
def test_check_and_a_launch_name_what_is_missing(sm37, name):
    obstacles, assumption, words = OBSTACLES[name]
    rig = sm37(scenario={"xbp": obstacles})
    ran = rig.cli("check", JOB, "--run", COLUMNS="500")
    assert (ran.code, f"fails     {assumption}" in ran.out, words in ran.out) == (3, True, True)
    ran = rig.run()
    assert (ran.code, words in ran.out, rig.executions) == (1, True, [])


def test_a_plain_check_names_a_missing_module_and_calls_none_that_writes(sm37):
    rig = sm37(scenario={"xbp": {"forbidden": [LOG]}})
    ran = rig.cli("check", "--json")
    assert (ran.code, LOG in ran.out, rig.writes) == (3, True, [])


def test_a_plain_xsa_run_imports_none_of_it(xsa):
    ran = xsa(real=True).process("run", JOB, PYTHONPROFILEIMPORTTIME="1")
    assert (ran.code, "job_scheduler" in ran.err, "abap" in ran.err) == (0, True, False)


@pytest.mark.slow
@pytest.mark.parametrize("late", [False, True])
def test_a_child_that_chains_itself_is_followed_to_the_last_link(xsa, late):
    link = {"duration": 30, "children": [{"duration": 500, "result": "ERROR"}]}
    quirks = Quirks(records_children=True, late_children=late)
    rig = xsa(system=SM37, quirks=quirks, runs=[{"duration": 5, "children": [link]}])
    assert (rig.run().code, rig.clock.now() > 500) == (1, True)


def test_a_failure_whose_children_are_not_named_is_not_restarted(xsa):
    runs = [{"result": "ERROR", "children": [{"duration": 9000}]}]
    scenario = {"xbp": {"forbidden": ["BAPI_XBP_JOB_CHILDREN_GET"]}}
    rig = xsa(system=SM37, quirks=RECORDING, runs=runs, scenario=scenario)
    assert [rig.run(*ID, *BRIEFLY).code for _ in range(2)] + [len(rig.executions)] == [22, 22, 1]


def test_a_cancel_just_after_the_end_aborts_nothing_and_says_so(xsa):
    rig = xsa(system=SM37, quirks=RECORDING)
    rig.cancel_after(3)
    last = rig.run("--abort-on-cancel").last
    assert ("ran and succeeded" in last, "abort" in last) == (True, False)


@needs_http
def test_a_system_that_refuses_every_call_is_not_taken_for_an_empty_one(sm37):
    rig, trouble = sm37(), {"TYPE": "E", "ID": "XM", "NUMBER": "999", "MESSAGE": "No XMI log"}
    zone = {"RFCSI_EXPORT": {"RFCTZONE": "0", "RFCDAYST": ""}}
    body = json.dumps([{"id": id, "result": zone | {"RETURN": trouble}} for id in range(1, 20)])
    rig.fault(on="list", body=body)
    ran = rig.run(*data(program=PROGRAM), "--if-running", "skip")
    assert (ran.code, "No XMI log" in ran.last, rig.writes) == (1, True, [])


def test_a_commands_arguments_are_never_shown_and_its_user_cannot_be_changed(sm37):
    rig = sm37(steps=STEPS, schedules=[CRON])
    assert "secret" not in rig.run("--dry-run").out + rig.cli("jobs", "--schedules").out
    assert (rig.run("--job-user", "BATCH").code, rig.writes) == (20, [])


def test_check_never_copies_the_template_job(sm37):
    rig = sm37(scenario={"xbp": {"copy_is": "released"}})
    ran = rig.cli("check", JOB, "--run")
    rig.clock.sleep(60)
    assert (ran.code, [run.job_name for run in rig.executions]) == (3, [""])


@pytest.mark.parametrize("given", [(), data(program=PROGRAM)], ids=["copy", "steps"])
def test_a_dry_run_shows_the_user_that_the_steps_will_run_as(sm37, given):
    plan = sm37().run(*given, "--job-user", "fi_batch", "--dry-run", "--json").json["plan"]
    assert [step["user"] for step in json.loads(plan["data"])["steps"]] == ["FI_BATCH"]
