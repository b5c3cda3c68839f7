"""One client for each kind of scheduler, behind the interface in `model`."""

from ..fields import Connection
from ..transport.client import Client
from .model import Scheduler


def scheduler_for(fields: Connection, client: Client) -> Scheduler:
    """Imports only the client that is asked for."""
    if fields.system == "application-jobs":
        from .application_jobs import ApplicationJobs

        return ApplicationJobs(client, fields)
    from .job_scheduler import JobScheduler

    return JobScheduler(client)
