"""Several launches of the real code against the mock's state, on one fake clock, with faults.

    python -m tests.simulation 10000 [SYSTEM...]

`world` plays a night, `network` carries and spoils its requests, and `promises` judges it.
"""

import os
import tempfile
from unittest.mock import patch

from hana_xsa_task.transport.wire import Wire

from .promises import violations
from .world import World

__all__ = ["simulate", "violations"]


def simulate(seed, system):
    with (
        tempfile.TemporaryDirectory() as homes,
        patch.dict(os.environ),
        patch.object(Wire, "send", lambda wire, *request: world.network.send(wire.timer, *request)),
        patch("hana_xsa_task.transport.wire.get_environ_proxies", lambda url: {}),
    ):
        world = World(seed, system, homes)
        world.play()
    return world
