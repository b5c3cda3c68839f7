"""One client for each kind of scheduler, behind the interface in `model`."""

from ..fields import Connection
from ..transport.client import Client
from .job_scheduler import JobScheduler
from .model import Scheduler


def scheduler_for(fields: Connection, client: Client) -> Scheduler:
    return JobScheduler(client)
