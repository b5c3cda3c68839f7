"""A mock of SAP's schedulers, to test against and to rehearse workflows with.

with MockScheduler(Scenario(jobs=[{"name": "ledger.xsjob"}])) as mock:
    run(Fields(job_name="ledger.xsjob", **mock.credentials()))
    assert len(mock.executions) == 1
"""

from .fake_clock import FakeClock
from .scenario import Fault, Quirks, Scenario
from .scheduler import MockScheduler
from .world import Execution

__all__ = ["Execution", "FakeClock", "Fault", "MockScheduler", "Quirks", "Scenario"]
