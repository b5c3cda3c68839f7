"""Jobs with several steps: a re-run repeats no finished step unasked, and return codes count."""

import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from hana_xsa_task import Launch
from hana_xsa_task.mock import Quirks
from hana_xsa_task.mock.scenario import StepPlan
from hana_xsa_task.model.result import Code
from hana_xsa_task.model.runs import StepState, step_states

from ..rig import ABAP, JOB, SM37

ID = ("--launch-id", "close-03")
FAILED, FIRST = ("--restart-from", "failed"), ("--restart-from", "first")
A, B, C = PROGRAMS = ["ZVALUE", "ZPOST", "ZCLOSE"]
STEPS = [{"program": A}, {"program": B, "user": "SBSS_MOCK"}, {"program": C, "variant": "MONTH"}]
AS_DATA = ("--data", json.dumps({"steps": [{"program": each} for each in PROGRAMS]}))
WAYS = pytest.mark.parametrize("way", [(), AS_DATA], ids=["copy", "steps"])
OK, HOUR = {}, 3600


def fails_in(program, **more):
    return {"result": "ERROR", "fails_in": program, "log": "Period is locked"} | more


def ran_programs(rig):
    """The programs of each job that was started."""
    return [[step["program"] for step in json.loads(run.data)] for run in rig.executions]


def again_after(ran):
    return "--run-again-after", ran.result.schedule_id


@pytest.fixture
def close(sm37):
    return lambda *runs, **job: sm37(steps=STEPS, runs=list(runs), **job)


@WAYS
def test_a_plain_re_run_is_refused_with_the_original_error(close, way):
    rig = close(fails_in(B), OK)
    failure = rig.run(*ID, *way)
    assert (failure.code, "--restart-from" in failure.last) == (1, True)
    for flags in ((), ("--dry-run",), again_after(failure), ("--run-again",)):
        ran = rig.run(*ID, *way, *flags)
        assert (ran.code, ran.codes) == (20, {Code.STEPS_FINISHED})
        assert ("Period is locked" in ran.last, "--restart-from" in ran.last) == (True, True)
    assert (len(rig.executions), rig.claims) == (1, [])


@WAYS
def test_failed_restarts_at_the_cancelled_step_each_time_and_is_safe_to_leave_on(close, way):
    rig = close(fails_in(B), fails_in(B), fails_in(C), OK)
    results = [rig.run(*ID, *way, *FAILED) for _ in range(5)]
    assert [ran.code for ran in results] == [1, 1, 1, 0, 0]
    assert ran_programs(rig) == [[A, B, C], [B, C], [B, C], [C]]
    assert "in step 3" in results[2].last
    for ran in (results[3], results[4], rig.cli("watch", JOB, *ID)):
        assert (f"Step 3: {C}" in ran.out, "Step 1:" in ran.out) == (True, False)


def test_a_restart_keeps_each_steps_user_and_variant(close):
    rig = close(fails_in(B), OK)
    rig.run(*ID)
    plan = rig.run(*ID, *FAILED, "--dry-run").result.plan
    assert [step["program"] for step in json.loads(plan.data)["steps"]] == [B, C]
    assert (rig.run(*ID, *FAILED).code, json.loads(rig.executions[1].data)) == (0, STEPS[1:])


def test_a_failure_in_the_first_step_needs_no_field(close):
    rig = close(fails_in(A), fails_in(A), OK)
    assert [rig.run(*ID).code for _ in range(3)] == [1, 1, 0]


@pytest.mark.parametrize("restart", [FAILED, FIRST], ids=["failed", "first"])
def test_a_step_that_finished_in_any_attempt_since_the_last_success_counts(close, restart):
    rig = close(fails_in(B), fails_in(A), OK)
    assert [rig.run(*ID, *flags).code for flags in ((), restart, ())] == [1, 1, 20]


def test_steps_that_finished_before_the_last_success_do_not_count(close):
    rig = close(fails_in(B), OK, fails_in(A), OK)
    rig.run(*ID)
    again = (*ID, *again_after(rig.run(*ID, *FAILED)))
    assert [rig.run(*again).code, rig.run(*again).code] == [1, 0]
    assert ran_programs(rig)[2:] == [PROGRAMS, PROGRAMS]


def test_first_repeats_the_finished_steps(close):
    rig = close(fails_in(C), OK)
    assert [rig.run(*ID, *FIRST).code for _ in range(3)] == [1, 0, 0]
    assert ran_programs(rig) == [PROGRAMS, PROGRAMS]


