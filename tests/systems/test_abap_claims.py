"""Classic ABAP jobs: the unreleased job as the claim, and the marker in its name."""

import json
import os
from types import SimpleNamespace

import pytest
import requests
from hypothesis import given
from hypothesis import strategies as st

from hana_xsa_task.mock import Quirks
from hana_xsa_task.model.result import Code
from hana_xsa_task.model.runs import Attempt
from hana_xsa_task.systems.abap_jobs import names

from ..rig import FIXTURES, JOB, PROGRAM, SM37, marker, with_blanks

ID = ("--launch-id", "night-1")
TWO_STEPS = ("--data", json.dumps({"steps": [{"program": PROGRAM}] * 2}))
WAYS = pytest.mark.parametrize("flags", [(), TWO_STEPS], ids=["copy", "steps"])
RELEASED = json.loads((FIXTURES / "released" / "job-names-2.0.0.json").read_text("utf-8"))


@pytest.mark.parametrize("stored", RELEASED, ids=lambda stored: stored["name"])
def test_a_run_that_release_2_0_0_named_is_recognised(xsa, stored):
    run = {"name": stored["name"], "ran": [{"ago": 999}]}
    rig = xsa(system=SM37, scenario={"jobs": [{"name": stored["job"], "schedules": [run]}]})
    result = rig.cli("run", stored["job"], *stored["flags"], "--json").json
    assert (result["exit_code"], result["attempt"], rig.executions) == (0, stored["attempt"], [])


@given(st.text(min_size=1, max_size=32), st.text(min_size=1), st.text(), st.integers(1, 1023))
def test_a_name_holds_its_attempt_for_its_job_alone(job, launch_id, data, number):
    launch, digest = names.stored_launch_id(launch_id), names.digest(data)
    attempt = Attempt(launch=launch, digest=digest, number=number, sequence=number, time=0)
    name = names.of(job, attempt)
    assert (len(name) <= 32, name.isascii(), name.upper()) == (True, True, name)
    assert (names.attempt_in(name, job, 0), names.stored_launch_id(launch)) == (attempt, launch)
    assert names.attempt_in(name, job + "2", 0) is None


def test_the_launch_id_that_history_shows_leads_to_its_run(sm37):
    rig = sm37()
    rig.run(*ID)
    [run] = rig.cli("history", JOB, "--json").json["runs"]
    assert (rig.run("--launch-id", run["launch_id"]).code, len(rig.executions)) == (0, 1)


@WAYS
@pytest.mark.parametrize("skip", [0, 1])
@pytest.mark.parametrize("fault", [{"when": "after", "drop": True}, {"repeat": True}], ids=str)
def test_a_lost_or_repeated_request_for_the_job_never_runs_a_step_twice(sm37, flags, skip, fault):
    rig = sm37()
    rig.fault(on="claim", skip=skip, **fault)
    assert rig.run(*flags).code == 0
    assert [len(json.loads(run.data)) for run in rig.executions] == [2 if flags else 1]


def test_a_step_that_arrives_again_after_the_job_was_checked_is_noticed(xsa):
    rig = xsa(system=SM37)

    def repeat():
        rig.mock.service.answer([r for action, r in rig.mock.requests if action == "claim"][-1])

    rig.fault(on="list", skip=2, call=repeat)
    assert (rig.run(*TWO_STEPS).code, rig.actions.count("claim")) == (0, 4)
    assert [len(json.loads(run.data)) for run in rig.executions] == [2]


@pytest.mark.parametrize("dropped", ["SELINFO", "ABAP_VARIANT_NAME", "SAP_USER_NAME"])
def test_a_job_that_lacks_what_sap_dropped_is_not_started(sm37, dropped):
    steps = [
        {"program": PROGRAM, "variant": "NIGHT"},
        {"program": PROGRAM, "parameters": with_blanks({"DAY": "1"})},
    ]
    rig = sm37(scenario={"xbp": {"dropped": [dropped]}})
    ran = rig.run("--data", json.dumps({"steps": steps}), "--job-user", "BATCH")
    assert (ran.code, rig.executions, rig.schedules) == (1, [], [])


