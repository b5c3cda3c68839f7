import os
import random
from contextlib import ExitStack

import pytest
from hypothesis import settings

from hana_xsa_task.clock import Clock
from hana_xsa_task.mock import FakeClock, MockScheduler, Quirks, Scenario

from .rig import ABAP, JOB, OTHER_QUIRKS, SYSTEMS, XSA, Rig

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")


@pytest.fixture(autouse=True)
def _isolated(monkeypatch):
    """No test sees the developer's scheduler, proxy or keyring."""
    for name in list(os.environ):
        if name.startswith("HANA_XSA_") or name.lower().endswith("_proxy") or name == "NO_COLOR":
            monkeypatch.delenv(name)
    for name in ("PYTHONUNBUFFERED", "PYTHONDONTWRITEBYTECODE"):  # An agent sets neither.
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setenv("PYTHON_KEYRING_BACKEND", "keyring.backends.fail.Keyring")
    random.seed(1)


@pytest.fixture
def xsa():
    """Makes rigs. Keywords describe the job; `real` chooses the real clock."""
    with ExitStack() as stack:

        def make(*, system=XSA, real=False, tls=None, quirks=None, scenario=None, **job):
            settings = {"quirks": quirks or Quirks()} | (scenario or {})
            quick = {"fire_delay": 0, "runs": [{"duration": 0.05}]} if real else {}
            jobs = [*settings.pop("jobs", []), {"name": JOB} | quick | job]
            clock = Clock() if real else FakeClock()
            mock = MockScheduler(Scenario(jobs=jobs, **settings), clock=clock, tls=tls)
            return Rig(stack.enter_context(mock), system)

        yield make


@pytest.fixture(params=[Quirks(), OTHER_QUIRKS], ids=["usual", "other"])
def quirks(request):
    return request.param


@pytest.fixture(params=SYSTEMS)
def system(request):
    return request.param


@pytest.fixture
def either(xsa, system, quirks):
    """Makes rigs of each system, with each undocumented behaviour either way."""
    return lambda **job: xsa(system=system, quirks=quirks, **job)


@pytest.fixture
def any_xsa(xsa, quirks):
    return lambda **job: xsa(quirks=quirks, **job)


@pytest.fixture
def abap(xsa, quirks):
    return lambda **job: xsa(system=ABAP, quirks=quirks, **job)
