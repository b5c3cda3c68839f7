"""`deactivate` takes a periodic job of SM36 over, and `activate` gives it back as it was."""

import json
from datetime import datetime, timedelta

import pytest
from hypothesis import given
from hypothesis import strategies as st

from hana_xsa_task.systems.abap_jobs.periodic import StartCondition

from ..rig import CRON, JOB, PROGRAM, SM37

HOUR, DAY = 3600, 86400
DAILY = CRON | {"fires_in": 5 * HOUR}
TEST_JOB = "HANA-XSA-TASK-CHECK"


@pytest.fixture
def saved(tmp_path):
    return tmp_path / "periodic.jsonl"


@pytest.fixture
def periodic(sm37):
    return lambda *schedules, **more: sm37(
        schedules=schedules or [DAILY], has_model=False, fire_delay=0, **more
    )


def take(rig, saved, *more):
    return rig.cli("deactivate", JOB, *more, "--save", saved)


def give(rig, saved, *more):
    return rig.cli("activate", "--from", saved, *more)


def statuses(rig):
    return [job.status for job in rig.background_jobs(JOB)]


def hours_of_runs(rig, began):
    rig.clock.sleep(0)
    return [(run.started - began) / HOUR for run in rig.executions]


def test_a_job_is_taken_over_run_and_given_back_for_its_next_regular_time(periodic, saved):
    rig = periodic()
    began = rig.clock.wall()
    assert (take(rig, saved).code, statuses(rig)) == (0, ["P"])
    line = json.loads(saved.read_text())
    assert (line["system_id"], line["sap_client"], line["header"]["PRDDAYS"]) == (
        "MCK",
        "100",
        "001",
    )
    rig.clock.sleep(3 * DAY)
    ran = rig.run()
    assert (ran.code, len(rig.executions), ran.result.warnings) == (0, 1, ())
    ran = give(rig, saved)
    assert (ran.code, "next 2031-03-07T07:00:00Z" in ran.out) == (0, True)
    rig.clock.sleep(2 * DAY)
    assert hours_of_runs(rig, began)[1:] == [77, 101]


@pytest.mark.parametrize("early", [0, 60, -60])
def test_it_is_never_released_for_at_once(periodic, saved, early):
    rig = periodic()
    began = rig.clock.wall()
    take(rig, saved)
    rig.clock.sleep(began + 5 * HOUR - early - rig.clock.wall())
    ran = give(rig, saved)
    assert (ran.code, "is skipped" in ran.out or early <= 0) == (0, True)
    rig.clock.sleep(DAY + HOUR)
    assert hours_of_runs(rig, began) == [29]


def test_both_commands_can_be_repeated_also_after_the_job_has_run_again(periodic, saved):
    rig = periodic()
    assert [take(rig, saved).code for _ in range(2)] + [give(rig, saved).code] == [0, 0, 0]
    rig.clock.sleep(6 * HOUR)
    ran = give(rig, saved, "--json")
    assert (ran.code, len(ran.json["already_on"]), statuses(rig)) == (0, 1, ["F", "S"])


def test_a_job_that_waits_for_each_event_is_given_back_so(periodic, saved):
    rig = periodic(CRON | {"event": "Z_FILE", "event_parameter": "bank"})
    assert [take(rig, saved).code, give(rig, saved).code] == [0, 0]
    ran = rig.cli("raise-event", "Z_FILE", "--parameter", "bank", "--job", JOB)
    assert (ran.code, statuses(rig)) == (0, ["F", "S"])


@pytest.mark.parametrize(
    ("schedule", "job", "words"),
    [
        (CRON | {"fires_in": 100}, {}, "due within two minutes"),
        (DAILY, {"successors": 1}, "has successors"),
        (DAILY | {"header": {"CALENDARID": "01"}}, {}, "factory calendar"),
        (DAILY | {"header": {"PRDDAYS": "000"}}, {}, "does not show"),
        (DAILY | {"header": {"PRDMONTHS": "01", "PRDDAYS": "002"}}, {}, "other units"),
        (CRON | {"fires_in": 26 * DAY, "header": {"PRDMONTHS": "01"}}, {}, "not every month"),
        (CRON | {"event": "SAP_END_OF_JOB"}, {}, "after another job"),
    ],
)
def test_a_job_that_could_not_be_given_back_is_refused(periodic, saved, schedule, job, words):
    rig = periodic(schedule, **job)
    ran = take(rig, saved)
    assert (ran.code, words in ran.err, rig.writes, saved.exists()) == (20, True, [], False)


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["deactivate", JOB], "--save: is required"),
        (["deactivate", "--all", "--save", "x"], "housekeeping"),
        (["activate", JOB, "02000000"], "--from: is required"),
    ],
)
def test_it_needs_a_file_and_one_job(periodic, arguments, words):
    ran = (rig := periodic()).cli(*arguments)
    assert (ran.code, words in ran.err, rig.writes) == (20, True, [])