@pytest.mark.parametrize("statuses", ["blank", "as the job"])
@pytest.mark.parametrize("program", [A, B])
def test_if_sap_does_not_say_which_step_failed_nothing_is_guessed(xsa, statuses, program):
    quirks = Quirks(step_statuses=statuses)
    rig = xsa(system=SM37, quirks=quirks, steps=STEPS, runs=[fails_in(program), OK])
    failure = rig.run(*ID)
    assert "--restart-from" in failure.last
    assert [rig.run(*ID).code, rig.run(*ID, *FAILED).code] == [20, 20]
    assert rig.run(*ID, "--restart-from", "2", *again_after(failure)).code == 0
    assert ran_programs(rig) == [PROGRAMS, [B, C]]


@pytest.mark.parametrize("system", [ABAP, SM37])
def test_a_job_of_one_step_is_restarted_whatever_sap_says_of_steps(xsa, system):
    rig = xsa(system=system, quirks=Quirks(step_statuses="blank"), runs=[{"result": "ERROR"}, OK])
    assert [rig.run(*ID).code, rig.run(*ID).code] == [1, 0]


def test_failed_is_refused_if_only_a_child_failed(xsa):
    runs = [{"children": [{"result": "ERROR", "log": "No rate"}]}, OK]
    rig = xsa(system=SM37, quirks=Quirks(records_children=True), steps=STEPS, runs=runs)
    assert "--restart-from" in rig.run(*ID).last
    for flags in ((), FAILED):
        ran = rig.run(*ID, *flags)
        assert (ran.code, "No rate" in ran.last) == (20, True)
    assert (rig.run(*ID, *FIRST).code, len(rig.executions)) == (0, 2)


def test_a_number_applies_to_one_attempt_and_names_the_step_that_it_skips(close):
    rig = close(fails_in(B), fails_in(C), OK)
    flags = (*ID, "--restart-from", "3", *again_after(rig.run(*ID)))
    ran = rig.run(*flags)
    assert (ran.code, Code.STEPS_SKIPPED in ran.codes, f"2 ({B})" in ran.last) == (1, True, True)
    assert (rig.run(*flags).code, ran_programs(rig)) == (20, [PROGRAMS, [C]])


@pytest.mark.parametrize(
    "flags",
    [
        FAILED,
        (*ID, "--restart-from", "2"),
        (*ID, "--restart-from", "0"),
        (*ID, "--restart-from", "last"),
        (*ID, "--restart-from", "2", "--run-again-after", "nothing"),
        ("--max-return-code", "-1"),
    ],
    ids=" ".join,
)
def test_a_field_that_cannot_apply_changes_nothing(xsa, flags):
    rig = xsa(system=SM37, steps=STEPS)
    assert (rig.run(*flags).code, rig.writes) == (20, [])


def test_a_number_beyond_the_last_step_is_refused(close):
    rig = close(fails_in(B))
    assert rig.run(*ID, "--restart-from", "4", *again_after(rig.run(*ID))).code == 20


@pytest.mark.parametrize(
    ("later", "way", "failure", "code"),
    [
        (HOUR, (), fails_in(B), 20),
        (13 * HOUR, (), fails_in(B), 0),
        (HOUR, AS_DATA, fails_in(B), 0),
        (HOUR, (), fails_in(A), 0),
    ],
    ids=["just failed", "half a day ago", "other data", "nothing had finished"],
)
def test_a_new_launch_that_was_probably_meant_as_a_re_run(close, later, way, failure, code):
    rig = close(failure, OK)
    rig.run(*ID, *FAILED)
    rig.clock.sleep(later)
    ran = rig.run("--launch-id", "another", *way, *FAILED)
    assert (ran.code, Code.MEANT_AS_RE_RUN in ran.codes) == (code, code == 20)


@pytest.mark.parametrize("restarts", [0, 1])
@pytest.mark.parametrize("programs", [[A, C], [A, C, B], [C, A, B, C], [B, B, C]], ids="-".join)
def test_a_restart_is_refused_once_the_programs_have_changed(close, programs, restarts):
    rig = close(fails_in(B))
    for _ in range(1 + restarts):
        rig.run(*ID, *FAILED)
    rig.background_jobs(JOB, "P")[0].steps = [StepPlan(program=each) for each in programs]
    assert (rig.run(*ID, *FAILED).codes, len(rig.executions)) == (
        {Code.STEPS_CHANGED},
        1 + restarts,
    )


