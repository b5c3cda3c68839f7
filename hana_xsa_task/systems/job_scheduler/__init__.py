"""This package drives the Job Scheduler of XS Advanced and BTP's Job Scheduling service.

The two have the same REST API. Begin with `client.py`.
"""
