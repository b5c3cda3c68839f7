"""The rules of a launch, which is one call to run a job. Begin reading at `flow.py`.

This package prints nothing, and knows the SAP systems only through the `Scheduler` interface.
"""
