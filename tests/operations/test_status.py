"""`status`: the morning check."""

import functools
import json
import shlex
import time

import pytest

from hana_xsa_task import connect
from hana_xsa_task.mock import FakeClock
from hana_xsa_task.mock.xbp import Modules
from hana_xsa_task.systems.abap_jobs import names
from hana_xsa_task.timing.timer import Cancel
from hana_xsa_task.universal import actions

from ..rig import ABAP, CRON, CRON_WITH_DATA, JOB, SM37, XSA, marker, needs_http, needs_keys

HOUR, DAY = 3600, 86400
OK, BAD, LOST = {}, {"result": "ERROR"}, {"result": "UNKNOWN"}


def ours(*runs):
    """Launches of ours, oldest first, each that many hours ago."""
    return [
        {"description": marker(n, f"l{n}"), "ran": [{"ago": hours * HOUR, "duration": 60} | run]}
        for n, (hours, run) in enumerate(runs, 1)
    ]


def launch(rig, *flags, **parameters):
    """Run the job with these parameters, and let a minute pass."""
    ran = rig.run(*(rig.data(**parameters) if parameters else ()), *flags)
    rig.clock.idle(60)
    return ran


def attention(rig, *arguments):
    """The reasons that `status` gives, by job, for the jobs that have any."""
    ran = rig.cli("status", *arguments, "--json")
    found = {job["job_name"]: job["attention"] for job in ran.json["jobs"] if job["attention"]}
    assert ran.code == (3 if found else 0)
    return found


def earlier(rig_time, *agos, key="", **run):
    """Launches of ours that many seconds before `rig_time`, each with a marker of that time."""

    def at(ago):
        return time.strftime("%Y%m%dT%H%M%SZ", time.gmtime(rig_time - ago))

    return [
        {"description": marker(n, f"e{n}", at=at(ago)) + key, "ran": [{"ago": ago} | run]}
        for n, ago in enumerate(sorted(agos, reverse=True), 1)
    ]


