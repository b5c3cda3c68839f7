"""Several launches of the real code against the mock's state, on one fake clock, with faults.

    python -m tests.simulation 10000

Each launch has a thread, but only one runs at a time, so a seed always plays out alike.
"""

import heapq
import itertools
import random
import sys
import threading
from collections import Counter
from typing import Literal, get_args, get_origin
from unittest.mock import patch

from hana_xsa_task import Fields, Launch
from hana_xsa_task.clock import Clock
from hana_xsa_task.mock import FakeClock, Quirks, Scenario
from hana_xsa_task.mock.messages import Request
from hana_xsa_task.mock.service import Service
from hana_xsa_task.transport.failures import Unavailable
from hana_xsa_task.transport.wire import Reply, Wire

from .rig import ABAP, CRON, JOB, XSA

REQUEST_TIMEOUT = 10
END_OF_TIME = 6 * 3600
FAILURES = ("ERROR", "C")
FAULTS = ["unreachable", "lost request", "lost reply", "late", "429", "500", "slow", "kill"]


class Killed(BaseException):
    """Nothing that the launch does from now on reaches the scheduler."""


class Agent(Clock):
    """One process: its clock, its cookie, and what came of it."""

    def __init__(self, world, fields):
        super().__init__()
        self.world, self.fields = world, fields
        self.result, self.dead, self.cookie, self.starts = None, False, "", set()
        self._turn = threading.Semaphore(0)
        self._nap = None

    def now(self):
        return self.world.time.now()

    def wall(self):
        return self.world.time.wall()

    def idle(self, seconds):
        nap = self._nap = object()
        self.world.after(max(seconds, 1e-6), lambda: self._nap is nap and self.resume())
        self.world.turn.release()
        self._turn.acquire()

    def resume(self):
        self._nap = None
        self._turn.release()
        self.world.turn.acquire()

    def signal(self):
        if self._nap:
            self.cancel(15)
            self.resume()

    def live(self, then):
        def main():
            self._turn.acquire()
            try:
                result = Launch(self.fields, clock=self).run()
                self.result = None if self.dead else result
            except Killed:
                pass
            finally:
                self.world.running.remove(self)
                then(self)
                self.world.turn.release()

        self.world.running.add(self)
        threading.Thread(target=main, daemon=True).start()
        self.resume()


