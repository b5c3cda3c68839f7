"""One execution of a Controller task, from its form to its result. Both templates come here."""

from collections.abc import Callable

from ..api import Launch
from ..execute import execute, refused_launch
from ..model.result import Event, Result
from ..output.report import Report
from ..settings.caller import Caller
from ..settings.fields import Fields
from ..timing.timer import Cancel
from .form import LABELS


def run(
    read: Callable[[], Fields],
    cancel: Cancel,
    on_event: Callable[[Event], None] | None = None,
    unfinished: str | None = None,
) -> Result:
    report, caller = Report(), Caller(labels=LABELS, cancel=cancel, unfinished=unfinished)

    def tell(event: Event) -> None:
        report.event(event)
        if on_event:
            on_event(event)

    def act(fields: Fields) -> Result:
        if not fields.launch_id:
            report.line("The Launch ID is empty, so a re-run will start a new run.")
        return Launch(fields, on_event=tell, caller=caller).run()

    return execute(read, act, refused_launch, caller, report)
