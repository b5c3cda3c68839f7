"""The mock without its socket: a request goes in, and a response comes out."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from email.utils import formatdate

from ..timing.clock import Clock
from . import job_scheduler
from .application_jobs import ApplicationJobsApi
from .gate import Gate
from .messages import Rejection, Request, Response, Route
from .scenario import Scenario
from .world import World

_NO_ROUTE = b"<html><body><h1>Not Found</h1>No application has this route.</body></html>"


class Service:
    def __init__(self, scenario: Scenario, clock: Clock) -> None:
        self._clock = clock
        self._skew = scenario.clock_skew
        self._date_lag = scenario.date_lag
        self._lock = threading.RLock()
        self._world = World(scenario, clock.wall() + self._skew)
        self.gate = Gate(scenario, self._world)
        self._job_scheduler = job_scheduler.JobSchedulerApi(self._world)
        self._application_jobs = ApplicationJobsApi(self._world, self.gate, scenario.job_user)

    @contextmanager
    def world(self) -> Iterator[World]:
        """The world as it is now, which nobody else touches meanwhile."""
        with self._lock:
            self._world.advance(self._clock.wall() + self._skew)
            yield self._world

    def route(self, request: Request) -> Route:
        if (request.method, request.path) == ("POST", "/oauth/token"):
            return "token", lambda: self.gate.issue_token(request)
        route = self._job_scheduler.route(request) or self._application_jobs.route(request)
        if not route:
            return "other", lambda: Response(404, _NO_ROUTE, {"Content-Type": "text/html"})
        action, handle = route
        if not self.gate.admits(request):
            return action, lambda: job_scheduler.error(401, "Unauthorized")
        return action, handle

    def answer(self, request: Request) -> Response:
        with self.world() as world:
            response = self._carry_out(request)
            response.headers["Date"] = formatdate(world.now - self._date_lag, usegmt=True)
            return response

    def answer_later(self, request: Request, seconds: float) -> None:
        """Carry the request out after a while, with nobody to hear the answer."""
        with self.world() as world:
            world.at(world.now + seconds, lambda: self._carry_out(request))

    def _carry_out(self, request: Request) -> Response:
        try:
            return self.route(request)[1]()
        except Rejection as rejection:
            return rejection.response
