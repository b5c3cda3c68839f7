"""One execution of a Controller task, from its form to its result. Both templates come here."""

from collections.abc import Callable

from .. import diagnostics
from ..api import Launch
from ..caller import Caller
from ..clock import Clock, Interrupted
from ..fields import Fields
from ..outcome import Event, Invalid, Result, refusal
from ..report import Report
from .form import LABELS


def execute(
    read: Callable[[], Fields], clock: Clock, on_event: Callable[[Event], None] | None = None
) -> Result:
    report = Report()

    def tell(event: Event) -> None:
        report.event(event)
        if on_event:
            on_event(event)

    try:
        fields = read()
    except (Invalid, Interrupted) as error:
        result = refusal(error, LABELS)
    else:
        if not fields.launch_id:
            report.line("The Launch ID is empty, so a re-run will start a new run.")
        with diagnostics.shown(fields.log_level, report.diagnostic):
            result = Launch(fields, on_event=tell, clock=clock, caller=Caller(labels=LABELS)).run()
    report.result(result)
    return result