def test_a_restart_is_recognised_after_sap_has_deleted_the_first_attempt(close):
    rig = close(fails_in(B), fails_in(B), OK)
    rig.run(*ID)
    restart = rig.run(*ID, *FAILED)
    rig.mock.service.background_jobs.delete(rig.background_jobs("LEDGER_XS")[0])
    assert [rig.run(*ID).code, rig.run(*ID, *FAILED).code] == [20, 20]
    ran = rig.run(*ID, "--restart-from", "3", *again_after(restart))
    assert (ran.code, f"step 2 ({B})." in ran.last, ran_programs(rig)[2:]) == (0, True, [[C]])


def test_a_step_that_two_restarts_have_skipped_is_named_again(close):
    rig = close(fails_in(B), fails_in(C), OK)
    ran = rig.run(*ID)
    for _ in range(2):
        ran = rig.run(*ID, "--restart-from", "3", *again_after(ran))
    assert (ran.code, f"step 2 ({B})" in ran.last) == (0, True)


def test_a_job_that_has_lost_its_first_step_can_be_restarted(close):
    rig = close(fails_in(A), fails_in(C), OK)
    rig.run(*ID)
    rig.background_jobs(JOB, "P")[0].steps.pop(0)
    assert [rig.run(*ID, *flags).code for flags in (FIRST, FAILED)] == [1, 0]
    assert ran_programs(rig)[1:] == [[B, C], [C]]


def test_a_restart_does_not_turn_a_failed_child_into_a_success(xsa):
    runs = [fails_in(C, children=[{"result": "ERROR"}]), OK]
    rig = xsa(system=SM37, quirks=Quirks(records_children=True), steps=STEPS, runs=runs)
    failure, ran = rig.run(*ID, *FAILED), rig.run(*ID, *FAILED)
    assert (ran.code, "child job" in ran.last, "--run-again-after" in failure.last) == (
        20,
        True,
        True,
    )
    assert rig.run(*ID, *FAILED, *again_after(failure)).code == 0


def test_a_retry_does_not_undo_the_abort_of_a_child(xsa):
    runs = [{"children": [{"duration": 900}]}, OK]
    rig = xsa(system=SM37, quirks=Quirks(records_children=True), runs=runs)
    rig.cancel_after(60)
    assert [rig.run(*ID, *FIRST, "--abort-on-cancel").code for _ in range(2)] == [143, 20]


@pytest.mark.parametrize(("before", "then"), [(FAILED, FIRST), (FIRST, FAILED)])
def test_a_start_in_doubt_is_not_followed_by_one_at_another_step(close, before, then):
    rig = close(fails_in(B), OK)
    rig.run(*ID)
    rig.fault(on="start", status=504, takes_effect_after=3000)
    assert [rig.run(*ID, *before).code, rig.run(*ID, *then).code] == [22, 1]
    rig.clock.sleep(HOUR)
    assert (len(rig.background_jobs("LEDGER_XS")), len(rig.executions)) == (2, 2)


@pytest.mark.parametrize("way", ["all", "that step"])
def test_a_copy_that_does_not_begin_at_the_step_is_not_started(close, way):
    rig = close(fails_in(B), OK, scenario={"xbp": {"copies_from_step": way}})
    assert [rig.run(*ID, *FAILED).code for _ in range(2)] + [len(rig.executions)] == [1, 1, 1]


@WAYS
def test_a_restart_whose_start_arrives_late_is_not_doubled(close, way):
    rig = close(fails_in(B), OK)
    rig.run(*ID, *way)
    rig.fault(on="start", status=504, takes_effect_after=3000)
    assert [rig.run(*ID, *way, *FAILED).code for _ in range(2)] == [22, 0]
    rig.clock.sleep(HOUR)
    assert (len(rig.background_jobs("LEDGER_XS", "FA")), len(rig.executions)) == (2, 2)


def test_an_application_job_offers_only_first(abap):
    rig = abap(runs=[{"result": "ERROR", "earlier_steps": ["Posted"], "log": "No rate"}, OK])
    assert "--restart-from set to first" in rig.run(*ID).last
    ran = rig.run(*ID)
    assert (ran.code, "No rate" in ran.last, rig.run(*ID, *FAILED).code) == (20, True, 20)
    assert (rig.run(*ID, *FIRST).code, len(rig.executions)) == (0, 2)


