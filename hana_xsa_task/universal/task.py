"""This module executes one Controller task, from its form to its result.

Both templates end in `run`. The extension calls it directly. The script template goes through
`run_script`, which first reads the form from the script into which the Controller has pasted it.
"""

import base64
import re
from collections.abc import Callable
from pathlib import Path

from ..api import Launch
from ..execute import execute, refused_launch
from ..model.errors import Invalid
from ..model.result import Event, Result
from ..output.report import Report
from ..settings.fields import Caller, Fields
from ..timing.timer import Cancel
from . import form
from .form import LABELS

# The script has `#= NAME VALUE;` for each field in base64, and `#: NAME VALUE;` for a plain one.
_FORM_LINE = re.compile(r"^#([=:]) (\S+) (.*?)(;?)\r?$", re.MULTILINE)
# If a field is empty, a Controller leaves the call of its function in the script, unresolved.
_EMPTY_FIELD = re.compile(r"\$\{_\w+\('(|ops_\w+|\$\{\w+\})'\)\}")


def run(
    read: Callable[[], Fields],
    cancel: Cancel,
    on_event: Callable[[Event], None] | None = None,
    unfinished: str | None = None,
) -> Result:
    """Launch the job with the fields that `read` returns, and print and return the result.

    `unfinished` is the schedule id of an earlier try whose end the task never saw.
    """
    report = Report()
    caller = Caller(labels=LABELS, cancel=cancel, unfinished=unfinished)

    def report_event(event: Event) -> None:
        report.event(event)
        if on_event:
            on_event(event)

    def act(fields: Fields) -> Result:
        if not fields.launch_id:
            report.line("The Launch ID is empty, so a re-run will start a new run.")
        return Launch(fields, on_event=report_event, caller=caller).run()

    return execute(read, act, refused_launch, caller, report)


def run_script(script: str, cancel: Cancel) -> int:
    """Run the task whose form is in the file `script`, and return the exit code."""
    # A byte that is not UTF-8 is kept, so that the field which holds it can be named.
    text = Path(script).read_bytes().decode(errors="surrogateescape")
    return run(lambda: _read_script(text), cancel).exit_code


def _read_script(text: str) -> Fields:
    """Return the fields of the form that the Controller has pasted into the script's text."""
    sent = {}
    for kind, name, value, semicolon in _FORM_LINE.findall(text):
        if not semicolon:
            raise Invalid(**{name.partition(".")[0]: "arrived broken over several lines"})
        if not _EMPTY_FIELD.fullmatch(value):
            sent[name] = _decoded(name, value) if kind == "=" else value
    # The Controller may encode a value before it resolves the variables inside it.
    if "launch_id" in sent:
        sent["launch_id"] = sent["launch_id"].replace("${ops_task_id}", sent.get("task_id") or "${")
    return form.read(sent, Fields)


def _decoded(name: str, value: str) -> str:
    try:
        return base64.b64decode(value, validate=True).decode()
    except ValueError:
        raise Invalid(**{name: "did not arrive from the Controller as UTF-8 in base64"}) from None
