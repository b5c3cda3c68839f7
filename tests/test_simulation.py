"""The promises hold under random faults, and the simulation can tell when they do not."""

import pytest

from hana_xsa_task.launch.claim import Claims
from hana_xsa_task.launch.start import Starter
from hana_xsa_task.transport.failures import Unavailable

from .rig import XSA
from .simulation import simulate


@pytest.mark.parametrize("first", range(0, 300, 50))
def test_no_second_execution_no_overlap_no_false_success_and_no_endless_launch(system, first):
    found = {seed: set(simulate(seed, system).violations()) for seed in range(first, first + 50)}
    assert {seed: broken for seed, broken in found.items() if broken} == {}


def finds(violation, system):
    return any(violation in simulate(seed, system).violations() for seed in range(300))


def test_without_the_claim_runs_overlap_and_double(monkeypatch):
    monkeypatch.setattr(Claims, "take", lambda *_: True)
    assert finds("overlap", XSA)
    assert finds("a second execution", XSA)


def test_without_the_look_for_the_marker_a_job_runs_twice(monkeypatch, system):
    def assume_it_failed(starter, attempt, failure):
        starter._context.journal.in_doubt = None
        raise Unavailable(failure.what)

    monkeypatch.setattr(Starter, "_recover", assume_it_failed)
    assert finds("a second execution", system)
