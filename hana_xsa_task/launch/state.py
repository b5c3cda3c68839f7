"""Did the job run? One value answers that, and only `Tracker` assigns it."""

from typing import NamedTuple

from ..model.runs import Attempt, Run, State
from ..model.scheduler import Traits


class Unchecked:
    """This launch has started nothing, and has not yet seen its launch id's earlier attempts."""


class Searching:
    """`watch` has not found its run yet."""


class Unread:
    """An earlier attempt of the launch id is listed, but how it stands is not known yet."""


class NothingStarted:
    """No run of the launch id is under way."""


class Queued(NamedTuple):
    """As NothingStarted, and waiting for `obstacle`."""

    obstacle: str


class InDoubt(NamedTuple):
    """The start was sent, or is being sent, and may or may not have worked."""

    attempt: Attempt


class Tracking(NamedTuple):
    """The run that the verdict is about, as last seen. `ours`: this very launch started it."""

    run: Run
    ours: bool
    twins: tuple[Run, ...] = ()
    """Other runs with the same marker."""


LaunchState = Unchecked | Searching | Unread | NothingStarted | Queued | InDoubt | Tracking


class Tracker:
    def __init__(self, *, watching: bool = False) -> None:
        self.watching = watching
        self.marked = True
        """Whether the scheduler stores the marker by which a re-run finds the run."""
        self.state: LaunchState = Searching() if watching else Unchecked()

    @property
    def run(self) -> Run | None:
        return self.state.run if isinstance(self.state, Tracking) else None

    @property
    def twins(self) -> list[Run]:
        known = self.state.twins if isinstance(self.state, Tracking) else ()
        return [twin for twin in known if twin.state is not State.WITHDRAWN]

    @property
    def started_job(self) -> bool | None:
        match self.state:
            case InDoubt():
                return None
            case Tracking(run, ours):
                return ours and (run.state is not State.WITHDRAWN or bool(self.twins))
        return False

    def may_withdraw(self, traits: Traits) -> bool:
        """Where a withdrawal can abort a run that is just beginning, only its owner risks that."""
        ours = isinstance(self.state, Tracking) and self.state.ours
        return ours or not (self.watching or traits.withdrawal_can_abort)

    def listed(self, *, has_attempt: bool) -> None:
        if isinstance(self.state, Unchecked):
            self.state = Unread() if has_attempt else NothingStarted()

    def nothing_started(self) -> None:
        self.state = NothingStarted()

    def queued(self, obstacle: str) -> None:
        if not isinstance(self.state, Unread):
            self.state = Queued(obstacle)

    def sending(self, attempt: Attempt) -> None:
        self.state = InDoubt(attempt)

    def track(self, run: Run) -> None:
        """Take the first run as the one that the verdict is about, and any other as its twin."""
        if not isinstance(state := self.state, Tracking):
            self.state = Tracking(run, ours=isinstance(state, InDoubt))
        elif run.schedule_id == state.run.schedule_id:
            self.state = state._replace(run=run)
        else:
            twins = {twin.id: twin for twin in (*state.twins, run)}
            self.state = state._replace(twins=tuple(twins.values()))

    def resume(self, run: Run, *, ours: bool) -> None:
        self.state = Tracking(run, ours)

    def unmarked(self) -> None:
        self.marked = False