@pytest.mark.parametrize(("earlier_steps", "code"), [([], 0), (["Posted"], 20)])
def test_an_application_jobs_steps_are_read_without_its_log(abap, earlier_steps, code):
    rig = abap(runs=[{"result": "ERROR", "earlier_steps": earlier_steps}, OK])
    rig.fault(on="log", status=400, times=None)
    assert [rig.run(*ID).code, rig.run(*ID).code] == [1, code]


@pytest.mark.parametrize("system", [ABAP, SM37])
def test_a_retry_does_not_undo_an_abort(xsa, system):
    rig = xsa(system=system, runs=[{"duration": 900}, OK])
    rig.cancel_after(60)
    aborted = rig.run(*ID, "--abort-on-cancel")
    assert (rig.executions[0].aborted, "--run-again-after" in aborted.last) == (True, True)
    for flags in ((), FIRST, ("--run-again",)):
        assert rig.run(*ID, *flags).codes == {Code.NEEDS_RUN_AGAIN_AFTER}
    assert (rig.run(*ID, *again_after(aborted)).code, len(rig.executions)) == (0, 2)


@pytest.mark.parametrize("aborted", [0, 1])
def test_a_retry_does_not_undo_the_abort_of_either_of_two_starts(xsa, aborted):
    runs = [{"duration": 900, "result": "C" if each == aborted else "ERROR"} for each in (0, 1)]
    rig = xsa(system=ABAP, runs=[*runs, OK])
    rig.fault(on="start", repeat=True)
    assert rig.run(*ID).code == 22
    ran = rig.run(*ID, *FIRST, "--run-again")
    assert (ran.codes, len(rig.executions)) == ({Code.NEEDS_RUN_AGAIN_AFTER}, 2)


@pytest.mark.parametrize("system", [ABAP, SM37])
@pytest.mark.parametrize(("command", "aborts"), [("run", True), ("watch", False)])
def test_a_re_run_may_abort_the_run_of_its_launch_id_and_watch_never(xsa, system, command, aborts):
    rig = xsa(system=system, runs=[{"duration": 900}])
    rig.run(*ID, "--no-wait")
    launch = Launch(rig.fields(launch_id=ID[1], abort_on_cancel=True), clock=rig.clock)
    rig.clock.after(60, launch.cancel)
    assert (getattr(launch, command)().exit_code, rig.executions[0].aborted) == (143, aborts)


@pytest.mark.parametrize("how", ["down", "forbidden"])
def test_a_retry_does_not_start_the_job_while_the_log_could_hide_an_abort(close, how):
    rig = close(fails_in(A), OK)
    failure = rig.run(*ID)
    if how == "down":
        rig.fault(about="JOBLOG", status=500, times=None)
    else:
        rig.mock.scenario.xbp.forbidden.append("BAPI_XBP_JOB_JOBLOG_READ")
    assert (rig.run(*ID).code, len(rig.executions)) == (1, 1)
    assert rig.run(*ID, *again_after(failure)).code == 0


@pytest.mark.parametrize("system", [ABAP, SM37])
def test_a_cancel_leaves_the_job_running_and_says_how_to_abort_it(xsa, system):
    rig = xsa(system=system, runs=[{"duration": 900}])
    rig.cancel_after(60)
    ran = rig.run(*ID)
    assert (ran.code, Code.STILL_RUNNING in ran.codes, "abort" in rig.actions) == (143, True, False)
    assert f"hana-xsa-task abort {JOB} --schedule-id {ran.result.schedule_id}" in ran.advice
    assert (rig.run(*ID).code, len(rig.executions)) == (0, 1)


@pytest.mark.parametrize(("code", "exit"), [(0, 0), (4, 0), (5, 1), (8, 1), (12, 1)])
def test_a_return_code_above_4_fails_the_run_and_any_above_0_is_mentioned(close, code, exit):
    ran = close({"return_codes": {B: code}}).run()
    assert (ran.code, Code.RETURN_CODE in ran.codes) == (exit, code > 0)
    assert (f"Step 2 ended with return code {code}" in ran.last) == (code > 0)


