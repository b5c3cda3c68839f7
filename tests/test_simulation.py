"""The promises hold under random faults. `python -m tests.sabotage` shows that this can fail."""

import pytest

from .rig import ROOT
from .sabotage import FAULTS
from .simulation import simulate, violations

# A run of another tool whose schedule turns inactive at once is not seen, and neither is a twin.
NOT_YET = {"overlap with another tool", "a wrong started_job"}


def broken(system, seeds, **options):
    found = {seed: set(violations(simulate(seed, system, **options))) for seed in seeds}
    return {seed: promises for seed, promises in found.items() if promises}


@pytest.mark.parametrize("first", range(0, 150, 25))
def test_every_promise_holds(system, first):
    for seed in range(first, first + 25):
        assert set(violations(simulate(seed, system, lagging=False))) <= NOT_YET, f"seed {seed}"


@pytest.mark.xfail(strict=True, reason="a lagging server, a twin or another tool can mislead it")
def test_the_promises_hold_on_a_lagging_server(system):
    assert broken(system, range(12)) == {}


@pytest.mark.parametrize("name", FAULTS)
def test_each_deliberate_fault_still_fits_the_code(name):
    fault = FAULTS[name]
    assert (ROOT / "hana_xsa_task" / fault.file).read_text("utf-8").count(fault.old) == 1
