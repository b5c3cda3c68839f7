"""The unreleased job as the claim, and its release as the start.

A job to which a start may have come is never deleted: that could erase its run, and a re-run would
repeat it.
"""

import operator
from contextlib import suppress
from dataclasses import dataclass, replace

from ...model.errors import Failure, Invalid, Unavailable
from ...model.runs import Attempt, Claim
from ...text import ref
from ...timing.retries import until_found
from ...timing.timer import Interrupted, Overdue
from ...transport.client import Client
from . import names
from .jsonrpc import NOT_ALLOWED, Call
from .reader import UNRELEASED, Head, Reader, Step, Stored, status_of, statuses_in
from .steps import Plan, Screens
from .xbp import Answer, Xbp, call, key, text


class Builder:
    """Steps run as `job_user`, or else as those of the model, or else as `user`."""

    def __init__(
        self, client: Client, xbp: Xbp, reader: Reader, user: str, job_user: str | None
    ) -> None:
        self._client = client
        self._xbp = xbp
        self._reader = reader
        self._user = user.upper()
        self._job_user = (job_user or "").upper()
        self.screens = Screens(xbp)

    def user_of(self, step: Step) -> str:
        """Return the user that the step will run as."""
        return self._job_user or step.user or self._user

    def check_users(self, plan: Plan) -> None:
        for number, step in enumerate(plan.steps if plan.copy_of else (), 1):
            if self._job_user not in ("", step.user) and not _may_change(step):
                kind = "has a temporary variant" if step.is_abap else "is external"
                raise Invalid(
                    job_user=f"cannot be set for step {number} of the model, which {kind}"
                )

    def open(self, name: str, plan: Plan) -> str:
        """Returns the new job's id."""
        if plan.copy_of:
            source = key(plan.copy_of, "SOURCE_")
            first = call("JOB_COPY", **source, TARGET_JOBNAME=name, STEP_NUMBER=0)
        else:
            first = call("JOB_OPEN", JOBNAME=name, JOBCLASS=plan.job_class or "C")
        count = "TARGET_JOBCOUNT" if plan.copy_of else "JOBCOUNT"
        return f"{name}/{self._xbp.once([first], lambda answer: text(answer[count]))}"

    def complete(self, id: str, plan: Plan) -> Stored:
        """Give the job its steps or their users, and make sure that it is what was planned."""
        steps = [step._replace(user=self.user_of(step)) for step in plan.steps]
        made = self._change(id, [] if plan.copy_of else self._additions(id, steps, plan))
        if made.head.status != UNRELEASED:
            how = _difference(made, steps, plan) or "is as planned"
            self._client.warn(f"SAP has released job {id} on its own. It {how}.", in_last_line=True)
            raise Unavailable(f"Job {id} was released as it was made.")
        if plan.copy_of and (changes := _changes_of_user(made, steps)):
            made = self._change(id, changes)
        if len(made.steps) > len(steps) and not plan.copy_of:
            raise Unavailable("The job got a step twice.", "Do not let a gateway repeat a POST.")
        if difference := _difference(made, steps, plan):
            advice = "The job that was copied has changed, or SAP copies it badly."
            raise Failure(f"The job that SAP made {difference}.", advice * bool(plan.copy_of))
        if plan.job_class and made.head.job_class != plan.job_class:
            self._client.warn(
                f"SAP gave the job class {made.head.job_class}, not {plan.job_class}."
            )
        return made

    def _additions(self, id: str, steps: list[Step], plan: Plan) -> list[Call]:
        added = [
            call(
                "JOB_ADD_ABAP_STEP",
                id,
                ABAP_PROGRAM_NAME=step.program,
                ABAP_VARIANT_NAME=step.variant,
                SAP_USER_NAME=step.user,
                SELINFO=selections,
            )
            for step, selections in zip(steps, self.screens.selections(plan), strict=True)
        ]
        return [*added, call("JOB_CLOSE", id, TARGET_SERVER=plan.server)]

    def _change(self, id: str, changes: list[Call]) -> Stored:
        def outcome(*answers: Answer) -> Stored:
            for answer in answers:
                if answer.refusal and not answer.refusal.advice:
                    answer.refusal.advice = (
                        f"Check the steps and {ref('job_user')}, and the user's S_PROGRAM and "
                        "S_BTCH_NAM."
                    )
                answer.check()
            return self._reader.definition(answers[-1])

        return self._xbp.once([*changes, call("JOB_DEFINITION_GET", id)], outcome)


