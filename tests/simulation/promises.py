"""What must hold after any night, judged by what the mock really ran."""

import itertools
import json
import math

from ..rig import JOB, XSA
from .network import LATEST_ARRIVAL, REQUEST_TIMEOUT
from .world import LAUNCH_IDS

FAILURES = ("ERROR", "C")
# The oldest that a look may be, the time to claim, and the time that a start may travel.
BLIND_SPOT = 60 + 2 * REQUEST_TIMEOUT + LATEST_ARRIVAL
DENIALS = ("Nothing was started", "Nothing was run", "did not run")


def violations(world):
    night = Night(world)
    if any(agent.ended == math.inf for agent in world.agents):
        yield "a launch never ended"
    yield from night.overlaps()
    yield from night.doubles()
    yield from night.wrong_data()
    yield from night.stalls()
    for agent in world.agents:
        if agent.result:
            yield from night.lies(agent)


class Night:
    def __init__(self, world):
        self.world, quirks = world, world.scenario.quirks
        self.lag = max(quirks.listing_lag, quirks.log_lag)
        with world.service.world() as state:
            self.schedules = list(state.jobs[JOB].schedules.values())
        self.starter = {id: agent for agent in world.agents for id in agent.starts}
        self.starts = [s for s in self.schedules if s.id in self.starter and "run" in kind(s)]

    def could_know(self, start, other, moment):
        """Whether whoever made `start` had to know of what `other` did at that moment.

        A claim makes sure of it between launches. Without one, only what could be seen counts.
        """
        agent = self.starter[start.id]
        if other.id in self.starter and self.world.system == XSA:
            return True
        return moment + self.lag < max(agent.began, start.created - BLIND_SPOT)

    def overlaps(self):
        if self.world.allow:
            return
        for start, other in itertools.product(self.starts, self.schedules):
            for ours, theirs in itertools.product(start.runs, other.runs):
                during = ours is not theirs and theirs.started <= ours.started < theirs.ended
                if during and self.could_know(start, other, theirs.started):
                    yield "overlap" if other.id in self.starter else "overlap with another tool"

    def doubles(self):
        for launch_id in LAUNCH_IDS:
            for before, after in itertools.combinations(self.attempts(launch_id), 2):
                # No run: it was withdrawn, and in time, since the world has run on for hours.
                over = all(run.ended <= after.created for run in before.runs)
                failed = all(run.result in FAILURES for run in before.runs)
                asked = any(
                    self.starter[each.id].fields.run_again
                    for each in self.attempts(launch_id)
                    if before.created < each.created <= after.created
                )
                if not (over and (failed or asked)) and self.must_not_follow(before, after):
                    yield "a second execution"
        if any(len(self.caused(agent)) > 1 for agent in self.world.agents):
            yield "a second execution"

    def must_not_follow(self, before, after):
        rivals = [each for each in self.attempts(launch_of(before)) if each is not before]
        # Of two starts that could not know of each other, either may count as the latest.
        if any(number(each) == number(before) for each in rivals if each is not after):
            return False
        return self.could_know(after, before, before.created)

    def wrong_data(self):
        for start in self.starts:
            if parameters(start.data) != {"company": "1000", "day": self.starter[start.id].day}:
                yield "wrong data"

    def stalls(self):
        results = [(a.result.outcome, a.result.attempt) for a in self.world.calm["new"] if a.result]
        if results != [("failed", 1), ("succeeded", 2)]:
            yield "no progress"
        for launch_id in LAUNCH_IDS:
            [agent] = self.world.calm[launch_id]
            earlier = [each for each in self.attempts(launch_id) if each.created < agent.began]
            distinct = len({number(each) for each in earlier}) == len(earlier)
            failed = all(run.result in FAILURES for each in earlier for run in each.runs)
            recorded = all(each.runs or "withdrawn" in each.description for each in earlier)
            if distinct and failed and recorded and not (agent.result and self.caused(agent)):
                yield "no progress"

    def lies(self, agent):
        result = agent.result
        plain = (result.schedule_id or "").replace("-", "").lower()[:32]
        reported = [
            run
            for start in self.attempts(agent.fields.launch_id)
            for run in start.runs
            if start.id.replace("-", "") == plain
        ]
        results = [run.result for run in reported]
        if result.exit_code == 0 and result.outcome != "skipped":
            if results != ["SUCCESS"] or reported[0].ended > agent.ended:
                yield "a false success"
            elif parameters(reported[0].data)["day"] != agent.day:
                yield "a success with other data"
        if result.outcome == "failed" and not (results and results[0] in FAILURES):
            yield "a false failure"
        if self.caused(agent) and any(words in result.status_description for words in DENIALS):
            yield "a start was denied"
        ours = any(run in self.caused(agent) for run in reported)
        if result.outcome in ("succeeded", "failed") and result.started_job != ours:
            yield "a wrong started_job"
        if "unexpected" in result.status_description:
            yield result.status_description

    def attempts(self, launch_id):
        return [start for start in self.starts if launch_of(start) == launch_id]

    def caused(self, agent):
        return [run for start in self.starts if start.id in agent.starts for run in start.runs]


def kind(schedule):
    return schedule.description.split()[1].replace("withdrawn", "run")


def launch_of(schedule):
    return schedule.description.split(" id=")[1].split()[0]


def number(schedule):
    return schedule.description.split(" try=")[1].split()[0]


def parameters(text):
    data = json.loads(text or "{}")
    return {each["NAME"]: each["T_VALUE"][0]["LOW"] for each in data.get("VALUES", [])} or data
