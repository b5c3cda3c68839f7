"""Deliberate faults in the safety rules, each of which a test must catch.

    python -m tests.sabotage [WORD...]

Each fault is made in a copy of the checkout. Words choose the faults whose names have them.
"""

import os
import shutil
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import NamedTuple

from .rig import ROOT

SIMULATION = "test_every_promise_holds"


class Sabotage(NamedTuple):
    """`old` becomes `new` in `file`. Each of `tests` must then fail."""

    file: str
    old: str
    new: str
    tests: list[str]


FAULTS = {
    "a claim is dropped while a start is in doubt": Sabotage(
        "launch/flow.py",
        "if isinstance(state.stage, StartInDoubt):",
        "if False:",
        ["test_the_claim_of_an_unclear_start", SIMULATION],
    ),
    "no check for an old listing": Sabotage(
        "launch/start.py",
        "if began - listing.requested_at > max(",
        "if -1 > max(",
        ["test_a_listing_that_rode_out_an_outage"],
    ),
    "no check for a slow claim": Sabotage(
        "launch/start.py",
        "if timer.now() - began >= time_limit:",
        "if False:",
        ["test_no_start_follows_a_claim_that_took_too_long"],
    ),
    "a request without a reply always counts as not sent": Sabotage(
        "transport/wire.py",
        "self._explain(error, exchange.sent)",
        "self._explain(error, False)",
        ["test_an_unclear_start_that_worked"],
    ),
    "never starting": Sabotage(
        "launch/start.py",
        "return is_still_free(listing, after, self.own, self._request)",
        "return False",
        [SIMULATION],
    ),
    "never restarting": Sabotage(
        "launch/decide.py",
        "run.state in (State.FAILED, State.WITHDRAWN)",
        "False",
        ["test_a_re_run_after_a_failure_starts", SIMULATION],
    ),
    "no claim": Sabotage(
        "launch/start.py",
        "if not self._is_needed:\n            return True",
        "if True:\n            return True",
        [SIMULATION],
    ),
    "an unclear start is sent again": Sabotage(
        "launch/start.py",
        "run = _find_run_of_unclear_start(context, attempt, error)",
        "context.state.note_nothing_started(); raise",
        [SIMULATION],
    ),
    "overrides are not sent": Sabotage(
        "settings/overrides.py", "    return changed\n", "    return steps\n", [SIMULATION]
    ),
    "other data passes for a success": Sabotage(
        "launch/decide.py",
        "if has_other_data:  #",
        "if False:  #",
        ["test_other_data_under_the_same_id", SIMULATION],
    ),
    "a failure is restarted with other data": Sabotage(
        "launch/decide.py",
        "if has_other_data and not (",
        "if False and not (",
        ["test_a_re_run_after_a_failure_must_give_the_same", SIMULATION],
    ),
    "a forgotten source runs the job without data": Sabotage(
        "launch/flow.py",
        "self._data.require_a_source(listing)",
        "pass",
        ["test_a_launch_without_a_source_is_refused"],
    ),
    "a re-run does not wait for a late copy of a deleted start": Sabotage(
        "launch/flow.py",
        "self._claims.hold_back_re_runs(run)",
        "pass",
        ["test_a_re_run_waits_for_a_copy"],
    ),
    "a launch cancels a pending job that it only attached to": Sabotage(
        "launch/follow.py",
        "state.watching or context.system.traits.withdrawal_can_abort",
        "state.watching",
        ["test_a_launch_that_only_attached_does_not_delete"],
    ),
    "a start is sent again after a gateway's 401": Sabotage(
        "transport/client.py",
        " and not in_doubt:\n",
        ":\n",
        ["test_a_gateways_401_to_a_start_with_a_token"],
    ),
    "a refused login is tried again and again": Sabotage(
        "transport/client.py",
        "self.refused_logon = self.refused_logon or refusal",
        "pass",
        ["test_a_login_that_is_refused_from_the_start_on"],
    ),
    "a start is sent again after a gateway's page about a session": Sabotage(
        "systems/abap_web.py",
        "if writes and not _names_ended_session(reply):",
        "if False:",
        ["test_a_gateways_page_about_a_session"],
    ),
    "parallel requests each log on": Sabotage(
        "systems/abap_web.py",
        "if not timer.scope.branch:",
        "if True:",
        ["test_an_abap_system_that_begins_to_refuse"],
    ),
    "a claim goes before our run is listed": Sabotage(
        "launch/detect.py",
        "return listing if run.id in listing.ids else None",
        "return listing",
        ["test_a_listing_that_lags", SIMULATION],
    ),
    "a schedule that shows no run is believed at once": Sabotage(
        "systems/job_scheduler/reader.py",
        "not_visible_yet=now - since < MAX_LAG",
        "not_visible_yet=False",
        ["test_is_not_doubled_after_a_cancel", "test_one_404_for_a_listed", SIMULATION],
    ),
    "one listing frees the job": Sabotage(
        "launch/context.py",
        "listing.runs + tuple(missing)",
        "listing.runs",
        ["test_one_listing_without_the_run"],
    ),
    "a run that was seen is forgotten": Sabotage(
        "launch/context.py",
        "if sighting.has_begun and (",
        "if False and (",
        ["test_a_run_that_was_seen_is_never"],
    ),
    "our pending start counts as live only by the clock": Sabotage(
        "launch/decide.py",
        "is_due = run.attempt is not None or (",
        "is_due = (",
        ["test_a_pending_start_is_live"],
    ),
    "no check for duplicate starts": Sabotage(
        "launch/detect.py",
        "for other in listing.runs_of(run.attempt):",
        "for other in ():",
        ["test_a_start_that_a_gateway_repeats", SIMULATION],
    ),
    "no claim file": Sabotage(
        "systems/application_jobs/client.py",
        "self._claim_file(job.name).add(wanted)",
        "return None",
        ["test_a_second_launch_on_this_machine"],
    ),
    "a launch aborts what it only attached to": Sabotage(
        "launch/follow.py",
        "may_abort and not context.state.watching and",
        "may_abort and",
        ["test_a_re_run_may_abort_the_run_of_its"],
    ),
    "waiting launches have no order": Sabotage(
        "launch/decide.py", "return list(by_launch.values())", "return []", [SIMULATION]
    ),
    "a queue entry never expires": Sabotage(
        "launch/decide.py",
        " and entry.until >= listing.now",
        "",
        ["test_a_killed_launchs_queue_entry"],
    ),
    "one key runs twice": Sabotage(
        "model/runs.py", "other is None or key == other", "other is None", [SIMULATION]
    ),
    "the latest starts of all keys are read as one": Sabotage(
        "systems/job_scheduler/reader.py",
        "starts_by_key.setdefault(attempt.key, [])",
        "starts_by_key.setdefault(None, [])",
        ["test_a_long_run_is_found_behind"],
    ),
    "a job that was sent a start is deleted": Sabotage(
        "systems/abap_jobs/claims.py",
        "if is_ours and claim.id not in self.started:",
        "if True:",
        ["test_a_job_that_was_sent_a_start"],
    ),
    "a job is deleted without a check of its status": Sabotage(
        "systems/abap_jobs/claims.py",
        "if self.is_unreleased(id):",
        "if True:",
        ["test_prune_spares_a_job"],
    ),
    "a job that was left in doubt is not taken over": Sabotage(
        "systems/abap_jobs/claims.py",
        "self._earlier_job_to_take_over(made, plan) or id",
        "id",
        ["test_however_late_a_start_arrives"],
    ),
    "a job with other steps is taken over": Sabotage(
        "systems/abap_jobs/builder.py",
        "alike(earlier.steps, made.steps) and ",
        "",
        ["test_a_re_run_does_not_start_an_old_job"],
    ),
    "the listed steps are not counted": Sabotage(
        "systems/abap_jobs/claims.py",
        " and listed.steps == len(own.made.steps)",
        "",
        ["test_a_step_that_arrives_again"],
    ),
    "the reply to a job's start decides": Sabotage(
        "systems/abap_jobs/claims.py",
        "if self._becomes_released(id, status_answer):",
        "if not refusal:",
        ["test_check_and_a_launch_name", SIMULATION],
    ),
    "a claim's age goes by the Date header": Sabotage(
        "systems/abap_jobs/claims.py",
        "header.created + self._clock_skew if",
        "header.created if",
        ["test_another_launchs_claim_holds"],
    ),
    "a job that was made is not checked": Sabotage(
        "systems/abap_jobs/builder.py",
        "if difference := _difference(made, steps, plan):",
        "if difference := '':",
        ["test_a_job_that_lacks_what_sap_dropped"],
    ),
    "a job's fields are not checked before its start": Sabotage(
        "systems/job_data.py",
        "self._system.check_before_start(listing.job, self.text)",
        "pass",
        ["test_bad_input_exits_20_and_changes_nothing"],
    ),
    "a job's children do not count": Sabotage(
        "systems/abap_jobs/children.py",
        "    statuses = child_jobs.descendants\n",
        "    statuses = {}\n",
        ["test_success_is_the_job_and_all", SIMULATION],
    ),
    "a job's late children are not waited for": Sabotage(
        "systems/abap_jobs/children.py",
        "_TIME_FOR_LATE_CHILDREN = 4",
        "_TIME_FOR_LATE_CHILDREN = 0",
        ["test_success_is_the_job_and_all"],
    ),
    "a job's late grandchildren are not waited for": Sabotage(
        "systems/abap_jobs/children.py",
        "now if descendants or may_have_just_ended",
        "now if may_have_just_ended",
        ["test_a_child_that_chains_itself"],
    ),
    "a job whose children are not named has a result": Sabotage(
        "systems/abap_jobs/children.py",
        "    if child_jobs.unlisted:",
        "    if False:",
        ["test_a_failure_whose_children_are_not_named", "test_a_child_that_cannot_be_followed"],
    ),
    "another client's jobs count": Sabotage(
        "systems/abap_jobs/reader.py",
        " if each.client == self._sap_client",
        "",
        ["test_the_same_launch_in_another_client"],
    ),
    "a refused listing of jobs is empty": Sabotage(
        "systems/abap_jobs/reader.py",
        " and refusal.code in (self.empty_listing_code, _NONE_FOUND)",
        "",
        ["test_a_listing_that_is_refused"],
    ),
    "a selection that hides jobs is trusted": Sabotage(
        "systems/abap_jobs/listing.py",
        "if self._uses_job_select and not self._test_job_select(found, now):",
        "if False:",
        ["test_a_launch_that_cannot_see_its_claim", "test_a_selection_that_hides_the_template"],
    ),
    "a selection that shows no other user's job is trusted": Sabotage(
        "systems/abap_jobs/listing.py",
        "others_have_many and not self._has_selected_others",
        "False",
        ["test_a_selection_that_shows_none_of_other"],
    ),
    "old attempts of the launch id are not listed": Sabotage(
        "systems/abap_jobs/listing.py",
        "        if self._scope.launch:\n            calls.append",
        "        if False:\n            calls.append",
        ["test_an_old_success_of_the_launch_id"],
    ),
    "a long run is forgotten when it ends": Sabotage(
        "systems/abap_jobs/listing.py",
        "            if not header.is_over\n",
        "            if False\n",
        ["test_a_run_that_began_days_ago_is_waited"],
    ),
    "the children of an older run are not looked for": Sabotage(
        "systems/abap_jobs/listing.py",
        "seconds = max(seconds, scope.children_within)",
        "pass",
        ["test_the_child_of_a_run_that_began_days_ago"],
    ),
    "old runs that show late count as new": Sabotage(
        "launch/decide.py",
        " if run.order[0] >= first.complete_since",
        "",
        ["test_old_runs_that_show_late"],
    ),
    "a cancel aborts unasked": Sabotage(
        "launch/launcher.py",
        "context.fields.abort_on_cancel and ",
        "",
        ["test_a_cancel_leaves_the_job_running_and_says"],
    ),
    "finished steps are repeated": Sabotage(
        "launch/restart.py",
        "if may_have_finished_steps(latest):",
        "if False:",
        ["test_a_plain_re_run_is_refused", SIMULATION],
    ),
    "only the latest attempt's steps count": Sabotage(
        "launch/restart.py",
        "in attempts[1:]:",
        "in []:",
        ["test_a_step_that_finished_in_any_attempt"],
    ),
    "a retry undoes an abort or a high code": Sabotage(
        "launch/restart.py",
        "if _needs_run_again_after(run, restarts_at_failed_step=",
        "if False and _needs_run_again_after(run, restarts_at_failed_step=",
        ["test_a_retry_does_not_undo_an_abort", "test_a_restart_does_not_turn_a_finished"],
    ),
    "a step's number applies to every retry": Sabotage(
        "launch/restart.py",
        "choice.isdigit() and is_named:",
        "choice.isdigit() and attempts:",
        ["test_a_number_applies_to_one_attempt"],
    ),
    "a restart runs other programs": Sabotage(
        "launch/restart.py",
        "if earlier_programs != (programs if is_counted else programs[-len(steps) :]):",
        "if False:",
        ["test_a_restart_is_refused_once_the_programs"],
    ),
    "a launch in place of a re-run runs everything": Sabotage(
        "launch/restart.py",
        ' if choice == "failed" else FirstStep()',
        " and FirstStep()",
        ["test_a_new_launch_that_was_probably"],
    ),
    "unclear step statuses are believed": Sabotage(
        "model/runs.py",
        ' or set(later) & {"F", "A", "R"}',
        "",
        ["test_if_sap_does_not_say_which_step"],
    ),
    "a high return code is a success": Sabotage(
        "systems/abap_jobs/results.py",
        "code > self._max_return_code",
        "False",
        ["test_a_return_code_above_4", SIMULATION],
    ),
    "unreadable return codes are a success": Sabotage(
        "systems/abap_jobs/results.py",
        "if error and run.state is State.SUCCEEDED:",
        "if False:",
        ["test_a_finished_job_whose_codes"],
    ),
    "a deleted child's failure is forgotten": Sabotage(
        "systems/abap_jobs/children.py",
        "if status in _ENDED and not now.get(id)",
        "if False",
        ["test_a_cancelled_child_that_is_deleted"],
    ),
    "a release time hides a claim": Sabotage(
        "systems/abap_jobs/claims.py",
        " and self._trusts_release_times:",
        ":",
        ["test_a_claim_is_respected_where_sap"],
    ),
    "abort withdraws what others have scheduled": Sabotage(
        "operations/abort.py",
        'return "withdraw" if run.attempt else None',
        'return "withdraw"',
        ["test_what_others_have_scheduled"],
    ),
    "abort does not wait for late children": Sabotage(
        "operations/abort.py",
        "seconds = _SECONDS_FOR_LATE_CHILDREN",
        "seconds = 0",
        ["test_a_child_that_appears_after_the_abort"],
    ),
    "abort believes a withdrawal at once": Sabotage(
        "operations/abort.py",
        "seconds = traits.max_lag  #",
        "seconds = 0  #",
        ["test_a_withdrawn_schedule_whose_run_shows_late"],
    ),
    "abort overlooks a start on its way": Sabotage(
        "operations/abort.py",
        "if claim.until >= listing.now]:",
        "if False]:",
        ["test_a_start_that_is_still_on_its_way"],
    ),
    "abort takes a missing run for a stopped one": Sabotage(
        "operations/abort.py",
        "found or replace(target.run, state=State.NOT_VISIBLE_YET)",
        "found or replace(target.run, state=State.FAILED)",
        ["test_a_run_that_sap_stops_showing"],
    ),
    "a step's number on a green task skips steps": Sabotage(
        "operations/re_runs.py",
        "if not success or names_a_step(fields):",
        "if not success:",
        ["test_a_steps_number_left_on_a_green_task"],
    ),
    "schedules that disagree are copied": Sabotage(
        "systems/job_data.py",
        "and (errors or keys):",
        "and False:",
        ["test_an_old_one_off_with_other_data"],
    ),
    "a job with another program is taken over": Sabotage(
        "systems/abap_jobs/builder.py",
        "are_alike(earlier.steps, made.steps) and ",
        "",
        ["test_a_re_run_does_not_take_over_a_job_with_another_program"],
    ),
    "a periodic copy is released": Sabotage(
        "systems/abap_jobs/builder.py",
        "if made.header.periodic:",
        "if False:",
        ["test_a_copy_that_is_periodic"],
    ),
    "a changed variant is not read back": Sabotage(
        "systems/abap_jobs/builder.py",
        "        self._check_values(made, plan)\n",
        "",
        ["test_a_job_that_sap_has_stored_otherwise"],
    ),
    "other fields of a variant may change": Sabotage(
        "systems/abap_jobs/builder.py",
        "if changed:",
        "if False:",
        ["test_a_job_that_sap_has_stored_otherwise"],
    ),
    "a job with other values is taken over": Sabotage(
        "systems/abap_jobs/builder.py",
        "if their_values != our_values:",
        "if False:",
        ["test_a_re_run_does_not_take_over_a_job_with_other_values"],
    ),
    "a copy with another variant is taken over": Sabotage(
        "systems/abap_jobs/builder.py",
        "if plan.copy_of and any(theirs.variant",
        "if False and any(theirs.variant",
        ["test_a_re_run_does_not_start_an_old_job"],
    ),
    "a single-value field may be left out": Sabotage(
        "systems/abap_jobs/screens.py",
        'if not (missing := self._left_out(step, given, "P")):',
        "if not (missing := []):",
        ["test_without_a_variant_every"],
    ),
    "the digest is not that of 2.0.0": Sabotage(
        "systems/abap_jobs/steps.py",
        "if changed and all(",
        "if False and all(",
        ["test_the_digest_is_that_of_release"],
    ),
    "others may read a spool file": Sabotage(
        "systems/abap_jobs/spool.py",
        "0o600",
        "0o644",
        ["test_a_spool_list_goes_whole"],
    ),
    "a re-run that attaches is held to newer checks": Sabotage(
        "systems/job_data.py",
        "if not may_attach:",
        "if True:",
        ["test_a_re_run_that_attaches_is_not_refused"],
    ),
    "a template's None becomes data": Sabotage(
        "airflow/rendering.py",
        "if value is None or (isinstance(value, list)",
        "if (isinstance(value, list)",
        ["test_a_template_that_yields_nothing_is_missing"],
    ),
    "two systems are mixed": Sabotage(
        "settings/profiles.py",
        "if causes := dict(_contradictions(profile, given, variables)):",
        "if causes := {}:",
        ["test_half_of_another_system_is_refused"],
    ),
    "a profile uses the usual password": Sabotage(
        "cli/options.py",
        'self.values.pop("password", None)',
        "pass",
        ["test_the_usual_password_variable_is_neither"],
    ),
    "an empty profile is ignored": Sabotage(
        "cli/options.py",
        'and variable("profile") in os.environ:',
        'and os.environ.get(variable("profile"), "").strip():',
        ["test_a_profile_that_is_not_found"],
    ),
    "the first identity key is taken": Sabotage(
        "transport/credentials.py",
        "if len(identities) > 1:",
        "if False:",
        ["test_broken_or_ambiguous_keys"],
    ),
    "export converts part of a job": Sabotage(
        "export/folder.py",
        "if job.problem:",
        "if job.problem and not converted:",
        ["test_a_job_is_converted_whole"],
    ),
    "export does not check SAP's next firing": Sabotage(
        "export/rules.py",
        "if not any(abs(moment - due) < 60",
        "if False and not any(abs(moment - due) < 60",
        ["test_a_reading_that_sap_s_next_firing"],
    ),
    "export overwrites files": Sabotage(
        "export/folder.py",
        " | os.O_EXCL",
        "",
        ["test_nothing_is_overwritten"],
    ),
    "export trusts an old cut-over": Sabotage(
        "export/dags.py",
        " and task.schedule.is_off else None",
        " else None",
        ["test_a_saved_time_is_not_trusted"],
    ),
    "export leaves a variable in the data": Sabotage(
        "export/controller.py",
        'data.replace("${", "\\\\u0024{")',
        "data",
        ["test_an_exported_task_runs_the_job"],
    ),
    "a launch starts beside cron": Sabotage(
        "launch/recurring.py",
        "if on and self._context.fields.require_cron_off:",
        "if False:",
        ["test_a_launch_that_requires_cron_off"],
    ),
    "an event is raised beside a concurrent record": Sabotage(
        "launch/raise_event.py",
        "if not self._is_alone(id, number, job_id):",
        "if False:",
        ["test_a_concurrent_try_of_the_launch_id_keeps", "test_no_event_is_raised_twice"],
    ),
    "an event in doubt counts as not sent": Sabotage(
        "launch/raise_event.py",
        "if not error.may_have_taken_effect:",
        "if True:",
        ["test_an_event_in_doubt_exits_22", "test_no_event_is_raised_twice"],
    ),
    "an event is raised although its job has just begun": Sabotage(
        "launch/raise_event.py",
        "if job_id:  # It may",
        "if False:  # It may",
        ["test_a_job_that_begins_just_before_the_event"],
    ),
    "an event's launch reports the run of another": Sabotage(
        "launch/raise_event.py",
        ' and has_result and self._status == "in doubt":',
        " and False:",
        ["test_a_run_that_another_launch_id_has_started"],
    ),
    "a periodic job is released for at once": Sabotage(
        "systems/abap_jobs/periodic.py",
        "self.local_time() + timedelta(seconds=MARGIN)",
        "self.local_time() - timedelta(seconds=MARGIN)",
        ["test_it_is_never_released_for_at_once"],
    ),
    "a periodic job that fired meanwhile counts as off": Sabotage(
        "operations/take_over.py",
        "if after.has_begun or newly_released:",
        "if False:",
        ["test_a_job_that_fires_in_between"],
    ),
    "a periodic job's release is not read back": Sabotage(
        "operations/take_over.py",
        "        jobs.require_as_before(saved, after)\n",
        "",
        ["test_a_release_that_did_not_work"],
    ),
    "another job at the same time counts as the one given back": Sabotage(
        "operations/take_over.py",
        " and saved.steps == other.steps and ",
        " and ",
        ["test_jobs_that_differ_only_in_their_variants"],
    ),
    "a saved job that has run since counts as off": Sabotage(
        "operations/take_over.py",
        "if released and not jobs.unreleased(listing).issuperset(saved):",
        "if False:",
        ["test_a_job_count_that_has_run_since_it_was_saved"],
    ),
    "a broken RFC call counts as not sent": Sabotage(
        "transport/rfc.py",
        "failure.may_have_taken_effect = True",
        "pass",
        ["test_a_broken_start_is_in_doubt", "test_a_refused_logon_in_place_of_the_starts_reply"],
    ),
    "an RFC batch forgets the calls that it has made": Sabotage(
        "systems/abap_jobs/rfc.py",
        "if 0 < len(results) < len(calls):",
        "if False:",
        ["test_an_error_before_the_call_that_follows_the_start"],
    ),
    "an error inside a module counts as a clean refusal": Sabotage(
        "systems/abap_jobs/rfc.py",
        "writes and refused.may_have_run",
        "False",
        ["test_an_error_from_inside_a_module"],
    ),
    "an RFC connection is used after pyrfc has reconnected": Sabotage(
        "transport/rfc.py",
        "            self.close()\n            if isinstance(error, Overdue",
        "            if isinstance(error, Overdue",
        ["test_after_the_silent_reconnection"],
    ),
    "a refused RFC logon is tried again": Sabotage(
        "transport/rfc.py",
        "self.refused_logon = LoginRefused(",
        "LoginRefused(",
        ["test_a_refusal_that_comes_late"],
    ),
    "RFC goes by this machine's clock": Sabotage(
        "systems/abap_jobs/rfc.py",
        "self._client.note_server_time(now)",
        "pass",
        ["test_the_systems_own_clock_says"],
    ),
    "a text that is too long goes to pyrfc": Sabotage(
        "transport/rfc_values.py",
        "utf16_length(text) > type.length",
        "False",
        ["test_a_value_that_pyrfc_would_cut"],
    ),
    "a description is fetched by the call itself": Sabotage(
        "transport/rfc.py",
        "types = self._types_of(module, deadline)",
        "types = self._types_of(module.replace('START_ASAP', 'CLOSE'), deadline)",
        ["test_a_start_whose_description_comes_too_late"],
    ),
    "RFC without SNC needs no consent": Sabotage(
        "transport/connect.py",
        "if not (address.is_encrypted or",
        "if not (True or",
        ["test_a_bad_or_unencrypted_address"],
    ),
    "RFC calls with a password go out together": Sabotage(
        "transport/rfc.py",
        "self.most_at_once = 1",
        "pass",
        ["test_a_password_that_changes_while_many"],
    ),
    "queue entries expire during an outage": Sabotage(
        "launch/queue.py",
        "if now > self._next_listing_due + _DELAY_THAT_IS_AN_OUTAGE:",
        "if False:",
        ["test_waiting_launches_keep_their_order_through"],
    ),
    "a retry undoes the abort of a duplicate start": Sabotage(
        "launch/restart.py",
        "for run in self._duplicates_without_success(attempts):",
        "for run in ():",
        ["test_a_retry_does_not_undo_the_abort_of_either"],
    ),
    "a run is taken for its own child": Sabotage(
        "systems/abap_jobs/children.py",
        "if all(job in later for job in began_first):",
        "if len(later) == len(namesakes):",
        ["test_a_job_that_is_taken_over_is_seen"],
    ),
    "a high return code is overlooked if the status is unknown": Sabotage(
        "systems/abap_jobs/client.py",
        'if run.status in ("A", "X"):',
        'if run.status == "A":',
        ["test_a_high_return_code_counts_although"],
    ),
}