def test_where_steps_cannot_be_added_a_copy_still_works(sm37):
    rig = sm37(scenario={"xbp": {"takes_later_steps": False}})
    assert [rig.run(*TWO_STEPS).code, rig.run().code, len(rig.executions)] == [1, 0, 1]


def test_a_copy_that_is_periodic_is_not_started(sm37):
    rig = sm37(
        has_model=False, schedules=[{"cron": "*"}], scenario={"xbp": {"copy_is": "periodic"}}
    )
    assert ("is periodic" in rig.run().last, rig.executions, rig.claims) == (True, [], [])


def test_a_copy_that_sap_releases_is_followed_and_not_made_again(sm37):
    rig = sm37(scenario={"xbp": {"copy_is": "released"}})
    ran = rig.run()
    assert (ran.code, "on its own" in ran.last, len(rig.executions)) == (0, True, 1)


def test_a_template_job_that_changes_during_the_wait_is_not_run_unseen(sm37):
    rig = sm37(has_model=False, schedules=[{"cron": "*", "ran": [{"ago": 1, "duration": 99}]}])
    rig.clock.after(50, lambda: rig.background_jobs(JOB, "S")[0].steps.pop())
    assert (rig.run().code, rig.executions) == (1, [])


def test_a_repeated_start_is_one_run(sm37):
    rig = sm37()
    rig.fault(on="start", repeat=True)
    assert (rig.run().code, len(rig.executions)) == (0, 1)


@WAYS
@pytest.mark.parametrize("arrival", [90, 330, 3000])
def test_however_late_a_start_arrives_the_re_run_does_not_double_it(sm37, flags, arrival):
    rig = sm37()
    rig.fault(on="start", status=504, takes_effect_after=arrival)
    assert [rig.run(*ID, *flags).code, rig.run(*ID, *flags).code] == [22, 0]
    rig.clock.sleep(3600)
    assert (len(rig.executions), rig.claims) == (1, [])


@pytest.mark.parametrize("children", [[], [{"name": "", "duration": 3}]], ids=["alone", "child"])
@pytest.mark.parametrize("restamps", [True, False])
def test_a_job_that_is_taken_over_is_seen_although_two_tries_drew_the_same_name(
    xsa, monkeypatch, restamps, children
):
    """The re-run's own job is then a second one of that name, as a run's child job can be."""
    monkeypatch.setattr(names, "os", SimpleNamespace(urandom=bytes))
    quirks, runs = Quirks(release_restamps=restamps), [{"children": children}]
    rig = xsa(system=SM37, quirks=quirks, runs=runs, fire_delay=0)
    rig.fault(on="start", status=504)
    assert rig.run(*ID).code == 22
    rig.fault(on="start", delay=2)
    rig.fault(on="delete", status=500, times=None)
    assert rig.run(*ID).code == 0
    rig.clock.sleep(3600)
    rig.mock.heal()
    monkeypatch.setattr(names, "os", os)
    first, *others = (job.name for job in rig.background_jobs("LEDGER_XS"))
    assert others == [first] * (1 + len(children))
    assert (Code.ALREADY_SUCCEEDED in rig.run(*ID).codes, len(rig.executions)) == (True, 1)


@pytest.mark.parametrize(("old", "new"), [("OLD", "NEW"), ("&0001", "&0002")])
def test_a_re_run_does_not_start_an_old_job_whose_template_job_has_changed(sm37, old, new):
    rig = sm37(steps=[{"program": PROGRAM, "variant": old, "user": "SBSS_MOCK"}])
    rig.fault(on="start", status=504)
    rig.run(*ID)
    [template_job] = rig.background_jobs(JOB, "P")
    template_job.steps = [template_job.steps[0].model_copy(update={"variant": new})]
    assert (rig.run(*ID).code, json.loads(rig.executions[0].data)[0]["variant"]) == (0, new)


def test_a_job_that_was_sent_a_start_is_deleted_by_no_launch(sm37):
    rig = sm37(scenario={"xbp": {"may_release": False}})
    assert [rig.run().code, rig.run().code, len(rig.claims), "delete" in rig.writes] == [
        1,
        1,
        2,
        False,
    ]