def test_of_several_periodic_jobs_a_job_count_picks_one(periodic, saved):
    rig = periodic(DAILY, CRON | {"fires_in": 9 * HOUR})
    [first, _] = rig.background_jobs(JOB)
    assert [take(rig, saved).code, take(rig, saved, "99999999").code] == [20, 1]
    assert (take(rig, saved, first.count).code, statuses(rig)) == (0, ["P", "S"])
    assert (give(rig, saved).code, statuses(rig)) == (0, ["S", "S"])


@pytest.mark.parametrize("taken", [1, 2])
def test_jobs_that_differ_only_in_their_variants_are_each_given_back(periodic, saved, taken):
    steps = [[{"program": PROGRAM, "variant": variant}] for variant in ("DE", "FR")]
    rig = periodic(*(DAILY | {"steps": each} for each in steps))
    for job in rig.background_jobs(JOB)[:taken]:
        assert take(rig, saved, job.count).code == 0
    assert (give(rig, saved).code, statuses(rig)) == (0, ["S", "S"])


def test_a_job_count_that_has_run_since_it_was_saved_is_not_reported_as_off(periodic, saved):
    rig = periodic()
    [first] = rig.background_jobs(JOB)
    rig.fault(about="DESCHEDULE_JOB", drop=True)
    assert take(rig, saved, first.count).code == 1
    rig.clock.sleep(6 * HOUR)
    [following] = rig.background_jobs(JOB, "S")
    ran = take(rig, saved, first.count)
    assert (ran.code, f"job count {following.count}" in ran.err) == (1, True)


@pytest.mark.parametrize("name", [JOB, "Z_OTHER"])
def test_a_deleted_job_is_named_and_the_others_are_given_back(periodic, saved, name):
    rig = periodic(CRON | {"fires_in": 9 * HOUR, "name": name}, DAILY)
    gone, kept = sorted(rig.background_jobs("", "S"), key=lambda job: -job.due)
    for job in (gone, kept):
        assert rig.cli("deactivate", job.name, job.count, "--save", saved).code == 0
    rig.mock.service.background_jobs.delete(gone)
    ran = give(rig, saved)
    assert (ran.code, f"{name}/{gone.count}" in ran.err, kept.status) == (1, True, "S")


def test_a_job_that_cannot_be_released_does_not_keep_the_others_off(periodic, saved):
    rig = periodic(DAILY, CRON | {"fires_in": 9 * HOUR})
    for job in rig.background_jobs(JOB):
        take(rig, saved, job.count)
    rig.fault(about="JOB_HEADER_MODIFY", drop=True)
    assert (give(rig, saved).code, statuses(rig)) == (1, ["P", "S"])
    assert (give(rig, saved).code, statuses(rig)) == (0, ["S", "S"])


def test_an_outage_does_not_hide_why_an_earlier_job_was_not_released(periodic, saved):
    rig = periodic(DAILY, CRON | {"fires_in": 9 * HOUR}, CRON | {"fires_in": 11 * HOUR})
    first, *_ = rig.background_jobs(JOB)
    for job in rig.background_jobs(JOB):
        take(rig, saved, job.count)
    rig.fault(about="JOB_HEADER_MODIFY", drop=True)
    rig.fault(about="JOB_HEADER_MODIFY", skip=1, call=lambda: rig.fault(status=503, times=None))
    ran = give(rig, saved)
    assert (ran.code, first.count in ran.err, "Tried for" in ran.err) == (1, True, True)


def test_it_names_a_released_job_with_the_same_steps(periodic, saved):
    rig = periodic(DAILY, CRON | {"fires_in": 9 * HOUR})
    first, second = rig.background_jobs(JOB)
    take(rig, saved, first.count)
    assert f"{second.count} is released too, with the same steps" in give(rig, saved).out


def test_a_dry_run_changes_nothing(periodic, saved):
    rig = periodic()
    assert (rig.cli("deactivate", JOB, "--dry-run").code, rig.writes) == (0, [])
    take(rig, saved)
    ran = give(rig, saved, "--dry-run")
    assert ("next 2031-03-04T07:00:00Z" in ran.out, statuses(rig)) == (True, ["P"])


