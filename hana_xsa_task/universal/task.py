"""One execution of a Controller task, from its form to its result. Both templates come here."""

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


_LINE = re.compile(r"^#([=:]) (\S+) (.*?)(;?)\r?$", re.MULTILINE)
# What a Controller leaves of a function whose field is empty.
_NOTHING = re.compile(r"\$\{_\w+\('(|ops_\w+|\$\{\w+\})'\)\}")


def run_script(script: str, cancel: Cancel) -> int:
    # A byte that is not UTF-8 is kept, so that the field which holds it can be named.
    text = Path(script).read_bytes().decode(errors="surrogateescape")
    return run(lambda: _fields(text), cancel).exit_code


def _fields(text: str) -> Fields:
    sent = {}
    for kind, name, value, whole in _LINE.findall(text):
        if not whole:
            raise Invalid(**{name.partition(".")[0]: "arrived broken over several lines"})
        if not _NOTHING.fullmatch(value):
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
