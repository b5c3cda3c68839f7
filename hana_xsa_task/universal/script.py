"""The script template's side: the comment lines at the end of the script that an agent runs.

#= job_name bGVkZ2VyLnhzam9i;       a value in base64
#: credentials.password s3cret;     a value that the Controller cannot encode

The semicolon shows that a value arrived whole, with any spaces at its end.
"""

import base64
import re
from pathlib import Path

from ..model.errors import Invalid
from ..settings.fields import Fields
from ..timing.timer import Cancel
from . import form, task

_LINE = re.compile(r"^#([=:]) (\S+) (.*?)(;?)\r?$", re.MULTILINE)
# What a Controller leaves of a function whose field is empty.
_NOTHING = re.compile(r"\$\{_\w+\('(|ops_\w+|\$\{\w+\})'\)\}")


def run(script: str, cancel: Cancel) -> int:
    # A byte that is not UTF-8 is kept, so that the field which holds it can be named.
    text = Path(script).read_bytes().decode(errors="surrogateescape")
    return task.run(lambda: _fields(text), cancel).exit_code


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
