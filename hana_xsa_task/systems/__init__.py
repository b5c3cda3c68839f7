"""This package has one client for each kind of SAP system.

They all implement the interface in `model.scheduler`.
"""

from importlib import import_module

from ..diagnostics import Log
from ..model.scheduler import Scheduler
from ..settings.fields import Caller, Connection
from ..timing.timer import Timer
from ..transport.connect import connect

CLIENTS = {
    "job-scheduler": (".job_scheduler.client", "JobScheduler"),
    "application-jobs": (".application_jobs.client", "ApplicationJobs"),
    "abap-jobs": (".abap_jobs.client", "AbapJobs"),
}
"""This gives the module and the class of the client for each value of the field `system`."""


def open_scheduler(fields: Connection, caller: Caller, timer: Timer, log: Log) -> Scheduler:
    """Return the client of the system that the fields name.

    It imports only that client, and makes no request.
    """
    module, name = CLIENTS[fields.system]
    make = getattr(import_module(module, __name__), name)
    scheduler: Scheduler = make(connect(fields, caller, timer, log), fields)
    return scheduler