def are_alike(steps: list[Step], others: list[Step]) -> bool:
    """SAP names each temporary variant anew, beginning with &."""

    def plain(step: Step) -> Step:
        return step._replace(variant="&") if step.is_abap and step.variant[:1] == "&" else step

    return list(map(plain, steps)) == list(map(plain, others))


def _may_change(step: Step) -> bool:
    """SAP does not say whether the parameters in a temporary variant outlive a change."""
    return step.is_abap and not step.variant.startswith("&")


def _changes_of_user(made: Stored, wanted: list[Step]) -> list[Call]:
    """A copy may come with the caller as every step's user."""
    return [
        call(
            "JOB_ABAP_STEP_MODIFY",
            made.head.id,
            LANGUAGE=made.languages[number - 1],
            STEP_NUMBER=number,
            ABAP_PROGRAM_NAME=step.program,
            ABAP_VARIANT_NAME=step.variant,
            SAP_USER_NAME=planned.user,
        )
        for number, (step, planned) in enumerate(zip(made.steps, wanted, strict=False), 1)
        if _may_change(step) and step.user != planned.user
    ]


def _difference(made: Stored, steps: list[Step], plan: Plan) -> str:
    if made.head.periodic:
        return "is periodic, and would run again and again"
    if len(made.steps) != len(steps):
        return f"has {len(made.steps)} steps, not {len(steps)}"
    for number, (step, planned) in enumerate(zip(made.steps, steps, strict=True), 1):
        if step.user != planned.user:
            return f"runs step {number} as {step.user}, not as {planned.user}"
        if plan.selections[number - 1]:
            planned = planned._replace(variant=step.variant or "&")
        if not are_alike([step], [planned]):
            return f"lacks the program, the variant or the parameters of step {number}"
    return ""


LIFE = 300
"""A name has no room for a claim's end, so all claims last alike."""
_TIME_TO_RELEASE = 10
_TIME_TO_TIDY = 10


@dataclass(kw_only=True)
class _Claim:
    """One of ours. `made` is None unless the job is known to be as planned."""

    claim: Claim
    attempt: Attempt
    began: float
    server: str
    id: str | None = None
    made: Stored | None = None
    to_start: str | None = None


