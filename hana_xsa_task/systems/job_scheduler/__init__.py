"""The Job Scheduler of XS Advanced, and the Job Scheduling service of BTP: one REST API."""