NOW = FakeClock().wall()
FAILED, OVERDUE, CRON_ON = ({JOB: [reason]} for reason in ("failed", "overdue", "cron_on"))
CASES = {
    "never run": ([], []),
    "succeeded": (ours((2, OK)), []),
    "failed": (ours((3, OK), (2, BAD)), ["failed"]),
    "failed, then succeeded": (ours((3, BAD), (2, OK)), []),
    "failed on Friday, and it is Monday": (ours((96, OK), (72, BAD)), ["failed"]),
    "unknown on Friday": (ours((72, LOST)), ["unknown"]),
    "failed under cron on Friday": ([CRON | {"ran": [{"ago": 3 * DAY} | BAD]}], ["failed"]),
    "failed under cron, then launched": (
        [CRON | {"active": False, "ran": [{"ago": 3 * HOUR} | BAD]}, *ours((2, OK))],
        [],
    ),
    "failed, and running again": (ours((2, BAD), (0.01, {"duration": None})), ["failed"]),
    "failed under cron": ([CRON | {"ran": [{"ago": HOUR} | BAD]}], ["failed"]),
    "unknown": (ours((2, LOST)), ["unknown"]),
    "duplicate starts": (ours((2, OK)) * 2, ["unknown"]),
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
    out = rig.cli("status").out
    assert " ".join(out.splitlines()[2].split()) == f"{JOB} stuck no run start due 1h ago"
    assert ('"stuck" means' in out, '"slow" means' in out) == (True, False)


def test_those_that_need_attention_come_first_each_on_one_line_of_80_columns(xsa):
    jobs = [
        {"name": name, "schedules": CASES[name][0]} for name in ("succeeded", "unknown", "slow")
    ]
    ran = xsa(scenario={"jobs": jobs}).cli("status", COLUMNS="80")
    assert ran.out.splitlines()[1:6] == [
        "JOB           ATTENTION  LAST RESULT       NOW",
        "slow          slow       succeeded 2h ago  running 1h (usually 1m)",
        "unknown       unknown    unknown 1h ago",
        "ledger.xsjob             no run",
        "succeeded                succeeded 1h ago",
    ]
    assert "2 of 4" in ran.err


def test_the_window_and_the_jobs_can_be_chosen(xsa):
    rig = xsa(runs=[BAD, OK], scenario={"jobs": [{"name": "other"}]})
    launch(rig, company="1000")
    launch(rig, company="2000")
    rig.clock.idle(30 * HOUR)
    assert rig.cli("status", JOB).code == 0
    assert rig.cli("status", JOB, "--since", "2d").code == 3
    assert rig.cli("status", "other", "--since", "2d").code == 0
    assert rig.cli("status", "--since", "24").code == 20


def test_a_job_that_cannot_be_read_or_found_spoils_no_other(xsa):
    rig = xsa(scenario={"jobs": [{"name": "broken"}]})
    rig.fault(on="list", about="broken", times=None, status=500)
    ran = rig.cli("status", "broken", "legder.xsjob", JOB, "--json")
    assert [job["attention"] for job in ran.json["jobs"]] == [["unreadable"], ["unreadable"], []]
    assert JOB in ran.json["jobs"][1]["error"]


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
    job, failed = rig.cli("status").out.splitlines()[2:4]
    assert job.endswith("running 10m")
    assert rig.cli("watch", JOB, "--schedule-id", failed.split()[0]).code == 1


@pytest.mark.slow
def test_a_failure_is_cleared_by_a_success_with_the_same_data_and_by_no_other(over_http):
    rig = over_http(runs=[BAD, OK])
    launch(rig, COMPANY="1000")
    for _ in range(12):
        launch(rig, COMPANY="2000")
    [job] = rig.cli("status", "--json").json["jobs"]
    assert (job["attention"], job["latest"]["result"]) == (["failed"], "succeeded")
    assert [run["result"] for run in job["unresolved"]] == ["failed"]
    launch(rig, COMPANY="1000")
    assert attention(rig) == {}


def test_a_failure_that_another_success_has_followed_counts_until_since_has_passed(over_http):
    rig = over_http(runs=[BAD, OK])
    launch(rig, COMPANY="1000")
    launch(rig, COMPANY="2000")
    rig.clock.idle(23 * HOUR)
    assert attention(rig) == FAILED
    rig.clock.idle(2 * HOUR)
    assert attention(rig) == {}


def test_an_earlier_success_with_the_same_data_clears_nothing(over_http):
    rig = over_http(runs=[OK, BAD, OK])
    for company in ("1000", "1000", "2000"):
        launch(rig, COMPANY=company)
    assert attention(rig) == FAILED


def test_a_success_of_the_same_launch_id_clears_a_failure_with_other_data(over_http):
    rig = over_http(runs=[BAD, OK])
    launch(rig, "--launch-id", "k", COMPANY="100")
    launch(rig, "--launch-id", "k", "--run-again", COMPANY="1000")
    assert attention(rig) == {}


@pytest.mark.slow
def test_a_long_run_that_began_before_the_window_and_failed_within_it_counts(over_http):
    rig = over_http(runs=[BAD | {"duration": 3 * HOUR}, OK])
    launch(rig, "--poll-interval", "1h", "--min-poll-interval", "10m", COMPANY="1000")
    for _ in range(8):
        launch(rig, COMPANY="2000")
    rig.clock.idle(22 * HOUR)
    assert attention(rig) == FAILED


@pytest.mark.parametrize(("company", "expected"), [("1000", {}), ("2000", FAILED)])
@pytest.mark.not_for(SM37, "The parameters of a classic job cannot be read back")
def test_data_that_was_copied_is_the_same_as_data_that_is_given(over_http, company, expected):
    source = CRON | {"active": False, "data": {"COMPANY": "1000"}, "ran": [{"ago": 2 * DAY}]}
    rig = over_http(schedules=[source], runs=[BAD, OK])
    assert launch(rig, "--copy-data").code == 1
    assert launch(rig, COMPANY=company).code == 0
    assert attention(rig) == expected


@pytest.mark.parametrize(("variant", "expected"), [("NIGHT", {}), ("DAY", FAILED)])
def test_a_copy_of_the_template_job_is_the_same_as_its_steps(sm37, variant, expected):
    steps = [{"program": "ZPOST", "variant": "NIGHT"}]
    other = {"name": "X", "active": False, "steps": [{"program": "ZPOST", "variant": "DAY"}]}
    rig = sm37(steps=steps, schedules=[other], runs=[BAD, OK])
    assert launch(rig, "--job-user", "BATCH").code == 1
    given = json.dumps({"program": "ZPOST", "variant": variant})
    assert launch(rig, "--data", given, "--job-user", "BATCH").code == 0
    assert attention(rig, JOB) == expected


@pytest.mark.parametrize(("company", "expected"), [("1000", {}), ("2000", FAILED)])
def test_a_run_by_hand_clears_a_failure_if_it_has_the_same_data(any_xsa, company, expected):
    by_hand = {"data": {"company": company}, "fires_in": HOUR}
    rig = any_xsa(schedules=[by_hand], runs=[BAD, OK])
    launch(rig, company="1000")
    rig.clock.idle(2 * HOUR)
    assert (len(rig.executions), attention(rig)) == (2, expected)


def test_a_failure_stays_if_the_data_cannot_be_read(xsa):
    rig = xsa(system=ABAP, runs=[BAD, OK])
    launch(rig, COMPANY="1000")
    launch(rig, COMPANY="2000")
    rig.fault(about="JobParamValuesStructGet", status=500, times=None)
    began = rig.clock.now()
    assert (attention(rig), rig.clock.now() - began <= 61) == (FAILED, True)


@needs_keys
def test_beyond_the_window_the_latest_run_of_each_key_counts(over_http):
    rig = over_http(runs=[BAD, OK])
    launch(rig, "--overlap-key", "EMEA")
    for _ in range(7):
        launch(rig, "--overlap-key", "APAC")
    rig.clock.idle(3 * DAY)
    assert attention(rig) == FAILED
    launch(rig, "--overlap-key", "EMEA", COMPANY="1")
    rig.clock.idle(2 * DAY)
    assert attention(rig) == {}


@pytest.mark.slow
@pytest.mark.parametrize("since", ["24h", "90d"])
@pytest.mark.parametrize("job", [{"runs": [BAD]}, {"fire_delay": None}], ids=str)
def test_a_run_whose_log_has_expired_needs_no_attention(any_xsa, job, since):
    rig = any_xsa(**job)
    rig.run()
    rig.clock.idle(14 * DAY)
    assert attention(rig, "--since", since) == FAILED
    rig.clock.idle(2 * DAY)
    assert attention(rig, "--since", since) == {}


def test_somebodys_old_inactive_schedule_neither_needs_attention_nor_hides_a_failure(any_xsa):
    draft = {"description": "draft", "active": False, "fires_in": 0}
    quiet = any_xsa(schedules=[draft])
    failed = any_xsa(schedules=[*earlier(NOW, DAY, **BAD), draft])
    for rig in (quiet, failed):
        rig.clock.idle(2 * DAY)
    assert (attention(quiet), attention(failed)) == ({}, FAILED)


@pytest.mark.not_for(SM37, "One request reads the status of all its runs")
def test_a_busy_job_is_read_to_its_first_run_however_long_that_takes(over_http):
    first, *others = earlier(NOW, *range(300, 300 * 201, 300))
    first = {
        "description": first["description"].replace("data=44", "data=55"),
        "ran": [first["ran"][0] | BAD],
    }
    rig = over_http(schedules=[first, *others])
    rig.fault(on="read", times=None, delay=1)
    assert attention(rig) == FAILED


def test_a_job_with_many_keys_is_not_unreadable_for_that(xsa):
    keys = [f" k=aaa{a}{b}" for a in "abcdefgh" for b in "abcde"]
    runs = [each for key in keys for each in earlier(NOW, *range(2 * DAY, 7 * DAY, DAY), key=key)]
    for number, run in enumerate(runs):
        run["description"] = run["description"].replace("id=e", f"id=k{number}e")
    rig = xsa(schedules=runs)
    rig.fault(on="read", times=None, delay=1)
    assert attention(rig) == {}


def test_runs_before_the_window_are_not_all_read(xsa):
    rig = xsa(schedules=earlier(NOW, *range(HOUR, 300 * HOUR, HOUR)))
    assert (attention(rig), rig.actions.count("read")) == ({}, 24 + 3)


@pytest.mark.parametrize(("broken", "expected"), [(0, []), (2, ["unknown", "unreadable"])])
def test_an_old_schedule_that_cannot_be_read_counts_only_as_the_latest(xsa, broken, expected):
    rig = xsa(schedules=earlier(NOW, 4 * DAY, 3 * DAY, 2 * DAY))
    rig.fault(on="read", about=rig.schedules[broken].id, status=500, times=None)
    assert attention(rig).get(JOB, []) == expected


def nights(last, count):
    return [(last + night) * DAY + HOUR for night in range(count)]


WEEKDAYS = [ago for ago in nights(0, 26) if (ago // DAY) % 7 < 5]
RHYTHMS = {
    "nightly until eight days ago": (nights(8, 21), [], OVERDUE),
    "nightly, and its cron is off": (nights(8, 21), [CRON | {"active": False}], OVERDUE),
    "nightly, and back on cron": (nights(8, 21), [CRON], CRON_ON),
    "nightly, one night missed": (nights(1, 21), [], {}),
    "nightly, two nights missed": (nights(2, 21), [], OVERDUE),
    "on ten days": (nights(8, 10), [], OVERDUE),
    "on nine days": (nights(8, 9), [], {}),
    "on nine of the last thirty days": (nights(21, 20), [], {}),
    "often, but on two days": ([3 * DAY + n * HOUR for n in range(20)], [], {}),
    "on weekdays, after a long weekend": ([ago + 4 * DAY for ago in WEEKDAYS], [], {}),
    "on weekdays, until a week ago": ([ago + 7 * DAY for ago in WEEKDAYS], [], OVERDUE),
    "every six hours, until last night": ([(20 + 6 * n) * HOUR for n in range(50)], [], {}),
}


@pytest.mark.parametrize("rhythm", RHYTHMS)
def test_a_regular_job_that_has_stopped_is_overdue(over_http, rhythm):
    agos, others, expected = RHYTHMS[rhythm]
    assert attention(over_http(schedules=[*others, *earlier(NOW, *agos)])) == expected


def test_a_cron_date_in_the_past_does_not_excuse_a_job_that_has_stopped(any_xsa):
    rig = any_xsa(schedules=[CRON | {"fires_in": None}, *earlier(NOW, *nights(8, 21))])
    assert attention(rig) == OVERDUE


def test_expect_flags_a_named_job_without_a_success_in_that_time(over_http):
    on_cron = {"name": "cron", "schedules": [CRON | {"ran": [{"ago": 25 * HOUR}]}]}
    rig = over_http(
        schedules=earlier(NOW, 27 * HOUR), scenario={"jobs": [on_cron, {"name": "never"}]}
    )
    expected = OVERDUE | {"never": ["overdue"]}
    assert attention(rig, JOB, "cron", "never", "--expect", "26h") == expected
    assert attention(rig, JOB, "--expect", "28h", "--since", "1h") == {}
    assert attention(rig, "legder.xsjob", "--expect", "28h") == {"legder.xsjob": ["unreadable"]}


def test_expect_overrules_the_history_of_a_job_that_now_runs_less_often(xsa):
    assert attention(xsa(schedules=earlier(NOW, *nights(4, 21))), JOB, "--expect", "8d") == {}


def test_a_monthly_job_is_not_overdue_when_its_log_has_expired(over_http):
    rig = over_http(schedules=earlier(NOW, 20 * DAY))
    assert attention(rig, JOB, "--expect", "32d") == {}
    rig.clock.idle(13 * DAY)
    assert attention(rig, JOB, "--expect", "32d") == OVERDUE


@pytest.mark.parametrize(
    "arguments",
    [
        ["--expect", "26h"],
        [JOB, "--expect", "26"],
        [JOB, "--expect", ""],
        [JOB, "--ignore", JOB],
        ["--ignore", ""],
        ["--from", ""],
        [" "],
    ],
    ids=str,
)
def test_options_that_make_no_sense_exit_20(xsa, arguments):
    assert xsa().cli("status", *arguments).code == 20


def test_ignore_leaves_a_job_out_and_no_unknown_name_passes_in_silence(over_http):
    rig = over_http(schedules=ours((2, BAD)), scenario={"jobs": [{"name": "other"}]})
    ran = rig.cli("status", "--ignore", f" {JOB}\r\n", "--json")
    assert (ran.code, [job["job_name"] for job in ran.json["jobs"]]) == (0, ["other"])
    typo = rig.cli("status", "--ignore", "legder.xsjob")
    assert (typo.code, JOB in typo.err) == (20, True)
    deleted = rig.cli("status", "--ignore", JOB, "--ignore", "long_gone")
    assert (deleted.code, "long_gone" in deleted.err) == (0, True)


@pytest.fixture
def cut_over(any_xsa, tmp_path):
    """A rig with a second job, and the flag with the file in which both were switched off."""
    rig = any_xsa(schedules=[CRON], scenario={"jobs": [{"name": "other", "schedules": [CRON]}]})
    assert rig.cli("deactivate", "--all", "--save", tmp_path / "cron.jsonl").code == 0
    return rig, ("--from", tmp_path / "cron.jsonl")


def redeploy(rig):
    """Replace all the job's schedules by a new recurring one, as a deployment does."""
    with rig.mock.service.world() as world:
        job = world.jobs[JOB]
        job.schedules.clear()
        new = world.add_schedule(job, ("cron", CRON["cron"]), "nightly", None, world.now + DAY)
        world.switch(new, True)


def test_after_a_roll_back_the_file_makes_status_green(cut_over):
    rig, from_file = cut_over
    rig.run()
    assert attention(rig, *from_file) == {}
    assert rig.cli("activate", *from_file).code == 0
    assert (attention(rig), attention(rig, *from_file)) == (CRON_ON, {})
    assert "--from" in rig.cli("status").out


def test_the_file_shows_a_cron_that_is_back_although_all_schedules_were_replaced(cut_over):
    rig, from_file = cut_over
    rig.run()
    redeploy(rig)
    assert (attention(rig), attention(rig, *from_file)) == ({}, CRON_ON)
    assert attention(rig, "other", *from_file) == {}


def test_a_roll_back_counts_although_a_deployment_has_replaced_a_schedule(cut_over):
    rig, from_file = cut_over
    redeploy(rig)
    assert rig.cli("activate", *from_file).code == 1
    assert attention(rig, *from_file) == {}


def test_a_roll_back_that_stopped_halfway_does_not_count(cut_over):
    rig, from_file = cut_over
    rig.fault(on="list", about="other", status=403)
    assert rig.cli("activate", *from_file).code == 1
    assert attention(rig, *from_file) == CRON_ON


def test_a_job_of_the_file_that_is_missing_needs_attention_until_it_is_ignored(cut_over):
    rig, from_file = cut_over
    with rig.mock.service.world() as world:
        del world.jobs["other"]
    assert attention(rig, *from_file) == {"other": ["unreadable"]}
    ran = rig.cli("status", *from_file, "--ignore", "other")
    assert (ran.code, ran.err) == (0, "")


def test_the_file_of_another_system_needs_same_system(cut_over, xsa):
    _, from_file = cut_over
    other = xsa(schedules=[CRON], scenario={"jobs": [{"name": "other"}]})
    assert other.cli("status", *from_file).code == 20
    assert attention(other, *from_file, "--same-system") == CRON_ON


@pytest.mark.parametrize("case", [case for case in CASES if CASES[case][1]])
def test_a_job_that_needs_attention_has_a_command_that_only_reads(over_http, case):
    rig = over_http(schedules=CASES[case][0])
    [job] = rig.cli("status", "--json").json["jobs"]
    assert rig.cli("status").last == f"  Next: {job['command']}"
    ran = rig.cli(*shlex.split(job["command"])[1:])
    codes = {"failed": 1, "unknown": 22, "unreadable": 22}
    assert (ran.code, rig.writes) == (codes.get(job["attention"][0], 0), [])


def test_the_command_shows_the_run_that_failed_and_not_the_latest(over_http):
    rig = over_http(runs=[BAD | {"log": "No rate"}, OK])
    launch(rig, COMPANY="1000")
    for _ in range(6):
        launch(rig, COMPANY="2000")
    ran = rig.cli(*shlex.split(rig.cli("status").last)[2:])
    assert (ran.code, "No rate" in ran.out) == (1, True)


def test_a_job_that_is_not_found_has_a_command_that_works_and_a_good_one_has_none(over_http):
    rig = over_http()
    missing, good = rig.cli("status", "nothing", JOB, "--json").json["jobs"]
    assert (rig.cli(*shlex.split(missing["command"])[1:]).code, good["command"]) == (0, None)


@pytest.fixture(params=["by date", "whatever the date"])
def selected(request, monkeypatch):
    """Collects the rows that JOB_SELECT is asked for, on a system that obeys its dates or not."""
    rows, select = [], Modules.job_select

    @functools.wraps(select)
    def job_select(self, job_select_param, **more):
        answer = select(self, job_select_param, **more)
        rows.extend(answer["JOB_HEAD"])
        any_date = job_select_param | {"FROM_DATE": ""}
        return answer if request.param == "by date" else select(self, any_date, **more)

    monkeypatch.setattr(Modules, "job_select", job_select)
    return rows


MASK = names.mask(JOB)


def test_a_classic_job_without_a_template_job_is_listed_under_its_mask(sm37, selected):
    rig = sm37(has_model=False, runs=[BAD, OK])
    launch(rig, COMPANY="1000")
    launch(rig, COMPANY="2000")
    [job] = rig.cli("status", "--json").json["jobs"]
    assert (job["job_name"], job["attention"]) == (MASK, ["failed"])
    assert "full name" in job["advice"]
    assert (attention(rig, JOB), "status FULL_JOB_NAME" in job["command"]) == (FAILED, True)
    for name in (JOB, MASK):
        ran = rig.cli("status", "--ignore", name)
        assert (ran.code, ran.err) == (0, "")
    launch(rig, COMPANY="1000")
    assert (attention(rig), MASK in rig.cli("status").out) == ({}, True)
    rig.clock.idle(25 * HOUR)
    assert rig.cli("status", "--json").json["jobs"] == []
    assert rig.cli("status", "--ignore", MASK).code == 0


def test_a_classic_job_without_a_template_job_is_found_while_it_is_stuck(sm37, selected):
    rig = sm37(has_model=False, runs=[{"duration": None}])
    launch(rig, "--no-wait", COMPANY="1000")
    rig.clock.idle(6 * DAY)
    assert attention(rig) == {MASK: ["stuck"]}


@needs_http
def test_finding_classic_jobs_takes_one_request_and_lists_no_old_run(sm37, selected):
    old = earlier(NOW, *range(4 * DAY, 14 * DAY, 6 * HOUR))
    sap = {"name": "SAP_1_COLLECTOR", "has_model": False, "schedules": [{"ran": [{"ago": 99}]}]}
    rig = sm37(has_model=False, schedules=[*old, *ours((2, BAD))], scenario={"jobs": [sap]})
    assert attention(rig) == {MASK: ["failed"]}
    assert (rig.actions.count("jobs"), rig.actions.count("list")) == (2, 0)
    assert len(selected) <= 2


def test_a_classic_job_with_a_template_job_is_listed_once(sm37):
    rig = sm37(schedules=ours((2, BAD)))
    assert attention(rig) == FAILED


def test_python_and_the_extension_take_the_same_options(xsa, tmp_path):
    others = [{"name": name, "schedules": ours((2, BAD))} for name in ("old", "older")]
    rig = xsa(real=True, schedules=[CRON_WITH_DATA], scenario={"jobs": others})
    saved = tmp_path / "cron.jsonl"
    rig.cli("deactivate", JOB, "--save", saved)
    redeploy(rig)
    with connect(rig.fields()) as session:
        [job] = session.status(ignore=["old", "older"], from_file=saved, same_system=True)
        assert job.attention == ["cron_on"]
        assert session.status(JOB, expect="26h", ignore="old")[0].attention == ["overdue"]

    def action(options, **more):
        credentials = {"user": rig.mock.scenario.user, "password": rig.mock.password}
        sent = {"system": XSA, "base_url": rig.mock.url, "credentials": credentials}
        page = actions.perform("status", sent | {"options": options} | more, Cancel())
        assert page.document["system"] in rig.mock.url
        return [job["attention"] for job in page.document["jobs"]]

    assert action(f"ignore=old, older\nfrom_file={saved}\nsame_system=true") == [["cron_on"]]
    assert action("expect=26h", job_name=JOB) == [["overdue"]]
