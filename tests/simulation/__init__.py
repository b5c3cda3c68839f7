"""Several launches of the real code against the mock's state, on one fake clock, with faults.

    python -m tests.simulation 10000 [SYSTEM...]

`world` plays a night, `network` carries and spoils its requests, and `promises` judges it.
"""

import os
import random
import tempfile
import threading
from unittest.mock import patch

import pyrfc

from hana_xsa_task.timing.timer import Timer
from hana_xsa_task.transport.wire import Wire

from ..rig import RFC, SM37
from . import events, promises
from .network import RfcLine
from .world import World

EVENTS, EVENTS_OVER_RFC = "events", "events over rfc"
"""In place of a system, these choose nights of `raise-event`."""
_EVENT_ROUTES = {EVENTS: SM37, EVENTS_OVER_RFC: RFC}


def simulate(seed, system):
    this_thread = threading.local()

    def call_on_this_thread(timer, work, timeout):
        """Only one thread may run at a time, so a blocking call gets none of its own."""
        this_thread.timer = timer
        timer.check()
        with timer.at_most(timeout):
            return work()

    pyrfc.descriptions.clear()
    with (
        tempfile.TemporaryDirectory() as homes,
        patch.dict(os.environ),
        patch.object(os, "urandom", _random_bytes(seed)),
        patch.object(Wire, "send", lambda wire, *request: world.network.send(wire.timer, *request)),
        patch("hana_xsa_task.transport.wire.get_environ_proxies", lambda url: {}),
        patch.object(Timer, "call", call_on_this_thread if "rfc" in system else Timer.call),
        patch.object(pyrfc, "Line", lambda _: RfcLine(world, this_thread.timer)),
    ):
        if system in _EVENT_ROUTES:
            world = events.EventWorld(seed, _EVENT_ROUTES[system], homes)
        else:
            world = World(seed, system, homes)
        world.play()
    return world


def _random_bytes(seed):
    """Return a seeded `os.urandom`. In some nights, jobs often get the same random name."""
    dice = random.Random(f"bytes {seed}")
    chance = dice.choice([0, 0, 0.7])
    return lambda size: bytes(2) if size == 2 and dice.random() < chance else dice.randbytes(size)


def violations(world):
    return (events if isinstance(world, events.EventWorld) else promises).violations(world)