def survivors(fault):
    """The tests that pass in spite of the fault."""
    with tempfile.TemporaryDirectory() as folder:
        ignored = shutil.ignore_patterns(".*", "dist", "__pycache__")
        copy = shutil.copytree(ROOT, Path(folder, "checkout"), ignore=ignored)
        path = copy / "hana_xsa_task" / fault.file
        path.write_text(path.read_text("utf-8").replace(fault.old, fault.new), "utf-8")
        return [test for test in fault.tests if not fails(test, copy)]


def fails(test, checkout):
    [file] = [
        path for path in checkout.glob("tests/**/test_*.py") if test in path.read_text("utf-8")
    ]
    command = [sys.executable, "-m", "pytest", "-x", "-n0", "-m", "", file, "-k", test]
    more_seeds = os.environ | {"SEEDS": "100"}
    return (
        subprocess.run(command, cwd=checkout, env=more_seeds, capture_output=True).returncode == 1
    )


if __name__ == "__main__":
    names = [name for name in FAULTS if all(word in name for word in sys.argv[1:])]
    missed = 0
    with ThreadPoolExecutor(2) as pool:
        for name, passed in zip(names, pool.map(survivors, map(FAULTS.get, names)), strict=True):
            missed += bool(passed)
            verdict, tests = ("MISSED", passed) if passed else ("caught", FAULTS[name].tests)
            print(f"{verdict}: {name}, by {' and '.join(tests)}", flush=True)
    sys.exit(bool(missed))
