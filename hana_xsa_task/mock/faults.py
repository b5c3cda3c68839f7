"""The scenario's faults, and the decision whether one of them hits a request."""

from dataclasses import dataclass

from .messages import Request
from .scenario import Action, Fault


@dataclass
class Script:
    """One fault of the scenario, with the count of the requests that it has seen."""

    fault: Fault
    seen: int = 0
    began: float | None = None

    def hits(self, action: Action, request: Request, now: float) -> bool:
        fault = self.fault
        is_meant = fault.about in request.target or fault.about.encode() in request.body
        if fault.on not in ("any", action) or not is_meant:
            return False
        self.seen += 1
        if self.seen <= fault.skip:
            return False
        if self.began is None:
            self.began = now
        if fault.lasts is not None:
            return now - self.began < fault.lasts
        return fault.times is None or self.seen <= fault.skip + fault.times
