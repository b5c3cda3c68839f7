"""The mock, spoken to with plain `requests`: the routes that the task itself does not use."""

import pytest
import requests

from ..rig import CRON, JOB


@pytest.fixture
def served(xsa):
    rig = xsa(schedules=[CRON], runs=[{"duration": None}])

    def call(method, path, body=None):
        auth = rig.mock.user, rig.mock.password
        return requests.request(method, f"{rig.mock.url}/scheduler{path}", json=body, auth=auth)

    return rig, call


@pytest.mark.parametrize(
    ("method", "path", "body", "status"),
    [
        ("GET", f"/jobs?name={JOB}&offset=0", None, 400),
        ("GET", "/jobs?page_size=101", None, 400),
        ("GET", "/jobs/2", None, 404),
        ("GET", "/jobs/1/schedules/none", None, 404),
        ("POST", "/jobs/1/schedules", {"time": "now"}, 400),
        ("POST", "/jobs/1/schedules", {"time": "now", "cron": "*", "active": True}, 400),
        ("POST", "/jobs/1/schedules", {"time": "now", "active": True, "data": "text"}, 400),
        ("POST", "/jobs/1/schedules", {"description": "x" * 103_000}, 413),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_request_gets_an_error_in_saps_shape(served, method, path, body, status):
    reply = served[1](method, path, body)
    assert (reply.status_code, reply.json().keys()) == (status, {"code", "message", "type"})


def test_the_applications_callback_ends_a_run(served):
    rig, call = served
    created = call("POST", "/jobs/1/schedules", {"time": "2001-01-01T00:00:00Z", "active": "true"})
    path = f"/jobs/1/schedules/{created.json()['scheduleId']}"
    rig.clock.sleep(5)
    [run] = call("GET", f"{path}/runs").json()["results"]
    assert (created.status_code, run["runStatus"], run["httpStatus"]) == (201, "RUNNING", 202)
    call("PUT", f"{path}/runs/{run['runId']}", {"success": False, "message": "No rate"})
    assert call("GET", f"{path}/runs/{run['runId']}").json()["runState"] == "ERROR"
    assert call("GET", path).json()["active"] is False


def test_registering_a_job_again_replaces_its_schedules_and_jobs_come_in_tens(served):
    _, call = served
    call("POST", "/jobs/1/schedules/activationStatus", {"activationStatus": False})
    assert [entry["active"] for entry in call("GET", "/jobs/1/schedules").json()["results"]] == [
        False
    ]
    job = call("PUT", f"/jobs/{JOB}", {"schedules": [{"cron": "*", "active": True}]}).json()
    assert [entry["active"] for entry in job["schedules"]] == [True]
    for number in range(24):
        call("POST", "/jobs", {"name": f"job{number}"})
    page = call("GET", "/jobs").json()
    assert (page["total"], len(page["results"]), page["prev_url"]) == (25, 10, None)


def test_a_recurring_schedule_fires_and_its_runs_may_overlap(xsa):
    rig = xsa(schedules=[CRON | {"fires_in": 10, "every": 10}], runs=[{"duration": 15}])
    rig.clock.sleep(35)
    assert (len(rig.executions), rig.overlapped) == (3, True)


@pytest.mark.parametrize(
    ("text", "cause"), [('{"jobs": [{"nmae": "a"}]}', "jobs.0.nmae"), ("{\n,", "line 2 column 1")]
)
def test_a_bad_scenario_exits_20(xsa, tmp_path, text, cause):
    (path := tmp_path / "scenario.json").write_text(text)
    ran = xsa().cli("mock", "--scenario", path)
    assert (ran.code, cause in ran.err) == (20, True)


def test_the_mock_never_overwrites_a_real_service_key(xsa, tmp_path):
    (key := tmp_path / "key.json").write_text('{"url": "https://scheduler.invalid"}')
    assert xsa().cli("mock", "--write-key", key).code == 20
    assert "scheduler.invalid" in key.read_text()


@pytest.mark.parametrize("seconds", [0, 1])
def test_a_request_that_takes_effect_later_does_so_once(served, seconds):
    rig, call = served
    rig.fault(on="start", takes_effect_after=seconds)
    call("POST", "/jobs/1/schedules", {"time": "now", "active": True})
    rig.clock.sleep(5)
    assert len(rig.executions) == 1
