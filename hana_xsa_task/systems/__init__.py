"""One client for each kind of system, behind the interface in `model.scheduler`."""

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


def open_scheduler(fields: Connection, caller: Caller, timer: Timer, log: Log) -> Scheduler:
    """Imports only the client that is asked for, and sends nothing."""
    module, name = CLIENTS[fields.system]
    make = getattr(import_module(module, __name__), name)
    scheduler: Scheduler = make(connect(fields, caller, timer, log), fields)
    return scheduler
