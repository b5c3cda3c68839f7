"""What to do after a snapshot. Pure functions: a dry run prints what a real run carries out."""

import math
from collections.abc import Iterable
from dataclasses import replace
from typing import NamedTuple

from ..model.errors import Invalid
from ..model.runs import SOON, Attempt, Place, Reservation, Run, Schedule, Snapshot, State, conflict
from ..output.text import span
from ..settings.fields import Fields


class LaunchRequest(NamedTuple):
    """What a launch asks for. `owners` are those of the reservations that it has made.

    `digests` has that of its data, and those of earlier attempts whose data has proved the same.
    """

    fields: Fields
    launch: str
    digests: set[str]
    key: str | None
    owners: set[str]
    unfinished: str | None = None

    def asks_again_after(self, *ids: str) -> bool:
        named = (self.fields.run_again_after or "").lower().split()
        return self.fields.run_again or any(id.lower() in named for id in ids)

    def concerns(self, other: Attempt | Reservation) -> bool:
        return self.fields.if_running != "allow" or other.launch == self.launch


class Attach(NamedTuple):
    """Start nothing: follow this attempt, or report how it ended."""

    attempt: Attempt
    run: Run
    has_twin: bool = False


class Conflict(NamedTuple):
    """The launch id is in use with other data, or another overlap key."""

    attempt: Attempt
    run: Run


class GiveWay(NamedTuple):
    """Another run is live: wait, fail or skip."""

    run: Run


class Behind(NamedTuple):
    """Launches that came earlier are waiting: wait, fail or skip."""

    places: list[Place]


class AwaitReservation(NamedTuple):
    """Another launch is about to start the job."""

    reservation: Reservation


class AwaitConfirmation(NamedTuple):
    """A run seems not to be there, but may still show."""

    run: Run


class Forgotten(NamedTuple):
    """The caller knows of an attempt that the scheduler has lost, and that may be running."""

    schedule_id: str


class Start(NamedTuple):
    sequence: int
    number: int


Obstacle = GiveWay | Behind | AwaitReservation | AwaitConfirmation
Step = Attach | Conflict | Forgotten | Obstacle | Start


def next_step(snapshot: Snapshot, first: Snapshot, request: LaunchRequest) -> Step:
    """`first` is this launch's first snapshot, which may be `snapshot` itself."""
    exclusive = request.fields.if_running != "allow"
    sequence = snapshot.attempts[-1][0].sequence + 1 if snapshot.attempts else 1
    snapshot = snapshot.seen_by(request.launch, request.key)
    if earlier := _rerun(snapshot, first, request):
        return earlier
    if live := _in_the_way(snapshot, first, request):
        return GiveWay(live)
    if places := ahead(snapshot, arrival(first, request), request):
        return Behind(places)
    if rivals := _rival_reservations(snapshot, snapshot.now, request):
        return AwaitReservation(rivals[0])
    if doubtful := [run for run in snapshot.runs if run.state is State.UNCONFIRMED and exclusive]:
        return AwaitConfirmation(doubtful[0])
    own = snapshot.latest(request.launch)
    return Start(sequence=sequence, number=own[0].number + 1 if own else 1)


def arrival(first: Snapshot, request: LaunchRequest) -> int:
    """When the launch joined the queue. A re-run takes over the place of a try that was killed."""
    own = [
        each for each in first.places if each.launch == request.launch and each.until >= first.now
    ]
    return min([math.ceil(first.now), *(place.since for place in own)])


def ahead(snapshot: Snapshot, since: int, request: LaunchRequest) -> list[Place]:
    """The launches that must start before one that arrived at `since`, the earliest first."""
    policy = request.fields.if_running
    earlier = {
        place.launch: place
        for place in sorted(snapshot.places, key=lambda place: (place.since, place.launch))
        if place.launch != request.launch and place.until >= snapshot.now
        if conflict(request.key, place.key) and policy != "allow"
        if (place.since, place.launch) < (since, request.launch) or policy != "wait"
    }
    return list(earlier.values())


def check_ids(step: Step, snapshot: Snapshot, request: LaunchRequest) -> None:
    """Raise Invalid for a mistyped id, which would repeat a success or pass for a new one."""
    if isinstance(step, Attach) and step.run.state is State.SUCCEEDED:
        named = set((request.fields.run_again_after or "").lower().split())
        if named and not named & {id.lower() for id in _ids_of(snapshot.runs)}:
            raise Invalid(
                run_again_after="names no schedule of this job. This launch id has succeeded, as "
                f"schedule {step.run.schedule_id}: give that id only if the job must run again"
            )
    elif not snapshot.latest(request.launch):
        for attempt, _ in snapshot.attempts:
            if attempt.launch.casefold() == request.launch.casefold():
                raise Invalid(
                    launch_id=f"differs only in letter case from {attempt.launch}, which has "
                    "started the job before. Spell it alike for a re-run, or choose another"
                )


def _ids_of(runs: Iterable[Run]) -> list[str]:
    """Return each id by which a user may name one of these runs."""
    return [id for run in runs for id in (run.id, run.run_id) if id]


def is_about_own_run(step: Step, request: LaunchRequest) -> bool:
    """Whether an earlier attempt of this launch id has run, is running, or may be."""
    attempt = step.run.attempt if isinstance(step, Attach | AwaitConfirmation) else None
    return attempt is not None and attempt.launch == request.launch


