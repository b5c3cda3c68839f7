"""The rules of a launch, which is one call to run a job. Begin reading at `flow.py`.

Launches with the same launch id are *tries* of the same work, and each after the first is a
*re-run*. A try that sends a start makes an *attempt*, which SAP stores with the run.

A launch stops with an `Ending`, which says why it stopped. From that and the launch's state,
`outcome.py` makes a `Verdict`: the `Outcome` and the last line. The `Result` adds the facts and
the log to it.

This package prints nothing, and knows the SAP systems only through the `Scheduler` interface.
"""
