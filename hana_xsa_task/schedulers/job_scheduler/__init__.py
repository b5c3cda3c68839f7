"""The Job Scheduler of XS Advanced, and the Job Scheduling service of BTP: one REST API."""

from .client import JobScheduler

__all__ = ["JobScheduler"]
