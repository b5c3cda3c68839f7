"""The promises hold under random faults. `python -m tests.sabotage` shows that this can fail."""

import pytest

from .rig import ROOT
from .sabotage import FAULTS
from .simulation import simulate, violations


@pytest.mark.parametrize("first", range(0, 100, 25))
def test_every_promise_holds(system, first):
    for seed in range(first, first + 25):
        assert set(violations(simulate(seed, system))) == set(), f"seed {seed}"


@pytest.mark.parametrize("name", FAULTS)
def test_each_deliberate_fault_still_fits_the_code(name):
    fault = FAULTS[name]
    assert (ROOT / "hana_xsa_task" / fault.file).read_text("utf-8").count(fault.old) == 1
