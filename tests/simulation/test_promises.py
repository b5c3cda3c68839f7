"""The promises hold under random faults. `python -m tests.sabotage` shows that this can fail."""

import os

import pytest

from ..rig import ABAP, RFC, ROOT, SM37, XSA
from ..sabotage import FAULTS
from . import EVENTS, EVENTS_OVER_RFC, simulate, violations


@pytest.mark.slow
@pytest.mark.parametrize("first", range(0, int(os.environ.get("SEEDS", 25)), 25))
def test_every_promise_holds(system, first):
    for seed in range(first, first + 25):
        assert set(violations(simulate(seed, system))) == set(), f"seed {seed}"


@pytest.mark.slow
@pytest.mark.parametrize("route", [EVENTS, EVENTS_OVER_RFC])
def test_no_event_is_raised_twice(route):
    for seed in range(int(os.environ.get("SEEDS", 25))):
        assert set(violations(simulate(seed, route))) == set(), f"seed {seed}"


@pytest.mark.parametrize("name", FAULTS)
def test_each_deliberate_fault_still_fits_the_code(name):
    fault = FAULTS[name]
    assert (ROOT / "hana_xsa_task" / fault.file).read_text("utf-8").count(fault.old) == 1
    sources = [path.read_text("utf-8") for path in ROOT.glob("tests/**/test_*.py")]
    assert [sum(test in source for source in sources) for test in fault.tests] == [1] * len(
        fault.tests
    )


RARE = {
    XSA: [1404, 2336, 6563, 7226],
    ABAP: [812, 2670, 4010, 4502, 7492, 8235],
    SM37: [96, 230, 3292, 4239, 4681, 7486],
    RFC: [235],
    EVENTS: [53, 148, 183],
}


@pytest.mark.slow
@pytest.mark.parametrize(("system", "seed"), [(each, n) for each in RARE for n in RARE[each]])
def test_nights_with_a_rare_coincidence_keep_the_promises(system, seed):
    """Such as a 404 at the last listing, or a withdrawn job that restarts as another claims."""
    assert set(violations(simulate(seed, system))) == set()