def test_after_a_high_return_code_only_run_again_after_starts_the_job(close):
    rig = close({"return_codes": {B: 8}}, OK)
    failure = rig.run(*ID)
    for flags in ((), FAILED, FIRST, ("--run-again",)):
        ran = rig.run(*ID, *flags)
        assert (ran.code, "return code 8" in ran.last) == (20, True)
    accepted = rig.run(*ID, "--max-return-code", "8")
    assert (accepted.code, "return code 8" in accepted.last, len(rig.executions)) == (0, True, 1)
    assert [rig.run(*ID, *again_after(failure)).code for _ in range(2)] == [0, 0]
    assert len(rig.executions) == 2


def test_a_high_return_code_counts_although_the_jobs_status_is_unknown(close):
    rig = close({"result": "UNKNOWN", "fails_in": C, "return_codes": {B: 8}}, OK)
    unknown = rig.run(*ID)
    refused = rig.run(*ID, *FIRST, "--run-again")
    assert (unknown.code, "return code 8" in unknown.last) == (22, True)
    assert (refused.code, "return code 8" in refused.last) == (20, True)
    assert (rig.run(*ID, *FIRST, *again_after(unknown)).code, len(rig.executions)) == (0, 2)


def test_a_restart_does_not_turn_a_finished_steps_high_code_into_a_success(close):
    rig = close(fails_in(C, return_codes={A: 8}), OK)
    failure = rig.run(*ID, *FAILED)
    assert ("return code 8" in failure.last, rig.run(*ID, *FAILED).code) == (True, 20)
    assert rig.run(*ID, *FAILED, *again_after(failure)).code == 0


def test_a_restarts_return_code_has_the_steps_original_number(close):
    rig = close(fails_in(B), {"return_codes": {C: 8}})
    rig.run(*ID)
    for ran in (rig.run(*ID, *FAILED), rig.cli("watch", JOB)):
        assert (ran.code, "Step 3 ended with return code 8" in ran.last) == (1, True)


@pytest.mark.parametrize("how", ["forbidden", "refused", "down"])
def test_a_finished_job_whose_codes_cannot_be_read_is_unknown(close, how):
    forbidden = ["BAPI_XBP_GET_APPLICATION_RC"] * (how == "forbidden")
    rig = close(OK, scenario={"xbp": {"forbidden": forbidden}})
    if how != "forbidden":
        refusal = {"RETURN": {"TYPE": "E", "ID": "XM", "NUMBER": "064", "MESSAGE": "No privilege"}}
        body = json.dumps([{"id": id, "result": refusal} for id in range(1, 6)])
        reply = {"status": 500} if how == "down" else {"body": body}
        rig.fault(about="APPLICATION_RC", times=None, **reply)
    codes = [rig.run(*ID, "--outage-timeout", "30").code for _ in range(2)]
    assert (codes, len(rig.executions)) == ([22, 22], 1)


@given(st.sampled_from("FAX"), st.lists(st.sampled_from(["F", "A", "R", "P", "S", ""]), max_size=6))
def test_a_step_counts_as_not_finished_only_if_sap_shows_where_the_job_stopped(job, statuses):
    states = step_states(job, statuses)
    assert len(states) == len(statuses)
    if StepState.CANCELLED in states and len(states) > 1:
        stop = states.index(StepState.CANCELLED)
        assert (job, statuses[:stop]) == ("A", ["F"] * stop)
        assert (statuses[stop] in "AR", set(statuses[stop + 1 :]) & {*"FAR"}) == (True, set())


@pytest.mark.parametrize(
    ("way", "result"), [("each", "holds"), ("blank", "fails"), ("as the job", "fails")]
)
def test_check_finds_out_whether_sap_shows_the_cancelled_step(xsa, way, result):
    rig = xsa(system=SM37, quirks=Quirks(step_statuses=way), steps=STEPS, runs=[fails_in(B)])
    before = checked(rig, "step_statuses")
    rig.run(*ID)
    assert [before, checked(rig, "step_statuses")] == ["untested", result]


def test_check_finds_out_whether_return_codes_can_be_read(close):
    rig = close(OK)
    results = [checked(rig, "return_codes")]
    rig.run(*ID)
    results.append(checked(rig, "return_codes"))
    rig.mock.scenario.xbp.forbidden.append("BAPI_XBP_GET_APPLICATION_RC")
    assert [*results, checked(rig, "return_codes")] == ["untested", "holds", "fails"]


def checked(rig, name):
    checks = rig.cli("check", JOB, "--json").json["checks"]
    return next(each["result"] for each in checks if each["name"] == name)
