"""This package makes HTTP requests, with credentials, time limits and retries.

It knows nothing of jobs. `connect.py` builds a `Client`, which sends through a `Wire`.
"""