def may_attach(step: Step, request: LaunchRequest) -> bool:
    """Whether the launch follows, or may yet follow, a start that another try of its id made."""
    is_own_claim = isinstance(step, AwaitReservation) and step.reservation.launch == request.launch
    return is_own_claim or is_about_own_run(step, request)


def nobody_moved(
    before: Snapshot, after: Snapshot, reservation: Reservation | None, request: LaunchRequest
) -> bool:
    """Whether, with our reservation made, the snapshot that we decided on still holds."""
    after = after.seen_by(request.launch, request.key)
    if request.fields.if_running == "allow":
        relevant = {run.id for attempt, run in after.attempts if request.concerns(attempt)}
    else:
        relevant = after.ids
    return relevant - {reservation and reservation.id} <= before.ids and not _rival_reservations(
        after, before.now, request
    )


def to_switch_off(snapshot: Snapshot, fields: Fields) -> list[Schedule]:
    return [each for each in snapshot.recurring if each.active and fields.deactivate_recurring]


def unless_stale(run: Run, now: float, stale_after: float) -> Run:
    """A run that has gone on for too long is taken for dead."""
    if run.state not in (State.RUNNING, State.UNREADABLE) or (run.age(now) or 0) <= stale_after:
        return run
    reason = f"Run {run.run_id} has been {run.status} / {run.detail} for over {span(stale_after)}"
    return replace(run, state=State.UNKNOWN, reason=f"{reason} and is taken for dead")


def without_the_dead(snapshot: Snapshot, request: LaunchRequest) -> Snapshot:
    """Runs that are stale, and other launches' runs that are as long overdue, block no more."""
    now, stale_after = snapshot.now, request.fields.stale_after

    def judged(run: Run) -> Run:
        own = run.attempt and run.attempt.launch == request.launch
        if run.state is State.PENDING and not own and in_the_way_for(run, now) > stale_after:
            return replace(run, state=State.UNKNOWN, reason="It is long overdue")
        return unless_stale(run, now, stale_after)

    return replace(snapshot, runs=tuple(map(judged, snapshot.runs)))


def in_the_way_for(run: Run, now: float) -> float:
    if run.state is State.PENDING and (due := run.attempt.time if run.attempt else run.due):
        return now - due
    return (run.age(now) or 0) if run.state.under_way else 0


def is_live(run: Run, now: float) -> bool:
    if run.state is State.PENDING:
        # A start of ours is always for now, whatever the scheduler's clocks make of that.
        due = run.attempt or (run.due or now) <= now + SOON
        return bool(due) and (run.expires is None or run.expires > now)
    return _is_unfinished(run)


def _is_unfinished(run: Run) -> bool:
    """A run whose status we do not know keeps the job busy only until it has ended."""
    return run.state.under_way and not (run.state is State.UNREADABLE and run.ended)


def _rerun(snapshot: Snapshot, first: Snapshot, request: LaunchRequest) -> Step | None:
    """What the launch id's latest attempt means for this launch. None: a new attempt."""
    lost = request.unfinished
    if (
        lost
        and all(run.id != lost for _, run in snapshot.attempts)
        and not request.asks_again_after(lost)
    ):
        return Forgotten(lost)
    if not (own := snapshot.latest(request.launch)):
        return None
    (attempt, run), runs = own, snapshot.runs_of(own[0])
    if doubtful := [each for each in runs if each.state is State.UNCONFIRMED]:
        return AwaitConfirmation(doubtful[0])
    # An attempt that began after our first snapshot is reported, not repeated.
    was_over = all(each.id in first.ids and not _is_unfinished(each) for each in runs)
    if was_over and request.asks_again_after(*_ids_of(runs)):
        return None
    if sum(each.state is not State.WITHDRAWN for each in runs) > 1:
        return Attach(attempt, run, has_twin=True)  # They have no result to build on.
    other_data = attempt.digest not in request.digests
    if run.state in (State.FAILED, State.WITHDRAWN):
        if other_data:  # Or a retry just after midnight would post into the next period.
            return Conflict(attempt, run)
        if was_over:
            return None
    other_work = other_data or not conflict(attempt.key, request.key)
    if other_work and (run.state.under_way or run.state is State.SUCCEEDED):
        return Conflict(attempt, run)
    return Attach(attempt, run)


def _in_the_way(snapshot: Snapshot, first: Snapshot, request: LaunchRequest) -> Run | None:
    policy = request.fields.if_running
    if policy == "allow":
        return None
    certain = [run for run in snapshot.runs if run.state is not State.UNCONFIRMED]
    live = [run for run in certain if is_live(run, snapshot.now)]
    if policy != "wait":
        # We lost a race. That the winner's run was short does not make it our turn.
        new = [run for run in certain if run.attempt and run.id not in first.ids]
        live += [run for run in new if run.state is not State.WITHDRAWN]
    return live[0] if live else None


def _rival_reservations(
    snapshot: Snapshot, now: float, request: LaunchRequest
) -> list[Reservation]:
    return [
        each
        for each in snapshot.reservations
        if each.owner not in request.owners and each.until >= now and request.concerns(each)
    ]
