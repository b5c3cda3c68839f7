"""What to do after a look. Pure functions: a dry run prints what a real run carries out."""

from typing import NamedTuple

from ..fields import Fields
from ..schedulers.model import Phase, Run, Schedule
from .look import Look
from .marker import Attempt, Claim
from .verdict import Standing, live_runs, standing

SOON = 60


class Wish(NamedTuple):
    """What a launch asks for. `owners` are those of the claims that it has written."""

    fields: Fields
    launch: str
    digest: str
    owners: set[str]

    def concerns(self, mark: Attempt | Claim) -> bool:
        return self.fields.if_running != "allow" or mark.launch == self.launch


class Attach(NamedTuple):
    """Start nothing: follow this attempt, or report how it ended."""

    attempt: Attempt
    schedule: Schedule


class Conflict(NamedTuple):
    """The launch id is in use with other data."""

    attempt: Attempt
    schedule: Schedule


class GiveWay(NamedTuple):
    """Another run is live: wait, fail or skip."""

    schedule: Schedule


class AwaitClaim(NamedTuple):
    """Another launch is about to start the job."""

    claim: Claim


class SwitchOff(NamedTuple):
    schedules: list[Schedule]


class Start(NamedTuple):
    sequence: int
    number: int


Step = Attach | Conflict | GiveWay | AwaitClaim | SwitchOff | Start


def next_step(look: Look, first: Look, wish: Wish) -> Step:
    """`first` is this launch's first look, which may be `look` itself."""
    if earlier := rerun(look, first, wish):
        return earlier
    if live := in_the_way(look, first, wish):
        return GiveWay(live)
    if claims := rival_claims(look, look.now, wish):
        return AwaitClaim(claims[0])
    if recurring := to_switch_off(look, wish.fields):
        return SwitchOff(recurring)
    own = look.latest(wish.launch)
    return Start(
        sequence=look.attempts[-1][0].sequence + 1 if look.attempts else 1,
        number=own[0].number + 1 if own else 1,
    )


def rerun(look: Look, first: Look, wish: Wish) -> Attach | Conflict | None:
    """What the launch id's latest attempt means for this launch. None: a new attempt."""
    if not (own := look.latest(wish.launch)):
        return None
    attempt, schedule = own
    fields = wish.fields
    stands = standing(schedule, look.now, fields.stale_after)
    # An attempt that ended after our first look is reported, not repeated.
    was_over = schedule.id in first.ids and not (
        stands is Standing.PENDING or occupying(schedule, look.now, fields.stale_after)
    )
    asked_again = fields.run_again or schedule.id in (fields.run_again_after or "").split()

    if was_over and (asked_again or stands in (Standing.FAILED, Standing.WITHDRAWN)):
        return None
    if attempt.digest != wish.digest and (stands.under_way or stands is Standing.SUCCEEDED):
        return Conflict(attempt, schedule)
    return Attach(attempt, schedule)


def in_the_way(look: Look, first: Look, wish: Wish) -> Schedule | None:
    fields = wish.fields
    if fields.if_running == "allow":
        return None
    live = [item for item in look.job.schedules if is_live(item, look.now, fields.stale_after)]
    if fields.if_running != "wait":
        # We lost a race. That the winner's run was short does not make it our turn.
        live += [s for mark, s in look.attempts if s.id not in first.ids and not mark.withdrawn]
    return live[0] if live else None


def is_live(schedule: Schedule, now: float, stale_after: float) -> bool:
    about_to_fire = (
        not schedule.recurrence
        and not schedule.begun
        and _may_fire(schedule, now)
        and (schedule.due or now) <= now + SOON
    )
    return about_to_fire or bool(occupying(schedule, now, stale_after))


def occupying(schedule: Schedule, now: float, stale_after: float) -> list[Run]:
    """The runs that keep the job busy. One whose status we do not know does, until it has ended."""
    runs = live_runs(schedule, now, stale_after)
    return [run for run in runs if run.phase is Phase.RUNNING or not run.ended]


def rival_claims(look: Look, now: float, wish: Wish) -> list[Claim]:
    return [
        claim
        for claim, _ in look.claims
        if claim.owner not in wish.owners and claim.until >= now and wish.concerns(claim)
    ]


def may_start(look: Look, after_claim: Look, wish: Wish) -> bool:
    """Whether, with our claim written, nobody has moved since the look that we decided on."""
    if wish.fields.if_running == "allow":
        relevant = {schedule.id for mark, schedule in after_claim.attempts if wish.concerns(mark)}
    else:
        relevant = after_claim.ids - {schedule.id for _, schedule in after_claim.claims}
    return relevant <= look.ids and not rival_claims(after_claim, look.now, wish)


def to_switch_off(look: Look, fields: Fields) -> list[Schedule]:
    recurring = [item for item in look.job.schedules if item.recurrence and item.active]
    return recurring if fields.deactivate_recurring else []


def will_fire_again(schedule: Schedule, now: float) -> bool:
    """A cron date in the past, as people set it to retire a schedule, has no next firing."""
    queued = any(run.phase is Phase.PENDING for run in schedule.runs or ())
    ahead = queued if schedule.due is None else schedule.due > now - SOON
    return bool(schedule.recurrence) and _may_fire(schedule, now) and ahead


def _may_fire(schedule: Schedule, now: float) -> bool:
    return schedule.active and (schedule.expires is None or schedule.expires > now)
