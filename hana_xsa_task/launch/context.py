"""What every part of a launch works with."""

from typing import NamedTuple

from ..clock import Clock
from ..fields import Fields
from ..schedulers.model import Schedule, Scheduler
from .journal import Journal
from .verdict import Standing, standing


class Context(NamedTuple):
    """`watching`: the launch only follows somebody else's run, and never writes."""

    fields: Fields
    scheduler: Scheduler
    clock: Clock
    journal: Journal
    watching: bool = False

    def server_time(self) -> float:
        return self.scheduler.client.server_time()

    def standing(self, schedule: Schedule | None) -> Standing:
        return standing(schedule, self.server_time(), self.fields.stale_after)