class Claims:
    def __init__(self, client: Client, xbp: Xbp, reader: Reader, builder: Builder) -> None:
        self._client = client
        self._xbp = xbp
        self._reader = reader
        self._builder = builder
        self._ours: dict[str, _Claim] = {}  # By the job's name.
        self._unreleased: dict[str, Head] = {}  # As last listed.
        self._expired: list[Head] = []
        self._skew = 0.0
        self.started: dict[str, Attempt] = {}
        """By id, the jobs that we have sent a start to."""

    def among(self, marked: dict[Head, Attempt], now: float) -> list[Claim]:
        """The claims in a listing of our runs of one job."""
        heads = sorted(
            (h for h in marked if h.status == UNRELEASED), key=lambda h: (h.created or 0, h.id)
        )
        for head in heads:
            # SAP stamps all claims by one clock, and ours shows how that stands to the Date header.
            if (own := self._claim(head)) and own.id and head.created:
                self._skew = own.began - head.created
        found = [self._as_claim(head, marked[head], now) for head in heads]
        self._unreleased = {head.id: head for head in heads}
        self._expired = [self._unreleased[each.id] for each in found if each.until < now]
        return found

    def make(self, job_name: str, wanted: Claim, attempt: Attempt, plan: Plan) -> Claim:
        name = names.of(job_name, attempt)
        while name in self._ours:
            name = names.of(job_name, attempt)
        own = self._ours[name] = _Claim(
            claim=wanted,
            attempt=attempt,
            began=self._client.server_time(),
            server=plan.server,
        )
        own.id = id = self._builder.open(name, plan)
        try:
            made = self._builder.complete(id, plan)
            own.made, own.to_start = made, self._left_in_doubt(made, plan) or id
        except Interrupted as interrupted:
            interrupted.may_have_taken_effect = (
                True  # The job exists, whatever became of this request.
            )
            raise
        except Failure as failure:
            failure.may_have_taken_effect = (
                False  # We know all that matters: this job is never to start.
            )
            with suppress(Failure, Overdue), self._client.timer.at_most(_TIME_TO_TIDY):
                self.delete_if_unreleased(id)
            raise
        return replace(wanted, id=id)

    def release(self, claim: Claim) -> str:
        """Start the claim's job, once. Returns the id of the job that has been released."""
        [own] = [each for each in self._ours.values() if each.claim.owner == claim.owner]
        listed = self._unreleased.get(own.to_start or "")
        if not (own.made and listed and listed.steps == len(own.made.steps)):
            raise Unavailable("The job that was made for this launch is not known to be whole.")
        id = listed.id
        self.started[id] = own.attempt
        try:
            start = call("JOB_START_ASAP", id, TARGET_SERVER=own.server)
            started, after = self._xbp.once([start, status_of([id])], lambda *answers: answers)
            refusal = started.refusal
            if refusal and refusal.code == NOT_ALLOWED:
                raise refusal
        except (Failure, Interrupted) as error:
            if not error.may_have_taken_effect:
                del self.started[id]
            raise
        # SAP may refuse a start and make it all the same, or accept it and leave the job alone.
        if self._leaves_p(id, after):
            return id
        raise Failure(
            refusal.what if refusal else f"SAP accepted the start, but has not released job {id}.",
            "Check that the user has S_BTCH_JOB with RELE, and the job's server.",
        )

    def discard(self, claim: Claim) -> None:
        """Another launch's claim may yet be started, however old it is. Only `prune` takes it."""
        is_ours = any(each.claim.owner == claim.owner for each in self._ours.values())
        if is_ours and claim.id not in self.started:
            self.delete_if_unreleased(claim.id)

    def is_unreleased(self, id: str) -> bool:
        status = self._reader.statuses([id]).get(id)
        return status is not None and status.letter == UNRELEASED

    def delete_if_unreleased(self, id: str) -> None:
        """JOB_DELETE takes a job in any status, so every try begins with a look."""

        def delete() -> None:
            if self.is_unreleased(id):
                self._xbp.once([call("JOB_DELETE", id)], Answer.check)

        self._client.with_retries(delete)

    def _leaves_p(self, id: str, first_look: Answer) -> bool:
        def has_moved() -> bool:
            return not self.is_unreleased(id)

        try:
            if (status := statuses_in(first_look).get(id)) and status.letter != UNRELEASED:
                return True
            return bool(until_found(has_moved, _TIME_TO_RELEASE, self._client.timer))
        except (Failure, Interrupted) as error:
            error.may_have_taken_effect = True
            raise

    def _left_in_doubt(self, made: Stored, plan: Plan) -> str | None:
        """An earlier try's job to start in place of ours, so that a late start cannot add a run."""
        for head in self._expired:
            if names.is_same_attempt(head.name, made.head.name) and head.steps == len(made.steps):
                earlier = self._reader.stored(head.id)
                # The digest in the name vouches for given parameters, but not for a model's.
                alike = operator.eq if plan.copy_of else are_alike
                is_plain = head.job_class == made.head.job_class and not head.periodic
                if alike(earlier.steps, made.steps) and is_plain:
                    return head.id
        return None

    def _claim(self, head: Head) -> _Claim | None:
        """A rival may have drawn the same name, so that counts only if our job's id was lost."""
        own = self._ours.get(head.name)
        return own if own and own.id in (None, head.id) else None

    def _as_claim(self, head: Head, attempt: Attempt, now: float) -> Claim:
        if own := self._claim(head):
            return replace(own.claim, id=head.id)
        created = head.created + self._skew if head.created else now
        if self._reader.is_summer and now - created >= 3600 > now - created - LIFE:
            created += 3600  # It may be from just before the clocks went forward.
        return Claim(launch=attempt.launch, owner=head.id, until=int(created) + LIFE, id=head.id)