def claim_of_another(rig, age):
    """An unreleased job of another launch, made that long ago."""
    [job] = rig.background_jobs("LEDGER_XS", "P")
    job.created = rig.clock.wall() - age


CONCURRENT = {"description": marker(1, "other"), "active": False, "fires_in": None}


@pytest.mark.parametrize(
    ("age", "scenario", "wait"),
    [
        (100, {}, 200),
        (400, {}, 0),
        (-60, {}, 360),
        (3700, {"summer_time": True}, 0),
        (3700, {}, 0),
        (100, {"date_lag": -900}, 200),
    ],
    ids=["young", "old", "clocks went back", "summer", "an hour old", "Date is ahead"],
)
def test_another_launchs_claim_holds_us_back_for_five_minutes(sm37, age, scenario, wait):
    rig = sm37(schedules=[CONCURRENT], scenario=scenario)
    claim_of_another(rig, age)
    assert rig.run("--no-wait").code == 0
    assert wait <= rig.clock.now() <= wait + 12
    assert len(rig.background_jobs("LEDGER_XS", "P")) == 1


def test_where_others_jobs_are_hidden_there_is_no_template_job_to_copy(sm37):
    assert "Job Not Found" in sm37(scenario={"xbp": {"shows_other_users": False}}).run().last


def test_prune_takes_only_our_expired_unreleased_jobs(sm37):
    rig = sm37(schedules=[CONCURRENT, {"description": marker(2, "done"), "ran": [{"ago": 9e6}]}])
    for age, older_than, count in [(100, "0", 0), (9000, "1d", 0), (90000, "1d", 1)]:
        claim_of_another(rig, age)
        assert f"Deleted {count} " in rig.cli("prune", "--all", "--older-than", older_than).last
    assert [job.status for job in rig.background_jobs("")] == ["P", "F"]


def test_prune_spares_a_job_that_is_started_as_it_checks(sm37):
    rig = sm37(schedules=[CONCURRENT], fire_delay=0, runs=[{"duration": 0}])
    claim_of_another(rig, 9000)

    def start():
        with rig.mock.service.world():
            rig.mock.service.background_jobs.release(rig.background_jobs("LEDGER_XS")[0])

    rig.fault(on="read", when="after", call=start)
    rig.cli("prune", JOB, "--older-than", "0")
    assert [job.status for job in rig.background_jobs("LEDGER_XS")] == ["F"]


LOGON = (
    "BAPI_XMI_LOGON",
    {"EXTCOMPANY": "A", "EXTPRODUCT": "B", "INTERFACE": "XBP", "VERSION": "3.0"},
)


def test_the_mock_does_not_flatter_a_client(xsa):
    rig, http = xsa(system=SM37, quirks=Quirks()), requests.Session()
    url, http.auth = f"{rig.mock.url}/sap/gw/jsonrpc", (rig.mock.user, rig.mock.password)

    def last(*calls):
        batch = [
            {"id": id, "method": name, "params": {"EXTERNAL_USER_NAME": "me"} | parameters}
            for id, (name, parameters) in enumerate(calls)
        ]
        return http.post(url, json=batch).json()[-1]

    rig.run(*ID)
    assert http.post(url, json=[]).status_code == 403
    init = http.post(url, json={"method": "JSONRPC.INIT"})
    http.headers["X-CSRF-Token"] = init.headers["X-CSRF-Token"]
    count = "BAPI_XBP_JOB_COUNT", {"JOBNAME": "LEDGER_XS*"}
    [run] = last(LOGON, count)["result"]["JOB_TABLE"]
    assert last(count)["result"]["RETURN"]["NUMBER"] == "028"
    assert last(LOGON, (count[0], {"jobname": "*"}))["result"]["JOB_TABLE"] == []
    assert last(LOGON, (count[0], {"JOBNAME": "X" * 33}))["error"]["code"] == -32602
    assert last(LOGON, ("BAPI_XBP_NONE", {}))["error"]["code"] == -32601
    last(LOGON, ("BAPI_XBP_JOB_DELETE", run))
    assert (rig.run(*ID).code, len(rig.executions)) == (0, 2)
