"""Run an SAP HANA XSA job, follow it, and learn truly how it ended.

result = run(Fields(job_name="ledger.xsjob", service_key="key.json"))
"""

from importlib import import_module
from typing import TYPE_CHECKING

__version__ = "2.0.0"
__all__ = ["Event", "Fields", "Launch", "LogLine", "Outcome", "Result", "run"]

if TYPE_CHECKING:
    from .api import Event, Fields, Launch, LogLine, Outcome, Result, run
else:
    # Loaded on first use, so that the command catches signals before the slow imports begin.
    def __getattr__(name: str) -> object:
        if name not in __all__:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return getattr(import_module(".api", __name__), name)
