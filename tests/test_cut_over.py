"""`deactivate` and `activate --from`: leaving cron, and going back."""

import json

import pytest

from hana_xsa_task import connect

from .rig import ABAP, CRON, FIXTURES, JOB, finish

RETIRED = CRON | {"description": "retired", "active": False}
HOURLY = {"repeat_interval": "1 hour", "fires_in": 3600, "every": 3600}


@pytest.fixture
def saved(tmp_path):
    return tmp_path / "cron.jsonl"


@pytest.fixture
def landscape(any_xsa):
    others = [{"name": f"job{n}", "schedules": [CRON, RETIRED]} for n in range(3)]
    return any_xsa(schedules=[CRON, CRON, RETIRED], scenario={"jobs": others})


def on(rig):
    with rig.mock.service.world() as world:
        return {s.id for job in world.jobs.values() for s in job.schedules.values() if s.active}


def test_the_way_back_restores_exactly_what_was_on_and_nothing_runs(landscape, saved):
    rig, before = landscape, on(landscape)
    assert rig.cli("deactivate", "--all", "--save", saved).code == 0
    assert rig.cli("deactivate", "--all", "--save", saved).last.endswith(
        "0 in all; already off: 9."
    )
    assert on(rig) == set()
    assert rig.cli("activate", "--from", saved).code == 0
    assert (on(rig), len(before), rig.executions) == (before, 5, [])


def test_dry_runs_change_neither_the_scheduler_nor_the_file(landscape, saved):
    rig = landscape
    assert "Would switch off 5" in rig.cli("deactivate", "--all", "--save", saved, "--dry-run").last
    with connect(rig.fields(dry_run=True), clock=rig.clock) as session:
        assert len(session.deactivate(all=True, save=saved).deactivated) == 5
    assert (rig.writes, saved.exists()) == ([], False)
    rig.cli("deactivate", "--all", "--save", saved)
    assert rig.cli("activate", "--from", saved, "--dry-run").out.count("Would switch on") == 5
    assert on(rig) == set()


def test_one_schedule_can_be_named(landscape):
    first, second, _ = landscape.schedules
    assert landscape.cli("deactivate", JOB, first.id).code == 0
    assert (first.active, second.active) == (False, True)


def test_a_switch_whose_reply_is_lost_is_in_the_file_and_the_rest_is_reported(landscape, saved):
    rig, before = landscape, on(landscape)
    rig.fault(on="update", skip=3, times=None, when="after", drop=True)
    ran = rig.cli("deactivate", "--all", "--save", saved, "--json", "--outage-timeout", "5")
    assert (ran.code, "may or may not have been" in ran.json["status_description"]) == (1, True)
    assert set(ran.json["deactivated"]) < before - on(rig)
    rig.mock.heal()
    rig.cli("deactivate", "--all", "--save", saved)
    assert (rig.cli("activate", "--from", saved).code, on(rig)) == (0, before)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16"])
@pytest.mark.parametrize("command", [["run", JOB, "--deactivate-recurring"], ["deactivate", JOB]])
def test_a_commands_json_leads_back_too(landscape, saved, command, encoding):
    before = on(landscape)
    saved.write_text(landscape.cli(*command, "--json").out, encoding)
    assert (landscape.cli("activate", "--from", saved).code, on(landscape)) == (0, before)


def test_the_saved_file_of_release_2_0_0_is_read(xsa, saved):
    rig = xsa(schedules=[HOURLY | {"active": False}])
    text = (FIXTURES / "released" / "switched-off-2.0.0.jsonl").read_text()
    saved.write_text(text.replace("ID", rig.schedules[0].id))
    assert (rig.cli("activate", "--from", saved).code, len(on(rig))) == (0, 1)