def test_a_job_that_fires_in_between_is_reported_and_taken_over_by_the_next_try(periodic, saved):
    rig = periodic()
    rig.fault(about="DESCHEDULE_JOB", call=lambda: rig.clock.sleep(5 * HOUR + 10))
    ran = take(rig, saved)
    assert (ran.code, "started just then" in ran.err, statuses(rig)) == (1, True, ["F", "S"])
    assert (take(rig, saved).code, give(rig, saved).code, statuses(rig)) == (0, 0, ["F", "S"])


@pytest.mark.parametrize(("when", "code"), [("after", 0), ("before", 1)])
def test_after_a_lost_reply_the_job_itself_decides(periodic, saved, when, code):
    rig = periodic()
    rig.fault(about="DESCHEDULE_JOB", when=when, drop=True)
    assert [take(rig, saved).code, take(rig, saved).code, *statuses(rig)] == [code, 0, "P"]
    rig.fault(about="JOB_HEADER_MODIFY", when=when, drop=True)
    assert [give(rig, saved).code, give(rig, saved).code, *statuses(rig)] == [code, 0, "S"]


@pytest.mark.parametrize("obstacle", [{"may_release": False}, {"dropped": ["PERIODIC"]}], ids=str)
def test_a_release_that_did_not_work_is_no_success_and_check_finds_that(periodic, saved, obstacle):
    rig = periodic(scenario={"xbp": obstacle})
    assert [take(rig, saved).code, give(rig, saved).code, give(rig, saved).code] == [0, 1, 1]
    assert "restored" not in saved.read_text()
    checks = rig.cli("check", JOB, "--write", "--json").json["checks"]
    assert [each["result"] for each in checks if each["name"] == "take_over"] == ["fails"]


def test_the_file_of_another_system_id_is_refused(periodic, saved):
    rig = periodic()
    take(rig, saved)
    saved.write_text(saved.read_text().replace('"MCK"', '"PRD"'))
    ran = give(rig, saved, "--same-system")
    assert (ran.code, "PRD, client 100" in ran.err, statuses(rig)) == (20, True, ["P"])


def test_a_job_that_was_deleted_is_named(periodic, saved):
    rig = periodic(DAILY | {"ran": [{"ago": DAY}]})
    take(rig, saved)
    rig.mock.service.background_jobs.delete(rig.background_jobs(JOB, "P")[0])
    ran = give(rig, saved)
    assert (ran.code, "SM36" in ran.err) == (1, True)


def test_check_rehearses_it_and_removes_a_test_job_that_was_left_behind(xsa):
    rig = xsa(system=SM37)
    rig.fault(on="update", about="DESCHEDULE_JOB", call=lambda: rig.fault(on="delete", status=400))
    rig.cli("check", JOB, "--write")
    [left] = rig.background_jobs(TEST_JOB)
    assert left.due > rig.clock.wall() + 3650 * DAY
    ran = rig.cli("check", JOB, "--write", "--json")
    holding = [each["name"] for each in ran.json["checks"] if each["result"] == "holds"]
    assert ({"take_over", "release_time"} <= set(holding), ran.code) == (True, 0)
    assert (rig.background_jobs(TEST_JOB), rig.executions) == ([], [])


@given(
    st.datetimes(datetime(2030, 1, 1), datetime(2032, 1, 1)).filter(lambda at: at.day <= 28),  # noqa: DTZ001
    st.sampled_from(["PRDMINS", "PRDHOURS", "PRDDAYS", "PRDWEEKS", "PRDMONTHS"]),
    st.integers(1, 23),
    st.integers(-(10**6), 10**8),
)
def test_the_next_start_is_the_first_regular_one_that_is_not_too_early(start, unit, count, later):
    earliest = start + timedelta(seconds=later)
    before = StartCondition.of({unit: str(count)})._replace(start=start)
    found = before.next_after(earliest).start
    assert found >= max(earliest, start)
    if unit == "PRDMONTHS":
        months = (found.year - start.year) * 12 + found.month - start.month
        assert (months % count, found.replace(year=start.year, month=start.month)) == (0, start)
        assert found == start or found - earliest <= timedelta(days=31 * count)
    else:
        names = {"PRDMINS": "minutes", "PRDHOURS": "hours", "PRDDAYS": "days", "PRDWEEKS": "weeks"}
        step = timedelta(**{names[unit]: count})
        assert not (found - start) % step
        assert found == start or found - step < earliest
