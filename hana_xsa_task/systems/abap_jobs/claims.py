"""The unreleased job as the claim, and its release as the start.

A job to which a start may have come is never deleted: that could erase its run, and a re-run would
repeat it.
"""

import operator
from contextlib import suppress
from dataclasses import dataclass, replace

from ...model.errors import Failure, Unavailable
from ...model.runs import Attempt, Reservation
from ...timing.retries import until_found
from ...timing.timer import Interrupted, Overdue
from ...transport.client import Client
from . import names
from .builder import Builder, are_alike
from .heads import UNRELEASED, Head
from .jsonrpc import NOT_ALLOWED
from .plans import Plan
from .reader import Reader, Stored, status_of, statuses_in
from .xbp import Answer, Xbp, call

LIFE = 300
"""A name has no room for a claim's end, so all claims last alike."""
_TIME_TO_RELEASE = 10
_TIME_TO_TIDY = 10


@dataclass(kw_only=True)
class _Claim:
    """One of ours. `made` is None unless the job is known to be as planned."""

    reservation: Reservation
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

    def among(self, marked: dict[Head, Attempt], now: float) -> list[Reservation]:
        """The claims in a listing of our runs of one job."""
        heads = sorted(
            (h for h in marked if h.status == UNRELEASED), key=lambda h: (h.created or 0, h.id)
        )
        for head in heads:
            # SAP stamps all claims by one clock, and ours shows how that stands to the Date header.
            if (claim := self._claim(head)) and claim.id and head.created:
                self._skew = claim.began - head.created
        found = [self._reservation(head, marked[head], now) for head in heads]
        self._unreleased = {head.id: head for head in heads}
        self._expired = [self._unreleased[each.id] for each in found if each.until < now]
        return found

    def make(self, job_name: str, wanted: Reservation, attempt: Attempt, plan: Plan) -> Reservation:
        name = names.of(job_name, attempt)
        while name in self._ours:
            name = names.of(job_name, attempt)
        claim = self._ours[name] = _Claim(
            reservation=wanted,
            attempt=attempt,
            began=self._client.server_time(),
            server=plan.server,
        )
        claim.id = id = self._builder.open(name, plan)
        try:
            made = self._builder.complete(id, plan)
            claim.made, claim.to_start = made, self._left_in_doubt(made, plan) or id
        except Interrupted as interrupted:
            interrupted.unclear = True  # The job exists, whatever became of this request.
            raise
        except Failure as failure:
            failure.unclear = False  # We know all that matters: this job is never to start.
            with suppress(Failure, Overdue), self._client.timer.at_most(_TIME_TO_TIDY):
                self.delete_if_unreleased(id)
            raise
        return replace(wanted, id=id)

    def release(self, reservation: Reservation) -> str:
        """Start the claim's job, once. Returns the id of the job that has been released."""
        [claim] = [
            each for each in self._ours.values() if each.reservation.owner == reservation.owner
        ]
        listed = self._unreleased.get(claim.to_start or "")
        if not (claim.made and listed and listed.steps == len(claim.made.steps)):
            raise Unavailable("The job that was made for this launch is not known to be whole.")
        id = listed.id
        self.started[id] = claim.attempt
        try:
            start = call("JOB_START_ASAP", id, TARGET_SERVER=claim.server)
            started, after = self._xbp.once([start, status_of([id])], lambda *answers: answers)
            refusal = started.refusal
            if refusal and refusal.code == NOT_ALLOWED:
                raise refusal
        except (Failure, Interrupted) as error:
            if not error.unclear:
                del self.started[id]
            raise
        # SAP may refuse a start and make it all the same, or accept it and leave the job alone.
        if self._leaves_p(id, after):
            return id
        raise Failure(
            refusal.what if refusal else f"SAP accepted the start, but has not released job {id}.",
            "Check that the user has S_BTCH_JOB with RELE, and the job's server.",
        )

    def discard(self, reservation: Reservation) -> None:
        """Another launch's claim may yet be started, however old it is. Only `prune` takes it."""
        is_ours = any(each.reservation.owner == reservation.owner for each in self._ours.values())
        if is_ours and reservation.id not in self.started:
            self.delete_if_unreleased(reservation.id)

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
            error.unclear = True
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
        claim = self._ours.get(head.name)
        return claim if claim and claim.id in (None, head.id) else None

    def _reservation(self, head: Head, attempt: Attempt, now: float) -> Reservation:
        if claim := self._claim(head):
            return replace(claim.reservation, id=head.id)
        created = head.created + self._skew if head.created else now
        if self._reader.is_summer and now - created >= 3600 > now - created - LIFE:
            created += 3600  # It may be from just before the clocks went forward.
        return Reservation(
            launch=attempt.launch, owner=head.id, until=int(created) + LIFE, id=head.id
        )