class World:
    def __init__(self, seed, system):
        random.seed(seed)  # The product's jitter.
        self.dice = dice = random.Random(seed)
        self.system, self.time = system, FakeClock()
        self.turn = threading.Semaphore(0)
        self.agents, self.running = [], set()
        self._agenda, self._order = [], itertools.count()
        self.allow = dice.random() < 0.15
        self.trouble = dice.choice([0, 0.03, 0.1, 0.25])
        results = ["SUCCESS"] * 5 + ["ERROR"] * 3 + ["UNKNOWN"]
        job = {
            "name": JOB,
            "fire_delay": dice.choice([0, 0.2, 3, 25]),
            "runs": [
                {"duration": dice.choice([0.05, 2, 40]), "result": dice.choice(results)}
                for _ in range(12)
            ],
            "schedules": [CRON | {"ran": [{"ago": 5, "duration": dice.choice([1, 1, 30])}]}],
        }
        quirks = {
            name: dice.choice(
                get_args(info.annotation)
                if get_origin(info.annotation) is Literal
                else (True, False)
            )
            for name, info in Quirks.model_fields.items()
        }
        self.scenario = Scenario(jobs=[job], quirks=quirks, clock_skew=dice.uniform(-7200, 7200))
        self.service = Service(self.scenario, self.time)

    def after(self, seconds, action):
        heapq.heappush(self._agenda, (self.time.now() + seconds, next(self._order), action))

    def play(self):
        dice = self.dice
        if self.system == XSA:
            for _ in range(dice.randint(2, 5)):
                ids = [dice.choice("abc")]
                self.after(dice.choice([0, 0, 0.05, 20]), lambda ids=ids: self.launch(ids, 3))
        else:  # This API cannot hold a claim, so its launches come one after another.
            self.after(0, lambda: self.launch(["a", "b", "a"], 3))
        while self._agenda and self._agenda[0][0] < END_OF_TIME:
            moment, _, action = heapq.heappop(self._agenda)
            if moment > self.time.now():
                self.time.idle(moment - self.time.now())
            action()
        self.time.idle(3600)  # Whatever is still going to fire does.

    def launch(self, ids, retries):
        dice = self.dice
        extra = {"deactivate_recurring": dice.random() < 0.3}
        fields = Fields(
            job_name=JOB,
            system=self.system,
            base_url="https://scheduler.invalid",
            user=self.scenario.user,
            password=self.scenario.password,
            launch_id=ids[0],
            run_again=dice.random() < 0.05,
            if_running="allow" if self.allow else dice.choice(["wait"] * 4 + ["fail", "skip"]),
            request_timeout=REQUEST_TIMEOUT,
            min_poll_interval=2,
            outage_timeout=dice.choice([5, 120]),
            queue_timeout=1200,
            start_timeout=dice.choice([20, 600, 600]),
            timeout=dice.choice([None] * 5 + [15]),
            **extra if self.system == XSA else {"job_user": self.scenario.job_user},
        )
        agent = Agent(self, fields)
        self.agents.append(agent)
        if dice.random() < 0.15:
            self.after(dice.expovariate(1 / 8), agent.signal)

        def retry(agent):
            # Without a claim, only time protects a start that is still on its way.
            pause = dice.choice([0, 1, 30]) + (3 * REQUEST_TIMEOUT if self.system == ABAP else 0)
            green = agent.result and agent.result.exit_code == 0
            if retries and (not green or dice.random() < 0.2):
                self.after(pause, lambda: self.launch(ids, retries - 1))
            elif ids[1:]:
                self.after(pause, lambda: self.launch(ids[1:], 3))

        agent.live(retry)

    def send(self, agent, method, path, headers, body):
        if agent.dead:
            raise Killed
        agent.check()
        dice = self.dice
        headers = {name.lower(): value for name, value in headers.items()}
        request = Request(method, path, headers | {"cookie": agent.cookie}, body or b"")
        risk = self.trouble * (2 if method == "POST" else 1)
        fault = dice.choice(FAULTS) if dice.random() < risk else None
        there, back = (dice.uniform(0.01, 4.9 if fault == "slow" else 0.1) for _ in range(2))
        replies = []

        def arrive():
            with self.service.world() as state:
                before = set(state.jobs[JOB].schedules)
                replies.append(self.service.answer(request))
                agent.starts |= state.jobs[JOB].schedules.keys() - before

        if fault == "late":
            self.after(dice.uniform(0.3, 2 * REQUEST_TIMEOUT), arrive)
        elif fault in (None, "slow", "lost reply") or (fault == "kill" and dice.random() < 0.7):
            self.after(there, arrive)
        if fault == "kill":
            agent.dead = True
            raise Killed
        lost = fault in ("lost request", "lost reply")
        agent.sleep(dice.choice([REQUEST_TIMEOUT, 0.2]) if lost else there + back)
        if lost or fault == "unreachable":
            raise Unavailable("No reply.", unclear=lost)
        if fault in ("429", "500", "late"):
            status = {"429": 429, "500": 500, "late": dice.choice([503, 504])}[fault]
            return Reply(status, {"retry-after": "3"} if status == 429 else {}, b"")
        headers = {name.lower(): value for name, value in replies[0].headers.items()}
        agent.cookie = headers.get("set-cookie", agent.cookie)
        return Reply(replies[0].status, headers, replies[0].body)

    def violations(self):
        with self.service.world() as state:
            executions, (cron, *others) = state.executions, state.jobs[JOB].schedules.values()
        starts = [schedule for schedule in others if " claim " not in schedule.description]
        starter = {id: agent for agent in self.agents for id in agent.starts}
        if self.running:
            yield "a launch never ended"
        everything = [*cron.runs, *executions]
        if not self.allow and any(a.ended > b.started for a, b in itertools.pairwise(everything)):
            yield "overlap"
        for launch in "abc":
            attempts = [item for item in starts if starter[item.id].fields.launch_id == launch]
            for before, after in itertools.pairwise(attempts):
                # No run: it was withdrawn, and in time, since the world has run on for an hour.
                over = all(run.ended <= after.created for run in before.runs)
                failed = all(run.result in FAILURES for run in before.runs)
                if not (over and (failed or starter[after.id].fields.run_again)):
                    yield "a second execution"
        for agent in self.agents:
            caused = [run for run in executions if run.schedule_id in agent.starts]
            if len(caused) > 1:
                yield "a second execution"
            if agent.result:
                yield from self._lies(agent, caused, executions, starter)

    def _lies(self, agent, caused, executions, starter):
        result = agent.result
        plain = (result.schedule_id or "").replace("-", "").lower()[:32]
        reported = [
            run.result
            for run in executions
            if run.schedule_id.replace("-", "") == plain
            and starter[run.schedule_id].fields.launch_id == agent.fields.launch_id
        ]
        if result.exit_code == 0 and result.outcome != "skipped" and reported != ["SUCCESS"]:
            yield "a false success"
        if result.outcome == "failed" and not (reported and reported[0] in FAILURES):
            yield "a false failure"
        denials = ("Nothing was started", "Nothing was run", "did not run")
        if caused and any(words in result.status_description for words in denials):
            yield "a start was denied"
        if "unexpected" in result.status_description:
            yield result.status_description


def simulate(seed, system):
    world = World(seed, system)
    with (
        patch.object(Wire, "send", lambda wire, *request: world.send(wire.clock, *request)),
        patch("hana_xsa_task.transport.wire.get_environ_proxies", lambda url: {}),
    ):
        world.play()
    return world


if __name__ == "__main__":
    broken = 0
    for system in sys.argv[2:] or (XSA, ABAP):
        outcomes = Counter()
        for seed in range(int(sys.argv[1])):
            world = simulate(seed, system)
            outcomes.update(str(a.result.outcome) if a.result else "killed" for a in world.agents)
            if found := set(world.violations()):
                broken += 1
                print(system, "seed", seed, found)
        print(system, outcomes.total(), "launches:", dict(outcomes.most_common()))
    print(broken, "seeds broke a promise")
    sys.exit(bool(broken))
