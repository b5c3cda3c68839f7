"""Making a job, unreleased. Nothing here can start it, and nothing is sent twice."""

from ...model.errors import Failure, Invalid, Unavailable
from ...output.text import ref
from ...transport.client import Client
from .heads import UNRELEASED
from .jsonrpc import Call
from .plans import Plan
from .reader import Reader, Step, Stored
from .screens import Screens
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
            self._client.warn(f"SAP has released job {id} on its own. It {how}.", last=True)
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