def test_an_overdue_interval_is_switched_on_only_on_request(any_xsa, saved):
    rig = any_xsa(schedules=[CRON, HOURLY])
    rig.cli("deactivate", JOB, "--save", saved)
    assert rig.cli("activate", "--from", saved, "--dry-run").code == 0
    rig.clock.idle(7200)
    for arguments in (["--from", saved], [JOB, rig.schedules[1].id]):
        ran = rig.cli("activate", *arguments)
        assert (ran.code, "--run-overdue" in ran.err, on(rig)) == (20, True, set())
    assert rig.cli("activate", "--from", saved, "--run-overdue").code == 0
    rig.clock.idle(1)
    assert len(rig.executions) == 1


def test_a_schedule_that_is_gone_is_named_and_the_others_are_restored(landscape, saved):
    landscape.cli("deactivate", "--all", "--save", saved)
    gone = landscape.schedules[0]
    del gone.job.schedules[gone.id]
    ran = landscape.cli("activate", "--from", saved)
    assert (ran.code, gone.id in ran.err, len(on(landscape))) == (1, True, 4)


@pytest.mark.parametrize(
    "text", ["", "{}", "ids", '{"job_name": "x", "switched_off": []}', '{"job_name": ']
)
def test_a_file_that_names_nothing_exits_20(xsa, saved, text):
    saved.write_text(text)
    ran = xsa().cli("activate", "--from", saved)
    assert (ran.code, ran.err.startswith("--from: ")) == (20, True)


def test_bad_input_changes_nothing(landscape, saved):
    saved.write_text(key := json.dumps({"url": "https://hxehost"}))
    for arguments in (
        [],
        [""],
        [JOB, "--all"],
        ["--all", "--save", saved],
        ["--all", "--save", saved / "below"],
        ["--all", "--save", saved.parent],
        ["--all", "--save", ""],
    ):
        assert landscape.cli("deactivate", *arguments).code == 20
    assert (landscape.writes, saved.read_text()) == ([], key)


def test_they_do_not_apply_to_application_jobs(xsa):
    assert xsa(system=ABAP).cli("deactivate", "--all").code == 20


def test_a_line_that_is_commented_out_is_not_restored(landscape, saved):
    landscape.cli("deactivate", JOB, "--save", saved)
    saved.write_text("# retired: " + saved.read_text())
    assert (landscape.cli("activate", "--from", saved).code, len(on(landscape))) == (0, 4)


def test_a_second_cut_over_into_one_file_does_not_revive_what_was_retired_since(landscape, saved):
    rig = landscape
    rig.cli("deactivate", "--all", "--save", saved)
    assert [rig.cli("activate", "--from", saved).code for _ in range(2)] == [0, 0]
    rig.cli("deactivate", JOB)
    before = on(rig)
    rig.cli("deactivate", "--all", "--save", saved)
    assert (rig.cli("activate", "--from", saved).code, on(rig)) == (0, before)


def test_a_full_disk_leaves_a_file_that_still_leads_back(xsa, saved):
    """The limit would also cut the files in which Python caches its compiled modules."""
    resource = pytest.importorskip("resource")
    rig = xsa(real=True, schedules=[CRON] * 9)
    before, process = (
        on(rig),
        rig.spawn("deactivate", JOB, "--save", saved, PYTHONDONTWRITEBYTECODE="1"),
    )
    resource.prlimit(process.pid, resource.RLIMIT_FSIZE, (512, 512))
    assert (finish(process).code, 0 < len(on(rig)) < 9) == (1, True)
    assert (rig.cli("activate", "--from", saved).code, on(rig)) == (0, before)


@pytest.mark.parametrize("command", ["deactivate", "activate"])
def test_a_job_that_cannot_be_read_is_named_and_holds_up_no_other(landscape, saved, command):
    rig, there = landscape, ["deactivate", "--all", "--save", saved]
    if command == "activate":
        rig.cli(*there)
    rig.fault(on="list", about="job1", times=None, status=500)
    ran = rig.cli(*there) if command == "deactivate" else rig.cli("activate", "--from", saved)
    assert (ran.code, "left as they are: job1." in ran.err) == (1, True)
    assert (len(on(rig)), rig.clock.now()) == (1 if command == "deactivate" else 4, 60)
